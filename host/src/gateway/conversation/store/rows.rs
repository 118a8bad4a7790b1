//! The rows of a store's index, and the tables that hold them.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::failure::Result;
use super::{Filed, Turn};
use crate::apply::key::Key;

/// A key's link and its place in its line, with their tables' spare room.
pub(super) const KEY_BYTES: usize = 200;
/// The same for a line and its conversation.
pub(super) const LINE_BYTES: usize = 800;

/// What the bookkeeping is kept in. To set `None` is to remove.
pub(super) trait Tables {
    fn link(&self, key: Key) -> Result<Option<Link>>;
    fn set_link(&mut self, key: Key, link: Option<Link>) -> Result<()>;
    fn line(&self, id: Key) -> Result<Option<Line>>;
    fn set_line(&mut self, id: Key, line: Option<Line>) -> Result<()>;
    fn conversation(&self, id: Key) -> Result<Option<Kept>>;
    fn set_conversation(&mut self, id: Key, kept: Option<Kept>) -> Result<()>;
    /// The conversation with the lowest `order`.
    fn idlest(&self, account: Account) -> Result<Option<Key>>;
    /// Gives the sum. A counter at 0 takes no room.
    fn add(&mut self, counter: Counter, amount: i64) -> Result<i64>;
    fn remove_entry(&mut self, key: Key) -> Result<()>;
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Account {
    All,
    Credential(Key),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Counter {
    Filings,
    Conversations(Account),
    Bytes(Account),
    /// The turns that have this part.
    Holders(Account, Key),
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Kept {
    pub scope: Key,
    /// The last to be used is last.
    pub lines: Vec<Key>,
    /// The number of its last filing.
    pub order: i64,
    /// The time of that, in milliseconds since 1970.
    pub used_at: u64,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Line {
    /// Oldest first.
    pub turns: VecDeque<KeptTurn>,
    pub keys: VecDeque<Key>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct KeptTurn {
    pub entry: Key,
    pub bytes: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub head: Option<KeptPart>,
    pub preamble: KeptPart,
}

/// What many turns may have in common. Its entry's key is a digest of its content.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct KeptPart {
    pub entry: Key,
    pub bytes: usize,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Link {
    /// All keys of one filing share it.
    pub to: Arc<Target>,
    /// How many lines have the key. It stays while any does, so that it is still known as shared.
    pub holders: u32,
    pub is_shared: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Target {
    pub conversation: Key,
    pub line: Key,
    pub turn: Key,
    pub filed: Filed,
}

/// A turn to file, and under which keys.
#[derive(Serialize)]
pub(super) struct Filing {
    pub conversation: Key,
    pub scope: Key,
    pub line: Key,
    pub turn: KeptTurn,
    #[serde(with = "as_text")]
    pub filed: Filed,
    pub keys: Vec<Key>,
}

/// The entries that a key leads to.
#[derive(Deserialize)]
pub(super) struct Location {
    #[cfg_attr(not(any(feature = "sqlite", feature = "redis")), expect(dead_code))]
    pub conversation: Key,
    #[serde(with = "as_text")]
    pub filed: Filed,
    pub is_shared: bool,
    pub turn: Option<KeptTurn>,
    pub newest: KeptTurn,
}

impl KeptTurn {
    pub fn parts(self) -> impl Iterator<Item = KeptPart> {
        [self.preamble].into_iter().chain(self.head)
    }
}

impl Filing {
    /// `bytes` is the size of the turn without its parts.
    pub fn new(
        turn: &Turn,
        mut keys: Vec<Key>,
        bytes: usize,
        preamble: KeptPart,
        head: Option<KeptPart>,
    ) -> Self {
        let mut seen = HashSet::new();
        keys.retain(|key| seen.insert(*key));
        let (conversation, scope) = (turn.conversation.id, turn.conversation.scope);
        let kept = KeptTurn { entry: Self::entry_of(turn), bytes, preamble, head };
        Self { conversation, scope, line: Self::line_of(turn), turn: kept, filed: turn.filed, keys }
    }

    pub fn entry_of(turn: &Turn) -> Key {
        Self::line_of(turn).with_key("turn", turn.id)
    }

    fn line_of(turn: &Turn) -> Key {
        turn.conversation.id.with_key("line", turn.line)
    }

    /// What it would take of an empty store. One that cannot fit must not push out the others first.
    pub fn bytes(&self) -> usize {
        let parts: usize = self.turn.parts().map(|part| part.bytes).sum();
        LINE_BYTES + self.turn.bytes + parts + self.keys.len() * KEY_BYTES
    }
}

impl Line {
    /// Without its turns' parts.
    pub fn bytes(&self) -> i64 {
        let turns = self.turns.iter().map(|turn| turn.bytes).sum::<usize>();
        (LINE_BYTES + turns + self.keys.len() * KEY_BYTES) as i64
    }
}

/// As JSON inside a string, since Lua would round a digest.
mod as_text {
    use serde::{Deserialize, Deserializer, Serializer, de, ser};

    use super::Filed;

    pub fn serialize<S: Serializer>(filed: &Filed, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(&serde_json::to_string(filed).map_err(ser::Error::custom)?)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Filed, D::Error> {
        serde_json::from_str(&String::deserialize(from)?).map_err(de::Error::custom)
    }
}
