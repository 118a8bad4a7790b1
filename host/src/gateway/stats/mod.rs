//! The one aggregate of finished requests. `host status`, the metrics and the page all read it.

mod advice;
mod event;
mod log;
pub(crate) mod metrics;
mod variants;

use std::collections::BTreeMap;

pub(crate) use self::log::{ConversationLog, ConversationTurns, LogLists, LogQuery};
use super::status::{Amount, CacheBreak, CacheStatus, TrafficStatus, Unknown, seconds_since_1970};
use crate::base::sync::Mutex;
use crate::wire::api::reply::{Unreported, Usage};
use crate::wire::prices::table_credit;
use advice::Losses;
pub(crate) use advice::UPDATE_CAUSE;
pub(crate) use event::{
    Attempt, Branch, Caller, Event, ReplyFigures, RetryOutcome, Treatment, TurnFigures,
};
use variants::Variants;

/// Clients choose model ids and paths, so past this many of either a new one is counted as `OTHER`.
const MAX_ROWS: usize = 200;
const MAX_PATHS: usize = 20;
const OTHER: &str = "(other)";
const MAX_USER_AGENTS: usize = 5;
const MAX_BREAKS: usize = 20;

#[derive(Default)]
pub(crate) struct Stats(Mutex<Totals>);

#[derive(Default)]
struct Totals {
    /// The figures that are counted as they are shown. The others are derived from the fields below.
    status: CacheStatus,
    rows: BTreeMap<Caller, TrafficStatus>,
    losses: Losses,
    unknown: BTreeMap<Unreported, u64>,
    variants: Variants,
    log: ConversationLog,
}

impl Stats {
    pub fn record(&self, event: &Event) {
        let miss = event.turn.as_ref().and_then(|turn| turn.miss.as_ref());
        let cache_break = event.branch.zip(miss).map(|(branch, miss)| CacheBreak {
            time: seconds_since_1970(),
            model: event.caller.model.clone(),
            cause: miss.cause.into(),
            place: miss.place.to_string(),
            fix: miss.fix.clone(),
            tokens: miss.lost.tokens as u64,
            dollars: miss.lost.dollars,
            upstream: event.caller.upstream.clone(),
            client: event.caller.client.clone(),
            conversation: branch.conversation.label(),
            request: event.number,
        });
        let spent = event.spent();
        let mut totals = self.0.lock();
        count_in_row(totals.row(&event.caller), event, spent);
        if let Some(miss) = miss {
            totals.losses.count(&event.caller.client, miss);
        }
        if let Some(reason) = event.unreported {
            *totals.unknown.entry(reason).or_default() += 1;
        }
        count_overall(&mut totals.status, event);
        totals.variants.count(event);
        totals.log.add(event, spent, cache_break.as_ref());
        if let Some(latest) = cache_break {
            totals.status.breaks.insert(0, latest);
            totals.status.breaks.truncate(MAX_BREAKS);
        }
    }

    /// `usage` with `cached` filled in, if this caller's upstream is known to report that. One that
    /// does, such as vLLM, may still be silent on a full miss.
    pub fn complete(&self, caller: &Caller, usage: Usage) -> Usage {
        let reports = || self.0.lock().row(caller).hit_rate.is_some();
        Usage { cached: usage.cached.or_else(|| reports().then_some(0)), ..usage }
    }

    /// The figures of requests. Those of the store are left at their defaults.
    pub fn status(&self, is_append_only: bool) -> CacheStatus {
        let totals = self.0.lock();
        let rows = || totals.rows.values();
        let sum = |count: fn(&TrafficStatus) -> u64| rows().map(count).sum::<u64>();
        let cached_tokens = sum(|row| row.cached_tokens);
        let reported_input = sum(|row| row.hit_rate.map_or(0, |_| row.input_tokens));
        let unknown = totals.unknown.iter().map(|(reason, replies)| Unknown {
            reason: reason.to_string(),
            replies: *replies,
            why: reason.why().into(),
        });
        let unpriced = rows().filter(|row| row.spent.tokens > 0 && row.spent.dollars.is_none());
        let mut status = CacheStatus {
            spent: rows().map(|row| row.spent).sum(),
            lost: rows().map(|row| row.lost).sum(),
            losses: totals.losses.by_cause(),
            unknown: unknown.collect(),
            unpriced: unpriced.map(|row| row.model.clone()).collect(),
            prices: table_credit(),
            requests: sum(|row| row.requests),
            errors: sum(|row| row.errors.values().sum()),
            input_tokens: sum(|row| row.input_tokens),
            cached_tokens,
            written_tokens: sum(|row| row.written_tokens),
            hit_rate: (reported_input > 0).then(|| cached_tokens as f64 / reported_input as f64),
            traffic: rows().cloned().collect(),
            variants: totals.variants.status(),
            ..totals.status.clone()
        };
        let flag = &mut status.append_only;
        flag.enabled = is_append_only;
        flag.saved = status.saved.filter(|_| is_append_only).unwrap_or_default();
        (flag.saved_tokens, flag.savable_tokens) = (flag.saved.tokens, flag.savable.tokens);
        status.advice = totals.losses.advice(&status);
        status
    }

    pub fn read_log<T>(&self, read: impl FnOnce(&ConversationLog) -> T) -> T {
        read(&self.0.lock().log)
    }
}

impl Totals {
    fn row(&mut self, caller: &Caller) -> &mut TrafficStatus {
        let mut caller = caller.clone();
        if self.rows.len() >= MAX_ROWS && !self.rows.contains_key(&caller) {
            caller.model = OTHER.into();
        }
        self.rows.entry(caller).or_insert_with_key(|caller| {
            let Caller { upstream, client, model } = caller.clone();
            TrafficStatus { upstream, client, model, ..TrafficStatus::default() }
        })
    }
}

fn count_overall(status: &mut CacheStatus, event: &Event) {
    status.replies += event.attempts().filter(|attempt| attempt.reply.is_some()).count() as u64;
    status.untracked += u64::from(event.is_untracked);
    if let Some((api, treatment)) = event.treatment {
        count(status.treatments.entry(api.to_string()).or_default(), treatment.as_str());
    }
    if let Some(outcome) = event.retry_outcome {
        count(&mut status.retries, outcome.as_str());
    }
    if let Some(path) = &event.unedited_path {
        let has_room = status.unedited.len() < MAX_PATHS || status.unedited.contains_key(path);
        count(&mut status.unedited, if has_room { path } else { OTHER });
    }
    if let Some(turn) = &event.turn {
        let append_only = &mut status.append_only;
        if let Some(saved) = turn.saved {
            *status.saved.get_or_insert_default() += saved;
            append_only.savable += turn.savable;
        }
        if let Some(outcome) = event.cache {
            count(&mut append_only.turns, outcome.as_str());
        }
        if let Some(reason) = turn.rebase {
            count(&mut append_only.rebases, reason.as_str());
        }
    }
}

fn count_in_row(row: &mut TrafficStatus, event: &Event, spent: Amount) {
    for attempt in event.attempts() {
        row.requests += 1;
        if let Some(error) = &attempt.error {
            count(&mut row.errors, error);
        }
        if let Some(usage) = attempt.reply.and_then(|reply| reply.usage) {
            row.input_tokens += usage.input;
            row.cached_tokens += usage.cached.unwrap_or(0);
            row.written_tokens += usage.written;
            row.output_tokens += usage.output;
            // Once the upstream has shown that it reports its cache, its silence was a miss.
            let is_reported = usage.cached.is_some() || row.hit_rate.is_some();
            row.hit_rate = is_reported.then(|| row.cached_tokens as f64 / row.input_tokens as f64);
        }
    }
    row.spent += spent;
    if row.user_agents.len() < MAX_USER_AGENTS {
        row.user_agents.extend(event.user_agent.clone());
    }
    for code in &event.problems {
        count(&mut row.problems, code.as_str());
    }
    if let Some(miss) = event.turn.as_ref().and_then(|turn| turn.miss.as_ref()) {
        row.breaks += 1;
        count(&mut row.break_causes, miss.cause);
        row.lost += miss.lost;
        row.rebilled_tokens = row.lost.tokens as u64;
    }
}

fn count(counts: &mut BTreeMap<String, u64>, key: &str) {
    *counts.entry(key.into()).or_default() += 1;
}
