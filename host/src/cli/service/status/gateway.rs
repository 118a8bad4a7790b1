//! The gateway's part of `host status`: money, traffic, leases and cache breaks.

use std::cmp::{Ordering, Reverse};
use std::collections::{BTreeMap, BTreeSet};

use crate::base::diagnostic::Code;
use crate::base::text::{counted, printable};
use crate::cli::table::{Cell, table};
use crate::engine::config::variants::DEFAULT_VARIANT;
use crate::gateway::status::{
    Advice, Amount, CacheBreak, CacheStatus, StoreStatus, SuggestedOverlay, TrafficStatus,
    VariantStatus, seconds_since_1970,
};

const BREAKS_SHOWN: usize = 3;
/// These say why a request got no overlay when nothing was wrong.
const NO_OVERLAY: [Code; 2] = [Code::NO_PLUGIN_APPLIED, Code::SIDE_CALL];

pub fn summary(cache: &CacheStatus, verbose: bool) -> String {
    let CacheStatus { input_tokens, cached_tokens, written_tokens, .. } = cache;
    let rate = match cache.hit_rate {
        None if cache.unknown.is_empty() => "not known yet".into(),
        None => "unknown".into(),
        Some(rate) => format!(
            "{:.1}%; of {input_tokens} input tokens, {cached_tokens} were read and {written_tokens} written",
            rate * 100.0
        ),
    };
    let failed =
        if cache.errors > 0 { format!(", {} failed", cache.errors) } else { String::new() };
    let requests = counted(cache.requests as usize, "request");
    let conversations = counted(cache.conversations, "conversation");
    let tables = [
        (!cache.traffic.is_empty()).then(|| traffic_table(&cache.traffic)),
        cache
            .variants
            .iter()
            .any(|it| it.name != DEFAULT_VARIANT)
            .then(|| variant_table(&cache.variants)),
        (!cache.suggested_overlays.is_empty()).then(|| overlay_table(&cache.suggested_overlays)),
        (!cache.unedited.is_empty())
            .then(|| table(&["PATH WITH NO OVERLAY", "CALLS"], counts(&cache.unedited))),
        (!cache.leases.is_empty())
            .then(|| table(&["PLUGIN HELD", "CONVERSATIONS"], counts(&cache.leases))),
        (!cache.breaks.is_empty()).then(|| break_table(&cache.breaks, verbose)),
    ];
    let tables: String = tables.iter().flatten().flat_map(|table| ["\n", table]).collect();
    let mut lines = money_lines(cache);
    lines.push(format!("cache hit rate: {rate} ({requests}{failed}; {conversations})"));
    lines.extend(saving_lines(cache));
    lines.extend(store_line(&cache.store));
    lines.extend(doubt_lines(cache));
    format!("{}\n{tables}", lines.join("\n"))
}

/// What was spent, what was lost and to what, and the change that would save most.
fn money_lines(cache: &CacheStatus) -> Vec<String> {
    let is_unknown = !cache.unknown.is_empty();
    let spent =
        if is_unknown && cache.spent.tokens == 0 { "unknown".into() } else { amount(cache.spent) };
    let causes =
        cache.losses.iter().map(|it| format!("{} x{} ({})", it.cause, it.count, brief(it.lost)));
    let lost = match Vec::from_iter(causes).join(", ") {
        causes if !causes.is_empty() => {
            let about = if cache.hit_rate.is_none() { "about " } else { "" };
            format!("{about}{}, to {causes}", amount(cache.lost))
        }
        _ if is_unknown && cache.hit_rate.is_none() => "unknown".into(),
        _ => "nothing".into(),
    };
    let mut lines = vec![format!("spent: {spent}"), format!("lost: {lost}")];
    lines.extend(cache.advice.iter().map(|Advice { change, saves }| {
        format!("best change: {change}; it is worth about {}", amount(*saves))
    }));
    lines
}

fn saving_lines(CacheStatus { append_only: flag, saved, .. }: &CacheStatus) -> Vec<String> {
    let net = |saving: Amount| match saving.rank().cmp(&(0, 0)) {
        Ordering::Equal => "saved nothing".into(),
        Ordering::Greater => format!("saved {}", amount(saving)),
        Ordering::Less => format!("cost {} more", amount(-saving)),
    };
    let mut lines = match (*saved, flag.enabled) {
        (None, true) => {
            vec!["append-only: on; its saving is unknown until a reply says what was cached".into()]
        }
        (None, false) => vec![
            "append-only: off; its saving is unknown until a reply says what was cached".into(),
        ],
        (Some(saved), true) => {
            vec![format!("append-only: on; with any overlays, it {} (an estimate)", net(saved))]
        }
        (Some(saved), false) => {
            let overlays = (saved.rank() != (0, 0))
                .then(|| format!("overlays: they {} (an estimate)", net(saved)));
            let flag =
                format!("append-only: off; it would have {} (an estimate)", net(flag.savable));
            overlays.into_iter().chain([flag]).collect()
        }
    };
    let counts = [("turns", &flag.turns), ("rebases", &flag.rebases)];
    let counts = counts.into_iter().filter(|(_, counts)| !counts.is_empty());
    lines.extend(counts.map(|(name, counts)| format!("  {name}: {}", tally(counts))));
    lines
}

/// What the figures leave out, and what they rest on.
fn doubt_lines(cache: &CacheStatus) -> Vec<String> {
    let unknown = cache.unknown.iter();
    let mut lines =
        Vec::from_iter(unknown.map(|it| {
            format!("unknown for {}: {}", counted(it.replies as usize, "request"), it.why)
        }));
    if !cache.unpriced.is_empty() {
        let models = printable(&listed(&cache.unpriced), 200);
        lines.push(format!(
            "no price for {models}, which the dollars leave out: give `input` and `output` under [prices] in host.toml"
        ));
    }
    if cache.spent.dollars.is_some() {
        lines.push(format!(
            "dollars are estimates, from [prices] or else list prices ({})",
            cache.prices
        ));
    }
    lines
}

fn dollars(dollars: f64) -> String {
    let decimals =
        [1.0, 0.001].into_iter().filter(|bound| dollars != 0.0 && dollars.abs() < *bound).count();
    format!("${dollars:.0$}", 2 + 2 * decimals)
}

/// Dollars and tokens can differ in sign, as when more is written to the cache.
fn amount(Amount { tokens, dollars: worth }: Amount) -> String {
    match worth {
        Some(worth) if tokens < 0 => dollars(worth),
        Some(worth) => format!("{} ({tokens} tokens)", dollars(worth)),
        None => format!("{tokens} tokens"),
    }
}

fn brief(amount: Amount) -> String {
    amount.dollars.map_or_else(|| format!("{} tokens", amount.tokens), dollars)
}

fn listed(names: &BTreeSet<String>) -> String {
    Vec::from_iter(names.iter().map(String::as_str)).join(", ")
}

fn counts(counts: &BTreeMap<String, impl std::fmt::Display>) -> Vec<Vec<Cell>> {
    counts.iter().map(|(name, count)| vec![Cell::text(name), Cell::number(count)]).collect()
}

fn store_line(
    StoreStatus { kind, unavailable, failures, last_failure }: &StoreStatus,
) -> Option<String> {
    let Some(last) = last_failure else {
        return (kind != "memory").then(|| format!("state: {kind}"));
    };
    let now = if *unavailable { ", unavailable" } else { "" };
    Some(format!(
        "state: {kind}{now}; {}, the last: {last}",
        counted(*failures as usize, "failure")
    ))
}

pub(super) fn tally(counts: &BTreeMap<String, u64>) -> String {
    let each = counts.iter().map(|(name, count)| format!("{name} x{count}"));
    each.collect::<Vec<_>>().join(", ")
}

fn traffic_table(traffic: &[TrafficStatus]) -> String {
    let row = |row: &TrafficStatus| {
        let rate = row.hit_rate.map_or("-".into(), |rate| format!("{:.1}%", 100.0 * rate));
        let spent = row.spent.dollars.map_or("-".into(), dollars);
        let figures = [
            row.requests.to_string(),
            spent,
            rate,
            row.breaks.to_string(),
            row.rebilled_tokens.to_string(),
        ];
        let is_bare = |(code, _): &(String, u64)| NO_OVERLAY.iter().any(|it| it.as_str() == code);
        let (bare, problems) = row.problems.clone().into_iter().partition(is_bare);
        let notes = [tally(&row.errors), tally(&problems), tally(&bare), listed(&row.user_agents)];
        let names = [&row.upstream, &row.client, &row.model].map(Cell::text);
        names.into_iter().chain(figures.map(Cell::number)).chain(notes.map(Cell::text)).collect()
    };
    let figures = ["REQUESTS", "SPENT", "CACHED", "BREAKS", "RE-BILLED"];
    let notes = ["ERRORS", "PROBLEMS", "NO OVERLAY", "USER AGENT"];
    let headings = [&["UPSTREAM", "CLIENT", "MODEL"], &figures[..], &notes];
    let mut rows = Vec::from_iter(traffic);
    rows.sort_by_key(|row| Reverse(row.spent.rank()));
    table(&headings.concat(), rows.into_iter().map(row).collect())
}

fn overlay_table(overlays: &[SuggestedOverlay]) -> String {
    let row = |it: &SuggestedOverlay| {
        vec![
            Cell::text(&it.name),
            Cell::text(listed(&it.models)),
            Cell::number(it.requests),
            Cell::text(&it.flag),
        ]
    };
    let headings = ["OVERLAY THAT IS OFF", "MATCHES", "REQUESTS", "TURN IT ON WITH"];
    table(&headings, overlays.iter().map(row).collect())
}

fn variant_table(variants: &[VariantStatus]) -> String {
    let row = |it: &VariantStatus| {
        let counts = [
            it.conversations,
            it.turns,
            it.errors,
            it.input_tokens,
            it.cached_tokens,
            it.output_tokens,
        ];
        let rates = it.rates().map(|(_, rate)| match rate {
            Some(rate) => {
                let [value, low, high] = [rate.value, rate.low, rate.high].map(|it| 100.0 * it);
                Cell::number(format!("{value:.0}% ({low:.0}-{high:.0})"))
            }
            None => Cell::number("-"),
        });
        [Cell::text(&it.name)].into_iter().chain(counts.map(Cell::number)).chain(rates).collect()
    };
    let counts = ["VARIANT", "CONVERSATIONS", "TURNS", "ERRORS", "INPUT", "CACHED", "OUTPUT"];
    let headings = [&counts[..], &["FAILED", "HIT RATE", "CALL A TOOL", "ONLY NARRATE"]].concat();
    table(&headings, variants.iter().map(row).collect())
        + "Each rate is shown with its 95% confidence interval, computed over conversations.\n"
}

fn break_table(breaks: &[CacheBreak], verbose: bool) -> String {
    let now = seconds_since_1970();
    let row = |found: &CacheBreak| {
        let mut cells = vec![
            Cell::number(format!("{} s", now.saturating_sub(found.time))),
            Cell::number(found.request),
            Cell::text(&found.client),
            Cell::text(&found.model),
            Cell::text(&found.cause),
            Cell::number(found.tokens),
            Cell::text(&found.place),
        ];
        cells.extend(verbose.then(|| Cell::text(&found.fix)));
        cells
    };
    let headings = ["AGO", "REQUEST", "CLIENT", "MODEL", "CACHE BREAK", "TOKENS", "WHERE", "FIX"];
    let shown = breaks.iter().take(if verbose { usize::MAX } else { BREAKS_SHOWN });
    table(&headings[..headings.len() - usize::from(!verbose)], shown.map(row).collect())
}
