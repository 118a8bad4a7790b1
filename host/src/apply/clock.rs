//! Finds a clock: the client's first or last paragraph, if it is one line with a time of day and
//! few other words.

use std::sync::LazyLock;

use regex::Regex;

use crate::base::text::markdown::{is_list_item, leads_in};

const MAX_OTHER_WORDS: usize = 5;
const MAX_BYTES: usize = 200;

static TIME_OF_DAY: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new("[0-9]:[0-5][0-9]|[0-9] ?[AaPp][Mm](?-u:\\b)").expect("the pattern is valid")
});

/// A label and a colon, or a word that says what the time is. A short rule with a time in it, such as
/// `Deploy after 17:00`, has neither, and so stays with its section.
static TELLS_TIME: LazyLock<Regex> = LazyLock::new(|| {
    let words =
        "time|timestamp|date|datetime|clock|now|today|currently|is|it's|ist|est|es|son|sono";
    Regex::new(&format!("^[^0-9]+[:：=]|(?i-u:\\b(?:{words})\\b)|时间|時間|時刻|现在|現在"))
        .expect("the pattern is valid")
});

/// The words that a time and its date are written with.
const CALENDAR: &str = "am pm t z utc gmt st nd rd th monday tuesday wednesday thursday friday \
    saturday sunday mon tue wed thu fri sat sun january february march april may june july august \
    september october november december jan feb mar apr jun jul aug sep oct nov dec";

static CALENDAR_WORDS: LazyLock<Vec<&str>> = LazyLock::new(|| CALENDAR.split(' ').collect());

/// The lines that are clocks at the start and at the end of a client's text.
pub(super) fn clocks(text: &str) -> [Option<&str>; 2] {
    let lines = text.trim().lines().map(str::trim);
    // A line under a lead-in is an item, whatever it says.
    let above = lines.clone().rev().skip(1).find(|line| !line.is_empty());
    let is_led = above.is_some_and(leads_in);
    [leading_clock(lines.clone()), leading_clock(lines.rev()).filter(|_| !is_led)]
}

/// Where the clocks of `clients` start in `merged`, which has our text in it too.
pub(super) fn clock_lines(clients: &str, merged: &str) -> impl Iterator<Item = usize> {
    let [first, last] = clocks(clients);
    let starts_line = |at: &usize| *at == 0 || merged[..*at].ends_with('\n');
    let first = first.and_then(|it| merged.match_indices(it).map(|it| it.0).find(starts_line));
    let last = last.and_then(|it| merged.rmatch_indices(it).map(|it| it.0).find(starts_line));
    first.into_iter().chain(last)
}

fn leading_clock<'t>(mut lines: impl Iterator<Item = &'t str>) -> Option<&'t str> {
    let line = lines.next()?;
    let is_clock = lines.next().is_some_and(str::is_empty)
        && line.len() <= MAX_BYTES
        && !is_list_item(line)
        && !leads_in(line)
        && TIME_OF_DAY.is_match(line)
        && match other_words(line) {
            0 => true,
            count => count <= MAX_OTHER_WORDS && TELLS_TIME.is_match(line),
        };
    is_clock.then_some(line)
}

fn other_words(line: &str) -> usize {
    let words = line.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty());
    let others = words.filter(|it| !CALENDAR_WORDS.iter().any(|own| own.eq_ignore_ascii_case(it)));
    // Chinese and Japanese have no spaces, and about two characters to a word.
    let count = |word: &str| match word.chars().filter(|c| *c >= '\u{2e80}').count() {
        0 => 1,
        characters => characters / 2,
    };
    others.map(count).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clock_is_a_short_paragraph_with_a_time_of_day() {
        for line in [
            "It is 09:15.",
            "Current time: 2027-01-02T09:15:00Z",
            "Current date and time: Saturday, January 2nd, 2027, 9 AM",
            "当前时间：2027年1月2日 09:15",
        ] {
            assert_eq!(clocks(&format!("{line}\r\n\r\nHelp.\n\n{line}\n")), [Some(line); 2]);
        }
        for text in [
            "It is 09:15.",
            "Help.\nIt is 09:15.",
            "Help.\n\nToday is 2027-01-02.",
            "Help.\n\nNever deploy to any live server after 17:00.",
            "The following are forbidden.\n\nDeploy after 17:00",
            "Forbidden.\n\n- Deploys after 17:00",
            "**Never do these:**\n\nDeploy after 17:00",
            "After 17:00:\n\nDo not deploy.",
        ] {
            assert_eq!(clocks(text), [None; 2], "{text}");
        }
    }
}
