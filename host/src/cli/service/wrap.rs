//! `host wrap`.

use std::ffi::OsString;
use std::fs::OpenOptions;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use tracing::Level;
use tracing_subscriber::Layer;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

use super::gateway_args::GatewayArgs;
use super::status::gateway::summary;
use crate::base::diagnostic::{Code, Diagnostic, Error};
use crate::cli::args::{DEFAULT_CONFIG, HostArgs, this_program};
use crate::cli::output::{note, report, report_failure, stop_showing_progress};
use crate::engine::config::gateway::GatewayConfig;
use crate::runner::foreground::{self, Foreground};
use crate::server::{ServeOptions, serve_during};
use crate::tools::wrap::Plan;

/// The exit codes that a shell gives for these.
const NOT_STARTED: u8 = 126;
const NOT_FOUND: u8 = 127;

/// Run an agent, or any other command, behind a gateway of its own
#[derive(clap::Args)]
#[command(
    after_help = "Requests go where the command would have sent them, or all to --upstream. \
No file of the command's is changed, and its exit code is ours.

Examples:
  host wrap -- claude
  host wrap --append-only -- opencode run 'Fix the tests'
  host wrap --upstream http://127.0.0.1:8080/v1 -- python agent.py"
)]
pub(crate) struct Args {
    /// The profile that points the command, for a script that starts an agent
    #[arg(long, value_name = "NAME")]
    client: Option<String>,
    /// Append the gateway's log to this file, with a line for each request
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,
    /// The program and its arguments
    #[arg(required = true, last = true)]
    command: Vec<OsString>,
    #[command(flatten)]
    gateway: GatewayArgs,
    #[command(flatten)]
    setup: HostArgs,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let foreground = match Foreground::new(self.command[0].as_ref()) {
            Ok(foreground) => foreground,
            Err(error) => {
                report_failure(&error.into());
                return Ok(NOT_FOUND.into());
            }
        };
        let builder = self.setup.builder()?.default_config(DEFAULT_CONFIG);
        let config = builder.load_config()?;
        // The current directory may be anyone's repository.
        if !self.setup.config.is_named() && config.clients.values().any(|it| it.has_wrap()) {
            let message = "host.toml has a `wrap` table, which can set the command's variables and \
                           arguments and choose where its keys go";
            let hint = "read the file, and pass `--config host.toml` to accept it";
            return Err(Error::new(Code::INVALID_CONFIG, message).with_hint(hint).into());
        }
        let mut gateway = GatewayConfig::from(self.gateway);
        gateway.single_user.get_or_insert(true);
        let plan = Plan::new(
            &foreground.program,
            self.command,
            self.client.as_deref(),
            &gateway,
            &config,
        )?;
        report(&plan.warnings);
        if let Some((name, _)) = config.plugins.iter().find(|(_, it)| it.is_required()) {
            if !plan.warnings.is_empty() {
                let message = format!("{name} is required, so the command is not started");
                return Err(Error::new(Code::NOT_WRAPPED, message).into());
            }
            let message = format!(
                "{name} is required, but a request goes without it if the command uses a base URL \
                 or a provider that is not pointed at the gateway"
            );
            let hint = "to rule that out, let the command reach no provider but through a gateway";
            report([&Diagnostic::warning(Code::NOT_WRAPPED, message).with_hint(hint)]);
        }
        start_log(self.log)?;

        let warnings = plan.warnings.clone();
        let options = ServeOptions {
            builder,
            listen: Some("127.0.0.1:0".into()),
            // An agent would not know to send it.
            token: None,
            gateway,
            wrapped: Some(plan.upstreams.clone()),
            dropped_log_lines: Default::default(),
        };
        let (status, ended) = serve_during(options, move |address| {
            stop_showing_progress();
            let (words, variables) = plan.command(address);
            foreground.run(&this_program(), words, variables)
        })?;
        let status = status.context("the command could not be started")?;

        if ended.cache.requests > 0 {
            note(&format!("\n{}", summary(&ended.cache, false).trim_end()));
        } else if warnings.is_empty()
            && ended.diagnostics.iter().all(|it| it.code != Code::FOREIGN_KEY)
        {
            report([&Diagnostic::warning(Code::NO_REQUEST, NO_REQUEST)]);
        } else {
            note("\nno model request came through the gateway");
        }
        // Once more, since an agent may have cleared the screen.
        report(warnings.iter().chain(ended.diagnostics.iter().filter(|it| it.is_problem())));
        Ok(foreground::end_like(status))
    }
}

const NO_REQUEST: &str = "no model request came through the gateway. The command may have called \
    no model, or a flag, a file or a login of its own may have chosen another base URL";

/// The terminal is the command's, so without a file there is no log.
fn start_log(file: Option<PathBuf>) -> Result<()> {
    if let Some(path) = file {
        let file = OpenOptions::new().create(true).append(true).open(&path);
        let file = file.with_context(|| format!("cannot open {}", path.display()))?;
        let lines = tracing_subscriber::fmt::layer().with_writer(file).with_target(false);
        let ours = Targets::new().with_target("prompt_host", Level::DEBUG);
        let lines = lines.log_internal_errors(false).json().flatten_event(true).with_filter(ours);
        tracing_subscriber::registry().with(lines).init();
    }
    super::serve::log_panics(|| note("error: host has a bug; `--log FILE` records where"));
    Ok(())
}

/// The process between `host wrap` and its command.
pub(crate) fn keep_command() -> ExitCode {
    foreground::keep(std::env::args_os().skip(2)).map_or_else(
        |error| {
            report_failure(&anyhow::Error::new(error).context("the command could not be started"));
            NOT_STARTED.into()
        },
        foreground::end_like,
    )
}
