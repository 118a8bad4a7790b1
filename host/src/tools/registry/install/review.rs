//! The checks between a download and an offer. No code is compiled before its signature has passed.

use std::path::Path;

use super::pins::Installed;
use super::{Installer, Offer};
use crate::base::diagnostic::{Code, Error, Result};
use crate::base::minisign::Signature;
use crate::engine::plugin::{Candidate, Origin, Plugin, check_cases};
use crate::engine::trust::lock::{Lock, Pin};
use crate::engine::trust::signature;
use crate::tools::registry::fetch::Download;
use crate::tools::registry::source::Source;

impl Installer {
    pub(super) fn review(
        &self,
        Download { plugin, signatures }: Download,
        source: &Source,
        installed: &Installed,
        may_replace: bool,
    ) -> Result<Offer> {
        let (name, sandbox, record) = (plugin.name(), self.tester.sandbox(), source.to_record());
        let signature = self.accepted_signature(&plugin, signatures)?;
        if let Some(lock) = installed.lock.as_ref().filter(|_| !may_replace) {
            check_source(name, source, lock)?;
        }
        let on_disk = same_version(&plugin, installed)?;
        check_cases(&plugin, sandbox)?;
        if let Some(table) = self.config.plugins.get(name) {
            let place = format!("host.toml: `plugins.{name}.settings`");
            plugin.manifest.settings_with(&table.settings).map_err(|error| error.at(place))?;
        }

        let in_use = installed.in_use(name, sandbox)?;
        let built_in = installed.files.iter().find(|it| it.name == name && !it.origin.is_file());
        let earlier = in_use.or(built_in.and_then(Candidate::usable));
        // One that no longer runs has no text to compare with, and must not block its successor.
        let earlier = earlier.filter(|it| check_cases(it, sandbox).is_ok());
        let is_in_use = in_use.is_some_and(|it| it.id() == plugin.id());
        let compare = || {
            let earlier = earlier.map(|it| (&**it, Path::new("the installed version")));
            self.tester.compare_plugins(earlier, (&plugin, Path::new("the new version")))
        };
        let has_source =
            |lock: &Lock| record.is_none() || lock.sources.get(name) == record.as_ref();
        Ok(Offer {
            diff: (!is_in_use).then(compare).transpose()?,
            replaces: in_use.filter(|_| !is_in_use).map(|it| Pin::of(it)),
            is_verified: self.config.trust.needs_signatures(),
            adopted: installed.adopted(name, sandbox)?,
            is_installed: is_in_use && installed.lock.as_ref().is_some_and(has_source),
            is_on_disk: on_disk.is_some(),
            path: on_disk.map_or_else(|| self.path_for(&plugin), |path| Ok(path.into()))?,
            signature,
            source: record,
            lock: installed.lock.clone(),
            plugin,
        })
    }

    /// The first that the keys accept. With no keys it is kept for the day when there are some.
    fn accepted_signature(&self, plugin: &Plugin, found: Vec<Vec<u8>>) -> Result<Option<Vec<u8>>> {
        let check = |file: Option<&Vec<u8>>| {
            signature::check(&self.config.trust, Path::new(""), plugin, &file.cloned().map(Ok))
        };
        let mut readable = found.iter().filter(|file| Signature::parse(file).is_some());
        match readable.find(|file| check(Some(file)).is_ok()) {
            Some(accepted) => Ok(Some(accepted.clone())),
            None => check(found.first()).map(|()| None).map_err(|error| {
                error.with_hint(
                    "ask its publisher for a signed release, and check their key and names under `[trust]`",
                )
            }),
        }
    }
}

/// A name stays with its source, and a source with its name. The operator's own file may be any.
fn check_source(name: &str, source: &Source, lock: &Lock) -> Result<()> {
    let record = source.to_record();
    let mut others = lock.sources.iter().filter(|(other, _)| *other != name);
    if let Some((other, _)) = others.find(|(_, known)| Some(*known) == record.as_ref()) {
        let message = format!("this is {name}, but the plugin installed from there is {other}");
        return Err(Error::new(Code::WRONG_PLUGIN, message)
            .with_hint("if its publisher has renamed it, install it with `host add --replace`"));
    }
    match lock.sources.get(name) {
        Some(known) if Some(known) != record.as_ref() && !matches!(source, Source::File(_)) => {
            Err(Error::new(Code::SOURCE_CHANGED, format!("{name} is installed from {known}")))
        }
        _ => Ok(()),
    }
}

/// The file that has this plugin already. One version with two contents could not be rolled back to.
fn same_version<'a>(plugin: &Plugin, installed: &'a Installed) -> Result<Option<&'a Path>> {
    let (name, version, mut found) = (plugin.name(), &plugin.manifest.version, None);
    for file in installed.versions_of(name) {
        let (Origin::File(path), Ok(other)) = (&file.origin, &file.plugin) else { continue };
        if other.id() == plugin.id() {
            found = Some(path.as_path());
        } else if other.manifest.version.cmp_precedence(version).is_eq() {
            let message = format!("{} is {name} {version} too, with other bytes", path.display());
            return Err(Error::new(Code::DUPLICATE_PLUGIN, message)
                .with_hint("ask its publisher for a new version, or remove that file"));
        }
    }
    Ok(found)
}
