//! The configuration as one JSON value, with each `$include` in place.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Map, Value};

use crate::base::diagnostic::{Code, Error, Result};
use crate::base::files::ReadLog;
use crate::base::text::{byte_size, printable};
use crate::engine::config::CONFIG_BYTES;

const INCLUDE: &str = "$include";
/// Of objects and lists, through all the files.
const MAX_DEPTH: usize = 128;
/// OpenClaw's own limit. It also ends a circle.
const MAX_INCLUDE_DEPTH: usize = 10;
/// Files that each include the next many times over would otherwise never end.
const MAX_INCLUDES: usize = 1000;
const MAX_INCLUDED_BYTES: usize = 4 * CONFIG_BYTES;

/// Those that bear on the prompt. What the others include is never opened.
const SECTIONS: [&str; 11] = [
    "agents", "commands", "env", "hooks", "memory", "messages", "models", "plugins", "skills",
    "tools", "tts",
];

struct Reader<'a> {
    log: &'a ReadLog,
    includes: usize,
    included_bytes: usize,
}

/// Where a value stands.
#[derive(Clone, Copy)]
struct Place<'a> {
    /// Of its file.
    folder: &'a Path,
    depth: usize,
    include_depth: usize,
}

/// `text` is that of a file in `folder`.
pub(super) fn read(text: &str, folder: &Path, log: &ReadLog) -> Result<Value> {
    let mut reader = Reader { log, includes: 0, included_bytes: 0 };
    let root = reader.resolve(parse(text, 0)?, Place { folder, depth: 0, include_depth: 0 })?;
    if root.is_object() { Ok(root) } else { Err(invalid("not a valid JSON5 object")) }
}

impl Reader<'_> {
    fn resolve(&mut self, value: Value, place: Place<'_>) -> Result<Value> {
        let inside = Place { depth: place.depth + 1, ..place };
        match value {
            Value::Array(items) => {
                items.into_iter().map(|item| self.resolve(item, inside)).collect()
            }
            Value::Object(mut table) => {
                let included = table.shift_remove(INCLUDE);
                table.retain(|key, _| place.depth > 0 || SECTIONS.contains(&key.as_str()));
                for value in table.values_mut() {
                    *value = self.resolve(value.take(), inside)?;
                }
                match included.map(|names| self.include_all(&names, place)).transpose()? {
                    None => Ok(table.into()),
                    Some(included) if table.is_empty() => Ok(included),
                    Some(included @ Value::Object(_)) => Ok(merge(included, table.into())),
                    Some(_) => Err(invalid("an `$include` beside other keys must give an object")),
                }
            }
            other => Ok(other),
        }
    }

    fn include_all(&mut self, names: &Value, place: Place<'_>) -> Result<Value> {
        let names = names.as_array().map_or(std::slice::from_ref(names), Vec::as_slice);
        names.iter().try_fold(Map::new().into(), |so_far, name| match name.as_str() {
            Some(name) => Ok(merge(so_far, self.include(name, place)?)),
            None => Err(invalid("`$include` must be a path or a list of paths")),
        })
    }

    fn include(&mut self, name: &str, place: Place<'_>) -> Result<Value> {
        if place.include_depth == MAX_INCLUDE_DEPTH {
            return Err(invalid(format!(
                "`$include` is circular, or more than {MAX_INCLUDE_DEPTH} files deep"
            )));
        }
        // A bare `-` would be standard input.
        let path = if name == "-" { place.folder.join("./-") } else { place.folder.join(name) };
        let text = self.log.read_text(&path, CONFIG_BYTES)?;
        self.includes += 1;
        self.included_bytes += text.len();
        if self.includes > MAX_INCLUDES || self.included_bytes > MAX_INCLUDED_BYTES {
            let bytes = byte_size(MAX_INCLUDED_BYTES);
            return Err(invalid(format!("includes more than {MAX_INCLUDES} files or {bytes}")));
        }
        let folder = path.parent().unwrap_or(place.folder);
        let place = Place { folder, include_depth: place.include_depth + 1, ..place };
        let resolved = parse(&text, place.depth).and_then(|value| self.resolve(value, place));
        resolved.map_err(|error| error.at(printable(name, 200)))
    }
}

/// Objects merge key by key, and lists are joined. Of anything else, `later` wins.
fn merge(earlier: Value, later: Value) -> Value {
    match (earlier, later) {
        (Value::Object(mut table), Value::Object(later)) => {
            for (key, value) in later {
                let slot = table.entry(key).or_insert(Value::Null);
                *slot = merge(slot.take(), value);
            }
            table.into()
        }
        (Value::Array(mut items), Value::Array(later)) => {
            items.extend(later);
            items.into()
        }
        (_, later) => later,
    }
}

fn parse(text: &str, depth: usize) -> Result<Value> {
    if depth + nesting(text) > MAX_DEPTH {
        return Err(invalid(format!("is nested more than {MAX_DEPTH} deep")));
    }
    json5::from_str(text).map_err(|error| {
        let at = error
            .position()
            .map(|at| format!(" at line {}, column {}", at.line + 1, at.column + 1));
        invalid(format!("not valid JSON5{}", at.unwrap_or_default()))
    })
}

/// The JSON5 parser recurses without a limit of its own. Strings and comments do not count.
fn nesting(text: &str) -> usize {
    static TOKENS: LazyLock<Regex> = LazyLock::new(|| {
        let tokens = r#"(?s)"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|//[^\n\r\u{2028}\u{2029}]*|/\*.*?\*/|[\[\]{}]"#;
        Regex::new(tokens).expect("the pattern is valid")
    });
    let depths = TOKENS.find_iter(text).scan(0_usize, |depth, token| {
        match token.as_str() {
            "[" | "{" => *depth += 1,
            "]" | "}" => *depth = depth.saturating_sub(1),
            _ => {}
        }
        Some(*depth)
    });
    depths.max().unwrap_or(0)
}

pub(super) fn invalid(message: impl Into<String>) -> Error {
    Error::new(Code::INVALID_CONFIG, message)
        .with_hint("correct it there; its values are never shown here, since it contains secrets")
}
