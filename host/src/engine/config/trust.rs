//! `[trust]`: who may supply plugins.

use std::path::PathBuf;

use minisign_verify::PublicKey;
use schemars::JsonSchema;
use serde::Deserialize;

/// Who may supply plugins.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct TrustConfig {
    /// Minisign public keys. With any, each directory plugin needs a `.minisig` by one of them.
    #[schemars(with = "Vec<String>")]
    pub keys: Vec<TrustedKey>,
    /// Where to look for a lock. `None` for nowhere.
    #[serde(skip)]
    pub lock_file: Option<PathBuf>,
}

/// The last line of a `minisign.pub`, or the whole of it.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct TrustedKey(pub PublicKey);

impl TryFrom<String> for TrustedKey {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let line = text.trim().lines().next_back().unwrap_or_default();
        PublicKey::from_base64(line.trim()).map(Self).map_err(|_| {
            "not a minisign public key: give the last line of the .pub file, which starts with RW"
        })
    }
}
