//! The commands that reach a registry.

mod add;
mod offer;
mod push;
mod update;

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Result;
use reqwest::Url;

use crate::base::text::byte_size;
use crate::cli::args::ConfigArgs;
use crate::tools::registry::{Installer, Network, ProgressWatcher};

/// Less than this is over before anyone could read about it.
const SHOWN_FROM_BYTES: usize = 64 << 10;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    Push(push::Args),
    Add(add::Args),
    Update(update::Args),
}

impl Command {
    pub fn run(self) -> Result<ExitCode> {
        match self {
            Self::Push(args) => args.run(),
            Self::Add(args) => args.run(),
            Self::Update(args) => args.run(),
        }
    }
}

#[derive(clap::Args)]
struct NetworkArgs {
    /// Use plain HTTP for this host, although others can read and change the traffic (repeatable)
    #[arg(long, value_name = "HOST[:PORT]", value_parser = plain_address)]
    plain_http: Vec<Url>,
    /// Let the registry's credentials go to this token service outside its domain
    #[arg(long, value_name = "HOST[:PORT]")]
    token_service: Option<String>,
}

impl NetworkArgs {
    fn network(&self) -> Network {
        Network {
            plain_http: self.plain_http.clone(),
            token_service: self.token_service.as_deref().map(str::to_lowercase),
            progress: io::stderr()
                .is_terminal()
                .then(|| Arc::new(show_progress) as ProgressWatcher),
        }
    }
}

fn plain_address(host: &str) -> Result<Url, &'static str> {
    let url = Url::parse(&format!("http://{host}")).ok().filter(|url| url.path() == "/");
    url.ok_or("give only the host and any port, as in registry.example.com:5000")
}

fn show_progress(transfer: Option<(usize, Option<usize>)>) {
    let line = match transfer {
        Some((moved, _)) if moved < SHOWN_FROM_BYTES => return,
        Some((moved, Some(total))) => format!("{} of {}", byte_size(moved), byte_size(total)),
        Some((moved, None)) => byte_size(moved),
        None => String::new(),
    };
    io::stderr().write_all(format!("{line:30}\r").as_bytes()).ok();
}

/// What `add` and `update` share.
#[derive(clap::Args)]
struct InstallArgs {
    /// Install without asking
    #[arg(long, short)]
    yes: bool,
    /// A plugin directory, in place of the configured ones (repeatable); the first gets the file
    #[arg(long = "plugins", value_name = "DIR")]
    plugin_dirs: Vec<PathBuf>,
    #[command(flatten)]
    network: NetworkArgs,
    #[command(flatten)]
    config: ConfigArgs,
}

impl InstallArgs {
    fn installer(&self) -> Result<Installer> {
        Ok(Installer::new(self.config.builder(), &self.plugin_dirs, self.network.network())?)
    }
}
