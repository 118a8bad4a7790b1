//! The latest turns of the latest conversations, for the page. It holds no text of theirs.

use std::cmp::Reverse;
use std::collections::VecDeque;

use schemars::JsonSchema;
use serde::Serialize;

use super::event::{Branch, Caller, Event, TurnFigures};
use crate::apply::key::Key;
use crate::apply::{CacheOutcome, RebaseReason};
use crate::gateway::diagnosis::Site;
use crate::gateway::status::{CacheBreak, seconds_since_1970};
use crate::wire::api::reply::Usage;

/// Past each of these, the one that was used longest ago goes.
const MAX_CONVERSATIONS: usize = 200;
const MAX_TURNS: usize = 200;
const MAX_BREAK_GROUPS: usize = 50;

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
    /// The client of its first turn. So is the model.
    client: String,
    model: String,
    /// The time of its latest turn, in seconds since 1970.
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
    saved: i64,
    /// As in `X-Prompt-Host-Cache`. Null where append-only is off, or does not apply.
    outcome: Option<CacheOutcome>,
    rebase_reason: Option<RebaseReason>,
    #[serde(rename = "break")]
    cache_break: Option<Box<CacheBreak>>,
}

/// Breaks of one client and model, with one cause, at the same place but for its numbers.
#[derive(Clone, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct BreakGroup {
    count: u64,
    /// An estimate of the input tokens that they all cost.
    tokens: u64,
    /// Set if their turns were rebased.
    rebase_reason: Option<RebaseReason>,
    latest: CacheBreak,
    #[serde(skip)]
    site: Site,
}

/// In both lists, the entry that was used last is last.
#[derive(Default)]
pub(crate) struct ConversationLog {
    conversations: VecDeque<LoggedConversation>,
    breaks: VecDeque<BreakGroup>,
}

struct LoggedConversation {
    key: Key,
    first_request: u64,
    summary: ConversationSummary,
    turns: VecDeque<LoggedTurn>,
}

impl ConversationLog {
    /// Only a turn that the upstream accepted is logged. `cache_break` is the report of its miss.
    pub(super) fn add(&mut self, event: &Event, cache_break: Option<&CacheBreak>) {
        let Some((branch, figures)) = event.branch.zip(event.turn.as_ref()) else { return };
        if let Some((latest, miss)) = cache_break.zip(figures.miss.as_ref()) {
            let (site, rebase_reason) = (miss.place.site.clone(), figures.rebase);
            let earlier = take(&mut self.breaks, |group| {
                (&group.site, group.rebase_reason) == (&site, rebase_reason)
                    && kind_of(&group.latest) == kind_of(latest)
            });
            let (count, tokens) = earlier.map_or((0, 0), |group| (group.count, group.tokens));
            let (count, tokens) = (count + 1, tokens.saturating_add(latest.tokens));
            let group = BreakGroup { count, tokens, rebase_reason, latest: latest.clone(), site };
            push(&mut self.breaks, group, MAX_BREAK_GROUPS);
        }
        let mut conversation = take(&mut self.conversations, |it| it.key == branch.conversation)
            .unwrap_or_else(|| LoggedConversation::opened_by(event, branch.conversation));
        conversation.add(event, branch, figures, cache_break);
        push(&mut self.conversations, conversation, MAX_CONVERSATIONS);
    }

    /// The conversation that began last is first, so that a turn moves no row.
    pub fn conversations(&self) -> Vec<ConversationSummary> {
        let mut all = Vec::from_iter(&self.conversations);
        all.sort_by_key(|it| Reverse(it.first_request));
        all.into_iter().map(|it| it.summary.clone()).collect()
    }

    pub fn turns(&self, id: &str) -> Option<ConversationTurns> {
        let found = self.conversations.iter().find(|it| it.summary.id == id)?;
        Some(ConversationTurns { id: id.into(), turns: found.turns.clone() })
    }

    /// The costliest first.
    pub fn breaks(&self) -> Vec<BreakGroup> {
        let mut groups = Vec::from(self.breaks.clone());
        groups.sort_by_key(|group| Reverse(group.tokens));
        groups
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

fn kind_of(found: &CacheBreak) -> [&str; 5] {
    [&found.upstream, &found.client, &found.model, &found.cause, &found.fix]
}

impl LoggedConversation {
    fn opened_by(event: &Event, key: Key) -> Self {
        let (Caller { upstream, client, model }, id) = (event.caller.clone(), key.label());
        let summary = ConversationSummary { id, upstream, client, model, ..Default::default() };
        Self { key, first_request: event.number, summary, turns: VecDeque::new() }
    }

    fn add(
        &mut self,
        event: &Event,
        branch: Branch,
        figures: &TurnFigures,
        cache_break: Option<&CacheBreak>,
    ) {
        let lost = cache_break.map_or(0, |found| found.tokens);
        let tokens = event.usage().map(|usage| InputTokens::of(usage, lost)).unwrap_or_default();
        let summary = &mut self.summary;
        (summary.time, summary.request) = (seconds_since_1970(), event.number);
        summary.turns += 1;
        summary.tokens = summary.tokens.plus(tokens);
        summary.breaks += u64::from(cache_break.is_some());
        summary.updates += u64::from(event.cache == Some(CacheOutcome::Updated));
        summary.rebases += u64::from(event.cache == Some(CacheOutcome::Rebased));
        let logged = LoggedTurn {
            number: summary.turns,
            request: event.number,
            time: summary.time,
            line: branch.id.label(),
            model: event.caller.model.clone(),
            tokens,
            saved: figures.saved.tokens,
            outcome: event.cache,
            rebase_reason: figures.rebase,
            cache_break: cache_break.cloned().map(Box::new),
        };
        push(&mut self.turns, logged, MAX_TURNS);
    }
}

impl InputTokens {
    /// The four counts add up to the input, whatever the upstream says.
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
mod tests {
    use super::*;
    use crate::gateway::diagnosis::{CacheMiss, Place};
    use crate::gateway::stats::{Attempt, ReplyFigures, Stats};
    use crate::gateway::status::Amount;

    fn key(number: usize) -> Key {
        Key(0).child("conversation", &number.to_le_bytes())
    }

    fn usage(input: u64, cached: Option<u64>) -> Usage {
        Usage { input, cached, ..Usage::default() }
    }

    fn turn(conversation: usize, request: usize) -> Event {
        let reply = ReplyFigures { usage: Some(usage(10, Some(7))), calls_tool: false };
        Event {
            number: request as u64,
            branch: Some(Branch { conversation: key(conversation), id: key(conversation) }),
            first: Attempt { reply: Some(reply), error: None },
            turn: Some(TurnFigures::default()),
            ..Event::default()
        }
    }

    fn broken(heading: &str, line: usize, tokens: u64) -> Event {
        let place = Place { line: Some(line), ..Site::ClientLine(Some(heading.into())).into() };
        let miss = CacheMiss {
            cause: "timestamp",
            place,
            fix: String::new(),
            lost: Amount { tokens: tokens as i64, dollars: None },
        };
        Event { turn: Some(TurnFigures { miss: Some(miss), ..Default::default() }), ..turn(0, 0) }
    }

    #[test]
    fn each_input_token_is_of_one_kind_whatever_the_upstream_says() {
        for (input, cached, lost, expected) in [
            (100, Some(30), 50, [30, 20, 50, 0]),
            (100, Some(30), 900, [30, 0, 70, 0]),
            (100, Some(u64::MAX), 5, [100, 0, 0, 0]),
            (100, None, 40, [0, 0, 40, 60]),
        ] {
            let it = InputTokens::of(usage(input, cached), lost);
            assert_eq!([it.cached, it.new, it.rebilled, it.unreported], expected);
        }
    }

    #[test]
    fn old_turns_go_and_stay_in_the_totals() {
        let log = Stats::default();
        (1..=MAX_TURNS + 5).for_each(|request| log.record(&turn(0, request)));
        let log = &log.lock().log;
        let (summary, turns) = (&log.conversations()[0], log.turns(&key(0).label()).unwrap().turns);
        assert_eq!((turns.len(), turns[0].number), (MAX_TURNS, 6));
        assert_eq!(summary.tokens.cached, 7 * (MAX_TURNS as u64 + 5));
    }

    #[test]
    fn the_conversation_that_was_idle_longest_goes() {
        let log = Stats::default();
        let order = (0..MAX_CONVERSATIONS).chain([0, MAX_CONVERSATIONS]);
        order
            .enumerate()
            .for_each(|(request, conversation)| log.record(&turn(conversation, request)));
        let log = &log.lock().log;
        let listed = Vec::from_iter(log.conversations().into_iter().map(|it| it.id));
        let expected = (2..=MAX_CONVERSATIONS).rev().chain([0]).map(|it| key(it).label());
        assert_eq!(listed, Vec::from_iter(expected));
        assert!(log.turns(&key(1).label()).is_none());
    }

    #[test]
    fn breaks_that_differ_only_in_numbers_are_one_group() {
        let stats = Stats::default();
        for event in [broken("Clock", 3, 1), broken("Memory", 3, 5), broken("Clock", 14, 2)] {
            stats.record(&event);
        }
        let groups = stats.read_log(ConversationLog::breaks);
        assert_eq!(Vec::from_iter(groups.iter().map(|it| (it.count, it.tokens))), [(1, 5), (2, 3)]);
        assert!(groups[1].latest.place.ends_with("line 14"));

        (1..=MAX_BREAK_GROUPS).for_each(|length| stats.record(&broken(&"x".repeat(length), 1, 0)));
        let groups = stats.read_log(ConversationLog::breaks);
        assert_eq!((groups.len(), groups[0].tokens), (MAX_BREAK_GROUPS, 0));
    }
}
