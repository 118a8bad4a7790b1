//! Reads a request as a model is meant to: the head, and then each update in turn.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

/// A system text's lines by the heading that they stand under, and its `key: value` lines.
#[derive(Debug, Default, PartialEq)]
pub struct Knowledge {
    pub values: BTreeMap<String, String>,
    pub lines: BTreeSet<(String, String)>,
}

impl Knowledge {
    pub fn of(system: &str) -> Self {
        let mut knowledge = Self::default();
        knowledge.read(system);
        knowledge
    }

    pub fn read(&mut self, text: &str) {
        let (mut heading, mut is_withdrawn) = ("", false);
        for line in text.lines().filter(|line| !line.is_empty()) {
            if line.ends_with("withdrawn>") {
                (heading, is_withdrawn) = ("", line == "<withdrawn>");
            } else if line.starts_with("These lines") {
                heading = line.split('"').nth(1).unwrap_or("");
            } else if line.starts_with('#') {
                heading = line;
            } else if is_withdrawn {
                assert!(self.lines.remove(&(heading.into(), line.into())), "{line} in {text}");
            } else if let Some((key, value)) = line.split_once(": ") {
                self.values.insert(key.into(), value.into());
            } else {
                self.lines.insert((heading.into(), line.into()));
            }
        }
    }
}

/// Takes the updates out of `messages`, and gives what stands inside their tags.
pub fn take_updates(messages: &mut Vec<Value>) -> Vec<String> {
    let mut updates = Vec::new();
    // Whether anything is left of `holder`.
    let mut take = |holder: &mut Value, key: &str| {
        let text = holder[key].as_str().and_then(|it| it.strip_prefix("<system_update>\n"));
        let Some((update, rest)) = text.and_then(|it| it.split_once("\n</system_update>")) else {
            return true;
        };
        updates.push(update.to_owned());
        holder[key] = rest.trim_start().into();
        holder[key] != ""
    };
    messages.retain_mut(|message| match message.get_mut("content") {
        Some(Value::Array(parts)) => {
            parts.retain_mut(|part| part.get("text").is_none() || take(part, "text"));
            true
        }
        Some(_) => take(message, "content"),
        None => true,
    });
    updates
}
