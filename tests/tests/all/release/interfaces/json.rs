//! The fields of JSON values and of JSON Schemas, as places such as `.plugins[].name`.

use std::collections::BTreeSet;

use serde_json::Value;

use super::Interface;

impl Interface {
    /// A null says that the field is there, and nothing of its type.
    pub fn add_value(&mut self, place: &str, value: &Value) {
        let kind = match value {
            Value::Null => None,
            Value::Bool(_) => Some("boolean"),
            Value::Number(number) => Some(if number.is_f64() { "number" } else { "integer" }),
            Value::String(_) => Some("string"),
            Value::Array(items) => {
                items.iter().for_each(|item| self.add_value(&format!("{place}[]"), item));
                Some("array")
            }
            Value::Object(fields) => {
                fields
                    .iter()
                    .for_each(|(key, field)| self.add_value(&format!("{place}.{key}"), field));
                Some("object")
            }
        };
        self.add(place, kind);
    }

    /// What we read may take more types later, but an optional field stays optional.
    pub fn add_input_schema(&mut self, place: &str, root: &Value) {
        self.add_schema(place, root, root, true);
    }

    /// What we write keeps exactly its types, and a field that is always there stays so.
    pub fn add_output_schema(&mut self, place: &str, schema: &Value, root: &Value) {
        self.add_schema(place, schema, root, false);
    }

    fn add_schema(&mut self, place: &str, schema: &Value, root: &Value, is_input: bool) {
        let mut types = BTreeSet::new();
        for shape in alternatives(schema, root) {
            types.extend(one_or_many(&shape["type"]).iter().filter_map(Value::as_str));
            let values = one_or_many(&shape["enum"]).iter().chain(shape.get("const"));
            self.add(place, values.map(Value::to_string));
            for (key, field) in shape["properties"].as_object().into_iter().flatten() {
                let place = format!("{place}.{key}");
                let fact = match (
                    is_input,
                    one_or_many(&shape["required"]).contains(&key.as_str().into()),
                ) {
                    (true, false) => Some("optional"),
                    (false, true) => Some("always"),
                    _ => None,
                };
                self.add(&place, fact);
                self.add_schema(&place, field, root, is_input);
            }
            for (keyword, step) in [("items", "[]"), ("additionalProperties", ".*")] {
                if shape[keyword].is_object() {
                    self.add_schema(&format!("{place}{step}"), &shape[keyword], root, is_input);
                }
            }
        }
        if is_input || types.is_empty() {
            self.add(place, types);
        } else {
            self.add(place, [Vec::from_iter(types).join("|")]);
        }
    }
}

/// `schema`, and all that it refers to or is made of. The names of its definitions are not pinned.
fn alternatives<'a>(schema: &'a Value, root: &'a Value) -> Vec<&'a Value> {
    let target =
        schema["$ref"].as_str().map(|path| root.pointer(&path[1..]).expect("a definition"));
    let parts = ["allOf", "anyOf", "oneOf"].into_iter().flat_map(|key| one_or_many(&schema[key]));
    parts.chain(target).flat_map(|part| alternatives(part, root)).chain([schema]).collect()
}

fn one_or_many(value: &Value) -> &[Value] {
    match value {
        Value::Null => &[],
        Value::Array(items) => items,
        one => std::slice::from_ref(one),
    }
}
