//! The keys that a store files turns under. None can be turned back into a credential or a text.

use std::fmt;
use std::num::ParseIntError;

use axum::http::request::Parts;
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use crate::base::random::random_bits;
use crate::wire::cache::digests::Digest;

/// Where the providers and their routers take a key.
const CREDENTIAL_HEADERS: [&str; 4] = ["authorization", "x-api-key", "api-key", "x-goog-api-key"];
const CREDENTIAL_PARAMETERS: [&str; 3] = ["key", "api-key", "api_key"];

/// It is written as 32 hex digits, since few readers of JSON hold such a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub(crate) struct Key(pub u128);

impl Key {
    /// What all keys of one credential at one upstream are derived from.
    pub fn scope(upstream: &str, head: &Parts) -> Self {
        let headers = CREDENTIAL_HEADERS.iter().flat_map(|name| head.headers.get_all(*name));
        let parameters = head.uri.query().unwrap_or_default().split('&').filter(|pair| {
            pair.split_once('=').is_some_and(|(name, _)| CREDENTIAL_PARAMETERS.contains(&name))
        });
        let credentials = headers.map(|it| it.as_bytes()).chain(parameters.map(str::as_bytes));
        credentials.fold(Self(0).with("upstream", upstream.as_bytes()), |key, it| {
            key.with("credential", it)
        })
    }

    /// A key below this one.
    pub fn with(self, kind: &str, value: &[u8]) -> Self {
        let hasher = Sha256::new().chain_update(self.0.to_le_bytes()).chain_update(kind);
        let digest = hasher.chain_update([0]).chain_update(value).finalize();
        Self(u128::from_le_bytes(*digest.first_chunk().expect("a SHA-256 is 32 bytes")))
    }

    pub fn with_digest(self, kind: &str, digest: Digest) -> Self {
        self.with(kind, &digest.to_le_bytes())
    }

    pub fn with_key(self, kind: &str, key: Self) -> Self {
        self.with(kind, &key.0.to_le_bytes())
    }

    /// For an id that the upstream gave. Some clients keep only its letters and digits.
    pub fn with_upstream_id(self, id: &str) -> Self {
        self.with("id", &id.bytes().filter(u8::is_ascii_alphanumeric).collect::<Vec<_>>())
    }

    /// One that no other request, in any process, has.
    pub fn unique() -> Self {
        Self(random_bits())
    }

    /// Enough of it to tell conversations apart in a report.
    pub fn label(self) -> String {
        format!("{:012x}", self.0 >> 80)
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

impl From<Key> for String {
    fn from(key: Key) -> Self {
        key.to_string()
    }
}

impl TryFrom<String> for Key {
    type Error = ParseIntError;

    fn try_from(digits: String) -> Result<Self, ParseIntError> {
        u128::from_str_radix(&digits, 16).map(Self)
    }
}
