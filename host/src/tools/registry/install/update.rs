//! Looks for a newer version at the source that the lock records.

use semver::{Version, VersionReq};

use super::pins::Installed;
use super::{Installer, Offer};
use crate::base::diagnostic::{Code, Error, Result};
use crate::base::suggest::did_you_mean;
use crate::base::text::printable;
use crate::engine::trust::lock::Pin;
use crate::tools::registry::source::Source;

pub(crate) struct Update {
    pub installed: Version,
    /// `None` if there is no newer compatible version.
    pub offer: Option<Offer>,
    /// The newest release, if it is past the compatible ones, and its source.
    pub incompatible: Option<(Version, String)>,
}

impl Installer {
    /// Every plugin that has a source, or only `wanted`.
    pub fn updatable(&self, wanted: Option<&str>) -> Result<Vec<String>> {
        let lock = self.installed()?.lock.unwrap_or_default();
        let names = lock.sources.keys().filter(|name| lock.plugins.contains_key(*name));
        match wanted.map(str::to_lowercase) {
            None => Ok(names.cloned().collect()),
            Some(name) if names.clone().any(|known| *known == name) => Ok(vec![name]),
            Some(name) => Err(no_source(&name, names)),
        }
    }

    pub fn update(&self, name: &str) -> Result<Update> {
        let installed = self.installed()?;
        let lock = installed.lock.clone().unwrap_or_default();
        let (Some(pin), Some(source)) = (lock.plugins.get(name), lock.sources.get(name)) else {
            return Err(no_source(name, lock.sources.keys()));
        };
        let source = Source::parse(source).ok().filter(|source| source.to_record().is_some());
        let source = source.ok_or_else(|| {
            let message = format!("`sources.{name}` is not an oci:// or https:// address");
            Error::new(Code::INVALID_LOCK, message).at(self.builder.lock_file().display())
        })?;
        self.look(name, pin, &source, &installed).map_err(|error| error.at(name))
    }

    fn look(
        &self,
        name: &str,
        pin: &Pin,
        source: &Source,
        installed: &Installed,
    ) -> Result<Update> {
        let range = VersionReq::parse(&format!("^{}", pin.version)).expect("a version is a range");
        let is_newer = |version: &Version| version.cmp_precedence(&pin.version).is_gt();
        let (download, newest) = match source {
            Source::Registry(address) => {
                let releases = self.fetcher.releases(address).map_err(|error| error.at(source))?;
                let download = releases.newest(|it| is_newer(it) && range.matches(it));
                let newest = releases.versions().find(|it| it.pre.is_empty()).cloned();
                (download.map_err(|error| error.at(source))?, newest)
            }
            // A URL has one version at a time.
            _ => {
                let download = self.fetcher.fetch(source)?;
                let found = Pin::of(&download.plugin);
                let is_other = download.plugin.name() != name
                    || (found.version == pin.version && found != *pin);
                // The review refuses those that are not what was installed.
                let is_wanted = is_newer(&found.version) && range.matches(&found.version);
                ((is_other || is_wanted).then_some(download), Some(found.version))
            }
        };
        let offer = download.map(|download| self.review(download, source, installed, false));
        let incompatible = newest.filter(|it| is_newer(it) && !range.matches(it));
        Ok(Update {
            installed: pin.version.clone(),
            offer: offer.transpose().map_err(|error| error.at(source))?,
            incompatible: incompatible.map(|version| (version, source.to_string())),
        })
    }
}

fn no_source<'a>(name: &str, known: impl Iterator<Item = &'a String>) -> Error {
    let advice = did_you_mean(name, known.map(String::as_str));
    Error::invalid_option(printable(&format!("the lock has no source for `{name}`; {advice}"), 600))
        .with_hint("`host add oci://REGISTRY/REPO` records one")
}
