//! The one writer of bodies. What to write has been decided on text, and all of it is spliced at once.

use std::sync::Arc;

use serde_json::Value;

use super::breakpoints::Mark;
use super::preface::preface_end;
use super::rules::Rules;
use super::{Block, Body, Insertion, Place, Slot, SystemEdits};
use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::text::PARAGRAPH;
use crate::wire::api::{Breakpoint, Declaration, DropRequest, Part, PartKind, Purpose, Role, Tool};
use crate::wire::document::{Draft, Fragment, Json, Splices};
use crate::wire::hint::GivenHint;
use crate::wire::models::ModelFacts;
use crate::wire::rule::GivenRules;

/// A header that holds a comma-separated list, and an item that the list must have.
pub(crate) type HeaderItem = (&'static str, &'static str);

/// What is to change in one tool.
pub(crate) struct ToolChange<'d> {
    pub tool: Declaration<'d>,
    /// Goes at the end of its description.
    pub addition: String,
    pub schema: Option<Arc<str>>,
}

/// All that is to change in a body. The default changes nothing.
#[derive(Default)]
pub(crate) struct Edits<'a, 'd> {
    pub system: Option<SystemEdits<'a>>,
    /// Whether the request is to fail sooner than reach the model without that text.
    pub is_required: bool,
    pub insertions: Vec<Insertion<'d>>,
    /// For a body that [lacks any](Body::lacks_breakpoints).
    pub adds_breakpoints: bool,
    pub sorts_tools: bool,
    pub tools: Vec<ToolChange<'d>>,
    pub hints: Vec<GivenHint<'a>>,
    /// From the plugin that wins on. Their repairs are [a step of their own](Body::repair).
    pub rules: &'a [GivenRules<'a>],
    pub purpose: Purpose,
    /// How many of the history's first messages may hold thinking that was signed behind another
    /// prefix than this request has.
    pub stale_thinking: usize,
}

/// What a body's writer has to tell.
pub(crate) struct Written {
    /// The header that the new body needs, if it needs one.
    pub header: Option<HeaderItem>,
    /// The caller's own fields that rules have changed.
    pub changed: Vec<String>,
}

impl<'d> Body<'d> {
    pub fn write(
        &self,
        splices: &mut Splices<'d>,
        edits: &Edits<'_, 'd>,
        facts: &ModelFacts,
        diagnostics: &mut Vec<Diagnostic>,
    ) -> Written {
        let mut marks = Vec::new();
        if let Some(system) = &edits.system {
            self.write_system(splices, system);
            marks.extend(self.marks_of_withheld(system));
        }
        let changing = edits.insertions.iter().find(|it| it.needs_breakpoint).map(|it| it.place);
        if edits.adds_breakpoints {
            let has_own_block = edits.system.as_ref().is_some_and(|it| !it.own_block.is_empty());
            let withheld = edits.system.as_ref().map_or(&[][..], |it| &it.withheld);
            let system = self.last_block_before(usize::MAX, withheld).filter(|_| !has_own_block);
            let system = system.filter(|it| !it.text.is_empty()).map(Block::holder);
            marks.extend(self.first_marks(system, changing));
        } else if let Some(guard) = changing.and_then(|place| self.guard(place, facts)) {
            marks.extend(guard.mark);
            guard.freed.into_iter().for_each(|it| Breakpoint::Anthropic.remove(splices, it));
        }
        self.write_insertions(splices, &edits.insertions, &mut marks);
        self.write_marks(splices, marks);
        for ToolChange { tool, addition, schema } in &edits.tools {
            if !addition.is_empty() {
                tool.add_to_description(splices, addition);
            }
            if let Some(schema) = schema {
                tool.replace_schema(splices, schema);
            }
        }
        if edits.sorts_tools {
            self.sort_tools(splices, self.fields.tools());
        }
        let mut draft = Draft::new(self.fields.json);
        let hinted = self.fill_hints(&mut draft, &edits.hints, facts, diagnostics);
        let thinking = self.fields.thinking_mode().or(hinted.thinking);
        let rules = Rules::new(self.fields, edits.purpose, &mut draft, diagnostics);
        let changed = rules.apply(edits.rules, &hinted.fields, thinking);
        // These come last, so that no rule can undo them.
        let has_text = |system: &SystemEdits<'_>| !system.applied_to("").is_empty();
        if edits.is_required
            && self.may_lose_preface()
            && edits.system.as_ref().is_some_and(has_text)
        {
            self.api.dialect().forbid_dropping(&mut draft);
        }
        let header =
            self.drop_thinking(splices, &mut draft, edits.stale_thinking, facts, diagnostics);
        draft.write(splices);
        Written { header, changed }
    }

    /// Takes from `marks` each that is on a string which has to become a list of parts.
    fn write_insertions(
        &self,
        splices: &mut Splices<'d>,
        insertions: &[Insertion<'d>],
        marks: &mut Vec<Mark<'d>>,
    ) {
        let mut sorted = Vec::from_iter(insertions);
        sorted.sort_by_key(|it| (it.place.index, it.place.slot));
        for together in sorted.chunk_by(|a, b| a.place == b.place) {
            let Place { slot, message, next, .. } = together[0].place;
            let text = Vec::from_iter(together.iter().map(|it| &*it.text)).join(PARAGRAPH);
            let content = message.content();
            let is_plain_input = message.json.is_text();
            let is_marked = marks.iter().any(|mark| mark.holder == content.json);
            let mut own_part = || {
                let mark = marks.extract_if(.., |mark| mark.holder == content.json).last();
                let part = self.api.text_part(Value::Null);
                match mark {
                    Some(mark) => part.with(mark.kind.key(), mark.value),
                    None => part,
                }
            };
            match slot {
                Slot::System if is_plain_input => {
                    let words = if is_marked {
                        Fragment::Array(vec![own_part()])
                    } else {
                        Value::Null.into()
                    };
                    let list = [(Role::User, words), (Role::System, text.into())];
                    let list = list.map(|(role, content)| self.api.message(role, content));
                    splices.embed(content.json, &Fragment::Array(list.into()));
                }
                Slot::System => {
                    self.insert_messages(splices, next, vec![self.api.message(Role::System, text)]);
                }
                // Joined to the words, so that it reads the same in a string and in one part.
                Slot::BeforeWords => match content.strings().next() {
                    Some(words) => {
                        let at = preface_end(&words.text().unwrap_or_default());
                        splices.edit_text(words, [(at..at, &*text), (at..at, PARAGRAPH)]);
                    }
                    None => {
                        let first = content.parts().next().map(|part| part.json);
                        splices.insert(content.json, first, &self.api.text_part(text));
                    }
                },
                Slot::AfterWords if is_plain_input || content.json.is("") => {
                    let end = usize::MAX..usize::MAX;
                    splices.edit_text(content.json, [(end.clone(), PARAGRAPH), (end, &*text)]);
                }
                // In a part of its own, so that a breakpoint can stand between the two.
                Slot::AfterWords if content.json.is_text() => {
                    let parts = vec![own_part(), self.api.text_part(text)];
                    splices.embed(content.json, &Fragment::Array(parts));
                }
                Slot::AfterWords => splices.insert(content.json, None, &self.api.text_part(text)),
            }
        }
    }

    /// Sorts by name. A breakpoint goes on covering the tools that it covered, so no tool crosses one.
    fn sort_tools(&self, splices: &mut Splices<'d>, list: Json<'d>) {
        // A group with no name is only how the API lists its functions.
        let entries = self.api.items(list).map(|json| Tool { api: self.api, json });
        for members in entries.filter_map(|it| it.members().filter(|_| it.name().is_none())) {
            self.sort_tools(splices, members);
        }
        let kind = Breakpoint::Anthropic;
        // What we change must not decide the order: a breakpoint, or a member's place or text.
        let nameless = |tool: &Tool<'d>| match tool.members() {
            Some(members) => {
                let mut names = Vec::from_iter(Tool::all_in(self.api, members).map(Tool::label));
                names.sort_unstable();
                names.join(" ")
            }
            None => {
                let mut value = tool.json.to_value();
                value.as_object_mut().map(|fields| fields.shift_remove(kind.key()));
                value.to_string()
            }
        };
        let mut tools: Vec<_> = list.items().map(|json| Tool { api: self.api, json }).collect();
        for run in tools.split_inclusive_mut(|tool| kind.on(tool.json).is_some()) {
            let marked = run[run.len() - 1];
            run.sort_by_cached_key(|tool| tool.name().ok_or_else(|| nameless(tool)));
            let last = run.iter().rfind(|tool| !tool.is_deferred());
            if let Some(mark) = kind.on(marked.json)
                && let Some(last) = last.filter(|last| **last != marked)
            {
                kind.remove(splices, marked.json);
                kind.set(splices, last.json, mark.into());
            }
        }
        splices.reorder(list, tools.iter().map(|tool| tool.json).collect());
    }

    /// Keeps a model that binds thinking to its prefix from refusing the blocks in the first `count`
    /// messages. The provider is asked to drop those that no longer fit. Where the request cannot
    /// ask that, they are all taken out.
    fn drop_thinking(
        &self,
        splices: &mut Splices<'d>,
        draft: &mut Draft<'d>,
        count: usize,
        facts: &ModelFacts,
        diagnostics: &mut Vec<Diagnostic>,
    ) -> Option<HeaderItem> {
        if !facts.binds_thinking() {
            return None;
        }
        self.with_thinking(count).next()?;
        let (outcome, header) = match self.api.dialect().ask_to_drop_thinking(draft) {
            DropRequest::Needless => return None,
            DropRequest::Made { header, item } => (
                format!(
                    "the provider is asked to drop those that do not fit, which needs the header `{header}: {item}`"
                ),
                Some((header, item)),
            ),
            DropRequest::Impossible => {
                self.remove_thinking(splices, count);
                ("they are taken out".into(), None)
            }
        };
        let message =
            format!("the text before earlier thinking blocks may have changed, so {outcome}");
        diagnostics.push(Diagnostic::info(Code::THINKING_DROPPED, message));
        header
    }

    fn remove_thinking(&self, splices: &mut Splices<'d>, count: usize) {
        let is_thinking = |part: &Part<'_>| part.kind() == PartKind::Thinking;
        for message in self.with_thinking(count) {
            let content = message.content();
            // Providers refuse a message with no content.
            if content.parts().all(|part| is_thinking(&part)) {
                splices.remove_item(self.conversation, message.json);
            }
            for part in content.parts().filter(is_thinking) {
                splices.remove_item(content.json, part.json);
            }
        }
    }
}
