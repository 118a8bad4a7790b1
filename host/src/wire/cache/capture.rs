//! What a file given to `host diff` holds.

use crate::base::diagnostic::{Code, Error, Result};
use crate::wire::api::Api;
use crate::wire::document::Json;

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

#[derive(Clone, Copy)]
pub(super) enum Capture {
    Render,
    /// With no API if Anthropic and Chat Completions would read it alike.
    Body(Option<Api>),
}

impl Capture {
    pub fn of(root: Json<'_>) -> Result<Self> {
        if root.expect_object()?.get("stable").is_present() {
            return Ok(Self::Render);
        }
        match foreign_sign(root) {
            Some(sign) => {
                Err(Error::new(Code::INVALID_BODY, format!("does not match any known API: {sign}")))
            }
            None => {
                Ok(Self::Body(Api::ALL.into_iter().find(|api| api.requests().recognises(root))))
            }
        }
    }
}

/// What shows that a body is of some other API, if anything does.
fn foreign_sign(body: Json<'_>) -> Option<String> {
    if let Some(key) = FOREIGN_KEYS.iter().find(|key| body.get(key).is_present()) {
        return Some(format!("it has `{key}`"));
    }
    let conversation = body.get("messages").or(body.get("input"));
    let mut first_blocks = conversation.items().take(1).flat_map(|it| it.get("content").items());
    let model = body.get("model").text().unwrap_or_default();
    let sign = if !conversation.is_present() && !body.get("instructions").is_present() {
        "it has no `messages` or `input`, and is not a render"
    } else if conversation.items().any(|message| !message.is_object()) {
        "its conversation is not a list of objects"
    } else if first_blocks.any(|block| !block.is_text() && !block.get("type").is_set()) {
        "a block of its first message has no `type`"
    } else if model.to_ascii_lowercase().contains("embed") {
        "its model is for embeddings"
    } else {
        return None;
    };
    Some(sign.into())
}
