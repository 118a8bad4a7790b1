//! The gateway's work inside an agent's own process. The Python and Node packages wrap this.

mod http;
mod process;
mod setup;

use std::fmt;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use crate::apply::headers::scope;
use crate::apply::history::Scope;
use crate::apply::{Applied, ApplyOptions, Call, Output, Spliced, today};
use crate::base::diagnostic::{Diagnostic, Error, Result};
use crate::conversation::bodies::LARGE_BODY_BYTES;
use crate::conversation::{Answered, Position, Turn};
use crate::engine::config::gateway::DEFAULT_UPSTREAM;
use crate::engine::host::{Host, HostBuilder};
use crate::engine::live::Generation;
use crate::engine::request::{Format, Request, check_nesting};
use crate::wire::api::Purpose;
use crate::wire::cache::digests::PrefixDigests;
use crate::wire::document::Document;
pub use http::{HttpRequest, Prepared, Refusal};
use process::{PerProcess, State};

/// A host that does for its own program what the gateway does for its clients. It follows its
/// files, keeps conversations in memory, and gives plugins today's date. Clones share one.
///
/// A call may compile or run a plugin, so make it where a thread may block. In the child of a
/// `fork`, the first call reads the files again, and uses no lock or thread of the parent's host.
///
/// ```no_run
/// # use prompt_host::{Api, ApplyOptions, Host, InProcessHost};
/// # fn main() -> prompt_host::Result<()> {
/// let host = InProcessHost::new(Host::builder().plugin_dir("plugins").append_only(true))?;
/// let body = r#"{"model": "gpt-5.4", "messages": [{"role": "user", "content": "Hello"}]}"#;
/// let applied = host.apply(body, &ApplyOptions::new(Api::OpenAiChat).provider("openai"))?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct InProcessHost(Arc<PerProcess>);

/// A turn that its conversation does not have yet. Drop it if the provider does not take it.
#[must_use = "the conversation has this turn only once it is recorded"]
pub struct PendingTurn {
    state: Arc<State>,
    position: Arc<Position>,
    turn: Turn,
}

impl InProcessHost {
    /// Reads the files, and compiles and checks the plugins.
    ///
    /// # Errors
    ///
    /// As [`LiveHost::new`](crate::LiveHost::new).
    pub fn new(builder: HostBuilder) -> Result<Self> {
        let host = Self(Arc::new(PerProcess::new(builder)));
        host.load()?;
        Ok(host)
    }

    /// As [`Self::new`], for another language's binding. `options` is an object with any of
    /// `plugins`, `enable` and `disable` (lists), `config`, `openclaw-config`, `workspace`,
    /// `cache-dir` and `compiler` (paths), `provider`, `placement` and `personality` (words),
    /// `append-only`, `strict` and `isolated` (booleans), and `settings` (by plugin, then by key).
    /// A null is as good as no key. A path stays what it is if the program changes its directory.
    /// The host is [`signal_free`](HostBuilder::signal_free).
    ///
    /// # Errors
    ///
    /// With the code `invalid-option` for any other key or type. Otherwise as [`Self::new`].
    pub fn from_json(options: &str) -> Result<Self> {
        Self::new(setup::builder(options)?)
    }

    /// As [`Self::from_json`], but it returns at once, and the first call reads the files.
    ///
    /// # Errors
    ///
    /// With the code `invalid-option`.
    pub fn unloaded(options: &str) -> Result<Self> {
        Ok(Self(Arc::new(PerProcess::new(setup::builder(options)?))))
    }

    /// Reads the files and compiles the plugins, unless that is done.
    ///
    /// # Errors
    ///
    /// As [`Self::new`]. The next call tries again.
    pub fn load(&self) -> Result<()> {
        self.0.state().map(drop)
    }

    /// As [`Host::apply`](crate::Host::apply), but as a turn of its conversation, which is recorded
    /// at once. A credential among the headers of `options` keeps users' conversations apart.
    ///
    /// # Errors
    ///
    /// As [`Host::apply`](crate::Host::apply).
    pub fn apply(&self, body: impl AsRef<[u8]>, options: &ApplyOptions) -> Result<Applied> {
        let state = self.0.state()?;
        apply(&state, &state.generation(), body.as_ref(), options, |_, _| Ok(()))
    }

    /// As [`Self::apply`], for a thread that must not block, such as an event loop's. `None`, with
    /// nothing recorded, if the call would read files, run a plugin or read a long body.
    pub fn apply_at_once(&self, body: &[u8], options: &ApplyOptions) -> Option<Result<Applied>> {
        let (state, generation) = self.0.ready().filter(|_| body.len() <= LARGE_BODY_BYTES)?;
        let admit = |host: &Host, call: &Call<'_>| {
            host.runs_no_code(&call.request, Some(&call.body)).then_some(()).ok_or(None)
        };
        let outcome = apply(&state, &generation, body, options, admit);
        outcome.map_or_else(|error| error.map(Err), |applied| Some(Ok(applied)))
    }

    /// Renders a request that is written as JSON, in its `format`, or else as `json`.
    ///
    /// # Errors
    ///
    /// As [`Request::from_json`] and [`Host::render_as`](crate::Host::render_as).
    pub fn render(&self, request: &str) -> Result<Output> {
        check_nesting(request.as_bytes())?;
        let mut request = Request::from_json(request)?;
        let generation = self.0.state()?.generation();
        let (host, mut problems) = (generation.host(), generation.problems().to_vec());
        if request.turn.date.is_none() {
            let zone = request.stable.facts.time_zone.as_deref();
            match today(zone.or(host.time_zone(request.stable.agent.as_deref())), true) {
                Ok(date) => request.turn.date = date,
                Err(problem) => problems.push(problem),
            }
        }
        let mut output =
            host.render_as(&request, request.requested_format().unwrap_or(Format::Json))?;
        output.diagnostics.extend(problems);
        Ok(output)
    }

    /// The warnings and errors among `diagnostics` that this has not given before, for a log that
    /// is not to repeat itself on each request.
    pub fn unreported(&self, diagnostics: &[Diagnostic]) -> Vec<Diagnostic> {
        let problems = diagnostics.iter().filter(|it| it.is_problem());
        problems.filter(|it| self.0.is_first_report(it)).cloned().collect()
    }
}

impl PendingTurn {
    /// Call it when the reply's status is 2xx, before the program sees the reply. It runs no plugin
    /// and does no I/O.
    pub fn record(self) {
        let Self { state, position, turn } = self;
        if state.is_of_this_process() {
            at_once(state.conversations.insert(&position, turn, &Answered::default()));
        }
    }
}

fn scope_of(upstream: &str, options: &ApplyOptions, query: &str) -> Scope {
    let headers = options.headers.iter().map(|(name, value)| (name.as_str(), value.as_bytes()));
    scope(upstream, &Vec::from_iter(headers), query, false)
}

fn apply<E: From<Error>>(
    state: &Arc<State>,
    generation: &Generation,
    body: &[u8],
    options: &ApplyOptions,
    admit: impl FnOnce(&Host, &Call<'_>) -> Result<(), E>,
) -> Result<Applied, E> {
    let scope = scope_of(DEFAULT_UPSTREAM, options, "");
    let document = state.index(generation.host(), scope, body)?;
    Applied::of(&document, options.api, || {
        let ((applied, turn), _) =
            edit(state, generation, &document, options.clone(), scope, false, admit)?;
        turn.into_iter().for_each(PendingTurn::record);
        Ok(applied)
    })
}

/// Its body is empty if that goes on as it came.
type Edited = (Applied, Option<PendingTurn>);

/// For a caller that `can_resend`, it also gives [any fallback](Prepared::fallback). `admit` may stop
/// the call before any plugin runs.
fn edit<E: From<Error>>(
    state: &Arc<State>,
    generation: &Generation,
    document: &Document<'_>,
    mut options: ApplyOptions,
    scope: Scope,
    can_resend: bool,
    admit: impl FnOnce(&Host, &Call<'_>) -> Result<(), E>,
) -> Result<(Edited, Option<Edited>), E> {
    options.has_local_date = true;
    let call = Call::read(generation.host(), document, &options)?;
    let (position, host) = at_once(state.conversations.find(generation, call.keys(scope), &call))?;
    admit(&host, &call)?;
    let position = position.map(Arc::new);
    let found = state.conversations.before(position.as_deref());
    let first = host.apply_call(&call, &found)?;
    let again = found.after_refusal(&call, &first).filter(|_| can_resend);
    let second = again.and_then(|it| host.splice_call(&call, &it, first.prompt.clone()).ok());

    let finish = |mut spliced: Spliced| {
        let plugins = found.delivered(&call, &spliced.prompt);
        let mut applied = Applied::new(&call, &options, &mut spliced);
        applied.diagnostics.extend_from_slice(generation.problems());
        let turn = position.clone().filter(|_| call.purpose == Purpose::Turn).map(|position| {
            let sent = PrefixDigests::of_messages(position.keys.history.digests.clone());
            let turn = Turn {
                binding: Some(spliced.binding),
                layout: spliced.appended.map(|it| it.layout),
                ..position.turn(sent, plugins, spliced.stored_overlay, None)
            };
            PendingTurn { state: Arc::clone(state), position, turn }
        });
        (applied, turn)
    };
    Ok((finish(first), second.filter(Spliced::drops_thinking).map(finish)))
}

fn at_once<T>(of_the_store: impl Future<Output = T>) -> T {
    match pin!(of_the_store).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(value) => value,
        Poll::Pending => unreachable!("a store in memory never waits"),
    }
}

impl fmt::Debug for InProcessHost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("InProcessHost").finish_non_exhaustive()
    }
}

impl fmt::Debug for PendingTurn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PendingTurn").finish_non_exhaustive()
    }
}
