//! What a host holds in one process. The child of a `fork` has none of its parent's threads, and
//! may find any of its locks held for good, so it starts again.

use std::collections::HashSet;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use crate::apply::history::Scope;
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::sync::Mutex;
use crate::conversation::Conversations;
use crate::conversation::bodies::SampledBodies;
use crate::conversation::store::{Store, system_clock};
use crate::engine::config::gateway::GatewayConfig;
use crate::engine::host::{Host, HostBuilder};
use crate::engine::live::{Generation, LiveHost, POLL_INTERVAL};
use crate::engine::sandbox::{Failure, OnceVerdict};
use crate::wire::digest::{Digest, text_digest};
use crate::wire::document::Document;

/// Past this many, problems are reported anew.
const MAX_REPORTED: usize = 1000;

pub(super) struct PerProcess {
    builder: HostBuilder,
    first: Slot,
}

/// The slots are a chain, from the process that built the host to the latest child that used it.
struct Slot {
    process: u32,
    state: OnceVerdict<Arc<State>>,
    reported: Mutex<HashSet<Digest>>,
    child: OnceLock<Box<Slot>>,
}

pub(super) struct State {
    process: u32,
    live: LiveHost,
    pub conversations: Conversations,
    bodies: SampledBodies,
    /// When the files were last looked at. The call that is looking holds the lock.
    looked: Mutex<Instant>,
}

impl PerProcess {
    pub fn new(builder: HostBuilder) -> Self {
        Self { builder, first: Slot::new() }
    }

    /// After a failure, the next call tries again.
    pub fn state(&self) -> Result<Arc<State>> {
        let make = || State::new(self.builder.clone()).map(Arc::new).map_err(Failure::Machine);
        Ok(Arc::clone(self.slot().state.get_or_try(make)?))
    }

    /// The state and its generation, unless the files have yet to be read or looked at.
    pub fn ready(&self) -> Option<(Arc<State>, Arc<Generation>)> {
        let state = self.slot().state.get()?;
        let is_due = state.looked.try_lock().is_some_and(|it| it.elapsed() >= POLL_INTERVAL);
        (!is_due).then(|| (Arc::clone(state), state.live.current()))
    }

    pub fn is_first_report(&self, problem: &Diagnostic) -> bool {
        let mut reported = self.slot().reported.lock();
        if reported.len() == MAX_REPORTED {
            reported.clear();
        }
        reported.insert(text_digest(&problem.to_string()))
    }

    fn slot(&self) -> &Slot {
        let (process, mut slot) = (std::process::id(), &self.first);
        // Only the last can be ours, since an ancestor that has ended may have had the same id.
        while slot.child.get().is_some() || slot.process != process {
            slot = slot.child.get_or_init(|| Box::new(Slot::new()));
        }
        slot
    }
}

impl Slot {
    fn new() -> Self {
        Self {
            process: std::process::id(),
            state: OnceVerdict::new(),
            reported: Mutex::default(),
            child: OnceLock::new(),
        }
    }
}

impl Drop for Slot {
    /// To drop an ancestor's state would take its locks.
    fn drop(&mut self) {
        if self.process != std::process::id() {
            std::mem::forget(std::mem::replace(&mut self.state, OnceVerdict::new()));
        }
    }
}

impl State {
    fn new(builder: HostBuilder) -> Result<Self> {
        let live = LiveHost::new(builder)?;
        let config = live.current().host().gateway_config().clone().or(&GatewayConfig::defaults());
        let bounds = Conversations::bounds(
            config.max_conversations.unwrap_or_default(),
            config.conversation_lifetime.unwrap_or_default(),
        );
        let store = Store::in_memory(bounds, system_clock());
        Ok(Self {
            process: std::process::id(),
            live,
            conversations: Conversations::new(store, bounds, config.append_only == Some(true))
                .without_replies(),
            bodies: SampledBodies::new(),
            looked: Mutex::new(Instant::now()),
        })
    }

    /// Indexes a body with the help of the one before it.
    pub fn index<'a>(&self, host: &Host, scope: Scope, body: &'a [u8]) -> Result<Document<'a>> {
        host.check_size(body)?;
        let read = |earlier: Option<&_>| Document::after(body, earlier);
        self.bodies.index(scope.credential, body, read, Document::to_indexed)
    }

    pub fn is_of_this_process(&self) -> bool {
        self.process == std::process::id()
    }

    /// The generation for one request. The call that finds the files changed reloads them, and
    /// other calls go on meanwhile. So a host that is not in use does no work and holds no lock.
    pub fn generation(&self) -> Arc<Generation> {
        if let Some(mut looked) = self.looked.try_lock()
            && looked.elapsed() >= POLL_INTERVAL
        {
            self.live.reload_when_settled();
            *looked = Instant::now();
        }
        self.live.current()
    }
}
