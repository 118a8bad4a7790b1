//! Faults that people hit in other agents.

use prompt_host_tests::{Guest, Scratch};
use serde_json::{Value, json};

use crate::provider::{FORMATS, body, conversation, diff, history, render};

#[test]
fn diff_finds_a_message_id_in_the_system_prompt() {
    let captured = |id: u32| {
        let text = format!(
            "You help.\n\n## Inbound Context\n\"message_id\": \"{id}\"\n\n## Rules\nBe kind."
        );
        let block = json!({"type": "text", "text": text, "cache_control": {"type": "ephemeral"}});
        json!({"model": "claude-opus-5", "system": [block], "messages": history(0)})
    };
    let (scratch, a, b) = (Scratch::new(), captured(4711), captured(4712));
    diff(&scratch, "", &a, &b)
        .exits(1)
        .prints(&["section \"Inbound Context\", line 4, byte 48", "move the id"]);
    let report = diff(&scratch, "--format json", &a, &b).exits(1).json();
    assert_eq!(report["change"]["cause"], "id");
    let whole =
        diff(&scratch, "--format json", &a, &a).succeeds().json()["tokens"]["reused"].clone();
    assert!(whole.as_u64().unwrap() > 15);
    assert_eq!(report["tokens"]["rebilled"], whole, "all of a cached block is billed again");
}

#[test]
fn one_agent_on_two_channels_has_one_stable_half() {
    let scratch = Scratch::new();
    let [cli, cron] = ["cli", "cron"]
        .map(|channel| scratch.render(&format!("--model gpt-5.4 --channel {channel}")));
    assert_eq!(cli["stable"], cron["stable"]);
    assert_ne!(cli["dynamic"], cron["dynamic"]);
    diff(&scratch, "", &cli, &cron).succeeds().prints(&["the cache holds", "past its end"]);
}

#[test]
fn tail_placement_keeps_ten_turns_cached_when_the_dynamic_half_changes() {
    let scratch = Scratch::new();
    for format in FORMATS {
        let turn = |placement: &str, channel: &str, turns: usize| {
            let request = json!({"model": "acme", "messages": history(turns), "placement": placement, "turn": {"channel": channel}});
            body(&scratch, format, &request)
        };
        let (first, second) = (turn("tail", "cli", 10), turn("tail", "cron", 10));
        let [a, b] = [&first, &second].map(|body| conversation(body).split_last().unwrap());
        assert_eq!(
            (&first["system"], json!(a.1).to_string()),
            (&second["system"], json!(b.1).to_string())
        );
        assert_ne!(a.0, b.0);
        diff(&scratch, "", &first, &turn("tail", "cron", 11)).succeeds();

        diff(&scratch, "", &turn("system", "cli", 10), &turn("system", "cron", 11))
            .exits(1)
            .prints(&["history its cache was lost: 21 messages", "--placement tail"]);
    }
}

#[test]
fn chat_completions_gets_exactly_one_system_message_first() {
    let scratch = Scratch::new();
    scratch.plugin("one", &Guest::new().prefix("First plugin.").suffix("First suffix."));
    scratch.plugin("two", &Guest::new().prefix("Second plugin.").turn_suffix("Second suffix."));
    let mut messages = history(1);
    messages.insert(2, json!({"role": "system", "content": "A late note."}));
    for placement in ["system", "tail"] {
        let request = json!({"model": "qwen3.5", "messages": messages, "placement": placement});
        let run = render(&scratch, "--plugins plugins --format openai-chat", &request);
        let texts =
            ["First plugin.", "Second plugin.", "First suffix.", "Second suffix.", "A late note."];
        let sent = run.succeeds().prints(&texts).says(&["system-message-moved"]).json();
        let roles: Vec<&Value> =
            conversation(&sent).iter().map(|message| &message["role"]).collect();
        assert_eq!(roles[0], "system");
        assert!(roles[1..].iter().all(|role| *role == "user" || *role == "assistant"));
    }
}

#[test]
fn long_cache_keys_stay_distinct_within_64_characters() {
    let scratch = Scratch::new();
    let long = |last: char| format!("{}{last}", "k".repeat(149));
    let sent = |request: Value| {
        body(&scratch, "openai-responses", &request)["prompt_cache_key"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    let [a, b] = ['a', 'b'].map(|last| sent(json!({"model": "gpt-5.4", "cache-key": long(last)})));
    assert!(a != b && a.len() <= 64 && b.len() <= 64, "{a} {b}");
    assert_eq!(sent(json!({"model": "gpt-5.4", "params": {"prompt_cache_key": long('a')}})), a);
}
