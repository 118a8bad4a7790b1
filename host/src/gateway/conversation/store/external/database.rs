//! What SQLite and Valkey each do for a store. Every call is one atomic step, which may be repeated.

use std::collections::HashMap;
use std::time::Duration;

use crate::apply::key::Key;
use crate::gateway::conversation::store::failure::{Failure, Kind, Result};
use crate::gateway::conversation::store::rows::{Filing, Location};

/// The longest that a request waits for one step.
pub(super) const TIMEOUT: Duration = Duration::from_secs(1);
/// The longest that the server's start waits for an answer, or for another process's lock.
pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// How many conversations are listed in one step, so that no request waits for a long one.
pub(super) const PAGE_LENGTH: usize = 200;

pub(super) struct Located {
    /// One for each key.
    pub locations: Vec<Option<Location>>,
    /// Of the turns that those name, and of their parts.
    pub entries: HashMap<Key, Vec<u8>>,
}

pub(super) struct Listed {
    pub order: i64,
    pub id: Key,
    /// `None` if the conversation has expired.
    pub summary: Option<Vec<u8>>,
}

/// `now` is in milliseconds since 1970.
pub(super) trait Database: Send + Sync + 'static {
    /// As the status names it.
    const KIND: &'static str;

    /// For the start, and again after a failure. No request waits for it.
    fn connect(&self) -> impl Future<Output = Result<()>> + Send;

    fn find(&self, keys: &[Key], now: u64) -> impl Future<Output = Result<Located>> + Send;

    /// `entries` are the turn, its parts, and under the conversation's id its summary.
    fn file(
        &self,
        filing: Filing,
        entries: Vec<(Key, Vec<u8>)>,
        now: u64,
    ) -> impl Future<Output = Result<()>> + Send;

    /// Forgets some of what has expired, and says whether there may be more. It fails where a write
    /// would.
    fn expire(&self, now: u64) -> impl Future<Output = Result<bool>> + Send;

    fn forget(&self, conversation: Key, now: u64) -> impl Future<Output = Result<()>> + Send;

    /// A page of the conversations whose order is above `after`, lowest first.
    fn list(&self, after: i64, now: u64) -> impl Future<Output = Result<Vec<Listed>>> + Send;
}

pub(super) async fn within<T>(limit: Duration, step: impl Future<Output = Result<T>>) -> Result<T> {
    let slow =
        |_| Failure::new(Kind::Slow, format!("it did not respond within {} s", limit.as_secs()));
    tokio::time::timeout(limit, step).await.map_err(slow)?
}
