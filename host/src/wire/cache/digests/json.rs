//! Digests of JSON as a model reads it: escapes, blanks, breakpoints and most key order do not count.

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::wire::api::BREAKPOINT_KEYS;
use crate::wire::cache::tool::tool_fields;
use crate::wire::document::Json;

/// The same in every process, so that replicas agree. It tells texts apart, and proves nothing.
pub(crate) type Digest = u64;

/// Schemas and the input of a tool call reach the model as JSON, so in their keys' order.
const READ_IN_ORDER: [&str; 5] =
    ["parameters", "input_schema", "input_examples", "schema", "input"];

pub(crate) fn text_digest(text: &str) -> Digest {
    xxh3_64(text.as_bytes())
}

/// The digest of a sequence, from that of its start and that of one more item.
pub(crate) fn chain(start: Digest, next: Digest) -> Digest {
    xxh3_64_with_seed(&next.to_le_bytes(), start)
}

/// It is the same whether the message's text is a string or one block.
pub(crate) fn message_digest(message: Json<'_>) -> Digest {
    message.digest(|| piece_digests(message).fold(0, chain))
}

/// The message without its content, then each block of that.
pub(super) fn piece_digests(message: Json<'_>) -> impl Iterator<Item = Digest> {
    let content_key = if message.get("content").is_set() { "content" } else { "output" };
    let (envelope, content) = if message.is_text() {
        (chain(text_digest("\"role\""), text_digest("\"user\"")), message)
    } else {
        let fields = unmarked_fields(message).filter(|(key, value)| {
            value.is_set() && !key.is(content_key) && !(key.is("type") && value.is("message"))
        });
        (fields_digest(fields), message.get(content_key))
    };
    let whole = content.if_set().filter(|content| !content.is_array());
    let blocks = whole.into_iter().chain(content.items()).map(|block| {
        let is_plain = block.get("text").is_text() && unmarked_fields(block).count() == 2;
        unmarked_digest(if is_plain { block.get("text") } else { block })
    });
    [envelope].into_iter().chain(blocks)
}

pub(super) fn tool_digest(tool: Json<'_>) -> Digest {
    let own = tool_fields(tool, tool).filter(|(key, _)| !key.is("function"));
    tool.digest(|| {
        chain(fields_digest(own), fields_digest(tool_fields(tool, tool.get("function"))))
    })
}

/// Of a block, without its breakpoints or those of the blocks in it.
pub(super) fn unmarked_digest(json: Json<'_>) -> Digest {
    if json.is_object() { fields_digest(unmarked_fields(json)) } else { digest(json, false) }
}

fn unmarked_fields(json: Json<'_>) -> impl Iterator<Item = (Json<'_>, Json<'_>)> {
    json.fields().filter(|(key, _)| !key.is_any_of(&BREAKPOINT_KEYS))
}

fn fields_digest<'d>(fields: impl Iterator<Item = (Json<'d>, Json<'d>)>) -> Digest {
    let each = fields.map(|(key, value)| {
        let of_value = if key.is("content") && value.is_array() {
            value.items().map(unmarked_digest).fold(1, chain)
        } else {
            digest(value, key.is_any_of(&READ_IN_ORDER))
        };
        chain(digest(key, false), of_value)
    });
    each.fold(0, Digest::wrapping_add)
}

fn digest(json: Json<'_>, in_order: bool) -> Digest {
    if json.is_array() {
        json.items().map(|item| digest(item, in_order)).fold(1, chain)
    } else if json.is_object() && in_order {
        let members = json.fields().flat_map(|(key, value)| [key, value]);
        members.map(|member| digest(member, true)).fold(2, chain)
    } else if json.is_object() {
        fields_digest(json.fields())
    } else if json.is_respellable() {
        text_digest(&json.to_value().to_string())
    } else {
        text_digest(json.raw())
    }
}
