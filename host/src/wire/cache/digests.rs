//! A request's prefix as digests: enough to find where a later request breaks its cache, with none
//! of its text.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::prefix::{Place, Prefix};
use crate::base::bytes::split_lines;
use crate::wire::api::reading::unmarked;
use crate::wire::body::Body;
use crate::wire::digest::{Digest, chain, message_digest, text_digest, tool_digest};
use crate::wire::document::Document;

/// The gateway's stores keep it, so a new field needs `#[serde(default)]`.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct PrefixDigests {
    /// The digest of the API and the model.
    pub(super) model: Digest,
    pub(super) cache_key: Option<Digest>,
    pub(super) lacks_breakpoint: bool,
    pub(super) settings: Vec<Digest>,
    #[serde(default)]
    pub preamble: Arc<Preamble>,
    pub messages: Vec<Digest>,
    /// The message that holds a tail, and so is not compared.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) tail_holder: Option<usize>,
    pub(super) cached_to: Place,
    /// How many pieces of the last cached message are cached, and their digest.
    pub(super) last_cached: (usize, Digest),
    /// The size of all that is cached.
    pub(super) bytes: usize,
}

/// What comes before the messages.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Preamble {
    /// For each tool, the digest of its name and that of all of it.
    pub(super) tools: Arc<[(Digest, Digest)]>,
    pub(super) system: SystemDigests,
    /// The part of the system text that a stored history does not keep, if that is not all of it.
    pub(super) unstored_system: Option<SystemDigests>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct SystemDigests {
    pub whole: Digest,
    /// These digests are short, since they only say where the whole differs.
    pub lines: Arc<[u32]>,
    /// The digest of the text above the cache boundary.
    pub stable: Digest,
    pub stable_end: usize,
}

impl PrefixDigests {
    /// `prefix` is that of `body`. What it has in common with the `earlier` request is shared.
    pub fn of_body(body: &Body<'_>, prefix: &Prefix<'_>, earlier: Option<&Self>) -> Self {
        let has_stored_system = !prefix.is_stored
            && body.api.layout().system.is_some()
            && body.leading().next().is_some();
        let unstored = has_stored_system.then(|| Prefix::of_body(body, true));
        Self::new(prefix, unstored.as_ref(), earlier.map(|it| &*it.preamble))
    }

    /// For a request that is never compared with another, and only has to be found again.
    pub fn of_messages(messages: Vec<Digest>) -> Self {
        Self {
            model: 0,
            cache_key: None,
            lacks_breakpoint: false,
            settings: Vec::new(),
            preamble: Arc::default(),
            messages,
            tail_holder: None,
            cached_to: Place::Start,
            last_cached: (0, 0),
            bytes: 0,
        }
    }

    pub(super) fn new(
        prefix: &Prefix<'_>,
        unstored: Option<&Prefix<'_>>,
        earlier: Option<&Preamble>,
    ) -> Self {
        let tools =
            prefix.tools.iter().map(|tool| (text_digest(&tool.label()), tool_digest(*tool)));
        let tools: Arc<[_]> = tools.collect();
        let tools =
            earlier.filter(|it| it.tools == tools).map_or(tools, |it| Arc::clone(&it.tools));
        let cached_to = prefix.cached_to();
        let (last, pieces) = match cached_to {
            Place::Message(index, piece) => (prefix.messages.get(index), piece + 1),
            _ => (prefix.messages.last(), usize::MAX),
        };
        let last_pieces = last.into_iter().flat_map(|last| last.pieces()).take(pieces);
        let api = prefix.api.map(|api| api.as_str()).unwrap_or_default();
        Self {
            model: text_digest(&format!("{api} {}", prefix.model)),
            cache_key: prefix.cache_key.as_deref().map(text_digest),
            lacks_breakpoint: prefix.lacks_breakpoint(),
            settings: prefix.settings.iter().map(|(_, value, _)| setting_digest(value)).collect(),
            preamble: Arc::new(Preamble {
                tools,
                system: SystemDigests::new(prefix, earlier),
                unstored_system: unstored.map(|prefix| SystemDigests::new(prefix, earlier)),
            }),
            messages: prefix.messages.iter().map(|message| message_digest(*message)).collect(),
            tail_holder: prefix.tail_holder,
            cached_to,
            last_cached: last_pieces.fold((0, 0), |(count, all), it| (count + 1, chain(all, it))),
            bytes: prefix.bytes_before(cached_to),
        }
    }

    /// Whether a provider that caches only up to a breakpoint leaves out a message that `later` repeats.
    pub fn leaves_history_unmarked(&self, later: &Self) -> bool {
        let repeated = self.messages.iter().zip(&later.messages).take_while(|(a, b)| a == b);
        self.lacks_breakpoint
            || self.cached_to < Place::Message(repeated.count().saturating_sub(1), 0)
    }

    /// Roughly the memory that it takes.
    pub fn size(&self) -> usize {
        let Preamble { tools, system, unstored_system } = &*self.preamble;
        let lines = [system].into_iter().chain(unstored_system).map(|it| size_of_val(&*it.lines));
        size_of::<Self>()
            + size_of::<Preamble>()
            + size_of_val(&*self.messages)
            + size_of_val(&*self.settings)
            + size_of_val(&**tools)
            + lines.sum::<usize>()
    }
}

impl SystemDigests {
    fn new(prefix: &Prefix<'_>, earlier: Option<&Preamble>) -> Self {
        let whole = text_digest(&prefix.system);
        let lines = match earlier.map(|it| &it.system).filter(|system| system.whole == whole) {
            Some(same) => Arc::clone(&same.lines),
            None => split_lines(&prefix.system).map(|line| text_digest(line) as u32).collect(),
        };
        let stable_end = prefix.stable_end;
        Self { whole, lines, stable: text_digest(&prefix.system[..stable_end]), stable_end }
    }
}

fn setting_digest(value: &serde_json::Value) -> Digest {
    if value.is_null() {
        // Nearly all are, and this is what the general case would give.
        return text_digest("null");
    }
    Document::parse(&value.to_string()).map_or(0, |document| unmarked(document.root()))
}
