//! Which conversation a request belongs to, and which earlier turn it follows.

mod ancestry;
mod clues;
mod history;
mod position;
mod proof;
mod store;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use prometheus_client::registry::Registry;

pub(crate) use super::key::Key;
use super::options::GatewayOptions;
use super::status::StoreStatus;
use crate::base::diagnostic::Result;
use crate::engine::host::Host;
use crate::engine::live::{Lease, LiveHost};
use ancestry::{Ancestry, Candidates};
pub(crate) use clues::{Answered, Clues};
use history::Lookups;
pub(crate) use position::Position;
pub(crate) use proof::Provenance;
use proof::{Evidence, claim_key};
pub(crate) use store::Turn;
#[cfg(all(any(test, fuzzing), any(feature = "sqlite", feature = "redis")))]
pub(crate) use store::fuzz_stored_entry;
use store::{Bounds, Conversation, Store};

const STORE_BYTES: usize = 128 << 20;
const MIN_IDLE: Duration = Duration::from_secs(24 * 60 * 60);

pub(crate) struct Conversations {
    live: LiveHost,
    store: Box<dyn Store>,
    /// How long a lease holds.
    lifetime: Duration,
    is_single_user: bool,
}

impl Conversations {
    pub fn open(live: LiveHost, options: &GatewayOptions, registry: &mut Registry) -> Result<Self> {
        let lifetime = Duration::from_secs(options.conversation_lifetime);
        let bounds = Bounds {
            conversations: options.max_conversations as usize,
            bytes: STORE_BYTES,
            bytes_per_credential: STORE_BYTES / 2,
            idle: lifetime.max(MIN_IDLE),
        };
        let external = (!options.state.is_memory()).then_some(&options.state);
        let store = store::open(external, bounds, registry)?;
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
