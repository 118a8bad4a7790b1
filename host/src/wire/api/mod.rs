//! The model APIs. Each has one file, which owns its request layout, its replies and its errors.

mod anthropic;
mod chat;
#[cfg(test)]
mod reply_tests;
mod responses;

use std::borrow::Cow;

use serde_json::Value;

use super::document::{Fragment, Json};
use super::hint::{Effort, Hint};
use super::reply::Replies;
use crate::base::keyword::keywords;

/// Marks a cache breakpoint for Anthropic, and for routers that lead there.
pub(crate) const CACHE_CONTROL: &str = "cache_control";
/// Marks one for OpenAI.
pub(crate) const CACHE_BREAKPOINT: &str = "prompt_cache_breakpoint";
pub(crate) const BREAKPOINT_KEYS: [&str; 2] = [CACHE_CONTROL, CACHE_BREAKPOINT];
pub(crate) const CACHE_KEY: &str = "prompt_cache_key";

keywords! {
    /// An API that takes a system prompt and a conversation.
    pub(crate) enum Api {
        Anthropic = "anthropic",
        Responses = "openai-responses",
        Chat = "openai-chat",
    }
}

impl Api {
    /// The path of its field for a hint, if it has one.
    pub(super) fn hint_field(self, key: &str) -> Option<&'static [&'static str]> {
        self.layout().hints.iter().find(|(hint, _)| *hint == key).map(|(_, path)| *path)
    }

    /// In the order in which they are tried on a body whose API is not known.
    pub const ALL: [Self; 3] = [Self::Responses, Self::Chat, Self::Anthropic];

    pub fn replies(self) -> &'static dyn Replies {
        match self {
            Self::Anthropic => &anthropic::Anthropic,
            Self::Responses => &responses::Responses,
            Self::Chat => &chat::Chat,
        }
    }

    pub fn requests(self) -> &'static dyn Requests {
        match self {
            Self::Anthropic => &anthropic::Anthropic,
            Self::Responses => &responses::Responses,
            Self::Chat => &chat::Chat,
        }
    }

    pub fn layout(self) -> &'static Layout {
        self.requests().layout()
    }

    pub fn text_part<'a>(self, text: impl Into<Fragment<'a>>) -> Fragment<'a> {
        Fragment::object([("type", self.layout().text_part.into()), ("text", text.into())])
    }
}

/// The path to a field of a request, and a value for it.
pub(crate) type Field = (&'static [&'static str], Value);

/// Where an API's requests keep things.
pub(crate) struct Layout {
    /// The paths, after `/v1/`, that take such a request.
    pub paths: &'static [(&'static str, Purpose)],
    /// The field that holds the conversation.
    pub conversation: &'static str,
    /// Whether that field may be left out, or be a string in place of one user message.
    pub takes_plain_input: bool,
    /// The field that holds system text outside the conversation.
    pub system: Option<&'static str>,
    /// The `type` of a part that holds text.
    pub text_part: &'static str,
    /// The role of text that we add after the history.
    pub tail_role: &'static str,
    /// Whether a conversation that ends with the assistant's words asks the model to continue them.
    pub takes_prefill: bool,
    /// Which of a conversation's system messages it has no place for, unless the model's facts say.
    pub misplaced_system: MisplacedSystem,
    pub caching: Caching,
    /// The field of each request hint that it takes, by the hint's key. That of `thinking` is a fact
    /// of the model.
    pub hints: &'static [(&'static str, &'static [&'static str])],
    /// The fields that a provider writes into the prompt.
    pub prefix_settings: &'static [Setting],
}

/// What a request's prompt is sent for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// The model's next reply.
    Turn,
    TokenCount,
    /// A shorter history, to go on with.
    Compaction,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum MisplacedSystem {
    None,
    Leading,
    All,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Caching {
    /// Only up to a `cache_control`.
    Explicit,
    /// Any prefix. `always_keyed` bodies get a `prompt_cache_key` from us if they have none.
    Automatic { always_keyed: bool },
}

/// From where a change of a setting loses the cache.
#[derive(Clone, Copy)]
pub(crate) enum Reach {
    Everything,
    /// The same, but only in a request that has tools.
    Tools,
    System,
    History,
}

/// A field that a provider or a chat template writes into the prompt, or that selects a cache.
pub(crate) struct Setting {
    pub path: &'static [&'static str],
    pub reach: Reach,
    /// As compact JSON: the values that mean the same as none, for every model.
    pub defaults: &'static [&'static str],
    /// Its keys that have no say in the prompt.
    pub ignored_keys: &'static [&'static str],
}

impl Setting {
    const fn new(path: &'static [&'static str], reach: Reach) -> Self {
        Self { path, reach, defaults: &[], ignored_keys: &[] }
    }

    const fn by_default(self, defaults: &'static [&'static str]) -> Self {
        Self { defaults, ..self }
    }

    const fn ignoring(self, ignored_keys: &'static [&'static str]) -> Self {
        Self { ignored_keys, ..self }
    }
}

/// What vLLM, llama.cpp and their like take on any API.
const TEMPLATE_ARGUMENTS: Setting =
    Setting::new(&["chat_template_kwargs"], Reach::Everything).by_default(&["{}"]);
const CACHE_SALT: Setting = Setting::new(&["cache_salt"], Reach::Everything);
/// What both of OpenAI's APIs take.
const SERVICE_TIER: Setting =
    Setting::new(&["service_tier"], Reach::Everything).by_default(&[r#""auto""#, r#""default""#]);
const PARALLEL_CALLS: Setting =
    Setting::new(&["parallel_tool_calls"], Reach::Tools).by_default(&["true"]);

/// A history that the provider holds, so that a body has only the new messages.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum StoredHistory<'d> {
    /// All up to the reply with this id.
    AfterReply(Cow<'d, str>),
    /// The conversation with this id, to which each request adds.
    Named(Cow<'d, str>),
}

/// Where a body that we compose gets its system text.
pub(crate) struct SystemSlot {
    /// Of a leading message, or `None` for the system field.
    pub role: Option<&'static str>,
    /// One part for each half, and not one string.
    pub in_parts: bool,
}

/// A tool of the caller's, in no API's shape yet.
pub(crate) struct ToolDefinition<'a> {
    pub name: &'a str,
    pub description: Option<&'a str>,
    pub schema: Fragment<'a>,
    pub strict: Option<bool>,
}

/// How one API's requests are read and written. `body` is a whole request.
pub(crate) trait Requests {
    fn layout(&self) -> &'static Layout;

    /// Whether a captured body shows signs that are this API's own.
    fn recognises(&self, body: Json<'_>) -> bool;

    /// `None` for a provider's own tool that has only a type.
    fn tool_name<'d>(&self, tool: Json<'d>) -> Option<Cow<'d, str>> {
        tool.get("name").text()
    }

    /// Whether a message that opens the conversation counts as system text.
    fn is_system_text(&self, message: Json<'_>) -> bool {
        is_system(message)
    }

    /// The list of tools in an item of the conversation that only offers tools.
    fn tools_in<'d>(&self, _item: Json<'d>) -> Option<Json<'d>> {
        None
    }

    fn shape_tool<'a>(&self, tool: ToolDefinition<'a>) -> Fragment<'a>;

    fn stored_history<'d>(&self, _body: Json<'d>) -> Option<StoredHistory<'d>> {
        None
    }

    /// Whether the provider holds the system text and the tools too, and refuses them in this body.
    fn inherits_prompt(&self, _body: Json<'_>) -> bool {
        false
    }

    /// Whether the provider shows this body's messages to the model on later turns too.
    fn keeps_messages(&self, body: Json<'_>) -> bool {
        self.stored_history(body).is_some()
    }

    /// Whether the API refuses a message of ours after this one, at the end of a conversation.
    fn must_stay_last(&self, _item: Json<'_>) -> bool {
        false
    }

    /// `params` are the fields that the caller gave.
    fn system_slot(&self, params: Json<'_>, has_breakpoints: bool) -> SystemSlot;

    /// Fields that the API requires, for a caller who left them out.
    fn required_fields(&self, _params: Json<'_>) -> Vec<(&'static str, Value)> {
        Vec::new()
    }

    /// The content of a message that can end with a breakpoint.
    fn markable_content<'d>(&self, message: Json<'d>) -> Option<Json<'d>> {
        is_message(message).then(|| message.get("content"))
    }

    /// Whether the endpoint for `purpose` has the field of a hint that a turn takes.
    fn takes_hint(&self, _hint: &str, _purpose: Purpose) -> bool {
        true
    }

    /// The caller's field beside which the API would refuse this hint.
    fn hint_rival(&self, _hint: Hint, _body: Json<'_>) -> Option<&'static str> {
        None
    }

    /// The caller's field that steers sampling, which some models refuse beside an effort.
    fn sampling_field(&self, body: Json<'_>) -> Option<&'static str> {
        first_set(body, &["temperature", "top_p"])
    }

    /// What to write for a hint whose field is at `path`.
    fn hint_fields(
        &self,
        path: &'static [&'static str],
        hint: Hint,
        _body: Json<'_>,
    ) -> Vec<Field> {
        vec![(path, hint.value())]
    }

    /// Whether the rest of the body rules out this effort, for any model.
    fn refuses_effort(&self, _effort: Effort, _body: Json<'_>) -> bool {
        false
    }
}

impl<'a> ToolDefinition<'a> {
    /// Its fields after any in `start`, with the schema under `schema_key`.
    fn add_to(self, start: Fragment<'a>, schema_key: &'static str) -> Fragment<'a> {
        let mut shape = start.with("name", self.name);
        shape = self.description.into_iter().fold(shape, |it, text| it.with("description", text));
        shape = shape.with(schema_key, self.schema);
        self.strict.into_iter().fold(shape, |it, strict| it.with("strict", Value::from(strict)))
    }
}

pub(crate) fn message<'a>(role: &str, content: impl Into<Fragment<'a>>) -> Fragment<'a> {
    Fragment::object([("role", role.into()), ("content", content.into())])
}

/// Responses has other items beside its messages.
fn is_message(item: Json<'_>) -> bool {
    item.get("type").if_set().is_none_or(|kind| kind.is("message"))
}

pub(crate) fn has_role(message: Json<'_>, role: &str) -> bool {
    message.get("role").is(role)
}

pub(crate) fn is_system(message: Json<'_>) -> bool {
    message.get("role").is_any_of(&["system", "developer"]) && is_message(message)
}

/// Whether a tool is only a name for the group in its `tools`.
pub(crate) fn is_namespace(tool: Json<'_>) -> bool {
    tool.get("type").is("namespace")
}

pub(crate) fn is_thinking(block: Json<'_>) -> bool {
    block.get("type").is_any_of(&["thinking", "redacted_thinking"])
}

/// Its text parts, a line each. `None` if it has none, as when it only carries tool results.
pub(crate) fn text_of(message: Json<'_>) -> Option<Cow<'_, str>> {
    let content = message.get("content");
    let parts = content.items().filter_map(|part| part.get("text").text());
    content.text().or_else(|| parts.reduce(|joined, part| joined + "\n" + part))
}

/// Whether its [text](text_of) starts so. Most messages are ruled out by their first byte.
pub(crate) fn text_starts_with(message: Json<'_>, start: &str) -> bool {
    let content = message.get("content");
    let mut strings = [content].into_iter().chain(content.items().map(|part| part.get("text")));
    strings.find(|string| string.is_text()).is_some_and(|first| first.may_start_with(start))
        && text_of(message).is_some_and(|text| text.starts_with(start))
}

pub(crate) fn has_breakpoint(json: Json<'_>) -> bool {
    BREAKPOINT_KEYS.iter().any(|key| json.get(key).is_set())
}

/// The first of `keys` that `body` sets to more than nothing.
fn first_in_use(body: Json<'_>, keys: &[&'static str]) -> Option<&'static str> {
    let is_nothing = |value: Json<'_>| {
        !value.is_set()
            || value.raw() == "false"
            || value.raw().parse() == Ok(0.0)
            || value.is_object() && value.fields().next().is_none()
    };
    keys.iter().copied().find(|key| !is_nothing(body.get(key)))
}

/// The first of `keys` that `body` sets.
fn first_set(body: Json<'_>, keys: &[&'static str]) -> Option<&'static str> {
    keys.iter().copied().find(|key| body.get(key).is_set())
}
