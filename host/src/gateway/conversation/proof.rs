//! Whether a request is shown to be the conversation that it resembles. Only then may it be sent
//! with that conversation's earlier text: two users of one application share a key, may both open
//! with "hi", and may share a transcript.

use std::sync::Arc;

use super::ancestry::{Ancestry, Candidates};
use super::store::{Found, Turn};
use crate::apply::history::{History, Keys, is_counter};
use crate::apply::key::Key;
use crate::engine::config::clients::ClientProfile;

/// A shorter id could be guessed, or be another user's by chance.
const MIN_PROOF_CHARS: usize = 16;

pub(super) enum Provenance {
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

/// What a line is filed under while `call_id` is its newest tool call. A client may send back only
/// the id's letters and digits.
pub(super) fn claim_key(base: Key, call_id: &str) -> Key {
    base.with_upstream_id(call_id).child("newest", &[])
}

impl Evidence {
    pub fn of(keys: &Keys, client: &ClientProfile, is_single_user: bool) -> Self {
        if is_single_user || keys.session_id_bytes >= MIN_PROOF_CHARS {
            Self::Ancestry
        } else if client.is_recognised() {
            Self::NewestCall
        } else {
            Self::Nothing
        }
    }

    /// `claim` is the key of the history's last tool call, and where it led. Gives the ancestry too,
    /// since a line with text of its own is continued only by a request that proves it.
    pub fn weigh(
        self,
        history: &History,
        candidates: &Candidates,
        claim: Option<(Key, &Found)>,
    ) -> (Provenance, Option<Ancestry>) {
        let ancestry = candidates.ancestry(history);
        // A transcript that was shared some turns ago has the call too, but not the line's end.
        let claimed = claim.filter(|(key, found)| {
            !found.is_shared
                && found.newest.newest_call == Some(*key)
                && candidates.reaches(history, &found.newest)
        });
        match (self, claimed) {
            _ if !history.has_answers() => (Provenance::Opening, ancestry),
            (Self::Ancestry, _) => (Provenance::after(history, ancestry.as_ref()), ancestry),
            (Self::NewestCall, Some((_, found))) => {
                let ancestry = Some(Ancestry::after(&found.newest));
                (Provenance::after(history, ancestry.as_ref()), ancestry)
            }
            _ => {
                let branch = |it: Ancestry| Ancestry {
                    line: it.line.filter(|_| it.relative.head.is_none()),
                    ..it
                };
                (Provenance::Unproven, ancestry.map(branch))
            }
        }
    }

    /// Gives `turn` what the next request of its line must show, and takes its text if none could.
    pub fn seal(
        self,
        turn: &mut Turn,
        base: Key,
        provenance: &Provenance,
        last_call: Option<&str>,
    ) {
        turn.newest_call = match (self, last_call, provenance) {
            (Self::NewestCall, Some(id), _) => {
                (id.len() >= MIN_PROOF_CHARS && !is_counter(id)).then(|| claim_key(base, id))
            }
            (Self::NewestCall, None, Provenance::Proven(source)) => source.newest_call,
            _ => None,
        };
        if self != Self::Ancestry && turn.newest_call.is_none() {
            (turn.head, turn.record) = (None, None);
        }
    }
}

impl Provenance {
    /// For a request whose `ancestry` is known to be its own.
    fn after(history: &History, ancestry: Option<&Ancestry>) -> Self {
        match ancestry.map(|it| &it.relative) {
            // The turns between went out with another text, or through no gateway.
            Some(turn) if history.skips_turns_after(turn.filed.history) => Provenance::Unrecorded,
            Some(turn) => Provenance::Proven(Arc::clone(turn)),
            None => Provenance::Unrecorded,
        }
    }
}
