//! Which API a body is of, where no path says.

use super::Api;
use crate::base::diagnostic::{Code, Error, Result};
use crate::wire::document::Json;

/// Fields of APIs that we do not speak: Bedrock Converse, Gemini, embeddings and speech.
const FOREIGN_KEYS: [&str; 8] = [
    "modelId",
    "toolConfig",
    "inferenceConfig",
    "additionalModelRequestFields",
    "contents",
    "encoding_format",
    "dimensions",
    "voice",
];

/// The API of a captured body. `None` if Anthropic and Chat Completions would read it alike.
pub(crate) fn api_of(body: Json<'_>) -> Result<Option<Api>> {
    let has_prompt =
        ["messages", "input", "instructions"].iter().any(|it| body.get(it).is_present());
    let sign = foreign_sign(body).or_else(|| {
        (!has_prompt).then(|| "it has no `messages` or `input`, and is not a render".into())
    });
    match sign {
        Some(sign) => {
            Err(Error::new(Code::INVALID_BODY, format!("does not match any known API: {sign}")))
        }
        None => Ok(Api::ALL.into_iter().find(|api| api.dialect().resembles(body))),
    }
}

/// Fails for a body that is plainly not of `api`.
pub(crate) fn expect_api(api: Api, body: Json<'_>) -> Result<()> {
    let not_of_api = |why: &str| Error::new(Code::INVALID_BODY, format!("it is not {api}: {why}"));
    if let Some(sign) = foreign_sign(body) {
        return Err(not_of_api(&sign));
    }
    for other in Api::ALL.into_iter().filter(|other| *other != api) {
        if let Some(sign) = other.dialect().own_sign(body) {
            let hint = format!("it looks like {other}; name that API");
            return Err(not_of_api(&format!("it has {sign}")).with_hint(hint));
        }
    }
    let has_conversation = |api: &Api| body.get(api.layout().conversation).is_present();
    match Api::ALL.into_iter().find(has_conversation).filter(|_| !has_conversation(&api)) {
        Some(other) => Err(not_of_api(&format!("it has `{}`", other.layout().conversation))),
        None => Ok(()),
    }
}

/// What shows that a body is of an API that we do not speak, if anything does.
fn foreign_sign(body: Json<'_>) -> Option<String> {
    if let Some(key) = FOREIGN_KEYS.iter().find(|key| body.get(key).is_present()) {
        return Some(format!("it has `{key}`"));
    }
    let conversation = body.get("messages").or(body.get("input"));
    let mut first_blocks = conversation.items().take(1).flat_map(|it| it.get("content").items());
    let model = body.get("model").text().unwrap_or_default();
    let sign = if conversation.items().any(|message| !message.is_object()) {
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
