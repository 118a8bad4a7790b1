//! `host render`.

use std::path::PathBuf;
use std::process::ExitCode;

use crate::base::files::{input_name, read_text};
use crate::engine::request::Format;
use crate::engine::request::Request;
use crate::wire::body::Placement;
use anyhow::{Context, Result};

use crate::cli::args::{HostArgs, RequestArgs};
use crate::cli::output::{Usage, note, print, report};

/// Print the merged prompt
#[derive(clap::Args)]
#[command(after_help = "Examples:
  host render --provider openai --model gpt-5.4
  host render --model mimo-v2-pro --workspace workspace --date 2026-04-06 --format json
  host render --model gpt-5.4 --core my-prompt.md --personality off
  host render --model claude-opus-5 --format anthropic --messages history.json --placement tail")]
pub(crate) struct Args {
    /// `text`, `json`, or a body for `anthropic`, `openai-responses` or `openai-chat` [default: text]
    #[arg(long)]
    format: Option<Format>,
    /// The conversation for a provider's body, as a JSON list in that API's shape
    #[arg(long, value_name = "FILE")]
    messages: Option<PathBuf>,
    /// Where a provider's body gets the dynamic half: `tail` is at the end of the history [default: system]
    #[arg(long, value_name = "system|tail")]
    placement: Option<Placement>,
    /// OpenAI's prompt_cache_key, of any length
    #[arg(long, value_name = "KEY")]
    cache_key: Option<String>,
    /// Show whether each plugin applied, and if not, why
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
        let mut request = self.request.request(&self.setup, &host, None)?;
        let format = self.format.or(request.requested_format()).unwrap_or(Format::Text);
        let shapes_body =
            self.messages.is_some() || self.placement.is_some() || self.cache_key.is_some();
        if shapes_body && matches!(format, Format::Text | Format::Json) {
            let message = "--messages, --placement and --cache-key need a provider's format, such as `--format anthropic`";
            return Err(Usage(message.into()).into());
        }
        if let Some(path) = &self.messages {
            let json = read_text(path, host.limits().request_bytes)?;
            request = request.messages(&json).with_context(|| input_name(path))?;
        }
        request = self.placement.into_iter().fold(request, Request::placement);
        request = self.cache_key.into_iter().fold(request, Request::cache_key);
        let output = host.render_as(&request, format)?;
        print(&output.body)?;
        report(host.passed_over());
        report(&output.diagnostics);
        for plugin in output.prompt.plugins().iter().filter(|_| self.verbose) {
            let reason = plugin.reason().map(|reason| format!(": {reason}"));
            note(&format!("{} {}{}", plugin.name(), plugin.status(), reason.unwrap_or_default()));
        }
        Ok(ExitCode::SUCCESS)
    }
}
