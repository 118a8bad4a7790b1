//! The connections to one upstream: its proxy, its certificates, and a kept one that goes stale.

use std::cell::Cell;
use std::io::ErrorKind;
use std::net::IpAddr;
use std::time::Duration;

use axum::http::Uri;
use hyper_util::client::proxy::matcher::Matcher;
use reqwest::{Client, ClientBuilder, Request, Response, Url};
use tower::util::MapResponseLayer;

use crate::base::diagnostic::{Code, Error, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Each holds a descriptor and its buffers, which a burst to one upstream must not keep from the others.
const MAX_IDLE_CONNECTIONS: usize = 64;

tokio::task_local! {
    /// Whether the request that is being sent has opened a connection of its own.
    static HAS_CONNECTED: Cell<bool>;
}

#[derive(Clone)]
pub(super) struct Connections {
    kept: Client,
    /// Opens one for each request.
    fresh: Client,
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
            kept: build(
                builder()
                    .pool_max_idle_per_host(MAX_IDLE_CONNECTIONS)
                    .connector_layer(MapResponseLayer::new(note_connection)),
            )?,
            fresh: build(builder().pool_max_idle_per_host(0))?,
        })
    }

    /// A server may close a kept connection just as a request sets out on it. That request is sent
    /// once more. A new connection that closes is the server's answer.
    pub async fn send(&self, request: impl Fn() -> Request) -> reqwest::Result<Response> {
        let sending = async { (self.kept.execute(request()).await, HAS_CONNECTED.with(Cell::get)) };
        match HAS_CONNECTED.scope(Cell::new(false), sending).await {
            (Err(error), false) if was_closed_unanswered(&error) => {
                tracing::debug!("a reused connection was closed; sending again on a new one");
                self.fresh.execute(request()).await
            }
            (sent, _) => sent,
        }
    }

    /// On a new connection, which cannot be stale.
    pub async fn send_once(&self, request: Request) -> reqwest::Result<Response> {
        self.fresh.execute(request).await
    }
}

/// A client that follows no redirect. Unless it `needs_tls`, the machine needs no certificates.
pub(crate) fn http_client(needs_tls: bool) -> ClientBuilder {
    choose_tls_provider();
    let builder = Client::builder().redirect(reqwest::redirect::Policy::none());
    if needs_tls { builder } else { builder.tls_certs_only([]) }
}

pub(super) fn choose_tls_provider() {
    // An error says only that one is installed already.
    #[allow(deprecated, reason = "the other provider is a far larger C build")]
    rustls::crypto::ring::default_provider().install_default().ok();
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

/// A connection that is finished in the background, for a later request, has no task to tell.
fn note_connection<C>(connection: C) -> C {
    HAS_CONNECTED.try_with(|has_connected| has_connected.set(true)).ok();
    connection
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

fn causes(error: &reqwest::Error) -> impl Iterator<Item = &(dyn std::error::Error + 'static)> {
    std::iter::successors(std::error::Error::source(error), |cause| (*cause).source())
}

/// Never the error itself, which quotes the URL, and its query may hold a key.
pub(super) fn root_cause(error: &reqwest::Error) -> String {
    causes(error).last().map_or_else(|| "no reason was given".into(), ToString::to_string)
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
