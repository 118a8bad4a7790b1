//! Accepts connections. One past the limit is accepted too, as a spare, so that its request gets an
//! answer and does not wait in the backlog.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::num::NonZero;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::Request;
use axum::http::{HeaderValue, header};
use axum::middleware::Next;
use axum::response::Response;
use prometheus_client::metrics::gauge::Gauge;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::{oneshot, watch};
use tokio::task::JoinHandle;
use tokio::task::coop::unconstrained;
use tokio::time::{Instant, sleep, timeout_at};

use super::capacity::Capacity;
use super::connection::{Connection, Terms};
use super::repoll::repolled;
use crate::base::diagnostic::{Code, Error};
use crate::server::api::HEALTH_PATH;
use crate::server::proxy::refuse;
use crate::server::service::Service;

/// Linux's default ceiling. With the usual 128, part of a burst would wait a second to try again.
const BACKLOG: u32 = 4096;
/// How long a spare connection keeps its place when another needs it.
const SPARE_TIME: Duration = Duration::from_millis(250);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(50);
const TIME_BETWEEN_WARNINGS: Duration = Duration::from_secs(10);

pub(crate) struct Routers {
    pub admitted: Router,
    /// The same, behind [`refuse_past_limit`].
    pub spare: Router,
}

pub(crate) struct Listener {
    port: TcpListener,
    service: Arc<Service>,
    routers: Routers,
    capacity: Capacity,
    /// The oldest first.
    spares: VecDeque<Spare>,
    /// A descriptor to give up when there is no other, so that a client can still be told so.
    reserve: Option<TcpSocket>,
    full_warning: Throttle,
    accept_warning: Throttle,
}

struct Spare {
    accepted: Instant,
    task: JoinHandle<()>,
    /// Dropping it closes the connection.
    place: oneshot::Sender<()>,
}

impl Listener {
    pub fn bind(
        address: SocketAddr,
        service: Arc<Service>,
        routers: Routers,
        capacity: Capacity,
    ) -> io::Result<Self> {
        let socket = socket_for(address)?;
        // On Windows it would let another program take the port.
        socket.set_reuseaddr(cfg!(unix))?;
        socket.bind(address)?;
        Ok(Self {
            port: socket.listen(BACKLOG)?,
            service,
            routers,
            capacity,
            spares: VecDeque::new(),
            reserve: Some(socket_for(address)?),
            full_warning: Throttle::default(),
            accept_warning: Throttle::default(),
        })
    }

    pub fn address(&self) -> io::Result<SocketAddr> {
        self.port.local_addr()
    }

    pub fn limit(&self) -> usize {
        let configured = self.service.host().server_config().max_connections;
        configured.map_or(self.capacity.default_limit(), NonZero::get)
    }

    /// It never ends. Each connection holds a receiver of `stop` while it is open.
    pub async fn accept_all(&mut self, stop: &watch::Sender<()>) -> std::convert::Infallible {
        loop {
            match self.port.accept().await {
                Ok((stream, peer)) => {
                    self.reserve = self.reserve.take().or_else(|| socket_for(peer).ok());
                    self.start(stream, stop.subscribe()).await;
                }
                Err(error) if is_of_one_client(&error) => {}
                Err(error) => self.recover_from(&error).await,
            }
        }
    }

    async fn start(&mut self, stream: TcpStream, stop: watch::Receiver<()>) {
        let (metrics, limit) = (Arc::clone(&self.service.metrics), self.limit());
        let is_full = metrics.connections.get().cast_unsigned() >= limit as u64;
        let is_admitted = !is_full && self.reserve.is_some();
        let terms = Terms::new(self.service.host().server_config(), is_admitted);
        let router = if is_admitted { &self.routers.admitted } else { &self.routers.spare }.clone();
        let connection = Connection { stream, router, terms, metrics, stop };
        if is_admitted {
            let counted = Counted::new(&connection.metrics.connections);
            tokio::spawn(async move {
                repolled(connection.serve()).await;
                drop(counted);
            });
            return;
        }
        if is_full && self.full_warning.is_due() {
            tracing::warn!(
                max_connections = limit,
                descriptors = self.capacity.descriptors,
                "too many connections; raise `max-connections` or the limit on open files"
            );
        }
        connection.metrics.connections_past_limit.inc();
        self.start_spare(connection).await;
    }

    async fn start_spare(&mut self, connection: Connection) {
        self.spares.retain(|spare| !spare.task.is_finished());
        if self.spares.len() >= self.capacity.spare {
            self.close_oldest_spare().await;
        }
        let (place, lost) = oneshot::channel();
        let task = tokio::spawn(async move {
            tokio::select! {
                // A request that has arrived is answered first.
                biased;
                () = connection.serve() => {}
                // A client that sends without pause uses up the task's budget.
                _ = unconstrained(lost) => {}
            }
        });
        self.spares.push_back(Spare { accepted: Instant::now(), task, place });
    }

    /// `false` if there is none.
    async fn close_oldest_spare(&mut self) -> bool {
        let Some(Spare { accepted, mut task, place }) = self.spares.pop_front() else {
            return false;
        };
        if timeout_at(accepted + SPARE_TIME, &mut task).await.is_err() {
            drop(place);
            task.await.ok();
        }
        true
    }

    /// Frees a descriptor, or else waits: the next accept would fail at once in the same way.
    async fn recover_from(&mut self, error: &io::Error) {
        self.service.metrics.accept_failures.inc();
        if self.accept_warning.is_due() {
            let descriptors = self.capacity.descriptors;
            tracing::warn!(cause = %error, descriptors, "a connection cannot be accepted");
        }
        if self.reserve.take().is_none() && !self.close_oldest_spare().await {
            sleep(PAUSE_AFTER_FAILURE).await;
        }
    }
}

/// Lets only monitoring through, since it is most needed now.
pub(crate) async fn refuse_past_limit(request: Request, next: Next) -> Response {
    let path = request.uri().path();
    if [HEALTH_PATH, "/metrics"].contains(&path) {
        return next.run(request).await;
    }
    let error = Error::new(Code::OVERLOADED, "the server has too many connections").with_hint(
        "try again shortly; if it lasts, raise `max-connections` or the limit on open files, or add a replica",
    );
    let mut response = refuse(request, error);
    response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
    response
}

fn socket_for(address: SocketAddr) -> io::Result<TcpSocket> {
    if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }
}

fn is_of_one_client(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::ConnectionAborted | ErrorKind::ConnectionReset)
}

/// One in a gauge until it is dropped, as it also is by a panic.
struct Counted(Gauge);

impl Counted {
    fn new(gauge: &Gauge) -> Self {
        gauge.inc();
        Self(gauge.clone())
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.dec();
    }
}

/// Keeps a lasting condition from flooding the log.
#[derive(Default)]
struct Throttle(Option<Instant>);

impl Throttle {
    fn is_due(&mut self) -> bool {
        let is_due = self.0.is_none_or(|last| last.elapsed() >= TIME_BETWEEN_WARNINGS);
        if is_due {
            self.0 = Some(Instant::now());
        }
        is_due
    }
}
