//! Who may ask: the checks of `Host`, `Origin` and the token, in front of every route.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, Method, Uri, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::api::HEALTH_PATH;
use super::error::HttpError;
use super::page::is_page_file;
use super::proxy::refuse;
use super::service::Service;
use crate::base::diagnostic::{Code, Error, Result};
use crate::base::text::printable;
use crate::engine::config::server::HostName;

pub(crate) async fn guard(
    State(service): State<Arc<Service>>,
    request: Request,
    next: Next,
) -> Response {
    let path = request.uri().path();
    let has_token = service.token.as_ref().is_none_or(|token| token.is_in(&request));
    let error = match check_site(request.headers(), &service.host().server_config().allowed_hosts) {
        Err(error) => Some(error),
        Ok(()) if path == HEALTH_PATH || is_page_file(path) || has_token => None,
        Ok(()) => Some(Error::new(Code::TOKEN_REQUIRED, "the token is missing or wrong")),
    };
    let Some(error) = error else {
        return next.run(request).await;
    };
    let asks_for_page = path == "/" && request.method() == Method::GET;
    if asks_for_page && error.code() == Code::TOKEN_REQUIRED {
        return with_page(HttpError(error).into_response(), next.run(request).await);
    }
    refuse(request, error)
}

/// The page holds no data and is what asks for the token, so it is the body of its own refusal.
fn with_page(refusal: Response, page: Response) -> Response {
    if !page.status().is_success() {
        return refusal;
    }
    let ((mut refusal, _), (page, html)) = (refusal.into_parts(), page.into_parts());
    refusal.headers.extend(page.headers);
    Response::from_parts(refusal, html)
}

/// A web page can reach us under its own name, by pointing that at our address, or under ours.
/// `Host` gives the first away, and `Origin` the second.
fn check_site(headers: &HeaderMap, allowed: &[HostName]) -> Result<()> {
    let is_listed = |site: &Authority| {
        let name = site.host().trim_end_matches('.');
        allowed.iter().any(|listed| listed.0.eq_ignore_ascii_case(name))
    };
    let refuse = |code, header: &str, value: &HeaderValue| {
        let value = printable(&String::from_utf8_lossy(value.as_bytes()), 100);
        Error::new(code, format!("the {header} `{value}` is not allowed"))
    };
    // Browsers always send it. Some health checks do not.
    let host = headers.get(header::HOST).map(|value| {
        let host = Authority::try_from(value.as_bytes()).ok();
        host.filter(|host| cannot_be_rebound(host.host()) || is_listed(host))
            .ok_or_else(|| refuse(Code::HOST_NOT_ALLOWED, "host", value))
    });
    let host = host.transpose()?;
    for value in headers.get_all(header::ORIGIN) {
        let origin = Uri::try_from(value.as_bytes()).ok().filter(|uri| uri.scheme().is_some());
        let site = origin.as_ref().and_then(Uri::authority);
        // A proxy may have replaced `Host`, so a listed name counts as our own too.
        if !site.is_some_and(|site| Some(site) == host.as_ref() || is_listed(site)) {
            return Err(refuse(Code::ORIGIN_NOT_ALLOWED, "origin", value));
        }
    }
    Ok(())
}

fn cannot_be_rebound(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost")
        || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
}
