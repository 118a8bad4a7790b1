//! The gateway: forwards the providers' paths to the operator's upstream, with the overlays merged in on the way.

mod budget;
mod capture;
mod compare;
mod connections;
mod decode;
mod diagnosis;
mod exchange;
mod forward;
#[cfg(any(test, fuzzing))]
mod fuzz;
mod headers;
mod key_check;
pub(crate) mod metrics;
mod miss;
mod narration;
mod options;
mod relay;
mod route;
mod savings;
mod state;
pub(crate) mod stats;
pub(crate) mod status;
mod upstream;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use prometheus_client::registry::Registry;
use tokio::sync::watch;

use crate::base::diagnostic::{Diagnostic, Result};
use crate::conversation::Conversations;
use crate::engine::host::Host;
use crate::engine::live::LiveHost;
use crate::engine::request::Request;
pub(crate) use budget::{Budget, SMALL_BYTES};
pub(crate) use capture::Captures;
use compare::RecentBodies;
pub(crate) use decode::{Codings, Payload};
#[cfg(any(test, fuzzing))]
pub(crate) use fuzz::fuzz_event_stream;
pub(crate) use headers::{PROBLEM_HEADER, set_list};
pub(crate) use options::GatewayOptions;
pub(crate) use route::{is_gateway_path, keep_upload_on_route, likeliest_api, route_patterns};
use savings::Caches;
#[cfg(all(any(test, fuzzing), any(feature = "sqlite", feature = "redis")))]
pub(crate) use state::fuzz_stored_entry;
use stats::Stats;
use status::{CacheStatus, SuggestedOverlay, TrafficStatus};

/// What the gateway needs of the server around it.
pub(crate) trait Renderer: Sync {
    /// Runs `work`, which renders `request`, without holding up the other connections.
    fn render<T: Send>(
        &self,
        host: &Host,
        request: &Request,
        body: Option<&crate::wire::body::Body<'_>>,
        work: impl FnOnce() -> Result<T> + Send,
    ) -> impl Future<Output = Result<T>> + Send;

    fn report(&self, diagnostics: &[Diagnostic]);
}

pub(crate) struct Gateway {
    pub options: GatewayOptions,
    live: LiveHost,
    budget: Budget,
    conversations: Conversations,
    bodies: RecentBodies,
    caches: Caches,
    pub stats: Stats,
    pub captures: Option<Captures>,
    /// Numbers the requests that could call a model.
    arrivals: AtomicU64,
    /// Whether streams are to end, since the process is about to.
    is_ending: watch::Sender<bool>,
}

impl Gateway {
    /// The conversation store puts its own metrics in `registry`.
    pub fn start(
        options: GatewayOptions,
        live: LiveHost,
        budget: &Budget,
        registry: &mut Registry,
    ) -> Result<Arc<Self>> {
        if options.retry_narration {
            narration::prepare();
        }
        let bounds =
            Conversations::bounds(options.max_conversations, options.conversation_lifetime);
        let store = state::open(&options.state, bounds, registry)?;
        Ok(Arc::new(Self {
            conversations: Conversations::new(store, bounds, options.append_only),
            bodies: RecentBodies::new(),
            caches: Caches::new(),
            stats: Stats::default(),
            captures: Captures::new(options.capture.0 as usize),
            options,
            live,
            budget: budget.clone(),
            arrivals: AtomicU64::new(0),
            is_ending: watch::Sender::new(false),
        }))
    }

    /// Ends each stream, now and from now on, with its API's error event.
    pub fn end_streams(&self) {
        self.is_ending.send_replace(true);
    }

    pub async fn status(&self) -> CacheStatus {
        let (conversations, leases) = self.conversations.count(&self.live.current()).await;
        let store = self.conversations.store_status();
        let counted = self.stats.status(self.options.append_only);
        let mut status = CacheStatus { gateway: true, conversations, leases, store, ..counted };
        status.suggested_overlays = self.suggested_overlays(&status.traffic);
        status
    }

    fn suggested_overlays(&self, traffic: &[TrafficStatus]) -> Vec<SuggestedOverlay> {
        let generation = self.live.current();
        let mut by_name = BTreeMap::<&str, SuggestedOverlay>::new();
        for row in traffic {
            let upstream = self.options.upstreams.all().iter().find(|it| it.name == row.upstream);
            let provider = upstream.map_or("", |it| &it.provider);
            for name in generation.host().overlays_to_suggest(provider, &row.model) {
                let overlay = by_name.entry(name).or_default();
                (overlay.name, overlay.flag) = (name.into(), format!("--enable {name}"));
                overlay.models.insert(row.model.clone());
                overlay.requests += row.requests;
            }
        }
        by_name.into_values().collect()
    }

    /// Adds the figures as they stand now, for one scrape.
    pub async fn register_metrics(&self, registry: &mut Registry) {
        stats::metrics::register(registry, &self.status().await, self.budget.used());
    }

    /// The longest that a stream is held back for a retry.
    fn hold_timeout(&self) -> Duration {
        Duration::from_secs(self.options.hold_timeout.get().into())
    }
}
