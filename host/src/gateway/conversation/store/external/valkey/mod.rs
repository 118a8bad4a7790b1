//! The store in a Valkey or Redis server, which replicas share. Each step is one call of a script.

use std::sync::{Mutex, MutexGuard, PoisonError};

use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Client, FromRedisValue, RedisError, RedisResult, Script};
use redis::{ScriptInvocation, Value};
use serde::Serialize;
use serde_json::json;

use super::database::{Database, Listed, Located, PAGE_LENGTH};
use super::entry::{FORMAT_VERSION, newer};
use crate::apply::key::Key;
use crate::gateway::connections::choose_tls_provider;
use crate::gateway::conversation::store::failure::{Failure, Kind, Result};
use crate::gateway::conversation::store::index;
use crate::gateway::conversation::store::rows::{self, Filing};
use crate::gateway::conversation::store::{Bounds, URL_FORM};

/// The braces put both in one slot, for a proxy that spreads keys over servers.
const KEYS: [&str; 2] = ["{prompt-host}:rows", "{prompt-host}:by-use"];
/// A century. The server refuses one that overflows its clock.
const MAX_TTL_MILLIS: u64 = 100 * 365 * 24 * 60 * 60 * 1000;

pub(super) struct Valkey {
    client: Client,
    script: Script,
    connection: Mutex<Option<MultiplexedConnection>>,
    bounds: Bounds,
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
                Kind::Down,
                format!("its URL is not {URL_FORM}, with the password percent-encoded"),
            )
        })?;
        let script = Script::new(include_str!("index.lua"));
        Ok(Self { client, script, connection: Mutex::default(), bounds })
    }

    fn step(&self, name: &str, argument: impl Serialize, now: u64) -> ScriptInvocation<'_> {
        let settings = json!({
            "version": FORMAT_VERSION,
            "now": now,
            "idle": self.bounds.idle_millis(),
            "ttl": self.bounds.idle_millis().min(MAX_TTL_MILLIS).to_string(),
            "conversations": self.bounds.conversations,
            "bytes": self.bounds.bytes,
            "bytes_per_credential": self.bounds.bytes_per_credential,
            "max_lines": index::MAX_LINES,
            "turns_per_line": index::TURNS_PER_LINE,
            "keys_per_line": index::KEYS_PER_LINE,
            "key_bytes": rows::KEY_BYTES,
            "line_bytes": rows::LINE_BYTES,
            "expired_at_once": index::EXPIRED_AT_ONCE,
        });
        let mut step = self.script.key(&KEYS[..]);
        step.arg(name).arg(settings.to_string()).arg(json!(argument).to_string());
        step
    }

    async fn run<T: FromRedisValue>(&self, step: ScriptInvocation<'_>) -> Result<T> {
        self.send(&step).await.map_err(|error| self.failure(&error))
    }

    async fn send<T: FromRedisValue>(&self, step: &ScriptInvocation<'_>) -> RedisResult<T> {
        let kept = self.connection().clone();
        if let Some(mut kept) = kept {
            match step.invoke_async(&mut kept).await {
                // A server closes idle connections.
                Err(error) if error.is_connection_dropped() => {}
                reply => return reply,
            }
        }
        step.invoke_async(&mut self.new_connection().await?).await
    }

    async fn new_connection(&self) -> RedisResult<MultiplexedConnection> {
        // The caller's time-out covers both.
        let config =
            AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
        let connection = self.client.get_multiplexed_async_connection_with_config(&config).await?;
        Ok(self.connection().insert(connection).clone())
    }

    fn connection(&self) -> MutexGuard<'_, Option<MultiplexedConnection>> {
        self.connection.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn failure(&self, error: &RedisError) -> Failure {
        let info = self.client.get_connection_info();
        let down = |reason: &str| Failure::new(Kind::Down, format!("{}: {reason}", info.addr()));
        match error.code() {
            Some("OOM") => Failure::new(Kind::Full, "the server has reached its `maxmemory`"),
            Some("NEWER") => newer(error.detail().unwrap_or_default()),
            Some("DAMAGED") => Failure::damaged_index(),
            Some("FOREIGN" | "WRONGTYPE") => {
                Failure::new(Kind::Damaged, format!("{} hold other data", KEYS.join(" and ")))
            }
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

    /// After a failover, the old connection may be silent or read-only for good.
    async fn connect(&self) -> Result<()> {
        self.new_connection().await.map(drop).map_err(|error| self.failure(&error))
    }

    async fn find(&self, keys: &[Key], now: u64) -> Result<Located> {
        let (locations, entries): (Vec<Vec<u8>>, Vec<Value>) =
            self.run(self.step("find", keys, now)).await?;
        let locations = locations.iter().map(|json| serde_json::from_slice(json).ok());
        let entries = entries.into_iter().map(|pair| {
            let (key, entry): (String, Vec<u8>) = redis::from_redis_value(pair).ok()?;
            Some((key.try_into().ok()?, entry))
        });
        if let (Some(locations), Some(entries)) = (locations.collect(), entries.collect()) {
            return Ok(Located { locations, entries });
        }
        self.run::<()>(self.step("clear", 0, now)).await.and(Err(Failure::damaged_index()))
    }

    async fn file(&self, filing: Filing, entries: Vec<(Key, Vec<u8>)>, now: u64) -> Result<()> {
        let mut step = self.step("file", filing, now);
        for (key, entry) in entries {
            step.arg(key.to_string()).arg(entry);
        }
        self.run(step).await
    }

    async fn expire(&self, now: u64) -> Result<bool> {
        self.run(self.step("expire", 0, now)).await
    }

    async fn forget(&self, conversation: Key, now: u64) -> Result<()> {
        self.run(self.step("forget", conversation, now)).await
    }

    async fn list(&self, after: i64, now: u64) -> Result<Vec<Listed>> {
        let page = json!({ "after": after, "length": PAGE_LENGTH });
        let rows: Vec<Value> = self.run(self.step("list", page, now)).await?;
        let listed = rows.into_iter().filter_map(|row| {
            let (order, id, summary): (_, String, _) = redis::from_redis_value(row).ok()?;
            Some(Listed { order, id: id.try_into().ok()?, summary })
        });
        Ok(listed.collect())
    }
}
