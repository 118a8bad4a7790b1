//! Tools in any API: those that a request has, and new ones in an API's shape.

use std::borrow::Cow;

use serde_json::{Value, json};

use super::Api;
use crate::wire::document::{Fragment, Json};

/// What OpenAI, Anthropic and MCP call a tool's schema.
pub(crate) const SCHEMA_KEYS: [&str; 3] = ["parameters", "input_schema", "inputSchema"];

/// What Anthropic calls examples of a tool's input, which reads like a slip for the schema.
pub(crate) const EXAMPLES_KEY: &str = "input_examples";

/// One entry of a request's list of tools.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Tool<'d> {
    pub api: Api,
    pub json: Json<'d>,
}

impl<'d> Tool<'d> {
    /// Each tool of `list`, with each namespace followed by its members.
    pub fn all_in(api: Api, list: Json<'d>) -> impl Iterator<Item = Self> + Clone {
        list.items().flat_map(move |json| {
            let members = is_namespace(json).then(|| json.get("tools").items());
            let all = [json].into_iter().chain(members.into_iter().flatten());
            all.map(move |json| Self { api, json })
        })
    }

    /// `None` for a provider's own tool that has only a type.
    pub fn name(self) -> Option<Cow<'d, str>> {
        self.api.dialect().tool_name(self.json)
    }

    /// Its name, or else its type.
    pub fn label(self) -> Cow<'d, str> {
        self.name().or_else(|| self.json.get("type").text()).unwrap_or_default()
    }

    pub fn is_namespace(self) -> bool {
        is_namespace(self.json)
    }

    /// A deferred tool enters the history when it is found, so it is not in the cached prefix and
    /// takes no breakpoint.
    pub fn is_deferred(self) -> bool {
        self.json.get("defer_loading").is_true()
    }
}

/// Whether a tool is only a name for the group in its `tools`.
pub(super) fn is_namespace(tool: Json<'_>) -> bool {
    tool.get("type").is("namespace")
}

/// A tool of the caller's, in no API's shape yet.
pub(crate) struct ToolDefinition<'a> {
    pub name: &'a str,
    pub description: Option<&'a str>,
    pub schema: Fragment<'a>,
    pub strict: Option<bool>,
}

impl<'a> ToolDefinition<'a> {
    /// Its fields after any in `start`, with the schema under `schema_key`.
    pub(super) fn add_to(self, start: Fragment<'a>, schema_key: &'static str) -> Fragment<'a> {
        let mut shape = start.with("name", self.name);
        if let Some(description) = self.description {
            shape = shape.with("description", description);
        }
        shape = shape.with(schema_key, self.schema);
        if let Some(strict) = self.strict {
            shape = shape.with("strict", Value::from(strict));
        }
        shape
    }
}

/// A tool's schema with the type `object`, which providers require. `None` if it has another type.
pub(crate) fn object_schema(schema: Json<'_>, is_strict: bool) -> Option<String> {
    if schema.fields().next().is_none() {
        let mut empty = json!({"type": "object", "properties": {}});
        if is_strict {
            (empty["required"], empty["additionalProperties"]) = (json!([]), false.into());
        }
        return Some(empty.to_string());
    }
    let mut splices = schema.splices();
    match schema.get("type").if_set() {
        None => splices.set(schema, "type", "object"),
        Some(kind) if kind.is("object") => {}
        Some(_) => return None,
    }
    Some(splices.apply())
}
