//! A host that follows its files, and keeps its last good version when they are broken.
//!
//! This file swaps generations and polls for changes. `loader` reads the files, `plan` decides which
//! of them serve, `jobs` compiles them, and `lease` keeps earlier versions for conversations.

mod jobs;
mod lease;
mod loader;
mod plan;

use std::convert::Infallible;
use std::fmt;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::sync::{Arc, PoisonError, RwLock};
use std::time::{Duration, Instant};

use crate::base::diagnostic::{Code, Diagnostic, Error, Result};
use crate::base::keyword::keywords;
use crate::base::sync::Mutex;
use crate::engine::host::{Host, HostBuilder};
#[cfg(unix)]
use crate::engine::sandbox::thread_time;
use jobs::{Check, Compiles, STACK_BYTES};
pub use lease::Lease;
use lease::VariantHosts;
use loader::Loader;

pub(crate) const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// The pause after a poll is at least this many times its processor time, which is 1% of a core.
const PAUSE_PER_COST: u32 = 100;
const MAX_PAUSE: Duration = Duration::from_secs(10);

/// Files that never stop changing are loaded anyway, after this many polls.
const MAX_POLLS_TO_SETTLE: usize = 4;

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
    /// The lock is held for the whole of a reload, so that reloads run one at a time.
    loader: Arc<Mutex<Loader>>,
}

/// One whole reading of the configuration, the lock, the plugins and the workspaces.
pub struct Generation {
    /// The hosts of each variant, with the default variant first.
    hosts: Arc<[VariantHosts]>,
    number: u64,
    outcome: ReloadOutcome,
    problems: Vec<Diagnostic>,
}

impl LiveHost {
    /// For [`Self::new`], which is in `apply`, since only that layer can run a whole-request case.
    pub(crate) fn checked_by(check: Check, builder: HostBuilder) -> Result<Self> {
        let mut loader = Loader::new(builder, check)?;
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
        self.reload_with(&mut self.loader.lock(), Compiles::Awaited, |_| ())
    }

    /// As [`Self::reload`], if a file that the last load read, or looked for, has changed.
    pub fn reload_if_changed(&self) -> Option<Arc<Generation>> {
        let mut loader = self.loader.lock();
        loader.changes().map(|_| self.reload_with(&mut loader, Compiles::Awaited, |_| ()))
    }

    /// As [`Self::reload_if_changed`], but first waits for the files to hold still.
    pub(crate) fn reload_when_settled(&self) -> Option<Arc<Generation>> {
        let mut loader = self.loader.lock();
        let mut last = loader.changes()?;
        for _ in 1..MAX_POLLS_TO_SETTLE {
            std::thread::sleep(POLL_INTERVAL);
            if std::mem::replace(&mut last, loader.changes()?) == last {
                break;
            }
        }
        Some(self.reload_after_poll(&mut loader, Compiles::Awaited, |_| ()))
    }

    /// Starts a thread that looks at the files five times a second, and reloads when they have
    /// changed and then held still. A plugin that is slow to compile holds up no other change: its
    /// last good version serves until it is ready. With thousands of files it looks less often, so as
    /// to use about 1% of a core.
    ///
    /// `on_reload` is given each of its generations just before that is served. It must not reload.
    ///
    /// # Errors
    ///
    /// If the thread cannot be started.
    pub fn watch(&self, on_reload: impl FnMut(&Generation) + Send + 'static) -> Result<Watcher> {
        let (live, (stop, stopped)) = (self.clone(), channel());
        let thread = std::thread::Builder::new().name("reload".into()).stack_size(STACK_BYTES);
        let thread =
            thread.spawn(move || live.poll_until(&stopped, on_reload)).map_err(|error| {
                Error::new(Code::HOST_FAULT, format!("the reload thread could not start: {error}"))
            })?;
        Ok(Watcher { _stop: stop, thread })
    }

    /// A lease on the plugins that are in use now.
    pub fn lease(&self) -> Lease {
        self.current().lease()
    }

    /// A lease on the plugins of a variant under `[variants]`.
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

    fn poll_until(&self, stopped: &Receiver<Infallible>, mut on_reload: impl FnMut(&Generation)) {
        let (mut last, mut polls, mut pace) = (None, 0, Pace::default());
        while stopped.recv_timeout(POLL_INTERVAL) == Err(RecvTimeoutError::Timeout) {
            let mut loader = self.loader.lock();
            if polls == 0 && !pace.is_due() && !loader.has_compile_to_take_up() {
                continue;
            }
            let changes = pace.poll(|| loader.changes());
            polls = if changes.is_some() { polls + 1 } else { 0 };
            if polls > 0 && (changes == last || polls == MAX_POLLS_TO_SETTLE) {
                self.reload_after_poll(&mut loader, Compiles::InBackground, &mut on_reload);
                (last, polls) = (None, 0);
            } else {
                last = changes;
            }
        }
    }

    /// A poll may come in the middle of a write. Whoever asks for a reload has finished writing.
    fn reload_after_poll(
        &self,
        loader: &mut Loader,
        compiles: Compiles,
        before_serving: impl FnOnce(&Generation),
    ) -> Arc<Generation> {
        loader.refuses_unfinished = true;
        let next = self.reload_with(loader, compiles, before_serving);
        loader.refuses_unfinished = false;
        next
    }

    fn reload_with(
        &self,
        loader: &mut Loader,
        compiles: Compiles,
        before_serving: impl FnOnce(&Generation),
    ) -> Arc<Generation> {
        // Holding the last generation also keeps it from being freed under the write lock.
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
            VariantHosts::new(host, previous, &compiling)
        });
        let number = last.map_or(1, |last| last.number + 1);
        let outcome =
            if problems.is_empty() { ReloadOutcome::Applied } else { ReloadOutcome::Partial };
        Self { hosts: hosts.collect(), number, outcome, problems }
    }

    fn of_variant(&self, name: &str) -> Option<&VariantHosts> {
        self.hosts.iter().find(|hosts| hosts.host.variant() == name)
    }

    fn after_failure(&self, error: Error) -> Self {
        let (hosts, number) = (Arc::clone(&self.hosts), self.number);
        let message = format!("the reload failed, so generation {number} keeps serving");
        let mut problems = error.causes().to_vec();
        problems.extend([error.into(), Diagnostic::warning(Code::LAST_GOOD_KEPT, message)]);
        Self { hosts, number, outcome: ReloadOutcome::Failed, problems }
    }

    pub(crate) fn lease(&self) -> Lease {
        self.hosts[0].lease.clone()
    }

    pub(crate) fn lease_in(&self, variant: &str) -> Result<Lease> {
        let hosts = self.of_variant(self.host().config().variant_named(variant)?);
        Ok(hosts.unwrap_or(&self.hosts[0]).lease.clone())
    }

    pub(crate) fn host_for(&self, lease: &Lease) -> (Arc<Host>, Lease) {
        match self.of_variant(lease.variant()) {
            Some(hosts) => hosts.host_for(lease),
            None => self.hosts[0].host_for(&self.hosts[0].lease),
        }
    }

    /// The host, with the current version of each plugin.
    pub fn host(&self) -> &Arc<Host> {
        &self.hosts[0].host
    }

    /// The generation's number, which starts at 1 and goes up with each reload that does not fail.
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

/// The thread of [`LiveHost::watch`]. It ends when this is dropped, after any reload under way.
#[derive(Debug)]
#[must_use = "the files are watched only until this is dropped"]
pub struct Watcher {
    _stop: Sender<Infallible>,
    thread: std::thread::JoinHandle<()>,
}

impl Watcher {
    /// `false` if the thread has died, as by a panic in `on_reload`. No change is taken up then.
    pub fn is_running(&self) -> bool {
        !self.thread.is_finished()
    }
}

/// How often files that are at rest are looked at.
#[derive(Default)]
struct Pace {
    next: Option<Instant>,
    last_cost: Duration,
}

impl Pace {
    fn is_due(&self) -> bool {
        self.next.is_none_or(|next| Instant::now() >= next)
    }

    fn poll<T>(&mut self, look: impl FnOnce() -> T) -> T {
        let before = thread_time();
        let seen = look();
        let pause = self.pause_after(thread_time().saturating_sub(before));
        self.next = Some(Instant::now() + pause);
        seen
    }

    /// The cheaper of the last two polls counts, so that one slow poll delays nothing.
    fn pause_after(&mut self, cost: Duration) -> Duration {
        let usual = cost.min(std::mem::replace(&mut self.last_cost, cost));
        usual.saturating_mul(PAUSE_PER_COST).min(MAX_PAUSE)
    }
}

/// With no clock for a thread, all the time that passes counts.
#[cfg(not(unix))]
fn thread_time() -> Duration {
    static START: std::sync::LazyLock<Instant> = std::sync::LazyLock::new(Instant::now);
    START.elapsed()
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

    #[test]
    #[cfg(target_os = "linux")]
    fn a_file_that_is_open_is_refused_by_a_poll_and_taken_by_a_reload_that_is_asked_for() {
        let dir = tempfile::tempdir().unwrap();
        let live = LiveHost::new(Host::builder().plugin_dir(dir.path()).disable("*")).unwrap();
        let mut file = std::fs::File::create(dir.path().join("acme.md")).unwrap();
        std::io::Write::write_all(&mut file, b"+++\n+++\nHi.").unwrap();
        let is_read = |generation: Arc<Generation>| {
            let entries = &generation.host().plugin_set().entries;
            entries.iter().any(|it| it.file.name == "acme" && it.plugin().is_some())
        };
        assert!(!is_read(live.reload_when_settled().unwrap()));
        assert!(is_read(live.reload()));
    }

    #[test]
    fn the_pause_grows_only_with_a_lasting_cost_and_has_a_bound() {
        let mut pace = Pace::default();
        let costs = [1, 1, 80, 1, 15, 15, 900, 900].map(Duration::from_millis);
        let pauses = costs.map(|cost| pace.pause_after(cost).as_millis());
        assert_eq!(pauses, [0, 100, 100, 100, 100, 1500, 1500, 10_000]);
    }
}
