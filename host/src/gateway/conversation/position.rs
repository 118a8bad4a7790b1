//! Where a request stands among the conversations, once it has been identified.

use std::sync::Arc;

use super::proof::{Evidence, Provenance};
use super::store::{Conversation, Filed, Turn};
use crate::apply::history::{History, Keys};
use crate::apply::key::Key;
use crate::gateway::append::{Lineage, Origin, RebaseReason, Source};
use crate::wire::api::reply::Usage;
use crate::wire::cache::digests::PrefixDigests;
use crate::wire::digest::Digest;

/// A request's place among the conversations.
pub(crate) struct Position {
    pub(super) conversation: Conversation,
    pub line: Key,
    /// The id of the turn which the request becomes.
    pub turn_id: Key,
    /// The turn whose cache it can use.
    pub previous: Option<Arc<Turn>>,
    pub(super) provenance: Provenance,
    pub(super) evidence: Evidence,
    pub(super) keys: Keys,
}

impl Position {
    pub fn conversation(&self) -> Key {
        self.conversation.id
    }

    pub fn history(&self) -> &History {
        &self.keys.history
    }

    /// Whether the request holds all of its history, and the provider keeps none.
    pub fn holds_history(&self) -> bool {
        !self.keys.is_stored
    }

    /// Whether it has been proved, or its conversation's later turns are sure to be.
    pub fn is_provable(&self) -> bool {
        self.evidence == Evidence::Ancestry || self.is_proven()
    }

    pub fn is_proven(&self) -> bool {
        matches!(self.provenance, Provenance::Proven(_))
    }

    pub fn lineage(&self) -> Lineage<'_> {
        let history = &self.keys.history;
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
        self.previous.as_ref().is_some_and(|turn| turn.filed.system != self.keys.history.system)
    }

    /// For a request that only borrows a line's history, and leaves its cache as it is.
    pub(super) fn branch_off(&mut self) {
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
            filed: Filed { history: self.keys.history.whole(), system: self.keys.history.system },
            plugins,
            sent: Arc::new(sent),
            stored_overlay,
            binding: None,
            usage,
            newest_call: None,
            head: None,
            record: None,
        }
    }
}
