//! The latest turns of the latest conversations, for the page.

use super::append::{CacheOutcome, RebaseReason};
use super::conversation::Key;
use super::status::CacheBreak;
use crate::wire::reply::Usage;

/// A turn that the upstream took.
#[expect(dead_code, reason = "the page reads it next")]
pub(crate) struct TurnReport {
    /// The request's number, which its capture has too.
    pub request: u64,
    /// Seconds since 1970.
    pub time: u64,
    pub conversation: Key,
    pub line: Key,
    /// Its upstream, its client and its model.
    pub names: [String; 3],
    pub usage: Option<Usage>,
    pub cache_break: Option<CacheBreak>,
    /// `None` where append-only is off, or does not apply.
    pub outcome: Option<CacheOutcome>,
    pub rebase: Option<RebaseReason>,
    /// An estimate.
    pub saved_tokens: u64,
}

#[derive(Default)]
pub(crate) struct TurnLog {}

impl TurnLog {
    pub fn log(&self, _turn: TurnReport) {}
}
