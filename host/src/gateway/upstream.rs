//! A server that requests go to, and which headers cross in each direction.

use std::error::Error as _;
use std::time::Duration;

use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName, Method, header};
use bytes::Bytes;
use reqwest::{Client, Url};

use crate::base::diagnostic::{Code, Error, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const OUR_HEADERS: &str = "x-prompt-host-";

/// Each of these describes one connection, and so ends at us.
const HOP_BY_HOP: [&str; 10] = [
    "connection",
    "content-length",
    "expect",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

pub(crate) struct Upstream {
    /// `default` for the one at `/v1`.
    pub name: String,
    /// What plugins are told. It may be empty.
    pub provider: String,
    base: Url,
    client: Client,
}

/// A request that is ready to go, with any body.
#[derive(Clone)]
pub(crate) struct Outbound {
    client: Client,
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
    let base = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let base = base.ok_or_else(|| invalid("is not an http or https URL"))?;
    if !base.username().is_empty() || base.password().is_some() {
        return Err(invalid("holds credentials; clients send their own, and they pass through"));
    }
    Ok(base)
}

impl Upstream {
    /// `timeout` is the longest that it may be silent.
    pub fn new(name: &str, provider: &str, base: Url, timeout: Duration) -> Result<Self> {
        let client = http_client()
            .retry(reqwest::retry::never())
            .connect_timeout(CONNECT_TIMEOUT)
            .read_timeout(timeout);
        Ok(Self {
            name: name.into(),
            provider: provider.into(),
            base,
            client: client
                .build()
                .map_err(|error| Error::new(Code::HOST_FAULT, error.to_string()))?,
        })
    }

    /// `rest` is the path after `/v1/`. Only it and the query come from the client.
    pub fn prepare(&self, head: &Parts, rest: &str, token: Option<&str>) -> Result<Outbound> {
        if can_climb(rest) {
            return Err(Error::new(
                Code::INVALID_PATH,
                "this path could lead out of the upstream's base",
            ));
        }
        let mut url = self.base.clone();
        url.set_path(&format!("{}/{rest}", self.base.path().trim_end_matches('/')));
        let queries: Vec<&str> = self.base.query().into_iter().chain(head.uri.query()).collect();
        url.set_query(Some(queries.join("&")).as_deref().filter(|query| !query.is_empty()));

        let holds_token = |value: &[u8]| {
            let last_word = value.rsplit(|byte| *byte == b' ').next().unwrap_or_default();
            token.is_some_and(|token| value == token.as_bytes() || last_word == token.as_bytes())
        };
        let headers = end_to_end(&head.headers, |name, value| {
            name == header::HOST || name.as_str().starts_with(OUR_HEADERS) || holds_token(value)
        });
        Ok(Outbound { client: self.client.clone(), method: head.method.clone(), url, headers })
    }
}

/// A client with TLS that follows no redirect.
pub(crate) fn http_client() -> reqwest::ClientBuilder {
    // An error says only that one is installed already.
    #[allow(deprecated, reason = "the other provider is a far larger C build")]
    rustls::crypto::ring::default_provider().install_default().ok();
    reqwest::Client::builder().redirect(reqwest::redirect::Policy::none())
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
        let mut request = reqwest::Request::new(self.method.clone(), self.url.clone());
        *request.headers_mut() = self.headers.clone();
        if !body.is_empty() || !self.method.is_safe() {
            *request.body_mut() = Some(body.into());
        }
        self.client
            .execute(request)
            .await
            .map_err(|error| failure(Code::UPSTREAM_UNREACHABLE, &error))
    }
}

/// The reply's headers for the client.
pub(crate) fn reply_headers(reply: &reqwest::Response) -> HeaderMap {
    // A client that followed a redirect would take its credentials, and our token, to another host.
    let is_redirect = reply.status().is_redirection();
    end_to_end(reply.headers(), |name, _| {
        name == header::ALT_SVC || (is_redirect && name == header::LOCATION)
    })
}

fn end_to_end(headers: &HeaderMap, is_dropped: impl Fn(&HeaderName, &[u8]) -> bool) -> HeaderMap {
    let named = headers.get_all(header::CONNECTION).iter().filter_map(|value| value.to_str().ok());
    let named: Vec<&str> =
        named.flat_map(|list| list.split(',')).map(str::trim).chain(HOP_BY_HOP).collect();
    let kept = headers.iter().filter(|(name, value)| {
        !named.iter().any(|hop| hop.eq_ignore_ascii_case(name.as_str()))
            && !is_dropped(name, value.as_bytes())
    });
    kept.map(|(name, value)| (name.clone(), value.clone())).collect()
}

/// Gives the root cause alone, since the URL's query may hold a key.
pub(crate) fn failure(code: Code, error: &reqwest::Error) -> Error {
    if error.is_timeout() && !error.is_connect() {
        return Error::new(Code::UPSTREAM_TIMEOUT, "the upstream was silent for too long");
    }
    let cause = std::iter::successors(error.source(), |cause| (*cause).source()).last();
    let cause = cause.map_or_else(|| "no reason was given".into(), ToString::to_string);
    let what = if code == Code::UPSTREAM_CUT_OFF {
        "the upstream's reply broke off"
    } else {
        "the upstream cannot be reached"
    };
    Error::new(code, format!("{what}: {cause}"))
}
