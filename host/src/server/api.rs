//! The service's own routes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock};

use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use axum::http::{Method, Uri};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use prometheus_client::encoding::text::{encode, encode_registry};
use prometheus_client::registry::Registry;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::error::HttpError;
use super::host_fault;
use super::metrics::METRICS_PREFIX;
use super::service::Service;
use crate::base::diagnostic::{Code, Diagnostic, Error, Result};
use crate::base::files::decode;
use crate::base::random::random_bits;
use crate::base::text::printable;
use crate::engine::answer::to_json;
use crate::engine::host::PluginListing;
use crate::engine::live::Watcher;
use crate::engine::request::{Format, Request, check_nesting};
use crate::gateway::{PROBLEM_HEADER, set_list};

pub(crate) const HEALTH_PATH: &str = "/healthz";
pub(crate) const JSON: &str = "application/json";
pub(crate) const TEXT: &str = "text/plain; charset=utf-8";
pub(crate) const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub(crate) const GENERATION_HEADER: &str = "x-prompt-host-generation";

/// A body that takes about a millisecond to parse.
const LARGE_BODY: usize = 512 << 10;

/// Parsed, merged, and written out.
pub(super) const BODY_COPIES: usize = 3;

static PROCESS: LazyLock<String> = LazyLock::new(|| format!("{:016x}", random_bits() as u64));

/// What is loaded, and how it has fared.
#[derive(Serialize, JsonSchema)]
pub(crate) struct PluginsAnswer {
    /// Goes up by one with each reload that this process takes up.
    generation: u64,
    /// Random, and another after each restart, when generations count from 1 again.
    process: &'static str,
    plugins: Vec<PluginActivity>,
    /// What is wrong with the set-up, and what the last reload could not take up.
    diagnostics: Vec<Diagnostic>,
}

/// One plugin file, and its calls since this process loaded it.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct PluginActivity {
    #[serde(flatten)]
    pub listing: PluginListing,
    /// Memoised results are not calls.
    pub calls: u64,
    /// Calls that failed, by diagnostic code.
    pub failures: BTreeMap<String, u64>,
}

pub(crate) fn routes(watcher: Arc<Watcher>) -> Router<Arc<Service>> {
    Router::new()
        .route(HEALTH_PATH, get(move || std::future::ready(health(&watcher))))
        .route("/api/render", post(render))
        .route("/api/plugins", get(plugins))
        .route("/metrics", get(metrics))
}

/// No browser may keep the body, or take it for a page or a script.
pub(crate) fn answer(content_type: &'static str, body: impl IntoResponse) -> Response {
    let headers = [
        (CONTENT_TYPE, content_type),
        (CACHE_CONTROL, "no-store"),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    (headers, body).into_response()
}

/// With no reloads, a plugin that is withdrawn would go on being served.
fn health(watcher: &Watcher) -> Response {
    if watcher.is_running() {
        return answer(TEXT, "ok\n");
    }
    let message = "the reload thread has died, so changes to files are not loaded";
    HttpError(Error::new(Code::HOST_FAULT, message).with_hint("restart the server")).into_response()
}

async fn render(State(service): State<Arc<Service>>, body: Body) -> Result<Response, HttpError> {
    let body = service.read_body(body).await?;
    let room = service.budget.charge(BODY_COPIES * body.len())?;
    let request = match body.as_ref() {
        large if large.len() > LARGE_BODY => tokio::task::block_in_place(|| parse(large)),
        small => parse(small),
    }?;
    let format = request.requested_format().unwrap_or(Format::Json);
    let generation = service.live.current();
    let host = generation.host();
    let output =
        service.admission.render(host, &request, None, || host.render_as(&request, format)).await?;
    service.metrics.count_problems(&output.diagnostics);
    let content_type = if format == Format::Text { TEXT } else { JSON };
    let mut response = answer(content_type, room.attach(output.body)?);
    response.headers_mut().insert(GENERATION_HEADER, generation.number().into());
    // Text and provider bodies have no place of their own for these.
    let problems = output.diagnostics.iter().filter(|found| found.is_problem());
    let codes: BTreeSet<&str> = problems.map(|found| found.code.as_str()).collect();
    set_list(response.headers_mut(), PROBLEM_HEADER, &Vec::from_iter(codes));
    Ok(response)
}

pub(crate) fn parse(body: &[u8]) -> Result<Request> {
    let json = decode(body).map_err(|error| error.with_hint("send the body as UTF-8"))?;
    check_nesting(json.as_bytes())?;
    Request::from_json(&json)
}

async fn plugins(State(service): State<Arc<Service>>) -> Response {
    let generation = service.live.current();
    let plugins = generation.host().reported_plugins().map(|listing| {
        let tally = service.metrics.tally_of(&listing);
        PluginActivity { listing, calls: tally.calls, failures: tally.failures }
    });
    let listed = PluginsAnswer {
        generation: generation.number(),
        process: &PROCESS,
        plugins: plugins.collect(),
        diagnostics: [&generation.host().load_diagnostics(), generation.problems()].concat(),
    };
    answer(JSON, to_json(&listed))
}

async fn metrics(State(service): State<Arc<Service>>) -> Result<Response, HttpError> {
    let mut of_gateway = Registry::with_prefix(METRICS_PREFIX);
    if let Some(gateway) = &service.gateway {
        gateway.register_metrics(&mut of_gateway).await;
    }
    let mut text = String::new();
    encode_registry(&mut text, &service.registry).map_err(host_fault)?;
    encode(&mut text, &of_gateway).map_err(host_fault)?;
    Ok(answer(OPEN_METRICS, text))
}

pub(crate) fn unknown_route(uri: &Uri) -> HttpError {
    let message = format!("there is nothing at {}", printable(uri.path(), 200));
    Error::new(Code::UNKNOWN_ROUTE, message).into()
}

pub(crate) async fn wrong_method(method: Method) -> HttpError {
    let message = format!("this path does not accept {}", printable(method.as_str(), 20));
    Error::new(Code::METHOD_NOT_ALLOWED, message).into()
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::engine::host::Host;
    use crate::engine::live::LiveHost;

    #[tokio::test]
    async fn a_dead_reload_thread_is_reported() {
        let dir = tempfile::tempdir().unwrap();
        let bundled = ["personality", "mimo-overlay", "openai-gpt5-overlay"];
        let builder = bundled.into_iter().fold(Host::builder(), |it, name| it.disable(name));
        let builder = builder.plugin_dir(dir.path()).cache_dir(dir.path().join(".cache"));
        let watcher = LiveHost::new(builder).unwrap().watch(|_| panic!("on purpose")).unwrap();
        assert_eq!(health(&watcher).status(), 200);

        std::fs::write(dir.path().join("new.md"), "+++\n+++\nNew.").unwrap();
        let death = async {
            while watcher.is_running() {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        };
        tokio::time::timeout(Duration::from_secs(90), death).await.unwrap();
        let response = health(&watcher);
        assert_eq!(response.status(), 503);
        let body = axum::body::to_bytes(response.into_body(), 4096).await.unwrap();
        assert!(String::from_utf8_lossy(&body).contains("the reload thread has died"));
    }
}
