//! The thread that polls the files, and builds each generation off the request path.

use std::convert::Infallible;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::time::Duration;

use super::{Compiles, Generation, LiveHost};
use crate::base::diagnostic::{Code, Error, Result};

const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// Files that never stop changing are loaded anyway, after this many polls.
const MAX_POLLS_TO_SETTLE: usize = 4;

/// As much as a main thread has, where the first generation may have been compiled.
pub(super) const STACK_BYTES: usize = 8 << 20;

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
    /// last good version serves until it is ready.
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
        let (mut last, mut polls) = (None, 0);
        while stopped.recv_timeout(POLL_INTERVAL) == Err(RecvTimeoutError::Timeout) {
            let mut loader = self.loader();
            let changes = loader.changes();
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
