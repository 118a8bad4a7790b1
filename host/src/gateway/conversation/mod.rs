//! Which conversation a request belongs to, and which earlier turn it follows.

mod ancestry;
mod history;
mod proof;
mod store;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use prometheus_client::registry::Registry;

use super::append::{Lineage, Origin, RebaseReason, Source};
pub(crate) use super::key::Key;
use super::options::GatewayOptions;
use super::status::StoreStatus;
use crate::base::diagnostic::Result;
use crate::engine::config::clients::ClientProfile;
use crate::engine::host::Host;
use crate::engine::live::{Lease, LiveHost};
use crate::wire::api::StoredHistory;
use crate::wire::body::Body;
use crate::wire::cache::digests::{Digest, PrefixDigests};
use crate::wire::reply::{Reply, Usage};
use ancestry::{Ancestry, Candidates};
use history::{History, Lookups};
pub(crate) use proof::Provenance;
use proof::{Evidence, MIN_PROOF_CHARS, claim_key};
pub(crate) use store::Turn;
use store::{Bounds, Conversation, Filed, Store};

const CONVERSATION_HEADER: &str = "x-prompt-host-conversation";
const STORE_BYTES: usize = 128 << 20;
const MIN_IDLE: Duration = Duration::from_secs(24 * 60 * 60);

pub(crate) struct Conversations {
    live: LiveHost,
    store: Box<dyn Store>,
    /// How long a lease holds.
    lifetime: Duration,
    is_single_user: bool,
}

/// What a request shows of its conversation.
pub(crate) struct Clues {
    scope: Key,
    session: Option<Key>,
    /// For a history that the provider keeps: the keys of what the request follows.
    follows: Vec<Key>,
    /// Whether that is the name of the provider's conversation, which every request repeats.
    is_named: bool,
    /// Whether the provider can keep its history.
    may_be_stored: bool,
    /// Whether the provider keeps these messages for later turns.
    is_stored: bool,
    evidence: Evidence,
    history: History,
}

/// What a reply leaves for its conversation to be found by.
#[derive(Default)]
pub(crate) struct Answered {
    /// Its own first.
    pub ids: Vec<String>,
    pub last_call: Option<String>,
    /// `None` if it was not read to its end.
    pub text: Option<String>,
}

impl Answered {
    pub fn by(reply: &Reply) -> Self {
        let text = Some(reply.text.clone());
        Self { ids: reply.ids.clone(), last_call: reply.last_call.clone(), text }
    }
}

/// A request's place among the conversations.
pub(crate) struct Position {
    conversation: Conversation,
    pub line: Key,
    /// That of the turn which the request becomes.
    pub turn_id: Key,
    /// The turn whose cache it can use.
    pub previous: Option<Arc<Turn>>,
    /// Whether it shares a turn with a line that was known.
    pub is_continuation: bool,
    pub provenance: Provenance,
    clues: Clues,
}

impl Clues {
    /// `system` is the caller's stable system text. `None` for a history that is too
    /// long to follow.
    pub fn of(
        scope: Key,
        headers: &axum::http::HeaderMap,
        client: &ClientProfile,
        body: &Body<'_>,
        system: &str,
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
        // The reply that it follows may have been given outside this session.
        let follows = match &stored {
            Some(StoredHistory::AfterReply(id)) => {
                vec![base.with_upstream_id(id), scope.with_upstream_id(id)]
            }
            Some(StoredHistory::Named(id)) => vec![base.with_upstream_id(id)],
            None => Vec::new(),
        };
        let messages = match stored {
            Some(_) => Vec::new(),
            None => History::messages_of(body)?,
        };
        let history = History::new(base, session.is_some(), system, &messages);
        let is_named = matches!(stored, Some(StoredHistory::Named(_)));
        let may_be_stored = body.api().layout().system.is_some();
        let is_stored = body.api().requests().keeps_messages(body.root());
        let evidence = match named {
            Some(session) if session.len() >= MIN_PROOF_CHARS => Evidence::Ancestry,
            _ if client.is_recognised() => Evidence::NewestCall,
            _ => Evidence::Nothing,
        };
        Some(Self {
            scope,
            session,
            follows,
            is_named,
            may_be_stored,
            is_stored,
            evidence,
            history,
        })
    }
}

impl Conversations {
    pub fn open(live: LiveHost, options: &GatewayOptions, registry: &mut Registry) -> Result<Self> {
        let lifetime = options.conversation_lifetime;
        let bounds = Bounds {
            conversations: options.max_conversations,
            bytes: STORE_BYTES,
            bytes_per_credential: STORE_BYTES / 2,
            idle: lifetime.max(MIN_IDLE),
        };
        let store = store::open(options.state.as_ref(), bounds, registry)?;
        Ok(Self { live, store, lifetime, is_single_user: options.single_user })
    }

    pub fn store_status(&self) -> StoreStatus {
        self.store.status()
    }

    /// A request's place, and a host with the plugins that its conversation began with.
    /// `asked` is a new lease on the variant that the request asks for, if it does.
    pub async fn identify(&self, mut clues: Clues, asked: Option<Lease>) -> (Position, Arc<Host>) {
        if self.is_single_user {
            clues.evidence = Evidence::Ancestry;
        }
        let last_call = clues.history.last_call.as_ref();
        let claim = last_call.map(|id| claim_key(clues.history.base, id));
        let Lookups { ids, counters, prefixes, alike, replies, pairs } = clues.history.lookups();
        let (follows, session) = (clues.follows.clone(), Vec::from_iter(clues.session));
        let groups = [
            follows,
            ids,
            counters,
            prefixes,
            alike,
            replies,
            pairs,
            session,
            Vec::from_iter(claim),
        ];
        let answers = self.store.find(&groups.concat()).await;
        let has_failed = answers.is_none();
        let mut answers = answers.into_iter().flatten();
        let [follows, ids, counters, prefixes, alike, replies, pairs, session, claimed] =
            groups.map(|keys| answers.by_ref().take(keys.len()).flatten().collect::<Vec<_>>());

        let candidates = Candidates { ids, counters, prefixes, alike, replies, pairs };
        let (mut provenance, ancestry) =
            clues.evidence.weigh(&clues.history, &candidates, claim.zip(claimed.first()));
        if has_failed && clues.history.has_answers() && clues.evidence != Evidence::Nothing {
            provenance = Provenance::StoreFailed;
        }
        let ancestry = follows.first().map(Ancestry::child_of).or(ancestry);
        let known =
            ancestry.as_ref().map(|it| &it.relative).or(session.first().map(|it| &it.newest));
        let mut conversation = known.map_or_else(
            || self.start(clues.session.unwrap_or_else(Key::unique), clues.scope),
            |turn| turn.conversation.clone(),
        );
        let (variant, has_lapsed) = (conversation.lease.variant(), self.has_lapsed(&conversation));
        let asked = asked.filter(|asked| asked.variant() != variant);
        if let Some(lease) = asked.or_else(|| has_lapsed.then(|| self.lease_in(variant))) {
            conversation = Conversation { lease, leased_at: SystemTime::now(), ..conversation };
        }
        let (host, lease) = self.live.host_for(&conversation.lease);
        let position = Position {
            conversation: Conversation { lease, ..conversation },
            line: ancestry.as_ref().and_then(|it| it.line).unwrap_or_else(Key::unique),
            turn_id: Key::unique(),
            is_continuation: ancestry.is_some(),
            previous: ancestry.and_then(|it| it.previous),
            provenance,
            clues,
        };
        (position, host)
    }

    fn start(&self, id: Key, scope: Key) -> Conversation {
        // A session's id is the same in every replica, so they draw the same variant.
        let lease = self.lease_in(self.live.current().host().variant_drawn(id.0 as u32));
        Conversation { id, scope, lease, leased_at: SystemTime::now() }
    }

    /// On the default, if the variant has gone from the configuration.
    fn lease_in(&self, variant: &str) -> Lease {
        self.live.lease_in(variant).unwrap_or_else(|_| self.live.lease())
    }

    fn has_lapsed(&self, conversation: &Conversation) -> bool {
        conversation.leased_at.elapsed().unwrap_or_default() >= self.lifetime
    }

    /// Keeps a request that the upstream took.
    pub async fn record(&self, position: &Position, mut turn: Turn, answered: &Answered) {
        let (clues, ids) = (&position.clues, &answered.ids);
        let last_call = answered.last_call.as_deref();
        clues.evidence.seal(&mut turn, clues.history.base, &position.provenance, last_call);
        let mut keys = clues.history.keys_to_file(ids, answered.text.as_deref());
        keys.extend(turn.newest_call);
        keys.extend(clues.session);
        keys.extend(clues.follows.iter().filter(|_| clues.is_named));
        let own_id = ids.first().filter(|_| clues.may_be_stored && clues.session.is_some());
        keys.extend(own_id.map(|id| clues.scope.with_upstream_id(id)));
        self.store.insert(Arc::new(turn), keys).await;
    }

    /// How many conversations are kept, and how many of them hold each `name@version` that
    /// applies to them.
    pub async fn census(&self) -> (usize, BTreeMap<String, usize>) {
        let turns = self.store.conversations().await;
        let mut alike: HashMap<(&Lease, &[String]), usize> = HashMap::new();
        for turn in turns.iter().filter(|it| !self.has_lapsed(&it.conversation)) {
            *alike.entry((&turn.conversation.lease, &turn.plugins)).or_default() += 1;
        }
        let mut held = BTreeMap::new();
        for ((lease, applied), count) in alike {
            let applies =
                |it: &String| applied.iter().any(|name| it.split('@').next() == Some(name));
            for plugin in self.live.host_for(lease).1.plugins().filter(applies) {
                *held.entry(plugin).or_default() += count;
            }
        }
        (turns.len(), held)
    }
}

impl Position {
    pub fn conversation(&self) -> Key {
        self.conversation.id
    }

    pub fn history(&self) -> &History {
        &self.clues.history
    }

    /// Whether the request holds all of its history, and the provider keeps none.
    pub fn holds_history(&self) -> bool {
        !self.clues.is_stored
    }

    /// Whether it has been proved, or its conversation's later turns are sure to be.
    pub fn is_provable(&self) -> bool {
        self.clues.evidence == Evidence::Ancestry
            || matches!(self.provenance, Provenance::Proven(_))
    }

    pub fn lineage(&self) -> Lineage<'_> {
        let history = &self.clues.history;
        let origin = match &self.provenance {
            Provenance::Opening => Origin::Opening,
            Provenance::Unproven => Origin::Unproven,
            Provenance::Unrecorded => Origin::Lost(RebaseReason::NoRecord),
            Provenance::StoreFailed => Origin::Lost(RebaseReason::StoreFailed),
            Provenance::Proven(turn) => match (&turn.head, &turn.record) {
                (Some(head), Some(record)) => Origin::Proven(Source {
                    head,
                    record,
                    is_parent: history.directly_follows(turn.filed.history),
                    is_asked_again: history.whole() == turn.filed.history,
                    has_same_lease: self.conversation.leased_at == turn.conversation.leased_at,
                }),
                _ => Origin::Lost(RebaseReason::NoRecord),
            },
        };
        Lineage { chains: &history.chains, origin }
    }

    /// Whether the client's own stable text is not what it was in the previous turn.
    pub fn has_new_system(&self) -> bool {
        self.previous.as_ref().is_some_and(|turn| turn.filed.system != self.clues.history.system)
    }

    /// For a request that only borrows a line's history, and leaves its cache as it is.
    pub fn branch_off(&mut self) {
        (self.line, self.previous, self.provenance) = (Key::unique(), None, Provenance::Opening);
    }

    /// The request in this position, as a store keeps it.
    pub fn turn(
        &self,
        sent: PrefixDigests,
        plugins: Vec<String>,
        stored_overlay: Vec<Digest>,
        usage: Option<Usage>,
    ) -> Turn {
        Turn {
            id: self.turn_id,
            conversation: self.conversation.clone(),
            line: self.line,
            filed: Filed { history: self.clues.history.whole(), system: self.clues.history.system },
            plugins,
            sent: Arc::new(sent),
            stored_overlay,
            usage,
            newest_call: None,
            head: None,
            record: None,
        }
    }
}
