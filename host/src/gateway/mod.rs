//! The gateway: forwards `/v1` to the operator's upstream, with the overlays merged in on the way.

mod call;
mod commentary;
mod conversations;
mod diagnosis;

#[cfg(any(test, fuzzing))]
mod fuzz;
pub(crate) mod metrics;
mod narration;
mod options;
mod route;
#[cfg(test)]
mod splice_tests;
mod steps;
mod upstream;

use std::sync::Arc;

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
pub(crate) use options::GatewayOptions;
use route::Upstreams;
pub(crate) use route::{Endpoint, is_gateway_path};
#[cfg(any(test, fuzzing))]
pub(crate) use steps::overlaid;
pub(crate) use upstream::http_client;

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
            upstreams: options.upstreams,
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

    pub fn status(&self) -> CacheStatus {
        self.diagnosis.status(self.conversations.count())
    }

    fn count_request(&self, api: Api, outcome: &str) {
        self.requests.get_or_create(&[("api", api.to_string()), ("outcome", outcome.into())]).inc();
    }
}
