//! `host check`.

use std::io::Write;
use std::path::Path;
use std::process::{Command, ExitCode, Stdio};

use anyhow::{Context, Result, ensure};

use crate::base::files::read_text;
use crate::base::text::counted;
use crate::cli::args::{HostArgs, ReportFormat, RequestArgs};
use crate::cli::output::{BAD, GOOD, exit_code, print, report};
use crate::cli::table::{Cell, table};
use crate::cli::vendor::edits_text;
use crate::engine::answer::to_json;
use crate::engine::request::Request;
use crate::tools::check::{Check, CheckReport, Snapshot, check_subjects, snapshots};

/// Check that the setup is deterministic, and that no turn changes the stable half
#[derive(clap::Args)]
#[command(
    after_help = "Without --model it checks a model of each plugin, and each alias. Without --mode and --agent it
checks both modes and every agent.

Examples:
  host check
  host check --model gpt-5.4 --tools tools.json --strict"
)]
pub(crate) struct Args {
    #[arg(long, value_enum, ignore_case = true, default_value = "text")]
    format: ReportFormat,
    /// Be the second process: render the requests on standard input
    #[arg(long, hide = true)]
    replay: bool,
    #[command(flatten)]
    request: RequestArgs,
    #[command(flatten)]
    setup: HostArgs,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        // The report applies `--strict`, so that one warning does not hide the rest.
        let builder = self.setup.builder()?.strict(false);
        let host = builder.clone().build()?;
        if self.replay {
            let requests: Vec<Request> =
                serde_json::from_str(&read_text(Path::new("-"), usize::MAX)?)?;
            print(&to_json(&snapshots(&host, &requests)?))?;
            return Ok(ExitCode::SUCCESS);
        }
        let requests = check_subjects(&host, &self.request.request(&self.setup, &host, Some(""))?);
        let check = Check::run(builder, &host, &requests)?;
        let found = check.finish(
            replay_in_subprocess(&requests).context("the second process failed")?,
            self.setup.strict,
        );
        self.format.print(&found, summary)?;
        report(&found.diagnostics);
        Ok(exit_code(found.passed))
    }
}

/// Runs this command again, with other addresses, hash seeds, locale and time zone.
fn replay_in_subprocess(requests: &[Request]) -> Result<Vec<Snapshot>> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args(std::env::args_os().skip(1)).arg("--replay");
    command.env("LC_ALL", "tr_TR.UTF-8").env("TZ", "Pacific/Kiritimati");
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    // Not indented, which would change the tools' schemas.
    child.stdin.take().context("it has no input")?.write_all(&serde_json::to_vec(requests)?)?;
    let output = child.wait_with_output()?;
    ensure!(output.status.success(), "{}", output.status);
    Ok(serde_json::from_slice(&output.stdout)?)
}

fn summary(found: &CheckReport) -> String {
    let subjects = found.subjects.iter().map(|subject| {
        let plugins =
            if subject.plugins.is_empty() { "none".into() } else { subject.plugins.join(", ") };
        vec![Cell::text(&subject.name), Cell::text(&subject.fingerprint[..19]), Cell::text(plugins)]
    });
    let verdict = |passed| if passed { ("ok", GOOD) } else { ("FAILED", BAD) };
    let trials = found.trials.iter().map(|trial| {
        let (word, style) = verdict(trial.passed);
        vec![Cell::text(trial.name), Cell::number(trial.renders), Cell::styled(word, style)]
    });
    let edits = found.edits.iter().map(|(name, edits)| edits_text(edits, &format!("{name}: ")));
    let edits = String::from_iter(edits);
    let (word, style) = verdict(found.passed);
    format!(
        "{}{edits}\n{}\n{style}{word}{style:#}: checked {}\n",
        table(&["REQUEST", "STABLE HALF", "PLUGINS"], subjects.collect()),
        table(&["TRIAL", "RENDERS", "RESULT"], trials.collect()),
        counted(found.subjects.len(), "request"),
    )
}
