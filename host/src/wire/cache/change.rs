//! Finds the first place where two prefixes part.

use serde_json::Value;

use super::piece::pieces;
use super::prefix::{Place, Prefix};
use super::tool::tool_value;
use super::{CacheCause, CacheChange, CacheExcerpt, RequestPart};
use crate::base::text::{Difference, printable};
use crate::wire::api::CACHE_KEY;
use crate::wire::document::Json;

const MAX_NAME_CHARS: usize = 120;
/// The parts of a tool, a setting or a block that the model reads as JSON, so in their keys' order.
const READ_IN_ORDER: [&str; 7] = [
    "/parameters",
    "/function/parameters",
    "/input_schema",
    "/input_examples",
    "/schema",
    "/json_schema/schema",
    "/input",
];

pub(crate) fn first_change(a: &Prefix<'_>, b: &Prefix<'_>) -> Option<CacheChange> {
    let setting = setting(a, b);
    let content = identity(a, b).or_else(|| lost_breakpoint(a, b)).or_else(|| tools(a, b));
    let content = content.or_else(|| system(a, b)).or_else(|| messages(a, b));
    // Another model has other settings, and is the better explanation.
    content.into_iter().chain(setting).min_by_key(|change| change.place)
}

impl CacheChange {
    pub(super) fn new(cause: CacheCause, place: Place, before: &str, after: &str) -> Self {
        let shown = |text| printable(text, MAX_NAME_CHARS);
        Self {
            cause,
            fix: cause.fix(),
            part: place.part(),
            index: None,
            line: None,
            byte: None,
            messages_lost: 0,
            excerpt: Some(CacheExcerpt {
                name: None,
                source: None,
                before: shown(before),
                after: shown(after),
            }),
            place,
        }
    }

    fn in_text(cause: CacheCause, place: Place, found: &Difference) -> Self {
        let change = Self::new(cause, place, &found.before, &found.after);
        Self { line: Some(found.line), byte: Some(found.byte), ..change }
    }

    /// A change at `byte` of a system text, with one of the `usual` causes if that was recognised.
    pub(super) fn in_system(
        usual: Option<CacheCause>,
        byte: usize,
        stable_end: usize,
        is_dynamic: bool,
        describe: impl FnOnce(CacheCause, Place) -> Self,
    ) -> Self {
        if !is_dynamic {
            // Text that is added at a breakpoint changes the cached block.
            let cause = usual.unwrap_or(CacheCause::SystemChanged);
            return describe(cause, Place::System(byte.min(stable_end)));
        }
        let place = Place::System(byte.max(stable_end.saturating_add(1)));
        let change = describe(usual.unwrap_or(CacheCause::DynamicChanged), place);
        Self { fix: CacheCause::DynamicChanged.fix(), ..change }
    }

    pub(super) fn named(mut self, name: Option<String>, source: Option<String>) -> Self {
        if let Some(excerpt) = &mut self.excerpt {
            excerpt.name = name.map(|name| printable(&name, MAX_NAME_CHARS));
            excerpt.source = source.map(|source| printable(&source, MAX_NAME_CHARS));
        }
        self
    }
}

fn identity(a: &Prefix<'_>, b: &Prefix<'_>) -> Option<CacheChange> {
    let changed = |cause, before, after| Some(CacheChange::new(cause, Place::Start, before, after));
    if a.model != b.model {
        changed(CacheCause::ModelChanged, &a.model, &b.model)
    } else if a.api != b.api {
        changed(CacheCause::ModelChanged, a.api?.as_str(), b.api?.as_str())
    } else if a.cache_key != b.cache_key {
        let [before, after] = [a, b].map(|side| side.cache_key.as_deref().unwrap_or_default());
        let change = changed(CacheCause::CacheKeyChanged, before, after)?;
        let change = change.named(Some(CACHE_KEY.into()), None);
        Some(CacheChange { part: RequestPart::Setting, ..change })
    } else {
        None
    }
}

fn lost_breakpoint(a: &Prefix<'_>, b: &Prefix<'_>) -> Option<CacheChange> {
    (b.lacks_breakpoint() && !a.lacks_breakpoint()).then(|| {
        let name = b.breakpoint_key();
        let change =
            CacheChange::new(CacheCause::NoBreakpoint, Place::Start, "a breakpoint", "none");
        CacheChange { part: RequestPart::Setting, ..change.named(Some(name.into()), None) }
    })
}

fn setting(a: &Prefix<'_>, b: &Prefix<'_>) -> Option<CacheChange> {
    let changed = a.settings.iter().zip(&b.settings).filter(|(a, b)| !reads_alike(&a.1, &b.1));
    let ((name, before, place), (_, after, _)) = changed.min_by_key(|(a, _)| a.2)?;
    let cause =
        if before == after { CacheCause::KeysReordered } else { CacheCause::SettingChanged };
    let shown = |value: &Value| if value.is_null() { "the default".into() } else { text(value) };
    let (mut before, mut after) = (shown(before), shown(after));
    if before.len().max(after.len()) > MAX_NAME_CHARS
        && let Some(found) = Difference::between(&before, &after)
    {
        (before, after) = (found.before, found.after);
    }
    let change = CacheChange::new(cause, *place, &before, &after);
    Some(CacheChange { part: RequestPart::Setting, ..change.named(Some(name.clone()), None) })
}

fn tools(a: &Prefix<'_>, b: &Prefix<'_>) -> Option<CacheChange> {
    let plain = |tool: &Json<'_>| tool_value(*tool);
    let differs =
        |(a, b): (&Json<'_>, &Json<'_>)| a.raw() != b.raw() && !reads_alike(&plain(a), &plain(b));
    let index = a.tools.iter().zip(&b.tools).position(differs);
    let index =
        index.or((a.tools.len() != b.tools.len()).then(|| a.tools.len().min(b.tools.len())))?;
    let place = Place::Tool(index);

    let [mut names_a, mut names_b] =
        [a, b].map(|side| Vec::from_iter(side.tools.iter().map(|tool| side.tool_name(*tool))));
    let [was, now] = [&names_a, &names_b].map(|names| names.get(index).cloned());
    let change = if was == now {
        let (mut old, new) = (plain(&a.tools[index]), plain(&b.tools[index]));
        order_like(&mut old, &new);
        let (old_text, new_text) = (old.to_string(), new.to_string());
        let found = Difference::between(&old_text, &new_text)?;
        let cause = if old == new {
            CacheCause::KeysReordered
        } else {
            CacheCause::of_text(&old_text, &new_text, found.byte)
                .unwrap_or(CacheCause::ToolsChanged)
        };
        CacheChange::in_text(cause, place, &found).named(now, None)
    } else {
        names_a.sort_unstable();
        names_b.sort_unstable();
        let cause =
            if names_a == names_b { CacheCause::ToolsReordered } else { CacheCause::ToolsChanged };
        let is_gone = |name: &String| names_b.binary_search(name).is_err();
        let name = was.clone().filter(is_gone).or(now.clone());
        CacheChange::new(cause, place, &was.unwrap_or_default(), &now.unwrap_or_default())
            .named(name, None)
    };
    Some(CacheChange { index: Some(index), ..change })
}

fn system(a: &Prefix<'_>, b: &Prefix<'_>) -> Option<CacheChange> {
    let found = Difference::between(&a.system, &b.system)?;
    let byte = found.byte;
    let is_dynamic = a.stable_end == b.stable_end
        && byte >= a.stable_end
        && a.stable_end < a.system.len().max(b.system.len());
    let usual = CacheCause::of_text(&a.system, &b.system, byte);
    let change = CacheChange::in_system(usual, byte, a.stable_end, is_dynamic, |cause, place| {
        CacheChange::in_text(cause, place, &found)
    });
    // Where a section was removed, the later text shows the next one, which is not to blame.
    let [was, now] = [a, b].map(|side| side.section_at(byte));
    let (name, source) = if a.has_section(&now) && !b.has_section(&was) { was } else { now };
    let (line, byte) = (Some(found.line + b.stripped.0), Some(byte + b.stripped.1));
    Some(CacheChange { line, byte, ..change.named(name, source) })
}

fn messages(a: &Prefix<'_>, b: &Prefix<'_>) -> Option<CacheChange> {
    let values = |message: &Json<'_>| -> Vec<Value> {
        pieces(*message).into_iter().map(|piece| piece.value).collect()
    };
    let pairs = a.messages.iter().zip(&b.messages).enumerate();
    let mut respelt = pairs.filter(|(_, (a, b))| a.raw() != b.raw());
    let (index, piece, old, new) = respelt.find_map(|(index, (old, new))| {
        let (old, new) = (values(old), values(new));
        let piece = old.iter().zip(&new).take_while(|(old, new)| reads_alike(old, new)).count();
        let may_grow = index + 1 == a.messages.len();
        let is_kept = piece == old.len() && (may_grow || piece == new.len());
        (!is_kept).then_some((index, piece, old, new))
    })?;
    let [before, after] = [&old, &new].map(|side| side.get(piece).map(text).unwrap_or_default());
    let found = Difference::between(&before, &after);
    let cause = if old.get(piece) == new.get(piece) {
        CacheCause::KeysReordered
    } else if a.messages[index + 1..].iter().any(|later| values(later) == new) {
        CacheCause::HistoryTrimmed
    } else {
        let usual = found.as_ref().and_then(|at| CacheCause::of_text(&before, &after, at.byte));
        usual.unwrap_or(CacheCause::HistoryEdited)
    };
    let place = Place::Message(index, piece);
    let change = match &found {
        Some(found) => CacheChange::in_text(cause, place, found),
        None => CacheChange::new(cause, place, &before, &after),
    };
    let role = new[0]["role"].as_str().or(new[0]["type"].as_str()).map(String::from);
    let fix = if cause == CacheCause::HistoryTrimmed { cause } else { CacheCause::HistoryEdited };
    let index = Some(b.index_in_body(index));
    Some(CacheChange { index, fix: fix.fix(), ..change.named(role, None) })
}

fn reads_alike(a: &Value, b: &Value) -> bool {
    let written = |value: &Value, path: &str| value.pointer(path).map(Value::to_string);
    a == b && READ_IN_ORDER.iter().all(|path| written(a, path) == written(b, path))
}

/// Puts a tool's own keys in the order of `other`'s, so that their texts part at the real change.
fn order_like(tool: &mut Value, other: &Value) {
    if let (Some(fields), Some(order)) = (tool.as_object_mut(), other.as_object()) {
        let mut rest = std::mem::take(fields);
        fields.extend(order.keys().filter_map(|key| rest.swap_remove_entry(key)));
        fields.extend(rest);
        if let Some(function) = fields.get_mut("function") {
            order_like(function, &other["function"]);
        }
    }
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}
