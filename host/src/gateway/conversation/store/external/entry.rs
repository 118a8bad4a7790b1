//! A value as a store keeps it outside this process: `VERSION CHECKSUM JSON`.

use serde::Serialize;
use serde::de::DeserializeOwned;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::apply::key::Key;
use crate::gateway::conversation::store::failure::{Failure, Kind, Result};

/// Of the entries, and of the tables that hold them. It goes up with any change that an earlier
/// release would misread, so not for a new field with a default. `tests/fixtures/state` has a file
/// of each version.
pub(super) const FORMAT_VERSION: u32 = 1;

pub(super) fn encode(key: Key, value: &impl Serialize) -> Vec<u8> {
    let json = serde_json::to_vec(value).expect("what is stored has only strings for keys");
    [format!("{FORMAT_VERSION} {} ", checksum(key, &json)).into_bytes(), json].concat()
}

pub(super) fn decode<T: DeserializeOwned>(key: Key, entry: &[u8]) -> Result<T> {
    let mut parts = entry.splitn(3, |byte| *byte == b' ');
    let version = parts.next().and_then(|digits| str::from_utf8(digits).ok()?.parse::<u32>().ok());
    match (version, parts.next(), parts.next()) {
        (Some(FORMAT_VERSION), Some(sum), Some(json)) if sum == checksum(key, json).as_bytes() => {
            // serde's message could quote the prompt.
            serde_json::from_slice(json).map_err(|_| damaged())
        }
        // A newer release raises the whole store's version before it writes an entry.
        _ => Err(damaged()),
    }
}

pub(super) fn damaged() -> Failure {
    Failure::new(Kind::DamagedEntry, "an entry is damaged, so its conversation is forgotten")
}

pub(super) fn newer(version: impl std::fmt::Display) -> Failure {
    let message =
        format!("it has format {version}, and this release reads format {FORMAT_VERSION}");
    Failure::new(Kind::Newer, message)
}

/// It covers the key, so that an entry in the wrong place cannot reach another conversation.
fn checksum(key: Key, json: &[u8]) -> String {
    format!("{:016x}", xxh3_64_with_seed(json, key.0 as u64))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_that_is_changed_cut_or_moved_is_damaged() {
        let entry = encode(Key(1), &"some text");
        assert_eq!(decode::<String>(Key(1), &entry).unwrap(), "some text");
        assert!(decode::<String>(Key(2), &entry).is_err());
        for at in 0..entry.len() {
            let mut changed = entry.clone();
            changed[at] ^= 2;
            assert!(decode::<String>(Key(1), &changed).is_err(), "changed at {at}");
            assert!(decode::<String>(Key(1), &entry[..at]).is_err(), "cut at {at}");
        }
    }
}
