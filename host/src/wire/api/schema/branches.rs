//! Pairs the branches of a rewrite with the original's, so that nothing can move between them.

use std::collections::{BTreeSet, HashMap};

use super::place::{Id, LABELS, MAX_NESTING, Nodes, Place, Schema, Step, admits, type_of};

pub(super) struct Branches<'s, 'a> {
    old: &'s mut Schema<'a>,
    new: &'s mut Schema<'a>,
    /// The inner places that have been compared. One that is still open counts as kept.
    verdicts: HashMap<[BTreeSet<Id>; 2], bool>,
    depth: usize,
}

/// A type, and one of its values if they are listed. A rewrite may give each a branch of its own.
type Case<'p> = (Option<&'static str>, Option<&'p String>);

impl<'s, 'a> Branches<'s, 'a> {
    pub fn new(old: &'s mut Schema<'a>, new: &'s mut Schema<'a>) -> Self {
        Self { old, new, verdicts: HashMap::new(), depth: 0 }
    }

    /// Whether each old branch lives on in a new one, and each new one comes from an old one.
    pub fn agree(&mut self, old: &Nodes<'a>, new: &Nodes<'a>) -> Result<bool, String> {
        let (old, new) = (self.old.alternatives(old)?, self.new.alternatives(new)?);
        let Some(heirs) = self.heirs(&old, &new)? else { return Ok(false) };
        'new: for given in (0..new.len()).filter(|at| !heirs.contains(at)) {
            for own in &old {
                if self.adds_nothing(own, &new[given])? {
                    continue 'new;
                }
            }
            return Ok(false);
        }
        Ok(true)
    }

    /// The new branches that take what the old ones took. `None` if something has no such branch.
    fn heirs(
        &mut self,
        old: &[Place<'a>],
        new: &[Place<'a>],
    ) -> Result<Option<BTreeSet<usize>>, String> {
        let (mut heirs, mut last) = (BTreeSet::new(), 0);
        for own in old {
            'cases: for case in cases(own) {
                // Rewrites keep the order, so the search seldom takes more than two steps.
                for at in (last..new.len()).chain(0..last) {
                    self.old.charge(1)?;
                    if takes(own, &new[at], case) && self.adds_nothing(own, &new[at])? {
                        heirs.insert(at);
                        last = at;
                        continue 'cases;
                    }
                }
                return Ok(None);
            }
        }
        Ok(Some(heirs))
    }

    /// Whether `given` has no constraint that `own` lacks, here or in a place within.
    fn adds_nothing(&mut self, own: &Place<'a>, given: &Place<'a>) -> Result<bool, String> {
        self.old.charge(1 + given.facts.len() + given.inner.len())?;
        let mut rules = given.facts.keys().filter(|it| it.0 != "enum" && !LABELS.contains(&it.0));
        if rules.any(|(keyword, json)| own.implies(keyword, json).is_none()) {
            return Ok(false);
        }
        for step in given.inner.keys() {
            if let (Some(old), Some(new)) = (own.nodes_at(*step), given.nodes_at(*step))
                && !self.is_kept(&old, &new)?
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn is_kept(&mut self, old: &Nodes<'a>, new: &Nodes<'a>) -> Result<bool, String> {
        let pair = [old.ids(), new.ids()];
        // Below that depth the walk compares each place alone.
        if self.depth == MAX_NESTING || self.verdicts.contains_key(&pair) {
            return Ok(self.verdicts.get(&pair) != Some(&false));
        }
        self.verdicts.insert(pair.clone(), true);
        let (old, mut new) = (self.old.alternatives(old)?, self.new.alternatives(new)?);
        new.retain(|given| !given.is_only_null());
        let is_cut =
            matches!(&new[..], [given] if old.iter().any(|own| may_be_cut_off(own, given)));
        self.depth += 1;
        let is_kept = is_cut || self.heirs(&old, &new)?.is_some();
        self.depth -= 1;
        self.verdicts.insert(pair, is_kept);
        Ok(is_kept)
    }
}

fn cases<'p>(place: &'p Place<'_>) -> Vec<Case<'p>> {
    match (&place.values, place.likely_types()) {
        (Some(values), types) => {
            let fits = |json: &&String| types.iter().all(|types| admits(types, type_of(json)));
            values.iter().filter(fits).map(|json| (Some(type_of(json)), Some(json))).collect()
        }
        (None, Some(types)) => types.into_iter().map(|name| (Some(name), None)).collect(),
        (None, None) => vec![(None, None)],
    }
}

/// Whether `given` has the type, the value and the properties of that case of `own`.
fn takes(own: &Place<'_>, given: &Place<'_>, (kind, value): Case<'_>) -> bool {
    let is_lost = |step| matches!(step, &Step::Property(_)) && !given.inner.contains_key(step);
    kind.zip(given.types.as_ref()).is_none_or(|(kind, types)| admits(types, kind))
        && given.values.as_ref().is_none_or(|values| value.is_some_and(|it| values.contains(it)))
        && (kind != Some("object") || may_be_cut_off(own, given) || !own.inner.keys().any(is_lost))
}

/// The walk decides whether a reference is one that repeats, and so may be cut off.
fn may_be_cut_off(own: &Place<'_>, given: &Place<'_>) -> bool {
    !own.targets.is_empty() && !own.inner.is_empty() && given.inner.is_empty()
}
