//! What an update must say, whatever the two texts.

use std::collections::HashMap;

use super::value::{key, skeleton};
use super::{Difference, Edit, Line, with_leased_lines};
use crate::gateway::append::basis::Substitutes;
use crate::wire::digest::text_digest;

/// Two texts in one, so that they stay alike: only the first has the lines that start with `!`, and
/// only the second those with `?`.
pub(crate) fn fuzz_updates(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let [old, new] = [('!', '?'), ('?', '!')].map(|(own, other)| {
        let lines = text.split_inclusive('\n').filter(|line| !line.starts_with(other));
        lines.map(|line| line.strip_prefix(own).unwrap_or(line)).collect::<String>()
    });
    let [old, new] = [&old, &new].map(|text| Line::split(text).collect::<Vec<_>>());

    // The way back starts from replayed lines, as every update after the first does.
    let (there, mut told) = (checked_edits(&old, &new), old.clone());
    Edit::apply_all(&there, &mut told).unwrap();
    assert_eq!(texts(&told), texts(&new));
    let back = checked_edits(&told, &old);
    Edit::apply_all(&back, &mut told).unwrap();
    assert_eq!(texts(&told), texts(&old));

    let [leased, current] =
        [&old, &new].map(|lines| lines.iter().map(|line| text_digest(&line.text)).collect());
    let kept = with_leased_lines(&old, new.clone(), &Substitutes { leased, current }).unwrap();
    assert_eq!(texts(&kept), texts(&old), "a leased line changed");
}

fn texts<'a>(lines: &'a [Line<'_>]) -> Vec<&'a str> {
    lines.iter().map(|line| &*line.text).collect()
}

fn checked_edits(old: &[Line<'_>], new: &[Line<'_>]) -> Vec<Edit> {
    let Some(difference) = Difference::between(old, new, usize::MAX).unwrap() else {
        return Vec::new();
    };
    let (update, edits) = (difference.update(usize::MAX).unwrap(), difference.edits());
    let inside = update.strip_prefix("<system_update>\n").unwrap();
    let inside = inside.strip_suffix("\n</system_update>").unwrap();
    assert_eq!(difference.update(inside.len()).as_ref(), Some(&update));
    assert_eq!(difference.update(inside.len() - 1), None);

    let (gone, come) = match inside.strip_prefix("<withdrawn>\n") {
        Some(rest) => rest.split_once("</withdrawn>").unwrap(),
        None => ("", inside),
    };
    assert!(!has_our_tag(gone) && !has_our_tag(come), "the text wrote our tag: {update}");
    assert_eq!(difference.withdraws(), !gone.is_empty());
    assert!(difference.withdraws() || !difference.is_unclear());
    assert!(!difference.has_only_values() || old.len() == new.len());

    // Each line of the update answers for one line of the text.
    let [mut gone, mut come] = [gone, come].map(counted_lines);
    for edit in &edits {
        for line in &edit.lines {
            assert!(take(&mut come, &line.text), "{:?} is not told in {update}", line.text);
        }
    }
    let mut values: Vec<&str> = Vec::new();
    for edit in &edits {
        values.extend(edit.lines.iter().filter(|it| it.is_revised).map(|it| &*it.text));
    }
    let removed = edits.iter().flat_map(|edit| &old[edit.start..edit.end]).map(|it| &*it.text);
    let unnamed: Vec<&str> = removed.filter(|line| !take(&mut gone, line)).collect();
    assert!(unnamed.len() <= values.len(), "some of {unnamed:?} went in silence: {update}");
    for line in unnamed {
        let is_its_value = |new: &&str| {
            skeleton(new) == skeleton(line) || key(line).is_some_and(|it| key(new) == Some(it))
        };
        assert!(values.iter().any(is_its_value), "{line:?} went in silence: {update}");
    }
    edits
}

fn counted_lines(text: &str) -> HashMap<String, usize> {
    let mut counts = HashMap::new();
    text.split('\n').for_each(|line| *counts.entry(line.replace("&lt;", "<")).or_default() += 1);
    counts
}

fn take(counts: &mut HashMap<String, usize>, line: &str) -> bool {
    let left = counts.get_mut(&line.replace("&lt;", "<")).filter(|left| **left > 0);
    left.map(|left| *left -= 1).is_some()
}

fn has_our_tag(text: &str) -> bool {
    let is_unseen = |c: char| c.is_whitespace() || c == '\u{200b}';
    text.to_ascii_lowercase().split('<').skip(1).any(|tag| {
        let tag = tag.trim_start_matches(is_unseen);
        let name = tag.strip_prefix('/').unwrap_or(tag).trim_start_matches(is_unseen);
        name.starts_with("system_update") || name.starts_with("withdrawn")
    })
}
