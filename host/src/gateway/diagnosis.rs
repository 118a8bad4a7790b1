//! Where a request broke the cache of the one before it, why, and what that cost.
//!
//! Digests find the break. The earlier body, if it is still in memory, adds the byte and a surer cause.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use tokio::task::block_in_place;

use super::budget::Charge;
use super::conversation::{Key, Turn};
use super::recent::Sample;
use super::status::CacheBreak;
use crate::base::text::markdown::hashed_headings;
use crate::base::text::printable;
use crate::engine::memo::{Memo, Weigh};
use crate::engine::prompt::{Prompt, Zone};
use crate::wire::api::Api;
use crate::wire::body::Body;
use crate::wire::cache::digests::{Break, PrefixDigests};
use crate::wire::cache::{CacheCause, CacheChange, RequestPart, compare_bodies};
use crate::wire::document::Indexed;
use crate::wire::reply::Usage;

/// For the last request of each line.
const KEPT_BODY_BYTES: usize = 32 << 20;
const KEPT_BREAKS: usize = 20;
/// Providers round the count down to a block, so a small shortfall is no miss.
const ROUNDING_TOKENS: u64 = 128;
const MIN_EVICTION_TOKENS: u64 = 1000;
/// For an upstream that reports no usage.
pub(super) const BYTES_PER_TOKEN: usize = 4;

pub(crate) struct Diagnosis {
    bodies: Memo<Key, KeptBody>,
    /// Newest first.
    breaks: Mutex<VecDeque<CacheBreak>>,
}

struct KeptBody {
    turn: Key,
    api: Api,
    body: Indexed,
}

impl Weigh for KeptBody {
    fn weight(&self) -> usize {
        self.body.weight()
    }
}

/// A request as the upstream gets it.
pub(crate) struct Sent {
    pub api: Api,
    pub body: Bytes,
    /// What `body` was spliced from.
    pub source: Indexed,
    pub sample: Sample,
    /// What its system text was merged into.
    pub prompt: Prompt,
    /// The client's own system text.
    pub system: String,
    /// Whether the stable part of that has changed since the previous turn.
    pub has_new_system: bool,
    /// Whether its headings and its cache boundary mean anything to us.
    pub has_sections: bool,
    /// What the client's operator can do about a change in that.
    pub system_change_fix: Option<String>,
    pub moving_message: Option<String>,
    /// For its index and its texts.
    pub _charges: [Charge; 2],
}

/// What is known of a request's cache before its reply.
pub(crate) struct Comparison {
    pub digests: PrefixDigests,
    pub finding: Option<Finding>,
}

pub(crate) struct Finding {
    pub cause: &'static str,
    pub place: String,
    pub fix: String,
    pub is_in_system: bool,
    lost_bytes: usize,
    cached_bytes: usize,
}

impl Diagnosis {
    pub fn new() -> Self {
        Self { bodies: Memo::new(KEPT_BODY_BYTES), breaks: Mutex::default() }
    }

    /// Compares `sent`, whose body is `indexed`, with the `previous` turn. `None` if our splices left
    /// no body to read.
    pub fn compare(
        &self,
        previous: Option<&Turn>,
        indexed: &Indexed,
        sent: &Sent,
    ) -> Option<Comparison> {
        let document = indexed.document();
        let mut body = Body::new(sent.api, document.root()).ok()?;
        body.moving_message.clone_from(&sent.moving_message);
        let (digests, found) = PrefixDigests::after(previous.map(|turn| &*turn.sent), &body);
        let finding = previous.zip(found).map(|(previous, found)| {
            let Break { change, line, lost_bytes, cached_bytes } = found;
            let change = block_in_place(|| self.compare_texts(previous, &body)).unwrap_or(change);
            let (place, fix) = match line.filter(|_| change.part == RequestPart::System) {
                Some((line, repeats)) => describe_system(&change, &line, repeats, sent),
                None => (describe(&change), change.fix.into()),
            };
            let (cause, is_in_system) = (change.cause.as_str(), change.part == RequestPart::System);
            Finding { cause, place, fix, is_in_system, lost_bytes, cached_bytes }
        });
        Some(Comparison { digests, finding })
    }

    fn compare_texts(&self, previous: &Turn, later: &Body<'_>) -> Option<CacheChange> {
        let kept = self.bodies.get(&previous.line).filter(|kept| kept.turn == previous.id)?;
        let document = kept.body.document();
        let mut earlier = Body::new(kept.api, document.root()).ok()?;
        earlier.moving_message.clone_from(&later.moving_message);
        compare_bodies(&earlier, later).breaking_change().cloned()
    }

    pub fn keep_body(&self, line: Key, turn: Key, api: Api, body: Indexed) {
        self.bodies.insert(line, KeptBody { turn, api, body });
    }

    pub fn report(&self, found: CacheBreak) {
        tracing::info!(cause = found.cause, tokens = found.tokens, "cache break");
        let mut breaks = self.breaks.lock().unwrap_or_else(PoisonError::into_inner);
        breaks.push_front(found);
        breaks.truncate(KEPT_BREAKS);
    }

    pub fn breaks(&self) -> Vec<CacheBreak> {
        self.breaks.lock().unwrap_or_else(PoisonError::into_inner).iter().cloned().collect()
    }
}

/// The break, if the reply's usage bears one out or shows one, and its cost in tokens.
pub(crate) fn verdict(
    finding: Option<Finding>,
    previous: &Arc<Turn>,
    usage: Option<Usage>,
) -> Option<(Finding, u64)> {
    let (before, cached) = (previous.usage, usage.and_then(|usage| usage.cached));
    let Some(finding) = finding else {
        let lost = before?.cached?.saturating_sub(cached?);
        let is_evicted = usage?.input >= before?.input && lost >= MIN_EVICTION_TOKENS;
        return is_evicted.then(|| (Finding::evicted(), lost));
    };
    let tokens = match (before.map(|usage| usage.input), cached) {
        // The provider has the last word: it may hold the new prefix from another conversation.
        (Some(input), Some(cached @ 1..))
            if input.saturating_sub(cached) <= ROUNDING_TOKENS.min(input / 10) =>
        {
            return None;
        }
        (Some(input), Some(cached)) => input.saturating_sub(cached),
        (Some(input), None) => {
            (input as f64 * finding.lost_bytes as f64 / finding.cached_bytes.max(1) as f64) as u64
        }
        (None, _) => finding.lost_bytes.div_ceil(BYTES_PER_TOKEN) as u64,
    };
    // A request that got shorter does not pay again for what it left out.
    let paid = usage.map_or(u64::MAX, |usage| usage.input.saturating_sub(cached.unwrap_or(0)));
    Some((finding, tokens.min(paid)))
}

/// It names the part, and quotes no text.
fn describe(change: &CacheChange) -> String {
    let name = change.excerpt.as_ref().and_then(|excerpt| excerpt.name.as_ref());
    let details = [
        change.index.map(|index| format!(" {index}")),
        name.map(|name| format!(" `{name}`")),
        change.line.map(|line| format!(", line {line}")),
        change.byte.map(|byte| format!(", byte {byte}")),
    ];
    format!("{}{}", change.part, details.into_iter().flatten().collect::<String>())
}

/// The place and the fix for a change at `line` of the merged text, by who wrote that line.
fn describe_system(
    change: &CacheChange,
    line: &str,
    repeats: usize,
    sent: &Sent,
) -> (String, String) {
    let byte = change.byte.map(|byte| format!("; as sent, byte {byte}")).unwrap_or_default();
    // Advice for an id or the attribution is already of that very text.
    let is_specific = matches!(change.cause, CacheCause::Id | CacheCause::Attribution);
    let unsplit =
        "keep the system text the same for a whole session, and put what changes in a message";
    let own_fix = sent
        .system_change_fix
        .as_deref()
        .or((!sent.has_sections).then_some(unsplit))
        .filter(|_| !is_specific);
    let client_fix = own_fix.unwrap_or(change.fix).into();
    let same = sent.system.lines().enumerate().filter(|(_, own)| *own == line);
    if let Some((index, _)) = same.take(repeats + 1).last() {
        let start: usize = sent.system.split_inclusive('\n').take(index).map(str::len).sum();
        let above = hashed_headings(&sent.system).take_while(|it| it.span.start <= start);
        let section = above
            .last()
            .filter(|_| sent.has_sections)
            .map(|heading| format!(" `{}`", printable(heading.title, 120)));
        let place =
            format!("system{}, the client's line {}{byte}", section.unwrap_or_default(), index + 1);
        return (place, client_fix);
    } else if sent.has_new_system {
        return (format!("system, where the client removed lines{byte}"), client_fix);
    }
    let written = sent.prompt.sections().find(|section| section.text.lines().any(|it| it == line));
    let place = written.map_or("the overlay".into(), |it| format!("`{}` of {}", it.id, it.source));
    let fix = match written.map(|section| section.zone) {
        Some(Zone::Dynamic) => CacheCause::DynamicChanged.fix(),
        _ => {
            "the plugins that apply, or their settings, changed; each conversation pays for that once"
        }
    };
    (format!("system, {place}{byte}"), fix.into())
}

impl Finding {
    fn evicted() -> Self {
        let fix = "the provider dropped it or routed elsewhere; ask for a longer cache lifetime, or send a cache key";
        let place = "the request did not change".into();
        Self {
            cause: "evicted",
            place,
            fix: fix.into(),
            is_in_system: false,
            lost_bytes: 0,
            cached_bytes: 0,
        }
    }
}
