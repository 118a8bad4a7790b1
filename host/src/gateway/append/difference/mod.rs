//! How a system text differs from what the model was last told, line by line and in order.
//!
//! A change is a value, an addition or a withdrawal. Where it is unsure, it is a withdrawal, which
//! is never told without authority.

#[cfg(any(test, fuzzing))]
pub(super) mod fuzz;
mod kind;
mod labels;
mod line;
mod outline;
#[cfg(test)]
mod tests;
mod update;
mod value;

use std::ops::Range;

use foldhash::{HashMap, HashSet};
use similar::{Algorithm, DiffTag, capture_diff_slices};

use self::labels::{Labels, labels_of};
use self::value::has_words;
use super::RebaseReason;
use super::basis::Substitutes;
use crate::wire::digest::{Digest, text_digest};
use kind::Kind;
pub(super) use line::{Edit, Line};
use outline::Outline;

/// A comparison can take the square of this in steps, and has no time limit, so that replicas agree.
const MAX_LINES: usize = 10_000;

pub(super) struct Difference<'a> {
    old: Outline<'a>,
    new: Outline<'a>,
    /// In order.
    hunks: Vec<Hunk>,
}

/// Old lines, and the new ones in their place.
struct Hunk {
    old: Range<usize>,
    new: Range<usize>,
    values: Vec<ChangedValue>,
}

struct ChangedValue {
    old: usize,
    new: usize,
    /// Whether it could be taken for that of a line elsewhere.
    is_ambiguous: bool,
}

impl<'a> Difference<'a> {
    /// `None` if the lines are the same. No more than `max_bytes` of text could be told.
    pub fn between(
        old: &'a [Line<'a>],
        new: &'a [Line<'a>],
        max_bytes: usize,
    ) -> Result<Option<Self>, RebaseReason> {
        let is_same = |(old, new): &(&Line<'_>, &Line<'_>)| old.text == new.text;
        let start = old.iter().zip(new).take_while(is_same).count();
        if start == old.len().max(new.len()) {
            return Ok(None);
        }
        let end = old.iter().rev().zip(new[start..].iter().rev()).take_while(is_same).count();
        let between = || new[start..new.len() - end].iter().map(|line| &*line.text);
        let is_too_long = between().map(str::len).sum::<usize>() > max_bytes && {
            let known: HashSet<&str> = old.iter().map(|line| &*line.text).collect();
            between().filter(|text| !known.contains(text)).map(str::len).sum::<usize>() > max_bytes
        };
        if old.len().max(new.len()) > MAX_LINES || is_too_long {
            return Err(RebaseReason::UpdateTooLarge);
        }
        let [old, new] = Outline::of_both(old, new);
        let mut difference = Self { hunks: hunks(&old.keys, &new.keys), old, new };
        difference.align_with_tags();
        difference.restate_moves();
        difference.pair_values();
        Ok(Some(difference))
    }

    pub fn withdraws(&self) -> bool {
        self.withdrawn().next().is_some()
    }

    pub fn has_only_values(&self) -> bool {
        !self.withdraws() && self.hunks.iter().all(|hunk| hunk.new.len() == hunk.values.len())
    }

    /// Whether naming the withdrawn lines could mislead: an earlier value of one would stay in view,
    /// or its twin is still in force.
    pub fn is_unclear(&self) -> bool {
        let mut is_changed = vec![false; self.old.keys.len()];
        self.hunks.iter().for_each(|hunk| is_changed[hunk.old.clone()].fill(true));
        let unchanged = self.old.keys.iter().zip(is_changed).filter(|(_, is_changed)| !is_changed);
        let standing: HashSet<Digest> = unchanged.map(|(key, _)| *key).collect();
        self.withdrawn().any(|at| {
            self.old.lines[at].is_revised
                || (standing.contains(&self.old.keys[at]) && !self.old.is_markup(at))
        })
    }

    /// They turn the old lines into the new.
    pub fn edits(&self) -> Vec<Edit> {
        let edit = |hunk: &Hunk| {
            let lines = hunk.new.clone().map(|at| Line {
                text: self.new.text(at).to_owned().into(),
                follows_blank: self.new.lines[at].follows_blank,
                is_revised: hunk.values.binary_search_by_key(&at, |value| value.new).is_ok(),
            });
            Edit { start: hunk.old.start, end: hunk.old.end, lines: lines.collect() }
        };
        self.hunks.iter().map(edit).collect()
    }

    fn withdrawn(&self) -> impl Iterator<Item = usize> {
        self.hunks.iter().flat_map(Hunk::withdrawn)
    }

    /// Among alike elements, a comparison may give the end of one and the start of the next as the
    /// change. This moves it up to a whole element.
    fn align_with_tags(&mut self) {
        let mut floor = (0, 0);
        for hunk in &mut self.hunks {
            let (outline, range) = match (hunk.old.is_empty(), hunk.new.is_empty()) {
                (true, _) => (&self.new, hunk.new.clone()),
                (_, true) => (&self.old, hunk.old.clone()),
                _ => (&self.new, 0..0),
            };
            let room = (hunk.old.start - floor.0).min(hunk.new.start - floor.1).min(range.start);
            let can_move = |by: &usize| {
                *by == 0 || outline.keys[range.start - by] == outline.keys[range.end - by]
            };
            let is_whole = |by: &usize| {
                (range.start - by..range.end - by).all(|at| {
                    !matches!(outline.kinds[at], Kind::Closer(_))
                        || outline.parents[at] >= Some(range.start - by)
                })
            };
            let by = (0..=room).take_while(can_move).find(is_whole).unwrap_or(0);
            hunk.old = hunk.old.start - by..hunk.old.end - by;
            hunk.new = hunk.new.start - by..hunk.new.end - by;
            floor = (hunk.old.end, hunk.new.end);
        }
    }

    /// To withdraw a line and add it again says nothing of its new place among its neighbours, so
    /// all from its old place to its new one is told again.
    fn restate_moves(&mut self) {
        let mut added_in = HashMap::default();
        for (index, hunk) in self.hunks.iter().enumerate() {
            added_in.extend(hunk.new.clone().map(|at| (self.new.keys[at], index)));
        }
        let mut joins_next = vec![false; self.hunks.len()];
        for (index, hunk) in self.hunks.iter().enumerate() {
            let removed = hunk.old.clone().filter(|at| !self.old.is_markup(*at));
            for other in removed.filter_map(|at| added_in.get(&self.old.keys[at]).copied()) {
                joins_next[index.min(other)..index.max(other)].fill(true);
            }
        }
        let mut is_joined = false;
        for (hunk, joins_next) in std::mem::take(&mut self.hunks).into_iter().zip(joins_next) {
            match self.hunks.last_mut().filter(|_| is_joined) {
                Some(last) => (last.old.end, last.new.end) = (hunk.old.end, hunk.new.end),
                None => self.hunks.push(hunk),
            }
            is_joined = joins_next;
        }
    }

    fn pair_values(&mut self) {
        let replaces = |hunk: &Hunk| !hunk.old.is_empty() && !hunk.new.is_empty();
        let changed = self.hunks.iter().filter(|it| replaces(it)).flat_map(|it| it.old.clone());
        let (changed, old, new) = (Vec::from_iter(changed), &self.old, &self.new);
        if changed.is_empty() {
            return;
        }
        let [old_labels, new_labels] = Labels::of_both(old, new, &changed);
        for hunk in self.hunks.iter_mut().filter(|it| replaces(it)) {
            let mut next = hunk.new.start;
            for at in hunk.old.clone() {
                let pair = labels_of(old, at).find_map(|label| {
                    // Of two siblings that are alike, a new value could be either's.
                    old_labels.only_line(old.paths[at], label)?;
                    let to = new_labels.only_line(old.paths[at], label)?;
                    let is_value =
                        (next..hunk.new.end).contains(&to) && old.text(at) != new.text(to);
                    is_value.then_some((to, label))
                });
                if let Some((to, label)) = pair {
                    let is_ambiguous = new_labels.is_repeated(label) || !has_words(new.text(to));
                    hunk.values.push(ChangedValue { old: at, new: to, is_ambiguous });
                    next = to + 1;
                }
            }
        }
    }
}

impl Hunk {
    fn withdrawn(&self) -> impl Iterator<Item = usize> {
        self.old.clone().filter(|at| self.values.binary_search_by_key(at, |it| it.old).is_err())
    }
}

fn hunks(old: &[Digest], new: &[Digest]) -> Vec<Hunk> {
    let (mut hunks, mut at) = (Vec::<Hunk>::new(), (0, 0));
    for operation in capture_diff_slices(Algorithm::Myers, old, new) {
        let end = (at.0 + operation.old_range().len(), at.1 + operation.new_range().len());
        match hunks.last_mut().filter(|last| (last.old.end, last.new.end) == at) {
            _ if operation.tag() == DiffTag::Equal => {}
            Some(last) => (last.old.end, last.new.end) = end,
            None => hunks.push(Hunk { old: at.0..end.0, new: at.1..end.1, values: Vec::new() }),
        }
        at = end;
    }
    hunks
}

/// `lines`, with those of each plugin whose leased version is lacking as they were `told`.
pub(super) fn with_leased_lines<'a>(
    told: &'a [Line<'a>],
    lines: Vec<Line<'a>>,
    substitutes: &Substitutes,
) -> Result<Vec<Line<'a>>, RebaseReason> {
    if substitutes.leased.is_empty() && substitutes.current.is_empty() {
        return Ok(lines);
    } else if told.len().max(lines.len()) > MAX_LINES {
        return Err(RebaseReason::UpdateTooLarge);
    }
    let digests = |lines: &[Line<'_>]| lines.iter().map(|it| text_digest(&it.text)).collect();
    let (old, new): (Vec<_>, Vec<_>) = (digests(told), digests(&lines));
    let (mut merged, mut copied) = (Vec::new(), 0);
    for hunk in hunks(&old, &new) {
        merged.extend_from_slice(&lines[copied..hunk.new.start]);
        let leased = hunk.old.filter(|at| substitutes.leased.contains(&old[*at]));
        merged.extend(leased.map(|at| told[at].borrowed()));
        copied = hunk.new.end;
        let others = hunk.new.filter(|at| !substitutes.current.contains(&new[*at]));
        merged.extend(others.map(|at| lines[at].clone()));
    }
    merged.extend_from_slice(&lines[copied..]);
    Ok(merged)
}
