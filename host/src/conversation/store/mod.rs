//! What is kept of conversations: small records that expire, and hold no text.
//!
//! Each key of a turn has a [`Link`] to the turn's [`Line`]. A backend only gets and puts the two.

pub(crate) mod ledger;
mod memory;

use std::collections::{BTreeMap, BTreeSet};
use std::pin::Pin;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::apply::key::Key;
use crate::apply::{Binding, Layout};
use crate::engine::live::Lease;
use crate::wire::api::reply::Usage;
use crate::wire::cache::digests::PrefixDigests;
use crate::wire::digest::Digest;

/// Sub-agents and forks of one conversation, in memory and SQLite. The idlest goes first.
pub(crate) const MAX_LINES: usize = 64;
/// Links to one line, in memory and SQLite: about those of its last 32 turns.
pub(crate) const MAX_LINKS: usize = 256;

/// Gives the milliseconds since 1970.
pub(crate) type Clock = Arc<dyn Fn() -> u64 + Send + Sync>;

type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

#[derive(Clone, Copy)]
pub(crate) struct Bounds {
    pub conversations: usize,
    pub bytes: usize,
    pub bytes_per_credential: usize,
    /// How long a conversation is kept after its last turn.
    pub idle: Duration,
    /// How long a conversation counts as holding its lease.
    pub lease: Duration,
}

/// What all turns of a conversation share.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Conversation {
    pub id: Key,
    /// Its upstream and its credential.
    pub scope: Key,
    pub lease: Lease,
    pub leased_at: SystemTime,
}

/// One request that the upstream took.
///
/// It is a stored format, with all that it holds. A new field needs `#[serde(default)]`.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Turn {
    pub id: Key,
    pub conversation: Conversation,
    /// The turns that extend each other's history share one. A sub-agent or a fork has its own.
    pub line: Key,
    pub filed: Filed,
    /// The names of the plugins that applied.
    pub plugins: Vec<String>,
    /// Of the request as the upstream got it.
    pub sent: Arc<PrefixDigests>,
    /// Of each text of ours in a message that the provider keeps.
    pub stored_overlay: Vec<Digest>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub binding: Option<Binding>,
    pub usage: Option<Usage>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub left: Option<LeftInCache>,
    /// Where append-only put each line of the system text.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub layout: Option<Arc<Layout>>,
}

/// What a turn left in the provider's cache for the next.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct LeftInCache {
    pub at: SystemTime,
    /// `None` if the provider's is not known.
    pub lifetime: Option<Duration>,
    /// The tokens of the text that the next turn will lack, such as a tail.
    pub passing: u64,
    /// The tokens before that text.
    pub lasting: u64,
}

/// What a key still tells of its turn when that is no longer kept.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Filed {
    /// The number of the client's messages, and the hash chain of their digests.
    pub history: (usize, Digest),
    /// Of the client's own system text, down to its cache boundary.
    pub system: Digest,
}

/// Where a key leads.
#[derive(Clone)]
pub(crate) struct Found {
    pub filed: Filed,
    /// The turn that was last filed under the key, if it is still kept.
    pub turn: Option<Arc<Turn>>,
    /// Of that turn's line.
    pub newest: Arc<Turn>,
}

#[derive(Default)]
pub(crate) struct Counts {
    pub conversations: usize,
    /// How many conversations have each lease that has not lapsed.
    pub leases: Vec<(LeaseUse, usize)>,
}

/// Where conversations are kept.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct StoreStatus {
    /// `memory`, `sqlite` or `redis`.
    pub kind: String,
    /// Whether requests pass it over, after a failure, until it answers again.
    pub unavailable: bool,
    /// Reads and writes that failed, took too long or were passed over.
    pub failures: u64,
    pub last_failure: Option<String>,
}

/// A lease, and the names of the plugins that applied in a conversation's newest turn.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct LeaseUse {
    pub lease: Lease,
    pub plugins: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Record {
    Link(Arc<Link>),
    Line(Arc<Line>),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Link {
    /// The key of the line's record.
    pub line: Key,
    pub turn: Key,
    pub filed: Filed,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Line {
    pub newest: Arc<Turn>,
    /// The turn that a regenerated reply goes back to.
    pub previous: Option<Arc<Turn>>,
}

/// The records of one write: a line, and links to it, oldest first.
pub(crate) struct Batch {
    pub line: Arc<Line>,
    pub links: Vec<(Key, Arc<Link>)>,
}

/// It may forget any record at any time. It reports its own failures, in its status.
pub(crate) trait Backend: Send + Sync {
    /// One answer for each key, or `None` if it failed. The request has waited `since` then.
    fn get<'a>(
        &'a self,
        keys: &'a [Key],
        since: Instant,
    ) -> BoxFuture<'a, Option<Vec<Option<Record>>>>;

    /// A guess at the line that `key` is linked to, so that one call can get both.
    fn likely_line(&self, _key: Key) -> Option<Key> {
        None
    }

    /// Writes the [`Batch`] that these make with the line's record as it stands.
    fn insert(&self, turn: Arc<Turn>, keys: Vec<Key>) -> BoxFuture<'_, ()>;

    /// It takes no longer with more conversations.
    fn count(&self) -> BoxFuture<'_, Counts>;

    fn status(&self) -> StoreStatus;
}

/// A store may forget anything at any time. A request then starts a new conversation.
pub(crate) struct Store(pub Box<dyn Backend>);

impl Store {
    /// Its futures never wait.
    pub fn in_memory(bounds: Bounds, clock: Clock) -> Self {
        Self(Box::new(memory::Memory::new(bounds, clock)))
    }

    /// One answer for each key, or `None` if the store failed. The request has waited `since` then.
    pub async fn find(&self, keys: &[Key], since: Instant) -> Option<Vec<Option<Found>>> {
        if keys.is_empty() {
            return Some(Vec::new());
        }
        let likely = BTreeSet::from_iter(keys.iter().filter_map(|key| self.0.likely_line(*key)));
        let asked = Vec::from_iter(keys.iter().chain(&likely).copied());
        let mut records = self.0.get(&asked, since).await?.into_iter();
        let links = Vec::from_iter(records.by_ref().take(keys.len()).map(|it| it?.into_link()));
        let mut lines = BTreeMap::from_iter(likely.into_iter().zip(records));
        // Most of a request's keys lead to the same line.
        let wanted = links.iter().flatten().map(|link| link.line);
        let wanted =
            Vec::from_iter(BTreeSet::from_iter(wanted.filter(|it| !lines.contains_key(it))));
        if !wanted.is_empty() {
            lines.extend(wanted.iter().copied().zip(self.0.get(&wanted, since).await?));
        }
        let follow = |link: Option<Arc<Link>>| {
            let Link { line, turn, filed } = *link?;
            let Some(Record::Line(line)) = lines.get(&line)? else { return None };
            let turn = line.turns().find(|it| it.id == turn).cloned();
            Some(Found { filed, turn, newest: Arc::clone(&line.newest) })
        };
        Some(links.into_iter().map(follow).collect())
    }

    /// Makes `turn` the newest of its line, and links each key to it. A turn that was retried is
    /// inserted again, for the second reply's keys.
    ///
    /// In Valkey, one of two turns that end at once on a line may be lost, which costs at most a cache miss.
    pub async fn insert(&self, turn: Arc<Turn>, keys: Vec<Key>) {
        self.0.insert(turn, keys).await;
    }

    pub async fn count(&self) -> Counts {
        self.0.count().await
    }

    pub fn status(&self) -> StoreStatus {
        self.0.status()
    }
}

impl Batch {
    pub fn new(turn: Arc<Turn>, keys: Vec<Key>, line: Option<Record>) -> Self {
        let link = Arc::new(Link { line: turn.line_key(), turn: turn.id, filed: turn.filed });
        let line = line.and_then(Record::into_line);
        let previous = line.and_then(|line| line.turns().find(|it| it.id != turn.id).cloned());
        let links = keys.into_iter().map(|key| (key, Arc::clone(&link))).collect();
        Self { line: Arc::new(Line { newest: turn, previous }), links }
    }
}

impl Turn {
    pub fn line_key(&self) -> Key {
        self.conversation.id.with_key("line", self.line)
    }

    pub fn lease_use(&self) -> LeaseUse {
        LeaseUse { lease: self.conversation.lease.clone(), plugins: self.plugins.clone() }
    }

    /// Roughly the memory that it takes.
    pub fn size(&self) -> usize {
        let layout = self.layout.as_ref().map_or(0, |layout| layout.size());
        size_of::<Self>() + self.sent.size() + size_of_val(&*self.stored_overlay) + layout
    }
}

impl Record {
    fn into_link(self) -> Option<Arc<Link>> {
        if let Self::Link(link) = self { Some(link) } else { None }
    }

    fn into_line(self) -> Option<Arc<Line>> {
        if let Self::Line(line) = self { Some(line) } else { None }
    }
}

impl Line {
    /// The newest first.
    pub fn turns(&self) -> impl Iterator<Item = &Arc<Turn>> {
        [&self.newest].into_iter().chain(&self.previous)
    }
}

pub(crate) fn millis(time: Duration) -> u64 {
    time.as_millis().try_into().unwrap_or(u64::MAX)
}

pub(crate) fn timestamp(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH).map_or(0, millis)
}

pub(crate) fn system_clock() -> Clock {
    Arc::new(|| timestamp(SystemTime::now()))
}
