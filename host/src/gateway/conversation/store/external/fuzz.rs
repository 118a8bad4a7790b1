//! Entries as a store could give them back: damaged, or whole with anything in them.

use std::collections::HashMap;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::Decoder;
use super::entry::{decode, encode};
use crate::apply::key::Key;
use crate::gateway::conversation::store::rows::{Kept, KeptPart, KeptTurn, Line, Link};
use crate::gateway::conversation::store::{Summary, Turn};
use crate::wire::cache::digests::Preamble;

/// With a NUL between each two: the JSON of a turn, of its head and of its preamble, and the next
/// request. The checksums are added here, since no fuzzer would guess one.
pub(crate) fn fuzz_stored_entry(bytes: &[u8]) {
    decode::<Turn>(Key(0), bytes).ok();

    let mut fields = bytes.split(|byte| *byte == 0);
    let mut entries = HashMap::new();
    for (key, json) in [0, 1, 2].map(Key).into_iter().zip(&mut fields) {
        let Ok(json) = serde_json::from_slice::<&RawValue>(json) else { continue };
        let entry = encode(key, &json);
        refuses_damage(key, &entry, bytes.len());
        writes_what_it_read::<Turn>(key, &entry);
        writes_what_it_read::<Preamble>(key, &entry);
        writes_what_it_read::<Summary>(key, &entry);
        writes_what_it_read::<Link>(key, &entry);
        writes_what_it_read::<Line>(key, &entry);
        writes_what_it_read::<Kept>(key, &entry);
        entries.insert(key, entry);
    }

    let [head, preamble] = [1, 2].map(|key| KeptPart { entry: Key(key), bytes: 0 });
    let kept = KeptTurn { entry: Key(0), bytes: 0, head: Some(head), preamble };
    let mut decoder = Decoder { entries, turns: HashMap::new() };
    decoder.turn(kept).ok();
}

fn refuses_damage(key: Key, entry: &[u8], choice: usize) {
    let loads = |key, entry: &[u8]| decode::<Box<RawValue>>(key, entry).is_ok();
    let (at, mut changed) = (choice % entry.len(), entry.to_vec());
    changed[at] ^= 1 << (choice % 8);
    assert!(loads(key, entry));
    assert!(!loads(key, &changed) && !loads(key, &entry[..at]) && !loads(Key(key.0 + 1), entry));
}

fn writes_what_it_read<T: Serialize + DeserializeOwned>(key: Key, entry: &[u8]) {
    let Ok(value) = decode::<T>(key, entry) else { return };
    let written = encode(key, &value);
    let again = decode::<T>(key, &written).expect("what we wrote loads");
    assert_eq!(str::from_utf8(&encode(key, &again)), str::from_utf8(&written));
}
