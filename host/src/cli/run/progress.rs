//! What `host run` shows while it works.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use crate::base::sync::Mutex;
use crate::base::text::printable;
use crate::cli::output::{BAD, GOOD, note};
use crate::runner::folder::status_line;
use crate::runner::report::AttemptReport;
use crate::runner::run::Observer;

const REDRAW_INTERVAL: Duration = Duration::from_millis(200);
/// More would scroll a small terminal, where they could not be drawn over.
const MAX_LIVE_LINES: usize = 16;

/// A line on stderr for each attempt that ends. A terminal also shows those that are running.
pub(super) struct Progress {
    is_live: bool,
    screen: Mutex<Screen>,
}

#[derive(Default)]
struct Screen {
    running: BTreeMap<String, (AttemptReport, Instant)>,
    lines_drawn: usize,
}

impl Progress {
    pub fn during<T>(work: impl FnOnce(&Self) -> T) -> T {
        let is_dumb = std::env::var_os("TERM").is_some_and(|term| term == "dumb");
        let is_live = io::stderr().is_terminal() && !is_dumb;
        let progress = &Self { is_live, screen: Mutex::default() };
        std::thread::scope(|scope| {
            // Dropping the sender ends the thread.
            let (_stop, stopped) = mpsc::channel::<()>();
            let redraw = move || {
                while stopped.recv_timeout(REDRAW_INTERVAL) == Err(mpsc::RecvTimeoutError::Timeout)
                {
                    progress.redraw(|_| ());
                }
            };
            std::thread::Builder::new().spawn_scoped(scope, redraw).ok();
            work(progress)
        })
    }

    /// `change` may print, since the live lines are off the screen while it runs.
    fn redraw(&self, change: impl FnOnce(&mut Screen)) {
        let mut screen = self.screen.lock();
        if screen.lines_drawn > 0 {
            write!(io::stderr(), "\r\x1b[{}A\x1b[J", screen.lines_drawn).ok();
        }
        change(&mut screen);
        if !self.is_live {
            return;
        }
        let lines =
            screen.running.iter().take(MAX_LIVE_LINES).map(|(stage, (attempt, started))| {
                let status = status_line(Path::new(&attempt.folder)).unwrap_or_default();
                // Wrapping is off, so that a long line stays one line.
                let (label, seconds) = (label(stage, attempt), started.elapsed().as_secs());
                format!("\x1b[?7l{label}  {seconds} s  {status}\x1b[?7h\n")
            });
        let lines: Vec<String> = lines.collect();
        io::stderr().write_all(lines.concat().as_bytes()).ok();
        screen.lines_drawn = lines.len();
    }
}

impl Observer for Progress {
    fn started(&self, stage: &str, attempt: AttemptReport) {
        self.redraw(|screen| {
            screen.running.insert(stage.into(), (attempt, Instant::now()));
        });
    }

    fn ended(&self, stage: &str, attempt: AttemptReport) {
        let outcome = match &attempt.failure {
            None => format!("{GOOD}passed{GOOD:#}"),
            Some(failure) => {
                let reason = printable(&failure.message.replace('\n', " "), 300);
                format!("{BAD}failed{BAD:#}: {reason} (see {})", attempt.folder)
            }
        };
        self.redraw(|screen| {
            screen.running.remove(stage);
            note(&format!("{}  {:.1} s  {outcome}", label(stage, &attempt), attempt.seconds));
        });
    }
}

fn label(stage: &str, attempt: &AttemptReport) -> String {
    let phase = attempt.phase.map(|phase| format!("  {phase}")).unwrap_or_default();
    format!("{stage}{phase}  attempt {}", attempt.number)
}
