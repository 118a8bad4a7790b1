//! Tail placement: the dynamic half as a message of its own, after the history.

use super::Body;
use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::keyword::keywords;
use crate::wire::api::{Breakpoint, Message, Role};
use crate::wire::document::{Fragment, Json, Splices};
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

/// Text to send after the history, which no later request repeats.
pub(crate) struct Tail<'a, 'd> {
    pub text: &'a str,
    /// The message that it goes before. With none, it goes last.
    pub before: Option<Message<'d>>,
}

impl<'a, 'd> Tail<'a, 'd> {
    /// `None` if `text` is blank.
    pub fn new(text: &'a str, before: Option<Message<'d>>) -> Option<Self> {
        Some(Self { text: text.trim(), before }).filter(|tail| !tail.text.is_empty())
    }
}

impl<'d> Body<'d> {
    /// The first of the messages at the end that no message of ours may follow. With
    /// `keeps_prefill`, the assistant's words that the model is to continue are among them.
    pub fn closing(&self, keeps_prefill: bool) -> Option<Message<'d>> {
        let keeps_prefill = keeps_prefill && self.api.layout().takes_prefill;
        let is_prefill = |message: &Message<'_>| keeps_prefill && message.role() == Role::Assistant;
        let mut from_end = self.history().rev().peekable();
        // The assistant's words before a message that must stay last were a reply.
        let prefill = std::iter::from_fn(|| from_end.next_if(is_prefill)).last();
        from_end.take_while(|message| message.must_stay_last()).last().or(prefill)
    }

    /// For a request that gets a tail, and in which nothing keeps a model from refusing that.
    pub fn tail_warning(&self) -> Option<Diagnostic> {
        let message = "the history replays thinking blocks, and the tail that preceded them is gone; a model that binds thinking to its prefix refuses that";
        self.with_thinking(usize::MAX)
            .next()
            .map(|_| Diagnostic::warning(Code::TAIL_UNSAFE, message))
    }

    /// What the tail says that the request has from an earlier host.
    pub(super) fn earlier_tail(&self) -> Option<String> {
        let closing = self.closing(true);
        let end = self.history().rposition(|it| Some(it) == closing).unwrap_or(usize::MAX);
        let text = self.history().take(end).next_back()?.text()?;
        Some(text.strip_prefix(OPEN)?.strip_suffix(CLOSE)?.replace(ESCAPED_CLOSE, CLOSE))
    }

    /// A breakpoint that the provider places would fall on the tail, and one after the tail would
    /// include it, so the message before the tail gets that breakpoint.
    pub(super) fn write_tail(
        &self,
        splices: &mut Splices<'d>,
        &Tail { text, before }: &Tail<'_, 'd>,
        facts: &ModelFacts,
    ) {
        let text = format!("{OPEN}\n{}\n{CLOSE}", text.replace(CLOSE, ESCAPED_CLOSE));
        let tail = self.api.message(self.api.layout().tail_role, text);

        let (root, moved) = (self.fields.json, Breakpoint::Anthropic);
        let later = self.history().skip_while(|message| Some(*message) != before);
        let mut holders: Vec<_> =
            later.flat_map(|message| moved.holders_in(message.json)).collect();
        holders.extend(moved.on(root).map(|_| root));
        let (kind, mark) = match holders.first().and_then(|holder| moved.on(*holder)) {
            Some(mark) => (moved, mark.into()),
            None if facts.takes_breakpoints(self.api) => {
                (Breakpoint::OpenAi, Breakpoint::OpenAi.mark())
            }
            None => return self.insert_messages(splices, before, vec![tail]),
        };
        let marked = |string: Json<'d>| {
            Fragment::Array(vec![self.api.text_part(string).with(kind.key(), mark.clone())])
        };
        if has_text(self.conversation) {
            let list = vec![self.api.message(Role::User, marked(self.conversation)), tail];
            splices.replace(self.conversation, Fragment::Array(list));
        } else {
            self.insert_messages(splices, before, vec![tail]);
            match self.last_markable(before) {
                None => return,
                Some(string) if string.is_text() => splices.replace(string, marked(string)),
                Some(part) if Breakpoint::any_on(part) => {}
                Some(part) => kind.set(splices, part, mark.clone()),
            }
        }
        holders.into_iter().for_each(|holder| moved.remove(splices, holder));
    }

    /// The last part, or whole string, before the message `before` that can take a breakpoint.
    fn last_markable(&self, before: Option<Message<'d>>) -> Option<Json<'d>> {
        let earlier = self.history().take_while(|message| Some(*message) != before);
        let contents =
            earlier.filter(|it| !self.is_moving(*it)).filter_map(Message::markable_content);
        let ends = contents.filter_map(|content| {
            let part = content.parts().filter(|part| part.takes_breakpoint()).last();
            part.map(|part| part.json).or(has_text(content.json).then_some(content.json))
        });
        ends.last()
    }
}

fn has_text(string: Json<'_>) -> bool {
    string.is_text() && !string.is("")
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
