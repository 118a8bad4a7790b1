//! The routes that give out what `--capture` kept.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::Uri;
use axum::response::Response;
use axum::routing::get;

use super::api::{JSON, answer};
use super::changes::RequestChanges;
use super::error::HttpError;
use super::service::Service;
use crate::base::diagnostic::{Code, Error};
use crate::engine::answer::to_json;
use crate::gateway::Captures;
use crate::gateway::status::CapturedBodies;

pub(super) fn routes() -> Router<Arc<Service>> {
    Router::new()
        .route("/api/captures", get(list))
        .route("/api/captures/{number}", get(bodies))
        .route("/api/captures/{number}/changes", get(changes))
}

fn captures(service: &Service) -> Result<&Captures, Error> {
    service.gateway.as_ref().and_then(|gateway| gateway.captures.as_ref()).ok_or_else(|| {
        Error::new(
            Code::NOT_CAPTURED,
            "this server is not capturing requests; start it with `--capture 50`",
        )
    })
}

async fn list(State(service): State<Arc<Service>>) -> Result<Response, HttpError> {
    Ok(answer(JSON, to_json(&captures(&service)?.list())))
}

/// The request whose number follows `/api/captures/`.
fn kept(service: &Service, uri: &Uri) -> Result<Arc<CapturedBodies>, Error> {
    let captures = captures(service)?;
    let number = uri.path().split('/').nth(3).and_then(|number| number.parse().ok());
    let bodies = number.and_then(|number| captures.bodies(number));
    bodies.ok_or_else(|| {
        Error::new(Code::NOT_CAPTURED, "that request was not captured, or has been discarded")
    })
}

async fn bodies(State(service): State<Arc<Service>>, uri: Uri) -> Result<Response, HttpError> {
    let bodies = kept(&service, &uri)?;
    Ok(answer(JSON, tokio::task::block_in_place(|| to_json(&bodies))))
}

async fn changes(State(service): State<Arc<Service>>, uri: Uri) -> Result<Response, HttpError> {
    let bodies = kept(&service, &uri)?;
    let compare = || RequestChanges::between(&bodies.received, &bodies.sent).map(|it| to_json(&it));
    Ok(answer(JSON, tokio::task::block_in_place(compare)?))
}
