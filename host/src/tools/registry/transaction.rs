//! Adds files and replaces the lock, all or nothing. The lock's rename is the moment that decides.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use crate::base::diagnostic::{Code, Error, Result};
use crate::base::files::{read_bytes, write_failed};

/// Waits until this process is gone. If the staged lock, `$1`, was never renamed, it takes all back.
const GUARD: &str = r#"read -r _; if [ -e "$1" ]; then rm -f -- "$@"; fi"#;

/// `reservation` is held until the work is done or undone. A plugin's file is never replaced. Its
/// signature may be, and is then not taken back, since the new one is for the same bytes.
pub(super) fn commit(
    (file, bytes): (&Path, &[u8]),
    signature: Option<&[u8]>,
    (lock_file, lock_text): (&Path, &str),
    reservation: Option<&File>,
) -> Result<()> {
    let is_new = |path: &Path| path.symlink_metadata().is_err();
    if !is_new(file) && !has_bytes(file, bytes) {
        let error = Error::new(Code::FILE_EXISTS, "is in the way, so nothing was installed");
        return Err(error.with_hint("move the file away").at(file.display()));
    }
    // The signature first, so that the plugin is never there without it.
    let signature = signature.map(|bytes| (file.with_added_extension("minisig"), bytes));
    let mut missing: Vec<_> = signature.into_iter().chain([(file.into(), bytes)]).collect();
    missing.retain(|(path, bytes)| !has_bytes(path, bytes));
    let written = missing
        .iter()
        .flat_map(|(path, _)| [staged(path)].into_iter().chain(is_new(path).then(|| path.clone())));
    let _undo = Undo::new([staged(lock_file)].into_iter().chain(written).collect(), reservation);
    stage(lock_file, lock_text.as_bytes()).map_err(write_failed(lock_file))?;
    for (path, bytes) in &missing {
        stage(path, bytes).map_err(write_failed(path))?;
    }
    // Together, so that a running server is unlikely to look in between.
    let paths = missing.iter().map(|(path, _)| path.as_path());
    paths
        .chain([lock_file])
        .try_for_each(|path| fs::rename(staged(path), path).map_err(write_failed(path)))
}

pub(super) fn has_bytes(path: &Path, bytes: &[u8]) -> bool {
    read_bytes(path, bytes.len()).is_ok_and(|found| found == bytes)
}

/// Hidden, so that no host loads it, and always the same, so that a retry clears it away.
fn staged(path: &Path) -> PathBuf {
    path.with_file_name(format!(".{}.incoming", path.file_name().unwrap_or_default().display()))
}

fn stage(path: &Path, bytes: &[u8]) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::remove_file(staged(path)).ok();
    let mut file = File::create_new(staged(path))?;
    file.write_all(bytes)?;
    file.sync_all()
}

/// Removes what an unfinished commit wrote: itself after an error, and by a guard after a kill.
struct Undo {
    /// The staged lock first.
    paths: Vec<PathBuf>,
    /// `None` on a system with no shell.
    guard: Option<Child>,
}

impl Undo {
    fn new(paths: Vec<PathBuf>, reservation: Option<&File>) -> Self {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", GUARD, "sh"]).args(&paths).env_clear().env("PATH", "/usr/bin:/bin");
        let held = reservation.and_then(|file| file.try_clone().ok());
        command.stdin(Stdio::piped()).stdout(held.map_or_else(Stdio::null, Stdio::from));
        // Out of reach of Ctrl-C.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        Self { paths, guard: command.spawn().ok() }
    }
}

impl Drop for Undo {
    fn drop(&mut self) {
        if self.paths[0].exists() {
            self.paths.iter().rev().for_each(|path| drop(fs::remove_file(path)));
        }
        // Closes its input first.
        self.guard.as_mut().map(Child::wait);
    }
}
