use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};

use super::*;
use crate::base::testing::seeded;
use crate::wire::api::Message;
use crate::wire::digest::{Digest, message_digest};

fn digest_of(json: &str) -> Digest {
    message_digest(Message { api: Api::OpenAiChat, json: Document::parse(json).unwrap().root() })
}

#[test]
fn a_messages_digest_ignores_how_it_is_written() {
    let plain = digest_of(r#"{"role":"user","content":"é <a/b>\n"}"#);
    for same in [
        r#""é <a/b>\n""#,
        r#"{ "content": "\u00e9 \u003ca\/b>\u000a", "name": null, "r\u006fle": "user" }"#,
        r#"{"type":"message","role":"user","content":[{"type":"input_text","text":"é <a/b>\n"}]}"#,
        r#"{"role":"user","content":[{"type":"text","text":"é <a/b>\n","cache_control":{}}]}"#,
    ] {
        assert_eq!(digest_of(same), plain, "{same}");
    }
    for other in [
        r#"{"role":"assistant","content":"é <a/b>\n"}"#,
        r#"{"role":"user","content":"é <a/b>"}"#,
        r#"{"role":"user","content":"é <a/b>\n","name":"n"}"#,
    ] {
        assert_ne!(digest_of(other), plain, "{other}");
    }
}

#[test]
fn a_breakpoint_on_a_tool_call_is_no_part_of_its_message() {
    let with = |more: &str| {
        digest_of(&format!(r#"{{"role":"assistant","tool_calls":[{{"id":"c"{more}}}]}}"#))
    };
    assert_eq!(with(r#","cache_control":{"type":"ephemeral"}"#), with(""));
    assert_ne!(with(r#","type":"custom""#), with(""));
}

/// One of two values, and seldom the second, so that most parts of two bodies are the same.
fn seldom(usual: Value, others: Vec<Value>) -> impl Strategy<Value = Value> {
    prop_oneof![7 => Just(usual), 1 => select(others)]
}

fn body() -> impl Strategy<Value = Value> {
    let text = |text: &str| json!({"type": "text", "text": text});
    let cached =
        |text: &str| json!({"type": "text", "text": text, "cache_control": {"type": "ephemeral"}});
    let tool = |name: &str, schema: Value| json!({"name": name, "input_schema": schema});
    let (a, b) = (tool("a", json!({"x": 1, "y": 2})), tool("b", json!({})));
    let respelt = tool("a", json!({"y": 2, "x": 1}));
    let spelt_out = json!({"name": "b", "input_schema": {}, "strict": false, "type": "custom"});
    let deferred = json!({"name": "c", "input_schema": {}, "defer_loading": true});
    let others = [
        json!([b, a]),
        json!([a]),
        json!([respelt, b]),
        json!([a, spelt_out]),
        json!([deferred, a, b]),
    ];
    let tools = seldom(json!([a, b]), others.into());
    let system = seldom(
        json!([cached("One.\nTwo."), text("At 09:00.")]),
        vec![
            json!([cached("One.\nTwo."), text("At 09:05.")]),
            json!([cached("One.\nTwo.")]),
            json!([text("x-anthropic-billing-header: 1"), cached("One.\nTwo."), text("At 09:00.")]),
            json!([cached("Two.\nOne."), text("At 09:00.")]),
            json!([cached("One.\nTwo. More.")]),
            json!("One.\nTwo.\n\nAt 09:00."),
        ],
    );
    let content = seldom(
        json!("Hi."),
        vec![
            json!("Bye."),
            json!([cached("Hi.")]),
            json!([cached("Hi."), text("More.")]),
            json!([text("Hi."), text("Other.")]),
        ],
    );
    let mark = seldom(json!(null), vec![json!({"type": "ephemeral"})]);
    let message = (content, mark).prop_map(
        |(content, mark)| json!({"role": "user", "content": content, "cache_control": mark}),
    );
    let messages = prop::collection::vec(message, 0..4);
    let model = seldom(json!("claude-opus-5"), vec![json!("acme")]);
    let thinking = seldom(json!(null), vec![json!({"type": "enabled", "budget_tokens": 9})]);
    let automatic = select(vec![json!(null), json!({"type": "ephemeral"})]);
    (model, tools, system, messages, thinking, automatic).prop_map(|it| {
        json!({"model": it.0, "tools": it.1, "system": it.2, "messages": it.3, "thinking": it.4, "cache_control": it.5})
    })
}

/// The same request in another API, as a router takes it.
fn in_api(api: Api, mut body: Value) -> Value {
    if api == Api::Gemini {
        let parts = |content: &Value| match content.as_array() {
            Some(blocks) => Value::from_iter(blocks.iter().map(|it| json!({"text": it["text"]}))),
            None => json!([{"text": content}]),
        };
        let messages = body["messages"].as_array().unwrap().iter();
        let contents =
            messages.map(|it| json!({"role": it["role"], "parts": parts(&it["content"])}));
        return json!({
            "systemInstruction": {"parts": parts(&body["system"])},
            "tools": [{"functionDeclarations": body["tools"]}],
            "contents": Value::from_iter(contents),
        });
    } else if api != Api::Anthropic {
        let fields = body.as_object_mut().unwrap();
        let system = json!({"role": "system", "content": fields.remove("system")});
        let mut messages = fields.remove("messages").unwrap();
        messages.as_array_mut().unwrap().insert(0, system);
        body[api.layout().conversation] = messages;
    }
    body
}

/// The break with the earlier text at hand, and with only its digests.
fn breaks(api: Api, bodies: [Value; 2]) -> [Option<CacheChange>; 2] {
    let texts = bodies.map(|body| in_api(api, body).to_string());
    let documents = texts.each_ref().map(|text| Document::parse(text).unwrap());
    let [a, b] = documents.each_ref().map(|it| Body::new(api, it.root()).unwrap());
    let [earlier_text, later_text] = &prefixes(&a, &b);
    let earlier = &PrefixDigests::of_body(&a, earlier_text, None);
    let later = &PrefixDigests::of_body(&b, later_text, Some(earlier));
    let found = Comparison { earlier, earlier_text: None, later, later_text }.find_break();
    [compare_bodies(&a, &b).breaking_change().cloned(), found.map(|it| it.change)]
}

#[test]
fn a_breakpoint_on_a_message_covers_its_content() {
    let bodies = ["A", "B"].map(|text| {
        let message = json!({"role": "user", "content": text, "cache_control": {}});
        json!({"model": "claude-opus-5", "system": "S", "messages": [message]})
    });
    for found in breaks(Api::Anthropic, bodies) {
        assert_eq!(found.unwrap().cause, CacheCause::HistoryEdited);
    }
}

#[test]
fn claude_caches_only_to_its_last_breakpoint_in_any_api() {
    for api in [Api::Anthropic, Api::OpenAiChat, Api::OpenAiResponses] {
        let bodies = ["At 09:00.", "At 09:05."].map(|clock| {
            let stable = json!({"type": "text", "text": "S", "cache_control": {}});
            let system = json!([stable, {"type": "text", "text": clock}]);
            json!({"model": "anthropic/claude-opus-5", "system": system, "messages": []})
        });
        assert!(breaks(api, bodies).iter().all(Option::is_none), "{api}");
    }
}

#[test]
fn claude_looks_back_twenty_blocks_and_a_run_of_tool_results_is_one() {
    let cause = |kind: &str, blocks: usize, keeps_mark: bool| {
        let mark = json!({"type": "text", "text": "Hi.", "cache_control": {}});
        let user = |content: Value| json!({"role": "user", "content": content});
        let mut added = vec![json!({"type": kind}); blocks];
        added[blocks - 1]["cache_control"] = json!({});
        let first = user(if keeps_mark { json!([mark]) } else { json!("Hi.") });
        let bodies = [vec![user(json!([mark]))], vec![first, user(added.into())]]
            .map(|it| json!({"model": "claude-opus-5", "system": "S", "messages": it}));
        breaks(Api::Anthropic, bodies).map(|it| it.map(|it| it.cause))
    };
    assert_eq!(cause("image", 20, false), [Some(CacheCause::BreakpointTooFar); 2]);
    for (kind, blocks, keeps_mark) in
        [("image", 19, false), ("image", 20, true), ("tool_result", 40, false)]
    {
        assert_eq!(cause(kind, blocks, keeps_mark), [None; 2], "{kind} {blocks}");
    }
}

#[test]
fn the_tool_after_a_removed_one_is_not_blamed() {
    let bodies = [&["a", "b", "c"][..], &["a", "c"]].map(|names| {
        let tools = Value::from_iter(names.iter().map(|name| json!({"name": name})));
        json!({"model": "x", "tools": tools, "system": "S", "messages": []})
    });
    let names = breaks(Api::Anthropic, bodies).map(|it| it.unwrap().excerpt.name);
    assert_eq!(names, [Some("b".into()), None]);
}

proptest! {
    #![proptest_config(seeded(3000))]

    #[test]
    fn digests_find_the_breaks_that_the_texts_show_and_no_others(
        api in select(Api::ALL.to_vec()),
        a in body(),
        b in body(),
    ) {
        let [by_text, by_digest] = breaks(api, [a, b]).map(|it| it.map(|it| (it.part, it.index)));
        prop_assert_eq!(by_digest, by_text);
    }
}
