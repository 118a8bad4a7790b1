//! The caller's system text: read from a body's blocks, and written back into the same ones.

use super::Body;
use crate::engine::merge::{Edit, PARAGRAPH};
use crate::engine::prompt::Prompt;
use crate::wire::Placement;
use crate::wire::api::{has_breakpoint, message};
use crate::wire::json::Node;
use crate::wire::system_text::SystemText;

/// One string of system text, and where the body keeps it.
#[derive(Clone, Debug)]
pub(crate) struct Block {
    pub text: String,
    pub has_breakpoint: bool,
    /// `None` for the API's system field.
    pub message: Option<usize>,
    /// `None` if the content is a plain string.
    part: Option<usize>,
}

impl<'a> Body<'a> {
    /// The system field, then the leading system and developer messages.
    pub fn caller_prompt(&self) -> SystemText {
        SystemText::from_blocks(self.blocks().iter().map(|b| (b.text.as_str(), b.has_breakpoint)))
    }

    pub(crate) fn blocks(&self) -> &[Block] {
        self.blocks.get_or_init(|| {
            let field = self.api.system_key().and_then(|key| self.get(&[key]));
            let mut blocks = field.map(|content| blocks_of(&content, None)).unwrap_or_default();
            for (index, message) in self.messages()[..self.leading_count()].iter().enumerate() {
                let content = message.get(&["content"]);
                blocks.extend(content.iter().flat_map(|content| blocks_of(content, Some(index))));
                if let Some(last) = blocks.last_mut() {
                    last.has_breakpoint |= has_breakpoint(message);
                }
            }
            blocks
        })
    }

    /// With no block to merge into, our text would take the place of whatever is there.
    pub(crate) fn has_unreadable_system(&self) -> bool {
        let field = self.api.system_key().and_then(|key| self.get(&[key]));
        let leading = self.messages()[..self.leading_count()].iter();
        let mut contents =
            field.into_iter().chain(leading.filter_map(|message| message.get(&["content"])));
        self.blocks().is_empty() && contents.any(|content| content.json() != "[]")
    }

    /// Makes the merge's edits. Then either adds the plugins' suffixes, or takes out the caller's
    /// own dynamic half, which the tail will carry.
    pub(crate) fn write_system(&mut self, prompt: &Prompt, placement: Placement) {
        let Some(caller) = &prompt.session.caller else {
            return;
        };
        self.blocks();
        let mut blocks = self.blocks.take().unwrap_or_default();
        let suffix = match placement {
            Placement::System => &prompt.dynamic()[caller.rest.text().len()..],
            Placement::Tail => "",
        };
        if blocks.is_empty() {
            return self.add_system(prompt.stable(), suffix.trim_start());
        }

        let length = blocks.iter().map(|block| block.text.len() + PARAGRAPH.len()).sum::<usize>();
        let mut kept = length - PARAGRAPH.len();
        if placement == Placement::Tail && !prompt.dynamic().trim().is_empty() {
            kept -= caller.joint.len() + caller.rest.text().len();
        }
        // Later blocks first, so that a removal moves none that is still to come.
        let (mut next_start, mut suffix) = (length, suffix);
        while let Some(block) = blocks.pop() {
            let start = next_start - PARAGRAPH.len() - block.text.len();
            next_start = start;
            let text = &block.text[..block.text.len().min(kept.saturating_sub(start))];
            let edits = caller.edits.iter();
            let edits =
                edits.filter(|edit| (start..=start + text.len()).contains(&edit.range.start));
            let is_changed = text.len() < block.text.len() || edits.clone().next().is_some();
            let mut text = is_changed.then(|| edited(text, start, edits));
            let suffix = std::mem::take(&mut suffix);
            if !suffix.is_empty() && block.part.is_none() && !block.has_breakpoint {
                let text = text.get_or_insert_with(|| block.text.clone());
                // After the caller's own dynamic half, a suffix brings its own blank line.
                let is_first = caller.rest.text().is_empty() && !text.is_empty();
                text.extend([if is_first { PARAGRAPH } else { "" }, suffix]);
            } else if !suffix.is_empty() {
                self.add_after(&block, suffix.trim_start());
            }
            match text {
                Some(text) if text.trim().is_empty() => self.remove(&block),
                Some(text) => self.replace(&block, text),
                None => {}
            }
        }
    }

    fn content_mut(&mut self, block: &Block) -> Option<&mut Node<'a>> {
        match block.message {
            Some(index) => self.messages_mut().get_mut(index)?.field_mut("content"),
            None => self.fields.get_mut(self.api.system_key()?),
        }
    }

    fn replace(&mut self, block: &Block, text: String) {
        let slot = self.content_mut(block).and_then(|content| match block.part {
            Some(part) => content.array_mut()?.get_mut(part)?.field_mut("text"),
            None => Some(content),
        });
        if let Some(slot) = slot {
            *slot = Node::string(text);
        }
    }

    /// Providers refuse empty text, so whatever held only this block goes with it.
    fn remove(&mut self, block: &Block) {
        let parts = self.content_mut(block).and_then(Node::array_mut);
        match (parts, block.part, block.message) {
            (Some(parts), Some(part), _) if parts.len() > 1 => drop(parts.remove(part)),
            (_, _, Some(index)) => drop(self.messages_mut().remove(index)),
            _ => drop(self.api.system_key().and_then(|key| self.fields.shift_remove(key))),
        }
    }

    fn add_after(&mut self, block: &Block, text: &str) {
        let part = self.api.text_part(Node::string(text));
        // A breakpoint on a whole message, this one or an empty one after it, covers a new part too.
        let leading = self.leading_count();
        let is_covered =
            self.messages()[block.message.unwrap_or(0)..leading].iter().any(has_breakpoint);
        match self.content_mut(block).and_then(Node::array_mut).filter(|_| !is_covered) {
            Some(parts) => parts.push(part),
            None => self.messages_mut().insert(leading, message("system", Node::string(text))),
        }
    }

    /// For a body that came with no system text.
    fn add_system(&mut self, stable: &str, suffix: &str) {
        let halves: Vec<&str> = [stable, suffix].into_iter().filter(|h| !h.is_empty()).collect();
        if halves.is_empty() {
            return;
        }
        let text = Node::string(halves.join(PARAGRAPH));
        match self.api.system_key() {
            Some(key) => drop(self.fields.insert(key.into(), text)),
            None if self.leading_count() > 0 => self.messages_mut()[0].set("content", text),
            None => self.messages_mut().insert(0, message("system", text)),
        }
    }
}

fn blocks_of(content: &Node<'_>, message: Option<usize>) -> Vec<Block> {
    if let Some(text) = content.text() {
        return vec![Block { text, has_breakpoint: false, message, part: None }];
    }
    let block = |(index, part): (usize, &Node<'_>)| {
        let text = part.text_at(&["text"])?;
        Some(Block { text, has_breakpoint: has_breakpoint(part), message, part: Some(index) })
    };
    content.items().iter().enumerate().filter_map(block).collect()
}

/// `text` begins at `start` of the caller's prompt, which the edits' ranges refer to.
fn edited<'e>(text: &str, start: usize, edits: impl Iterator<Item = &'e Edit> + Clone) -> String {
    let added = edits.clone().map(|edit| edit.text.len()).sum::<usize>();
    let (mut merged, mut done) = (String::with_capacity(text.len() + added), 0);
    for edit in edits {
        merged.extend([&text[done..edit.range.start - start], &edit.text]);
        done = edit.range.end - start;
    }
    merged + &text[done..]
}
