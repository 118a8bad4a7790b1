//! What the model saw or said, and the client did not get, stays in later requests.

use serde_json::{Value, json};

use super::talk::PLAIN_MODEL;
use crate::gateway::Rig;
use crate::gateway::apis::{Api, Part, every_form};
use crate::gateway::retry::{ACTION, NARRATION};

#[test]
fn a_retrys_two_messages_stay_unless_the_client_got_the_first_reply() {
    let rig = Rig::start("--append-only --retry-narration");
    for (api, stream) in every_form() {
        for second in [ACTION, &[Part::CutOff]] {
            let mut talk = rig.talk(api, PLAIN_MODEL, "Hi.");
            talk.body["stream"] = stream.into();
            talk.messages().last_mut().unwrap()["content"] = "go ahead".into();
            rig.upstream.then(api.script(NARRATION, stream));
            let retry = talk.send_for(api.script(second, stream));
            assert_eq!(retry.messages.len(), 3);
            let next = talk.run_tool("item_0").send();
            assert_eq!(next.extends(&retry), second == ACTION, "{api:?} {stream}");
            assert_eq!(next.messages.len(), if second == ACTION { 5 } else { 3 });
            assert!(talk.say("Thanks.").send().extends(&next));
        }
    }
}

#[test]
fn hidden_commentary_goes_back_to_the_model_where_it_said_it() {
    let (rig, api) = (Rig::start("--append-only --buffer-commentary"), Api::Responses);
    let parts = [Part::Commentary("First."), Part::Call, Part::Commentary("Second.")];
    for stream in [false, true] {
        let mut talk = rig.talk(api, PLAIN_MODEL, "Hi.");
        talk.body["stream"] = stream.into();
        talk.send_for(api.script(&parts, stream));
        let next = talk.run_tool("item_1").send();
        let word = |item: &Value| {
            item["content"][0]["text"].as_str().or(item["type"].as_str()).map(String::from)
        };
        let words: Vec<_> = next.messages.iter().filter_map(word).collect();
        assert_eq!(words, ["First.", "function_call", "Second.", "function_call_output"]);
        assert_eq!(
            (&next.messages[1]["phase"], next.messages[1].get("id")),
            (&json!("commentary"), None)
        );
        assert!(talk.say("Thanks.").send().extends(&next));
    }
}
