//! From a client's request to the one that the upstream gets.

use std::hash::BuildHasher;
use std::str::FromStr;
use std::sync::LazyLock;

use axum::http::HeaderMap;
use bytes::Bytes;
use serde_json::Value;

use super::Gateway;
use super::conversations::{Key, Pin};
use super::diagnosis::Sent;
use super::narration::asks_for_work;
use crate::base::diagnostic::{Code, Error, Result};
use crate::engine::request::Request;
use crate::server::service::Service;
use crate::wire::{Api, Body};

/// A request with the overlays in it.
pub(crate) struct Overlaid {
    pub sent: Sent,
    pub pin: Pin,
    /// The user's latest message, if tools are offered and it may ask for work.
    pub asked: Option<String>,
}

impl Gateway {
    /// `None` for a body that we cannot read. That is the upstream's to answer.
    pub(crate) async fn overlay(
        &self,
        service: &Service,
        api: Api,
        headers: &HeaderMap,
        bytes: &Bytes,
    ) -> Result<Option<Overlaid>> {
        let Ok(mut body) = Body::parse(api, bytes) else {
            return Ok(None);
        };
        let mut request = with_facts(body.request().provider(&self.provider), headers)?;
        if request.model.trim().is_empty() {
            return Ok(None);
        }
        let opening = body.first_user_text().unwrap_or_default();
        let thread = key_of(&[request.agent_name(), &opening]);
        let stored = if body.is_stored() { Stored::of(bytes) } else { Stored::default() };
        let stable =
            request.core.as_ref().map_or("", |core| &core.as_str()[..core.boundary().stable_end]);
        let key = stored.key().unwrap_or_else(|| key_of(&[&request.model, stable, &opening]));
        let (pin, host) = self.conversations.host_for(key);

        // The provider would add both attempts to a conversation that it keeps.
        let may_retry =
            self.retries_narration && body.offers_tools() && stored.conversation.is_none();
        let is_read = host.config.grants_message();
        request.turn.message = (may_retry || is_read).then(|| body.latest_user_text()).flatten();
        let asked =
            request.turn.message.clone().filter(|message| may_retry && asks_for_work(message));

        let prompt = service.render(&host, request, |host, request| host.render(request)).await?;
        service.metrics.count_problems(prompt.diagnostics());
        let is_overlaid = !prompt.session.applied.is_empty();
        self.count_request(api, if is_overlaid { "overlaid" } else { "no-plugin" });
        let body = if is_overlaid {
            let diagnostics = body.apply(&host, &prompt, self.placement);
            service.metrics.count_problems(&diagnostics);
            host.enforce_strict(diagnostics.iter())?;
            body.to_bytes().into()
        } else {
            bytes.clone()
        };
        Ok(Some(Overlaid { sent: Sent { thread, api, body }, pin, asked }))
    }
}

/// Responses can keep the history itself. Then these ids are all that ties turns together.
#[derive(Default, serde::Deserialize)]
struct Stored {
    previous_response_id: Option<String>,
    conversation: Option<Value>,
}

impl Stored {
    fn of(body: &[u8]) -> Self {
        serde_json::from_slice(body).unwrap_or_default()
    }

    fn key(&self) -> Option<Key> {
        let conversation =
            self.conversation.as_ref().and_then(|named| named.as_str().or(named["id"].as_str()));
        conversation.or(self.previous_response_id.as_deref()).map(|id| key_of(&[id]))
    }
}

/// Seeded anew in each process, so that no client can aim at another's key.
pub(crate) fn key_of(parts: &[&str]) -> Key {
    static HASHER: LazyLock<foldhash::quality::RandomState> = LazyLock::new(Default::default);
    HASHER.hash_one(parts)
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
    request.agent = read(headers, "x-prompt-host-agent")?;
    request.mode = read(headers, "x-prompt-host-mode")?;
    request.turn.channel = read(headers, "x-prompt-host-channel")?;
    request.turn.phase = read(headers, "x-prompt-host-phase")?;
    request.turn.date = read(headers, "x-prompt-host-date")?;
    Ok(request)
}
