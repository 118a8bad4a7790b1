//! The connections to one upstream: its proxy, its version of HTTP, and a kept one that goes stale.

use std::cell::Cell;
use std::io::ErrorKind;
use std::net::IpAddr;
use std::pin::pin;
use std::time::Duration;

use axum::http::{Method, Uri, Version};
use bytes::Bytes;
use hyper_util::client::proxy::matcher::Matcher;
use reqwest::{Client, ClientBuilder, Request, Response, Url};
use tower::util::MapResponseLayer;

use crate::base::diagnostic::{Code, Error, Result};
use crate::base::http::{causes, http_client, root_cause};
use crate::base::sync::Mutex;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Each holds a descriptor and its buffers, which a burst to one upstream must not keep from the others.
const MAX_IDLE_CONNECTIONS: usize = 64;
/// A stale connection fails within a round trip. This allows for a few lost packets too.
const RESEND_TIME: Duration = Duration::from_secs(3);

tokio::task_local! {
    /// The body that is being sent, for as long as its connection could prove to be stale. A model
    /// may take minutes to answer, and the bodies of all who wait would fill the budget.
    static TO_RESEND: Cell<Option<Bytes>>;
}

/// HTTP/2 is only for an upstream that has no HTTP/1. The client would put all requests on one
/// connection, where those past the server's limit on streams would wait for whole replies to end.
pub(super) struct Connections {
    origin: String,
    kept: Client,
    /// Opens a connection for each request, as `http2` does.
    fresh: Client,
    http2: Client,
    /// That of the last reply, unless a request has failed since.
    version: Mutex<Option<Version>>,
}

impl Connections {
    /// `timeout` is the longest that the upstream may be silent.
    pub fn new(name: &str, base: &Url, timeout: Duration) -> Result<Self> {
        let proxy = proxy_for(base);
        if let Some(proxy) = &proxy {
            // The URI has lost its user and password by now.
            tracing::info!(upstream = name, %proxy, "requests go through a proxy");
        }
        let needs_tls = base.scheme() == "https"
            || proxy.as_ref().is_some_and(|proxy| proxy.scheme_str() == Some("https"));
        let builder = || {
            let builder = http_client(needs_tls)
                .retry(reqwest::retry::never())
                .connect_timeout(CONNECT_TIMEOUT)
                .read_timeout(timeout);
            if proxy.is_some() { builder } else { builder.no_proxy() }
        };
        // Of our settings, only the system's certificates can fail.
        let build = |builder: ClientBuilder| {
            builder.build().map_err(|error| {
                let message = format!("the upstream `{name}` needs TLS: {}", root_cause(&error));
                Error::new(Code::NO_CA_CERTIFICATES, message)
            })
        };
        Ok(Self {
            origin: base.origin().ascii_serialization(),
            kept: build(
                builder()
                    .http1_only()
                    .pool_max_idle_per_host(MAX_IDLE_CONNECTIONS)
                    .connector_layer(MapResponseLayer::new(note_new_connection)),
            )?,
            fresh: build(builder().http1_only().pool_max_idle_per_host(0))?,
            http2: build(builder().http2_prior_knowledge().pool_max_idle_per_host(0))?,
            version: Mutex::default(),
        })
    }

    /// `request` makes the request for `body`, once for each attempt.
    pub async fn send(
        &self,
        request: impl Fn(Bytes) -> Request,
        body: Bytes,
    ) -> reqwest::Result<Response> {
        let version = *self.version.lock();
        let sent = match version {
            Some(Version::HTTP_2) => self.http2.execute(request(body)).await,
            Some(_) => self.send_http1(&request, body).await,
            None => match self.send_http1(&request, body.clone()).await {
                Err(error) if may_lack_http1(&error) && self.lacks_http1().await => {
                    self.http2.execute(request(body)).await
                }
                sent => sent,
            },
        };
        *self.version.lock() = sent.as_ref().ok().map(Response::version);
        sent
    }

    /// Asks with a request that does nothing. A server that has HTTP/1 may have run the one that
    /// failed, and must not get it again.
    async fn lacks_http1(&self) -> bool {
        let asking = self.fresh.request(Method::OPTIONS, &self.origin).timeout(CONNECT_TIMEOUT);
        asking.send().await.is_err_and(|error| may_lack_http1(&error))
    }

    /// A server may close a kept connection just as a request sets out on it. That request is sent
    /// once more. A connection that is new, or that closes later, is the server's answer.
    async fn send_http1(
        &self,
        request: &impl Fn(Bytes) -> Request,
        body: Bytes,
    ) -> reqwest::Result<Response> {
        let mut first = pin!(self.kept.execute(request(body.clone())));
        let at_first = async {
            (tokio::time::timeout(RESEND_TIME, &mut first).await, TO_RESEND.with(Cell::take))
        };
        let (sent, body) = TO_RESEND.scope(Cell::new(Some(body)), at_first).await;
        match (sent, body) {
            (Ok(Err(error)), Some(body)) if was_closed_unanswered(&error) => {
                tracing::debug!("a reused connection was closed; sending again on a new one");
                self.fresh.execute(request(body)).await
            }
            (Ok(sent), _) => sent,
            (Err(_), body) => {
                drop(body);
                first.await
            }
        }
    }
}

/// The one that the environment names, as the client will choose it.
fn proxy_for(base: &Url) -> Option<Uri> {
    let uri =
        base.origin().ascii_serialization().parse().ok().filter(|_| !is_this_machine(base))?;
    Matcher::from_env().intercept(&uri).map(|proxy| proxy.uri().clone())
}

/// To a proxy, such an address would mean its own machine.
fn is_this_machine(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_end_matches('.');
    match host.trim_matches(['[', ']']).parse::<IpAddr>().map(|address| address.to_canonical()) {
        Ok(address) => address.is_loopback() || address.is_unspecified(),
        Err(_) => host == "localhost" || host.ends_with(".localhost"),
    }
}

/// A new connection cannot be stale. One that is finished in the background has no request to tell.
fn note_new_connection<C>(connection: C) -> C {
    TO_RESEND.try_with(Cell::take).ok();
    connection
}

/// A server of HTTP/2 alone says so in the TLS handshake, or else takes the connection and breaks it.
fn may_lack_http1(error: &reqwest::Error) -> bool {
    !(error.is_connect() || error.is_timeout())
        || root_cause(error).contains("NoApplicationProtocol")
}

fn was_closed_unanswered(error: &reqwest::Error) -> bool {
    use ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, UnexpectedEof};
    !error.is_connect()
        && causes(error).any(|cause| {
            let (http, io) = (cause.downcast_ref(), cause.downcast_ref().map(std::io::Error::kind));
            http.is_some_and(|it: &hyper::Error| it.is_incomplete_message() || it.is_canceled())
                || matches!(
                    io,
                    Some(BrokenPipe | ConnectionAborted | ConnectionReset | UnexpectedEof)
                )
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_of_this_machine_is_known() {
        let is_local = |host: &str| is_this_machine(&format!("http://{host}:1").parse().unwrap());
        for host in ["LocalHost.", "a.localhost", "127.1", "[::1]", "[::ffff:127.0.0.2]", "0.0.0.0"]
        {
            assert!(is_local(host), "{host}");
        }
        for host in ["localhost.example", "notlocalhost", "192.0.2.1", "127.0.0.1.example"] {
            assert!(!is_local(host), "{host}");
        }
    }
}
