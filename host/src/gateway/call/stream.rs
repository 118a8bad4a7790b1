//! Relays a streamed reply event by event. Only whole events are sent, so an error can follow any.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::Body as HttpBody;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::StreamExt;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, timeout_at};

use super::retry::{Retry, RetryOutcome, may_become_narration};
use super::{Call, Kind, check_size, log_late_failure, sent_by, shutting_down};
use crate::base::diagnostic::{Code, Error, Result};
use crate::gateway::budget::{Budget, Charge};
use crate::gateway::commentary::CommentaryFilter;
use crate::gateway::upstream::failure;
use crate::wire::document::Document;
use crate::wire::reply::{Ending, ErrorReply, Reply};
use crate::wire::sse::{Event, Splitter};

/// While events are held back, a comment this often keeps proxies from closing the connection.
const KEEP_ALIVE: Duration = Duration::from_secs(10);

pub(super) fn relay(call: Call, reply: reqwest::Response) -> Response {
    let headers = call.headers_in_advance(&reply);
    let events = sent_by(|client| pump(call, reply, client));
    (headers, HttpBody::from_stream(events.map(Ok::<_, Infallible>))).into_response()
}

async fn pump(mut call: Call, reply: reqwest::Response, client: mpsc::Sender<Bytes>) {
    let mut reader = Reader::new(&call, reply);
    if call.may_retry() {
        let mut is_ending = reader.is_ending.clone();
        tokio::select! {
            () = settle(&mut call, &mut reader, &client) => {}
            () = keep_alive(&client) => return,
            _ = is_ending.wait_for(|it| *it) => {}
        }
    }
    // It is too late for a retry, so the request can go.
    call.retry = None;
    let mut filter = call.hides_commentary().then(CommentaryFilter::default);
    let mut hidden = call.gateway.budget.nothing();
    loop {
        let held_bytes = filter.as_ref().map_or(0, CommentaryFilter::size);
        let next = match check_size(held_bytes).and_then(|()| hidden.resize(held_bytes)) {
            Ok(()) => reader.next(&mut call).await,
            Err(error) => Err(error),
        };
        let (events, is_last) = match (next, filter.as_mut()) {
            (Ok(None), _) => return,
            (Ok(Some(event)), Some(filter)) => (filter.filter(&event), false),
            (Ok(Some(event)), None) => (vec![event], false),
            (Err(error), _) => {
                call.exchange.failed(log_late_failure(&error));
                let (failure, number) = (ErrorReply::new(502, &error), reader.summary.next_number);
                let event = call.api.replies().error_event(&failure, number);
                (filter.as_mut().map_or_else(|| vec![event.clone()], |it| it.filter(&event)), true)
            }
        };
        if let Some(filter) = &mut filter {
            call.exchange.keep(filter.take_unseen()).await;
        }
        for Event(bytes) in events {
            if client.send(bytes).await.is_err() {
                return;
            }
        }
        if is_last {
            return;
        }
    }
}

/// Reads ahead until the reply cannot be narration, and puts a retry in its place if it is. Clients
/// time out on a stream with no events, so both together have a time limit.
async fn settle(call: &mut Call, reader: &mut Reader, client: &mpsc::Sender<Bytes>) {
    let deadline = Instant::now() + call.gateway.hold_timeout;
    if reader.read_ahead(call, client, deadline, may_become_narration).await != Held::Whole {
        return;
    }
    let Some(retry) = call.retry_after(&reader.summary) else {
        return;
    };
    let second = read_retry(call, &retry, client, deadline).await;
    let outcome = second.as_ref().map_or(RetryOutcome::Failed, |(_, outcome)| *outcome);
    call.conclude_retry(retry, outcome).await;
    if let Some((second, RetryOutcome::Replaced | RetryOutcome::Stalled)) = second {
        *reader = second;
    }
}

/// All of it is read first, if there is time: until then, the client may still need the first reply.
async fn read_retry(
    call: &mut Call,
    retry: &Retry,
    client: &mpsc::Sender<Bytes>,
    deadline: Instant,
) -> Option<(Reader, RetryOutcome)> {
    let again = timeout_at(deadline, call.ask_again(retry, Kind::Stream)).await.ok()??;
    let mut second = Reader::new(call, again);
    let held = second.read_ahead(call, client, deadline, |_| true).await;
    let summary = &second.summary;
    let outcome = match held {
        Held::Whole => retry.judge(summary),
        // It is still coming, and is already more than an announcement.
        Held::TooLong if summary.ending != Ending::Stopped && !may_become_narration(summary) => {
            RetryOutcome::Replaced
        }
        _ => RetryOutcome::Failed,
    };
    Some((second, outcome))
}

async fn keep_alive(client: &mpsc::Sender<Bytes>) {
    loop {
        tokio::time::sleep(KEEP_ALIVE).await;
        if client.send(Bytes::from_static(b": waiting\n\n")).await.is_err() {
            return;
        }
    }
}

/// How much of a reply was read ahead.
#[derive(PartialEq, Eq)]
enum Held {
    Whole,
    Part,
    /// The time ran out.
    TooLong,
}

struct Reader {
    /// `None` once it has ended.
    reply: Option<reqwest::Response>,
    splitter: Splitter,
    summary: Reply,
    /// What was read ahead, to be given out first.
    ahead: std::collections::VecDeque<Result<Event>>,
    is_recorded: bool,
    budget: Budget,
    /// For the start of an event, and for those that were read ahead.
    pending: Charge,
    held: Charge,
    is_ending: watch::Receiver<bool>,
}

impl Reader {
    fn new(call: &Call, reply: reqwest::Response) -> Self {
        let (splitter, summary) = (Splitter::default(), call.new_reply());
        Self {
            reply: Some(reply),
            splitter,
            summary,
            ahead: Default::default(),
            is_recorded: false,
            budget: call.gateway.budget.clone(),
            pending: call.gateway.budget.nothing(),
            held: call.gateway.budget.nothing(),
            is_ending: call.gateway.is_ending.subscribe(),
        }
    }

    async fn next(&mut self, call: &mut Call) -> Result<Option<Event>> {
        match self.ahead.pop_front() {
            Some(held) => held.map(Some),
            None => {
                self.held.resize(0)?;
                let read = self.read_event().await;
                self.record_if_over(call, matches!(read, Ok(None))).await;
                read
            }
        }
    }

    /// Holds events back while `should_hold`, and until `deadline`.
    async fn read_ahead(
        &mut self,
        call: &mut Call,
        client: &mpsc::Sender<Bytes>,
        deadline: Instant,
        should_hold: impl Fn(&Reply) -> bool,
    ) -> Held {
        let mut held_bytes = 0;
        while should_hold(&self.summary)
            && check_size(held_bytes).and_then(|()| self.held.resize(held_bytes)).is_ok()
        {
            if self.summary.closed {
                return Held::Whole;
            }
            let Ok(read) = timeout_at(deadline, self.read_event()).await else {
                return Held::TooLong;
            };
            self.record_if_over(call, matches!(read, Ok(None))).await;
            match read {
                Ok(None) => return Held::Whole,
                // A comment is the upstream's own sign of life, and no part of the reply.
                Ok(Some(event)) if event.is_comment() => drop(client.send(event.0).await),
                Ok(Some(event)) => {
                    held_bytes += event.0.len();
                    self.ahead.push_back(Ok(event));
                }
                Err(error) => {
                    self.ahead.push_back(Err(error));
                    break;
                }
            }
        }
        Held::Part
    }

    /// Clients leave at the last event, so there may be no later chance.
    async fn record_if_over(&mut self, call: &mut Call, has_ended: bool) {
        call.exchange.progressed(&self.summary);
        if (self.summary.closed || has_ended) && !std::mem::replace(&mut self.is_recorded, true) {
            call.exchange.replied(&self.summary).await;
        }
    }

    /// Nothing is lost if the future is dropped.
    async fn read_event(&mut self) -> Result<Option<Event>> {
        loop {
            if let Some(event) = self.splitter.next_event() {
                return self.take_in(event).map(Some);
            }
            let Some(reply) = &mut self.reply else {
                return Ok(None);
            };
            check_size(self.splitter.pending_bytes())?;
            self.pending.resize(self.splitter.pending_bytes())?;
            let chunk = tokio::select! {
                biased;
                _ = self.is_ending.wait_for(|it| *it) => Err(shutting_down()),
                chunk = reply.chunk() => chunk.map_err(|it| failure(Code::UPSTREAM_CUT_OFF, &it)),
            };
            match chunk {
                Ok(Some(chunk)) => self.splitter.push(&chunk),
                Ok(None) => return self.finish(),
                Err(_) if self.summary.closed => self.reply = None,
                Err(error) => return Err(error),
            }
        }
    }

    /// A large event is counted until the client has been sent it.
    fn take_in(&mut self, event: Event) -> Result<Event> {
        if !event.is_large() {
            self.summary.read_event(&event);
            return Ok(event);
        }
        self.pending.resize(self.splitter.pending_bytes())?;
        let charge = self.budget.charge(event.0.len() + Document::max_index_bytes(&event.0))?;
        self.summary.read_event(&event);
        charge.attach(event.0).map(Event)
    }

    /// A last event may lack its blank line. Any other remainder is half an event.
    fn finish(&mut self) -> Result<Option<Event>> {
        self.reply = None;
        let rest = self.splitter.finish();
        // A server that names no type may have answered in one piece, whatever was asked.
        if let Some(body) = rest.as_ref().filter(|_| !self.summary.has_events)
            && let Ok(document) = Document::from_bytes(&body.0)
        {
            self.summary.read_body(&document);
            return Ok(rest);
        }
        rest.iter().for_each(|event| self.summary.read_event(event));
        let is_whole = |event: &Event| {
            event.data().is_none_or(|data| data == "[DONE]" || Document::parse(&data).is_ok())
        };
        if self.summary.may_end() && rest.as_ref().is_none_or(is_whole) {
            return Ok(rest);
        }
        Err(Error::new(Code::UPSTREAM_CUT_OFF, "the upstream's stream ended before its last event"))
    }
}
