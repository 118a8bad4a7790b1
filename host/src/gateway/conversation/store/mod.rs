//! What is kept of a conversation, and what any store of that must do.

#[cfg(any(feature = "sqlite", feature = "redis"))]
mod external;
mod failure;
mod index;
mod memory;
mod rows;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures_util::future::BoxFuture;
use prometheus_client::registry::Registry;
use serde::{Deserialize, Serialize};

use crate::apply::key::Key;
use crate::apply::{Binding, Layout};
use crate::base::diagnostic::{Code, Error, Result};
use crate::engine::config::state::State;
use crate::engine::live::Lease;
use crate::gateway::status::StoreStatus;
use crate::wire::api::reply::Usage;
use crate::wire::cache::digests::PrefixDigests;
use crate::wire::digest::Digest;
#[cfg(all(any(test, fuzzing), any(feature = "sqlite", feature = "redis")))]
pub(crate) use external::fuzz::fuzz_stored_entry;

const URL_FORM: &str = "redis[s]://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE]";

/// Gives the milliseconds since 1970.
type Clock = Arc<dyn Fn() -> u64 + Send + Sync>;

#[derive(Clone, Copy)]
pub(crate) struct Bounds {
    pub conversations: usize,
    pub bytes: usize,
    pub bytes_per_credential: usize,
    /// How long a conversation is kept after its last turn.
    pub idle: Duration,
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

/// One request that the upstream took. It holds no text. Only the request
/// itself stores it, so forks, retries and replicas cannot overwrite each other's.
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
    pub layout: Option<Arc<Layout>>,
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
    /// Whether turns of more than one line have been filed under the key.
    #[expect(dead_code)]
    pub is_shared: bool,
}

/// What a count of conversations needs of a conversation's newest turn.
#[derive(Serialize, Deserialize)]
pub(crate) struct Summary {
    pub conversation: Conversation,
    pub plugins: Vec<String>,
}

/// A store may forget anything at any time. A request then starts a new conversation.
pub(crate) trait Store: Send + Sync {
    /// One answer for each key, or `None` if the store failed.
    fn find<'a>(&'a self, keys: &'a [Key]) -> BoxFuture<'a, Option<Vec<Option<Found>>>>;

    /// Makes `turn` the newest of its line, and files it under each key. A turn that was retried
    /// is inserted again, for the second reply's keys.
    fn insert(&self, turn: Arc<Turn>, keys: Vec<Key>) -> BoxFuture<'_, ()>;

    /// One for each conversation that is kept, as far as the store answers.
    fn conversations(&self) -> BoxFuture<'_, Vec<Summary>>;

    fn status(&self) -> StoreStatus;
}

impl Turn {
    /// Roughly the memory that it takes, without its head and its preamble.
    fn size(&self) -> usize {
        let record = self.layout.as_ref().map_or(0, |layout| layout.size());
        size_of::<Self>() + self.sent.size() + size_of_val(&*self.stored_overlay) + record
    }

    fn preamble_key(&self) -> Key {
        let content = serde_json::to_vec(&self.sent.preamble).expect("its keys are strings");
        Key(0).child("preamble", &content)
    }

    fn summary(&self) -> Summary {
        Summary { conversation: self.conversation.clone(), plugins: self.plugins.clone() }
    }
}

impl Bounds {
    fn idle_millis(&self) -> u64 {
        self.idle.as_millis().try_into().unwrap_or(u64::MAX)
    }
}

/// It blocks until the store has answered.
#[cfg_attr(not(any(feature = "sqlite", feature = "redis")), expect(unused_variables))]
pub(super) fn open(
    state: Option<&State>,
    bounds: Bounds,
    registry: &mut Registry,
) -> Result<Box<dyn Store>> {
    let clock: Clock =
        Arc::new(|| SystemTime::UNIX_EPOCH.elapsed().map_or(0, |it| it.as_millis() as u64));
    match state {
        None => Ok(Box::new(memory::MemoryStore::new(bounds, clock))),
        Some(State::File(file)) if file.written.is_empty() => {
            Err(unusable("the state file", "its name is empty"))
        }
        #[cfg(feature = "sqlite")]
        Some(State::File(file)) => external::open_file(&file.path, bounds, clock, registry)
            .map_err(|failure| {
                unusable(&format!("the state file {}", file.path.display()), failure)
            }),
        #[cfg(not(feature = "sqlite"))]
        Some(State::File(_)) => Err(left_out("a state file", "sqlite")),
        Some(State::Server(url))
            if !url.starts_with("redis://") && !url.starts_with("rediss://") =>
        {
            Err(unusable("the state server", format!("its URL is not {URL_FORM}"))
                .with_hint("correct the URL; for a file with a colon in its name, start with `./`"))
        }
        #[cfg(feature = "redis")]
        Some(State::Server(url)) => external::open_server(url, bounds, clock, registry)
            .map_err(|failure| unusable("the state server", failure)),
        #[cfg(not(feature = "redis"))]
        Some(State::Server(_)) => Err(left_out("a state server", "redis")),
    }
}

fn unusable(store: &str, reason: impl std::fmt::Display) -> Error {
    Error::new(Code::STATE_UNUSABLE, format!("{store} cannot be used: {reason}"))
}

#[cfg(not(all(feature = "sqlite", feature = "redis")))]
fn left_out(store: &str, feature: &str) -> Error {
    unusable(store, format!("this build lacks the `{feature}` feature"))
        .with_hint(format!("install prompt-host with `--features {feature}`"))
}
