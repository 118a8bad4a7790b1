//! Conversations, each with its totals and its latest turns.

use std::cmp::Ordering;
use std::collections::VecDeque;

use quick_cache::unsync::Cache;
use schemars::JsonSchema;
use serde::Serialize;

use super::selection::{LogQuery, Order, Quotas, by_cost, trim};
use crate::apply::key::Key;
use crate::apply::{CacheOutcome, RebaseReason};
use crate::gateway::stats::event::{Branch, Caller, Event, TurnFigures};
use crate::gateway::status::{Amount, CacheBreak, seconds_since_1970};
use crate::wire::api::reply::Usage;

const QUOTAS: Quotas<LoggedConversation, 4> = [
    (200, |a, b| b.summary.request.cmp(&a.summary.request)),
    (50, |a, b| by_cost(a.summary.spent, b.summary.spent)),
    (50, |a, b| by_cost(a.summary.lost, b.summary.lost)),
    // A model with no price ranks below every other, however much it is used.
    (20, |a, b| b.summary.spent.tokens.cmp(&a.summary.spent.tokens)),
];
pub(super) const MAX_TURNS: usize = 200;
/// Dropped conversations whose totals go on if they have another turn.
const MAX_DORMANT: usize = 5000;

/// Input tokens, each of which is in one of these.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, JsonSchema)]
pub(super) struct InputTokens {
    /// Read from the provider's cache.
    pub cached: u64,
    /// Sent for the first time.
    new: u64,
    /// Lost to a cache break. It is an estimate.
    rebilled: u64,
    /// Cached or new, at an upstream that does not say which.
    unreported: u64,
}

/// One conversation, over all its turns in this process.
#[derive(Clone, Default, Serialize, JsonSchema)]
pub(super) struct ConversationSummary {
    pub id: String,
    upstream: String,
    /// The client of its first turn. So is the model.
    client: String,
    model: String,
    /// The variant of its latest turn.
    variant: String,
    #[serde(skip)]
    first_request: u64,
    /// The time of its latest turn, in seconds since 1970.
    time: u64,
    /// The number of that turn's request.
    request: u64,
    pub turns: u64,
    pub tokens: InputTokens,
    spent: Amount,
    lost: Amount,
    breaks: u64,
    updates: u64,
    rebases: u64,
}

/// The latest turns of one conversation.
#[derive(Serialize, JsonSchema)]
pub(crate) struct ConversationTurns {
    id: String,
    pub(super) summary: ConversationSummary,
    /// In the order in which their replies ended.
    pub(super) turns: VecDeque<LoggedTurn>,
}

#[derive(Clone, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(super) struct LoggedTurn {
    /// From 1, in its conversation.
    pub number: u64,
    /// The request's number, which its capture has too.
    request: u64,
    /// Seconds since 1970.
    time: u64,
    /// The turns that extend each other's history share one.
    line: String,
    model: String,
    /// All 0 if the reply gave no usage.
    tokens: InputTokens,
    /// An estimate of the tokens that the gateway saved, net. It can be negative.
    saved: i64,
    saved_dollars: Option<f64>,
    /// As in `X-Prompt-Host-Cache`. Null where append-only is off, or does not apply.
    outcome: Option<CacheOutcome>,
    rebase_reason: Option<RebaseReason>,
    #[serde(rename = "break")]
    cache_break: Option<Box<CacheBreak>>,
}

pub(super) struct Conversations {
    listed: Vec<LoggedConversation>,
    /// Without these, a long conversation among many would start from 0 again and never rank.
    dormant: Cache<Key, Box<ConversationSummary>>,
    /// How many are no longer listed.
    pub dropped: u64,
    /// The most that one of those had spent.
    pub most_spent: Amount,
}

struct LoggedConversation {
    key: Key,
    summary: ConversationSummary,
    turns: VecDeque<LoggedTurn>,
}

impl Default for Conversations {
    fn default() -> Self {
        let dormant = Cache::new(MAX_DORMANT);
        Self { listed: Vec::new(), dormant, dropped: 0, most_spent: Amount::default() }
    }
}

impl Conversations {
    pub fn add(&mut self, event: &Event, spent: Amount, cache_break: Option<&CacheBreak>) {
        let Some((branch, figures)) = event.branch.zip(event.turn.as_ref()) else { return };
        let key = branch.conversation;
        let known = self.listed.iter().rposition(|it| it.key == key);
        let index = known.unwrap_or_else(|| self.open(key, event));
        self.listed[index].add(event, branch, figures, spent, cache_break);
        for LoggedConversation { key, summary, .. } in trim(&mut self.listed, QUOTAS) {
            self.dropped += 1;
            if by_cost(summary.spent, self.most_spent).is_lt() {
                self.most_spent = summary.spent;
            }
            self.dormant.insert(key, Box::new(summary));
        }
    }

    /// Lists a conversation that is new or was dropped, and gives its index.
    fn open(&mut self, key: Key, event: &Event) -> usize {
        let summary = if let Some((_, summary)) = self.dormant.remove(&key) {
            self.dropped -= 1;
            *summary
        } else {
            let (Caller { upstream, client, model }, id) = (event.caller.clone(), key.label());
            let first_request = event.number;
            ConversationSummary { id, upstream, client, model, first_request, ..Default::default() }
        };
        self.listed.push(LoggedConversation { key, summary, turns: VecDeque::new() });
        self.listed.len() - 1
    }

    pub fn select(&self, query: &LogQuery) -> (Vec<ConversationSummary>, usize) {
        query.select(
            self.listed.iter().map(|it| &it.summary),
            |it| [&it.client, &it.model, &it.variant],
            |a, b| {
                let cost = match query.order {
                    Order::Latest => Ordering::Equal,
                    Order::Spent => by_cost(a.spent, b.spent),
                    Order::Lost => by_cost(a.lost, b.lost),
                };
                cost.then(b.first_request.cmp(&a.first_request))
            },
        )
    }

    pub fn turns(&self, id: &str) -> Option<ConversationTurns> {
        let found = self.listed.iter().find(|it| it.summary.id == id)?;
        let (summary, turns) = (found.summary.clone(), found.turns.clone());
        Some(ConversationTurns { id: id.into(), summary, turns })
    }
}

impl LoggedConversation {
    fn add(
        &mut self,
        event: &Event,
        branch: Branch,
        figures: &TurnFigures,
        spent: Amount,
        cache_break: Option<&CacheBreak>,
    ) {
        let lost = cache_break.map_or(0, |found| found.tokens);
        let tokens = event.usage().map(|usage| InputTokens::of(usage, lost)).unwrap_or_default();
        let summary = &mut self.summary;
        (summary.time, summary.request) = (seconds_since_1970(), event.number);
        summary.variant.clone_from(&event.variant);
        summary.turns += 1;
        summary.tokens = summary.tokens.plus(tokens);
        summary.spent += spent;
        if let Some(miss) = &figures.miss {
            summary.lost += miss.lost;
            summary.breaks += 1;
        }
        summary.updates += u64::from(event.cache == Some(CacheOutcome::Updated));
        summary.rebases += u64::from(event.cache == Some(CacheOutcome::Rebased));
        if self.turns.len() == MAX_TURNS {
            self.turns.pop_front();
        }
        self.turns.push_back(LoggedTurn {
            number: summary.turns,
            request: event.number,
            time: summary.time,
            line: branch.id.label(),
            model: event.caller.model.clone(),
            tokens,
            saved: figures.saved.unwrap_or_default().tokens,
            saved_dollars: figures.saved.unwrap_or_default().dollars,
            outcome: event.cache,
            rebase_reason: figures.rebase,
            cache_break: cache_break.cloned().map(Box::new),
        });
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

    #[test]
    fn each_input_token_is_of_one_kind_whatever_the_upstream_says() {
        for (input, cached, lost, expected) in [
            (100, Some(30), 50, [30, 20, 50, 0]),
            (100, Some(30), 900, [30, 0, 70, 0]),
            (100, Some(u64::MAX), 5, [100, 0, 0, 0]),
            (100, None, 40, [0, 0, 40, 60]),
        ] {
            let it = InputTokens::of(Usage { input, cached, ..Usage::default() }, lost);
            assert_eq!([it.cached, it.new, it.rebilled, it.unreported], expected);
        }
    }
}
