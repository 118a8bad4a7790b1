//! Finds the plugin files in a directory.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::Path;
use std::sync::Arc;

use super::{Candidate, Origin, Plugin, file_stem, has_extension};
use crate::base::diagnostic::Result;
use crate::base::files::{Folder, ReadLog};
use crate::base::minisign::SIGNATURE_BYTES;
use crate::engine::config::Config;

/// Kubernetes keeps a volume's files behind this link, and swaps it in one step.
const GENERATION_LINK: &str = "..data";

/// Every `.wasm` file and Markdown plugin directly in `path`. One that is broken is still listed.
pub(crate) fn scan_directory(
    path: &Path,
    config: &Config,
    log: &ReadLog,
) -> Result<Vec<Candidate>> {
    let folder = Folder::open(path, &config.allow_links, log)?;
    // Opened once, so that all files come from one generation.
    let generation = folder.subfolder(GENERATION_LINK).ok();
    let mut homes = BTreeMap::new();
    for (name, kind) in folder.entries(may_be_plugin)? {
        if generation.is_none() || !kind.is_symlink() {
            homes.insert(name, &folder);
        }
    }
    if let Some(generation) = &generation {
        homes.extend(
            generation.entries(may_be_plugin)?.into_iter().map(|(name, _)| (name, generation)),
        );
    }

    let mut candidates = Vec::new();
    for (name, home) in homes {
        let file = path.join(&name);
        let bytes = home.read(&name, config.limits.plugin_bytes);
        if let Some(plugin) = bytes.and_then(|bytes| Plugin::from_file(&file, bytes)).transpose() {
            let mut candidate =
                Candidate::new(file_stem(&file), Origin::File(file), plugin.map(Arc::new));
            if config.trust.needs_signatures() {
                let signature = Path::new(&name).with_added_extension("minisig");
                candidate.signature = Some(home.read(signature, SIGNATURE_BYTES));
            }
            candidates.push(candidate);
        }
    }
    Ok(candidates)
}

fn may_be_plugin(name: &OsStr, _is_file: bool) -> bool {
    let (file, is_hidden) = (Path::new(name), name.as_encoded_bytes().starts_with(b"."));
    !is_hidden && (has_extension(file, "wasm") || has_extension(file, "md"))
}
