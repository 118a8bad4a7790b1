//! The difference between two texts, by lines, as the page draws it.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Serialize;
use similar::{ChangeTag, TextDiff};

/// Past this, a diff is still right but may not be the shortest.
pub(super) const DIFF_TIMEOUT: Duration = Duration::from_millis(200);

#[derive(Debug, PartialEq, Serialize, JsonSchema)]
pub(super) struct DiffLine {
    pub change: LineChange,
    /// Without its line end.
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(super) enum LineChange {
    Kept,
    Removed,
    Added,
}

pub(super) fn diff_lines(before: &str, after: &str) -> Vec<DiffLine> {
    let [before, after] = [before, after].map(|text| text.lines().collect::<Vec<_>>());
    let diff = TextDiff::configure().timeout(DIFF_TIMEOUT).diff_slices(&before, &after);
    let lines = diff.iter_all_changes().map(|line| DiffLine {
        change: match line.tag() {
            ChangeTag::Equal => LineChange::Kept,
            ChangeTag::Delete => LineChange::Removed,
            ChangeTag::Insert => LineChange::Added,
        },
        text: line.value().into(),
    });
    lines.collect()
}
