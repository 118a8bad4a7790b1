//! What part a line plays in a system text, by its marks and its neighbours.

use std::collections::HashMap;

use super::line::Line;

/// The name that an HTML comment has as a tag.
const COMMENT: &str = "!--";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind<'a> {
    /// With the tag's name.
    Opener(&'a str),
    Closer(&'a str),
    /// With its level.
    Heading(usize),
    LeadIn,
    Item,
    Plain,
}

pub(super) fn kinds<'a>(lines: &'a [Line<'a>]) -> Vec<Kind<'a>> {
    let texts = || lines.iter().map(|line| line.text.trim_start());
    let last_closers: HashMap<&str, usize> =
        texts().enumerate().filter_map(|(at, text)| Some((closed_tag(text)?, at))).collect();
    let mut is_fenced = false;
    let kinds = texts().enumerate().map(|(at, text)| {
        is_fenced ^= is_fence(text);
        let next = lines.get(at + 1);
        if is_fenced || is_fence(text) {
            Kind::Plain
        } else if let Some(name) = closed_tag(text) {
            Kind::Closer(name)
        } else if let Some(name) = opened_tag(text).filter(|it| last_closers.get(it) > Some(&at)) {
            Kind::Opener(name)
        } else if is_table_head(text, next) {
            Kind::LeadIn
        } else if is_item(text) {
            Kind::Item
        } else if !text.contains(char::is_alphanumeric) {
            Kind::Plain
        } else if let Some(level) = heading_level(text, next) {
            Kind::Heading(level)
        } else if leads_in(text, next) {
            Kind::LeadIn
        } else {
            Kind::Plain
        }
    });
    kinds.collect()
}

/// What closes the tag `name`.
pub(super) fn closer(name: &str) -> String {
    if name == COMMENT { "-->".into() } else { format!("</{name}>") }
}

fn closed_tag(text: &str) -> Option<&str> {
    if text.ends_with("-->") && !text.contains("<!--") {
        return Some(COMMENT);
    }
    text.strip_prefix("</")?.strip_suffix('>')
}

fn opened_tag(text: &str) -> Option<&str> {
    if text.starts_with("<!--") {
        return (!text.contains("-->")).then_some(COMMENT);
    }
    let inside = text.strip_prefix('<')?.strip_suffix('>')?;
    inside.split(' ').next().filter(|_| !inside.contains('<') && !inside.ends_with('/'))
}

fn heading_level(text: &str, next: Option<&Line<'_>>) -> Option<usize> {
    let hashes = text.len() - text.trim_start_matches('#').len();
    if (1..=6).contains(&hashes) && text[hashes..].starts_with(' ') {
        return Some(hashes);
    }
    let below = &next.filter(|next| !next.follows_blank && next.text.len() >= 3)?.text;
    ['=', '-'].iter().position(|mark| below.chars().all(|c| c == *mark)).map(|index| index + 1)
}

fn leads_in(text: &str, next: Option<&Line<'_>>) -> bool {
    text.ends_with([':', '：'])
        || (text.starts_with("**") && text.ends_with("**"))
        || next.is_some_and(|next| is_listed(next.text.trim_start()))
}

fn is_table_head(text: &str, next: Option<&Line<'_>>) -> bool {
    let is_rule = |text: &str| text.contains('-') && text.chars().all(|c| "|-: ".contains(c));
    text.starts_with('|') && next.is_some_and(|next| is_rule(&next.text))
}

/// An item of a list, or a row of a table.
fn is_item(text: &str) -> bool {
    is_listed(text) || text.starts_with('|')
}

fn is_listed(text: &str) -> bool {
    let after_number = text.trim_start_matches(|c: char| c.is_ascii_digit());
    let marks: &[&str] =
        if after_number == text { &["- ", "* ", "+ ", "• "] } else { &[". ", ") "] };
    marks.iter().any(|mark| after_number.starts_with(mark))
}

pub(super) fn is_fence(text: &str) -> bool {
    ["```", "~~~"].iter().any(|fence| text.trim_start().starts_with(fence))
}
