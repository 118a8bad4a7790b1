//! The backends outside this process. They can fail, and a request then goes on without them.

mod encoding;
mod format_1;
#[cfg(any(test, fuzzing))]
mod fuzz;
mod health;
#[cfg(feature = "sqlite")]
mod sqlite;
#[cfg(feature = "redis")]
mod valkey;
mod written;

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use prometheus_client::registry::Registry;
use tokio::runtime::Runtime;

use crate::apply::key::Key;
use crate::base::text::byte_size;
use crate::conversation::store::StoreStatus;
use crate::conversation::store::{Backend, Batch, Bounds, Clock, Counts, Record, Store, Turn};
use encoding::{Encoded, FORMAT_VERSION, decode};
#[cfg(any(test, fuzzing))]
pub(crate) use fuzz::fuzz_stored_entry;
use health::{Cause, Failure, Health, Result};
use written::Written;

/// The longest that a request waits to find its conversation, or to store its turn.
const TIMEOUT: Duration = Duration::from_secs(1);
/// The longest that the server's start waits for an answer, or for another process's lock.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// A larger write could take so long that the store seems slow to all.
const MAX_BATCH_BYTES: usize = 8 << 20;
/// How often a store that is out is tried again.
const RETRY_INTERVAL: Duration = Duration::from_secs(1);
/// How often a store that is in use is tidied.
const TIDY_INTERVAL: Duration = Duration::from_secs(60);

/// What SQLite and Valkey each do. Any call may be repeated. `now` is in milliseconds since 1970.
trait Database: Send + Sync + 'static {
    /// As the status names it.
    const KIND: &'static str;

    /// For the start, and again after a failure. It migrates an earlier format, and no request
    /// waits for it.
    fn connect(&self, now: u64) -> impl Future<Output = Result<()>> + Send;

    fn get(
        &self,
        keys: &[Key],
        now: u64,
    ) -> impl Future<Output = Result<Vec<Option<Vec<u8>>>>> + Send;

    /// Writes what `make` gives for the value that `key` has.
    fn update(
        &self,
        key: Key,
        now: u64,
        make: impl FnOnce(Option<Vec<u8>>) -> Result<Encoded> + Send + 'static,
    ) -> impl Future<Output = Result<()>> + Send;

    fn remove(&self, key: Key) -> impl Future<Output = Result<()>> + Send;

    /// Deletes some of what has expired or is in excess, and says whether there may be more. It
    /// fails where a write would.
    fn tidy(&self, now: u64) -> impl Future<Output = Result<bool>> + Send;

    fn count(&self, now: u64) -> impl Future<Output = Result<Counts>> + Send;
}

#[cfg(feature = "sqlite")]
pub(super) fn open_file(
    path: &std::path::Path,
    bounds: Bounds,
    clock: Clock,
    registry: &mut Registry,
) -> Result<Store> {
    External::start(sqlite::Sqlite::new(path, bounds), bounds, clock, registry)
}

#[cfg(feature = "redis")]
pub(super) fn open_server(
    url: &str,
    bounds: Bounds,
    clock: Clock,
    registry: &mut Registry,
) -> Result<Store> {
    External::start(valkey::Valkey::new(url, bounds)?, bounds, clock, registry)
}

struct External<D> {
    shared: Arc<Shared<D>>,
    /// Runs the upkeep and the connection. The store opens before the server has a runtime.
    runtime: Option<Runtime>,
}

struct Shared<D> {
    database: D,
    health: Health,
    clock: Clock,
    max_batch_bytes: usize,
    written: Written,
}

impl<D: Database> External<D> {
    fn start(database: D, bounds: Bounds, clock: Clock, registry: &mut Registry) -> Result<Store> {
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        let runtime = builder.worker_threads(1).thread_name("store").enable_all().build()?;
        let (health, written) = (Health::register(registry), Written::new());
        let max_batch_bytes = bounds.bytes_per_credential.min(MAX_BATCH_BYTES);
        let shared = Arc::new(Shared { database, health, clock, max_batch_bytes, written });
        let started = runtime.block_on(shared.connect());
        if let Ok(is_untidy) = started {
            runtime.spawn(Arc::clone(&shared).keep_up(is_untidy));
        }
        let backend = Self { shared, runtime: Some(runtime) };
        started.map(|_| Store(Box::new(backend)))
    }

    /// Takes a step for a request, unless the store is out. `None` is a failure, which is counted.
    async fn attempt<T>(&self, since: Instant, step: impl Future<Output = Result<T>>) -> Option<T> {
        let health = &self.shared.health;
        let done = match health.check() {
            Ok(()) => within(TIMEOUT.saturating_sub(since.elapsed()), step)
                .await
                .inspect_err(|failure| health.note(failure)),
            Err(outage) => Err(outage),
        };
        done.inspect_err(|failure| health.count(failure)).ok()
    }

    async fn read(&self, keys: &[Key]) -> Result<Vec<Option<Record>>> {
        let Shared { database, clock, .. } = &*self.shared;
        let mut records = Vec::new();
        for (key, value) in keys.iter().zip(database.get(keys, clock()).await?) {
            let record = value.map(|value| self.shared.decode(*key, &value));
            if let Some(None) = record {
                database.remove(*key).await?;
            }
            records.push(record.flatten());
        }
        Ok(records)
    }
}

impl<D: Database> Backend for External<D> {
    fn get<'a>(
        &'a self,
        keys: &'a [Key],
        since: Instant,
    ) -> BoxFuture<'a, Option<Vec<Option<Record>>>> {
        Box::pin(self.attempt(since, self.read(keys)))
    }

    fn likely_line(&self, key: Key) -> Option<Key> {
        self.shared.written.line_of(key)
    }

    fn insert(&self, turn: Arc<Turn>, keys: Vec<Key>) -> BoxFuture<'_, ()> {
        let (key, shared) = (turn.line_key(), Arc::clone(&self.shared));
        let writing = self.shared.database.update(key, (shared.clock)(), move |value| {
            shared.encode(Batch::new(turn, keys, value.and_then(|it| shared.decode(key, &it))))
        });
        Box::pin(async { self.attempt(Instant::now(), writing).await.unwrap_or_default() })
    }

    fn count(&self) -> BoxFuture<'_, Counts> {
        let Shared { database, health, clock, .. } = &*self.shared;
        Box::pin(async {
            if health.check().is_err() {
                return Counts::default();
            }
            let counts = within(TIMEOUT, database.count(clock())).await;
            counts.inspect_err(|failure| health.note(failure)).unwrap_or_default()
        })
    }

    fn status(&self) -> StoreStatus {
        self.shared.health.status(D::KIND)
    }
}

impl<D> Drop for External<D> {
    /// A runtime's own drop would wait for a disk that hangs, and may not happen in a task.
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

impl<D: Database> Shared<D> {
    /// `None` if it is damaged, which is counted.
    fn decode(&self, key: Key, value: &[u8]) -> Option<Record> {
        let record =
            self.written.decoded(key, value).or_else(|| decode(FORMAT_VERSION, key, value));
        if record.is_none() {
            let damage = Failure::new(Cause::DamagedRecord, "a damaged record was dropped");
            self.health.note(&damage);
            self.health.count(&damage);
        }
        record
    }

    fn encode(&self, batch: Batch) -> Result<Encoded> {
        let encoded = batch.encode();
        if encoded.records().map(|(_, value)| value.len()).sum::<usize>() > self.max_batch_bytes {
            let limit = byte_size(self.max_batch_bytes);
            return Err(Failure::new(Cause::Full, format!("a record of over {limit} is not kept")));
        }
        self.written.add(batch, &encoded);
        Ok(encoded)
    }

    /// Fails unless requests can use the store. Says whether there may be more to tidy.
    async fn connect(&self) -> Result<bool> {
        self.database.connect((self.clock)()).await?;
        match within(CONNECT_TIMEOUT, self.database.tidy((self.clock)())).await {
            Err(failure) if !failure.is_outage() => {
                self.health.note(&failure);
                Ok(false)
            }
            tidied => tidied,
        }
    }

    /// A request reads twice in its time, so a store that is slower than half of that stays out.
    async fn reconnect(&self) -> Result<bool> {
        let is_untidy = self.connect().await?;
        within(TIMEOUT / 2, self.database.get(&[], (self.clock)())).await?;
        Ok(is_untidy)
    }

    async fn keep_up(self: Arc<Self>, mut is_untidy: bool) {
        loop {
            let done = if self.health.check().is_err() {
                tokio::time::sleep(RETRY_INTERVAL).await;
                self.reconnect().await.inspect(|_| self.health.end_outage())
            } else {
                let outage = self.health.outages.notified();
                if !is_untidy && tokio::time::timeout(TIDY_INTERVAL, outage).await.is_ok() {
                    continue;
                }
                within(TIMEOUT, self.database.tidy((self.clock)())).await
            };
            is_untidy = done.inspect_err(|failure| self.health.note(failure)).unwrap_or(false);
        }
    }
}

async fn within<T>(limit: Duration, step: impl Future<Output = Result<T>>) -> Result<T> {
    let slow = |_| Failure::new(Cause::Slow, "it did not respond in time");
    tokio::time::timeout(limit, step).await.map_err(slow)?
}
