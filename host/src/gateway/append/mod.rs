//! Append-only conversations: where a client's history extends its last, so does the request that
//! the upstream gets.
//!
//! A conversation's first system text is its head, and goes out with every turn. What changes later
//! is told in an update at the end of the history, which later requests repeat at the same place.

mod basis;
mod difference;
#[cfg(all(any(test, fuzzing), any(feature = "sqlite", feature = "redis")))]
mod fuzz;
mod head;
mod lineage;
mod plan;
mod record;
mod timeline;

use crate::base::words::words;
#[cfg(any(test, fuzzing))]
pub(crate) use difference::fuzz::fuzz_updates;
#[cfg(all(any(test, fuzzing), any(feature = "sqlite", feature = "redis")))]
pub(crate) use fuzz::fuzz_record;
pub(crate) use lineage::{Lineage, Origin, Source};
pub(crate) use plan::{Appended, Appender};
pub(crate) use record::{Head, Record, Unseen};

words! {
    /// What append-only did with a request, as `X-Prompt-Host-Cache` says.
    pub(crate) enum CacheOutcome {
        /// It opens a conversation, so its text is the head.
        New = "new",
        /// It went out with the head and the earlier updates.
        Extended = "extended",
        /// The same, and with a new update.
        Updated = "updated",
        /// Its own text became the head.
        Rebased = "rebased",
        /// Nothing shows whose conversation it is, so it went out with its own text.
        Unproven = "unproven",
    }
}

words! {
    /// Why a conversation got a new head.
    pub(crate) enum RebaseReason {
        ModelChanged = "model-changed",
        ToolsChanged = "tools-changed",
        FirstMessageChanged = "first-message-changed",
        /// A plugin of the head was rolled back, removed or disabled, or its lease ran out.
        LeaseEnded = "lease-ended",
        /// A plugin's table, the required plugins or the trusted keys changed.
        ConfigurationChanged = "configuration-changed",
        /// The client added or removed a system message.
        SystemMessagesChanged = "system-messages-changed",
        /// Text was taken back, and an update could not say so clearly or with authority.
        Withdrawal = "withdrawal",
        UpdateTooLarge = "update-too-large",
        UpdatesTooLarge = "updates-too-large",
        NoPlace = "no-place",
        NoRecord = "no-record",
        StoreFailed = "store-failed",
    }
}
