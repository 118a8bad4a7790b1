//! `[hints]` in a Markdown plugin's front matter.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::diagnostic::{Code, Error, Result};
use crate::base::text::printable;
use crate::wire::hint::{Hint, KEYS};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a number, a word, `true` or `false`, or a list of those")]
pub(crate) enum HintValue {
    One(Choice),
    /// In a template, the first that is not left out counts.
    Many(Vec<Choice>),
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub(crate) enum Choice {
    Switch(bool),
    Whole(i64),
    Number(f64),
    Text(String),
}

impl HintValue {
    pub(crate) fn choices(&self) -> Vec<String> {
        let all = match self {
            Self::One(only) => std::slice::from_ref(only),
            Self::Many(all) => all,
        };
        let text = |choice: &Choice| match choice {
            Choice::Switch(on) => on.to_string(),
            Choice::Whole(number) => number.to_string(),
            Choice::Number(number) => number.to_string(),
            Choice::Text(text) => text.clone(),
        };
        all.iter().map(text).collect()
    }
}

/// `value` is `None` where only a request can tell.
pub(super) fn check(key: &str, value: Option<&str>) -> Result<()> {
    let problem = match Hint::parse(key, value.unwrap_or_default()) {
        Err(why) if !KEYS.contains(&key) => format!("there is no such hint; {why}"),
        Err(why) if value.is_some() => {
            format!("it cannot be {:?}: {why}", value.unwrap_or_default())
        }
        _ => return Ok(()),
    };
    let error = Error::new(Code::INVALID_MANIFEST, printable(&problem, 400));
    Err(error.with_hint(match KEYS.contains(&&*key.replace('_', "-")) {
        true => "docs/overlays.md lists the hints and their ranges",
        false => "correct the key; one of the manifest's own, such as `models`, goes above the first `[table]`",
    }))
}
