//! The routes that give out what `--capture` kept.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::Uri;
use axum::response::Response;
use axum::routing::get;

use super::api::{JSON, answer};
use super::error::HttpError;
use super::service::Service;
use crate::base::diagnostic::{Code, Error};
use crate::engine::answer::to_json;
use crate::gateway::Captures;

pub(super) fn routes() -> Router<Arc<Service>> {
    Router::new().route("/api/captures", get(list)).route("/api/captures/{number}", get(bodies))
}

fn captures(service: &Service) -> Result<&Captures, Error> {
    service.gateway.as_ref().and_then(|gateway| gateway.captures.as_ref()).ok_or_else(|| {
        Error::new(
            Code::NOT_CAPTURED,
            "this server keeps no requests; start it with `--capture 50`",
        )
    })
}

async fn list(State(service): State<Arc<Service>>) -> Result<Response, HttpError> {
    Ok(answer(JSON, to_json(&captures(&service)?.list())))
}

async fn bodies(State(service): State<Arc<Service>>, uri: Uri) -> Result<Response, HttpError> {
    let captures = captures(&service)?;
    let number = uri.path().rsplit('/').next().and_then(|number| number.parse().ok());
    let bodies = number.and_then(|number| captures.bodies(number));
    let bodies = bodies.ok_or_else(|| Error::new(Code::NOT_CAPTURED, "no such request is kept"))?;
    Ok(answer(JSON, tokio::task::block_in_place(|| to_json(&bodies))))
}
