//! Where a request stands among the conversations, once it has been identified.
//!
//! A line is a branch of a conversation: a run of requests in which each extends the last.

use std::sync::Arc;

use super::store::{Conversation, Filed, Turn};
use crate::apply::history::Keys;
use crate::apply::key::Key;
use crate::apply::{Earlier, Layout, RebaseReason};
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
    /// That turn's layout, or that of its line's newest turn if it is no longer kept. The updates
    /// before a fork still stand in it.
    pub(super) layout: Option<Arc<Layout>>,
    /// The layout of a recent conversation whose text differs at most in its clock, and its key.
    pub(super) recent: Option<Arc<Layout>>,
    pub(super) clockless: Option<Key>,
    /// Why there would be no previous layout. `None` if the request opens a conversation.
    pub lost: Option<RebaseReason>,
    pub keys: Keys,
}

impl Position {
    pub fn conversation(&self) -> Key {
        self.conversation.id
    }

    pub fn earlier_layout(&self) -> Earlier<'_> {
        match self.layout.as_deref() {
            Some(layout) => Earlier::Turn(layout),
            None => Earlier::None { alike: self.recent.as_deref(), reason: self.lost },
        }
    }

    /// Whether the client's own stable text is not what it was in the previous turn.
    pub fn has_new_system(&self) -> bool {
        self.previous.as_ref().is_some_and(|turn| turn.filed.system != self.keys.history.system)
    }

    /// For a request that only borrows a line's history, and leaves its cache as it is.
    pub(super) fn branch_off(&mut self) {
        (self.line, self.previous, self.layout, self.lost) = (Key::unique(), None, None, None);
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
            left: None,
            layout: None,
        }
    }
}
