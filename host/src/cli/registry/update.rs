//! `host update`.

use std::process::ExitCode;

use anyhow::Result;

use super::{InstallArgs, offer};
use crate::base::text::printable;
use crate::cli::output::{exit_code, print, report_failure};
use crate::tools::registry::{Installer, Offer, Update};

/// Fetch missing pinned files, and upgrade to the newest compatible versions at their sources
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
        let mut fail = |error| {
            report_failure(&error);
            passed = false;
        };
        for name in &names {
            // It does not count if a newer version takes the pin's place.
            let mut lost = None;
            for (variant, pin) in installer.missing(name)? {
                print(&format!("{name} {pin} is pinned, but its file is missing or refused\n"))?;
                let offer = installer.restore(name, variant.as_deref(), &pin);
                match offer.map_err(Into::into).and_then(|offer| self.take(&installer, &offer)) {
                    Err(error) if variant.is_none() => lost = Some(error),
                    outcome => outcome.unwrap_or_else(&mut fail),
                }
            }
            let updated = self.update(&installer, name);
            let lost = lost.filter(|_| !matches!(updated, Ok(true)));
            lost.into_iter().chain(updated.err()).for_each(&mut fail);
        }
        Ok(exit_code(passed))
    }

    /// Whether there was a newer version to take.
    fn update(&self, installer: &Installer, name: &str) -> Result<bool> {
        let Some(Update { installed, offer, on_trial, incompatible }) = installer.update(name)?
        else {
            return print(&format!("{name} is pinned only for variants\n")).map(|()| false);
        };
        for (version, variant) in &on_trial {
            let variant = printable(variant, 80);
            print(&format!(
                "{name} {version} is skipped, since it is on trial in the variant `{variant}`; `host lock {name}@{version}` makes it the default\n"
            ))?;
        }
        if let Some((version, source)) = incompatible {
            print(&format!(
                "{name} {version} may not be compatible with {installed}; to review it, run `host add {source}`\n"
            ))?;
        }
        match &offer {
            Some(offer) => self.take(installer, offer),
            None if !on_trial.is_empty() => print(&format!("{name} stays at {installed}\n")),
            None => print(&format!("{name} {installed} is the newest compatible version\n")),
        }?;
        Ok(offer.is_some())
    }

    fn take(&self, installer: &Installer, offer: &Offer) -> Result<()> {
        offer::show(offer)?;
        if self.check {
            let (name, version) = (offer.plugin.name(), &offer.plugin.manifest.version);
            return print(&format!(
                "{name} {version} is available; `host update {name}` installs it\n"
            ));
        }
        offer::install(installer, offer, self.install.yes)
    }
}
