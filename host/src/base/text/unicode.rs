//! Tells characters that hide text from those that scripts and emoji need.

use icu_properties::props::{
    DefaultIgnorableCodePoint, Emoji, GeneralCategory, PrependedConcatenationMark,
};
use icu_properties::{CodePointMapData, CodePointSetData};

const NON_JOINER: char = '\u{200c}';
const JOINER: char = '\u{200d}';
const TEXT_STYLE: char = '\u{fe0e}';
const EMOJI_STYLE: char = '\u{fe0f}';

/// England, Scotland and Wales. Tag characters in any other order spell hidden text.
const SUBDIVISION_FLAGS: [&str; 3] = [
    "\u{1f3f4}\u{e0067}\u{e0062}\u{e0065}\u{e006e}\u{e0067}\u{e007f}",
    "\u{1f3f4}\u{e0067}\u{e0062}\u{e0073}\u{e0063}\u{e0074}\u{e007f}",
    "\u{1f3f4}\u{e0067}\u{e0062}\u{e0077}\u{e006c}\u{e0073}\u{e007f}",
];

/// Whether `c` has no glyph of its own.
pub(crate) fn is_invisible(c: char) -> bool {
    if c.is_ascii() {
        return c.is_ascii_control();
    }
    match CodePointMapData::<GeneralCategory>::new().get(c) {
        GeneralCategory::Control
        | GeneralCategory::LineSeparator
        | GeneralCategory::ParagraphSeparator => true,
        // Arabic number signs are format characters, but they are drawn.
        GeneralCategory::Format => {
            !CodePointSetData::new::<PrependedConcatenationMark>().contains(c)
        }
        _ => CodePointSetData::new::<DefaultIgnorableCodePoint>().contains(c),
    }
}

/// The first invisible character that the text around it does not need, and its offset.
pub(crate) fn first_hidden(text: &str) -> Option<(usize, char)> {
    all_hidden(text).next()
}

/// As [`first_hidden`], for each of them.
pub(crate) fn all_hidden(text: &str) -> impl Iterator<Item = (usize, char)> {
    let mut previous = '\n';
    let mut flag_end = 0;
    text.char_indices().filter(move |&(offset, c)| {
        if c == '\u{1f3f4}'
            && let Some(flag) =
                SUBDIVISION_FLAGS.iter().find(|flag| text[offset..].starts_with(**flag))
        {
            flag_end = offset + flag.len();
        }
        let before = std::mem::replace(&mut previous, c);
        offset >= flag_end && is_invisible(c) && !is_needed(c, before)
    })
}

/// The text that hidden characters carry: tags stand for ASCII, and variation selectors for bytes.
/// `None` if they carry nothing that can be read.
pub(crate) fn spelt_by(hidden: impl Iterator<Item = char>) -> Option<String> {
    let bytes = hidden.filter_map(|c| match u32::from(c) {
        tag @ 0xe0020..=0xe007e => u8::try_from(tag - 0xe0000).ok(),
        selector @ 0xfe00..=0xfe0f => u8::try_from(selector - 0xfe00).ok(),
        selector @ 0xe0100..=0xe01ef => u8::try_from(selector - 0xe0100 + 16).ok(),
        _ => None,
    });
    let text = String::from_utf8_lossy(&bytes.collect::<Vec<u8>>()).into_owned();
    text.contains(char::is_alphanumeric).then_some(text)
}

/// Whether `c` is a joiner or a selector, which may stand unseen inside a word.
pub(crate) fn is_shaping(c: char) -> bool {
    matches!(c, NON_JOINER | JOINER | TEXT_STYLE | EMOJI_STYLE)
}

/// One joiner or selector shapes its neighbours. A run of them can only carry data.
fn is_needed(c: char, previous: char) -> bool {
    match c {
        '\n' | '\t' => true,
        NON_JOINER => previous.is_ascii() || !is_invisible(previous),
        JOINER => previous == EMOJI_STYLE || !(previous.is_ascii() || is_invisible(previous)),
        TEXT_STYLE | EMOJI_STYLE => CodePointSetData::new::<Emoji>().contains(previous),
        _ => false,
    }
}
