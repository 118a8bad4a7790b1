//! Which requests are one conversation, and which earlier turn each is compared with.

use prompt_host_tests::{Scratch, Script};
use serde_json::{Value, json};

use crate::gateway::apis::{APIS, Api, Part, every_form};
use crate::gateway::{Rig, by_sections};

/// A reply that reports no usage, so that only the requests show a break.
fn reply(api: Api, part: Part, id: &str) -> Value {
    let text = api.reply(&[part]).to_string().replace("item_0", id).replace("resp_1", id);
    let mut reply: Value = serde_json::from_str(&text).unwrap();
    reply["usage"].take();
    reply
}

impl Rig {
    pub(crate) fn say(&self, api: Api, headers: &[(&str, &str)], body: &Value) {
        self.exchange(api, headers, body, &reply(api, Part::Text("Done."), "same"));
    }

    /// The number of conversations, and the cause of each break, oldest first.
    #[track_caller]
    fn has_seen(&self, conversations: usize, causes: &[&str]) {
        let status = self.status();
        let breaks = status["breaks"].as_array().unwrap().iter().rev();
        let seen: Vec<&str> = breaks.map(|found| found["cause"].as_str().unwrap()).collect();
        assert_eq!((&status["conversations"], &*seen), (&conversations.into(), causes), "{status}");
    }
}

#[test]
fn a_clock_in_the_system_text_breaks_the_cache_but_starts_no_conversation() {
    for api in APIS {
        let (rig, mut body) =
            (Rig::start_in(by_sections(), "", &[]), api.request("gpt-5.4", "hi", false));
        for minute in 0..4 {
            api.set_system(&mut body, &format!("Me.\n\nIt is 09:0{minute}.\n\n## Safety\nAsk."));
            rig.say(api, &[], &body);
            api.add_turn(&mut body, "Done.", "More.");
        }
        rig.has_seen(1, &["timestamp"; 3]);
        let found = &rig.status()["breaks"][0];
        assert!(
            found["place"].as_str().unwrap().starts_with("system, the client's line 3;"),
            "{found}"
        );
        assert!(found["tokens"].as_u64() > Some(100), "{found}");
    }
}

#[test]
fn conversations_that_open_alike_stay_apart() {
    let api = Api::Chat;
    let key = |key| [("authorization", key)];
    for (a, b) in [(key("Bearer a"), key("Bearer b")), (key("Bearer a"), key("Bearer a"))] {
        let rig = Rig::start("");
        let mut users = [(a, "For Ann."), (b, "For Bob.")].map(|(headers, system)| {
            let mut body = api.request("x", "hi", false);
            api.set_system(&mut body, system);
            (headers, body)
        });
        for _ in 0..3 {
            for (headers, body) in &mut users {
                rig.say(api, headers, body);
                api.add_turn(body, "Done.", "More.");
            }
        }
        rig.has_seen(2, &[]);
    }
}

#[test]
fn a_session_is_one_conversation_whatever_lines_it_holds() {
    let (rig, api) = (Rig::start(""), Api::Anthropic);
    let session = [("x-prompt-host-conversation", "one")];
    let mut lines = ["Lead.", "Search.", "Review."].map(|system| {
        let mut body = api.request("x", "go", false);
        api.set_system(&mut body, system);
        body
    });
    for _ in 0..3 {
        for body in &mut lines {
            rig.say(api, &session, body);
            // The same request again, as when a reply is regenerated.
            rig.say(api, &session, body);
            api.add_turn(body, "Done.", "More.");
        }
    }
    rig.has_seen(1, &[]);
    rig.say(api, &[("x-prompt-host-conversation", "two")], &lines[0]);
    rig.say(api, &[session[0], ("x-api-key", "another")], &api.request("x", "go", false));
    rig.has_seen(3, &[]);
}

#[test]
fn a_new_first_message_is_found_by_a_tool_calls_id_even_without_its_punctuation() {
    for (api, stream) in every_form() {
        let (rig, mut body) = (Rig::start(""), api.request("x", "Monday's context.", stream));
        let wire = api.wire(&[Part::Call], stream).replace("item_0", "call_7f-3a");
        let kind = if stream { "text/event-stream" } else { "application/json" };
        rig.upstream.then(Script::head(200, &[("content-type", kind)]).write(&wire));
        rig.post(api, &body).has_status(200);

        body["stream"] = false.into();
        api.messages(&mut body).extend(match api {
            Api::Chat => [
                json!({"role": "assistant", "tool_calls": [{"id": "call7f3a"}]}),
                json!({"role": "tool"}),
            ],
            Api::Responses => [
                json!({"type": "function_call", "call_id": "call7f3a"}),
                json!({"type": "function_call_output"}),
            ],
            Api::Anthropic => [
                json!({"role": "assistant", "content": [{"type": "tool_use", "id": "call7f3a"}]}),
                json!({"role": "user"}),
            ],
        });
        rig.say(api, &[], &body);
        for day in ["Tuesday", "Wednesday"] {
            api.add_turn(&mut body, "Done.", "More.");
            let first = usize::from(api == Api::Chat);
            api.messages(&mut body)[first]["content"] = format!("Context of {day}, anew.").into();
            rig.say(api, &[], &body);
        }
        let status = rig.status();
        let places = status["breaks"].as_array().unwrap().iter().map(|it| it["place"].as_str());
        assert!(places.map(|it| it.unwrap().starts_with("message")).eq([true; 2]), "{status}");
        assert_eq!(status["conversations"], 1);
    }
}

#[test]
fn an_edited_or_a_trimmed_history_is_the_same_conversation_with_a_break() {
    let (rig, api) = (Rig::start(""), Api::Responses);
    let mut body = api.request("x", "first", false);
    let turn = |body: &mut Value, number: usize| {
        rig.say(api, &[], body);
        api.add_turn(body, &format!("Answer {number}."), &format!("Question {number}."));
    };
    (0..4).for_each(|number| turn(&mut body, number));
    api.messages(&mut body)[2]["content"] = "Pruned.".into();
    turn(&mut body, 4);
    api.messages(&mut body).drain(..4);
    turn(&mut body, 5);
    turn(&mut body, 6);
    rig.has_seen(1, &["history-edited", "history-trimmed"]);
}

#[test]
fn a_history_that_the_provider_stores_is_one_conversation_and_can_break() {
    let (rig, api) = (Rig::start(""), Api::Responses);
    for turn in 0..30 {
        let mut body = api.request("gpt-5.4", &format!("Turn {turn}."), false);
        api.set_system(&mut body, if turn < 29 { "It is 09:00." } else { "It is 09:05." });
        body["previous_response_id"] = (turn > 0).then(|| format!("resp_{turn}")).into();
        rig.exchange(
            api,
            &[],
            &body,
            &reply(api, Part::Text("Done."), &format!("resp_{}", turn + 1)),
        );
    }
    rig.has_seen(1, &["timestamp"]);

    for time in ["09:00", "09:00", "09:05"] {
        let mut body = api.request("gpt-5.4", "hi", false);
        api.set_system(&mut body, &format!("It is {time}."));
        body["conversation"] = json!({"id": "conv_1"});
        rig.say(api, &[], &body);
    }
    rig.has_seen(2, &["timestamp"; 2]);
}

#[test]
fn an_overlay_that_a_stored_history_holds_is_not_sent_again() {
    let dir = by_sections();
    dir.write(
        "plugins/acme.md",
        "+++\n+++\nPrefix.\n# execution_bias\nAct.\n# dynamic_suffix\nSuffix.",
    );
    let (rig, api) = (Rig::start_in(dir, "--plugins plugins", &[]), Api::Responses);
    let sent = |body: Value, id: &str| {
        rig.exchange(api, &[], &body, &reply(api, Part::Text("Done."), id));
        let sent = rig.upstream.take_one().body;
        ["Prefix.", "Act.", "Suffix."].map(|text| sent.matches(text).count())
    };
    let after = |id: &str| json!({"model": "x", "input": "More.", "previous_response_id": id});
    let user = json!({"role": "user", "content": "hi"});
    let developer = json!({"role": "developer", "content": "Me.\n\n## Execution Bias\nWait."});
    assert_eq!(sent(json!({"model": "x", "input": [developer, user]}), "a1"), [1; 3]);
    assert_eq!([sent(after("a1"), "a2"), sent(after("a2"), "a3")], [[0; 3]; 2]);
    // The provider does not keep `instructions`.
    assert_eq!(sent(json!({"model": "x", "instructions": "Me.", "input": [user]}), "b1"), [1; 3]);
    rig.has_seen(2, &[]);
    assert_eq!(sent(after("b1"), "b2"), [1; 3]);
    let place = &rig.status()["breaks"][0]["place"];
    assert_eq!(place, "system, where the client removed lines; as sent, byte 0");
}

#[test]
fn a_break_is_diagnosed_with_no_body_to_compare() {
    let (rig, api) = (Rig::start_in(by_sections(), "--capture 1", &[]), Api::Chat);
    // Too large to be kept.
    let mut body = api.request("gpt-5.4", &"word ".repeat(2 << 20), false);
    for time in ["09:00", "09:05"] {
        api.set_system(&mut body, &format!("Me.\n\n## Clock\nIt is {time}."));
        rig.say(api, &[], &body);
        api.add_turn(&mut body, "Done.", "More.");
    }
    rig.has_seen(1, &["timestamp"]);
    let found = &rig.status()["breaks"][0];
    assert_eq!(found["place"], "system `Clock`, the client's line 4");
    assert!(found["tokens"].as_u64() > Some(2 << 20), "{found}");
}

#[test]
#[ignore = "a load test"]
fn each_of_200_conversations_of_a_megabyte_has_its_break_diagnosed() {
    let (rig, api, long) = (Rig::start(""), Api::Chat, "word ".repeat(200_000));
    for time in ["09:00", "09:05"] {
        for number in 0..200 {
            let mut body = api.request("gpt-5.4", &format!("Task {number}."), false);
            api.set_system(&mut body, &format!("Me.\n\nIt is {time}."));
            api.add_turn(&mut body, &long, "More.");
            rig.forwarded(api, &body);
        }
    }
    let metrics = rig.server.get("/metrics").body;
    let breaks: Vec<&str> =
        metrics.lines().filter(|it| it.starts_with("prompt_host_gateway_cache_breaks")).collect();
    assert!(
        matches!(breaks[..], [it] if it.contains("timestamp") && it.ends_with(" 200")),
        "{breaks:?}"
    );
}

#[test]
fn a_history_too_long_to_follow_is_overlaid_and_counted() {
    let (rig, api) = (Rig::start(""), Api::Chat);
    for (messages, skipped) in [(100_000, 0.0), (100_001, 1.0)] {
        let body = json!({"model": "gpt-5.4", "messages": vec![json!({}); messages]});
        assert!(api.system(&rig.forwarded(api, &body)).contains("Output Contract"));
        assert_eq!(rig.server.metric("prompt_host_gateway_comparisons_skipped_total"), skipped);
    }
}

#[test]
fn a_coding_agents_side_call_gets_only_required_plugins_and_is_no_conversation() {
    let dir = Scratch::new();
    dir.write("plugins/policy.md", "+++\n+++\nPolicy.")
        .write("host.toml", "plugins.policy.required = true");
    let (rig, api) = (Rig::start_in(dir, "--plugins plugins", &[]), Api::Chat);
    let agent = [("user-agent", "opencode/1.19.5"), ("x-session-id", "ses_1")];
    let plugins = |headers: &[(&str, &str)], body: &Value| {
        let answer = rig.exchange(api, headers, body, &reply(api, Part::Text("Done."), "same"));
        (
            answer.header("x-prompt-host-plugins").split(',').count(),
            answer.header("x-prompt-host-problem").contains("side-call"),
        )
    };
    let mut main = api.request("gpt-5.4", "hi", false);
    let mut title = main.clone();
    title["tools"].take();
    assert_eq!(plugins(&agent, &title), (1, true));
    rig.has_seen(0, &[]);
    assert_eq!([plugins(&agent, &main), plugins(&agent, &title)], [(3, false), (1, true)]);

    // A summary of the conversation has no tools either, and neither has another client's chat.
    api.add_turn(&mut main, "Done.", "Sum this up.");
    main["tools"].take();
    assert_eq!([plugins(&agent, &main), plugins(&[], &title)], [(3, false); 2]);
}

#[test]
fn a_token_count_is_no_turn() {
    let (rig, api) = (Rig::start(""), Api::Anthropic);
    let body = api.request("mimo-v2-pro", "hi", false);
    rig.upstream.then(Script::json(200, &json!({"input_tokens": 9})));
    rig.server.post("/v1/messages/count_tokens", &body).has_status(200);
    rig.has_seen(0, &[]);
}
