//! What a connection is waiting for, as its socket and its replies show it.
//!
//! A request only notes the time. One timer for each connection looks now and then, so no request
//! pays for setting one.

use std::io::{IoSlice, Result};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use axum::response::Response;
use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::Body;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

use crate::base::sync::Mutex;

/// An idle connection gives up its buffers after this long.
const REST_TIME: Duration = Duration::from_secs(1);

/// How long a client may keep us waiting for each thing.
#[derive(Clone, Copy)]
pub(super) struct Timeouts {
    pub header: Duration,
    pub idle: Duration,
    pub send: Duration,
}

#[derive(Clone)]
pub(super) struct Activity(Arc<Mutex<State>>);

struct State {
    phase: Phase,
    /// When the socket last took no more of a reply, unless it has since.
    blocked_since: Option<Instant>,
    has_refused: bool,
    has_rested: bool,
}

enum Phase {
    Header(Instant),
    /// From a request's head to the end of its reply.
    Request,
    Idle(Instant),
}

impl Activity {
    pub fn new() -> Self {
        let phase = Phase::Header(Instant::now());
        Self(Arc::new(Mutex::new(State {
            phase,
            blocked_since: None,
            has_refused: false,
            has_rested: false,
        })))
    }

    pub fn begin_request(&self) {
        let mut state = self.0.lock();
        (state.phase, state.has_rested) = (Phase::Request, false);
    }

    /// The request lasts until the body of this is dropped.
    pub fn reply_with(
        self,
        response: Response,
    ) -> Response<impl Body<Data = Bytes, Error = axum::Error>> {
        self.0.lock().has_refused = !response.status().is_success();
        let replying = Replying(self);
        // This adapter keeps the body's length, as one that maps its frames would not.
        response.map(|body| {
            body.map_err(move |error| {
                let _owned = &replying;
                error
            })
        })
    }

    /// Whether a request is running, or some of its reply is still to be written.
    pub fn is_busy(&self) -> bool {
        let state = self.0.lock();
        matches!(state.phase, Phase::Request) || state.blocked_since.is_some()
    }

    /// Whether the last reply was an error, which may have gone out before the body was read.
    pub fn has_refused(&self) -> bool {
        self.0.lock().has_refused
    }

    /// Ends when the client has stalled for too long, and names the limit.
    pub async fn stall(&self, timeouts: Timeouts) -> &'static str {
        // A wait that begins while this sleeps cannot run out sooner.
        let shortest = timeouts.header.min(timeouts.idle).min(timeouts.send);
        loop {
            let pause = match self.time_left(timeouts) {
                Some((limit, Duration::ZERO)) => return limit,
                Some((_, left)) => left.min(shortest),
                None => shortest,
            };
            tokio::time::sleep(pause).await;
        }
    }

    /// Ends when nothing has come for a while since a reply was written whole, once for each reply.
    pub async fn rest(&self) {
        loop {
            tokio::time::sleep(REST_TIME).await;
            let mut state = self.0.lock();
            if let State { phase: Phase::Idle(since), blocked_since: None, .. } = *state
                && since.elapsed() >= REST_TIME
                && !std::mem::replace(&mut state.has_rested, true)
            {
                return;
            }
        }
    }

    fn time_left(&self, timeouts: Timeouts) -> Option<(&'static str, Duration)> {
        let (limit, allowed, since) = match *self.0.lock() {
            State { blocked_since: Some(since), .. } => ("send", timeouts.send, since),
            State { phase: Phase::Header(since), .. } => ("header", timeouts.header, since),
            State { phase: Phase::Idle(since), .. } => ("idle", timeouts.idle, since),
            State { phase: Phase::Request, .. } => return None,
        };
        Some((limit, allowed.saturating_sub(since.elapsed())))
    }

    fn note_read(&self) {
        let mut state = self.0.lock();
        if let Phase::Idle(_) = state.phase {
            state.phase = Phase::Header(Instant::now());
        }
    }

    fn note_write(&self, written: Poll<Result<usize>>) -> Poll<Result<usize>> {
        let mut state = self.0.lock();
        if written.is_pending() {
            state.blocked_since.get_or_insert_with(Instant::now);
        } else if state.blocked_since.take().is_some()
            && let Phase::Header(since) | Phase::Idle(since) = &mut state.phase
        {
            // The end of a reply is still written after its body is dropped.
            *since = Instant::now();
        }
        written
    }
}

/// Ends a request when it is dropped.
struct Replying(Activity);

impl Drop for Replying {
    fn drop(&mut self) {
        self.0.0.lock().phase = Phase::Idle(Instant::now());
    }
}

pub(super) struct WatchedSocket {
    pub stream: TcpStream,
    pub activity: Activity,
    /// The start of a request that was read before a rest, to be given again.
    pub unread: Vec<u8>,
}

impl AsyncRead for WatchedSocket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<Result<()>> {
        if !self.unread.is_empty() {
            let count = self.unread.len().min(buffer.remaining());
            buffer.put_slice(self.unread.drain(..count).as_slice());
            return Poll::Ready(Ok(()));
        }
        let read = Pin::new(&mut self.stream).poll_read(context, buffer);
        if read.is_ready() {
            self.activity.note_read();
        }
        read
    }
}

impl AsyncWrite for WatchedSocket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write(context, bytes);
        self.activity.note_write(written)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write_vectored(context, slices);
        self.activity.note_write(written)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
