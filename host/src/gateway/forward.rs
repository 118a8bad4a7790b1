//! Sends a client's request on: as it came, or through the steps that add the overlays.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use axum::http::request::Parts;
use axum::response::Response;
use bytes::Bytes;

use super::call::{Call, pass_on, shutting_down};
use super::decode::Payload;
use super::route::Route;
use super::status::{CaptureListing, seconds_since_1970};
use super::steps::Steps;
use super::trace::Trace;
use super::{Gateway, Renderer};
use crate::base::diagnostic::{Error, Result};

impl Gateway {
    /// Sends a client's request on, with the overlays if it is to a model API. `refuse` words
    /// an error for the client.
    pub async fn forward(
        self: &Arc<Self>,
        renderer: &impl Renderer,
        head: &Parts,
        route: Route,
        payload: Payload,
        refuse: impl FnOnce(Error) -> Response,
    ) -> Response {
        let Route { upstream, endpoint, outbound } = route;
        let Some(endpoint) = endpoint else {
            let sending = outbound.send(payload.original);
            return self.until_shutdown(sending).await.map_or_else(refuse, pass_on);
        };
        let listing = CaptureListing {
            number: self.arrivals.fetch_add(1, Ordering::Relaxed) + 1,
            time: seconds_since_1970(),
            ..CaptureListing::default()
        };
        let trace = Trace { listing, row: None, arm: None, cache: None };
        let mut steps = Steps {
            gateway: self,
            renderer,
            head,
            upstream: &upstream,
            endpoint: &endpoint,
            bytes: payload.decoded.as_ref().unwrap_or(&payload.original).clone(),
            trace,
        };
        let answer = match steps.prepare(payload.decoded.as_ref().err()).await {
            Ok(outgoing) => {
                steps.capture(&outgoing.body);
                steps.bytes = Bytes::new();
                let call = Call::run(Arc::clone(self), &endpoint, outbound, outgoing, payload);
                self.until_shutdown(call).await
            }
            Err(error) => Err(error),
        };
        steps.trace.finish(answer, refuse)
    }

    /// A request that has no reply yet at the shutdown limit gets an error, and not a closed connection.
    async fn until_shutdown<T>(&self, waiting: impl Future<Output = Result<T>>) -> Result<T> {
        let mut is_ending = self.is_ending.subscribe();
        tokio::select! {
            biased;
            outcome = waiting => outcome,
            _ = is_ending.wait_for(|it| *it) => Err(shutting_down()),
        }
    }
}
