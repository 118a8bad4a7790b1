//! The store in a Valkey or Redis server, which replicas share. Each record is a plain key with a
//! lifetime, so the server's own eviction is the bound.

use std::collections::HashMap;

use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Client, FromRedisValue, Pipeline, RedisError, RedisResult};
use redis::{cmd, pipe};
use tokio::runtime::{Handle, Id};

use super::encoding::{Encoded, FORMAT_VERSION, newer};
use super::health::{Cause, Failure, Result};
use super::{CONNECT_TIMEOUT, Database, format_1, within};
use crate::apply::key::Key;
use crate::base::http::choose_tls_provider;
use crate::base::sync::Mutex;
use crate::conversation::store::ledger::Ledger;
use crate::conversation::store::{Bounds, Counts, millis};
use crate::gateway::state::URL_FORM;

/// A hash whose `version` is the store's format. Format 1 kept all its rows here, and a replica
/// that still runs it stops writing when it sees a later version.
const FORMAT_KEY: &str = "{prompt-host}:rows";
const FORMAT_1_INDEX: &str = "{prompt-host}:by-use";
/// A century. The server refuses a lifetime that overflows its clock.
const MAX_TTL_MILLIS: u64 = 100 * 365 * 24 * 60 * 60 * 1000;
/// Rows of format 1 that are read at once, so that the server's other clients do not wait.
const PAGE_LENGTH: usize = 200;

pub(super) struct Valkey {
    client: Client,
    /// One for the upkeep's runtime and one for the server's, so that a request wakes no other thread.
    connections: Mutex<HashMap<Id, MultiplexedConnection>>,
    ttl: u64,
    /// The conversations that this process has served. The server could count only by a scan.
    served: Mutex<Ledger>,
}

impl Valkey {
    pub fn new(url: &str, bounds: Bounds) -> Result<Self> {
        choose_tls_provider();
        // After an unescaped `/`, `?` or `#` in a password, its start would be taken for the host.
        let after_host = url.split_once("://").and_then(|(_, it)| it.split_once(['/', '?', '#']));
        let is_whole = after_host.is_none_or(|(_, rest)| !rest.contains('@'));
        // The crate's own message could quote the URL.
        let client = Client::open(url).ok().filter(|_| is_whole).ok_or_else(|| {
            Failure::new(
                Cause::Down,
                format!("its URL is not {URL_FORM}, with the password percent-encoded"),
            )
        })?;
        let (ttl, served) =
            (millis(bounds.idle).min(MAX_TTL_MILLIS), Mutex::new(Ledger::new(bounds)));
        Ok(Self { client, connections: Mutex::default(), ttl, served })
    }

    async fn run<T: FromRedisValue>(&self, commands: &Pipeline) -> Result<T> {
        let reply = async { self.send(commands).await.map_err(|error| self.failure(error)) };
        within(CONNECT_TIMEOUT, reply).await
    }

    async fn send<T: FromRedisValue>(&self, commands: &Pipeline) -> RedisResult<T> {
        let runtime = Handle::current().id();
        let kept = self.connections.lock().get(&runtime).cloned();
        if let Some(mut kept) = kept {
            match commands.query_async(&mut kept).await {
                // A server closes idle connections.
                Err(error) if error.is_connection_dropped() => {}
                reply => return reply,
            }
        }
        // The caller's time-out covers both.
        let config =
            AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
        let mut fresh = self.client.get_multiplexed_async_connection_with_config(&config).await?;
        self.connections.lock().insert(runtime, fresh.clone());
        commands.query_async(&mut fresh).await
    }

    /// Commands that write the format's version, unless there is one.
    fn mark_format(&self) -> Pipeline {
        let mut commands = pipe();
        commands.hset_nx(FORMAT_KEY, "version", FORMAT_VERSION);
        commands.pexpire(FORMAT_KEY, self.ttl as i64);
        commands
    }

    /// Copies the conversations of format 1, and deletes its rows. If it is cut short, the rows
    /// are still there for the next process.
    async fn migrate(&self, now: u64) -> Result<()> {
        let stopped = self.run::<()>(pipe().hset(FORMAT_KEY, "version", FORMAT_VERSION)).await;
        unless_full(stopped)?;
        let (mut rows, mut cursor) = (format_1::Rows::new(), 0);
        loop {
            let mut scan = pipe();
            scan.cmd("HSCAN").arg(FORMAT_KEY).arg(cursor).arg("COUNT").arg(PAGE_LENGTH);
            let ((next, page),): ((u64, format_1::Rows),) = self.run(&scan).await?;
            rows.extend(page);
            cursor = next;
            if cursor == 0 {
                break;
            }
        }
        unless_full(self.copy(&rows, now).await)?;
        self.run::<()>(pipe().unlink(&[FORMAT_KEY, FORMAT_1_INDEX])).await?;
        // While the rows took up room, the server may have refused some copies, or evicted them unasked.
        unless_full(self.copy(&rows, now).await)?;
        unless_full(self.run(&self.mark_format()).await)
    }

    async fn copy(&self, rows: &format_1::Rows, now: u64) -> Result<()> {
        let batches = format_1::convert(rows);
        for page in batches.chunks(PAGE_LENGTH / 10) {
            let mut commands = self.mark_format();
            for (batch, used_at) in page {
                let ttl = self.ttl.saturating_sub(now.saturating_sub(*used_at)).max(1);
                for (key, value) in batch.encode().records() {
                    // Another replica may have migrated first, and stored later turns.
                    commands.cmd("SET").arg(name(*key)).arg(value).arg("NX").arg("PX").arg(ttl);
                }
            }
            self.run::<()>(&commands).await?;
        }
        Ok(())
    }

    fn failure(&self, error: RedisError) -> Failure {
        // A pipeline gives an error for each command that the server refused.
        let refused = error.clone().into_server_errors().and_then(|all| all.first().cloned());
        let error = refused.map_or(error, |(_, first)| first.into());
        let info = self.client.get_connection_info();
        let down = |reason: &str| Failure::new(Cause::Down, format!("{}: {reason}", info.addr()));
        match error.code() {
            Some("OOM") => Failure::new(Cause::Full, "the server has reached its `maxmemory`"),
            Some("WRONGTYPE") => foreign(),
            Some("NOAUTH") => down("the server needs a password"),
            _ if error.kind() == redis::ErrorKind::AuthenticationFailed => {
                down("the server refused the user or the password")
            }
            // A server that does not know a command repeats its arguments, a password among them.
            _ => down(error.to_string().split(", with args").next().unwrap_or_default()),
        }
    }
}

impl Database for Valkey {
    const KIND: &'static str = "redis";

    async fn connect(&self, now: u64) -> Result<()> {
        // After a failover, the old connection may be silent or read-only for good.
        self.connections.lock().clear();
        let (version, fields): (Option<Vec<u8>>, usize) =
            self.run(pipe().hget(FORMAT_KEY, "version").hlen(FORMAT_KEY)).await?;
        match (parse_version(version)?, fields) {
            (None, 0) | (Some(FORMAT_VERSION), 1) => Ok(()),
            (None, _) => Err(foreign()),
            (Some(_), _) => self.migrate(now).await,
        }
    }

    async fn get(&self, keys: &[Key], _: u64) -> Result<Vec<Option<Vec<u8>>>> {
        let mut commands = pipe();
        commands.hget(FORMAT_KEY, "version");
        // The server refuses an MGET of no keys, and has no string under this one.
        let mut get = cmd("MGET");
        get.arg(Vec::from_iter(keys.iter().copied().map(name))).arg(FORMAT_KEY);
        let (version, mut values): (_, Vec<_>) = self.run(commands.add_command(get)).await?;
        values.resize(keys.len(), None);
        match parse_version(version)? {
            None | Some(FORMAT_VERSION) => Ok(values),
            // The next connection migrates it.
            Some(_) => Err(Failure::new(Cause::Down, "an earlier release has written to it")),
        }
    }

    async fn update(
        &self,
        key: Key,
        now: u64,
        make: impl FnOnce(Option<Vec<u8>>) -> Result<Encoded> + Send + 'static,
    ) -> Result<()> {
        let batch = make(self.get(&[key], now).await?.pop().flatten())?;
        let mut commands = self.mark_format();
        for (key, value) in batch.records() {
            commands.pset_ex(name(*key), value, self.ttl);
        }
        self.run::<()>(&commands).await?;
        let mut served = self.served.lock();
        served.enter(&batch.newest, 0, now);
        served.evict(Some(batch.newest.conversation.scope), now);
        Ok(())
    }

    async fn remove(&self, key: Key) -> Result<()> {
        self.run(pipe().del(name(key))).await
    }

    async fn tidy(&self, now: u64) -> Result<bool> {
        self.get(&[], now).await?;
        self.run::<()>(&self.mark_format()).await.map(|()| false)
    }

    async fn count(&self, now: u64) -> Result<Counts> {
        let mut served = self.served.lock();
        served.evict(None, now);
        Ok(served.count())
    }
}

/// The braces put all keys in one slot, for a proxy that spreads keys over servers.
fn name(key: Key) -> String {
    format!("{{prompt-host}}:{key}")
}

/// Fails for a format that this release cannot read.
fn parse_version(field: Option<Vec<u8>>) -> Result<Option<u32>> {
    match field.map(|digits| String::from_utf8_lossy(&digits).parse()) {
        None => Ok(None),
        Some(Ok(version @ 1..=FORMAT_VERSION)) => Ok(Some(version)),
        Some(Ok(0) | Err(_)) => Err(foreign()),
        Some(Ok(version)) => Err(newer(version)),
    }
}

fn foreign() -> Failure {
    Failure::new(Cause::Damaged, format!("{FORMAT_KEY} holds other data"))
}

/// A full server must not stop a migration, which is what frees its room.
fn unless_full(written: Result<()>) -> Result<()> {
    match written {
        Err(failure) if failure.cause == Cause::Full => Ok(()),
        written => written,
    }
}
