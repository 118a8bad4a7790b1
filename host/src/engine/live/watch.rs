//! The thread that polls the files, and builds each generation off the request path.

use std::convert::Infallible;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::time::{Duration, Instant};

use super::jobs::STACK_BYTES;
use super::{Compiles, Generation, LiveHost};
use crate::base::diagnostic::{Code, Error, Result};
#[cfg(unix)]
use crate::engine::sandbox::thread_time;

const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// The pause after a poll is at least this many times its processor time, which is 1% of a core.
const PAUSE_PER_COST: u32 = 100;
const MAX_PAUSE: Duration = Duration::from_secs(10);

/// Files that never stop changing are loaded anyway, after this many polls.
const MAX_POLLS_TO_SETTLE: usize = 4;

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

impl LiveHost {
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

    fn poll_until(&self, stopped: &Receiver<Infallible>, mut on_reload: impl FnMut(&Generation)) {
        let (mut last, mut polls, mut pace) = (None, 0, Pace::new());
        while stopped.recv_timeout(POLL_INTERVAL) == Err(RecvTimeoutError::Timeout) {
            let mut loader = self.loader();
            if polls == 0 && !pace.is_due() && !loader.has_compile_to_take_up() {
                continue;
            }
            let changes = pace.poll(|| loader.changes());
            polls = if changes.is_some() { polls + 1 } else { 0 };
            if polls > 0 && (changes == last || polls == MAX_POLLS_TO_SETTLE) {
                self.reload_with(&mut loader, Compiles::InBackground, &mut on_reload);
                (last, polls) = (None, 0);
            } else {
                last = changes;
            }
        }
    }
}

/// How often files that are at rest are looked at.
struct Pace {
    next: Instant,
    last_cost: Duration,
}

impl Pace {
    fn new() -> Self {
        Self { next: Instant::now(), last_cost: Duration::ZERO }
    }

    fn is_due(&self) -> bool {
        Instant::now() >= self.next
    }

    fn poll<T>(&mut self, look: impl FnOnce() -> T) -> T {
        let before = thread_time();
        let seen = look();
        let pause = self.pause_after(thread_time().saturating_sub(before));
        self.next = Instant::now() + pause;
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pause_grows_only_with_a_lasting_cost_and_has_a_bound() {
        let mut pace = Pace::new();
        let costs = [1, 1, 80, 1, 15, 15, 900, 900].map(Duration::from_millis);
        let pauses = costs.map(|cost| pace.pause_after(cost).as_millis());
        assert_eq!(pauses, [0, 100, 100, 100, 100, 1500, 1500, 10_000]);
    }
}
