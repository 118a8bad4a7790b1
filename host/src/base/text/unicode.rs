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
    let mut previous = '\n';
    let mut flag_end = 0;
    for (offset, c) in text.char_indices() {
        if c == '\u{1f3f4}'
            && let Some(flag) =
                SUBDIVISION_FLAGS.iter().find(|flag| text[offset..].starts_with(**flag))
        {
            flag_end = offset + flag.len();
        }
        if offset >= flag_end && is_invisible(c) && !is_needed(c, previous) {
            return Some((offset, c));
        }
        previous = c;
    }
    None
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
