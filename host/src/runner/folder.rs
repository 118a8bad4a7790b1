//! An attempt's folder: the names that are ours, and reading what an agent has left in it.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use globset::GlobSet;
use rustix::fs::OFlags;

use super::history::{Cause, Failure};
use crate::base::files::decode_lossy;
use crate::base::text::{byte_size, printable};

pub(super) const INPUT: &str = "input.md";
pub(super) const SYSTEM: &str = "system.md";
pub(super) const OUTPUT: &str = "output.md";
pub(super) const FAILURE: &str = "failure.md";
pub(super) const STDOUT: &str = "stdout.log";
pub(super) const STDERR: &str = "stderr.log";
const STATUS: &str = "status.md";
/// The folder for the `output.md` of earlier stages and phases.
pub(super) const HANDOVER: &str = "handover";

/// For `output.md`, and for each stream of a command.
pub(super) const MAX_OUTPUT_BYTES: usize = 16 << 20;
const STATUS_TAIL_BYTES: u64 = 4096;

/// Whether this path, relative to the folder, is one that the run itself uses.
pub(super) fn is_reserved(path: &Path) -> bool {
    let first = path.iter().next().unwrap_or_default().to_string_lossy();
    [INPUT, SYSTEM, OUTPUT, FAILURE, STDOUT, STDERR, STATUS, HANDOVER].contains(&&*first)
        || first.starts_with("hooks.") && first.ends_with(".log")
}

/// Makes a new file in place of whatever is there, so that no link or pipe is written through.
pub(super) fn create(path: &Path) -> io::Result<File> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    fs::remove_file(path).or_else(|_| fs::remove_dir_all(path)).ok();
    File::create_new(path)
}

/// Copies the contents and the permissions.
pub(super) fn copy(from: &Path, to: &Path) -> io::Result<File> {
    let (mut source, mut target) = (File::open(from)?, create(to)?);
    io::copy(&mut source, &mut target)?;
    target.set_permissions(source.metadata()?.permissions())?;
    Ok(target)
}

/// Opens a regular file. It follows no link and waits for no pipe.
fn open_regular(path: &Path) -> io::Result<File> {
    let kind = path.symlink_metadata()?.file_type();
    let other = match kind {
        _ if kind.is_file() => {
            let flags = (OFlags::NOFOLLOW | OFlags::NONBLOCK).bits().cast_signed();
            return File::options().read(true).custom_flags(flags).open(path);
        }
        _ if kind.is_symlink() => "a link",
        _ if kind.is_fifo() => "a pipe",
        _ if kind.is_dir() => "a folder",
        _ => "a socket or a device",
    };
    Err(io::Error::other(format!("it is {other}, not a regular file")))
}

fn unusable(name: impl AsRef<Path>, error: &io::Error) -> Failure {
    let name = printable(&name.as_ref().to_string_lossy(), 200);
    Failure::new(Cause::BadOutput, format!("{name} cannot be used: {error}"))
}

pub(super) fn check_output_size(folder: &Path) -> Result<(), Failure> {
    let size = folder.join(OUTPUT).symlink_metadata().map_or(0, |file| file.len());
    if size > MAX_OUTPUT_BYTES as u64 {
        let message = format!("wrote more than {} to {OUTPUT}", byte_size(MAX_OUTPUT_BYTES));
        return Err(Failure::new(Cause::Flood, message));
    }
    Ok(())
}

/// The text of `output.md`, if it is there and not blank.
pub(super) fn read_output(folder: &Path) -> Result<Option<String>, Failure> {
    check_output_size(folder)
        .map_err(|it| Failure::new(it.cause, format!("the agent {}", it.message)))?;
    let mut bytes = Vec::new();
    let read = open_regular(&folder.join(OUTPUT)).and_then(|file| match file.metadata()?.nlink() {
        ..=1 => file.take(MAX_OUTPUT_BYTES as u64).read_to_end(&mut bytes),
        _ => Err(io::Error::other("it is a hard link to another file")),
    });
    match read {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(unusable(OUTPUT, &error)),
        _ => Ok(Some(decode_lossy(&bytes).0).filter(|text| !text.trim().is_empty())),
    }
}

/// The files that `globs` name, or that are in a folder which they name.
pub(super) fn outputs(folder: &Path, globs: &GlobSet) -> Result<Vec<PathBuf>, Failure> {
    if globs.is_empty() {
        return Ok(Vec::new());
    }
    let mut names = list(folder).map_err(|error| unusable("the folder", &error))?;
    names.retain(|name| !is_reserved(name) && is_output(name, globs));
    for name in &names {
        open_regular(&folder.join(name)).map_err(|error| unusable(name, &error))?;
    }
    Ok(names)
}

pub(super) fn is_output(name: &Path, globs: &GlobSet) -> bool {
    name.ancestors().any(|path| !path.as_os_str().is_empty() && globs.is_match(path))
}

/// All but the folders below `root`, relative to it and sorted. Links are not followed.
pub(super) fn list(root: &Path) -> io::Result<Vec<PathBuf>> {
    let (mut names, mut folders) = (Vec::new(), vec![PathBuf::new()]);
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(root.join(&folder))? {
            let entry = entry?;
            let found = if entry.file_type()?.is_dir() { &mut folders } else { &mut names };
            found.push(folder.join(entry.file_name()));
        }
    }
    names.sort();
    Ok(names)
}

/// The last line of the agent's `status.md`, safe for a terminal.
pub(crate) fn status_line(folder: &Path) -> Option<String> {
    let mut file = open_regular(&folder.join(STATUS)).ok()?;
    let start = file.metadata().ok()?.len().saturating_sub(STATUS_TAIL_BYTES);
    file.seek(SeekFrom::Start(start)).ok()?;
    let mut tail = Vec::new();
    file.take(STATUS_TAIL_BYTES).read_to_end(&mut tail).ok()?;
    Some(printable(decode_lossy(&tail).0.trim().lines().next_back()?.trim(), 200))
}
