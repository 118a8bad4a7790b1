//! A store under test, with a clock that the test moves, and turns to put in it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

use tempfile::TempDir;
use tokio::runtime::Runtime;

use crate::apply::key::Key;
use crate::conversation::store::{Bounds, Clock, Conversation, Filed, Found, Store, Turn, millis};
#[cfg(any(feature = "sqlite", feature = "redis"))]
use crate::gateway::state::external;
use crate::wire::api::Api;
use crate::wire::body::Body;
use crate::wire::cache::Prefix;
use crate::wire::cache::digests::PrefixDigests;
use crate::wire::document::Document;

/// A turn that is large beside all bookkeeping, which each store counts in its own way.
pub(super) const LARGE_BYTES: usize = 80_000;
const START: u64 = 1_800_000_000_000;

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Memory,
    #[cfg(feature = "sqlite")]
    Sqlite,
    #[cfg(all(unix, feature = "redis"))]
    Valkey,
}

pub(super) struct Subject {
    store: Store,
    now: Arc<AtomicU64>,
    runtime: Runtime,
    #[cfg(all(unix, feature = "redis"))]
    server: Option<Server>,
    pub dir: TempDir,
}

impl Subject {
    pub fn new(kind: Kind, bounds: Bounds) -> Self {
        Self::in_dir(TempDir::new().unwrap(), kind, bounds)
    }

    pub fn in_dir(dir: TempDir, kind: Kind, bounds: Bounds) -> Self {
        let now = Arc::new(AtomicU64::new(START));
        let read = Arc::clone(&now);
        let clock: Clock = Arc::new(move || read.load(Ordering::Relaxed));
        #[cfg(all(unix, feature = "redis"))]
        let mut server = None;
        let store = match kind {
            Kind::Memory => Store::in_memory(bounds, clock),
            #[cfg(feature = "sqlite")]
            Kind::Sqlite => {
                let path = dir.path().join("state.db");
                external::open_file(&path, bounds, clock, &mut Default::default()).unwrap()
            }
            #[cfg(all(unix, feature = "redis"))]
            Kind::Valkey => {
                let url = &server.insert(Server::start(dir.path())).url;
                external::open_server(url, bounds, clock, &mut Default::default()).unwrap()
            }
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        Self {
            store,
            now,
            runtime,
            #[cfg(all(unix, feature = "redis"))]
            server,
            dir,
        }
    }

    pub fn wait(&self, time: Duration) {
        self.now.fetch_add(millis(time), Ordering::Relaxed);
        #[cfg(all(unix, feature = "redis"))]
        self.server.iter().for_each(|server| server.age(time));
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
        let found = self.runtime.block_on(self.store.find(&keys, std::time::Instant::now()));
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

    /// The conversations, and the holders of each lease by the plugins that apply.
    pub fn count(&self) -> (usize, Vec<(String, usize)>) {
        let counts = self.runtime.block_on(self.store.count());
        let mut leases =
            Vec::from_iter(counts.leases.iter().map(|it| (it.0.plugins.concat(), it.1)));
        leases.sort();
        (counts.conversations, leases)
    }
}

#[cfg(all(unix, feature = "redis"))]
struct Server {
    process: std::process::Child,
    url: String,
}

#[cfg(all(unix, feature = "redis"))]
impl Server {
    fn start(dir: &std::path::Path) -> Self {
        use std::process::{Command, Stdio};

        let program = std::env::var("VALKEY_SERVER").expect("VALKEY_SERVER is set");
        let mut command = Command::new(program);
        command.args(["--port", "0", "--save", "", "--unixsocket", "socket"]);
        let process = command.current_dir(dir).stdout(Stdio::null()).spawn().unwrap();
        let mut server = Self { process, url: format!("unix://{}", dir.join("socket").display()) };
        while server.connect().is_err() {
            assert!(server.process.try_wait().unwrap().is_none(), "the server has ended");
            std::thread::sleep(Duration::from_millis(10));
        }
        server
    }

    fn connect(&self) -> redis::RedisResult<redis::Connection> {
        redis::Client::open(&*self.url)?.get_connection()
    }

    /// The server has a clock of its own, so this shortens each key's lifetime instead.
    fn age(&self, time: Duration) {
        use redis::Commands;

        let mut connection = self.connect().unwrap();
        for key in connection.keys::<_, Vec<String>>("*").unwrap() {
            let left: i64 = connection.pttl(&key).unwrap();
            assert!(left > 0, "{key} has no lifetime");
            connection.pexpire::<_, ()>(&key, left - millis(time) as i64).unwrap();
        }
    }
}

#[cfg(all(unix, feature = "redis"))]
impl Drop for Server {
    fn drop(&mut self) {
        self.process.kill().ok();
        self.process.wait().ok();
    }
}

fn digests_of(body: &str) -> Arc<PrefixDigests> {
    let document = Document::parse(body).unwrap();
    let body = Body::new(Api::OpenAiChat, document.root()).unwrap();
    PrefixDigests::of_body(&body, &Prefix::of_body(&body, false), None).into()
}

pub(super) fn turn(scope: u128, conversation: u128, line: u128, id: u128) -> Turn {
    let conversation = Conversation {
        id: Key(conversation),
        scope: Key(scope),
        lease: serde_json::from_str(r#"{"plugins": {}}"#).unwrap(),
        leased_at: SystemTime::UNIX_EPOCH + Duration::from_millis(START),
    };
    Turn {
        id: Key(id),
        conversation,
        line: Key(line),
        filed: Filed { history: (0, 0), system: 0 },
        plugins: vec!["acme".into()],
        sent: digests_of(r#"{"messages": [{"role": "system", "content": "Be kind."}]}"#),
        stored_overlay: Vec::new(),
        binding: None,
        usage: None,
        left: None,
        layout: None,
    }
}

/// Each of these digests takes 8 bytes, in memory and in JSON.
pub(super) fn large(turn: Turn) -> Turn {
    Turn { stored_overlay: vec![1_000_000; LARGE_BYTES / 8], ..turn }
}
