//! Where a request goes, and what it asks for. Both come from its path alone, so that one
//! provider's key cannot reach another.

use std::sync::Arc;

use axum::http::request::Parts;
use axum::http::{HeaderMap, Method};

use super::headers::{asks_for_websocket, is_signed};
use super::upstream::{Outbound, Upstream};
use crate::apply::headers::api_by_headers;
use crate::base::diagnostic::{Code, Error, Result};
use crate::base::text::printable;
use crate::engine::config::gateway::DEFAULT_UPSTREAM;
use crate::wire::api::{Api, Endpoint, RequestPath, may_call_model};

/// Google serves a request as if it had the method in this header.
const METHOD_OVERRIDE: &str = "x-http-method-override";
/// Where Google tells a client to send a file's bytes.
const UPLOAD_URL: &str = "x-goog-upload-url";
const MAX_PATH_CHARS: usize = 120;
/// A segment such as `resp_8f3a91c2d7` is an id if it has at least this much after its `_`.
const MIN_ID_CHARS: usize = 10;

pub(crate) struct Route {
    pub upstream: Arc<Upstream>,
    /// `None` for a request whose body we do not read.
    pub endpoint: Option<Endpoint>,
    pub outbound: Outbound,
}

impl Route {
    /// The path of a request that could call a model and is to no endpoint, with `*` for each id.
    pub fn unedited_call(&self, head: &Parts, body: &[u8]) -> Option<String> {
        let may_be_post = head.method == Method::POST || head.headers.contains_key(METHOD_OVERRIDE);
        if !may_be_post || self.endpoint.is_some() || !may_call_model(path_of(head), body) {
            return None;
        }
        let segments = shown_path(head).split('/').map(|segment| {
            let is_id = segment.split_once('_').is_some_and(|(_, id)| {
                id.len() >= MIN_ID_CHARS && id.bytes().all(|byte| byte.is_ascii_alphanumeric())
            });
            if is_id { "*" } else { segment }
        });
        Some(printable(&Vec::from_iter(segments).join("/"), MAX_PATH_CHARS))
    }
}

pub(crate) struct Upstreams(Vec<Arc<Upstream>>);

impl Upstreams {
    pub fn new(upstreams: Vec<Upstream>) -> Self {
        Self(upstreams.into_iter().map(Arc::new).collect())
    }

    pub fn all(&self) -> &[Arc<Upstream>] {
        &self.0
    }

    /// Checks a request's path, and chooses its headers. `token` is ours, and never goes on.
    pub fn route(&self, head: &Parts, token: Option<&str>) -> Result<Route> {
        if is_signed(&head.headers) {
            let message = "the request is signed with SigV4, which covers its host and its body, so it would not be valid once forwarded";
            return Err(Error::new(Code::SIGNED_REQUEST, message));
        }
        let (name, rest) = split(head.uri.path());
        if let Some(api) = unserved_api(rest) {
            return Err(Error::new(Code::UNKNOWN_ROUTE, format!("{api} is not served")).with_hint(
                "use Chat Completions, Responses, Anthropic's Messages, Gemini's API or Ollama's",
            ));
        }
        // Ollama's command sends this first, to see whether its server is up.
        let is_served = is_forwarded(rest) || (rest.is_empty() && head.method == Method::HEAD);
        let found = self.0.iter().find(|it| it.name == name && (is_served || it.serves_any_path));
        let upstream = found.ok_or_else(|| {
            let hint = "`--upstream` is served at /v1, and `[upstreams.NAME]` at /to/NAME/v1";
            let message = format!("no upstream serves {}", printable(shown_path(head), 200));
            Error::new(Code::UNKNOWN_ROUTE, message).with_hint(hint)
        })?;
        if asks_for_websocket(&head.headers) {
            return Err(Error::new(Code::WEBSOCKET_UNSUPPORTED, "WebSockets are not served"));
        }
        Ok(Route {
            outbound: upstream.prepare(head, rest, token)?,
            upstream: Arc::clone(upstream),
            endpoint: posted_path(head).and_then(Endpoint::of),
        })
    }
}

/// Google's libraries send a file to their base URL's host, at the path that the reply names. Without
/// `/to/NAME` in that path, the file and the key would go to the default upstream.
pub(crate) fn keep_upload_on_route(head: &Parts, reply: &mut HeaderMap) {
    let sent = |name| head.headers.get(name)?.to_str().ok();
    let url = reply.get(UPLOAD_URL).and_then(|url| {
        let (name, _) = head.uri.path().strip_prefix("/to/")?.split_once('/')?;
        sent("x-goog-api-client").filter(|client| client.contains("google-genai-sdk/"))?;
        let (_, rest) = url.to_str().ok()?.split_once("/upload/v")?;
        let scheme = sent("x-forwarded-proto").filter(|it| *it == "https").unwrap_or("http");
        format!("{scheme}://{}/to/{name}/upload/v{rest}", sent("host")?).try_into().ok()
    });
    if let Some(url) = url {
        reply.insert(UPLOAD_URL, url);
    }
}

/// The API whose errors a request's client is likeliest to read.
pub(crate) fn likeliest_api(head: &Parts) -> Api {
    path_of(head).api().unwrap_or_else(|| api_by_headers(|name| head.headers.contains_key(name)))
}

fn path_of(head: &Parts) -> RequestPath<'_> {
    RequestPath::new(split(head.uri.path()).1, head.uri.query().unwrap_or_default())
}

fn posted_path(head: &Parts) -> Option<RequestPath<'_>> {
    (head.method == Method::POST).then(|| path_of(head))
}

/// The path up to any value in it. A query that lacks its `?`, as in `&key=...`, may hold a credential.
fn shown_path(head: &Parts) -> &str {
    let path = head.uri.path();
    let value = ["=", "%3D", "%3d"].into_iter().filter_map(|sign| path.find(sign)).min();
    &path[..value.unwrap_or(path.len())]
}

/// The router's patterns for the paths that are forwarded.
pub(crate) fn route_patterns() -> impl Iterator<Item = String> {
    let of_apis = Api::ALL.into_iter().flat_map(|api| api.layout().routes).copied();
    let paths = ["v1/", "to/"].into_iter().chain(of_apis.filter(|it| !it.starts_with("v1/")));
    paths.map(|path| format!("/{path}{}", if path.ends_with('/') { "{*rest}" } else { "" }))
}

/// Whether a request for `path` is meant for a provider, even one that is not configured or served.
pub(crate) fn is_gateway_path(path: &str) -> bool {
    let (_, rest) = split(path);
    path.starts_with("/to/") || is_forwarded(rest) || unserved_api(rest).is_some()
}

fn is_forwarded(path: &str) -> bool {
    path.starts_with("v1/") || Api::ALL.iter().any(|api| api.has_route(path))
}

fn unserved_api(path: &str) -> Option<&'static str> {
    let known = [
        ("model/", "Bedrock's API"),
        ("v1internal", "Code Assist, which Gemini CLI uses with a Google login,"),
    ];
    known.into_iter().find(|(start, _)| path.starts_with(start)).map(|(_, api)| api)
}

/// The upstream's name, and the provider's own path without its leading `/`.
fn split(path: &str) -> (&str, &str) {
    let named = path.strip_prefix("/to/").and_then(|named| named.split_once('/'));
    named.unwrap_or((DEFAULT_UPSTREAM, path.strip_prefix('/').unwrap_or(path)))
}

#[cfg(test)]
mod tests {
    use axum::http::Request;

    use super::*;

    #[test]
    fn an_endpoint_takes_a_post_under_any_upstream() {
        let api_of = |method: &str, path: &str| {
            let request = Request::builder().method(method).uri(path).body(()).unwrap();
            posted_path(&request.into_parts().0).and_then(Endpoint::of).map(|endpoint| endpoint.api)
        };
        for base in ["/v1", "/to/v1/v1", "/to/acme/v1"] {
            assert_eq!(api_of("POST", &format!("{base}/messages?beta=true")), Some(Api::Anthropic));
            assert_eq!(api_of("GET", &format!("{base}/chat/completions")), None);
        }
    }
}
