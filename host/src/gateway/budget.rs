//! The one budget for the server's buffers: requests, their decoded and spliced copies, replies that
//! are held, and captures. Each is counted from before it is filled until it is freed.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;

use crate::base::diagnostic::{Code, Error, Result};

const MIN_BUDGET_BYTES: usize = 256 << 20;
/// The largest request must fit with its copies, and with what is kept of earlier ones.
const REQUESTS_IN_BUDGET: usize = 8;
/// Large buffers leave this much, so that they never cost a small request or reply its answer.
const RESERVED_BYTES: usize = 32 << 20;
pub(crate) const SMALL_BYTES: usize = 1 << 20;

/// Clones share one.
#[derive(Clone, Default)]
pub(crate) struct Budget(Arc<Counts>);

#[derive(Default)]
struct Counts {
    used: AtomicUsize,
    request_limit: AtomicUsize,
    freed: AtomicUsize,
}

/// Bytes of the budget, which go back to it when this is dropped.
pub(crate) struct Charge {
    budget: Budget,
    bytes: usize,
}

struct Charged<T> {
    buffer: T,
    _charge: Charge,
}

impl Budget {
    /// The budget grows with `request-bytes`, which a reload can change.
    pub fn allow_requests_of(&self, bytes: usize) {
        self.0.request_limit.store(bytes, Ordering::Relaxed);
    }

    pub fn used(&self) -> usize {
        self.0.used.load(Ordering::Relaxed)
    }

    /// How many bytes have come back since the last call.
    pub fn take_freed(&self) -> usize {
        self.0.freed.swap(0, Ordering::Relaxed)
    }

    pub fn nothing(&self) -> Charge {
        Charge { budget: self.clone(), bytes: 0 }
    }

    /// Fails with `overloaded` if there is no room.
    pub fn charge(&self, bytes: usize) -> Result<Charge> {
        let mut charge = self.nothing();
        charge.resize(bytes)?;
        Ok(charge)
    }
}

impl Charge {
    /// To shrink never fails. After a failure it is as it was.
    pub fn resize(&mut self, bytes: usize) -> Result<()> {
        let Counts { used, request_limit, .. } = &*self.budget.0;
        if bytes < self.bytes {
            used.fetch_sub(self.bytes - bytes, Ordering::Relaxed);
        } else if bytes > self.bytes {
            let all = request_limit.load(Ordering::Relaxed).saturating_mul(REQUESTS_IN_BUDGET);
            let room =
                all.max(MIN_BUDGET_BYTES) - if bytes > SMALL_BYTES { RESERVED_BYTES } else { 0 };
            let grow = |used: usize| used.checked_add(bytes - self.bytes).filter(|it| *it <= room);
            used.fetch_update(Ordering::Relaxed, Ordering::Relaxed, grow)
                .map_err(|_| Error::new(Code::OVERLOADED, "too many large bodies are in memory"))?;
        }
        self.bytes = bytes;
        Ok(())
    }

    /// Makes it the charge for `buffer`, until the last clone of that is dropped.
    pub fn attach(mut self, buffer: impl AsRef<[u8]> + Send + 'static) -> Result<Bytes> {
        self.resize(buffer.as_ref().len())?;
        Ok(Bytes::from_owner(Charged { buffer, _charge: self }))
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.budget.0.used.fetch_sub(self.bytes, Ordering::Relaxed);
        self.budget.0.freed.fetch_add(self.bytes, Ordering::Relaxed);
    }
}

impl<T: AsRef<[u8]>> AsRef<[u8]> for Charged<T> {
    fn as_ref(&self) -> &[u8] {
        self.buffer.as_ref()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn large_buffers_leave_room_for_small_ones_and_all_comes_back() {
        let budget = Budget::default();
        let mut large = budget.charge(MIN_BUDGET_BYTES - RESERVED_BYTES).unwrap();
        assert!(large.resize(MIN_BUDGET_BYTES - RESERVED_BYTES + 1).is_err());
        let small: Vec<_> = std::iter::from_fn(|| budget.charge(SMALL_BYTES).ok()).collect();
        assert_eq!((small.len(), budget.used()), (32, MIN_BUDGET_BYTES));
        budget.allow_requests_of(64 << 20);
        assert!(budget.charge(64 << 20).is_ok());

        let part = large.attach(vec![0; 10]).unwrap().slice(..1);
        drop(small);
        assert_eq!(budget.used(), 10);
        drop(part);
        assert_eq!(budget.used(), 0);
    }
}
