//! What all routes share, and how they read a body: within limits of size, time and memory.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use bytes::Bytes;
use futures_util::StreamExt;
use prometheus_client::registry::Registry;
use tokio::sync::Semaphore;

use super::admission::Admission;
use super::host_fault;
use super::metrics::Metrics;
use super::token::Token;
use crate::base::diagnostic::{Code, Error, Result};
use crate::base::text::byte_size;
use crate::engine::host::Host;
use crate::engine::live::LiveHost;
use crate::gateway::{Budget, Codings, Gateway, Payload, SMALL_BYTES};

/// A body that is being decoded is counted at the largest size, so only a few are at a time.
static DECODERS: Semaphore = Semaphore::const_new(2);

pub(crate) struct Service {
    pub live: LiveHost,
    pub registry: Registry,
    pub metrics: Arc<Metrics>,
    pub token: Option<Token>,
    pub gateway: Option<Arc<Gateway>>,
    pub admission: Admission,
    pub budget: Budget,
}

impl Service {
    /// The current generation's.
    pub fn host(&self) -> Arc<Host> {
        Arc::clone(self.live.current().host())
    }

    pub async fn read_body(&self, body: Body) -> Result<Bytes> {
        let host = self.host();
        let (millis, limit) = (host.server_config().body_millis, host.limits().request_bytes);
        // A slow client must not keep an old generation in memory.
        drop(host);
        self.budget.allow_requests_of(limit);
        let reading = self.buffer(body, limit);
        tokio::time::timeout(Duration::from_millis(millis), reading).await.map_err(|_| {
            Error::new(Code::REQUEST_TIMEOUT, format!("the body took more than {millis} ms"))
        })?
    }

    /// Fails only for a body that is too large, alone or beside the others.
    pub async fn decode_body(&self, original: Bytes, codings: Codings) -> Result<Payload> {
        let (limit, codings) = (self.host().limits().request_bytes, Arc::new(codings));
        let is_too_large = |error: &Error| error.code() == Code::REQUEST_TOO_LARGE;
        // Most bodies are small, and must not wait for the room that a large one would take.
        let mut decoded = self.decode_within(limit.min(SMALL_BYTES), &original, &codings).await?;
        if decoded.as_ref().is_err_and(is_too_large) {
            decoded = self.decode_within(limit, &original, &codings).await?;
        }
        match decoded {
            Err(error) if is_too_large(&error) => Err(error),
            decoded => Ok(Payload { original, decoded }),
        }
    }

    /// The inner error is the body's.
    async fn decode_within(
        &self,
        limit: usize,
        encoded: &Bytes,
        codings: &Arc<Codings>,
    ) -> Result<Result<Bytes>> {
        let permit = DECODERS.acquire().await.map_err(host_fault)?;
        let (room, encoded, codings) =
            (self.budget.charge(limit)?, encoded.clone(), codings.clone());
        let decoding = tokio::task::spawn_blocking(move || {
            // It is held to the end, even if the client leaves.
            let _permit = permit;
            room.attach(codings.decode(&encoded, limit)?)
        });
        decoding.await.map_err(host_fault)
    }

    async fn buffer(&self, body: Body, limit: usize) -> Result<Bytes> {
        let too_large = || {
            let message = format!("the body is larger than the limit of {}", byte_size(limit));
            Error::new(Code::REQUEST_TOO_LARGE, message)
        };
        if body.size_hint().lower() > limit as u64 {
            return Err(too_large());
        }
        // The length is the client's word, so only so much is set aside on it.
        let expected = (body.size_hint().lower() as usize).min(2 << 20);
        let (mut bytes, mut charge) = (Vec::with_capacity(expected), self.budget.nothing());
        let mut chunks = body.into_data_stream();
        while let Some(chunk) = chunks.next().await {
            let chunk = chunk.map_err(|error| {
                Error::new(Code::INVALID_REQUEST, format!("the body was interrupted: {error}"))
            })?;
            if bytes.len() + chunk.len() > limit {
                return Err(too_large());
            }
            charge.resize(bytes.len() + chunk.len())?;
            bytes.extend_from_slice(&chunk);
        }
        charge.attach(bytes)
    }
}
