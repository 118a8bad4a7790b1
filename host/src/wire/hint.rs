//! The request hints that plugins may give: their keys and their values.

use crate::base::keyword::keywords;
use crate::base::suggest::did_you_mean;

pub(crate) const EFFORT: &str = "reasoning-effort";
pub(crate) const VERBOSITY: &str = "verbosity";

keywords! {
    /// How hard a model reasons, from least to most.
    pub(crate) enum Effort {
        None = "none",
        Minimal = "minimal",
        Low = "low",
        Medium = "medium",
        High = "high",
        Xhigh = "xhigh",
        Max = "max",
    }
}

keywords! {
    /// How much a model writes.
    pub(crate) enum Verbosity {
        Low = "low",
        Medium = "medium",
        High = "high",
    }
}

/// A hint that this host knows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Hint {
    Effort(Effort),
    Verbosity(Verbosity),
}

impl Hint {
    /// The error says why no API would ever be sent it.
    pub fn parse(key: &str, value: &str) -> Result<Self, String> {
        match key {
            EFFORT => Effort::from_word(value).map(Self::Effort),
            VERBOSITY => Verbosity::from_word(value).map(Self::Verbosity),
            _ => Err(did_you_mean(key, [EFFORT, VERBOSITY])),
        }
    }

    pub fn value(self) -> &'static str {
        match self {
            Self::Effort(effort) => effort.as_str(),
            Self::Verbosity(verbosity) => verbosity.as_str(),
        }
    }
}

/// A hint as a plugin gave it.
#[derive(Clone, Copy)]
pub(crate) struct GivenHint<'a> {
    pub plugin: &'a str,
    pub key: &'a str,
    pub value: &'a str,
}
