//! Append-only: lays a request's system text out so that the request extends the one before it.
//!
//! Every line that goes upstream is a line of this request's own, and every one of its lines goes.
//! A [`Layout`] holds only digests of lines, and where each group of them stands. It is filled from
//! the request, so a wrong one can only move the request's own lines.

mod blocks;
mod merged;
mod plan;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::base::words::words;
use crate::wire::body::Insertion;
use crate::wire::digest::Digest;
use blocks::Entry;
pub(super) use merged::Merged;
pub(super) use plan::lay_out;

words! {
    /// What append-only did with a request, as `X-Prompt-Host-Cache` says.
    pub(crate) enum CacheOutcome {
        /// It opens a conversation.
        New = "new",
        /// It went out with the head and the earlier updates.
        Extended = "extended",
        /// It went out with the head, and with a new update or without an earlier one.
        Updated = "updated",
        /// It has a new head.
        Rebased = "rebased",
    }
}

words! {
    /// Why a conversation got a new head.
    pub(crate) enum RebaseReason {
        /// A line of the head was removed, changed or moved.
        LineRemoved = "line-removed",
        /// The text changed for the first time, and the model had to be told of updates.
        Announced = "announced",
        UpdateTooLarge = "update-too-large",
        UpdatesTooLarge = "updates-too-large",
        UnpairedDelimiter = "unpaired-delimiter",
        /// The system text holds our tag, or a user or a tool knows its suffix.
        TagInText = "tag-in-text",
        /// The provider may drop or keep old messages unseen.
        HistoryUnseen = "history-unseen",
        UpdatesIgnored = "updates-ignored",
        NoPlace = "no-place",
        NoBreakpoint = "no-breakpoint",
        NoRecord = "no-record",
        StoreFailed = "store-failed",
    }
}

/// How a request's system text was laid out. It holds no text, and it is a stored format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Layout {
    /// What the tag of its updates ends with.
    suffix: u64,
    is_announced: bool,
    /// Whether the head was the request's text, byte for byte.
    is_whole: bool,
    /// Whether the request went whole to a model that ignores updates, and left the layout as it was.
    is_suspended: bool,
    head: Vec<Entry>,
    updates: Vec<Update>,
    blocks: Vec<SeenBlock>,
    /// A digest for each stretch of the text, to find about where the next one differs.
    stretches: Vec<u32>,
    /// Lengths of the client's history, the whole first, each with the hash chain of those messages.
    history: Vec<(usize, Digest)>,
    /// Which message was the user's last.
    user_turn: Option<usize>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Update {
    /// How many messages the history had. The model's facts say where that puts it.
    after: usize,
    /// The hash chain of those messages.
    anchor: Digest,
    lines: Vec<Entry>,
    /// Whether it holds blocks that keep changing.
    will_change: bool,
}

/// A block's key, the digest of its lines, and how it has behaved.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct SeenBlock(u32, u32, Habit);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Habit {
    Still,
    /// It changed on the latest turn.
    Changed,
    /// It keeps changing, so no new head has it.
    Restless,
}

impl Layout {
    /// Roughly the memory that it takes.
    pub fn size(&self) -> usize {
        let updates = self.updates.iter().map(|it| size_of_val(it) + size_of_val(&*it.lines));
        let lists =
            size_of_val(&*self.head) + size_of_val(&*self.blocks) + size_of_val(&*self.history);
        size_of::<Self>() + lists + size_of_val(&*self.stretches) + updates.sum::<usize>()
    }
}

/// What is known of the layouts before a request.
#[derive(Clone, Copy)]
pub(crate) enum Earlier<'a> {
    /// That of the turn which it follows.
    Turn(&'a Layout),
    /// It follows no known turn.
    None {
        /// That of a recent conversation whose text differs at most in its clock.
        alike: Option<&'a Layout>,
        /// `None` if it opens a conversation.
        reason: Option<RebaseReason>,
    },
}

/// What append-only did with a request.
#[derive(Clone)]
pub(crate) struct Appended {
    pub layout: Arc<Layout>,
    pub outcome: CacheOutcome,
    pub rebase: Option<RebaseReason>,
}

/// A layout, filled.
pub(super) struct Laid<'d> {
    pub appended: Appended,
    /// The text of each segment of the merged text that stays in the system message.
    pub head: Vec<(usize, String)>,
    pub insertions: Vec<Insertion<'d>>,
    /// Whether the model's earlier turns may have followed another prefix than they do now.
    pub changes_prefix: bool,
    /// Whether the client may yet go on from a reply that this very history had under another text.
    pub has_other_replies: bool,
}

impl Laid<'_> {
    /// Whether the system text goes just as it was merged.
    pub fn is_as_merged(&self) -> bool {
        let Layout { is_whole, is_announced, .. } = *self.appended.layout;
        is_whole && !is_announced && self.insertions.is_empty()
    }
}
