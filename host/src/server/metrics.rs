//! What the service counts and logs. A diagnostic's message can quote a prompt, so labels and log
//! fields hold only codes, routes, numbers and plugin names.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::{MatchedPath, Request, State};
use axum::middleware::Next;
use axum::response::Response;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::sync::Mutex;
use crate::engine::host::{Event, PluginListing};
use crate::engine::live::Generation;
use crate::engine::plugin::PluginId;
use crate::gateway::metrics::{Labels, add};

pub(super) const METRICS_PREFIX: &str = "prompt_host";

pub(crate) struct Metrics {
    calls: Family<Labels<1>, Counter>,
    failures: Family<Labels<2>, Counter>,
    fuel: Family<Labels<1>, Counter>,
    call_seconds: Family<Labels<1>, Histogram>,
    memo_hits: Family<Labels<1>, Counter>,
    in_use: Family<Labels<3>, Gauge>,
    reloads: Family<Labels<1>, Counter>,
    generation: Gauge,
    problems: Gauge,
    render_problems: Family<Labels<1>, Counter>,
    requests: Family<Labels<2>, Counter>,
    request_seconds: Family<Labels<1>, Histogram>,
    /// Those within the limit, which is checked against this.
    pub connections: Gauge,
    pub connections_past_limit: Counter,
    pub accept_failures: Counter,
    timeouts: Family<Labels<1>, Counter>,
    /// By file, so that a bad version's failures are not laid at the good one's door.
    tallies: Mutex<HashMap<PluginId, Tally>>,
}

#[derive(Clone, Default)]
pub(crate) struct Tally {
    pub calls: u64,
    pub failures: BTreeMap<String, u64>,
}

/// Buckets from 25 microseconds to 6.5 seconds.
fn add_timer(to: &mut Registry, name: &str, help: &str) -> Family<Labels<1>, Histogram> {
    let timer: Family<_, _> =
        Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.000_025, 4.0, 10)));
    to.register(name, help, timer.clone());
    timer
}

impl Metrics {
    pub fn register(to: &mut Registry, dropped_log_lines: Counter) -> Self {
        to.register(
            "log_lines_dropped",
            "Log lines dropped because the log was not being read",
            dropped_log_lines,
        );
        Self {
            calls: add(to, "plugin_calls", "Calls of a plugin: stable, turn and tool"),
            failures: add(to, "plugin_failures", "Calls that failed, by diagnostic code"),
            fuel: add(to, "plugin_fuel", "Fuel that a plugin has used"),
            call_seconds: add_timer(to, "plugin_call_seconds", "Time of one call"),
            memo_hits: add(
                to,
                "plugin_memo_hits",
                "Stable and tool calls answered from the render cache",
            ),
            in_use: add(to, "plugin_in_use", "1 for each plugin file that is in use"),
            reloads: add(to, "reloads", "Reloads, by outcome"),
            generation: add(to, "generation", "The number of the generation that is served"),
            problems: add(to, "load_problems", "Warnings and errors that `host status` shows"),
            render_problems: add(to, "render_problems", "Warnings and errors in renders, by code"),
            requests: add(to, "http_requests", "Requests, by route and status"),
            request_seconds: add_timer(
                to,
                "http_request_seconds",
                "Time until a response's headers are sent",
            ),
            connections: add(to, "connections", "Open connections that count against the limit"),
            connections_past_limit: add(
                to,
                "connections_past_limit",
                "Connections refused at the connection limit",
            ),
            accept_failures: add(to, "accept_failures", "Failures to accept a connection"),
            timeouts: add(to, "connection_timeouts", "Stalled connections closed, by limit"),
            tallies: Mutex::default(),
        }
    }

    pub fn tally_of(&self, listing: &PluginListing) -> Tally {
        id_of(listing).and_then(|id| self.tallies.lock().get(&id).cloned()).unwrap_or_default()
    }

    /// Text and provider formats have no place for diagnostics, so this is where they show.
    pub fn count_problems<'a>(&self, diagnostics: impl IntoIterator<Item = &'a Diagnostic>) {
        for found in diagnostics.into_iter().filter(|found| found.is_problem()) {
            self.render_problems.get_or_create(&[("code", found.code.to_string())]).inc();
            tracing::debug!(code = found.code.as_str(), plugin = found.plugin, "render problem");
        }
    }

    pub fn count_timeout(&self, limit: &'static str) {
        self.timeouts.get_or_create(&[("limit", limit.into())]).inc();
        tracing::debug!(limit, "a stalled connection was closed");
    }

    pub fn count_reload(&self, generation: &Generation) {
        let outcome = generation.outcome().as_str();
        tracing::info!(outcome, "reloaded");
        self.reloads.get_or_create(&[("outcome", outcome.into())]).inc();
        self.announce(generation);
    }

    /// Describes `generation` in the gauges and the log.
    pub fn announce(&self, generation: &Generation) {
        let (host, number) = (generation.host(), generation.number());
        let mut names = Vec::new();
        self.in_use.clear();
        for plugin in host.active_plugins().map(|active| &active.plugin) {
            let (name, version) = (plugin.name(), plugin.manifest.version.to_string());
            names.push(format!("{name}@{version}"));
            let sha256 = plugin.sha256().into();
            let labels = [("plugin", name.into()), ("version", version), ("sha256", sha256)];
            self.in_use.get_or_create(&labels).set(1);
        }
        let listed: HashSet<PluginId> = host.plugins().iter().filter_map(id_of).collect();
        self.tallies.lock().retain(|id, _| listed.contains(id));

        let mut diagnostics = [&host.load_diagnostics(), generation.problems()].concat();
        diagnostics.retain(Diagnostic::is_problem);
        self.generation.set(number.cast_signed());
        self.problems.set(diagnostics.len() as i64);
        tracing::info!(generation = number, plugins = names.join(" "), "serving");
        for Diagnostic { code, plugin, .. } in diagnostics {
            tracing::warn!(code = code.as_str(), plugin, "load problem; `host status` explains it");
        }
    }

    pub fn record(&self, event: Event<'_>) {
        match event {
            Event::PluginCall { plugin, sha256, fuel, duration, failure } => {
                let plugin = PluginId { name: plugin.into(), sha256: sha256.into() };
                self.record_call(plugin, fuel, duration, failure);
            }
            Event::MemoHit { plugin, .. } => {
                self.memo_hits.get_or_create(&[("plugin", plugin.into())]).inc();
            }
        }
    }

    fn record_call(&self, plugin: PluginId, fuel: u64, took: Duration, failure: Option<Code>) {
        let labels = [("plugin", plugin.name.clone())];
        self.calls.get_or_create(&labels).inc();
        self.fuel.get_or_create(&labels).inc_by(fuel);
        self.call_seconds.get_or_create(&labels).observe(took.as_secs_f64());
        if let Some(code) = failure {
            let [of_plugin] = labels;
            self.failures.get_or_create(&[of_plugin, ("code", code.to_string())]).inc();
            tracing::warn!(code = code.as_str(), plugin = plugin.name, "plugin call failed");
        }
        let mut tallies = self.tallies.lock();
        let tally = tallies.entry(plugin).or_default();
        tally.calls += 1;
        if let Some(code) = failure {
            *tally.failures.entry(code.to_string()).or_default() += 1;
        }
    }
}

fn id_of(listing: &PluginListing) -> Option<PluginId> {
    Some(PluginId { name: listing.name.clone(), sha256: listing.sha256.clone()? })
}

pub(crate) async fn observe_request(
    State(metrics): State<Arc<Metrics>>,
    request: Request,
    next: Next,
) -> Response {
    // The route's pattern, since the path itself is the client's text.
    let matched = request.extensions().get::<MatchedPath>().cloned();
    let route = matched.as_ref().map_or("other", MatchedPath::as_str);
    let started = Instant::now();
    let response = next.run(request).await;
    let (status, seconds) = (response.status().as_u16(), started.elapsed().as_secs_f64());

    let Metrics { requests, request_seconds, .. } = &*metrics;
    requests.get_or_create(&[("route", route.into()), ("status", status.to_string())]).inc();
    request_seconds.get_or_create(&[("route", route.into())]).observe(seconds);
    match response.extensions().get::<Code>().map(|code| code.as_str()) {
        Some(code) => tracing::info!(route, status, seconds, code, "request failed"),
        None => tracing::debug!(route, status, seconds, "request"),
    }
    response
}
