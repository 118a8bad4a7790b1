//! Which of a request's fields and tools are part of its cached prefix.

use prompt_host_tests::Scratch;
use serde_json::{Value, json};

use crate::provider::{body, diff, history, with};

fn request(scratch: &Scratch, format: &str, model: &str) -> Value {
    let tools = [json!({"name": "read"})];
    body(scratch, format, &json!({"model": model, "messages": history(1), "tools": tools}))
}

#[test]
fn a_field_in_the_prefix_breaks_the_cache_but_its_default_does_not() {
    let scratch = Scratch::new();
    let (chat, responses) = (("openai-chat", "qwen3.5"), ("openai-responses", "gpt-5.4"));
    let opus = ("anthropic", "claude-opus-5");
    for ((format, model), field, default, other) in [
        (responses, "service_tier", json!("auto"), json!("flex")),
        (responses, "parallel_tool_calls", json!(true), json!(false)),
        (
            ("openai-responses", "o3"),
            "text",
            json!({"format": {"type": "text"}, "verbosity": "medium"}),
            json!({"verbosity": "low"}),
        ),
        (responses, "reasoning", json!({"effort": "none"}), json!({"effort": "medium"})),
        (
            responses,
            "reasoning",
            json!({"context": "current_turn"}),
            json!({"context": "all_turns"}),
        ),
        (
            ("openai-responses", "gpt-5.6-sol"),
            "reasoning",
            json!({"effort": "medium", "context": "all_turns"}),
            json!({"mode": "pro"}),
        ),
        (chat, "service_tier", json!("default"), json!("priority")),
        (chat, "chat_template_kwargs", json!({}), json!({"enable_thinking": false})),
        (chat, "documents", json!([]), json!([{"text": "A leaflet."}])),
        (chat, "response_format", json!({"type": "text"}), json!({"type": "json_object"})),
        (opus, "speed", json!("standard"), json!("fast")),
        (
            opus,
            "tool_choice",
            json!({"type": "auto", "disable_parallel_tool_use": false}),
            json!({"type": "any"}),
        ),
        (
            opus,
            "thinking",
            json!({"type": "adaptive", "display": "omitted"}),
            json!({"type": "disabled"}),
        ),
        (opus, "output_config", json!({"effort": "high"}), json!({"effort": "medium"})),
        (
            ("anthropic", "claude-opus-5-5"),
            "output_config",
            json!({"effort": "medium"}),
            json!({"effort": "high"}),
        ),
        (
            ("anthropic", "claude-sonnet-4-6"),
            "thinking",
            json!({"type": "disabled"}),
            json!({"type": "adaptive"}),
        ),
    ] {
        let before = request(&scratch, format, model);
        diff(&scratch, "", &before, &with(&before, json!({field: default}))).succeeds();
        let run = diff(&scratch, "", &before, &with(&before, json!({field: other})));
        run.exits(1).prints(&["setting-changed", field]);
    }
    let toolless = json!({"model": "gpt-5.4", "input": "Hi."});
    diff(&scratch, "", &toolless, &with(&toolless, json!({"parallel_tool_calls": false})))
        .succeeds();
}

#[test]
fn a_deferred_tool_and_a_tools_explicit_defaults_are_no_break() {
    let scratch = Scratch::new();
    let before = request(&scratch, "anthropic", "claude-opus-5");
    let read = &before["tools"][0];
    let zip = |is_deferred: bool| with(read, json!({"name": "zip", "defer_loading": is_deferred}));
    let spelt_out = with(read, json!({"type": "custom", "strict": false, "defer_loading": false}));
    for (tools, exit) in [
        (json!([zip(true), read]), 0),
        (json!([spelt_out]), 0),
        (json!([read, zip(false)]), 1),
        (json!([with(read, json!({"strict": true}))]), 1),
    ] {
        diff(&scratch, "", &before, &with(&before, json!({"tools": tools}))).exits(exit);
    }
}
