//! Serves one connection, until it closes, stalls or is told to stop.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::http::Request;
use futures_util::TryFutureExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::time::timeout;
use tower::ServiceExt;

use super::activity::{Activity, Timeouts, WatchedSocket};
use crate::engine::config::server::ServerConfig;
use crate::server::metrics::Metrics;

/// A head is held in memory before its token can be checked.
const MAX_HEAD_BYTES: usize = 64 << 10;
/// hyper grows a read buffer to fit a request, and keeps it for the whole reply. So only this many
/// connections may have one that takes a long prompt in one read. The others' hold a head.
const LARGE_BUFFERS: i64 = 32;
const LARGE_BUFFER_BYTES: usize = 400 << 10;
/// A client that is silent for this long is taken to have sent all that it will.
const SILENCE: Duration = Duration::from_secs(2);

pub(super) struct Connection {
    pub stream: TcpStream,
    pub router: Router,
    pub terms: Terms,
    pub metrics: Arc<Metrics>,
    /// Changes when the server stops, which then waits for this to be dropped.
    pub stop: watch::Receiver<()>,
}

/// What `[server]` said when the connection was accepted.
pub(super) struct Terms {
    timeouts: Timeouts,
    linger: Duration,
    keeps_alive: bool,
}

impl Terms {
    pub fn new(config: &ServerConfig, keeps_alive: bool) -> Self {
        let [header, idle, send] = [config.header_millis, config.idle_millis, config.send_millis]
            .map(|millis| Duration::from_millis(millis.get()));
        let linger = Duration::from_millis(config.body_millis);
        Self { timeouts: Timeouts { header, idle, send }, linger, keeps_alive }
    }
}

impl Connection {
    pub async fn serve(self) {
        let Self { stream, router, terms, metrics, mut stop } = self;
        stream.set_nodelay(true).ok();
        let activity = Activity::new();
        let service = service_fn(|request: Request<Incoming>| {
            let activity = activity.clone();
            activity.begin_request();
            router.clone().oneshot(request).map_ok(|response| activity.reply_with(response))
        });
        let start = |socket| {
            let is_among_few = metrics.connections.get() <= LARGE_BUFFERS;
            http1::Builder::new()
                .keep_alive(terms.keeps_alive)
                .max_buf_size(if is_among_few { LARGE_BUFFER_BYTES } else { MAX_HEAD_BYTES })
                .max_header_size(MAX_HEAD_BYTES)
                // It would count a kept connection's idle time too.
                .header_read_timeout(None)
                .serve_connection(TokioIo::new(socket), service)
        };
        let mut http =
            start(WatchedSocket { stream, activity: activity.clone(), unread: Vec::new() });

        let mut stall = pin!(activity.stall(terms.timeouts));
        let mut is_stopping = false;
        let served = loop {
            tokio::select! {
                // What has arrived is seen first, in case it is we who were held up.
                biased;
                served = &mut http => break served,
                limit = &mut stall => return metrics.count_timeout(limit),
                _ = stop.changed(), if !is_stopping => {
                    if !activity.is_busy() {
                        return;
                    }
                    is_stopping = true;
                    std::pin::Pin::new(&mut http).graceful_shutdown();
                }
                () = activity.rest(), if !is_stopping => {
                    // hyper frees its buffers only with all of its state.
                    let http1::Parts { io, read_buf, .. } = http.into_parts();
                    http = start(WatchedSocket { unread: read_buf.to_vec(), ..io.into_inner() });
                }
            }
        };
        // hyper has itself answered a head that it could not parse.
        if served.map_or_else(|error| error.is_parse(), |()| activity.has_refused()) {
            let stream = http.into_parts().io.into_inner().stream;
            linger(stream, terms.linger).await;
        }
    }
}

/// Ends our side, and discards what arrives until the client ends its own, or for `limit`. To close
/// a socket with unread bytes would reset it, and a client that writes its whole body before it
/// reads would see a broken pipe in place of our answer.
async fn linger(mut stream: TcpStream, limit: Duration) {
    let discard = async {
        stream.shutdown().await.ok();
        let mut unwanted = vec![0; 16 << 10];
        while let Ok(Ok(1..)) = timeout(SILENCE, stream.read(&mut unwanted)).await {}
    };
    timeout(limit, discard).await.ok();
}
