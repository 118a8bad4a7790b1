//! A model of a provider's prefix cache, to estimate the usage of a request that was never sent.
//!
//! The model runs for the request that was sent too. Where the provider's counts depart from it
//! there, as after an eviction, the estimate departs likewise.

use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64;

use super::prefix::{LOOK_BACK_STEPS, Place, Prefix};
use crate::wire::api::Message;
use crate::wire::api::reading::{OPAQUE_KEYS, Reader};
use crate::wire::api::reply::Usage;
use crate::wire::body::Body;
use crate::wire::digest::{Digest, chain, message_digest, text_digest, tool_digest};
use crate::wire::document::Json;
use crate::wire::models::ModelFacts;

/// Providers round the cached count down to a block, so a smaller shortfall means nothing.
pub(crate) const ROUNDING_TOKENS: u64 = 128;
const ROUNDING: f64 = ROUNDING_TOKENS as f64;
/// The system text is compared in stretches of this length.
const STRETCH_BYTES: usize = 64;

/// A tool, a stretch of the system text or a message. Its size is in bytes that the model reads.
#[derive(Clone, Copy, Default, PartialEq)]
struct Piece {
    digest: u32,
    size: u32,
    /// For a message, what it takes of the provider's look-back, if that is limited.
    steps: u8,
}

/// Where a cache entry ends: in the piece at `index`, after the part of it that has this digest.
#[derive(Clone, Copy, PartialEq)]
struct Entry {
    index: usize,
    digest: u32,
    /// Of the request up to there.
    size: u64,
}

/// A request as a cache sees it, with none of its text.
pub(crate) struct Shape {
    pieces: Vec<Piece>,
    /// The index of the first stretch of the system text, and that of the first message.
    starts: [usize; 2],
    size: u64,
    /// `None` if the provider caches every prefix.
    breakpoints: Option<Vec<Entry>>,
    /// The size of what no later request has in the same place, such as a tail.
    passing: u64,
    /// The size of all that comes before it.
    lasting: u64,
}

/// What a request leaves in the cache.
pub(crate) struct Cached {
    pub shape: Arc<Shape>,
    /// Its own, and those of earlier requests that it extends.
    entries: Vec<Entry>,
    /// Sizes in order, each with the tokens up to there. The provider gave those at each turn's end.
    scale: Vec<(u64, f64)>,
}

/// How a request fares against the cache, in tokens.
pub(crate) struct Forecast {
    input: f64,
    read: f64,
    /// Up to its last breakpoint.
    cacheable: f64,
    /// The tools' share of `read`, if that ends in the system text.
    tools_read: f64,
    pub left: Cached,
}

/// The fewest tokens that a provider caches, and what it rounds their count down to.
#[derive(Clone, Copy)]
pub(crate) struct Grain {
    minimum: u64,
    block: u64,
}

impl Grain {
    /// The model's facts, but for one that the count of `cached` tokens disproves.
    pub fn of(facts: &ModelFacts, cached: u64) -> Self {
        let (minimum, block) = (facts.cache_minimum().unwrap_or(0) as u64, facts.cache_block());
        Self {
            minimum: if (1..minimum).contains(&cached) { 0 } else { minimum },
            block: if cached.is_multiple_of(block) { block } else { 1 },
        }
    }
}

impl Shape {
    /// `prefix` is that of `body`. A piece that is in one of `known` is not measured again.
    pub fn of(body: &Body<'_>, prefix: &Prefix<'_>, facts: &ModelFacts, known: &[&Self]) -> Self {
        let settings_at = |place: Place| {
            let here = prefix.settings.iter().filter(|it| it.2 == place && !it.1.is_null());
            here.map(|it| text_digest(&it.1.to_string())).fold(0, chain)
        };
        let measured =
            |digest: Digest, at: &dyn Fn(&Self) -> usize, measure: &dyn Fn() -> Piece| {
                let digest = digest as u32;
                let mut same = known.iter().filter_map(|it| it.pieces.get(at(it)).copied());
                same.find(|it| it.digest == digest).unwrap_or_else(|| Piece { digest, ..measure() })
            };
        let unsized_piece = |digest: Digest| Piece { digest: digest as u32, ..Piece::default() };
        let key = prefix.cache_key.as_deref().unwrap_or_default();
        let root = [settings_at(Place::Start), settings_at(Place::Tool(0)), text_digest(key)];
        let mut pieces =
            vec![unsized_piece(root.into_iter().fold(text_digest(&prefix.model), chain))];
        let tools = prefix.tools.iter().zip(1..);
        pieces.extend(tools.map(|(tool, at)| {
            measured(tool_digest(*tool), &|_| at, &|| tool.read::<Size>().piece())
        }));
        pieces.push(unsized_piece(settings_at(Place::System(0))));
        let system_start = pieces.len();
        let stretch =
            |text: &[u8]| Piece { digest: xxh3_64(text) as u32, size: text.len() as u32, steps: 0 };
        pieces.extend(prefix.system.as_bytes().chunks(STRETCH_BYTES).map(stretch));
        pieces.push(unsized_piece(settings_at(Place::Message(0, 0))));
        let (history_start, has_look_back) = (pieces.len(), prefix.has_look_back());
        let messages = Vec::from_iter(body.plain_input().into_iter().chain(body.history()));
        pieces.extend(messages.iter().enumerate().map(|(at, message)| {
            let measure = || {
                let steps = if has_look_back { message.look_back_steps(usize::MAX) } else { 0 };
                Piece {
                    steps: steps.min(LOOK_BACK_STEPS) as u8,
                    ..Size::list(message.pieces()).piece()
                }
            };
            measured(message_digest(*message), &|it| it.starts[1] + at, &measure)
        }));

        let size_before = |index: usize| size_of_all(&pieces[..index]);
        let entry = |index: usize, part: Piece| Entry {
            index,
            digest: part.digest,
            size: size_before(index) + u64::from(part.size),
        };
        let breakpoints = prefix.caches_at_breakpoints(facts).then(|| {
            let before_history = prefix.breakpoints().into_iter().filter_map(|place| match place {
                Place::Tool(index) => Some(entry(index + 1, pieces[index + 1])),
                Place::System(end) => {
                    let whole = end.checked_sub(1)? / STRETCH_BYTES;
                    let part = &prefix.system.as_bytes()[whole * STRETCH_BYTES..end];
                    // A block that has grown is another block, even if this stretch is as it was.
                    let part = stretch(part);
                    Some(entry(system_start + whole, Piece { digest: !part.digest, ..part }))
                }
                _ => None,
            });
            let marks = messages.iter().zip(history_start..).flat_map(|(message, index)| {
                message
                    .marked_pieces()
                    .into_iter()
                    .map(move |last| (index, start_of(*message, last)))
            });
            let end = prefix.is_automatic.then(|| (pieces.len() - 1, pieces[pieces.len() - 1]));
            // Past four a provider refuses the request, and each costs a pass over the pieces.
            let marks = marks.take(8).chain(end).map(|(index, part)| entry(index, part));
            before_history.chain(marks).collect()
        });

        let mut staying = prefix.lasting_messages().peekable();
        let passing =
            messages.iter().zip(history_start..).filter(|it| staying.next_if_eq(it.0).is_none());
        let passing = Vec::from_iter(passing.map(|(_, index)| index));
        Self {
            starts: [system_start, history_start],
            size: size_of_all(&pieces),
            breakpoints,
            passing: passing.iter().map(|index| u64::from(pieces[*index].size)).sum(),
            lasting: size_before(passing.first().copied().unwrap_or(pieces.len())),
            pieces,
        }
    }

    /// What comes before its history.
    fn head(&self) -> &[Piece] {
        &self.pieces[..self.starts[1]]
    }

    /// The digest of that, unless `earlier` has the same.
    pub fn new_head(&self, earlier: Option<&Self>) -> Option<Digest> {
        let digest = || self.head().iter().map(|it| Digest::from(it.digest)).fold(0, chain);
        earlier.is_none_or(|it| it.head() != self.head()).then(digest)
    }

    /// Whether one of `breakpoints` looks back as far as `entry`.
    fn finds(&self, breakpoints: &[Entry], entry: &Entry) -> bool {
        breakpoints.iter().find(|it| it.size >= entry.size).is_some_and(|next| {
            let between = self.pieces.iter().take(next.index + 1).skip(entry.index + 1);
            between.map(|it| usize::from(it.steps)).sum::<usize>() < LOOK_BACK_STEPS
        })
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    /// Roughly the memory that it takes.
    pub fn weight(&self) -> usize {
        size_of::<Self>() + size_of_val(&*self.pieces)
    }

    /// How it fares with `input` tokens, where the cache holds `warm`.
    pub fn forecast(self: Arc<Self>, input: f64, warm: &[&Cached], grain: Grain) -> Forecast {
        let shared = Vec::from_iter(warm.iter().map(|it| {
            let pairs = self.pieces.iter().zip(&it.shape.pieces);
            (pairs.take_while(|(a, b)| a == b).count(), *it)
        }));
        let (count, nearest) = shared.iter().copied().max_by_key(|it| it.0).unzip();
        let (count, shared_size) = count.map_or((0, 0), |it| (it, size_of_all(&self.pieces[..it])));

        let mut scale = vec![(0, 0.0)];
        if let Some(nearest) = nearest.filter(|_| shared_size < self.size) {
            scale.extend(nearest.scale.iter().filter(|it| (1..shared_size).contains(&it.0)));
            scale.push((shared_size, nearest.tokens_to(shared_size).min(input)));
        } else if let Some(nearest) = nearest {
            scale.extend(nearest.scale.iter().filter(|it| (1..self.size).contains(&it.0)));
        }
        scale.push((self.size, input));

        let own = self.breakpoints.as_deref().unwrap_or_default();
        let mut entries = Vec::new();
        for (count, earlier) in &shared {
            let is_whole = |it: &Entry| {
                self.pieces.get(it.index).is_some_and(|piece| piece.digest == it.digest)
            };
            let is_within = |it: &Entry| it.index < *count && *count >= self.starts[1];
            let serves = |it: &&Entry| {
                is_within(it) || it.index <= *count && (is_whole(it) || own.contains(it))
            };
            entries.extend(earlier.entries.iter().filter(serves));
        }
        entries.sort_by_key(|it: &Entry| it.size);
        let (read, cacheable) = match self.breakpoints {
            Some(_) => {
                let found = entries.iter().rfind(|it| self.finds(own, it));
                (found.map_or(0, |it| it.size), own.last().map_or(0, |it| it.size))
            }
            None => (shared_size, self.size),
        };
        let [system_start, history_start] = self.starts;
        let ends_in_system =
            self.breakpoints.is_none() && (system_start..history_start).contains(&count);
        let tools = if ends_in_system { size_of_all(&self.pieces[..system_start]) } else { 0 };
        entries.extend(own);
        entries.sort_by_key(|it| it.size);
        entries.dedup();

        let left = Cached { shape: self, entries, scale };
        let (minimum, block) = (grain.minimum, grain.block as f64);
        let if_cached = |size| Some(left.tokens_to(size)).filter(|it| *it >= minimum as f64);
        let [read, cacheable] = [read, cacheable].map(|size| if_cached(size).unwrap_or(0.0));
        let read = (read.round() / block).floor() * block;
        Forecast { input, read, cacheable, tools_read: left.tokens_to(tools).min(read), left }
    }
}

fn size_of_all(pieces: &[Piece]) -> u64 {
    pieces.iter().map(|piece| u64::from(piece.size)).sum()
}

/// A message up to its piece `last`. All of it has the message's own digest.
fn start_of(message: Message<'_>, last: usize) -> Piece {
    let digest = message.pieces().take(last + 1).fold(0, chain) as u32;
    Piece { digest, ..Size::list(message.pieces().take(last + 1)).piece() }
}

impl Cached {
    fn tokens_to(&self, size: u64) -> f64 {
        let after = self.scale.partition_point(|it| it.0 < size).min(self.scale.len() - 1);
        let ((from, low), (to, high)) = (self.scale[after.saturating_sub(1)], self.scale[after]);
        low + (high - low) * size.saturating_sub(from) as f64 / (to - from).max(1) as f64
    }

    /// The tokens that the next turn can read, and those of the text that it will lack.
    pub fn lasting_and_passing(&self) -> [u64; 2] {
        let Shape { lasting, passing, .. } = *self.shape;
        let (before, through) = (self.tokens_to(lasting), self.tokens_to(lasting + passing));
        [before as u64, (through - before) as u64]
    }

    /// Roughly the memory that it takes beside its shape.
    pub fn weight(&self) -> usize {
        size_of::<Self>() + size_of_val(&*self.entries) + size_of_val(&*self.scale)
    }
}

impl Forecast {
    /// Whether `cached` shows that the provider reads the tools after the system text, as most chat
    /// templates do. `None` if it shows neither order.
    pub fn shows_tools_last(&self, cached: u64) -> Option<bool> {
        let is_last = (cached as f64) < self.read - self.tools_read / 2.0;
        (self.tools_read > ROUNDING && cached > 0).then_some(is_last)
    }

    /// For a provider that does.
    pub fn put_tools_last(&mut self) {
        self.read -= std::mem::take(&mut self.tools_read);
    }

    /// Its usage, had it gone instead of the request that has the forecast `sent` and had `usage`.
    pub fn instead_of(&self, sent: &Self, usage: Usage) -> Usage {
        let cached = usage.cached.unwrap_or(0) as f64;
        let [unread, sent_unread] = [self, sent].map(|it| (it.input - it.read).max(1.0));
        let surprise = cached - sent.read;
        let read = if surprise >= 0.0 {
            // The provider held more than we knew of, which serves this one too unless it breaks earlier.
            let gains = unread <= sent_unread + ROUNDING || sent.read == 0.0;
            self.read + if gains { surprise * unread / sent_unread } else { 0.0 }
        } else if surprise >= -ROUNDING {
            self.read + surprise
        } else if cached == 0.0 {
            0.0
        } else if unread < sent_unread / 2.0 {
            // The cache is alive, and only serves less of a changed request than we thought.
            self.read
        } else {
            self.read.min(cached + self.input - sent.input)
        };
        let read = read.clamp(0.0, self.input);
        let [writes, sent_writes] =
            [self.cacheable - read, sent.cacheable - cached].map(|it| it.max(0.0));
        let is_billed =
            usage.written > 0 || (sent_writes == 0.0 && self.left.shape.breakpoints.is_some());
        let written = if is_billed { usage.written as f64 + writes - sent_writes } else { 0.0 };

        let (input, cached) = (self.input.round() as u64, read.round() as u64);
        let written = (written.round() as u64).min(input - cached);
        let written_for_hour = written * usage.written_for_hour / usage.written.max(1);
        Usage { input, cached: Some(cached), written, written_for_hour, ..usage }
    }
}

/// The bytes of text that a model reads, which go with its tokens better than those of the JSON.
struct Size(u32);

impl Size {
    fn piece(self) -> Piece {
        Piece { size: self.0, ..Piece::default() }
    }
}

impl Reader for Size {
    fn scalar(json: Json<'_>) -> Self {
        // The system text is measured without quotes and escapes, so this must be too.
        let raw = json.raw().trim_matches('"').as_bytes();
        let escapes = if json.has_escapes() { memchr::memchr_iter(b'\\', raw).count() } else { 0 };
        Self((raw.len() - escapes) as u32)
    }

    fn list(items: impl Iterator<Item = Self>) -> Self {
        Self(items.map(|it| it.0).sum())
    }

    fn object<'d>(fields: impl Iterator<Item = (Json<'d>, Self)>, is_ordered: bool) -> Self {
        Self::list(fields.map(|(key, value)| match is_ordered {
            true => Self(key.raw().len() as u32 + value.0),
            false if key.is_any_of(&OPAQUE_KEYS) => Self(0),
            false => value,
        }))
    }

    fn tool(own: Self, _: &str, inner: Self) -> Self {
        Self(own.0 + inner.0)
    }
}
