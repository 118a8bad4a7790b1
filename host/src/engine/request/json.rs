//! A request as JSON, which has its three parts side by side, and the bound on how deep it nests.

use std::borrow::Cow;
use std::collections::BTreeMap;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_json::value::RawValue;

use super::{Brief, Facts, Format, Mode, Personality, StableInputs, Tool, Turn, WireOptions};
use crate::base::diagnostic::{Code, Error, Result};
use crate::wire::api::SCHEMA_KEYS;
use crate::wire::body::Placement;

const MAX_DEPTH: usize = 128;

/// Everything that a prompt depends on, apart from the host's files and plugins.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
#[schemars(transform = with_input_alias)]
pub(super) struct Request {
    /// The model id, as the provider takes it.
    model: String,
    /// Such as `openai` or `openrouter`.
    #[serde(default)]
    provider: String,
    /// Default: `full`, or `minimal` with a `brief`.
    mode: Option<Mode>,
    /// Selects `[agents.NAME]`. Default: `main`.
    agent: Option<String>,
    /// A client profile, such as `codex`.
    #[serde(skip_serializing_if = "Option::is_none")]
    client: Option<String>,
    /// A variant under `[variants]`. Default: `default`.
    #[serde(skip_serializing_if = "Option::is_none")]
    variant: Option<String>,
    personality: Option<Personality>,
    /// The callable tools, in any order.
    #[serde(default)]
    #[schemars(with = "Vec<GivenTool>")]
    tools: Vec<Tool>,
    #[serde(default)]
    turn: Turn,
    /// These win over `[facts]` in host.toml.
    #[serde(default)]
    facts: Facts,
    /// Workspace files to swap or add for this request, as name and text.
    #[serde(default)]
    files: BTreeMap<String, String>,
    /// The caller's own prompt, to merge into in place of ours.
    core: Option<String>,
    /// A sub-agent's task.
    brief: Option<Brief>,
    /// The form of the answer.
    format: Option<Format>,
    /// For a provider format: the conversation, in that API's own shape.
    #[serde(alias = "input")]
    messages: Option<Box<RawValue>>,
    /// For a provider format: more fields of the body, such as `max_tokens`. They win over hints.
    params: Option<Box<RawValue>>,
    /// For a provider format: where the dynamic half goes. Default: `system`.
    placement: Option<Placement>,
    /// For the OpenAI formats: the `prompt_cache_key`, of any length.
    cache_key: Option<String>,
}

fn with_input_alias(schema: &mut Schema) {
    if let Some(properties) = schema.get_mut("properties") {
        properties["input"] = json!({"description": "Another name for `messages`."});
    }
    schema.insert("not".into(), json!({"required": ["messages", "input"]}));
}

/// Describes each shape that a [`Tool`] is read in.
struct GivenTool;

impl JsonSchema for GivenTool {
    fn schema_name() -> Cow<'static, str> {
        "GivenTool".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let mut fields = Tool::json_schema(generator).to_value()["properties"].take();
        for key in SCHEMA_KEYS {
            fields[key] = fields["parameters"].clone();
        }
        let function = json!({"type": "object", "properties": fields, "required": ["name"]});
        fields["type"] = json!({"enum": ["function", "custom", null]});
        fields["function"] = function;
        json_schema!({
            "description": "A tool in the shape of Anthropic, either OpenAI API, or MCP.",
            "type": "object",
            "properties": fields,
            "anyOf": [{"required": ["name"]}, {"required": ["function"]}],
        })
    }
}

impl From<Request> for super::Request {
    fn from(json: Request) -> Self {
        let Request { model, provider, mode, agent, personality, facts, files, brief, .. } = json;
        let Request { format, messages, params, placement, cache_key, turn, .. } = json;
        let (tool_names, tools) = Default::default();
        let stable = StableInputs {
            model,
            provider,
            mode,
            agent,
            client: json.client,
            is_side_call: false,
            personality,
            tool_names,
            facts,
            files,
            brief,
        };
        let wire = WireOptions { tools, format, messages, params, placement, cache_key };
        Self { stable, core: json.core.map(Into::into), variant: json.variant, turn, wire }
            .tools(json.tools)
    }
}

impl From<super::Request> for Request {
    fn from(super::Request { stable, core, variant, turn, wire }: super::Request) -> Self {
        let WireOptions { tools, format, messages, params, placement, cache_key } = wire;
        Self {
            model: stable.model,
            provider: stable.provider,
            mode: stable.mode,
            agent: stable.agent,
            client: stable.client,
            variant,
            personality: stable.personality,
            facts: stable.facts,
            files: stable.files,
            core: core.map(String::from),
            brief: stable.brief,
            turn,
            tools,
            format,
            messages,
            params,
            placement,
            cache_key,
        }
    }
}

impl JsonSchema for super::Request {
    fn schema_name() -> Cow<'static, str> {
        Request::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        Request::json_schema(generator)
    }
}

pub(crate) fn check_nesting(json: &[u8]) -> Result<()> {
    if nests_deeper_than(MAX_DEPTH, json) {
        let message = format!("the JSON is nested more than {MAX_DEPTH} levels deep");
        return Err(Error::new(Code::REQUEST_TOO_DEEP, message));
    }
    Ok(())
}

/// serde_json has a limit of its own, but not for values that it skips or keeps as written.
fn nests_deeper_than(limit: usize, json: &[u8]) -> bool {
    let (mut depth, mut start, mut in_string) = (0_usize, 0, false);
    for quote in memchr::memchr_iter(b'"', json).chain([json.len()]) {
        let stretch = &json[start..quote];
        start = quote + 1;
        if in_string {
            in_string = stretch.iter().rev().take_while(|byte| **byte == b'\\').count() % 2 == 1;
            continue;
        }
        in_string = true;
        for byte in stretch {
            match byte {
                b'[' | b'{' if depth == limit => return true,
                b'[' | b'{' => depth += 1,
                b']' | b'}' => depth = depth.saturating_sub(1),
                _ => {}
            }
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    #[test]
    fn every_field_comes_back_as_it_was_given() {
        let given = json!({
            "model": "m", "provider": "p", "mode": "minimal", "agent": "a", "personality": "off",
            "tools": [{"name": "z", "description": "Last."}, {"name": "a"}],
            "turn": {"channel": "cli"}, "facts": {"os": "linux"}, "files": {"A.md": "A"},
            "core": "Above.\n<!-- OPENCLAW_CACHE_BOUNDARY -->\nBelow.",
            "brief": {"goal": "g", "inputs": [], "output": "o", "constraints": []},
            "format": "anthropic", "messages": [], "params": {"n": 1}, "placement": "tail",
            "cache-key": "k", "client": "pi", "variant": "off",
        });
        let request = crate::Request::from_json(&given.to_string()).unwrap();
        let written = serde_json::to_string(&request).unwrap();
        assert_eq!(serde_json::from_str::<Value>(&written).unwrap(), given);
    }
}
