//! `host completions`.

use std::process::ExitCode;

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;

use crate::cli::Cli;
use crate::cli::output::print;

/// Print a completion script for a shell
#[derive(clap::Args)]
#[command(after_help = "Examples:
  source <(host completions bash)
  host completions fish --name prompt-host > ~/.config/fish/completions/prompt-host.fish")]
pub(crate) struct Args {
    shell: Shell,
    /// The name that you call this program by
    #[arg(long, default_value = "host", value_parser = parse_name)]
    name: String,
}

/// The name is written into the script as it is.
fn parse_name(name: &str) -> Result<String, &'static str> {
    let is_plain = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    is_plain.then(|| name.into()).ok_or("use letters, digits and hyphens")
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), self.name, &mut script);
        print(&String::from_utf8(script)?)?;
        Ok(ExitCode::SUCCESS)
    }
}
