//! The keys that a store keeps turns under. None can be turned back into a credential or a text.

use std::fmt;
use std::num::ParseIntError;

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use crate::base::random::random_bits;
use crate::wire::digest::Digest;

/// A key is written as 32 hex digits, since few readers of JSON hold such a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub(crate) struct Key(pub u128);

impl Key {
    /// A key below this one.
    pub fn child(self, kind: &str, value: &[u8]) -> Self {
        let hasher = Sha256::new().chain_update(self.0.to_le_bytes()).chain_update(kind);
        let digest = hasher.chain_update([0]).chain_update(value).finalize();
        Self(u128::from_le_bytes(*digest.first_chunk().expect("a SHA-256 is 32 bytes")))
    }

    pub fn with_digest(self, kind: &str, digest: Digest) -> Self {
        self.child(kind, &digest.to_le_bytes())
    }

    pub fn with_key(self, kind: &str, key: Self) -> Self {
        self.child(kind, &key.0.to_le_bytes())
    }

    /// For an id that the upstream gave. Some clients keep only its letters and digits.
    pub fn with_upstream_id(self, id: &str) -> Self {
        self.child("id", &id.bytes().filter(u8::is_ascii_alphanumeric).collect::<Vec<_>>())
    }

    /// A key that no other request, in any process, has.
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
