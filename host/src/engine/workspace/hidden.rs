//! Reports text that the model would read, and that a person who opens the file would not see.

use indexmap::IndexSet;

use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::text::unicode::{all_hidden, is_invisible, spelt_by};
use crate::base::text::{counted, line_of, printable};

const MAX_SPELT_CHARS: usize = 400;
const MAX_CODE_POINTS: usize = 8;

/// One warning for all of `text`. The text stays as it is, since it is the operator's own.
pub(crate) fn hidden_text_warning(place: &str, text: &str) -> Option<Diagnostic> {
    let text = text.trim_start_matches('\u{feff}');
    let hidden = || all_hidden(text).filter(|&(offset, c)| !is_ordinary(text, offset, c));
    let line = line_of(text, hidden().next()?.0);
    let characters = || hidden().map(|(_, c)| c);
    let content = match spelt_by(characters()) {
        Some(spelt) => format!("spelling \"{}\"", printable(&spelt, MAX_SPELT_CHARS)),
        None => {
            let kinds = IndexSet::<char>::from_iter(characters()).into_iter().take(MAX_CODE_POINTS);
            Vec::from_iter(kinds.map(|c| format!("U+{:04X}", u32::from(c)))).join(" ")
        }
    };
    let (place, count) = (printable(place, 400), counted(hidden().count(), "hidden character"));
    let message = format!("{place}: has {count} from line {line} on: {content}");
    Some(Diagnostic::warning(Code::HIDDEN_TEXT, message))
}

/// Whether editors and scripts leave `c` in honest text. Several in a row can only carry data.
fn is_ordinary(text: &str, offset: usize, c: char) -> bool {
    let before = text[..offset].chars().next_back().unwrap_or('\n');
    let is_alone = before.is_ascii() || !is_invisible(before);
    match c {
        // A NUL is reported as a fault of the encoding.
        '\r' | '\0' | '\u{c}' | '\u{2028}' | '\u{2029}' => true,
        // A soft hyphen, and the marks that settle the direction of punctuation.
        '\u{ad}' | '\u{61c}' | '\u{200e}' | '\u{200f}' => is_alone,
        // Thai and Khmer mark where words end, and Han and Mongolian choose a letter's form.
        '\u{200b}'
        | '\u{2060}'
        | '\u{180b}'..='\u{180f}'
        | '\u{fe00}'..='\u{fe0f}'
        | '\u{e0100}'..='\u{e010f}' => is_alone && !before.is_ascii(),
        _ => false,
    }
}
