//! `host push`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use super::NetworkArgs;
use crate::cli::args::ConfigArgs;
use crate::cli::output::print;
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
        let signed = if pushed.is_signed { "with its signature" } else { "unsigned" };
        print(&format!(
            "pushed {}, {signed}, to {}\ndigest: {}\n",
            pushed.plugin, pushed.address, pushed.digest
        ))?;
        Ok(ExitCode::SUCCESS)
    }
}
