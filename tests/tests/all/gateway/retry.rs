use prompt_host_tests::Script;
use serde_json::{Value, json};

use crate::gateway::Rig;
use crate::gateway::apis::{Api, Part, every_form};

impl Rig {
    pub fn retries(&self, outcome: &str) -> Option<f64> {
        let series = format!("prompt_host_gateway_retries_total{{outcome=\"{outcome}\"}}");
        self.server.find_metric(&series)
    }
}

pub const NARRATION: &[Part] = &[Part::Text("Starting the export now.")];
pub const ACTION: &[Part] = &[Part::Call];

#[test]
fn narration_is_retried_once_with_the_same_prefix_and_the_client_sees_only_the_retry() {
    let rig = Rig::start("--retry-narration");
    for (api, stream) in every_form() {
        for text in ["Starting the export now.", "我这就去导出。", "Сейчас запущу экспорт."]
        {
            rig.upstream
                .then(api.script(&[Part::Text(text)], stream))
                .then(api.script(ACTION, stream));
            let reply =
                rig.post(api, &api.request("mimo-v2-pro", "go ahead", stream)).has_status(200);
            assert_eq!(reply.body, api.wire(ACTION, stream), "{api:?}, {text}");
            let [first, mut second]: [Value; 2] = rig
                .upstream
                .take()
                .iter()
                .map(|sent| sent.json())
                .collect::<Vec<_>>()
                .try_into()
                .unwrap();
            let messages = api.messages(&mut second);
            let added = messages.split_off(messages.len() - 2);
            assert_eq!(
                (&added[0], &added[1]["role"]),
                (&json!({"role": "assistant", "content": text}), &json!("user"))
            );
            assert_eq!(second, first);
        }
    }
    assert_eq!(rig.retries("replaced"), Some(18.0));
}

#[test]
fn never_twice() {
    let rig = Rig::start("--retry-narration");
    let again = &[Part::Text("I'll run it right away.")];
    for (api, stream) in every_form() {
        rig.upstream.then(api.script(NARRATION, stream)).then(api.script(again, stream));
        assert_eq!(
            rig.post(api, &api.request("x", "go ahead", stream)).body,
            api.wire(again, stream)
        );
        assert_eq!(rig.upstream.take().len(), 2);
    }
    assert_eq!(["stalled", "replaced"].map(|outcome| rig.retries(outcome)), [Some(6.0), None]);
}

#[test]
fn if_the_retry_fails_the_client_gets_the_first_reply() {
    let rig = Rig::start("--retry-narration");
    for (api, stream) in every_form() {
        let broken = if stream {
            Script::stream(&api.events(ACTION)[..1])
        } else {
            Script::head(200, &[("content-type", "application/json")]).write("{")
        };
        let empty = api.script(&[], stream);
        for failure in [
            Script::json(500, &json!({})),
            Script::silence(),
            broken,
            empty,
            api.script(&[Part::Call, Part::CutOff], stream),
        ] {
            rig.upstream.then(api.script(NARRATION, stream)).then(failure);
            let reply = rig.post(api, &api.request("x", "go ahead", stream)).has_status(200);
            assert_eq!((reply.body, rig.upstream.take().len()), (api.wire(NARRATION, stream), 2));
        }
    }
    assert_eq!(rig.status()["traffic"][0]["errors"]["500"], 6);
}

#[test]
fn nothing_else_is_retried() {
    let (on, off) = (Rig::start("--retry-narration"), Rig::start(""));
    for (api, stream) in every_form() {
        let asked = |user: &str| api.request("x", user, stream);
        let changed = |key: &str, value: Value| {
            let mut body = asked("go ahead");
            body[key] = value;
            body
        };
        let forbidden = if api == Api::Anthropic { json!({"type": "none"}) } else { json!("none") };
        for (rig, request, parts) in [
            (&off, asked("go ahead"), NARRATION),
            (&on, asked("thanks, that is all"), &[Part::Text("I'll be around.")]),
            (&on, asked("go ahead"), &[Part::Text("I exported 40 rows.")]),
            (&on, asked("go ahead"), &[NARRATION[0], Part::Call]),
            (&on, asked("go ahead"), &[NARRATION[0], Part::CutOff]),
            (&on, changed("tools", json!([])), NARRATION),
            (&on, changed("tool_choice", forbidden), NARRATION),
        ] {
            rig.upstream.then(api.script(parts, stream));
            assert_eq!(rig.post(api, &request).body, api.wire(parts, stream));
            rig.upstream.take_one();
        }
    }
}
