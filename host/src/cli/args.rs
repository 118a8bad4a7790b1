//! The flags that several commands share.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Serialize;

use crate::base::files::{input_name, read_text};
use crate::base::text::is_calendar_date;
use crate::cli::output::{Usage, compile_watcher, print, print_styled};
use crate::engine::answer::to_json;
use crate::engine::host::{Host, HostBuilder};
use crate::engine::request::{Mode, Personality, Phase, Request, Tool};
use crate::engine::sandbox::CompileHooks;

pub(super) const DEFAULT_CONFIG: &str = "host.toml";

/// Where the limits and the code cache are set. All that a vendor's commands need.
#[derive(clap::Args)]
pub(crate) struct ConfigArgs {
    /// The configuration [default: host.toml, if the current directory has one]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Where compiled code is kept [default: prompt-host in the user's cache directory]
    #[arg(long, value_name = "DIR")]
    cache_dir: Option<PathBuf>,
}

impl ConfigArgs {
    /// Whether the user named the file, as opposed to its being found in the current directory.
    #[cfg(all(unix, feature = "server"))]
    pub fn is_named(&self) -> bool {
        self.config.is_some()
    }

    pub fn builder(&self) -> HostBuilder {
        let builder = Host::builder().compile_hooks(compile_hooks());
        let builder = match &self.config {
            Some(file) => builder.config(file),
            None => builder.config_if_present(Path::new(DEFAULT_CONFIG)),
        };
        self.cache_dir.iter().fold(builder, HostBuilder::cache_dir)
    }
}

/// The operator's set-up.
#[derive(clap::Args)]
#[command(next_help_heading = "Setup")]
pub(crate) struct HostArgs {
    #[command(flatten)]
    pub config: ConfigArgs,
    /// Read the workspace, model and budgets from OpenClaw's configuration
    #[arg(long, value_name = "FILE")]
    openclaw_config: Option<PathBuf>,
    /// A plugin directory, in place of the configured ones (repeatable)
    #[arg(long = "plugins", value_name = "DIR")]
    plugin_dirs: Vec<PathBuf>,
    /// The directory with AGENTS.md, the other workspace files and skills/
    #[arg(long, value_name = "DIR")]
    workspace: Option<PathBuf>,
    /// `on`, or `off` to drop every plugin's interaction style
    #[arg(long, value_name = "on|off")]
    pub personality: Option<Personality>,
    /// Give a plugin's setting a value (repeatable)
    #[arg(long = "set", value_name = "PLUGIN.KEY=VALUE", value_parser = parse_setting)]
    settings: Vec<(String, String, String)>,
    /// Switch a plugin on, or all that fit a glob such as '*-overlay' (repeatable)
    #[arg(long, value_name = "NAME")]
    enable: Vec<String>,
    /// Switch a plugin off, or all that fit a glob (repeatable)
    #[arg(long, value_name = "NAME")]
    pub disable: Vec<String>,
    /// Fail on any warning
    #[arg(long)]
    pub strict: bool,
}

impl HostArgs {
    pub fn builder(&self) -> Result<HostBuilder> {
        if let Some(name) = self.enable.iter().find(|name| self.disable.contains(name)) {
            return Err(Usage(format!("`{name}` is given to both --enable and --disable")).into());
        }
        let mut builder = self.config.builder().strict(self.strict);
        builder = self.openclaw_config.iter().fold(builder, HostBuilder::openclaw_config);
        builder = self.plugin_dirs.iter().fold(builder, HostBuilder::plugin_dir);
        builder = self.workspace.iter().fold(builder, HostBuilder::workspace);
        builder = self.personality.into_iter().fold(builder, HostBuilder::personality);
        builder = self.enable.iter().fold(builder, HostBuilder::enable);
        builder = self.disable.iter().fold(builder, HostBuilder::disable);
        Ok(self
            .settings
            .iter()
            .fold(builder, |builder, (plugin, key, value)| builder.setting(plugin, key, value)))
    }
}

fn compile_hooks() -> CompileHooks {
    CompileHooks {
        watcher: compile_watcher(),
        compiler: Some(this_program()),
        is_signal_free: false,
    }
}

pub(super) fn this_program() -> PathBuf {
    match cfg!(target_os = "linux") {
        // That is still this program after an upgrade has replaced its file.
        true => "/proc/self/exe".into(),
        // With no path, compiling fails, and does not go on without its bound.
        false => std::env::current_exe().unwrap_or_default(),
    }
}

fn parse_setting(text: &str) -> Result<(String, String, String), &'static str> {
    let parts = text.split_once('=').and_then(|(name, value)| Some((name.split_once('.')?, value)));
    let ((plugin, key), value) =
        parts.ok_or("write it as PLUGIN.KEY=VALUE, such as acme-overlay.tone=formal")?;
    Ok((plugin.into(), key.into(), value.into()))
}

fn parse_date(text: &str) -> Result<String, &'static str> {
    is_calendar_date(text)
        .then(|| text.into())
        .ok_or("write a real date as YYYY-MM-DD, such as 2026-04-06")
}

/// What to render. Each flag wins over the same field of `--request`.
#[derive(clap::Args)]
#[command(next_help_heading = "Request")]
pub(crate) struct RequestArgs {
    /// The model id, such as gpt-5.4
    #[arg(long)]
    pub model: Option<String>,
    /// The provider, such as openai
    #[arg(long)]
    provider: Option<String>,
    /// `full`, `minimal` for a sub-agent, or `none` [default: full]
    #[arg(long)]
    mode: Option<Mode>,
    /// An agent of the configuration [default: main]
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// Render with the plugins of this variant in host.toml
    #[arg(long, value_name = "NAME")]
    variant: Option<String>,
    /// Render with this client's profile, such as codex or claude-code
    #[arg(long, value_name = "NAME")]
    client: Option<String>,
    /// The callable tools, as JSON
    #[arg(long, value_name = "FILE")]
    tools: Option<PathBuf>,
    /// Where the conversation takes place, such as telegram
    #[arg(long)]
    channel: Option<String>,
    /// `plan`, `execute` or `verify`
    #[arg(long)]
    phase: Option<Phase>,
    /// The user's calendar date
    #[arg(long, value_name = "YYYY-MM-DD", value_parser = parse_date)]
    date: Option<String>,
    /// The latest user message, for plugins with `read-message`
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    message: Option<String>,
    /// Your own prompt, to merge into in place of the core prompt
    #[arg(long, value_name = "FILE")]
    core: Option<PathBuf>,
    /// A whole request as JSON, or - for standard input
    #[arg(long, value_name = "FILE|-")]
    pub request: Option<PathBuf>,
}

impl RequestArgs {
    /// `fallback_model` is for when no flag gives one.
    pub fn request(
        &self,
        setup: &HostArgs,
        host: &Host,
        fallback_model: Option<&str>,
    ) -> Result<Request> {
        let read = |path: &Path| read_text(path, host.limits().request_bytes);
        let mut request = match (&self.request, &self.model) {
            (Some(path), _) => {
                Request::from_json(&read(path)?).with_context(|| input_name(path))?
            }
            (None, Some(model)) => Request::new(model),
            (None, None) => fallback_model
                .map(Request::new)
                .or_else(|| host.imported_request(self.agent.as_deref()))
                .ok_or_else(|| {
                    Usage("give --model, such as `--model gpt-5.4`, or --request".into())
                })?,
        };
        request = self.model.iter().fold(request, Request::model);
        request = self.provider.iter().fold(request, Request::provider);
        request = self.mode.into_iter().fold(request, Request::mode);
        request = self.agent.iter().fold(request, Request::agent);
        request = self.client.iter().fold(request, Request::client);
        request = self.variant.iter().fold(request, Request::variant);
        request = self.channel.iter().fold(request, Request::channel);
        request = self.phase.into_iter().fold(request, Request::phase);
        request = self.date.iter().fold(request, Request::date);
        request = self.message.iter().fold(request, Request::message);
        request = setup.personality.into_iter().fold(request, Request::personality);
        if let Some(path) = &self.tools {
            request = request.tools(Tool::list_from_file(path, host.limits().request_bytes)?);
        }
        if let Some(path) = &self.core {
            request = request.core(read(path)?);
        }
        Ok(request)
    }
}

/// For commands whose result is a report.
#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum ReportFormat {
    Text,
    Json,
}

impl ReportFormat {
    pub fn print<T: Serialize>(self, report: &T, to_text: impl FnOnce(&T) -> String) -> Result<()> {
        match self {
            Self::Json => print(&to_json(report)),
            Self::Text => print_styled(&to_text(report)),
        }
    }
}
