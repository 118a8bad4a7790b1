//! Where a request broke the cache of the one before it, and who can put that right.

use std::fmt;
use std::time::Duration;

use super::status::Amount;
use crate::apply::RebaseReason;
use crate::base::text::markdown::hashed_headings;
use crate::base::text::printable;
use crate::engine::config::clients::{ClientProfile, Merge};
use crate::engine::prompt::{Prompt, Zone};
use crate::wire::api::Role;
use crate::wire::cache::{CacheCause, CacheChange, Prefix, RequestPart};

/// Who wrote what in a request.
pub(crate) struct Authors {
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

    /// `prefix` is that of the request as it was sent.
    pub(super) fn of(change: &CacheChange, prefix: &Prefix<'_>, authors: &Authors) -> Self {
        let (place, fix) = if change.part == RequestPart::System {
            let (place, fix) = blame_system_line(change, prefix, authors);
            (Place { byte: change.byte, ..place }, fix)
        } else {
            let may_show = |name: &String| match change.part {
                RequestPart::Setting => true,
                RequestPart::Message if Role::is_known_label(name) => true,
                _ => authors.may_quote,
            };
            let site = Site::Part(change.part, change.excerpt.name.clone().filter(may_show));
            let CacheChange { index, line, byte, .. } = *change;
            (Place { index, line, byte, ..site.into() }, operators_fix(change, &authors.client))
        };
        // An agent asks for its summary without tools.
        let asks_for_summary = authors.is_aside && change.cause == CacheCause::ToolsChanged;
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
    authors: &'a Authors,
) -> (Place, &'a str) {
    let Authors { client, system, .. } = authors;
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
        let site = Site::ClientLine((authors.may_quote && has_sections).then(heading).flatten());
        return (Place { line: Some(index + 1), ..site.into() }, client_fix);
    } else if authors.has_new_system {
        return (Site::RemovedLines.into(), client_fix);
    }
    let section =
        authors.prompt.sections().find(|section| section.text.lines().any(|it| it == line));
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
