//! HTTP with the rules that a stranger's server calls for: every answer is bounded in size and time,
//! and every redirect is checked.

use std::cell::OnceCell;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use reqwest::header::{AUTHORIZATION, CONTENT_LENGTH, HeaderMap, HeaderName, LINK, LOCATION};
use reqwest::{Body, Client, Method, Response, StatusCode, Url};
use tokio::runtime::Runtime;
use tokio::time::{Instant, timeout_at};

use crate::base::diagnostic::{Code, Error, Result};
use crate::base::files::too_large;
use crate::base::http::{http_client, root_cause, with_certificate_hint};
use crate::base::text::{byte_size, printable};

/// For a manifest, a page of tags or a token. Registries take no larger manifest.
pub(super) const DOCUMENT_BYTES: usize = 4 << 20;
const ERROR_BYTES: usize = 64 << 10;
const MAX_REDIRECTS: usize = 10;
/// A transfer has this long, and a second more for each `SLOWEST_RATE` bytes that it has moved.
const PATIENCE: Duration = Duration::from_secs(30);
const SLOWEST_RATE: usize = 16 << 10;
const UPLOAD_CHUNK_BYTES: usize = 64 << 10;

/// Is told how many bytes of a transfer have moved and, if known, of how many. `None` ends it.
pub(crate) type ProgressWatcher = Arc<dyn Fn(Option<(usize, Option<usize>)>) + Send + Sync>;

/// What the user has allowed.
#[derive(Clone)]
pub(crate) struct Network {
    /// The `http://` addresses of the hosts that may be spoken to so.
    pub plain_http: Vec<Url>,
    /// A host outside the registry's domain that may be sent its credentials.
    pub token_service: Option<String>,
    pub progress: Option<ProgressWatcher>,
}

#[derive(Clone)]
pub(super) struct Request {
    pub method: Method,
    pub url: Url,
    pub headers: Vec<(HeaderName, String)>,
    pub body: Arc<[u8]>,
    /// For the body of a good answer.
    pub limit: usize,
}

impl Request {
    pub fn new(method: Method, url: Url) -> Self {
        Self { method, url, headers: Vec::new(), body: Arc::default(), limit: DOCUMENT_BYTES }
    }

    pub fn header(mut self, name: HeaderName, value: impl Into<String>) -> Self {
        self.headers.push((name, value.into()));
        self
    }
}

pub(super) struct Reply {
    /// After any redirects.
    pub url: Url,
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Reply {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// Where the list goes on. Among the links there may be others, such as to the page before.
    pub fn next_page(&self) -> Option<Url> {
        let headers = self.headers.get_all(LINK).iter().filter_map(|it| it.to_str().ok());
        let mut links = headers.flat_map(|it| it.split('<')).filter_map(|it| it.split_once('>'));
        let leads_on = |about: String| about.contains("next") || !about.contains("rel");
        let (target, _) = links.find(|(_, about)| leads_on(about.to_lowercase()))?;
        self.url.join(target).ok()
    }

    /// Of an error's body only the codes are shown, since its text may repeat the credentials.
    pub fn or_error(self) -> Result<Self> {
        let code = match self.status {
            status if status.is_success() => return Ok(self),
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => Code::REGISTRY_DENIED,
            StatusCode::NOT_FOUND => Code::NOT_PUBLISHED,
            _ => Code::REGISTRY_FAILED,
        };
        let body: serde_json::Value = serde_json::from_slice(&self.body).unwrap_or_default();
        let is_code = |it: &&str| it.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_');
        let stated = body["errors"][0]["code"].as_str().filter(is_code);
        let stated = stated.map(|it| format!(" ({it:.40})")).unwrap_or_default();
        Err(Error::new(code, format!("{} answered {}{stated}", origin(&self.url), self.status)))
    }
}

pub(super) struct Http {
    pub network: Network,
    /// Whether the user's own address is on this machine.
    is_local: bool,
    /// By whether it is for this machine, and whether it has TLS.
    clients: [[OnceCell<Result<Client>>; 2]; 2],
    runtime: Runtime,
}

impl Http {
    pub fn new(network: &Network, source: &Url) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        Ok(Self {
            network: network.clone(),
            is_local: is_loopback(source),
            clients: Default::default(),
            runtime: runtime.map_err(|error| Error::new(Code::HOST_FAULT, error.to_string()))?,
        })
    }

    /// An answer of any status. `Authorization` ends at the first redirect to another origin.
    pub fn send(&self, mut request: Request) -> Result<Reply> {
        for _ in 0..=MAX_REDIRECTS {
            check_transport(&request.url, self.is_local, &self.network.plain_http)?;
            let reply = self.runtime.block_on(self.exchange(&request));
            self.network.progress.iter().for_each(|watcher| watcher(None));
            let reply = reply?;
            let location =
                reply.header(LOCATION.as_str()).filter(|_| reply.status.is_redirection());
            let Some(next) = location.and_then(|location| reply.url.join(location).ok()) else {
                return Ok(reply);
            };
            if next.origin() != request.url.origin() {
                // A body may be a credential too.
                if request.method != Method::GET {
                    return Ok(reply);
                }
                request.headers.retain(|(name, _)| name != AUTHORIZATION);
            }
            request.url = next;
        }
        Err(failed(&request.url, &format!("it redirects more than {MAX_REDIRECTS} times")))
    }

    async fn exchange(&self, request: &Request) -> Result<Reply> {
        let Request { method, url, headers, body, limit } = request;
        let mut builder = self.client(url)?.request(method.clone(), url.clone());
        builder =
            headers.iter().fold(builder, |builder, (name, value)| builder.header(name, value));
        if method != Method::GET {
            builder = builder.header(CONTENT_LENGTH, body.len()).body(self.upload(body));
        }
        let sent = timeout_at(deadline(Instant::now(), body.len()), builder.send()).await;
        let sent = sent.map_err(|_| failed(url, "it did not answer in time"))?;
        let mut response = sent.map_err(|error| failed(url, &root_cause(&error)))?;
        let body = match response.status() {
            status if status.is_success() => self.download(&mut response, *limit).await?,
            _ => self.download(&mut response, ERROR_BYTES).await.unwrap_or_default(),
        };
        let (status, headers) = (response.status(), response.headers().clone());
        Ok(Reply { url: url.clone(), status, headers, body })
    }

    fn upload(&self, body: &Arc<[u8]>) -> Body {
        let (body, progress) = (Arc::clone(body), self.network.progress.clone());
        let chunks = (0..body.len()).step_by(UPLOAD_CHUNK_BYTES).map(move |start| {
            let end = body.len().min(start + UPLOAD_CHUNK_BYTES);
            progress.iter().for_each(|watcher| watcher(Some((end, Some(body.len())))));
            Ok::<_, std::io::Error>(body[start..end].to_vec())
        });
        Body::wrap_stream(futures_util::stream::iter(chunks))
    }

    async fn download(&self, response: &mut Response, limit: usize) -> Result<Vec<u8>> {
        let total = response.content_length().map(|size| size.try_into().unwrap_or(usize::MAX));
        let (mut body, started) = (Vec::new(), Instant::now());
        while body.len().max(total.unwrap_or_default()) <= limit {
            let due = deadline(started, body.len()).min(Instant::now() + PATIENCE);
            let problem = match timeout_at(due, response.chunk()).await {
                Ok(Ok(None)) => return Ok(body),
                Ok(Ok(Some(chunk))) => {
                    body.extend(chunk);
                    self.network.progress.iter().for_each(|it| it(Some((body.len(), total))));
                    continue;
                }
                Ok(Err(_)) => "was interrupted",
                Err(_) => "stalled",
            };
            let message = format!("the download {problem} after {}", byte_size(body.len()));
            return Err(Error::new(Code::DOWNLOAD_DAMAGED, message));
        }
        Err(too_large(limit).at("the download"))
    }

    fn client(&self, url: &Url) -> Result<&Client> {
        let (is_here, has_tls) = (is_loopback(url), url.scheme() == "https");
        let client = self.clients[usize::from(is_here)][usize::from(has_tls)].get_or_init(|| {
            let builder =
                http_client(has_tls).user_agent(concat!("prompt-host/", env!("CARGO_PKG_VERSION")));
            // To a proxy, loopback would mean its own machine.
            let builder = if is_here { builder.no_proxy() } else { builder };
            builder.build().map_err(|error| failed(url, &root_cause(&error)))
        });
        client.as_ref().map_err(Error::clone)
    }
}

/// A server elsewhere gets no plain HTTP to this machine's services either.
fn check_transport(url: &Url, is_source_local: bool, plain_http: &[Url]) -> Result<()> {
    match url.scheme() {
        "https" => Ok(()),
        "http" if is_among(url, plain_http) || (is_source_local && is_loopback(url)) => Ok(()),
        "http" => {
            Err(Error::new(Code::INSECURE_TRANSPORT, format!("{} is plain HTTP", origin(url))))
        }
        _ => Err(Error::new(Code::REGISTRY_FAILED, "it points to an address that is not HTTP")),
    }
}

pub(super) fn is_among(url: &Url, hosts: &[Url]) -> bool {
    hosts.iter().any(|host| host.origin() == url.origin())
}

pub(super) fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|it| it.to_canonical().is_loopback())
}

/// All that is shown of a URL that a server gave, since the rest may be a secret.
pub(super) fn origin(url: &Url) -> String {
    printable(&url.origin().ascii_serialization(), 200)
}

fn deadline(started: Instant, bytes: usize) -> Instant {
    started + PATIENCE + Duration::from_secs((bytes / SLOWEST_RATE) as u64)
}

fn failed(url: &Url, cause: &str) -> Error {
    let message = format!("no answer from {}: {cause}", origin(url));
    with_certificate_hint(Error::new(Code::REGISTRY_FAILED, message))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_http_is_for_loopback_sources_or_when_told() {
        let allows = |url: &str, is_source_local, told: bool| {
            let named = [if told { url } else { "http://example.com:5000" }.parse().unwrap()];
            check_transport(&url.parse().unwrap(), is_source_local, &named).is_ok()
        };
        for here in ["http://localhost:5000", "http://127.0.0.2", "http://[::1]"] {
            assert!(allows(here, true, false) && !allows(here, false, false), "{here}");
        }
        for elsewhere in ["http://example.com", "http://localhost.example.com"] {
            assert!(!allows(elsewhere, true, false) && allows(elsewhere, false, true));
        }
        assert!(allows("https://example.com", false, false) && !allows("file:///a", true, true));
    }
}
