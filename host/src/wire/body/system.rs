//! The caller's system text, in the blocks that a body keeps it in.

use std::borrow::Cow;

use super::Body;
use crate::wire::api::has_breakpoint;
use crate::wire::document::Json;

/// One string of system text, and where the body keeps it.
pub(crate) struct Block<'d> {
    pub text: Cow<'d, str>,
    pub has_breakpoint: bool,
    /// `None` for the API's system field.
    pub message: Option<Json<'d>>,
    /// `None` if the content is a plain string.
    pub(super) part: Option<Json<'d>>,
}

impl<'d> Body<'d> {
    pub fn blocks(&self) -> &[Block<'d>] {
        &self.blocks
    }

    /// The system field, then the content of each leading system message.
    pub(super) fn system_contents(&self) -> impl Iterator<Item = Json<'d>> + use<'d> {
        let messages = self.leading().filter_map(|message| message.get("content").if_set());
        self.system_field.into_iter().chain(messages)
    }

    pub(super) fn read_blocks(&self) -> Vec<Block<'d>> {
        let field = self.system_field.into_iter();
        let mut blocks: Vec<_> = field.flat_map(|content| blocks_of(content, None)).collect();
        for message in self.leading() {
            blocks.extend(blocks_of(message.get("content"), Some(message)));
            if let Some(last) = blocks.last_mut() {
                last.has_breakpoint |= has_breakpoint(message);
            }
        }
        blocks
    }
}

fn blocks_of<'d>(content: Json<'d>, message: Option<Json<'d>>) -> impl Iterator<Item = Block<'d>> {
    let parts = content.items().map(|part| (part.get("text"), Some(part)));
    [(content, None)].into_iter().chain(parts).filter_map(move |(string, part)| {
        Some(Block {
            text: string.text()?,
            has_breakpoint: part.is_some_and(has_breakpoint),
            message,
            part,
        })
    })
}
