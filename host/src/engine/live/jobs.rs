//! Compiles plugins and runs their cases on threads of their own, so that no reload has to wait.

use std::collections::HashMap;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crate::base::diagnostic::{Code, Error, Result};
use crate::engine::plugin::{Plugin, PluginId, check_cases};
use crate::engine::sandbox::{Sandbox, Verdict, verdict};

/// As much as a main thread has, where the first generation may have been compiled.
pub(super) const STACK_BYTES: usize = 8 << 20;

/// A plugin that is compiled, and how its cases went.
pub(super) type Vetted = (Arc<Plugin>, Verdict<()>);

#[derive(Default)]
pub(super) struct Jobs(HashMap<PluginId, Job>);

struct Job {
    plugin: Abandoning,
    thread: JoinHandle<Result<Verdict<()>>>,
    started: Instant,
    /// Whether the load under way has asked for it.
    is_wanted: bool,
}

/// Stops the plugin's compile, if there still is one, when it is dropped.
struct Abandoning(Arc<Plugin>);

impl Jobs {
    /// `None` while its job runs, unless it `waits`. An error is the machine's.
    pub fn vet(
        &mut self,
        plugin: &Arc<Plugin>,
        sandbox: &Arc<Sandbox>,
        waits: bool,
    ) -> Result<Option<Vetted>> {
        let (own, sandbox) = (Arc::clone(plugin), Arc::clone(sandbox));
        let check = move || verdict(check_cases(&own, &sandbox));
        let job = match self.0.remove(&plugin.id()) {
            Some(job) if waits || job.thread.is_finished() => {
                let outcome = job.thread.join().map_err(|_| fault("was cut short"))??;
                return Ok(Some((Arc::clone(&job.plugin.0), outcome)));
            }
            Some(job) => Job { is_wanted: true, ..job },
            None if waits || plugin.outline().is_none() => {
                return Ok(Some((Arc::clone(plugin), check()?)));
            }
            None => {
                let thread = std::thread::Builder::new().name("vet".into()).stack_size(STACK_BYTES);
                let thread =
                    thread.spawn(check).map_err(|it| fault(&format!("could not start: {it}")))?;
                let plugin = Abandoning(Arc::clone(plugin));
                Job { plugin, thread, started: Instant::now(), is_wanted: true }
            }
        };
        self.0.insert(plugin.id(), job);
        Ok(None)
    }

    /// Stops those that nobody has asked for since the last call.
    pub fn stop_unwanted(&mut self) {
        self.0.retain(|_, job| std::mem::take(&mut job.is_wanted));
    }

    pub fn has_finished_one(&self) -> bool {
        self.0.values().any(|job| job.thread.is_finished())
    }

    /// Whether one is running that began less than `age` ago.
    pub fn has_one_younger_than(&self, age: Duration) -> bool {
        self.0.values().any(|job| !job.thread.is_finished() && job.started.elapsed() < age)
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
