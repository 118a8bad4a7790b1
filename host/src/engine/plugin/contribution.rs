//! A plugin's text, once it has been normalised and has passed every rule.

use std::collections::BTreeMap;

use super::rules;
use crate::base::diagnostic::{Code, Error, Result};
use crate::base::text::{byte_size, normalize, printable};
use crate::engine::config::Part;
use crate::engine::sandbox::wit;

/// Checked text. Outside tests, [`Contribution::check`] is the only way to get any.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Contribution {
    texts: Vec<(Part, String)>,
    hints: BTreeMap<String, String>,
}

impl Contribution {
    /// Normalises each text, and refuses any that breaks a text rule.
    pub fn check(raw: &wit::Contribution, max_bytes: usize) -> Result<Self> {
        if raw.text_bytes() > max_bytes {
            let (size, limit) = (byte_size(raw.text_bytes()), byte_size(max_bytes));
            let message = format!("returned {size} of text; the limit is {limit}");
            return Err(Error::new(Code::TEXT_LIMIT, message));
        }
        let mut checked = Self::default();
        checked.add_text(Part::StablePrefix, raw.stable_prefix.as_deref().unwrap_or_default())?;
        for section in &raw.section_overrides {
            checked.add_text(Part::section(&section.section)?, &section.text)?;
        }
        checked.add_text(Part::DynamicSuffix, raw.dynamic_suffix.as_deref().unwrap_or_default())?;
        for hint in &raw.request_hints {
            checked.add_hint(hint).map_err(|error| error.at(Part::RequestHints))?;
        }
        checked.texts.sort_unstable();
        Ok(checked)
    }

    fn add_text(&mut self, part: Part, raw: &str) -> Result<()> {
        let text = normalize(raw);
        if text.is_empty() {
            return Ok(());
        }
        if self.text(part).is_some() {
            return Err(Error::new(Code::GIVEN_TWICE, format!("section `{part}` is given twice")));
        }
        rules::check_text(&text, part).map_err(|error| error.at(part))?;
        self.texts.push((part, text));
        Ok(())
    }

    fn add_hint(&mut self, hint: &wit::Entry) -> Result<()> {
        let (key, value) = (normalize(&hint.key), normalize(&hint.value));
        if value.is_empty() {
            return Ok(());
        }
        let shown = |problem: &str| format!("hint `{}` {problem}", printable(&key, 60));
        if key.is_empty() || key.contains('\n') || value.contains('\n') {
            return Err(Error::new(
                Code::INVALID_HINT,
                shown("needs a key and a value of one line"),
            ));
        }
        if self.hints.contains_key(&key) {
            return Err(Error::new(Code::GIVEN_TWICE, shown("is given twice")));
        }
        rules::check_characters(&key)?;
        rules::check_characters(&value)?;
        self.hints.insert(key, value);
        Ok(())
    }

    pub fn text(&self, part: Part) -> Option<&str> {
        self.texts().find(|(given, _)| *given == part).map(|(_, text)| text)
    }

    /// In the prompt's order.
    pub fn texts(&self) -> impl Iterator<Item = (Part, &str)> {
        self.texts.iter().map(|(part, text)| (*part, text.as_str()))
    }

    pub fn hints(&self) -> &BTreeMap<String, String> {
        &self.hints
    }

    /// Each text, then the hints as one text of `key = value` lines.
    pub fn fields(&self) -> impl Iterator<Item = (Part, String)> {
        let hints: Vec<_> =
            self.hints.iter().map(|(key, value)| format!("{key} = {value}")).collect();
        let hints = (!hints.is_empty()).then(|| (Part::RequestHints, hints.join("\n")));
        self.texts.iter().cloned().chain(hints)
    }

    /// Each of the [`Self::fields`] that differs, with its text here and in `other`.
    pub fn differences(&self, other: &Self) -> Vec<(Part, String, String)> {
        let mut pairs: BTreeMap<Part, (String, String)> = BTreeMap::new();
        self.fields().for_each(|(part, text)| pairs.entry(part).or_default().0 = text);
        other.fields().for_each(|(part, text)| pairs.entry(part).or_default().1 = text);
        let changed = pairs.into_iter().filter(|(_, (ours, theirs))| ours != theirs);
        changed.map(|(part, (ours, theirs))| (part, ours, theirs)).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.texts.is_empty() && self.hints.is_empty()
    }

    /// Takes a part out, and says whether it was there.
    pub fn remove(&mut self, part: Part) -> bool {
        if part == Part::RequestHints {
            return !std::mem::take(&mut self.hints).is_empty();
        }
        self.texts.extract_if(.., |(given, _)| *given == part).count() > 0
    }

    pub fn text_bytes(&self) -> usize {
        let hints = self.hints.iter().map(|(key, value)| key.len() + value.len());
        self.texts().map(|(_, text)| text.len()).chain(hints).sum()
    }
}
