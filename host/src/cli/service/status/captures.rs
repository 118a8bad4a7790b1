//! `host status --capture DIR`: the requests that a server kept, as files for `host diff`.

use std::fs::DirBuilder;
use std::path::Path;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::Value;

use crate::base::diagnostic::{self, Code};
use crate::base::files::write_atomically;
use crate::engine::answer::to_json;
use crate::gateway::status::{CaptureListing, CapturedBodies};

/// Gives how many requests were written. `ask` gets the JSON at one of the server's paths.
pub fn save(dir: &Path, ask: impl Fn(&str) -> diagnostic::Result<Value>) -> Result<usize> {
    let listed = Vec::<CaptureListing>::deserialize(ask("/api/captures")?)?;
    let mut folder = DirBuilder::new();
    // They hold whole conversations.
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut folder, 0o700);
    folder.recursive(true).create(dir).with_context(|| format!("cannot make {}", dir.display()))?;

    let mut saved = Vec::new();
    for listing in listed {
        let bodies = match ask(&format!("/api/captures/{}", listing.number)) {
            // Newer requests have pushed it out since it was listed.
            Err(error) if error.code() == Code::NOT_CAPTURED => continue,
            answer => CapturedBodies::deserialize(answer?)?,
        };
        for (side, body) in [("received", bodies.received), ("sent", bodies.sent)] {
            let file = dir.join(format!("{:04}-{side}.json", listing.number));
            write_atomically(&file, body.as_bytes())?;
        }
        saved.push(listing);
    }
    write_atomically(&dir.join("index.json"), to_json(&saved).as_bytes())?;
    Ok(saved.len())
}
