//! Reading and writing files: within a size limit, without hanging, and never half-written.

mod folder;
mod read_log;

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

use crate::base::diagnostic::{Code, Error, Result};
use crate::base::text::byte_size;
pub(crate) use folder::{Folder, Location};
pub(crate) use read_log::ReadLog;

/// Reads a file that the user named, or standard input for `-`.
pub(crate) fn read_bytes(path: &Path, limit: usize) -> Result<Vec<u8>> {
    ReadLog::default().read_bytes(path, limit)
}

/// As [`read_bytes`], for text.
pub(crate) fn read_text(path: &Path, limit: usize) -> Result<String> {
    ReadLog::default().read_text(path, limit)
}

impl ReadLog {
    /// As [`read_text`], and records it.
    pub fn read_text(&self, path: &Path, limit: usize) -> Result<String> {
        decode(&self.read_bytes(path, limit)?).map_err(|error| error.at(path.display()))
    }

    fn read_bytes(&self, path: &Path, limit: usize) -> Result<Vec<u8>> {
        let read = if path == Path::new("-") {
            read_limited(io::stdin(), 0, limit)
        } else {
            self.note_contents(path, self.stamp(path));
            let opened = File::open(path).and_then(|file| Ok((file.metadata()?.len(), file)));
            let opened = opened.map_err(|error| self.io_error(&error));
            opened.and_then(|(size, file)| read_limited(file, size, limit))
        };
        read.map_err(|error| error.at(path.display()))
    }

    fn io_error(&self, error: &io::Error) -> Error {
        self.note_error(error);
        io_error(error)
    }
}

/// Text from UTF-8, or from UTF-16 with a byte order mark.
pub(crate) fn decode(bytes: &[u8]) -> Result<String> {
    match decode_lossy(bytes) {
        (text, false) => Ok(text),
        (_, true) => Err(Error::new(Code::INVALID_ENCODING, "the text is not valid UTF-8")),
    }
}

/// As [`decode`], with U+FFFD for bad bytes, and whether there were any.
pub(crate) fn decode_lossy(bytes: &[u8]) -> (String, bool) {
    let (text, _, damaged) = encoding_rs::UTF_8.decode(bytes);
    (text.into_owned(), damaged)
}

/// Replaces `path` in one step, so that a reader or a crash never leaves part of a file.
pub(crate) fn write_atomically(path: &Path, bytes: &[u8]) -> Result<()> {
    let write = || -> io::Result<()> {
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
        let mut file = builder.tempfile_in(folder.unwrap_or(Path::new(".")))?;
        file.write_all(bytes)?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        Ok(())
    };
    write().map_err(|error| Error::new(Code::WRITE_FAILED, error.to_string()).at(path.display()))
}

fn read_limited(source: impl Read, stated_size: u64, limit: usize) -> Result<Vec<u8>> {
    if stated_size > limit as u64 {
        return Err(too_large(limit));
    }
    let mut bytes = Vec::with_capacity(stated_size as usize + 1);
    let read = source.take((limit as u64).saturating_add(1)).read_to_end(&mut bytes);
    match read.map_err(|error| io_error(&error))? {
        size if size > limit => Err(too_large(limit)),
        _ => Ok(bytes),
    }
}

pub(crate) fn too_large(limit: usize) -> Error {
    Error::new(Code::FILE_TOO_LARGE, format!("larger than the limit of {}", byte_size(limit)))
}

fn io_error(error: &io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::NotFound => Error::new(Code::FILE_MISSING, "does not exist"),
        _ => Error::new(Code::FILE_UNREADABLE, format!("cannot be read: {error}")),
    }
}
