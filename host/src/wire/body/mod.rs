//! A request body of a model API. All that is not changed is written back byte for byte.

mod breakpoints;
mod hints;
mod system;
mod tail;
#[cfg(test)]
mod tests;

use std::sync::OnceLock;

use serde_json::Value;

use self::system::Block;
use super::Placement;
use super::api::{Api, CACHE_CONTROL, has_role, is_system, message, text_of, tool_name};
use super::json::{Node, Object, parse_object};
use super::models::ModelFacts;
use crate::base::diagnostic::{Code, Diagnostic, Error, Result};
use crate::engine::host::Host;
use crate::engine::prompt::Prompt;
use crate::engine::request::{Request, Tool};
pub(crate) use breakpoints::openai_breakpoint;
pub(crate) use hints::unknown_hint;
pub(crate) use tail::is_tail;

/// A request body, captured or on its way to a provider.
#[derive(Clone, Debug)]
pub(crate) struct Body<'a> {
    api: Api,
    fields: Object<'a>,
    /// Unescaped once, and forgotten when the system text changes.
    blocks: OnceLock<Vec<Block>>,
}

impl<'a> Body<'a> {
    /// Splits the body into its fields, messages and tools. An error never quotes it.
    pub fn parse(api: Api, bytes: &'a [u8]) -> Result<Self> {
        let json = encoding_rs::UTF_8.decode_without_bom_handling_and_without_replacement(bytes);
        let Some(std::borrow::Cow::Borrowed(json)) = json else {
            return Err(Error::new(Code::INVALID_BODY, "not valid UTF-8"));
        };
        let body = Self::new(api, Self::split(json)?)?;
        if body.has_unreadable_system() {
            return Err(Error::new(
                Code::INVALID_BODY,
                "the system content is neither text nor parts with text",
            ));
        }
        Ok(body)
    }

    pub(crate) fn split(json: &'a str) -> Result<Object<'a>> {
        parse_object(json, &["messages", "input", "tools"])
    }

    pub(crate) fn new(api: Api, mut fields: Object<'a>) -> Result<Self> {
        let key = api.conversation_key();
        match fields.get_mut(key) {
            Some(Node::Array(messages)) => {
                let leading = messages.iter_mut().take_while(|message| is_system(message));
                leading.filter_map(|message| message.field_mut("content")).for_each(open_parts);
            }
            _ if api == Api::Responses => {}
            _ => return Err(Error::new(Code::INVALID_BODY, format!("`{key}` is not a list"))),
        }
        if let Some(system) = api.system_key().and_then(|key| fields.get_mut(key)) {
            open_parts(system);
        }
        Ok(Self { api, fields, blocks: OnceLock::new() })
    }

    pub fn api(&self) -> Api {
        self.api
    }

    /// As the caller wrote it. Empty if the body names none.
    pub fn model(&self) -> String {
        self.get(&["model"]).and_then(|model| model.text()).unwrap_or_default()
    }

    /// Sorted, each once. A provider's own tools that have no name are left out.
    pub fn tool_names(&self) -> Vec<String> {
        let mut names: Vec<String> =
            self.tools().iter().filter_map(|tool| tool_name(self.api, tool)).collect();
        names.sort_unstable();
        names.dedup();
        names
    }

    /// Whether the model may call a tool: there is one, and `tool_choice` does not forbid it.
    pub fn offers_tools(&self) -> bool {
        let choice = self.get(&["tool_choice"]);
        let choice = choice.and_then(|choice| choice.text().or_else(|| choice.text_at(&["type"])));
        !self.tools().is_empty() && choice.as_deref() != Some("none")
    }

    /// The render for this body: its model, its tools' names, and its system text as `core`.
    pub fn request(&self) -> Request {
        let tools = self.tool_names().into_iter().map(Tool::new);
        Request { core: Some(self.caller_prompt()), ..Request::new(self.model()).tools(tools) }
    }

    pub fn first_user_text(&self) -> Option<String> {
        self.plain_input().or_else(|| self.messages().iter().find_map(user_text))
    }

    /// Messages that only carry tool results do not count.
    pub fn latest_user_text(&self) -> Option<String> {
        self.plain_input().or_else(|| self.messages().iter().rev().find_map(user_text))
    }

    /// Adds a message, or an item of Responses, to the end of the conversation.
    pub fn append(&mut self, message: Value) {
        self.messages_mut().push(message.into());
    }

    /// Writes in `prompt`, which `host` rendered from this body's [`Self::caller_prompt`]: merges
    /// the system text, places the dynamic half, sorts the tools and fills in the hints.
    pub fn apply(&mut self, host: &Host, prompt: &Prompt, placement: Placement) -> Vec<Diagnostic> {
        let facts = ModelFacts::of(host, &self.model());
        let mut diagnostics = Vec::new();
        // A conversation that ends with the assistant's words asks the model to continue them.
        let continued = match self.api {
            Api::Responses => 0,
            _ => self.history().iter().rev().take_while(|m| has_role(m, &["assistant"])).count(),
        };
        let has_history = self.history().len() > continued || self.plain_input().is_some();
        if placement == Placement::Tail && has_history {
            self.write_system(prompt, Placement::Tail);
            self.place_tail(prompt.dynamic(), continued, &facts, &mut diagnostics);
        } else {
            self.write_system(prompt, Placement::System);
        }
        self.sort_tools();
        self.fill_hints(prompt, &facts, &mut diagnostics);
        diagnostics
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let size = self.fields.values().map(Node::size_hint).sum::<usize>();
        let mut bytes = Vec::with_capacity(size + size / 8 + 256);
        serde_json::to_writer(&mut bytes, &self.fields).expect("keys are strings");
        bytes
    }

    /// Whether the provider holds the earlier messages, so that the body has only the new ones.
    pub fn is_stored(&self) -> bool {
        is_stored(&self.fields)
    }

    pub(crate) fn fields(&self) -> &Object<'a> {
        &self.fields
    }

    pub(crate) fn get(&self, path: &[&str]) -> Option<Node<'a>> {
        self.fields.get(*path.first()?)?.get(&path[1..])
    }

    pub(crate) fn tools(&self) -> &[Node<'a>] {
        self.list("tools")
    }

    /// The conversation after its leading system messages.
    pub(crate) fn history(&self) -> &[Node<'a>] {
        &self.messages()[self.leading_count()..]
    }

    pub(crate) fn leading_count(&self) -> usize {
        self.messages().iter().take_while(|message| is_system(message)).count()
    }

    fn messages(&self) -> &[Node<'a>] {
        self.list(self.api.conversation_key())
    }

    fn list(&self, key: &str) -> &[Node<'a>] {
        if let Some(Node::Array(items)) = self.fields.get(key) { items } else { &[] }
    }

    /// Responses takes a string in place of one user message.
    pub(crate) fn plain_input(&self) -> Option<String> {
        self.fields.get(self.api.conversation_key())?.text()
    }

    fn messages_mut(&mut self) -> &mut Vec<Node<'a>> {
        let key = self.api.conversation_key();
        let list = self.fields.entry(key.into()).or_insert(Node::Array(Vec::new()));
        if list.array_mut().is_none() {
            let said = list.text().map(|text| message("user", Node::string(text)));
            *list = Node::Array(said.into_iter().collect());
        }
        list.array_mut().expect("it was just made a list")
    }

    pub(crate) fn sort_tools(&mut self) {
        let api = self.api;
        let Some(Node::Array(tools)) = self.fields.get_mut("tools") else {
            return;
        };
        // A breakpoint marks a place in the list, so it stays there. A deferred tool takes none.
        let mut marks = Vec::new();
        if tools.iter().any(|tool| tool.mentions(CACHE_CONTROL))
            && !tools.iter().any(|tool| tool.mentions("defer_loading"))
        {
            let marked = tools.iter_mut().enumerate().filter(|(_, t)| t.mentions(CACHE_CONTROL));
            marks.extend(marked.filter_map(|(at, tool)| Some((at, tool.take(CACHE_CONTROL)?))));
        }
        tools.sort_by_cached_key(|tool| tool_name(api, tool).ok_or_else(|| tool.json()));
        for (at, mark) in marks {
            tools[at].set(CACHE_CONTROL, mark);
        }
    }
}

pub(crate) fn is_stored(fields: &Object<'_>) -> bool {
    let mut ids =
        ["previous_response_id", "conversation"].iter().filter_map(|key| fields.get(*key));
    ids.any(|id| !id.is_null())
}

/// System text is read several times, and each read of a closed part would scan it again.
fn open_parts(content: &mut Node<'_>) {
    for part in content.array_mut().into_iter().flatten() {
        part.object_mut();
    }
}

fn user_text(message: &Node<'_>) -> Option<String> {
    (has_role(message, &["user"]) && !is_tail(message)).then(|| text_of(message)).flatten()
}
