//! Which conversation a request belongs to, and which earlier turn it follows.

mod history;
mod key;
mod memory;
mod store;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use crate::engine::config::clients::ClientProfile;
use crate::engine::host::Host;
use crate::engine::live::{Lease, LiveHost};
use crate::wire::api::StoredHistory;
use crate::wire::body::Body;
use crate::wire::cache::digests::{Digest, PrefixDigests};
use crate::wire::reply::{Reply, Usage};
use history::History;
pub(crate) use key::Key;
use memory::{Bounds, MemoryStore};
pub(crate) use store::Turn;
use store::{Conversation, Found, Store};

const CONVERSATION_HEADER: &str = "x-prompt-host-conversation";
const STORE_BYTES: usize = 128 << 20;
const MIN_IDLE: Duration = Duration::from_secs(24 * 60 * 60);

pub(crate) struct Conversations {
    live: LiveHost,
    store: Box<dyn Store>,
    /// How long a lease holds.
    lifetime: Duration,
}

/// What a request shows of its conversation.
pub(crate) struct Clues {
    scope: Key,
    session: Option<Key>,
    /// For a history that the provider keeps: the key of the reply that the request follows.
    follows: Option<Key>,
    /// Whether that is the name of the provider's conversation, which every request repeats.
    is_named: bool,
    history: History,
}

/// A request's place among the conversations.
pub(crate) struct Position {
    conversation: Conversation,
    pub line: Key,
    /// The turn whose cache it can use.
    pub previous: Option<Arc<Turn>>,
    clues: Clues,
}

impl Clues {
    /// `system` is the digest of the caller's stable system text. `None` for a history that is too
    /// long to follow.
    pub fn of(
        scope: Key,
        headers: &axum::http::HeaderMap,
        client: &ClientProfile,
        body: &Body<'_>,
        system: Digest,
    ) -> Option<Self> {
        let names =
            [CONVERSATION_HEADER].into_iter().chain(client.session_headers.iter().map(|it| &**it));
        let named = names.filter_map(|name| headers.get(name)).find(|value| !value.is_empty());
        let mut session = named.map(|value| scope.with("session", value.as_bytes()));
        let stored = body.stored_history();
        if let Some(StoredHistory::Named(id)) = &stored {
            session = session.or(Some(scope.with("conversation", id.as_bytes())));
        }
        let base = session.unwrap_or(scope);
        let follows = stored.as_ref().map(|stored| match stored {
            StoredHistory::AfterReply(id) | StoredHistory::Named(id) => base.with_upstream_id(id),
        });
        let messages = match stored {
            Some(_) => Vec::new(),
            None => History::messages_of(body, client.moving_message.as_deref())?,
        };
        let history = History::new(base, session.is_some(), system, &messages);
        let is_named = matches!(stored, Some(StoredHistory::Named(_)));
        Some(Self { scope, session, follows, is_named, history })
    }
}

impl Conversations {
    pub fn new(live: LiveHost, max_conversations: usize, lifetime: Duration) -> Self {
        let bounds = Bounds {
            conversations: max_conversations,
            bytes: STORE_BYTES,
            bytes_per_credential: STORE_BYTES / 2,
            idle: lifetime.max(MIN_IDLE),
        };
        Self { live, store: Box::new(MemoryStore::new(bounds)), lifetime }
    }

    /// A request's place, and a host with the plugins that its conversation began with.
    pub async fn identify(&self, clues: Clues) -> (Position, Arc<Host>) {
        let history = &clues.history;
        let ids: Vec<Key> = clues.follows.iter().chain(history.id_keys()).copied().collect();
        let groups =
            [ids, history.prefix_keys(), history.answer_keys(), Vec::from_iter(clues.session)];
        let mut answers = self.store.find(&groups.concat()).await.into_iter();
        let [by_id, by_prefix, by_answer, by_session] =
            groups.map(|keys| answers.by_ref().take(keys.len()).flatten().collect::<Vec<_>>());

        let (previous, is_fork) = match clues.follows {
            Some(_) => by_id.first().map(Found::as_parent),
            None => previous_turn(&clues, &by_id, &by_prefix, &by_answer),
        }
        .unzip();
        let known = previous.as_ref().or(by_session.first().map(|found| &found.newest));
        let mut conversation = known.map_or_else(
            || self.start(clues.session.unwrap_or_else(Key::unique), clues.scope),
            |turn| turn.conversation.clone(),
        );
        if self.has_lapsed(&conversation) {
            conversation = self.start(conversation.id, conversation.scope);
        }
        let (host, lease) = self.live.host_for(&conversation.lease);
        let line = previous.as_ref().filter(|_| is_fork == Some(false)).map(|turn| turn.line);
        let conversation = Conversation { lease, ..conversation };
        (Position { conversation, line: line.unwrap_or_else(Key::unique), previous, clues }, host)
    }

    fn start(&self, id: Key, scope: Key) -> Conversation {
        Conversation { id, scope, lease: self.live.lease(), leased_at: SystemTime::now() }
    }

    fn has_lapsed(&self, conversation: &Conversation) -> bool {
        conversation.leased_at.elapsed().unwrap_or_default() >= self.lifetime
    }

    /// Keeps a request that the upstream took. `reply` is `None` if that was not read to its end.
    pub async fn record(&self, position: &Position, turn: Arc<Turn>, reply: Option<&Reply>) {
        let clues = &position.clues;
        let mut keys = clues.history.keys_to_file(reply);
        keys.extend(clues.session);
        keys.extend(clues.follows.filter(|_| clues.is_named));
        self.store.insert(turn, keys).await;
    }

    /// How many conversations are kept, and how many of them hold each `name@version`.
    pub async fn census(&self) -> (usize, BTreeMap<String, usize>) {
        let conversations = self.store.conversations().await;
        let mut leases: HashMap<&Lease, usize> = HashMap::new();
        for conversation in conversations.iter().filter(|it| !self.has_lapsed(it)) {
            *leases.entry(&conversation.lease).or_default() += 1;
        }
        let mut held = BTreeMap::new();
        for (lease, count) in leases {
            for plugin in self.live.host_for(lease).1.plugins() {
                *held.entry(plugin).or_default() += count;
            }
        }
        (conversations.len(), held)
    }
}

impl Position {
    pub fn conversation(&self) -> Key {
        self.conversation.id
    }

    /// Whether the client's own stable text is not what it was in the previous turn.
    pub fn has_new_system(&self) -> bool {
        self.previous.as_ref().is_some_and(|turn| turn.system != self.clues.history.system)
    }

    /// The request in this position, as a store keeps it.
    pub fn turn(
        &self,
        sent: PrefixDigests,
        stored_overlay: Vec<Digest>,
        usage: Option<Usage>,
    ) -> Turn {
        Turn {
            id: Key::unique(),
            conversation: self.conversation.clone(),
            line: self.line,
            history: self.clues.history.whole(),
            system: self.clues.history.system,
            sent: Arc::new(sent),
            stored_overlay,
            usage,
        }
    }
}

impl Found {
    /// The turn, and whether another request has followed it already, so that this one is a fork.
    fn as_parent(&self) -> (Arc<Turn>, bool) {
        (Arc::clone(&self.turn), self.turn.id != self.newest.id)
    }
}

/// The turn that a request with a history of its own follows, and whether it forks from there.
fn previous_turn(
    clues: &Clues,
    by_id: &[Found],
    by_prefix: &[Found],
    by_answer: &[Found],
) -> Option<(Arc<Turn>, bool)> {
    let history = &clues.history;
    // Content goes first where it is exact, since some servers give every reply the same ids.
    let extended = by_id.iter().chain(by_prefix).filter(|it| history.extends(it.turn.history));
    let parents = extended.filter(|it| history.directly_follows(it.turn.history.0));
    // Of equals the last wins, and the likeliest is first.
    let rank = |it: &&Found| (it.turn.system == history.system, it.turn.history.0);
    if let Some(parent) = parents.rev().max_by_key(rank) {
        return Some(parent.as_parent());
    }
    // The history has been edited, so it goes on from the end of the line that it shares a turn with.
    let is_trimmed_from = |found: &&Found| {
        history.first_message().is_some_and(|first| found.newest.sent.has_later_message(first))
    };
    let by_answer = by_answer.iter().filter(|it| clues.session.is_some() || is_trimmed_from(it));
    let shared = by_id.iter().chain(by_prefix).chain(by_answer).next()?;
    Some((Arc::clone(&shared.newest), false))
}
