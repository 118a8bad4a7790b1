//! `${NAME}` in the configuration's strings.

use std::collections::HashMap;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::source::invalid;
use crate::base::diagnostic::Result;
use crate::base::files::ReadLog;
use crate::base::text::byte_size;
use crate::engine::config::CONFIG_BYTES;

static REFERENCE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$(\$)?\{([A-Z_][A-Z0-9_]*)\}").expect("the pattern is valid"));

/// A line of a `.env` file. The value is in one of three kinds of quotes, or ends at a comment.
static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| {
    let line = r#"(?m)^[ \t]*(?:export[ \t]+)?([A-Z0-9_]+)[ \t]*=[ \t]*(?:"([^"]*)"|'([^']*)'|`([^`]*)`|([^#\r\n]*))"#;
    Regex::new(line).expect("the pattern is valid")
});

/// The process's environment wins over the `.env` file, and that over the configuration's `env`.
pub(super) struct Variables<'a> {
    block: &'a Value,
    folder: &'a Path,
    log: &'a ReadLog,
    /// Read only when it is needed, since it holds secrets.
    dotenv: Option<HashMap<String, String>>,
    inserted_bytes: usize,
}

impl<'a> Variables<'a> {
    /// `folder` is where `.env` may be.
    pub fn new(root: &'a Value, folder: &'a Path, log: &'a ReadLog) -> Self {
        Self { block: &root["env"], folder, log, dotenv: None, inserted_bytes: 0 }
    }

    /// Expands a string or a list of them. A variable with no value stays as it is written, and is
    /// added to `unset`.
    pub fn expand(&mut self, value: &Value, unset: &mut Vec<String>) -> Result<Value> {
        let text = match value {
            Value::String(text) => text,
            Value::Array(items) => return items.iter().map(|it| self.expand(it, unset)).collect(),
            other => return Ok(other.clone()),
        };
        let (mut expanded, mut end) = (String::new(), 0);
        for found in REFERENCE.captures_iter(text) {
            let whole = found.get_match();
            expanded += &text[end..whole.start()];
            end = whole.end();
            if found.get(1).is_some() {
                expanded += &whole.as_str()[1..];
            } else if let Some(value) = self.get(&found[2])? {
                expanded += &value;
            } else {
                expanded += whole.as_str();
                unset.push(found[2].into());
            }
        }
        Ok((expanded + &text[end..]).into())
    }

    fn get(&mut self, name: &str) -> Result<Option<String>> {
        let mut value = from_environment(name);
        if value.is_none() {
            let in_block = self.block[name].as_str().or(self.block["vars"][name].as_str());
            let in_file = self.dotenv()?.get(name).map(String::as_str);
            value = in_file.into_iter().chain(in_block).find(|it| !it.is_empty()).map(Into::into);
        }
        self.inserted_bytes += value.as_ref().map_or(0, String::len);
        if self.inserted_bytes > CONFIG_BYTES {
            let limit = byte_size(CONFIG_BYTES);
            return Err(invalid(format!("its variables expand to more than {limit}")));
        }
        Ok(value)
    }

    fn dotenv(&mut self) -> Result<&HashMap<String, String>> {
        let path = self.folder.join(".env");
        if self.dotenv.is_none() && self.log.is_file(&path) {
            let text = self.log.read_text(&path, CONFIG_BYTES)?;
            let pairs = ASSIGNMENT.captures_iter(&text).map(|line| {
                let (_, [name, value]) = line.extract();
                (name.into(), value.trim().into())
            });
            self.dotenv = Some(pairs.collect());
        }
        Ok(self.dotenv.get_or_insert_default())
    }
}

/// A blank variable counts as not set.
pub(super) fn from_environment(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}
