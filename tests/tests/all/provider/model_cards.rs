//! Sampling and thinking hints, and a plugin's `[model]`.

use prompt_host_sdk::{Contribution, Effort, Verbosity};
use prompt_host_tests::{Guest, Scratch};
use serde_json::{Value, json};

use crate::provider::{body, render, with};

const TAKES_ALL: &str = "temperature = true\ntop-p = true\ntop-k = true\nmin-p = true\npresence-penalty = true\nparallel-tool-calls = true\nverbosity = true\nefforts = [\"none\", \"low\", \"high\"]\nthinking = \"thinking.type\"";
const CARD: &str = "temperature = 0.6\ntop-p = 0.95\ntop-k = 20\nmin-p = 0\npresence-penalty = -1.5\nparallel-tool-calls = false\nthinking = \"on\"";

fn card(model: &str, hints: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("plugins/acme.md", format!("+++\n[model]\n{model}\n[hints]\n{hints}\n+++\n"));
    configure(&scratch, "");
    scratch
}

fn configure(scratch: &Scratch, rest: &str) {
    let config =
        "plugin-dirs = [\"plugins\"]\n[plugins.openai-gpt5-overlay]\ndeny = [\"request_hints\"]";
    scratch.write("host.toml", format!("{config}\n{rest}"));
}

/// The fields of a body, other than those that every body has.
fn fields(scratch: &Scratch, format: &str, model: &str, params: &Value) -> Value {
    let request = json!({"model": model, "tools": [{"name": "read"}], "params": params});
    let mut body = body(scratch, format, &request);
    for key in [
        "model",
        "tools",
        "messages",
        "input",
        "system",
        "instructions",
        "max_tokens",
        "prompt_cache_key",
        "cache_control",
    ] {
        body.as_object_mut().unwrap().remove(key);
    }
    body
}

#[test]
fn each_api_gets_the_hints_that_it_has_fields_for() {
    let scratch = card(TAKES_ALL, CARD);
    let shared = json!({"temperature": 0.6, "top_p": 0.95, "thinking": {"type": "enabled"}});
    for (format, own) in [
        (
            "openai-chat",
            json!({"top_k": 20, "min_p": 0.0, "presence_penalty": -1.5, "parallel_tool_calls": false}),
        ),
        ("openai-responses", json!({"parallel_tool_calls": false})),
        (
            "anthropic",
            json!({"top_k": 20, "tool_choice": {"type": "auto", "disable_parallel_tool_use": true}}),
        ),
    ] {
        assert_eq!(fields(&scratch, format, "acme-1", &json!({})), with(&shared, own), "{format}");
    }
    let run = render(&scratch, "--format openai-chat", &json!({"model": "acme-1"}));
    assert!(run.says(&["the request has no tools"]).json().get("parallel_tool_calls").is_none());
    assert_eq!(fields(&card("", CARD), "openai-chat", "acme-1", &json!({})), json!({}));
}

#[test]
fn thinking_goes_under_the_known_field_that_the_family_names() {
    for (field, params, expected) in [
        ("thinking.type", json!({}), json!({"thinking": {"type": "disabled"}})),
        ("enable_thinking", json!({}), json!({"enable_thinking": false})),
        (
            "chat_template_kwargs.enable_thinking",
            json!({"chat_template_kwargs": {"x": 1}}),
            json!({"chat_template_kwargs": {"x": 1, "enable_thinking": false}}),
        ),
    ] {
        let scratch = card(&format!("thinking = \"{field}\""), "thinking = \"off\"");
        assert_eq!(fields(&scratch, "openai-chat", "acme-1", &params), expected);
    }
    card("thinking = \"store\"", "").run("validate plugins").exits(1).prints(&[
        "line 3",
        "model.thinking",
        "enable_thinking",
    ]);
    card("store = true", "")
        .run("validate plugins")
        .exits(1)
        .prints(&["unknown key `model.store`"]);
}

#[test]
fn the_callers_own_field_wins_in_any_spelling() {
    let scratch = card(TAKES_ALL, "temperature = 0.6\nthinking = \"on\"");
    for own in [
        json!({"enable_thinking": false}),
        json!({"thinking": null}),
        json!({"chat_template_kwargs": {"thinking": false}}),
        json!({"reasoning_effort": "none"}),
        json!({"reasoning": {"enabled": false}}),
        json!({"tool_choice": "required"}),
    ] {
        let params = with(&own, json!({"temperature": null}));
        assert_eq!(fields(&scratch, "openai-chat", "acme-1", &params), params);
    }
}

#[test]
fn the_operator_comes_first_then_our_table_then_the_plugin() {
    let scratch = card(TAKES_ALL, "top-k = 20");
    let top_k = |model| fields(&scratch, "openai-chat", model, &json!({}))["top_k"].as_u64();
    assert_eq!([top_k("acme-1"), top_k("gpt-4.1")], [Some(20), None]);
    configure(&scratch, "[models.\"acme-*\"]\ntop-k = false\n[models.\"gpt-4.1\"]\ntop-k = true");
    assert_eq!([top_k("acme-1"), top_k("gpt-4.1")], [None, Some(20)]);
}

#[test]
fn deny_removes_a_plugins_hints_and_its_facts() {
    let scratch = card(TAKES_ALL, "top-k = 20");
    scratch.write("plugins/other.md", "+++\nhints = { temperature = 1.5 }\n+++\n");
    let sent = || fields(&scratch, "openai-chat", "acme-1", &json!({}));
    assert_eq!(sent(), json!({"top_k": 20, "temperature": 1.5}));
    configure(&scratch, "[plugins.acme]\ndeny = [\"request_hints\"]");
    assert_eq!(sent(), json!({}));
}

#[test]
fn one_vendors_rule_holds_for_that_vendors_models_alone() {
    let effort = card(TAKES_ALL, "reasoning-effort = \"high\"");
    let both = card(TAKES_ALL, "reasoning-effort = \"high\"\ntemperature = 0.5");
    let (none, warm) = (json!({}), json!({"temperature": 0.5}));
    let high = json!({"reasoning": {"effort": "high"}});
    let sent = |scratch, model, params| fields(scratch, "openai-responses", model, params);
    assert_eq!(sent(&effort, "acme-1", &warm), with(&high, warm.clone()));
    assert_eq!(sent(&both, "acme-1", &none), with(&high, warm.clone()));
    assert_eq!(sent(&effort, "gpt-5.2", &warm), warm);
    assert_eq!(sent(&both, "gpt-5.2", &none), high);
}

#[test]
fn hints_never_make_a_request_that_the_model_refuses() {
    let sampling = card("", "temperature = 1.5\ntop-p = 0.9");
    let thinks = json!({"thinking": {"type": "adaptive"}});
    for (format, model, params, added) in [
        ("anthropic", "claude-sonnet-4-6", json!({}), json!({"temperature": 1.0})),
        ("anthropic", "claude-sonnet-4-6", json!({"top_p": 0.5}), json!({})),
        ("anthropic", "claude-sonnet-4-6", thinks, json!({})),
        ("anthropic", "claude-opus-5", json!({}), json!({})),
        ("openai-responses", "gpt-5", json!({}), json!({})),
        ("openai-responses", "gpt-5.2", json!({}), json!({"temperature": 1.5, "top_p": 0.9})),
        ("openai-responses", "gpt-5.2", json!({"reasoning": {"effort": "low"}}), json!({})),
    ] {
        assert_eq!(fields(&sampling, format, model, &params), with(&params, added), "{model}");
    }
    for (hints, expected) in [
        (
            "thinking = \"off\"\nreasoning-effort = \"high\"",
            json!({"thinking": {"type": "disabled"}}),
        ),
        ("thinking = \"on\"\ntemperature = 1", json!({"thinking": {"type": "enabled"}})),
    ] {
        let scratch = card(&format!("{TAKES_ALL}\nsampling-with-thinking = false"), hints);
        assert_eq!(fields(&scratch, "openai-chat", "acme-1", &json!({})), expected);
    }
}

#[test]
fn a_value_of_the_wrong_type_or_range_is_named_with_the_right_one() {
    for (hint, problem) in [
        ("temperature = 2.01", "from 0 to 2"),
        ("temperature = nan", "from 0 to 2"),
        ("temperature = \"0,7\"", "from 0 to 2"),
        ("top-p = 0", "above 0"),
        ("top-k = 2.5", "whole number"),
        ("min-p = -0.1", "from 0 to 1"),
        ("presence-penalty = 3", "from -2 to 2"),
        ("thinking = \"maybe\"", "`on` or `off`"),
        ("top_p = 0.9", "did you mean `top-p`"),
        ("top-k = [1, 2]", "template = true"),
    ] {
        card("", hint).run("validate plugins").exits(1).prints(&["line 5: `hints.", problem]);
    }
    let scratch = Scratch::new();
    scratch.plugin("acme", &Guest::new().hint("temperature", "7"));
    scratch.run("validate plugins --strict").exits(1).prints(&["unknown-hint", "from 0 to 2"]);
}

#[test]
fn a_component_with_the_sdks_setters_and_a_model_table_fills_every_field() {
    let set = Contribution::new()
        .reasoning_effort(Effort::High)
        .verbosity(Verbosity::Low)
        .thinking(true)
        .parallel_tool_calls(true)
        .temperature(2.0)
        .top_p(1.0)
        .top_k(40)
        .min_p(0.05)
        .presence_penalty(1.5);
    let guest = set.hints.iter().fold(Guest::new(), |guest, (key, value)| guest.hint(key, value));
    let scratch = Scratch::new();
    let manifest = format!("name = \"acme\"\nversion = \"1.0.0\"\n[model]\n{TAKES_ALL}");
    configure(scratch.pack("plugins/acme.wasm", &manifest, &guest), "");
    let expected = json!({
        "reasoning_effort": "high", "verbosity": "low", "thinking": {"type": "enabled"},
        "parallel_tool_calls": true, "temperature": 2.0, "top_p": 1.0, "top_k": 40,
        "min_p": 0.05, "presence_penalty": 1.5,
    });
    assert_eq!(fields(&scratch, "openai-chat", "acme-1", &json!({})), expected);
}

#[test]
fn a_plugin_adds_no_field_for_a_model_that_we_know() {
    let scratch = card(TAKES_ALL, "reasoning-effort = \"high\"\nverbosity = \"low\"");
    for (format, model) in [("openai-chat", "gpt-4o"), ("anthropic", "claude-haiku-4-5")] {
        assert_eq!(fields(&scratch, format, model, &json!({})), json!({}), "{model}");
    }
}

#[test]
fn a_plugins_apis_limit_its_own_table_alone() {
    let scratch = card("top-p = true\napis = [\"anthropic\"]", "temperature = 0.5\ntop-p = 0.9");
    configure(&scratch, "[models.m]\ntemperature = true");
    assert_eq!(fields(&scratch, "openai-chat", "m", &json!({})), json!({"temperature": 0.5}));
}
