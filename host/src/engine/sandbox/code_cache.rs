//! Compiled code on disk. Any trouble with it is a miss, never an error.
//!
//! Whoever can write here can run code in the host, so the folder must be this user's alone.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use cap_std::fs::Dir;
use sha2::{Digest, Sha256};
use wasmtime::Engine;
use wasmtime::component::Component;

use crate::base::digest::sha256_of;
use crate::base::files::write_atomically;
use crate::engine::config::Limits;

/// Past this, the oldest files go. A JavaScript plugin takes about 40 MiB.
const MAX_CACHE_BYTES: u64 = 1 << 30;

/// A temporary file this old is from a process that was killed while it wrote.
const ABANDONED_AFTER: Duration = Duration::from_secs(3600);

const CHECKSUM_BYTES: usize = 32;

/// The place of one plugin's code.
pub(super) struct CodeCache {
    dir: Dir,
    folder: PathBuf,
    file: String,
}

impl CodeCache {
    pub fn open(cache_dir: &Path, engine: &Engine, sha256: &str, limits: &Limits) -> Option<Self> {
        let folder = cache_dir.join("code");
        let dir = open_private(&folder).ok()?;
        // A hit skips the scan before compiling, so what that scan depends on is in the key.
        let scan = (env!("CARGO_PKG_VERSION"), limits.functions, limits.function_bytes);
        let key = sha256_of((sha256, scan, engine.precompile_compatibility_hash()));
        Some(Self { dir, folder, file: hex::encode(key) })
    }

    pub fn load(&self, engine: &Engine) -> Option<Component> {
        // Read, not mapped: a mapped file that is cut short later would crash the process.
        let bytes = self.dir.read(&self.file).ok()?;
        let (code, checksum) = bytes.split_last_chunk::<CHECKSUM_BYTES>()?;
        if *checksum != self.checksum(code) {
            return None;
        }
        #[expect(unsafe_code, reason = "wasmtime cannot check that compiled code is its own")]
        // SAFETY: only this user can write to the folder, and the checksum shows that these are the
        // bytes that `store` got from `Component::serialize` for this plugin and this engine.
        unsafe { Component::deserialize(engine, code) }.ok()
    }

    pub fn store(&self, component: &Component) {
        if let Ok(mut bytes) = component.serialize() {
            bytes.extend(self.checksum(&bytes));
            if write_atomically(&self.folder.join(&self.file), &bytes).is_ok() {
                self.prune().ok();
            }
        }
    }

    /// Covers the name too, so that one plugin's file cannot stand in for another's.
    fn checksum(&self, code: &[u8]) -> [u8; CHECKSUM_BYTES] {
        Sha256::new().chain_update(&self.file).chain_update(code).finalize().into()
    }

    fn prune(&self) -> io::Result<()> {
        let mut files = Vec::new();
        for entry in self.dir.entries()? {
            let entry = entry?;
            let metadata = entry.metadata()?;
            files.push((metadata.modified()?, metadata.len(), entry));
        }
        files.sort_by_key(|(modified, ..)| std::cmp::Reverse(*modified));
        let mut total = 0;
        for (modified, size, entry) in files {
            total += size;
            let name = entry.file_name();
            let is_temporary = name.as_encoded_bytes().starts_with(b".tmp");
            let is_old = modified.into_std().elapsed().is_ok_and(|age| age > ABANDONED_AFTER);
            let is_ours = is_temporary || name.len() == self.file.len();
            if (is_ours && total > MAX_CACHE_BYTES) || (is_temporary && is_old) {
                entry.remove_file()?;
            }
        }
        Ok(())
    }
}

fn open_private(folder: &Path) -> io::Result<Dir> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder)?;
    let dir = Dir::open_ambient_dir(folder, cap_std::ambient_authority())?;
    #[cfg(unix)]
    {
        use cap_std::fs::MetadataExt;
        let metadata = dir.dir_metadata()?;
        if metadata.uid() != rustix::process::geteuid().as_raw() || metadata.mode() & 0o077 != 0 {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
    }
    Ok(dir)
}
