//! Globs of model ids and user agents.
use std::fmt;
use std::sync::OnceLock;

use globset::{Glob, GlobSet};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::model_id::ModelId;
use crate::base::text::printable;

/// Bounds on what a manifest can make every request pay for.
const MAX_GLOBS: usize = 128;
const MAX_GLOB_BYTES: usize = 256;

/// Globs of model ids. One matches if it fits any of the [`ModelId::names`], or has a slash and fits a path.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Vec<String>", into = "Vec<String>")]
pub(crate) struct Patterns(Vec<Pattern>);

#[derive(Clone, Debug)]
struct Pattern {
    glob: String,
    /// How many bytes at its start stand for themselves.
    literal_length: usize,
    has_only_stars: bool,
    /// Built on first use: most plugins are ruled out by their literal text alone.
    matcher: OnceLock<Option<GlobSet>>,
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.glob == other.glob
    }
}

impl Patterns {
    pub fn matches(&self, model: &ModelId) -> bool {
        let fits_path = |path| self.0.iter().any(|it| it.glob.contains('/') && it.fits(path));
        model.names().any(|name| self.fits(name)) || model.paths().any(fits_path)
    }

    /// Whether one fits the whole of `text`, which is in lower case.
    pub fn fits(&self, text: &str) -> bool {
        self.0.iter().any(|pattern| pattern.fits(text))
    }

    /// Each glob, lower-cased.
    pub fn globs(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|pattern| pattern.glob.as_str())
    }
}

impl Pattern {
    fn fits(&self, text: &str) -> bool {
        let (literal, rest) = self.glob.split_at(self.literal_length);
        let Some(after) = text.strip_prefix(literal) else { return false };
        match rest {
            "" => after.is_empty(),
            // Nearly all are of this kind, and a matcher is slow to build for each of many plugins.
            _ if self.has_only_stars => fits_stars(&rest[1..], after),
            _ => {
                let matcher =
                    self.matcher.get_or_init(|| GlobSet::new([Glob::new(&self.glob).ok()?]).ok());
                matcher.as_ref().is_some_and(|matcher| matcher.is_match(text))
            }
        }
    }
}

/// Tables whose keys are globs of model ids, in the order in which they were written.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(try_from = "IndexMap<String, T>")]
#[schemars(inline)]
pub(crate) struct ByModel<T>(Vec<(Patterns, T)>);

impl<T> ByModel<T> {
    /// The tables that match any of `ids`.
    pub fn matching(&self, ids: &[&ModelId]) -> impl Iterator<Item = &T> {
        let tables = self.0.iter().filter(|(glob, _)| ids.iter().any(|id| glob.matches(id)));
        tables.map(|(_, table)| table)
    }

    pub fn globs(&self) -> impl Iterator<Item = &str> {
        self.0.iter().flat_map(|(patterns, _)| patterns.globs())
    }
}

impl<T> TryFrom<IndexMap<String, T>> for ByModel<T> {
    type Error = String;

    fn try_from(tables: IndexMap<String, T>) -> Result<Self, String> {
        let tables = tables.into_iter().map(|(glob, table)| Ok((vec![glob].try_into()?, table)));
        tables.collect::<Result<_, _>>().map(Self)
    }
}

pub(crate) fn is_glob(text: &str) -> bool {
    text.bytes().any(is_special)
}

/// Whether `name` is `given`, or fits it as a glob. A malformed glob fits nothing.
pub(crate) fn is_named_by(given: &str, name: &str) -> bool {
    let fits = || Patterns::try_from(vec![given.to_owned()]).is_ok_and(|glob| glob.fits(name));
    given == name || (is_glob(given) && fits())
}

fn is_special(byte: u8) -> bool {
    matches!(byte, b'*' | b'?' | b'[' | b'{' | b'}' | b'\\')
}

/// Whether `text` fits a `*` followed by `glob`, in which only `*` is special.
fn fits_stars(glob: &str, text: &str) -> bool {
    let (middle, end) = glob.rsplit_once('*').unwrap_or(("", glob));
    let after = |text: &'_ str, part: &str| text.find(part).map(|at| at + part.len());
    text.strip_suffix(end).is_some_and(|text| {
        middle.split('*').try_fold(0, |at, part| Some(at + after(&text[at..], part)?)).is_some()
    })
}

impl TryFrom<Vec<String>> for Patterns {
    type Error = String;

    fn try_from(globs: Vec<String>) -> Result<Self, String> {
        if globs.is_empty() {
            return Err(
                "the list is empty, so nothing would match; use [\"*\"] to match all".into()
            );
        }
        if globs.len() > MAX_GLOBS || globs.iter().any(|glob| glob.len() > MAX_GLOB_BYTES) {
            return Err(format!("the limit is {MAX_GLOBS} globs of {MAX_GLOB_BYTES} bytes"));
        }
        let patterns = globs.iter().map(|text| {
            let glob = text.trim().to_lowercase();
            let has_only_stars =
                glob.bytes().all(|byte| byte == b'*' || !is_special(byte)) && !glob.contains("**");
            if !has_only_stars {
                Glob::new(&glob).map_err(|error| error.to_string())?;
            }
            let literal_length = glob.bytes().position(is_special).unwrap_or(glob.len());
            Ok(Pattern { glob, literal_length, has_only_stars, matcher: OnceLock::new() })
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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::base::testing::seeded;

    #[test]
    fn a_glob_with_a_slash_still_names_a_folder_of_another_family() {
        let model = ModelId::new("/srv/qwen3/mistral-7b.gguf");
        let matches = |glob: &str| Patterns::try_from(vec![glob.into()]).unwrap().matches(&model);
        assert_eq!(["qwen3*", "mistral-*", "/srv/qwen3/*"].map(matches), [false, true, true]);
    }

    proptest! {
        #![proptest_config(seeded(3000))]

        #[test]
        fn the_shortcuts_agree_with_a_matcher(glob in "[ab/é*]{1,6}", text in "[ab/é]{0,6}") {
            let matcher = Glob::new(&glob).unwrap().compile_matcher();
            let patterns = Patterns::try_from(vec![glob]).unwrap();
            prop_assert_eq!(patterns.fits(&text), matcher.is_match(&text));
        }
    }
}
