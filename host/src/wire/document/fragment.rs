//! JSON that we write, which can hold parts of a document as they came.

use std::borrow::Cow;
use std::fmt;

use indexmap::IndexMap;
use serde::ser::Error;
use serde::{Serialize, Serializer};
use serde_json::Value;
use serde_json::value::RawValue;

use super::Json;

#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
pub(crate) enum Fragment<'a> {
    #[serde(serialize_with = "as_written")]
    Raw(&'a str),
    Object(IndexMap<Cow<'a, str>, Fragment<'a>>),
    Array(Vec<Fragment<'a>>),
    Value(Value),
}

fn as_written<S: Serializer>(json: &&str, to: S) -> Result<S::Ok, S::Error> {
    // A whole document keeps its byte order mark, which cannot stand inside another.
    let json = json.trim_start_matches('\u{feff}');
    serde_json::from_str::<&RawValue>(json).map_err(S::Error::custom)?.serialize(to)
}

impl<'a> Fragment<'a> {
    pub fn object(fields: impl IntoIterator<Item = (&'a str, Self)>) -> Self {
        Self::Object(fields.into_iter().map(|(key, value)| (key.into(), value)).collect())
    }

    /// Adds a field, if this was made by [`Self::object`].
    pub fn with(mut self, key: &'a str, value: impl Into<Self>) -> Self {
        if let Self::Object(fields) = &mut self {
            fields.insert(key.into(), value.into());
        }
        self
    }

    /// As it is displayed. A request may have thousands of small ones, so they take no detour.
    pub(super) fn compact(&self) -> String {
        match self {
            Self::Raw(json) => json.trim_start_matches('\u{feff}').trim_ascii().into(),
            Self::Value(Value::String(text)) => super::string::quote(text),
            _ => serde_json::to_string(self).expect("each part is JSON"),
        }
    }
}

impl<'a> From<Json<'a>> for Fragment<'a> {
    fn from(json: Json<'a>) -> Self {
        Self::Raw(if json.is_present() { json.raw() } else { "null" })
    }
}

impl From<Value> for Fragment<'_> {
    fn from(value: Value) -> Self {
        Self::Value(value)
    }
}

impl From<&str> for Fragment<'_> {
    fn from(text: &str) -> Self {
        Self::Value(text.into())
    }
}

impl From<String> for Fragment<'_> {
    fn from(text: String) -> Self {
        Self::Value(text.into())
    }
}

/// Compact, or indented with `{:#}`.
impl fmt::Display for Fragment<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let write =
            if f.alternate() { serde_json::to_string_pretty } else { serde_json::to_string };
        f.write_str(&write(self).map_err(|_| fmt::Error)?)
    }
}
