//! The gateway: forwards `/v1` to the operator's upstream, with the overlays merged in on the way.

mod call;
mod commentary;
mod conversations;
mod diagnosis;

#[cfg(any(test, fuzzing))]
mod fuzz;
pub(crate) mod metrics;
mod narration;
#[cfg(test)]
mod splice_tests;
mod steps;
mod upstream;

use std::sync::Arc;
use std::time::Duration;

use axum::http::Method;
use axum::http::request::Parts;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::registry::Registry;

use crate::base::diagnostic::{Diagnostic, Result};
use crate::engine::host::Host;
use crate::engine::live::LiveHost;
use crate::engine::prompt::Prompt;
use crate::engine::request::Request;
use crate::wire::api::Api;
use crate::wire::body::Placement;
use conversations::Conversations;
pub(crate) use diagnosis::CacheStatus;
use diagnosis::Diagnosis;
#[cfg(any(test, fuzzing))]
pub(crate) use fuzz::fuzz_event_stream;
use metrics::{Labels, add};
#[cfg(any(test, fuzzing))]
pub(crate) use steps::overlaid;
pub(crate) use upstream::http_client;
use upstream::{Outbound, Upstream};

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

/// What the gateway is started with.
pub struct GatewayOptions {
    /// `/v1/REST` goes to this URL, then `/REST`.
    pub upstream: String,
    pub provider: String,
    pub placement: Placement,
    pub retry_narration: bool,
    pub buffer_commentary: bool,
    /// The longest that the upstream may be silent.
    pub upstream_timeout: Duration,
    pub max_conversations: usize,
    /// How long a conversation keeps the plugins that it began with.
    pub conversation_lifetime: Duration,
}

pub(crate) struct Gateway {
    upstream: Upstream,
    provider: String,
    placement: Placement,
    retries_narration: bool,
    buffers_commentary: bool,
    conversations: Conversations,
    diagnosis: Diagnosis,
    requests: Family<Labels<2>, Counter>,
    retries: Family<Labels<1>, Counter>,
}

impl Gateway {
    pub fn start(
        options: GatewayOptions,
        live: LiveHost,
        registry: &mut Registry,
    ) -> Result<Arc<Self>> {
        if options.retry_narration {
            narration::prepare();
        }
        Ok(Arc::new(Self {
            upstream: Upstream::new(&options.upstream, options.upstream_timeout)?,
            provider: options.provider,
            placement: options.placement,
            retries_narration: options.retry_narration,
            buffers_commentary: options.buffer_commentary,
            conversations: Conversations::new(
                live,
                options.max_conversations,
                options.conversation_lifetime,
            ),
            diagnosis: Diagnosis::start(registry)?,
            requests: add(
                registry,
                "gateway_requests",
                "Requests to a model API, by what was done to them",
            ),
            retries: add(registry, "gateway_retries", "Retries after narration, by outcome"),
        }))
    }

    /// Checks a request's path, and chooses its headers. `token` is ours, and never goes on.
    pub fn prepare(&self, head: &Parts, token: Option<&str>) -> Result<Outbound> {
        let rest = head.uri.path().strip_prefix("/v1/").unwrap_or_default();
        self.upstream.prepare(head.method.clone(), rest, &head.uri, &head.headers, token)
    }

    pub fn status(&self) -> CacheStatus {
        self.diagnosis.status(self.conversations.count())
    }

    fn count_request(&self, api: Api, outcome: &str) {
        self.requests.get_or_create(&[("api", api.to_string()), ("outcome", outcome.into())]).inc();
    }
}

/// `None` for a request that only passes through.
pub(crate) fn api_of(head: &Parts) -> Option<Api> {
    let path = head.uri.path().trim_end_matches('/').strip_prefix("/v1/")?;
    Api::ALL.into_iter().find(|api| head.method == Method::POST && api.layout().path == path)
}
