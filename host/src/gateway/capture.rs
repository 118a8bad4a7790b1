//! The latest requests, as received and as sent, for `--capture`. No header is kept.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::budget::{Budget, Charge};
use super::status::{CaptureListing, CapturedBodies};
use crate::base::sync::Mutex;
use crate::wire::api::redact::without_secrets;

/// Past this the oldest go, however few are kept. The newest always stays.
const MAX_BYTES: usize = 64 << 20;
pub(crate) struct Captures {
    capacity: usize,
    by_number: Mutex<BTreeMap<u64, Capture>>,
}

struct Capture {
    listing: CaptureListing,
    bodies: Arc<CapturedBodies>,
    _charge: Charge,
}

impl Captures {
    /// `None` for a capacity of 0.
    pub fn new(capacity: usize) -> Option<Self> {
        (capacity > 0).then(|| Self { capacity, by_number: Mutex::default() })
    }

    /// A body that is not JSON is not kept, since its credentials could not be found. Nor is one
    /// that the budget has no room for.
    pub fn insert(&self, listing: CaptureListing, received: &[u8], sent: &[u8], budget: &Budget) {
        let Ok(_charge) = budget.charge(received.len() + sent.len()) else {
            return tracing::warn!(request = listing.number, "there is no memory for a capture");
        };
        let Some((received, sent)) = without_secrets(received).zip(without_secrets(sent)) else {
            return;
        };
        let mut kept = self.by_number.lock();
        let bodies = Arc::new(CapturedBodies { received, sent });
        kept.insert(listing.number, Capture { listing, bodies, _charge });
        let size = |it: &Capture| it.bodies.received.len() + it.bodies.sent.len();
        let mut bytes: usize = kept.values().map(size).sum();
        while kept.len() > self.capacity || (bytes > MAX_BYTES && kept.len() > 1) {
            bytes -= kept.pop_first().map_or(0, |(_, oldest)| size(&oldest));
        }
    }

    /// Oldest first.
    pub fn list(&self) -> Vec<CaptureListing> {
        self.by_number.lock().values().map(|capture| capture.listing.clone()).collect()
    }

    pub fn bodies(&self, number: u64) -> Option<Arc<CapturedBodies>> {
        self.by_number.lock().get(&number).map(|capture| Arc::clone(&capture.bodies))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn past_the_bound_on_bytes_the_oldest_go() {
        let (captures, body) = (Captures::new(10).unwrap(), format!("{:1$}", "0", 60_000));
        let large = body.clone() + &" ".repeat(MAX_BYTES / 2 - 2 * body.len());
        for (number, body) in [(1, &body), (2, &body), (3, &large)] {
            captures.insert(
                CaptureListing { number, ..Default::default() },
                body.as_bytes(),
                body.as_bytes(),
                &Budget::default(),
            );
        }
        assert_eq!(captures.list().iter().map(|it| it.number).collect::<Vec<_>>(), [2, 3]);
    }
}
