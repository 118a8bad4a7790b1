//! The gateway's figures as Prometheus metrics. They are made from the status at each scrape.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;

use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;

use crate::gateway::metrics::add;
use crate::gateway::status::{CacheStatus, TrafficStatus};

type Labels = Vec<(&'static str, String)>;

pub(crate) fn register(to: &mut Registry, status: &CacheStatus, buffered_bytes: usize) {
    for (name, help, value) in [
        ("gateway_buffered_bytes", "Bodies and replies in memory", buffered_bytes),
        ("gateway_conversations", "Conversations that are kept", status.conversations),
    ] {
        to.register(name, help, ConstGauge::new(value as i64));
    }
    for (name, help, value) in [
        ("gateway_replies", "Successful replies from the model APIs", status.replies),
        ("gateway_input_tokens", "Input tokens, cached or not", status.input_tokens),
        (
            "gateway_cached_tokens",
            "Input tokens read from the provider's cache",
            status.cached_tokens,
        ),
        (
            "gateway_written_tokens",
            "Input tokens written to the provider's cache",
            status.written_tokens,
        ),
        ("gateway_comparisons_skipped", "Histories too long to track", status.untracked),
    ] {
        to.register(name, help, ConstCounter::new(value));
    }
    let leases: Family<Labels, Gauge> =
        add(to, "gateway_leases", "Conversations that hold each plugin version");
    for (held, count) in &status.leases {
        let (plugin, version) = held.split_once('@').unwrap_or_default();
        let labels = vec![("plugin", plugin.into()), ("version", version.into())];
        leases.get_or_create(&labels).set(*count as i64);
    }
    let treatments = status.treatments.iter();
    let treatments = treatments.flat_map(|(api, it)| by(vec![("api", api.clone())], "outcome", it));
    counters(
        to,
        "gateway_requests",
        "Requests to a model API, by what was done to them",
        treatments,
    );
    counters(
        to,
        "gateway_retries",
        "Retries after narration",
        by(Vec::new(), "outcome", &status.retries),
    );
    let unedited = by(Vec::new(), "path", &status.unedited);
    counters(to, "gateway_unedited_calls", "Calls on paths that cannot take an overlay", unedited);

    register_traffic(to, &status.traffic);
    register_money(to, status);
    register_append_only(to, status);
    register_variants(to, status);
}

fn register_traffic(to: &mut Registry, traffic: &[TrafficStatus]) {
    let rows = || {
        traffic.iter().map(|row| {
            let names =
                [("upstream", &row.upstream), ("client", &row.client), ("model", &row.model)];
            (Vec::from(names.map(|(key, value)| (key, value.clone()))), row)
        })
    };
    let requests = rows().map(|(labels, row)| (labels, row.requests));
    counters(to, "gateway_traffic_requests", "Calls of a model API", requests);
    let errors = rows().flat_map(|(labels, row)| by(labels, "error", &row.errors));
    counters(
        to,
        "gateway_traffic_errors",
        "Failed calls of a model API, by status or code",
        errors,
    );
    let problems = rows().flat_map(|(labels, row)| by(labels, "code", &row.problems));
    counters(to, "gateway_traffic_problems", "Codes in X-Prompt-Host-Problem", problems);
    let breaks = rows().flat_map(|(labels, row)| by(labels, "cause", &row.break_causes));
    counters(to, "gateway_traffic_cache_breaks", "Lost caches, by cause", breaks);
    let breaks = traffic.iter().flat_map(|row| by(Vec::new(), "cause", &row.break_causes));
    counters(to, "gateway_cache_breaks", "Lost caches, by cause", breaks);
    let tokens = rows().flat_map(|(labels, row)| {
        let counts = [
            ("input", row.input_tokens),
            ("cached", row.cached_tokens),
            ("written", row.written_tokens),
            ("output", row.output_tokens),
            ("rebilled", row.rebilled_tokens),
        ];
        by_kind(labels, counts)
    });
    counters(to, "gateway_traffic_tokens", "Tokens, by kind", tokens);
    let dollars: Family<Labels, Counter<f64, AtomicU64>> =
        add(to, "gateway_traffic_dollars", "US dollars at list prices: spent, and lost of that");
    for (labels, row) in rows() {
        for (kind, amount) in [("spent", row.spent), ("lost", row.lost)] {
            amount.dollars.map(|it| dollars.get_or_create(&with(&labels, "kind", kind)).inc_by(it));
        }
    }
}

/// A net saving can fall, so it is a gauge.
fn register_money(to: &mut Registry, status: &CacheStatus) {
    let lost = status.losses.iter().map(|it| (vec![("cause", it.cause.clone())], it.lost));
    counters(
        to,
        "gateway_lost_tokens",
        "Tokens that missed the cache",
        lost.clone().map(|(labels, it)| (labels, it.tokens as u64)),
    );
    let dollars: Family<Labels, Counter<f64, AtomicU64>> =
        add(to, "gateway_lost_dollars", "What they cost above a read from the cache");
    for (labels, amount) in lost {
        amount.dollars.map(|it| dollars.get_or_create(&labels).inc_by(it));
    }
    let unknown = status.unknown.iter().map(|it| (vec![("reason", it.reason.clone())], it.replies));
    counters(to, "gateway_unknown_replies", "Replies whose figures are not known", unknown);

    let flag = &status.append_only;
    let tokens: Family<Labels, Gauge> =
        add(to, "gateway_append_only_tokens_total", "Net estimates: saved or savable");
    for (kind, count) in [("saved", flag.saved_tokens), ("savable", flag.savable_tokens)] {
        tokens.get_or_create(&vec![("kind", kind.into())]).set(count);
    }
    let dollars: Family<Labels, Gauge<f64, AtomicU64>> = add(
        to,
        "gateway_saving_dollars",
        "Net estimates: saved by all edits, or savable by append-only",
    );
    for (kind, amount) in [("saved", status.saved.unwrap_or_default()), ("savable", flag.savable)] {
        amount.dollars.map(|it| dollars.get_or_create(&vec![("kind", kind.into())]).set(it));
    }
}

fn register_append_only(to: &mut Registry, CacheStatus { append_only: status, .. }: &CacheStatus) {
    let turns = by(Vec::new(), "outcome", &status.turns);
    counters(to, "gateway_append_only_turns", "Turns, by X-Prompt-Host-Cache", turns);
    let rebases = by(Vec::new(), "reason", &status.rebases);
    counters(to, "gateway_append_only_rebases", "New heads, by reason", rebases);
}

fn register_variants(to: &mut Registry, CacheStatus { variants, .. }: &CacheStatus) {
    let counts = variants.iter().flat_map(|variant| {
        let counts = [
            ("conversations", variant.conversations),
            ("turns", variant.turns),
            ("errors", variant.errors),
            ("input-tokens", variant.input_tokens),
            ("cached-tokens", variant.cached_tokens),
            ("output-tokens", variant.output_tokens),
        ];
        by_kind(vec![("variant", variant.name.clone())], counts)
    });
    counters(to, "gateway_variant", "Conversations, turns, errors and tokens, by kind", counts);

    let rates: Family<Labels, Gauge<f64, AtomicU64>> =
        add(to, "gateway_variant_rate", "Rates, with their 95% intervals");
    for variant in variants {
        for (name, rate) in variant.rates().into_iter().filter_map(|(name, it)| Some((name, it?))) {
            for (bound, value) in [("value", rate.value), ("low", rate.low), ("high", rate.high)] {
                let labels = [("variant", &*variant.name), ("rate", name), ("bound", bound)];
                rates.get_or_create(&labels.map(|(key, it)| (key, it.into())).into()).set(value);
            }
        }
    }
}

/// Series with the same labels add up.
fn counters(
    to: &mut Registry,
    name: &str,
    help: &str,
    series: impl Iterator<Item = (Labels, u64)>,
) {
    let family: Family<Labels, Counter> = add(to, name, help);
    for (labels, count) in series {
        family.get_or_create(&labels).inc_by(count);
    }
}

/// A series for each of `counts`, with `labels` and one more.
fn by(
    labels: Labels,
    label: &'static str,
    counts: &BTreeMap<String, u64>,
) -> impl Iterator<Item = (Labels, u64)> {
    counts.iter().map(move |(value, count)| (with(&labels, label, value), *count))
}

fn by_kind<const N: usize>(
    labels: Labels,
    counts: [(&'static str, u64); N],
) -> impl Iterator<Item = (Labels, u64)> {
    counts.into_iter().map(move |(kind, count)| (with(&labels, "kind", kind), count))
}

fn with(labels: &Labels, label: &'static str, value: &str) -> Labels {
    labels.iter().cloned().chain([(label, value.into())]).collect()
}
