//! Histories that resemble each other, and those whose start changes.

use prompt_host_tests::{Scratch, Script};
use serde_json::{Value, json};

use crate::gateway::Rig;
use crate::gateway::apis::{Api, Part};

const API: Api = Api::Chat;

fn said(role: &str, text: &str) -> Value {
    json!({"role": role, "content": text})
}

impl Rig {
    /// Sends `history`, and adds the upstream's `answer` to it.
    fn turn(&self, system: &str, history: &mut Vec<Value>, answer: Value) {
        let messages = [&[said("system", system)], &history[..]].concat();
        let reply = json!({"choices": [{"message": answer, "finish_reason": "stop"}]});
        self.exchange(API, &[], &json!({"model": "x", "messages": messages}), &reply);
        history.push(answer);
    }

    /// Conversations and breaks.
    fn counts(&self) -> (u64, usize) {
        let status = self.status();
        (status["conversations"].as_u64().unwrap(), status["breaks"].as_array().unwrap().len())
    }
}

#[test]
fn conversations_with_the_same_first_turn_never_break_each_others_cache() {
    let rig = Rig::start("");
    let mut both = [0, 1].map(|_| vec![said("user", "hi")]);
    both.iter_mut().for_each(|history| rig.turn("Me.", history, said("assistant", "ok")));
    for (user, history) in both.iter_mut().enumerate() {
        for turn in 0..3 {
            history.push(said("user", &format!("Question {turn} of user {user}.")));
            rig.turn("Me.", history, said("assistant", "ok"));
        }
    }
    assert_eq!(rig.counts(), (2, 0));
}

#[test]
fn the_same_opening_words_or_a_counted_id_do_not_join_an_unseen_history() {
    let rig = Rig::start("");
    let call = json!({"role": "assistant", "tool_calls": [{"id": "call_0"}]});
    rig.turn("For Ann.", &mut vec![said("user", "hi")], call.clone());
    for mut unseen in [
        vec![said("user", "hi"), said("assistant", "Other."), said("user", "And?")],
        vec![said("user", "Else."), call.clone(), said("tool", "1")],
    ] {
        rig.turn("For Bob.", &mut unseen, said("assistant", "ok"));
    }
    assert_eq!(rig.counts(), (3, 0));
}

#[test]
fn a_greeting_or_a_prefill_is_no_turn_of_the_models() {
    let rig = Rig::start("");
    let (user, model) = (said("user", "hi"), said("assistant", "Welcome!"));
    for opening in [[model.clone(), user.clone()], [user, model]] {
        (0..2).for_each(|_| rig.turn("Me.", &mut opening.to_vec(), said("assistant", "ok")));
    }
    assert_eq!(rig.counts(), (4, 0));
}

#[test]
fn a_history_whose_start_keeps_changing_is_known_by_its_replies() {
    let edits: [fn(&mut Vec<Value>, usize); 3] = [
        |history, turn| history[0] = said("user", &format!("Reminder {turn}.")),
        |history, turn| {
            *history = [&[said("user", &format!("Summary {turn}."))], &history[history.len() - 2..]]
                .concat()
        },
        |history, _| drop(history.drain(..history.len() - 2)),
    ];
    for edit in edits {
        let (rig, mut history) = (Rig::start(""), vec![said("user", "hi")]);
        for turn in 0..4 {
            let answer =
                format!("Answer {turn}, which is long enough to be this conversation's own.");
            rig.turn("Me.", &mut history, said("assistant", &answer));
            history.push(said("user", &format!("Question {turn}.")));
            edit(&mut history, turn);
            history.insert(0, said("user", &format!("Context {turn}.")));
        }
        assert_eq!(rig.counts(), (1, 3));
    }
}

#[test]
fn a_turn_that_fails_under_status_200_is_an_error_and_no_conversation() {
    let (rig, api) = (Rig::start(""), Api::Anthropic);
    let overloaded = json!({"type": "error", "error": {"type": "overloaded_error"}});
    let events = api.events(&[Part::Text("Done.")]);
    for script in [
        Script::json(200, &overloaded),
        Script::stream(&[events[0].clone(), format!("event: error\ndata: {overloaded}\n\n")]),
        Script::stream(&events[..2]),
        Script::stream(&events),
    ] {
        rig.upstream.then(script);
        rig.post(api, &api.request("x", "hi", true)).has_status(200);
    }
    assert_eq!(rig.counts(), (1, 0));
    assert_eq!(
        rig.status()["traffic"][0]["errors"],
        json!({"error-reply": 2, "upstream-cut-off": 1})
    );
}

#[test]
fn the_moving_message_of_a_profile_of_ones_own_is_no_break() {
    let dir = Scratch::new();
    dir.write("host.toml", "[clients.mine]\nuser-agent = [\"mine/*\"]\nmoving-message = \"<ctx>\"");
    let rig = Rig::start_in(dir, "", &[]);
    let mut history = vec![said("system", "Help."), said("user", "hi")];
    for turn in 0..3 {
        let messages = [&history[..], &[said("user", &format!("<ctx>{turn}"))]].concat();
        rig.say(API, &[("user-agent", "mine/1")], &json!({"model": "x", "messages": messages}));
        history.extend([said("assistant", "Done."), said("user", &format!("Step {turn}."))]);
    }
    assert_eq!(rig.counts(), (1, 0));
}
