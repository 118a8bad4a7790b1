//! Finds headings outside code fences, and the parts of a text that only quote, with their offsets.
//!
//! This reads line by line, as a model would. A CommonMark parser would hide every heading that
//! follows an XML-like tag, and prompts are full of those.

use std::collections::HashMap;
use std::ops::Range;

use crate::base::bytes::positions;

/// Elements that wrap a prompt's own words if they open it. Further down they quote another prompt.
const PROMPT_TAGS: [&str; 3] = ["system", "system_prompt", "instructions"];
/// Elements that quote nothing. Any other may hold a document, whatever its name.
const PLAIN_TAGS: [&str; 4] = ["role", "br", "hr", "img"];
const TRIPLE_QUOTE: &str = "\"\"\"";

pub(crate) struct Heading<'a> {
    pub level: usize,
    pub title: &'a str,
    /// The heading's lines, with their line ends.
    pub span: Range<usize>,
    /// Written as a line of text over `===` or `---`.
    pub underlined: bool,
}

impl Heading<'_> {
    /// Whether the title reads as `name`, whatever its case, emphasis and punctuation.
    pub fn reads_as(&self, name: &str) -> bool {
        fn letters(text: &str) -> impl Iterator<Item = char> {
            let kept = text.chars().filter(|c| c.is_alphanumeric());
            kept.flat_map(char::to_lowercase)
        }
        letters(self.title).eq(letters(name))
    }
}

pub(crate) struct Outline<'a> {
    pub headings: Vec<Heading<'a>>,
    /// Where a fence opens that never closes.
    pub open_fence: Option<usize>,
    /// Where the line starts on which a comment opens that never closes.
    pub open_comment: Option<usize>,
    /// Where the first line starts that holds only a tag, if that tag never closes.
    pub open_element: Option<usize>,
    /// Where the first line starts that opens a quote whose end we cannot know, as `BEGIN` does.
    open_quote: Option<usize>,
    /// The lines of each closed fence, in order.
    fences: Vec<Range<usize>>,
    /// The lines of each comment, in order.
    comments: Vec<Range<usize>>,
    elements: Vec<Range<usize>>,
}

impl<'a> Outline<'a> {
    pub fn of(text: &'a str) -> Self {
        Self::read(text, false)
    }

    /// As [`Self::of`], but it also finds tagged elements and HTML comments. Nothing in a comment
    /// counts.
    pub fn with_markup(text: &'a str) -> Self {
        Self::read(text, true)
    }

    fn read(text: &'a str, has_markup: bool) -> Self {
        let (mut headings, mut fences, mut comments) = (Vec::new(), Vec::new(), Vec::new());
        let (mut open_comment, mut elements) = (None, Elements::default());
        let mut fence: Option<(&str, usize)> = None;
        let mut paragraph: Option<(&str, usize)> = None;
        // Few lines have a `<`, and one search of the whole text tells which.
        let mut brackets = memchr::memchr_iter(b'<', text.as_bytes()).peekable();
        let mut start = 0;
        let ends = positions(text.as_bytes(), |byte| byte == b'\n').map(|at| at + 1);
        for end in ends.chain((!text.is_empty() && !text.ends_with('\n')).then_some(text.len())) {
            let (span, raw) = (start..end, &text[start..end]);
            start = end;
            let line = raw.trim();
            let above = paragraph.take();
            let is_hidden = open_comment.is_some();
            let has_bracket =
                has_markup && std::iter::from_fn(|| brackets.next_if(|at| *at < end)).count() > 0;
            if (is_hidden || (has_bracket && fence.is_none() && fence_run(line).is_none()))
                && let Some(stays_open) = comment_in(line, is_hidden)
            {
                let from = open_comment.take().unwrap_or(span.start);
                if stays_open {
                    open_comment = Some(from);
                } else {
                    comments.push(from..span.end);
                }
            }
            if is_hidden {
                continue;
            }
            if has_markup && fence.is_none() {
                elements.read_quotes(line, &span);
                if has_bracket {
                    elements.read_tags(line, &span);
                }
            }
            if let Some((opener, from)) = fence {
                if line.starts_with(opener) && fence_run(line) == Some(line) {
                    fences.push(from..span.end);
                    fence = None;
                }
            } else if let Some(opener) = fence_run(line) {
                fence = Some((opener, span.start));
            } else if let Some((level, title)) = hashed_heading(raw) {
                headings.push(Heading { level, title, span, underlined: false });
            } else if let (Some((title, from)), Some(level)) = (above, underline_level(line)) {
                let span = from..span.end;
                headings.push(Heading { level, title, span, underlined: true });
            } else if !line.is_empty() {
                paragraph = Some((line, span.start));
            }
        }
        let open_fence = fence.map(|(_, offset)| offset);
        comments.extend(open_comment.map(|from| from..text.len()));
        let (open_element, open_quote) = (elements.first_unclosed(), elements.first_open_quote());
        let elements = elements.closed;
        Self {
            headings,
            open_fence,
            open_comment,
            open_element,
            open_quote,
            fences,
            comments,
            elements,
        }
    }

    /// Where the first delimiter is that has no known end. All that follows may be a quote.
    pub fn unpaired(&self) -> Option<usize> {
        let open = [self.open_fence, self.open_comment, self.open_element, self.open_quote];
        open.into_iter().flatten().min()
    }

    /// The lines of each outermost closed element, in order. Text between `"""` counts as one.
    pub fn elements(&self) -> &[Range<usize>] {
        &self.elements
    }

    /// Where the heading is that a prompt's workspace files follow.
    pub fn project_context(&self) -> Option<usize> {
        let is_it =
            |it: &&Heading<'_>| it.level == 1 && it.title.eq_ignore_ascii_case("Project Context");
        self.headings.iter().find(is_it).map(|heading| heading.span.start)
    }

    pub fn is_fenced(&self, offset: usize) -> bool {
        range_at(&self.fences, offset).is_some()
    }

    pub fn comment_at(&self, offset: usize) -> Option<&Range<usize>> {
        range_at(&self.comments, offset)
    }

    /// `offset`, or the start of the closed comment, fence or element that has begun before it.
    pub fn before_quote(&self, offset: usize) -> usize {
        let mut offset = offset;
        for quotes in [&self.comments, &self.fences, &self.elements] {
            let quote = range_at(quotes, offset).filter(|it| Some(it.start) != self.open_comment);
            offset = quote.map_or(offset, |it| it.start);
        }
        offset
    }

    /// Whether text that starts at `offset` is inside a closed comment, fence or element.
    pub fn is_quoted(&self, offset: usize) -> bool {
        self.before_quote(offset) < offset
    }
}

/// Pairs each closing tag with the nearest open tag of its name, so a tag that prose only mentions
/// stays unpaired.
#[derive(Default)]
struct Elements<'a> {
    open: HashMap<&'a str, Vec<OpenTag>>,
    open_triple_quote: Option<usize>,
    /// Where each line starts that opens a quote in words or signs of its own.
    other_quotes: Vec<usize>,
    closed: Vec<Range<usize>>,
}

struct OpenTag {
    line_start: usize,
    fills_line: bool,
}

impl<'a> Elements<'a> {
    fn read_quotes(&mut self, line: &str, span: &Range<usize>) {
        let has_triple_quote = line.starts_with(TRIPLE_QUOTE) || line.ends_with(TRIPLE_QUOTE);
        if has_triple_quote && line.matches(TRIPLE_QUOTE).count() % 2 == 1 {
            match self.open_triple_quote.take() {
                Some(start) => self.close(start..span.end),
                None => self.open_triple_quote = Some(span.start),
            }
        }
        if opens_quote(line) {
            self.other_quotes.push(span.start);
        }
    }

    fn read_tags(&mut self, line: &'a str, span: &Range<usize>) {
        for at in memchr::memchr_iter(b'<', line.as_bytes()) {
            let tag = &line[at + 1..];
            if line[..at].ends_with('`') {
                continue;
            } else if let Some(name) = tag.strip_prefix('/').and_then(tag_name) {
                if let Some(opener) = self.open.get_mut(name).and_then(Vec::pop) {
                    self.close(opener.line_start..span.end);
                }
            } else if let Some(name) = tag_name(tag) {
                let is_among =
                    |names: &[&str]| names.iter().any(|it| it.eq_ignore_ascii_case(name));
                if !(is_among(&PLAIN_TAGS) || (span.start == 0 && is_among(&PROMPT_TAGS))) {
                    let fills_line = at == 0 && ends_tag_and_line(&tag[name.len()..]);
                    let opener = OpenTag { line_start: span.start, fills_line };
                    self.open.entry(name).or_default().push(opener);
                }
            }
        }
    }

    fn close(&mut self, mut element: Range<usize>) {
        while let Some(inner) = self.closed.pop_if(|it| it.end > element.start) {
            element.start = element.start.min(inner.start);
        }
        self.closed.push(element);
    }

    /// A tag that is left open inside a closed element ends with that element.
    fn first_unclosed(&self) -> Option<usize> {
        let starts =
            self.open.values().flatten().filter(|it| it.fills_line).map(|it| it.line_start);
        starts.filter(|start| range_at(&self.closed, *start).is_none()).min()
    }

    fn first_open_quote(&self) -> Option<usize> {
        let starts = self.other_quotes.iter().copied().chain(self.open_triple_quote);
        starts.filter(|start| range_at(&self.closed, *start).is_none()).min()
    }
}

/// Whether it is such a line as `BEGIN DOCUMENT`, `--- Start of file ---` or `'''`.
fn opens_quote(line: &str) -> bool {
    let words = line.trim_start_matches(|c: char| c.is_ascii_punctuation() || c == ' ');
    let signs = line[..line.len() - words.len()].trim_end();
    let word = words.split(|c: char| !c.is_ascii_alphabetic()).next().unwrap_or_default();
    // One sign is a list's, and a heading or an emphasis may start with any word.
    let is_set_off = signs.starts_with('[') && line.ends_with(']')
        || signs.len() > 1 && signs.starts_with(['-', '=', '<', '>']) && !signs.contains(' ');
    let is_opener = |opener: &&str| match is_set_off {
        true => word.eq_ignore_ascii_case(opener),
        false => word == *opener && !matches!(signs, "-" | "*" | "+" | "<" | "`"),
    };
    ["BEGIN", "BEGINNING", "START"].iter().any(is_opener)
        || line.starts_with("'''") && line.matches("'''").count() == 1
        || line == "<<<"
}

/// Whether `rest`, which follows a tag's name, is only its attributes and its `>`. A placeholder
/// such as `<your name>` has none.
fn ends_tag_and_line(rest: &str) -> bool {
    rest.strip_suffix('>').is_some_and(|inside| {
        inside.is_empty()
            || (inside.contains('=') && !inside.contains('>') && !inside.ends_with('/'))
    })
}

/// The name of the tag that `text` is the rest of, after its `<` or `</`. An address is no tag.
pub(crate) fn tag_name(text: &str) -> Option<&str> {
    let rest = text.trim_start_matches(|c: char| c.is_alphanumeric() || "_-:.".contains(c));
    let is_tag = text.starts_with(|c: char| c.is_alphabetic() || c == '_')
        && (rest.starts_with("/>")
            || rest.chars().next().is_none_or(|c| c == '>' || c.is_whitespace()));
    is_tag.then(|| &text[..text.len() - rest.len()])
}

fn range_at(ranges: &[Range<usize>], offset: usize) -> Option<&Range<usize>> {
    ranges.get(ranges.partition_point(|it| it.end <= offset)).filter(|it| it.contains(&offset))
}

/// `None` if no part of `line` is in an HTML comment, and else whether one is open at its end.
fn comment_in(line: &str, was_open: bool) -> Option<bool> {
    let (mut rest, mut state) = (line, was_open.then_some(true));
    loop {
        let is_open = state == Some(true);
        let sign = if is_open { "-->" } else { "<!--" };
        let Some((before, after)) = rest.split_once(sign) else { return state };
        let in_code = !is_open && before.matches('`').count() % 2 == 1;
        match in_code.then(|| after.split_once('`')).flatten() {
            Some((_, after_code)) => rest = after_code,
            None => (rest, state) = (after, Some(!is_open)),
        }
    }
}

/// The headings written with `#`. Only these mark sections, since `---` under a line of text is
/// more often meant as a rule.
pub(crate) fn hashed_headings(text: &str) -> impl Iterator<Item = Heading<'_>> {
    let headings = Outline::of(text).headings.into_iter();
    headings.filter(|heading| !heading.underlined)
}

/// The level and title of a line such as `## Title`.
pub(crate) fn hashed_heading(line: &str) -> Option<(usize, &str)> {
    let unindented = line.trim_start_matches(' ');
    let rest = unindented.trim_start_matches('#');
    let level = unindented.len() - rest.len();
    let is_heading = line.len() - unindented.len() < 4
        && (1..=6).contains(&level)
        && rest.chars().next().is_none_or(char::is_whitespace);
    is_heading.then(|| (level, rest.trim().trim_end_matches('#').trim_end()))
}

/// Whether a line ends with a colon, emphasis aside.
pub(crate) fn leads_in(line: &str) -> bool {
    line.trim_end().trim_end_matches(['*', '_']).ends_with([':', '：'])
}

pub(crate) fn is_list_item(line: &str) -> bool {
    let marker = line.split_whitespace().next().unwrap_or_default();
    let number = marker.strip_suffix(['.', ')']).and_then(|it| it.parse::<u16>().ok());
    matches!(marker, "-" | "*" | "+" | "•") || number.is_some()
}

fn fence_run(line: &str) -> Option<&str> {
    let mark = line.chars().next().filter(|c| matches!(c, '`' | '~'))?;
    let info = line.trim_start_matches(mark);
    let run = &line[..line.len() - info.len()];
    (run.len() >= 3 && !(mark == '`' && info.contains('`'))).then_some(run)
}

fn underline_level(line: &str) -> Option<usize> {
    let made_of = |mark: u8| !line.is_empty() && line.bytes().all(|byte| byte == mark);
    [b'=', b'-'].into_iter().position(made_of).map(|index| index + 1)
}
