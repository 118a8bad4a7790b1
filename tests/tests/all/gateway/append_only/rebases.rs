//! What in a request gives its conversation a new head.

use prompt_host_tests::Scratch;
use serde_json::{Value, json};

use super::talk::{PLAIN_MODEL, Talk, fresh_id, padded};
use crate::gateway::Rig;
use crate::gateway::apis::Api;

/// Gives the rebases after a third turn that `change` has changed.
fn rebases_after(change: impl FnOnce(&mut Talk<'_>)) -> Value {
    let dir = Scratch::new();
    dir.write("host.toml", "[models.\"acme-*\"]\nuser-after-tool = false");
    let rig = Rig::start_in(dir, "--append-only", &[]);
    let mut talk = rig.talk(Api::Chat, PLAIN_MODEL, "It is 1.");
    talk.call(&fresh_id());
    talk.send();
    talk.system("It is 2.").say("Two.").call(&fresh_id());
    change(&mut talk);
    let sent = talk.send();
    assert_eq!(sent.request.json(), talk.body);
    assert_eq!(sent.cache, "rebased");
    assert_eq!(talk.say("More.").send().cache, "extended");
    rig.rebases()
}

#[test]
fn each_reason_sends_the_clients_own_text_and_is_counted() {
    type Change = fn(&mut Talk<'_>);
    let changes: [(&str, Change); 7] = [
        ("model-changed", |talk| talk.body["model"] = "acme-2".into()),
        ("tools-changed", |talk| talk.body["tools"][0]["function"]["name"] = "write".into()),
        ("first-message-changed", |talk| talk.messages()[1]["content"] = "A summary.".into()),
        ("system-messages-changed", |talk| {
            talk.messages().insert(1, json!({"role": "system", "content": "More."}));
        }),
        ("update-too-large", |talk| {
            _ = talk.system(&format!("It is 2.\n{}", "Word. ".repeat(200)))
        }),
        ("no-place", |talk| _ = talk.system("It is 2.\nUse tabs.")),
        ("no-record", |talk| _ = talk.say("A turn that went elsewhere.")),
    ];
    for (reason, change) in changes {
        assert_eq!(rebases_after(change), json!({reason: 1}));
    }
}

#[test]
fn an_update_may_be_a_quarter_of_the_system_text_and_no_more() {
    let rig = Rig::start("--append-only");
    let most = (padded("Hi.").len() + 1) / 3;
    for (length, outcome) in [(most, "updated"), (most + 1, "rebased")] {
        let mut talk = rig.talk(Api::Chat, PLAIN_MODEL, "Hi.");
        talk.send();
        let sent = talk.system(&format!("Hi.\n{}", "x".repeat(length))).say("More.").send();
        assert_eq!(sent.cache, outcome);
    }
}

#[test]
fn updates_that_pile_up_past_a_quarter_of_the_request_are_folded_into_a_new_head() {
    let rig = Rig::start("--append-only");
    let text = |turn| format!("Turn {turn} {}", "of many ".repeat(50));
    let mut talk = rig.talk(Api::Chat, PLAIN_MODEL, &text(0));
    talk.send();
    let outcomes = [1, 2, 3].map(|turn| talk.system(&text(turn)).say("More.").send().cache);
    assert_eq!(outcomes, ["updated", "rebased", "updated"]);
    assert_eq!(rig.rebases(), json!({"updates-too-large": 1}));
}

#[test]
fn going_on_from_the_first_of_two_replies_has_its_prefix_or_drops_its_thinking() {
    let rig = Rig::start("--append-only");
    for is_named in [true, false] {
        let mut talk = rig.talk(Api::Anthropic, "claude-opus-5-5", "It is 1.");
        talk.send();
        let mut again = talk.system("It is 2.").say("Two.").clone();
        let first = if is_named { talk.call(&fresh_id()) } else { talk.send() };
        again.system("It is 3.").send();
        if !is_named {
            talk.say("More.").messages()[3]["content"] = json!([{"type": "text", "text": "Done."}]);
        }
        let thinking = json!({"type": "thinking", "thinking": "Hm.", "signature": "c2ln"});
        talk.messages()[3]["content"].as_array_mut().unwrap().insert(0, thinking);
        let next = talk.system("It is 4.").send();
        assert_eq!(next.extends(&first), is_named);
        assert_eq!(next.request.body.contains("drop_block"), !is_named);
    }
}

#[test]
fn thinking_that_was_signed_behind_another_prefix_is_dropped_and_not_refused() {
    let rig = Rig::start("--append-only");
    let dropping = json!({"prefix_mismatch_behavior": "drop_block"});
    let chosen = json!({"prefix_mismatch_behavior": "error"});
    for (model, own, expected) in [
        ("claude-fable-5-1", Value::Null, &dropping),
        ("claude-fable-5-1", chosen.clone(), &chosen),
        ("claude-opus-4-8", Value::Null, &Value::Null),
    ] {
        let mut talk = rig.talk(Api::Anthropic, model, "It is 1.");
        talk.headers.push(("anthropic-beta", "own-beta".into()));
        talk.body["thinking"] = json!({"type": "adaptive", "block_binding": own});
        talk.send();
        talk.system("It is 2.").say("Two.").messages()[1]["content"] = json!([
            {"type": "thinking", "thinking": "Hm.", "signature": "c2ln"},
            {"type": "text", "text": "Done."},
        ]);
        assert_eq!(talk.send().request.json()["thinking"], talk.body["thinking"]);

        talk.body["tools"][0]["name"] = "write".into();
        // The block stays in the history, so the turn after the rebase needs the same.
        for outcome in ["rebased", "extended"] {
            let sent = talk.say("More.").send();
            assert_eq!(sent.cache, outcome);
            assert_eq!(sent.request.json()["thinking"]["block_binding"], *expected);
            let ours =
                if *expected == dropping { ",thinking-binding-controls-2026-08-01" } else { "" };
            assert_eq!(sent.request.header("anthropic-beta").unwrap(), format!("own-beta{ours}"));
        }
        // So does a request whose state is lost.
        let lost = talk.with_headers(&[]).send();
        assert_eq!(lost.request.json()["thinking"]["block_binding"], *expected);
    }
}
