//! SHA-256, as plugins, prompts and cache files are named by it.

use sha2::{Digest, Sha256};

pub(crate) fn sha256_hex(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}

pub(crate) fn fingerprint(text: &str) -> String {
    format!("sha256:{}", sha256_hex(text))
}
