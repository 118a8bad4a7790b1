//! Merges into the caller's own prompt. All that is not replaced stays byte for byte.

use std::collections::HashSet;
use std::ops::Range;

use super::half::paragraph_break;
use super::overlay::Credited;
use super::{Half, Overlay, PARAGRAPH, Source, with_heading};
use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::text::line_of;
use crate::base::text::markdown::{Heading, Outline, hashed_heading};
use crate::engine::plugin::Part;

use crate::wire::system_text::{Boundary, SystemText};

const CALLER: &str = "caller";

/// One change to the caller's text. It never spans two blocks.
#[derive(Clone, Debug)]
pub(crate) struct Edit {
    pub range: Range<usize>,
    /// With the line ends that set it apart.
    pub text: String,
    id: &'static str,
    source: Source,
}

pub(crate) struct Merged {
    pub stable: Half,
    /// The caller's text between the halves.
    pub joint: &'static str,
    /// In the order of the text.
    pub edits: Vec<Edit>,
    pub diagnostics: Vec<Diagnostic>,
}

pub(crate) fn merge_caller(prompt: &SystemText, overlay: &Overlay<'_>) -> Merged {
    let text = prompt.as_str();
    let Boundary { edits_end, stable_end, joint } = prompt.boundary();
    let mut editor = Editor::new(prompt, edits_end);
    editor.apply(overlay);
    let Editor { mut edits, diagnostics, .. } = editor;
    edits.sort_by_key(|edit| (edit.range.start, edit.range.end));

    let mut stable = Half::with_capacity(stable_end + overlay.text_bytes());
    let mut done = 0;
    for edit in &mut edits {
        stable.append(CALLER, CALLER.into(), &text[done..edit.range.start]);
        done = edit.range.end;
        let opens_block = edit.range.start > 0
            && prompt.blocks().iter().any(|block| block.start == edit.range.start);
        let before =
            if opens_block || !edit.range.is_empty() { "" } else { paragraph_break(stable.text()) };
        edit.text = [before, &edit.text, break_before(text, done)].concat();
        stable.append(edit.id, edit.source.clone(), &edit.text);
    }
    stable.append(CALLER, CALLER.into(), &text[done..stable_end]);
    Merged { stable, joint, edits, diagnostics }
}

/// The caller's text below its boundary, as the start of the dynamic half.
pub(crate) fn caller_half(text: &str) -> Half {
    let mut half = Half::default();
    half.append(CALLER, CALLER.into(), text);
    half
}

/// The line ends needed between new text and the caller's `text` from `offset` on.
fn break_before(text: &str, offset: usize) -> &'static str {
    match text.as_bytes().get(offset) {
        None | Some(b'\n' | b'\r') => "",
        Some(_) => PARAGRAPH,
    }
}

struct Editor<'a> {
    prompt: &'a SystemText,
    /// Those of level 1 and 2, before the project context.
    headings: Vec<Heading<'a>>,
    /// No edit reaches past this.
    end: usize,
    edits: Vec<Edit>,
    diagnostics: Vec<Diagnostic>,
}

impl<'a> Editor<'a> {
    fn new(prompt: &'a SystemText, limit: usize) -> Self {
        let outline = Outline::of(&prompt.as_str()[..limit]);
        let mut headings = outline.headings;
        headings.retain(|heading| heading.level <= 2);
        let is_context = |heading: &Heading<'_>| {
            heading.level == 1 && heading.title.eq_ignore_ascii_case("Project Context")
        };
        // Workspace files follow, with headings of their own. An open fence would swallow our text.
        let context =
            headings.iter().find(|heading| is_context(heading)).map(|heading| heading.span.start);
        let end = context.or(outline.open_fence).unwrap_or(limit);
        headings.retain(|heading| heading.span.start < end);
        Self { prompt, headings, end, edits: Vec::new(), diagnostics: Vec::new() }
    }

    fn apply(&mut self, overlay: &Overlay<'_>) {
        let first_section =
            self.headings.iter().find(|heading| heading.level == 2 && !heading.underlined);
        let opening = first_section.map_or(self.end, |heading| heading.span.start);
        for prefix in &overlay.prefixes {
            self.edit(opening..opening, Part::StablePrefix, prefix, prefix.text.into());
        }
        for (part, title) in Part::SECTIONS {
            let Some(winner) = overlay.section(part) else {
                continue;
            };
            match self.section(title) {
                None => self.edit(
                    opening..opening,
                    part,
                    &winner,
                    with_heading(&format!("## {title}"), winner.text).into(),
                ),
                // Callers keep their approval rules here.
                Some(section) if part == Part::ToolCallStyle => {
                    self.edit(
                        section.end..section.end,
                        part,
                        &winner,
                        without_heading(winner.text, title).into(),
                    );
                }
                Some(section) => self.replace(section, part, &winner),
            }
        }
    }

    /// From the heading to the last text before the next one.
    fn section(&self, title: &str) -> Option<Range<usize>> {
        let is_it = |heading: &Heading<'_>| {
            heading.level == 2 && !heading.underlined && heading.title.eq_ignore_ascii_case(title)
        };
        let index = self.headings.iter().position(is_it)?;
        let start = self.headings[index].span.start;
        let next = self.headings.get(index + 1).map_or(self.end, |next| next.span.start);
        let block = self.prompt.blocks().iter().find(|block| start <= block.end);
        let end = block.map_or(next, |block| block.end.min(next));
        let text = within_its_tag(&self.prompt.as_str()[start..end]);
        let last_line = text[text.trim_end().len()..].find(['\r', '\n']);
        Some(start..start + last_line.map_or(text.len(), |blanks| text.trim_end().len() + blanks))
    }

    fn replace(&mut self, section: Range<usize>, part: Part, winner: &Credited<'_>) {
        let text = self.prompt.as_str();
        let (first, last) = (line_of(text, section.start), line_of(text, section.end));
        let message = format!(
            "{} replaced `{part}`, lines {first} to {last} of the caller's prompt",
            winner.plugin
        );
        self.diagnostics
            .push(Diagnostic::info(Code::SECTION_REPLACED, message).about(winner.plugin));
        let heading = text[section.clone()].lines().next().unwrap_or_default();
        self.edit(section, part, winner, with_heading(heading, winner.text).into());
    }

    fn edit(&mut self, range: Range<usize>, part: Part, credit: &Credited<'_>, text: String) {
        self.edits.push(Edit { range, text, id: part.as_str(), source: credit.source() });
    }
}

/// A section ends early at a line that closes a tag from above it: what follows is another part of
/// the prompt, though it has no heading.
fn within_its_tag(section: &str) -> &str {
    let mut opened = HashSet::new();
    for (offset, _) in section.match_indices('<') {
        let (is_closing, rest) = section[offset + 1..]
            .strip_prefix('/')
            .map_or((false, &section[offset + 1..]), |rest| (true, rest));
        let name = rest
            .split(|c: char| !(c.is_alphanumeric() || "_-:".contains(c)))
            .next()
            .unwrap_or_default();
        if !is_closing {
            opened.insert(name);
        } else if !opened.contains(name) && section[..offset].ends_with('\n') {
            return &section[..offset];
        }
    }
    section
}

fn without_heading<'a>(text: &'a str, title: &str) -> &'a str {
    let (first, rest) = text.split_once('\n').unwrap_or((text, ""));
    match hashed_heading(first) {
        Some((_, own)) if own.eq_ignore_ascii_case(title) => rest.trim_start_matches('\n'),
        _ => text,
    }
}
