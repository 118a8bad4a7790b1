//! Recent bodies, kept so that the messages which the next request repeats are not read again.

use xxhash_rust::xxh3::xxh3_64;

use crate::apply::key::Key;
use crate::base::diagnostic::Result;
use crate::engine::memo::{Memo, Weigh};
use crate::wire::document::Indexed;

pub(crate) const CACHE_BYTES: usize = 32 << 20;
/// A body that takes about a millisecond to read.
pub(crate) const LARGE_BODY_BYTES: usize = 2 << 20;
const SAMPLE_BYTES: usize = 512;
/// What a sample with no body counts as, so that few of them stay.
const SEEN_BYTES: usize = 4 << 10;

/// A request's conversation is known only once it has been read. So a sample is a guess, which
/// decides how quickly the request is indexed and nothing else.
///
/// Many requests have no next one, and to fill fresh memory with a body takes longer than to read
/// it. So a body is kept only when its sample comes a second time.
pub(crate) struct SampledBodies(Memo<Sample, Option<Indexed>>);

/// Each credential has its own samples, so that no client's timing says what another has sent.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Sample(Key, u64);

impl Sample {
    /// The sample is taken at an offset that stays the same until a growing body has doubled.
    fn of(scope: Key, body: &[u8]) -> Self {
        let start = (body.len() + 1).next_power_of_two() / 4;
        Self(scope, xxh3_64(&body[start..body.len().min(start + SAMPLE_BYTES)]))
    }
}

impl Weigh for Indexed {
    fn weight(&self) -> usize {
        self.bytes().len() + self.index_bytes()
    }
}

impl Weigh for Option<Indexed> {
    fn weight(&self) -> usize {
        self.as_ref().map_or(SEEN_BYTES, Weigh::weight)
    }
}

impl SampledBodies {
    pub fn new() -> Self {
        Self(Memo::new(CACHE_BYTES))
    }

    /// Has `read` index `body` with the help of the last one like it. `to_keep` gives the result
    /// as it is kept.
    pub fn index<T>(
        &self,
        scope: Key,
        body: &[u8],
        read: impl FnOnce(Option<&Indexed>) -> Result<T>,
        to_keep: impl FnOnce(&T) -> Indexed,
    ) -> Result<T> {
        let sample = Sample::of(scope, body);
        let seen = self.0.get(&sample);
        let read = read(seen.as_deref().and_then(Option::as_ref))?;
        self.0.insert(sample, seen.map(|_| to_keep(&read)));
        Ok(read)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_body_helps_its_own_scope_once_its_sample_has_come_twice() {
        let (bodies, body) = (SampledBodies::new(), bytes::Bytes::from(r#"{"messages":[]}"#));
        let is_helped = |scope| {
            let read =
                |earlier: Option<&_>| Ok((Indexed::new(body.clone(), earlier)?, earlier.is_some()));
            bodies.index(Key(scope), &body, read, |it| it.0.clone()).unwrap().1
        };
        assert_eq!([1, 1, 1, 2].map(is_helped), [false, false, true, false]);
    }
}
