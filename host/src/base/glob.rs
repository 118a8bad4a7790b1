//! Which models a plugin is for.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::OnceLock;

use globset::{Glob, GlobSet};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::text::printable;

/// Bounds on what a manifest can make every request pay for.
const MOST_GLOBS: usize = 128;
const LONGEST_GLOB: usize = 256;

/// The id that plugins are matched against and told: trimmed, lower-cased, without a trailing
/// `[...]`, and with the operator's aliases resolved. The id sent to a provider is never this one.
pub(crate) fn canonical_model(model: &str, aliases: &BTreeMap<String, String>) -> String {
    let mut id = plain_id(model);
    // Aliases may chain. The bound ends a cycle.
    for _ in 0..aliases.len() {
        match aliases.iter().find(|(alias, _)| plain_id(alias) == id) {
            Some((_, target)) => id = plain_id(target),
            None => break,
        }
    }
    id
}

fn plain_id(model: &str) -> String {
    let model = model.trim();
    let untagged = model.strip_suffix(']').and_then(|rest| rest.rsplit_once('['));
    untagged.map_or(model, |(id, _)| id.trim_end()).to_lowercase()
}

/// Globs of model ids. One matches if it fits any run of the id's parts between `/` and `:`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Vec<String>", into = "Vec<String>")]
pub(crate) struct Patterns(Vec<Pattern>);

#[derive(Clone, Debug)]
struct Pattern {
    glob: Glob,
    /// Built on first use: most plugins are ruled out by their literal text alone.
    matcher: OnceLock<Option<GlobSet>>,
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.glob == other.glob
    }
}

impl Patterns {
    /// `model` is a [`canonical_model`].
    pub fn matches(&self, model: &str) -> bool {
        self.0.iter().any(|pattern| pattern.matches(model))
    }

    /// Each glob, lower-cased.
    pub fn globs(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|pattern| pattern.glob.glob())
    }
}

impl Pattern {
    fn matches(&self, model: &str) -> bool {
        let text = self.glob.glob();
        let (literal, rest) =
            text.split_at(text.find(['*', '?', '[', '{', '\\']).unwrap_or(text.len()));
        runs(model).filter(|run| run.starts_with(literal)).any(|run| match rest {
            "" => run == literal,
            "*" => true,
            _ => {
                let matcher = self.matcher.get_or_init(|| GlobSet::new([&self.glob]).ok());
                matcher.as_ref().is_some_and(|matcher| matcher.is_match(run))
            }
        })
    }
}

fn runs(model: &str) -> impl Iterator<Item = &str> {
    let separators = || model.match_indices(['/', ':']).map(|(offset, _)| offset);
    let starts = [0].into_iter().chain(separators().map(|offset| offset + 1));
    starts.flat_map(move |start| {
        let ends = separators().chain([model.len()]).filter(move |end| *end > start);
        ends.map(move |end| &model[start..end])
    })
}

impl TryFrom<Vec<String>> for Patterns {
    type Error = String;

    fn try_from(globs: Vec<String>) -> Result<Self, String> {
        if globs.is_empty() {
            return Err(
                "the list is empty, so nothing would match; use [\"*\"] for all models".into()
            );
        }
        if globs.len() > MOST_GLOBS || globs.iter().any(|glob| glob.len() > LONGEST_GLOB) {
            return Err(format!("the limit is {MOST_GLOBS} globs of {LONGEST_GLOB} bytes"));
        }
        let patterns = globs.iter().map(|text| {
            let glob = Glob::new(&text.trim().to_lowercase()).map_err(|error| error.to_string())?;
            Ok(Pattern { glob, matcher: OnceLock::new() })
        });
        patterns.collect::<Result<_, _>>().map(Self)
    }
}

impl From<Patterns> for Vec<String> {
    fn from(patterns: Patterns) -> Self {
        patterns.globs().map(String::from).collect()
    }
}

impl fmt::Display for Patterns {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&printable(&self.globs().collect::<Vec<_>>().join(", "), 200))
    }
}
