//! Where a request goes, and what it asks for. Both come from its path alone, so that one
//! provider's key cannot reach another.

use std::borrow::Cow;
use std::sync::Arc;

use axum::http::Method;
use axum::http::request::Parts;

use super::headers::asks_for_websocket;
use super::upstream::{Outbound, Upstream};
use crate::base::diagnostic::{Code, Error, Result};
use crate::base::text::printable;
use crate::engine::config::gateway::DEFAULT_UPSTREAM;
use crate::wire::api::{Api, Purpose};
use crate::wire::body::Body;

/// What clients put between their base URL and an API's path: a second `/v1` or `/`, and Azure's
/// `/openai`. This only names the API: whether a path is forwarded is decided in `upstream`.
const FILLER_SEGMENTS: [&str; 3] = ["v1/", "openai/", "/"];

pub(crate) struct Route {
    pub upstream: Arc<Upstream>,
    /// `None` for a request that only passes through.
    pub endpoint: Option<Endpoint>,
    pub outbound: Outbound,
}

/// A path of a model API whose body holds a prompt.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Endpoint {
    pub api: Api,
    pub purpose: Purpose,
    /// From Azure's `deployments/NAME/`.
    pub deployment: Option<String>,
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
            endpoint: Endpoint::of(head),
        })
    }
}

impl Endpoint {
    pub fn of(head: &Parts) -> Option<Self> {
        let (_, rest) = split(head.uri.path()).filter(|_| head.method == Method::POST)?;
        let rest = skip_filler(rest.trim_end_matches('/'));
        let deployed = rest.strip_prefix("deployments/").and_then(|rest| rest.split_once('/'));
        let path = deployed.map_or(rest, |(_, path)| skip_filler(path));
        Api::ALL.into_iter().find_map(|api| {
            let (_, purpose) = api.layout().paths.iter().find(|(known, _)| *known == path)?;
            Some(Self { api, purpose: *purpose, deployment: deployed.map(|(name, _)| name.into()) })
        })
    }

    /// The body's model, or else the deployment. Empty if there is neither.
    pub fn model<'a>(&'a self, body: &Body<'a>) -> Cow<'a, str> {
        match (body.model(), &self.deployment) {
            (model, Some(deployment)) if model.trim().is_empty() => deployment.into(),
            (model, _) => model,
        }
    }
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

fn skip_filler(mut path: &str) -> &str {
    while let Some(rest) = FILLER_SEGMENTS.iter().find_map(|filler| path.strip_prefix(filler)) {
        path = rest;
    }
    path
}

#[cfg(test)]
mod tests {
    use axum::http::Request;

    use super::*;

    fn endpoint(method: &str, path: &str) -> Option<Endpoint> {
        let request = Request::builder().method(method).uri(path).body(()).unwrap();
        Endpoint::of(&request.into_parts().0)
    }

    #[test]
    fn each_spelling_of_a_path_is_recognised() {
        for (rest, api, purpose, deployment) in [
            ("messages?beta=true", Api::Anthropic, Purpose::Turn, None),
            ("v1/messages/count_tokens", Api::Anthropic, Purpose::TokenCount, None),
            ("responses/input_tokens", Api::Responses, Purpose::TokenCount, None),
            ("responses/compact/", Api::Responses, Purpose::Compaction, None),
            ("openai/v1/responses", Api::Responses, Purpose::Turn, None),
            ("deployments/main/chat/completions", Api::Chat, Purpose::Turn, Some("main")),
            ("openai/deployments/v1/chat/completions", Api::Chat, Purpose::Turn, Some("v1")),
        ] {
            let expected = Endpoint { api, purpose, deployment: deployment.map(String::from) };
            for base in ["/v1", "/to/v1/v1", "/to/acme/v1"] {
                assert_eq!(endpoint("POST", &format!("{base}/{rest}")).as_ref(), Some(&expected));
            }
        }
    }

    #[test]
    fn a_path_that_only_ends_like_one_passes_through() {
        for rest in [
            "threads/t_1/messages",
            "messages/batches",
            "responses/resp_1/cancel",
            "chat/completions/c_1",
            "deployments/main/embeddings",
            "deployments/messages",
        ] {
            assert_eq!(endpoint("POST", &format!("/v1/{rest}")), None, "{rest}");
        }
        assert_eq!(endpoint("GET", "/v1/chat/completions"), None);
    }
}
