//! Tail placement: the dynamic half after the history.

use super::{Body, Insertion, Place};
use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::keyword::keywords;
use crate::wire::api::{Message, Role};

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

impl<'d> Insertion<'d> {
    /// The dynamic half as a tail, which no later request repeats. `None` if `text` is blank.
    pub fn tail(text: &str, place: Place<'d>) -> Option<Self> {
        let text = Some(text.trim()).filter(|text| !text.is_empty())?;
        let text = format!("{OPEN}\n{}\n{CLOSE}", text.replace(CLOSE, ESCAPED_CLOSE));
        Some(Self { place, text, will_change: true })
    }
}

impl Body<'_> {
    /// For a request that gets a tail, and in which nothing keeps a model from refusing that.
    pub fn tail_warning(&self) -> Option<Diagnostic> {
        let message = "the history replays thinking blocks, and the tail that preceded them is gone; a model that binds thinking to its prefix refuses that";
        self.with_thinking(usize::MAX)
            .next()
            .map(|_| Diagnostic::warning(Code::TAIL_UNSAFE, message))
    }

    /// What the tail says that the request has from an earlier host.
    pub(super) fn earlier_tail(&self) -> Option<String> {
        let text = self.history().rev().take(3).find(|message| is_tail(*message))?.text()?;
        Some(text.strip_prefix(OPEN)?.strip_suffix(CLOSE)?.replace(ESCAPED_CLOSE, CLOSE))
    }
}

pub(crate) fn is_tail(message: Message<'_>) -> bool {
    is_wrapped_in(message, (OPEN, CLOSE))
}

/// Whether a message is OpenClaw's own kind of tail.
pub(super) fn is_moving_context(message: Message<'_>) -> bool {
    is_wrapped_in(message, MOVING_CONTEXT) && message.role() == Role::User
}

fn is_wrapped_in(message: Message<'_>, (open, close): (&str, &str)) -> bool {
    message.starts_with(open) && message.text().is_some_and(|text| text.ends_with(close))
}
