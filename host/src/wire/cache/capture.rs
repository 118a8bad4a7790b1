//! What a file given to `host diff` holds.

use crate::base::diagnostic::{Code, Error, Result};
use crate::wire::api::{CACHE_CONTROL, is_system};
use crate::wire::json::{Node, Object};
use crate::wire::{Api, Body};

/// Fields of APIs that also have `messages` or `input`: Bedrock Converse, embeddings and speech.
const FOREIGN_KEYS: [&str; 7] = [
    "modelId",
    "toolConfig",
    "inferenceConfig",
    "additionalModelRequestFields",
    "encoding_format",
    "dimensions",
    "voice",
];

pub(crate) enum Capture<'a> {
    Render(Object<'a>),
    /// With no API if Anthropic and Chat Completions would read it alike.
    Body(Option<Api>, Object<'a>),
}

impl<'a> Capture<'a> {
    pub fn read(json: &'a str) -> Result<Self> {
        let fields = Body::split(json)?;
        let has = |keys: &[&str]| keys.iter().any(|key| fields.contains_key(*key));
        let items = |key: &str| fields.get(key).map(|list| list.items()).unwrap_or_default();
        let tools_have = |key: &str| items("tools").iter().any(|tool| tool.get(&[key]).is_some());
        let api = if has(&["stable"]) {
            return Ok(Self::Render(fields));
        } else if let Some(sign) = foreign_sign(&fields) {
            return Err(Error::new(Code::INVALID_BODY, format!("of no known API: {sign}")));
        } else if !has(&["messages"]) {
            Some(Api::Responses)
        } else if tools_have("function")
            || has(&["functions"])
            || items("messages").first().is_some_and(is_system)
        {
            Some(Api::Chat)
        } else if tools_have("input_schema") || has(&["system", "output_config", CACHE_CONTROL]) {
            Some(Api::Anthropic)
        } else {
            None
        };
        Ok(Self::Body(api, fields))
    }
}

/// What shows that a body is of some other API, if anything does.
fn foreign_sign(fields: &Object<'_>) -> Option<String> {
    if let Some(key) = FOREIGN_KEYS.iter().find(|key| fields.contains_key(**key)) {
        return Some(format!("it has `{key}`"));
    }
    let conversation = fields.get("messages").or(fields.get("input"));
    let messages = conversation.map(Node::items).unwrap_or_default();
    let has_untyped = |content: Node<'_>| {
        content.items().iter().any(|block| !block.is_text() && block.get(&["type"]).is_none())
    };
    let model = fields.get("model").and_then(Node::text).unwrap_or_default();
    let sign = if conversation.is_none() && !fields.contains_key("instructions") {
        "it has no `messages` or `input`, and is not a render"
    } else if messages.iter().any(|message| !message.json().starts_with('{')) {
        "its conversation is not a list of objects"
    } else if messages.first().and_then(|first| first.get(&["content"])).is_some_and(has_untyped) {
        "a block of its first message has no `type`"
    } else if model.to_ascii_lowercase().contains("embed") {
        "its model is for embeddings"
    } else {
        return None;
    };
    Some(sign.into())
}
