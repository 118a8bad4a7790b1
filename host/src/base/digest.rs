//! SHA-256, as plugins, prompts and cache files are named by it.

use std::hash::{Hash, Hasher};

use sha2::{Digest, Sha256};

pub(crate) fn sha256_hex(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}

#[cfg(all(feature = "cli", unix))]
pub(crate) fn sha256_of_file(path: &std::path::Path) -> std::io::Result<String> {
    let (mut file, mut digest, mut piece) = (std::fs::File::open(path)?, Sha256::new(), [0; 8192]);
    while let length @ 1.. = std::io::Read::read(&mut file, &mut piece)? {
        digest.update(&piece[..length]);
    }
    Ok(hex::encode(digest.finalize()))
}

pub(crate) fn fingerprint(bytes: impl AsRef<[u8]>) -> String {
    format!("sha256:{}", sha256_hex(bytes))
}

/// Of all that `value` feeds a hasher. It may differ between builds, so it is not for storing.
pub(crate) fn sha256_of(value: impl Hash) -> [u8; 32] {
    struct Feed(Sha256);

    impl Hasher for Feed {
        fn write(&mut self, bytes: &[u8]) {
            self.0.update(bytes);
        }

        fn finish(&self) -> u64 {
            0
        }
    }

    let mut feed = Feed(Sha256::new());
    value.hash(&mut feed);
    feed.0.finalize().into()
}
