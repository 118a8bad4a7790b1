//! The merge that puts each section in the place of the caller's own of that name.

use std::collections::HashSet;
use std::ops::Range;

use super::caller::{CALLER, Edit, Merged, without_our_tags};
use super::cut::StableText;
use super::half::paragraph_break;
use super::overlay::Credited;
use super::standing::{Unquoted, leading_blocks, stands_in};
use super::{Half, PARAGRAPH, StableOverlay, with_heading, without_heading};
use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::text::line_of;
use crate::base::text::markdown::tag_name;
use crate::engine::plugin::Part;

pub(super) fn merge(prompt: &StableText<'_>, overlay: &StableOverlay<'_>) -> Merged {
    let text = &*prompt.text;
    let mut editor = Editor::new(prompt);
    editor.apply(overlay);
    let Editor { mut changes, diagnostics, was_merged, .. } = editor;
    changes.sort_by_key(|change| (change.range.start, change.range.end));

    let mut stable = Half::with_capacity(text.len() + overlay.text_bytes());
    let (mut done, mut edits) = (0, Vec::<Edit>::new());
    for Change { range, part, by, text: new } in changes {
        stable.append(CALLER, CALLER.into(), &text[done..range.start]);
        done = range.end;
        let is_first = edits.last().is_none_or(|last| last.range.end < range.start);
        let opens_block = is_first && prompt.blocks.iter().any(|it| it.start == range.start);
        let before =
            if opens_block || !range.is_empty() { "" } else { paragraph_break(stable.text()) };
        let after = match text.as_bytes().get(done).or(prompt.joint.as_bytes().first()) {
            None | Some(b'\n' | b'\r') => "",
            Some(_) => PARAGRAPH,
        };
        let edit = Edit { range, text: [before, &new, after].concat() };
        stable.append(part.as_str(), by.source(), &edit.text);
        edits.push(edit);
    }
    stable.append(CALLER, CALLER.into(), &text[done..]);
    Merged { stable, edits, diagnostics, was_merged }
}

struct Change<'a> {
    range: Range<usize>,
    part: Part,
    by: Credited<'a>,
    text: String,
}

struct Editor<'a> {
    prompt: &'a StableText<'a>,
    /// What a merge by adding has placed.
    blocks: &'a str,
    own: Unquoted<'a>,
    changes: Vec<Change<'a>>,
    diagnostics: Vec<Diagnostic>,
    was_merged: bool,
}

impl<'a> Editor<'a> {
    fn new(prompt: &'a StableText<'a>) -> Self {
        let text = &prompt.text[..prompt.edits_end];
        Self {
            prompt,
            blocks: leading_blocks(text),
            own: Unquoted::of(text),
            changes: Vec::new(),
            diagnostics: Vec::new(),
            was_merged: false,
        }
    }

    fn apply(&mut self, overlay: &StableOverlay<'a>) {
        let opening = self.own.sections().next().map_or(self.own.end, |heading| heading.span.start);
        for prefix in &overlay.prefixes {
            self.change(opening..opening, Part::StablePrefix, *prefix, prefix.text, 0);
        }
        for (part, title) in Part::SECTIONS {
            let Some(winner) = overlay.section(part) else {
                continue;
            };
            let whole = with_heading(&format!("## {title}"), winner.text);
            match self.section(title).filter(|_| !self.stands(&whole, 0)) {
                None => self.change(opening..opening, part, winner, &whole, 0),
                // Callers keep their approval rules here.
                Some(Range { start, end }) if part == Part::ToolCallStyle => {
                    self.change(end..end, part, winner, without_heading(winner.text, title), start);
                }
                Some(section) => self.replace(section, part, winner),
            }
        }
    }

    /// From the heading to the last text before the next heading, tag or comment.
    fn section(&self, title: &str) -> Option<Range<usize>> {
        let outline = &self.own.outline;
        let start = self.own.heading(title)?.span.start;
        let next = outline.headings.iter().find(|it| it.span.start > start);
        let next = next.map_or(self.own.end, |next| next.span.start);
        let block = self.prompt.blocks.iter().find(|block| start <= block.end);
        let end = block.map_or(next, |block| block.end.min(next));
        let end = outline.before_quote(self.first_markup(start..end).unwrap_or(end));
        let text = &self.prompt.text[start..end.max(start)];
        let last_line = text[text.trim_end().len()..].find(['\r', '\n']);
        Some(start..start + last_line.map_or(text.len(), |blanks| text.trim_end().len() + blanks))
    }

    /// The first line that has a comment, opens a tag, or closes one from above `range`. What
    /// follows it is another part of the prompt, though it has no heading.
    fn first_markup(&self, range: Range<usize>) -> Option<usize> {
        let (mut next, mut opened) = (range.start, HashSet::new());
        self.prompt.text[range].split_inclusive('\n').find_map(|line| {
            let start = next;
            next += line.len();
            if self.own.outline.is_fenced(start) {
                return None;
            }
            opened.extend(line.split('<').skip(1).filter_map(tag_name));
            let is_markup = line.trim_start().strip_prefix('<').is_some_and(|tag| {
                match tag.strip_prefix('/') {
                    Some(closing) => tag_name(closing).is_some_and(|name| !opened.contains(name)),
                    None => tag_name(tag).is_some(),
                }
            });
            (is_markup || self.own.outline.comment_at(start).is_some()).then_some(start)
        })
    }

    fn replace(&mut self, section: Range<usize>, part: Part, winner: Credited<'a>) {
        let text = &*self.prompt.text;
        let heading = text[section.clone()].lines().next().unwrap_or_default();
        let new = with_heading(heading, winner.text);
        if !self.stands(&new, section.start) {
            let [first, last] =
                [section.start, section.end].map(|at| self.prompt.lines_before + line_of(text, at));
            let message = format!(
                "{} replaced `{part}`, lines {first} to {last} of the caller's prompt",
                winner.plugin
            );
            self.diagnostics
                .push(Diagnostic::info(Code::SECTION_REPLACED, message).about(winner.plugin));
        }
        self.change(section.clone(), part, winner, &new, section.start);
    }

    /// Puts `text` in the place of `range`, unless it stands after the offset `from`.
    fn change(
        &mut self,
        range: Range<usize>,
        part: Part,
        by: Credited<'a>,
        text: &str,
        from: usize,
    ) {
        if self.stands(text, from) {
            self.was_merged = true;
        } else if !text.is_empty() {
            self.changes.push(Change { range, part, by, text: text.into() });
        }
    }

    /// Whether either merge has placed `ours`, after the offset `from`.
    fn stands(&self, ours: &str, from: usize) -> bool {
        (from == 0 && stands_in(self.blocks, &without_our_tags(ours))) || self.own.says(ours, from)
    }
}
