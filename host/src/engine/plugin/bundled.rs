//! The plugins inside the binary. `plugins/build.sh` rebuilds them.

use std::sync::Arc;

use super::{Candidate, Origin, Plugin};

macro_rules! embed {
    ($($name:literal),+ $(,)?) => {
        &[$(($name, include_bytes!(concat!("../../../bundled/", $name, ".wasm")))),+]
    };
}

const FILES: &[(&str, &[u8])] =
    embed!["mimo-overlay", "openai-gpt5-overlay", "personality", "reasoning-sandwich"];

pub(crate) fn bundled() -> impl Iterator<Item = Candidate> {
    FILES.iter().map(|&(name, bytes)| {
        Candidate::new(
            name.into(),
            Origin::Bundled,
            Plugin::from_component(bytes.into()).map(Arc::new),
        )
    })
}
