//! Reads keys by JSON pointer, and keeps the account of them.

use indexmap::IndexSet;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::source::invalid;
use super::variables::Variables;
use crate::base::diagnostic::{Code, Diagnostic, Result};
use crate::base::text::printable;

pub(super) const DEFAULTS: &str = "/agents/defaults";

/// What a value must be.
pub(super) const COUNT: &str = "a whole number";
pub(super) const STRING: &str = "a string";
pub(super) const SWITCH: &str = "true or false";

pub(super) struct Keys<'a> {
    root: &'a Value,
    variables: Variables<'a>,
    taken: IndexSet<String>,
    /// Each is a message and a hint.
    warnings: IndexSet<(String, &'static str)>,
}

impl<'a> Keys<'a> {
    pub fn new(root: &'a Value, variables: Variables<'a>) -> Self {
        Self { root, variables, taken: IndexSet::new(), warnings: IndexSet::new() }
    }

    /// The value as it is written, or null.
    pub fn peek(&self, pointer: &str) -> &'a Value {
        self.root.pointer(pointer).unwrap_or(&Value::Null)
    }

    /// The name and the pointer of each key of a table.
    pub fn children(&self, table: &str) -> Vec<(&'a str, String)> {
        let names = self.peek(table).as_object().into_iter().flat_map(|table| table.keys());
        let pointer =
            |name: &str| format!("{table}/{}", name.replace('~', "~0").replace('/', "~1"));
        names.map(|name| (name.as_str(), pointer(name))).collect()
    }

    /// The value with its variables expanded. The error says that it must be `expected`.
    pub fn take<T: DeserializeOwned>(
        &mut self,
        pointer: &str,
        expected: &str,
    ) -> Result<Option<T>> {
        let value = self.peek(pointer);
        if value.is_null() {
            return Ok(None);
        }
        let (key, mut unset) = (dotted(pointer), Vec::new());
        let value = match value.as_f64() {
            // To JavaScript, `20000.0` and `2e4` are whole numbers too.
            Some(number) if number >= 0.0 && number.fract() == 0.0 => (number as u64).into(),
            _ => self.variables.expand(value, &mut unset)?,
        };
        let value =
            T::deserialize(value).map_err(|_| invalid(format!("`{key}` must be {expected}")))?;
        for name in unset {
            self.warn(
                format!("`{key}` uses the variable {}, which is not set", printable(&name, 100)),
                "set it for the host as it is set for OpenClaw",
            );
        }
        self.taken.insert(key);
        Ok(Some(value))
    }

    /// Takes the value only if `slot` is empty.
    pub fn fill<T: DeserializeOwned>(
        &mut self,
        slot: &mut Option<T>,
        pointer: &str,
        expected: &str,
    ) -> Result<()> {
        if slot.is_none() {
            *slot = self.take(pointer, expected)?;
        }
        Ok(())
    }

    /// A string, trimmed. A blank one counts as absent.
    pub fn text(&mut self, pointer: &str) -> Result<Option<String>> {
        Ok(self.take::<String>(pointer, STRING)?.as_deref().and_then(trimmed))
    }

    /// A list of strings, trimmed, without the blank ones.
    pub fn texts(&mut self, pointer: &str) -> Result<Option<Vec<String>>> {
        let texts = self.take::<Vec<String>>(pointer, "a list of strings")?;
        Ok(texts.map(|texts| texts.iter().filter_map(|text| trimmed(text)).collect()))
    }

    pub fn warn(&mut self, message: String, hint: &'static str) {
        self.warnings.insert((message, hint));
    }

    /// What was taken from `file`, then the warnings.
    pub fn into_diagnostics(self, file: &str) -> Vec<Diagnostic> {
        let taken = Vec::from_iter(self.taken).join(", ");
        let taken = if taken.is_empty() { "no keys".into() } else { printable(&taken, 8000) };
        let summary =
            Diagnostic::info(Code::OPENCLAW_IMPORT, format!("imported {taken} from {file}"));
        let warnings = self.warnings.into_iter().map(|(message, hint)| {
            Diagnostic::warning(Code::OPENCLAW_AMBIGUOUS, format!("{file}: {message}"))
                .with_hint(hint)
        });
        [summary].into_iter().chain(warnings).collect()
    }
}

/// A pointer as people write the key.
pub(super) fn dotted(pointer: &str) -> String {
    printable(&pointer[1..].replace('/', ".").replace("~1", "/").replace("~0", "~"), 200)
}

fn trimmed(text: &str) -> Option<String> {
    Some(text.trim()).filter(|text| !text.is_empty()).map(Into::into)
}
