//! `state` under `[gateway]`, and `--state`: where conversations are kept.

use std::fmt;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;

use crate::base::files::Location;

/// Any text is one, because a parser's error would quote it. The store judges it.
#[derive(Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(from = "String")]
#[schemars(inline)]
pub(crate) enum State {
    File(Location),
    /// It may hold a password, so it is never shown.
    Server(String),
}

impl State {
    /// The default goes by this word, so it names no file.
    pub fn is_memory(&self) -> bool {
        matches!(self, Self::File(file) if file.written.eq_ignore_ascii_case("memory"))
    }

    /// Resolves a path from a configuration file that is in `base`.
    pub fn anchor(&mut self, base: &Path) {
        if let Self::File(file) = self {
            file.anchor(base);
        }
    }
}

impl From<String> for State {
    fn from(text: String) -> Self {
        if is_meant_as_server(&text) {
            Self::Server(text)
        } else {
            Self::File(PathBuf::from(text).into())
        }
    }
}

impl fmt::Debug for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(file) => f.debug_tuple("File").field(file).finish(),
            Self::Server(_) => f.write_str("Server(..)"),
        }
    }
}

/// A mistyped URL counts too, or its password would become a file's name.
fn is_meant_as_server(text: &str) -> bool {
    let first_part = text.split(['/', '\\']).next().unwrap_or_default();
    let is_drive = first_part.len() == 2 && first_part.starts_with(char::is_alphabetic);
    let has_password = text.split_once(':').is_some_and(|(_, rest)| rest.contains('@'));
    text.contains("://") || (!is_drive && (first_part.contains(':') || has_password))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_might_hold_a_password_is_no_file_and_is_not_shown() {
        let servers = ["redis://:pw@a", "redis:/:pw@a", "redis//:pw@a", ":pw@a", "localhost:6379"];
        for text in servers {
            assert_eq!(format!("{:?}", State::from(text.to_owned())), "Server(..)", "{text}");
        }
        for text in ["state.db", "./a:b", "/home/a@b/state.db", r"C:\state.db", "redis"] {
            assert!(matches!(State::from(text.to_owned()), State::File(_)), "{text}");
        }
    }
}
