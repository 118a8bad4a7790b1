//! A tool that the model can call.

use std::fmt;
use std::hash::{Hash, Hasher};

use schemars::JsonSchema;
use serde::de::{self, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

use super::check_name;
use crate::diagnostic::{Code, Error, Result};
use crate::parse::from_json;
use crate::suggest::nearest;

/// What OpenAI, Anthropic and MCP call a tool's schema.
const SCHEMA_KEYS: [&str; 3] = ["parameters", "input_schema", "inputSchema"];

/// A tool that the model can call. It is read in the shape of Anthropic, OpenAI or MCP.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Tool {
    pub(crate) name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) description: Option<String>,
    /// A JSON Schema. It stays as written, so its property order and numbers survive.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) parameters: Option<Box<RawValue>>,
    /// Whether the provider holds the model's arguments to the schema.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) strict: Option<bool>,
}

impl Tool {
    /// A tool with no description and no parameters. The prompt's text depends on the name alone.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), description: None, parameters: None, strict: None }
    }

    /// Reads a list of tools, bare or as `{"tools": [...]}`, or an MCP reply to `tools/list`.
    pub fn list_from_json(json: &str) -> Result<Vec<Self>> {
        #[derive(Deserialize)]
        struct Wrapper {
            tools: Option<Vec<Tool>>,
            result: Option<Box<Wrapper>>,
        }
        if !json.trim_start_matches('\u{feff}').trim_start().starts_with('{') {
            return from_json(json, Code::INVALID_REQUEST);
        }
        let wrapper: Wrapper = from_json(json, Code::INVALID_REQUEST)?;
        wrapper.tools.or_else(|| wrapper.result?.tools).ok_or_else(|| {
            Error::new(Code::INVALID_REQUEST, "the object has no `tools`")
                .with_hint("give a list of tools, or {\"tools\": [...]}")
        })
    }

    /// The tools in byte order of their names. A name given twice is an error.
    pub(crate) fn sorted(tools: &[Self]) -> Result<Vec<&Self>> {
        tools.iter().try_for_each(|tool| check_name("tools", &tool.name))?;
        let mut sorted: Vec<&Self> = tools.iter().collect();
        sorted.sort_unstable_by_key(|tool| &tool.name);
        if let Some(pair) = sorted.windows(2).find(|pair| pair[0].name == pair[1].name) {
            let message = format!("`tools`: the name `{}` is given twice", pair[0].name);
            return Err(
                Error::new(Code::INVALID_REQUEST, message).with_hint("rename or remove one")
            );
        }
        Ok(sorted)
    }
}

impl<'de> Deserialize<'de> for Tool {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_map(AnyShape)
    }
}

struct AnyShape;

impl<'de> Visitor<'de> for AnyShape {
    type Value = Tool;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a tool, as an object with a name")
    }

    fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<Tool, M::Error> {
        let (mut tool, mut kind, mut others) = (Tool::new(""), None::<String>, Vec::new());
        while let Some(key) = map.next_key::<String>()? {
            match key.as_str() {
                "name" => tool.name = map.next_value()?,
                "description" => tool.description = map.next_value()?,
                "strict" => tool.strict = map.next_value()?,
                "type" => kind = map.next_value()?,
                "function" => {
                    let inner: Tool = map.next_value()?;
                    tool = Tool { strict: inner.strict.or(tool.strict), ..inner };
                }
                key if SCHEMA_KEYS.contains(&key) => {
                    let schema: Option<Box<RawValue>> = map.next_value()?;
                    tool.parameters = schema.map(one_line).transpose()?;
                }
                _ => others.push((key, map.next_value::<IgnoredAny>()?)),
            }
        }
        let misspelt =
            || others.iter().find_map(|(key, _)| Some((key, nearest(key, SCHEMA_KEYS)?)));
        let problem = match (kind.as_deref(), &tool.parameters) {
            (Some("custom"), Some(_)) | (None | Some("function"), _)
                if tool.name.trim().is_empty() =>
            {
                "a tool needs a `name`".into()
            }
            (Some("custom") | None | Some("function"), Some(_)) => return Ok(tool),
            (None | Some("function"), None) => match misspelt() {
                Some((key, meant)) => format!("unknown key `{key}`; did you mean `{meant}`?"),
                None => return Ok(tool),
            },
            (Some(kind), _) => {
                format!("`{kind}` is not a function; a provider's own tools go in `params.tools`")
            }
        };
        Err(de::Error::custom(problem))
    }
}

/// A file's line ends and indents must not reach a request. No JSON string spans two lines.
fn one_line<E: de::Error>(schema: Box<RawValue>) -> Result<Box<RawValue>, E> {
    let json = schema.get();
    if !json.starts_with('{') {
        return Err(E::custom("a tool's schema must be an object"));
    }
    if memchr::memchr2(b'\n', b'\r', json.as_bytes()).is_none() {
        return Ok(schema);
    }
    RawValue::from_string(json.split(['\n', '\r']).map(str::trim_ascii).collect())
        .map_err(E::custom)
}

/// Hashes tools by name alone.
pub(super) struct Names<'a>(pub &'a [Tool]);

impl Hash for Names<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.len().hash(state);
        self.0.iter().for_each(|tool| tool.name.hash(state));
    }
}
