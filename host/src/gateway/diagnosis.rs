//! Where a request broke the cache of the one before it, and who can put that right.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::task::block_in_place;

use super::budget::Charge;
use super::savings::{Estimate, Forms, RECEIVED, SENT, TRIAL};
use super::status::Amount;
use crate::apply::RebaseReason;
use crate::apply::key::Key;
use crate::base::text::markdown::hashed_headings;
use crate::base::text::printable;
use crate::conversation::Turn;
use crate::conversation::bodies::{CACHE_BYTES, LARGE_BODY_BYTES, SampledBodies};
use crate::engine::config::clients::{ClientProfile, Merge};
use crate::engine::memo::{Memo, Weigh};
use crate::engine::prompt::{Prompt, Zone};
use crate::wire::api::{Api, Breakpoint, Role};
use crate::wire::body::Body;
use crate::wire::cache::digests::PrefixDigests;
use crate::wire::cache::forecast::Shape;
use crate::wire::cache::{Break, CacheCause, CacheChange, Comparison, Prefix, RequestPart};
use crate::wire::document::{Document, Indexed};
use crate::wire::models::ModelFacts;

/// Runs `work` on `body`. For a large one, this thread first hands its other requests to another.
pub(super) fn unblocked<T>(body: &[u8], work: impl FnOnce() -> T) -> T {
    if body.len() > LARGE_BODY_BYTES { block_in_place(work) } else { work() }
}

/// Bodies that were received and sent lately.
pub(crate) struct RecentBodies {
    /// The last turn of each branch, whose text adds the byte and a surer cause to a break.
    by_turn: Memo<Key, BranchEnd>,
    pub received: SampledBodies,
}

struct BranchEnd {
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
    /// What append-only would have sent, while it is off and if that is not `body`.
    pub trial: Option<Bytes>,
    pub client: ClientProfile,
    /// The client's own system text.
    pub system: String,
    /// Whether the stable part of that text has changed since the previous turn.
    pub has_new_system: bool,
    /// Whether a coding agent makes the request beside its work, as for a summary.
    pub is_aside: bool,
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
    pub shapes: Option<Forms<Arc<Shape>>>,
    /// How long the provider keeps its cache, if that is known.
    pub lifetime: Option<Duration>,
}

/// A break that the reply's usage has yet to bear out.
pub(crate) struct Finding {
    pub(super) miss: CacheMiss,
    pub(super) lost_bytes: usize,
    pub(super) cached_bytes: usize,
}

impl RecentBodies {
    pub fn new() -> Self {
        Self { by_turn: Memo::new(CACHE_BYTES), received: SampledBodies::new() }
    }

    /// Compares `sent` with the `previous` turn, and keeps it as `turn`. `None` if our splices have
    /// put it past a limit.
    pub fn compare(
        &self,
        sent: &Sent,
        facts: &ModelFacts,
        estimate: Option<&Estimate>,
        previous: Option<&Turn>,
        turn: Key,
    ) -> Option<Compared> {
        // It has our edits too, which its source lacks.
        let end =
            previous.and_then(|it| self.by_turn.get(&it.id)).filter(|end| end.api == sent.api);
        let earlier = end.as_ref().map_or(&sent.source, |end| &end.body);
        let indexed = Indexed::new(sent.body.clone(), Some(earlier)).ok()?;
        let document = indexed.document();
        let body = sent.read(&document)?;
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

        let shapes = estimate.and_then(|estimate| {
            let own = Shape::of(&body, &prefix, facts, &Vec::from_iter(estimate.shapes(SENT)));
            let own = Arc::new(own);
            let shape = |form, indexed: &Indexed| {
                let (document, known) = (indexed.document(), estimate.shapes(form).chain([&*own]));
                let body = sent.read(&document)?;
                let prefix = Prefix::of_body(&body, false);
                Some(Arc::new(Shape::of(&body, &prefix, facts, &Vec::from_iter(known))))
            };
            let received = match sent.source.document().text() == document.text() {
                true => Arc::clone(&own),
                false => shape(RECEIVED, &sent.source)?,
            };
            let trial = match &sent.trial {
                Some(trial) => shape(TRIAL, &Indexed::new(trial.clone(), Some(&indexed)).ok()?)?,
                None => Arc::clone(&own),
            };
            Some([own, received, trial])
        });
        let marked =
            facts.is_claude().then(|| body.history().rfind(|it| Breakpoint::any_within(it.json)));
        let asked = body.fields.cache_lifetime(marked.flatten().map(|it| it.json));
        let lifetime = asked.or(facts.cache_lifetime());

        let (api, path_model) = (sent.api, sent.path_model.clone());
        self.by_turn.insert(turn, BranchEnd { api, path_model, body: indexed.clone() });
        Some(Compared { digests, finding, shapes, lifetime })
    }

    /// For a turn that failed, or that another has followed. Until then a retry may need it.
    pub fn forget(&self, turn: Key) {
        self.by_turn.remove(&turn);
    }

    /// The same comparison with the earlier text, if that is still in memory.
    fn with_text(
        &self,
        comparison: Comparison<'_, '_>,
        previous: &Turn,
        sent: &Sent,
    ) -> Option<Break> {
        let end = self.by_turn.get(&previous.id)?;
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

impl Sent {
    /// `document` is any form of this request.
    fn read<'d>(&self, document: &'d Document<'d>) -> Option<Body<'d>> {
        let mut body = Body::new(self.api, document.root()).ok()?;
        body.moving_message.clone_from(&self.client.moving_message);
        body.path_model.clone_from(&self.path_model);
        Some(body)
    }
}

/// A turn's loss of the cache that the turn before it left.
pub(crate) struct CacheMiss {
    /// As `host diff` names it, or one that only the gateway can see.
    pub cause: &'static str,
    pub place: Place,
    pub fix: String,
    /// The input that was billed again, and what it cost above a read from the cache.
    pub lost: Amount,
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
    /// The time since the turn before, if the cache has expired in it.
    pub idle: Option<Duration>,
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
    Unmarked,
    BehindTail,
    Idle,
    Nowhere,
}

impl CacheMiss {
    pub fn new(cause: &'static str, place: impl Into<Place>, fix: &str) -> Self {
        Self { cause, place: place.into(), fix: fix.into(), lost: Amount::default() }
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
            let CacheChange { index, line, byte, .. } = *change;
            (Place { index, line, byte, ..site.into() }, operators_fix(change, &sent.client))
        };
        // An agent asks for its summary without tools.
        let asks_for_summary = sent.is_aside && change.cause == CacheCause::ToolsChanged;
        match if asks_for_summary { CacheCause::Compaction } else { change.cause } {
            cause @ CacheCause::Compaction => Self::new(cause.as_str(), place, cause.fix()),
            cause => Self::new(cause.as_str(), place, fix),
        }
    }
}

/// The fixes of `host diff` are for a client's author. The user of a ready-made agent has only its settings.
fn operators_fix(change: &CacheChange, client: &ClientProfile) -> &'static str {
    match change.part {
        _ if client.system_change_fix.is_none() => change.fix,
        RequestPart::Tool => {
            "connect the agent's MCP servers and choose its mode before a session starts"
        }
        RequestPart::Message => {
            "the agent rewrote earlier messages: switch off its pruning of old tool results, or any \
            extension that edits the history"
        }
        _ => change.fix,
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
        Self { site, index: None, line: None, byte: None, idle: None }
    }
}

impl Place {
    pub fn is_in_system(&self) -> bool {
        matches!(
            self.site,
            Site::ClientLine(_) | Site::RemovedLines | Site::Overlay(_) | Site::Rebase(_)
        )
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
            Site::Unmarked => write!(f, "the history, which no breakpoint covers"),
            Site::BehindTail => write!(f, "the messages after the tail"),
            Site::Idle => match self.idle.unwrap_or_default().as_secs() {
                seconds @ ..120 => write!(f, "idle for {seconds} s"),
                seconds => write!(f, "idle for {} min", seconds / 60),
            },
            Site::Nowhere => write!(f, "the request did not change"),
        }?;
        // The system text's bytes are counted with the overlay in it.
        f.write_str(&number(
            if self.is_in_system() { "; as sent, byte" } else { ", byte" },
            self.byte,
        ))
    }
}
