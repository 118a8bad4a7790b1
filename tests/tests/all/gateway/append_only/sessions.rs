//! Users who share a key, sessions, and a key that is renewed.

use serde_json::json;

use super::talk::{PLAIN_MODEL, fresh_id, start, start_with};
use crate::gateway::apis::{APIS, Api};

const ONE: &str = "# Rules\n- One.";
const TWO: &str = "# Rules\n- One.\n- Two.";
const SESSION_HEADERS: [&str; 5] = [
    "x-prompt-host-conversation",
    "x-session-id",
    "x-session-affinity",
    "x-affinity",
    "x-litellm-session-id",
];

#[test]
fn users_who_share_a_key_a_transcript_call_ids_and_a_session_get_only_their_own_text() {
    for rig in [start(), start_with("--single-user")] {
        for (api, session) in APIS.into_iter().flat_map(|api| [(api, None), (api, Some("one"))]) {
            let mut ann = rig.editor(api, PLAIN_MODEL, "");
            if let Some(session) = session {
                ann.header("x-session-id", session);
            }
            let mut users = [(ann.clone(), "Ann", "Bob"), (ann, "Bob", "Ann")];
            for turn in 0..4 {
                for (talk, name, other) in &mut users {
                    let notes = format!("\n- {name} likes tea.").repeat(turn);
                    talk.system(&format!("# User\nThe user is {name}.{notes}"));
                    let sent = talk.call(&format!("functions.s3_list:{turn}"));
                    assert!(!sent.request.body.contains(*other), "{sent:?}");
                }
            }
        }
    }
}

#[test]
fn sub_agents_in_one_session_each_keep_their_own_head() {
    let rig = start();
    let mut main = rig.editor(Api::Chat, PLAIN_MODEL, "# Main\n- One.");
    let mut sub = main.header("x-session-id", "one").clone();
    sub.system("# Helper\n- One.").messages()[1]["content"] = "Search.".into();
    let firsts = [main.send(), sub.send()];
    assert!(main.system("# Main\n- One.\n- Two.").say("More.").send().extends(&firsts[0]));
    assert!(sub.system("# Helper\n- One.\n- Two.").say("More.").send().extends(&firsts[1]));
}

#[test]
fn each_common_session_header_names_a_conversation_of_any_client() {
    let rig = start();
    for (count, header) in SESSION_HEADERS.into_iter().enumerate() {
        let mut talk = rig.talk(Api::Chat, PLAIN_MODEL, ONE);
        for opening in ["One task.", "Another task."] {
            talk.header(header, "7").messages()[1]["content"] = opening.into();
            talk.send();
        }
        assert_eq!(rig.status()["conversations"], count + 1, "{header}");
    }
}

#[test]
fn a_conversation_outlives_its_token_with_the_same_session_or_a_single_user() {
    let (shared, single) = (start(), start_with("--single-user"));
    for api in APIS {
        for (rig, sessions, holds) in [
            (&shared, Some(["a", "a"]), true),
            (&shared, Some(["a", "b"]), false),
            (&shared, None, false),
            (&single, None, true),
        ] {
            let (mut talk, id) = (rig.editor(api, PLAIN_MODEL, ONE), fresh_id());
            talk.messages().last_mut().unwrap()["content"] = format!("Task {id}.").into();
            if let Some([session, _]) = sessions {
                talk.header("x-session-id", &format!("{session}{id}"));
            }
            talk.send();
            let before = talk.system(TWO).say("Two.").send();
            if let Some([_, session]) = sessions {
                talk.header("x-session-id", &format!("{session}{id}"));
            }
            let renewed = talk.header("authorization", &format!("Bearer {id}")).say("On.").send();
            assert_eq!(renewed.extends(&before), holds, "{api:?} {sessions:?}");
            assert!(talk.say("And on.").send().extends(&renewed));
        }
    }
    assert_eq!((shared.rebases(), single.rebases()), (json!({"no-record": 6}), json!({})));
}

#[test]
fn another_key_does_not_join_a_session_with_an_opening_or_another_history() {
    let rig = start();
    let mut ann = rig.editor(Api::Chat, PLAIN_MODEL, ONE);
    let first = ann.header("x-session-id", "one").send();
    let mut bob = ann.clone();
    ann.say("Two.").send();
    assert_ne!(bob.header("authorization", "Bearer bob").send().announced(), first.announced());
    bob.messages()[1]["content"] = "Another task.".into();
    let other = bob.header("authorization", "Bearer cy").say("Two.").send();
    assert_ne!(other.announced(), first.announced());
    assert_eq!(rig.status()["conversations"], 3);
}

#[test]
fn a_second_turn_finds_its_layout_although_the_client_rewrote_the_first_reply() {
    let rig = start();
    for api in APIS {
        let mut talk = rig.editor(api, PLAIN_MODEL, ONE);
        let first = talk.send();
        api.add_turn(&mut talk.body, "Not what the model said.", "More.");
        let second = talk.system(TWO).send();
        assert!(second.cache == "updated" && second.extends(&first), "{api:?}");
    }
}
