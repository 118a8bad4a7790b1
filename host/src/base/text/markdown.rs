//! Finds headings outside code fences, with their byte offsets.
//!
//! This reads line by line, as a model would. A CommonMark parser would hide every heading that
//! follows an XML-like tag, and prompts are full of those.

use std::ops::Range;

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
    /// The lines of each closed fence, in order.
    fences: Vec<Range<usize>>,
    /// The lines of each comment, in order.
    comments: Vec<Range<usize>>,
}

impl<'a> Outline<'a> {
    pub fn of(text: &'a str) -> Self {
        Self::read(text, false)
    }

    /// As [`Self::of`], but nothing in an HTML comment counts.
    pub fn outside_comments(text: &'a str) -> Self {
        Self::read(text, true)
    }

    fn read(text: &'a str, has_comments: bool) -> Self {
        let (mut headings, mut fences, mut comments) = (Vec::new(), Vec::new(), Vec::new());
        let mut open_comment = None;
        let mut fence: Option<(&str, usize)> = None;
        let mut paragraph: Option<(&str, usize)> = None;
        let mut start = 0;
        for raw in text.split_inclusive('\n') {
            let span = start..start + raw.len();
            start = span.end;
            let line = raw.trim();
            let above = paragraph.take();
            let is_hidden = open_comment.is_some();
            if has_comments
                && (is_hidden || (fence.is_none() && fence_run(line).is_none()))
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
        Self { headings, open_fence, open_comment, fences, comments }
    }

    /// Where the heading is that a prompt's workspace files follow.
    pub fn project_context(&self) -> Option<usize> {
        let is_it =
            |it: &&Heading<'_>| it.level == 1 && it.title.eq_ignore_ascii_case("Project Context");
        self.headings.iter().find(is_it).map(|heading| heading.span.start)
    }

    pub fn fence_at(&self, offset: usize) -> Option<&Range<usize>> {
        range_at(&self.fences, offset)
    }

    pub fn is_fenced(&self, offset: usize) -> bool {
        self.fence_at(offset).is_some()
    }

    pub fn comment_at(&self, offset: usize) -> Option<&Range<usize>> {
        range_at(&self.comments, offset)
    }
}

fn range_at(ranges: &[Range<usize>], offset: usize) -> Option<&Range<usize>> {
    ranges.get(ranges.partition_point(|it| it.end <= offset)).filter(|it| it.contains(&offset))
}

/// `None` if no part of `line` is in an HTML comment, and else whether one is open at its end.
fn comment_in(line: &str, was_open: bool) -> Option<bool> {
    let (mut rest, mut state) = (line, was_open.then_some(true));
    loop {
        let is_open = state == Some(true);
        let Some((before, after)) = rest.split_once(if is_open { "-->" } else { "<!--" }) else {
            return state;
        };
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
