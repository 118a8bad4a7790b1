//! The one aggregate of finished requests. `host status`, the metrics and the page all read it.

mod conversations;
mod event;
pub(crate) mod metrics;
mod variants;

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::status::{CacheBreak, CacheStatus, TrafficStatus, seconds_since_1970};
use crate::wire::api::reply::Usage;
pub(crate) use conversations::{
    BreakGroup, ConversationLog, ConversationSummary, ConversationTurns,
};
pub(crate) use event::{
    Attempt, Branch, Caller, Event, ReplyFigures, RetryOutcome, Treatment, TurnFigures,
};
use variants::Variants;

/// Clients choose model ids and paths, so past this many of either a new one is counted as `OTHER`.
const MAX_ROWS: usize = 200;
const MAX_PATHS: usize = 20;
const OTHER: &str = "(other)";
const MAX_BREAKS: usize = 20;

#[derive(Default)]
pub(crate) struct Stats(Mutex<Totals>);

#[derive(Default)]
struct Totals {
    /// The figures that are counted as they are shown. The others are derived from the fields below.
    status: CacheStatus,
    rows: BTreeMap<Caller, Row>,
    variants: Variants,
    log: ConversationLog,
}

struct Row {
    status: TrafficStatus,
    /// Input tokens of the replies so far, while none of them has said how much was cached.
    unreported_input: Option<u64>,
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
            tokens: miss.tokens,
            upstream: event.caller.upstream.clone(),
            client: event.caller.client.clone(),
            conversation: branch.conversation.label(),
            request: event.number,
        });
        let mut totals = self.lock();
        totals.row(&event.caller).count(event);
        count_overall(&mut totals.status, event);
        totals.variants.count(event);
        totals.log.add(event, cache_break.as_ref());
        if let Some(latest) = cache_break {
            totals.status.breaks.insert(0, latest);
            totals.status.breaks.truncate(MAX_BREAKS);
        }
    }

    /// `usage` with `cached` filled in, if this caller's upstream is known to report that. One that
    /// does, such as vLLM, may still be silent on a full miss.
    pub fn complete(&self, caller: &Caller, usage: Usage) -> Usage {
        let reports = || self.lock().row(caller).unreported_input.is_none();
        Usage { cached: usage.cached.or_else(|| reports().then_some(0)), ..usage }
    }

    /// The figures of requests. Those of the store and of the options are left at their defaults.
    pub fn status(&self) -> CacheStatus {
        let totals = self.lock();
        let traffic: Vec<_> = totals.rows.values().map(|row| row.status.clone()).collect();
        let sum = |count: fn(&TrafficStatus) -> u64| {
            traffic.iter().map(count).fold(0, u64::saturating_add)
        };
        let (input_tokens, cached_tokens) = (sum(|it| it.input_tokens), sum(|it| it.cached_tokens));
        CacheStatus {
            requests: sum(|row| row.requests),
            errors: sum(|row| row.errors.values().sum()),
            input_tokens,
            cached_tokens,
            written_tokens: sum(|row| row.written_tokens),
            hit_rate: (input_tokens > 0).then(|| cached_tokens as f64 / input_tokens as f64),
            traffic,
            variants: totals.variants.status(),
            ..totals.status.clone()
        }
    }

    pub fn read_log<T>(&self, read: impl FnOnce(&ConversationLog) -> T) -> T {
        read(&self.lock().log)
    }

    fn lock(&self) -> MutexGuard<'_, Totals> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Totals {
    fn row(&mut self, caller: &Caller) -> &mut Row {
        let mut caller = caller.clone();
        if self.rows.len() >= MAX_ROWS && !self.rows.contains_key(&caller) {
            caller.model = OTHER.into();
        }
        self.rows.entry(caller).or_insert_with_key(|caller| {
            let Caller { upstream, client, model } = caller.clone();
            let status = TrafficStatus { upstream, client, model, ..TrafficStatus::default() };
            Row { status, unreported_input: Some(0) }
        })
    }
}

fn attempts(event: &Event) -> impl Iterator<Item = &Attempt> {
    [&event.first].into_iter().chain(&event.retry)
}

fn count_overall(status: &mut CacheStatus, event: &Event) {
    status.replies += attempts(event).filter(|attempt| attempt.reply.is_some()).count() as u64;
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
        add(&mut append_only.saved_tokens, turn.saved_tokens);
        add(&mut append_only.savable_tokens, turn.savable_tokens);
        if let Some(outcome) = event.cache {
            count(&mut append_only.turns, outcome.as_str());
        }
        if let Some(reason) = turn.rebase {
            count(&mut append_only.rebases, reason.as_str());
        }
    }
}

impl Row {
    fn count(&mut self, event: &Event) {
        for attempt in attempts(event) {
            self.status.requests += 1;
            if let Some(error) = &attempt.error {
                count(&mut self.status.errors, error);
            }
            if let Some(usage) = attempt.reply.and_then(|reply| reply.usage) {
                self.count_tokens(usage);
            }
        }
        for code in &event.problems {
            count(&mut self.status.problems, code.as_str());
        }
        if let Some(miss) = event.turn.as_ref().and_then(|turn| turn.miss.as_ref()) {
            self.status.breaks += 1;
            count(&mut self.status.break_causes, miss.cause);
            add(&mut self.status.rebilled_tokens, miss.tokens);
        }
    }

    /// Input counts towards the hit rate only once the upstream has shown that it reports its cache.
    fn count_tokens(&mut self, usage: Usage) {
        let status = &mut self.status;
        match &mut self.unreported_input {
            Some(held) if usage.cached.is_none() => add(held, usage.input),
            held => {
                add(&mut status.input_tokens, held.take().unwrap_or(0).saturating_add(usage.input))
            }
        }
        add(&mut status.cached_tokens, usage.cached.unwrap_or(0));
        add(&mut status.written_tokens, usage.written);
        add(&mut status.output_tokens, usage.output);
    }
}

fn count(counts: &mut BTreeMap<String, u64>, key: &str) {
    *counts.entry(key.into()).or_default() += 1;
}

/// An upstream may report any number.
fn add(total: &mut u64, amount: u64) {
    *total = total.saturating_add(amount);
}
