//! One call to a model API: its reply, the one retry, and the account of both.

mod reader;
mod retry;
mod stream;
mod whole;

use std::sync::Arc;

use axum::body::Body as HttpBody;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::{FutureExt, Stream, StreamExt};
use tokio::sync::mpsc;

use super::Gateway;
use super::decode::{Codings, Payload};
use super::exchange::Exchange;
use super::headers::{add_to_list, drop_stale, reply_headers};
use super::narration::MAX_ANNOUNCEMENT_CHARS;
use super::route::Endpoint;
use super::upstream::Outbound;
use crate::base::diagnostic::{Code, Error, Result};
use crate::base::text::byte_size;
use crate::wire::api::{Api, Purpose};
use crate::wire::body::Body;
use crate::wire::body::binding::BINDING_BETA;
use crate::wire::reply::Reply;
use retry::{Retry, RetryOutcome};

/// The most of one reply that is held in memory.
const HELD_BYTES: usize = 64 << 20;

/// A request to a model API, as the upstream is to get it.
pub(crate) struct Outgoing {
    /// It is decoded, unless it cannot be.
    pub body: Bytes,
    pub exchange: Exchange,
    /// The user's latest message, if tools are offered and it may ask for work.
    pub asked: Option<String>,
    /// Whether we made it ask the provider to drop thinking blocks that no longer fit.
    pub drops_thinking: bool,
    /// Of the reply, if that names no type.
    pub expected: Kind,
}

pub(crate) struct Call {
    pub gateway: Arc<Gateway>,
    pub api: Api,
    outbound: Outbound,
    exchange: Exchange,
    /// The user's message and the body to ask again with. The retry takes them, so there is no second.
    retry: Option<(String, Bytes)>,
}

impl Call {
    /// `payload` goes on as it came, with its own headers, unless `body` differs from what it holds.
    pub async fn run(
        gateway: Arc<Gateway>,
        endpoint: &Endpoint,
        mut outbound: Outbound,
        Outgoing { body, exchange, asked, drops_thinking, expected }: Outgoing,
        payload: Payload,
    ) -> Result<Response> {
        let retry = asked.map(|asked| (asked, body.clone()));
        let body = choose_body(body, payload, &mut outbound.headers);
        if drops_thinking {
            add_to_list(&mut outbound.headers, BINDING_BETA);
        }
        if endpoint.purpose != Purpose::Turn {
            return outbound.send(body).await.map(pass_on);
        }
        // The reply is read on its way. With no such header, any encoding would be allowed.
        outbound.headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        let mut call = Self { gateway, api: endpoint.api, outbound, exchange, retry };

        let (reply, ()) = tokio::join!(biased; call.outbound.send(body), call.exchange.compare());
        let reply = reply?;
        call.exchange.is_accepted = reply.status().is_success();
        match Kind::of(&reply, expected) {
            Kind::Opaque => Ok(pass_on(reply)),
            Kind::Stream => Ok(stream::relay(call, reply)),
            Kind::Whole => whole::relay(call, reply).await,
        }
    }

    fn new_reply(&self) -> Reply {
        Reply::new(self.api.replies(), MAX_ANNOUNCEMENT_CHARS)
    }

    pub fn may_retry(&self) -> bool {
        self.retry.is_some()
    }

    pub fn hides_commentary(&self) -> bool {
        self.gateway.buffers_commentary && self.api == Api::Responses
    }

    /// The reply's headers, for sending before we know whether its body will change.
    fn headers_in_advance(&self, reply: &reqwest::Response) -> HeaderMap {
        let mut headers = reply_headers(reply);
        if self.may_retry() || self.hides_commentary() {
            drop_stale(&mut headers);
        }
        headers
    }

    /// `None` unless `first` only announced work.
    fn retry_after(&mut self, first: &Reply) -> Option<Retry> {
        let (asked, sent) = self.retry.take()?;
        Retry::after(first, self.api, asked, &sent, &self.gateway.budget)
    }

    /// The head of a second reply, if the upstream gives one of this `kind`.
    async fn ask_again(&mut self, retry: &Retry, kind: Kind) -> Option<reqwest::Response> {
        self.exchange.row.count_request();
        drop_stale(&mut self.outbound.headers);
        // With the same key, the provider would give the first reply again.
        self.outbound.headers.remove("idempotency-key");
        let (sent, row) = (self.outbound.send(retry.body.clone()).await, &self.exchange.row);
        let reply = sent.inspect_err(|error| row.count_error(error.code().as_str())).ok()?;
        if !reply.status().is_success() {
            row.count_error(reply.status().as_str());
        }
        Some(reply).filter(|reply| Kind::of(reply, kind) == kind)
    }

    async fn conclude_retry(&mut self, retry: Retry, outcome: RetryOutcome, first: &Reply) {
        self.exchange.narrated();
        match outcome {
            RetryOutcome::Failed => self.exchange.fall_back_to(first).await,
            _ => self.exchange.keep(vec![retry.unseen()]).await,
        }
        self.gateway.retries.get_or_create(&[("outcome", outcome.to_string())]).inc();
    }
}

/// For a failure after the status was sent, which the caller of [`Call::run`] does not see.
/// Gives the code to count.
fn log_late_failure(error: &Error) -> &'static str {
    let code = error.code().as_str();
    tracing::warn!(code, "stream failed");
    code
}

pub(crate) fn shutting_down() -> Error {
    Error::new(Code::SHUTTING_DOWN, "the gateway stopped before the reply had ended")
}

/// The bytes to send. The others are freed.
fn choose_body(
    ours: Bytes,
    Payload { original, decoded }: Payload,
    headers: &mut HeaderMap,
) -> Bytes {
    if decoded.ok().is_none_or(|decoded| decoded == ours) {
        return original;
    }
    drop_stale(headers);
    ours
}

/// What `work` sends. It runs inside the stream and not as a task, so a client that leaves drops
/// it, and the upstream call with it.
fn sent_by<T, F: Future<Output = ()>>(
    work: impl FnOnce(mpsc::Sender<T>) -> F,
) -> impl Stream<Item = T> {
    let (sender, mut receiver) = mpsc::channel(16);
    let received = futures_util::stream::poll_fn(move |context| receiver.poll_recv(context));
    futures_util::stream::select(received, work(sender).into_stream().filter_map(async |()| None))
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Whole,
    Stream,
    /// An error, or something that we cannot read. It goes on untouched.
    Opaque,
}

impl Kind {
    /// `expected` decides for a reply that names no type.
    fn of(reply: &reqwest::Response, expected: Self) -> Self {
        let media_type = reply.headers().get(header::CONTENT_TYPE);
        match media_type.map(|value| value.as_bytes().to_ascii_lowercase()).unwrap_or_default() {
            _ if reply.status() != StatusCode::OK => Self::Opaque,
            _ if Codings::of(reply.headers()).is_some() => Self::Opaque,
            kind if kind.starts_with(b"text/event-stream") => Self::Stream,
            kind if kind.starts_with(b"application/json") => Self::Whole,
            kind if kind.is_empty() => expected,
            _ => Self::Opaque,
        }
    }

    pub fn asked_for(request: &Body<'_>) -> Self {
        if request.root().get("stream").is_true() { Self::Stream } else { Self::Whole }
    }
}

/// If the upstream breaks off a body of known length or in chunks, so does the client's connection.
pub(crate) fn pass_on(reply: reqwest::Response) -> Response {
    let (status, mut headers) = (reply.status(), reply_headers(&reply));
    headers.extend(
        reply
            .headers()
            .get(header::CONTENT_LENGTH)
            .map(|length| (header::CONTENT_LENGTH, length.clone())),
    );
    (status, headers, HttpBody::from_stream(reply.bytes_stream())).into_response()
}

pub(crate) fn check_size(bytes: usize) -> Result<()> {
    if bytes <= HELD_BYTES {
        return Ok(());
    }
    Err(Error::new(
        Code::UPSTREAM_CUT_OFF,
        format!("the upstream's reply is larger than {}", byte_size(HELD_BYTES)),
    ))
}
