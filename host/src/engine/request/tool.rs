//! A tool that the model can call.

use std::fmt;
use std::path::Path;

use schemars::JsonSchema;
use serde::de::{self, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

use super::check_name;
use crate::base::diagnostic::{Code, Diagnostic, Error, Result};
use crate::base::files::{input_name, read_text};
use crate::base::parse::from_json;
use crate::base::suggest::nearest;
use crate::base::text::printable;
use crate::wire::api::{EXAMPLES_KEY, SCHEMA_KEYS};

/// MCP gives these to the client, and not to the model.
const MCP_KEYS: [&str; 6] = ["title", "annotations", "outputSchema", "_meta", "icons", "execution"];
const MAX_KEYS_LISTED: usize = 10;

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
    /// Keys that were given, and that no body carries.
    #[serde(skip)]
    dropped: Vec<String>,
}

impl Tool {
    /// A tool with no description and no parameters. The prompt's text depends on the name alone.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            description: None,
            parameters: None,
            strict: None,
            dropped: Vec::new(),
        }
    }

    /// Tells the model what the tool is for, in a provider format.
    #[must_use]
    pub fn with_description(mut self, description: impl Into<String>) -> Self {
        self.description = Some(description.into());
        self
    }

    /// Gives the JSON Schema of its arguments. A provider's body gets it as written, on one line.
    ///
    /// # Errors
    ///
    /// If `json` is not a JSON object.
    pub fn with_schema(mut self, json: &str) -> Result<Self> {
        let schema = from_json(json, Code::INVALID_REQUEST).and_then(|schema| {
            one_line::<de::value::Error>(schema)
                .map_err(|error| Error::new(Code::INVALID_REQUEST, error.to_string()))
        });
        let name = printable(&self.name, 60);
        self.parameters = Some(schema.map_err(|error| error.at(format_args!("tool `{name}`")))?);
        Ok(self)
    }

    /// What the model calls it by.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What the model is told that it is for.
    pub fn description(&self) -> Option<&str> {
        self.description.as_deref()
    }

    /// The JSON Schema of its arguments, as JSON.
    pub fn schema(&self) -> Option<&str> {
        self.parameters.as_deref().map(RawValue::get)
    }

    /// Reads a list of tools, bare or as `{"tools": [...]}`, or an MCP reply to `tools/list`.
    ///
    /// # Errors
    ///
    /// If `json` is none of these, a tool is not a function, or the reply is one page of several.
    pub fn list_from_json(json: &str) -> Result<Vec<Self>> {
        #[derive(Deserialize)]
        struct Wrapper {
            tools: Option<Vec<Tool>>,
            result: Option<Box<Wrapper>>,
            #[serde(rename = "nextCursor")]
            next_cursor: Option<String>,
        }
        if !json.trim_start_matches('\u{feff}').trim_start().starts_with('{') {
            return from_json(json, Code::INVALID_REQUEST);
        }
        let wrapper: Wrapper = from_json(json, Code::INVALID_REQUEST)?;
        let page = match wrapper {
            Wrapper { tools: None, result: Some(result), .. } => *result,
            bare => bare,
        };
        if page.next_cursor.is_some_and(|cursor| !cursor.is_empty()) {
            let message = "the reply has a `nextCursor`, so it is only one page of the tools";
            return Err(Error::new(Code::INVALID_REQUEST, message)
                .with_hint("fetch the other pages, and give all their tools as one list"));
        }
        page.tools.ok_or_else(|| {
            Error::new(Code::INVALID_REQUEST, "the object has no `tools`")
                .with_hint("give a list of tools, or {\"tools\": [...]}")
        })
    }

    pub(crate) fn list_from_file(path: &Path, max_bytes: usize) -> Result<Vec<Self>> {
        Self::list_from_json(&read_text(path, max_bytes)?)
            .map_err(|error| error.at(input_name(path)))
    }

    pub(crate) fn dropped_keys_warning(&self) -> Option<Diagnostic> {
        if self.dropped.is_empty() {
            return None;
        }
        let describe = |key: &String| {
            let meant = nearest(key, ["description", "strict"].into_iter().chain(SCHEMA_KEYS));
            let advice = meant.filter(|meant| *meant != key.as_str() && key != EXAMPLES_KEY);
            let advice = advice.map(|meant| format!(" (did you mean `{meant}`?)"));
            format!("`{}`{}", printable(key, 60), advice.unwrap_or_default())
        };
        let keys: Vec<String> = self.dropped.iter().take(MAX_KEYS_LISTED).map(describe).collect();
        let more = if self.dropped.len() > keys.len() { ", ..." } else { "" };
        let name = printable(&self.name, 60);
        let message = format!("tool `{name}` is sent without {}{more}", keys.join(", "));
        Some(Diagnostic::warning(Code::TOOL_KEY_DROPPED, message))
    }

    /// The tools in byte order of their names. A name given twice is an error.
    pub(crate) fn sorted(tools: &[Self]) -> Result<Vec<&Self>> {
        let mut sorted: Vec<&Self> = tools.iter().collect();
        sorted.sort_unstable_by_key(|tool| &tool.name);
        check_sorted_names(&sorted.iter().map(|tool| &tool.name).collect::<Vec<_>>())?;
        Ok(sorted)
    }
}

/// Tools' names in byte order. Every render builds and hashes them, so they share one buffer.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct ToolNames {
    joined: String,
    lengths: Vec<usize>,
}

impl ToolNames {
    pub(super) fn of(tools: &[Tool]) -> Self {
        let mut names: Vec<&str> = tools.iter().map(Tool::name).collect();
        names.sort_unstable();
        Self { joined: names.concat(), lengths: names.iter().map(|name| name.len()).collect() }
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        let mut rest = self.joined.as_str();
        self.lengths.iter().map(move |length| {
            let name;
            (name, rest) = rest.split_at(*length);
            name
        })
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
        let (mut tool, mut kind) = (Tool::new(""), None::<String>);
        while let Some(key) = map.next_key::<String>()? {
            match key.as_str() {
                "name" => tool.name = map.next_value()?,
                "description" => tool.description = map.next_value()?,
                "strict" => tool.strict = map.next_value()?,
                "type" => kind = map.next_value()?,
                "function" => {
                    let inner: Tool = map.next_value()?;
                    tool = Tool {
                        name: inner.name,
                        description: inner.description.or(tool.description),
                        parameters: inner.parameters.or(tool.parameters),
                        strict: inner.strict.or(tool.strict),
                        dropped: [tool.dropped, inner.dropped].concat(),
                    };
                }
                key if SCHEMA_KEYS.contains(&key) && tool.parameters.is_none() => {
                    let schema: Option<Box<RawValue>> = map.next_value()?;
                    tool.parameters = schema.map(one_line).transpose()?;
                }
                _ => {
                    let is_set = map.next_value::<Option<IgnoredAny>>()?.is_some();
                    if is_set && !MCP_KEYS.contains(&key.as_str()) {
                        tool.dropped.push(key);
                    }
                }
            }
        }
        let misspelt =
            || tool.dropped.iter().find_map(|key| Some((key, nearest(key, SCHEMA_KEYS)?)));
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

pub(super) fn check_sorted_names(names: &[impl AsRef<str>]) -> Result<()> {
    names.iter().try_for_each(|name| check_name("tools", name.as_ref()))?;
    let Some(pair) = names.windows(2).find(|pair| pair[0].as_ref() == pair[1].as_ref()) else {
        return Ok(());
    };
    let message = format!("`tools`: the name `{}` is given twice", pair[0].as_ref());
    Err(Error::new(Code::INVALID_REQUEST, message).with_hint("rename or remove one"))
}
