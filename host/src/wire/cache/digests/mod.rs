//! A request's prefix as digests: enough to find where a later request breaks its cache, with none
//! of its text.

mod json;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::prefix::{Place, Prefix};
use super::{CacheCause, CacheChange, RequestPart};
use crate::base::text::line_of;
use crate::wire::api::CACHE_KEY;
use crate::wire::body::Body;
pub(crate) use json::{Digest, chain, message_digest, text_digest};
use json::{piece_digests, tool_digest, unmarked_digest};

/// The gateway's stores keep it, so a new field needs `#[serde(default)]`.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct PrefixDigests {
    /// Of the model and the API.
    model: Digest,
    cache_key: Option<Digest>,
    lacks_breakpoint: bool,
    settings: Vec<Digest>,
    /// A store keeps it apart, once for all requests that have the same.
    #[serde(skip)]
    pub preamble: Arc<Preamble>,
    messages: Vec<Digest>,
    cached_to: Place,
    /// How many pieces of the last cached message are cached, and their digest.
    last_cached: (usize, Digest),
    /// Of all that is cached.
    bytes: usize,
}

/// What comes before the messages.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Preamble {
    /// Of each one's name, and of all of it.
    tools: Arc<[(Digest, Digest)]>,
    system: SystemDigests,
    /// The part of that which a stored history does not keep, if it is not all of it.
    unstored_system: Option<SystemDigests>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct SystemDigests {
    whole: Digest,
    /// Short, since they only say where the whole differs.
    lines: Arc<[u32]>,
    /// Of the text above the cache boundary.
    stable: Digest,
    stable_end: usize,
}

/// A change that ends a cache.
pub(crate) struct Break {
    pub change: CacheChange,
    /// For a change of the system text: the nearest line to it that is not blank, and how many
    /// lines just like it come before.
    pub line: Option<(String, usize)>,
    /// The earlier request's cached bytes that are lost, and all of them.
    pub lost_bytes: usize,
    pub cached_bytes: usize,
}

impl PrefixDigests {
    /// `body`'s digests, and where it breaks the cache of the `earlier` request, if it does.
    pub fn after(earlier: Option<&Self>, body: &Body<'_>) -> (Self, Option<Break>) {
        let prefix = Prefix::of_body(body, body.stored_history().is_some());
        let digests = Self::new(body, &prefix, earlier);
        // A request that inherits its prompt cannot change it.
        let found = earlier.filter(|_| body.takes_system_text()).and_then(|earlier| {
            let mut change = earlier.first_change(&digests, &prefix)?;
            let lost_bytes = earlier.bytes.saturating_sub(bytes_before(&prefix, change.place));
            let line = change.line.and_then(|number| nearest_line(&prefix.system, number - 1));
            change.line = change.line.map(|number| number + prefix.stripped.0);
            let is_cached = change.place <= earlier.cached_to;
            is_cached.then_some(Break { change, line, lost_bytes, cached_bytes: earlier.bytes })
        });
        (digests, found)
    }

    fn new(body: &Body<'_>, prefix: &Prefix<'_>, earlier: Option<&Self>) -> Self {
        let earlier = earlier.map(|it| &*it.preamble);
        let names = prefix.tools.iter().map(|tool| text_digest(&prefix.tool_name(*tool)));
        let tools: Arc<[_]> = names.zip(prefix.tools.iter().map(|it| tool_digest(*it))).collect();
        // A conversation's turns share what they have in common.
        let tools =
            earlier.filter(|it| it.tools == tools).map_or(tools, |it| Arc::clone(&it.tools));
        let has_stored_system = !prefix.is_stored
            && body.api().layout().system.is_some()
            && body.leading().next().is_some();
        let cached_to = prefix.cached_to();
        let (last, pieces) = match cached_to {
            Place::Message(index, piece) => (prefix.messages.get(index), piece + 1),
            _ => (prefix.messages.last(), usize::MAX),
        };
        let last_pieces = last.into_iter().flat_map(|last| piece_digests(*last)).take(pieces);
        Self {
            model: text_digest(&format!("{} {}", body.api(), prefix.model)),
            cache_key: prefix.cache_key.as_deref().map(text_digest),
            lacks_breakpoint: prefix.lacks_breakpoint(),
            settings: prefix.settings.iter().map(|(_, value, _)| setting_digest(value)).collect(),
            preamble: Arc::new(Preamble {
                tools,
                system: SystemDigests::new(prefix, earlier),
                unstored_system: has_stored_system
                    .then(|| SystemDigests::new(&Prefix::of_body(body, true), earlier)),
            }),
            messages: prefix.messages.iter().map(|message| message_digest(*message)).collect(),
            cached_to,
            last_cached: last_pieces.fold((0, 0), |(count, all), it| (count + 1, chain(all, it))),
            bytes: bytes_before(prefix, cached_to),
        }
    }

    pub fn messages(&self) -> &[Digest] {
        &self.messages
    }

    /// Roughly the memory that it takes, without its preamble.
    pub fn size(&self) -> usize {
        size_of::<Self>() + size_of_val(&*self.messages) + size_of_val(&*self.settings)
    }

    /// `later` is the digests of `prefix`.
    fn first_change(&self, later: &Self, prefix: &Prefix<'_>) -> Option<CacheChange> {
        let setting = |cause, place, name: &str| {
            let change = CacheChange::new(cause, place, "", "").named(Some(name.into()), None);
            CacheChange { part: RequestPart::Setting, ..change }
        };
        let content = if self.model != later.model {
            Some(CacheChange::new(CacheCause::ModelChanged, Place::Start, "", ""))
        } else if self.cache_key != later.cache_key {
            Some(setting(CacheCause::CacheKeyChanged, Place::Start, CACHE_KEY))
        } else if later.lacks_breakpoint && !self.lacks_breakpoint {
            Some(setting(CacheCause::NoBreakpoint, Place::Start, prefix.breakpoint_key()))
        } else {
            let (own, theirs) = (&self.preamble, &later.preamble);
            let system = own.unstored_system.as_ref().filter(|_| prefix.is_stored);
            own.tool_change(theirs, prefix)
                .or_else(|| system.unwrap_or(&own.system).change(&theirs.system, &prefix.system))
                .or_else(|| self.message_change(later, prefix))
        };
        let pairs = self.settings.iter().zip(&later.settings).zip(&prefix.settings);
        let changed = pairs.filter(|((before, after), _)| before != after);
        let settings =
            changed.map(|(_, (name, _, place))| setting(CacheCause::SettingChanged, *place, name));
        // Where in a message it changed is not known, so a setting at its start comes first.
        let changes = content.into_iter().chain(settings);
        changes.min_by_key(|change| (change.place, change.part == RequestPart::Message))
    }

    fn message_change(&self, later: &Self, prefix: &Prefix<'_>) -> Option<CacheChange> {
        let last = match self.cached_to {
            Place::Message(index, _) => index,
            _ => self.messages.len().checked_sub(1)?,
        };
        let differs = |index: &usize| match self.last_cached {
            _ if self.messages[*index] == later.messages[*index] => false,
            // It may have grown, or changed past its breakpoint.
            (count, cached) if *index == last => {
                piece_digests(prefix.messages[last]).take(count).fold(0, chain) != cached
            }
            _ => true,
        };
        let shared = self.messages.len().min(later.messages.len());
        let index = (0..=last).take(shared).find(differs)?;
        let is_trimmed = self.messages[index + 1..].contains(&later.messages[index]);
        let cause = if is_trimmed { CacheCause::HistoryTrimmed } else { CacheCause::HistoryEdited };
        let message = prefix.messages[index];
        let role = message.get("role").or(message.get("type")).text().map(String::from);
        let change = CacheChange::new(cause, Place::Message(index, 0), "", "").named(role, None);
        Some(CacheChange { index: Some(prefix.index_in_body(index)), ..change })
    }
}

impl Preamble {
    /// Roughly the memory that it takes.
    pub fn size(&self) -> usize {
        let systems = [&self.system].into_iter().chain(&self.unstored_system);
        size_of::<Self>()
            + size_of_val(&*self.tools)
            + systems.map(|system| size_of_val(&*system.lines)).sum::<usize>()
    }

    fn tool_change(&self, later: &Self, prefix: &Prefix<'_>) -> Option<CacheChange> {
        let index = first_difference(&self.tools, &later.tools)?;
        let name_at = |digests: &Self| digests.tools.get(index).map(|(name, _)| *name);
        let names = |digests: &Self| sorted(digests.tools.iter().map(|(name, _)| *name));
        let is_moved = name_at(self) != name_at(later) && names(self) == names(later);
        let cause = if is_moved { CacheCause::ToolsReordered } else { CacheCause::ToolsChanged };
        // A removed tool's name is not kept, and the one in its place is not to blame.
        let is_gone = name_at(self).is_some_and(|name| !names(later).contains(&name));
        let name = prefix.tools.get(index).filter(|_| !is_gone).map(|it| prefix.tool_name(*it));
        let change = CacheChange::new(cause, Place::Tool(index), "", "").named(name, None);
        Some(CacheChange { index: Some(index), ..change })
    }
}

impl SystemDigests {
    fn new(prefix: &Prefix<'_>, earlier: Option<&Preamble>) -> Self {
        let whole = text_digest(&prefix.system);
        let lines = match earlier.map(|it| &it.system).filter(|system| system.whole == whole) {
            Some(same) => Arc::clone(&same.lines),
            None => prefix.system.split('\n').map(|line| text_digest(line) as u32).collect(),
        };
        let stable_end = prefix.stable_end;
        Self { whole, lines, stable: text_digest(&prefix.system[..stable_end]), stable_end }
    }

    /// With only the `later` request's `text`, the place is a line, and the cause a guess from it.
    fn change(&self, later: &Self, text: &str) -> Option<CacheChange> {
        if self.whole == later.whole {
            return None;
        }
        let index = first_difference(&self.lines, &later.lines).unwrap_or(0);
        let start = text.split_inclusive('\n').take(index).map(str::len).sum::<usize>();
        let line = text[start..].split('\n').next().unwrap_or_default();
        let is_dynamic = self.stable == later.stable;
        let usual = if self.lines.len() != later.lines.len() {
            None
        } else if sorted(self.lines.iter()) == sorted(later.lines.iter()) {
            Some(CacheCause::LinesReordered)
        } else {
            CacheCause::of_line(line)
        };
        let byte = if is_dynamic { self.stable_end } else { start };
        let describe = |cause, place| CacheChange::new(cause, place, "", "");
        let change = CacheChange::in_system(usual, byte, self.stable_end, is_dynamic, describe);
        Some(CacheChange { line: Some(line_of(text, start)), ..change })
    }
}

/// Of the tools that are in a body's prefix, in their order.
pub(crate) fn tools_digest(body: &Body<'_>) -> Digest {
    body.loaded_tools().map(tool_digest).fold(0, chain)
}

fn nearest_line(text: &str, index: usize) -> Option<(String, usize)> {
    let lines: Vec<&str> = text.lines().collect();
    let (before, from) = (0..index.min(lines.len()), index..lines.len());
    let at = from.chain(before.rev()).find(|at| !lines[*at].trim().is_empty())?;
    Some((lines[at].into(), lines[..at].iter().filter(|line| **line == lines[at]).count()))
}

fn setting_digest(value: &serde_json::Value) -> Digest {
    let text = value.to_string();
    let document = crate::wire::document::Document::parse(&text);
    document.map_or(0, |document| unmarked_digest(document.root()))
}

/// Of the JSON of tools and messages and of the system text, up to a byte or through a message.
fn bytes_before(prefix: &Prefix<'_>, place: Place) -> usize {
    let (tools, system, messages) = match place {
        Place::Start => (0, 0, 0),
        Place::Tool(index) => (index, 0, 0),
        Place::System(byte) => (usize::MAX, byte, 0),
        Place::Message(index, piece) => (usize::MAX, usize::MAX, index + usize::from(piece > 0)),
        Place::End => (usize::MAX, usize::MAX, usize::MAX),
    };
    let whole = prefix.tools.iter().take(tools).chain(prefix.messages.iter().take(messages));
    whole.map(|json| json.raw().len()).sum::<usize>() + system.min(prefix.system.len())
}

fn first_difference<T: PartialEq>(a: &[T], b: &[T]) -> Option<usize> {
    let shared = a.iter().zip(b).take_while(|(a, b)| a == b).count();
    (shared < a.len().max(b.len())).then_some(shared)
}

fn sorted<T: Ord>(items: impl Iterator<Item = T>) -> Vec<T> {
    let mut items: Vec<T> = items.collect();
    items.sort_unstable();
    items
}
