//! System messages in the conversation that a render is given.

use prompt_host_tests::Scratch;
use serde_json::{Value, json};

use crate::provider::{body, conversation, diff, history, render};

fn reminder() -> Value {
    json!({"role": "system", "content": "Two albums are left."})
}

#[test]
fn a_late_one_stays_where_the_model_takes_it_and_keeps_the_cache() {
    let scratch = Scratch::new();
    scratch.write("host.toml", "[models.my-llama]\nlate-system = true\n");
    for (format, model, stays) in [
        ("openai-chat", "gpt-5.4", true),
        ("openai-chat", "my-llama", true),
        ("openai-chat", "qwen3.5", false),
        ("openai-chat", "anthropic/claude-opus-5", false),
        ("openai-responses", "gpt-5.4", true),
        ("openai-responses", "Qwen/Qwen3.5-27B", false),
        ("openai-responses", "openai/gpt-oss-120b", false),
        ("openai-responses", "deepseek-v3.2", false),
        ("anthropic", "MiniMax-M2", false),
        ("anthropic", "claude-opus-5", true),
        ("anthropic", "mimo-v2-pro", true),
        ("anthropic", "claude-sonnet-4-6", false),
        ("anthropic", "claude-sonnet-5", false),
    ] {
        let [before, after] = [history(1), [history(2), vec![reminder()]].concat()]
            .map(|messages| body(&scratch, format, &json!({"model": model, "messages": messages})));
        assert_eq!(conversation(&after).last() == Some(&reminder()), stays, "{model} on {format}");
        assert_eq!(after.to_string().matches("Two albums").count(), 1);
        diff(&scratch, "", &before, &after).exits(i32::from(!stays));
    }
}

#[test]
fn what_is_not_text_is_never_dropped_in_silence() {
    let scratch = Scratch::new();
    let step = json!({"role": "system", "content": [], "output_config": {"effort": "low"}});
    let run = |model: &str, first: &Value| {
        let request = json!({"model": model, "messages": [first, history(0)[0]]});
        render(&scratch, "--format anthropic", &request).succeeds()
    };
    let kept = run("claude-opus-5", &step);
    assert_eq!((&kept.json()["messages"][0], kept.stderr.contains("warning")), (&step, false));
    run("claude-sonnet-4-6", &step).says(&["warning[system-message-unfit]", "output_config"]);

    let mut with_text = step.clone();
    with_text["content"] = "Be brief.".into();
    let moved = run("claude-opus-5", &with_text).says(&["`output_config` is not sent"]).json();
    assert!(moved["system"].to_string().contains("Be brief."));
}
