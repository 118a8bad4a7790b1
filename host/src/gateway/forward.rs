//! The path of a request, from its bytes to the reply's headers: read it, find its conversation,
//! apply the overlay, and send it on.

use std::sync::Arc;
use std::time::SystemTime;

use axum::http::header::USER_AGENT;
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName, HeaderValue};
use axum::response::Response;
use bytes::Bytes;

use super::budget::Charge;
use super::compare::{Sent, unblocked};
use super::decode::Payload;
use super::diagnosis::Authors;
use super::exchange::{Exchange, PendingTurn, Stage};
use super::headers::{PROBLEM_HEADER, scope_of, set_list};
use super::narration::asks_for_work;
use super::relay::{Fallback, FellBack, Outgoing, Relay, ReplyKind, pass_on, shutting_down};
use super::route::Route;
use super::savings::Estimate;
use super::stats::{Branch, Event, Treatment};
use super::status::{CaptureListing, seconds_since_1970};
use super::upstream::Upstream;
use super::{Gateway, Renderer};
use crate::apply::history::Scope;
use crate::apply::{ApplyOptions, Call, Found, Spliced, VARIANT_HEADER};
use crate::base::diagnostic::{Code, Diagnostic, Error, Result};
use crate::base::text::printable;
use crate::conversation::Position;
use crate::conversation::bodies::LARGE_BODY_BYTES;
use crate::engine::config::clients::OTHER;
use crate::engine::host::Host;
use crate::engine::live::Generation;
use crate::engine::prompt::Prompt;
use crate::wire::api::{Endpoint, Fields, Purpose};
use crate::wire::body::HeaderItem;
use crate::wire::document::{Document, Indexed};

/// Indexes held at once: the received body's, the spliced body's, and the lists of their messages.
const INDEXES: usize = 3;
/// Copies of the system text held at once: unescaped, joined, merged, and as a key of the render cache.
/// A layout needs as many again while it is made.
const SYSTEM_TEXT_COPIES: usize = 4;
/// What a repair holds beside the body that it gives: the body before it, and the joined messages.
const REPAIR_COPIES: usize = 2;
const MAX_NAME_CHARS: usize = 100;

/// These codes are no warnings, but they say that something was taken out, or why nothing was added.
const NOTABLE: [Code; 6] = [
    Code::OVERLAY_NOT_SENT,
    Code::SECTION_REPLACED,
    Code::FIELD_LEFT_ALONE,
    Code::THINKING_DROPPED,
    Code::NO_PLUGIN_APPLIED,
    Code::SIDE_CALL,
];

impl Gateway {
    /// Sends a client's request on, with the overlay if it is to a model API. `refuse` words an error
    /// for the client.
    pub async fn forward(
        self: &Arc<Self>,
        renderer: &impl Renderer,
        head: &Parts,
        route: Route,
        payload: Payload,
        refuse: impl FnOnce(Error) -> Response,
    ) -> Response {
        let unedited_path = route.unedited_call(head, &payload.original);
        let Route { upstream, endpoint, outbound } = route;
        let only_loads = |it: &Endpoint| it.api.dialect().only_loads(&payload.original);
        if endpoint.as_ref().map_or(unedited_path.is_none(), only_loads) {
            let sending = outbound.send(payload.original);
            return self.until_shutdown(sending).await.map_or_else(refuse, pass_on);
        }
        let mut request = Incoming {
            gateway: self,
            renderer,
            head,
            upstream: &upstream,
            bytes: payload.decoded.as_ref().unwrap_or(&payload.original).clone(),
            exchange: Exchange::begin(self, &upstream.name),
        };
        // One request sees one generation, and lets go of it before the reply.
        let generation = self.live.current();
        let prepared = match (&endpoint, &payload.decoded) {
            (Some(endpoint), Ok(_)) => request.prepare(&generation, endpoint).await,
            (Some(endpoint), Err(cause)) => {
                request.leave_unread(generation.host(), endpoint, cause)
            }
            (None, _) => request.leave_unedited(generation.host(), unedited_path),
        };
        let prepared = prepared.map_err(|error| with_compiling(error, &generation));
        drop(generation);
        if let (Ok(outgoing), Some(_)) = (&prepared, &endpoint) {
            request.capture(&outgoing.body);
        }

        let Incoming { mut exchange, bytes, .. } = request;
        drop(bytes);
        let mut headers = ReplyHeaders::of(&exchange.event);
        let answer = match prepared {
            Ok(outgoing) => {
                let relay = Relay::run(exchange, endpoint.as_ref(), outbound, outgoing, payload);
                self.until_shutdown(relay).await
            }
            Err(error) => {
                exchange.failed(error.code().as_str());
                exchange.finish();
                Err(error)
            }
        };
        headers.problems.extend(answer.as_ref().err().map(Error::code));
        let mut response = answer.unwrap_or_else(refuse);
        let has_fallen_back = response.extensions().get::<FellBack>().is_some();
        headers.problems.extend(has_fallen_back.then_some(Code::THINKING_DROPPED));
        headers.write(response.headers_mut());
        response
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

/// A required plugin that is missing may be one that is still being compiled.
fn with_compiling(error: Error, generation: &Generation) -> Error {
    if error.code() != Code::REQUIRED_PLUGIN_FAILED {
        return error;
    }
    let compiling = generation.problems().iter().filter(|it| it.code == Code::PLUGIN_COMPILING);
    let causes = error.causes().iter().chain(compiling).cloned().collect();
    error.with_causes(causes)
}

/// A request that could call a model, up to when it is sent.
struct Incoming<'a, R> {
    gateway: &'a Gateway,
    renderer: &'a R,
    head: &'a Parts,
    upstream: &'a Upstream,
    /// The body, decoded if it can be.
    bytes: Bytes,
    exchange: Exchange,
}

impl<R: Renderer> Incoming<'_, R> {
    async fn prepare(&mut self, generation: &Generation, endpoint: &Endpoint) -> Result<Outgoing> {
        let (gateway, options) = (self.gateway, self.options(endpoint));
        self.name_client(generation.host());
        let scope = scope_of(&self.upstream.name, self.head, gateway.options.single_user);
        let mut indexes = gateway.budget.nothing();
        // Few small bodies are indexed at once, so those are counted afterwards.
        if self.bytes.len() > LARGE_BODY_BYTES {
            indexes.resize(INDEXES * Document::max_index_bytes(&self.bytes))?;
        }
        let read =
            |earlier: Option<&_>| self.unblocked(|| Indexed::new(self.bytes.clone(), earlier));
        let received = match gateway.bodies.received.index(
            scope.credential,
            &self.bytes,
            read,
            Indexed::clone,
        ) {
            Ok(received) => received,
            Err(cause) => return self.leave_unread(generation.host(), endpoint, &cause),
        };
        indexes.resize(INDEXES * received.index_bytes())?;
        let document = received.document();
        let mut call = match self.unblocked(|| Call::read(generation.host(), &document, &options)) {
            Err(cause) if cause.code() == Code::INVALID_BODY => {
                return self.leave_unread(generation.host(), endpoint, &cause);
            }
            read => read.inspect_err(|_| self.name_model(endpoint, &document))?,
        };
        let copies = SYSTEM_TEXT_COPIES * (1 + usize::from(gateway.options.append_only));
        let texts = gateway.budget.charge(copies * call.system_text().as_str().len())?;

        let (position, host) = self.find_conversation(generation, &call, scope).await?;
        let found = gateway.conversations.before(position.as_ref());
        let (body, spliced) = self.apply(&host, &call, &found).await?;
        let plugins = found.delivered(&call, &spliced.prompt);
        let mut outgoing = self.outgoing(&call, endpoint, &options, body, spliced.header);
        outgoing.fallback = self.fallback(&host, &call, &found, &spliced, &options);
        let mut estimate = position
            .as_ref()
            .filter(|it| call.purpose == Purpose::Turn && !it.keys.is_stored)
            .map(|it| gateway.caches.begin(&call, it));
        let trial = estimate
            .as_mut()
            .zip(position.as_ref())
            .filter(|_| !gateway.options.append_only)
            .and_then(|(estimate, position)| {
                self.try_append_only(&host, &call, &spliced.prompt, position, estimate)
            });
        if let Some(position) = position.filter(|_| call.purpose == Purpose::Turn) {
            let Spliced { prompt, facts, stored_overlay, binding, appended, .. } = spliced;
            let authors = Authors {
                client: call.client.clone(),
                is_aside: call.is_aside(),
                system: call.request.core.take().unwrap_or_default().into(),
                has_new_system: position.has_new_system(),
                prompt,
                may_quote: gateway.captures.is_some(),
            };
            let sent = Sent {
                api: endpoint.api,
                path_model: endpoint.model.clone(),
                body: outgoing.body.clone(),
                source: received.clone(),
                trial: trial.filter(|it| *it != outgoing.body),
                authors,
                _charges: [indexes, texts],
            };
            self.exchange.make_turn(PendingTurn {
                position,
                plugins,
                stored_overlay,
                binding,
                appended,
                facts: Arc::new(facts),
                estimate: estimate.map(Arc::new),
                arrived: SystemTime::now(),
                stage: Stage::Sending(Box::new(sent)),
            });
        }
        Ok(outgoing)
    }

    /// The body that append-only would send, unless that is known to be the same. It is for an
    /// estimate, so nothing is reported of it.
    fn try_append_only(
        &self,
        host: &Host,
        call: &Call<'_>,
        prompt: &Prompt,
        position: &Position,
        estimate: &mut Estimate,
    ) -> Option<Bytes> {
        let append_only = Some((&position.keys, estimate.earlier_layout(position)));
        let found = Found {
            append_only,
            is_trial: true,
            ..self.gateway.conversations.before(Some(position))
        };
        let (tried, room) = self.splice_again(host, call, &found, prompt)?;
        estimate.layout = tried.appended.map(|it| it.layout);
        room.attach(tried.body?).ok()
    }

    fn fallback(
        &self,
        host: &Host,
        call: &Call<'_>,
        found: &Found<'_>,
        first: &Spliced,
        options: &ApplyOptions,
    ) -> Option<Fallback> {
        let found = found.after_refusal(call, first)?;
        let (second, room) = self.splice_again(host, call, &found, &first.prompt)?;
        let Spliced { body, header, .. } = Some(second).filter(Spliced::drops_thinking)?;
        Some(Fallback { body: room.attach(body?).ok()?, header: header_for(header, options) })
    }

    /// Gives room for the body too.
    fn splice_again(
        &self,
        host: &Host,
        call: &Call<'_>,
        found: &Found<'_>,
        prompt: &Prompt,
    ) -> Option<(Spliced, Charge)> {
        let copies = 1 + if host.may_repair() { REPAIR_COPIES } else { 0 };
        let bytes =
            copies * self.bytes.len() + SYSTEM_TEXT_COPIES * call.system_text().as_str().len();
        let room = self.gateway.budget.charge(bytes).ok()?;
        Some((self.unblocked(|| host.splice_call(call, found, prompt.clone())).ok()?, room))
    }

    fn options(&self, endpoint: &Endpoint) -> ApplyOptions {
        let mut options = ApplyOptions::at(endpoint)
            .provider(&self.upstream.provider)
            .placement(self.gateway.options.placement);
        options.has_local_date = self.gateway.options.has_local_date;
        for (name, value) in &self.head.headers {
            options = options.header(name.as_str(), String::from_utf8_lossy(value.as_bytes()));
        }
        options
    }

    /// Until the body has been read, only the `User-Agent` says who the client is.
    fn name_client(&mut self, host: &Host) {
        let user_agent = self.head.headers.get(USER_AGENT).and_then(|value| value.to_str().ok());
        let client = host.client_for(user_agent.unwrap_or_default(), "");
        let event = &mut self.exchange.event;
        event.caller.client.clone_from(&client.name);
        event.user_agent =
            user_agent.filter(|_| client.name == OTHER).map(|it| printable(it, MAX_NAME_CHARS));
    }

    /// For a request that is refused before it has been read as a call.
    fn name_model(&mut self, endpoint: &Endpoint, document: &Document<'_>) {
        let own = Fields { api: endpoint.api, json: document.root() }.target().model;
        let model = Some(own.trim()).filter(|it| !it.is_empty()).or(endpoint.model.as_deref());
        self.exchange.event.caller.model = printable(model.unwrap_or_default(), MAX_NAME_CHARS);
    }

    /// Gives the host with the request's plugins too.
    async fn find_conversation(
        &mut self,
        generation: &Generation,
        call: &Call<'_>,
        scope: Scope,
    ) -> Result<(Option<Position>, Arc<Host>)> {
        let keys = self.unblocked(|| call.keys(scope));
        let event = &mut self.exchange.event;
        event.caller.client.clone_from(&call.client.name);
        event.caller.model = printable(call.model().trim(), MAX_NAME_CHARS);
        event.user_agent.take_if(|_| call.client.name != OTHER);
        event.prices = generation.host().prices(call.model());
        event.is_side_call = call.request.stable.is_side_call;
        event.is_untracked = keys.is_none();

        let (position, host) = self.gateway.conversations.find(generation, keys, call).await?;
        event.variant = host.variant().into();
        let turn = position.as_ref().filter(|_| call.purpose == Purpose::Turn);
        event.branch = turn.map(|it| Branch { conversation: it.conversation(), id: it.line });
        Ok((position, host))
    }

    /// Gives the body to send too.
    async fn apply(
        &mut self,
        host: &Host,
        call: &Call<'_>,
        found: &Found<'_>,
    ) -> Result<(Bytes, Spliced)> {
        let (budget, bytes) = (&self.gateway.budget, &self.bytes);
        let work = || {
            let room = budget.charge(bytes.len())?;
            let copies = if host.may_repair() { REPAIR_COPIES } else { 0 };
            let _repairs = budget.charge(copies * bytes.len())?;
            let mut spliced = unblocked(bytes, || host.apply_call(call, found))?;
            let body =
                spliced.body.take().map_or_else(|| Ok(bytes.clone()), |it| room.attach(it))?;
            Ok((body, spliced))
        };
        let (body, spliced) =
            self.renderer.render(host, &call.request, Some(&call.body), work).await?;
        self.report(&spliced.diagnostics);
        let event = &mut self.exchange.event;
        event.plugins = spliced.plugins();
        event.changed.clone_from(&spliced.changed);
        event.cache = spliced.appended.as_ref().map(|it| it.outcome);
        let is_bare = event.plugins.is_empty();
        if is_bare && !event.is_side_call && !spliced.is_closed {
            event.note(Code::NO_PLUGIN_APPLIED);
        }
        let treatment = if is_bare { Treatment::NoPlugin } else { Treatment::Overlaid };
        event.treatment = Some((call.body.api, treatment));
        Ok((body, spliced))
    }

    fn outgoing(
        &mut self,
        call: &Call<'_>,
        endpoint: &Endpoint,
        options: &ApplyOptions,
        body: Bytes,
        header: Option<HeaderItem>,
    ) -> Outgoing {
        let read = &call.body;
        let may_retry =
            self.gateway.options.retry_narration && read.offers_tools() && read.takes_retry();
        let asked = self.unblocked(|| {
            may_retry.then(|| read.latest_user_text()).flatten().filter(|said| asks_for_work(said))
        });
        self.exchange.event.may_retry = asked.is_some();
        let header = header_for(header, options);
        let is_streamed = read.fields.target().is_streamed;
        let expected =
            if is_streamed { ReplyKind::Stream(endpoint.framing) } else { ReplyKind::Whole };
        Outgoing { body, header, asked: asked.map(String::from), expected, fallback: None }
    }

    /// A body that we cannot read is the upstream's to answer, unless it must not go on bare.
    fn leave_unread(
        &mut self,
        host: &Host,
        endpoint: &Endpoint,
        cause: &Error,
    ) -> Result<Outgoing> {
        self.name_client(host);
        self.exchange.event.treatment = Some((endpoint.api, Treatment::Unreadable));
        self.exchange.event.note(cause.code());
        host.allow_unread(cause)?;
        tracing::warn!(
            api = endpoint.api.as_str(),
            // What follows a quote may be the client's text.
            cause = cause.to_string().split('"').next(),
            "a body cannot be read, so it is forwarded unchanged"
        );
        Ok(Outgoing::unchanged(self.bytes.clone()))
    }

    fn leave_unedited(&mut self, host: &Host, path: Option<String>) -> Result<Outgoing> {
        self.name_client(host);
        self.exchange.event.note(Code::UNEDITED_CALL);
        let path = self.exchange.event.unedited_path.insert(path.unwrap_or_default());
        host.allow_unedited(path)?;
        Ok(Outgoing::unchanged(self.bytes.clone()))
    }

    fn report(&mut self, diagnostics: &[Diagnostic]) {
        self.renderer.report(diagnostics);
        let notable = diagnostics.iter().filter(|it| it.is_problem() || NOTABLE.contains(&it.code));
        notable.for_each(|found| self.exchange.event.note(found.code));
    }

    fn capture(&self, sent: &[u8]) {
        let Some(captures) = &self.gateway.captures else { return };
        let event = &self.exchange.event;
        let listing = CaptureListing {
            number: event.number,
            time: seconds_since_1970(),
            upstream: event.caller.upstream.clone(),
            client: event.caller.client.clone(),
            model: event.caller.model.clone(),
            conversation: event.branch.map(|branch| branch.conversation.label()),
            line: event.branch.map(|branch| branch.id.label()),
            side_call: event.is_side_call,
            variant: event.variant.clone(),
            plugins: event.plugins.clone(),
            problems: event.problems.iter().map(Code::to_string).collect(),
        };
        self.unblocked(|| captures.insert(listing, &self.bytes, sent, &self.gateway.budget));
    }

    fn unblocked<T>(&self, work: impl FnOnce() -> T) -> T {
        unblocked(&self.bytes, work)
    }
}

fn header_for(
    item: Option<HeaderItem>,
    options: &ApplyOptions,
) -> Option<(HeaderName, HeaderValue)> {
    let (name, value) = options.header_with(item?);
    Some((HeaderName::try_from(name).ok()?, HeaderValue::try_from(value).ok()?))
}

/// What a reply's headers say of its request.
struct ReplyHeaders {
    lists: [(&'static str, Vec<String>); 5],
    problems: Vec<Code>,
}

impl ReplyHeaders {
    fn of(event: &Event) -> Self {
        let lists = [
            ("x-prompt-host-client", vec![event.caller.client.clone()]),
            (VARIANT_HEADER, vec![event.variant.clone()]),
            ("x-prompt-host-plugins", event.plugins.clone()),
            ("x-prompt-host-changed", event.changed.clone()),
            ("x-prompt-host-cache", Vec::from_iter(event.cache.map(|it| it.to_string()))),
        ];
        Self { lists, problems: event.problems.clone() }
    }

    fn write(mut self, headers: &mut HeaderMap) {
        self.lists.iter().for_each(|(name, items)| set_list(headers, name, items));
        self.problems.dedup();
        let problems = Vec::from_iter(self.problems.iter().map(|code| code.as_str()));
        set_list(headers, PROBLEM_HEADER, &problems);
    }
}
