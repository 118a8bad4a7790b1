//! The fields that a plugin's rules may name: which are built in, which are forbidden, and what each takes.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Fields, Purpose};
use crate::base::suggest::nearest;
use crate::base::text::printable;
use crate::wire::hint::{self, Effort};

const MAX_NAME_BYTES: usize = 100;

/// What a field holds.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Holds {
    Number(f64, f64),
    /// Servers take 0 or -1 for "off".
    Count,
    OutputLimit,
    Flag,
    Word,
    /// A flag that turns thinking on or off.
    ThinkingFlag,
    /// A word that does so, or says how hard to think.
    ThinkingWord,
    /// Either of those, or an object of them.
    Thinking,
    Anything,
}

/// Each with the hint that says where an API keeps it, if there is one.
const BUILT_IN: &[(&str, Holds, Option<&str>)] = &[
    ("temperature", Holds::Number(0.0, 2.0), Some(hint::TEMPERATURE)),
    ("top_p", Holds::Number(0.0, 1.0), Some(hint::TOP_P)),
    ("top_k", Holds::Count, Some(hint::TOP_K)),
    ("min_p", Holds::Number(0.0, 1.0), Some(hint::MIN_P)),
    ("presence_penalty", Holds::Number(-2.0, 2.0), Some(hint::PRESENCE_PENALTY)),
    ("frequency_penalty", Holds::Number(-2.0, 2.0), None),
    ("repetition_penalty", Holds::Number(0.0, 2.0), None),
    ("repeat_penalty", Holds::Number(0.0, 2.0), None),
    ("max_tokens", Holds::OutputLimit, None),
    ("max_completion_tokens", Holds::OutputLimit, None),
    ("max_output_tokens", Holds::OutputLimit, None),
    ("max_new_tokens", Holds::OutputLimit, None),
    ("n_predict", Holds::OutputLimit, None),
    ("num_predict", Holds::OutputLimit, None),
    ("reasoning_effort", Holds::ThinkingWord, Some(hint::EFFORT)),
    ("reasoning", Holds::Thinking, None),
    ("reasoning.effort", Holds::ThinkingWord, None),
    ("reasoning.enabled", Holds::ThinkingFlag, None),
    ("reasoning_split", Holds::Flag, None),
    ("output_config.effort", Holds::Word, None),
    ("think", Holds::Thinking, None),
    ("thinking", Holds::Thinking, None),
    ("thinking.type", Holds::ThinkingWord, None),
    ("thinking.keep", Holds::Word, None),
    ("thinking.clear_thinking", Holds::Flag, None),
    ("thinking.budget_tokens", Holds::Count, None),
    ("thinking_budget", Holds::Count, None),
    ("enable_thinking", Holds::ThinkingFlag, None),
    ("preserve_thinking", Holds::Flag, None),
    ("chat_template_kwargs.thinking", Holds::ThinkingFlag, None),
    ("chat_template_kwargs.enable_thinking", Holds::ThinkingFlag, None),
    ("chat_template_kwargs.clear_thinking", Holds::Flag, None),
    ("chat_template_kwargs.preserve_thinking", Holds::Flag, None),
    ("chat_template_kwargs.reasoning_effort", Holds::ThinkingWord, None),
    ("thinkingConfig.thinkingLevel", Holds::ThinkingWord, None),
    ("thinkingConfig.thinkingBudget", Holds::Count, None),
];

/// The objects in which Ollama and Gemini keep their settings.
const SETTINGS: [&str; 2] = ["options", "generationConfig"];

/// No key of a field's path may be one of these, since a server may hand any object to its template.
const FORBIDDEN: [(&str, &[&str]); 5] = [
    ("the model", &["model", "models", "fallbacks"]),
    (
        "the history",
        &[
            "messages",
            "input",
            "contents",
            "documents",
            "conversation",
            "thread",
            "previous_response_id",
            "cached_content",
            "generate_content_request",
        ],
    ),
    (
        "the system text",
        &["system", "instructions", "system_instruction", "prompt", "template", "chat_template"],
    ),
    ("the tools", &["tools", "functions", "tool_choice", "tool_config", "function_call"]),
    ("streaming", &["stream", "stream_options", "background"]),
];

/// A field of a request, with dots between the keys that lead to it. It is never a forbidden one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub(crate) struct FieldName(String);

impl TryFrom<String> for FieldName {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let shown = printable(&name, MAX_NAME_BYTES);
        let is_key = |key: &str| {
            !key.is_empty() && key.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'_')
        };
        let respelt = name.trim().to_lowercase().replace('-', "_");
        if respelt != name && built_in(&respelt).is_some() {
            return Err(format!("write `{shown}` as the API spells it, `{respelt}`"));
        } else if name.len() > MAX_NAME_BYTES || !name.split('.').all(is_key) {
            return Err(format!(
                "`{shown}` is no field: write each in full, with letters, digits, `_`, and `.` between keys"
            ));
        }
        let has_key = |key: &&str| name.split('.').any(|own| is_same_key(own, key));
        if let Some((what, _)) = FORBIDDEN.iter().find(|(_, keys)| keys.iter().any(has_key)) {
            return Err(format!("`{name}` is about {what}, which no rule may change; take it out"));
        } else if SETTINGS.iter().any(|key| is_same_key(key, &name)) {
            return Err(format!("`{name}` holds other fields; name each, as `{name}.temperature`"));
        }
        let holders = name.match_indices('.').filter_map(|(at, _)| built_in(&name[..at]));
        match holders.into_iter().find(|(_, holds, _)| *holds != Holds::Thinking) {
            Some((holder, ..)) => Err(format!("`{holder}` takes one value, and not a table")),
            None => Ok(Self(name)),
        }
    }
}

/// Go's servers read keys in any letter case, and Google's with or without underscores.
pub(super) fn is_same_key(a: &str, b: &str) -> bool {
    let letters = |key| str::bytes(key).filter(|it| *it != b'_').map(|it| it.to_ascii_lowercase());
    letters(a).eq(letters(b))
}

/// The name within one of the [`SETTINGS`], if it is there.
fn in_settings(name: &str) -> Option<&str> {
    let (first, rest) = name.split_once('.')?;
    SETTINGS.iter().any(|key| is_same_key(key, first)).then_some(rest)
}

fn built_in(name: &str) -> Option<(&'static str, Holds, Option<&'static str>)> {
    let inner = in_settings(name);
    let is_it = |known: &str| inner.map_or(known == name, |inner| is_same_key(known, inner));
    BUILT_IN.iter().copied().find(|(known, ..)| is_it(known))
}

fn output_limits() -> impl Iterator<Item = &'static str> {
    BUILT_IN.iter().filter(|(_, holds, _)| *holds == Holds::OutputLimit).map(|it| it.0)
}

pub(super) fn is_output_limit(name: &str) -> bool {
    output_limits().any(|limit| limit == name)
}

impl FieldName {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether any plugin may name it, with no grant.
    pub fn is_built_in(&self) -> bool {
        built_in(&self.0).is_some()
    }

    /// The built-in field that it may be a typo of.
    pub fn nearest_built_in(&self) -> Option<&'static str> {
        nearest(&self.0, BUILT_IN.iter().map(|(name, ..)| *name))
    }

    /// The words that providers are known to take in it. Others may be right too.
    pub fn usual_words(&self) -> &'static [&'static str] {
        match self.as_str() {
            "thinking.type" => &["enabled", "disabled", "adaptive", "auto", "between_tools"],
            name if name.ends_with("effort") => {
                &["none", "minimal", "low", "medium", "high", "xhigh", "max", "default", "auto"]
            }
            _ => &[],
        }
    }

    /// A granted spelling of the output limit is still the limit.
    fn holds(&self) -> Holds {
        let last = self.0.rsplit('.').next().unwrap_or_default();
        let is_limit = output_limits().any(|limit| is_same_key(limit, last));
        match built_in(&self.0) {
            Some((_, holds, _)) => holds,
            None if is_limit && !self.0.starts_with("reasoning.") => Holds::OutputLimit,
            None => Holds::Anything,
        }
    }

    /// Whether it is the spelling of the output limit that most servers take.
    pub fn is_usual_limit(&self) -> bool {
        self.0 == "max_tokens"
    }

    pub fn is_output_limit(&self) -> bool {
        self.holds() == Holds::OutputLimit
    }

    /// Whether the output limit must exceed it.
    pub fn is_thinking_budget(&self) -> bool {
        self.0 == "thinking.budget_tokens"
    }

    /// Whether one of its keys leads to the other, or it is the same.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.0.split('.').zip(other.0.split('.')).all(|(a, b)| a == b)
    }

    /// The error says what it takes instead.
    pub fn takes(&self, value: &Value) -> Result<(), String> {
        let (fits, what) = match self.holds() {
            Holds::Number(least, most) => (
                value.as_f64().is_some_and(|it| (least..=most).contains(&it)),
                &*format!("a number from {least} to {most}"),
            ),
            Holds::Count => (value.as_i64().is_some_and(|it| it >= -1), "a whole number"),
            Holds::OutputLimit => {
                (value.as_u64().is_some_and(|it| it > 0), "a whole number above 0")
            }
            Holds::Flag | Holds::ThinkingFlag => (value.is_boolean(), "`true` or `false`"),
            Holds::Word | Holds::ThinkingWord => (value.is_string(), "a word"),
            Holds::Thinking => (!value.is_number(), "a word, `true` or `false`"),
            Holds::Anything => (true, ""),
        };
        if fits { Ok(()) } else { Err(format!("`{self}` takes {what}")) }
    }

    /// Whether `value`, which is the caller's, has a type that the field takes.
    pub fn takes_type_of(&self, value: &Value) -> bool {
        let sample = match value {
            Value::Number(_) => &Value::from(1),
            Value::Bool(_) | Value::String(_) => value,
            _ => return false,
        };
        self.takes(sample).is_ok()
    }

    /// Whether the field with this value turns thinking on. `None` if it does not say.
    pub fn turns_thinking_on(&self, value: &Value) -> Option<bool> {
        let is_switch =
            [Holds::ThinkingFlag, Holds::ThinkingWord, Holds::Thinking].contains(&self.holds());
        let by_word = || Some(!["disabled", Effort::None.as_str()].contains(&value.as_str()?));
        value.as_bool().or_else(by_word).filter(|_| is_switch)
    }
}

impl fmt::Display for FieldName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// The keys of a field on an API whose servers take any field at the top.
pub(super) fn as_named(name: &str) -> Option<Vec<String>> {
    in_settings(name).is_none().then(|| name.split('.').map(String::from).collect())
}

/// As [`as_named`], on such an API that has one field, `limit`, for the output limit.
pub(super) fn with_limit(name: &str, limit: &str) -> Option<Vec<String>> {
    as_named(if is_output_limit(name) { limit } else { name })
}

impl Fields<'_> {
    /// The keys that lead to `field` in this request. `None` if it has no meaning here.
    pub fn path_of(self, field: &FieldName, purpose: Purpose) -> Option<Vec<String>> {
        let (dialect, hint) = (self.api.dialect(), built_in(&field.0).and_then(|it| it.2));
        // Counting tokens and compacting take few fields, and refuse the others.
        let is_taken = match field.holds() {
            _ if purpose == Purpose::Turn => true,
            Holds::Number(..) | Holds::OutputLimit | Holds::Anything => false,
            _ => dialect.takes_hint(hint.unwrap_or(hint::THINKING), purpose),
        };
        let hinted = hint.filter(|_| in_settings(&field.0).is_none());
        let path = match hinted.and_then(|key| self.api.hint_field(key)) {
            Some(path) => Some(path.iter().map(|key| key.to_string()).collect()),
            None => dialect.field_path(&field.0),
        };
        path.filter(|_| is_taken).map(|path: Vec<String>| self.spelt(&path))
    }

    /// Each place in which this request may give its output limit.
    pub fn output_limit_paths(self) -> impl Iterator<Item = Vec<String>> {
        output_limits()
            .filter_map(move |name| Some(self.spelt(&self.api.dialect().field_path(name)?)))
    }

    /// The tokens that thinking may take, which the output limit must exceed.
    pub fn thinking_budget(self) -> u64 {
        self.json.at(&["thinking", "budget_tokens"]).as_u64().unwrap_or(0)
    }
}
