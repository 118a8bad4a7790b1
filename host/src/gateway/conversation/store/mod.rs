//! What is kept of a conversation, and what any store of that must do.

mod memory;

use std::sync::Arc;
use std::time::SystemTime;

use futures_util::future::BoxFuture;
use prometheus_client::registry::Registry;

use super::key::Key;
use crate::base::diagnostic::{Code, Error, Result};
use crate::engine::live::Lease;
use crate::gateway::append::{Head, Record};
use crate::gateway::status::StoreStatus;
use crate::wire::cache::digests::{Digest, PrefixDigests};
use crate::wire::reply::Usage;
pub(super) use memory::Bounds;

/// What all turns of a conversation share.
#[derive(Clone)]
pub(crate) struct Conversation {
    pub id: Key,
    /// Its upstream and its credential.
    pub scope: Key,
    pub lease: Lease,
    pub leased_at: SystemTime,
}

/// One request that the upstream took. It holds text only under append-only. Only the request
/// itself stores it, so forks, retries and replicas cannot overwrite each other's.
#[derive(Clone)]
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
    pub usage: Option<Usage>,
    /// What a later request of its line is proved by: the key of the line's newest tool call.
    pub newest_call: Option<Key>,
    pub head: Option<Arc<Head>>,
    pub record: Option<Arc<Record>>,
}

/// What a key still tells of its turn when that is no longer kept.
#[derive(Clone, Copy)]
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
    /// Whether turns of more than one line have been filed under the key.
    pub is_shared: bool,
}

/// A store may forget anything at any time. A request then starts a new conversation.
pub(crate) trait Store: Send + Sync {
    /// One answer for each key, or `None` if the store failed.
    fn find<'a>(&'a self, keys: &'a [Key]) -> BoxFuture<'a, Option<Vec<Option<Found>>>>;

    /// Makes `turn` the newest of its line, and files it under each key. A turn that was retried
    /// is inserted again, for the second reply's keys.
    fn insert(&self, turn: Arc<Turn>, keys: Vec<Key>) -> BoxFuture<'_, ()>;

    /// The newest turn of each conversation that is kept.
    fn conversations(&self) -> BoxFuture<'_, Vec<Arc<Turn>>>;

    fn status(&self) -> StoreStatus;
}

/// `state` is the value of `--state`.
pub(super) fn open(
    state: Option<&str>,
    bounds: Bounds,
    _: &mut Registry,
) -> Result<Box<dyn Store>> {
    match state {
        None => Ok(Box::new(memory::MemoryStore::new(bounds))),
        Some(_) => Err(Error::new(Code::INVALID_OPTION, "this build keeps state only in memory")),
    }
}
