//! What is done to a request before it is sent: read, identify, render, splice and append.

use std::sync::Arc;

use axum::http::header::USER_AGENT;
use axum::http::request::Parts;
use bytes::Bytes;

use super::append::{Appended, Appender};
use super::call::{Kind, Outgoing};
use super::conversation::{Clues, Key, Position};
use super::diagnosis::Sent;
use super::exchange::{Exchange, Followed};
use super::narration::asks_for_work;
use super::read::{Incoming, LARGE_BODY_BYTES, asked_variant, with_facts};
use super::recent::Sample;
use super::route::Endpoint;
use super::splice::splice;
use super::trace::Trace;
use super::upstream::Upstream;
use super::{Gateway, Renderer};
use crate::base::diagnostic::{Code, Error, Result};
use crate::engine::config::clients::{ClientProfile, Merge};
use crate::engine::host::Host;
use crate::engine::prompt::Prompt;
use crate::engine::request::Request;
use crate::wire::api::Purpose;
use crate::wire::body::{Body, Placement};
use crate::wire::cache::digests::Digest;
use crate::wire::document::{Document, Indexed};

/// The request's, that of what is spliced from it, and as much again for lists of its messages.
const INDEXES: usize = 3;
/// Unescaped, joined, in the request to render, and merged.
const SYSTEM_TEXT_COPIES: usize = 4;

/// A request to a model API, up to when it is sent.
pub(super) struct Steps<'a, R> {
    pub gateway: &'a Gateway,
    pub renderer: &'a R,
    pub head: &'a Parts,
    pub upstream: &'a Upstream,
    pub endpoint: &'a Endpoint,
    /// Decoded, unless it cannot be.
    pub bytes: Bytes,
    pub trace: Trace,
}

impl<R: Renderer> Steps<'_, R> {
    pub async fn prepare(&mut self, undecodable: Option<&Error>) -> Result<Outgoing> {
        let (bytes, current) = (self.bytes.clone(), self.gateway.live.current());
        if let Some(cause) = undecodable {
            return self.send_unread(current.host(), cause.code(), cause);
        }
        let scope = Key::scope(&self.upstream.name, self.head);
        let (sample, mut index) = (Sample::of(scope, &bytes), self.gateway.budget.nothing());
        // Few small bodies are indexed at once, so those are counted afterwards.
        if bytes.len() > LARGE_BODY_BYTES {
            index.resize(INDEXES * Document::max_index_bytes(&bytes))?;
        }
        let earlier = self.gateway.ledger.recent.like(sample);
        let mut source = match self.unblocked(move || Indexed::new(bytes, earlier.as_deref())) {
            Ok(received) => received,
            Err(cause) => return self.send_unread(current.host(), Code::INVALID_BODY, &cause),
        };
        index.resize(INDEXES * source.index_bytes())?;
        let received = source.clone();
        let document = received.document();
        let mut incoming = match self.unblocked(|| self.read(&document)) {
            Ok(incoming) => incoming,
            Err(cause) => return self.send_unread(current.host(), Code::INVALID_BODY, &cause),
        };
        let texts =
            self.gateway.budget.charge(SYSTEM_TEXT_COPIES * incoming.system.as_str().len())?;
        let expected = Kind::asked_for(&incoming.body);
        let client = current.host().client_for(self.user_agent(), incoming.system.as_str());
        incoming.body.moving_message.clone_from(&client.moving_message);
        let mut exchange = self.begin(client, &incoming.model);

        let (mut position, host) = self.identify(scope, &incoming, client, current.host()).await?;
        self.trace.listing.variant = host.variant().into();
        let is_side_call = self.is_side_call(&incoming.body, client, position.as_mut());
        self.trace.listing.side_call = is_side_call;
        let is_turn = self.endpoint.purpose == Purpose::Turn && !is_side_call;
        let conversation = position.as_ref().filter(|_| is_turn).map(Position::conversation);
        self.trace.arm = conversation.map(|id| self.gateway.arms.arm(host.variant(), id));

        let (request, asked) = self.unblocked(|| self.request(&incoming, client, &host))?;
        let prompt = self.render(&host, request).await?;

        let previous = position.as_ref().and_then(|position| position.previous.as_ref());
        let previous = previous.filter(|_| incoming.body.stored_history().is_some());
        let mut stored = previous.map(|turn| turn.stored_overlay.clone()).unwrap_or_default();
        let appending = position.as_ref().filter(|position| {
            self.gateway.is_append_only && !is_side_call && position.holds_history()
        });
        // A tail is gone by the next turn, so with a head to keep, the dynamic half is part of that.
        let placement = match appending {
            Some(position) if position.is_provable() => Placement::System,
            _ => self.gateway.placement,
        };
        let mut body = self.splice(&incoming, &host, &prompt, placement, &mut stored)?;
        let appended = appending.map(|position| {
            let (live, Endpoint { api, purpose, .. }) = (&self.gateway.live, self.endpoint);
            let (host, prompt, model) = (&*host, &prompt, &*incoming.model);
            let (api, purpose) = (*api, *purpose);
            self.append(
                &Appender {
                    live,
                    host,
                    prompt,
                    client,
                    lineage: position.lineage(),
                    api,
                    purpose,
                    model,
                },
                &mut source,
                &mut body,
            )
        });
        let appended = appended.transpose()?.flatten();
        let drops_thinking = appended.as_ref().is_some_and(|it| it.drops_thinking);

        exchange.count_for(self.trace.arm.clone(), asked.is_some());
        if let Some(position) = position.filter(|_| is_turn) {
            self.trace.listing.conversation = Some(position.conversation().label());
            self.trace.listing.line = Some(position.line.label());
            // The braces move it whole, which ends its borrow of the document.
            let Incoming { system, .. } = { incoming };
            let sent = Sent {
                api: self.endpoint.api,
                body: body.clone(),
                source,
                sample,
                prompt,
                system: system.into(),
                has_new_system: position.has_new_system(),
                has_sections: client.merge == Merge::Sections,
                system_change_fix: client.system_change_fix.clone(),
                moving_message: client.moving_message.clone(),
                _charges: [index, texts],
            };
            // Observing indexes the body again, so this index goes first.
            drop(document);
            drop(received);
            let number = self.trace.listing.number;
            let _head =
                self.gateway.budget.charge(appended.as_ref().map_or(0, Appended::own_bytes))?;
            let followed = Followed { number, position, stored_overlay: stored, appended, _head };
            exchange.follow(Arc::clone(&self.gateway.ledger), followed, sent);
        }
        Ok(Outgoing { body, asked, exchange, drops_thinking, expected })
    }

    fn read<'d>(&self, document: &'d Document<'d>) -> Result<Incoming<'d>> {
        let body = Body::new(self.endpoint.api, document.root())?;
        let model = self.endpoint.model(&body).into_owned();
        Incoming::new(document, body, model.into())
    }

    /// A body that we cannot read is the upstream's to answer, unless it must not go on bare.
    fn send_unread(&mut self, host: &Host, code: Code, cause: &Error) -> Result<Outgoing> {
        let exchange = self.begin(host.client_for(self.user_agent(), ""), "");
        self.gateway.count_request(self.endpoint.api, "unreadable");
        self.trace.note(code);
        if let Some(reason) = host.why_overlay_is_needed() {
            let message = format!("the overlay cannot be added to the body, and {reason}: {cause}");
            return Err(Error::new(code, message));
        }
        tracing::warn!(
            api = self.endpoint.api.as_str(),
            // What follows a quote may be the client's text.
            cause = cause.to_string().split('"').next(),
            "a body cannot be read, so it is forwarded unchanged"
        );
        Ok(Outgoing {
            body: self.bytes.clone(),
            asked: None,
            exchange,
            drops_thinking: false,
            expected: Kind::Opaque,
        })
    }

    fn begin(&mut self, client: &ClientProfile, model: &str) -> Exchange {
        let row = self.gateway.traffic.row(&self.upstream.name, &client.name, model);
        row.count_request();
        let listing = &mut self.trace.listing;
        [listing.upstream, listing.client, listing.model] = row.names();
        Exchange::new(Arc::clone(self.trace.row.insert(row)))
    }

    /// The host with the request's plugins. A history that is too long to follow has no position.
    async fn identify(
        &self,
        scope: Key,
        incoming: &Incoming<'_>,
        client: &ClientProfile,
        host: &Host,
    ) -> Result<(Option<Position>, Arc<Host>)> {
        let live = &self.gateway.live;
        let asked =
            asked_variant(&self.head.headers).map(|name| live.lease_in(&name)).transpose()?;
        let stable = host.stable_text(client, &incoming.system);
        let clues = self
            .unblocked(|| Clues::of(scope, &self.head.headers, client, &incoming.body, &stable));
        let Some(clues) = clues else {
            self.gateway.unfollowed.inc();
            return Ok((None, live.host_for(&asked.unwrap_or_else(|| live.lease())).0));
        };
        let (position, host) = self.gateway.ledger.conversations.identify(clues, asked).await;
        Ok((Some(position), host))
    }

    /// A coding agent's request with no tools is a side call, unless it is about a known line. One
    /// that is, with a system text of its own, such as for a summary, is no turn of that line.
    fn is_side_call(
        &self,
        body: &Body<'_>,
        client: &ClientProfile,
        position: Option<&mut Position>,
    ) -> bool {
        let is_aside = client.is_coding_agent
            && body.tools().next().is_none()
            && body.stored_history().is_none()
            && self.endpoint.purpose == Purpose::Turn;
        let Some(position) = position.filter(|position| position.is_continuation) else {
            return is_aside;
        };
        if is_aside && position.has_new_system() {
            position.branch_off();
        }
        false
    }

    /// What to render, and the user's message if the reply may need a retry.
    fn request(
        &self,
        incoming: &Incoming<'_>,
        client: &ClientProfile,
        host: &Host,
    ) -> Result<(Request, Option<String>)> {
        let body = &incoming.body;
        let may_retry = self.gateway.retries_narration && body.offers_tools() && body.takes_retry();
        let is_read = may_retry || host.may_read_message();
        let said = is_read.then(|| body.latest_user_text()).flatten();
        let mut request = incoming.request().provider(&self.upstream.provider).client(&client.name);
        request = said.iter().fold(request, |request, said| request.message(&**said));
        if self.trace.listing.side_call {
            request = request.side_call();
        }
        let asked = said.filter(|said| may_retry && asks_for_work(said)).map(String::from);
        Ok((with_facts(request, &self.head.headers)?, asked))
    }

    async fn render(&mut self, host: &Arc<Host>, request: Request) -> Result<Prompt> {
        let prompt = self.renderer.render(host, request).await?;
        let mut diagnostics: Vec<_> = prompt.diagnostics().cloned().collect();
        self.renderer.report(&diagnostics);
        if self.trace.listing.side_call {
            diagnostics.retain(|found| found.code != Code::NO_PLUGIN_APPLIED);
            self.trace.note(Code::SIDE_CALL);
        }
        self.trace.note_all(&diagnostics);
        let applied =
            prompt.applied_plugins().map(|it| format!("{}@{}", it.name(), it.manifest.version));
        self.trace.listing.plugins = applied.collect();
        if prompt.applied_plugins().next().is_none() && self.trace.listing.problems.is_empty() {
            self.trace.note(Code::NO_PLUGIN_APPLIED);
        }
        Ok(prompt)
    }

    /// With no plugin, the client's own bytes go on.
    fn splice(
        &mut self,
        incoming: &Incoming<'_>,
        host: &Host,
        prompt: &Prompt,
        placement: Placement,
        stored: &mut Vec<Digest>,
    ) -> Result<Bytes> {
        let is_overlaid = prompt.applied_plugins().next().is_some();
        let outcome = if is_overlaid { "overlaid" } else { "no-plugin" };
        self.gateway.count_request(self.endpoint.api, outcome);
        let purpose = self.endpoint.purpose;
        let room = self.gateway.budget.charge(if is_overlaid { self.bytes.len() } else { 0 })?;
        let spliced = is_overlaid
            .then(|| self.unblocked(|| splice(incoming, host, prompt, placement, purpose, stored)));
        let Some(spliced) = spliced.flatten() else {
            return Ok(self.bytes.clone());
        };
        self.renderer.report(&spliced.diagnostics);
        self.trace.note_all(&spliced.diagnostics);
        host.enforce_strict(spliced.diagnostics.iter())?;
        room.attach(spliced.body)
    }

    /// `source` is what `body` was spliced from, before and after.
    fn append(
        &mut self,
        appender: &Appender<'_>,
        source: &mut Indexed,
        body: &mut Bytes,
    ) -> Result<Option<Appended>> {
        let room = self.gateway.budget.charge(body.len())?;
        let Some((appended, changed)) = self.unblocked(|| {
            *source = Indexed::new(body.clone(), Some(source)).ok()?;
            appender.append(source)
        }) else {
            return Ok(None);
        };
        if let Some(changed) = changed {
            *body = room.attach(changed)?;
        }
        self.trace.cache = Some(appended.outcome);
        Ok(Some(appended))
    }

    pub fn capture(&self, sent: &[u8]) {
        if let Some(captures) = &self.gateway.captures {
            self.unblocked(|| {
                captures.keep(self.trace.listing.clone(), &self.bytes, sent, &self.gateway.budget)
            });
        }
    }

    fn user_agent(&self) -> &str {
        self.head.headers.get(USER_AGENT).and_then(|value| value.to_str().ok()).unwrap_or_default()
    }

    /// Runs `work` on the body. For a large one, this thread first hands its other requests to another.
    fn unblocked<T>(&self, work: impl FnOnce() -> T) -> T {
        if self.bytes.len() > LARGE_BODY_BYTES { tokio::task::block_in_place(work) } else { work() }
    }
}
