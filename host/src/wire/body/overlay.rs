//! Writes a merged prompt into the body whose system text it was merged from.

use std::ops::Range;

use super::system::Block;
use super::tail::tail_text;
use super::{Body, Placement};
use crate::base::diagnostic::{Code, Diagnostic, Error, Result};
use crate::base::text::PARAGRAPH;
use crate::wire::api::{Api, BREAKPOINT_KEYS, Purpose, message};
use crate::wire::document::{Fragment, Json, Splices};
use crate::wire::hint::GivenHint;
use crate::wire::models::ModelFacts;
use crate::wire::system_text::SystemText;

/// What a render changes in a body.
pub(crate) struct Overlay<'a> {
    /// To the body's [`Body::system_text`], in its order. None spans two blocks.
    pub edits: Vec<(Range<usize>, &'a str)>,
    /// In place of edits, where every block of the caller's is fixed.
    pub own_block: &'a str,
    /// Where the caller's stable half ends in its system text.
    pub stable_end: usize,
    /// The caller's own text below the boundary, then the plugins' suffixes.
    pub dynamic: &'a str,
    /// The end of `dynamic` that plugins wrote.
    pub suffixes: &'a str,
    pub hints: Vec<GivenHint<'a>>,
}

impl Overlay<'_> {
    /// Without the hints that the endpoint for `purpose` would refuse.
    pub fn for_endpoint(mut self, api: Api, purpose: Purpose) -> Self {
        self.hints.retain(|hint| api.requests().takes_hint(hint.key, purpose));
        self
    }
}

impl<'d> Body<'d> {
    /// The system field, then the leading system and developer messages.
    pub fn system_text(&self) -> Result<SystemText> {
        let mut contents = self.system_contents();
        let is_empty_list = |content: Json<'_>| content.is_array() && content.items().count() == 0;
        // With no block to merge into, our text would take the place of whatever is there.
        if self.blocks.is_empty() && !contents.all(is_empty_list) {
            let message = "the system content is neither text nor parts with text";
            return Err(Error::new(Code::INVALID_BODY, message));
        }
        let blocks = self.blocks.iter().map(|it| (&*it.text, it.has_breakpoint));
        let mut system = SystemText::from_blocks(blocks);
        let closing = self.closing(true);
        let end = self.history().rposition(|it| Some(it) == closing).unwrap_or(usize::MAX);
        let last = self.history().take(end).next_back();
        system.tail = last.and_then(tail_text).unwrap_or_default();
        Ok(system)
    }

    /// Merges the system text, places the dynamic half, sorts the tools and fills in the hints.
    pub fn overlay(
        &self,
        splices: &mut Splices<'d>,
        overlay: &Overlay<'_>,
        placement: Placement,
        facts: &ModelFacts,
    ) -> Vec<Diagnostic> {
        let closing = self.closing(true);
        let has_history = self.history().next() != closing || self.conversation().is_text();
        // A provider that stores the history would show each old tail on every later turn.
        let takes_tail = has_history && !self.api.requests().keeps_messages(self.root);
        let mut diagnostics = Vec::new();
        if !self.takes_system_text() {
            return self.fill_hints(splices, &overlay.hints, facts);
        } else if placement == Placement::Tail && takes_tail {
            let is_moved = !overlay.dynamic.trim().is_empty();
            let kept = if is_moved { overlay.stable_end } else { usize::MAX };
            self.write_system(splices, overlay, kept, "");
            diagnostics.extend(self.place_tail(splices, overlay.dynamic, closing, facts));
        } else {
            self.write_system(splices, overlay, usize::MAX, overlay.suffixes);
        }
        self.sort_tools(splices);
        diagnostics.extend(self.fill_hints(splices, &overlay.hints, facts));
        diagnostics
    }

    /// Makes the edits, takes out the caller's text from `kept` on, and adds `suffixes`.
    fn write_system(
        &self,
        splices: &mut Splices<'d>,
        overlay: &Overlay<'_>,
        kept: usize,
        suffixes: &str,
    ) {
        let Some(last) = self.blocks.last() else {
            let stable: String = overlay.edits.iter().map(|(_, text)| *text).collect();
            return self.add_system(splices, &stable, suffixes.trim_start());
        };
        if !overlay.own_block.is_empty() {
            return self.add_own_block(splices, last, overlay.own_block, suffixes);
        }
        let is_appended = !suffixes.is_empty() && last.part.is_none() && !last.has_breakpoint;
        let (mut start, mut emptied) = (0, Vec::new());
        for block in &self.blocks {
            let end = block.text.len().min(kept.saturating_sub(start));
            let own =
                overlay.edits.iter().filter(|(at, _)| (start..=start + end).contains(&at.start));
            let mut edits: Vec<_> =
                own.map(|(at, text)| (at.start - start..at.end - start, *text)).collect();
            start += block.text.len() + PARAGRAPH.len();

            if end < block.text.len() {
                if edits.is_empty() && block.text[..end].trim().is_empty() {
                    emptied.push(block);
                    continue;
                }
                edits.push((end..usize::MAX, ""));
            }
            if is_appended && std::ptr::eq(block, last) {
                // After the caller's own dynamic half, a suffix brings its own blank line.
                let is_first = suffixes.len() == overlay.dynamic.len();
                let has_text = !(block.text.is_empty() && edits.is_empty());
                let gap = if is_first && has_text { PARAGRAPH } else { "" };
                edits.extend([gap, suffixes].map(|text| (usize::MAX..usize::MAX, text)));
            }
            let string = block.part.map_or_else(|| self.content_of(block), |part| part.get("text"));
            splices.edit_text(string, edits);
        }
        for together in emptied.chunk_by(|a, b| a.message == b.message) {
            self.remove_blocks(splices, together);
        }
        if !suffixes.is_empty() && !is_appended {
            self.add_after(splices, last, suffixes.trim_start());
        }
    }

    /// Adds `ours` and `suffixes` after `last`, which is fixed, as all the blocks before it are.
    fn add_own_block(
        &self,
        splices: &mut Splices<'d>,
        last: &Block<'d>,
        ours: &str,
        suffixes: &str,
    ) {
        let content = self.content_of(last);
        let texts: Vec<&str> = [ours, suffixes].into_iter().filter(|it| !it.is_empty()).collect();
        let (parts, joined) =
            (texts.iter().map(|it| self.api.text_part(*it)), texts.join(PARAGRAPH));
        match last.message {
            _ if last.part.is_some() => parts.for_each(|part| splices.insert(content, None, &part)),
            None if self.api == Api::Anthropic => {
                let all = [self.api.text_part(content)].into_iter().chain(parts);
                splices.replace(content, Fragment::Array(all.collect()));
            }
            Some(own) if self.blocks.len() > 1 => {
                let role = own.get("role").text().unwrap_or_default();
                self.insert_messages(splices, self.history().next(), vec![message(&role, joined)]);
            }
            // Many chat templates refuse a second system message.
            _ => splices
                .edit_text(content, [PARAGRAPH, &joined].map(|it| (usize::MAX..usize::MAX, it))),
        }
    }

    pub(super) fn content_of(&self, block: &Block<'d>) -> Json<'d> {
        let content = block.message.map(|message| message.get("content"));
        content.or(self.system_field).expect("a block is in a message or in the system field")
    }

    /// Providers refuse empty text, so a message or a field that held only `blocks` goes with them.
    fn remove_blocks(&self, splices: &mut Splices<'d>, blocks: &[&Block<'d>]) {
        let content = self.content_of(blocks[0]);
        if content.items().count() > blocks.len() {
            let parts = blocks.iter().filter_map(|block| block.part);
            parts.for_each(|part| splices.remove_item(content, part));
        } else if let Some(message) = blocks[0].message {
            splices.remove_item(self.conversation(), message);
        } else if let Some(key) = self.api.layout().system {
            splices.remove_field(self.root, key);
        }
    }

    fn add_after(&self, splices: &mut Splices<'d>, block: &Block<'d>, text: &str) {
        let content = self.content_of(block);
        if block.message.is_none() && content.is_text() {
            return splices
                .edit_text(content, [PARAGRAPH, text].map(|it| (usize::MAX..usize::MAX, it)));
        }
        // A breakpoint on a whole message, this one or an empty one after it, would cover the new
        // part too, so it moves to the block. Many chat templates refuse a second system message.
        let from_here = self.leading().skip_while(|it| block.message.is_some_and(|own| own != *it));
        let mut own = Fragment::object([("type", self.api.layout().text_part.into())]);
        for (holder, key) in from_here.flat_map(|it| BREAKPOINT_KEYS.map(|key| (it, key))) {
            let Some(mark) = holder.get(key).if_set() else { continue };
            splices.remove_field(holder, key);
            match block.part {
                Some(part) if part.get(key).is_set() => {}
                Some(part) => splices.set(part, key, mark),
                None => own = own.with(key, mark),
            }
        }
        match block.part {
            Some(_) => splices.insert(content, None, &self.api.text_part(text)),
            None => splices.text_into_parts(content, &own, &self.api.text_part(text)),
        }
    }

    /// For a body that came with no system text.
    fn add_system(&self, splices: &mut Splices<'d>, stable: &str, suffixes: &str) {
        let halves: Vec<&str> =
            [stable, suffixes].into_iter().filter(|it| !it.is_empty()).collect();
        let text = halves.join(PARAGRAPH);
        match (self.api.layout().system, self.leading().next()) {
            _ if text.is_empty() => {}
            (Some(key), _) => splices.set(self.root, key, text),
            (None, Some(empty)) => splices.set(empty, "content", text),
            (None, None) => {
                self.insert_messages(splices, self.history().next(), vec![message("system", text)]);
            }
        }
    }
}
