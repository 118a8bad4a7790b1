//! What a request shows of its conversation: its history as digests, and the keys that find it.

use std::borrow::Cow;
use std::ops::Range;

use xxhash_rust::xxh3::xxh3_64;

use super::key::Key;
use crate::base::bytes::positions;
use crate::wire::api::{Message, Role, StoredHistory};
use crate::wire::body::Body;
use crate::wire::digest::{Digest, chain, message_digest, text_digest};

/// Past this, a history is not followed: its digests would take many times the body's size.
const MAX_MESSAGES: usize = 100_000;
/// How far back a request's earlier turns are looked for.
const MAX_ANSWERS: usize = 32;
const MAX_IDS: usize = 16;
/// A reply is known by its start, since no more of it is kept.
const ANSWER_CHARS: usize = 200;
/// A shorter reply, such as "Done.", is given in many conversations.
const MIN_DISTINCT_CHARS: usize = 40;

/// Among whose conversations a request's is looked for.
#[derive(Clone, Copy)]
pub(crate) struct Scope {
    pub upstream: Key,
    /// The key of its upstream and its credential.
    pub credential: Key,
    /// Whether all credentials are one user's.
    pub is_single_user: bool,
}

/// What a request's conversation may be found by.
pub(crate) struct Keys {
    /// The key of its upstream and its credential.
    pub scope: Key,
    pub session: Option<Key>,
    /// What the keys are derived from that find it under another credential, if any may.
    portable: Option<Key>,
    /// For a history that the provider keeps: the keys of what the request follows.
    pub follows: Vec<Key>,
    /// Whether that is the name of the provider's conversation, which every request repeats.
    is_named: bool,
    /// Whether its API lets the provider keep a history.
    may_be_stored: bool,
    /// Whether the provider keeps these messages for later turns.
    pub is_stored: bool,
    pub history: History,
}

impl Keys {
    /// `system` is the client's stable system text. `None` for a history that is too long to follow.
    pub(super) fn of(
        Scope { upstream, credential: scope, is_single_user }: Scope,
        session_id: Option<&str>,
        body: &Body<'_>,
        system: &str,
    ) -> Option<Self> {
        let mut session = session_id.map(|id| scope.child("session", id.as_bytes()));
        let stored = body.fields.stored_history();
        if let Some(StoredHistory::Named(id)) = &stored {
            session = session.or(Some(scope.child("conversation", id.as_bytes())));
        }
        let base = session.unwrap_or(scope);
        let (follows, messages) = match &stored {
            // The reply that it follows may have been given outside this session.
            Some(StoredHistory::AfterReply(id)) => {
                (vec![base.with_upstream_id(id), scope.with_upstream_id(id)], Vec::new())
            }
            Some(StoredHistory::Named(id)) => (vec![base.with_upstream_id(id)], Vec::new()),
            None if body.history().len() > MAX_MESSAGES => return None,
            None => (Vec::new(), lasting_messages(body)),
        };
        Some(Self {
            scope,
            session,
            portable: (session_id.is_some() || is_single_user)
                .then(|| upstream.child("portable", session_id.unwrap_or_default().as_bytes())),
            follows,
            is_named: matches!(stored, Some(StoredHistory::Named(_))),
            may_be_stored: body.api.layout().system.is_some(),
            is_stored: body.fields.keeps_messages(),
            history: History::new(base, session.is_some(), system, &messages),
        })
    }

    /// All that a later request may find this one by. `ids` are the reply's, its own first, and `text`
    /// is the reply's if that was read.
    pub fn to_insert(&self, ids: &[String], text: Option<&str>) -> Vec<Key> {
        let mut keys = self.history.keys_to_insert(ids, text);
        keys.extend(self.session);
        let reply = text.map(|text| Answer::new(self.history.digests.len(), text));
        keys.extend(reply.and_then(|reply| self.portable_key(&reply)));
        keys.extend(self.follows.iter().filter(|_| self.is_named));
        let own_id = ids.first().filter(|_| self.may_be_stored && self.session.is_some());
        keys.extend(own_id.map(|id| self.scope.with_upstream_id(id)));
        keys
    }

    /// The key of the turn that it directly follows, whatever credential that had.
    pub fn renewed(&self) -> Option<Key> {
        self.portable_key(self.history.answers.first()?)
    }

    fn portable_key(&self, answer: &Answer) -> Option<Key> {
        Some(
            self.portable?
                .with_digest("turn", chain(self.history.chains[answer.start], answer.words)),
        )
    }
}

pub(crate) struct History {
    /// What its keys are derived from: the session, or else the credential.
    base: Key,
    is_in_session: bool,
    /// The digest of the client's stable system text. It only tells apart conversations that are alike in all else.
    pub system: Digest,
    /// The same without its digits, so whatever the time. It tells apart first turns, and the branches of a session.
    undated_system: Option<Digest>,
    pub digests: Vec<Digest>,
    /// The hash chain of the first N digests is at N.
    pub chains: Vec<Digest>,
    /// The latest first.
    answers: Vec<Answer>,
    /// The latest first.
    ids: Vec<String>,
}

/// One of the model's turns.
#[derive(Clone, Copy)]
struct Answer {
    /// Its first message, and so the length of the request that it answered.
    start: usize,
    words: Digest,
    is_distinct: bool,
}

/// The keys by which a request may find the turn before it, each list with the likeliest first.
pub(crate) struct Lookups {
    /// Keys of ids that no other conversation has.
    pub ids: Vec<Key>,
    /// Keys of ids such as `call_0`, which some servers give in every conversation.
    pub counters: Vec<Key>,
    /// Keys of the requests that this one may extend or repeat.
    pub prefixes: Vec<Key>,
    /// The same in a session, where the system text differs at most in its digits.
    pub alike: Vec<Key>,
}

/// The keys of turns that an edited history may share with a line, or what those led to.
pub(crate) struct SharedTurns<T> {
    /// Of the requests before the one that it would extend.
    pub prefixes: Vec<T>,
    /// Of replies that say by themselves which conversation they are from.
    pub replies: Vec<T>,
    /// Of each reply together with the message before it.
    pub pairs: Vec<T>,
}

impl Answer {
    /// Clients trim and join a reply's parts in their own ways, so blanks do not count.
    fn new(start: usize, text: &str) -> Self {
        let (words, count) = first_words(text);
        Self { start, words, is_distinct: count >= MIN_DISTINCT_CHARS }
    }

    fn of_run(start: usize, run: &[Message<'_>]) -> Self {
        // Most replies are one string, whose start is enough.
        let opening = run[0].content().json.text_start(2 * ANSWER_CHARS);
        let is_whole =
            run.len() == 1 && opening.as_ref().is_some_and(|it| it.len() < 2 * ANSWER_CHARS);
        match opening.map(|it| first_words(&it)) {
            Some((words, count)) if is_whole || count == ANSWER_CHARS => {
                Self { start, words, is_distinct: count >= MIN_DISTINCT_CHARS }
            }
            _ => Self::new(start, &run.iter().filter_map(|it| it.text()).collect::<String>()),
        }
    }
}

impl History {
    fn new(base: Key, is_in_session: bool, system: &str, messages: &[Message<'_>]) -> Self {
        let digests: Vec<Digest> = messages.iter().map(|it| message_digest(*it)).collect();
        let later = digests.iter().scan(0, |all, digest| {
            *all = chain(*all, *digest);
            Some(*all)
        });
        let chains = [0].into_iter().chain(later).collect();
        let (mut answers, mut ids) = (Vec::new(), Vec::new());
        for run in model_runs(messages) {
            let own_ids = messages[run.clone()].iter().flat_map(|item| item.provider_ids());
            ids.extend(own_ids.take(MAX_IDS - ids.len()).map(Cow::into_owned));
            if is_answer(&run, messages) {
                answers.push(Answer::of_run(run.start, &messages[run]));
            }
            if answers.len() == MAX_ANSWERS {
                break;
            }
        }
        let undated = || xxh3_64(&without_digits(system.as_bytes()));
        let undated_system = (is_in_session || answers.len() <= 1).then(undated);
        let system = text_digest(system);
        Self { base, is_in_session, system, undated_system, digests, chains, answers, ids }
    }

    /// How many messages it has, and their hash chain.
    pub fn whole(&self) -> (usize, Digest) {
        (self.digests.len(), self.chains[self.digests.len()])
    }

    /// The whole, and ever shorter starts of it, by which another history can tell how much it shares.
    pub fn checkpoints(&self) -> Vec<(usize, Digest)> {
        let steps_back = [0].into_iter().chain((0..usize::BITS).map(|power| 1 << power));
        let lengths = steps_back.map_while(|back| self.digests.len().checked_sub(back));
        lengths.map(|length| (length, self.chains[length])).collect()
    }

    pub fn starts_with(&self, (length, chain): (usize, Digest)) -> bool {
        self.chains.get(length) == Some(&chain)
    }

    /// For a first or a second turn: the key of the first turn's messages, whatever its system text.
    pub fn opening_key(&self) -> Option<Key> {
        let length = match self.answers[..] {
            [] => self.digests.len(),
            [only] => only.start,
            _ => return None,
        };
        Some(self.base.with_digest("opening", self.chains[length]))
    }

    pub fn has_answers(&self) -> bool {
        !self.answers.is_empty()
    }

    /// Whether it is that other history, with no more than one turn of the model's after it.
    pub fn directly_follows(&self, other: (usize, Digest)) -> bool {
        other.0 > 0
            && self.has_answers()
            && self.starts_with(other)
            && !self.skips_turns_after(other)
    }

    /// Whether it is that other history, with more than one.
    fn skips_turns_after(&self, other: (usize, Digest)) -> bool {
        self.starts_with(other) && self.answers.get(1).is_some_and(|it| it.start >= other.0)
    }

    pub fn lookups(&self) -> Lookups {
        let ids = |are_counters: bool| {
            let alike = self.ids.iter().filter(|id| is_counter(id) == are_counters);
            alike.map(|id| self.base.with_upstream_id(id)).collect()
        };
        let ends = self
            .answers
            .first()
            .map(|latest| [(self.digests.len(), None), (latest.start, Some(latest.words))]);
        let ends = || ends.into_iter().flatten();
        Lookups {
            ids: ids(false),
            counters: ids(true),
            prefixes: ends().flat_map(|(length, reply)| self.prefix_keys(length, reply)).collect(),
            alike: ends().filter_map(|(length, reply)| self.alike_key(length, reply)).collect(),
        }
    }

    pub fn shared_turns(&self) -> SharedTurns<Key> {
        let mut prefixes = Vec::new();
        for answer in self.answers.iter().skip(1) {
            // A history that was edited must share a turn of the model's, and not just its opening.
            let bare = self.base.with_digest("history", self.chains[answer.start]);
            match self.is_opening(answer.start) {
                true => prefixes.extend(self.narrowed(bare.with_digest("reply", answer.words))),
                false => prefixes.push(bare),
            }
        }
        SharedTurns {
            prefixes,
            replies: self.answers.iter().filter_map(|it| self.reply_key(it)).collect(),
            pairs: self.answers.iter().map(|it| self.pair_key(it)).collect(),
        }
    }

    fn keys_to_insert(&self, ids: &[String], text: Option<&str>) -> Vec<Key> {
        let ids = ids.iter().take(MAX_IDS);
        let mut keys: Vec<Key> = ids.map(|id| self.base.with_upstream_id(id)).collect();
        if !self.digests.is_empty() {
            let reply = text.map(|text| Answer::new(self.digests.len(), text));
            keys.extend(self.prefix_keys(self.digests.len(), reply.map(|it| it.words)));
            keys.extend(self.alike_key(self.digests.len(), None));
            keys.extend(reply.and_then(|it| self.alike_key(self.digests.len(), Some(it.words))));
            keys.extend(self.answers.first().into_iter().chain(&reply).map(|it| self.pair_key(it)));
            // Outside a session, an answer that the upstream did not give may be a shared example.
            let earlier = self.answers.first().filter(|_| self.is_in_session);
            keys.extend(earlier.into_iter().chain(&reply).filter_map(|it| self.reply_key(it)));
        }
        keys
    }

    /// Whether the first `length` messages are words that any conversation might open with.
    fn is_opening(&self, length: usize) -> bool {
        !self.is_in_session && self.answers.last().is_none_or(|first| length <= first.start)
    }

    /// The reply and the system text narrow a history's key. A client may change either, so wider
    /// keys follow.
    fn prefix_keys(&self, length: usize, reply: Option<Digest>) -> Vec<Key> {
        let bare = self.base.with_digest("history", self.chains[length]);
        let replied = reply.map(|words| self.narrowed(bare.with_digest("reply", words)));
        let widest = match self.undated_system.filter(|_| self.is_opening(length)) {
            Some(undated) => bare.with_digest("undated", undated),
            None => bare,
        };
        replied.into_iter().flatten().chain([self.narrowed(bare)[0], widest]).collect()
    }

    /// Sub-agents may have one history, and each its own system text with a clock in it.
    fn alike_key(&self, length: usize, reply: Option<Digest>) -> Option<Key> {
        let undated = self.undated_system.filter(|_| self.is_in_session)?;
        let parts = [self.chains[length], reply.unwrap_or_default()];
        Some(self.base.with_digest("alike", parts.into_iter().fold(undated, chain)))
    }

    fn narrowed(&self, key: Key) -> [Key; 2] {
        [key.with_digest("system", self.system), key]
    }

    fn reply_key(&self, answer: &Answer) -> Option<Key> {
        let is_telling =
            answer.is_distinct || (self.is_in_session && answer.words != text_digest(""));
        is_telling.then(|| self.base.with_digest("answer", answer.words))
    }

    fn pair_key(&self, answer: &Answer) -> Key {
        self.base.with_digest("pair", chain(self.digests[answer.start - 1], answer.words))
    }
}

/// Whether the model has spoken in this body.
pub(super) fn has_answer(body: &Body<'_>) -> bool {
    let messages = lasting_messages(body);
    model_runs(&messages).any(|run| is_answer(&run, &messages))
}

/// The body's history, without any message that moves from turn to turn.
fn lasting_messages<'d>(body: &Body<'d>) -> Vec<Message<'d>> {
    let mut messages = Vec::from_iter(body.all_messages());
    messages.retain(|message| !body.is_moving(*message));
    messages
}

/// Each run of the model's messages, the latest first.
fn model_runs(messages: &[Message<'_>]) -> impl Iterator<Item = Range<usize>> {
    let is_from_model = |message: &Message<'_>| message.role() == Role::Assistant;
    let mut rest = messages;
    std::iter::from_fn(move || {
        let last = rest.iter().rposition(is_from_model)?;
        let before = rest[..last].iter().rposition(|message| !is_from_model(message));
        rest = &rest[..before.unwrap_or(0)];
        Some(before.map_or(0, |at| at + 1)..last + 1)
    })
}

/// A greeting at the start and a prefill at the end are the client's own words.
fn is_answer(run: &Range<usize>, messages: &[Message<'_>]) -> bool {
    run.start > 0 && run.end < messages.len()
}

/// The digest of the first characters of a reply that are not blanks, and how many they are.
fn first_words(text: &str) -> (Digest, usize) {
    let (mut kept, mut length, mut count) = ([0; ANSWER_CHARS * char::MAX_LEN_UTF8], 0, 0);
    let mut rest = text;
    while count < ANSWER_CHARS {
        // A run of ASCII takes no branch for each blank.
        let reach = &rest.as_bytes()[..rest.len().min(ANSWER_CHARS - count)];
        let run = encoding_rs::Encoding::ascii_valid_up_to(reach);
        let start = length;
        for byte in &reach[..run] {
            kept[length] = *byte;
            length += usize::from((*byte != b' ') & (byte.wrapping_sub(b'\t') > b'\r' - b'\t'));
        }
        count += length - start;
        let mut after = rest[run..].chars();
        let Some(next) = after.next().filter(|_| count < ANSWER_CHARS) else { break };
        if !next.is_whitespace() {
            (length, count) = (length + next.encode_utf8(&mut kept[length..]).len(), count + 1);
        }
        rest = after.as_str();
    }
    (xxh3_64(&kept[..length]), count)
}

fn without_digits(bytes: &[u8]) -> Vec<u8> {
    let (mut kept, mut start) = (Vec::with_capacity(bytes.len()), 0);
    for end in positions(bytes, |byte| byte.is_ascii_digit()).chain([bytes.len()]) {
        kept.extend_from_slice(&bytes[start..end]);
        start = end + 1;
    }
    kept
}

/// Whether an id's only digits are one or two at its end. Some servers give such ids in every
/// conversation. One random id in 300 looks so too.
fn is_counter(id: &str) -> bool {
    let name = id.trim_end_matches(|c: char| c.is_ascii_digit());
    (1..=2).contains(&(id.len() - name.len())) && !name.contains(|c: char| c.is_ascii_digit())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::base::testing::seeded;

    proptest! {
        #![proptest_config(seeded(300))]

        #[test]
        fn the_quick_paths_agree_with_a_plain_filter(text in "([a-z]{0,40}[ \n\x0b\x1c1é😀\u{2003}]{0,9}){0,20}") {
            let letters = text.chars().filter(|c| !c.is_whitespace());
            let words: String = letters.take(ANSWER_CHARS).collect();
            prop_assert_eq!(first_words(&text), (text_digest(&words), words.chars().count()));
            prop_assert_eq!(without_digits(text.as_bytes()), text.replace('1', "").into_bytes());
        }
    }
}
