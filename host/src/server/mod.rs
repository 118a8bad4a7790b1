//! `host serve`: the HTTP service around a [`LiveHost`].

mod admission;
mod allocator;
mod api;
mod captures;
mod changes;
mod client;
mod error;
mod guard;
mod line_diff;
mod log;
mod metrics;
mod net;
mod openapi;
mod page;
mod preview;
mod proxy;
mod service;
mod token;
mod traffic;

use std::collections::BTreeMap;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::middleware::{from_fn, from_fn_with_state};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::registry::Registry;
use tokio::sync::watch;
use tokio::time::timeout;

use crate::base::diagnostic::{Code, Diagnostic, Error, Result};
use crate::engine::config::gateway::GatewayConfig;
use crate::engine::config::wrap::WrappedUpstream;
use crate::engine::host::HostBuilder;
use crate::engine::live::{LiveHost, Watcher};
use crate::gateway::status::CacheStatus;
use crate::gateway::{Budget, Gateway, GatewayOptions};
use admission::Admission;
pub(crate) use api::PluginActivity;
pub(crate) use client::ask_server;
pub(crate) use log::LogQueue;
use metrics::Metrics;
use net::{Capacity, Listener, Routers};
use service::Service;
use token::TOKEN_VARIABLE;
pub(crate) use token::Token;

/// How long streams get to send their error events, once the shutdown limit has passed.
const LAST_EVENTS_TIME: Duration = Duration::from_secs(1);

/// What `host serve` is started with.
pub(crate) struct ServeOptions {
    pub builder: HostBuilder,
    /// Wins over `listen` under `[server]`.
    pub listen: Option<String>,
    pub token: Option<Token>,
    /// Each key that is set wins over `[gateway]`.
    pub gateway: GatewayConfig,
    /// The upstreams of `host wrap`, which take the place of all others.
    pub wrapped: Option<BTreeMap<String, WrappedUpstream>>,
    pub dropped_log_lines: Counter,
}

/// What `host status` would have been told as the server ended.
pub(crate) struct FinalStatus {
    pub cache: CacheStatus,
    pub diagnostics: Vec<Diagnostic>,
}

/// Compiles the plugins, listens, tells `on_listening` where, and serves until SIGTERM or Ctrl-C.
pub(crate) fn serve(options: ServeOptions, on_listening: fn(SocketAddr)) -> Result<()> {
    let until = |address| {
        let stop_signal = stop_signal().map_err(host_fault)?;
        // It prints, and standard output may have no reader either.
        tokio::task::spawn_blocking(move || on_listening(address));
        Ok(stop_signal)
    };
    serve_until(options, until, async |(), _| ())
}

/// Serves for as long as `work` takes, and leaves all signals to it.
pub(crate) fn serve_during<T: Send + 'static>(
    options: ServeOptions,
    work: impl FnOnce(SocketAddr) -> T + Send + 'static,
) -> Result<(T, FinalStatus)> {
    let until = |address| Ok(tokio::task::spawn_blocking(move || work(address)));
    serve_until(options, until, async |outcome, service| {
        let cache = match &service.gateway {
            Some(gateway) => gateway.status().await,
            None => CacheStatus::default(),
        };
        let generation = service.live.current();
        let mut diagnostics =
            [&generation.host().load_diagnostics(), generation.problems()].concat();
        let upstreams = service.gateway.iter().flat_map(|it| it.options.upstreams.all());
        diagnostics.extend(upstreams.filter_map(|it| it.key_check.as_ref()?.warning()));
        Ok((outcome.map_err(host_fault)?, FinalStatus { cache, diagnostics }))
    })?
}

/// Serves until the future that `until` gives for the address is ready. `finish` gets its output
/// once the last connection has closed.
fn serve_until<F: Future, T>(
    options: ServeOptions,
    until: impl FnOnce(SocketAddr) -> Result<F>,
    finish: impl AsyncFnOnce(F::Output, &Service) -> T,
) -> Result<T> {
    let ServeOptions { builder, listen, token, gateway, wrapped, dropped_log_lines } = options;
    allocator::configure();
    #[cfg(unix)]
    outlive_file_size_limit();
    let capacity = Capacity::claim();
    let mut registry = Registry::with_prefix(metrics::METRICS_PREFIX);
    let metrics = Arc::new(Metrics::register(&mut registry, dropped_log_lines));
    // Before anything is compiled, so that a wrong address is told at once.
    let given = listen.map(|listen| resolve(&listen, token.is_some())).transpose()?;
    let counted = Arc::clone(&metrics);
    let live = LiveHost::new(builder.observer(move |event| counted.record(event)))?;
    let first = live.current();
    let configured = || resolve(&first.host().server_config().listen, token.is_some());
    let address = given.map_or_else(configured, Ok)?;
    let gateway = match &wrapped {
        Some(upstreams) => Some(GatewayOptions::for_wrap(&gateway, first.host(), upstreams)?),
        None => GatewayOptions::new(&gateway, first.host())?,
    };
    metrics.announce(&first);
    drop(first);

    let budget = Budget::default();
    let gateway =
        gateway.map(|options| Gateway::start(options, live.clone(), &budget, &mut registry));
    let gateway = gateway.transpose()?;
    let of_reloads = Arc::clone(&metrics);
    let watcher = live.watch(move |generation| of_reloads.count_reload(generation))?;
    let admission = Admission::new();
    let service = Arc::new(Service { live, registry, metrics, token, gateway, admission, budget });

    let runtime = tokio::runtime::Runtime::new().map_err(host_fault)?;
    let served = runtime.block_on(async {
        let outcome = run(&service, watcher, address, capacity, until).await?;
        Ok(finish(outcome, &service).await)
    });
    runtime.shutdown_background();
    served
}

/// Every route goes in before the layers, so that none escapes the guard.
fn routers(service: &Arc<Service>, watcher: Watcher) -> Routers {
    let routes = api::routes(Arc::new(watcher))
        .merge(openapi::routes())
        .merge(proxy::routes())
        .merge(captures::routes())
        .merge(traffic::routes())
        .merge(page::routes())
        .merge(preview::routes())
        .fallback(proxy::fallback)
        .method_not_allowed_fallback(api::wrong_method);
    let guarded = |routes: Router<Arc<Service>>| {
        routes
            .layer(from_fn_with_state(Arc::clone(service), guard::guard))
            .layer(from_fn_with_state(Arc::clone(&service.metrics), metrics::observe_request))
            .with_state(Arc::clone(service))
    };
    let spare = guarded(routes.clone().layer(from_fn(net::refuse_past_limit)));
    Routers { admitted: guarded(routes), spare }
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

async fn run<F: Future>(
    service: &Arc<Service>,
    watcher: Watcher,
    address: SocketAddr,
    capacity: Capacity,
    until: impl FnOnce(SocketAddr) -> Result<F>,
) -> Result<F::Output> {
    let failed = |error| Error::new(Code::LISTEN_FAILED, format!("{address}: {error}"));
    let routers = routers(service, watcher);
    let mut listener =
        Listener::bind(address, Arc::clone(service), routers, capacity).map_err(failed)?;
    let bound = listener.address().map_err(failed)?;
    let end = until(bound)?;
    let (max_connections, descriptors) = (listener.limit(), capacity.descriptors);
    tracing::info!(address = %bound, max_connections, descriptors, "listening");
    if max_connections > capacity.connections {
        let room = capacity.connections;
        tracing::warn!(room, "`max-connections` is higher than the limit on open files allows");
    }

    tokio::spawn(allocator::trim_while_busy(service.budget.clone()));

    let stop = watch::Sender::new(());
    let outcome = tokio::select! {
        never = listener.accept_all(&stop) => match never {},
        outcome = end => outcome,
    };
    drop(listener);
    shut_down(service, &stop).await;
    Ok(outcome)
}

/// Tells the connections to stop, and waits until they have, or for the shutdown limit.
async fn shut_down(service: &Service, stop: &watch::Sender<()>) {
    tracing::info!("stopping");
    stop.send_replace(());
    let limit = Duration::from_millis(service.host().server_config().shutdown_millis);
    if timeout(limit, stop.closed()).await.is_ok() {
        return;
    }
    tracing::warn!("requests were still running at the shutdown limit");
    if let Some(gateway) = &service.gateway {
        gateway.end_streams();
        timeout(LAST_EVENTS_TIME, stop.closed()).await.ok();
    }
}

/// A write past a limit on file size, to the state file or a log, then fails as on a full disk.
#[cfg(unix)]
fn outlive_file_size_limit() {
    #[expect(unsafe_code, reason = "ignoring a signal has no safe wrapper")]
    // SAFETY: it installs no handler, so no code runs in a signal's context.
    unsafe {
        libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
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
