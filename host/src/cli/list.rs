//! `host list`.

use std::process::ExitCode;

use anyhow::Result;

use crate::base::diagnostic::Diagnostic;
use crate::base::text::printable;
use crate::cli::args::{HostArgs, ReportFormat};
use crate::cli::output::{BAD, DIM, GOOD, exit_code, report};
use crate::cli::table::{Cell, table};
use crate::engine::host::{LoadStatus, PluginListing};
use crate::engine::request::Request;

/// One long list of globs would make every row wrap. `--format json` has them all.
const MODELS_CHARS: usize = 32;

/// Show the plugins that are loaded, and where each is from
#[derive(clap::Args)]
#[command(after_help = "Examples:
  host list --plugins plugins
  host list --model claude-opus-4-6")]
pub(crate) struct Args {
    /// Also say why each plugin does not match this model
    #[arg(long)]
    model: Option<String>,
    /// The provider to match with --model
    #[arg(long, requires = "model")]
    provider: Option<String>,
    #[arg(long, value_enum, ignore_case = true, default_value = "text")]
    format: ReportFormat,
    #[command(flatten)]
    setup: HostArgs,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let host = self.setup.builder()?.build()?;
        let request =
            self.model.map(|model| Request::new(model).provider(self.provider.unwrap_or_default()));
        let plugins = host.list_plugins(request.as_ref());
        let diagnostics = host.load_diagnostics();
        let json = serde_json::json!({ "plugins": plugins, "diagnostics": diagnostics });
        self.format.print(&json, |_| plugin_table(&plugins))?;
        report(&diagnostics);
        let has_problems = diagnostics.iter().any(Diagnostic::is_problem);
        Ok(exit_code(!(self.setup.strict && has_problems)))
    }
}

pub(crate) fn plugin_table(plugins: &[PluginListing]) -> String {
    let row = |plugin: &PluginListing| {
        vec![
            Cell::text(&plugin.name),
            Cell::text(plugin.version.as_deref().unwrap_or("-")),
            status_cell(plugin.status),
            Cell::number(plugin.priority),
            Cell::text(printable(&plugin.models.join(" "), MODELS_CHARS)),
            Cell::text(&plugin.source),
            Cell::text(plugin.reason.as_ref().unwrap_or(&plugin.description)),
        ]
    };
    let headings = ["NAME", "VERSION", "STATUS", "PRIORITY", "MODELS", "SOURCE", "NOTE"];
    table(&headings, plugins.iter().map(row).collect())
}

pub(crate) fn status_cell(status: LoadStatus) -> Cell {
    let style = match status {
        LoadStatus::Loaded => GOOD,
        LoadStatus::Failed => BAD,
        _ => DIM,
    };
    Cell::styled(status, style)
}
