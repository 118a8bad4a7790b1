//! `[trust]`: who may supply plugins.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;

use crate::base::diagnostic::{Code, Error, Result};
use crate::base::files::{Location, ReadLog};
use crate::base::glob::Patterns;
use crate::base::minisign::{PublicKey, SIGNATURE_BYTES};

/// Who may supply plugins. With any key or publisher, each directory plugin needs a `.minisig`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct TrustConfig {
    /// Minisign public keys or their `.pub` files, for the plugin names that no publisher claims.
    #[schemars(with = "Vec<String>")]
    keys: Vec<TrustedKey>,
    publishers: BTreeMap<String, Publisher>,
    /// Where to look for a lock. `None` for nowhere.
    #[serde(skip)]
    pub lock_file: Option<PathBuf>,
}

/// Only these keys may sign these names, and they may sign no others.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Publisher {
    /// Minisign public keys or their `.pub` files. With none, nobody may sign its names.
    #[schemars(with = "Vec<String>")]
    keys: Vec<TrustedKey>,
    /// Globs of plugin names.
    plugins: Patterns,
}

impl TrustConfig {
    pub fn needs_signatures(&self) -> bool {
        !self.keys.is_empty() || !self.publishers.is_empty()
    }

    /// Puts each `.pub` file's key in its place. Relative paths start from `base`.
    pub fn read_key_files(&mut self, base: &Path, log: &ReadLog) -> Result<()> {
        let of_publishers = self.publishers.values_mut().flat_map(|publisher| &mut publisher.keys);
        for entry in self.keys.iter_mut().chain(of_publishers) {
            if let TrustedKey::File(file) = entry {
                file.anchor(base);
                let key = PublicKey::parse(&log.read_text(&file.path, SIGNATURE_BYTES)?);
                *entry = TrustedKey::Key(key.ok_or_else(|| {
                    Error::new(Code::INVALID_CONFIG, "not a minisign public key")
                        .with_hint("name the .pub file that `minisign -G` wrote")
                        .at(file.path.display())
                })?);
            }
        }
        Ok(())
    }

    /// Every key, whatever it may sign.
    pub fn all_keys(&self) -> impl Iterator<Item = &PublicKey> {
        let of_publishers = self.publishers.values().flat_map(|publisher| &publisher.keys);
        self.keys.iter().chain(of_publishers).filter_map(TrustedKey::key)
    }

    /// Why `key`, which is one of [`Self::all_keys`], may not sign this plugin. `None` if it may.
    pub fn objection(&self, key: &PublicKey, plugin: &str) -> Option<String> {
        let has_key =
            |publisher: &Publisher| publisher.keys.iter().any(|own| own.key() == Some(key));
        let claimants: Vec<_> =
            self.publishers.iter().filter(|(_, it)| it.plugins.fits(plugin)).collect();
        // Every claim holds, so that a wide glob cannot reach into another publisher's names.
        if let Some((name, _)) = claimants.iter().find(|(_, it)| !has_key(it)) {
            return Some(format!("only the keys of the publisher `{name}` may sign {plugin}"));
        }
        let owner = self.publishers.iter().find(|(_, it)| claimants.is_empty() && has_key(it));
        owner.map(|(name, Publisher { plugins, .. })| {
            format!("it is signed by the publisher `{name}`, who may sign only {plugins}")
        })
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
enum TrustedKey {
    Key(PublicKey),
    /// Trusts nobody until it has been read.
    File(Location),
}

impl TrustedKey {
    fn key(&self) -> Option<&PublicKey> {
        if let Self::Key(key) = self { Some(key) } else { None }
    }
}

impl TryFrom<String> for TrustedKey {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        if text.to_lowercase().ends_with(".pub") {
            return Ok(Self::File(PathBuf::from(text).into()));
        }
        PublicKey::parse(&text).map(Self::Key).ok_or(
            "not a minisign public key: give the path of its .pub file, or the line that starts with RW",
        )
    }
}
