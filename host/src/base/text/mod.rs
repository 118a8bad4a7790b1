//! Small facts about text that every stage needs.

pub(crate) mod markdown;
pub(crate) mod unicode;

use serde::Serialize;

const BOM: char = '\u{feff}';
/// What stands between two sections.
pub(crate) const PARAGRAPH: &str = "\n\n";

/// Gives LF line ends, no blanks at the end of a line, and nothing blank at either end.
pub(crate) fn normalize(text: &str) -> String {
    let text = text.trim_matches(|c: char| c.is_whitespace() || c == BOM);
    let mut clean = String::with_capacity(text.len());
    let mut start = 0;
    for end in memchr::memchr2_iter(b'\r', b'\n', text.as_bytes()) {
        if !text[..=end].ends_with("\r\n") {
            clean.push_str(text[start..end].trim_end_matches([' ', '\t']));
            clean.push('\n');
        }
        start = end + 1;
    }
    clean + &text[start..]
}

/// The line, counted from 1, that holds the byte at `offset`.
pub(crate) fn line_of(text: &str, offset: usize) -> usize {
    let before = &text.as_bytes()[..offset.min(text.len())];
    memchr::memchr_iter(b'\n', before).count() + 1
}

/// Untrusted text made safe for one line of a terminal or a log, in at most `max_chars`.
pub(crate) fn printable(text: &str, max_chars: usize) -> String {
    let mut shown = String::new();
    for (count, c) in text.chars().enumerate() {
        if count == max_chars {
            return shown + "...";
        } else if unicode::is_invisible(c) {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

/// A size as people read it: `512 B`, `64 KiB`, `1.5 MiB`.
pub(crate) fn byte_size(bytes: usize) -> String {
    let (unit, name) = match bytes {
        ..1024 => (1, "B"),
        1024..1_048_576 => (1 << 10, "KiB"),
        _ => (1 << 20, "MiB"),
    };
    if bytes.is_multiple_of(unit) {
        format!("{} {name}", bytes / unit)
    } else {
        format!("{:.1} {name}", bytes as f64 / unit as f64)
    }
}

/// A `%` without two hex digits after it stays as it is.
pub(crate) fn percent_decoded(text: &str) -> String {
    let mut pieces = text.split('%');
    let mut bytes = Vec::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        match piece.get(..2).and_then(|digits| hex::decode(digits).ok()) {
            Some(byte) => bytes.extend(byte.iter().chain(&piece.as_bytes()[2..])),
            None => bytes.extend(b"%".iter().chain(piece.as_bytes())),
        }
    }
    String::from_utf8_lossy(&bytes).into()
}

/// `1 file`, `2 files`.
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Whether this is a day that exists, as YYYY-MM-DD.
pub(crate) fn is_calendar_date(date: &str) -> bool {
    matches!(date.as_bytes(), [_, _, _, _, b'-', _, _, b'-', _, _])
        && date.parse::<jiff::civil::Date>().is_ok()
}

/// Where two texts part.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct Difference {
    /// Offset of the first byte that differs, from 0.
    pub byte: usize,
    /// Its line, from 1.
    pub line: usize,
    /// The first text around that byte.
    pub before: String,
    /// The second text around that byte.
    pub after: String,
}

impl Difference {
    pub(crate) fn between(a: &str, b: &str) -> Option<Self> {
        const CONTEXT: usize = 30;
        if a == b {
            return None;
        }
        let byte = a.bytes().zip(b.bytes()).take_while(|(a, b)| a == b).count();
        let start = a.floor_char_boundary(byte.saturating_sub(CONTEXT));
        let excerpt = |text: &str| printable(&text[start..], 2 * CONTEXT);
        Some(Self { byte, line: line_of(a, byte), before: excerpt(a), after: excerpt(b) })
    }
}

impl std::fmt::Display for Difference {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { byte, line, before, after } = self;
        write!(f, "byte {byte} (line {line}): \"{before}\" became \"{after}\"")
    }
}

pub(crate) const VARIABLE_HINT: &str =
    "host expands no variables; write the value itself, or give it as a flag from a shell";

/// Whether a path or a URL holds `${NAME}`, `$(NAME)` or `$NAME`, which its writer meant to be replaced.
pub(crate) fn has_variable(text: &str) -> bool {
    // A password may have a bare `$` anywhere.
    const VARIABLE: &str = r"\$\{[A-Za-z_].*\}|\$\([A-Z0-9_]+\)|(^|[/=])\$[A-Z_]{2}";
    text.contains('$') && regex::Regex::new(VARIABLE).expect("the pattern is valid").is_match(text)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::base::testing::seeded;

    proptest! {
        #![proptest_config(seeded(2000))]

        #[test]
        fn normalising_twice_equals_normalising_once(text in "[ \t\r\na\u{feff}\u{a0}\u{85}\u{2028}\u{4e2d}]{0,24}") {
            let once = normalize(&text);
            prop_assert_eq!(&normalize(&once), &once);
            prop_assert!(!once.contains('\r') && !once.contains(" \n") && !once.contains("\t\n"));
            prop_assert_eq!(once.matches(['a', '\u{4e2d}']).count(), text.matches(['a', '\u{4e2d}']).count());
        }
    }
}
