//! A request's history as digests, and the keys that it is looked up and filed by.

use std::borrow::Cow;

use super::key::Key;
use crate::wire::api::text_of;
use crate::wire::body::Body;
use crate::wire::body::history::{is_from_model, upstream_ids};
use crate::wire::cache::digests::{Digest, chain, message_digest, text_digest};
use crate::wire::document::Json;
use crate::wire::reply::Reply;

/// Past this, a history is not followed: its digests would take many times the body's size.
pub(crate) const MAX_MESSAGES: usize = 100_000;
/// How far back a request's earlier turns are looked for.
const MAX_ANSWERS: usize = 32;
const MAX_IDS: usize = 16;
/// A reply is known by its start, since no more of it is kept.
const ANSWER_CHARS: usize = 200;

pub(crate) struct History {
    /// What its keys are derived from: the session, or else the credential.
    base: Key,
    is_in_session: bool,
    /// Of the caller's stable system text. It only tells apart conversations that are alike in all else.
    pub system: Digest,
    digests: Vec<Digest>,
    /// The hash chain of the first N digests is at N.
    chains: Vec<Digest>,
    /// The latest first.
    answers: Vec<Answer>,
    /// Of the ids that the upstream gave, the latest first.
    id_keys: Vec<Key>,
}

/// One of the model's turns.
struct Answer {
    /// Its first message, and so the length of the request that it answered.
    start: usize,
    /// The message after it.
    end: usize,
    words: Digest,
}

impl History {
    /// `messages` are the body's history, without any that moves from turn to turn.
    pub fn new(base: Key, is_in_session: bool, system: Digest, messages: &[Json<'_>]) -> Self {
        let digests: Vec<Digest> = messages.iter().map(|it| message_digest(*it)).collect();
        let later = digests.iter().scan(0, |all, digest| {
            *all = chain(*all, *digest);
            Some(*all)
        });
        let (mut answers, mut ids, mut end) = (Vec::new(), Vec::new(), messages.len());
        for run in messages.chunk_by(|a, b| is_from_model(*a) == is_from_model(*b)).rev() {
            let start = end - run.len();
            if answers.len() == MAX_ANSWERS {
                break;
            } else if is_from_model(run[0]) {
                let text: String = run.iter().filter_map(|it| text_of(*it)).collect();
                answers.push(Answer { start, end, words: words_digest(&text) });
                let room = MAX_IDS - ids.len();
                ids.extend(run.iter().flat_map(|item| upstream_ids(*item)).take(room));
            }
            end = start;
        }
        let id_keys = ids.iter().map(|id| base.with_upstream_id(id)).collect();
        let chains = [0].into_iter().chain(later).collect();
        Self { base, is_in_session, system, digests, chains, answers, id_keys }
    }

    /// The messages of `body` that say which conversation it is. `None` if there are too many.
    pub fn messages_of<'d>(body: &Body<'d>, moving: Option<&str>) -> Option<Vec<Json<'d>>> {
        if body.history().nth(MAX_MESSAGES).is_some() {
            return None;
        }
        let plain = Some(body.conversation()).filter(|input| input.is_text());
        let mut messages: Vec<Json<'d>> = plain.into_iter().chain(body.history()).collect();
        let moves = |text: Cow<'_, str>| moving.is_some_and(|start| text.starts_with(start));
        if moving.is_some() {
            messages.retain(|message| !text_of(*message).is_some_and(moves));
        }
        Some(messages)
    }

    /// How many messages it has, and their hash chain.
    pub fn whole(&self) -> (usize, Digest) {
        (self.digests.len(), self.chains[self.digests.len()])
    }

    /// Whether it starts with this other history, and has one of the model's turns to show for it.
    pub fn extends(&self, (length, chain): (usize, Digest)) -> bool {
        length > 0 && !self.answers.is_empty() && self.chains.get(length) == Some(&chain)
    }

    /// Whether the model has had no more than one turn since the first `length` messages.
    pub fn directly_follows(&self, length: usize) -> bool {
        self.answers.get(1).is_none_or(|earlier| earlier.start < length)
    }

    pub fn first_message(&self) -> Option<Digest> {
        self.digests.first().copied()
    }

    pub fn id_keys(&self) -> &[Key] {
        &self.id_keys
    }

    /// Of each earlier request that this one may extend or repeat, the likeliest first.
    pub fn prefix_keys(&self) -> Vec<Key> {
        let mut keys = Vec::new();
        if let Some((latest, earlier)) = self.answers.split_first() {
            keys.extend(self.keys_of(self.digests.len(), None));
            keys.extend(self.keys_of(latest.start, Some(latest.words)));
            keys.extend(earlier.iter().map(|answer| self.prefix_key(answer.start)));
        }
        keys
    }

    /// Of the model's turns, for a history whose start has changed.
    pub fn answer_keys(&self) -> Vec<Key> {
        self.answers.iter().filter_map(|answer| self.answer_key(answer)).collect()
    }

    /// All that a later request may find this one by.
    pub fn keys_to_file(&self, reply: Option<&Reply>) -> Vec<Key> {
        let words = reply.map(|reply| words_digest(&reply.text));
        let ids = reply.into_iter().flat_map(|reply| &reply.ids).take(MAX_IDS);
        let mut keys: Vec<Key> = ids.map(|id| self.base.with_upstream_id(id)).collect();
        if !self.digests.is_empty() {
            let length = self.digests.len();
            let replied = words.map(|words| Answer { start: length, end: length, words });
            keys.extend(self.keys_of(length, words));
            let answers = self.answers.first().into_iter().chain(&replied);
            keys.extend(answers.filter_map(|answer| self.answer_key(answer)));
        }
        keys
    }

    fn prefix_key(&self, length: usize) -> Key {
        self.base.with_digest("history", self.chains[length])
    }

    /// Many conversations open with the same words, so the reply and the system text narrow the key.
    /// A client may change either, so the wider keys follow.
    fn keys_of(&self, length: usize, reply: Option<Digest>) -> impl Iterator<Item = Key> {
        let bare = self.prefix_key(length);
        let replied = reply.map(|words| bare.with_digest("reply", words));
        let both = |key: Key| [key.with_digest("system", self.system), key];
        replied.into_iter().chain([bare]).flat_map(both)
    }

    /// A few common words say little outside a session, so there the next message counts too.
    fn answer_key(&self, answer: &Answer) -> Option<Key> {
        let key = self.base.with_digest("answer", answer.words);
        match self.is_in_session {
            true => (answer.words != words_digest("")).then_some(key),
            false => Some(key.with_digest("next", *self.digests.get(answer.end)?)),
        }
    }
}

/// Clients trim and join a reply's parts in their own ways, so blanks do not count.
fn words_digest(text: &str) -> Digest {
    let start = text.chars().filter(|c| !c.is_whitespace()).take(ANSWER_CHARS);
    text_digest(&start.collect::<String>())
}
