//! Reading and writing files: within a size limit, without hanging, and never half-written.

mod fault;
mod folder;
mod read_log;
mod write;
mod writers;

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use encoding_rs::{DecoderResult, UTF_8};

use crate::base::diagnostic::{Code, Error, Result};
use crate::base::text::byte_size;
pub(crate) use folder::{Folder, Location};
pub(crate) use read_log::ReadLog;
pub(crate) use write::{Batch, write_atomically, write_failed};

/// Reads a file that the user named, or standard input for `-`.
pub(crate) fn read_bytes(path: &Path, limit: usize) -> Result<Vec<u8>> {
    ReadLog::default().read_bytes(path, limit)
}

/// What a message calls a file that the user named.
pub(crate) fn input_name(path: &Path) -> String {
    if path == Path::new("-") { "standard input".into() } else { path.display().to_string() }
}

/// As [`read_bytes`], for text.
pub(crate) fn read_text(path: &Path, limit: usize) -> Result<String> {
    ReadLog::default().read_text(path, limit)
}

impl ReadLog {
    /// As [`read_text`], and records it.
    pub fn read_text(&self, path: &Path, limit: usize) -> Result<String> {
        decode(&self.read_bytes(path, limit)?).map_err(|error| error.at(input_name(path)))
    }

    fn read_bytes(&self, path: &Path, limit: usize) -> Result<Vec<u8>> {
        let read = if path == Path::new("-") {
            self.read_limited(path, io::stdin(), 0, limit)
        } else {
            self.note_contents(path, self.stamp(path));
            let opened = File::open(path).and_then(|file| Ok((file.metadata()?.len(), file)));
            let opened = opened.map_err(|error| self.io_error(path, &error));
            opened.and_then(|(size, file)| self.read_limited(path, file, size, limit))
        };
        read.map_err(|error| error.at(input_name(path)))
    }

    fn read_limited(
        &self,
        path: &Path,
        source: impl Read,
        stated_size: u64,
        limit: usize,
    ) -> Result<Vec<u8>> {
        if stated_size > limit as u64 {
            return Err(too_large(limit));
        }
        let mut bytes = Vec::new();
        let room = bytes.try_reserve_exact(stated_size as usize + 1).map_err(io::Error::from);
        let mut source = source.take((limit as u64).saturating_add(1));
        let read = room.and_then(|()| source.read_to_end(&mut bytes));
        match read.map_err(|error| self.io_error(path, &error))? {
            size if size > limit => Err(too_large(limit)),
            _ => Ok(bytes),
        }
    }
}

/// Text from UTF-8, or from UTF-16 with a byte order mark.
pub(crate) fn decode(bytes: &[u8]) -> Result<String> {
    match decode_lossy(bytes) {
        (text, false) => Ok(text),
        (_, true) => {
            let message = format!("line {} is not valid UTF-8", line_of_damage(bytes));
            Err(Error::new(Code::INVALID_ENCODING, message))
        }
    }
}

/// As [`decode`], with U+FFFD for bad bytes, and whether there were any.
pub(crate) fn decode_lossy(bytes: &[u8]) -> (String, bool) {
    let (text, _, damaged) = UTF_8.decode(bytes);
    (text.into_owned(), damaged)
}

/// The line of the first bad byte or, if there is none, of the first NUL.
pub(crate) fn line_of_damage(bytes: &[u8]) -> usize {
    let mut decoder = UTF_8.new_decoder();
    let room = decoder.max_utf8_buffer_length_without_replacement(bytes.len());
    let mut sound = String::with_capacity(room.unwrap_or_default());
    let (end, _) = decoder.decode_to_string_without_replacement(bytes, &mut sound, true);
    if let (DecoderResult::InputEmpty, Some(nul)) = (end, sound.find('\0')) {
        sound.truncate(nul);
    }
    sound.matches(['\n', '\r']).count() - sound.matches("\r\n").count() + 1
}

pub(crate) fn too_large(limit: usize) -> Error {
    Error::new(Code::FILE_TOO_LARGE, format!("larger than the limit of {}", byte_size(limit)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn damage_is_given_its_line_in_any_encoding_and_with_any_line_ends() {
        let cases: [(&[u8], usize); 7] = [
            (b"\xe9", 1),
            (b"a\nb\ncaf\xe9\nd\xe9", 3),
            (b"\xef\xbb\xbfa\r\nb\r\n\xff", 3),
            (b"a\rb\xff", 2),
            (b"a real \xef\xbf\xbd\ncut \xe2\x82", 2),
            (b"\xff\xfea\0\n\0\x0a\x01\x00\xd8b\0", 2),
            (b"a\nb\0\n", 2),
        ];
        for (bytes, line) in cases {
            assert_eq!(line_of_damage(bytes), line, "{bytes:?}");
        }
    }
}
