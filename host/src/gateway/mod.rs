//! The gateway: forwards `/v1` to the operator's upstream, with the overlays merged in on the way.

mod call;
mod commentary;
mod conversations;
mod diagnosis;
mod failure;
#[cfg(any(test, fuzzing))]
mod fuzz;
mod narration;
mod overlay;
mod sse;
mod stream;
mod summary;
mod upstream;

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::Method;
use axum::response::Response;
use axum::routing::{any, get};
use bytes::Bytes;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::registry::Registry;

use crate::base::diagnostic::{Code, Error, Result};
use crate::engine::answer::to_json;
use crate::engine::host::Host;
use crate::server::api::{JSON, answer};
use crate::server::metrics::{Labels, add};
use crate::server::service::Service;
use crate::wire::{Api, Placement};
use call::Call;
use conversations::Conversations;
pub use diagnosis::CacheStatus;
use diagnosis::Diagnosis;
#[cfg(any(test, fuzzing))]
pub(crate) use fuzz::fuzz_event_stream;

use upstream::Upstream;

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
        host: &Arc<Host>,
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
                host,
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

    /// Takes up a new generation's host.
    pub fn follow(&self, host: &Arc<Host>) {
        self.conversations.follow(host);
    }

    fn count_request(&self, api: Api, outcome: &str) {
        self.requests.get_or_create(&[("api", api.to_string()), ("outcome", outcome.into())]).inc();
    }
}

pub(crate) fn routes() -> Router<Arc<Service>> {
    Router::new().route("/v1/{*rest}", any(handle)).route("/api/cache", get(cache_status))
}

async fn cache_status(State(service): State<Arc<Service>>) -> Response {
    let status = service
        .gateway
        .as_ref()
        .map(|gateway| gateway.diagnosis.status(gateway.conversations.count()));
    answer(JSON, to_json(&status.unwrap_or_default()))
}

/// `None` for a request that only passes through.
fn api_of(request: &Request) -> Option<Api> {
    match request.uri().path().trim_end_matches('/') {
        _ if request.method() != Method::POST => None,
        "/v1/chat/completions" => Some(Api::Chat),
        "/v1/responses" => Some(Api::Responses),
        "/v1/messages" => Some(Api::Anthropic),
        _ => None,
    }
}

/// The API whose shape of error this client expects.
fn dialect_of(request: &Request) -> Api {
    let speaks_anthropic = request.headers().contains_key("anthropic-version");
    api_of(request).unwrap_or(if speaks_anthropic { Api::Anthropic } else { Api::Chat })
}

/// The answer to a request under `/v1` that the guard turns away.
pub(crate) fn refusal(request: &Request, error: &Error) -> Response {
    failure::response(dialect_of(request), error)
}

async fn handle(State(service): State<Arc<Service>>, request: Request) -> Response {
    let dialect = dialect_of(&request);
    forward(&service, request).await.unwrap_or_else(|error| failure::response(dialect, &error))
}

async fn forward(service: &Service, request: Request) -> Result<Response> {
    let api = api_of(&request);
    let gateway = service.gateway.as_ref().ok_or_else(|| {
        Error::new(Code::UNKNOWN_ROUTE, "this server has no upstream")
            .with_hint("start it with `--upstream URL`")
    })?;
    let (head, body) = request.into_parts();
    let rest = head.uri.path().strip_prefix("/v1/").unwrap_or_default();
    let outbound = gateway.upstream.prepare(
        head.method.clone(),
        rest,
        &head.uri,
        &head.headers,
        service.token.as_ref(),
    )?;
    let body = Bytes::from_owner(service.read_body(body, &service.current().host.config).await?);
    let Some(api) = api else {
        return outbound.send(body).await.map(call::pass_on);
    };
    let overlaid = gateway.overlay(service, api, &head.headers, &body).await?;
    if overlaid.is_none() {
        gateway.count_request(api, "unreadable");
        tracing::warn!(
            api = api.as_str(),
            "a body is not plain JSON with a model; it goes on without overlays"
        );
    }
    Call::run(Arc::clone(gateway), api, outbound, overlaid, body).await
}
