//! Where text of ours can stand inside a history, so that later requests can repeat it there.

use serde::{Deserialize, Serialize};

use crate::base::text::PARAGRAPH;
use crate::wire::api::{Api, Message, PartKind, Role};
use crate::wire::body::Body;
use crate::wire::document::{Fragment, Splices};
use crate::wire::models::ModelFacts;

/// A history's messages, numbered without those that the client moves on each turn.
pub(crate) struct Timeline<'b, 'd> {
    pub body: &'b Body<'d>,
    /// Each with the item that follows it in the body.
    messages: Vec<(Message<'d>, Option<Message<'d>>)>,
}

/// How an update is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Slot {
    /// As a message in the API's role for late instructions.
    Instruction,
    /// As a user's message, after tool results.
    UserMessage,
    /// Inside the user's message, before its text and after its tool results.
    UserText,
}

/// Where an update can go in the latest turn.
pub(crate) struct UpdatePlace {
    /// How many messages come before it, or hold it.
    pub after: usize,
    pub slot: Slot,
}

impl<'b, 'd> Timeline<'b, 'd> {
    pub fn of(body: &'b Body<'d>) -> Self {
        let next = body.history().skip(1).map(Some).chain([None]);
        let messages = body.history().zip(next).filter(|(message, _)| !body.is_moving(*message));
        Self { body, messages: messages.collect() }
    }

    /// Those from `index` on.
    pub fn from(&self, index: usize) -> impl Iterator<Item = Message<'d>> + Clone {
        self.messages.iter().skip(index).map(|(message, _)| *message)
    }

    /// `None` if nothing of the user's or of a tool's follows the model's last turn.
    pub fn update_place(&self, facts: &ModelFacts) -> Option<UpdatePlace> {
        let (api, closing) = (self.body.api, self.body.closing(true));
        let after = self.from(0).take_while(|message| Some(*message) != closing).count();
        let latest = self.messages[..after].iter().map(|(message, _)| *message).enumerate().rev();
        let mut latest = latest.take_while(|(_, message)| !is_from_model(*message)).peekable();
        latest.peek()?;
        let takes_instruction = match api {
            Api::OpenAiResponses => facts.takes_late_system(api) != Some(false),
            Api::Anthropic => facts.takes_late_system(api) == Some(true),
            // Many chat templates refuse a second system message, or move it to the front.
            Api::OpenAiChat => false,
        };
        if takes_instruction && self.fits(after, Slot::Instruction) {
            return Some(UpdatePlace { after, slot: Slot::Instruction });
        }
        match latest.find(|(_, it)| it.role() != Role::System)? {
            (index, user) if user.role() == Role::User => {
                let place = UpdatePlace { after: index + 1, slot: Slot::UserText };
                self.fits(place.after, place.slot).then_some(place)
            }
            _ => facts
                .takes_user_after_tool()
                .then_some(UpdatePlace { after, slot: Slot::UserMessage }),
        }
    }

    /// Whether the API takes an update there, among these messages.
    pub fn fits(&self, after: usize, slot: Slot) -> bool {
        let Some((last, next)) = after.checked_sub(1).and_then(|at| self.messages.get(at)) else {
            return false;
        };
        match slot {
            Slot::Instruction if self.body.api == Api::Anthropic => {
                last.role() == Role::User && next.is_none_or(is_from_model)
            }
            Slot::UserText => last.content().json.is_text() || last.content().json.is_array(),
            _ => true,
        }
    }

    /// For a place that [fits](Self::fits).
    pub fn write_update(&self, splices: &mut Splices<'d>, after: usize, slot: Slot, text: &str) {
        let api = self.body.api;
        let role = match slot {
            Slot::Instruction => Role::System,
            Slot::UserMessage => Role::User,
            Slot::UserText => {
                let content = self.messages[after - 1].0.content();
                let parts: Vec<_> = content.parts().collect();
                let results = parts.iter().rposition(|it| it.kind() == PartKind::ToolResult);
                let own = &parts[results.map_or(0, |last| last + 1)..];
                // Joined to the text, so that it reads the same as a string and as one block.
                let mut strings =
                    [content.json].into_iter().chain(own.iter().map(|it| it.string()));
                let first = own.first().map(|part| part.json);
                return match strings.find(|string| string.is_text()) {
                    Some(string) => splices.edit_text(string, [(0..0, text), (0..0, PARAGRAPH)]),
                    None => splices.insert(content.json, first, &api.text_part(text)),
                };
            }
        };
        self.insert(splices, after, vec![api.message(role, text)]);
    }

    /// Puts `items` directly behind the first `after` messages, of which there is at least one.
    pub fn insert(&self, splices: &mut Splices<'d>, after: usize, items: Vec<Fragment<'_>>) {
        self.body.insert_messages(splices, self.messages[after - 1].1, items);
    }

    pub fn ends_with_tool_result(&self) -> bool {
        self.from(0).last().is_some_and(|last| last.role() == Role::Tool)
    }
}

pub(super) fn is_from_model(message: Message<'_>) -> bool {
    message.role() == Role::Assistant
}
