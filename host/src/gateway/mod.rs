//! The gateway: forwards `/v1` to the operator's upstream, with the overlays merged in on the way.

mod append;
mod arms;
mod budget;
mod call;
mod capture;
mod commentary;
mod connections;
mod conversation;
mod decode;
mod diagnosis;
mod exchange;
mod forward;

#[cfg(any(test, fuzzing))]
mod fuzz;
mod headers;
mod key;
pub(crate) mod metrics;
mod narration;
mod options;
mod read;
mod recent;
mod route;
mod splice;
#[cfg(test)]
mod splice_tests;
pub(crate) mod status;
mod steps;
mod trace;
mod traffic;
pub(crate) mod turn_log;
mod upstream;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use tokio::sync::watch;

use crate::base::diagnostic::{Diagnostic, Result};
use crate::engine::host::Host;
use crate::engine::live::LiveHost;
use crate::engine::prompt::Prompt;
use crate::engine::request::Request;
use crate::wire::api::Api;
use crate::wire::body::Placement;
use append::Tally;
#[cfg(any(test, fuzzing))]
pub(crate) use append::fuzz_updates;
use arms::Arms;
pub(crate) use budget::{Budget, SMALL_BYTES};
pub(crate) use capture::Captures;
pub(crate) use connections::http_client;
use conversation::Conversations;
#[cfg(all(any(test, fuzzing), any(feature = "sqlite", feature = "redis")))]
pub(crate) use conversation::fuzz_stored_entry;
pub(crate) use decode::{Codings, Payload};
use diagnosis::Diagnosis;
use exchange::Ledger;
#[cfg(any(test, fuzzing))]
pub(crate) use fuzz::fuzz_event_stream;
use metrics::{Labels, add};
pub(crate) use options::GatewayOptions;
use route::Upstreams;
pub(crate) use route::{Endpoint, is_gateway_path};
#[cfg(any(test, fuzzing))]
pub(crate) use splice::overlaid;
use status::{CacheStatus, TrafficStatus};
pub(crate) use trace::PROBLEM_HEADER;
use traffic::Traffic;
use turn_log::TurnLog;

/// What the gateway needs of the server around it.
pub(crate) trait Renderer: Sync {
    /// Renders without blocking the threads that serve connections.
    fn render(
        &self,
        host: &Arc<Host>,
        request: Request,
    ) -> impl Future<Output = Result<Prompt>> + Send;

    fn report(&self, diagnostics: &[Diagnostic]);
}

pub(crate) struct Gateway {
    pub upstreams: Upstreams,
    placement: Placement,
    is_append_only: bool,
    retries_narration: bool,
    hold_timeout: Duration,
    buffers_commentary: bool,
    live: LiveHost,
    budget: Budget,
    ledger: Arc<Ledger>,
    traffic: Traffic,
    arms: Arc<Arms>,
    pub captures: Option<Captures>,
    /// Numbers the requests to model APIs.
    arrivals: AtomicU64,
    /// Whether streams are to end, since the process is about to.
    is_ending: watch::Sender<bool>,
    unfollowed: Counter,
    conversations: Gauge,
    buffered: Gauge,
    leases: Family<Labels<2>, Gauge>,
    requests: Family<Labels<2>, Counter>,
    retries: Family<Labels<1>, Counter>,
}

impl Gateway {
    pub fn start(
        options: GatewayOptions,
        live: LiveHost,
        budget: &Budget,
        registry: &mut Registry,
    ) -> Result<Arc<Self>> {
        if options.retry_narration {
            narration::prepare();
        }
        let ledger = Ledger {
            conversations: Conversations::open(live.clone(), &options, registry)?,
            diagnosis: Diagnosis::new(),
            recent: recent::RecentBodies::new(),
            tally: Tally::register(options.append_only, registry),
            turns: TurnLog::default(),
        };
        Ok(Arc::new(Self {
            upstreams: options.upstreams,
            placement: options.placement,
            is_append_only: options.append_only,
            retries_narration: options.retry_narration,
            hold_timeout: Duration::from_secs(options.hold_timeout.get().into()),
            buffers_commentary: options.buffer_commentary,
            live,
            budget: budget.clone(),
            buffered: add(registry, "gateway_buffered_bytes", "Bodies and replies in memory"),
            ledger: Arc::new(ledger),
            traffic: Traffic::register(registry),
            arms: Arms::register(registry),
            captures: Captures::new(options.capture.0 as usize),
            arrivals: AtomicU64::new(0),
            is_ending: watch::Sender::new(false),
            unfollowed: add(registry, "gateway_comparisons_skipped", "Histories too long to track"),
            conversations: add(registry, "gateway_conversations", "Conversations that are kept"),
            leases: add(registry, "gateway_leases", "Conversations that hold each plugin version"),
            requests: add(
                registry,
                "gateway_requests",
                "Requests to a model API, by what was done to them",
            ),
            retries: add(registry, "gateway_retries", "Retries after narration, by outcome"),
        }))
    }

    /// Ends each stream, now and from now on, with its API's error event.
    pub fn end_streams(&self) {
        self.is_ending.send_replace(true);
    }

    pub async fn status(&self) -> CacheStatus {
        let (conversations, leases) = self.ledger.conversations.census().await;
        let traffic = self.traffic.status();
        let sum = |count: fn(&TrafficStatus) -> u64| {
            traffic.iter().map(count).fold(0, u64::saturating_add)
        };
        let (input_tokens, cached_tokens) = (sum(|it| it.input_tokens), sum(|it| it.cached_tokens));
        CacheStatus {
            gateway: true,
            requests: sum(|row| row.requests),
            errors: sum(|row| row.errors.values().sum()),
            input_tokens,
            cached_tokens,
            written_tokens: sum(|row| row.written_tokens),
            hit_rate: (input_tokens > 0).then(|| cached_tokens as f64 / input_tokens as f64),
            conversations,
            leases,
            breaks: self.ledger.diagnosis.breaks(),
            traffic,
            variants: self.arms.status(),
            append_only: self.ledger.tally.status(),
            store: self.ledger.conversations.store_status(),
        }
    }

    pub fn turn_log(&self) -> &TurnLog {
        &self.ledger.turns
    }

    /// Counts what the store holds now, for a scrape of the metrics.
    pub async fn update_gauges(&self) {
        let (conversations, leases) = self.ledger.conversations.census().await;
        self.conversations.set(conversations as i64);
        self.buffered.set(self.budget.used() as i64);
        self.arms.update_gauges();
        self.leases.clear();
        for (held, count) in &leases {
            let (plugin, version) = held.split_once('@').unwrap_or_default();
            let labels = [("plugin", plugin.into()), ("version", version.into())];
            self.leases.get_or_create(&labels).set(*count as i64);
        }
    }

    fn count_request(&self, api: Api, outcome: &str) {
        self.requests.get_or_create(&[("api", api.to_string()), ("outcome", outcome.into())]).inc();
    }
}
