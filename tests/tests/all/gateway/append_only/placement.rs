//! Where updates go, and that later requests have them there too.

use prompt_host_tests::Script;
use serde_json::{Value, json};

use super::talk::{CLAUDE, LATE_MODEL, PLAIN_MODEL, fresh_id, padded, start, text_of, updates_in};
use crate::gateway::apis::{APIS, Api};

const ONE: &str = "# Rules\n- One.";
const TWO: &str = "# Rules\n- One.\n- Two.";
const THREE: &str = "# Rules\n- One.\n- Two.\n- Three.";

fn marked(text: &str) -> Value {
    json!({"type": "text", "text": text, "cache_control": {"type": "ephemeral"}})
}

#[test]
fn a_model_that_heeds_a_late_system_message_gets_one_with_no_announcement() {
    let rig = start();
    for api in APIS {
        let mut talk = rig.talk(api, LATE_MODEL, ONE);
        let first = talk.call(&fresh_id());
        let second = talk.system(TWO).send();
        assert!(second.cache == "updated" && second.extends(&first), "{second:?}");
        assert_eq!(second.messages[..3], *talk.messages().last_chunk::<3>().unwrap());
        assert!(["system", "developer"].contains(&second.last()["role"].as_str().unwrap()));
        assert_eq!(text_of(&second.last()["content"]), second.tagged(TWO));
        assert!(talk.say("More.").send().extends(&second));
    }
}

#[test]
fn any_other_model_gets_it_before_the_users_words_and_claude_after_them() {
    let rig = start();
    let others = APIS.into_iter().flat_map(|api| [(api, PLAIN_MODEL), (api, "lax-1")]);
    for (api, model) in others.chain([(Api::Anthropic, CLAUDE)]) {
        let mut talk = rig.editor(api, model, ONE);
        talk.send();
        let sent = talk.system(TWO).say("More.").send();
        let mut expected = [sent.tagged(TWO), "More.".into()];
        if model == CLAUDE {
            expected.reverse();
        }
        assert_eq!((sent.messages.len(), &sent.last()["role"]), (3, &"user".into()));
        assert_eq!(text_of(&sent.last()["content"]), expected.join("\n\n"), "{api:?} {model}");
    }
}

#[test]
fn in_a_tool_loop_it_enters_the_users_last_real_message_and_leaves_the_loop_as_it_is() {
    let rig = start();
    for api in APIS {
        let mut talk = rig.editor(api, PLAIN_MODEL, ONE);
        talk.send();
        let before = talk.say("Export it.").call(&fresh_id());
        talk.call(&fresh_id());
        let own = talk.messages().last_chunk::<4>().unwrap().clone();
        let sent = talk.system(TWO).call(&fresh_id());
        assert!(sent.cache == "updated" && sent.shares(&before, 2), "{sent:?}");
        assert_eq!(updates_in(&sent.messages[2..3]), [TWO]);
        assert_eq!(sent.messages[3..], own);
        assert!(talk.send().extends(&sent));
    }
}

#[test]
fn the_answer_to_a_programmatic_tool_call_holds_only_its_result() {
    let rig = start();
    let mut talk = rig.editor(Api::Anthropic, CLAUDE, ONE);
    talk.call(&fresh_id());
    talk.messages()[1]["content"][0]["caller"] =
        json!({"type": "code_execution_20260120", "tool_id": "srvtoolu_01"});
    let sent = talk.system(TWO).send();
    let parts = sent.last()["content"].as_array().unwrap();
    assert!(
        matches!(&parts[..], [only] if only["type"] == "tool_result" && only["content"] == "ok")
    );
}

#[test]
fn an_update_stands_before_what_must_be_last_or_moves() {
    let rig = start();
    let context = "<<<BEGIN_OPENCLAW_INTERNAL_CONTEXT>>>\n<<<END_OPENCLAW_INTERNAL_CONTEXT>>>";
    for model in [PLAIN_MODEL, LATE_MODEL] {
        for (api, last) in [
            (Api::Responses, json!({"role": "user", "content": context})),
            (Api::Anthropic, json!({"role": "user", "content": context})),
            (Api::Anthropic, json!({"role": "assistant", "content": "{"})),
        ] {
            let mut talk = rig.editor(api, model, ONE);
            talk.send();
            talk.system(TWO).say("More.").messages().push(last.clone());
            let sent = talk.send();
            // Anthropic lets only the assistant follow a system message.
            let goes_last = (api, model) == (Api::Anthropic, LATE_MODEL) && last["role"] == "user";
            let [before, end] = sent.messages.last_chunk().unwrap().clone();
            let (told, own) = if goes_last { (end, before) } else { (before, end) };
            assert_eq!((updates_in(&[told]), own), (vec![TWO.into()], last), "{api:?} {model}");
        }
    }
}

#[test]
fn a_system_update_that_the_client_puts_a_user_message_behind_is_made_again_after_that() {
    let rig = start();
    let mut talk = rig.talk(Api::Anthropic, LATE_MODEL, ONE);
    talk.send();
    talk.system(TWO).say("More.").send();
    talk.messages().push(json!({"role": "user", "content": "No, wait."}));
    let sent = talk.send();
    assert_eq!((sent.updates().len(), &sent.last()["role"]), (1, &json!("system")));
}

#[test]
fn a_claude_conversation_with_no_breakpoint_gets_some_once_the_model_has_answered() {
    let rig = start();
    let count = |value: &Value| value.to_string().matches("cache_control").count();
    for (model, is_own, is_added) in
        [(CLAUDE, false, true), (CLAUDE, true, false), (PLAIN_MODEL, false, false)]
    {
        let mut talk = rig.talk(Api::Anthropic, model, ONE);
        if is_own {
            talk.body["system"] = json!([marked(&padded(ONE))]);
        }
        assert_eq!(talk.send().request.json(), talk.body);
        let sent = talk.say("More.").send();
        assert_eq!(sent.request.json() != talk.body, is_added, "{model}");
        assert_eq!(count(sent.last()), usize::from(is_added));
        assert!(count(&sent.request.json()) <= 4);
    }
}

#[test]
fn on_claude_a_breakpoint_stands_before_an_update_that_will_change_or_the_text_goes_whole() {
    let rig = start();
    let (mark, text) = (json!({"type": "ephemeral"}), |time| format!("It is {time}.\n\n{ONE}"));
    for has_free_slot in [true, false] {
        let mut talk = rig.talk(Api::Anthropic, CLAUDE, "");
        talk.body["cache_control"] = mark.clone();
        for tool in talk.body["tools"].as_array_mut().unwrap().iter_mut().skip(has_free_slot.into())
        {
            tool["cache_control"] = mark.clone();
        }
        talk.body["system"] = json!([marked(&padded(&text("09:00")))]);
        talk.call(&fresh_id());
        talk.body["system"] = json!([marked(&padded(&text("09:05")))]);
        let sent = talk.send();
        assert_eq!(sent.request.body.matches("cache_control").count(), 4);
        let update = || json!({"type": "text", "text": sent.tagged("It is 09:05.")});
        let expected = if has_free_slot { json!([marked("hi"), update()]) } else { "hi".into() };
        assert_eq!(sent.messages[0]["content"], expected);
    }
    assert_eq!(rig.rebases(), json!({"line-removed": 1, "no-breakpoint": 1}));
}

#[test]
fn fixed_blocks_pass_as_they_come_and_breakpoints_stay_the_clients() {
    let rig = start();
    let system = |nonce: &str, rules: &str| {
        let billing = format!("x-anthropic-billing-header: cch={nonce};");
        json!([{"type": "text", "text": billing}, marked(&padded(rules))])
    };
    let mut talk = rig.talk(Api::Anthropic, "claude-opus-5", "");
    talk.header("user-agent", "claude-cli/2.1").body["system"] = system("a", ONE);
    talk.send();
    talk.say("More.").body["system"] = system("b", TWO);
    talk.messages()[2]["content"] = json!([marked("More.")]);
    let second = talk.send();
    assert_eq!(second.request.json()["system"], system("b", ONE));
    assert_eq!(second.messages[2], talk.messages()[2]);

    // The client takes its breakpoint on to the next message, and writes this one as a string again.
    talk.messages()[2]["content"] = "More.".into();
    assert!(talk.say("And more.").send().extends(&second));
    assert_eq!(rig.status()["breaks"], json!([]));
}

#[test]
fn a_breakpoint_that_moves_from_one_tool_call_to_the_next_is_no_edit() {
    let rig = start();
    let mut talk = rig.talk(Api::Chat, LATE_MODEL, ONE);
    talk.call(&fresh_id());
    talk.messages()[2]["tool_calls"][0]["cache_control"] = json!({"type": "ephemeral"});
    let updated = talk.system(TWO).call(&fresh_id());
    talk.messages()[2]["tool_calls"][0].as_object_mut().unwrap().remove("cache_control");
    talk.messages()[4]["tool_calls"][0]["cache_control"] = json!({"type": "ephemeral"});
    let next = talk.send();
    assert!(next.cache == "extended" && next.extends(&updated), "{next:?}");
    assert_eq!(rig.status()["breaks"], json!([]));
}

#[test]
fn a_regenerated_reply_a_failed_call_and_an_edit_keep_the_updates_before_them() {
    let rig = start();
    for api in APIS {
        let mut talk = rig.editor(api, PLAIN_MODEL, ONE);
        talk.send();
        let second = talk.system(TWO).say("Two.").send();
        let mut edited = talk.clone();
        let third = talk.system(THREE).say("Three.").send();
        assert_eq!(talk.send().request.body, third.request.body);

        talk.system("Other rules.").say("Four.").send_for(Script::json(500, &json!({})));
        assert!(talk.system(THREE).send().extends(&third), "{api:?}");

        let sent = edited.system(THREE).say("Another three.").send();
        assert!(sent.extends(&second), "{api:?}");
        assert_eq!(sent.updates(), [TWO, THREE]);
    }
}

#[test]
fn a_token_count_sees_the_prefix_of_the_turns_around_it() {
    let rig = start();
    for (api, path) in [
        (Api::Anthropic, "/v1/messages/count_tokens"),
        (Api::Responses, "/v1/responses/input_tokens"),
    ] {
        let mut talk = rig.editor(api, PLAIN_MODEL, ONE);
        talk.send();
        talk.system(TWO).say("Two.").send();
        let counted = talk.system(THREE).say("Three.").post(path, Script::json(200, &json!({})));
        let turn = talk.send();
        assert!(turn.updates().len() == 2 && turn.extends(&counted) && counted.extends(&turn));
    }
}
