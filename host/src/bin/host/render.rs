//! `host render`.

use std::process::ExitCode;

use anyhow::Result;
use prompt_host::Format;
use prompt_host::internal::limits_of;

use crate::args::{HostArgs, RequestArgs};
use crate::output::{note, print, report};

/// Print the merged prompt
#[derive(clap::Args)]
#[command(after_help = "Examples:
  host render --provider openai --model gpt-5.4
  host render --model mimo-v2-pro --workspace workspace --date 2026-04-06 --format json
  host render --model gpt-5.4 --core my-prompt.md --personality off")]
pub struct Args {
    /// `text` or `json` [default: text]
    #[arg(long)]
    format: Option<Format>,
    /// Say what became of each plugin
    #[arg(long, short)]
    verbose: bool,
    #[command(flatten)]
    request: RequestArgs,
    #[command(flatten)]
    setup: HostArgs,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let host = self.setup.builder()?.build()?;
        let request = self.request.request(&self.setup, limits_of(&host), None)?;
        let format = self.format.or(request.requested_format()).unwrap_or(Format::Text);
        let output = host.render_as(&request, format)?;
        print(&output.body)?;
        report(&output.diagnostics);
        for plugin in output.prompt.plugins().iter().filter(|_| self.verbose) {
            let reason = plugin.reason().map(|reason| format!(": {reason}"));
            note(&format!("{} {}{}", plugin.name(), plugin.status(), reason.unwrap_or_default()));
        }
        Ok(ExitCode::SUCCESS)
    }
}
