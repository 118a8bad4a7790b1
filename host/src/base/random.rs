//! Values that no other call, in any process, gives.

use std::hash::{BuildHasher, RandomState};

pub(crate) fn random_bits() -> u128 {
    // Each has another key, from the system's entropy.
    let secret = RandomState::new();
    u128::from(secret.hash_one(0)) << 64 | u128::from(secret.hash_one(1))
}
