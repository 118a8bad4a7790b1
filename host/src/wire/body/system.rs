//! The caller's system text: the blocks that a body keeps it in, and how ours is written into them.

use std::borrow::Cow;
use std::ops::Range;

use serde_json::Value;

use super::Body;
use super::breakpoints::Mark;
use crate::base::diagnostic::{Code, Error, Result};
use crate::base::text::PARAGRAPH;
use crate::wire::api::{Breakpoint, Content, Message, Part, Role};
use crate::wire::document::{Fragment, Json, Splices};
use crate::wire::system_text::SystemText;

/// The place of an edit that adds to the end of a string.
const END: Range<usize> = usize::MAX..usize::MAX;

/// One string of system text, and where the body keeps it.
pub(crate) struct Block<'d> {
    pub text: Cow<'d, str>,
    pub has_breakpoint: bool,
    /// `None` for the API's system field.
    pub message: Option<Message<'d>>,
    pub content: Content<'d>,
    /// `None` if the content is a plain string.
    pub part: Option<Part<'d>>,
}

impl<'d> Block<'d> {
    fn all_in(content: Content<'d>, message: Option<Message<'d>>) -> impl Iterator<Item = Self> {
        [None].into_iter().chain(content.parts().map(Some)).filter_map(move |part| {
            Some(Self {
                text: part.map_or(content.json, Part::string).text()?,
                has_breakpoint: part.is_some_and(|part| Breakpoint::any_on(part.json)),
                message,
                content,
                part,
            })
        })
    }

    pub fn string(&self) -> Json<'d> {
        self.part.map_or(self.content.json, Part::string)
    }

    /// Its part, or else its string.
    pub(super) fn holder(&self) -> Json<'d> {
        self.part.map_or(self.content.json, |part| part.json)
    }
}

/// What a merge changes in a body's [system text](Body::system_text).
#[derive(Default)]
pub(crate) struct SystemEdits<'a> {
    /// In the text's order. None spans two blocks.
    pub edits: Vec<(Range<usize>, &'a str)>,
    /// Our text in place of edits, where every block of the caller's is fixed.
    pub own_block: &'a str,
    /// The caller's text from this byte on is taken out, since it goes in a tail.
    pub moved_from: Option<usize>,
    /// The numbers of the blocks that are taken out, since all of their text is in updates. In order.
    pub withheld: Vec<usize>,
    /// The plugins' suffixes. Where they follow text below the caller's boundary, they start with
    /// the line ends that set them apart.
    pub suffixes: &'a str,
    pub follows_dynamic_text: bool,
}

impl SystemEdits<'_> {
    /// The new system text, for one that is a single string.
    pub(super) fn applied_to(&self, text: &str) -> String {
        let mut merged = text.to_owned();
        merged.truncate(self.moved_from.unwrap_or(usize::MAX));
        for (range, text) in self.edits.iter().rev() {
            merged.replace_range(range.start.min(merged.len())..range.end.min(merged.len()), text);
        }
        let pieces = [&*merged, self.own_block, self.suffixes.trim_start()];
        Vec::from_iter(pieces.into_iter().filter(|it| !it.is_empty())).join(PARAGRAPH)
    }
}

impl<'d> Body<'d> {
    pub fn blocks(&self) -> &[Block<'d>] {
        &self.blocks
    }

    /// The system field, then the content of each leading system message.
    pub(super) fn system_contents(&self) -> impl Iterator<Item = Content<'d>> {
        let messages = self.leading().map(Message::content).filter(|it| it.json.is_set());
        self.system_field.into_iter().chain(messages)
    }

    pub(super) fn read_blocks(&self) -> Vec<Block<'d>> {
        let field = self.system_field.into_iter();
        let mut blocks: Vec<_> = field.flat_map(|content| Block::all_in(content, None)).collect();
        for message in self.leading() {
            blocks.extend(Block::all_in(message.content(), Some(message)));
            if let Some(last) = blocks.last_mut() {
                last.has_breakpoint |= Breakpoint::any_on(message.json);
            }
        }
        blocks
    }

    /// The system field, then the leading system and developer messages, or else a preface.
    pub fn system_text(&self) -> Result<SystemText> {
        let is_empty_list = |it: Content<'_>| it.json.is_array() && it.parts().next().is_none();
        // With no block to merge into, our text would take the place of whatever is there.
        if self.blocks.is_empty() && !self.system_contents().all(is_empty_list) {
            let message = "the system content is neither text nor parts with text";
            return Err(Error::new(Code::INVALID_BODY, message));
        }
        let blocks = self.blocks.iter().map(|it| (&*it.text, it.has_breakpoint));
        let preface = self.earlier_preface();
        let mut system =
            SystemText::from_blocks(blocks.chain(preface.as_deref().map(|it| (it, false))));
        system.tail = self.earlier_tail().unwrap_or_default();
        Ok(system)
    }

    /// The last of the first `count` blocks that stays.
    pub(super) fn last_block_before(&self, count: usize, withheld: &[usize]) -> Option<&Block<'d>> {
        let mut earlier = self.blocks.iter().enumerate().take(count);
        earlier.rfind(|(number, _)| withheld.binary_search(number).is_err()).map(|it| it.1)
    }

    /// The breakpoint of a block that is taken out goes to the one before it.
    pub(super) fn marks_of_withheld(&self, system: &SystemEdits<'_>) -> Vec<Mark<'d>> {
        let marked = system.withheld.iter().filter(|number| self.blocks[**number].has_breakpoint);
        let moved = marked.filter_map(|number| {
            let block = &self.blocks[*number];
            let holders = [block.holder()].into_iter().chain(block.message.map(|it| it.json));
            let (kind, value) = holders
                .flat_map(|holder| Breakpoint::ALL.map(|kind| (kind, holder)))
                .find_map(|(kind, holder)| Some((kind, kind.on(holder)?)))?;
            let earlier = self.last_block_before(*number, &system.withheld)?;
            let takes_parts = earlier.message.is_some() || self.api.layout().takes_system_parts;
            Mark::on(earlier.holder(), kind, value.into())
                .filter(|_| takes_parts && !earlier.has_breakpoint)
        });
        moved.collect()
    }

    pub(super) fn write_system(&self, splices: &mut Splices<'d>, system: &SystemEdits<'_>) {
        if self.takes_preface() {
            let earlier = self.earlier_preface().unwrap_or_default();
            let merged = system.applied_to(&earlier);
            if merged != earlier {
                self.write_preface(splices, &merged);
            }
            return;
        }
        let suffixes = system.suffixes;
        let Some(last) = self.last_block_before(usize::MAX, &system.withheld) else {
            let stable: String = system.edits.iter().map(|(_, text)| *text).collect();
            return self.add_system(splices, &stable, suffixes.trim_start());
        };
        if !system.own_block.is_empty() {
            return self.add_own_block(splices, last, system.own_block, suffixes);
        }
        let is_appended = !suffixes.is_empty() && last.part.is_none() && !last.has_breakpoint;
        let kept = system.moved_from.unwrap_or(usize::MAX);
        let (mut start, mut emptied) = (0, Vec::new());
        let mut all_edits = system.edits.iter().peekable();
        for (number, block) in self.blocks.iter().enumerate() {
            let end = block.text.len().min(kept.saturating_sub(start));
            let own = std::iter::from_fn(|| {
                all_edits.next_if(|(at, _)| at.start <= start + block.text.len())
            });
            let own = own.filter(|(at, _)| (start..=start + end).contains(&at.start));
            let mut edits: Vec<_> =
                own.map(|(at, text)| (at.start - start..at.end - start, *text)).collect();
            start += block.text.len() + PARAGRAPH.len();

            if system.withheld.binary_search(&number).is_ok() {
                emptied.push(block);
                continue;
            } else if end < block.text.len() {
                if edits.is_empty() && block.text[..end].trim().is_empty() {
                    emptied.push(block);
                    continue;
                }
                edits.push((end..usize::MAX, ""));
            }
            if is_appended && std::ptr::eq(block, last) {
                let has_text = !(block.text.is_empty() && edits.is_empty());
                let gap = if has_text && !system.follows_dynamic_text { PARAGRAPH } else { "" };
                edits.extend([(END, gap), (END, suffixes)]);
            }
            splices.edit_text(block.string(), edits);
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
        let content = last.content.json;
        let texts: Vec<&str> = [ours, suffixes].into_iter().filter(|it| !it.is_empty()).collect();
        let parts = texts.iter().map(|text| self.api.text_part(*text));
        let joined = texts.join(PARAGRAPH);
        match last.message {
            _ if last.part.is_some() => parts.for_each(|part| splices.insert(content, None, &part)),
            None if self.api.layout().takes_system_parts => {
                let all = [self.api.text_part(content)].into_iter().chain(parts);
                splices.replace(content, Fragment::Array(all.collect()));
            }
            Some(own) if self.blocks.len() > 1 => {
                self.insert_messages(splices, self.history().next(), vec![own.sibling(joined)]);
            }
            // Many chat templates refuse a second system message.
            _ => splices.edit_text(content, [(END, PARAGRAPH), (END, &joined)]),
        }
    }

    /// Providers refuse empty text, so a message or a field that held only `blocks` goes with them.
    fn remove_blocks(&self, splices: &mut Splices<'d>, blocks: &[&Block<'d>]) {
        let content = blocks[0].content;
        if content.parts().count() > blocks.len() {
            for part in blocks.iter().filter_map(|block| block.part) {
                splices.remove_item(content.json, part.json);
            }
        } else if let Some(message) = blocks[0].message {
            self.remove_system_message(splices, message);
        } else {
            self.remove_system_field(splices);
        }
    }

    pub(super) fn remove_system_field(&self, splices: &mut Splices<'d>) {
        if let Some(key) = self.fields.system_key() {
            splices.remove_field(self.fields.json, &key);
        }
    }

    /// The first is only emptied where the server's own system text would take its place.
    pub(super) fn remove_system_message(&self, splices: &mut Splices<'d>, message: Message<'d>) {
        if self.api.layout().has_default_system && self.leading().next() == Some(message) {
            message.set_text(splices, "");
        } else {
            splices.remove_item(self.conversation, message.json);
        }
    }

    /// Adds `text` in a part of its own, since many chat templates refuse a second system message.
    fn add_after(&self, splices: &mut Splices<'d>, block: &Block<'d>, text: &str) {
        let content = block.content.json;
        if content.is_text() && (block.message.is_none() || !self.api.layout().takes_parts) {
            return splices.edit_text(content, [(END, PARAGRAPH), (END, text)]);
        }
        // A breakpoint on a whole message, this one or an empty one after it, would cover the new
        // part too, so it moves to the block.
        let from_here = self.leading().skip_while(|it| block.message.is_some_and(|own| own != *it));
        let mut own = self.api.text_part(Value::Null);
        for (message, kind) in from_here.flat_map(|it| Breakpoint::ALL.map(|kind| (it, kind))) {
            let Some(mark) = kind.on(message.json) else { continue };
            kind.remove(splices, message.json);
            match block.part {
                Some(part) if kind.on(part.json).is_some() => {}
                Some(part) => kind.set(splices, part.json, mark.into()),
                None => own = own.with(kind.key(), mark),
            }
        }
        match block.part {
            Some(_) => splices.insert(content, None, &self.api.text_part(text)),
            None => splices.embed(content, &Fragment::Array(vec![own, self.api.text_part(text)])),
        }
    }

    /// For a body that came with no system text.
    fn add_system(&self, splices: &mut Splices<'d>, stable: &str, suffixes: &str) {
        let halves: Vec<&str> =
            [stable, suffixes].into_iter().filter(|it| !it.is_empty()).collect();
        let text = halves.join(PARAGRAPH);
        match (self.fields.system_key(), self.leading().next()) {
            _ if text.is_empty() => {}
            (Some(key), _) => {
                splices.set(self.fields.json, &key, self.api.dialect().new_system(text.into()))
            }
            (None, Some(empty)) => empty.set_text(splices, &text),
            (None, None) => {
                let message = self.api.message(Role::System, text);
                self.insert_messages(splices, self.history().next(), vec![message]);
            }
        }
    }
}
