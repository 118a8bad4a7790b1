//! All that a wrapper around an HTTP client has to decide.

use std::fmt;

use super::{Edited, InProcessHost, PendingTurn, edit, scope_of};
use crate::apply::headers::{
    OF_THE_BYTES, OUR_HEADERS, PROBLEM_HEADER, SIGNATURE_START, api_by_headers,
};
use crate::apply::{Applied, ApplyOptions};
use crate::base::diagnostic::{Code, Diagnostic, Error, Result};
use crate::base::text::printable;
use crate::engine::config::gateway::{DEFAULT_UPSTREAM, known_provider, upstream_of};
use crate::wire::api::reply::ErrorReply;
use crate::wire::api::{Endpoint, RequestPath, may_call_model};

const MAX_PATH_CHARS: usize = 120;

/// A request that an HTTP client is about to send, without its body.
#[derive(Clone)]
#[must_use]
pub struct HttpRequest {
    method: String,
    url: String,
    headers: Vec<(String, String)>,
    provider: Option<String>,
    client: Option<String>,
}

/// What to send in the place of a request. Its method and its URL stay.
#[non_exhaustive]
pub struct Prepared {
    /// `None` if the body goes on as it came.
    pub body: Option<String>,
    /// All the headers to send. With a new body there is no `Content-Length` among them.
    pub headers: Vec<(String, String)>,
    /// The plugins that applied, as `name@version`.
    pub plugins: Vec<String>,
    /// What the operator should know.
    pub diagnostics: Vec<Diagnostic>,
    /// To be recorded if the reply's status is 2xx.
    pub turn: Option<PendingTurn>,
    /// To be sent once if the reply's status is 400. It gives up thinking blocks that may have been
    /// signed behind an overlay which no longer applies. If it gets a 400 too, use the first reply.
    pub fallback: Option<Box<Prepared>>,
}

/// The gateway's answer to a request that must not be sent. A provider's client shows its message,
/// where it would take an exception for a lost connection.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Refusal {
    /// An HTTP status.
    pub status: u16,
    /// `Content-Type`, `X-Prompt-Host-Problem` with the error's code, and `X-Should-Retry: false` if
    /// a retry would fail too.
    pub headers: Vec<(String, String)>,
    /// The error, in the shape of the request's API.
    pub body: String,
}

enum Target {
    Endpoint(Endpoint),
    /// It could call a model, in a way that we cannot edit.
    Unedited,
    NoModel,
}

impl HttpRequest {
    /// `url` is the whole URL, under any base.
    pub fn new(method: impl Into<String>, url: impl Into<String>) -> Self {
        let (method, url) = (method.into(), url.into());
        Self { method, url, headers: Vec::new(), provider: None, client: None }
    }

    /// Adds one of its headers. Give them all.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Names the provider. The default is that of the entry of `[upstreams]` that the URL is
    /// under, then the host's, and then that of a well-known host name.
    pub fn provider(mut self, provider: impl Into<String>) -> Self {
        self.provider = Some(provider.into());
        self
    }

    /// Names the client's profile. Without this, the `User-Agent` and the system text decide.
    pub fn client(mut self, name: impl Into<String>) -> Self {
        self.client = Some(name.into());
        self
    }

    /// Whether [`InProcessHost::prepare`] looks at the body. If not, as for an upload, give it an
    /// empty one. It then returns at once, and cannot fail.
    pub fn needs_body(&self) -> bool {
        // Where the body decides, one that cannot be read counts as a call.
        !matches!(self.target(b"?"), Target::NoModel)
    }

    /// The reply to give its client for an error of [`InProcessHost::prepare`].
    pub fn refusal(&self, error: &Error) -> Refusal {
        let api = match self.target(b"?") {
            Target::Endpoint(endpoint) => endpoint.api,
            _ => {
                api_by_headers(|name| self.headers.iter().any(|it| it.0.eq_ignore_ascii_case(name)))
            }
        };
        let reply = ErrorReply::refusing(error);
        let headers =
            [("content-type", "application/json"), (PROBLEM_HEADER, error.code().as_str())];
        let headers = headers.into_iter().chain(reply.retry_header());
        Refusal {
            status: reply.status,
            headers: headers.map(|(name, value)| (name.into(), value.into())).collect(),
            body: api.dialect().error_body(&reply).to_string(),
        }
    }

    fn path_and_query(&self) -> (&str, &str) {
        let url = self.url.split('#').next().unwrap_or_default();
        let (url, query) = url.split_once('?').unwrap_or((url, ""));
        let rooted = url.split_once("://").map_or(url, |(_, rest)| rest);
        (rooted.split_once('/').unwrap_or_default().1, query)
    }

    /// A provider's base URL may have any path, so the longest end of the path that we know decides.
    fn target(&self, body: &[u8]) -> Target {
        if !self.method.eq_ignore_ascii_case("POST") {
            return Target::NoModel;
        }
        let (path, query) = self.path_and_query();
        let ends = std::iter::successors(Some(path), |end| Some(end.split_once('/')?.1));
        let known = ends.map(|end| RequestPath::new(end, query)).find_map(|path| {
            let no_model = || (!may_call_model(path, body)).then_some(Target::NoModel);
            Endpoint::of(path).map(Target::Endpoint).or_else(no_model)
        });
        known.unwrap_or(Target::Unedited)
    }
}

impl InProcessHost {
    /// Adds the overlay to `request` if it calls a model, and takes out our own headers. A body that
    /// cannot be read, or a call that cannot be edited, goes on as it is, with a warning.
    ///
    /// # Errors
    ///
    /// If the request must not be sent: for such a body or call when a plugin is required, and
    /// otherwise as [`Host::render`](crate::Host::render).
    pub fn prepare(&self, request: &HttpRequest, body: &[u8]) -> Result<Prepared> {
        let mut prepared = Prepared::unchanged(request);
        let (path, query) = request.path_and_query();
        let endpoint = match request.target(body) {
            Target::Endpoint(endpoint) if !endpoint.api.dialect().only_loads(body) => endpoint,
            Target::Endpoint(_) | Target::NoModel => return Ok(prepared),
            Target::Unedited => {
                let path = printable(&format!("/{path}"), MAX_PATH_CHARS);
                self.0.state()?.generation().host().allow_unedited(&path)?;
                let message =
                    format!("a call to {path} cannot take an overlay, so it is sent unchanged");
                prepared.diagnostics.push(Diagnostic::warning(Code::UNEDITED_CALL, message));
                return Ok(prepared);
            }
        };
        let state = self.0.state()?;
        let generation = state.generation();
        let host = generation.host();
        let upstream = upstream_of(host.upstream_configs(), &request.url);
        let configured = upstream.map(|(_, it)| it.provider.as_str()).filter(|it| !it.is_empty());
        let named = request.provider.as_deref().or(configured);
        let provider = named.or(host.gateway_config().provider.as_deref());
        let mut options = ApplyOptions::at(&endpoint);
        options.provider = provider.or(known_provider(&request.url)).map(String::from);
        (options.client, options.headers) = (request.client.clone(), request.headers.clone());
        let scope =
            scope_of(upstream.map_or(DEFAULT_UPSTREAM, |(name, _)| &name.0), &options, query);

        let authorization = options.header_value("authorization").unwrap_or_default();
        let indexed = match authorization.starts_with(SIGNATURE_START) {
            true => Err(Error::new(Code::SIGNED_REQUEST, "its SigV4 signature covers its body")),
            false => state.index(host, scope, body),
        };
        let cause = match indexed.map(|it| {
            edit(&state, &generation, &it, options, scope, true, |_, _| Ok::<_, Error>(()))
        }) {
            Ok(Ok((first, second))) => {
                let fallback = second.map(|it| Box::new(Prepared::unchanged(request).with(it)));
                return Ok(Prepared { fallback, ..prepared.with(first) });
            }
            Ok(Err(error)) if error.code() != Code::INVALID_BODY => return Err(error),
            Ok(Err(cause)) | Err(cause) => cause,
        };
        host.allow_unread(&cause)?;
        // What follows a quote may be the client's text.
        let said = cause.to_string();
        let message =
            format!("a body is sent unchanged: {}", said.split('"').next().unwrap_or_default());
        prepared.diagnostics.push(Diagnostic::warning(cause.code(), message));
        Ok(prepared)
    }
}

impl Prepared {
    fn unchanged(request: &HttpRequest) -> Self {
        let mut headers = request.headers.clone();
        headers.retain(|(name, _)| !name.to_ascii_lowercase().starts_with(OUR_HEADERS));
        Self {
            body: None,
            headers,
            plugins: Vec::new(),
            diagnostics: Vec::new(),
            turn: None,
            fallback: None,
        }
    }

    fn with(self, (applied, turn): Edited) -> Self {
        let is_changed = !applied.body.is_empty();
        let stale = OF_THE_BYTES.into_iter().chain(["content-length", "transfer-encoding"]);
        let replaced = applied.headers.iter().map(|(name, _)| name.as_str());
        let dropped = Vec::from_iter(replaced.chain(stale.filter(|_| is_changed)));
        let mut headers = self.headers;
        headers.retain(|(name, _)| !dropped.iter().any(|it| it.eq_ignore_ascii_case(name)));
        headers.extend(applied.headers);
        let body = is_changed.then_some(applied.body);
        let Applied { plugins, diagnostics, .. } = applied;
        Self { body, headers, plugins, diagnostics, turn, fallback: None }
    }
}

/// A header or a URL may hold a credential, so neither type shows one.
impl fmt::Debug for HttpRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HttpRequest").field("method", &self.method).finish_non_exhaustive()
    }
}

impl fmt::Debug for Prepared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Prepared").field("plugins", &self.plugins).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::api::Api;

    #[test]
    fn a_url_is_recognised_under_any_base() {
        let target =
            |method, path: &str| match HttpRequest::new(method, format!("https://messages{path}"))
                .target(b"{}")
            {
                Target::Endpoint(endpoint) => Ok((endpoint.api, endpoint.model)),
                other => Err(matches!(other, Target::Unedited)),
            };
        for base in ["", "/v1", "/api/paas/v4", "/v1/account/gateway/openai", "/files/v1"] {
            let at = |method, path| target(method, &format!("{base}/{path}"));
            assert_eq!(at("post", "chat/completions?x=/y#z"), Ok((Api::OpenAiChat, None)));
            assert_eq!(at("POST", "v1/messages?beta=true"), Ok((Api::Anthropic, None)));
            assert_eq!(at("GET", "chat/completions"), Err(false));
            assert_eq!(at("POST", "embeddings"), Err(false));
            assert_eq!(at("POST", "threads/t_1/messages"), Err(false));
        }
        assert_eq!(target("POST", "/api/v1/messages/batches"), Err(true));
        assert_eq!(target("POST", ""), Err(true));
        let azure = target("POST", "/openai/deployments/main/chat/completions");
        assert_eq!(azure, Ok((Api::OpenAiChat, Some("main".into()))));
    }
}
