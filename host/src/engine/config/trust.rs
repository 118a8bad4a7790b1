//! `[trust]`: who may supply plugins.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::base::glob::Patterns;
use crate::base::minisign::PublicKey;

/// Who may supply plugins. With any key or publisher, each directory plugin needs a `.minisig`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct TrustConfig {
    /// Minisign public keys, for the plugin names that no publisher claims.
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
    /// Minisign public keys. With none, nobody may sign its names.
    #[schemars(with = "Vec<String>")]
    keys: Vec<TrustedKey>,
    /// Globs of plugin names.
    plugins: Patterns,
}

impl TrustConfig {
    pub fn needs_signatures(&self) -> bool {
        !self.keys.is_empty() || !self.publishers.is_empty()
    }

    /// Every key, whatever it may sign.
    pub fn all_keys(&self) -> impl Iterator<Item = &PublicKey> {
        let of_publishers = self.publishers.values().flat_map(|publisher| &publisher.keys);
        self.keys.iter().chain(of_publishers).map(|key| &key.0)
    }

    /// Why `key`, which is one of [`Self::all_keys`], may not sign this plugin. `None` if it may.
    pub fn objection(&self, key: &PublicKey, plugin: &str) -> Option<String> {
        let has_key = |publisher: &Publisher| publisher.keys.iter().any(|own| own.0 == *key);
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

/// The last line of a `minisign.pub`, or the whole of it.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
struct TrustedKey(PublicKey);

impl TryFrom<String> for TrustedKey {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let line = text.trim().lines().next_back().unwrap_or_default();
        PublicKey::parse(line).map(Self).ok_or(
            "not a minisign public key: give the last line of the .pub file, which starts with RW",
        )
    }
}
