//! A head goes only to the conversation that it came from.

use super::talk::{PLAIN_MODEL, SESSION, fresh_id};
use crate::gateway::Rig;
use crate::gateway::apis::{APIS, Api, Part, every_form};
use crate::gateway::retry::NARRATION;

const AGENT: (&str, &str) = ("user-agent", "pi/1.0");

/// What becomes of Bob's request, which has all of Ann's history but for `id`, and his own text.
fn lookalike(rig: &Rig, api: Api, headers: [&[(&'static str, &str)]; 2], id: &str) -> String {
    let mut ann = rig.talk(api, PLAIN_MODEL, "User: Ann").with_headers(headers[0]);
    ann.call(id);
    ann.send();
    let sent = ann.clone().with_headers(headers[1]).system("User: Bob").say("More.").send();
    assert_eq!(sent.request.body.contains("Ann"), sent.cache == "updated");
    sent.cache
}

#[test]
fn only_a_long_session_id_under_the_same_key_or_an_agents_long_call_id_is_proof() {
    for api in APIS {
        let rig = Rig::start("--append-only");
        let (long, short) = ((SESSION, "0123456789abcdef"), (SESSION, "0123456789abcde"));
        let other = (SESSION, "another-long-session");
        let cases: [([&[_]; 2], String, &str); 9] = [
            ([&[long], &[long]], fresh_id(), "updated"),
            ([&[short], &[short]], fresh_id(), "unproven"),
            ([&[long], &[other]], fresh_id(), "rebased"),
            ([&[long], &[long, ("authorization", "Bearer other")]], fresh_id(), "rebased"),
            ([&[], &[]], fresh_id(), "unproven"),
            ([&[AGENT], &[AGENT]], "call_0a1b2c3d4e5".into(), "updated"),
            ([&[AGENT], &[AGENT]], "call_0a1b2c3d4e".into(), "unproven"),
            ([&[AGENT], &[AGENT]], "functions.export_everything:0".into(), "unproven"),
            ([&[AGENT], &[AGENT]], "call_getPDFFromURLAndSaveAsCSV0".into(), "unproven"),
        ];
        for (headers, id, outcome) in cases {
            assert_eq!(lookalike(&rig, api, headers, &id), outcome, "{api:?} {headers:?} {id}");
        }
    }
}

#[test]
fn a_call_in_a_retry_that_the_client_never_gets_does_not_take_its_proof() {
    let rig = Rig::start("--append-only --retry-narration");
    for (api, stream) in every_form() {
        let mut talk = rig.talk(api, PLAIN_MODEL, "Count: 1").with_headers(&[AGENT]);
        talk.body["stream"] = stream.into();
        talk.call(&fresh_id());
        talk.send();
        rig.upstream.then(api.script(NARRATION, stream));
        talk.say("go ahead").send_for(api.script(&[Part::Call, Part::CutOff], stream));
        api.add_turn(&mut talk.body, "Starting the export now.", "Thanks.");
        assert_eq!(talk.system("Count: 2").send().cache, "updated", "{api:?} {stream}");
    }
    assert_eq!(rig.retries("failed"), 6.0);
}

#[test]
fn with_one_user_the_history_is_proof() {
    let rig = Rig::start("--append-only --single-user");
    assert_eq!(lookalike(&rig, Api::Chat, [&[], &[]], "call_0"), "updated");
}

#[test]
fn a_shared_transcript_proves_nothing_once_its_owner_has_gone_on_and_takes_nothing_from_her() {
    let rig = Rig::start("--append-only");
    for api in APIS {
        let mut ann = rig.talk(api, PLAIN_MODEL, "User: Ann").with_headers(&[AGENT]);
        let first = ann.call(&fresh_id());
        let mut bob = ann.clone();
        ann.call(&fresh_id());
        let stolen = bob.system("User: Bob").call(&fresh_id());
        assert!(stolen.cache == "unproven" && !stolen.request.body.contains("Ann"));
        assert!(bob.send().extends(&stolen));
        assert!(ann.send().extends(&first));
        // A turn with no tool call leaves the proof standing.
        let later = ann.system("User: Anne").say("More.").send();
        assert!(later.extends(&first) && !later.request.body.contains("Bob"));
    }
}

#[test]
fn the_newest_call_proves_nothing_without_the_turns_that_followed_it() {
    let rig = Rig::start("--append-only");
    let mut ann = rig.talk(Api::Chat, PLAIN_MODEL, "User: Ann").with_headers(&[AGENT]);
    let first = ann.call(&fresh_id());
    ann.send();
    let mut bob = ann.clone();
    ann.say("More.").send();
    bob.system("User: Bob");
    for _ in 0..3 {
        let sent = bob.say("Go on.").send();
        assert!(sent.cache == "unproven" && !sent.request.body.contains("Ann"));
    }
    assert!(ann.say("And more.").send().extends(&first));
}

#[test]
fn an_id_that_the_upstream_gives_twice_proves_nothing() {
    let rig = Rig::start("--append-only");
    for chats_first in [false, true] {
        let mut users = ["Ann", "Bob"].map(|name| {
            rig.talk(Api::Chat, PLAIN_MODEL, &format!("User: {name}")).with_headers(&[AGENT])
        });
        let id = fresh_id();
        for user in &mut users {
            if chats_first {
                user.send();
                user.say("Go on.");
            }
            user.call(&id);
        }
        for user in &users {
            let sent = user.send();
            assert_eq!((&*sent.cache, sent.request.json()), ("unproven", user.body.clone()));
        }
    }
}
