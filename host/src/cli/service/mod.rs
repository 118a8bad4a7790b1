//! The commands of an operator who runs the service.

#[cfg(feature = "server")]
mod gateway_args;
mod lock;
#[cfg(feature = "server")]
mod serve;
#[cfg(feature = "server")]
mod status;

use std::process::ExitCode;

use anyhow::Result;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    Lock(lock::Args),
    #[cfg(feature = "server")]
    Serve(Box<serve::Args>),
    #[cfg(feature = "server")]
    Status(status::Args),
}

impl Command {
    pub fn run(self) -> Result<ExitCode> {
        match self {
            Self::Lock(args) => args.run(),
            #[cfg(feature = "server")]
            Self::Serve(args) => args.run(),
            #[cfg(feature = "server")]
            Self::Status(args) => args.run(),
        }
    }
}
