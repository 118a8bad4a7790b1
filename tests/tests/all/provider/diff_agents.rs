//! `host diff` on bodies in the shapes that agents send.

use prompt_host_tests::Scratch;
use serde_json::{Value, json};

use crate::provider::{body, diff, history};

#[test]
fn a_list_of_tools_in_the_input_is_compared_as_tools() {
    let scratch = Scratch::new();
    let list = |description: &str| {
        let wait = json!({"type": "function", "name": "wait", "description": description});
        let group = json!({"type": "namespace", "name": "jobs", "tools": [wait]});
        json!({"type": "additional_tools", "role": "developer", "tools": [group]})
    };
    let request = |description: &str, rule: &str, more: Vec<Value>| {
        let opening = vec![list(description), json!({"role": "developer", "content": rule})];
        let input = [opening, history(1), more].concat();
        json!({"model": "gpt-5.6-sol", "input": input})
    };
    let before = request("Waits.", "Help.", vec![]);
    let run = diff(&scratch, "", &before, &request("Sleeps.", "Help.", vec![]));
    run.exits(1).prints(&["tools-changed", "wait"]);
    diff(&scratch, "", &before, &request("Waits.", "Aid.", vec![]))
        .exits(1)
        .prints(&["system-changed"]);
    diff(&scratch, "", &before, &request("Waits.", "Help.", vec![list("Later.")])).succeeds();
}

#[test]
fn an_attribution_block_matters_only_where_it_is_not_stripped() {
    let scratch = Scratch::new();
    let line = |checksum: &str| format!("x-anthropic-billing-header: cch={checksum};");
    let request = |model: &str, checksum: &str, rule: &str| {
        let prompt = json!({"type": "text", "text": rule, "cache_control": {"type": "ephemeral"}});
        let system = [json!({"type": "text", "text": line(checksum)}), prompt];
        json!({"model": model, "system": system, "messages": history(1)})
    };
    let run = |model: &str, rule: &str| {
        let (before, after) = (request(model, "1a", "Sort."), request(model, "2b2b", rule));
        diff(&scratch, "--format json", &before, &after)
    };
    run("claude-opus-5", "Sort.").succeeds();
    run("qwen3-coder", "Sort.")
        .exits(1)
        .prints(&["\"attribution\"", "CLAUDE_CODE_ATTRIBUTION_HEADER=0"]);
    let change = run("claude-opus-5", "File.").exits(1).json()["change"].take();
    assert_eq!((&change["line"], &change["byte"]), (&json!(3), &json!(line("2b2b").len() + 2)));
}

#[test]
fn a_context_message_that_moves_is_no_edit_of_the_history() {
    let scratch = Scratch::new();
    let request = |mut messages: Vec<Value>, at: usize| {
        let text = format!(
            "<<<BEGIN_OPENCLAW_INTERNAL_CONTEXT>>>\n{}\n<<<END_OPENCLAW_INTERNAL_CONTEXT>>>",
            messages.len().max(3)
        );
        messages.insert(at, json!({"role": "user", "content": [{"type": "text", "text": text}]}));
        json!({"model": "gpt-5.4", "messages": messages})
    };
    let notes = |before: &Value, after: &Value| {
        diff(&scratch, "--format json", before, after).succeeds().json()["notes"].take()
    };
    let (last, within) = (request(history(1), 3), request(history(1), 1));
    assert_eq!(notes(&last, &request(history(2), 5)), Value::Null);
    assert_eq!(notes(&request(history(0), 1), &within), Value::Null);
    assert_eq!(notes(&within, &request(history(2), 5)), json!(["context-moved"]));

    let mut edited = history(1);
    edited[2]["content"] = "Something else.".into();
    let report = diff(&scratch, "--format json", &within, &request(edited, 1)).exits(1).json();
    assert_eq!(report["change"]["index"], 3);
}

#[test]
fn a_tail_in_the_users_message_is_no_break_and_hides_no_edit_of_the_loop_behind_it() {
    let scratch = Scratch::new();
    let said = |role: &str, text: &str| json!({"role": role, "content": text});
    let call =
        json!({"id": "c1", "type": "function", "function": {"name": "ls", "arguments": "{}"}});
    let with_result = |text: &str| {
        let result = json!({"role": "tool", "tool_call_id": "c1", "content": text.repeat(100)});
        [history(1), vec![json!({"role": "assistant", "tool_calls": [call]}), result]].concat()
    };
    let next_turn =
        [with_result("one "), vec![said("assistant", "Done."), said("user", "More.")]].concat();
    for model in ["acme", "anthropic/claude-sonnet-4-6"] {
        let turn = |messages: &[Value], channel: &str| {
            let request = json!({"model": model, "messages": messages, "placement": "tail", "turn": {"channel": channel}});
            let mut sent = body(&scratch, "openai-chat", &request);
            sent["cache_control"] = json!({"type": "ephemeral"});
            sent
        };
        let report =
            |before: &Value, after: &Value| diff(&scratch, "--format json", before, after).json();
        let in_loop = turn(&with_result("one "), "cli");
        for (before, after, is_loop_billed) in [
            (&turn(&history(1), "cli"), turn(&history(2), "cron"), false),
            (&turn(&history(1), "cli"), in_loop.clone(), false),
            (&in_loop, in_loop.clone(), false),
            (&in_loop, turn(&with_result("one "), "cron"), true),
            (&in_loop, turn(&next_turn, "cli"), true),
        ] {
            let found = report(before, &after);
            assert_eq!((&found["holds"], found.get("change")), (&json!(true), None), "{model}");
            assert_eq!(found["notes"] == json!(["tail-moved"]), is_loop_billed, "{found}");
            assert_eq!(
                found["tokens"]["rebilled"].as_u64() >= Some(100),
                is_loop_billed,
                "{found}"
            );
        }
        let edited = report(&in_loop, &turn(&with_result("two "), "cli"));
        assert_eq!(edited["change"]["cause"], "history-edited");
    }
}

#[test]
fn a_tail_before_closing_messages_is_no_edit_of_the_history() {
    let scratch = Scratch::new();
    let rules = ["Be brief.", "Be kind."].map(|text| json!({"role": "system", "content": text}));
    let first = [history(0), rules.to_vec()].concat();
    let [before, after] =
        [first.clone(), [first, history(1).split_off(1)].concat()].map(|messages| {
            let request =
                json!({"model": "claude-opus-5", "messages": messages, "placement": "tail"});
            body(&scratch, "anthropic", &request)
        });
    let report = diff(&scratch, "--format json", &before, &after).succeeds().json();
    assert_eq!(report.get("change"), None);
}

#[test]
fn a_continued_thread_keeps_its_system_text_and_tools() {
    let scratch = Scratch::new();
    let request = |thread: Value| {
        let request = json!({"model": "claude-opus-5", "messages": history(0), "tools": [{"name": "read"}], "params": {"thread": thread}});
        body(&scratch, "anthropic", &request)
    };
    let next = request(json!({"type": "continue", "previous_message_id": "msg_1"}));
    diff(&scratch, "", &request(json!({"type": "create"})), &next).succeeds();
}
