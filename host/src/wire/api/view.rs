//! A conversation in any API: messages, their parts, and the cache breakpoints on them.
//!
//! Each view borrows a place in the document. Its `json` is for splices, which take no key.

use std::borrow::Cow;

use serde_json::json;

use super::Api;
use crate::wire::document::{Fragment, Json, Splices};

/// Keys that only describe a message.
const DESCRIPTIVE_KEYS: [&str; 5] = ["role", "type", "name", "id", "status"];

/// Who wrote a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// The system or the developer.
    System,
    User,
    /// The model: its words, its reasoning or its tool calls.
    Assistant,
    /// A tool's result in a message of its own.
    Tool,
    Other,
}

impl Role {
    /// Whether a message's [label](Message::label) is a word of the APIs', and not the client's own.
    pub fn is_known_label(label: &str) -> bool {
        let items = ["reasoning", "function_call", "function_call_output"];
        ["system", "developer", "user", "assistant", "model", "tool", "function"].contains(&label)
            || items.contains(&label)
    }

    pub(super) fn of_message(message: Json<'_>) -> Self {
        match message.get("role").text().as_deref() {
            Some("system" | "developer") if is_message(message) => Self::System,
            Some("user") => Self::User,
            Some("assistant") => Self::Assistant,
            Some("tool" | "function") => Self::Tool,
            _ => Self::Other,
        }
    }
}

/// Responses has other items beside its messages.
pub(super) fn is_message(item: Json<'_>) -> bool {
    item.get("type").if_set().is_none_or(|kind| kind.is("message"))
}

/// One entry of a conversation, or the string that stands for a user's only message.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Message<'d> {
    pub api: Api,
    pub json: Json<'d>,
}

impl<'d> Message<'d> {
    pub fn role(self) -> Role {
        if self.json.is_text() { Role::User } else { self.api.dialect().role(self.json) }
    }

    /// The role as the client spelt it, or else the kind of entry.
    pub fn label(self) -> Option<Cow<'d, str>> {
        let own = self.json.get("role").or(self.json.get("type")).text();
        own.or(self.json.is_text().then_some("user".into()))
    }

    pub fn content(self) -> Content<'d> {
        let Self { api, json } = self;
        Content { api, json: if json.is_text() { json } else { api.dialect().content(json) } }
    }

    /// Its content, if that can end with a breakpoint.
    pub fn markable_content(self) -> Option<Content<'d>> {
        let json = self.api.dialect().markable_content(self.json)?;
        self.api.layout().takes_breakpoints.then_some(Content { api: self.api, json })
    }

    /// Its text parts, a line each. `None` if it has none, as when it only carries tool results.
    pub fn text(self) -> Option<Cow<'d, str>> {
        let texts = self.content().strings().filter_map(Json::text);
        texts.reduce(|joined, part| joined + "\n" + part)
    }

    /// Whether its text starts so. Most messages are ruled out by their first byte.
    pub fn starts_with(self, start: &str) -> bool {
        let content = self.content();
        let first =
            if content.json.is_text() { Some(content.json) } else { content.strings().next() };
        first.is_some_and(|first| first.may_start_with(start))
            && self.text().is_some_and(|text| text.starts_with(start))
    }

    /// Whether the API refuses a message of ours after it, at the end of a conversation.
    pub fn must_stay_last(self) -> bool {
        self.api.dialect().must_stay_last(self.json)
    }

    /// Whether it is a summary, in whose place the provider drops all before it.
    pub fn is_compaction(self) -> bool {
        self.api.dialect().is_compaction(self.json)
    }

    /// For a message of the model's: whether only tool results may answer it.
    pub fn takes_only_results(self) -> bool {
        self.api.dialect().takes_only_results(self.json)
    }

    /// For a message of the model's: the ids that the provider gave it and its tool calls.
    pub fn provider_ids(self) -> impl Iterator<Item = Cow<'d, str>> {
        let calls = self.api.dialect().tool_calls(self.json).items();
        let holders =
            [self.json].into_iter().chain(calls).chain(self.content().parts().map(|it| it.json));
        holders.filter_map(move |holder| self.api.dialect().provider_id(holder).text())
    }

    /// The id and the tool's name of each of its calls.
    pub fn calls(self) -> Vec<(Json<'d>, Json<'d>)> {
        self.api.dialect().calls(self.json)
    }

    /// The id of the call that each of its results answers.
    pub fn result_ids(self) -> Vec<Json<'d>> {
        self.api.dialect().result_ids(self.json)
    }

    /// The first key or kind of part that plain text could not carry.
    pub fn more_than_text(self) -> Option<Cow<'d, str>> {
        let is_plain = |key: Json<'_>| {
            key.is_any_of(&DESCRIPTIVE_KEYS)
                || key.is(self.api.layout().content)
                || Breakpoint::is_key(key)
        };
        let field = self.json.fields().find(|(key, value)| value.is_set() && !is_plain(*key));
        field.and_then(|(key, _)| key.text()).or_else(|| {
            let part = self.content().parts().find(|part| !part.string().is_text())?;
            Some(part.json.get("type").text().unwrap_or("content".into()))
        })
    }

    /// A new message with this one's role, spelt as the client spells it.
    pub fn sibling<'a>(self, content: impl Into<Fragment<'a>>) -> Fragment<'a> {
        self.api.dialect().new_message(&self.label().unwrap_or_default(), content.into())
    }

    pub fn set_text(self, splices: &mut Splices<'d>, text: &str) {
        splices.set(self.json, "content", text);
    }
}

/// What a message or the system field says: one string, or a list of parts.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Content<'d> {
    pub api: Api,
    pub json: Json<'d>,
}

impl<'d> Content<'d> {
    /// Empty for a string.
    pub fn parts(self) -> impl Iterator<Item = Part<'d>> + Clone {
        self.api.items(self.json).map(move |json| Part { api: self.api, json })
    }

    pub fn is_list(self) -> bool {
        self.api.is_list(self.json)
    }

    /// The content itself, or the string of each part that has text.
    pub fn strings(self) -> impl Iterator<Item = Json<'d>> {
        let all = [self.json].into_iter().chain(self.parts().map(Part::string));
        all.filter(|string| string.is_text())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum PartKind {
    Text,
    Thinking,
    ToolCall,
    ToolResult,
    Refusal,
    /// An image, a file, or whatever else has a type.
    Other,
    Untyped,
}

impl PartKind {
    pub(super) fn of_part(part: Json<'_>) -> Self {
        match part.get("type").text().as_deref() {
            Some("text" | "input_text" | "output_text") => Self::Text,
            Some("thinking" | "redacted_thinking") => Self::Thinking,
            Some("tool_use") => Self::ToolCall,
            Some("tool_result") => Self::ToolResult,
            Some("refusal") => Self::Refusal,
            Some(_) => Self::Other,
            None => Self::Untyped,
        }
    }
}

/// One block of a message's content.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Part<'d> {
    api: Api,
    pub json: Json<'d>,
}

impl<'d> Part<'d> {
    pub fn kind(self) -> PartKind {
        self.api.dialect().part_kind(self.json)
    }

    /// The string that holds its text. It is missing for a part with none.
    pub fn string(self) -> Json<'d> {
        self.api.dialect().part_text(self.json).unwrap_or(self.json.missing())
    }

    pub fn takes_breakpoint(self) -> bool {
        !matches!(self.kind(), PartKind::Thinking | PartKind::Refusal | PartKind::Untyped)
    }
}

/// New entries of a conversation, in the API's shape.
impl Api {
    pub(crate) fn message<'a>(self, role: Role, content: impl Into<Fragment<'a>>) -> Fragment<'a> {
        let role = match role {
            Role::System => self.layout().system_role,
            Role::Assistant => "assistant",
            Role::User | Role::Tool | Role::Other => "user",
        };
        self.dialect().new_message(role, content.into())
    }

    pub(crate) fn text_part<'a>(self, text: impl Into<Fragment<'a>>) -> Fragment<'a> {
        self.dialect().new_text_part(text.into())
    }
}

/// A kind of mark up to which a provider caches. A request, a tool, a message or a part holds it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Breakpoint {
    /// Routers that lead to Claude take it in any API.
    Anthropic,
    OpenAi,
}

impl Breakpoint {
    pub const ALL: [Self; 2] = [Self::Anthropic, Self::OpenAi];

    pub fn key(self) -> &'static str {
        match self {
            Self::Anthropic => "cache_control",
            Self::OpenAi => "prompt_cache_breakpoint",
        }
    }

    pub(super) fn is_key(key: Json<'_>) -> bool {
        Self::ALL.iter().any(|kind| key.is(kind.key()))
    }

    /// A mark of this kind with the provider's usual lifetime.
    pub fn mark(self) -> Fragment<'static> {
        match self {
            Self::Anthropic => json!({"type": "ephemeral"}).into(),
            Self::OpenAi => json!({"mode": "explicit"}).into(),
        }
    }

    /// An Anthropic mark that may stand before the marks of `later`, since a longer lifetime must
    /// come before a shorter one.
    pub fn mark_before<'d>(mut later: impl Iterator<Item = Json<'d>>) -> Fragment<'static> {
        if later.any(|holder| holder.at(&[Self::Anthropic.key(), "ttl"]).is("1h")) {
            json!({"type": "ephemeral", "ttl": "1h"}).into()
        } else {
            Self::Anthropic.mark()
        }
    }

    /// The mark of this kind that `holder` itself has.
    pub fn on(self, holder: Json<'_>) -> Option<Json<'_>> {
        holder.get(self.key()).if_set()
    }

    pub fn any_on(holder: Json<'_>) -> bool {
        Self::ALL.iter().any(|kind| kind.on(holder).is_some())
    }

    /// Whether `holder` has a mark, or holds a part or a tool call that has.
    pub fn any_within(holder: Json<'_>) -> bool {
        let parts = holder.get("content").or(holder.get("output")).items();
        Self::any_on(holder) || parts.chain(holder.get("tool_calls").items()).any(Self::any_within)
    }

    /// The parts and tool calls in `holder` that have a mark of this kind, then `holder` if it has one.
    pub fn holders_in(self, holder: Json<'_>) -> Vec<Json<'_>> {
        let inner = holder.get("content").items().chain(holder.get("tool_calls").items());
        inner
            .flat_map(|part| self.holders_in(part))
            .chain(self.on(holder).map(|_| holder))
            .collect()
    }

    pub fn set<'d>(self, splices: &mut Splices<'d>, holder: Json<'d>, mark: Fragment<'_>) {
        splices.set(holder, self.key(), mark);
    }

    pub fn remove<'d>(self, splices: &mut Splices<'d>, holder: Json<'d>) {
        splices.remove_field(holder, self.key());
    }
}
