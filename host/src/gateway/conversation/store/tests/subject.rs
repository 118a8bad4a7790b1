//! A store under test, with a clock that the test moves, and turns to put in it.

use std::process::Child;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

use serde_json::json;
use tempfile::TempDir;
use tokio::runtime::Runtime;

use crate::apply::key::Key;
use crate::gateway::append::{Record, Unseen};
use crate::gateway::conversation::store::memory::MemoryStore;
use crate::gateway::conversation::store::{Bounds, Clock, Conversation, Filed, Found, Store, Turn};
use crate::wire::api::Api;
use crate::wire::body::Body;
use crate::wire::cache::Prefix;
use crate::wire::cache::digests::PrefixDigests;
use crate::wire::document::Document;

/// A text that is long beside all bookkeeping, which each store counts in its own way.
pub(super) const TEXT_BYTES: usize = 50_000;

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Memory,
    #[cfg(feature = "sqlite")]
    Sqlite,
    #[cfg(all(unix, feature = "redis"))]
    Valkey,
}

pub(super) struct Subject {
    store: Arc<dyn Store>,
    count_rows: Box<dyn Fn() -> usize>,
    now: Arc<AtomicU64>,
    runtime: Runtime,
    _server: Option<Server>,
    _dir: TempDir,
}

struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

impl Subject {
    pub fn new(kind: Kind, bounds: Bounds) -> Self {
        let (dir, now) = (TempDir::new().unwrap(), Arc::new(AtomicU64::new(1_800_000_000_000)));
        let read = Arc::clone(&now);
        let clock: Clock = Arc::new(move || read.load(Ordering::Relaxed));
        let (store, count_rows, server) = match kind {
            Kind::Memory => in_memory(bounds, clock),
            #[cfg(feature = "sqlite")]
            Kind::Sqlite => in_sqlite(dir.path().join("state.db"), bounds, clock),
            #[cfg(all(unix, feature = "redis"))]
            Kind::Valkey => in_valkey(dir.path(), bounds, clock),
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        Self { store, count_rows, now, runtime, _server: server, _dir: dir }
    }

    pub fn wait(&self, time: Duration) {
        self.now.fetch_add(time.as_millis() as u64, Ordering::Relaxed);
    }

    pub fn insert(&self, turn: Turn, keys: &[u128]) {
        self.runtime
            .block_on(self.store.insert(turn.into(), keys.iter().copied().map(Key).collect()));
    }

    /// Its id is its only key.
    pub fn add(&self, turn: Turn) {
        let key = turn.id.0;
        self.insert(turn, &[key]);
    }

    pub fn find_all(&self, keys: &[u128]) -> Vec<Option<Found>> {
        let keys: Vec<Key> = keys.iter().copied().map(Key).collect();
        let found = self.runtime.block_on(self.store.find(&keys));
        found.unwrap_or_else(|| panic!("{:?}", self.store.status().last_failure))
    }

    pub fn find(&self, key: u128) -> Option<Found> {
        self.find_all(&[key]).remove(0)
    }

    /// The ids of the turn that `key` leads to, and of the newest of its line.
    pub fn leads_to(&self, key: u128) -> Option<(Option<u128>, u128)> {
        self.find(key).map(|found| (found.turn.map(|turn| turn.id.0), found.newest.id.0))
    }

    pub fn kept(&self, keys: std::ops::Range<u128>) -> Vec<u128> {
        keys.filter(|key| self.find(*key).is_some()).collect()
    }

    pub fn conversations(&self) -> Vec<u128> {
        let listed = self.runtime.block_on(self.store.conversations());
        let mut ids: Vec<u128> = listed.iter().map(|it| it.conversation.id.0).collect();
        ids.sort_unstable();
        ids
    }

    /// Of every kind, as the store itself has them.
    pub fn rows(&self) -> usize {
        (self.count_rows)()
    }
}

type Parts = (Arc<dyn Store>, Box<dyn Fn() -> usize>, Option<Server>);

fn in_memory(bounds: Bounds, clock: Clock) -> Parts {
    let store = Arc::new(MemoryStore::new(bounds, clock));
    (store.clone(), Box::new(move || store.rows()), None)
}

#[cfg(feature = "sqlite")]
fn in_sqlite(path: std::path::PathBuf, bounds: Bounds, clock: Clock) -> Parts {
    use crate::gateway::conversation::store::external::open_file;

    let store = open_file(&path, bounds, clock, &mut Default::default()).unwrap();
    let file = rusqlite::Connection::open(path).unwrap();
    let count_rows = move || {
        let count = |table| {
            file.query_row(&format!("SELECT count(*) FROM {table}"), [], |row| row.get::<_, u32>(0))
        };
        let tables = ["entries", "links", "lines", "counters", "conversations"];
        tables.map(|table| count(table).unwrap() as usize).iter().sum()
    };
    (store.into(), Box::new(count_rows), None)
}

#[cfg(all(unix, feature = "redis"))]
fn in_valkey(dir: &std::path::Path, bounds: Bounds, clock: Clock) -> Parts {
    use std::process::{Command, Stdio};

    use crate::gateway::conversation::store::external::open_server;

    let mut command = Command::new(std::env::var("VALKEY_SERVER").expect("VALKEY_SERVER is set"));
    command.args(["--port", "0", "--save", "", "--unixsocket", "socket"]);
    let mut server = Server(command.current_dir(dir).stdout(Stdio::null()).spawn().unwrap());
    let url = format!("unix://{}", dir.join("socket").display());
    let client = redis::Client::open(&*url).unwrap();
    while client.get_connection().is_err() {
        assert!(server.0.try_wait().unwrap().is_none(), "valkey-server has ended");
        std::thread::sleep(Duration::from_millis(10));
    }
    let store = open_server(&url, bounds, clock, &mut Default::default()).unwrap();
    let count_rows = move || {
        let mut both = redis::pipe();
        both.hlen("{prompt-host}:rows").zcard("{prompt-host}:by-use");
        both.query::<Vec<usize>>(&mut client.get_connection().unwrap()).unwrap().iter().sum()
    };
    (store.into(), Box::new(count_rows), Some(server))
}

pub(super) fn digests_of(body: &str) -> Arc<PrefixDigests> {
    let document = Document::parse(body).unwrap();
    let body = Body::new(Api::OpenAiChat, document.root()).unwrap();
    PrefixDigests::of_body(&body, &Prefix::of_body(&body, false), None).into()
}

pub(super) fn turn(scope: u128, conversation: u128, line: u128, id: u128) -> Turn {
    let conversation = Conversation {
        id: Key(conversation),
        scope: Key(scope),
        lease: serde_json::from_str(r#"{"plugins": {}}"#).unwrap(),
        leased_at: SystemTime::now(),
    };
    Turn {
        id: Key(id),
        conversation,
        line: Key(line),
        filed: Filed { history: (0, 0), system: 0 },
        plugins: vec!["acme".into()],
        sent: digests_of(r#"{"messages": [{"role": "user", "content": "hi"}]}"#),
        stored_overlay: Vec::new(),
        binding: None,
        usage: None,
        head: None,
        record: None,
        newest_call: None,
    }
}

/// Each turn gets a copy of its own.
pub(super) fn with_head(turn: Turn, text: &str) -> Turn {
    let key = Key(0).child("head", text.as_bytes());
    let head = json!({"key": key, "holders": [{"role": null, "texts": [text]}], "plugins": {}});
    Turn { head: serde_json::from_value(head).unwrap(), ..turn }
}

pub(super) fn with_record(turn: Turn, bytes: usize) -> Turn {
    let basis = json!({"model": 1, "tools": 2, "policy": u64::MAX});
    let record = json!({"basis": basis, "seen": 3, "insertions": [], "may-unbind-thinking": false});
    let mut record: Record = serde_json::from_value(record).unwrap();
    record.add((1, 4), Unseen::Retry { narration: "n".repeat(bytes), nudge: "Go on.".into() });
    Turn { record: Some(record.into()), ..turn }
}
