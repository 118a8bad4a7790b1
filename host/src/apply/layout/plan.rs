//! Decides what stays in the head, what goes in an update, and when the text goes whole.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use memchr::memmem;
use xxhash_rust::xxh3::xxh3_64;

use super::blocks::{Blocks, Entry, Kind, Part};
use super::{
    Appended, CacheOutcome, Earlier, Habit, Laid, Layout, Merged, RebaseReason, SeenBlock, Update,
};
use crate::apply::Call;
use crate::apply::history::Keys;
use crate::base::text::PARAGRAPH;
use crate::wire::api::Purpose;
use crate::wire::body::{Insertion, Place, Slot, Timeline};
use crate::wire::digest::chain;
use crate::wire::models::ModelFacts;

const TAG: &str = "system_update";
const STRETCH_BYTES: usize = 256;
/// Past this, the lines would take many times the memory of their text.
const MAX_LINES: usize = 100_000;

/// A head and its updates.
struct Draft<'d> {
    entries: Vec<Entry>,
    head: Part,
    is_announced: bool,
    updates: Vec<(Update, Part, Place<'d>)>,
    /// How many of the updates the previous request had.
    kept: usize,
}

struct Planner<'a, 'd> {
    call: &'a Call<'d>,
    facts: &'a ModelFacts,
    keys: &'a Keys,
    merged: &'a Merged<'a>,
    text: Blocks<'a>,
    timeline: Timeline<'d>,
    /// Where a new update would go.
    place: Option<Place<'d>>,
    /// One for each block.
    habits: Vec<Habit>,
    suffix: u64,
    /// Where the text first differs from the earlier one, if it does.
    first_change: Option<usize>,
    /// How many of the first messages a change of the head would bill again.
    warm_messages: usize,
}

/// `None` for a text with too many lines.
pub(crate) fn lay_out<'d>(
    call: &Call<'d>,
    facts: &ModelFacts,
    merged: &Merged<'_>,
    keys: &Keys,
    earlier: Earlier<'_>,
) -> Option<Laid<'d>> {
    if memchr::memchr_iter(b'\n', merged.text.as_bytes()).count() > MAX_LINES {
        return None;
    }
    let (previous, compared) = match earlier {
        Earlier::Turn(layout) => (Some(layout), Some(layout)),
        Earlier::None { alike, .. } => (None, alike),
    };
    let timeline = Timeline::of(&call.body);
    let chunks = merged.text.as_bytes().chunks(STRETCH_BYTES);
    let stretches = Vec::from_iter(chunks.map(|chunk| xxh3_64(chunk) as u32));
    let user_turn = timeline.last_user(timeline.end);
    let is_barred = |layout: &Layout| bar(call, facts, merged, keys, layout.suffix).is_some();
    if let Some(layout) = previous.filter(|it| it.is_whole && it.stretches == stretches)
        && !(layout.is_announced && is_barred(layout))
    {
        return Some(as_before(layout, merged, keys, user_turn));
    }
    let text = Blocks::of(merged);
    let planner = Planner {
        call,
        facts,
        keys,
        merged,
        place: timeline.place(timeline.end, facts),
        habits: match compared {
            Some(layout) => habits(&text, layout, previous.is_some(), user_turn),
            None => vec![Habit::Still; text.blocks.len()],
        },
        suffix: previous.map_or_else(|| new_suffix(&text, keys), |layout| layout.suffix),
        first_change: compared.and_then(|layout| first_change(&text, &stretches, layout)),
        warm_messages: previous.map_or(0, |layout| warm_messages(layout, keys)),
        text,
        timeline,
    };
    let (draft, reason) = planner.decide(previous);
    let (outcome, rebase) = planner.outcome(earlier, &draft, reason);
    let before = previous.and_then(|it| it.history.first().copied());
    let is_repeat = before == Some(keys.history.whole());
    let is_next = before.is_some_and(|it| keys.history.directly_follows(it));
    let changes_prefix = outcome == CacheOutcome::Rebased
        || previous.is_some_and(|it| it.is_suspended || draft.kept < it.updates.len())
        || draft.updates[draft.kept..].iter().any(|(_, _, place)| !place.is_last)
        || !(is_next || is_repeat || draft.updates.is_empty());
    let (insertions, announced) = (planner.insertions(&draft), draft.announces());

    let mut layout = Layout {
        suffix: planner.suffix,
        is_whole: draft.updates.is_empty() && draft.head.texts == merged.texts(),
        is_suspended: false,
        is_announced: draft.is_announced,
        blocks: planner.seen_blocks(&draft.head),
        head: draft.entries,
        updates: draft.updates.into_iter().map(|it| it.0).collect(),
        stretches,
        history: keys.history.checkpoints(),
        user_turn,
    };
    // The conversation's own model may come back while its cache is warm.
    if reason == Some(RebaseReason::UpdatesIgnored)
        && let Some(own) = previous.filter(|it| it.is_announced || !it.is_whole)
    {
        let Layout { stretches, history, .. } = layout;
        layout = Layout { stretches, history, user_turn, ..own.clone() };
        (layout.is_whole, layout.is_suspended) = (false, true);
    }
    Some(Laid {
        appended: Appended { layout: Arc::new(layout), outcome, rebase },
        head: with_announcement(draft.head.texts, announced.then_some(planner.suffix)),
        insertions,
        changes_prefix,
        has_other_replies: is_repeat && outcome != CacheOutcome::Extended,
    })
}

/// For the usual turn, whose text is as it was and goes whole, so that no line of it need be read.
fn as_before<'d>(
    previous: &Layout,
    merged: &Merged<'_>,
    keys: &Keys,
    user_turn: Option<usize>,
) -> Laid<'d> {
    let mut layout = Layout { history: keys.history.checkpoints(), user_turn, ..previous.clone() };
    if user_turn != previous.user_turn {
        layout.blocks.iter_mut().for_each(|block| block.2 = Habit::Still);
    }
    let head = with_announcement(merged.texts(), layout.is_announced.then_some(layout.suffix));
    let (layout, outcome) = (Arc::new(layout), CacheOutcome::Extended);
    Laid {
        appended: Appended { layout, outcome, rebase: None },
        head,
        insertions: Vec::new(),
        changes_prefix: false,
        has_other_replies: false,
    }
}

/// Why a request can have neither an update nor an announcement.
fn bar(
    call: &Call<'_>,
    facts: &ModelFacts,
    merged: &Merged<'_>,
    keys: &Keys,
    suffix: u64,
) -> Option<RebaseReason> {
    let Call { body, purpose, .. } = call;
    let may_be_stored = body.fields.may_store() && !keys.history.has_answers();
    let mut tags = memmem::find_iter(merged.text.as_bytes(), TAG);
    if body.fields.may_drop_messages() || may_be_stored || *purpose == Purpose::Compaction {
        Some(RebaseReason::HistoryUnseen)
    } else if !facts.heeds_updates() {
        Some(RebaseReason::UpdatesIgnored)
    } else if tags.any(|at| merged.text[..at].ends_with(['<', '/']))
        || body.is_told(&format!("{suffix:012x}"))
    {
        Some(RebaseReason::TagInText)
    } else {
        None
    }
}

fn tag(suffix: u64) -> String {
    format!("{TAG}_{suffix:012x}")
}

/// `suffix` is given if updates are to be announced.
fn with_announcement(mut head: Vec<(usize, String)>, suffix: Option<u64>) -> Vec<(usize, String)> {
    if let Some(((_, last), tag)) = head.last_mut().zip(suffix.map(tag)) {
        last.push_str(&format!(
            "{PARAGRAPH}Text in <{tag}> tags, wherever it appears, is the current wording of part of this system prompt, so follow it."
        ));
    }
    head
}

/// It is the same for conversations that differ only in a clock, so that they can share a head.
fn new_suffix(text: &Blocks<'_>, keys: &Keys) -> u64 {
    let blocks = text.blocks.iter().filter(|block| block.kind != Kind::Clock);
    let digest = blocks.map(|block| block.digest).fold(0, chain);
    (keys.scope.with_digest("update tag", digest).0 >> 80) as u64
}

/// `earlier` is the layout of the previous turn, or else of a conversation that is alike.
fn habits(
    text: &Blocks<'_>,
    earlier: &Layout,
    is_previous: bool,
    user_turn: Option<usize>,
) -> Vec<Habit> {
    let seen: HashMap<_, _> = earlier.blocks.iter().map(|it| (it.0, (it.1, it.2))).collect();
    let keys: HashSet<_> = text.blocks.iter().map(|block| block.key as u32).collect();
    // Retrieved text may bring other headings on each turn, and so blocks that are new each time.
    let is_replacing =
        earlier.blocks.iter().any(|it| it.2 != Habit::Still && !keys.contains(&it.0));
    let habits = text.blocks.iter().map(|block| {
        let (has_changed, habit) = match seen.get(&(block.key as u32)) {
            Some((digest, habit)) => (*digest != block.digest as u32, *habit),
            None => (true, if is_replacing { Habit::Changed } else { Habit::Still }),
        };
        match (has_changed, habit) {
            (true, _) if block.kind == Kind::Clock => Habit::Restless,
            _ if block.kind != Kind::Clock && !is_previous => Habit::Still,
            (true, Habit::Still) => Habit::Changed,
            (true, _) => Habit::Restless,
            // The calls of a tool loop are one turn.
            (false, Habit::Changed) if user_turn != earlier.user_turn => Habit::Still,
            (false, habit) => habit,
        }
    });
    habits.collect()
}

/// All of them if the history goes on from the previous one. A client that edits its history, or
/// keeps only its end, has lost the cache from there in any case.
fn warm_messages(previous: &Layout, keys: &Keys) -> usize {
    match previous.history.iter().position(|it| keys.history.starts_with(*it)) {
        Some(0) => usize::MAX,
        shared => shared.map_or(0, |number| previous.history[number].0),
    }
}

/// The stretches give the place within a long line, and the lines give it within a stretch.
fn first_change(text: &Blocks<'_>, stretches: &[u32], earlier: &Layout) -> Option<usize> {
    let same = stretches.iter().zip(&earlier.stretches).take_while(|(a, b)| a == b).count();
    let stretch = Some(same * STRETCH_BYTES).filter(|_| stretches != earlier.stretches)?;
    let known = earlier.head.iter().chain(earlier.updates.iter().flat_map(|it| &it.lines));
    let new_line = text.first_line_but(&known.copied().collect());
    Some(new_line.map_or(stretch, |at| at.clamp(stretch, stretch + STRETCH_BYTES)))
}

impl<'d> Planner<'_, 'd> {
    /// Gives why the head would be new too.
    fn decide(&self, previous: Option<&Layout>) -> (Draft<'d>, Option<RebaseReason>) {
        if let Some(bar) = bar(self.call, self.facts, self.merged, self.keys, self.suffix) {
            return (self.whole(false), Some(bar));
        }
        let reason = match previous.map(|layout| self.continued(layout)) {
            Some(Ok(draft)) => return (draft, None),
            Some(Err(reason)) => Some(reason),
            None => None,
        };
        let may_announce = self.place.is_some_and(|place| place.slot != Slot::System);
        let whole = || self.whole(may_announce && self.call.client.edits_system);
        let has_restless = self.habits.contains(&Habit::Restless);
        match reason {
            Some(RebaseReason::LineRemoved | RebaseReason::Announced) if !has_restless => {
                let has_use = self.first_change.is_none_or(|at| at < self.text.unpaired);
                (if has_use { self.whole(may_announce) } else { whole() }, reason)
            }
            Some(RebaseReason::LineRemoved | RebaseReason::Announced) | None if has_restless => {
                match self.without_restless(may_announce) {
                    Ok(draft) => (draft, reason),
                    Err(_) if reason == Some(RebaseReason::Announced) => (self.whole(true), reason),
                    Err(bar) => (whole(), Some(bar)),
                }
            }
            _ => (whole(), reason),
        }
    }

    /// What to report of a draft, and of the `reason` that [`Self::decide`] gave with it.
    fn outcome(
        &self,
        earlier: Earlier<'_>,
        draft: &Draft<'_>,
        reason: Option<RebaseReason>,
    ) -> (CacheOutcome, Option<RebaseReason>) {
        let previous = match earlier {
            Earlier::None { reason: None, .. } => return (CacheOutcome::New, None),
            Earlier::None { reason, .. } => return (CacheOutcome::Rebased, reason),
            Earlier::Turn(layout) => layout,
        };
        let is_ignored = reason == Some(RebaseReason::UpdatesIgnored);
        if previous.is_suspended && is_ignored && self.first_change.is_none() {
            (CacheOutcome::Extended, None)
        } else if previous.head != draft.entries || previous.is_announced != draft.is_announced {
            (CacheOutcome::Rebased, reason)
        } else if draft.kept < draft.updates.len().max(previous.updates.len()) {
            (CacheOutcome::Updated, None)
        } else {
            (CacheOutcome::Extended, None)
        }
    }

    /// A block that could not leave the head has to show again that it keeps changing.
    fn seen_blocks(&self, head: &Part) -> Vec<SeenBlock> {
        let blocks = self.text.blocks.iter().zip(&self.habits).zip(self.left_out(head));
        let seen = blocks.map(|((block, &habit), is_out)| {
            let habit = if habit == Habit::Restless && !is_out { Habit::Changed } else { habit };
            SeenBlock(block.key as u32, block.digest as u32, habit)
        });
        seen.collect()
    }

    fn with_head(&self, chosen: &[bool], is_announced: bool) -> Draft<'d> {
        let entries = self.text.entries(chosen, true);
        // It fails only if lines of two segments have one digest.
        let head = self
            .text
            .fill(&entries)
            .unwrap_or_else(|| Part { texts: self.merged.texts(), lines: Vec::new() });
        let is_announced = is_announced && !head.texts.is_empty();
        Draft { entries, head, is_announced, updates: Vec::new(), kept: 0 }
    }

    fn whole(&self, is_announced: bool) -> Draft<'d> {
        self.with_head(&vec![true; self.text.blocks.len()], is_announced)
    }

    fn without_restless(&self, is_announced: bool) -> Result<Draft<'d>, RebaseReason> {
        let stays = Vec::from_iter((0..self.habits.len()).map(|block| !self.is_restless(block)));
        let mut draft = self.with_head(&stays, is_announced);
        if !self.has_clients_text(&draft.head) {
            return Err(RebaseReason::LineRemoved);
        }
        self.restate(&mut draft)?;
        Ok(draft)
    }

    fn continued(&self, previous: &Layout) -> Result<Draft<'d>, RebaseReason> {
        let head = self.text.fill(&previous.head).filter(|head| self.has_clients_text(head));
        let head = head.filter(|_| Blocks::is_head(&previous.head));
        let standing = previous.updates.iter().map_while(|update| {
            let is_anchored = self.keys.history.chains.get(update.after) == Some(&update.anchor);
            let place = self.timeline.place(update.after, self.facts).filter(|_| is_anchored)?;
            Some((update.clone(), self.text.fill(&update.lines)?, place))
        });
        let head = head.ok_or(RebaseReason::LineRemoved)?;
        let updates = Vec::from_iter(standing);
        let (entries, kept) = (previous.head.clone(), updates.len());
        let mut draft = Draft { entries, head, is_announced: previous.is_announced, updates, kept };
        self.restate(&mut draft)?;
        Ok(draft)
    }

    fn has_clients_text(&self, head: &Part) -> bool {
        let is_clients = |number: usize| {
            let line = &self.text.lines[number];
            line.is_clients && !line.is_blank()
        };
        head.lines.iter().copied().any(is_clients) || !(0..self.text.lines.len()).any(is_clients)
    }

    /// What is under a section goes where that does, since it may depend on its words.
    fn is_restless(&self, block: usize) -> bool {
        let above = |it: &usize| {
            let block = &self.text.blocks[*it];
            block.within.filter(|_| matches!(block.kind, Kind::Section | Kind::Element))
        };
        std::iter::successors(Some(block), above).any(|it| self.habits[it] == Habit::Restless)
    }

    /// For each block, whether it keeps changing and is only in updates.
    fn left_out(&self, head: &Part) -> Vec<bool> {
        let mut is_out =
            Vec::from_iter((0..self.habits.len()).map(|block| self.is_restless(block)));
        for number in head.lines.iter().copied() {
            let block = self.text.lines[number].block;
            is_out[block] &= self.text.blocks[block].heading == Some(number);
        }
        is_out
    }

    /// Adds updates for the blocks that the draft does not have whole.
    fn restate(&self, draft: &mut Draft<'d>) -> Result<(), RebaseReason> {
        let Blocks { lines, blocks, unpaired } = &self.text;
        let parts = || [&draft.head].into_iter().chain(draft.updates.iter().map(|it| &it.1));
        let mut is_due = Vec::from_iter(self.text.whole_in(parts()).into_iter().map(|it| !it));
        if !is_due.contains(&true) {
            return Ok(());
        }
        let is_out = self.left_out(&draft.head);
        let mut is_new = Vec::from_iter(lines.iter().map(|line| !line.is_blank()));
        parts().flat_map(|part| &part.lines).for_each(|line| is_new[*line] = false);
        let new_lines = || lines.iter().zip(&is_new).filter(|it| *it.1).map(|it| it.0);
        if new_lines().any(|line| line.start >= *unpaired) {
            return Err(RebaseReason::UnpairedDelimiter);
        }
        // A new element, or a new line above one, may depend on any words of its section.
        for line in new_lines().filter(|it| it.is_lead_in && !is_out[it.block]) {
            blocks[line.block].within.into_iter().for_each(|section| is_due[section] = true);
        }
        for (number, block) in blocks.iter().enumerate().filter(|it| it.1.kind == Kind::Element) {
            let goes_with = |it: usize| is_due[it] && is_out[it] == is_out[number];
            is_due[number] |= block.within.is_some_and(goes_with);
        }

        let place = self.place.filter(|_| !draft.head.texts.is_empty());
        let place = place.ok_or(RebaseReason::NoPlace)?;
        if place.slot != Slot::System && !draft.announces() {
            return Err(RebaseReason::Announced);
        }
        let (after, first) = (self.timeline.end, draft.updates.len());
        let anchor = *self.keys.history.chains.get(after).ok_or(RebaseReason::NoPlace)?;
        // What will change goes last, so that the rest can stay when it does.
        for will_change in [false, true] {
            let is_chosen = |it: usize| is_due[it] && is_out[it] == will_change;
            let entries =
                self.text.entries(&Vec::from_iter((0..blocks.len()).map(is_chosen)), false);
            if entries.is_empty() {
                continue;
            } else if (will_change || !place.is_last)
                && !self.call.body.can_cache_before(place, self.facts)
            {
                return Err(RebaseReason::NoBreakpoint);
            }
            let part = self.text.fill(&entries).ok_or(RebaseReason::NoPlace)?;
            draft.updates.push((
                Update { after, anchor, lines: entries, will_change },
                part,
                place,
            ));
        }

        let size = |updates: &[(Update, Part, Place<'_>)]| -> usize {
            updates.iter().map(|(_, part, _)| self.tagged(part).len()).sum()
        };
        let changed_at = self.first_change.or(new_lines().next().map(|line| line.start));
        if size(&draft.updates[first..]) > self.bytes_from(changed_at.unwrap_or(0)) / 2 {
            Err(RebaseReason::UpdateTooLarge)
        } else if size(&draft.updates) > self.request_bytes() / 4 {
            Err(RebaseReason::UpdatesTooLarge)
        } else {
            Ok(())
        }
    }

    /// What a miss from this offset of the text bills again.
    fn bytes_from(&self, offset: usize) -> usize {
        let body = &self.call.body;
        let history = body.all_messages();
        let history = history.take(self.warm_messages).map(|it| it.json);
        // Claude reads the tools before the system text. Most chat templates put them after it.
        let tools = body.loaded_tools().filter(|_| !self.facts.is_claude()).map(|it| it.json);
        let after: usize = history.chain(tools).map(|json| json.raw().len()).sum();
        self.merged.text.len().saturating_sub(offset) + after
    }

    fn request_bytes(&self) -> usize {
        let overlay = self.merged.text.len().saturating_sub(self.merged.clients.len());
        self.call.body.fields.json.raw().len() + overlay
    }

    fn tagged(&self, update: &Part) -> String {
        let (tag, texts) = (tag(self.suffix), Vec::from_iter(update.texts.iter().map(|it| &*it.1)));
        format!("<{tag}>\n{}\n</{tag}>", texts.join(PARAGRAPH).trim_matches(['\r', '\n']))
    }

    fn insertions(&self, draft: &Draft<'d>) -> Vec<Insertion<'d>> {
        let updates = draft.updates.iter().enumerate();
        let insertions = updates.map(|(number, (update, part, place))| Insertion {
            place: *place,
            text: self.tagged(part),
            // A provider looks for its cache only a little way back from each breakpoint.
            needs_breakpoint: update.will_change || number >= draft.kept && !place.is_last,
        });
        insertions.collect()
    }
}

impl Draft<'_> {
    /// A model that is used for a turn may need the announcement where the conversation's own does not.
    fn announces(&self) -> bool {
        self.is_announced || self.updates.iter().any(|(_, _, place)| place.slot != Slot::System)
    }
}
