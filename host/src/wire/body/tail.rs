//! Tail placement: the dynamic half as a message of its own, after the history.

use super::Body;
use crate::base::diagnostic::{Code, Diagnostic};
use crate::wire::api::{Api, message, text_of};
use crate::wire::json::Node;
use crate::wire::models::ModelFacts;

/// Sets the text apart from the user's own words, and lets a comparison know a tail.
const OPEN: &str = "<turn_context>";
const CLOSE: &str = "</turn_context>";

impl Body<'_> {
    /// Puts `dynamic` before the last `kept_last` messages.
    pub(crate) fn place_tail(
        &mut self,
        dynamic: &str,
        kept_last: usize,
        facts: &ModelFacts,
        diagnostics: &mut Vec<Diagnostic>,
    ) {
        let dynamic = dynamic.trim();
        if dynamic.is_empty() {
            return;
        }
        if self.api == Api::Anthropic && self.history().iter().rev().any(has_thinking) {
            let message = "the history replays thinking blocks, and the tail that stood before them is gone; a model that binds thinking to its prefix refuses that";
            diagnostics.push(Diagnostic::warning(Code::TAIL_UNSAFE, message));
        }
        let at = self.messages_mut().len() - kept_last;
        self.end_cache_before(at, facts);
        // Only Responses takes a late system message on every model.
        let role = if self.api == Api::Responses { "developer" } else { "user" };
        let text = format!("{OPEN}\n{}\n{CLOSE}", dynamic.replace(CLOSE, "&lt;/turn_context>"));
        self.messages_mut().insert(at, message(role, Node::string(text)));
    }
}

pub(crate) fn is_tail(message: &Node<'_>) -> bool {
    message.mentions(OPEN)
        && text_of(message).is_some_and(|text| text.starts_with(OPEN) && text.ends_with(CLOSE))
}

fn has_thinking(message: &Node<'_>) -> bool {
    let is_thinking =
        |block: &Node<'_>| block.text_at(&["type"]).is_some_and(|kind| kind.ends_with("thinking"));
    message.mentions("thinking\"")
        && message.get(&["content"]).is_some_and(|content| content.items().iter().any(is_thinking))
}
