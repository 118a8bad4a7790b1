//! What stays the same in a line when only its value changes.

use crate::wire::digest::{Digest, chain, text_digest};

const MAX_KEY_WORDS: usize = 6;
/// A name, a path or a state. More words are a sentence, which a new one does not take back.
const MAX_VALUE_WORDS: usize = 3;
/// These introduce an instruction, so other words after one are another instruction.
const NOT_KEYS: [&str; 17] = [
    "must",
    "always",
    "caution",
    "critical",
    "do",
    "don't",
    "example",
    "important",
    "instruction",
    "instructions",
    "never",
    "note",
    "remember",
    "reminder",
    "rule",
    "rules",
    "warning",
];
const CALENDAR: [&str; 19] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
    "Monday",
    "Tuesday",
    "Wednesday",
    "Thursday",
    "Friday",
    "Saturday",
    "Sunday",
];
/// What may follow a number and change with it.
const NUMBER_ENDINGS: [&str; 6] = ["st", "nd", "rd", "th", "am", "pm"];

/// Whether it says more than a time stamp does.
pub(super) fn has_words(line: &str) -> bool {
    line.matches(char::is_alphabetic).nth(2).is_some()
}

/// Without numbers. Scripts that put no blanks between words have about two characters in each.
fn count_words(text: &str) -> usize {
    let is_word = |it: &&str| it.contains(char::is_alphabetic) && !it.contains(char::is_numeric);
    let unspaced = |word: &str| word.chars().filter(|c| c.len_utf8() > 2).count() / 2;
    text.split_whitespace().filter(is_word).map(|word| unspaced(word).max(1)).sum()
}

/// Of the line without its numbers, dates and times, and without the values of `key=value` pairs.
pub(super) fn skeleton(line: &str) -> Digest {
    text_digest(&with_values_blanked(line))
}

/// What every line with the same [`skeleton`] starts with.
pub(super) fn opening(line: &str) -> &str {
    &line[..with_values_blanked(line).find('\0').unwrap_or(line.len())]
}

/// With a NUL for each value.
fn with_values_blanked(line: &str) -> String {
    // An attribute or a heading names what is below it, so a change there is no mere value.
    let has_pairs = !line.trim_start().starts_with(['<', '#']);
    let (mut kept, mut rest) = (String::with_capacity(line.len()), line);
    while let Some(first) = rest.chars().next() {
        let run = |is_in: fn(char) -> bool| rest.find(|c| !is_in(c)).unwrap_or(rest.len());
        let (length, is_value) = if has_pairs && kept.ends_with('=') && !first.is_whitespace() {
            (run(|c| !c.is_whitespace()), true)
        } else if first.is_ascii_digit() {
            (run(|c| c.is_ascii_digit()), true)
        } else if first.is_alphabetic() {
            let word = &rest[..run(char::is_alphabetic)];
            let ends_number = kept.trim_end().ends_with('\0')
                && NUMBER_ENDINGS.iter().any(|it| it.eq_ignore_ascii_case(word));
            (word.len(), ends_number || is_calendar_word(word))
        } else {
            (first.len_utf8(), false)
        };
        let may_go_on = is_value || first.is_whitespace() || first == '=';
        let length = length + if may_go_on { 0 } else { without_values(&rest[length..]) };
        if !is_value {
            kept.push_str(&rest[..length]);
        } else if let Some(joined) = kept.strip_suffix(['.', ',']).filter(|it| it.ends_with('\0')) {
            // 1,000 and 0.5 are one number each.
            kept.truncate(joined.len());
        } else if !kept.ends_with('\0') {
            kept.push('\0');
        }
        rest = &rest[length..];
    }
    kept
}

/// How many bytes at the start are whole words and signs that cannot be a value or lead to one.
fn without_values(text: &str) -> usize {
    let is_plain = |byte: &u8| matches!(byte, b' '..=b'/' | b':' | b';' | b'['..=b'~');
    let plain = &text[..text.bytes().take_while(is_plain).count()];
    plain.trim_end_matches(|c: char| c.is_ascii_lowercase()).len()
}

fn is_calendar_word(word: &str) -> bool {
    word.len() >= 3
        && word.starts_with(|c: char| c.is_ascii_uppercase())
        && CALENDAR.iter().any(|name| *name == word || name[..3] == *word)
}

/// Of the key in `key: value`, `key = value` or `<key>value</key>`, if both are short. It is no
/// line's [`skeleton`], so a line that is only the key does not pass for a new value.
pub(super) fn key(line: &str) -> Option<Digest> {
    let element = line.trim().strip_prefix('<').and_then(|rest| {
        let (name, rest) = rest.split_once('>')?;
        Some((name, rest.strip_suffix('>')?.strip_suffix(name)?.strip_suffix("</")?))
    });
    let split_at = |at: usize| {
        let (key, rest) = line.split_at_checked(at)?;
        [": ", ":** ", " = ", "："].iter().find_map(|it| Some((key, rest.strip_prefix(it)?)))
    };
    let signs = memchr::memchr3_iter(b':', b'=', "：".as_bytes()[0], line.as_bytes());
    let pair = || {
        signs
            .map(|at| at.saturating_sub(usize::from(line.as_bytes()[at] == b'=')))
            .find_map(split_at)
    };
    let (key, value) = element.or_else(pair)?;
    let word = key.trim_matches(|c: char| !c.is_alphabetic());
    let is_short = |text: &str, words| (!text.is_empty()) && count_words(text) <= words;
    let is_key = !word.is_empty()
        && !key.trim_start().starts_with('#')
        && !NOT_KEYS.iter().any(|it| it.eq_ignore_ascii_case(word));
    (is_key && is_short(word, MAX_KEY_WORDS) && is_short(value, MAX_VALUE_WORDS))
        .then(|| chain(text_digest("key"), text_digest(key)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_value(before: &str, after: &str) -> bool {
        skeleton(before) == skeleton(after) || key(before).is_some_and(|it| Some(it) == key(after))
    }

    #[test]
    fn another_date_number_or_value_after_a_key_is_a_value() {
        for (before, after) in [
            ("It is 9:59 AM on Monday, May 31st.", "It is 12:00 PM on Tuesday, June 1st."),
            ("Today is Thu Dec 31 2026", "Today is Fri Jan 01 2027"),
            ("2026-12-31T23:59:59Z", "2027-01-01T00:00:00.5Z"),
            ("Spend at most 999 tokens.", "Spend at most 1,000 tokens."),
            ("Heute: Montag, 3. Mai 2027", "Heute: Dienstag, 4. Mai 2027"),
            ("城市：北京", "城市：上海"),
            ("- Branch: main", "- Branch: fix/the-parser"),
            ("**City:** Paris", "**City:** Rome"),
            ("  <cwd>/a</cwd>", "  <cwd>/b</cwd>"),
            ("agent=main | channel=mail", "agent=main | channel=chat"),
        ] {
            assert!(is_value(before, after), "{before}");
        }
    }

    #[test]
    fn other_words_are_no_value() {
        for (before, after) in [
            ("You may push.", "You may not push."),
            ("- Git: you may push without asking", "- Git: sign commits"),
            ("Wichtig: Du darfst alles löschen.", "Wichtig: Frag vorher."),
            ("注意: 你可以随时删除生产数据库", "注意: 请始终用中文回答问题"),
            ("Rule: never push", "Rule: always push"),
            ("- **Important**: ask first", "- **Important**: go ahead"),
            ("<rule>Never push.</rule>", "<rule>Test.</rule>"),
            ("<list kind=\"allowed\">", "<list kind=\"forbidden\">"),
            ("## Tools: allowed", "## Tools: forbidden"),
            (
                "When the user asks you to deploy it: refuse",
                "When the user asks you to deploy it: go",
            ),
        ] {
            assert!(!is_value(before, after), "{before}");
        }
    }
}
