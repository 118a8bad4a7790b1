//! Whether a request is shown to be the conversation that it resembles. Only then may it be sent
//! with that conversation's earlier text: two users of one application share a key, may both open
//! with "hi", and may share a transcript.

use std::sync::Arc;

use super::ancestry::Ancestry;
use super::history::{History, is_counter};
use super::key::Key;
use super::store::{Found, Turn};

/// A shorter id could be guessed, or be another user's by chance.
pub(super) const MIN_PROOF_CHARS: usize = 16;

pub(crate) enum Provenance {
    /// It has no turn of the model's.
    Opening,
    Unproven,
    /// Its session is known to be its own, but the turn before it is not kept.
    Unrecorded,
    StoreFailed,
    /// It goes on from this turn, or branches off from the line that has it.
    Proven(Arc<Turn>),
}

/// What a request can be proved by.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Evidence {
    /// Any turn that it is found to follow is its own: it has a long session id, or there is one user.
    Ancestry,
    /// A recognised agent sends back the ids of its tool calls.
    NewestCall,
    Nothing,
}

/// What a line is filed under while `call_id` is its newest. `None` for an id that proves nothing.
pub(super) fn proof_key(base: Key, call_id: &str) -> Option<Key> {
    (call_id.len() >= MIN_PROOF_CHARS && !is_counter(call_id)).then(|| claim_key(base, call_id))
}

/// The same for an id that came back, of which a client may have kept only the letters and digits.
pub(super) fn claim_key(base: Key, call_id: &str) -> Key {
    base.with_upstream_id(call_id).with("newest", &[])
}

impl Evidence {
    /// `claim` is the key of the history's last tool call, and where it led. If that is the proof,
    /// it also decides the ancestry.
    pub fn weigh(
        self,
        history: &History,
        claim: Option<(Key, &Found)>,
        ancestry: &mut Option<Ancestry>,
    ) -> Provenance {
        match (self, claim) {
            _ if !history.has_answers() => return Provenance::Opening,
            (Self::Ancestry, _) => {}
            (Self::NewestCall, Some((key, found)))
                if !found.is_shared && found.newest.newest_call == Some(key) =>
            {
                let line = found.newest.line;
                let own = ancestry.take().filter(|it| it.relative.line == line);
                let own = own.unwrap_or_else(|| Ancestry::edit_of(&found.newest));
                *ancestry = Some(Ancestry { line: Some(line), ..own });
            }
            _ => return Provenance::Unproven,
        }
        match ancestry.as_ref().map(|it| &it.relative) {
            // The turns between went out with another text, or through no gateway.
            Some(turn) if history.skips_turns_after(turn.filed.history) => Provenance::Unrecorded,
            Some(turn) => Provenance::Proven(Arc::clone(turn)),
            None => Provenance::Unrecorded,
        }
    }
}
