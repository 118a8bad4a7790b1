//! Readers that go no deeper into JSON than they must.

use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;

use super::{Node, Object};
use crate::base::diagnostic::{Code, Error, Result};
use crate::base::parse::nests_deeper_than;

/// Below serde_json's own limit, so that any part of a body can be read as a `Value`.
const DEEPEST: usize = 100;

/// Reads an object, and splits the arrays under `lists` in the same pass.
pub fn parse_object<'a>(json: &'a str, lists: &[&str]) -> Result<Object<'a>> {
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

pub fn check_depth(json: &str) -> Result<()> {
    if nests_deeper_than(DEEPEST, json.as_bytes()) {
        let message = format!("nested more than the limit of {DEEPEST} levels deep");
        return Err(Error::new(Code::INVALID_BODY, message));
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
pub(crate) struct List;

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
pub(crate) struct Seek<'s, 'a> {
    pub path: &'s [&'s str],
    pub found: &'s mut Option<&'a RawValue>,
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

pub(crate) struct Lossy;

impl Visitor<'_> for Lossy {
    type Value = String;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<String, E> {
        Ok(String::from_utf8_lossy(bytes).into_owned())
    }
}
