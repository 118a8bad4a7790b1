//! A message as the pieces that a cache can end between.

use serde_json::{Value, json};

use crate::wire::api::BREAKPOINT_KEYS;
use crate::wire::document::Json;

/// Part of a message, without what may differ between two spellings of it.
pub(crate) struct Piece {
    pub value: Value,
    pub is_marked: bool,
}

/// The message without its content, then each block of that. Plain text is a string either way.
pub(crate) fn pieces(message: Json<'_>) -> Vec<Piece> {
    let mut envelope = match message.text() {
        Some(plain_input) => json!({"role": "user", "content": plain_input}),
        None => message.to_value(),
    };
    let mut content = None;
    if let Some(fields) = envelope.as_object_mut() {
        fields.retain(|key, value| !(value.is_null() || key == "type" && value == "message"));
        content = fields.shift_remove("content").or_else(|| fields.shift_remove("output"));
    }
    let blocks = match content {
        Some(Value::Array(blocks)) => blocks,
        other => other.into_iter().collect(),
    };
    let piece = |mut value: Value| {
        let is_marked = take_marks(&mut value);
        let is_plain = value.as_object().is_some_and(|fields| fields.len() == 2);
        let value =
            if is_plain && value["text"].is_string() { value["text"].take() } else { value };
        Piece { value, is_marked }
    };
    [envelope].into_iter().chain(blocks).map(piece).collect()
}

/// Removes the breakpoints of a tool or block, since moving one changes no token.
fn take_marks(value: &mut Value) -> bool {
    let Some(fields) = value.as_object_mut() else {
        return false;
    };
    let own =
        BREAKPOINT_KEYS.map(|mark| fields.shift_remove(mark).is_some_and(|mark| !mark.is_null()));
    let inner = fields.get_mut("content").and_then(Value::as_array_mut).into_iter().flatten();
    inner.map(take_marks).filter(|was_marked| *was_marked).count() > 0 || own.contains(&true)
}
