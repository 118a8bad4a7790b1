//! `host.lock`: the version and digest that each directory plugin must have.

use std::collections::BTreeMap;
use std::fmt;
use std::fs::File;
use std::path::{Path, PathBuf};

use semver::Version;
use serde::{Deserialize, Serialize};

use super::LOCK_FILE;
use crate::base::diagnostic::{Code, Error, Result};
use crate::base::files::{ReadLog, write_atomically};
use crate::base::parse::from_toml;
use crate::base::text::printable;
use crate::engine::config::CONFIG_BYTES;
use crate::engine::plugin::Plugin;

/// Format 1 is the same without sources and the pins of variants, so one parser reads both.
const FORMAT_VERSION: u32 = 2;
const HEADER: &str =
    "# Written by `host lock`. While this file exists, only these plugin files are loaded.\n";

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct Lock {
    format_version: u32,
    #[serde(default)]
    pub plugins: BTreeMap<String, Pin>,
    /// By variant, then by plugin.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub variants: BTreeMap<String, BTreeMap<String, Pin>>,
    /// Where `host update` looks for each plugin. Apart from the pins, so that a rollback keeps it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub sources: BTreeMap<String, String>,
}

/// One file of a plugin, by version and digest.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Pin {
    pub(crate) version: Version,
    pub(crate) sha256: String,
}

impl Pin {
    pub(crate) fn of(plugin: &Plugin) -> Self {
        Self { version: plugin.manifest.version.clone(), sha256: plugin.sha256().into() }
    }
}

impl fmt::Display for Pin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (sha256 {:.12})", self.version, self.sha256)
    }
}

impl Lock {
    /// `None` only if there is no such file: a dangling link must not switch the lock off.
    pub fn read(path: &Path, log: &ReadLog) -> Result<Option<Self>> {
        if !log.exists(path) {
            return Ok(None);
        }
        let text = log.read_text(path, CONFIG_BYTES)?;
        Self::parse(&text).map(Some).map_err(|error| error.at(path.display()))
    }

    fn parse(text: &str) -> Result<Self> {
        // First and alone, since a later format's keys are better explained by its number.
        #[derive(Deserialize)]
        #[serde(rename_all = "kebab-case")]
        struct Format {
            format_version: u32,
        }
        let Format { format_version } = from_toml(text, &[], Code::INVALID_LOCK)?;
        if !(1..=FORMAT_VERSION).contains(&format_version) {
            let message = format!(
                "is in format {format_version}, and this host reads up to {FORMAT_VERSION}"
            );
            return Err(Error::new(Code::INVALID_LOCK, message).with_hint("upgrade the host"));
        }
        let mut lock: Self = from_toml(text, &[], Code::INVALID_LOCK)?;
        check_pins("plugins", &mut lock.plugins)?;
        for (variant, pins) in &mut lock.variants {
            check_pins(&format!("variants.{}", printable(variant, 80)), pins)?;
        }
        let is_plain = |text: &String| printable(text, usize::MAX) == *text;
        if !lock.sources.iter().all(|(name, source)| is_plain(name) && is_plain(source)) {
            return Err(Error::new(Code::INVALID_LOCK, "`sources` has an invisible character"));
        }
        Ok(lock)
    }

    pub fn write(self, path: &Path) -> Result<()> {
        write_atomically(&Self::real_path(path)?, self.into_text().as_bytes())
    }

    /// The file to replace, since a lock that is a link stays one, even if the machine fails to
    /// follow it.
    pub fn real_path(path: &Path) -> Result<PathBuf> {
        let log = ReadLog::default();
        log.checked(|| Ok(log.real_path(path).unwrap_or_else(|| path.into())))
    }

    /// Keeps other commands from changing the lock until the file is dropped. `None` where the
    /// file system has no such thing.
    pub fn reserve(path: &Path) -> Option<File> {
        let folder = File::open(Self::real_path(path).ok()?.with_file_name(".")).ok()?;
        folder.lock().ok().map(|()| folder)
    }

    pub fn into_text(mut self) -> String {
        self.variants.retain(|_, pins| !pins.is_empty());
        self.sources.retain(|name, _| {
            self.variants.values().chain([&self.plugins]).any(|pins| pins.contains_key(name))
        });
        self.format_version = FORMAT_VERSION;
        format!("{HEADER}{}", toml::to_string(&self).expect("a lock is tables of strings"))
    }

    /// A variant's own pin of a plugin or, with `None`, everyone's.
    #[cfg(feature = "registry")]
    pub fn pin(&self, name: &str, variant: Option<&str>) -> Option<&Pin> {
        self.pins_of(name).find(|it| it.0 == variant).map(|it| it.1)
    }

    /// Everyone's pin of a plugin, and then each variant's own.
    #[cfg(feature = "registry")]
    pub fn pins_of(&self, name: &str) -> impl Iterator<Item = (Option<&str>, &Pin)> {
        let own = self.variants.iter().map(|(variant, pins)| (Some(variant.as_str()), pins));
        let all = [(None, &self.plugins)].into_iter().chain(own);
        all.filter_map(move |(variant, pins)| Some((variant, pins.get(name)?)))
    }

    /// The variants that have a pin of their own for this file.
    pub fn variants_of(&self, plugin: &Plugin) -> impl Iterator<Item = &String> {
        let has_it =
            |pins: &BTreeMap<String, Pin>| pins.get(plugin.name()) == Some(&Pin::of(plugin));
        self.variants.iter().filter(move |(_, pins)| has_it(pins)).map(|(variant, _)| variant)
    }

    pub fn check(&self, plugin: &Plugin) -> Result<()> {
        let (name, found) = (plugin.name(), Pin::of(plugin));
        let (code, problem) = match self.plugins.get(name) {
            Some(pin) if *pin == found => return Ok(()),
            Some(pin) if pin.version == found.version => {
                (Code::PLUGIN_CHANGED, format!("it has changed since {LOCK_FILE} pinned {pin}"))
            }
            Some(pin) => (Code::PLUGIN_NOT_PINNED, format!("{LOCK_FILE} pins {pin}")),
            None => (Code::PLUGIN_NOT_PINNED, format!("{LOCK_FILE} does not pin it")),
        };
        let hint = format!(
            "if you have reviewed this file and want it, accept it with `host lock {name}@{}`",
            found.version
        );
        Err(Error::new(code, format!("{found} is refused: {problem}")).with_hint(hint))
    }
}

/// Writes each digest of the table in lower case.
fn check_pins(table: &str, pins: &mut BTreeMap<String, Pin>) -> Result<()> {
    for (name, pin) in pins {
        let shown = printable(name, 80);
        let digest = hex::decode(pin.sha256.trim()).ok().filter(|bytes| bytes.len() == 32);
        let Some(digest) = digest.filter(|_| shown == *name) else {
            let message = format!("`{table}.{shown}` needs a `sha256` of 64 hex digits");
            return Err(Error::new(Code::INVALID_LOCK, message));
        };
        pin.sha256 = hex::encode(digest);
    }
    Ok(())
}
