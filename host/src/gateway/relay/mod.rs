//! Sends a request to the upstream, and relays its reply, after the one retry if there is one.

mod reader;
mod retry;
mod stream;
mod whole;

use axum::body::Body as HttpBody;
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::{FutureExt, Stream, StreamExt};
use tokio::sync::mpsc;

use super::decode::{Codings, Payload};
use super::exchange::Exchange;
use super::headers::{drop_stale, reply_headers};
use super::narration::MAX_ANNOUNCEMENT_CHARS;
use super::stats::Attempt;
use super::upstream::Outbound;
use crate::base::diagnostic::{Code, Error, Result};
use crate::base::text::byte_size;
use crate::wire::api::reply::Reply;
use crate::wire::api::{Api, Endpoint, Purpose};
use crate::wire::stream::Framing;
use retry::Retry;

/// The most of one reply that is held in memory.
const HELD_BYTES: usize = 64 << 20;

/// A request that could call a model, as the upstream is to get it.
pub(crate) struct Outgoing {
    /// The body, decoded if it can be.
    pub body: Bytes,
    /// A header that the body needs.
    pub header: Option<(HeaderName, HeaderValue)>,
    /// The user's latest message, if tools are offered and it may ask for work.
    pub asked: Option<String>,
    /// The kind of reply that the body asks for.
    pub expected: ReplyKind,
    pub fallback: Option<Fallback>,
}

/// The request without the thinking blocks that no longer fit, to send if the first is refused.
pub(crate) struct Fallback {
    pub body: Bytes,
    pub header: Option<(HeaderName, HeaderValue)>,
}

/// Marks a response that answers the [`Fallback`].
#[derive(Clone)]
pub(crate) struct FellBack;

impl Outgoing {
    pub fn unchanged(body: Bytes) -> Self {
        Self { body, header: None, asked: None, expected: ReplyKind::Opaque, fallback: None }
    }
}

/// A turn whose reply is read on its way.
pub(crate) struct Relay {
    api: Api,
    outbound: Outbound,
    exchange: Exchange,
    /// The user's message and the body to ask again with. The retry takes them, so there is no second.
    retry: Option<(String, Bytes)>,
}

impl Relay {
    /// `payload` goes on as it came, with its own headers, unless `body` differs from what it holds.
    pub async fn run(
        mut exchange: Exchange,
        endpoint: Option<&Endpoint>,
        mut outbound: Outbound,
        Outgoing { body, header, asked, expected, fallback }: Outgoing,
        payload: Payload,
    ) -> Result<Response> {
        let mut retry = asked.map(|asked| (asked, body.clone()));
        let body = choose_body(body, payload, &mut outbound.headers);
        if let Some((name, value)) = header {
            outbound.headers.insert(name, value);
        }
        let turn_api = endpoint.filter(|it| it.purpose == Purpose::Turn).map(|it| it.api);
        if turn_api.is_some() {
            // The reply is read on its way. With no such header, any encoding would be allowed.
            outbound.headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        }
        let (mut sent, ()) = tokio::join!(biased; outbound.send(body), exchange.compare());
        let is_refused = sent.as_ref().is_ok_and(|it| it.status() == StatusCode::BAD_REQUEST);
        let mut has_dropped = false;
        if let Some(Fallback { body, header }) = fallback.filter(|_| is_refused) {
            renew(&mut outbound.headers);
            outbound.headers.extend(header);
            let second = outbound.send(body.clone()).await;
            // If the thinking was not the cause, the client gets the refusal of its own request.
            if !second.as_ref().is_ok_and(|it| it.status() == StatusCode::BAD_REQUEST) {
                exchange.dropped_thinking();
                retry = retry.map(|(asked, _)| (asked, body));
                (sent, has_dropped) = (second, true);
            }
        }
        exchange.received(&sent);
        let reply = sent?;
        let by_path = endpoint.filter(|it| it.is_streamed).map(|it| ReplyKind::Stream(it.framing));
        let kind = ReplyKind::of(&reply, by_path.unwrap_or(expected));
        let mut response = match (turn_api, kind) {
            (None, _) | (_, ReplyKind::Opaque) => {
                exchange.has_answered = true;
                pass_on(reply)
            }
            (Some(api), ReplyKind::Stream(framing)) => {
                stream::respond(Self { api, outbound, exchange, retry }, reply, framing)
            }
            (Some(api), ReplyKind::Whole) => {
                whole::respond(Self { api, outbound, exchange, retry }, reply).await?
            }
        };
        if has_dropped {
            response.extensions_mut().insert(FellBack);
        }
        Ok(response)
    }

    fn new_reply(&self) -> Reply {
        Reply::new(self.api, MAX_ANNOUNCEMENT_CHARS).keeping_reasoning(self.may_retry())
    }

    fn may_retry(&self) -> bool {
        self.retry.is_some()
    }

    fn hides_commentary(&self) -> bool {
        self.exchange.gateway.options.buffer_commentary && self.api.layout().has_commentary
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
        Retry::after(first, self.api, asked, &sent, &self.exchange.gateway.budget)
    }

    /// The head of a second reply, if the upstream gives one of this `kind`.
    async fn ask_again(&mut self, retry: &Retry, kind: ReplyKind) -> Option<reqwest::Response> {
        self.exchange.event.retry = Some(Attempt::default());
        renew(&mut self.outbound.headers);
        let sent = self.outbound.send(retry.body.clone()).await;
        self.exchange.received(&sent);
        sent.ok().filter(|reply| ReplyKind::of(reply, kind) == kind)
    }
}

/// Fits a request's headers to a second body.
fn renew(headers: &mut HeaderMap) {
    drop_stale(headers);
    // With the same key, the provider would give the first reply again.
    headers.remove("idempotency-key");
}

/// For a failure after the status was sent, which the caller of [`Relay::run`] does not see.
fn log_late_failure(error: &Error) {
    tracing::warn!(code = error.code().as_str(), "stream failed");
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
pub(crate) enum ReplyKind {
    Whole,
    Stream(Framing),
    /// An error, or something that we cannot read. It goes on untouched.
    Opaque,
}

impl ReplyKind {
    /// `expected` decides where the reply's type does not.
    fn of(reply: &reqwest::Response, expected: Self) -> Self {
        let media_type = reply.headers().get(header::CONTENT_TYPE);
        let named = media_type.map(|it| it.as_bytes().to_ascii_lowercase()).unwrap_or_default();
        let is = |kind: &[u8]| named.starts_with(kind);
        match expected {
            _ if reply.status() != StatusCode::OK => Self::Opaque,
            _ if Codings::of(reply.headers()).is_some() => Self::Opaque,
            _ if is(b"text/event-stream") => Self::Stream(Framing::Events),
            Self::Stream(Framing::Array) if is(b"application/json") => expected,
            Self::Stream(Framing::Lines) if is(b"application/x-ndjson") => expected,
            _ if is(b"application/json") => Self::Whole,
            _ if named.is_empty() => expected,
            _ => Self::Opaque,
        }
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
