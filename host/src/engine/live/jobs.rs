//! Compiles plugins and runs their cases on threads of their own, so that no reload has to wait.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crate::base::diagnostic::{Code, Diagnostic, Error, Result};
use crate::engine::plugin::{Plugin, PluginId, check_cases};
use crate::engine::sandbox::{Sandbox, Verdict, verdict};

/// As much as a main thread has, where the first generation may have been compiled.
pub(super) const STACK_BYTES: usize = 8 << 20;

/// The pause before another try doubles with each fault of the machine, up to this.
const MAX_PAUSE: Duration = Duration::from_secs(64);

/// A plugin that is compiled, and how its cases went.
pub(super) type Vetted = (Arc<Plugin>, Verdict<()>);

#[derive(Default)]
pub(super) struct Jobs {
    running: HashMap<PluginId, Job>,
    setbacks: HashMap<PluginId, Setback>,
    /// Those that the load under way has asked for.
    wanted: HashSet<PluginId>,
}

struct Job {
    plugin: Abandoning,
    thread: JoinHandle<Result<Verdict<()>>>,
    started: Instant,
}

/// The machine's latest fault in a plugin's job.
struct Setback {
    report: Diagnostic,
    pause: Duration,
    retry_at: Instant,
}

/// Stops the plugin's compile, if there still is one, when it is dropped.
struct Abandoning(Arc<Plugin>);

impl Jobs {
    /// `None` while it is not ready, unless it `waits`. An error is the machine's.
    pub fn vet(
        &mut self,
        plugin: &Arc<Plugin>,
        sandbox: &Arc<Sandbox>,
        waits: bool,
    ) -> Result<Option<Vetted>> {
        let (own, sandbox) = (Arc::clone(plugin), Arc::clone(sandbox));
        let check = move || verdict(check_cases(&own, &sandbox));
        self.wanted.insert(plugin.id());
        let is_paused = |setback: &Setback| !waits && Instant::now() < setback.retry_at;
        let job = match self.running.remove(&plugin.id()) {
            Some(job) if waits || job.thread.is_finished() => {
                return match job
                    .thread
                    .join()
                    .unwrap_or_else(|_| Err(fault("stopped unexpectedly")))
                {
                    Ok(outcome) => {
                        self.setbacks.remove(&plugin.id());
                        Ok(Some((Arc::clone(&job.plugin.0), outcome)))
                    }
                    Err(error) if waits => Err(error),
                    Err(error) => self.set_back(plugin, error).map(|()| None),
                };
            }
            Some(job) => job,
            None if self.setbacks.get(&plugin.id()).is_some_and(is_paused) => return Ok(None),
            None if waits || plugin.outline().is_none() => {
                self.setbacks.remove(&plugin.id());
                return Ok(Some((Arc::clone(plugin), check()?)));
            }
            None => {
                let thread = std::thread::Builder::new().name("vet".into()).stack_size(STACK_BYTES);
                let thread =
                    thread.spawn(check).map_err(|it| fault(&format!("could not start: {it}")))?;
                let plugin = Abandoning(Arc::clone(plugin));
                Job { plugin, thread, started: Instant::now() }
            }
        };
        self.running.insert(plugin.id(), job);
        Ok(None)
    }

    /// A first fault fails the load, so that files which changed together still go live together.
    /// One that comes again must not hold up the other files.
    fn set_back(&mut self, plugin: &Plugin, error: Error) -> Result<()> {
        let (name, error) = (plugin.name(), error.at(plugin.name()));
        let earlier = self.setbacks.get(&plugin.id()).map(|setback| setback.pause);
        let pause = earlier
            .map_or(Duration::ZERO, |pause| (2 * pause).clamp(Duration::from_secs(1), MAX_PAUSE));
        let (report, retry_at) =
            (Diagnostic::from(error.clone()).about(name), Instant::now() + pause);
        self.setbacks.insert(plugin.id(), Setback { report, pause, retry_at });
        earlier.map(drop).ok_or(error)
    }

    /// Why plugins that the load under way has asked for are not ready.
    pub fn setbacks(&self) -> impl Iterator<Item = Diagnostic> {
        let wanted = self.setbacks.iter().filter(|(id, _)| self.wanted.contains(id));
        wanted.filter(|(_, it)| !it.pause.is_zero()).map(|(_, it)| it.report.clone())
    }

    /// Stops those that nobody has asked for since the last call. A load that the machine `cut_short`
    /// has not asked for all that it wants.
    pub fn stop_unwanted(&mut self, cut_short: bool) {
        let wanted = std::mem::take(&mut self.wanted);
        if !cut_short {
            self.running.retain(|id, _| wanted.contains(id));
            self.setbacks.retain(|id, _| wanted.contains(id));
        }
    }

    /// Whether another load would find a job finished, or start one again.
    pub fn needs_a_load(&self) -> bool {
        let mut paused = self.setbacks.iter().filter(|(id, _)| !self.running.contains_key(id));
        self.running.values().any(|job| job.thread.is_finished())
            || paused.any(|(_, setback)| setback.retry_at <= Instant::now())
    }

    /// Whether one is running that began less than `age` ago.
    pub fn has_one_younger_than(&self, age: Duration) -> bool {
        self.running.values().any(|job| !job.thread.is_finished() && job.started.elapsed() < age)
    }
}

impl Drop for Abandoning {
    fn drop(&mut self) {
        self.0.abandon_compile();
    }
}

fn fault(what: &str) -> Error {
    Error::new(Code::HOST_FAULT, format!("the thread that checks a plugin {what}"))
}
