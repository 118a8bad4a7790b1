//! Relays a streamed reply event by event. Only whole events are sent, so an error can follow any.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::Body as HttpBody;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::StreamExt;
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout_at};

use super::reader::{Held, Reader};
use super::retry::{Retry, may_become_narration};
use super::{Relay, ReplyKind, check_size, log_late_failure, sent_by};
use crate::gateway::stats::RetryOutcome;
use crate::wire::api::commentary::CommentaryFilter;
use crate::wire::api::reply::{Ending, ErrorReply};
use crate::wire::stream::{Event, Framing};

/// While events are held back, a filler this often keeps proxies from closing the connection.
const KEEP_ALIVE: Duration = Duration::from_secs(10);

pub(super) fn respond(mut relay: Relay, reply: reqwest::Response, framing: Framing) -> Response {
    relay.exchange.has_answered = true;
    let headers = relay.headers_in_advance(&reply);
    let reader = Reader::new(&relay, reply, framing);
    let events = sent_by(|client| pump(relay, reader, client));
    (headers, HttpBody::from_stream(events.map(Ok::<_, Infallible>))).into_response()
}

async fn pump(mut relay: Relay, mut reader: Reader, client: mpsc::Sender<Bytes>) {
    let framing = reader.framing();
    let filler = relay.api.dialect().filler(framing);
    if relay.may_retry() {
        let mut is_ending = reader.is_ending.clone();
        tokio::select! {
            () = settle(&mut relay, &mut reader, &client) => {}
            () = keep_alive(&client, filler) => return,
            _ = is_ending.wait_for(|it| *it) => {}
        }
    }
    // It is too late for a retry, so what was kept for one can go.
    (relay.retry, reader.summary.reasoning) = (None, None);
    let mut filter = relay.hides_commentary().then(CommentaryFilter::default);
    let mut hidden = relay.exchange.gateway.budget.nothing();
    let mut is_first = true;
    loop {
        let held_bytes = filter.as_ref().map_or(0, CommentaryFilter::size);
        let next = match check_size(held_bytes).and_then(|()| hidden.resize(held_bytes)) {
            Ok(()) => reader.next(&mut relay).await,
            Err(error) => Err(error),
        };
        let (events, is_last) = match (next, filter.as_mut()) {
            (Ok(None), _) => return,
            (Ok(Some(event)), Some(filter)) => (filter.filter(&event), false),
            (Ok(Some(event)), None) => (vec![event], false),
            (Err(error), _) => {
                log_late_failure(&error);
                relay.exchange.failed(error.code().as_str());
                let (failure, number) = (ErrorReply::new(502, &error), reader.summary.next_number);
                let event =
                    framing.error(relay.api.dialect().error_event(&failure, number), is_first);
                (filter.as_mut().map_or_else(|| vec![event.clone()], |it| it.filter(&event)), true)
            }
        };
        is_first = false;
        if is_last || reader.is_recorded {
            relay.exchange.finish();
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
async fn settle(relay: &mut Relay, reader: &mut Reader, client: &mpsc::Sender<Bytes>) {
    let deadline = Instant::now() + relay.exchange.gateway.hold_timeout();
    if reader.read_ahead(relay, client, deadline, may_become_narration).await != Held::Whole {
        return;
    }
    let Some(retry) = relay.retry_after(&reader.summary) else {
        return;
    };
    let second = read_retry(relay, &retry, reader.framing(), client, deadline).await;
    let outcome = second.as_ref().map_or(RetryOutcome::Failed, |(_, outcome)| *outcome);
    relay.exchange.retried(outcome, &reader.summary).await;
    if let Some((second, RetryOutcome::Replaced | RetryOutcome::Stalled)) = second {
        *reader = second;
    }
}

/// All of it is read first, if there is time: until then, the client may still need the first reply.
async fn read_retry(
    relay: &mut Relay,
    retry: &Retry,
    framing: Framing,
    client: &mpsc::Sender<Bytes>,
    deadline: Instant,
) -> Option<(Reader, RetryOutcome)> {
    let again =
        timeout_at(deadline, relay.ask_again(retry, ReplyKind::Stream(framing))).await.ok()??;
    let mut second = Reader::new(relay, again, framing);
    let held = second.read_ahead(relay, client, deadline, |_| true).await;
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

async fn keep_alive(client: &mpsc::Sender<Bytes>, filler: Bytes) {
    loop {
        tokio::time::sleep(KEEP_ALIVE).await;
        if client.send(filler.clone()).await.is_err() {
            return;
        }
    }
}
