//! What the gateway has seen, for `host status` and the page's Traffic view.

use std::sync::Arc;

use axum::Router;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use axum::http::Uri;
use axum::response::Response;
use axum::routing::get;
use schemars::JsonSchema;
use serde::Serialize;

use super::api::{JSON, answer};
use super::error::HttpError;
use super::service::Service;
use crate::base::diagnostic::{Code, Error};
use crate::base::text::printable;
use crate::engine::answer::to_json;
use crate::gateway::Gateway;
use crate::gateway::stats::{LogLists, LogQuery};
use crate::gateway::status::seconds_since_1970;

/// What this process has seen of conversations. It holds no text of theirs.
#[derive(Default, Serialize, JsonSchema)]
pub(super) struct TrafficAnswer {
    /// Their names. `default` is the one at `/v1`, and comes first.
    upstreams: Vec<String>,
    /// What plugins are told for the first of them. It may be empty.
    provider: String,
    /// Whether `--capture` is on.
    capture: bool,
    #[serde(flatten)]
    lists: LogLists,
}

impl TrafficAnswer {
    fn of(gateway: &Gateway, query: &LogQuery) -> Self {
        let upstreams = gateway.options.upstreams.all();
        Self {
            upstreams: upstreams.iter().map(|it| it.name.clone()).collect(),
            provider: upstreams.first().map(|it| it.provider.clone()).unwrap_or_default(),
            capture: gateway.captures.is_some(),
            lists: gateway.stats.read_log(|log| log.lists(query, seconds_since_1970())),
        }
    }
}

pub(super) fn routes() -> Router<Arc<Service>> {
    Router::new()
        .route("/api/cache", get(cache_status))
        .route("/api/traffic", get(traffic))
        .route("/api/traffic/{conversation}", get(turns))
}

async fn cache_status(State(service): State<Arc<Service>>) -> Response {
    let status = match &service.gateway {
        Some(gateway) => gateway.status().await,
        None => Default::default(),
    };
    answer(JSON, to_json(&status))
}

async fn traffic(
    State(service): State<Arc<Service>>,
    query: Result<Query<LogQuery>, QueryRejection>,
) -> Result<Response, HttpError> {
    let query = query.map_err(|fault| {
        Error::new(Code::INVALID_REQUEST, printable(&fault.body_text(), 200))
            .with_hint("the query takes `order`, `client`, `model`, `variant` and `limit`")
    })?;
    let traffic = service.gateway.as_ref().map(|gateway| TrafficAnswer::of(gateway, &query));
    Ok(answer(JSON, to_json(&traffic.unwrap_or_default())))
}

async fn turns(State(service): State<Arc<Service>>, uri: Uri) -> Result<Response, HttpError> {
    let id = uri.path().rsplit('/').next().unwrap_or_default();
    let turns =
        service.gateway.as_ref().and_then(|gateway| gateway.stats.read_log(|log| log.turns(id)));
    let unlisted = || Error::new(Code::UNKNOWN_CONVERSATION, "no such conversation is listed");
    Ok(answer(JSON, to_json(&turns.ok_or_else(unlisted)?)))
}
