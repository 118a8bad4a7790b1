//! A body's system text by where it stands, and writing an earlier request's text in its place.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::base::text::PARAGRAPH;
use crate::wire::api::Breakpoint;
use crate::wire::body::{Block, Body};
use crate::wire::document::{Fragment, Splices};

/// The system field or one leading message, without its fixed blocks.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct SystemHolder<'a> {
    /// `None` for the system field.
    pub role: Option<Cow<'a, str>>,
    pub texts: Vec<Cow<'a, str>>,
}

impl SystemHolder<'_> {
    pub fn to_owned(&self) -> SystemHolder<'static> {
        let owned = |text: &Cow<'_, str>| Cow::Owned(text.to_string());
        SystemHolder {
            role: self.role.as_ref().map(owned),
            texts: self.texts.iter().map(owned).collect(),
        }
    }
}

/// A block, and how many bytes at its start are fixed.
type FreeBlock<'b, 'd> = (&'b Block<'d>, usize);

impl<'d> Body<'d> {
    /// `fixed` is how many bytes at the start of the [system text](Self::system_text) to leave out.
    pub fn system_holders(&self, fixed: usize) -> Vec<SystemHolder<'_>> {
        let free = self.free_blocks(fixed);
        let holders = free.chunk_by(|a, b| a.0.message == b.0.message).map(|blocks| SystemHolder {
            role: blocks[0].0.message.and_then(|message| message.label()),
            texts: blocks.iter().map(|(block, skip)| block.text[*skip..].into()).collect(),
        });
        holders.collect()
    }

    /// `head` has the same roles as [`Self::system_holders`] gives. The body's breakpoints stay.
    pub fn restore_system(
        &self,
        splices: &mut Splices<'d>,
        fixed: usize,
        head: &[SystemHolder<'_>],
    ) {
        let free = self.free_blocks(fixed);
        for (blocks, holder) in free.chunk_by(|a, b| a.0.message == b.0.message).zip(head) {
            self.restore_holder(splices, blocks, &holder.texts);
        }
    }

    fn free_blocks(&self, fixed: usize) -> Vec<FreeBlock<'_, 'd>> {
        let mut start = 0;
        let free = self.blocks().iter().filter_map(|block| {
            let skip = fixed.saturating_sub(start);
            start += block.text.len() + PARAGRAPH.len();
            (skip == 0 || skip < block.text.len()).then_some((block, skip))
        });
        free.collect()
    }

    fn restore_holder(
        &self,
        splices: &mut Splices<'d>,
        blocks: &[FreeBlock<'_, 'd>],
        texts: &[Cow<'_, str>],
    ) {
        let (first, skip) = blocks[0];
        let content = first.content.json;
        let missing = texts.iter().skip(blocks.len()).map(|text| self.api.text_part(&**text));
        if content.is_text() && texts.len() > 1 {
            let opening = self.api.text_part([&first.text[..skip], &texts[0]].concat());
            let parts = [opening].into_iter().chain(missing);
            return splices.replace(content, Fragment::Array(parts.collect()));
        }
        for ((block, skip), text) in blocks.iter().zip(texts) {
            if let Some((range, with)) = smallest_edit(&block.text[*skip..], text) {
                splices.edit_text(block.string(), [(range.start + skip..range.end + skip, with)]);
            }
        }
        missing.for_each(|part| splices.insert(content, None, &part));

        let (kept, surplus) = blocks.split_at(texts.len().min(blocks.len()));
        let last = kept.last().and_then(|(block, _)| block.part);
        let last = last.filter(|part| !Breakpoint::any_on(part.json));
        for part in surplus.iter().filter_map(|(block, _)| block.part) {
            splices.remove_item(content, part.json);
            for kind in Breakpoint::ALL {
                if let Some((last, mark)) = last.zip(kind.on(part.json)) {
                    kind.set(splices, last.json, mark.into());
                }
            }
        }
    }
}

/// The one range of `from` to replace, and with what, to get `to`. The rest keeps its escapes.
fn smallest_edit<'t>(from: &str, to: &'t str) -> Option<(std::ops::Range<usize>, &'t str)> {
    if from == to {
        return None;
    }
    let shared = from.bytes().zip(to.bytes()).take_while(|(a, b)| a == b).count();
    let start = to.floor_char_boundary(shared);
    let ends = from[start..].bytes().rev().zip(to[start..].bytes().rev());
    let end = to.ceil_char_boundary(to.len() - ends.take_while(|(a, b)| a == b).count());
    Some((start..from.len() - (to.len() - end), &to[start..end]))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::wire::api::Api;
    use crate::wire::document::Document;

    fn restored(system: Value, fixed: usize, head: &[&str]) -> Value {
        let text = json!({"system": system, "messages": []}).to_string();
        let document = Document::parse(&text).unwrap();
        let (body, mut splices) =
            (Body::new(Api::Anthropic, document.root()).unwrap(), document.splices());
        let head = SystemHolder { role: None, texts: head.iter().map(|it| (*it).into()).collect() };
        body.restore_system(&mut splices, fixed, &[head]);
        serde_json::from_str::<Value>(&splices.apply()).unwrap()["system"].take()
    }

    #[test]
    fn a_change_inside_a_character_replaces_all_of_it() {
        for (now, head) in [("aéb", "aèb"), ("é", "ũ"), ("aa", "aaa"), ("aaa", "aa"), ("x", "")]
        {
            assert_eq!(restored(now.into(), 0, &[head]), head);
        }
    }

    #[test]
    fn fixed_text_stays_whatever_the_number_of_blocks() {
        let part = |text| json!({"type": "text", "text": text});
        assert_eq!(restored("id 2\nNew.".into(), 5, &["Old."]), "id 2\nOld.");
        let parts = json!([part("id 2\nOld."), part("More.")]);
        assert_eq!(restored("id 2\nNew.".into(), 5, &["Old.", "More."]), parts);
        let parts = json!([part("id 2"), part("Old."), part("More.")]);
        assert_eq!(restored(json!([part("id 2"), part("New.")]), 6, &["Old.", "More."]), parts);
    }

    #[test]
    fn the_breakpoint_of_a_block_that_goes_moves_to_the_one_before() {
        let marked = |text| json!({"type": "text", "text": text, "cache_control": {}});
        let system = json!([{"type": "text", "text": "Old."}, marked("New.")]);
        assert_eq!(restored(system, 0, &["Old."]), json!([marked("Old.")]));
    }
}
