//! `host run`.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::{Mutex, PoisonError, mpsc};
use std::time::{Duration, Instant};

use anyhow::Result;
use serde::Serialize;
use serde_json::json;

use crate::base::text::printable;
use crate::cli::args::{HostArgs, ReportFormat};
use crate::cli::output::{BAD, GOOD, exit_code, note, print, report};
use crate::runner::folder::status_line;
use crate::runner::job::{Job, Preview};
use crate::runner::plan::{Pattern, Plan};
use crate::runner::report::AttemptReport;
use crate::runner::run::{Observer, Options, run};

const SANDWICH_PLUGIN: &str = "reasoning-sandwich";
const REDRAW_INTERVAL: Duration = Duration::from_millis(200);
/// More would scroll a small terminal, where they could not be drawn over.
const MAX_LIVE_LINES: usize = 16;

/// Run a job in stages, each a fresh run of your agent in its own directory
#[derive(clap::Args)]
#[command(after_help = "Examples:
  host run plan.toml --dry-run
  host run plan.toml > result.md
  host run plan.toml --resume --format json")]
pub(crate) struct Args {
    /// The plan, in TOML
    #[arg(required_unless_present = "schema")]
    plan: Option<PathBuf>,
    /// The directory for the run's state and results [default: runs, beside the plan]
    #[arg(long)]
    dir: Option<PathBuf>,
    /// Continue the run in that directory, skipping the stages that have passed
    #[arg(long)]
    resume: bool,
    /// Keep the directories of attempts that passed
    #[arg(long)]
    keep: bool,
    /// Print each brief and command, and run nothing
    #[arg(long)]
    dry_run: bool,
    /// The result as text, or the whole run as data
    #[arg(long, value_enum, default_value = "text")]
    format: ReportFormat,
    /// Print the JSON Schema of a plan
    #[arg(long, conflicts_with = "plan")]
    schema: bool,
    #[command(flatten)]
    setup: HostArgs,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let Some(file) = &self.plan else {
            return print_json(&schemars::schema_for!(Plan)).map(|()| ExitCode::SUCCESS);
        };
        let plan = Plan::read(file)?;
        let mut builder = self.setup.builder()?;
        let is_disabled = self.setup.disable.iter().any(|name| name == SANDWICH_PLUGIN);
        if plan.pattern == Pattern::Sandwich && !is_disabled {
            builder = builder.enable(SANDWICH_PLUGIN);
        }
        let job = Job::prepare(plan, file, self.dir.as_deref(), &builder.build()?)?;
        report(&job.diagnostics);
        if self.dry_run {
            match self.format {
                ReportFormat::Text => {
                    print(&Vec::from_iter(job.preview().iter().map(show)).join("\n"))
                }
                ReportFormat::Json => {
                    print_json(&json!({"steps": job.preview(), "diagnostics": job.diagnostics}))
                }
            }?;
            return Ok(ExitCode::SUCCESS);
        }
        let options = Options { resume: self.resume, keep: self.keep };
        let mut outcome = Progress::during(|progress| run(&job, options, progress))?;
        report(&outcome.diagnostics);
        outcome.diagnostics.splice(..0, job.diagnostics);
        match self.format {
            ReportFormat::Text => print(&outcome.result)?,
            ReportFormat::Json => print_json(&outcome)?,
        }
        Ok(exit_code(outcome.passed))
    }
}

fn print_json(value: &impl Serialize) -> Result<()> {
    print(&(serde_json::to_string_pretty(value)? + "\n"))
}

fn show(Preview { stage, phase, command, brief }: &Preview) -> String {
    let phase = phase.map(|phase| format!(", {phase}")).unwrap_or_default();
    format!("## {stage}{phase}\n\nCommand: {}\n\n{brief}", json!(command))
}

/// A line on stderr for each attempt that ends. A terminal also shows those that are running.
struct Progress {
    is_live: bool,
    screen: Mutex<Screen>,
}

#[derive(Default)]
struct Screen {
    running: BTreeMap<String, (AttemptReport, Instant)>,
    lines_drawn: usize,
}

impl Progress {
    fn during<T>(work: impl FnOnce(&Self) -> T) -> T {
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
        let mut screen = self.screen.lock().unwrap_or_else(PoisonError::into_inner);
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
