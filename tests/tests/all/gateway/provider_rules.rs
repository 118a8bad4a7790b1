//! A request that a provider takes directly is still one that it takes with our overlay.

use prompt_host_tests::{Guest, Scratch, Script};
use serde_json::{Value, json};

use crate::gateway::Rig;
use crate::gateway::apis::{Api, Part};

const TAIL: &str = "<turn_context>\nSuffix.\n</turn_context>";

fn rig(flags: &str) -> Rig {
    let (dir, guest) = (Scratch::new(), Guest::new().prefix("Prefix.").suffix("Suffix."));
    dir.plugin("acme", &guest.hint("reasoning-effort", "high").hint("verbosity", "low"));
    Rig::start_in(dir, &format!("--plugins plugins {flags}"), &[])
}

fn said(role: &str, content: impl Into<Value>) -> Value {
    json!({"role": role, "content": content.into()})
}

fn cached(text: &str) -> Value {
    json!({"type": "text", "text": text, "cache_control": {"type": "ephemeral"}})
}

#[test]
fn a_list_of_tools_in_the_input_is_no_system_text_and_allows_a_retry() {
    let dir = Scratch::new();
    dir.plugin("acme", &Guest::new().prefix("Prefix."));
    let rig = Rig::start_in(dir, "--plugins plugins --retry-narration", &[]);
    let group = json!({"type": "namespace", "name": "jobs", "tools": [{"type": "function", "name": "export"}]});
    let list = json!({"type": "additional_tools", "role": "developer", "tools": [group]});
    let input = [list.clone(), said("developer", "Help."), said("user", "go ahead")];
    for part in [Part::Text("Starting the export now."), Part::Call] {
        rig.upstream.then(Api::Responses.script(&[part], false));
    }
    rig.post(Api::Responses, &json!({"model": "acme-1", "input": input})).has_status(200);
    let sent = rig.upstream.take();
    assert_eq!(sent.len(), 2);
    let first = sent[0].json();
    assert_eq!((&first["input"][0], first.get("instructions")), (&list, None));
    assert!(first["input"][1]["content"].as_str().unwrap().contains("Prefix."));
}

#[test]
fn a_continued_thread_gets_no_text_and_no_retry() {
    let rig = rig("--placement tail --retry-narration");
    let mut body = Api::Anthropic.request("acme-1", "go ahead", false);
    body.as_object_mut().unwrap().remove("system");
    body["thread"] = json!({"type": "continue", "previous_message_id": "msg_1"});
    rig.upstream.then(Api::Anthropic.script(&[Part::Text("Starting the export now.")], false));
    rig.post(Api::Anthropic, &body).has_status(200);
    assert_eq!(rig.upstream.take_one().json(), body);
}

#[test]
fn a_history_that_the_provider_keeps_gets_no_tail() {
    let rig = rig("--placement tail");
    for (api, system, field, value) in [
        (Api::Responses, "instructions", "previous_response_id", json!("resp_1")),
        (Api::Responses, "instructions", "conversation", json!({"id": "conv_1"})),
        (Api::Anthropic, "system", "thread", json!({"type": "create"})),
    ] {
        let mut body = api.request("acme-1", "Hello.", false);
        body[field] = value;
        let sent = rig.forwarded(api, &body);
        assert!(sent[system].as_str().unwrap().ends_with("Suffix."), "{sent}");
        assert!(!sent.to_string().contains("turn_context"));
    }
}

#[test]
fn a_tail_goes_before_what_must_be_last_and_after_the_breakpoint() {
    let rig = rig("--placement tail");
    let mut body = Api::Anthropic.request("claude-opus-5", "", false);
    let (rule, prefill) = (said("system", [cached("Be brief.")]), said("assistant", "{"));
    let unmarked = said("system", [json!({"type": "text", "text": "Be brief."})]);
    let words = [cached("Go."), json!({"type": "text", "text": TAIL})];
    let expected = [said("user", words), unmarked, prefill.clone()];
    let given = [said("user", "Go."), rule, prefill];
    for length in [2, 3] {
        body["messages"] = given[..length].into();
        assert_eq!(rig.forwarded(Api::Anthropic, &body)["messages"], json!(expected[..length]));
    }

    let trigger = json!({"type": "compaction_trigger"});
    let body = json!({"model": "o3", "input": [said("user", "Go."), trigger]});
    let expected = json!([said("user", "Go."), said("developer", TAIL), trigger]);
    assert_eq!(rig.forwarded(Api::Responses, &body)["input"], expected);
}

#[test]
fn a_breakpoint_on_chats_system_message_leaves_it_the_only_one() {
    let rig = rig("");
    for content in
        [json!("Hi \"you\"."), json!([{"type": "text", "text": "Hi \"you\"."}]), json!("")]
    {
        let mut system = said("system", content.clone());
        system["cache_control"] = json!({"type": "ephemeral"});
        let body = json!({"model": "acme-1", "messages": [system, said("user", "Go.")]});
        let own = if content == "" { "" } else { "Hi \"you\"." };
        let stable = format!("<provider_overlay>\nPrefix.\n</provider_overlay>\n\n{own}");
        let parts = [cached(&stable), json!({"type": "text", "text": "Suffix."})];
        let expected = json!([said("system", parts), said("user", "Go.")]);
        assert_eq!(rig.forwarded(Api::Chat, &body)["messages"], expected);
    }
}

#[test]
fn counting_and_compacting_get_only_the_hints_that_they_take() {
    let rig = rig("");
    for (path, verbosity) in [("input_tokens", json!("low")), ("compact", Value::Null)] {
        rig.upstream.then(Script::json(200, &json!({})));
        let body = json!({"model": "gpt-5.4", "input": "Hello."});
        rig.server.post(&format!("/v1/responses/{path}"), &body).has_status(200);
        let sent = rig.upstream.take_one().json();
        assert_eq!(
            (&sent["reasoning"]["effort"], &sent["text"]["verbosity"]),
            (&json!("high"), &verbosity)
        );
        assert!(sent["instructions"].as_str().unwrap().contains("Prefix."));
    }
}
