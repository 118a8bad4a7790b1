//! `host update`.

use std::process::ExitCode;

use anyhow::Result;

use super::{InstallArgs, offer};
use crate::cli::output::{exit_code, print, report_failure};
use crate::tools::registry::{Installer, Update};

/// Upgrade plugins to the newest compatible version at the source that host.lock records
#[derive(clap::Args)]
#[command(after_help = "Examples:
  host update --check      show what would change
  host update acme
  host lock acme@1.0.0     roll back")]
pub(crate) struct Args {
    /// The one plugin to update [default: all that have a source]
    name: Option<String>,
    /// Only report; install nothing
    #[arg(long, conflicts_with = "yes")]
    check: bool,
    #[command(flatten)]
    install: InstallArgs,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let installer = self.install.installer()?;
        let names = installer.updatable(self.name.as_deref())?;
        if names.is_empty() {
            print("no plugin has a source in host.lock; `host add` records one\n")?;
        }
        // One vendor's failure does not hold back the others' plugins.
        let mut passed = true;
        for error in names.iter().filter_map(|name| self.update(&installer, name).err()) {
            report_failure(&error);
            passed = false;
        }
        Ok(exit_code(passed))
    }

    fn update(&self, installer: &Installer, name: &str) -> Result<()> {
        let Update { installed, offer, incompatible } = installer.update(name)?;
        if let Some((version, source)) = incompatible {
            print(&format!(
                "{name} {version} may not be compatible with {installed}; to review it, run `host add {source}`\n"
            ))?;
        }
        let Some(offer) = offer else {
            return print(&format!("{name} {installed} is the newest compatible version\n"));
        };
        offer::show(&offer)?;
        if self.check {
            let version = &offer.plugin.manifest.version;
            return print(&format!(
                "{name} {version} is available; `host update {name}` installs it\n"
            ));
        }
        offer::install(installer, &offer, self.install.yes)
    }
}
