//! What a store keeps for append-only: the head, and all that we added to the history behind it.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::basis::{Basis, PluginBasis};
use super::difference::{Edit, Line};
use crate::apply::key::Key;
use crate::gateway::append::head::SystemHolder;
use crate::gateway::append::timeline::{Slot, Timeline, is_from_model};
use crate::wire::api::Role;
use crate::wire::api::commentary::HiddenItem;
use crate::wire::digest::Digest;
use crate::wire::document::{Document, Fragment, Splices};

/// The merged system text of a line's first request, or of its last rebase, without fixed blocks.
#[derive(Serialize, Deserialize)]
pub(crate) struct Head {
    key: Key,
    pub(super) holders: Vec<SystemHolder<'static>>,
    /// Those that wrote into it, by name.
    pub(super) plugins: BTreeMap<String, PluginBasis>,
}

/// What one turn sent besides its head and the client's messages.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Record {
    pub(super) basis: Basis,
    /// Of the merged text that the turn came with.
    pub(super) seen: Digest,
    /// In the history's order. A line's turns share them.
    pub(super) insertions: Vec<Arc<Insertion>>,
    /// Whether a thinking block of this line may have been signed behind another prefix.
    pub(super) may_unbind_thinking: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Insertion {
    /// How many of the client's messages come before it, and their hash chain.
    pub after: usize,
    pub anchor: Digest,
    pub content: Content,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Content {
    /// `edits` turn what the model had been told into what it has been told with `text`.
    Update {
        slot: Slot,
        text: String,
        edits: Vec<Edit>,
    },
    Unseen(Unseen),
}

/// What the model saw or said in a turn, and the client did not get.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Unseen {
    /// A reply that only announced work, and our answer to it.
    Retry {
        narration: String,
        nudge: String,
    },
    Commentary(HiddenItem),
}

impl Head {
    pub(super) fn new(
        holders: &[SystemHolder<'_>],
        plugins: BTreeMap<String, PluginBasis>,
    ) -> Self {
        let content = serde_json::to_vec(&(holders, &plugins)).expect("its keys are strings");
        let holders = holders.iter().map(SystemHolder::to_owned).collect();
        Self { key: Key(0).child("head", &content), holders, plugins }
    }

    /// The same for all heads with the same content, and for no others.
    pub fn key(&self) -> Key {
        self.key
    }

    /// Roughly the memory that it takes.
    pub fn size(&self) -> usize {
        let texts = self.holders.iter().flat_map(|holder| &holder.texts);
        size_of::<Self>()
            + texts.map(|text| size_of::<SystemHolder<'_>>() + text.len()).sum::<usize>()
            + self.plugins.values().map(PluginBasis::size).sum::<usize>()
    }

    /// Its lines as they stand after the updates among `insertions`. `None` if those are not its own.
    pub(super) fn told<'a>(&'a self, insertions: &'a [Arc<Insertion>]) -> Option<Vec<Line<'a>>> {
        let mut lines = Line::all_in(&self.holders);
        for insertion in insertions {
            if let Content::Update { edits, .. } = &insertion.content {
                Edit::apply_all(edits, &mut lines)?;
            }
        }
        Some(lines)
    }
}

impl Record {
    /// `history` is the length and the hash chain of the request that `unseen` followed.
    pub fn add(&mut self, (after, anchor): (usize, Digest), unseen: Unseen) {
        let content = Content::Unseen(unseen);
        self.insertions.push(Arc::new(Insertion { after, anchor, content }));
    }

    /// Roughly the memory that it takes.
    pub fn size(&self) -> usize {
        let each = self.insertions.iter().map(|insertion| match &insertion.content {
            Content::Update { text, edits, .. } => {
                text.len() + edits.iter().map(Edit::size).sum::<usize>()
            }
            Content::Unseen(Unseen::Retry { narration, nudge }) => narration.len() + nudge.len(),
            Content::Unseen(Unseen::Commentary(item)) => item.json.len(),
        });
        size_of::<Self>() + each.map(|bytes| size_of::<Insertion>() + bytes).sum::<usize>()
    }
}

impl Insertion {
    pub fn update_text(&self) -> Option<&str> {
        match &self.content {
            Content::Update { text, .. } => Some(text),
            Content::Unseen(_) => None,
        }
    }

    /// Whether it can stand in a history that has its anchor.
    pub fn fits(&self, timeline: &Timeline<'_, '_>) -> bool {
        match &self.content {
            Content::Update { slot, .. } => timeline.fits(self.after, *slot),
            Content::Unseen(_) => {
                self.after > 0 && timeline.from(self.after).next().is_some_and(is_from_model)
            }
        }
    }

    pub fn write<'d>(&self, timeline: &Timeline<'_, 'd>, splices: &mut Splices<'d>) {
        match &self.content {
            Content::Update { slot, text, .. } => {
                timeline.write_update(splices, self.after, *slot, text);
            }
            Content::Unseen(Unseen::Retry { narration, nudge }) => {
                let api = timeline.body.api;
                let pair = vec![
                    api.message(Role::Assistant, &**narration),
                    api.message(Role::User, &**nudge),
                ];
                timeline.insert(splices, self.after, pair);
            }
            Content::Unseen(Unseen::Commentary(item)) => item.write(self.after, timeline, splices),
        }
    }
}

impl HiddenItem {
    /// Among the items of the reply that starts at `start`.
    fn write<'d>(&self, start: usize, timeline: &Timeline<'_, 'd>, splices: &mut Splices<'d>) {
        let reply =
            timeline.from(start).take_while(|item| is_from_model(*item)).map(|item| item.json);
        let (mut shown, mut reasoning) = (self.shown_before, self.reasoning_before);
        let before = reply.clone().take_while(|item| {
            let left = if item.get("type").is("reasoning") { &mut reasoning } else { &mut shown };
            left.checked_sub(1).inspect(|fewer| *left = *fewer).is_some()
        });
        let Ok(item) = Document::parse(&self.json) else { return };
        // A provider refuses an item's id unless the reasoning that led to it has come back too.
        let mut replayed = item.splices();
        let mut reasoning = reply.clone().filter(|it| it.get("type").is("reasoning"));
        if !reasoning.any(|it| it.get("id").is_set()) {
            replayed.remove_field(item.root(), "id");
        }
        timeline.insert(splices, start + before.count(), vec![Fragment::Raw(&replayed.apply())]);
    }
}
