//! The page's lists: conversations with their turns, cache breaks and failures. Each is bounded,
//! and holds none of a conversation's text.

use std::cmp::Ordering;
use std::collections::VecDeque;

use quick_cache::unsync::Cache;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::event::{Branch, Caller, Event, TurnFigures};
use crate::apply::key::Key;
use crate::apply::{CacheOutcome, RebaseReason};
use crate::gateway::diagnosis::{CacheMiss, Place, Site};
use crate::gateway::status::{Amount, CacheBreak, seconds_since_1970};
use crate::wire::api::reply::Usage;
use crate::wire::cache::RequestPart;

/// How many entries a list keeps for each order, in which the least is first.
type Quotas<T, const N: usize> = [(usize, fn(&T, &T) -> Ordering); N];

const CONVERSATIONS: Quotas<LoggedConversation, 4> = [
    (200, |a, b| b.summary.request.cmp(&a.summary.request)),
    (50, |a, b| by_cost(a.summary.spent, b.summary.spent)),
    (50, |a, b| by_cost(a.summary.lost, b.summary.lost)),
    // A model with no price ranks below every other, however much it is used.
    (20, |a, b| b.summary.spent.tokens.cmp(&a.summary.spent.tokens)),
];
const BREAKS: Quotas<BreakGroup, 2> =
    [(25, |a, b| b.latest.request.cmp(&a.latest.request)), (50, |a, b| by_cost(a.lost, b.lost))];
const FAILURES: Quotas<FailureGroup, 2> =
    [(25, |a, b| b.request.cmp(&a.request)), (10, |a, b| b.count.cmp(&a.count))];
const MAX_TURNS: usize = 200;
/// Dropped conversations whose totals go on if they have another turn.
const MAX_DORMANT: usize = 5000;
/// How long a failure stays at the top of the page.
const RECENT_SECONDS: u64 = 300;

/// Which entries to list.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct LogQuery {
    order: Order,
    client: Option<String>,
    model: Option<String>,
    variant: Option<String>,
    /// The most entries in each list.
    limit: Option<usize>,
}

/// Which conversations come first.
#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[schemars(inline)]
enum Order {
    /// Those that began last, so that a turn moves no row.
    #[default]
    Latest,
    Spent,
    Lost,
}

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
#[derive(Clone, Default, Serialize, JsonSchema)]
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
struct ConversationSummary {
    id: String,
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
    turns: u64,
    tokens: InputTokens,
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
    summary: ConversationSummary,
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
    /// An estimate of the tokens that the gateway saved, net. It can be negative.
    saved: i64,
    saved_dollars: Option<f64>,
    /// As in `X-Prompt-Host-Cache`. Null where append-only is off, or does not apply.
    outcome: Option<CacheOutcome>,
    rebase_reason: Option<RebaseReason>,
    #[serde(rename = "break")]
    cache_break: Option<Box<CacheBreak>>,
}

/// Breaks of one client, model and variant, with one cause and one place.
#[derive(Clone, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
struct BreakGroup {
    count: u64,
    #[serde(flatten)]
    lost: Amount,
    variant: String,
    /// Set if their turns were rebased.
    rebase_reason: Option<RebaseReason>,
    latest: CacheBreak,
    #[serde(skip)]
    place: (Site, Option<usize>),
}

/// Failed calls of one client, model and variant, with one error.
#[derive(Clone, Default, Serialize, JsonSchema)]
struct FailureGroup {
    upstream: String,
    client: String,
    model: String,
    variant: String,
    /// The upstream's status, or our code if it gave no whole reply.
    error: String,
    count: u64,
    /// The time of the latest, in seconds since 1970.
    time: u64,
    /// The number of its request.
    request: u64,
    /// Whether no call of this client for this model has succeeded since.
    ongoing: bool,
}

pub(crate) struct ConversationLog {
    conversations: Vec<LoggedConversation>,
    /// Without these, a long conversation among many would start from 0 again and never rank.
    dormant: Cache<Key, Box<ConversationSummary>>,
    breaks: Vec<BreakGroup>,
    failures: Vec<FailureGroup>,
    dropped: Dropped,
}

struct LoggedConversation {
    key: Key,
    summary: ConversationSummary,
    turns: VecDeque<LoggedTurn>,
}

impl Default for ConversationLog {
    fn default() -> Self {
        Self {
            conversations: Vec::new(),
            dormant: Cache::new(MAX_DORMANT),
            breaks: Vec::new(),
            failures: Vec::new(),
            dropped: Dropped::default(),
        }
    }
}

impl ConversationLog {
    /// `cache_break` is the report of the event's miss.
    pub(super) fn add(&mut self, event: &Event, cache_break: Option<&CacheBreak>) {
        self.add_failures(event);
        let Some((branch, figures)) = event.branch.zip(event.turn.as_ref()) else { return };
        if let Some((latest, miss)) = cache_break.zip(figures.miss.as_ref()) {
            self.add_break(latest, miss, &event.variant, figures.rebase);
        }
        let key = branch.conversation;
        let known = self.conversations.iter().rposition(|it| it.key == key);
        let index = known.unwrap_or_else(|| self.open(key, event));
        self.conversations[index].add(event, branch, figures, cache_break);
        for LoggedConversation { key, summary, .. } in trim(&mut self.conversations, CONVERSATIONS)
        {
            self.dropped.conversations += 1;
            if by_cost(summary.spent, self.dropped.most_spent).is_lt() {
                self.dropped.most_spent = summary.spent;
            }
            self.dormant.insert(key, Box::new(summary));
        }
    }

    /// Lists a conversation that is new or was dropped, and gives its index.
    fn open(&mut self, key: Key, event: &Event) -> usize {
        let summary = if let Some((_, summary)) = self.dormant.remove(&key) {
            self.dropped.conversations -= 1;
            *summary
        } else {
            let (Caller { upstream, client, model }, id) = (event.caller.clone(), key.label());
            let first_request = event.number;
            ConversationSummary { id, upstream, client, model, first_request, ..Default::default() }
        };
        self.conversations.push(LoggedConversation { key, summary, turns: VecDeque::new() });
        self.conversations.len() - 1
    }

    fn add_break(
        &mut self,
        latest: &CacheBreak,
        miss: &CacheMiss,
        variant: &str,
        rebase_reason: Option<RebaseReason>,
    ) {
        let place = (miss.place.site.clone(), fixed_number(&miss.place));
        let earlier = self.breaks.iter().position(|group| {
            (&group.place, &*group.variant, group.rebase_reason) == (&place, variant, rebase_reason)
                && kind_of(&group.latest) == kind_of(latest)
        });
        let earlier = earlier.map(|index| self.breaks.swap_remove(index));
        let (count, mut lost) = earlier.map(|it| (it.count, it.lost)).unwrap_or_default();
        lost += miss.lost;
        let (count, variant, latest) = (count + 1, variant.into(), latest.clone());
        self.breaks.push(BreakGroup { count, lost, variant, rebase_reason, latest, place });
        for group in trim(&mut self.breaks, BREAKS) {
            self.dropped.breaks += group.count;
            self.dropped.lost += group.lost;
        }
    }

    fn add_failures(&mut self, event: &Event) {
        let Caller { upstream, client, model } = &event.caller;
        let is_own =
            |it: &FailureGroup| (&it.upstream, &it.client, &it.model) == (upstream, client, model);
        let errors = || event.attempts().map(|it| it.error.as_ref());
        for error in errors().flatten() {
            let earlier = self
                .failures
                .iter()
                .position(|it| is_own(it) && (&it.variant, &it.error) == (&event.variant, error));
            let count = earlier.map_or(0, |index| self.failures.swap_remove(index).count) + 1;
            self.failures.push(FailureGroup {
                upstream: upstream.clone(),
                client: client.clone(),
                model: model.clone(),
                variant: event.variant.clone(),
                error: error.clone(),
                count,
                time: seconds_since_1970(),
                request: event.number,
                ongoing: true,
            });
        }
        if errors().any(|error| error.is_none()) {
            self.failures.iter_mut().filter(|it| is_own(it)).for_each(|it| it.ongoing = false);
        }
        for group in trim(&mut self.failures, FAILURES) {
            self.dropped.failures += group.count;
        }
    }

    /// `now` is in seconds since 1970.
    pub fn lists(&self, query: &LogQuery, now: u64) -> LogLists {
        let (conversations, omitted_conversations) = query.select(
            self.conversations.iter().map(|it| &it.summary),
            |it| [&it.client, &it.model, &it.variant],
            |a, b| {
                let cost = match query.order {
                    Order::Latest => Ordering::Equal,
                    Order::Spent => by_cost(a.spent, b.spent),
                    Order::Lost => by_cost(a.lost, b.lost),
                };
                cost.then(b.first_request.cmp(&a.first_request))
            },
        );
        let (breaks, omitted_breaks) = query.select(
            self.breaks.iter(),
            |it| [&it.latest.client, &it.latest.model, &it.variant],
            |a, b| by_cost(a.lost, b.lost).then(b.latest.request.cmp(&a.latest.request)),
        );
        let (failures, omitted_failures) = query.select(
            self.failures.iter(),
            |it| [&it.client, &it.model, &it.variant],
            |a, b| b.request.cmp(&a.request),
        );
        let recent = self.failures.iter().filter(|it| it.time + RECENT_SECONDS > now);
        LogLists {
            conversations,
            breaks,
            failures,
            recent_failure: recent.max_by_key(|it| (it.ongoing, it.request)).cloned(),
            omitted: Omitted {
                conversations: omitted_conversations,
                breaks: omitted_breaks,
                failures: omitted_failures,
            },
            dropped: self.dropped.clone(),
        }
    }

    pub fn turns(&self, id: &str) -> Option<ConversationTurns> {
        let found = self.conversations.iter().find(|it| it.summary.id == id)?;
        let (summary, turns) = (found.summary.clone(), found.turns.clone());
        Some(ConversationTurns { id: id.into(), summary, turns })
    }
}

impl LogQuery {
    /// The first entries whose client, model and variant fit, and how many more fit.
    fn select<'a, T: Clone + 'a>(
        &self,
        entries: impl Iterator<Item = &'a T>,
        names: fn(&T) -> [&String; 3],
        order: impl Fn(&T, &T) -> Ordering,
    ) -> (Vec<T>, usize) {
        let wanted = [&self.client, &self.model, &self.variant];
        let fits = |entry: &&T| {
            let mut pairs = wanted.iter().zip(names(entry));
            pairs.all(|(wanted, name)| wanted.as_ref().is_none_or(|it| it == name))
        };
        let mut all = Vec::from_iter(entries.filter(fits));
        all.sort_by(|a, b| order(a, b));
        let omitted = all.drain(self.limit.unwrap_or(usize::MAX).min(all.len())..).len();
        (all.into_iter().cloned().collect(), omitted)
    }
}

/// Takes out the entries that are in no quota. It waits until there are a quarter too many, so that
/// few requests pay for the sorting.
fn trim<T, const N: usize>(list: &mut Vec<T>, quotas: Quotas<T, N>) -> Vec<T> {
    let most: usize = quotas.iter().map(|(count, _)| count).sum();
    if list.len() <= most + most / 4 {
        return Vec::new();
    }
    let mut kept = 0;
    for (count, order) in quotas {
        list[kept..].select_nth_unstable_by(count, order);
        kept += count;
    }
    list.split_off(kept)
}

/// The costlier is the lesser, and so comes first.
fn by_cost(one: Amount, other: Amount) -> Ordering {
    other.rank().cmp(&one.rank())
}

fn kind_of(found: &CacheBreak) -> [&str; 4] {
    [&found.upstream, &found.client, &found.model, &found.cause]
}

/// The number that tells one place of a site from another. A message's moves on with each turn.
fn fixed_number(place: &Place) -> Option<usize> {
    match place.site {
        Site::Part(RequestPart::Message, _) => None,
        _ => place.index.or(place.line),
    }
}

impl LoggedConversation {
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
        summary.variant.clone_from(&event.variant);
        summary.turns += 1;
        summary.tokens = summary.tokens.plus(tokens);
        summary.spent += event.spent();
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
            saved: figures.saved.tokens,
            saved_dollars: figures.saved.dollars,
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
    use crate::gateway::stats::{Attempt, ReplyFigures, Stats};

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

    fn lists(stats: &Stats, order: Order) -> LogLists {
        let query = LogQuery { order, ..LogQuery::default() };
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
        let LogLists { conversations, dropped, .. } = lists(&stats, Order::Spent);
        assert_eq!((&conversations[0].id, conversations[0].turns), (&key(1).label(), 3));
        assert_eq!(lists(&stats, Order::Lost).conversations[0].id, key(0).label());
        let latest = lists(&stats, Order::Latest).conversations;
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
        assert_eq!(rows(&lists(&stats, Order::Spent)), [(1, 9), (2, 5)]);

        (100..400).for_each(|line| stats.record(&Event { number: line as u64, ..broken(line, 1) }));
        let after = lists(&stats, Order::Spent);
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
            lists(&stats, Order::Latest).recent_failure.map(|it| (it.count, it.ongoing))
        };
        assert_eq!([call("a", None), call("a", Some("503"))], [None, Some((1, true))]);
        assert_eq!([call("a", Some("503")), call("b", None)], [Some((2, true)); 2]);
        assert_eq!(call("a", None), Some((2, false)));
        let later = seconds_since_1970() + RECENT_SECONDS;
        assert!(
            stats.read_log(|it| it.lists(&LogQuery::default(), later)).recent_failure.is_none()
        );

        (0..100).for_each(|model| _ = call(&model.to_string(), Some("404")));
        let LogLists { failures, dropped, .. } = lists(&stats, Order::Latest);
        assert!(failures.len() < 50);
        assert_eq!(failures.iter().map(|it| it.count).sum::<u64>() + dropped.failures, 102);
    }
}
