//! Looks things up in the JSON of a render.

use serde_json::Value;

pub trait Answer {
    fn stable(&self) -> &str;
    fn dynamic(&self) -> &str;
    /// The ids of the sections, in order.
    fn section_ids(&self) -> Vec<&str>;
    /// The codes of the diagnostics, in order.
    fn codes(&self) -> Vec<&str>;
    /// The first item of the list `field` whose `key` is `value`. It must exist.
    fn item(&self, field: &str, key: &str, value: &str) -> &Value;

    #[track_caller]
    fn section(&self, id: &str) -> &Value {
        self.item("sections", "id", id)
    }

    #[track_caller]
    fn plugin(&self, name: &str) -> &Value {
        self.item("plugins", "name", name)
    }

    /// The message of the first diagnostic with this code.
    #[track_caller]
    fn message(&self, code: &str) -> &str {
        self.item("diagnostics", "code", code)["message"].as_str().expect("a message")
    }
}

impl Answer for Value {
    fn stable(&self) -> &str {
        self["stable"].as_str().expect("a stable half")
    }

    fn dynamic(&self) -> &str {
        self["dynamic"].as_str().expect("a dynamic half")
    }

    fn section_ids(&self) -> Vec<&str> {
        column(&self["sections"], "id")
    }

    fn codes(&self) -> Vec<&str> {
        column(&self["diagnostics"], "code")
    }

    #[track_caller]
    fn item(&self, field: &str, key: &str, value: &str) -> &Value {
        let found = self[field].as_array().expect("a list").iter().find(|item| item[key] == value);
        found.unwrap_or_else(|| panic!("no {key} {value:?} in {:#}", self[field]))
    }
}

/// The string `key` of each item of `list`.
pub fn column<'a>(list: &'a Value, key: &str) -> Vec<&'a str> {
    list.as_array()
        .expect("a list")
        .iter()
        .map(|item| item[key].as_str().expect("a string"))
        .collect()
}
