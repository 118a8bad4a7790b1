//! The model APIs. Each has one file, and only this directory spells their JSON keys.
//!
//! An API's file implements [`Dialect`]. Through it, the rest of the crate sees every request alike:
//! as [`Message`]s with a [`Role`] and [`Part`]s, as [`Tool`]s, and as [`Fields`].

mod anthropic;
mod chat;
pub(crate) mod commentary;
mod endpoint;
mod field_name;
mod fields;
mod gemini;
mod join;
mod ollama;
pub(crate) mod reading;
pub(crate) mod recognise;
#[cfg(feature = "server")]
pub(crate) mod redact;
pub(crate) mod reply;
#[cfg(test)]
mod reply_tests;
mod responses;
#[cfg(feature = "cli")]
mod samples;
pub(crate) mod schema;
#[cfg(test)]
mod schema_tests;
mod tool;
mod view;

use std::borrow::Cow;

use serde_json::Value;

use super::document::{Draft, Fragment, Json, Splices};
use super::hint::{Effort, Hint};
use crate::base::keyword::keywords;
pub(crate) use endpoint::{Endpoint, Purpose, RequestPath, VERSIONS, may_call_model};
pub(crate) use field_name::FieldName;
pub(crate) use fields::{
    DropRequest, Field, FieldPath, Fields, Reach, Setting, StoredHistory, Target, ThinkingField,
};
use reply::Replies;
pub(crate) use tool::{
    Declaration, EXAMPLES_KEY, SCHEMA_KEYS, Tool, ToolDefinition, object_schema,
};
pub(crate) use view::{Breakpoint, Content, Message, Part, PartKind, Role};

keywords! {
    /// A provider's API, which decides the shape of a request's body.
    pub enum Api {
        /// Anthropic's Messages.
        Anthropic = "anthropic",
        /// OpenAI's Responses.
        OpenAiResponses = "openai-responses",
        /// OpenAI's Chat Completions, which many other servers copy.
        OpenAiChat = "openai-chat",
        /// Google's Gemini, on the Developer API or on Vertex AI.
        Gemini = "gemini",
        /// Ollama's own `/api/chat`.
        Ollama = "ollama",
    }
}

impl Api {
    /// In the order in which they are tried on a body whose API is not known.
    pub(crate) const ALL: [Self; 5] =
        [Self::Gemini, Self::OpenAiResponses, Self::Ollama, Self::OpenAiChat, Self::Anthropic];

    pub(crate) fn dialect(self) -> &'static dyn Dialect {
        match self {
            Self::Anthropic => &anthropic::Anthropic,
            Self::OpenAiResponses => &responses::Responses,
            Self::OpenAiChat => &chat::Chat,
            Self::Gemini => &gemini::Gemini,
            Self::Ollama => &ollama::Ollama,
        }
    }

    pub(crate) fn layout(self) -> &'static Layout {
        self.dialect().layout()
    }

    /// The value of `key` in `holder`, in any spelling that the API takes.
    pub(crate) fn get<'d>(self, holder: Json<'d>, key: &str) -> Json<'d> {
        holder.get(&self.dialect().spelling(holder, key))
    }

    /// The items of a list, or the object that the API takes in the place of a list of one.
    pub(crate) fn items(self, list: Json<'_>) -> impl Iterator<Item = Json<'_>> + Clone {
        list.items().chain((list.is_object() && self.is_list(list)).then_some(list))
    }

    pub(crate) fn is_list(self, json: Json<'_>) -> bool {
        json.is_array() || json.is_object() && self.layout().takes_lone_items
    }

    /// Whether `path` is one of its [routes](Layout::routes).
    pub(crate) fn has_route(self, path: &str) -> bool {
        let mut routes = self.layout().routes.iter();
        routes.any(|it| path == *it || (it.ends_with('/') && path.starts_with(it)))
    }

    /// The field for the hint with this key, if the API has one.
    pub(crate) fn hint_field(self, key: &str) -> Option<FieldPath> {
        self.layout().hints.iter().find(|(hint, _)| *hint == key).map(|(_, path)| *path)
    }
}

/// Where an API's requests keep things, and what its providers accept.
pub(crate) struct Layout {
    /// The paths, after `/v1/`, that take such a request.
    pub paths: &'static [(&'static str, Purpose)],
    /// The paths, without their leading `/`, that its clients put after a bare host. One that ends
    /// in `/` stands for all below it.
    pub routes: &'static [&'static str],
    /// The field that holds the conversation.
    pub conversation: &'static str,
    /// What the API calls one entry of the conversation.
    pub entry_noun: &'static str,
    /// The field that holds what an entry says.
    pub content: &'static str,
    /// Whether the conversation may be left out, or be a string in place of one user message.
    pub takes_plain_input: bool,
    /// Whether a message's content may be a list of parts.
    pub takes_parts: bool,
    /// Whether an object may stand in the place of a list of one.
    pub takes_lone_items: bool,
    /// Whether a message may end with a [`Breakpoint`].
    pub takes_breakpoints: bool,
    /// The field that holds system text outside the conversation.
    pub system: Option<&'static str>,
    /// Whether the system field may be a list of parts.
    pub takes_system_parts: bool,
    /// Whether the server has system text of its own, which a leading system message switches off.
    pub has_default_system: bool,
    /// Whether a system message can stand after the history has begun, for any model.
    pub has_late_system: bool,
    /// The `type` of a part that holds text.
    pub text_part: &'static str,
    /// The API's word for [`Role::System`] in a message that we write.
    pub system_role: &'static str,
    /// Whether a late system message must follow a user's, and only the model may speak after it.
    pub system_precedes_model: bool,
    /// Whether a conversation that ends with the assistant's words asks the model to continue them.
    pub takes_prefill: bool,
    /// Which of a conversation's system messages it has no place for, unless the model's facts say.
    pub misplaced_system: MisplacedSystem,
    pub caching: Caching,
    /// The field of each request hint that it takes, by the hint's key. The field of `thinking` is a
    /// fact of the model.
    pub hints: &'static [(&'static str, FieldPath)],
    /// Whether the effort governs only thinking, and so has no meaning while thinking is off.
    pub effort_is_for_thinking: bool,
    /// The fields that a provider writes into the prompt.
    pub prefix_settings: &'static [Setting],
    /// Whether a reply may hold [`commentary`].
    pub has_commentary: bool,
    /// Whether a reply's count of input tokens leaves out those read from the cache and written to it.
    pub input_excludes_cache: bool,
    /// Whether a stream has usage only if its request asks for that.
    pub streams_usage_on_request: bool,
    /// Whether a stream is whole once it has given its reason to stop.
    pub may_end_unclosed: bool,
    /// The API whose signs this one's bodies have too.
    pub passes_for: Option<Api>,
}

impl Layout {
    /// What most APIs have. Each one's file gives only what differs.
    const USUAL: Self = Self {
        paths: &[],
        routes: &[],
        conversation: "messages",
        entry_noun: "message",
        content: "content",
        takes_plain_input: false,
        takes_parts: true,
        takes_lone_items: false,
        takes_breakpoints: true,
        system: None,
        takes_system_parts: false,
        has_default_system: false,
        has_late_system: true,
        text_part: "text",
        system_role: "system",
        system_precedes_model: false,
        takes_prefill: true,
        misplaced_system: MisplacedSystem::All,
        caching: Caching::Automatic { always_keyed: false },
        hints: &[],
        effort_is_for_thinking: true,
        prefix_settings: &[],
        has_commentary: false,
        input_excludes_cache: false,
        streams_usage_on_request: false,
        may_end_unclosed: false,
        passes_for: None,
    };
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum MisplacedSystem {
    None,
    Leading,
    All,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Caching {
    /// Only up to a breakpoint.
    Explicit,
    /// Any prefix. A body that we compose for an `always_keyed` API gets a cache key if it has none.
    Automatic { always_keyed: bool },
}

/// Where a body that we compose gets its system text.
pub(crate) struct SystemSlot {
    /// A leading message, and not the system field.
    pub in_message: bool,
    /// One part for each half, and not one string.
    pub in_parts: bool,
}

/// How one API's requests are read and written. `body` is a whole request. The defaults are the
/// shapes that OpenAI's and Anthropic's APIs share.
pub(crate) trait Dialect: Replies {
    fn layout(&self) -> &'static Layout;

    /// The endpoint at a path that says more than those in [`Layout::paths`] do: the model, or how
    /// the reply comes.
    fn endpoint(&self, _path: RequestPath<'_>) -> Option<Endpoint> {
        None
    }

    /// Whether a POST of `body` to a path that is no endpoint calls a model, if the API knows.
    fn calls_model(&self, _path: RequestPath<'_>, _body: &[u8]) -> Option<bool> {
        None
    }

    /// Something in the body that only this API has, in words for an error.
    fn own_sign(&self, body: Json<'_>) -> Option<&'static str>;

    /// Whether a body whose API is not known is likeliest to be of this one.
    fn resembles(&self, body: Json<'_>) -> bool {
        self.own_sign(body).is_some()
    }

    /// Whether the body only loads or unloads a model, and puts nothing before it.
    fn only_loads(&self, _body: &[u8]) -> bool {
        false
    }

    /// Why the provider may not read this body as we do, if it may not.
    fn why_ambiguous(&self, _body: Json<'_>) -> Option<&'static str> {
        None
    }

    /// The request in a document that may wrap one. That is the `body` of the other methods.
    fn request_in<'d>(&self, root: Json<'d>) -> Json<'d> {
        root
    }

    /// `key` as `holder` spells it, or as it is given if `holder` lacks it.
    fn spelling<'k>(&self, _holder: Json<'k>, key: &'k str) -> Cow<'k, str> {
        key.into()
    }

    fn target<'d>(&self, body: Json<'d>) -> Target<'d> {
        let model = body.get(fields::MODEL).text().unwrap_or_default();
        Target { model, is_streamed: body.get("stream").is_true() }
    }

    fn role(&self, message: Json<'_>) -> Role {
        Role::of_message(message)
    }

    /// A string, or a list of parts.
    fn content<'d>(&self, message: Json<'d>) -> Json<'d> {
        message.get(self.layout().content)
    }

    /// The content of the field that holds system text.
    fn system_content<'d>(&self, field: Json<'d>) -> Json<'d> {
        field
    }

    /// The content of a message that can end with a breakpoint.
    fn markable_content<'d>(&self, message: Json<'d>) -> Option<Json<'d>> {
        view::is_message(message).then(|| self.content(message))
    }

    fn part_kind(&self, part: Json<'_>) -> PartKind {
        PartKind::of_part(part)
    }

    /// Where a part would have the words that its message says. `None` if it has other text there.
    fn part_text<'d>(&self, part: Json<'d>) -> Option<Json<'d>> {
        Some(part.get("text"))
    }

    /// The id that the provider gave a message, a part or a tool call.
    fn provider_id<'d>(&self, holder: Json<'d>) -> Json<'d> {
        holder.get("call_id").or(holder.get("id"))
    }

    /// The tool calls that a message of the model's holds beside its parts.
    fn tool_calls<'d>(&self, message: Json<'d>) -> Json<'d> {
        message.get("tool_calls")
    }

    /// The id and the tool's name of each call in a message.
    fn calls<'d>(&self, message: Json<'d>) -> Vec<(Json<'d>, Json<'d>)> {
        let parts = self.content(message).items();
        let parts = parts.filter(|part| self.part_kind(*part) == PartKind::ToolCall);
        let named = |call: Json<'d>| call.get("function").or(call.get("custom")).or(call);
        let calls = self.tool_calls(message).items().chain(parts);
        calls.map(|call| (call.get("id"), named(call).get("name"))).collect()
    }

    /// The id of the call that each result in a message answers.
    fn result_ids<'d>(&self, message: Json<'d>) -> Vec<Json<'d>> {
        let parts = self.content(message).items();
        let parts = parts.filter(|part| self.part_kind(*part) == PartKind::ToolResult);
        let own = message.get("tool_call_id").if_set();
        own.into_iter().chain(parts.map(|part| part.get("tool_use_id"))).collect()
    }

    /// Gives a message of the model's the reasoning that some providers require, if it has none.
    fn pad_reasoning<'d>(&self, _message: Json<'d>, _splices: &mut Splices<'d>) {}

    /// Whether a message that opens the conversation counts as system text.
    fn is_system_text(&self, message: Json<'_>) -> bool {
        self.role(message) == Role::System
    }

    /// Whether the API refuses a message of ours after this one, at the end of a conversation.
    fn must_stay_last(&self, _message: Json<'_>) -> bool {
        false
    }

    fn new_message<'a>(&self, role: &str, content: Fragment<'a>) -> Fragment<'a> {
        Fragment::object([("role", role.into()), ("content", content)])
    }

    /// The value of the system field.
    fn new_system<'a>(&self, content: Fragment<'a>) -> Fragment<'a> {
        content
    }

    fn new_text_part<'a>(&self, text: Fragment<'a>) -> Fragment<'a> {
        Fragment::object([("type", self.layout().text_part.into()), ("text", text)])
    }

    /// The list of tools in an entry of the conversation that only offers tools.
    fn tools_in<'d>(&self, _message: Json<'d>) -> Option<Json<'d>> {
        None
    }

    /// The list of tools in an entry of a list of tools that groups others.
    fn tool_members<'d>(&self, tool: Json<'d>) -> Option<Json<'d>> {
        tool.get("type").is("namespace").then(|| tool.get("tools"))
    }

    /// Whether the caller lets the model call none of the tools.
    fn forbids_tools(&self, body: Json<'_>) -> bool {
        let choice = body.get("tool_choice").or(body.get("function_call"));
        choice.get("type").or(choice).is("none")
    }

    /// `None` for a provider's own tool that has only a type.
    fn tool_name<'d>(&self, tool: Json<'d>) -> Option<Cow<'d, str>> {
        tool.get("name").text()
    }

    fn stored_history<'d>(&self, _body: Json<'d>) -> Option<StoredHistory<'d>> {
        None
    }

    /// Whether the provider holds the system text and the tools too, and refuses them in this body.
    fn inherits_prompt(&self, _body: Json<'_>) -> bool {
        false
    }

    /// Why the provider would refuse this body with an overlay, if it would.
    fn why_closed(&self, _body: Json<'_>) -> Option<&'static str> {
        None
    }

    /// Whether the provider shows this body's messages to the model on later turns too.
    fn keeps_messages(&self, body: Json<'_>) -> bool {
        self.stored_history(body).is_some()
    }

    /// Whether the body lets the provider drop old messages, or put a summary in their place.
    fn may_drop_messages(&self, _body: Json<'_>) -> bool {
        false
    }

    /// Has the provider refuse a body that is too long, where it would drop messages.
    fn forbid_dropping(&self, _draft: &mut Draft<'_>) {}

    /// Whether the provider keeps this body for a later one to go on from, unless it is told not to.
    fn may_store(&self, _body: Json<'_>) -> bool {
        false
    }

    /// Whether this message is a summary, in whose place the provider drops all before it.
    fn is_compaction(&self, _message: Json<'_>) -> bool {
        false
    }

    /// Whether only tool results may answer this message of the model's.
    fn takes_only_results(&self, _message: Json<'_>) -> bool {
        false
    }

    /// Asks the provider to drop the thinking blocks that do not fit their prefix, and not to refuse
    /// the request.
    fn ask_to_drop_thinking(&self, _draft: &mut Draft<'_>) -> DropRequest {
        DropRequest::Needless
    }

    /// This method and the next two compose a body, which is done for neither Gemini nor Ollama.
    fn new_tool<'a>(&self, tool: ToolDefinition<'a>) -> Fragment<'a> {
        let function = tool.add_to(Fragment::object([]), "parameters");
        Fragment::object([("type", "function".into()), ("function", function)])
    }

    /// `params` are the fields that the caller gave.
    fn system_slot(&self, _params: Json<'_>, has_breakpoints: bool) -> SystemSlot {
        // Many servers that copy Chat Completions take only a string here.
        SystemSlot { in_message: true, in_parts: has_breakpoints }
    }

    /// Fields that the API requires, for a caller who left them out.
    fn required_fields(&self, _params: Json<'_>) -> Vec<(&'static str, Value)> {
        Vec::new()
    }

    /// The keys that lead to the field that a rule calls `name`, unless a hint's field is that.
    /// `None` if the API has no such field.
    fn field_path(&self, name: &str) -> Option<Vec<String>> {
        field_name::as_named(name)
    }

    /// The field that the API refuses beside the one at `path`.
    fn rival_field(&self, _path: &[String]) -> Option<FieldPath> {
        None
    }

    /// A plugin's value for the field at `path`, as the API spells it. `None` if it has no such value.
    fn field_value(&self, _path: &[String], value: Value) -> Option<Value> {
        Some(value)
    }

    /// Whether the endpoint for `purpose` has the field of a hint that a turn takes.
    fn takes_hint(&self, _hint: &str, _purpose: Purpose) -> bool {
        true
    }

    /// Whether the API takes this hint for a model whose facts do not say.
    fn takes_on_any_model(&self, _hint: Hint) -> bool {
        false
    }

    /// The field that switches thinking on or off on this API, for a model whose facts name `own`.
    fn thinking_field(&self, own: ThinkingField, _is_on: bool) -> Option<ThinkingField> {
        (own != ThinkingField::Budget).then_some(own)
    }

    /// The caller's field beside which the API would refuse this hint.
    fn hint_rival(&self, _hint: Hint, _body: Json<'_>) -> Option<&'static str> {
        None
    }

    /// The caller's field that steers sampling, which some models refuse beside an effort.
    fn sampling_field(&self, body: Json<'_>) -> Option<&'static str> {
        fields::first_set(body, &["temperature", "top_p"])
    }

    /// What to write for a hint whose field is at `path`.
    fn hint_fields(&self, path: FieldPath, hint: Hint, _body: Json<'_>) -> Vec<Field> {
        vec![(path, hint.value())]
    }

    /// Whether the rest of the body rules out this effort, for any model.
    fn refuses_effort(&self, _effort: Effort, _body: Json<'_>) -> bool {
        false
    }
}
