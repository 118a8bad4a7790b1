//! Our errors, in the shape that the client's API gives its own.

use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use super::sse::Event;
use crate::base::diagnostic::{Code, Error};
use crate::server::error::status_of;
use crate::wire::Api;

fn status(error: &Error) -> StatusCode {
    match error.code() {
        Code::UPSTREAM_UNREACHABLE | Code::UPSTREAM_CUT_OFF => StatusCode::BAD_GATEWAY,
        Code::UPSTREAM_TIMEOUT => StatusCode::GATEWAY_TIMEOUT,
        code => status_of(code),
    }
}

fn body(api: Api, error: &Error) -> Value {
    let causes: String =
        error.causes().iter().map(|cause| format!("; {}", cause.message)).collect();
    let message = format!("prompt-host: {error}{causes} ({})", error.hint());
    let kind = match (status(error).is_client_error(), api) {
        (true, _) => "invalid_request_error",
        (false, Api::Anthropic) => "api_error",
        (false, _) => "server_error",
    };
    match api {
        Api::Anthropic => {
            json!({ "type": "error", "error": { "type": kind, "message": message, "code": error.code() } })
        }
        _ => {
            json!({ "error": { "message": message, "type": kind, "param": null, "code": error.code() } })
        }
    }
}

pub(crate) fn response(api: Api, error: &Error) -> Response {
    let mut response = (status(error), Json(body(api, error))).into_response();
    if response.status() == StatusCode::SERVICE_UNAVAILABLE {
        response.headers_mut().insert(header::RETRY_AFTER, 1.into());
    }
    // For the log, which must not see the message.
    response.extensions_mut().insert(error.code());
    response
}

/// The last event of a stream that failed after its status was sent.
pub(crate) fn event(api: Api, error: &Error) -> Event {
    let mut json = body(api, error);
    if api == Api::Responses {
        // Its error event is flat, but the official client raises only on an `error` key.
        let error = json["error"].take();
        json = json!({ "type": "error", "code": error["code"], "message": error["message"], "param": null, "error": error });
    }
    Event::new((api != Api::Chat).then_some("error"), &json.to_string())
}
