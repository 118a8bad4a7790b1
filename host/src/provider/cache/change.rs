//! Finds the first place where two prefixes part.

use serde_json::Value;

use super::prefix::{Place, Prefix, pieces, take_marks};
use super::{CacheCause, CacheChange, CacheExcerpt, RequestPart};
use crate::provider::api::{Api, CACHE_KEY, tool_name};
use crate::provider::json::Node;
use crate::text::{Difference, printable};

const LONGEST_NAME: usize = 120;

pub(super) fn first_change(a: &Prefix<'_>, b: &Prefix<'_>) -> Option<CacheChange> {
    let setting = setting(a, b);
    let content = identity(a, b).or_else(|| tools(a, b)).or_else(|| system(a, b));
    let content = content.or_else(|| messages(a, b));
    // Another model has other settings, and is the better explanation.
    content.into_iter().chain(setting).min_by_key(|change| change.place)
}

impl CacheChange {
    fn new(cause: CacheCause, place: Place, before: &str, after: &str) -> Self {
        let shown = |text| printable(text, LONGEST_NAME);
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

    fn named(mut self, name: Option<String>, source: Option<String>) -> Self {
        if let Some(excerpt) = &mut self.excerpt {
            excerpt.name = name.map(|name| printable(&name, LONGEST_NAME));
            excerpt.source = source.map(|source| printable(&source, LONGEST_NAME));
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

fn setting(a: &Prefix<'_>, b: &Prefix<'_>) -> Option<CacheChange> {
    let ((name, before, place), (_, after, _)) =
        a.settings.iter().zip(&b.settings).find(|(a, b)| a != b)?;
    let change = CacheChange::new(CacheCause::SettingChanged, *place, &text(before), &text(after));
    Some(CacheChange { part: RequestPart::Setting, ..change.named(Some(name.clone()), None) })
}

fn tools(a: &Prefix<'_>, b: &Prefix<'_>) -> Option<CacheChange> {
    let plain = |tool: &Node<'_>| {
        let mut value = tool.value();
        take_marks(&mut value);
        value
    };
    // As text, since the model reads a schema's keys in their order.
    let written = |tool: &Node<'_>| plain(tool).to_string();
    let differs = |(a, b): (&Node<'_>, &Node<'_>)| a.json() != b.json() && written(a) != written(b);
    let index = a.tools.iter().zip(&b.tools).position(differs);
    let index =
        index.or((a.tools.len() != b.tools.len()).then(|| a.tools.len().min(b.tools.len())))?;
    let place = Place::Tool(index);

    let [mut names_a, mut names_b] = [a, b].map(|side| {
        let name = |tool| tool_name(side.api.unwrap_or(Api::Chat), tool);
        let names = side.tools.iter().map(|tool| name(tool).or_else(|| tool.text_at(&["type"])));
        names.map(Option::unwrap_or_default).collect::<Vec<_>>()
    });
    let [was, now] = [&names_a, &names_b].map(|names| names.get(index).cloned());
    let change = if was == now {
        let (old, new) = (plain(&a.tools[index]), plain(&b.tools[index]));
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
    let other = if is_dynamic { CacheCause::DynamicChanged } else { CacheCause::SystemChanged };
    let cause = CacheCause::of_text(&a.system, &b.system, byte).unwrap_or(other);
    // Text that is added at a breakpoint changes the cached block, unless it is a new one.
    let place =
        Place::System(if is_dynamic { byte.max(a.stable_end + 1) } else { byte.min(a.stable_end) });
    // Where a section was removed, the later text shows the next one, which is not to blame.
    let [was, now] = [a, b].map(|side| side.section_at(byte));
    let (name, source) = if a.has_section(&now) && !b.has_section(&was) { was } else { now };
    let change = CacheChange::in_text(cause, place, &found).named(name, source);
    Some(CacheChange { fix: if is_dynamic { other.fix() } else { cause.fix() }, ..change })
}

fn messages(a: &Prefix<'_>, b: &Prefix<'_>) -> Option<CacheChange> {
    let values = |message: &Node<'_>| -> Vec<Value> {
        pieces(message).into_iter().map(|piece| piece.value).collect()
    };
    let pairs = a.messages.iter().zip(&b.messages).enumerate();
    let mut respelt = pairs.filter(|(_, (a, b))| a.json() != b.json());
    let (index, old, new) = respelt.find_map(|(index, (old, new))| {
        let (old, new) = (values(old), values(new));
        let has_grown = index + 1 == a.messages.len() && new.starts_with(&old);
        (old != new && !has_grown).then_some((index, old, new))
    })?;
    let piece = old.iter().zip(&new).take_while(|(old, new)| old == new).count();
    let [before, after] = [&old, &new].map(|side| side.get(piece).map(text).unwrap_or_default());
    let found = Difference::between(&before, &after);
    let cause = if a.messages[index + 1..].iter().any(|later| values(later) == new) {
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
    let index = Some(b.first_message + index);
    Some(CacheChange { index, fix: fix.fix(), ..change.named(role, None) })
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}
