//! The page's lists: conversations with their turns, cache breaks and failures. Each is bounded,
//! and holds none of a conversation's text.

mod breaks;
mod conversations;
mod failures;
mod selection;

use schemars::JsonSchema;
use serde::Serialize;

use super::event::Event;
use crate::gateway::status::{Amount, CacheBreak};
use breaks::{BreakGroup, Breaks};
pub(crate) use conversations::ConversationTurns;
use conversations::{ConversationSummary, Conversations};
use failures::{FailureGroup, Failures};
pub(crate) use selection::LogQuery;

/// The entries that fit a query.
#[derive(Default, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct LogLists {
    conversations: Vec<ConversationSummary>,
    /// The costliest first.
    breaks: Vec<BreakGroup>,
    /// The latest first.
    failures: Vec<FailureGroup>,
    /// A failure of the last five minutes, whatever the query: an ongoing one, if there is one.
    recent_failure: Option<FailureGroup>,
    omitted: Omitted,
    dropped: Dropped,
}

/// How many entries of each list are past the query's limit.
#[derive(Default, Serialize, JsonSchema)]
struct Omitted {
    conversations: usize,
    breaks: usize,
    failures: usize,
}

/// What is no longer listed, whatever the query. `/api/cache` still counts it.
#[derive(Default, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
struct Dropped {
    conversations: u64,
    /// The most that one of them had spent.
    most_spent: Amount,
    breaks: u64,
    /// What those breaks lost together.
    lost: Amount,
    failures: u64,
}

#[derive(Default)]
pub(crate) struct ConversationLog {
    conversations: Conversations,
    breaks: Breaks,
    failures: Failures,
}

impl ConversationLog {
    /// `cache_break` is the report of the event's miss.
    pub(super) fn add(&mut self, event: &Event, spent: Amount, cache_break: Option<&CacheBreak>) {
        self.failures.add(event);
        if let Some((latest, turn)) = cache_break.zip(event.turn.as_ref())
            && let Some(miss) = &turn.miss
        {
            self.breaks.add(latest, miss, &event.variant, turn.rebase);
        }
        self.conversations.add(event, spent, cache_break);
    }

    /// `now` is in seconds since 1970.
    pub fn lists(&self, query: &LogQuery, now: u64) -> LogLists {
        let (conversations, omitted_conversations) = self.conversations.select(query);
        let (breaks, omitted_breaks) = self.breaks.select(query);
        let (failures, omitted_failures) = self.failures.select(query);
        LogLists {
            conversations,
            breaks,
            failures,
            recent_failure: self.failures.recent(now),
            omitted: Omitted {
                conversations: omitted_conversations,
                breaks: omitted_breaks,
                failures: omitted_failures,
            },
            dropped: Dropped {
                conversations: self.conversations.dropped,
                most_spent: self.conversations.most_spent,
                breaks: self.breaks.dropped,
                lost: self.breaks.dropped_loss,
                failures: self.failures.dropped,
            },
        }
    }

    pub fn turns(&self, id: &str) -> Option<ConversationTurns> {
        self.conversations.turns(id)
    }
}

#[cfg(test)]
mod tests {
    use super::conversations::MAX_TURNS;
    use super::failures::RECENT_SECONDS;
    use super::*;
    use crate::apply::key::Key;
    use crate::gateway::diagnosis::{CacheMiss, Place, Site};
    use crate::gateway::stats::{Attempt, Branch, Caller, ReplyFigures, Stats, TurnFigures};
    use crate::gateway::status::seconds_since_1970;
    use crate::wire::api::reply::Usage;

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

    fn broken(line: usize, tokens: i64) -> Event {
        let place = Place { line: Some(line), ..Site::ClientLine(None).into() };
        let miss = CacheMiss {
            cause: "timestamp",
            place,
            fix: String::new(),
            lost: Amount { tokens, dollars: None },
        };
        Event { turn: Some(TurnFigures { miss: Some(miss), ..Default::default() }), ..turn(0, 0) }
    }

    fn lists(stats: &Stats, order: &str) -> LogLists {
        let query = serde_json::from_value(serde_json::json!({ "order": order })).unwrap();
        stats.read_log(|log| log.lists(&query, seconds_since_1970()))
    }

    #[test]
    fn old_turns_go_and_stay_in_the_totals() {
        let stats = Stats::default();
        (1..=MAX_TURNS + 5).for_each(|request| stats.record(&turn(0, request)));
        let ConversationTurns { summary, turns, .. } =
            stats.read_log(|log| log.turns(&key(0).label())).unwrap();
        assert_eq!((turns.len(), turns[0].number), (MAX_TURNS, 6));
        assert_eq!(summary.tokens.cached, 7 * (MAX_TURNS as u64 + 5));
    }

    #[test]
    fn the_costliest_conversations_outlast_the_latest_and_keep_their_totals() {
        let stats = Stats::default();
        stats.record(&broken(1, 5));
        // Conversation 1 is the costliest only by its third turn, and is dropped before each.
        for number in 2..=3001 {
            let reply =
                ReplyFigures { usage: Some(usage(25, None)), ..turn(0, 0).first.reply.unwrap() };
            let other = Event {
                first: Attempt { reply: Some(reply), error: None },
                ..turn(number, number)
            };
            stats.record(&if number % 1000 == 500 { turn(1, number) } else { other });
        }
        let LogLists { conversations, dropped, .. } = lists(&stats, "spent");
        assert_eq!((&conversations[0].id, conversations[0].turns), (&key(1).label(), 3));
        assert_eq!(lists(&stats, "lost").conversations[0].id, key(0).label());
        let latest = lists(&stats, "latest").conversations;
        assert!(latest.iter().zip((2802..=3001).rev()).all(|(it, n)| it.id == key(n).label()));
        assert!((320..=400).contains(&conversations.len()));
        assert_eq!(conversations.len() as u64 + dropped.conversations, 2999);
        assert_eq!(dropped.most_spent.tokens, 25);
    }

    #[test]
    fn each_line_has_its_own_row_of_breaks_and_the_costliest_stays() {
        let stats = Stats::default();
        [broken(1, 2), broken(41, 9), broken(1, 3)].iter().for_each(|it| stats.record(it));
        let rows = |lists: &LogLists| {
            Vec::from_iter(lists.breaks.iter().map(|it| (it.count, it.lost.tokens)))
        };
        assert_eq!(rows(&lists(&stats, "spent")), [(1, 9), (2, 5)]);

        (100..400).for_each(|line| stats.record(&Event { number: line as u64, ..broken(line, 1) }));
        let after = lists(&stats, "spent");
        assert_eq!(rows(&after)[..3], [(1, 9), (2, 5), (1, 1)]);
        assert!(after.breaks[2].latest.place.ends_with("line 399") && after.breaks.len() < 100);
        assert_eq!(after.dropped.breaks + after.breaks.len() as u64, 302);
        assert_eq!(after.dropped.lost.tokens, after.dropped.breaks as i64);
    }

    #[test]
    fn a_failure_is_ongoing_until_its_caller_succeeds_and_recent_for_five_minutes() {
        let stats = Stats::default();
        let call = |model: &str, error: Option<&str>| {
            let caller = Caller { model: model.into(), ..Caller::default() };
            let first = Attempt { error: error.map(String::from), ..Attempt::default() };
            stats.record(&Event { caller, first, ..Event::default() });
            lists(&stats, "latest").recent_failure.map(|it| (it.count, it.ongoing))
        };
        assert_eq!([call("a", None), call("a", Some("503"))], [None, Some((1, true))]);
        assert_eq!([call("a", Some("503")), call("b", None)], [Some((2, true)); 2]);
        assert_eq!(call("a", None), Some((2, false)));
        let later = seconds_since_1970() + RECENT_SECONDS;
        assert!(
            stats.read_log(|it| it.lists(&LogQuery::default(), later)).recent_failure.is_none()
        );

        (0..100).for_each(|model| _ = call(&model.to_string(), Some("404")));
        let LogLists { failures, dropped, .. } = lists(&stats, "latest");
        assert!(failures.len() < 50);
        assert_eq!(failures.iter().map(|it| it.count).sum::<u64>() + dropped.failures, 102);
    }
}
