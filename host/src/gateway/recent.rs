//! Bodies that were sent lately, found by a sample of a new body's bytes.
//!
//! A request's conversation is known only once it has been read. So this is a guess, which decides
//! how quickly the request is read and nothing else.

use xxhash_rust::xxh3::xxh3_64;

use super::key::Key;
use crate::engine::memo::{Memo, Weigh};
use crate::wire::document::Indexed;

/// Most of these are also kept to diagnose a break, and take their memory once.
const KEPT_BYTES: usize = 32 << 20;
const SAMPLE_BYTES: usize = 512;

/// Each credential has its own, so that no client's timing says what another has sent.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Sample(Key, u64);

pub(crate) struct RecentBodies(Memo<Sample, Indexed>);

impl Weigh for Indexed {
    fn weight(&self) -> usize {
        self.bytes().len() + self.index_bytes()
    }
}

impl Sample {
    /// It is taken at an offset that stays the same until a growing body has doubled.
    pub fn of(scope: Key, body: &[u8]) -> Self {
        let start = (body.len() + 1).next_power_of_two() / 4;
        Self(scope, xxh3_64(&body[start..body.len().min(start + SAMPLE_BYTES)]))
    }
}

impl RecentBodies {
    pub fn new() -> Self {
        Self(Memo::new(KEPT_BYTES))
    }

    pub fn like(&self, sample: Sample) -> Option<std::sync::Arc<Indexed>> {
        self.0.get(&sample)
    }

    /// `sample` is of the request as it came.
    pub fn keep(&self, sample: Sample, sent: Indexed) {
        self.0.insert(sample, sent);
    }
}
