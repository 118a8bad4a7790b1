//! What has passed through the gateway, in all and by upstream, client and model.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::registry::Registry;

use super::metrics::{Labels, add};
use super::status::TrafficStatus;
use crate::base::diagnostic::Code;
use crate::base::text::printable;
use crate::wire::reply::Usage;

/// Clients choose model ids, so past this many rows a new model is counted as `OTHER_MODELS`.
const MAX_ROWS: usize = 200;
const OTHER_MODELS: &str = "(other)";
const MAX_MODEL_CHARS: usize = 100;

pub(crate) struct Traffic {
    metrics: Arc<Metrics>,
    rows: Mutex<BTreeMap<Labels<3>, Arc<Row>>>,
}

struct Metrics {
    requests: Family<Labels<3>, Counter>,
    errors: Family<Labels<4>, Counter>,
    problems: Family<Labels<4>, Counter>,
    tokens: Family<Labels<4>, Counter>,
    breaks: Family<Labels<4>, Counter>,
    all_replies: Counter,
    all_input: Counter,
    all_cached: Counter,
    all_written: Counter,
    all_breaks: Family<Labels<1>, Counter>,
}

/// One client's use of one model at one upstream.
pub(crate) struct Row {
    labels: Labels<3>,
    metrics: Arc<Metrics>,
    counts: Mutex<Counts>,
}

struct Counts {
    shown: TrafficStatus,
    /// Input tokens of the replies so far, while none of them has said how much was cached.
    unreported_input: Option<u64>,
}

impl Traffic {
    pub fn register(to: &mut Registry) -> Self {
        let metrics = Metrics {
            requests: add(to, "gateway_traffic_requests", "Calls of a model API"),
            errors: add(
                to,
                "gateway_traffic_errors",
                "Failed calls of a model API, by status or code",
            ),
            problems: add(to, "gateway_traffic_problems", "Codes in X-Prompt-Host-Problem"),
            tokens: add(to, "gateway_traffic_tokens", "Tokens, by kind"),
            breaks: add(to, "gateway_traffic_cache_breaks", "Lost caches, by cause"),
            all_replies: add(to, "gateway_replies", "Successful replies from the model APIs"),
            all_input: add(to, "gateway_input_tokens", "Input tokens, cached or not"),
            all_cached: add(
                to,
                "gateway_cached_tokens",
                "Input tokens read from the provider's cache",
            ),
            all_written: add(
                to,
                "gateway_written_tokens",
                "Input tokens written to the provider's cache",
            ),
            all_breaks: add(to, "gateway_cache_breaks", "Lost caches, by cause"),
        };
        Self { metrics: Arc::new(metrics), rows: Mutex::default() }
    }

    pub fn row(&self, upstream: &str, client: &str, model: &str) -> Arc<Row> {
        let mut labels = [
            ("upstream", upstream.into()),
            ("client", client.into()),
            ("model", printable(model.trim(), MAX_MODEL_CHARS)),
        ];
        let mut rows = self.rows.lock().unwrap_or_else(PoisonError::into_inner);
        if rows.len() >= MAX_ROWS && !rows.contains_key(&labels) {
            labels[2].1 = OTHER_MODELS.into();
        }
        Arc::clone(rows.entry(labels).or_insert_with_key(|labels| {
            let [upstream, client, model] = labels.clone().map(|(_, value)| value);
            let shown = TrafficStatus { upstream, client, model, ..TrafficStatus::default() };
            let counts = Mutex::new(Counts { shown, unreported_input: Some(0) });
            Arc::new(Row { labels: labels.clone(), metrics: Arc::clone(&self.metrics), counts })
        }))
    }

    pub fn status(&self) -> Vec<TrafficStatus> {
        let rows = self.rows.lock().unwrap_or_else(PoisonError::into_inner);
        rows.values().map(|row| row.counts().shown.clone()).collect()
    }
}

impl Row {
    fn counts(&self) -> MutexGuard<'_, Counts> {
        self.counts.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn add(&self, to: &Family<Labels<4>, Counter>, label: (&'static str, &str), amount: u64) {
        let [upstream, client, model] = self.labels.clone();
        to.get_or_create(&[upstream, client, model, (label.0, label.1.into())]).inc_by(amount);
    }

    /// Its upstream, its client and its model.
    pub fn names(&self) -> [String; 3] {
        self.labels.clone().map(|(_, value)| value)
    }

    pub fn count_request(&self) {
        self.metrics.requests.get_or_create(&self.labels).inc();
        self.counts().shown.requests += 1;
    }

    /// `error` is the upstream's status, or our code for why there was no whole reply.
    pub fn count_error(&self, error: &str) {
        self.add(&self.metrics.errors, ("error", error), 1);
        *self.counts().shown.errors.entry(error.into()).or_default() += 1;
    }

    pub fn count_problem(&self, code: Code) {
        self.add(&self.metrics.problems, ("code", code.as_str()), 1);
        *self.counts().shown.problems.entry(code.to_string()).or_default() += 1;
    }

    pub fn count_break(&self, cause: &str, rebilled_tokens: u64) {
        self.metrics.all_breaks.get_or_create(&[("cause", cause.into())]).inc();
        self.add(&self.metrics.breaks, ("cause", cause), 1);
        self.add(&self.metrics.tokens, ("kind", "rebilled"), rebilled_tokens);
        let shown = &mut self.counts().shown;
        shown.breaks += 1;
        shown.rebilled_tokens = shown.rebilled_tokens.saturating_add(rebilled_tokens);
    }

    /// Gives the usage with `cached` filled in, if this upstream is known to report it. One that
    /// does, such as vLLM, may still be silent on a full miss.
    pub fn count_reply(&self, usage: Option<Usage>) -> Option<Usage> {
        let metrics = &self.metrics;
        metrics.all_replies.inc();
        let (mut usage, mut counts) = (usage?, self.counts());
        let Counts { shown, unreported_input } = &mut *counts;
        let input = match unreported_input {
            Some(held) if usage.cached.is_none() => {
                *held = held.saturating_add(usage.input);
                0
            }
            held => {
                usage.cached = usage.cached.or(Some(0));
                held.take().unwrap_or(0).saturating_add(usage.input)
            }
        };
        for (kind, amount, count, total) in [
            ("input", input, &mut shown.input_tokens, Some(&metrics.all_input)),
            (
                "cached",
                usage.cached.unwrap_or(0),
                &mut shown.cached_tokens,
                Some(&metrics.all_cached),
            ),
            ("written", usage.written, &mut shown.written_tokens, Some(&metrics.all_written)),
            ("output", usage.output, &mut shown.output_tokens, None),
        ] {
            *count = count.saturating_add(amount);
            self.add(&metrics.tokens, ("kind", kind), amount);
            total.map(|total| total.inc_by(amount));
        }
        Some(usage)
    }
}
