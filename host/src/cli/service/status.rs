//! `host status`.

use std::process::ExitCode;
use std::time::SystemTime;

use crate::base::diagnostic::Severity;
use crate::base::text::{counted, printable};
use crate::engine::answer::to_json;
use crate::gateway::CacheStatus;
use crate::server::{PluginActivity, ask_server};
use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::Value;

use crate::cli::args::{ConfigArgs, ReportFormat};
use crate::cli::list::status_cell;
use crate::cli::output::{exit_code, note, print, print_styled};
use crate::cli::table::{Cell, table};

const BREAKS_SHOWN: usize = 3;

/// Ask a running server for its plugins, its cache hit rate and the latest breaks
#[derive(clap::Args)]
#[command(after_help = "The token, if the server has one, is read from PROMPT_HOST_TOKEN.

Examples:
  host status
  host status --url http://127.0.0.1:8080 --verbose")]
pub(crate) struct Args {
    /// The server [default: `listen` under [server], or http://127.0.0.1:7878]
    #[arg(long)]
    url: Option<String>,
    /// Also show digests, sources, failures by cause, each break's fix, and notes that are not problems
    #[arg(long, short)]
    verbose: bool,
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
        let ask = |path| ask_server::<Value>(self.url.as_deref(), &self.config.builder(), path);
        let mut answer = ask("/api/plugins")?;
        let report = Report::deserialize(&answer).context("the answer is not prompt-host's")?;
        answer["cache"] = ask("/api/cache")?;
        let cache = CacheStatus::deserialize(&answer["cache"])?;
        match self.format {
            ReportFormat::Json => print(&to_json(&answer))?,
            ReportFormat::Text => print_styled(&format!(
                "generation {}\n\n{}{}",
                report.generation,
                activity_table(&report.plugins, self.verbose),
                cache_summary(&cache, self.verbose)
            ))?,
        }
        let is_problem = |found: &Finding| found.severity >= Severity::Warning;
        for found in report.diagnostics.iter().filter(|found| self.verbose || is_problem(found)) {
            let [code, message, hint] =
                [&found.code, &found.message, &found.hint].map(|text| printable(text, 2000));
            note(&format!("{}[{code}]: {message}\n  hint: {hint}", found.severity));
        }
        Ok(exit_code(!(self.strict && report.diagnostics.iter().any(is_problem))))
    }
}

fn cache_summary(cache: &CacheStatus, verbose: bool) -> String {
    let CacheStatus { requests, input_tokens, cached_tokens, written_tokens, breaks, .. } = cache;
    let rate = match cache.hit_rate {
        _ if !cache.gateway => return String::new(),
        None => "not known yet".into(),
        Some(rate) => format!(
            "{:.1}%, {cached_tokens} of {input_tokens} input tokens; {written_tokens} written",
            rate * 100.0
        ),
    };
    let mut summary =
        format!("\ncache hit rate: {rate} ({})\n", counted(*requests as usize, "request"));
    let now = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_secs());
    let rows = breaks.iter().take(if verbose { usize::MAX } else { BREAKS_SHOWN }).map(|found| {
        let ago = Cell::number(format!("{} s", now.saturating_sub(found.time)));
        let words = [&found.model, &found.cause, &found.place]
            .into_iter()
            .chain(verbose.then_some(&found.fix));
        [ago].into_iter().chain(words.map(Cell::text)).collect()
    });
    if !breaks.is_empty() {
        let headings = ["AGO", "MODEL", "CACHE BREAK", "WHERE", "FIX"];
        summary.extend(["\n", &table(&headings[..if verbose { 5 } else { 4 }], rows.collect())]);
    }
    summary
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
            let causes: Vec<_> = failures.iter().map(|(code, n)| format!("{code} x{n}")).collect();
            let digest = format!("{:.12}", listing.sha256.as_deref().unwrap_or("-"));
            cells.extend([causes.join(", "), digest, listing.source.clone()].map(Cell::text));
        }
        cells.push(Cell::text(listing.reason.as_deref().unwrap_or_default()));
        cells
    };
    let details: &[&str] = if verbose { &["CAUSES", "SHA-256", "SOURCE"] } else { &[] };
    let headings = [&["NAME", "VERSION", "STATUS", "CALLS", "FAILURES"], details, &["NOTE"]];
    table(&headings.concat(), plugins.iter().map(row).collect())
}
