//! A system text as lines that are not blank, and edits of those.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::gateway::append::head::SystemHolder;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Line<'a> {
    /// Without the blanks at its end.
    pub text: Cow<'a, str>,
    pub follows_blank: bool,
    /// Whether the model has been shown it with another value too.
    pub is_revised: bool,
}

/// `lines` in place of those from `start` to `end`.
#[derive(Serialize, Deserialize)]
pub(crate) struct Edit {
    pub(super) start: usize,
    pub(super) end: usize,
    pub(super) lines: Vec<Line<'static>>,
}

impl<'a> Line<'a> {
    pub fn all_in(holders: &'a [SystemHolder<'_>]) -> Vec<Self> {
        holders.iter().flat_map(|holder| &holder.texts).flat_map(|text| Self::split(text)).collect()
    }

    pub(super) fn split(text: &'a str) -> impl Iterator<Item = Self> {
        let mut follows_blank = true;
        text.lines().map(str::trim_end).filter_map(move |text| {
            let follows_blank = std::mem::replace(&mut follows_blank, text.is_empty());
            (!text.is_empty()).then(|| Self { text: text.into(), follows_blank, is_revised: false })
        })
    }

    pub(super) fn borrowed(&self) -> Line<'_> {
        Line { text: Cow::Borrowed(&self.text), ..*self }
    }
}

impl Edit {
    /// `edits` are in order. `None` if they were made for other lines.
    pub fn apply_all<'a>(edits: &'a [Self], lines: &mut Vec<Line<'a>>) -> Option<()> {
        for edit in edits.iter().rev() {
            lines.get(edit.start..edit.end)?;
            lines.splice(edit.start..edit.end, edit.lines.iter().map(Line::borrowed));
        }
        Some(())
    }

    pub fn size(&self) -> usize {
        let lines = self.lines.iter().map(|line| size_of::<Line<'_>>() + line.text.len());
        size_of::<Self>() + lines.sum::<usize>()
    }
}
