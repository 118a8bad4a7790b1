//! The preface: the overlay at the start of the last user message, on an API where a system message
//! of ours would switch off the server's own. The server drops the oldest messages first.

use super::Body;
use crate::wire::api::{Message, Role};
use crate::wire::document::Splices;

/// Sets the text apart from the user's own words, and lets a second host merge into it.
const OPEN: &str = "<provider_instructions>\n";
const CLOSE: &str = "\n</provider_instructions>\n\n";
const ESCAPED_CLOSE: &str = "\n&lt;/provider_instructions>\n\n";

/// What a preface at the start of `text` says, and the rest of the text.
pub(super) fn split_preface(text: &str) -> (Option<&str>, &str) {
    let split = text.strip_prefix(OPEN).and_then(|rest| rest.split_once(CLOSE));
    split.map_or((None, text), |(preface, rest)| (Some(preface), rest))
}

/// Where the user's words start in a message's text.
pub(super) fn preface_end(text: &str) -> usize {
    text.len() - split_preface(text).1.len()
}

pub(super) fn holds_preface(message: Message<'_>) -> bool {
    message.starts_with(OPEN)
}

impl<'d> Body<'d> {
    pub(super) fn takes_preface(&self) -> bool {
        self.api.layout().has_default_system && self.leading().next().is_none()
    }

    fn preface_holder(&self) -> Option<Message<'d>> {
        self.history().rfind(|message| {
            let content = message.content().json;
            message.role() == Role::User && (content.is_text() || !content.is_set())
        })
    }

    /// The server keeps only the last message for certain, and in a tool loop that is not the user's.
    pub(super) fn may_lose_preface(&self) -> bool {
        self.takes_preface() && self.preface_holder() != self.history().next_back()
    }

    /// What the preface says that the request has from an earlier host.
    pub(super) fn earlier_preface(&self) -> Option<String> {
        let text = self.takes_preface().then(|| self.preface_holder())??.text()?;
        split_preface(&text).0.map(String::from)
    }

    /// Puts `text` in the place of any [earlier preface](Self::earlier_preface).
    pub(super) fn write_preface(&self, splices: &mut Splices<'d>, text: &str) {
        let tagged = [OPEN, &text.replace(CLOSE, ESCAPED_CLOSE), CLOSE].concat();
        match self.preface_holder().map(|holder| (holder, holder.text())) {
            Some((holder, Some(words))) => {
                splices.edit_text(holder.content().json, [(0..preface_end(&words), &*tagged)]);
            }
            Some((holder, None)) => holder.set_text(splices, &tagged),
            // With no messages the request only loads the model, and must go on doing only that.
            None if self.history().len() == 0 => {}
            None => {
                let message = self.api.message(Role::User, tagged);
                self.insert_messages(splices, self.history().next(), vec![message]);
            }
        }
    }
}
