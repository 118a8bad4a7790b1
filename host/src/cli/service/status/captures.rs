//! `host status --capture DIR`: the requests that a server kept, as files for `host diff`.

use std::path::Path;

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;

use crate::base::diagnostic::{self, Code};
use crate::base::files::Batch;
use crate::engine::answer::to_json;
use crate::gateway::status::{CaptureListing, CapturedBodies};

/// Gives how many requests were written. `ask` gets the JSON at one of the server's paths.
pub fn save(dir: &Path, ask: impl Fn(&str) -> diagnostic::Result<Value>) -> Result<usize> {
    let listed = Vec::<CaptureListing>::deserialize(ask("/api/captures")?)?;
    // They hold whole conversations.
    let mut files = Batch::private();
    let mut saved = Vec::new();
    for listing in listed {
        let bodies = match ask(&format!("/api/captures/{}", listing.number)) {
            // Newer requests have pushed it out since it was listed.
            Err(error) if error.code() == Code::NOT_CAPTURED => continue,
            answer => CapturedBodies::deserialize(answer?)?,
        };
        for (side, body) in [("received", bodies.received), ("sent", bodies.sent)] {
            let file = dir.join(format!("{:04}-{side}.json", listing.number));
            files.add(file, body.as_bytes())?;
        }
        saved.push(listing);
    }
    files.add(dir.join("index.json"), to_json(&saved).as_bytes())?;
    files.commit()?;
    Ok(saved.len())
}
