//! Looks for a newer version at the source that the lock records.

use semver::{Version, VersionReq};

use super::pins::Installed;
use super::{Installer, Offer};
use crate::base::diagnostic::{Code, Error, Result};
use crate::base::suggest::did_you_mean;
use crate::base::text::printable;
use crate::engine::trust::lock::{Lock, Pin};
use crate::tools::registry::source::Source;

pub(crate) struct Update {
    pub installed: Version,
    /// `None` if there is no newer compatible version.
    pub offer: Option<Offer>,
    /// The newer versions that were passed over, each with the variant that is trying it.
    pub on_trial: Vec<(Version, String)>,
    /// The newest release, if it is past the compatible ones, and its source.
    pub incompatible: Option<(Version, String)>,
}

impl Installer {
    /// Every plugin that has a source, or only `wanted`.
    pub fn updatable(&self, wanted: Option<&str>) -> Result<Vec<String>> {
        let lock = self.installed()?.lock.unwrap_or_default();
        let names = lock.sources.keys().filter(|name| lock.pins_of(name).next().is_some());
        match wanted.map(str::to_lowercase) {
            None => Ok(names.cloned().collect()),
            Some(name) if names.clone().any(|known| *known == name) => Ok(vec![name]),
            Some(name) => Err(no_source(&name, names)),
        }
    }

    /// The pins that have no file that the keys accept, each with its variant if it is one's own.
    pub fn missing(&self, name: &str) -> Result<Vec<(Option<String>, Pin)>> {
        let installed = self.installed()?;
        let pins = installed.lock.iter().flat_map(|lock| lock.pins_of(name));
        let pins = pins.filter(|it| it.0.is_none_or(|it| self.config.variants.contains_key(it)));
        let missing = pins.filter(|(_, pin)| installed.pinned(name, pin).is_none());
        Ok(missing.map(|(variant, pin)| (variant.map(String::from), pin.clone())).collect())
    }

    /// An offer of the very file that `pin` is for.
    pub fn restore(&self, name: &str, variant: Option<&str>, pin: &Pin) -> Result<Offer> {
        let installed = self.installed()?;
        let source = self.source_of(name, &installed.lock.clone().unwrap_or_default())?;
        let download = self.fetcher.pinned(&source, pin);
        let offer = download.and_then(|it| self.review(it, &source, &installed, variant, false));
        offer.map_err(|error| {
            error.at(format_args!("{name} {pin} is pinned, and cannot be fetched"))
        })
    }

    /// `None` for a plugin that only variants have, since host.toml names their versions.
    pub fn update(&self, name: &str) -> Result<Option<Update>> {
        let installed = self.installed()?;
        let lock = installed.lock.clone().unwrap_or_default();
        let source = self.source_of(name, &lock)?;
        let update = lock.plugins.get(name).map(|pin| self.look(name, pin, &source, &installed));
        update.transpose().map_err(|error| error.at(name))
    }

    fn source_of(&self, name: &str, lock: &Lock) -> Result<Source> {
        let source = lock.sources.get(name).ok_or_else(|| no_source(name, lock.sources.keys()))?;
        let source = Source::parse(source).ok().filter(|source| source.to_record().is_some());
        source.ok_or_else(|| {
            let message = format!("`sources.{name}` is not an oci:// or https:// address");
            Error::new(Code::INVALID_LOCK, message).at(self.builder.lock_file().display())
        })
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
        let on_trial: Vec<_> = (installed.lock.iter().flat_map(|lock| lock.pins_of(name)))
            .filter_map(|(variant, own)| Some((own.version.clone(), variant?.to_owned())))
            .filter(|(version, _)| is_newer(version))
            .collect();
        let is_on_trial =
            |version: &Version| on_trial.iter().any(|it| it.0.cmp_precedence(version).is_eq());
        let is_wanted = |it: &Version| is_newer(it) && range.matches(it) && !is_on_trial(it);
        let (download, newest) = match source {
            Source::Registry(address) => {
                let releases = self.fetcher.releases(address).map_err(|error| error.at(source))?;
                let download = releases.newest(is_wanted);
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
                ((is_other || is_wanted(&found.version)).then_some(download), Some(found.version))
            }
        };
        let offer = download.map(|download| self.review(download, source, installed, None, false));
        let incompatible =
            newest.filter(|it| is_newer(it) && !range.matches(it) && !is_on_trial(it));
        Ok(Update {
            installed: pin.version.clone(),
            offer: offer.transpose().map_err(|error| error.at(source))?,
            on_trial,
            incompatible: incompatible.map(|version| (version, source.to_string())),
        })
    }
}

fn no_source<'a>(name: &str, known: impl Iterator<Item = &'a String>) -> Error {
    let advice = did_you_mean(name, known.map(String::as_str));
    Error::invalid_option(printable(&format!("the lock has no source for `{name}`; {advice}"), 600))
        .with_hint("`host add oci://REGISTRY/REPO` records one")
}
