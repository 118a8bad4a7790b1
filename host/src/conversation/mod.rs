//! Which conversation a request belongs to, and which earlier turn it follows.

mod ancestry;
pub(crate) mod bodies;
mod position;
pub(crate) mod store;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use crate::apply::history::Keys;
use crate::apply::key::Key;
use crate::apply::{Call, Found, RebaseReason};
use crate::base::diagnostic::Result;
use crate::engine::host::Host;
use crate::engine::live::{Generation, Lease};
use crate::wire::api::reply::Reply;
use ancestry::{Ancestry, Groups};
pub(crate) use position::Position;
pub(crate) use store::Turn;
use store::{Bounds, Conversation, Counts, LeaseUse, Store, StoreStatus};

const STORE_BYTES: usize = 128 << 20;
const MIN_IDLE: Duration = Duration::from_secs(24 * 60 * 60);

/// What a reply leaves for its conversation to be found by.
#[derive(Default)]
pub(crate) struct Answered {
    /// The reply's own id, then those of its tool calls.
    pub ids: Vec<String>,
    /// `None` if the reply was not read to its end.
    pub text: Option<String>,
}

impl Answered {
    pub fn by(reply: &Reply) -> Self {
        let text = Some(reply.text.clone());
        Self { ids: reply.ids.clone(), text }
    }
}

pub(crate) struct Conversations {
    store: Store,
    /// How long a lease holds.
    lifetime: Duration,
    is_append_only: bool,
    reads_replies: bool,
}

impl Conversations {
    /// For a store of so many conversations, each of which holds its lease for so many seconds.
    pub fn bounds(conversations: u32, lifetime: u64) -> Bounds {
        let lifetime = Duration::from_secs(lifetime);
        Bounds {
            conversations: conversations as usize,
            bytes: STORE_BYTES,
            bytes_per_credential: STORE_BYTES / 2,
            idle: lifetime.max(MIN_IDLE),
            lease: lifetime,
        }
    }

    pub fn new(store: Store, bounds: Bounds, is_append_only: bool) -> Self {
        Self { store, lifetime: bounds.lease, is_append_only, reads_replies: true }
    }

    /// For a caller that never sees a reply.
    pub fn without_replies(self) -> Self {
        Self { reads_replies: false, ..self }
    }

    pub fn store_status(&self) -> StoreStatus {
        self.store.status()
    }

    /// A request's place, and a host with the plugins that its conversation began with. A side call
    /// has no place, and neither has a history that is too long to have `keys`.
    pub async fn find(
        &self,
        generation: &Generation,
        keys: Option<Keys>,
        call: &Call<'_>,
    ) -> Result<(Option<Position>, Arc<Host>)> {
        let asked =
            call.request.variant.as_deref().map(|name| generation.lease_in(name)).transpose()?;
        let Some(keys) = keys else {
            return Ok((None, generation.host_for(&asked.unwrap_or_else(|| generation.lease())).0));
        };
        let (position, host) = self.locate(generation, keys, call, asked).await;
        Ok((Some(position).filter(|_| !call.request.stable.is_side_call), host))
    }

    /// What the core needs of the turn before the request at `position`.
    pub fn before<'a>(&self, position: Option<&'a Position>) -> Found<'a> {
        let previous = position.and_then(|position| position.previous.as_deref());
        let appending = position.filter(|_| self.is_append_only);
        Found {
            stored_overlay: previous.map_or(&[], |turn| &turn.stored_overlay),
            binding: previous.and_then(|turn| turn.binding),
            plugins: previous.map_or(&[], |turn| &turn.plugins),
            append_only: appending.map(|it| (&it.keys, it.earlier_layout())),
            is_trial: false,
        }
    }

    /// `asked` is a new lease on the variant that the request asks for, if it does.
    async fn locate(
        &self,
        generation: &Generation,
        keys: Keys,
        call: &Call<'_>,
        asked: Option<Lease>,
    ) -> (Position, Arc<Host>) {
        let clockless = self.is_append_only.then(|| call.clockless_key(keys.scope)).flatten();
        let opening = self.opening_key(&keys).filter(|_| keys.history.has_answers());
        let (wanted, since) = (Groups::of(&keys, clockless, opening), Instant::now());
        let answers = self.store.find(&wanted.all(), since).await;
        let has_failed = answers.is_none();
        let found = wanted.answered_by(answers.unwrap_or_default());
        let ancestry =
            if has_failed { None } else { found.ancestry(&keys.history, &self.store, since).await };
        let lost =
            if ancestry.is_some() { RebaseReason::NoRecord } else { RebaseReason::StoreFailed };

        // A first reply is what links a second turn whose system text has changed. With none on
        // record, the opening has to do.
        let opened = found.opened.first().filter(|_| !self.reads_replies);
        let ancestry = ancestry.flatten().or_else(|| opened.map(Ancestry::child_of));
        let session = found.session.first().map(|it| &it.newest);
        let known = ancestry.as_ref().map(|it| &it.relative).or(session);
        let mut conversation = known.map_or_else(
            || start(generation, keys.session.unwrap_or_else(Key::unique), keys.scope),
            |turn| turn.conversation.clone(),
        );
        let (variant, has_lapsed) = (conversation.lease.variant(), self.has_lapsed(&conversation));
        let asked = asked.filter(|asked| asked.variant() != variant);
        if let Some(lease) = asked.or_else(|| has_lapsed.then(|| lease_in(generation, variant))) {
            conversation = Conversation { lease, leased_at: SystemTime::now(), ..conversation };
        }
        let (host, lease) = generation.host_for(&conversation.lease);
        let is_continuation = ancestry.is_some();
        // An opening says too little of whose conversation it is, but a wrong layout does no harm.
        let laid_out = ancestry.as_ref().map(|it| &it.relative);
        let laid_out = laid_out.or(found.opened.first().and_then(|it| it.turn.as_ref()));
        let mut position = Position {
            conversation: Conversation { lease, scope: keys.scope, ..conversation },
            line: ancestry.as_ref().and_then(|it| it.line).unwrap_or_else(Key::unique),
            turn_id: Key::unique(),
            layout: laid_out.and_then(|turn| turn.layout.clone()),
            previous: ancestry.and_then(|it| it.previous),
            recent: found
                .recent
                .first()
                .and_then(|it| it.turn.as_ref().unwrap_or(&it.newest).layout.clone()),
            clockless,
            lost: keys.history.has_answers().then_some(lost),
            keys,
        };
        // A request for a summary or the like only borrows the history.
        if is_continuation && call.is_aside() && position.has_new_system() {
            position.branch_off();
        }
        (position, host)
    }

    fn opening_key(&self, keys: &Keys) -> Option<Key> {
        (self.is_append_only || !self.reads_replies).then(|| keys.history.opening_key()).flatten()
    }

    fn has_lapsed(&self, conversation: &Conversation) -> bool {
        conversation.leased_at.elapsed().unwrap_or_default() >= self.lifetime
    }

    /// Stores a turn that the upstream accepted.
    pub async fn insert(&self, position: &Position, turn: Turn, answered: &Answered) {
        let mut keys = position.keys.to_insert(&answered.ids, answered.text.as_deref());
        keys.extend(position.clockless.filter(|_| position.previous.is_none()));
        keys.extend(
            self.opening_key(&position.keys).filter(|_| !position.keys.history.has_answers()),
        );
        self.store.insert(Arc::new(turn), keys).await;
    }

    /// How many conversations are kept, and how many of them hold each `name@version` that
    /// applies to them.
    pub async fn count(&self, generation: &Generation) -> (usize, BTreeMap<String, usize>) {
        let Counts { conversations, leases } = self.store.count().await;
        let mut held = BTreeMap::new();
        for (LeaseUse { lease, plugins: applied }, count) in leases {
            let applies =
                |it: &String| applied.iter().any(|name| it.split('@').next() == Some(name));
            for plugin in generation.host_for(&lease).1.plugins().filter(applies) {
                *held.entry(plugin).or_default() += count;
            }
        }
        (conversations, held)
    }
}

fn start(generation: &Generation, id: Key, scope: Key) -> Conversation {
    // A session's id is the same in every replica, so they draw the same variant.
    let lease = lease_in(generation, generation.host().variant_drawn(id.0 as u32));
    Conversation { id, scope, lease, leased_at: SystemTime::now() }
}

/// A lease on the default, if the variant has gone from the configuration.
fn lease_in(generation: &Generation, variant: &str) -> Lease {
    generation.lease_in(variant).unwrap_or_else(|_| generation.lease())
}
