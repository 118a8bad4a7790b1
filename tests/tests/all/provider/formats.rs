use prompt_host::Placement;
use std::collections::BTreeMap;

use prompt_host::{Format, Request};
use prompt_host_tests::Scratch;
use serde_json::{Value, json};

use crate::provider::{FORMATS, body, conversation, history, render, with};

fn marked(text: &str, mark: &Value) -> Value {
    json!({"role": "user", "content": [{"type": "text", "text": text, "cache_control": mark}]})
}

#[test]
fn anthropic_gets_two_blocks_with_the_breakpoint_on_the_stable_one() {
    let scratch = Scratch::new();
    let request = json!({"model": "claude-opus-5", "messages": history(1)});
    let prompt = body(&scratch, "json", &request);
    let sent = body(&scratch, "anthropic", &request);
    let blocks = json!([
        {"type": "text", "text": prompt["stable"], "cache_control": {"type": "ephemeral"}},
        {"type": "text", "text": prompt["dynamic"]},
    ]);
    assert_eq!(sent["system"], blocks);
    assert_eq!(conversation(&sent), history(1));
    assert_eq!(sent["cache_control"], json!({"type": "ephemeral"}));
}

#[test]
fn anthropic_never_gets_more_than_four_breakpoints() {
    let scratch = Scratch::new();
    let mark = json!({"type": "ephemeral"});
    let mut messages: Vec<Value> = ["a", "b", "c", "d"].map(|text| marked(text, &mark)).into();
    let inner = marked("e", &mark)["content"].clone();
    let result = json!({"type": "tool_result", "tool_use_id": "t", "content": inner});
    messages.push(json!({"role": "user", "content": [result]}));
    let request = json!({"model": "claude-opus-5", "messages": messages});
    for more in [
        json!({}),
        json!({"placement": "tail"}),
        json!({"params": {"cache_control": mark}}),
        json!({"params": {"cache_control": mark}, "placement": "tail"}),
    ] {
        let run = render(&scratch, "--format anthropic", &with(&request, more));
        let sent = run.succeeds().says(&["warning[breakpoint-dropped]"]).json();
        assert_eq!(sent.to_string().matches("cache_control").count(), 4);
        assert_eq!(sent["system"][0]["cache_control"], mark);
        assert_eq!(sent["messages"][4]["content"][0]["content"], inner, "the latest is kept");
    }
    render(&scratch, "--format anthropic --strict", &request).exits(1).says(&["strict-failure"]);
}

#[test]
fn a_longer_lifetime_in_the_history_lengthens_the_stable_one() {
    let mark = json!({"type": "ephemeral", "ttl": "1h"});
    let request = json!({"model": "claude-opus-5", "messages": [marked("hi", &mark)]});
    assert_eq!(body(&Scratch::new(), "anthropic", &request)["system"][0]["cache_control"], mark);
}

#[test]
fn openai_gets_an_explicit_breakpoint_only_on_models_that_take_one() {
    let scratch = Scratch::new();
    for format in ["openai-responses", "openai-chat"] {
        for (model, count) in
            [("gpt-5.4", 0), ("mimo-v2-pro", 0), ("gpt-5.6-terra", 1), ("openai/gpt-6.2-sol", 1)]
        {
            let request =
                json!({"model": model, "messages": history(1), "params": {"store": false}});
            let sent = body(&scratch, format, &request);
            assert_eq!(sent.to_string().matches("prompt_cache_breakpoint").count(), count);
            let on_stable = &conversation(&sent)[0]["content"][0]["prompt_cache_breakpoint"];
            assert_eq!(on_stable == &json!({"mode": "explicit"}), count == 1, "{model}");
        }
    }
}

#[test]
fn the_default_cache_key_is_the_agents() {
    let scratch = Scratch::new();
    let key = |more| {
        let request = with(&json!({"model": "gpt-5.4"}), more);
        body(&scratch, "openai-responses", &request)["prompt_cache_key"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    let plain = key(json!({}));
    assert!(plain.len() <= 64);
    assert_eq!(plain, key(json!({"turn": {"channel": "cron"}, "files": {"AGENTS.md": "Hi."}})));
    assert_ne!(plain, key(json!({"agent": "support"})));
    assert_eq!(key(json!({"cache-key": "mine"})), "mine");
    let request = json!({"model": "gpt-5.4", "params": {"prompt_cache_key": "file"}});
    let flagged = body(&scratch, "openai-responses --cache-key flag", &request);
    assert_eq!(flagged["prompt_cache_key"], "flag");
}

#[test]
fn a_stored_conversation_gets_instructions_which_do_not_pile_up() {
    let scratch = Scratch::new();
    for params in [
        json!({}),
        json!({"store": true}),
        json!({"store": false, "previous_response_id": "resp_1"}),
        json!({"previous_response_id": "resp_1"}),
        json!({"conversation": "conv_1"}),
    ] {
        let request = json!({"model": "gpt-5.4", "input": "Go on.", "params": params});
        let sent = body(&scratch, "openai-responses", &request);
        assert!(sent["instructions"].as_str().unwrap().contains("## Safety"));
        assert_eq!(sent["input"], json!([{"role": "user", "content": "Go on."}]));
    }
}

#[test]
fn the_default_max_tokens_leaves_room_for_thinking() {
    let scratch = Scratch::new();
    let thinking = json!({"thinking": {"type": "enabled", "budget_tokens": 10_000}});
    let own = with(&thinking, json!({"max_tokens": 12_000}));
    for (params, expected) in [(json!({}), 8192), (thinking, 18_192), (own, 12_000)] {
        let sent = body(&scratch, "anthropic", &json!({"model": "m", "params": params}));
        assert_eq!(sent["max_tokens"], expected);
    }
}

#[test]
fn a_callers_system_message_stays_out_of_the_tail() {
    let scratch = Scratch::new();
    let messages = json!([{"role": "system", "content": "My rule."}, history(0)[0]]);
    let request = json!({"model": "m", "messages": messages, "placement": "tail"});
    for (format, path) in [("openai-chat", "/messages/0/content"), ("anthropic", "/system/1/text")]
    {
        let sent = body(&scratch, format, &request);
        assert!(sent.pointer(path).unwrap().as_str().unwrap().ends_with("My rule."));
        assert_eq!(sent.to_string().matches("My rule.").count(), 1);
    }
}

#[test]
fn the_tail_follows_a_breakpoint_on_the_history() {
    let scratch = Scratch::new();
    for (format, model, mark, role) in [
        ("anthropic", "claude-opus-5", "cache_control", "system"),
        ("openai-responses", "gpt-5.6-sol", "prompt_cache_breakpoint", "developer"),
        ("openai-chat", "gpt-5.6-sol", "prompt_cache_breakpoint", "system"),
    ] {
        let request = json!({"model": model, "messages": history(1), "placement": "tail"});
        let sent = body(&scratch, format, &request);
        let [.., last, tail] = conversation(&sent) else { panic!("too few messages in {sent}") };
        assert!(last["content"][0][mark].is_object(), "{format}: {last}");
        assert_eq!(tail["role"], role);
        assert!(tail["content"].as_str().unwrap().starts_with("<turn_context>\n## "));
        assert_eq!(sent.to_string().matches("## Runtime").count(), 1);
        assert_eq!(sent.get("cache_control"), None, "it would fall on the tail");
    }
}

#[test]
fn the_models_facts_say_where_a_tail_goes() {
    let scratch = Scratch::new();
    let config = "[models.deaf]\nheeds-updates = false\nuser-after-tool = false";
    scratch.write("host.toml", config);
    for (format, model, expected) in [
        ("anthropic", "claude-sonnet-5-6", "system: tail"),
        ("anthropic", "claude-sonnet-5-5", "user: words, tail"),
        ("anthropic", "claude-haiku-5-5", "user: words, tail"),
        ("anthropic", "claude-sonnet-4-6", "user: words, tail"),
        ("openai-chat", "gpt-5.4", "system: tail"),
        ("openai-responses", "gpt-6.1-sol", "user: tail, words"),
        ("openai-responses", "openai/gpt-oss-120b", "user: tail, words"),
        ("openai-chat", "Qwen/Qwen3.5-27B", "user: tail, words"),
        ("openai-chat", "unknown", "user: tail, words"),
        ("openai-chat", "deaf", "user: words"),
    ] {
        let request = json!({"model": model, "turn": {"message": "Zebra."}, "placement": "tail"});
        let sent = body(&scratch, format, &request);
        let last = conversation(&sent).last().unwrap();
        let found = [("<turn_context>", "tail"), ("Zebra.", "words")]
            .map(|(text, name)| Some((last.to_string().find(text)?, name)));
        let order = BTreeMap::from_iter(found.into_iter().flatten()).into_values();
        let role = last["role"].as_str().unwrap();
        assert_eq!(format!("{role}: {}", Vec::from_iter(order).join(", ")), expected, "{model}");
        assert_eq!(sent.to_string().matches("## Runtime").count(), 1, "{model}");
    }
}

#[test]
fn a_tail_that_may_do_harm_is_reported() {
    let scratch = Scratch::new();
    let request = json!({"model": "claude-opus-5", "placement": "tail"});
    let mut messages = history(1);
    let prefilled = with(&request, json!({"messages": messages[..2]}));
    let sent = render(&scratch, "--format anthropic --strict", &prefilled).succeeds().json();
    assert_eq!(conversation(&sent).last(), Some(&messages[1]), "a prefill stays last");
    messages[1]["content"] = json!([{"type": "thinking", "thinking": "Hm.", "signature": "c2ln"}]);
    let thought = with(&request, json!({"messages": messages}));
    render(&scratch, "--format anthropic", &thought).says(&["tail-unsafe", "thinking"]);
}

#[test]
fn the_conversation_and_params_arrive_as_written() {
    let scratch = Scratch::new();
    let message =
        r#"{"role":"assistant","content":null,"reasoning_content":"caf\u00e9","n":1e999}"#;
    let request = format!(
        r#"{{"model":"Team/GPT-5.4[1m]","messages":[{message}],"params":{{"seed":123456789012345678901}}}}"#
    );
    for format in FORMATS {
        scratch
            .run_with_input(&format!("render --request - --format {format}"), &request)
            .succeeds()
            .prints(&[message, "123456789012345678901", "Team/GPT-5.4[1m]"]);
    }
}

#[test]
fn no_format_sends_an_empty_block() {
    let scratch = Scratch::new();
    for format in FORMATS {
        for more in [json!({"mode": "none"}), json!({"core": ""}), json!({"core": "Be brief.\n"})] {
            let request = json!({"model": "acme", "turn": {"message": "hi"}, "placement": "tail"});
            let sent = body(&scratch, format, &with(&request, more));
            assert_eq!(conversation(&sent).last().unwrap()["content"], "hi");
            assert!(!sent.to_string().contains(r#":"""#), "{sent}");
        }
    }
}

#[test]
fn the_library_and_the_flags_give_the_same_body() {
    let scratch = Scratch::new();
    let messages = json!(history(2)).to_string();
    scratch.write("history.json", &messages);
    let request = Request::new("gpt-5.4").messages(&messages).unwrap();
    let request = request.placement(Placement::Tail).cache_key("mine");
    let host = scratch.builder().build().unwrap();
    let output = host.render_as(&request, Format::OpenAiResponses).unwrap();
    let flags = "render --model gpt-5.4 --messages history.json --placement tail --cache-key mine";
    assert_eq!(scratch.run(&format!("{flags} --format openai-responses")).stdout, output.body);
    scratch.run(flags).exits(2).says(&["need a provider's format"]);
}
