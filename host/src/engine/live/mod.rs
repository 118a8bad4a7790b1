//! A host that follows its files, and keeps its last good version when they are broken.

mod fallback;
mod jobs;
mod lease;
mod leased_hosts;
mod loader;
mod retained;
mod vetting;
mod watch;

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock};

use crate::base::diagnostic::{Code, Diagnostic, Error, Result};
use crate::base::keyword::keywords;
use crate::engine::host::{Host, HostBuilder};
pub use lease::Lease;
use leased_hosts::LeasedHosts;
use loader::Loader;
use vetting::Compiles;
pub use watch::Watcher;

keywords! {
    /// How much of the files a load took up.
    pub enum ReloadOutcome {
        /// All of them.
        Applied = "applied",
        /// All but some plugin files, which were held back, or a table that needs a restart.
        Partial = "partial",
        /// None, so the host before it goes on.
        Failed = "failed",
    }
}

/// A [`Host`] that is replaced as its files change. Clones share one.
///
/// A plugin goes live only when it has compiled and passed its cases. If a plugin's new file
/// fails, its last good version goes on. If the configuration is broken, the whole last host does.
///
/// ```no_run
/// # use prompt_host::{Host, LiveHost, Request};
/// # fn main() -> prompt_host::Result<()> {
/// let live = LiveHost::new(Host::builder().config("host.toml"))?;
/// let _watcher = live.watch(|next| next.problems().iter().for_each(|it| eprintln!("{it}")))?;
/// let prompt = live.current().host().render(&Request::new("gpt-5.4"))?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct LiveHost {
    current: Arc<RwLock<Arc<Generation>>>,
    /// Held for the whole of a reload, so that they run one at a time.
    loader: Arc<Mutex<Loader>>,
}

/// One whole reading of the configuration, the lock, the plugins and the workspaces.
pub struct Generation {
    /// One for each variant, the default first.
    hosts: Arc<[LeasedHosts]>,
    number: u64,
    outcome: ReloadOutcome,
    problems: Vec<Diagnostic>,
}

impl LiveHost {
    /// Reads the files, compiles every plugin in use, and runs its cases.
    ///
    /// # Errors
    ///
    /// As [`HostBuilder::build`]. Also if the configuration is not a regular file, the machine
    /// cannot run the sandbox, or the host is strict and has a load problem.
    pub fn new(builder: HostBuilder) -> Result<Self> {
        let mut loader = Loader::new(builder)?;
        let (host, problems) = loader.load(None, Compiles::Awaited)?;
        let first = Generation::new(&host, None, problems);
        Ok(Self {
            current: Arc::new(RwLock::new(Arc::new(first))),
            loader: Arc::new(Mutex::new(loader)),
        })
    }

    /// The generation that is served. Ask once for each request, and it sees one whole set-up.
    pub fn current(&self) -> Arc<Generation> {
        Arc::clone(&self.current.read().unwrap_or_else(PoisonError::into_inner))
    }

    /// Reads the files again, and gives the generation that is then served. Renders go on meanwhile.
    pub fn reload(&self) -> Arc<Generation> {
        self.reload_with(&mut self.loader(), Compiles::Awaited, |_| ())
    }

    /// As [`Self::reload`], if a file that the last load read, or looked for, has changed.
    pub fn reload_if_changed(&self) -> Option<Arc<Generation>> {
        let mut loader = self.loader();
        loader.changes().map(|_| self.reload_with(&mut loader, Compiles::Awaited, |_| ()))
    }

    /// A lease on the plugins that are in use now.
    pub fn lease(&self) -> Lease {
        self.current().lease()
    }

    /// The same for a variant under `[variants]`.
    ///
    /// # Errors
    ///
    /// If there is no such variant.
    pub fn lease_in(&self, variant: &str) -> Result<Lease> {
        self.current().lease_in(variant)
    }

    /// A host that renders the leased plugins under the current configuration and limits, and the
    /// lease as it now stands. Keep that in place of `lease`. A lease on a variant that is gone
    /// gives way to a new one on the default.
    pub fn host_for(&self, lease: &Lease) -> (Arc<Host>, Lease) {
        self.current().host_for(lease)
    }

    /// Whether this file of a plugin has been in use since the process began.
    pub(crate) fn has_served(&self, name: &str, sha256: &str) -> bool {
        self.current().hosts.iter().any(|hosts| hosts.retained.has_served(name, sha256))
    }

    fn loader(&self) -> MutexGuard<'_, Loader> {
        self.loader.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn reload_with(
        &self,
        loader: &mut Loader,
        compiles: Compiles,
        before_serving: impl FnOnce(&Generation),
    ) -> Arc<Generation> {
        // Also keeps the old host from being freed under the lock.
        let last = self.current();
        let next = Arc::new(match loader.load(Some(last.host()), compiles) {
            Ok((host, problems)) => Generation::new(&host, Some(&last), problems),
            Err(error) => last.after_failure(error),
        });
        before_serving(&next);
        *self.current.write().unwrap_or_else(PoisonError::into_inner) = Arc::clone(&next);
        next
    }
}

impl Generation {
    fn new(host: &Host, last: Option<&Self>, problems: Vec<Diagnostic>) -> Self {
        let compiling = problems.iter().filter(|found| found.code == Code::PLUGIN_COMPILING);
        let compiling: Vec<&str> = compiling.filter_map(|found| found.plugin.as_deref()).collect();
        let hosts = host.in_each_variant().map(|host| {
            let previous = last.and_then(|last| last.of_variant(host.variant()));
            LeasedHosts::new(host, previous, &compiling)
        });
        let number = last.map_or(1, |last| last.number + 1);
        let outcome =
            if problems.is_empty() { ReloadOutcome::Applied } else { ReloadOutcome::Partial };
        Self { hosts: hosts.collect(), number, outcome, problems }
    }

    fn of_variant(&self, name: &str) -> Option<&LeasedHosts> {
        self.hosts.iter().find(|hosts| hosts.current_host().variant() == name)
    }

    fn after_failure(&self, error: Error) -> Self {
        let (hosts, number) = (Arc::clone(&self.hosts), self.number);
        let message = format!("the reload failed, so generation {number} keeps serving");
        let mut problems = error.causes().to_vec();
        problems.extend([error.into(), Diagnostic::warning(Code::LAST_GOOD_KEPT, message)]);
        Self { hosts, number, outcome: ReloadOutcome::Failed, problems }
    }

    pub(crate) fn lease(&self) -> Lease {
        self.hosts[0].current_lease().clone()
    }

    pub(crate) fn lease_in(&self, variant: &str) -> Result<Lease> {
        let hosts = self.of_variant(self.host().config().variant_named(variant)?);
        Ok(hosts.unwrap_or(&self.hosts[0]).current_lease().clone())
    }

    pub(crate) fn host_for(&self, lease: &Lease) -> (Arc<Host>, Lease) {
        match self.of_variant(lease.variant()) {
            Some(hosts) => hosts.host_for(lease),
            None => self.hosts[0].host_for(self.hosts[0].current_lease()),
        }
    }

    /// The host, with the current version of each plugin.
    pub fn host(&self) -> &Arc<Host> {
        self.hosts[0].current_host()
    }

    /// From 1. It goes up by one with each reload that does not fail.
    pub fn number(&self) -> u64 {
        self.number
    }

    /// How the last load went.
    pub fn outcome(&self) -> ReloadOutcome {
        self.outcome
    }

    /// What the last load could not take up, and what serves in its place. A broken plugin with
    /// no last good version is in [`Host::load_diagnostics`] instead.
    pub fn problems(&self) -> &[Diagnostic] {
        &self.problems
    }
}

impl fmt::Debug for LiveHost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("LiveHost").field(&self.current()).finish()
    }
}

impl fmt::Debug for Generation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut debug = f.debug_struct("Generation");
        debug.field("number", &self.number).field("host", self.host()).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::sandbox::fail_next_start;

    #[test]
    fn a_reload_that_meets_a_fault_of_the_machine_is_tried_again_with_no_change() {
        let dir = tempfile::tempdir().unwrap();
        let config = dir.path().join("host.toml");
        let configure = |enabled: bool| {
            let text = format!("cache-dir = \"cache\"\nplugins.personality.enabled = {enabled}");
            std::fs::write(&config, text).unwrap();
        };
        configure(false);
        let builder = Host::builder().config(&config).plugin_dir(dir.path());
        let others = ["mimo-overlay", "openai-gpt5-overlay"].into_iter();
        let live = LiveHost::new(others.fold(builder, HostBuilder::disable)).unwrap();

        configure(true);
        fail_next_start();
        let failed = live.reload_if_changed().unwrap();
        assert_eq!((failed.number(), failed.problems()[0].code), (1, Code::HOST_FAULT));
        let next = live.reload_if_changed().unwrap();
        assert_eq!((next.number(), next.outcome()), (2, ReloadOutcome::Applied));
        assert_eq!(live.lease().plugins().count(), 1);
        assert!(live.reload_if_changed().is_none());
    }
}
