//! Relays a reply that is not streamed. It is read to its end before any of it is sent, so that one
//! that breaks off can be an error.

use std::sync::Arc;

use axum::body::Body as HttpBody;
use axum::http::HeaderMap;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use tokio::sync::mpsc;

use super::{Call, Kind, RetryOutcome, check_size, log_late_failure, sent_by};
use crate::base::diagnostic::{Code, Error, Result};
use crate::gateway::commentary::strip_body;
use crate::gateway::headers::{drop_stale, reply_headers};
use crate::gateway::upstream::failure;
use crate::wire::document::Document;
use crate::wire::reply::Reply;

enum Piece {
    /// Some servers send blank lines while the model works, to keep the client from timing out.
    Blanks(Bytes),
    Rest(Result<(HeaderMap, Bytes)>),
}

/// Blanks pass at once, and the status with them. After that, a failure breaks the connection off.
pub(super) async fn relay(mut call: Call, reply: reqwest::Response) -> Result<Response> {
    let (early_headers, row) = (call.headers_in_advance(&reply), Arc::clone(&call.exchange.row));
    let mut pieces = Box::pin(sent_by(|client| async move {
        let rest = settle(&mut call, reply, &client).await;
        client.send(Piece::Rest(rest)).await.ok();
    }));
    let first = pieces.next().await;
    if let Some(Piece::Rest(rest)) = first {
        return rest.map(|(headers, body)| (headers, HttpBody::from(body)).into_response());
    }
    let body = stream::iter(first).chain(pieces).map(move |piece| match piece {
        Piece::Blanks(blanks) => Ok(blanks),
        Piece::Rest(rest) => {
            rest.map(|(_, body)| body).inspect_err(|it| row.count_error(log_late_failure(it)))
        }
    });
    Ok((early_headers, HttpBody::from_stream(body)).into_response())
}

/// What the client is to get, after any retry.
async fn settle(
    call: &mut Call,
    reply: reqwest::Response,
    client: &mpsc::Sender<Piece>,
) -> Result<(HeaderMap, Bytes)> {
    let mut whole = read(call, reply, client).await?;
    if let Some(retry) = call.retry_after(&whole.summary) {
        let second = match call.ask_again(&retry, Kind::Whole).await {
            Some(again) => read(call, again, client).await.ok(),
            None => None,
        };
        let outcome = second.as_ref().map_or(RetryOutcome::Failed, |it| retry.judge(&it.summary));
        call.conclude_retry(retry, outcome, &whole.summary).await;
        whole = second.filter(|_| outcome != RetryOutcome::Failed).unwrap_or(whole);
    }
    if !call.hides_commentary() {
        return Ok((whole.headers, whole.body));
    }
    let room =
        call.gateway.budget.charge(whole.body.len() + Document::max_index_bytes(&whole.body))?;
    if let Some((stripped, unseen)) = strip_body(&whole.body) {
        call.exchange.keep(unseen).await;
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
    call: &mut Call,
    mut reply: reqwest::Response,
    client: &mpsc::Sender<Piece>,
) -> Result<Whole> {
    let (mut body, mut charge) = (Vec::new(), call.gateway.budget.nothing());
    while let Some(chunk) =
        reply.chunk().await.map_err(|error| failure(Code::UPSTREAM_CUT_OFF, &error))?
    {
        if body.is_empty() && chunk.iter().all(u8::is_ascii_whitespace) {
            client.send(Piece::Blanks(chunk)).await.ok();
        } else {
            check_size(body.len() + chunk.len())?;
            charge.resize(body.len() + chunk.len())?;
            body.extend_from_slice(&chunk);
        }
    }
    charge.resize(body.len() + Document::max_index_bytes(&body))?;
    let mut summary = call.new_reply();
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
    call.exchange.replied(&summary).await;
    Ok(Whole { headers: reply_headers(&reply), body, summary })
}
