//! JSON that is opened only where it is read or changed. The rest stays the bytes that came.

mod read;

use std::borrow::Cow;

use indexmap::IndexMap;
use serde::Serialize;
use serde::de::{DeserializeSeed, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

use read::{List, Lossy, Seek};
pub(crate) use read::{check_depth, parse_object};

pub(crate) type Object<'a> = IndexMap<String, Node<'a>>;

#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
pub(crate) enum Node<'a> {
    Raw(&'a RawValue),
    Object(Object<'a>),
    Array(Vec<Node<'a>>),
    /// Never an object or an array.
    Scalar(Value),
}

impl<'a> Node<'a> {
    pub fn object<const N: usize>(fields: [(&str, Self); N]) -> Self {
        Self::Object(fields.into_iter().map(|(key, value)| (key.into(), value)).collect())
    }

    pub fn string(text: impl Into<String>) -> Self {
        Self::Scalar(Value::String(text.into()))
    }

    /// The value at a path of keys, unless it is null. Nothing past it is read.
    pub fn get(&self, path: &[&str]) -> Option<Self> {
        let found = match (self, path) {
            (_, []) => Some(self.clone()),
            (Self::Object(fields), [key, rest @ ..]) => fields.get(*key)?.get(rest),
            (Self::Raw(raw), _) => {
                let mut found = None;
                let mut json = serde_json::Deserializer::from_str(raw.get());
                Seek { path, found: &mut found }.deserialize(&mut json).ok();
                found.map(Self::Raw)
            }
            _ => None,
        };
        found.filter(|node| !node.is_null())
    }

    pub fn text_at(&self, path: &[&str]) -> Option<String> {
        self.get(path)?.text()
    }

    /// Half a surrogate pair, which a client leaves when it cuts an emoji, reads as U+FFFD.
    pub fn text(&self) -> Option<String> {
        match self {
            Self::Raw(raw) if self.is_text() => {
                serde_json::from_str(raw.get()).ok().or_else(|| {
                    serde_json::Deserializer::from_str(raw.get()).deserialize_bytes(Lossy).ok()
                })
            }
            Self::Scalar(Value::String(text)) => Some(text.clone()),
            _ => None,
        }
    }

    pub fn is_text(&self) -> bool {
        match self {
            Self::Raw(raw) => raw.get().starts_with('"'),
            other => matches!(other, Self::Scalar(Value::String(_))),
        }
    }

    pub fn is_null(&self) -> bool {
        match self {
            Self::Raw(raw) => raw.get() == "null",
            other => matches!(other, Self::Scalar(Value::Null)),
        }
    }

    /// Empty unless this is an array.
    pub fn items(&self) -> Cow<'_, [Self]> {
        match self {
            Self::Array(items) => Cow::Borrowed(items),
            Self::Raw(_) => self.clone().array_mut().map(std::mem::take).unwrap_or_default().into(),
            _ => Cow::Borrowed(&[]),
        }
    }

    pub fn object_mut(&mut self) -> Option<&mut Object<'a>> {
        if let Self::Raw(raw) = *self
            && raw.get().starts_with('{')
        {
            let fields: IndexMap<String, &RawValue> = serde_json::from_str(raw.get()).ok()?;
            *self = Self::Object(fields.into_iter().map(|(k, v)| (k, Self::Raw(v))).collect());
        }
        if let Self::Object(fields) = self { Some(fields) } else { None }
    }

    pub fn array_mut(&mut self) -> Option<&mut Vec<Self>> {
        if let Self::Raw(raw) = *self
            && raw.get().starts_with('[')
        {
            *self = List.deserialize(raw).ok()?;
        }
        if let Self::Array(items) = self { Some(items) } else { None }
    }

    pub fn field_mut(&mut self, key: &str) -> Option<&mut Self> {
        self.object_mut()?.get_mut(key)
    }

    /// Does nothing unless this is an object.
    pub fn set(&mut self, key: &str, value: Self) {
        if let Some(fields) = self.object_mut() {
            fields.insert(key.into(), value);
        }
    }

    pub fn take(&mut self, key: &str) -> Option<Self> {
        self.object_mut()?.shift_remove(key).filter(|node| !node.is_null())
    }

    pub fn json(&self) -> Cow<'a, str> {
        match self {
            Self::Raw(raw) => raw.get().into(),
            opened => serde_json::to_string(opened).expect("keys are strings").into(),
        }
    }

    /// About the length of [`Self::json`].
    pub fn size_hint(&self) -> usize {
        match self {
            Self::Raw(raw) => raw.get().len(),
            Self::Object(fields) => fields.values().map(Self::size_hint).sum(),
            Self::Array(items) => items.iter().map(Self::size_hint).sum(),
            Self::Scalar(value) => value.as_str().map_or(8, str::len),
        }
    }

    /// A quick way to rule a key or a word out, without parsing.
    pub fn mentions(&self, word: &str) -> bool {
        memchr::memmem::find(self.json().as_bytes(), word.as_bytes()).is_some()
    }

    /// What a `Value` cannot hold, such as `1e999`, becomes a string, so that it still compares.
    pub fn value(&self) -> Value {
        serde_json::from_str(&self.json()).unwrap_or_else(|_| {
            let mut node = self.clone();
            if let Some(fields) = node.object_mut() {
                fields.iter().map(|(key, field)| (key.clone(), field.value())).collect()
            } else if let Some(items) = node.array_mut() {
                items.iter().map(Self::value).collect()
            } else {
                self.text().unwrap_or_else(|| self.json().into()).into()
            }
        })
    }
}

impl From<Value> for Node<'_> {
    fn from(value: Value) -> Self {
        match value {
            Value::Object(fields) => {
                Self::Object(fields.into_iter().map(|(key, field)| (key, field.into())).collect())
            }
            Value::Array(items) => Self::Array(items.into_iter().map(Self::from).collect()),
            scalar => Self::Scalar(scalar),
        }
    }
}
