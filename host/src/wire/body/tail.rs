//! Tail placement: the dynamic half as a message of its own, after the history.

use super::Body;
use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::keyword::keywords;
use crate::wire::api::{has_role, is_thinking, message, text_of, text_starts_with};
use crate::wire::document::{Json, Splices};
use crate::wire::models::ModelFacts;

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
        /// After the history, as a message of its own.
        Tail = "tail",
    }
}

impl<'d> Body<'d> {
    /// The first of the items at the end that no message of ours may follow. With `keeps_prefill`,
    /// the assistant's words that the model is to continue are among them.
    pub fn closing(&self, keeps_prefill: bool) -> Option<Json<'d>> {
        let keeps_prefill = keeps_prefill && self.api.layout().takes_prefill;
        let must_stay_last = |item: &Json<'_>| self.api.requests().must_stay_last(*item);
        let mut from_end = self.history().rev().peekable();
        // The assistant's words before an item that must stay last were a reply.
        let prefill = std::iter::from_fn(|| {
            from_end.next_if(|it| keeps_prefill && has_role(*it, "assistant"))
        })
        .last();
        from_end.take_while(must_stay_last).last().or(prefill)
    }

    /// Puts `dynamic` before the message `before`, or else last.
    pub fn place_tail(
        &self,
        splices: &mut Splices<'d>,
        dynamic: &str,
        before: Option<Json<'d>>,
        facts: &ModelFacts,
    ) -> Option<Diagnostic> {
        let dynamic = dynamic.trim();
        if dynamic.is_empty() {
            return None;
        }
        let text = format!("{OPEN}\n{}\n{CLOSE}", dynamic.replace(CLOSE, ESCAPED_CLOSE));
        let tail = message(self.api.layout().tail_role, text);
        self.add_uncached(splices, tail, before, facts);

        let mut blocks = self.history().flat_map(|message| message.get("content").items());
        blocks.any(is_thinking).then(|| {
            let message = "the history replays thinking blocks, and the tail that preceded them is gone; a model that binds thinking to its prefix refuses that";
            Diagnostic::warning(Code::TAIL_UNSAFE, message)
        })
    }
}

/// What a tail says, as [`Body::place_tail`] was given it.
pub(super) fn tail_text(message: Json<'_>) -> Option<String> {
    let text = text_of(message)?;
    Some(text.strip_prefix(OPEN)?.strip_suffix(CLOSE)?.replace(ESCAPED_CLOSE, CLOSE))
}

pub(crate) fn is_tail(message: Json<'_>) -> bool {
    is_wrapped_in(message, (OPEN, CLOSE))
}

/// Whether a message is the client's own kind of tail.
pub(crate) fn is_moving_context(message: Json<'_>) -> bool {
    is_wrapped_in(message, MOVING_CONTEXT) && has_role(message, "user")
}

fn is_wrapped_in(message: Json<'_>, (open, close): (&str, &str)) -> bool {
    text_starts_with(message, open) && text_of(message).is_some_and(|text| text.ends_with(close))
}
