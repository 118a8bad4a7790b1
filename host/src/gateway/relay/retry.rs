//! The one retry after a reply that only announces work.

use bytes::Bytes;

use crate::gateway::budget::Budget;
use crate::gateway::narration::is_narration;
use crate::gateway::stats::RetryOutcome;
use crate::wire::api::reply::{Ending, Reply};
use crate::wire::api::{Api, Role};
use crate::wire::body::Body;
use crate::wire::document::Document;

const NUDGE: &str = "You announced the work, but called no tool, so nothing has happened. \
    Make the tool call now. If something stops you, say what it is.";

pub(super) struct Retry {
    /// The user's latest message.
    asked: String,
    pub body: Bytes,
}

impl Retry {
    /// `None` unless `first`, the reply to `sent`, only announces work, and there is room for a copy.
    pub fn after(
        first: &Reply,
        api: Api,
        asked: String,
        sent: &[u8],
        budget: &Budget,
    ) -> Option<Self> {
        if !narrates(&asked, first) {
            return None;
        }
        let room = budget.charge(sent.len() + Document::max_index_bytes(sent)).ok()?;
        let document = Document::from_bytes(sent).ok()?;
        let mut splices = document.splices();
        let mut added = first.as_history();
        added.push(api.message(Role::User, NUDGE));
        Body::new(api, document.root()).ok()?.insert_messages(&mut splices, None, added);
        Some(Self { asked, body: room.attach(splices.apply()).ok()? })
    }

    /// `second` is whole.
    pub fn judge(&self, second: &Reply) -> RetryOutcome {
        if second.ending != Ending::Finished || (!second.acts && second.text.trim().is_empty()) {
            RetryOutcome::Failed
        } else if narrates(&self.asked, second) {
            RetryOutcome::Stalled
        } else {
            RetryOutcome::Replaced
        }
    }
}

pub(super) fn may_become_narration(reply: &Reply) -> bool {
    !reply.acts && reply.ending != Ending::Stopped && !reply.is_long()
}

fn narrates(asked: &str, reply: &Reply) -> bool {
    reply.ending == Ending::Finished
        && may_become_narration(reply)
        && is_narration(asked, &reply.text)
}
