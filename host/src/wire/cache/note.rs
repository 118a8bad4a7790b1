//! What a comparison's verdict and token counts leave unsaid.

use super::prefix::Prefix;
use crate::base::keyword::keywords;

keywords! {
    /// A cost that the token counts do not show.
    pub(crate) enum CacheNote {
        /// The earlier request is to a Claude model, and has no breakpoint.
        NothingCached = "nothing-cached",
        /// Two renders differ in a request hint.
        HintChanged = "hint-changed",
        /// The cache breaks before a history that the provider holds.
        StoredHistoryLost = "stored-history-lost",
        /// A client took its context message out from before messages that were cached.
        ContextMoved = "context-moved",
    }
}

impl CacheNote {
    /// As people read it.
    pub fn text(self) -> &'static str {
        match self {
            Self::NothingCached => {
                "the earlier request has no `cache_control`, and Anthropic caches nothing without a breakpoint"
            }
            Self::HintChanged => {
                "a hint changed; once it is sent, that can cost the whole cache, so compare the request bodies"
            }
            Self::StoredHistoryLost => {
                "the cache of the stored history is lost too, and its tokens are not counted here"
            }
            Self::ContextMoved => {
                "the client moved its context message to the end, so the messages that followed it are billed again"
            }
        }
    }

    pub(crate) fn all(a: &Prefix<'_>, b: &Prefix<'_>, holds: bool) -> Vec<Self> {
        let has_left = |at: &usize| *at < a.messages.len() && b.moving.binary_search(at).is_err();
        let notes = [
            (Self::NothingCached, a.is_claude() && a.lacks_breakpoint()),
            (Self::HintChanged, a.api.is_none() && a.settings != b.settings),
            (Self::StoredHistoryLost, b.is_stored && !holds),
            (Self::ContextMoved, holds && a.moving.iter().any(has_left)),
        ];
        notes.into_iter().filter_map(|(note, applies)| applies.then_some(note)).collect()
    }
}
