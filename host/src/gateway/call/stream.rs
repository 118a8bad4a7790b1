//! Relays a streamed reply event by event. Only whole events are sent, so an error can follow any.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::Body as HttpBody;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::{FutureExt, StreamExt, stream};
use tokio::sync::mpsc;

use super::{Call, Kind, check_size, is_usable, may_become_narration};
use crate::base::diagnostic::{Code, Error, Result};
use crate::gateway::commentary::CommentaryFilter;
use crate::gateway::upstream::{failure, reply_headers};
use crate::wire::document::Document;
use crate::wire::reply::{Failure, Reply};
use crate::wire::sse::{Event, Splitter};

/// While events are held back, a comment this often keeps proxies from closing the connection.
const KEEP_ALIVE: Duration = Duration::from_secs(10);

/// The work runs inside the response's body and not as a task, so a client that leaves drops it,
/// and the upstream call with it.
pub(crate) fn relay(call: Call, reply: reqwest::Response) -> Response {
    let headers = reply_headers(&reply);
    let (sender, mut receiver) = mpsc::channel::<Bytes>(16);
    let work = pump(call, reply, sender).into_stream().filter_map(async |()| None);
    let events = stream::select(stream::poll_fn(move |context| receiver.poll_recv(context)), work);
    (headers, HttpBody::from_stream(events.map(Ok::<_, Infallible>))).into_response()
}

async fn pump(mut call: Call, reply: reqwest::Response, client: mpsc::Sender<Bytes>) {
    let mut reader = Reader::new(&call, reply);
    if call.may_retry() {
        tokio::select! {
            () = settle(&mut call, &mut reader) => {}
            () = keep_alive(&client) => return,
        }
    }
    let mut filter = call.hides_commentary().then(CommentaryFilter::default);
    loop {
        let (events, is_last) = match (reader.next(&mut call).await, &mut filter) {
            (Ok(None), _) => return,
            (Ok(Some(event)), Some(filter)) => (filter.filter(&event), false),
            (Ok(Some(event)), None) => (vec![event], false),
            (Err(error), _) => {
                tracing::warn!(code = error.code().as_str(), "stream failed");
                call.exchange.row.count_error(error.code().as_str());
                (vec![call.api.replies().error_event(&Failure::new(502, &error))], true)
            }
        };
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

/// Reads ahead until the reply cannot be narration, and puts a retry in its place if it is.
async fn settle(call: &mut Call, reader: &mut Reader) {
    if reader.read_ahead(call, may_become_narration).await
        && let Some(again) = call.ask_again(&reader.summary, Kind::Stream).await
    {
        // All of it is read first: until then, the client may still need the first reply.
        let mut second = Reader::new(call, again);
        let is_usable = second.read_ahead(call, |_| true).await && is_usable(&second.summary);
        call.count_retry(is_usable);
        if is_usable {
            *reader = second;
        }
    }
}

async fn keep_alive(client: &mpsc::Sender<Bytes>) {
    loop {
        tokio::time::sleep(KEEP_ALIVE).await;
        if client.send(Bytes::from_static(b": waiting\n\n")).await.is_err() {
            return;
        }
    }
}

struct Reader {
    /// `None` once it has ended.
    reply: Option<reqwest::Response>,
    splitter: Splitter,
    summary: Reply,
    /// What was read ahead, to be given out first.
    ahead: std::collections::VecDeque<Result<Event>>,
    is_recorded: bool,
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
        }
    }

    async fn next(&mut self, call: &mut Call) -> Result<Option<Event>> {
        match self.ahead.pop_front() {
            Some(held) => held.map(Some),
            None => self.read(call).await,
        }
    }

    /// Holds events back while `should_hold`. Says whether that was to the end of a whole reply.
    async fn read_ahead(&mut self, call: &mut Call, should_hold: impl Fn(&Reply) -> bool) -> bool {
        let mut held_bytes = 0;
        while should_hold(&self.summary) && check_size(held_bytes).is_ok() {
            if self.summary.closed {
                return true;
            }
            let Some(read) = self.read(call).await.transpose() else {
                return true;
            };
            let size = read.as_ref().ok().map(|event| event.0.len());
            self.ahead.push_back(read);
            let Some(size) = size else {
                break;
            };
            held_bytes += size;
        }
        false
    }

    async fn read(&mut self, call: &mut Call) -> Result<Option<Event>> {
        let read = self.read_event().await;
        // Clients leave at the last event, so there may be no later chance.
        if (self.summary.closed || matches!(read, Ok(None)))
            && !std::mem::replace(&mut self.is_recorded, true)
        {
            call.exchange.replied(&self.summary).await;
        }
        read
    }

    async fn read_event(&mut self) -> Result<Option<Event>> {
        loop {
            if let Some(event) = self.splitter.next_event() {
                self.summary.read_event(&event);
                return Ok(Some(event));
            }
            let Some(reply) = &mut self.reply else {
                return Ok(None);
            };
            check_size(self.splitter.pending_bytes())?;
            match reply.chunk().await {
                Ok(Some(chunk)) => self.splitter.push(&chunk),
                Ok(None) => return self.finish(),
                Err(_) if self.summary.closed => self.reply = None,
                Err(error) => return Err(failure(Code::UPSTREAM_CUT_OFF, &error)),
            }
        }
    }

    /// A last event may lack its blank line. Any other remainder is half an event.
    fn finish(&mut self) -> Result<Option<Event>> {
        self.reply = None;
        let rest = self.splitter.finish();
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
