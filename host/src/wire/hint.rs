//! The request hints that plugins may give: their keys and their values.

use std::ops::RangeInclusive;

use serde_json::Value;

pub(crate) use crate::base::effort::Effort;
use crate::base::keyword::keywords;
use crate::base::suggest::did_you_mean;

pub(crate) const EFFORT: &str = "reasoning-effort";
pub(crate) const VERBOSITY: &str = "verbosity";
pub(crate) const THINKING: &str = "thinking";
pub(crate) const TEMPERATURE: &str = "temperature";
pub(crate) const TOP_P: &str = "top-p";
pub(crate) const TOP_K: &str = "top-k";
pub(crate) const MIN_P: &str = "min-p";
pub(crate) const PRESENCE_PENALTY: &str = "presence-penalty";
pub(crate) const PARALLEL_TOOL_CALLS: &str = "parallel-tool-calls";

/// Of two hints that a model does not take together, the earlier is sent.
pub(crate) const KEYS: [&str; 9] = [
    THINKING,
    EFFORT,
    VERBOSITY,
    TEMPERATURE,
    TOP_P,
    TOP_K,
    MIN_P,
    PRESENCE_PENALTY,
    PARALLEL_TOOL_CALLS,
];

const MAX_TOP_K: u32 = 1_000_000;

keywords! {
    /// How much a model writes.
    pub(crate) enum Verbosity {
        Low = "low",
        Medium = "medium",
        High = "high",
    }
}

/// A hint that this host knows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Hint {
    Effort(Effort),
    Verbosity(Verbosity),
    Thinking(bool),
    Temperature(f64),
    TopP(f64),
    TopK(u32),
    MinP(f64),
    PresencePenalty(f64),
    ParallelToolCalls(bool),
}

impl Hint {
    /// The error says why no API would ever be sent it.
    pub fn parse(key: &str, value: &str) -> Result<Self, String> {
        let wants = |what: &str| format!("it takes {what}");
        let number = |range: RangeInclusive<f64>, what: &str| {
            let number = value.trim().parse().ok().filter(|number| range.contains(number));
            number.ok_or_else(|| wants(&format!("a number {what}")))
        };
        let switch = |what: &str| match value.trim().to_lowercase().as_str() {
            "on" | "true" => Ok(true),
            "off" | "false" => Ok(false),
            _ => Err(wants(what)),
        };
        match key {
            EFFORT => Effort::from_word(value).map(Self::Effort),
            VERBOSITY => Verbosity::from_word(value).map(Self::Verbosity),
            THINKING => switch("`on` or `off`").map(Self::Thinking),
            TEMPERATURE => number(0.0..=2.0, "from 0 to 2").map(Self::Temperature),
            TOP_P => number(f64::MIN_POSITIVE..=1.0, "above 0 and up to 1").map(Self::TopP),
            TOP_K => {
                let count = value.trim().parse().ok().filter(|count| *count <= MAX_TOP_K);
                count
                    .map(Self::TopK)
                    .ok_or_else(|| wants(&format!("a whole number from 0 to {MAX_TOP_K}")))
            }
            MIN_P => number(0.0..=1.0, "from 0 to 1").map(Self::MinP),
            PRESENCE_PENALTY => number(-2.0..=2.0, "from -2 to 2").map(Self::PresencePenalty),
            PARALLEL_TOOL_CALLS => switch("`true` or `false`").map(Self::ParallelToolCalls),
            _ => Err(did_you_mean(key, KEYS)),
        }
    }

    pub fn value(self) -> Value {
        match self {
            Self::Effort(effort) => effort.as_str().into(),
            Self::Verbosity(verbosity) => verbosity.as_str().into(),
            Self::Thinking(on) | Self::ParallelToolCalls(on) => on.into(),
            Self::TopK(count) => count.into(),
            Self::Temperature(number)
            | Self::TopP(number)
            | Self::MinP(number)
            | Self::PresencePenalty(number) => number.into(),
        }
    }

    pub fn is_sampling(self) -> bool {
        matches!(
            self,
            Self::Temperature(_)
                | Self::TopP(_)
                | Self::TopK(_)
                | Self::MinP(_)
                | Self::PresencePenalty(_)
        )
    }
}

/// A hint as a plugin gave it.
#[derive(Clone, Copy)]
pub(crate) struct GivenHint<'a> {
    pub plugin: &'a str,
    pub key: &'a str,
    pub value: &'a str,
    /// Whether the same plugin asks for thinking, if it says. Its sampling hints are for that mode.
    pub with_thinking: Option<bool>,
}
