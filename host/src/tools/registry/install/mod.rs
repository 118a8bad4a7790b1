//! `host add` and `host update`: from a download to an offer, and from an offer to the disk.

mod pins;
mod review;
mod update;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use super::artifact::extension_of;
use super::fetch::Fetcher;
use super::http::Network;
use super::source::Source;
use super::transaction::commit;
use crate::base::diagnostic::{Code, Error, Result};
use crate::base::files::ReadLog;
use crate::engine::config::Config;
use crate::engine::host::{HostBuilder, default_plugin_dir};
use crate::engine::plugin::Plugin;
use crate::engine::trust::Trust;
use crate::engine::trust::lock::{Lock, Pin};
use crate::tools::vendor::{PluginDiff, PluginTester};
use pins::Installed;
pub(crate) use update::Update;

pub(crate) struct Installer {
    builder: HostBuilder,
    config: Config,
    tester: PluginTester,
    fetcher: Fetcher,
}

/// A plugin that has passed every check, and what installing it would do.
pub(crate) struct Offer {
    pub plugin: Arc<Plugin>,
    /// Against the version in use, or against nothing. `None` if this very file is in use.
    pub diff: Option<PluginDiff>,
    /// The version that a rollback would go back to.
    pub replaces: Option<Pin>,
    /// Whether a key under `[trust]` vouches for it.
    pub is_verified: bool,
    /// The other plugins that get a pin, since this makes the first lock.
    pub adopted: BTreeMap<String, Pin>,
    /// Whether the lock has its pin and its source already.
    pub is_installed: bool,
    pub path: PathBuf,
    /// Whether `path` is there, with a signature if it needs one.
    is_on_disk: bool,
    signature: Option<Vec<u8>>,
    source: Option<String>,
    /// The lock that was reviewed against.
    lock: Option<Lock>,
}

impl Installer {
    pub fn new(builder: HostBuilder, network: Network) -> Result<Self> {
        let (config, tester) = (builder.load_config()?, PluginTester::new(&builder)?);
        let fetcher = Fetcher { network, plugin_bytes: config.limits.plugin_bytes };
        Ok(Self { builder, config, tester, fetcher })
    }

    /// With `may_replace`, a name or a source may change hands.
    pub fn offer(&self, source: &str, may_replace: bool) -> Result<Offer> {
        let (source, installed) = (Source::parse(source)?, self.installed()?);
        let download = self.fetcher.fetch(&source)?;
        self.review(download, &source, &installed, may_replace).map_err(|error| error.at(&source))
    }

    pub fn install(&self, offer: &Offer) -> Result<()> {
        let (name, path) = (offer.plugin.name(), self.builder.lock_file());
        let reservation = Lock::reserve(&path);
        // Again, since the question may have waited for long.
        let installed = self.installed()?;
        let pin_in = |lock: &Option<Lock>| lock.as_ref()?.plugins.get(name).cloned();
        let has_lost_lock = offer.lock.is_some() && installed.lock.is_none();
        if has_lost_lock || pin_in(&offer.lock) != pin_in(&installed.lock) {
            let error =
                Error::new(Code::WRITE_FAILED, "changed meanwhile, so nothing was installed");
            return Err(error.with_hint("run the command again").at(path.display()));
        }
        let mut pins =
            if installed.lock.is_none() { offer.adopted.clone() } else { BTreeMap::new() };
        pins.insert(name.into(), Pin::of(&offer.plugin));
        let mut lock = installed.lock_with(pins, &self.config);
        if let Some(source) = &offer.source {
            lock.sources.retain(|_, known| known != source);
            lock.sources.insert(name.into(), source.clone());
        }
        // The signature first, so that the plugin is never there without it.
        let signature =
            offer.signature.iter().map(|it| (offer.path.with_added_extension("minisig"), &it[..]));
        let files = signature.chain([(offer.path.clone(), offer.plugin.bytes())]);
        let files: Vec<_> = files.filter(|_| !offer.is_on_disk).collect();
        commit(&files, (&Lock::real_path(&path)?, &lock.into_text()), reservation.as_ref())
    }

    fn installed(&self) -> Result<Installed> {
        let (mut config, log) = (self.config.clone(), ReadLog::default());
        let lock = Lock::read(&self.builder.lock_file(), &log)?;
        // The directory to install into is made when it is needed.
        let target = self.directory()?;
        if let Some(dirs) = config.plugin_dirs.as_mut().filter(|_| !log.exists(&target)) {
            dirs.remove(0);
        }
        let mut files = self.builder.read_plugins(&config, &log)?;
        let keys = Trust::without_lock(config.trust);
        files.iter_mut().for_each(|file| keys.judge(file));
        Ok(Installed { files, lock })
    }

    /// The first plugin directory.
    fn directory(&self) -> Result<PathBuf> {
        let first = match &self.config.plugin_dirs {
            Some(named) => named.first().map(|location| location.path.clone()),
            None => default_plugin_dir(),
        };
        first.ok_or_else(|| {
            Error::invalid_option("there is no plugin directory to install into".into())
                .with_hint("name one with `--plugins DIR`")
        })
    }

    /// Made of the manifest's name and version alone, neither of which can hold a separator.
    fn path_for(&self, plugin: &Plugin) -> Result<PathBuf> {
        let (name, version) = (plugin.name(), &plugin.manifest.version);
        Ok(self.directory()?.join(format!("{name}-{version}.{}", extension_of(plugin))))
    }
}
