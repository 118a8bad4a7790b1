//! Between a JSON string as it is written, with its quotes, and the text that it stands for.

use super::span::Kind;
use crate::base::bytes::{BLOCK, first_block, mask, positions};

/// The length and the kind of the string that `bytes` start with. `None` if it is not valid.
pub(super) fn scan(bytes: &[u8]) -> Option<(usize, Kind)> {
    let through_first = |bits: u64| (bits ^ bits.wrapping_sub(1)) & ((1 << BLOCK) - 1);
    // `carried` is 1 if the block's first byte is escaped.
    let (mut at, mut kind, mut carried) = (1, Kind::Plain, 0);
    loop {
        let block = first_block(&bytes[at..]);
        let mut ends = mask(&block, |byte| (byte < 0x20) | (byte == b'"'));
        let backslashes = mask(&block, |byte| byte == b'\\');
        if (backslashes & through_first(ends)) | carried != 0 {
            let escaped = escaped_by(backslashes, carried);
            (ends, carried) = (ends & !escaped, escaped >> BLOCK);
            kind = kind.max(Kind::Escaped);
            let usual = mask(&block, |byte| (byte == b'n') | (byte == b'"') | (byte == b't'));
            let mut others = escaped & !(usual | backslashes) & through_first(ends);
            while others != 0 {
                kind = kind.max(escape_kind(&bytes[at + others.trailing_zeros() as usize..])?);
                others &= others - 1;
            }
        }
        if ends != 0 {
            let end = at + ends.trailing_zeros() as usize;
            return (bytes.get(end) == Some(&b'"')).then_some((end + 1, kind));
        }
        at += BLOCK;
    }
}

/// The bytes that a backslash escapes. The subtraction borrows along each run of backslashes, so
/// that the run's bits alternate from its start, wherever that is.
fn escaped_by(backslashes: u64, carried: u64) -> u64 {
    const ODD_BITS: u64 = 0xaaaa_aaaa_aaaa_aaaa;
    let unescaped = backslashes & !carried;
    ((unescaped << 1) | ODD_BITS).wrapping_sub(unescaped) ^ ODD_BITS ^ (backslashes | carried)
}

/// For what follows a backslash, other than the usual escapes. `None` if that is no escape.
fn escape_kind(bytes: &[u8]) -> Option<Kind> {
    match *bytes {
        [b'b' | b'f' | b'r', ..] => Some(Kind::Escaped),
        [b'/', ..] => Some(Kind::Respellable),
        [b'u', a, b, c, d, ..] => {
            let is_hex = [a, b, c, d].iter().fold(true, |all, it| all & it.is_ascii_hexdigit());
            is_hex.then_some(Kind::Respellable)
        }
        _ => None,
    }
}

/// That of the `\u` escape which `bytes` start with.
fn code_unit(bytes: &[u8]) -> Option<u32> {
    let digits = bytes.strip_prefix(b"\\u")?.get(..4)?;
    digits.iter().try_fold(0, |unit, digit| Some(16 * unit + char::from(*digit).to_digit(16)?))
}

/// The length of the valid escape that `bytes` start with, and what it stands for.
#[inline]
pub(super) fn escaped_char(bytes: &[u8]) -> (usize, char) {
    match bytes[1] {
        b'n' => (2, '\n'),
        b't' => (2, '\t'),
        b'r' => (2, '\r'),
        b'b' => (2, '\x08'),
        b'f' => (2, '\x0c'),
        b'u' => unicode_escape(bytes),
        other => (2, other.into()),
    }
}

fn unicode_escape(bytes: &[u8]) -> (usize, char) {
    let low_half = || code_unit(&bytes[6..]).filter(|unit| (0xdc00..0xe000).contains(unit));
    let (length, code) = match code_unit(bytes).unwrap_or_default() {
        high @ 0xd800..0xdc00 => low_half()
            .map_or((6, high), |low| (12, 0x10000 + ((high - 0xd800) << 10) + (low - 0xdc00))),
        unit => (6, unit),
    };
    (length, char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER))
}

/// The text, or a start of it that has at least `enough` bytes.
pub(super) fn unescape(raw: &str, enough: usize) -> String {
    /// The most bytes that one byte of text is written in.
    const MAX_ESCAPE: usize = 6;
    let raw = &raw[1..raw.len() - 1];
    let reach = raw.ceil_char_boundary(enough.saturating_mul(MAX_ESCAPE));
    let (mut text, mut copied) = (String::with_capacity(reach), 0);
    for at in positions(&raw.as_bytes()[..reach], |byte| byte == b'\\') {
        if text.len() >= enough {
            return text;
        } else if at >= copied {
            let (length, escaped) = escaped_char(&raw.as_bytes()[at..]);
            text.push_str(&raw[copied..at]);
            text.push(escaped);
            copied = at + length;
        }
    }
    text + &raw[copied..reach.max(copied)]
}

/// Adds `text` to `out` as serde_json would write it, but without quotes.
pub(super) fn escape(text: &str, out: &mut String) {
    out.reserve(text.len() + text.len() / 8);
    let mut copied = 0;
    for at in positions(text.as_bytes(), |byte| (byte < 0x20) | (byte == b'"') | (byte == b'\\')) {
        out.push_str(&text[copied..at]);
        out.push('\\');
        match text.as_bytes()[at] {
            b'\n' => out.push('n'),
            b'\t' => out.push('t'),
            b'\r' => out.push('r'),
            0x08 => out.push('b'),
            0x0c => out.push('f'),
            control @ ..0x20 => out.push_str(&format!("u{control:04x}")),
            other => out.push(other.into()),
        }
        copied = at + 1;
    }
    out.push_str(&text[copied..]);
}

/// `text` as a JSON string.
pub(super) fn quote(text: &str) -> String {
    let mut quoted = String::with_capacity(text.len() + text.len() / 8 + 2);
    quoted.push('"');
    escape(text, &mut quoted);
    quoted + "\""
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
