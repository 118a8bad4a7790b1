//! Tail placement: the dynamic half after the history.

use std::borrow::Cow;

use super::Body;
use super::preface::{holds_preface, split_preface};
use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::keyword::keywords;
use crate::wire::api::{Message, PartKind, Role};

/// Sets the text apart from the user's own words, and lets a comparison know a tail.
const OPEN: &str = "<turn_context>";
const CLOSE: &str = "</turn_context>";
const ESCAPED_CLOSE: &str = "&lt;/turn_context>";
/// Around the message that OpenClaw takes out of the history and adds again on each turn.
const MOVING_CONTEXT: (&str, &str) =
    ("<<<BEGIN_OPENCLAW_INTERNAL_CONTEXT>>>", "<<<END_OPENCLAW_INTERNAL_CONTEXT>>>");

keywords! {
    /// Where the dynamic half goes in a provider's request.
    #[derive(Default)]
    pub enum Placement {
        /// After the stable half. When it changes, the history behind it is billed again.
        #[default]
        System = "system",
        /// After the history: in a system message if the model heeds that, or else in the user's.
        Tail = "tail",
    }
}

/// `None` if `text` is blank.
pub(super) fn tagged(text: &str) -> Option<String> {
    let text = Some(text.trim()).filter(|text| !text.is_empty())?;
    Some(format!("{OPEN}\n{}\n{CLOSE}", text.replace(CLOSE, ESCAPED_CLOSE)))
}

impl Body<'_> {
    /// For a request that gets a tail, and in which nothing keeps a model from refusing that.
    pub fn tail_warning(&self) -> Option<Diagnostic> {
        let message = "the history replays thinking blocks, and the tail that preceded them is gone; a model that binds thinking to its prefix refuses that";
        self.has_thinking().then(|| Diagnostic::warning(Code::TAIL_UNSAFE, message))
    }

    /// What the tail says that the request has from an earlier host.
    pub(super) fn earlier_tail(&self) -> Option<String> {
        let all = self.all_messages();
        let mut from_end = all.rev().filter(|message| !self.is_moving(*message));
        let alone = from_end.clone().take(3).find(|message| is_tail(*message));
        let text =
            alone.or_else(|| from_end.find(|it| is_from_user(*it)).filter(holds_tail))?.text()?;
        Some(split_tail(&text)?.0.replace(ESCAPED_CLOSE, CLOSE))
    }
}

/// Whether a message is a tail and nothing else.
pub(crate) fn is_tail(message: Message<'_>) -> bool {
    message.starts_with(OPEN) && message.text().is_some_and(|text| without_tail(text).is_empty())
}

/// Which of `messages` is the user's last, if that holds a tail, or a preface, which moves on too.
pub(crate) fn holder_of_tail(messages: &[Message<'_>]) -> Option<usize> {
    let last = messages.iter().rposition(|it| is_from_user(*it));
    last.filter(|index| holds_tail(&messages[*index]) || holds_preface(messages[*index]))
}

/// Whether the user wrote a message, and it holds no tool's result.
pub(super) fn is_from_user(message: Message<'_>) -> bool {
    let content = message.content();
    message.role() == Role::User
        && (content.json.is_text() || content.is_list())
        && content.parts().all(|part| part.kind() != PartKind::ToolResult)
}

fn holds_tail(message: &Message<'_>) -> bool {
    // Most messages are ruled out with nothing unescaped.
    message.json.raw().contains(OPEN.trim_matches(['<', '>']))
        && message.text().is_some_and(|text| split_tail(&text).is_some())
}

/// What a tail at either end of `text` says, and the rest of the text.
fn split_tail(text: &str) -> Option<(&str, &str)> {
    let (_, text) = split_preface(text);
    let first = text.strip_prefix(OPEN).and_then(|rest| rest.split_once(CLOSE));
    first.map(|(tail, rest)| (tail, rest.trim_start_matches('\n'))).or_else(|| {
        let (rest, tail) = text.strip_suffix(CLOSE)?.rsplit_once(&format!("\n{OPEN}"))?;
        Some((tail, rest.trim_end_matches('\n')))
    })
}

/// The user's own words in a message's text. Each host in a chain may have added a tail, and
/// the first a preface.
pub(super) fn without_tail(text: Cow<'_, str>) -> Cow<'_, str> {
    let (_, mut words) = split_preface(&text);
    while let Some((_, rest)) = split_tail(words) {
        words = rest;
    }
    if words.len() == text.len() { text } else { words.to_owned().into() }
}

/// Whether a message is OpenClaw's own kind of tail.
pub(super) fn is_moving_context(message: Message<'_>) -> bool {
    let (open, close) = MOVING_CONTEXT;
    message.starts_with(open)
        && message.role() == Role::User
        && message.text().is_some_and(|text| text.ends_with(close))
}
