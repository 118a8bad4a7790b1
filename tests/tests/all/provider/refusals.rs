//! Bodies that a provider would refuse are put right, or else warned of.

use prompt_host_tests::Scratch;
use serde_json::{Value, json};

use crate::provider::{FORMATS, body, conversation, history, render, with};

#[test]
fn tools_on_chat_switch_reasoning_off_or_point_to_responses() {
    let scratch = Scratch::new();
    let run = |model: &str, params: Value| {
        let request = json!({"model": model, "tools": [{"name": "read"}], "params": params});
        render(&scratch, "--format openai-chat --strict", &request)
    };
    let off = run("gpt-5.6-sol", json!({})).succeeds().says(&["info[tools-need-responses]"]);
    assert_eq!(off.json()["reasoning_effort"], "none");
    for (model, params) in [
        ("gpt-6-astra", json!({})),
        ("gpt-5.6-sol", json!({"reasoning_effort": "high"})),
        ("gpt-5.4", json!({"reasoning_effort": "high"})),
    ] {
        run(model, params).exits(1).says(&["tools-need-responses", "openai-responses"]);
    }
    let routed = json!({"reasoning": {"effort": "high"}});
    for (model, params) in [("gpt-5.4", json!({})), ("openai/gpt-5.6-sol", routed)] {
        assert_eq!(run(model, params).succeeds().json().get("reasoning_effort"), None);
    }
    scratch.write("host.toml", "[models.\"gpt-*\"]\nchat-effort-with-tools = true\n");
    assert_eq!(run("gpt-5.6-sol", json!({})).succeeds().json().get("reasoning_effort"), None);
}

#[test]
fn a_tool_that_providers_refuse_is_a_warning() {
    let scratch = Scratch::new();
    for format in FORMATS {
        let run = |tool: Value| {
            let request = json!({"model": "m", "tools": [tool]});
            render(&scratch, &format!("--format {format} --strict"), &request)
        };
        for name in ["files.read", "lire_é", &"n".repeat(65)] {
            run(json!({"name": name})).exits(1).says(&["tool-refused"]);
        }
        run(json!({"name": "a", "parameters": {"type": "array"}})).exits(1).says(&["`object`"]);
        run(json!({"name": format!("A-1_{}", "n".repeat(60))})).succeeds();
    }
    render(&scratch, "--strict", &json!({"model": "m", "tools": [{"name": "a.b"}]})).succeeds();
}

#[test]
fn a_schema_gets_the_type_that_it_lacks() {
    let properties = json!({"path": {"type": "string"}});
    let tools = json!([
        {"name": "a", "input_schema": {}},
        {"name": "b", "input_schema": {"properties": properties}},
        {"name": "c", "strict": true},
    ]);
    let sent = body(&Scratch::new(), "anthropic", &json!({"model": "m", "tools": tools}));
    let empty = json!({"type": "object", "properties": {}});
    let closed = with(&empty, json!({"required": [], "additionalProperties": false}));
    let expected = [empty, json!({"type": "object", "properties": properties}), closed];
    assert_eq!([0, 1, 2].map(|index| sent["tools"][index]["input_schema"].clone()), expected);
}

#[test]
fn a_tail_goes_before_what_must_be_last() {
    for (format, model, last) in [
        ("anthropic", "claude-opus-5", json!({"role": "system", "content": "Be brief."})),
        ("openai-responses", "gpt-5.4", json!({"type": "compaction_trigger"})),
    ] {
        let request =
            json!({"model": model, "messages": [history(0)[0], last], "placement": "tail"});
        let sent = body(&Scratch::new(), format, &request);
        let [.., tail, end] = conversation(&sent) else { panic!("too few messages in {sent}") };
        assert!(tail["content"].to_string().contains("<turn_context>"));
        assert_eq!(*end, last);
    }
}

#[test]
fn a_continued_thread_has_no_system_text_and_no_tools() {
    let thread = json!({"type": "continue", "previous_message_id": "msg_1"});
    let request = json!({"model": "claude-opus-5", "messages": history(0), "tools": [{"name": "read"}], "params": {"thread": thread}});
    let run = render(&Scratch::new(), "--format anthropic --strict", &request).succeeds();
    let sent = run.says(&["field-not-sent", "continued thread"]).json();
    assert_eq!((sent.get("system"), sent.get("tools"), &sent["thread"]), (None, None, &thread));
}
