//! What a change costs, in tokens.

use std::cell::RefCell;
use std::collections::HashMap;

use serde_json::Value;

use super::prefix::{Place, Prefix};
use super::{CacheNote, CacheReport, CacheTokens};
use crate::wire::api::reading::OPAQUE_KEYS;
use crate::wire::digest::{Digest, text_digest};
use crate::wire::tokens::{TOKENIZER, count_tokens};

pub(crate) fn count(report: &CacheReport, a: &Prefix<'_>, b: &Prefix<'_>) -> CacheTokens {
    if report.notes.contains(&CacheNote::NothingCached) {
        return CacheTokens { reused: 0, rebilled: 0, tokenizer: TOKENIZER };
    }
    // Three stretches are counted, and most of their texts are the same.
    let counts = RefCell::new(HashMap::new());
    let count = |text: &str| {
        *counts.borrow_mut().entry(text_digest(text)).or_insert_with(|| count_tokens(text))
    };
    let tokens_to = |prefix: &Prefix<'_>, last| tokens_to(prefix, last, &count);
    let could_reuse = tokens_to(a, a.cached_to()).min(tokens_to(b, Place::End));
    // Where the two part at a tail, that costs what follows it, although it is no break.
    let tail = a
        .lost_tail(b)
        .map(|index| Place::Message(index, a.messages[index].pieces::<Digest>().count() - 1));
    let parting = report.breaking_change().map(|change| change.place).into_iter().chain(tail).min();
    let reused =
        parting.map_or(could_reuse, |place| tokens_to(a, kept_before(a, place)).min(could_reuse));
    let is_billed = !report.holds || report.notes.contains(&CacheNote::TailMoved);
    let rebilled = if is_billed { could_reuse - reused } else { 0 };
    CacheTokens { reused, rebilled, tokenizer: TOKENIZER }
}

/// The last place whose cache outlives a change at `place`.
fn kept_before(prefix: &Prefix<'_>, place: Place) -> Place {
    let breakpoints = prefix.breakpoints();
    let kept = match place {
        // With no breakpoints, the provider reuses all that is the same.
        _ if !breakpoints.is_empty() => breakpoints.into_iter().rfind(|at| *at < place),
        Place::Tool(index) => index.checked_sub(1).map(Place::Tool),
        Place::Message(0, 0) => Some(Place::System(usize::MAX)),
        Place::Message(index, 0) => Some(Place::Message(index - 1, usize::MAX)),
        Place::Message(index, piece) => Some(Place::Message(index, piece - 1)),
        place => Some(place),
    };
    kept.unwrap_or(Place::Start)
}

/// From the start to `last`, which counts too unless it is a byte.
fn tokens_to(prefix: &Prefix<'_>, last: Place, count: &impl Fn(&str) -> usize) -> usize {
    let tools =
        prefix.tools.iter().enumerate().take_while(|(index, _)| Place::Tool(*index) <= last);
    let tools = tools.map(|(_, tool)| count(&tool.read::<Value>().to_string()));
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
    tools.chain(pieces.map(|(_, piece)| text_tokens(&piece, count))).sum::<usize>() + count(system)
}

fn text_tokens(value: &Value, count: &impl Fn(&str) -> usize) -> usize {
    match value {
        Value::String(text) => count(text),
        Value::Array(items) => items.iter().map(|item| text_tokens(item, count)).sum(),
        Value::Object(fields) => {
            let read = fields.iter().filter(|(key, _)| !OPAQUE_KEYS.contains(&key.as_str()));
            read.map(|(_, field)| text_tokens(field, count)).sum()
        }
        _ => 0,
    }
}
