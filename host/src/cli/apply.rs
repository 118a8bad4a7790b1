//! `host apply`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use crate::apply::ApplyOptions;
use crate::base::diagnostic::Code;
use crate::base::files::{input_name, read_bytes};
use crate::cli::args::HostArgs;
use crate::cli::output::{note, print, report};
use crate::wire::api::Api;
use crate::wire::body::Placement;

/// Add the overlay to a provider's request body, and print what the gateway would send
#[derive(clap::Args)]
#[command(after_help = "Examples:
  host apply request.json --api openai-chat --provider openai
  host apply --api anthropic --client claude-code --plugins plugins < request.json
  host apply request.json --api gemini --model gemini-3.1-pro-preview
  host apply request.json --api openai-responses --header 'X-Prompt-Host-Phase: plan'")]
pub(crate) struct Args {
    /// The body as JSON, or - for standard input
    #[arg(value_name = "FILE", default_value = "-")]
    file: PathBuf,
    /// `openai-chat`, `openai-responses`, `anthropic`, `gemini` or `ollama`
    #[arg(long)]
    api: Api,
    /// The provider, such as openai [default: `provider` under [gateway]]
    #[arg(long)]
    provider: Option<String>,
    /// The client's profile, such as codex [default: the one that the request matches]
    #[arg(long, value_name = "NAME")]
    client: Option<String>,
    /// The model, for a body that names none
    #[arg(long)]
    model: Option<String>,
    /// Where the dynamic half goes [default: `placement` under [gateway], or system]
    #[arg(long, value_name = "system|tail")]
    placement: Option<Placement>,
    /// A header of the request, such as User-Agent or X-Prompt-Host-Date (repeatable)
    #[arg(long = "header", short = 'H', value_name = "NAME: VALUE", value_parser = parse_header)]
    headers: Vec<(String, String)>,
    /// Show the client's profile and the plugins that applied
    #[arg(long, short)]
    verbose: bool,
    #[command(flatten)]
    setup: HostArgs,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let host = self.setup.builder()?.build()?;
        let mut options = ApplyOptions::new(self.api);
        (options.provider, options.client, options.model) =
            (self.provider, self.client, self.model);
        (options.placement, options.headers) = (self.placement, self.headers);

        let body = read_bytes(&self.file, host.limits().request_bytes)?;
        let applied = host.apply(body, &options).map_err(|error| match error.code() {
            Code::INVALID_BODY => error.at(input_name(&self.file)),
            _ => error,
        })?;
        print(&applied.body)?;
        report(host.passed_over());
        report(&applied.diagnostics);
        if self.verbose {
            note(&format!("client: {}\nplugins: {}", applied.client, applied.plugins.join(", ")));
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn parse_header(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) =
        text.split_once(':').ok_or("write it as NAME: VALUE, such as 'User-Agent: pi/1.10'")?;
    Ok((name.trim().into(), value.trim().into()))
}
