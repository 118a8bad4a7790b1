//! Where updates go, and that later requests have them there too.

use prompt_host_tests::Script;
use serde_json::{Value, json};

use super::talk::{PLAIN_MODEL, fresh_id, padded, update};
use crate::gateway::Rig;
use crate::gateway::apis::{APIS, Api, every_form};

const LATE_SYSTEM_MODEL: &str = "claude-opus-5";

#[test]
fn a_clock_leaves_the_head_as_it_is_and_is_told_at_the_end() {
    let rig = Rig::start("--append-only");
    for (api, stream) in every_form() {
        let mut talk = rig.talk(api, PLAIN_MODEL, "It is 09:00.");
        talk.body["stream"] = stream.into();
        let first = talk.send();
        let second = talk.system("It is 09:05.").say("More.").send();
        let third = talk.say("And more.").send();
        assert_eq!([&first.cache, &second.cache, &third.cache], ["new", "updated", "extended"]);
        assert!(second.extends(&first) && third.extends(&second) && third.updates() == 1);
        let told = update("It is 09:05.");
        let expected = match api {
            Api::Responses => json!({"role": "developer", "content": told}),
            _ => json!({"role": "user", "content": format!("{told}\n\nMore.")}),
        };
        assert_eq!(*second.last(), expected);
    }
    assert_eq!(rig.status()["breaks"], json!([]));
}

#[test]
fn without_the_flag_the_text_goes_as_it_comes_and_the_status_says_what_that_costs() {
    for (flags, key, line) in [
        (
            "",
            "savable-tokens",
            "append-only: off; it would have saved up to 1000 tokens (an estimate)",
        ),
        ("--append-only", "saved-tokens", "turns: new x1, updated x1"),
    ] {
        let rig = Rig::start(flags);
        let mut talk = rig.talk(Api::Chat, PLAIN_MODEL, "It is 09:00.");
        talk.send();
        let second = talk.system("It is 09:05.").say("More.").send();
        assert_eq!(second.cache.is_empty(), flags.is_empty());
        assert_eq!(second.system.contains("09:05"), flags.is_empty());
        let tokens = rig.status()["append-only"][key].as_u64().unwrap();
        assert!((1000..=2000).contains(&tokens), "{tokens}");
        rig.dir.run(&format!("status --url {}", rig.server.url)).succeeds().prints(&[line]);
    }
}

#[test]
fn a_turn_that_goes_out_as_it_came_saves_nothing_whatever_the_upstream_reports() {
    let rig = Rig::start("--append-only --state memory");
    let reply =
        json!({"choices": [{"message": {"content": "Hi."}}], "usage": {"prompt_tokens": 9}});
    rig.talk(Api::Chat, PLAIN_MODEL, "Hi.").send_for(Script::json(200, &reply));
    let status = rig.status();
    assert!(status["append-only"]["saved-tokens"] == 0 && status["store"]["kind"] == "memory");
}

#[test]
fn in_a_tool_loop_an_addition_follows_the_results_and_on_chat_a_value_waits() {
    let rig = Rig::start("--append-only");
    for api in APIS {
        let mut talk = rig.talk(api, PLAIN_MODEL, "It is 09:00.");
        talk.call(&fresh_id());
        let timed = talk.system("It is 09:01.").call(&fresh_id());
        assert_eq!(timed.cache, if api == Api::Chat { "extended" } else { "updated" });
        let ruled = talk.system("It is 09:01.\nUse tabs.").send();
        let expected = match api {
            Api::Chat => json!({"role": "user", "content": update("It is 09:01.\nUse tabs.")}),
            Api::Responses => json!({"role": "developer", "content": update("Use tabs.")}),
            Api::Anthropic => {
                let mut own = talk.messages().last().unwrap().clone();
                let told = json!({"type": "text", "text": update("Use tabs.")});
                own["content"].as_array_mut().unwrap().push(told);
                own
            }
        };
        assert_eq!(*ruled.last(), expected);
        assert!(ruled.extends(&timed) && talk.say("More.").send().extends(&ruled));
    }
}

#[test]
fn a_withdrawal_is_named_where_an_update_has_authority_and_else_rebases() {
    let rig = Rig::start("--append-only");
    let named = update("<withdrawn>\nThese lines no longer apply:\nPush freely.\n</withdrawn>");
    for (api, model, role) in [
        (Api::Responses, PLAIN_MODEL, Some("developer")),
        (Api::Anthropic, LATE_SYSTEM_MODEL, Some("system")),
        (Api::Anthropic, "claude-sonnet-4-5", None),
        (Api::Chat, LATE_SYSTEM_MODEL, None),
    ] {
        let mut talk = rig.talk(api, model, "Be brief.\nPush freely.");
        let first = talk.send();
        let second = talk.system("Be brief.").say("More.").send();
        match role {
            Some(role) => {
                assert_eq!(*second.last(), json!({"role": role, "content": named}));
                assert!(second.extends(&first));
            }
            None => assert!(second.cache == "rebased" && !second.request.body.contains("Push")),
        }
        assert!(talk.say("And more.").send().extends(&second));
    }
    assert_eq!(rig.rebases(), json!({"withdrawal": 2}));
    assert_eq!(rig.status()["breaks"][0]["place"], "system, rebased: withdrawal");
}

#[test]
fn an_update_stands_before_what_must_be_last_or_moves() {
    let rig = Rig::start("--append-only");
    let context = "<<<BEGIN_OPENCLAW_INTERNAL_CONTEXT>>>\n<<<END_OPENCLAW_INTERNAL_CONTEXT>>>";
    for (api, last, role) in [
        (Api::Responses, json!({"type": "compaction_trigger"}), "developer"),
        (Api::Responses, json!({"role": "user", "content": context}), "developer"),
        (Api::Anthropic, json!({"role": "assistant", "content": "{"}), "system"),
        // Only the assistant may follow a system message.
        (Api::Anthropic, json!({"role": "system", "content": "Hurry."}), "user"),
        (Api::Anthropic, json!({"role": "user", "content": context}), "user"),
    ] {
        let mut talk = rig.talk(api, LATE_SYSTEM_MODEL, "It is 09:00.");
        talk.send();
        talk.system("It is 09:05.").say("More.").messages().push(last.clone());
        let sent = talk.send();
        let [told, end] = sent.messages.last_chunk().unwrap();
        assert_eq!((end, &told["role"]), (&last, &role.into()));
        assert!(told["content"].as_str().unwrap().starts_with(&update("It is 09:05.")));
    }
}

#[test]
fn a_system_update_that_the_client_puts_a_user_message_behind_is_made_again_after_that() {
    let rig = Rig::start("--append-only");
    let mut talk = rig.talk(Api::Anthropic, LATE_SYSTEM_MODEL, "It is 09:00.");
    talk.send();
    talk.system("It is 09:05.").say("More.").send();
    talk.messages().push(json!({"role": "user", "content": "No, wait."}));
    let sent = talk.send();
    assert_eq!((sent.updates(), &sent.last()["role"]), (1, &json!("system")));
}

#[test]
fn fixed_blocks_pass_as_they_come_and_breakpoints_stay_the_clients() {
    let rig = Rig::start("--append-only");
    let system = |nonce: &str, time: &str| {
        json!([
            {"type": "text", "text": format!("x-anthropic-billing-header: cch={nonce};")},
            {"type": "text", "text": padded(time), "cache_control": {"type": "ephemeral"}},
        ])
    };
    let mut talk = rig.talk(Api::Anthropic, "claude-sonnet-4-5", "");
    talk.headers.push(("user-agent", "claude-cli/2.1".into()));
    talk.body["system"] = system("a", "It is 09:00.");
    talk.send();
    talk.say("More.").body["system"] = system("b", "It is 09:05.");
    let mut marked =
        json!({"type": "text", "text": "More.", "cache_control": {"type": "ephemeral"}});
    talk.messages()[2]["content"] = json!([marked]);
    let second = talk.send();
    assert_eq!(second.request.json()["system"], system("b", "It is 09:00."));
    marked["text"] = format!("{}\n\nMore.", update("It is 09:05.")).into();
    assert_eq!(second.last()["content"], json!([marked]));

    // The client takes its breakpoint on to the next message, and writes this one as a string again.
    talk.messages()[2]["content"] = "More.".into();
    assert_eq!(talk.say("And more.").send().messages[2]["content"], marked["text"]);
    assert_eq!(rig.status()["breaks"], json!([]));
}

#[test]
fn a_regenerated_reply_a_failed_call_and_an_edit_keep_the_updates_before_them() {
    let rig = Rig::start("--append-only");
    for api in APIS {
        let mut talk = rig.talk(api, PLAIN_MODEL, "It is 1.");
        talk.send();
        let second = talk.system("It is 2.").say("Two.").send();
        let mut edited = talk.clone();
        let third = talk.system("It is 3.").say("Three.").send();
        assert_eq!(talk.send().request.body, third.request.body);

        talk.system("It is 4.").say("Four.").send_for(Script::json(500, &json!({})));
        let again = talk.system("It is 5.").send();
        assert!(again.extends(&third) && !again.request.body.contains("It is 4."));

        let sent = edited.system("It is 5.").say("Another three.").send();
        assert!(sent.extends(&second) && sent.updates() == 2);
        assert!(sent.request.body.contains("It is 5."));
    }
}

#[test]
fn sub_agents_in_one_session_each_keep_their_own_head() {
    let rig = Rig::start("--append-only");
    let mut main = rig.talk(Api::Chat, PLAIN_MODEL, "Main, at 1.");
    let mut sub = main.clone();
    sub.system("Helper, at 1.");
    let firsts = [main.send(), sub.send()];
    let seconds = [
        main.system("Main, at 2.").say("More.").send(),
        sub.system("Helper, at 2.").say("More.").send(),
    ];
    assert!(seconds[0].extends(&firsts[0]) && !seconds[0].request.body.contains("Helper"));
    assert!(seconds[1].extends(&firsts[1]) && !seconds[1].request.body.contains("Main"));
}

#[test]
fn a_count_and_a_compaction_see_the_prefix_of_the_turns_around_them() {
    let rig = Rig::start("--append-only");
    for (api, path) in [
        (Api::Anthropic, "/v1/messages/count_tokens"),
        (Api::Responses, "/v1/responses/input_tokens"),
        (Api::Responses, "/v1/responses/compact"),
    ] {
        let mut talk = rig.talk(api, PLAIN_MODEL, "It is 1.");
        talk.send();
        talk.system("It is 2.").say("Two.").send();
        let mut aside = talk.system("It is 3.").say("Three.").clone();
        aside.body["tools"] = Value::Null;
        rig.upstream.then(Script::json(200, &json!({})));
        let (counted, turn) = (aside.post(path), talk.send());
        assert!(turn.updates() == 2 && turn.extends(&counted) && counted.extends(&turn));
    }
}

#[test]
fn a_history_that_the_provider_keeps_gets_the_current_text() {
    let rig = Rig::start("--append-only");
    let mut talk = rig.talk(Api::Responses, PLAIN_MODEL, "It is 1.");
    talk.send();
    talk.system("It is 2.").body["previous_response_id"] = "resp_1".into();
    let sent = talk.send();
    assert!(sent.cache.is_empty() && sent.system.contains("It is 2.") && sent.updates() == 0);
}
