//! Keeps messages in the `commentary` phase of Responses from the client, unless they are all
//! that the turn has. Clients find items by position, so those that stay are numbered again.

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::value::{RawValue, to_raw_value};

use super::sse::Event;

/// An object whose values stay as they were written.
type Fields = IndexMap<String, Box<RawValue>>;

#[derive(PartialEq, Eq)]
enum Role {
    Commentary,
    Reasoning,
    /// An answer or a tool call.
    Shown,
}

fn role_of(item: &RawValue) -> Role {
    #[derive(Default, Deserialize)]
    struct Item {
        r#type: Option<String>,
        phase: Option<String>,
    }
    let item: Item = serde_json::from_str(item.get()).unwrap_or_default();
    match (item.r#type.as_deref(), item.phase.as_deref()) {
        (Some("message"), Some("commentary")) => Role::Commentary,
        (Some("reasoning"), _) => Role::Reasoning,
        _ => Role::Shown,
    }
}

fn read<'a, T: Deserialize<'a>>(fields: &'a Fields, key: &str) -> Option<T> {
    serde_json::from_str(fields.get(key)?.get()).ok()
}

fn replace(fields: &mut Fields, key: &str, value: &impl serde::Serialize) {
    if let (Some(slot), Ok(value)) = (fields.get_mut(key), to_raw_value(value)) {
        *slot = value;
    }
}

/// A whole response without its commentary, or `None` if it is to stay as it is.
pub(crate) fn strip_body(body: &[u8]) -> Option<Vec<u8>> {
    let mut response: Fields = serde_json::from_slice(body).ok()?;
    let mut output: Vec<Box<RawValue>> = read(&response, "output")?;
    let has = |role: Role| output.iter().any(|item| role_of(item) == role);
    if !(has(Role::Commentary) && has(Role::Shown)) {
        return None;
    }
    output.retain(|item| role_of(item) != Role::Commentary);
    replace(&mut response, "output", &output);
    serde_json::to_vec(&response).ok()
}

#[derive(Default)]
pub(crate) struct CommentaryFilter {
    /// The upstream's index of each commentary item, and of each other item, in order.
    hidden: Vec<u64>,
    passed: Vec<u64>,
    /// Kept until something else is shown.
    held: Vec<Event>,
    has_shown: bool,
    sent: u64,
}

impl CommentaryFilter {
    /// What the client gets in place of `event`.
    pub fn filter(&mut self, event: Event) -> Vec<Event> {
        let Some(mut fields) = fields_of(&event) else {
            return vec![event];
        };
        let kind: String = read(&fields, "type").unwrap_or_default();
        let index: Option<u64> = read(&fields, "output_index");
        if let (Some(index), Some(item), "response.output_item.added") =
            (index, fields.get("item"), &*kind)
        {
            let role = role_of(item);
            self.has_shown |= role == Role::Shown;
            if role == Role::Commentary { &mut self.hidden } else { &mut self.passed }.push(index);
        }
        if self.has_shown {
            self.held.clear();
        }
        if index.is_some_and(|index| self.hidden.contains(&index)) {
            self.held.extend((!self.has_shown).then_some(event));
            return Vec::new();
        }
        let mut events = Vec::new();
        if matches!(&*kind, "response.completed" | "response.incomplete" | "response.failed")
            && !self.hidden.is_empty()
        {
            events = self.release();
            self.reorder_output(&mut fields);
        } else if self.hidden.is_empty() {
            self.sent = read(&fields, "sequence_number")
                .map_or(self.sent, |number: u64| number.saturating_add(1));
            return vec![event];
        }
        events.push(self.renumber(&event, fields));
        events
    }

    /// The commentary of a turn that showed nothing else, as its last items.
    fn release(&mut self) -> Vec<Event> {
        if !self.has_shown {
            self.passed.extend(&self.hidden);
        }
        let held = std::mem::take(&mut self.held);
        held.iter().filter_map(|event| Some(self.renumber(event, fields_of(event)?))).collect()
    }

    fn reorder_output(&self, fields: &mut Fields) {
        let Some(mut response) = read::<Fields>(fields, "response") else {
            return;
        };
        let mut output: Vec<Box<RawValue>> = read(&response, "output").unwrap_or_default();
        output.sort_by_cached_key(|item| role_of(item) == Role::Commentary);
        output.retain(|item| !self.has_shown || role_of(item) != Role::Commentary);
        replace(&mut response, "output", &output);
        replace(fields, "response", &response);
    }

    fn renumber(&mut self, event: &Event, mut fields: Fields) -> Event {
        let index: Option<u64> = read(&fields, "output_index");
        if let Some(position) = self.passed.iter().position(|passed| Some(*passed) == index) {
            replace(&mut fields, "output_index", &position);
        }
        replace(&mut fields, "sequence_number", &self.sent);
        self.sent = self.sent.saturating_add(1);
        serde_json::to_string(&fields)
            .map_or_else(|_| event.clone(), |json| Event::new(event.name().as_deref(), &json))
    }
}

fn fields_of(event: &Event) -> Option<Fields> {
    serde_json::from_str(&event.data()?).ok()
}
