//! The routes that lead to the gateway, and our errors there, in the shape of the client's API.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::response::{AppendHeaders, IntoResponse, Response};
use axum::routing::any;
use axum::{Json, Router};

use super::api::unknown_route;
use super::error::{HttpError, error_response};
use super::service::Service;
use crate::base::diagnostic::{Code, Diagnostic, Error, Result};
use crate::engine::host::Host;
use crate::gateway::{
    Codings, Renderer, is_gateway_path, keep_upload_on_route, likeliest_api, route_patterns,
};
use crate::wire::api::reply::ErrorReply;
use crate::wire::api::{Endpoint, RequestPath};

pub(super) fn routes() -> Router<Arc<Service>> {
    route_patterns().fold(Router::new(), |router, pattern| router.route(&pattern, any(handle)))
}

/// For a path that has no route. The gateway says why, if it is a provider's.
pub(super) async fn fallback(service: State<Arc<Service>>, request: Request) -> Response {
    let path = request.uri().path();
    if is_gateway_path(path) {
        handle(service, request).await
    } else if Endpoint::of(RequestPath::new(path.trim_start_matches('/'), "")).is_some() {
        // Clients show only the message, so it has the remedy.
        let message = "a model's endpoints are under /v1, so end the client's base URL with /v1";
        HttpError(Error::new(Code::UNKNOWN_ROUTE, message)).into_response()
    } else {
        unknown_route(request.uri()).into_response()
    }
}

async fn handle(State(service): State<Arc<Service>>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let forwarding = async {
        let gateway = service.gateway.as_ref().ok_or_else(|| {
            Error::new(Code::UNKNOWN_ROUTE, "this server has no upstream").with_hint(
                "start it with `--upstream URL`, or with `[upstreams.NAME]` in host.toml",
            )
        })?;
        let route = gateway
            .options
            .upstreams
            .route(&head, service.token.as_ref().map(|token| &*token.0))?;
        let body = service.read_body(body).await?;
        // What only passes through is not read, so it is not decoded.
        let payload = match Codings::of(&head.headers).filter(|_| route.endpoint.is_some()) {
            Some(codings) => service.decode_body(body, codings).await?,
            None => body.into(),
        };
        let refuse = |error| refusal(&head, &error);
        let mut response = gateway.forward(&*service, &head, route, payload, refuse).await;
        keep_upload_on_route(&head, response.headers_mut());
        Ok(response)
    };
    forwarding.await.unwrap_or_else(|error| refusal(&head, &error))
}

/// In the shape that the request's client reads: its API's, or ours.
pub(super) fn refuse(request: Request, error: Error) -> Response {
    if is_gateway_path(request.uri().path()) {
        refusal(&request.into_parts().0, &error)
    } else {
        HttpError(error).into_response()
    }
}

fn refusal(head: &Parts, error: &Error) -> Response {
    let failure = ErrorReply::refusing(error);
    let body = Json(likeliest_api(head).dialect().error_body(&failure));
    error_response(failure.status, failure.code, (AppendHeaders(failure.retry_header()), body))
}

impl Renderer for Service {
    async fn render<T: Send>(
        &self,
        host: &Host,
        request: &crate::engine::request::Request,
        body: Option<&crate::wire::body::Body<'_>>,
        work: impl FnOnce() -> Result<T> + Send,
    ) -> Result<T> {
        self.admission.render(host, request, body, work).await
    }

    fn report(&self, diagnostics: &[Diagnostic]) {
        self.metrics.count_problems(diagnostics);
    }
}
