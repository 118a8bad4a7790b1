use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};

use super::*;
use crate::base::testing::seeded;
use crate::wire::cache::compare_bodies;
use crate::wire::document::Document;

fn digest_of(json: &str) -> Digest {
    message_digest(Document::parse(json).unwrap().root())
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
    let messages = prop::collection::vec(content, 0..4).prop_map(|contents| {
        Value::from_iter(contents.iter().map(|content| json!({"role": "user", "content": content})))
    });
    let model = seldom(json!("claude-opus-5"), vec![json!("acme")]);
    let thinking = seldom(json!(null), vec![json!({"type": "enabled", "budget_tokens": 9})]);
    let automatic = select(vec![json!(null), json!({"type": "ephemeral"})]);
    (model, tools, system, messages, thinking, automatic).prop_map(|it| {
        json!({"model": it.0, "tools": it.1, "system": it.2, "messages": it.3, "thinking": it.4, "cache_control": it.5})
    })
}

proptest! {
    #![proptest_config(seeded(3000))]

    #[test]
    fn digests_find_the_breaks_that_the_texts_show_and_no_others(a in body(), b in body()) {
        let texts = [a, b].map(|body| body.to_string());
        let documents = texts.each_ref().map(|text| Document::parse(text).unwrap());
        let [a, b] = documents.each_ref().map(|it| Body::new(Api::Anthropic, it.root()).unwrap());
        let (_, found) = PrefixDigests::after(Some(&PrefixDigests::after(None, &a).0), &b);
        let place = |change: &CacheChange| (change.part, change.index);
        let report = compare_bodies(&a, &b);
        prop_assert_eq!(found.map(|it| place(&it.change)), report.breaking_change().map(place));
    }
}
