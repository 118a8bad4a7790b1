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

/// What stands for the first reply in the retry. A list is a stream's events.
fn sent_back(rig: &Rig, api: Api, first: &Value) -> Value {
    let events = first.as_array().map(|all| all.iter().map(|it| format!("data: {it}\n\n")));
    let script = events.map_or(Script::json(200, first), |it| Script::stream(&Vec::from_iter(it)));
    rig.upstream.then(script).then(api.script(ACTION, first.is_array()));
    rig.post(api, &api.request("x", "go ahead", first.is_array())).has_status(200);
    let [mut sent, mut again] =
        <[_; 2]>::try_from(rig.upstream.take()).unwrap().map(|it| it.json());
    let mut added = api.messages(&mut again).split_off(api.messages(&mut sent).len());
    added.pop();
    added.into()
}

#[test]
fn the_reasoning_goes_back_as_it_came() {
    let (rig, text) = (Rig::start("--retry-narration"), "Starting the export now.");
    let plain = json!({"role": "assistant", "content": text});
    let check = |api, whole: Value, events: Value, expected: Value| {
        assert_eq!(sent_back(&rig, api, &whole), expected);
        assert_eq!(sent_back(&rig, api, &events), expected);
    };

    let chat = |key: &str, said: Value| json!({"choices": [{key: said, "finish_reason": "stop"}]});
    let piece = |said: Value| json!({"choices": [{"delta": said}]});
    for key in ["reasoning_content", "reasoning"] {
        let message = json!({"role": "assistant", "content": text, key: "It \"must\" run."});
        let last = chat("delta", json!({"content": text, key: null}));
        let events =
            json!([piece(json!({key: "It \"must"})), piece(json!({key: "\" run."})), last]);
        check(Api::Chat, chat("message", message.clone()), events, json!([message]));
    }
    let endless = json!({"content": text, "reasoning_content": "A".repeat(2 << 20)});
    assert_eq!(sent_back(&rig, Api::Chat, &chat("message", endless)), json!([plain]));

    let blocks = json!([
        {"type": "redacted_thinking", "data": "c2VhbGVk"},
        {"type": "thinking", "thinking": "It must run.", "signature": "c2ln"},
        {"type": "text", "text": text},
    ]);
    let start = |block: &Value| json!({"type": "content_block_start", "content_block": block});
    let delta =
        |key: &str, more: &str| json!({"type": "content_block_delta", "delta": {key: more}});
    let events = json!([
        start(&blocks[0]),
        start(&json!({"type": "thinking", "thinking": ""})),
        delta("thinking", "It must"),
        delta("thinking", " run."),
        delta("signature", "c2ln"),
        start(&blocks[2]),
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}},
        {"type": "message_stop"},
    ]);
    let whole = json!({"content": blocks, "stop_reason": "end_turn"});
    check(Api::Anthropic, whole, events, json!([{"role": "assistant", "content": blocks}]));

    let content = json!([{"type": "reasoning_text", "text": "It must run."}]);
    let open = json!({"type": "reasoning", "id": "rs_1", "summary": [], "content": content});
    let closed = json!({"type": "reasoning", "id": "rs_1", "summary": [], "content": []});
    for (item, expected) in [(&open, json!([open, plain])), (&closed, json!([plain]))] {
        let mut whole = Api::Responses.reply(NARRATION);
        whole["output"].as_array_mut().unwrap().insert(0, item.clone());
        let events = json!([
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": whole},
        ]);
        check(Api::Responses, whole, events, expected);
    }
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
