//! `host status`.

mod captures;
pub(super) mod gateway;

use std::path::PathBuf;
use std::process::ExitCode;

use crate::base::diagnostic::Severity;
use crate::base::text::{counted, printable};
use crate::engine::answer::to_json;
use crate::gateway::status::CacheStatus;
use crate::server::{PluginActivity, ask_server};
use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::Value;

use crate::cli::args::{ConfigArgs, ReportFormat};
use crate::cli::list::status_cell;
use crate::cli::output::{describe, exit_code, note, print, print_styled};
use crate::cli::table::{Cell, table};

/// Ask a running server what was spent, what was lost to cache misses, and which plugins serve
#[derive(clap::Args)]
#[command(after_help = "The token, if the server has one, is read from PROMPT_HOST_TOKEN.

Examples:
  host status
  host status --url http://127.0.0.1:8080 --verbose
  host status --capture sent && host diff sent/0001-sent.json sent/0002-sent.json")]
pub(crate) struct Args {
    /// The server [default: `listen` under [server], or http://127.0.0.1:7878]
    #[arg(long)]
    url: Option<String>,
    /// Also show digests, sources, failures by cause, each break's fix, and notes that are not problems
    #[arg(long, short)]
    verbose: bool,
    /// Write the requests that `serve --capture` kept into this directory
    #[arg(long, value_name = "DIR")]
    capture: Option<PathBuf>,
    /// Fail if the server reports any warning or error
    #[arg(long)]
    strict: bool,
    #[arg(long, value_enum, ignore_case = true, default_value = "text")]
    format: ReportFormat,
    #[command(flatten)]
    config: ConfigArgs,
}

#[derive(Deserialize)]
struct Report {
    generation: u64,
    plugins: Vec<PluginActivity>,
    diagnostics: Vec<Finding>,
}

/// The server may be a later version, with codes that this one lacks.
#[derive(Deserialize)]
struct Finding {
    severity: Severity,
    code: String,
    message: String,
    hint: String,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let ask =
            |path: &str| ask_server::<Value>(self.url.as_deref(), &self.config.builder(), path);
        let mut answer = ask("/api/plugins")?;
        let report =
            Report::deserialize(&answer).context("the response is not from prompt-host")?;
        answer["cache"] = ask("/api/cache")?;
        let cache = CacheStatus::deserialize(&answer["cache"])?;
        if let Some(dir) = &self.capture {
            let saved = counted(captures::save(dir, ask)?, "request");
            note(&format!("wrote {saved} to {}", dir.display()));
        }
        match self.format {
            ReportFormat::Json => print(&to_json(&answer))?,
            ReportFormat::Text => print_styled(&format!(
                "{}generation {}\n\n{}",
                if cache.gateway {
                    gateway::summary(&cache, self.verbose) + "\n"
                } else {
                    String::new()
                },
                report.generation,
                activity_table(&report.plugins, self.verbose),
            ))?,
        }
        let is_problem = |found: &Finding| found.severity >= Severity::Warning;
        for found in report.diagnostics.iter().filter(|found| self.verbose || is_problem(found)) {
            let [code, message, hint] =
                [&found.code, &found.message, &found.hint].map(|text| printable(text, 2000));
            note(&describe(found.severity, code, &message, &hint));
        }
        Ok(exit_code(!(self.strict && report.diagnostics.iter().any(is_problem))))
    }
}

fn activity_table(plugins: &[PluginActivity], verbose: bool) -> String {
    let row = |PluginActivity { listing, calls, failures }: &PluginActivity| {
        let mut cells = vec![
            Cell::text(&listing.name),
            Cell::text(listing.version.as_deref().unwrap_or("-")),
            status_cell(listing.status),
            Cell::number(calls),
            Cell::number(failures.values().sum::<u64>()),
        ];
        if verbose {
            let digest = format!("{:.12}", listing.sha256.as_deref().unwrap_or("-"));
            cells
                .extend([gateway::tally(failures), digest, listing.source.clone()].map(Cell::text));
        }
        cells.push(Cell::text(listing.reason.as_deref().unwrap_or_default()));
        cells
    };
    let details: &[&str] = if verbose { &["CAUSES", "SHA-256", "SOURCE"] } else { &[] };
    let headings = [&["NAME", "VERSION", "STATUS", "CALLS", "FAILURES"], details, &["NOTE"]];
    table(&headings.concat(), plugins.iter().map(row).collect())
}
