//! A tool that the model can call.

use std::hash::{Hash, Hasher};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::check_name;
use crate::diagnostic::{Code, Error, Result};
use crate::parse::from_json;

/// A tool that the model can call.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Tool {
    pub(crate) name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) description: Option<String>,
    /// A JSON Schema. It stays as written, so its property order and numbers survive.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) parameters: Option<Box<RawValue>>,
}

impl Tool {
    /// A tool with no description and no parameters. The prompt's text depends on the name alone.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), description: None, parameters: None }
    }

    /// Reads a list of tools.
    pub fn list_from_json(json: &str) -> Result<Vec<Self>> {
        from_json(json, Code::INVALID_REQUEST)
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

/// Hashes tools by name alone.
pub(super) struct Names<'a>(pub &'a [Tool]);

impl Hash for Names<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.len().hash(state);
        self.0.iter().for_each(|tool| tool.name.hash(state));
    }
}
