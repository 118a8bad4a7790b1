//! `host serve`.

use std::io;
use std::process::ExitCode;

use crate::server::{LogQueue, ServeOptions, Token, serve};
use anstream::{AutoStream, ColorChoice};
use anyhow::Result;
use tracing::Level;
use tracing_subscriber::Layer;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

use super::gateway_args::GatewayArgs;
use crate::cli::args::{DEFAULT_CONFIG, HostArgs, ReportFormat};
use crate::cli::output::print;

/// Serve prompts over HTTP, and reload as files change
#[derive(clap::Args)]
#[command(
    after_help = "With PROMPT_HOST_TOKEN set, every route but /healthz and /page/ needs that token.

Examples:
  host serve --plugins plugins --workspace workspace
  host serve --upstream https://api.openai.com/v1 --provider openai
  PROMPT_HOST_TOKEN=... host serve --listen 0.0.0.0:7878"
)]
pub(crate) struct Args {
    /// Address and port; a non-loopback address needs PROMPT_HOST_TOKEN [default: 127.0.0.1:7878]
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
    /// The form of the log on standard error
    #[arg(long, value_enum, ignore_case = true, default_value = "json")]
    log_format: ReportFormat,
    /// `error`, `warn`, `info`, or `debug` for a line for each request
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    log_level: Level,
    #[command(flatten)]
    gateway: GatewayArgs,
    #[command(flatten)]
    setup: HostArgs,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let log = LogQueue::start()?;
        self.send_log_to(log.clone());
        let served = self.serve(&log);
        log.finish();
        served
    }

    fn serve(self, log: &LogQueue) -> Result<ExitCode> {
        let options = ServeOptions {
            builder: self.setup.builder()?.default_config(DEFAULT_CONFIG),
            listen: self.listen,
            gateway: self.gateway.into(),
            wrapped: None,
            token: Token::from_environment()?,
            dropped_log_lines: log.dropped_lines(),
        };
        // The log has the address too, so a closed standard output is no reason to stop.
        serve(options, |address| drop(print(&format!("listening on http://{address}\n"))))?;
        Ok(ExitCode::SUCCESS)
    }

    fn send_log_to(&self, log: LogQueue) {
        let of_panics = log.clone();
        log_panics(move || of_panics.finish());
        let lines =
            tracing_subscriber::fmt::layer().with_writer(move || log.clone()).with_target(false);
        let has_colour = AutoStream::choice(&io::stderr()) != ColorChoice::Never;
        let lines = match self.log_format {
            ReportFormat::Json => lines.json().flatten_event(true).boxed(),
            ReportFormat::Text => lines.with_ansi(has_colour).boxed(),
        };
        // Only our own events are known to hold no prompt text and no credentials.
        let ours = Targets::new().with_target("prompt_host", self.log_level);
        tracing_subscriber::registry().with(lines.with_filter(ours)).init();
    }
}

/// The usual hook would wait for standard error, and a formatted message may quote a prompt.
pub(super) fn log_panics(before_exit: impl Fn() + Send + Sync + 'static) {
    std::panic::set_hook(Box::new(move |panic| {
        let (thread, cause) = (std::thread::current(), panic.payload().downcast_ref::<&str>());
        let place = panic.location().map(ToString::to_string);
        tracing::error!(thread = thread.name(), place, cause, "panic");
        if thread.name() == Some("main") {
            before_exit();
        }
    }));
}
