//! `host serve`: the HTTP service around a [`LiveHost`].

mod admission;
mod allocator;
mod api;
mod body;
mod captures;
mod changes;
mod client;
mod error;
mod guard;
mod line_diff;
mod metrics;
mod openapi;
mod page;
mod proxy;
mod service;
mod token;
mod traffic;

use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::middleware::from_fn_with_state;
use axum::serve::ListenerExt;
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;
use tokio::sync::Notify;

use crate::base::diagnostic::{Code, Error, Result};
use crate::engine::config::gateway::GatewayConfig;
use crate::engine::host::HostBuilder;
use crate::engine::live::LiveHost;
use crate::gateway::{Budget, Gateway, GatewayOptions};
use admission::Admission;
pub use api::PluginActivity;
pub use client::ask_server;
use metrics::Metrics;
use service::Service;
use token::TOKEN_VARIABLE;
pub use token::Token;

/// What `host serve` is started with.
pub struct ServeOptions {
    pub builder: HostBuilder,
    /// Wins over `listen` under `[server]`.
    pub listen: Option<String>,
    pub token: Option<Token>,
    /// Each key that is set wins over `[gateway]`.
    pub gateway: GatewayConfig,
}

/// Compiles the plugins, listens, tells `on_listening` where, and serves until SIGTERM or Ctrl-C.
pub fn serve(options: ServeOptions, on_listening: impl FnOnce(SocketAddr)) -> Result<()> {
    let ServeOptions { builder, listen, token, gateway } = options;
    let mut registry = Registry::with_prefix("prompt_host");
    let metrics = Arc::new(Metrics::register(&mut registry));
    // Before anything is compiled, so that a wrong address is told at once.
    let given = listen.map(|listen| resolve(&listen, token.is_some())).transpose()?;
    let counted = Arc::clone(&metrics);
    let live = LiveHost::new(builder.observer(move |event| counted.record(event)))?;
    let first = live.current();
    let configured = || resolve(&first.host().server_config().listen, token.is_some());
    let address = given.map_or_else(configured, Ok)?;
    let gateway = GatewayOptions::new(&gateway, first.host())?;
    metrics.announce(&first);
    drop(first);

    allocator::return_large_blocks();
    let budget = Budget::default();
    let gateway =
        gateway.map(|options| Gateway::start(options, live.clone(), &budget, &mut registry));
    let gateway = gateway.transpose()?;
    let of_reloads = Arc::clone(&metrics);
    let _watcher = live.watch(move |generation| of_reloads.count_reload(generation))?;
    let admission = Admission::new();
    let service = Arc::new(Service { live, registry, metrics, token, gateway, admission, budget });

    let runtime = tokio::runtime::Runtime::new().map_err(host_fault)?;
    let served = runtime.block_on(run(service, address, on_listening));
    runtime.shutdown_background();
    served
}

/// Every route goes in before the layers, so that none escapes the guard.
fn router(service: Arc<Service>) -> Router {
    api::routes()
        .merge(openapi::routes())
        .merge(proxy::routes())
        .merge(captures::routes())
        .merge(traffic::routes())
        .merge(page::routes())
        .fallback(api::unknown_route)
        .method_not_allowed_fallback(api::wrong_method)
        .layer(from_fn_with_state(Arc::clone(&service), guard::guard))
        .layer(from_fn_with_state(Arc::clone(&service.metrics), metrics::observe_request))
        .with_state(service)
}

fn resolve(listen: &str, has_token: bool) -> Result<SocketAddr> {
    let address = listen.to_socket_addrs().ok().and_then(Iterator::min).ok_or_else(|| {
        Error::new(Code::INVALID_OPTION, format!("{listen:?} is not an address to listen on"))
            .with_hint("give an address and a port, such as 127.0.0.1:7878")
    })?;
    if !has_token && !address.ip().to_canonical().is_loopback() {
        let message = format!("{address} is not a loopback address, so it needs a token");
        return Err(Error::new(Code::INVALID_OPTION, message).with_hint(format!(
            "set {TOKEN_VARIABLE} to a long random value, such as `openssl rand -hex 32` prints"
        )));
    }
    Ok(address)
}

async fn run(
    service: Arc<Service>,
    address: SocketAddr,
    on_listening: impl FnOnce(SocketAddr),
) -> Result<()> {
    let failed = |error| Error::new(Code::LISTEN_FAILED, format!("{address}: {error}"));
    let stop_signal = stop_signal().map_err(host_fault)?;
    let listener = TcpListener::bind(address).await.map_err(failed)?;
    let bound = listener.local_addr().map_err(failed)?;
    tracing::info!(address = %bound, "listening");
    on_listening(bound);

    let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
    let stopping = Arc::new(Notify::new());
    let serving = axum::serve(listener, router(Arc::clone(&service)))
        .with_graceful_shutdown(Arc::clone(&stopping).notified_owned());
    let shutdown_timeout = async {
        stop_signal.await;
        tracing::info!("stopping");
        stopping.notify_one();
        let millis = service.host().server_config().shutdown_millis;
        tokio::time::sleep(Duration::from_millis(millis)).await;
        tracing::warn!("requests were still running at the shutdown limit");
    };
    tokio::select! {
        served = serving => served.map_err(failed),
        () = shutdown_timeout => Ok(()),
    }
}

/// Listens from now on, not from when it is first awaited.
#[cfg(unix)]
fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

#[cfg(windows)]
fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move {
        interrupt.recv().await;
    })
}

pub(crate) fn host_fault(cause: impl std::fmt::Display) -> Error {
    Error::new(Code::HOST_FAULT, cause.to_string())
}
