//! One request's way through the gateway: read, identify, render, splice, send and observe.

use std::str::FromStr;
use std::sync::Arc;

use axum::http::HeaderMap;
use axum::http::request::Parts;
use axum::response::Response;
use bytes::Bytes;

use super::call::{Call, Overlaid, pass_on};
use super::conversations::{Key, key_of};
use super::diagnosis::Sent;
use super::narration::asks_for_work;
use super::route::{Endpoint, Route};
use super::{Gateway, Renderer};
use crate::base::diagnostic::{Code, Diagnostic, Error, Result};
#[cfg(any(test, fuzzing))]
use crate::engine::host::Host;
use crate::engine::prompt::Prompt;
use crate::engine::request::{Request, Tool};
use crate::wire::api::{StoredHistory, has_role, text_of};
use crate::wire::body::{Body, Placement, latest_user_text};
use crate::wire::document::Document;
use crate::wire::models::ModelFacts;
use crate::wire::system_text::SystemText;

/// A body that takes about a millisecond to read.
const LARGE_BODY_BYTES: usize = 256 << 10;

impl Gateway {
    /// Sends a client's request on, with the overlays if it is to a model API.
    pub async fn forward(
        self: &Arc<Self>,
        renderer: &impl Renderer,
        head: &Parts,
        route: Route,
        bytes: Bytes,
    ) -> Result<Response> {
        let Route { upstream, endpoint, outbound } = route;
        let Some(endpoint) = endpoint else {
            return outbound.send(bytes).await.map(pass_on);
        };
        let api = endpoint.api;
        let overlaid =
            self.overlay(renderer, &upstream.provider, &endpoint, &head.headers, &bytes).await?;
        if overlaid.is_none() {
            self.count_request(api, "unreadable");
            tracing::warn!(
                api = api.as_str(),
                "a body is not plain JSON with a model; it goes on without overlays"
            );
        }
        Call::run(Arc::clone(self), &endpoint, outbound, overlaid, bytes).await
    }

    /// `None` for a body that we cannot read. That is the upstream's to answer.
    async fn overlay(
        &self,
        renderer: &impl Renderer,
        provider: &str,
        endpoint: &Endpoint,
        headers: &HeaderMap,
        bytes: &Bytes,
    ) -> Result<Option<Overlaid>> {
        let api = endpoint.api;
        let Ok(document) = unblocked(bytes, || Document::from_bytes(bytes)) else {
            return Ok(None);
        };
        let Some((body, system)) = unblocked(bytes, || read(endpoint, &document)) else {
            return Ok(None);
        };
        let (model, stable_end) = (endpoint.model(&body), system.boundary().stable_end);
        let (thread, key) = unblocked(bytes, || identify(&body, &system, headers));
        let (pin, host) = self.conversations.host_for(key);

        let may_retry = self.retries_narration && body.offers_tools() && body.takes_retry();
        let is_read = may_retry || host.may_read_message();
        let said = unblocked(bytes, || is_read.then(|| latest_user_text(body.conversation())));
        let said = said.flatten();
        let request = unblocked(bytes, || request_of(&model, &body, system)).provider(provider);
        let request =
            said.iter().fold(with_facts(request, headers)?, |it, said| it.message(&**said));
        let prompt = renderer.render(&host, request).await?;
        renderer.report(&prompt.diagnostics().cloned().collect::<Vec<_>>());

        let is_overlaid = prompt.applied_plugins().next().is_some();
        self.count_request(api, if is_overlaid { "overlaid" } else { "no-plugin" });
        let mut sent = Sent { thread, api, body: bytes.clone() };
        if is_overlaid {
            let (spliced, diagnostics) = unblocked(bytes, || {
                splice(
                    &document,
                    &body,
                    stable_end,
                    &host.model_facts(&model),
                    &prompt,
                    self.placement,
                )
            });
            renderer.report(&diagnostics);
            host.enforce_strict(diagnostics.iter())?;
            sent.body = spliced.into();
        }
        let asked = said.filter(|said| may_retry && asks_for_work(said)).map(String::from);
        Ok(Some(Overlaid { sent, pin, asked }))
    }
}

/// The render for a body: its model, its tools' names, and its system text as `core`.
fn request_of(model: &str, body: &Body<'_>, system: SystemText) -> Request {
    let tools = body.tool_names().into_iter().map(Tool::new);
    Request::new(model).tools(tools).system_text(system)
}

fn splice<'d>(
    document: &'d Document<'d>,
    body: &Body<'d>,
    stable_end: usize,
    facts: &ModelFacts,
    prompt: &Prompt,
    placement: Placement,
) -> (String, Vec<Diagnostic>) {
    let mut splices = document.splices();
    let written =
        prompt.overlay().map(|it| body.overlay(&mut splices, &it, stable_end, placement, facts));
    (splices.apply(), written.unwrap_or_default())
}

/// The steps from reading to splicing, with no server around them.
#[cfg(any(test, fuzzing))]
pub(crate) fn overlaid<'d>(
    host: &Host,
    document: &'d Document<'d>,
    body: &Body<'d>,
    placement: Placement,
) -> Option<String> {
    let system = body.system_text().ok()?;
    let stable_end = system.boundary().stable_end;
    let prompt = host.render(&request_of(&body.model(), body, system)).ok()?;
    Some(splice(document, body, stable_end, &host.model_facts(&body.model()), &prompt, placement).0)
}

/// Runs `work` on a body. For a large one, this thread first hands its other requests to another.
fn unblocked<T>(body: &[u8], work: impl FnOnce() -> T) -> T {
    if body.len() > LARGE_BODY_BYTES { tokio::task::block_in_place(work) } else { work() }
}

fn read<'d>(endpoint: &Endpoint, document: &'d Document<'d>) -> Option<(Body<'d>, SystemText)> {
    let body = Body::new(endpoint.api, document.root()).ok()?;
    let system = body.system_text().ok().filter(|_| !endpoint.model(&body).trim().is_empty())?;
    Some((body, system))
}

/// The key for comparing a request with the last, and the key of its conversation.
fn identify(body: &Body<'_>, system: &SystemText, headers: &HeaderMap) -> (Key, Key) {
    let mut said = body.history().filter(|message| has_role(*message, "user"));
    let opening = body.conversation().text().or_else(|| said.find_map(text_of)).unwrap_or_default();
    let agent = headers.get("x-prompt-host-agent").and_then(|name| name.to_str().ok());
    let stable = &system.as_str()[..system.boundary().stable_end];
    let key = match body.stored_history() {
        Some(StoredHistory::AfterReply(id) | StoredHistory::Named(id)) => key_of(&[&id]),
        None => key_of(&[&body.model(), stable, &opening]),
    };
    (key_of(&[agent.unwrap_or_default(), &opening]), key)
}

/// Adds what the `X-Prompt-Host-` headers say.
fn with_facts(mut request: Request, headers: &HeaderMap) -> Result<Request> {
    fn read<T: FromStr<Err: std::fmt::Display>>(
        headers: &HeaderMap,
        name: &str,
    ) -> Result<Option<T>> {
        let text = headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()));
        let parsed = text.filter(|text| !text.is_empty()).map(|text| text.parse::<T>()).transpose();
        parsed.map_err(|error| {
            Error::new(Code::INVALID_REQUEST, format!("the header {name}: {error}"))
        })
    }
    let text = |name| read::<String>(headers, name);
    request = text("x-prompt-host-agent")?.into_iter().fold(request, Request::agent);
    request = read(headers, "x-prompt-host-mode")?.into_iter().fold(request, Request::mode);
    request = text("x-prompt-host-channel")?.into_iter().fold(request, Request::channel);
    request = read(headers, "x-prompt-host-phase")?.into_iter().fold(request, Request::phase);
    Ok(text("x-prompt-host-date")?.into_iter().fold(request, Request::date))
}
