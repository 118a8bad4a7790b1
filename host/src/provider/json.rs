//! JSON that is opened only where it is read or changed. The rest stays the bytes that came.

use std::borrow::Cow;
use std::fmt;

use indexmap::IndexMap;
use serde::Serialize;
use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::diagnostic::{Code, Error, Result};

/// Below serde_json's own limit, so that any part of a body can be read as a `Value`.
const DEEPEST: usize = 100;

pub(super) type Object<'a> = IndexMap<String, Node<'a>>;

#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
pub(super) enum Node<'a> {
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

/// Reads an object, and splits the arrays under `lists` in the same pass.
pub(super) fn parse_object<'a>(json: &'a str, lists: &[&str]) -> Result<Object<'a>> {
    let json = json.trim_start_matches('\u{feff}');
    check_depth(json)?;
    let mut from = serde_json::Deserializer::from_str(json);
    let parsed = from.deserialize_map(Fields(lists)).and_then(|fields| from.end().map(|()| fields));
    // serde quotes a value of the wrong type, and errors must hold no text of a prompt.
    parsed.map_err(|error| {
        let message = if !error.is_data() {
            format!("not valid JSON: {error}")
        } else if json.trim_start().starts_with('{') {
            let (line, column) = (error.line(), error.column());
            format!("a key is given twice, or a list is not one, at line {line} column {column}")
        } else {
            "not a JSON object".into()
        };
        Error::new(Code::INVALID_BODY, message)
    })
}

/// serde_json sets no limit on the values that it skips.
pub(super) fn check_depth(json: &str) -> Result<()> {
    let bytes = json.as_bytes();
    let (mut depth, mut start, mut in_string) = (0_usize, 0, false);
    for quote in memchr::memchr_iter(b'"', bytes).chain([bytes.len()]) {
        let stretch = &bytes[start..quote];
        start = quote + 1;
        if in_string {
            in_string = stretch.iter().rev().take_while(|byte| **byte == b'\\').count() % 2 == 1;
            continue;
        }
        in_string = true;
        for byte in stretch {
            match byte {
                b'[' | b'{' if depth == DEEPEST => {
                    let message = format!("nested more than the limit of {DEEPEST} levels deep");
                    return Err(Error::new(Code::INVALID_BODY, message));
                }
                b'[' | b'{' => depth += 1,
                b']' | b'}' => depth = depth.saturating_sub(1),
                _ => {}
            }
        }
    }
    Ok(())
}

struct Fields<'k>(&'k [&'k str]);

impl<'a> Visitor<'a> for Fields<'_> {
    type Value = Object<'a>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(self, mut map: M) -> Result<Object<'a>, M::Error> {
        let mut fields = Object::with_capacity(16);
        while let Some(key) = map.next_key::<String>()? {
            let value = if self.0.contains(&key.as_str()) {
                map.next_value_seed(List)?
            } else {
                Node::Raw(map.next_value()?)
            };
            if fields.insert(key, value).is_some() {
                return Err(de::Error::custom("a key is given twice"));
            }
        }
        Ok(fields)
    }
}

/// An array of raw items, or the string or null that an API takes in its place.
struct List;

impl<'a> DeserializeSeed<'a> for List {
    type Value = Node<'a>;

    fn deserialize<D: Deserializer<'a>>(self, from: D) -> Result<Node<'a>, D::Error> {
        from.deserialize_any(self)
    }
}

impl<'a> Visitor<'a> for List {
    type Value = Node<'a>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_seq<S: SeqAccess<'a>>(self, mut items: S) -> Result<Node<'a>, S::Error> {
        let items = std::iter::from_fn(|| items.next_element().transpose());
        items.map(|item| item.map(Node::Raw)).collect::<Result<_, _>>().map(Node::Array)
    }

    fn visit_str<E>(self, text: &str) -> Result<Node<'a>, E> {
        Ok(Node::string(text))
    }

    fn visit_unit<E>(self) -> Result<Node<'a>, E> {
        Ok(Node::Scalar(Value::Null))
    }
}

/// Follows `path`, then stops the parser with an error, so that it reads no further.
struct Seek<'s, 'a> {
    path: &'s [&'s str],
    found: &'s mut Option<&'a RawValue>,
}

impl<'a> DeserializeSeed<'a> for Seek<'_, 'a> {
    type Value = ();

    fn deserialize<D: Deserializer<'a>>(self, from: D) -> Result<(), D::Error> {
        if !self.path.is_empty() {
            return from.deserialize_map(self);
        }
        *self.found = Some(serde::Deserialize::deserialize(from)?);
        Err(de::Error::custom(""))
    }
}

impl<'a> Visitor<'a> for Seek<'_, 'a> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(self, mut map: M) -> Result<(), M::Error> {
        while let Some(key) = map.next_key::<String>()? {
            if key == self.path[0] {
                return map.next_value_seed(Seek { path: &self.path[1..], found: self.found });
            }
            map.next_value::<IgnoredAny>()?;
        }
        Ok(())
    }
}

struct Lossy;

impl Visitor<'_> for Lossy {
    type Value = String;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<String, E> {
        Ok(String::from_utf8_lossy(bytes).into_owned())
    }
}
