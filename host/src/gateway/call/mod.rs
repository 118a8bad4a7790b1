//! One call to a model API: its reply, the one retry, and the account of both.

mod stream;

use std::sync::Arc;

use super::Gateway;
use super::commentary::strip_body;
use super::exchange::Exchange;
use super::narration::{MAX_ANNOUNCEMENT_CHARS, is_narration};
use super::route::Endpoint;
use super::upstream::{Outbound, failure, reply_headers};
use crate::base::diagnostic::{Code, Error, Result};
use crate::base::text::byte_size;
use crate::wire::api::{Api, Purpose, message};
use crate::wire::body::Body;
use crate::wire::document::Document;
use crate::wire::reply::{Ending, Reply};
use axum::body::Body as HttpBody;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;

/// The most of one reply that is held in memory.
pub(crate) const HELD_BYTES: usize = 64 << 20;

const NUDGE: &str = "You announced the work, but called no tool, so nothing has happened. \
    Make the tool call now. If something stops you, say what it is.";

/// A request to a model API, as the upstream is to get it.
pub(crate) struct Outgoing {
    pub body: Bytes,
    pub exchange: Exchange,
    /// The user's latest message, if tools are offered and it may ask for work.
    pub asked: Option<String>,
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
    pub async fn run(
        gateway: Arc<Gateway>,
        endpoint: &Endpoint,
        mut outbound: Outbound,
        Outgoing { body, exchange, asked }: Outgoing,
    ) -> Result<Response> {
        // The reply is read on its way, so it must not be compressed.
        outbound.headers.remove(header::ACCEPT_ENCODING);
        let retry = asked.map(|asked| (asked, body.clone()));
        let mut call = Self { gateway, api: endpoint.api, outbound, exchange, retry };

        let reply = call.outbound.send(body).await?;
        call.exchange.is_accepted = reply.status().is_success();
        match Kind::of(&reply) {
            _ if endpoint.purpose != Purpose::Turn => Ok(pass_on(reply)),
            Kind::Opaque => Ok(pass_on(reply)),
            Kind::Stream => Ok(stream::relay(call, reply)),
            Kind::Whole => call.answer_whole(reply).await,
        }
    }

    async fn answer_whole(mut self, reply: reqwest::Response) -> Result<Response> {
        let mut whole = self.read_whole(reply).await?;
        if let Some(again) = self.ask_again(&whole.summary, Kind::Whole).await {
            let second =
                self.read_whole(again).await.ok().filter(|second| is_usable(&second.summary));
            self.count_retry(second.is_some());
            whole = second.unwrap_or(whole);
        }
        let stripped = self.hides_commentary().then(|| strip_body(&whole.body)).flatten();
        let mut response = Response::new(stripped.unwrap_or(whole.body).into());
        (*response.status_mut(), *response.headers_mut()) = (whole.status, whole.headers);
        Ok(response)
    }

    /// Read to its end before any of it is sent, so that a reply that breaks off can be an error.
    async fn read_whole(&mut self, mut reply: reqwest::Response) -> Result<Whole> {
        let mut body = Vec::new();
        while let Some(chunk) =
            reply.chunk().await.map_err(|error| failure(Code::UPSTREAM_CUT_OFF, &error))?
        {
            body.extend_from_slice(&chunk);
            check_size(body.len())?;
        }
        let mut summary = self.new_reply();
        match Document::from_bytes(&body) {
            Ok(document) => summary.read_body(&document),
            // With no length to go by, a closed connection would pass for the end.
            Err(_) if Document::is_cut_short(&body) => {
                let message = "the upstream's reply ends in the middle of its JSON";
                return Err(Error::new(Code::UPSTREAM_CUT_OFF, message));
            }
            Err(_) => {}
        }
        self.exchange.replied(&summary).await;
        Ok(Whole { status: reply.status(), headers: reply_headers(&reply), body, summary })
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

    /// The head of a second reply, if `first` only announced work and the upstream takes the retry.
    pub async fn ask_again(&mut self, first: &Reply, kind: Kind) -> Option<reqwest::Response> {
        let is_finished = first.ending == Ending::Finished && may_become_narration(first);
        let (_, bytes) = self
            .retry
            .take()
            .filter(|(asked, _)| is_finished && is_narration(asked, &first.text))?;
        let body = {
            let document = Document::from_bytes(&bytes).ok()?;
            let mut splices = document.splices();
            let added = vec![message("assistant", first.text.trim()), message("user", NUDGE)];
            Body::new(self.api, document.root()).ok()?.insert_messages(&mut splices, None, added);
            splices.apply()
        };
        self.exchange.row.count_request();
        // With the same key, the provider would give the first reply again.
        self.outbound.headers.remove("idempotency-key");
        let again = self.outbound.send(body.into()).await.ok();
        let again = again.filter(|reply| Kind::of(reply) == kind);
        if again.is_none() {
            self.count_retry(false);
        }
        again
    }

    pub fn count_retry(&self, replaced: bool) {
        let outcome = if replaced { "replaced" } else { "failed" };
        self.gateway.retries.get_or_create(&[("outcome", outcome.into())]).inc();
    }
}

fn may_become_narration(reply: &Reply) -> bool {
    !reply.acts && reply.ending != Ending::Stopped && !reply.is_long()
}

/// Whether it is fit to take the place of a first reply.
fn is_usable(reply: &Reply) -> bool {
    reply.ending == Ending::Finished && (reply.acts || !reply.text.trim().is_empty())
}

struct Whole {
    status: StatusCode,
    headers: HeaderMap,
    body: Vec<u8>,
    summary: Reply,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Whole,
    Stream,
    /// An error, or something that we cannot read. It goes on untouched.
    Opaque,
}

impl Kind {
    fn of(reply: &reqwest::Response) -> Self {
        let header =
            |name| reply.headers().get(name).map(|value| value.as_bytes().to_ascii_lowercase());
        let is_encoded =
            header(header::CONTENT_ENCODING).is_some_and(|encoding| encoding != b"identity");
        match header(header::CONTENT_TYPE).unwrap_or_default() {
            _ if reply.status() != StatusCode::OK || is_encoded => Self::Opaque,
            kind if kind.starts_with(b"text/event-stream") => Self::Stream,
            kind if kind.starts_with(b"application/json") => Self::Whole,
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
