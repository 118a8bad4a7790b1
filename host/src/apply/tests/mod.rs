//! The fuzzer builds this too, so that its targets and the property tests make the same checks.
#![cfg_attr(not(test), allow(dead_code, unused_imports))]

pub(crate) mod append_only;
pub(crate) mod properties;
pub(crate) mod repairs;
pub(crate) mod rules;
pub(crate) mod tool_edits;

use serde_json::{Value, json};

use super::ApplyOptions;
use crate::engine::host::Host;
use crate::wire::api::Api;
use crate::wire::body::{Body, Placement};
use crate::wire::cache::compare_bodies;
use crate::wire::document::Document;

const BOUNDARY: &str = "<!-- OPENCLAW_CACHE_BOUNDARY -->";

/// A fuzzer's bytes: a byte for each choice, and then text.
struct Input<'a>(&'a [u8]);

impl Input<'_> {
    fn below(&mut self, count: usize) -> usize {
        self.0.split_off_first().map_or(0, |byte| usize::from(*byte) % count)
    }

    fn flag(&mut self) -> bool {
        self.below(2) == 1
    }

    fn one_of<T: Copy>(&mut self, all: &[T]) -> T {
        all[self.below(all.len())]
    }

    fn some_of<T: Copy>(&mut self, all: &[T]) -> Vec<T> {
        all.iter().copied().filter(|_| self.flag()).collect()
    }

    /// Up to the next NUL. `None` once the bytes have run out.
    fn text(&mut self) -> Option<String> {
        let text = self.0.split(|byte| *byte == 0).next().filter(|_| !self.0.is_empty())?;
        self.0 = self.0.get(text.len() + 1..).unwrap_or_default();
        Some(String::from_utf8_lossy(text).into())
    }
}

/// A host with these Markdown plugins, each by its name, and this `host.toml`.
pub(crate) fn host_with(plugins: &[(&str, &str)], config: &str) -> Host {
    let builder = Host::builder().isolated(true).config_text(config);
    let builder =
        plugins.iter().fold(builder, |it, (name, text)| it.plugin(format!("{name}.md"), *text));
    builder.build().unwrap()
}

/// The body after a plugin with a prefix, a section and a suffix has been applied to it.
fn applied(api: Api, json: &str, placement: Placement) -> String {
    let plugin = "+++\n+++\nPrefix.\n# execution_bias\nAct.\n# dynamic_suffix\nSuffix.";
    let host = host_with(&[("acme", plugin)], "");
    host.apply(json, &ApplyOptions::new(api).client("openclaw").placement(placement)).unwrap().body
}

fn applied_value(api: Api, body: &Value, placement: Placement) -> Value {
    serde_json::from_str(&applied(api, &body.to_string(), placement)).unwrap()
}

fn said(role: &str, content: impl Into<Value>) -> Value {
    json!({"role": role, "content": content.into()})
}

fn block(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

fn cached(text: &str) -> Value {
    json!({"type": "text", "text": text, "cache_control": {"type": "ephemeral"}})
}

#[test]
fn all_but_the_system_text_survives_byte_for_byte() {
    let around = |system: &str| {
        format!(
            r#"{{"model":"Acme[1m]","seed":123456789012345678901,"x":{{ "y" : 1e999 }},"messages":[{{"role":"system","content":"{system}","name":"n"}},{{"content": null, "reasoning_content":"\u00e9\ud83d", "role":"assistant"}}]}}"#
        )
    };
    let merged =
        applied(Api::OpenAiChat, &around(r"Hi.\n\n## Execution Bias\nWait."), Placement::System);
    assert_eq!(merged, around(r"Hi.\n\nPrefix.\n\n## Execution Bias\n\nAct.\n\nSuffix."));
}

#[test]
fn edits_land_in_their_own_blocks_and_the_suffix_in_no_cached_one() {
    let system = [block("Hi."), cached("## Tools\nUse them."), cached("## Execution Bias\nWait.")];
    let body = json!({"model": "m", "system": system, "messages": [said("user", "Go.")]});
    let expected = json!([
        block("Hi."),
        cached("Prefix.\n\n## Tools\nUse them."),
        cached("## Execution Bias\n\nAct."),
        block("Suffix."),
    ]);
    assert_eq!(applied_value(Api::Anthropic, &body, Placement::System)["system"], expected);
}

#[test]
fn responses_has_system_text_in_instructions_and_leading_items() {
    let input = [
        said("developer", "## Execution Bias\nWait."),
        said("user", "Go."),
        said("developer", "Late."),
    ];
    let body = json!({"model": "m", "instructions": "Hi.", "input": input});
    let merged = applied_value(Api::OpenAiResponses, &body, Placement::System);
    let first = said("developer", "Prefix.\n\n## Execution Bias\n\nAct.\n\nSuffix.");
    assert_eq!(
        merged,
        json!({"model": "m", "instructions": "Hi.", "input": [first, input[1], input[2]]})
    );
}

#[test]
fn a_body_with_no_system_text_gets_some() {
    let text = "Prefix.\n\n## Execution Bias\n\nAct.\n\nSuffix.";
    let body = json!({"model": "m", "messages": [said("user", "Go.")]});
    assert_eq!(
        applied_value(Api::OpenAiChat, &body, Placement::System)["messages"][0],
        said("system", text)
    );
    assert_eq!(applied_value(Api::Anthropic, &body, Placement::System)["system"], text);
    let body = json!({"model": "m", "input": "Go."});
    assert_eq!(applied_value(Api::OpenAiResponses, &body, Placement::System)["instructions"], text);
    assert_eq!(
        applied_value(Api::OpenAiResponses, &body, Placement::Tail)["input"],
        "<turn_context>\nSuffix.\n</turn_context>\n\nGo."
    );
}

#[test]
fn the_tail_takes_the_callers_dynamic_half_and_leaves_a_prefill_last() {
    let stable = "Hi.\n\nPrefix.\n\n## Execution Bias\n\nAct.";
    let tail = said("user", "<turn_context>\nAt 09:15.\n\nSuffix.\n</turn_context>\n\nGo.");
    let body = json!({
        "model": "m",
        "system": [cached("Hi."), block("At 09:15.")],
        "messages": [said("user", "Hi."), said("assistant", "Yes?"), said("user", "Go."), said("assistant", "{")],
        "cache_control": {"type": "ephemeral"},
    });
    let messages = [
        said("user", "Hi."),
        said("assistant", [cached("Yes?")]),
        tail.clone(),
        said("assistant", "{"),
    ];
    let expected = json!({"model": "m", "system": [cached(stable)], "messages": messages});
    assert_eq!(applied_value(Api::Anthropic, &body, Placement::Tail), expected);

    let system = said("system", format!("Hi.\n{BOUNDARY}\nAt 09:15."));
    let body = json!({"model": "m", "messages": [system, said("user", "Go.")]});
    let expected = json!([said("system", format!("{stable}\n\n")), tail]);
    assert_eq!(applied_value(Api::OpenAiChat, &body, Placement::Tail)["messages"], expected);
}

#[test]
fn tools_are_sorted_and_their_breakpoint_stays_on_the_last() {
    let mark = json!({"type": "ephemeral"});
    let tools = json!([{"name": "b"}, {"name": "a", "cache_control": mark}]);
    let body = json!({"model": "m", "tools": tools, "messages": []});
    let sorted = json!([{"name": "a"}, {"name": "b", "cache_control": mark}]);
    assert_eq!(applied_value(Api::Anthropic, &body, Placement::System)["tools"], sorted);
}

#[test]
fn a_tools_keys_are_read_and_never_searched_for_as_text() {
    let mark = json!({"type": "ephemeral"});
    let sorted = |tools: Value| {
        let body = json!({"model": "m", "tools": tools, "messages": []});
        applied_value(Api::Anthropic, &body, Placement::System)["tools"].take()
    };
    for (key, value) in [("defer_loading", json!(false)), ("description", json!("defer_loading"))] {
        assert_eq!(
            sorted(json!([{"name": "b", key: value}, {"name": "a", "cache_control": mark}])),
            json!([{"name": "a"}, {"name": "b", key: value, "cache_control": mark}])
        );
    }
    let (deferred, cached) =
        (json!({"name": "c", "defer_loading": true}), json!({"name": "a", "cache_control": mark}));
    assert_eq!(sorted(json!([deferred, cached])), json!([cached, deferred]));
}

#[test]
fn no_tool_is_sorted_across_a_breakpoint() {
    let tool = |name: &str| json!({"name": name});
    let marked = |name: &str| json!({"name": name, "cache_control": {"type": "ephemeral"}});
    let tools = [tool("z"), marked("m"), tool("b"), tool("a")];
    let body = json!({"model": "m", "tools": tools, "messages": []});
    let sorted = json!([tool("m"), marked("z"), tool("a"), tool("b")]);
    assert_eq!(applied_value(Api::Anthropic, &body, Placement::System)["tools"], sorted);
}

#[test]
fn a_body_tells_what_a_gateway_asks() {
    let result = json!([{"type": "tool_result", "tool_use_id": "t", "content": "42"}]);
    let messages =
        [said("user", "First."), said("user", [block("La"), block("st.")]), said("user", result)];
    let tools = json!([{"name": "b"}, {"type": "web_search"}, {"name": "a"}]);
    let mut json = json!({"stream": true, "tools": tools, "messages": messages});
    let text = json.to_string();
    let document = Document::parse(&text).unwrap();
    let body = Body::new(Api::Anthropic, document.root()).unwrap();
    assert!(body.offers_tools());
    assert_eq!(body.tool_names(), ["a", "b"]);
    assert_eq!(body.latest_user_text().unwrap(), "La\nst.");

    let said = ["Fix it.", "<ctx>1"].map(|text| json!({"role": "user", "content": text}));
    let text = json!({"messages": said}).to_string();
    let document = Document::parse(&text).unwrap();
    let mut body = Body::new(Api::OpenAiChat, document.root()).unwrap();
    body.moving_message = Some("<ctx>".into());
    assert_eq!(body.latest_user_text().unwrap(), "Fix it.");

    json["tool_choice"] = json!({"type": "none"});
    let text = json.to_string();
    let document = Document::parse(&text).unwrap();
    assert!(!Body::new(Api::Anthropic, document.root()).unwrap().offers_tools());
}

#[test]
fn neither_an_error_nor_a_report_without_its_excerpt_holds_prompt_text() {
    for bad in [r#""secret""#, r#"{"messages":{"secret":1}}"#, r#"{"messages":[secret]}"#] {
        let error = Document::parse(bad)
            .and_then(|it| Body::new(Api::OpenAiChat, it.root()).map(drop))
            .unwrap_err();
        assert!(!error.to_string().contains("secret"), "{error}");
    }
    let [a, b] = ["a", "b"].map(|end| {
        json!({"messages": [said("system", format!("## secret\nsecret {end}"))]}).to_string()
    });
    let [a, b] = [&a, &b].map(|json| Document::parse(json).unwrap());
    let [a, b] = [&a, &b].map(|document| Body::new(Api::OpenAiChat, document.root()).unwrap());
    let report = compare_bodies(&a, &b);
    assert!(json!(report).to_string().contains("secret"));
    let mut report = json!(report);
    report["change"]["excerpt"].take();
    assert!(!report.to_string().contains("secret"));
}

#[test]
fn a_tail_in_the_users_message_is_not_the_users_words() {
    let tail = "<turn_context>\nSuffix.\n</turn_context>";
    for content in [
        json!(format!("{tail}\n\nGo.")),
        json!(format!("{tail}\n\n{tail}\n\nGo.")),
        json!(format!("Go.\n\n{tail}")),
        json!([block("Go."), block(tail)]),
    ] {
        let result = json!([{"type": "tool_result", "tool_use_id": "c"}]);
        let steps = [said("assistant", "Hm."), said("user", result)];
        let messages = [&[said("user", content)][..], &steps, &steps].concat();
        let text = json!({"model": "m", "messages": messages}).to_string();
        let document = Document::parse(&text).unwrap();
        let body = Body::new(Api::Anthropic, document.root()).unwrap();
        assert_eq!(body.latest_user_text().unwrap(), "Go.");
        assert_eq!(body.system_text().unwrap().tail.trim(), "Suffix.");
    }
}
