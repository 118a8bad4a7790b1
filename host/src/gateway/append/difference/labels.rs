//! Finds the line of a text that another line is a new value of.

use foldhash::{HashMap, HashSet};

use super::kind::Kind;
use super::outline::Outline;
use super::value::{has_words, key, opening, skeleton};
use crate::wire::digest::{Digest, chain};

/// With more changed lines, to compare each line with their openings saves no time.
const MAX_OPENINGS: usize = 16;

/// Where a text has the labels of some changed lines. A label is what a line is known by when its
/// value changes.
#[derive(Default)]
pub(super) struct Labels {
    /// The line with each label under each path, or `None` if there are several.
    by_place: HashMap<Digest, Option<usize>>,
    counts: HashMap<Digest, usize>,
}

/// By its skeleton, and by its key.
pub(super) fn labels_of(outline: &Outline<'_>, index: usize) -> impl Iterator<Item = Digest> {
    skeleton_label(outline, index).into_iter().chain(key(outline.text(index)))
}

fn skeleton_label(outline: &Outline<'_>, index: usize) -> Option<Digest> {
    // Another bare number in a list would read as one more item.
    let is_bare_item = outline.kinds[index] == Kind::Item && !has_words(outline.text(index));
    (!is_bare_item).then(|| skeleton(outline.text(index)))
}

impl Labels {
    /// For the lines of `old` that have `changed`.
    pub fn of_both(old: &Outline<'_>, new: &Outline<'_>, changed: &[usize]) -> [Self; 2] {
        let sought: HashSet<Digest> = changed.iter().flat_map(|at| labels_of(old, *at)).collect();
        let openings: Vec<&str> = match changed.len() {
            ..=MAX_OPENINGS => changed.iter().map(|at| opening(old.text(*at))).collect(),
            _ => vec![""],
        };
        [old, new].map(|outline| Self::of(outline, &sought, &openings))
    }

    fn of(outline: &Outline<'_>, sought: &HashSet<Digest>, openings: &[&str]) -> Self {
        let mut labels = Self::default();
        for (at, line) in outline.lines.iter().enumerate() {
            let may_be_alike = openings.iter().any(|opening| line.text.starts_with(opening));
            let own =
                [may_be_alike.then(|| skeleton_label(outline, at)).flatten(), key(&line.text)];
            for label in own.into_iter().flatten().filter(|label| sought.contains(label)) {
                let place = labels.by_place.entry(chain(outline.paths[at], label));
                place.and_modify(|only| *only = None).or_insert(Some(at));
                *labels.counts.entry(label).or_default() += 1;
            }
        }
        labels
    }

    /// `None` unless exactly one line under `path` has the label.
    pub fn only_line(&self, path: Digest, label: Digest) -> Option<usize> {
        *self.by_place.get(&chain(path, label))?
    }

    pub fn is_repeated(&self, label: Digest) -> bool {
        self.counts.get(&label) > Some(&1)
    }
}
