use crate::gateway::Rig;
use crate::gateway::apis::{Api, Part};

const API: Api = Api::Responses;
const ASIDE: Part = Part::Commentary("Let me look at that.");

fn through(rig: &Rig, parts: &[Part], stream: bool) -> String {
    rig.upstream.then(API.script(parts, stream));
    rig.post(API, &API.request("gpt-5.4", "export it", stream)).has_status(200).body
}

#[test]
fn the_client_gets_the_reply_that_it_would_have_had_without_the_commentary() {
    let (on, off) = (Rig::start("--buffer-commentary"), Rig::start(""));
    let answer = Part::Text("The export is ready.");
    let parts = [ASIDE, Part::Call, ASIDE, answer];
    for stream in [false, true] {
        let same_ids = API
            .wire(&[Part::Call, answer], stream)
            .replace("item_1", "item_3")
            .replace("item_0", "item_1");
        assert_eq!(through(&on, &parts, stream), same_ids);
        assert_eq!(through(&off, &parts, stream), API.wire(&parts, stream));
    }
}

#[test]
fn a_turn_with_only_commentary_still_shows_it() {
    let rig = Rig::start("--buffer-commentary");
    for stream in [false, true] {
        assert_eq!(through(&rig, &[ASIDE, ASIDE], stream), API.wire(&[ASIDE, ASIDE], stream));
    }
}

#[test]
fn commentary_that_only_announces_is_retried() {
    let rig = Rig::start("--buffer-commentary --retry-narration");
    rig.upstream.then(API.script(&[ASIDE], true));
    assert_eq!(through(&rig, &[Part::Call, ASIDE], true), API.wire(&[Part::Call], true));
}
