//! Where a request broke the cache of the one before it, why, and what that cost.

use std::fmt;

use bytes::Bytes;
use tokio::task::block_in_place;

use super::budget::Charge;
use crate::apply::RebaseReason;
use crate::apply::key::Key;
use crate::base::text::markdown::hashed_headings;
use crate::base::text::printable;
use crate::conversation::Turn;
use crate::conversation::bodies::{CACHE_BYTES, SampledBodies};
use crate::engine::config::clients::{ClientProfile, Merge};
use crate::engine::memo::{Memo, Weigh};
use crate::engine::prompt::{Prompt, Zone};
use crate::wire::api::reply::Usage;
use crate::wire::api::{Api, Role};
use crate::wire::body::Body;
use crate::wire::cache::digests::PrefixDigests;
use crate::wire::cache::{Break, CacheCause, CacheChange, Comparison, Prefix, RequestPart};
use crate::wire::document::Indexed;

/// A body that takes about a millisecond to read.
pub(super) const LARGE_BODY_BYTES: usize = 2 << 20;
/// For an upstream that reports no usage.
pub(super) const BYTES_PER_TOKEN: usize = 4;
/// Providers round the count down to a block, so a small shortfall is no miss.
const ROUNDING_TOKENS: u64 = 128;
const MIN_EVICTION_TOKENS: u64 = 1000;

/// Runs `work` on `body`. For a large one, this thread first hands its other requests to another.
pub(super) fn unblocked<T>(body: &[u8], work: impl FnOnce() -> T) -> T {
    if body.len() > LARGE_BODY_BYTES { block_in_place(work) } else { work() }
}

/// Bodies that were received and sent lately.
pub(crate) struct RecentBodies {
    /// The last body of each branch, whose text adds the byte and a surer cause to a break.
    by_branch: Memo<Key, BranchEnd>,
    pub received: SampledBodies,
}

struct BranchEnd {
    turn: Key,
    api: Api,
    path_model: Option<String>,
    body: Indexed,
}

impl Weigh for BranchEnd {
    fn weight(&self) -> usize {
        self.body.weight()
    }
}

/// A request as the upstream gets it.
pub(crate) struct Sent {
    pub api: Api,
    pub path_model: Option<String>,
    pub body: Bytes,
    /// What `body` was spliced from.
    pub source: Indexed,
    pub client: ClientProfile,
    /// The client's own system text.
    pub system: String,
    /// Whether the stable part of that text has changed since the previous turn.
    pub has_new_system: bool,
    /// What that text was merged into.
    pub prompt: Prompt,
    /// Whether a report may quote a heading or a name of the client's, as it may only under `--capture`.
    pub may_quote: bool,
    /// The budget for its indexes and its texts.
    pub _charges: [Charge; 2],
}

/// What is known of a request's cache before its reply.
pub(crate) struct Compared {
    pub digests: PrefixDigests,
    pub finding: Option<Finding>,
}

/// A break that the reply's usage has yet to bear out.
pub(crate) struct Finding {
    miss: CacheMiss,
    lost_bytes: usize,
    cached_bytes: usize,
}

impl RecentBodies {
    pub fn new() -> Self {
        Self { by_branch: Memo::new(CACHE_BYTES), received: SampledBodies::new() }
    }

    /// Compares `sent` with the `previous` turn, and keeps it as the end of its `branch`. `None` if
    /// our splices have put it past a limit.
    pub fn compare(
        &self,
        sent: &Sent,
        previous: Option<&Turn>,
        branch: Key,
        turn: Key,
    ) -> Option<Compared> {
        // It has our edits too, which its source lacks.
        let end = self.by_branch.get(&branch).filter(|end| end.api == sent.api);
        let earlier = end.as_ref().map_or(&sent.source, |end| &end.body);
        let indexed = Indexed::new(sent.body.clone(), Some(earlier)).ok()?;
        let compared = self.compare_indexed(&indexed, sent, previous);
        let (api, path_model) = (sent.api, sent.path_model.clone());
        self.by_branch.insert(branch, BranchEnd { turn, api, path_model, body: indexed });
        compared
    }

    fn compare_indexed(
        &self,
        indexed: &Indexed,
        sent: &Sent,
        previous: Option<&Turn>,
    ) -> Option<Compared> {
        let document = indexed.document();
        let mut body = Body::new(sent.api, document.root()).ok()?;
        body.moving_message.clone_from(&sent.client.moving_message);
        body.path_model.clone_from(&sent.path_model);
        let prefix = Prefix::of_body(&body, body.fields.stored_history().is_some());
        let digests = PrefixDigests::of_body(&body, &prefix, previous.map(|turn| &*turn.sent));
        // A request that inherits its prompt cannot change it.
        let finding = previous.filter(|_| !body.fields.inherits_prompt()).and_then(|previous| {
            let (earlier, later) = (&*previous.sent, &digests);
            let comparison = Comparison { earlier, earlier_text: None, later, later_text: &prefix };
            let found = comparison.find_break()?;
            let explained = self.with_text(comparison, previous, sent);
            let Break { change, lost_bytes, cached_bytes } = explained.unwrap_or(found);
            Some(Finding { miss: CacheMiss::of(&change, &prefix, sent), lost_bytes, cached_bytes })
        });
        Some(Compared { digests, finding })
    }

    /// The same comparison with the earlier text, if that is still in memory.
    fn with_text(
        &self,
        comparison: Comparison<'_, '_>,
        previous: &Turn,
        sent: &Sent,
    ) -> Option<Break> {
        let end = self.by_branch.get(&previous.line).filter(|end| end.turn == previous.id)?;
        unblocked(end.body.bytes(), || {
            let document = end.body.document();
            let mut body = Body::new(end.api, document.root()).ok()?;
            body.moving_message.clone_from(&sent.client.moving_message);
            body.path_model.clone_from(&end.path_model);
            let text = Prefix::of_body(&body, comparison.later_text.is_stored);
            Comparison { earlier_text: Some(&text), ..comparison }.find_break()
        })
    }
}

/// A turn's loss of the cache that the turn before it left.
pub(crate) struct CacheMiss {
    /// As `host diff` names it, or `evicted`, or `rebase`.
    pub cause: &'static str,
    pub place: Place,
    pub fix: String,
    /// An estimate of the input tokens that were billed again.
    pub tokens: u64,
}

/// Where two requests part.
#[derive(Clone)]
pub(crate) struct Place {
    /// The same for every break of one kind, while the numbers below move.
    pub site: Site,
    /// The index of the tool or the message.
    pub index: Option<usize>,
    pub line: Option<usize>,
    pub byte: Option<usize>,
}

#[derive(Clone, PartialEq)]
pub(crate) enum Site {
    /// With the name of the setting or the tool, or the message's role, if that may be shown.
    Part(RequestPart, Option<String>),
    /// A line of the client's system text, with the heading above it if that may be shown.
    ClientLine(Option<String>),
    RemovedLines,
    /// Our own text, with its section's id and source if those are known.
    Overlay(Option<(String, String)>),
    Rebase(RebaseReason),
    Nowhere,
}

impl CacheMiss {
    /// The miss, if the reply's `usage` bears the `finding` out or shows one by itself.
    pub fn judge(finding: Option<Finding>, previous: &Turn, usage: Option<Usage>) -> Option<Self> {
        let (before, cached) = (previous.usage, usage.and_then(|usage| usage.cached));
        let Some(Finding { miss, lost_bytes, cached_bytes }) = finding else {
            let lost = before?.cached?.saturating_sub(cached?);
            let is_evicted = usage?.input >= before?.input
                && lost >= MIN_EVICTION_TOKENS
                && !previous.sent.has_loop_behind_tail();
            return is_evicted.then(|| Self::evicted(lost));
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
                (input as f64 * lost_bytes as f64 / cached_bytes.max(1) as f64) as u64
            }
            (None, _) => lost_bytes.div_ceil(BYTES_PER_TOKEN) as u64,
        };
        // A request that got shorter does not pay again for what it left out.
        let paid = usage.map_or(u64::MAX, |usage| usage.input.saturating_sub(cached.unwrap_or(0)));
        Some(Self { tokens: tokens.min(paid), ..miss })
    }

    pub fn rebase(reason: RebaseReason, tokens: u64) -> Self {
        let fix = "append-only could not keep the head; its guide explains each reason";
        Self { cause: "rebase", place: Site::Rebase(reason).into(), fix: fix.into(), tokens }
    }

    fn evicted(tokens: u64) -> Self {
        let fix = "the provider dropped it or routed elsewhere; ask for a longer cache lifetime, or send a cache key";
        Self { cause: "evicted", place: Site::Nowhere.into(), fix: fix.into(), tokens }
    }

    /// `prefix` is that of `sent`.
    fn of(change: &CacheChange, prefix: &Prefix<'_>, sent: &Sent) -> Self {
        let (place, fix) = if change.part == RequestPart::System {
            let (place, fix) = blame_system_line(change, prefix, sent);
            (Place { byte: change.byte, ..place }, fix)
        } else {
            let may_show = |name: &String| match change.part {
                RequestPart::Setting => true,
                RequestPart::Message if Role::is_known_label(name) => true,
                _ => sent.may_quote,
            };
            let site = Site::Part(change.part, change.excerpt.name.clone().filter(may_show));
            (Place { site, index: change.index, line: change.line, byte: change.byte }, change.fix)
        };
        Self { cause: change.cause.as_str(), place, fix: fix.into(), tokens: 0 }
    }
}

/// The place and the fix for a change of the merged system text, by who wrote the changed line.
fn blame_system_line<'a>(
    change: &CacheChange,
    prefix: &Prefix<'_>,
    sent: &'a Sent,
) -> (Place, &'a str) {
    let Sent { client, system, .. } = sent;
    let has_sections = client.merge == Merge::Sections;
    let unsplit =
        "keep the system text the same for a whole session, and put what changes in a message";
    let boundary_fixes =
        [CacheCause::SystemChanged, CacheCause::DynamicChanged].map(CacheCause::fix);
    let needs_boundary = !has_sections && boundary_fixes.contains(&change.fix);
    let profile_fix = client.system_change_fix.as_deref().or(needs_boundary.then_some(unsplit));
    // The advice for an id or for the attribution is already about that very text.
    let is_specific = matches!(change.cause, CacheCause::Id | CacheCause::Attribution);
    let client_fix = profile_fix.filter(|_| !is_specific).unwrap_or(change.fix);

    let index = change.line.map_or(0, |line| line.saturating_sub(1 + prefix.stripped.0));
    let Some((line, repeats)) = nearest_line(&prefix.system, index) else {
        return (Site::RemovedLines.into(), client_fix);
    };
    let same = system.lines().enumerate().filter(|(_, own)| *own == line);
    if let Some((index, _)) = same.take(repeats + 1).last() {
        let start: usize = system.split_inclusive('\n').take(index).map(str::len).sum();
        let heading = || {
            let above = hashed_headings(system).take_while(|heading| heading.span.start <= start);
            above.last().map(|heading| printable(heading.title, 120))
        };
        let site = Site::ClientLine((sent.may_quote && has_sections).then(heading).flatten());
        return (Place { line: Some(index + 1), ..site.into() }, client_fix);
    } else if sent.has_new_system {
        return (Site::RemovedLines.into(), client_fix);
    }
    let section = sent.prompt.sections().find(|section| section.text.lines().any(|it| it == line));
    let fix = match section.map(|section| section.zone) {
        Some(Zone::Dynamic) => CacheCause::DynamicChanged.fix(),
        _ => {
            "the plugins that apply, or their settings, changed; each conversation pays for that once"
        }
    };
    (Site::Overlay(section.map(|it| (it.id.into(), it.source.into()))).into(), fix)
}

/// The line nearest to `index` that is not blank, and how many lines just like it come before.
fn nearest_line(text: &str, index: usize) -> Option<(&str, usize)> {
    let lines: Vec<&str> = text.lines().collect();
    let (before, from) = (0..index.min(lines.len()), index..lines.len());
    let at = from.chain(before.rev()).find(|at| !lines[*at].trim().is_empty())?;
    Some((lines[at], lines[..at].iter().filter(|line| **line == lines[at]).count()))
}

impl From<Site> for Place {
    fn from(site: Site) -> Self {
        Self { site, index: None, line: None, byte: None }
    }
}

impl Place {
    pub fn is_in_system(&self) -> bool {
        !matches!(self.site, Site::Part(..) | Site::Nowhere)
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let number = |label: &str, number: Option<usize>| {
            number.map(|number| format!("{label} {number}")).unwrap_or_default()
        };
        let quoted =
            |name: &Option<String>| name.as_ref().map(|it| format!(" `{it}`")).unwrap_or_default();
        match &self.site {
            Site::Part(part, name) => {
                let (index, line) = (number("", self.index), number(", line", self.line));
                write!(f, "{part}{index}{}{line}", quoted(name))
            }
            Site::ClientLine(heading) => {
                write!(f, "system{}{}", quoted(heading), number(", the client's line", self.line))
            }
            Site::RemovedLines => write!(f, "system, where the client removed lines"),
            Site::Overlay(Some((id, source))) => write!(f, "system, `{id}` of {source}"),
            Site::Overlay(None) => write!(f, "system, the overlay"),
            Site::Rebase(reason) => write!(f, "system, rebased: {reason}"),
            Site::Nowhere => write!(f, "the request did not change"),
        }?;
        // The system text's bytes are counted with the overlay in it.
        f.write_str(&number(
            if self.is_in_system() { "; as sent, byte" } else { ", byte" },
            self.byte,
        ))
    }
}
