//! What holds for any system text, in any blocks, once the overlay is spliced into a body.

use std::sync::LazyLock;

#[cfg(test)]
use proptest::prelude::*;
#[cfg(test)]
use proptest::sample::select;
use serde_json::{Value, json};

use super::{BOUNDARY, Input, block, cached, host_with, said};
use crate::apply::{ApplyOptions, Call, Found};
#[cfg(test)]
use crate::base::testing::seeded;
use crate::engine::host::Host;
use crate::engine::request::Request;
use crate::wire::api::Api;
use crate::wire::body::Placement;
use crate::wire::document::Document;

const PLUGIN: &str = "+++\n+++\n<who>\nPrefix.\n</who>\n## Habits\nMore.\n# tool_call_style\nCall.\n\
    # execution_bias\nAct.\n<how>\nNow.\n</how>\n# dynamic_suffix\nSuffix.";
const BLOCK: &str = "<provider_overlay>\n<who>\nPrefix.\n</who>\n## Habits\nMore.\n\n\
    ## Tool Call Style\n\nCall.\n\n## Execution Bias\n\nAct.\n<how>\nNow.\n</how>\n</provider_overlay>";
const ATTRIBUTION: &str = "x-anthropic-billing-header: v=1;";
const IDENTITY: &str = "You are Claude Code, in a test.";

static HOST: LazyLock<Host> = LazyLock::new(|| host_with(&[("acme", PLUGIN)], ""));

fn through_gateway(client: &str, api: Api, body: &Value, placement: Placement) -> Value {
    let options = ApplyOptions::new(api).client(client).model("m").placement(placement);
    let json = body.to_string();
    let document = Document::parse(&json).unwrap();
    let mut call = Call::read(&HOST, &document, &options).unwrap();
    // These bodies have no tools, for which a coding agent would get no plugin.
    call.request.stable.is_side_call = false;
    let spliced = HOST.apply_call(&call, &Found::default()).unwrap();
    serde_json::from_str(spliced.body.as_ref().unwrap_or(&json)).unwrap()
}

/// Any characters, mixed with all that a merge could take for structure.
#[cfg(test)]
fn text() -> impl Strategy<Value = String> {
    let structure = select(vec![
        "## Execution Bias",
        "## Tool Call Style",
        "# Project Context",
        "<!--",
        "-->",
        "```",
        "<env>",
        "</env>",
        "<provider_overlay>",
        "</provider_overlay>",
        "",
        BOUNDARY,
        ATTRIBUTION,
        IDENTITY,
        "<!-- /openclaw:attempt:STABLE -->",
    ]);
    let piece = prop_oneof![3 => structure.prop_map(String::from), 1 => "(?s).{0,12}"];
    let line = (piece, select(vec!["\n", "\n", "\n\n", "\r\n", " ", ""]));
    prop::collection::vec(line.prop_map(|(piece, end)| piece + end), 0..8)
        .prop_map(|it| it.concat())
}

const SHAPES: usize = 8;

/// A body with the blocks as parts of one list, or else as messages. Each says whether it is cached.
fn body_of(blocks: &[(String, bool)], shape: usize) -> (Api, Value) {
    let part = |(text, is_cached): &(String, bool)| {
        if *is_cached { cached(text) } else { block(text) }
    };
    let parts: Vec<Value> = blocks.iter().map(part).collect();
    let messages = |role| {
        let leading = blocks.iter().map(|(text, _)| said(role, &**text));
        leading.chain([said("user", "Go.")]).collect::<Vec<_>>()
    };
    match shape {
        0 => (Api::Anthropic, json!({"system": parts, "messages": [said("user", "Go.")]})),
        1 => (Api::OpenAiChat, json!({"messages": [said("system", parts), said("user", "Go.")]})),
        2 => (Api::OpenAiChat, json!({"messages": messages("system")})),
        6 => (Api::Ollama, json!({"messages": messages("system")})),
        7 => (Api::Ollama, json!({"messages": messages("user")})),
        3 => (Api::OpenAiResponses, json!({"input": messages("developer")})),
        _ => {
            let key = if shape == 4 { "systemInstruction" } else { "system_instruction" };
            let parts = Value::from_iter(blocks.iter().map(|(text, _)| json!({"text": text})));
            let contents = [json!({"parts": [{"text": "Go."}]})];
            (Api::Gemini, json!({key: {"parts": parts}, "contents": contents}))
        }
    }
}

#[cfg(test)]
fn body() -> impl Strategy<Value = (Api, Value)> {
    let blocks = prop::collection::vec((text(), any::<bool>()), 1..4);
    (blocks, 0..SHAPES).prop_map(|(blocks, shape)| body_of(&blocks, shape))
}

#[cfg(test)]
fn placement() -> impl Strategy<Value = Placement> {
    select(vec![Placement::System, Placement::Tail])
}

/// Takes out each part or message that is all ours, and our text from the others.
fn without_ours(value: &Value) -> Value {
    let is_ours = |item: &Value| {
        [block(BLOCK), block("Suffix.")].contains(item)
            || [BLOCK, "Suffix."].iter().any(|text| *item == json!({"text": text}))
            || item["content"] == BLOCK
            || item["content"] == format!("{BLOCK}\n\nSuffix.")
    };
    match value {
        Value::Array(items) => items.iter().filter(|it| !is_ours(it)).map(without_ours).collect(),
        Value::Object(fields) => {
            Value::Object(fields.iter().map(|(key, it)| (key.clone(), without_ours(it))).collect())
        }
        Value::String(text) => own_text(text).into(),
        other => other.clone(),
    }
}

fn own_text(text: &str) -> String {
    let text = text.split_once("\n</provider_instructions>\n\n").map_or(text, |(_, words)| words);
    let text = text.strip_prefix("<turn_context>\nSuffix.\n</turn_context>\n\n").unwrap_or(text);
    let text = text.strip_suffix("\n\nSuffix.").or(text.strip_suffix("Suffix.")).unwrap_or(text);
    match text.split_once(BLOCK) {
        // After fixed text that nothing follows, the blank line comes first.
        Some((before, "")) => before.strip_suffix("\n\n").unwrap_or(before).into(),
        Some((before, after)) => [before, after.strip_prefix("\n\n").unwrap()].concat(),
        None => text.into(),
    }
}

fn check_only_ours_is_added(client: &str, api: Api, body: &Value, placement: Placement) {
    let sent = through_gateway(client, api, body, placement);
    for ours in [BLOCK, "Suffix."] {
        let escaped = json!(ours).to_string();
        assert_eq!(sent.to_string().matches(escaped.trim_matches('"')).count(), 1);
    }
    assert_eq!(without_ours(&sent), *body);
}

fn check_second_gateway(client: &str, api: Api, body: &Value, placement: Placement) {
    // A tail takes the marker away, and the next gateway then splits at the breakpoint.
    let has_both = [BOUNDARY, "cache_control"].iter().all(|it| body.to_string().contains(it));
    if has_both && client == "openclaw" && placement == Placement::Tail {
        return;
    }
    let once = through_gateway(client, api, body, placement);
    let twice = through_gateway(client, api, &once, placement).to_string();
    for ours in ["Prefix.", "Call.", "Act.", "Suffix."] {
        assert_eq!(twice.matches(ours).count(), 1, "{ours} in {twice}");
    }
}

/// Any system text, in any blocks of any API's body.
pub(crate) fn fuzz_system_blocks(bytes: &[u8]) {
    let mut input = Input(bytes);
    let (shape, placement) =
        (input.below(SHAPES), input.one_of(&[Placement::System, Placement::Tail]));
    let client = input.one_of(&["pi", "claude-code"]);
    let blocks = std::iter::from_fn(|| Some(input.flag()).zip(input.text()));
    let blocks = Vec::from_iter(blocks.take(4).map(|(is_cached, text)| (text, is_cached)));
    // The checks tell our text by these.
    let ours = ["Prefix.", "Call.", "Act.", "Suffix.", "provider_instructions>", "turn_context>"];
    if blocks.is_empty() || blocks.iter().any(|(text, _)| ours.iter().any(|it| text.contains(it))) {
        return;
    }
    let (api, body) = body_of(&blocks, shape);
    check_only_ours_is_added(client, api, &body, placement);
    for client in ["claude-code", "openclaw"] {
        check_second_gateway(client, api, &body, placement);
    }
}

#[cfg(test)]
proptest! {
    #![proptest_config(seeded(600))]

    #[test]
    fn taking_our_block_and_suffix_out_gives_back_the_callers_body(
        (api, body) in body(), client in select(vec!["pi", "claude-code"]), placement in placement(),
    ) {
        check_only_ours_is_added(client, api, &body, placement);
    }

    #[test]
    fn taking_them_out_of_a_render_gives_back_the_callers_text(
        text in text(), client in select(vec!["pi", "claude-code"]),
    ) {
        let merged = HOST.render(&Request::new("m").client(client).core(&text)).unwrap().text();
        prop_assert!(merged.contains(BLOCK) && merged.ends_with("Suffix."));
        prop_assert_eq!(own_text(&merged), text);
    }

    #[test]
    fn after_a_second_gateway_each_part_is_there_once(
        (api, body) in body(), client in select(vec!["claude-code", "openclaw"]), placement in placement(),
    ) {
        check_second_gateway(client, api, &body, placement);
    }
}

#[test]
fn on_ollama_a_tail_follows_the_preface_and_no_content_becomes_a_list() {
    let sent = |messages: Value, placement| {
        let options = ApplyOptions::new(Api::Ollama).model("claude-opus-5").placement(placement);
        let once = HOST.apply(json!({"messages": messages}).to_string(), &options).unwrap().body;
        assert_eq!(HOST.apply(&once, &options).unwrap().body, once);
        serde_json::from_str::<Value>(&once).unwrap()["messages"][0]["content"].take()
    };
    let tail = "<turn_context>\nSuffix.\n</turn_context>";
    assert_eq!(
        sent(json!([said("user", "Go.")]), Placement::Tail),
        format!("<provider_instructions>\n{BLOCK}\n</provider_instructions>\n\n{tail}\n\nGo.")
    );
    let marked = json!({"role": "system", "content": "Own.", "cache_control": {}});
    assert_eq!(sent(json!([marked]), Placement::System), format!("{BLOCK}\n\nOwn.\n\nSuffix."));
}

#[test]
fn after_blocks_that_are_all_fixed_the_overlay_has_one_of_its_own() {
    let sent = |system: Value| {
        let body = json!({"system": system, "messages": [said("user", "Go.")]});
        through_gateway("claude-code", Api::Anthropic, &body, Placement::System)["system"].take()
    };
    let (first, second) = (block(ATTRIBUTION), cached(IDENTITY));
    assert_eq!(
        sent(json!([first, second])),
        json!([first, second, block(BLOCK), block("Suffix.")])
    );
    assert_eq!(sent(json!(ATTRIBUTION)), json!([first, block(BLOCK), block("Suffix.")]));
}
