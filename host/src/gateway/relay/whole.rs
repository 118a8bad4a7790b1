//! Relays a reply that is not streamed. It is read to its end before any of it is sent, so that one
//! that breaks off can be an error.

use axum::body::Body as HttpBody;
use axum::http::HeaderMap;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use tokio::sync::mpsc;

use super::{Relay, ReplyKind, check_size, log_late_failure, sent_by};
use crate::base::diagnostic::{Code, Error, Result};
use crate::gateway::headers::{drop_stale, reply_headers};
use crate::gateway::stats::RetryOutcome;
use crate::gateway::upstream::failure;
use crate::wire::api::commentary::strip_body;
use crate::wire::api::reply::Reply;
use crate::wire::document::Document;

enum Piece {
    /// Some servers send blank lines while the model works, to keep the client from timing out.
    Blanks(Bytes),
    Rest(Result<(HeaderMap, Bytes)>),
}

/// Blanks pass at once, and the status with them. After that, a failure breaks the connection off.
pub(super) async fn respond(mut relay: Relay, reply: reqwest::Response) -> Result<Response> {
    let early_headers = relay.headers_in_advance(&reply);
    let mut pieces = Box::pin(sent_by(|client| async move {
        let rest = settle(&mut relay, reply, &client).await;
        if let Err(error) = &rest {
            relay.exchange.failed(error.code().as_str());
        }
        relay.exchange.finish();
        client.send(Piece::Rest(rest)).await.ok();
    }));
    let first = pieces.next().await;
    if let Some(Piece::Rest(rest)) = first {
        return rest.map(|(headers, body)| (headers, HttpBody::from(body)).into_response());
    }
    let body = stream::iter(first).chain(pieces).map(|piece| match piece {
        Piece::Blanks(blanks) => Ok(blanks),
        Piece::Rest(rest) => rest.map(|(_, body)| body).inspect_err(log_late_failure),
    });
    Ok((early_headers, HttpBody::from_stream(body)).into_response())
}

/// What the client is to get, after any retry.
async fn settle(
    relay: &mut Relay,
    reply: reqwest::Response,
    client: &mpsc::Sender<Piece>,
) -> Result<(HeaderMap, Bytes)> {
    let mut whole = read(relay, reply, client).await?;
    if let Some(retry) = relay.retry_after(&whole.summary) {
        let second = match relay.ask_again(&retry, ReplyKind::Whole).await {
            Some(again) => read(relay, again, client).await.ok(),
            None => None,
        };
        let outcome = second.as_ref().map_or(RetryOutcome::Failed, |it| retry.judge(&it.summary));
        relay.exchange.retried(outcome, &whole.summary).await;
        whole = second.filter(|_| outcome != RetryOutcome::Failed).unwrap_or(whole);
    }
    if !relay.hides_commentary() {
        return Ok((whole.headers, whole.body));
    }
    let room = relay
        .exchange
        .gateway
        .budget
        .charge(whole.body.len() + Document::max_index_bytes(&whole.body))?;
    if let Some(stripped) = strip_body(&whole.body) {
        drop_stale(&mut whole.headers);
        whole.body = room.attach(stripped)?;
    }
    Ok((whole.headers, whole.body))
}

struct Whole {
    headers: HeaderMap,
    /// Without the blanks that have gone ahead.
    body: Bytes,
    summary: Reply,
}

async fn read(
    relay: &mut Relay,
    mut reply: reqwest::Response,
    client: &mpsc::Sender<Piece>,
) -> Result<Whole> {
    let (mut body, mut charge) = (Vec::new(), relay.exchange.gateway.budget.nothing());
    while let Some(chunk) =
        reply.chunk().await.map_err(|error| failure(Code::UPSTREAM_CUT_OFF, &error))?
    {
        if body.is_empty() && chunk.iter().all(u8::is_ascii_whitespace) {
            relay.exchange.has_answered = true;
            client.send(Piece::Blanks(chunk)).await.ok();
        } else {
            check_size(body.len() + chunk.len())?;
            charge.resize(body.len() + chunk.len())?;
            body.extend_from_slice(&chunk);
        }
    }
    charge.resize(body.len() + Document::max_index_bytes(&body))?;
    let mut summary = relay.new_reply();
    match Document::from_bytes(&body) {
        Ok(document) => summary.read_body(&document),
        // With no length to go by, a closed connection would pass for the end.
        Err(_) if Document::is_cut_short(&body) => {
            let message = "the upstream's reply ends in the middle of its JSON";
            return Err(Error::new(Code::UPSTREAM_CUT_OFF, message));
        }
        Err(_) => {}
    }
    let body = charge.attach(body)?;
    relay.exchange.replied(&summary).await;
    Ok(Whole { headers: reply_headers(&reply), body, summary })
}
