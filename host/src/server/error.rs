//! The one shape of every error that the service answers with.

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{AppendHeaders, IntoResponse, Response};
use schemars::JsonSchema;
use serde::Serialize;

use crate::base::diagnostic::{Code, Diagnostic, Error};
use crate::wire::api::reply::http_status;

/// Why a request got no result.
#[derive(Serialize, JsonSchema)]
pub(crate) struct ErrorAnswer<'a> {
    error: Failure<'a>,
}

#[derive(Serialize, JsonSchema)]
struct Failure<'a> {
    /// Codes are stable; messages are not.
    code: Code,
    message: String,
    /// What to do about it.
    hint: &'a str,
    /// What made a strict render, or one with a required plugin, fail.
    causes: &'a [Diagnostic],
}

/// An [`Error`] on its way to a client.
pub(crate) struct HttpError(pub Error);

impl From<Error> for HttpError {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl IntoResponse for HttpError {
    fn into_response(self) -> Response {
        let Self(error) = self;
        let code = error.code();
        let failure = Failure {
            code,
            message: error.to_string(),
            hint: error.hint(),
            causes: error.causes(),
        };
        let mut response =
            error_response(http_status(code), code, Json(ErrorAnswer { error: failure }));
        if response.status() == StatusCode::UNAUTHORIZED {
            let scheme = HeaderValue::from_static("Bearer");
            response.headers_mut().insert(header::WWW_AUTHENTICATE, scheme);
        }
        response
    }
}

/// `body`, with the headers that go with `status`.
pub(super) fn error_response(status: u16, code: Code, body: impl IntoResponse) -> Response {
    let status = StatusCode::from_u16(status).expect("each status has three digits");
    let headers: &[_] = match status {
        StatusCode::SERVICE_UNAVAILABLE => &[("retry-after", "1")],
        // The rest of the body is not read, so the connection cannot take another request.
        StatusCode::PAYLOAD_TOO_LARGE => &[("connection", "close")],
        // This status must name the protocol to use.
        StatusCode::UPGRADE_REQUIRED => &[("upgrade", "HTTP/1.1"), ("connection", "upgrade")],
        _ => &[],
    };
    let mut response = (status, AppendHeaders(headers.iter().copied()), body).into_response();
    // For the log, which must not see the message.
    response.extensions_mut().insert(code);
    response
}
