//! Where an unchanged prefix does not mean that the cache serves.

use prompt_host_tests::Scratch;
use serde_json::json;

use crate::provider::{diff, history, with};

#[test]
fn claude_reads_nothing_from_the_cache_without_a_breakpoint() {
    let scratch = Scratch::new();
    let mark = json!({"type": "ephemeral"});
    let block = json!([{"type": "text", "text": "Help.", "cache_control": mark}]);
    let bare = json!({"model": "claude-opus-5", "system": "Help.", "messages": history(1)});
    let routed = |content| json!({"model": "anthropic/claude-opus-5", "messages": [{"role": "system", "content": content}]});
    for (marked, unmarked) in [
        (with(&bare, json!({"system": block})), bare.clone()),
        (with(&bare, json!({"cache_control": mark})), bare.clone()),
        (routed(block.clone()), routed(json!("Help."))),
    ] {
        let report = diff(&scratch, "--format json", &marked, &unmarked).exits(1).json();
        assert_eq!(report["change"]["cause"], "no-breakpoint");
        assert_eq!(report["tokens"]["reused"], 0);
        diff(&scratch, "", &marked, &marked).succeeds().prints(&["the cache holds"]);
    }
    diff(&scratch, "", &bare, &bare).succeeds().prints(&["caches nothing without", " 0 reused"]);
    let other = with(&bare, json!({"model": "mimo-v2-pro"}));
    diff(&scratch, "", &other, &other).succeeds().prints(&["the cache holds"]);
}

#[test]
fn a_body_of_another_api_is_refused() {
    let scratch = Scratch::new();
    for body in [
        json!({"modelId": "m", "messages": []}),
        json!({"toolConfig": {"tools": []}, "messages": []}),
        json!({"messages": [{"role": "user", "content": [{"text": "Hi."}]}]}),
        json!({"model": "m", "input": ["one", "two"]}),
        json!({"model": "text-embedding-3-small", "input": "one"}),
    ] {
        diff(&scratch, "", &body, &body).exits(1).says(&["does not match any known API"]);
    }
}

#[test]
fn renders_that_differ_in_a_hint_say_what_it_can_cost() {
    let scratch = Scratch::new();
    let [plan, execute, verify] = ["plan", "execute", "verify"].map(|phase| {
        scratch.render(&format!("--model gpt-5.4 --enable reasoning-sandwich --phase {phase}"))
    });
    diff(&scratch, "", &plan, &execute).succeeds().prints(&["can cost the whole cache"]);
    assert_eq!(diff(&scratch, "--format json", &plan, &verify).json().get("notes"), None);
}
