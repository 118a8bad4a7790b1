//! The index and the entries, as SQL tables. A key is its 16 bytes, and a row of the index is JSON.

use rusqlite::types::{Assign, FromSql, FromSqlResult, ValueRef};
use rusqlite::{Connection, OptionalExtension, Params, ToSql};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::apply::key::Key;
use crate::gateway::conversation::store::failure::{Failure, Result};
use crate::gateway::conversation::store::rows::{Account, Counter, Kept, Line, Link, Tables};

pub(super) const SCHEMA: &str = "
    CREATE TABLE entries (key BLOB PRIMARY KEY, value BLOB NOT NULL);
    CREATE TABLE links (key BLOB PRIMARY KEY, value BLOB NOT NULL) WITHOUT ROWID;
    CREATE TABLE lines (key BLOB PRIMARY KEY, value BLOB NOT NULL);
    CREATE TABLE counters (key TEXT PRIMARY KEY, value INTEGER NOT NULL) WITHOUT ROWID;
    CREATE TABLE conversations (
        filing INTEGER PRIMARY KEY, key BLOB NOT NULL UNIQUE, scope BLOB NOT NULL, value BLOB NOT NULL
    );
    CREATE INDEX conversations_by_scope ON conversations (scope, filing);";

const TABLES: [&str; 5] = ["entries", "links", "lines", "counters", "conversations"];

/// A connection, inside a transaction.
pub(super) struct Rows<'a>(pub &'a Connection);

impl Rows<'_> {
    pub fn entry(&self, key: Key) -> Result<Option<Vec<u8>>> {
        self.bytes("entries", key)
    }

    /// A part that is there already is not written again.
    pub fn set_entry(&self, key: Key, entry: &[u8]) -> Result<()> {
        let sql = "INSERT INTO entries VALUES (?1, ?2)
                   ON CONFLICT DO UPDATE SET value = ?2 WHERE value IS NOT ?2";
        self.execute(sql, (key, entry))
    }

    pub fn clear(&self) -> Result<()> {
        TABLES.iter().try_for_each(|table| self.execute(&format!("DELETE FROM {table}"), []))
    }

    pub fn conversations_after(&self, order: i64, length: usize) -> Result<Vec<Key>> {
        let sql = "SELECT key FROM conversations WHERE filing > ? ORDER BY filing LIMIT ?";
        let mut statement = self.0.prepare_cached(sql)?;
        let keys = statement.query_map((order, length as i64), |row| row.get(0))?;
        Ok(keys.collect::<rusqlite::Result<_>>()?)
    }

    fn execute(&self, sql: &str, values: impl Params) -> Result<()> {
        self.0.prepare_cached(sql)?.execute(values)?;
        Ok(())
    }

    fn select<T: FromSql>(&self, sql: &str, values: impl Params) -> Result<Option<T>> {
        Ok(self.0.prepare_cached(sql)?.query_row(values, |row| row.get(0)).optional()?)
    }

    fn bytes(&self, table: &str, key: Key) -> Result<Option<Vec<u8>>> {
        self.select(&format!("SELECT CAST(value AS BLOB) FROM {table} WHERE key = ?"), [key])
    }

    fn get<T: DeserializeOwned>(&self, table: &str, key: Key) -> Result<Option<T>> {
        let row = self.bytes(table, key)?.map(|json| serde_json::from_slice(&json));
        row.transpose().map_err(|_| Failure::damaged_index())
    }

    fn set(&self, table: &str, key: Key, row: Option<impl Serialize>) -> Result<()> {
        match row {
            Some(row) => {
                self.execute(&format!("REPLACE INTO {table} VALUES (?, ?)"), (key, json(&row)))
            }
            None => self.remove(table, key),
        }
    }

    fn remove(&self, table: &str, key: impl ToSql) -> Result<()> {
        self.execute(&format!("DELETE FROM {table} WHERE key = ?"), [key])
    }
}

impl Tables for Rows<'_> {
    fn link(&self, key: Key) -> Result<Option<Link>> {
        self.get("links", key)
    }

    fn set_link(&mut self, key: Key, link: Option<Link>) -> Result<()> {
        self.set("links", key, link)
    }

    fn line(&self, id: Key) -> Result<Option<Line>> {
        self.get("lines", id)
    }

    fn set_line(&mut self, id: Key, line: Option<Line>) -> Result<()> {
        self.set("lines", id, line)
    }

    fn conversation(&self, id: Key) -> Result<Option<Kept>> {
        self.get("conversations", id)
    }

    fn set_conversation(&mut self, id: Key, kept: Option<Kept>) -> Result<()> {
        match kept {
            Some(kept) => {
                let row = (kept.order, id, kept.scope, json(&kept));
                self.execute("REPLACE INTO conversations VALUES (?, ?, ?, ?)", row)
            }
            // Its summary is the entry with its id.
            None => self.remove("conversations", id).and_then(|()| self.remove_entry(id)),
        }
    }

    fn idlest(&self, account: Account) -> Result<Option<Key>> {
        match account {
            Account::All => {
                self.select("SELECT key FROM conversations ORDER BY filing LIMIT 1", [])
            }
            Account::Credential(scope) => self.select(
                "SELECT key FROM conversations WHERE scope = ? ORDER BY filing LIMIT 1",
                [scope],
            ),
        }
    }

    fn add(&mut self, counter: Counter, amount: i64) -> Result<i64> {
        let name = name_of(counter);
        let before = self.select("SELECT value FROM counters WHERE key = ?", [&name])?;
        let sum = amount.saturating_add(before.unwrap_or(0));
        match (amount, sum) {
            (0, _) => {}
            (_, 0) => self.remove("counters", name)?,
            _ => self.execute("REPLACE INTO counters VALUES (?, ?)", (name, sum))?,
        }
        Ok(sum)
    }

    fn remove_entry(&mut self, key: Key) -> Result<()> {
        self.remove("entries", key)
    }
}

fn name_of(counter: Counter) -> String {
    let (name, account) = match counter {
        Counter::Filings => ("filings".into(), Account::All),
        Counter::Conversations(account) => ("conversations".into(), account),
        Counter::Bytes(account) => ("bytes".into(), account),
        Counter::Holders(account, part) => (format!("holders:{part}"), account),
    };
    match account {
        Account::All => format!("{name}:all"),
        Account::Credential(scope) => format!("{name}:{scope}"),
    }
}

fn json(row: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(row).expect("a row has only strings for keys")
}

impl ToSql for Key {
    fn to_sql(&self, to: Assign<'_>) -> rusqlite::Result<()> {
        self.0.to_be_bytes().to_sql(to)
    }
}

impl FromSql for Key {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        <[u8; 16]>::column_result(value).map(|bytes| Self(u128::from_be_bytes(bytes)))
    }
}
