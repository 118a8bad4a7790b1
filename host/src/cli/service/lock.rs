//! `host lock`.

use std::path::PathBuf;
use std::process::ExitCode;

use crate::base::diagnostic::Severity;
use crate::base::text::{counted, printable};
use crate::engine::answer::to_json;
use crate::engine::host::HostBuilder;
use crate::tools::lock::{PinChange, pin_plugins};
use anyhow::Result;

use crate::cli::args::{ConfigArgs, ReportFormat};
use crate::cli::output::{exit_code, print, report};

/// Pin plugin files in host.lock, so that any other is refused
#[derive(clap::Args)]
#[command(after_help = "Examples:
  host lock                      approve the highest version of every plugin
  host lock acme-overlay         approve the highest version of this one alone
  host lock acme-overlay@1.1.0   roll back; a running server follows
  host lock --variant next acme-overlay@1.2.0   approve it for one variant alone")]
pub(crate) struct Args {
    /// The one plugin to pin [default: all]
    #[arg(value_name = "NAME[@VERSION]")]
    plugin: Option<String>,
    /// Pin it only for this variant in host.toml
    #[arg(long, value_name = "NAME", requires = "plugin")]
    variant: Option<String>,
    /// A plugin directory, in place of the configured ones (repeatable)
    #[arg(long = "plugins", value_name = "DIR")]
    plugin_dirs: Vec<PathBuf>,
    #[arg(long, value_enum, ignore_case = true, default_value = "text")]
    format: ReportFormat,
    #[command(flatten)]
    config: ConfigArgs,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let builder = self.plugin_dirs.iter().fold(self.config.builder(), HostBuilder::plugin_dir);
        let pinned = pin_plugins(&builder, self.plugin.as_deref(), self.variant.as_deref())?;
        print(&match self.format {
            ReportFormat::Json => to_json(&pinned),
            ReportFormat::Text => {
                let lines: String = pinned.changes.iter().map(describe).collect();
                format!("{lines}{}: {}\n", pinned.path, counted(pinned.changes.len(), "change"))
            }
        })?;
        report(&pinned.diagnostics);
        Ok(exit_code(pinned.diagnostics.iter().all(|found| found.severity < Severity::Error)))
    }
}

fn describe(PinChange { name, former_variant, before, after }: &PinChange) -> String {
    if let (Some(variant), Some(pin)) = (former_variant, before) {
        let variant = printable(variant, 80);
        return format!("dropped {name} {pin} of the variant `{variant}`, which is gone\n");
    }
    match (before, after) {
        (Some(before), Some(after)) => format!("changed {name} {before} -> {after}\n"),
        (None, Some(after)) => format!("pinned  {name} {after}\n"),
        (_, None) => format!("dropped {name}\n"),
    }
}
