//! What a change costs, in tokens.

use serde_json::Value;

use super::prefix::{Place, Prefix};
use super::{CacheNote, CacheReport, CacheTokens};
use crate::wire::api::reading::OPAQUE_KEYS;
use crate::wire::tokens::{TOKENIZER, count_tokens};

pub(crate) fn count(report: &CacheReport, a: &Prefix<'_>, b: &Prefix<'_>) -> CacheTokens {
    if report.notes.contains(&CacheNote::NothingCached) {
        return CacheTokens { reused: 0, rebilled: 0, tokenizer: TOKENIZER };
    }
    let cached_to = a.cached_to();
    let could_reuse = tokens_to(a, cached_to).min(tokens_to(b, Place::End));
    let reused = match report.breaking_change() {
        None => could_reuse,
        Some(change) => {
            let breakpoints = a.breakpoints();
            let kept = match change.place {
                // With no breakpoints, the provider reuses all that is the same.
                _ if !breakpoints.is_empty() => {
                    breakpoints.into_iter().rfind(|at| *at < change.place)
                }
                Place::Tool(index) => index.checked_sub(1).map(Place::Tool),
                Place::Message(0, 0) => Some(Place::System(usize::MAX)),
                Place::Message(index, 0) => Some(Place::Message(index - 1, usize::MAX)),
                Place::Message(index, piece) => Some(Place::Message(index, piece - 1)),
                place => Some(place),
            };
            tokens_to(a, kept.unwrap_or(Place::Start)).min(could_reuse)
        }
    };
    CacheTokens { reused, rebilled: could_reuse - reused, tokenizer: TOKENIZER }
}

/// From the start to `last`, which counts too unless it is a byte.
fn tokens_to(prefix: &Prefix<'_>, last: Place) -> usize {
    let tools =
        prefix.tools.iter().enumerate().take_while(|(index, _)| Place::Tool(*index) <= last);
    let tools = tools.map(|(_, tool)| count_tokens(&tool.read::<Value>().to_string()));
    let system = match last {
        Place::Start | Place::Tool(_) => "",
        Place::System(byte) => &prefix.system[..prefix.system.floor_char_boundary(byte)],
        Place::Message(..) | Place::End => &prefix.system,
    };
    let messages = prefix.messages.iter().enumerate();
    let messages = messages.take_while(|(index, _)| Place::Message(*index, 0) <= last);
    let pieces = messages.flat_map(|(index, message)| {
        let pieces = message.pieces().enumerate();
        pieces.take_while(move |(piece, _)| Place::Message(index, *piece) <= last)
    });
    tools.chain(pieces.map(|(_, piece)| text_tokens(&piece))).sum::<usize>() + count_tokens(system)
}

fn text_tokens(value: &Value) -> usize {
    match value {
        Value::String(text) => count_tokens(text),
        Value::Array(items) => items.iter().map(text_tokens).sum(),
        Value::Object(fields) => {
            let read = fields.iter().filter(|(key, _)| !OPAQUE_KEYS.contains(&key.as_str()));
            read.map(|(_, field)| text_tokens(field)).sum()
        }
        _ => 0,
    }
}
