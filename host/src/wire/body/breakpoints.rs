//! The cache breakpoints that we give a body, and how many there may be.

use serde_json::Value;

use super::Body;
use super::place::{Place, Slot};
use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::text::counted;
use crate::wire::api::{Breakpoint, Caching, Message, Role};
use crate::wire::document::{Fragment, Json, Splices};
use crate::wire::models::ModelFacts;

/// The most that Anthropic takes in one request.
const MAX_BREAKPOINTS: usize = 4;
const KIND: Breakpoint = Breakpoint::Anthropic;

/// A breakpoint to write.
pub(super) struct Mark<'d> {
    /// A part, or a string that is to become one.
    pub holder: Json<'d>,
    pub kind: Breakpoint,
    pub value: Fragment<'d>,
}

/// What it takes for the cache to end before a text that will change.
#[derive(Default)]
pub(super) struct Guard<'d> {
    pub mark: Option<Mark<'d>>,
    /// The holders whose breakpoints give way to it, since they would only add that text.
    pub freed: Vec<Json<'d>>,
}

impl<'d> Mark<'d> {
    /// `None` if `holder` has a breakpoint.
    pub fn on(holder: Json<'d>, kind: Breakpoint, value: Fragment<'d>) -> Option<Self> {
        (!Breakpoint::any_on(holder)).then_some(Self { holder, kind, value })
    }
}

impl<'d> Body<'d> {
    /// Whether the history before `place` can be cached apart from a text there.
    pub fn can_cache_before(&self, place: Place<'d>, facts: &ModelFacts) -> bool {
        self.guard(place, facts).is_some()
    }

    /// `None` if it takes one more breakpoint than the request may have.
    pub(super) fn guard(&self, place: Place<'d>, facts: &ModelFacts) -> Option<Guard<'d>> {
        let Some(holder) = self.markable_before(place) else { return Some(Guard::default()) };
        let later = self.history().skip_while(|message| Some(*message) != place.first_behind());
        let mut later = Vec::from_iter(later.flat_map(|message| KIND.holders_in(message.json)));
        let around = (place.slot == Slot::AfterWords).then_some(place.message.json);
        let whole = around.into_iter().chain([self.fields.json]);
        later.extend(whole.filter(|holder| KIND.on(*holder).is_some()));

        let Some(value) = later.first().and_then(|holder| KIND.on(*holder)) else {
            let kind = Some(Breakpoint::OpenAi).filter(|_| facts.takes_breakpoints(self.api));
            let mark = kind.and_then(|kind| Mark::on(holder, kind, kind.mark()));
            return Some(Guard { mark, freed: Vec::new() });
        };
        let mark = Mark::on(holder, KIND, value.into());
        if place.is_last {
            return Some(Guard { mark, freed: later });
        }
        let has_room = mark.is_none() || self.count_breakpoints() < MAX_BREAKPOINTS;
        has_room.then_some(Guard { mark, freed: Vec::new() })
    }

    /// Whether it is a conversation with Claude, under way, of which nothing would be cached.
    pub fn lacks_breakpoints(&self, facts: &ModelFacts) -> bool {
        facts.is_claude()
            && self.api.layout().caching == Caching::Explicit
            && self.history().any(|message| message.role() == Role::Assistant)
            && self.count_breakpoints() == 0
    }

    /// For a body that [lacks any](Self::lacks_breakpoints): after the `system` block, before the
    /// text at `changing`, and at the end.
    pub(super) fn first_marks(
        &self,
        system: Option<Json<'d>>,
        changing: Option<Place<'d>>,
    ) -> impl Iterator<Item = Mark<'d>> {
        let end = self.last_markable(None).filter(|_| changing.is_none_or(|place| !place.is_last));
        let before = changing.and_then(|place| self.markable_before(place));
        let holders = [system, before, end].into_iter().flatten();
        holders.filter_map(|holder| Mark::on(holder, KIND, KIND.mark()))
    }

    /// After all other edits to the strings that they are on.
    pub(super) fn write_marks(&self, splices: &mut Splices<'d>, mut marks: Vec<Mark<'d>>) {
        marks.dedup_by_key(|mark| mark.holder);
        for Mark { holder, kind, value } in marks {
            if !holder.is_text() {
                kind.set(splices, holder, value);
            } else if holder != self.conversation {
                let part = self.api.text_part(Value::Null).with(kind.key(), value);
                splices.embed(holder, &Fragment::Array(vec![part]));
            }
        }
    }

    fn count_breakpoints(&self) -> usize {
        let system = self.system_field.map(|content| content.json);
        let lists = [self.fields.tools(), self.conversation].into_iter().chain(system);
        let automatic = usize::from(KIND.on(self.fields.json).is_some());
        lists.map(|list| marked_in(list).len()).sum::<usize>() + automatic
    }

    fn markable_before(&self, place: Place<'d>) -> Option<Json<'d>> {
        match self.plain_input() {
            Some(input) => {
                (place.slot == Slot::System && has_text(input.json)).then_some(input.json)
            }
            None => self.last_markable(place.first_behind()),
        }
    }

    /// The last part, or whole string, before the message `before` that can take a breakpoint.
    fn last_markable(&self, before: Option<Message<'d>>) -> Option<Json<'d>> {
        let count = self.history().take_while(|message| Some(*message) != before).count();
        let earlier = self.history().take(count).rev().filter(|it| !self.is_moving(*it));
        earlier.filter_map(Message::markable_content).find_map(|content| {
            let part = content.parts().filter(|part| part.takes_breakpoint()).last();
            part.map(|part| part.json).or(has_text(content.json).then_some(content.json))
        })
    }

    /// Has the history cached too, unless the caller has seen to that.
    pub fn cache_history(&self, splices: &mut Splices<'d>) {
        let root = self.fields.json;
        let is_seen_to =
            root.get(KIND.key()).is_present() || !marked_in(self.conversation).is_empty();
        if self.history().next().is_some() && !is_seen_to {
            KIND.set(splices, root, KIND.mark());
        }
    }

    /// Puts a breakpoint on the first system block, and makes room for it.
    pub fn cache_stable_half(&self, splices: &mut Splices<'d>) -> Option<Diagnostic> {
        let automatic = KIND.on(self.fields.json).map(|_| self.fields.json);
        let marked = [self.fields.tools(), self.conversation].map(marked_in).concat();
        let room = MAX_BREAKPOINTS - 1 - usize::from(automatic.is_some());
        let (dropped, kept) = marked.split_at(marked.len().saturating_sub(room));
        dropped.iter().for_each(|holder| KIND.remove(splices, *holder));

        let mark = Breakpoint::mark_before(kept.iter().copied().chain(automatic));
        KIND.set(splices, self.system_field?.parts().next()?.json, mark);
        (!dropped.is_empty()).then(|| {
            let dropped = counted(dropped.len(), "cache breakpoint");
            let message = format!("left out the earliest {dropped}, to stay within four");
            Diagnostic::warning(Code::BREAKPOINT_DROPPED, message)
        })
    }
}

/// Each tool, message or part in `list` that has a breakpoint, in prefix order.
fn marked_in(list: Json<'_>) -> Vec<Json<'_>> {
    list.items().flat_map(|item| KIND.holders_in(item)).collect()
}

fn has_text(string: Json<'_>) -> bool {
    string.is_text() && !string.is("")
}
