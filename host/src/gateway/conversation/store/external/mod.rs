//! The stores outside this process. They can fail, and a request then goes on without them.

mod database;
mod entry;
#[cfg(any(test, fuzzing))]
pub(super) mod fuzz;
mod health;
#[cfg(feature = "sqlite")]
mod sqlite;
#[cfg(feature = "redis")]
mod valkey;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use prometheus_client::registry::Registry;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::runtime::Runtime;

use super::failure::{Failure, Kind, Result};
use super::rows::{Filing, KeptPart, KeptTurn, Location};
use super::{Bounds, Clock, Found, Store, Summary, Turn};
use crate::apply::key::Key;
use crate::base::text::byte_size;
use crate::gateway::status::StoreStatus;
use database::{CONNECT_TIMEOUT, Database, Listed, Located, PAGE_LENGTH, TIMEOUT, within};
use health::{Health, is_outage};

/// Of a turn with its head. A larger one could take so long that the store seems slow to all.
const MAX_TURN_BYTES: usize = 8 << 20;
/// How often a store that is out is tried again.
const RETRY_INTERVAL: Duration = Duration::from_secs(1);
/// How often what has expired is deleted while no request comes.
const EXPIRY_INTERVAL: Duration = Duration::from_secs(60);

#[cfg(feature = "sqlite")]
pub(super) fn open_file(
    path: &std::path::Path,
    bounds: Bounds,
    clock: Clock,
    registry: &mut Registry,
) -> Result<Box<dyn Store>> {
    ExternalStore::start(sqlite::Sqlite::open(path, bounds)?, bounds, clock, registry)
}

#[cfg(feature = "redis")]
pub(super) fn open_server(
    url: &str,
    bounds: Bounds,
    clock: Clock,
    registry: &mut Registry,
) -> Result<Box<dyn Store>> {
    ExternalStore::start(valkey::Valkey::new(url, bounds)?, bounds, clock, registry)
}

struct ExternalStore<D> {
    shared: Arc<Shared<D>>,
    max_turn_bytes: usize,
    /// Runs the upkeep and the connection. The store opens before the server has a runtime.
    runtime: Option<Runtime>,
}

struct Shared<D> {
    database: D,
    health: Health,
    clock: Clock,
}

impl<D: Database> ExternalStore<D> {
    fn start(
        database: D,
        bounds: Bounds,
        clock: Clock,
        registry: &mut Registry,
    ) -> Result<Box<dyn Store>> {
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        let runtime = builder.worker_threads(1).thread_name("store").enable_all().build()?;
        let shared = Arc::new(Shared { database, health: Health::register(registry), clock });
        let started = runtime.block_on(shared.reconnect());
        runtime.spawn(Arc::clone(&shared).keep_up());
        let max_turn_bytes = bounds.bytes_per_credential.min(MAX_TURN_BYTES);
        let store = Self { shared, max_turn_bytes, runtime: Some(runtime) };
        started.map(|()| Box::new(store) as Box<dyn Store>)
    }

    /// Takes a step for a request, unless the store is out. `None` is a failure, which is counted.
    async fn attempt<T>(&self, step: impl Future<Output = Result<T>>) -> Option<T> {
        let health = &self.shared.health;
        let done = match health.check() {
            Ok(()) => within(TIMEOUT, step).await.inspect_err(|failure| health.note(failure)),
            Err(outage) => Err(outage),
        };
        done.inspect_err(|failure| health.count(failure)).ok()
    }

    async fn read(&self, keys: &[Key]) -> Result<Vec<Option<Found>>> {
        let (database, now) = (&self.shared.database, (self.shared.clock)());
        let Located { locations, entries } = database.find(keys, now).await?;
        let mut decoder = Decoder { entries, turns: HashMap::new() };
        let mut answers = Vec::new();
        for location in &locations {
            match location.as_ref().map(|at| decoder.found(at).map_err(|it| (at.conversation, it)))
            {
                None => answers.push(None),
                Some(Ok(found)) => answers.push(Some(found)),
                Some(Err((conversation, damage))) => {
                    return database.forget(conversation, now).await.and(Err(damage));
                }
            }
        }
        Ok(answers)
    }

    async fn write(&self, turn: &Turn, keys: Vec<Key>) -> Result<()> {
        let (own, id) = (Filing::entry_of(turn), turn.conversation.id);
        let mut entries =
            vec![(own, entry::encode(own, turn)), (id, entry::encode(id, &turn.summary()))];
        let bytes = entries.iter().map(|(_, entry)| entry.len()).sum();
        let preamble = add_part(&mut entries, turn.preamble_key(), &turn.sent.preamble);
        let filing = Filing::new(turn, keys, bytes, preamble, None);
        if filing.bytes() > self.max_turn_bytes {
            let message = format!("a turn of over {} is not kept", byte_size(self.max_turn_bytes));
            return Err(Failure::new(Kind::Full, message));
        }
        self.shared.database.file(filing, entries, (self.shared.clock)()).await
    }
}

impl<D: Database> Store for ExternalStore<D> {
    fn find<'a>(&'a self, keys: &'a [Key]) -> BoxFuture<'a, Option<Vec<Option<Found>>>> {
        Box::pin(self.attempt(self.read(keys)))
    }

    fn insert(&self, turn: Arc<Turn>, keys: Vec<Key>) -> BoxFuture<'_, ()> {
        Box::pin(async move { self.attempt(self.write(&turn, keys)).await.unwrap_or_default() })
    }

    fn conversations(&self) -> BoxFuture<'_, Vec<Summary>> {
        let Shared { database, health, clock } = &*self.shared;
        Box::pin(async move {
            // One that is used meanwhile is listed again.
            let (mut summaries, mut after) = (HashMap::new(), Some(0));
            while let Some(order) = after.filter(|_| health.check().is_ok()) {
                let page = within(TIMEOUT, database.list(order, clock())).await;
                let page = page.inspect_err(|failure| health.note(failure)).unwrap_or_default();
                after = page.get(PAGE_LENGTH - 1).map(|last| last.order);
                summaries.extend(page.into_iter().filter_map(|Listed { id, summary, .. }| {
                    Some((id, entry::decode::<Summary>(id, &summary?).ok()?))
                }));
            }
            summaries.into_values().collect()
        })
    }

    fn status(&self) -> StoreStatus {
        self.shared.health.status(D::KIND)
    }
}

impl<D> Drop for ExternalStore<D> {
    /// A runtime's own drop would wait for a disk that hangs, and may not happen in a task.
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

impl<D: Database> Shared<D> {
    /// Fails unless requests can use the store.
    async fn reconnect(&self) -> Result<()> {
        within(CONNECT_TIMEOUT, self.database.connect()).await?;
        match within(TIMEOUT, self.database.expire((self.clock)())).await {
            Err(failure) if is_outage(failure.kind) => return Err(failure),
            Err(failure) => self.health.note(&failure),
            Ok(_) => {}
        }
        Ok(())
    }

    async fn expire(&self) -> Result<()> {
        while within(TIMEOUT, self.database.expire((self.clock)())).await? {}
        Ok(())
    }

    async fn keep_up(self: Arc<Self>) {
        loop {
            let done = if self.health.check().is_err() {
                tokio::time::sleep(RETRY_INTERVAL).await;
                self.reconnect().await.map(|()| self.health.end_outage())
            } else {
                let outage = self.health.outages.notified();
                match tokio::time::timeout(EXPIRY_INTERVAL, outage).await {
                    Ok(()) => continue,
                    Err(_) => self.expire().await,
                }
            };
            done.unwrap_or_else(|failure| self.health.note(&failure));
        }
    }
}

fn add_part(entries: &mut Vec<(Key, Vec<u8>)>, key: Key, part: &impl Serialize) -> KeptPart {
    let entry = entry::encode(key, part);
    let kept = KeptPart { entry: key, bytes: entry.len() };
    entries.push((key, entry));
    kept
}

/// Reads each turn and each head once, however many keys lead to it.
struct Decoder {
    entries: HashMap<Key, Vec<u8>>,
    turns: HashMap<Key, Arc<Turn>>,
}

impl Decoder {
    fn found(&mut self, location: &Location) -> Result<Found> {
        let &Location { filed, is_shared, turn, newest, .. } = location;
        let turn = turn.map(|kept| self.turn(kept)).transpose()?;
        Ok(Found { filed, is_shared, turn, newest: self.turn(newest)? })
    }

    fn turn(&mut self, kept: KeptTurn) -> Result<Arc<Turn>> {
        if let Some(known) = self.turns.get(&kept.entry) {
            return Ok(Arc::clone(known));
        }
        let mut turn: Turn = self.decode(kept.entry)?;
        Arc::make_mut(&mut turn.sent).preamble = self.decode(kept.preamble.entry)?;
        let turn = Arc::new(turn);
        self.turns.insert(kept.entry, Arc::clone(&turn));
        Ok(turn)
    }

    fn decode<T: DeserializeOwned>(&self, key: Key) -> Result<T> {
        entry::decode(key, self.entries.get(&key).ok_or_else(entry::damaged)?)
    }
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        Self::new(Kind::Down, error)
    }
}
