//! Which of the turns that a request's keys lead to is the one that it follows.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Instant;

use super::store::{Found, Store, Turn};
use crate::apply::history::{History, Keys, Lookups, SharedTurns};
use crate::apply::key::Key;

/// A request's keys, or what they led to, by what each kind says. See [`Lookups`] for the history's.
pub(super) struct Groups<T> {
    /// The reply or the conversation that a provider has stored.
    follows: Vec<T>,
    ids: Vec<T>,
    counters: Vec<T>,
    prefixes: Vec<T>,
    alike: Vec<T>,
    pub session: Vec<T>,
    /// The turn before it, under any credential.
    renewed: Vec<T>,
    /// A conversation whose text differs at most in its clock.
    pub recent: Vec<T>,
    /// A first turn with the same messages.
    pub opened: Vec<T>,
}

impl Groups<Key> {
    pub fn of(keys: &Keys, clockless: Option<Key>, opening: Option<Key>) -> Self {
        let Lookups { ids, counters, prefixes, alike } = keys.history.lookups();
        Self {
            follows: keys.follows.clone(),
            ids,
            counters,
            prefixes,
            alike,
            session: Vec::from_iter(keys.session),
            renewed: Vec::from_iter(keys.renewed()),
            recent: Vec::from_iter(clockless),
            opened: Vec::from_iter(opening),
        }
    }

    pub fn all(&self) -> Vec<Key> {
        let mut all = Vec::new();
        self.map(|keys| {
            all.extend(keys);
            Vec::<()>::new()
        });
        all
    }

    /// `answers` has one for each of [`Self::all`], or none.
    pub fn answered_by(&self, answers: Vec<Option<Found>>) -> Groups<Found> {
        let mut answers = answers.into_iter();
        self.map(|keys| answers.by_ref().take(keys.len()).flatten().collect())
    }

    fn map<T>(&self, mut each: impl FnMut(&[Key]) -> Vec<T>) -> Groups<T> {
        Groups {
            follows: each(&self.follows),
            ids: each(&self.ids),
            counters: each(&self.counters),
            prefixes: each(&self.prefixes),
            alike: each(&self.alike),
            session: each(&self.session),
            renewed: each(&self.renewed),
            recent: each(&self.recent),
            opened: each(&self.opened),
        }
    }
}

pub(super) struct Ancestry {
    /// A turn of the request's conversation.
    pub relative: Arc<Turn>,
    /// The turn whose cache it can use, if that is still kept.
    pub previous: Option<Arc<Turn>>,
    /// `None` for a fork, which starts a line of its own.
    pub line: Option<Key>,
}

impl Ancestry {
    /// For a request that directly follows the turn that was found.
    pub fn child_of(found: &Found) -> Self {
        Self {
            relative: Arc::clone(found.turn.as_ref().unwrap_or(&found.newest)),
            previous: found.turn.clone(),
            line: is_newest(found).then_some(found.newest.line),
        }
    }

    /// For a request that continues the line of `newest`, whatever it has edited.
    fn after(newest: &Arc<Turn>) -> Self {
        let (relative, line) = (Arc::clone(newest), Some(newest.line));
        Self { relative, previous: Some(Arc::clone(newest)), line }
    }
}

fn is_newest(found: &Found) -> bool {
    found.turn.as_ref().is_some_and(|turn| turn.id == found.newest.id)
}

impl Groups<Found> {
    /// `None` if the store fails. The request has waited `since` then.
    pub async fn ancestry(
        &self,
        history: &History,
        store: &Store,
        since: Instant,
    ) -> Option<Option<Ancestry>> {
        if let Some(followed) = self.follows.first().or_else(|| self.parent(history)) {
            return Some(Some(Ancestry::child_of(followed)));
        }
        // The usual turn is found above, and is spared these keys, which are ten times as many.
        let SharedTurns { prefixes, replies, pairs } = history.shared_turns();
        let mut answers =
            store.find(&[&*prefixes, &replies, &pairs].concat(), since).await?.into_iter();
        let [prefixes, replies, pairs] = [prefixes, replies, pairs]
            .map(|keys| answers.by_ref().take(keys.len()).flatten().collect());
        Some(
            self.edited_line(history, &SharedTurns { prefixes, replies, pairs })
                .map(Ancestry::after),
        )
    }

    /// The request that this one extends by a turn, or repeats.
    fn parent(&self, history: &History) -> Option<&Found> {
        let found = self.ids.iter().chain(&self.prefixes).chain(&self.alike).chain(&self.counters);
        let parents =
            found.chain(&self.renewed).filter(|it| history.directly_follows(it.filed.history));
        // A turn that was asked again has given way to the one that took its place in the line.
        let is_replaced =
            |it: &Found| !is_newest(it) && it.newest.filed.history == it.filed.history;
        // Unless the history has an id of that very turn's reply, and is not itself asked again.
        let is_in = |group: &[Found], it: &Found| group.iter().any(|own| std::ptr::eq(own, it));
        let is_named = |it: &Found| is_in(&self.ids, it) && it.turn.is_some();
        let is_repeat = parents.clone().any(|it| it.filed.history == history.whole());
        let rank = |it: &&Found| {
            let is_alike = it.filed.system == history.system || is_in(&self.alike, it);
            (is_named(it) && !is_repeat, !is_replaced(it), is_alike, it.filed.history.0)
        };
        // Of equals the last wins, and the likeliest is first.
        parents.rev().max_by_key(rank)
    }

    /// The end of the line that an edited history shares a turn with, and the most messages.
    fn edited_line<'a>(
        &'a self,
        history: &History,
        shared: &'a SharedTurns<Found>,
    ) -> Option<&'a Arc<Turn>> {
        let counters = self.counters.iter().filter(|it| it.newest.filed.system == history.system);
        // One short exchange may be in many conversations. It counts with a second of the same
        // line, or if the history is that line's with its start dropped.
        let pairs = shared.pairs.iter().filter(|it| {
            let later = it.newest.sent.messages.get(1..).unwrap_or_default();
            shared.pairs.iter().filter(|other| other.newest.line == it.newest.line).count() > 1
                || history.digests.first().is_some_and(|first| later.contains(first))
        });
        let sure =
            self.ids.iter().chain(&self.prefixes).chain(&shared.prefixes).chain(&shared.replies);
        let mut lines = HashSet::new();
        let ends = sure.chain(counters).chain(pairs).map(|found| &found.newest);
        let ends: Vec<&Arc<Turn>> = ends.filter(|turn| lines.insert(turn.line)).collect();
        if ends.len() < 2 {
            return ends.first().copied();
        }
        let own: HashSet<_> = history.digests.iter().collect();
        let in_common =
            |turn: &&Arc<Turn>| turn.sent.messages.iter().filter(|it| own.contains(it)).count();
        ends.into_iter().rev().max_by_key(in_common)
    }
}
