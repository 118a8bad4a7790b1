//! The latest turns of the latest conversations, for the page. It holds no text of theirs.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};

use schemars::JsonSchema;
use serde::Serialize;

use super::append::{CacheOutcome, RebaseReason};
use super::conversation::Key;
use super::status::CacheBreak;
use crate::wire::reply::Usage;

/// Past each of these, the one that was used longest ago goes.
const MAX_CONVERSATIONS: usize = 200;
const MAX_TURNS: usize = 200;
const MAX_BREAK_GROUPS: usize = 50;

/// A turn that the upstream took.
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

/// Input tokens, each of which is in one of these.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, JsonSchema)]
struct InputTokens {
    /// Read from the provider's cache.
    cached: u64,
    /// Sent for the first time.
    new: u64,
    /// Lost to a cache break. It is an estimate.
    rebilled: u64,
    /// Cached or new, at an upstream that does not say which.
    unreported: u64,
}

/// One conversation, over all its turns in this process.
#[derive(Clone, Default, Serialize, JsonSchema)]
pub(crate) struct ConversationSummary {
    id: String,
    upstream: String,
    /// That of its first turn, as `model` is.
    client: String,
    model: String,
    /// Of its latest turn, in seconds since 1970.
    time: u64,
    /// The number of that turn's request.
    request: u64,
    turns: u64,
    tokens: InputTokens,
    breaks: u64,
    updates: u64,
    rebases: u64,
}

/// The latest turns of one conversation.
#[derive(Serialize, JsonSchema)]
pub(crate) struct ConversationTurns {
    id: String,
    /// In the order in which their replies ended.
    turns: VecDeque<LoggedTurn>,
}

#[derive(Clone, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
struct LoggedTurn {
    /// From 1, in its conversation.
    number: u64,
    /// The request's number, which its capture has too.
    request: u64,
    /// Seconds since 1970.
    time: u64,
    /// The turns that extend each other's history share one.
    line: String,
    model: String,
    /// All 0 if the reply gave no usage.
    tokens: InputTokens,
    /// An estimate of the cached tokens that are due to append-only.
    saved: u64,
    /// As in `X-Prompt-Host-Cache`. Null where append-only is off, or does not apply.
    outcome: Option<CacheOutcome>,
    rebase_reason: Option<RebaseReason>,
    #[serde(rename = "break")]
    cache_break: Option<Box<CacheBreak>>,
}

/// Breaks of one client and model, with one cause, at the same place if digits are ignored.
#[derive(Clone, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct BreakGroup {
    count: u64,
    /// An estimate of the input tokens that they all cost.
    tokens: u64,
    /// Set if their turns were rebased.
    rebase_reason: Option<RebaseReason>,
    latest: CacheBreak,
}

#[derive(Default)]
pub(crate) struct TurnLog(Mutex<Log>);

/// In both lists, the one that was used last is last.
#[derive(Default)]
struct Log {
    conversations: VecDeque<LoggedConversation>,
    breaks: VecDeque<BreakGroup>,
}

struct LoggedConversation {
    key: Key,
    first_request: u64,
    summary: ConversationSummary,
    turns: VecDeque<LoggedTurn>,
}

impl TurnLog {
    pub fn log(&self, turn: TurnReport) {
        let Log { conversations, breaks } = &mut *self.lock();
        if let Some(latest) = turn.cache_break.clone() {
            let earlier = take(breaks, |group| {
                group.rebase_reason == turn.rebase && is_same_break(&group.latest, &latest)
            });
            let (count, tokens) = earlier.map_or((0, 0), |group| (group.count, group.tokens));
            let tokens = tokens.saturating_add(latest.tokens);
            push(
                breaks,
                BreakGroup { count: count + 1, tokens, rebase_reason: turn.rebase, latest },
                MAX_BREAK_GROUPS,
            );
        }
        let mut conversation = take(conversations, |it| it.key == turn.conversation)
            .unwrap_or_else(|| LoggedConversation::opened_by(&turn));
        conversation.add(turn);
        push(conversations, conversation, MAX_CONVERSATIONS);
    }

    /// The one that began last is first, so that a turn moves no row.
    pub fn conversations(&self) -> Vec<ConversationSummary> {
        let log = self.lock();
        let mut all = Vec::from_iter(&log.conversations);
        all.sort_by_key(|it| Reverse(it.first_request));
        all.into_iter().map(|it| it.summary.clone()).collect()
    }

    pub fn turns(&self, id: &str) -> Option<ConversationTurns> {
        let log = self.lock();
        let found = log.conversations.iter().find(|it| it.summary.id == id)?;
        Some(ConversationTurns { id: id.into(), turns: found.turns.clone() })
    }

    /// The costliest first.
    pub fn breaks(&self) -> Vec<BreakGroup> {
        let mut groups = Vec::from(self.lock().breaks.clone());
        groups.sort_by_key(|group| Reverse(group.tokens));
        groups
    }

    fn lock(&self) -> MutexGuard<'_, Log> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn take<T>(list: &mut VecDeque<T>, is_it: impl Fn(&T) -> bool) -> Option<T> {
    list.remove(list.iter().rposition(is_it)?)
}

fn push<T>(list: &mut VecDeque<T>, item: T, most: usize) {
    if list.len() == most {
        list.pop_front();
    }
    list.push_back(item);
}

/// The same clock differs at another byte each time, and the same edit is at another message.
fn is_same_break(one: &CacheBreak, other: &CacheBreak) -> bool {
    fn kind(it: &CacheBreak) -> [&str; 5] {
        [&it.upstream, &it.client, &it.model, &it.cause, &it.fix]
    }
    let place = |it: &CacheBreak| {
        let before_byte = it.place.rsplit_once(", byte ").map_or(&*it.place, |(before, _)| before);
        before_byte.trim_end_matches("; as sent").replace(|c: char| c.is_ascii_digit(), "")
    };
    kind(one) == kind(other) && place(one) == place(other)
}

impl LoggedConversation {
    fn opened_by(turn: &TurnReport) -> Self {
        let ([upstream, client, model], id) = (turn.names.clone(), turn.conversation.label());
        let summary = ConversationSummary { id, upstream, client, model, ..Default::default() };
        Self {
            key: turn.conversation,
            first_request: turn.request,
            summary,
            turns: VecDeque::new(),
        }
    }

    fn add(&mut self, turn: TurnReport) {
        let lost = turn.cache_break.as_ref().map_or(0, |found| found.tokens);
        let tokens = turn.usage.map(|usage| InputTokens::of(usage, lost)).unwrap_or_default();
        let summary = &mut self.summary;
        (summary.time, summary.request) = (turn.time, turn.request);
        summary.turns += 1;
        summary.tokens = summary.tokens.plus(tokens);
        summary.breaks += u64::from(turn.cache_break.is_some());
        summary.updates += u64::from(turn.outcome == Some(CacheOutcome::Updated));
        summary.rebases += u64::from(turn.outcome == Some(CacheOutcome::Rebased));
        let [_, _, model] = turn.names;
        let logged = LoggedTurn {
            number: summary.turns,
            request: turn.request,
            time: turn.time,
            line: turn.line.label(),
            model,
            tokens,
            saved: turn.saved_tokens,
            outcome: turn.outcome,
            rebase_reason: turn.rebase,
            cache_break: turn.cache_break.map(Box::new),
        };
        push(&mut self.turns, logged, MAX_TURNS);
    }
}

impl InputTokens {
    /// They add up to the input, whatever the upstream says.
    fn of(usage: Usage, lost: u64) -> Self {
        let cached = usage.cached.unwrap_or(0).min(usage.input);
        let rebilled = lost.min(usage.input - cached);
        let rest = usage.input - cached - rebilled;
        let (new, unreported) = if usage.cached.is_some() { (rest, 0) } else { (0, rest) };
        Self { cached, new, rebilled, unreported }
    }

    fn plus(self, other: Self) -> Self {
        Self {
            cached: self.cached.saturating_add(other.cached),
            new: self.new.saturating_add(other.new),
            rebilled: self.rebilled.saturating_add(other.rebilled),
            unreported: self.unreported.saturating_add(other.unreported),
        }
    }
}

#[cfg(test)]
mod tests;
