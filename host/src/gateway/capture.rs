//! The latest requests, as received and as sent, for `--capture`. No header is kept.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::budget::{Budget, Charge};
use super::status::{CaptureListing, CapturedBodies};
use crate::wire::document::{Document, Json, Splices};

/// Past this the oldest go, however few are kept. The newest always stays.
const MAX_BYTES: usize = 64 << 20;
/// How the letters of a key end whose value is a credential: for a router, a search index, or an MCP
/// server that the provider calls.
const SECRET_ENDINGS: [&str; 11] = [
    "apikey",
    "accesskey",
    "privatekey",
    "token",
    "secret",
    "secrets",
    "password",
    "credentials",
    "authorization",
    "authentication",
    "headers",
];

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
    pub fn keep(&self, listing: CaptureListing, received: &[u8], sent: &[u8], budget: &Budget) {
        let Ok(_charge) = budget.charge(received.len() + sent.len()) else {
            return tracing::warn!(request = listing.number, "there is no memory for a capture");
        };
        let Some((received, sent)) = without_secrets(received).zip(without_secrets(sent)) else {
            return;
        };
        let mut kept = self.lock();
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
        self.lock().values().map(|capture| capture.listing.clone()).collect()
    }

    pub fn bodies(&self, number: u64) -> Option<Arc<CapturedBodies>> {
        self.lock().get(&number).map(|capture| Arc::clone(&capture.bodies))
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<u64, Capture>> {
        self.by_number.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn without_secrets(body: &[u8]) -> Option<String> {
    let document = Document::from_bytes(body).ok()?;
    let mut splices = document.splices();
    for (key, value) in document.root().fields() {
        if key.is_any_of(&["messages", "input"]) {
            // The conversation is the model's to read, whatever its keys are called.
            value.items().for_each(|item| redact(item.get("tools"), &mut splices));
        } else {
            redact_field(key, value, &mut splices);
        }
    }
    Some(splices.apply())
}

fn redact<'d>(json: Json<'d>, splices: &mut Splices<'d>) {
    json.items().for_each(|item| redact(item, splices));
    // A schema's keys only name things.
    if !json.get("properties").is_object() {
        json.fields().for_each(|(key, value)| redact_field(key, value, splices));
    }
}

fn redact_field<'d>(key: Json<'d>, value: Json<'d>, splices: &mut Splices<'d>) {
    let name = key.text().unwrap_or_default().to_lowercase().replace(['_', '-'], "");
    let is_secret = SECRET_ENDINGS.iter().any(|ending| name.ends_with(ending));
    if is_secret && (value.is_text() || value.is_object() || value.is_array()) {
        splices.replace(value, "[not captured]");
    } else if let Some(url) = value.text().filter(|_| name.ends_with("url")) {
        // Its user, its path or its query may be the secret.
        if let Ok(url) = reqwest::Url::parse(&url) {
            splices.replace(value, url.origin().ascii_serialization());
        }
    } else {
        redact(value, splices);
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
            captures.keep(
                CaptureListing { number, ..Default::default() },
                body.as_bytes(),
                body.as_bytes(),
                &Budget::default(),
            );
        }
        assert_eq!(captures.list().iter().map(|it| it.number).collect::<Vec<_>>(), [2, 3]);
    }
}
