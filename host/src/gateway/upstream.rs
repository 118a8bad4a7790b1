//! A server that requests go to, and one request on its way there.

use std::sync::Arc;
use std::time::Duration;

use axum::http::request::Parts;
use axum::http::{HeaderMap, Method};
use bytes::Bytes;
use reqwest::Url;

use super::connections::Connections;
use super::headers::request_headers;
use super::key_check::KeyCheck;
use crate::apply::headers::api_by_headers;
use crate::base::diagnostic::{Code, Error, Result};
use crate::base::http::{root_cause, with_certificate_hint};
use crate::base::text::{VARIABLE_HINT, has_variable};
use crate::engine::config::gateway::DEFAULT_UPSTREAM;
use crate::wire::api::{Api, Endpoint, RequestPath, VERSIONS};

pub(crate) struct Upstream {
    /// `default` for the one at `/v1`.
    pub name: String,
    /// What plugins are told. It may be empty.
    pub provider: String,
    /// Whether it stands in for a command's own base URL, under which any path may be asked for.
    pub serves_any_path: bool,
    pub key_check: Option<KeyCheck>,
    base: Url,
    connections: Arc<Connections>,
}

/// A request that is ready to go, with any body.
pub(crate) struct Outbound {
    connections: Arc<Connections>,
    method: Method,
    url: Url,
    pub headers: HeaderMap,
}

/// `setting` is the flag or key that gave `url`. An error never quotes it, since it may hold a key.
pub(super) fn base_url(url: &str, setting: &str, code: Code) -> Result<Url> {
    let invalid = |problem: &str| {
        let hint = "give the provider's base URL, such as https://api.openai.com/v1";
        Error::new(code, format!("`{setting}` {problem}")).with_hint(hint)
    };
    if has_variable(url) {
        return Err(invalid("has a variable that was not expanded").with_hint(VARIABLE_HINT));
    }
    let base = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let base = base.ok_or_else(|| invalid("is not an http or https URL"))?;
    if !base.username().is_empty() || base.password().is_some() {
        return Err(invalid("contains credentials; clients send their own, which are forwarded"));
    }
    Ok(base)
}

/// As [`base_url`], for a URL that was written for us. An agent may mend its own before it calls it.
pub(super) fn configured_url(url: &str, setting: &str, code: Code) -> Result<Url> {
    let base = base_url(url, setting, code)?;
    let path = base.path();
    let endings = path.rmatch_indices('/').map(|(slash, _)| &path[slash + 1..]);
    let mut endpoints = endings.filter(|it| Endpoint::of(RequestPath::new(it, "")).is_some());
    // A router may be mounted at a path such as /api/chat/, and then no version stands in it.
    let is_mount = path.ends_with('/') && !path.split('/').any(|it| VERSIONS.contains(&it));
    let Some(ending) = endpoints.next().filter(|_| !is_mount) else { return Ok(base) };
    let message = format!("`{setting}` ends in `/{ending}`, which clients add themselves");
    Err(Error::new(code, message).with_hint(
        "take that off, as in https://api.openai.com/v1; if it is part of the base URL, end the URL with `/`",
    ))
}

impl Upstream {
    /// `timeout` is the longest that it may be silent.
    pub fn new(name: &str, provider: &str, base: Url, timeout: Duration) -> Result<Self> {
        let connections = Arc::new(Connections::new(name, &base, timeout)?);
        Ok(Self {
            name: name.into(),
            provider: provider.into(),
            serves_any_path: false,
            key_check: None,
            base,
            connections,
        })
    }

    /// Only `path`, which has no leading `/`, and the query come from the client.
    pub fn prepare(&self, head: &Parts, path: &str, token: Option<&str>) -> Result<Outbound> {
        let mut headers = request_headers(&head.headers, token);
        if let Some(check) = &self.key_check {
            headers = check.allow(head, headers)?;
        }
        let base = self.base.path().trim_end_matches('/');
        let unversioned =
            base.rsplit_once('/').filter(|it| VERSIONS.contains(&it.1)).map(|it| it.0);
        // Google's and Ollama's clients are given a host, and write the version themselves.
        let is_whole = Api::ALL.iter().any(|api| api.has_route(path));
        // Vercel's client for Anthropic writes no version. It expects one in its base URL, and adds
        // one only to Anthropic's bare host.
        let lacks_version = api_by_headers(|name| head.headers.contains_key(name))
            == Api::Anthropic
            && (unversioned == Some("") || self.name == DEFAULT_UPSTREAM);
        let (base, rest) = match path.strip_prefix("v1/") {
            // `host wrap --upstream` was given a base URL as Anthropic's own clients take it.
            Some(_) if self.serves_any_path && lacks_version && unversioned.is_none() => {
                (base, path)
            }
            Some(rest) if unversioned.is_some() || !is_whole => (base, rest),
            None if self.serves_any_path && lacks_version => (base, path),
            _ => (unversioned.unwrap_or(base), path),
        };
        if can_climb(rest) {
            return Err(Error::new(
                Code::INVALID_PATH,
                "this path could escape the upstream's base URL",
            ));
        }
        let mut url = self.base.clone();
        url.set_path(&format!("{base}/{rest}"));
        let queries: Vec<&str> = self.base.query().into_iter().chain(head.uri.query()).collect();
        url.set_query(Some(queries.join("&")).as_deref().filter(|query| !query.is_empty()));

        Ok(Outbound {
            connections: Arc::clone(&self.connections),
            method: head.method.clone(),
            url,
            headers,
        })
    }
}

/// Servers differ in what they decode before they resolve a path, so this assumes the most.
fn can_climb(path: &str) -> bool {
    let mut decoded = path.to_ascii_lowercase();
    for (escape, plain) in [("%25", "%"), ("%2e", "."), ("%2f", "/"), ("%5c", "\\")] {
        decoded = decoded.replace(escape, plain);
    }
    let mut segments = decoded.split(['/', ';']);
    decoded.starts_with('/')
        || decoded.contains('\\')
        || segments.any(|segment| matches!(segment, "." | ".."))
}

impl Outbound {
    /// Dropping the future, or the reply, closes the call.
    pub async fn send(&self, body: Bytes) -> Result<reqwest::Response> {
        let request = |body: Bytes| {
            let mut request = reqwest::Request::new(self.method.clone(), self.url.clone());
            *request.headers_mut() = self.headers.clone();
            if !body.is_empty() || !self.method.is_safe() {
                // The client keeps a copy of plain bytes until the reply begins, but not of these.
                *request.body_mut() = Some(reqwest::Body::wrap(reqwest::Body::from(body)));
            }
            request
        };
        let sent = self.connections.send(request, body).await;
        sent.map_err(|error| failure(Code::UPSTREAM_UNREACHABLE, &error))
    }
}

pub(crate) fn failure(code: Code, error: &reqwest::Error) -> Error {
    if error.is_timeout() && !error.is_connect() {
        return Error::new(Code::UPSTREAM_TIMEOUT, "the upstream timed out");
    }
    let what = if code == Code::UPSTREAM_CUT_OFF {
        "the upstream's reply was interrupted"
    } else {
        "the upstream cannot be reached"
    };
    with_certificate_hint(Error::new(code, format!("{what}: {}", root_cause(error))))
}
