//! Finds the line of a text that another line is a new value of.

use foldhash::HashMap;

use super::kind::Kind;
use super::outline::Outline;
use super::value::{has_words, key, skeleton};
use crate::wire::cache::digests::{Digest, chain};

/// The ways in which each line of a text can be known when its value changes.
#[derive(Default)]
pub(super) struct Labels {
    by_line: Vec<[Option<Digest>; 2]>,
    /// The line with each label under each path, or `None` if there are several.
    by_place: HashMap<Digest, Option<usize>>,
    counts: HashMap<Digest, usize>,
}

impl Labels {
    pub fn of_both(outlines: [&Outline<'_>; 2]) -> [Self; 2] {
        // They have most of their lines in common.
        let mut known = HashMap::default();
        outlines.map(|outline| Self::of(outline, &mut known))
    }

    fn of(outline: &Outline<'_>, known: &mut HashMap<Digest, [Option<Digest>; 2]>) -> Self {
        let mut labels = Self::default();
        for (at, line) in outline.lines.iter().enumerate() {
            // Another bare number in a list would read as one more item.
            let is_bare_item = outline.kinds[at] == Kind::Item && !has_words(&line.text);
            let find = || [Some(skeleton(&line.text)), key(&line.text)];
            let [by_skeleton, by_key] = *known.entry(outline.keys[at]).or_insert_with(find);
            let own = [by_skeleton.filter(|_| !is_bare_item), by_key];
            for label in own.into_iter().flatten() {
                let place = labels.by_place.entry(chain(outline.paths[at], label));
                place.and_modify(|only| *only = None).or_insert(Some(at));
                *labels.counts.entry(label).or_default() += 1;
            }
            labels.by_line.push(own);
        }
        labels
    }

    pub fn of_line(&self, index: usize) -> impl Iterator<Item = Digest> {
        self.by_line[index].into_iter().flatten()
    }

    /// `None` unless exactly one line under `path` has the label.
    pub fn only_line(&self, path: Digest, label: Digest) -> Option<usize> {
        *self.by_place.get(&chain(path, label))?
    }

    pub fn is_repeated(&self, label: Digest) -> bool {
        self.counts.get(&label) > Some(&1)
    }
}
