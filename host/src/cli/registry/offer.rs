//! Shows what an installation would change, and asks before making it.

use std::io::{self, IsTerminal, Write};

use anyhow::{Context, Result};

use crate::base::diagnostic::{Code, Diagnostic, Error, Severity};
use crate::cli::diff::plugins::to_text;
use crate::cli::output::{print, print_styled, report};
use crate::engine::trust::lock::Pin;
use crate::tools::registry::{Installer, Offer};

pub(super) fn show(offer: &Offer) -> Result<()> {
    if let Some(diff) = &offer.diff {
        print_styled(&to_text(diff))?;
        // What would fail a vendor's `diff` is the operator's to weigh.
        let as_warning = |found: &Diagnostic| Diagnostic {
            severity: found.severity.min(Severity::Warning),
            ..found.clone()
        };
        report(&diff.diagnostics.iter().map(as_warning).collect::<Vec<_>>());
    }
    print(match offer.is_verified {
        true => "signature: by a key that is trusted for this plugin\n",
        false => "signature: not checked, since `[trust]` has no keys\n",
    })?;
    offer.adopted.iter().try_for_each(|(name, pin)| {
        print(&format!("the new host.lock also pins {name} {pin}, which is in use\n"))
    })
}

pub(super) fn install(installer: &Installer, offer: &Offer, is_agreed: bool) -> Result<()> {
    let (name, pin) = (offer.plugin.name(), Pin::of(&offer.plugin));
    if !is_agreed {
        ask(&format!("{name} {}", pin.version))?;
    }
    installer.install(offer)?;
    print(&format!("installed {name} {pin} as {}\n", offer.path.display()))?;
    match (&offer.variant, &offer.replaces) {
        (Some(variant), _) if offer.is_unused => print(&format!(
            "to use it, set `versions.{name} = \"{}\"` under `[variants.{variant}]` in host.toml\n",
            pin.version
        )),
        (Some(variant), _) => print(&format!("only the variant `{variant}` uses this pin\n")),
        (None, Some(earlier)) => {
            print(&format!("to roll back, run `host lock {name}@{}`\n", earlier.version))
        }
        (None, None) => Ok(()),
    }
}

fn ask(plugin: &str) -> Result<()> {
    let refused = |why| Error::new(Code::NOT_CONFIRMED, format!("{plugin} was not installed{why}"));
    if !io::stdin().is_terminal() || !io::stderr().is_terminal() {
        return Err(refused(", since there is no terminal to ask for confirmation").into());
    }
    let mut answer = String::new();
    write!(io::stderr(), "Install {plugin}? [y/N] ")
        .and_then(|()| io::stdin().read_line(&mut answer))
        .context("cannot ask for confirmation at the terminal")?;
    match answer.trim().to_lowercase().as_str() {
        "y" | "yes" => Ok(()),
        _ => Err(refused("").into()),
    }
}
