//! The one comparison of two requests. Digests find the place where they part. The earlier request's
//! text, where it is at hand, adds the byte and a surer cause.

use std::collections::HashSet;

use serde_json::Value;

use super::digests::PrefixDigests;
use super::prefix::{LOOK_BACK_STEPS, Place, Prefix};
use super::{CacheCause, CacheChange, CacheExcerpt, RequestPart};
use crate::base::text::{Difference, line_of, printable};
use crate::wire::api::reading::{READ_IN_ORDER, Reader};
use crate::wire::api::{Api, Fields, Message};
use crate::wire::digest::{Digest, chain};
use crate::wire::document::Json;

const MAX_NAME_CHARS: usize = 120;

/// An earlier request and a later one.
#[derive(Clone, Copy)]
pub(crate) struct Comparison<'a, 'd> {
    pub earlier: &'a PrefixDigests,
    pub earlier_text: Option<&'a Prefix<'d>>,
    pub later: &'a PrefixDigests,
    pub later_text: &'a Prefix<'d>,
}

/// A change that ends a cache.
pub(crate) struct Break {
    pub change: CacheChange,
    /// The earlier request's cached bytes that are lost.
    pub lost_bytes: usize,
    pub cached_bytes: usize,
}

impl Comparison<'_, '_> {
    pub fn find_break(self) -> Option<Break> {
        let change = self.first_change().filter(|it| it.place <= self.earlier.cached_to)?;
        let cached_bytes = self.earlier.bytes;
        let lost_bytes = cached_bytes.saturating_sub(self.later_text.bytes_before(change.place));
        Some(Break { change, lost_bytes, cached_bytes })
    }

    /// The first difference in the order that a provider reads, which may be past the cache's end.
    pub(super) fn first_change(self) -> Option<CacheChange> {
        let content = self.identity().or_else(|| self.tools());
        let content = content.or_else(|| self.system()).or_else(|| self.messages());
        // Digests do not say where in a message it changed, so a setting at its start comes first.
        // Otherwise the content does: another model has other settings, and explains them.
        let is_vague =
            |it: &CacheChange| it.part == RequestPart::Message && self.earlier_text.is_none();
        let change =
            content.into_iter().chain(self.setting()).min_by_key(|it| (it.place, is_vague(it)));
        match change.map(|it| it.because(self.is_compaction().then_some(CacheCause::Compaction))) {
            Some(change) if change.place <= self.earlier.cached_to => Some(change),
            harmless => self.distant_breakpoint().or(harmless),
        }
    }

    /// The first breakpoint after the earlier cache's end, if that is too far on to find it.
    fn distant_breakpoint(self) -> Option<CacheChange> {
        let Self { earlier, later_text: later, .. } = self;
        let end = match earlier.cached_to {
            Place::Message(index, _) => index,
            Place::End if !earlier.lacks_breakpoint => earlier.messages.len().checked_sub(1)?,
            _ => return None,
        };
        let added = later.messages.get(end + 1..).filter(|_| later.api == Some(Api::Anthropic))?;
        let steps = |messages: &[Message<'_>]| -> usize {
            messages.iter().map(|it| it.look_back_steps(usize::MAX)).sum()
        };
        if steps(added) < LOOK_BACK_STEPS || !later.has_look_back() {
            return None;
        }
        let mut marks = later.breakpoints();
        marks.extend(later.is_automatic.then(|| Place::Message(end + added.len(), usize::MAX)));
        let (before, after) =
            marks.split_at(marks.partition_point(|it| *it < Place::Message(end, 0)));
        let Place::Message(index, piece) = *after.first()? else { return None };
        let (marked, between) = added[..index - end].split_last()?;
        let place = match before.last() {
            Some(Place::Message(index, piece)) => Place::Message(*index, piece + 1),
            _ => Place::Message(0, 0),
        };
        let change = CacheChange::new(CacheCause::BreakpointTooFar, place);
        (steps(between) + marked.look_back_steps(piece) >= LOOK_BACK_STEPS)
            .then(|| CacheChange { index: Some(later.index_in_body(index)), ..change })
    }

    /// Whether something new stands for several messages. A user who goes back and writes another
    /// message does that too, but then with the same tools, and with nothing after it.
    fn is_compaction(self) -> bool {
        let Self { earlier, later, .. } = self;
        let (old, new) = (&earlier.messages, &later.messages);
        let at = first_difference(old, new).filter(|at| *at < new.len() && new.len() < old.len());
        at.is_some_and(|at| {
            // The last two may be this turn's own, after a history that was only trimmed.
            let kept = &new[at..new.len().saturating_sub(2).max(at + 1)];
            let old_set = HashSet::<&Digest>::from_iter(old);
            let has_summary = kept.iter().any(|it| !old_set.contains(it));
            let may_be_rewind =
                at > 0 && at + 1 == new.len() && earlier.preamble.tools == later.preamble.tools;
            earlier.model == later.model && !may_be_rewind && has_summary
        })
    }

    /// What selects the cache as a whole.
    fn identity(self) -> Option<CacheChange> {
        let Self { earlier, later, later_text, .. } = self;
        let setting = |cause, name: &str| CacheChange {
            part: RequestPart::Setting,
            ..CacheChange::new(cause, Place::Start).named(Some(name))
        };
        let with_texts = |change: CacheChange, read: &dyn Fn(&Prefix<'_>) -> String| {
            change.quoting(&self.earlier_text.map(read).unwrap_or_default(), &read(later_text))
        };
        if earlier.model != later.model {
            let is_same_id = self.earlier_text.is_some_and(|it| it.model == later_text.model);
            let read = |side: &Prefix<'_>| match side.api.filter(|_| is_same_id) {
                Some(api) => api.to_string(),
                None => side.model.clone(),
            };
            Some(with_texts(CacheChange::new(CacheCause::ModelChanged, Place::Start), &read))
        } else if earlier.cache_key != later.cache_key {
            let change = setting(CacheCause::CacheKeyChanged, Fields::CACHE_KEY);
            Some(with_texts(change, &|side| side.cache_key.clone().unwrap_or_default()))
        } else if later.lacks_breakpoint && !earlier.lacks_breakpoint {
            let change = setting(CacheCause::NoBreakpoint, later_text.breakpoint_kind().key());
            Some(change.quoting("a breakpoint", "none"))
        } else {
            None
        }
    }

    fn setting(self) -> Option<CacheChange> {
        let settings = &self.later_text.settings;
        let pairs = self.earlier.settings.iter().zip(&self.later.settings);
        let changed = pairs.zip(settings).enumerate().filter(|(_, ((old, new), _))| old != new);
        let (index, (_, (name, after, place))) =
            changed.min_by_key(|(_, (_, setting))| setting.2)?;
        let change = CacheChange::new(CacheCause::SettingChanged, *place).named(Some(name));
        let change = CacheChange { part: RequestPart::Setting, ..change };
        let Some((_, before, _)) = self.earlier_text.and_then(|it| it.settings.get(index)) else {
            return Some(change);
        };
        let change = change.because((before == after).then_some(CacheCause::KeysReordered));
        let shown =
            |value: &Value| if value.is_null() { "the default".into() } else { text(value) };
        let (before, after) = (shown(before), shown(after));
        let is_long = before.len().max(after.len()) > MAX_NAME_CHARS;
        Some(match Difference::between(&before, &after).filter(|_| is_long) {
            Some(found) => change.quoting(&found.before, &found.after),
            None => change.quoting(&before, &after),
        })
    }

    fn tools(self) -> Option<CacheChange> {
        let (old, new) = (&self.earlier.preamble.tools, &self.later.preamble.tools);
        let index = first_difference(old, new)?;
        let [old_names, new_names] = [old, new].map(|tools| sorted(tools.iter().map(|it| it.0)));
        let [old_name, new_name] = [old, new].map(|tools| tools.get(index).map(|it| it.0));
        let is_moved = old_name != new_name && old_names == new_names;
        let is_gone = old_name.is_some_and(|name| new_names.binary_search(&name).is_err());

        let cause = if is_moved { CacheCause::ToolsReordered } else { CacheCause::ToolsChanged };
        let was = self.earlier_text.and_then(|earlier| earlier.tools.get(index));
        let now = self.later_text.tools.get(index);
        let [old_label, new_label] = [was, now].map(|tool| tool.map(|tool| tool.label()));
        // The tool in the place of a removed one is not to blame.
        let blamed = if is_gone { &old_label } else { &new_label };
        let change = CacheChange::new(cause, Place::Tool(index)).named(blamed.as_deref());
        let change = CacheChange { index: Some(index), ..change };
        let Some((was, now)) = was.zip(now).filter(|_| old_name == new_name) else {
            return Some(
                change.quoting(&old_label.unwrap_or_default(), &new_label.unwrap_or_default()),
            );
        };
        let (mut before, after) = (was.read::<Value>(), now.read::<Value>());
        order_like(&mut before, &after);
        Some(change.between(&before, &after))
    }

    fn system(self) -> Option<CacheChange> {
        let (preamble, later_text) = (&self.earlier.preamble, self.later_text);
        let unstored = preamble.unstored_system.as_ref().filter(|_| later_text.is_stored);
        let (old, new) = (unstored.unwrap_or(&preamble.system), &self.later.preamble.system);
        if old.whole == new.whole {
            return None;
        }
        let text = &later_text.system;
        let index = first_difference(&old.lines, &new.lines).unwrap_or(0);
        let line_start = text.split_inclusive('\n').take(index).map(str::len).sum::<usize>();
        let found =
            self.earlier_text.and_then(|it| Some((it, Difference::between(&it.system, text)?)));
        let usual = match &found {
            Some((earlier, found)) => CacheCause::of_text(&earlier.system, text, found.byte),
            None if old.lines.len() != new.lines.len() => None,
            None if sorted(old.lines.iter()) == sorted(new.lines.iter()) => {
                Some(CacheCause::LinesReordered)
            }
            None => CacheCause::of_line(text[line_start..].lines().next().unwrap_or_default()),
        };
        let byte = found.as_ref().map_or(line_start, |(_, found)| found.byte);
        let mut change = if old.stable == new.stable {
            let place = Place::System(byte.max(old.stable_end.saturating_add(1)));
            let change = CacheChange::new(CacheCause::DynamicChanged, place);
            CacheChange { fix: change.fix, ..change.because(usual) }
        } else {
            // Text that is added at a breakpoint changes the cached block.
            let place = Place::System(byte.min(old.stable_end));
            CacheChange::new(CacheCause::SystemChanged, place).because(usual)
        };
        let (stripped_lines, stripped_bytes) = later_text.stripped;
        change.line = Some(line_of(text, byte) + stripped_lines);
        let Some((earlier, found)) = found else { return Some(change) };

        // Where a section was removed, the later text shows the next one, which is not to blame.
        let [was, now] = [earlier, later_text].map(|side| side.section_at(byte));
        let is_removed = earlier.has_section(&now) && !later_text.has_section(&was);
        let (name, source) = if is_removed { was } else { now };
        change.byte = Some(byte + stripped_bytes);
        change.excerpt.source = source.map(|source| printable(&source, MAX_NAME_CHARS));
        Some(change.named(name.as_deref()).quoting(&found.before, &found.after))
    }

    fn messages(self) -> Option<CacheChange> {
        let (old, new) = (&self.earlier.messages, &self.later.messages);
        let tails = [self.earlier.tail_holder, self.later.tail_holder];
        let compared = (0..old.len().min(new.len())).filter(|at| !tails.contains(&Some(*at)));
        let mut differing = compared.filter(|at| old[*at] != new[*at]);
        let (index, piece) = differing.find_map(|at| Some((at, self.changed_piece(at)?)))?;

        let is_trimmed = old[index + 1..].contains(&new[index]);
        let cause = if is_trimmed { CacheCause::HistoryTrimmed } else { CacheCause::HistoryEdited };
        let message = self.later_text.messages[index];
        let mut change =
            CacheChange::new(cause, Place::Message(index, piece)).named(message.label().as_deref());
        if let Some(earlier) = self.earlier_text {
            let [before, after] = [earlier.messages[index], message]
                .map(|side| side.pieces::<Value>().nth(piece).unwrap_or_else(|| "".into()));
            change = change.between(&before, &after);
        }
        Some(CacheChange {
            index: Some(self.later_text.index_in_body(index)),
            cause: if is_trimmed { cause } else { change.cause },
            fix: cause.fix(),
            ..change
        })
    }

    /// The first piece that differs in a message that does. `None` if the message has only grown,
    /// or, with no text at hand, has changed only past its breakpoint.
    fn changed_piece(self, index: usize) -> Option<usize> {
        let (earlier, pieces) = (self.earlier, self.later_text.messages[index].pieces::<Digest>());
        let last = earlier.messages.len() - 1;
        if let Some(text) = self.earlier_text {
            let old = Vec::from_iter(text.messages[index].pieces());
            let piece = first_difference(&old, &Vec::from_iter(pieces))?;
            return (index < last || piece < old.len()).then_some(piece);
        }
        let last_cached = if let Place::Message(at, _) = earlier.cached_to { at } else { last };
        let (count, cached) = earlier.last_cached;
        (index != last_cached || pieces.take(count).fold(0, chain) != cached).then_some(0)
    }
}

impl CacheChange {
    fn new(cause: CacheCause, place: Place) -> Self {
        Self {
            cause,
            fix: cause.fix(),
            part: place.part(),
            index: None,
            line: None,
            byte: None,
            messages_lost: 0,
            excerpt: CacheExcerpt::default(),
            place,
        }
    }

    /// With a more exact cause, if one was recognised.
    fn because(self, cause: Option<CacheCause>) -> Self {
        match cause {
            Some(cause) => Self { cause, fix: cause.fix(), ..self },
            None => self,
        }
    }

    fn named(mut self, name: Option<&str>) -> Self {
        self.excerpt.name = name.map(|name| printable(name, MAX_NAME_CHARS));
        self
    }

    fn quoting(mut self, before: &str, after: &str) -> Self {
        self.excerpt.before = printable(before, MAX_NAME_CHARS);
        self.excerpt.after = printable(after, MAX_NAME_CHARS);
        self
    }

    /// With the byte at which a tool or a piece of a message changed, and the cause that this shows.
    fn between(self, before: &Value, after: &Value) -> Self {
        let (old, new) = (text(before), text(after));
        let Some(found) = Difference::between(&old, &new) else { return self.quoting(&old, &new) };
        let cause = match before == after {
            true => Some(CacheCause::KeysReordered),
            false => CacheCause::of_text(&old, &new, found.byte),
        };
        let change = self.because(cause).quoting(&found.before, &found.after);
        Self { line: Some(found.line), byte: Some(found.byte), ..change }
    }
}

impl Reader for Value {
    fn scalar(json: Json<'_>) -> Self {
        json.to_value()
    }

    fn whole(json: Json<'_>) -> Option<Self> {
        json.is_too_large_for_tree().then(|| json.raw().into())
    }

    fn list(items: impl Iterator<Item = Self>) -> Self {
        items.collect()
    }

    fn object<'d>(fields: impl Iterator<Item = (Json<'d>, Self)>, _: bool) -> Self {
        fields.map(|(key, value)| (key.text().unwrap_or_default(), value)).collect()
    }

    fn tool(mut own: Self, key: &str, inner: Self) -> Self {
        if inner.as_object().is_some_and(|fields| !fields.is_empty()) {
            own[key] = inner;
        }
        own
    }
}

/// Puts a tool's own keys in the order of `other`'s, so that their texts part at the real change. A
/// schema's keys keep their order, since a model reads that.
fn order_like(tool: &mut Value, other: &Value) {
    let (Some(fields), Some(order)) = (tool.as_object_mut(), other.as_object()) else { return };
    let mut rest = std::mem::take(fields);
    fields.extend(order.keys().filter_map(|key| rest.swap_remove_entry(key)));
    fields.extend(rest);
    for (key, inner) in fields.iter_mut().filter(|(key, _)| !READ_IN_ORDER.contains(&key.as_str()))
    {
        order_like(inner, &other[key]);
    }
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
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
