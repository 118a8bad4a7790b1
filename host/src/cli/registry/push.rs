//! `host push`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use super::NetworkArgs;
use crate::cli::args::ConfigArgs;
use crate::cli::output::{print, report};
use crate::tools::registry::push;

/// Validate a plugin, and publish it to an OCI registry
#[derive(clap::Args)]
#[command(after_help = "Examples:
  host push acme.wasm oci://registry.example.com/acme/overlay        tagged with its version
  host push acme.md oci://registry.example.com/acme/overlay:stable

FILE.minisig goes with it. The credentials are those that `docker login` stored.")]
pub(crate) struct Args {
    /// The plugin (.wasm or .md)
    file: PathBuf,
    /// Where to publish it
    #[arg(value_name = "oci://REGISTRY/REPO[:TAG]")]
    destination: String,
    #[command(flatten)]
    network: NetworkArgs,
    #[command(flatten)]
    config: ConfigArgs,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let (builder, network) = (self.config.builder(), self.network.network());
        let pushed = push(&builder, &network, &self.file, &self.destination)?;
        let signed = match (pushed.is_signed, pushed.was_published) {
            (true, _) => "with its signature",
            (false, true) => "with any signature that it had",
            (false, false) => "unsigned",
        };
        print(&format!(
            "pushed {}, {signed}, to {}\ndigest: {}\n",
            pushed.plugin, pushed.address, pushed.digest
        ))?;
        report(&pushed.warnings);
        Ok(ExitCode::SUCCESS)
    }
}
