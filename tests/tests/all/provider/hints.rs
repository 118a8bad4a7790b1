use prompt_host_tests::{Guest, Scratch};
use serde_json::{Value, json};

use crate::provider::{body, render};

fn hinting(hints: &[(&str, &str)]) -> Scratch {
    let scratch = Scratch::new();
    let guest = hints.iter().fold(Guest::new(), |guest, (key, value)| guest.hint(key, value));
    scratch.plugin("hinter", &guest).write("host.toml", "plugin-dirs = [\"plugins\"]\n");
    scratch
}

fn eager() -> Scratch {
    hinting(&[("reasoning-effort", "xhigh"), ("verbosity", "high")])
}

/// The effort and the verbosity of a body, wherever they are.
fn sent(body: &Value) -> [&str; 2] {
    let find = |paths: &[&str]| paths.iter().find_map(|path| body.pointer(path)?.as_str());
    [
        find(&["/reasoning/effort", "/reasoning_effort", "/output_config/effort"]).unwrap_or("-"),
        find(&["/text/verbosity", "/verbosity"]).unwrap_or("-"),
    ]
}

#[test]
fn hints_are_sent_where_the_api_and_the_model_take_them() {
    let scratch = eager();
    for (format, model, expected, note) in [
        ("openai-responses", "gpt-5.4", ["xhigh", "high"], ""),
        ("openai-chat", "azure/GPT-5.4", ["xhigh", "high"], ""),
        ("openai-chat", "gpt-5-mini", ["high", "high"], "hint-adjusted"),
        ("openai-responses", "gpt-5.1-codex", ["high", "-"], "hint-not-sent"),
        ("openai-responses", "gpt-5.2-chat-latest", ["-", "-"], "hint-not-sent"),
        ("openai-responses", "gpt-4.1", ["-", "-"], "hint-not-sent"),
        ("openai-chat", "mimo-v2-pro", ["-", "-"], "hint-not-sent"),
        ("openai-chat", "claude-opus-5", ["-", "-"], "hint-not-sent"),
        ("anthropic", "gpt-5.4", ["-", "-"], "hint-not-sent"),
        ("anthropic", "claude-opus-4.7", ["xhigh", "-"], "hint-not-sent"),
        ("anthropic", "us.anthropic.claude-opus-4-5-20251101-v1:0", ["high", "-"], "hint-adjusted"),
        ("anthropic", "claude-haiku-4-5", ["-", "-"], "hint-not-sent"),
    ] {
        let run = render(&scratch, &format!("--format {format}"), &json!({"model": model}));
        assert_eq!(sent(&run.succeeds().says(&[note]).json()), expected, "{model} on {format}");
    }
}

#[test]
fn what_the_caller_set_wins() {
    let params = json!({"reasoning": {"summary": "auto"}, "text": {"verbosity": "medium"}});
    let request = json!({"model": "gpt-5.4", "params": params});
    let run = render(&eager(), "--format openai-responses", &request);
    let body = run.says(&["hinter: hint `verbosity`", "the caller set that field"]).json();
    assert_eq!(body["reasoning"], json!({"summary": "auto", "effort": "xhigh"}));
    assert_eq!(body["text"], params["text"]);
}

#[test]
fn an_effort_that_the_provider_would_refuse_is_not_sent() {
    let scratch = eager();
    for request in [
        json!({"model": "gpt-5.4", "tools": [{"name": "read"}]}),
        json!({"model": "gpt-5.4", "params": {"temperature": 0.2}}),
    ] {
        let run = render(&scratch, "--format openai-chat", &request).says(&["hint-not-sent"]);
        assert_eq!(sent(&run.json()), ["-", "high"]);
    }
}

#[test]
fn an_unknown_hint_is_reported_and_never_sent() {
    let scratch =
        hinting(&[("reasoning_effort", "high"), ("store", "true"), ("verbosity", "loud")]);
    let request = json!({"model": "gpt-5.4"});
    let run = render(&scratch, "--format openai-chat", &request).succeeds();
    assert_eq!(run.stderr.matches("warning[unknown-hint]: hinter").count(), 3);
    let body = run.says(&["did you mean `reasoning-effort`"]).json();
    assert_eq!(body.as_object().unwrap().keys().collect::<Vec<_>>(), ["model", "messages"]);
    render(&scratch, "--format openai-chat --strict", &request).exits(1);
}

#[test]
fn the_operator_overrides_the_table_and_the_first_table_wins() {
    let scratch = eager();
    let config = r#"
        plugin-dirs = ["plugins"]
        aliases = { team-main = "gpt-5.4" }
        [models."local-small"]
        efforts = ["low"]
        [models."local-*"]
        efforts = ["medium"]
        verbosity = true
        [models."gpt-5.4"]
        verbosity = false
    "#;
    scratch.write("host.toml", config);
    for (model, expected) in [
        ("local-small", ["low", "high"]),
        ("local-big", ["medium", "high"]),
        ("team-main", ["xhigh", "-"]),
    ] {
        let body = body(&scratch, "openai-chat", &json!({"model": model}));
        assert_eq!((sent(&body), &body["model"]), (expected, &json!(model)));
    }
    scratch.write("host.toml", "[models.a]\ncache-minimun = 1\n");
    scratch.run("render --model a").exits(1).says(&["did you mean `cache-minimum`"]);
}

#[test]
fn an_effort_fits_the_rest_of_the_request() {
    let scratch = eager();
    let thinking = |kind: &str| json!({"thinking": {"type": kind}});
    let persistent = json!({"reasoning": {"experimental": {"persistent": {"deadline": "24h"}}}});
    let logprobs = json!({"include": ["message.output_text.logprobs"]});
    for (format, model, params, expected) in [
        ("anthropic", "claude-opus-5", thinking("disabled"), "high"),
        ("anthropic", "claude-haiku-5-5", thinking("disabled"), "high"),
        ("anthropic", "claude-sonnet-5-5", thinking("between_tools"), "high"),
        ("anthropic", "claude-opus-5", thinking("adaptive"), "xhigh"),
        ("anthropic", "claude-opus-4-8", thinking("disabled"), "xhigh"),
        ("openai-responses", "gpt-6-astra", persistent, "-"),
        ("openai-responses", "gpt-5.4", logprobs, "-"),
        ("openai-responses", "gpt-5.4", json!({"top_logprobs": 2}), "-"),
        ("openai-responses", "gpt-5.4", json!({"top_logprobs": 0, "include": []}), "xhigh"),
        ("openai-chat", "gpt-5.4", json!({"logprobs": true}), "-"),
        ("openai-chat", "gpt-5.4", json!({"presence_penalty": 0.5}), "-"),
        ("openai-chat", "gpt-5.4", json!({"logprobs": false, "presence_penalty": 0.0}), "xhigh"),
    ] {
        let request = json!({"model": model, "params": params});
        assert_eq!(sent(&body(&scratch, format, &request))[0], expected, "{request}");
    }

    let step = json!({"role": "system", "content": [], "output_config": {"effort": "low"}});
    let request =
        json!({"model": "claude-opus-5", "messages": [step], "params": thinking("disabled")});
    assert_eq!(sent(&body(&scratch, "anthropic", &request))[0], "-");
    let request = json!({"model": "gpt-5", "params": {"tools": [{"type": "web_search"}]}});
    let least = hinting(&[("reasoning-effort", "minimal")]);
    assert_eq!(sent(&body(&least, "openai-responses", &request))[0], "low");
}

#[test]
fn each_model_gets_the_ends_of_its_own_range_of_efforts() {
    let ends = ["none", "max"].map(|effort| hinting(&[("reasoning-effort", effort)]));
    for (format, model, expected) in [
        ("openai-responses", "gpt-5.5", ["none", "xhigh"]),
        ("openai-responses", "gpt-5.6-sol", ["none", "max"]),
        ("openai-chat", "gpt-5.6-sol", ["none", "xhigh"]),
        ("openai-responses", "gpt-6-sol", ["none", "max"]),
        ("openai-responses", "gpt-6-luna", ["none", "max"]),
        ("openai-responses", "gpt-6-astra", ["low", "max"]),
        ("openai-responses", "gpt-6.1-sol", ["low", "max"]),
        ("anthropic", "claude-haiku-5-5", ["low", "max"]),
    ] {
        let bodies = ends.each_ref().map(|scratch| body(scratch, format, &json!({"model": model})));
        assert_eq!(bodies.each_ref().map(|body| sent(body)[0]), expected, "{model} on {format}");
    }
}
