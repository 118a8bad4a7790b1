//! Finds the plugin files in a directory.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::Path;
use std::sync::Arc;

use super::{Candidate, Origin, Plugin, file_stem, has_extension};
use crate::base::diagnostic::{Code, Diagnostic, Error, Result};
use crate::base::files::{Folder, ReadLog, decode_lossy};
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
    log.checked(|| scan(&Folder::open(path, &config.allow_links, log)?, config, log))
}

fn scan(folder: &Folder, config: &Config, log: &ReadLog) -> Result<Vec<Candidate>> {
    // Opened once, so that all files come from one generation.
    let generation = folder.subfolder(GENERATION_LINK).ok();
    let mut homes = BTreeMap::new();
    for (name, kind) in folder.entries(may_be_plugin)? {
        if generation.is_none() || !kind.is_symlink() {
            homes.insert(name, folder);
        }
    }
    if let Some(generation) = &generation {
        homes.extend(
            generation.entries(may_be_plugin)?.into_iter().map(|(name, _)| (name, generation)),
        );
    }

    let mut candidates = Vec::new();
    for (name, home) in homes {
        let file = folder.path().join(&name);
        let bytes = home.read(&name, config.limits.plugin_bytes);
        let bytes = bytes.and_then(|bytes| log.expect_finished(&file).map(|()| bytes));
        if let Some(plugin) = bytes.and_then(|bytes| plugin_in(&file, bytes, log)).transpose() {
            let mut candidate =
                Candidate::new(file_stem(&file), Origin::File(file), plugin.map(Arc::new));
            if config.trust.needs_signatures() {
                let signature = Path::new(&name).with_added_extension("minisig");
                candidate.signature = Some(home.read(signature, SIGNATURE_BYTES));
            }
            candidates.push(candidate);
        }
    }
    if candidates.is_empty() && config.plugin_dirs.is_some() {
        folder
            .pass_over("plugin", "a plugin is a `.wasm` or `.md` file directly in this directory");
    }
    Ok(candidates)
}

/// `None` for Markdown that is no plugin. Only a README is beyond the doubt that it was meant as one.
fn plugin_in(file: &Path, bytes: Vec<u8>, log: &ReadLog) -> Result<Option<Plugin>> {
    if has_extension(file, "md") && file_stem(file) != "readme" {
        let (text, _) = decode_lossy(&bytes);
        // A crash can leave a file with its length and none of its bytes.
        let text = text.trim_start_matches(|c: char| c.is_whitespace() || c == '\0');
        if text.is_empty() {
            let error = Error::new(Code::NOT_A_PLUGIN, "the file is empty");
            return Err(error.with_hint("restore it, or remove it").at(file.display()).softened());
        }
        if text.split(['\r', '\n']).next().map(str::trim_end) == Some("---") {
            let message = format!("{}: starts with `---`, so it is not a plugin", file.display());
            let hint = "a plugin's manifest is TOML, between two `+++` lines";
            log.pass_over(Diagnostic::info(Code::PASSED_OVER, message).with_hint(hint));
        }
    }
    Plugin::from_file(file, bytes)
}

fn may_be_plugin(name: &OsStr, _is_file: bool) -> bool {
    let (file, is_hidden) = (Path::new(name), name.as_encoded_bytes().starts_with(b"."));
    !is_hidden && (has_extension(file, "wasm") || has_extension(file, "md"))
}
