//! Where a request goes, and what it asks for. Both come from its path alone, so that one
//! provider's key cannot reach another.

use std::sync::Arc;

use axum::http::Method;
use axum::http::request::Parts;

use super::headers::asks_for_websocket;
use super::upstream::{Outbound, Upstream};
use crate::base::diagnostic::{Code, Error, Result};
use crate::base::text::printable;
use crate::engine::config::gateway::DEFAULT_UPSTREAM;
use crate::wire::api::{Endpoint, may_call_model};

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
        posted_path(head).filter(|path| self.endpoint.is_none() && may_call_model(path, body))?;
        let segments = head.uri.path().split('/').map(|segment| {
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
        let path = head.uri.path();
        let found = split(path).and_then(|(name, rest)| {
            Some((self.0.iter().find(|upstream| upstream.name == name)?, rest))
        });
        let (upstream, rest) = found.ok_or_else(|| {
            let hint = "`--upstream` is served at /v1, and `[upstreams.NAME]` at /to/NAME/v1";
            Error::new(Code::UNKNOWN_ROUTE, format!("no upstream serves {}", printable(path, 200)))
                .with_hint(hint)
        })?;
        if asks_for_websocket(&head.headers) {
            return Err(Error::new(Code::WEBSOCKET_UNSUPPORTED, "WebSockets are not served"));
        }
        Ok(Route {
            outbound: upstream.prepare(head, rest, token)?,
            upstream: Arc::clone(upstream),
            endpoint: endpoint_of(head),
        })
    }
}

/// The model API that a request is to, if any. Whether its path is forwarded is decided in `upstream`.
pub(crate) fn endpoint_of(head: &Parts) -> Option<Endpoint> {
    Endpoint::of(posted_path(head)?)
}

/// What follows `/v1/` in the path of a POST.
fn posted_path(head: &Parts) -> Option<&str> {
    split(head.uri.path()).filter(|_| head.method == Method::POST).map(|(_, rest)| rest)
}

/// Whether a request for `path` is meant for a provider, even one that is not configured.
pub(crate) fn is_gateway_path(path: &str) -> bool {
    matches!(path.split('/').nth(1), Some("v1" | "to"))
}

/// The upstream's name, and the path after its `/v1/`.
fn split(path: &str) -> Option<(&str, &str)> {
    match path.strip_prefix("/to/") {
        Some(named) => {
            let (name, rest) = named.split_once('/')?;
            Some((name, rest.strip_prefix("v1/")?))
        }
        None => Some((DEFAULT_UPSTREAM, path.strip_prefix("/v1/")?)),
    }
}

#[cfg(test)]
mod tests {
    use axum::http::Request;

    use super::*;
    use crate::wire::api::Api;

    #[test]
    fn an_endpoint_takes_a_post_under_any_upstream() {
        let api_of = |method: &str, path: &str| {
            let request = Request::builder().method(method).uri(path).body(()).unwrap();
            endpoint_of(&request.into_parts().0).map(|endpoint| endpoint.api)
        };
        for base in ["/v1", "/to/v1/v1", "/to/acme/v1"] {
            assert_eq!(api_of("POST", &format!("{base}/messages?beta=true")), Some(Api::Anthropic));
            assert_eq!(api_of("GET", &format!("{base}/chat/completions")), None);
        }
    }
}
