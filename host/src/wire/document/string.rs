//! Between a JSON string as it is written, with its quotes, and the text that it stands for.

use super::span::Kind;

/// The length and the kind of the string that `bytes` start with. `None` if it is not valid.
pub(super) fn scan(bytes: &[u8]) -> Option<(usize, Kind)> {
    let (mut at, mut kind) = (1, Kind::Plain);
    loop {
        at += plain_length(&bytes[at..]);
        let (length, escape) = match bytes[at..] {
            [b'"', ..] => return Some((at + 1, kind)),
            [b'\\', b'"' | b'\\' | b'b' | b'f' | b'n' | b'r' | b't', ..] => (2, Kind::Escaped),
            [b'\\', b'/', ..] => (2, Kind::Respellable),
            [b'\\', b'u', ..] => (code_unit(&bytes[at..]).map(|_| 6)?, Kind::Respellable),
            _ => return None,
        };
        (at, kind) = (at + length, kind.max(escape));
    }
}

/// How many bytes at the start stand for themselves in a string.
fn plain_length(bytes: &[u8]) -> usize {
    let is_special = |byte: &u8| (*byte < 0x20) | (*byte == b'"') | (*byte == b'\\');
    let (chunks, rest) = bytes.as_chunks::<16>();
    // With no branch for each byte, this compiles to vector instructions.
    let has_special =
        |chunk: &[u8; 16]| chunk.iter().fold(0, |any, it| any | u8::from(is_special(it))) != 0;
    let Some(index) = chunks.iter().position(has_special) else {
        return 16 * chunks.len() + rest.iter().position(is_special).unwrap_or(rest.len());
    };
    // A subtraction from all bytes at once sets the top bit of the first that is below the limit.
    const EACH: u128 = u128::MAX / 255;
    let below = |bytes: u128, limit: u128| bytes.wrapping_sub(EACH * limit) & !bytes & (EACH << 7);
    let chunk = u128::from_le_bytes(chunks[index]);
    let equal_to = |byte: u8| below(chunk ^ (EACH * u128::from(byte)), 1);
    16 * index
        + (below(chunk, 0x20) | equal_to(b'"') | equal_to(b'\\')).trailing_zeros() as usize / 8
}

/// That of the `\u` escape which `bytes` start with.
fn code_unit(bytes: &[u8]) -> Option<u32> {
    let digits = bytes.strip_prefix(b"\\u")?.get(..4)?;
    digits.iter().try_fold(0, |unit, digit| Some(16 * unit + char::from(*digit).to_digit(16)?))
}

/// The length of the valid escape that `bytes` start with, and what it stands for.
fn escaped_char(bytes: &[u8]) -> (usize, char) {
    let low_half = || code_unit(&bytes[6..]).filter(|unit| (0xdc00..0xe000).contains(unit));
    let (length, code) = match (bytes[1], code_unit(bytes)) {
        (_, Some(high @ 0xd800..0xdc00)) => low_half()
            .map_or((6, high), |low| (12, 0x10000 + ((high - 0xd800) << 10) + (low - 0xdc00))),
        (_, Some(unit)) => (6, unit),
        (b'b', _) => (2, 8),
        (b'f', _) => (2, 12),
        (b'n', _) => (2, 10),
        (b'r', _) => (2, 13),
        (b't', _) => (2, 9),
        (other, _) => (2, other.into()),
    };
    (length, char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER))
}

/// The text, or a start of it that has at least `enough` bytes.
pub(super) fn unescape(raw: &str, enough: usize) -> String {
    let mut rest = &raw[1..raw.len() - 1];
    let mut text = String::with_capacity(rest.len().min(enough));
    while !rest.is_empty() && text.len() < enough {
        let reach = rest.ceil_char_boundary(enough - text.len());
        let mut used = memchr::memchr(b'\\', &rest.as_bytes()[..reach]).unwrap_or(reach);
        text.push_str(&rest[..used]);
        if used < reach {
            let (length, escaped) = escaped_char(&rest.as_bytes()[used..]);
            text.push(escaped);
            used += length;
        }
        rest = &rest[used..];
    }
    text
}

/// Without quotes.
pub(super) fn escape(text: &str) -> String {
    let mut quoted = serde_json::to_string(text).expect("any text can be written");
    quoted.pop();
    quoted.split_off(1)
}

/// Finds where offsets of the text are in the written string. They must be asked for in order.
pub(super) struct Offsets<'a> {
    raw: &'a str,
    in_raw: usize,
    in_text: usize,
}

impl<'a> Offsets<'a> {
    pub fn new(raw: &'a str) -> Self {
        Self { raw, in_raw: 1, in_text: 0 }
    }

    /// An offset past the text's end gives the closing quote.
    pub fn find(&mut self, offset: usize) -> usize {
        let end = self.raw.len() - 1;
        if offset >= self.raw.len() {
            (self.in_raw, self.in_text) = (end, offset);
        }
        while self.in_text < offset && self.in_raw < end {
            let wanted = (offset - self.in_text).min(end - self.in_raw);
            let (written, read) = match self.raw.as_bytes()[self.in_raw..][..wanted] {
                [b'\\', ..] => {
                    let (length, escaped) = escaped_char(&self.raw.as_bytes()[self.in_raw..]);
                    (length, escaped.len_utf8())
                }
                ref plain => {
                    let length = memchr::memchr(b'\\', plain).unwrap_or(wanted);
                    (length, length)
                }
            };
            self.in_raw += written;
            self.in_text += read;
        }
        self.in_raw
    }
}
