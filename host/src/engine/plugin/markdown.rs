//! Plugins with no code: a manifest between `+++` lines, then text under headings.

use std::ops::Range;

use super::template::{Templates, ToolNotes, parse_line, tools_in_heading};
use super::{Manifest, Part, hints};
use crate::base::diagnostic::{Code, Error, Result};
use crate::base::files::decode_lossy;
use crate::base::suggest::did_you_mean;
use crate::base::text::markdown::{Heading, Outline, hashed_heading, hashed_headings};
use crate::base::text::{PARAGRAPH, byte_size, line_of, normalize, printable};
use crate::engine::template::Template;

const FENCE: &str = "+++";

/// A title within this many edits of a part's id is taken for a typo.
const MAX_EDIT_DISTANCE: usize = 2;

const HEADINGS: [Part; 5] = [
    Part::StablePrefix,
    Part::InteractionStyle,
    Part::ToolCallStyle,
    Part::ExecutionBias,
    Part::DynamicSuffix,
];

/// Every line of a template is weighed in every call.
const MAX_TEMPLATE_BYTES: usize = 256 << 10;

#[derive(Clone)]
pub(super) struct Markdown {
    pub templates: Templates,
    /// The text from the end of the front matter on, and the line of the file that it starts in.
    pub body: (String, usize),
}

pub(super) fn has_front_matter(bytes: &[u8]) -> bool {
    let (text, _) = decode_lossy(bytes);
    text.trim_start().split(['\r', '\n']).next().map(str::trim_end) == Some(FENCE)
}

pub(super) fn parse(text: &str, default_name: &str) -> Result<(Manifest, Markdown, ToolNotes)> {
    // Blank lines above the front matter stay, so that errors give the file's lines.
    let above = text.split(FENCE).next().unwrap_or_default().matches('\n').count();
    let text = "\n".repeat(above) + &normalize(text).replacen(FENCE, "", 1);
    let mut fences = text.match_indices("\n+++").map(|(offset, _)| offset + 1);
    let end = fences.find(|end| text[*end..].lines().next() == Some(FENCE)).ok_or_else(|| {
        let error = Error::new(Code::INVALID_MANIFEST, "the front matter is never closed");
        error.with_hint("end the manifest with a second `+++` line")
    })?;
    let defaults = [("name", default_name), ("version", "0.0.0")];
    let manifest = Manifest::parse_with(&text[..end], &defaults)?;
    let body_start = end + FENCE.len();
    check_heading_forms(&text, body_start)?;
    let (parts, noted) = split_body(&text, body_start)?;
    let hints = hints_of(&manifest)?;
    if manifest.is_template() {
        check_template(&manifest, &text, &parts)?;
    }
    let read = |text: &str, has_heading| match manifest.is_template() {
        true => Template::parse(text, has_heading),
        false => Ok(Template::literal(text)),
    };
    let (mut prefixes, mut templates) = (Vec::new(), Vec::new());
    let (mut notes, mut noted) = (ToolNotes::default(), noted.into_iter());
    for (part, span) in parts {
        let own = text[span].trim();
        match part {
            Part::StablePrefix => prefixes.push(own),
            Part::ToolEdits if let Some((names, start)) = noted.next() => {
                let added = notes.add(&names, own, read(own, false)?);
                added.map_err(|error| error.at(format_args!("line {}", line_of(&text, start))))?;
            }
            _ => {
                // A heading with nothing left under it must not replace the section.
                let has_heading =
                    part != Part::DynamicSuffix && own.starts_with("## ") && own.contains('\n');
                templates.push((part, read(own, has_heading)?));
            }
        }
    }
    templates.insert(0, (Part::StablePrefix, read(&prefixes.join(PARAGRAPH), false)?));
    let body = (text[body_start..].into(), line_of(&text, body_start));
    Ok((manifest, Markdown { templates: Templates::new(templates, hints), body }, notes))
}

/// A part, and where its text is in the file.
type Span = (Part, Range<usize>);

/// For each note on tools: their names, and where its heading is in the file.
type Noted = Vec<(Vec<String>, usize)>;

/// Each hint, with the values of which the first that is not left out counts.
fn hints_of(manifest: &Manifest) -> Result<Vec<(String, Vec<Template>)>> {
    let read = |key: &str, choices: Vec<String>| {
        if !manifest.is_template() && !matches!(&choices[..], [only] if !only.contains("{{")) {
            let message = "a list or a placeholder needs `template = true`";
            return Err(Error::new(Code::INVALID_MANIFEST, message));
        }
        hints::check(key, None)?;
        let parse = |choice: &String| {
            let template = parse_line(choice, Part::RequestHints, manifest)?;
            hints::check(key, template.fixed_text().as_deref()).map(|()| template)
        };
        choices.iter().map(parse).collect()
    };
    let hints = manifest.hints.iter().map(|(key, value)| {
        let in_place = |error: Error| error.at(manifest.place(&format!("hints.{key}")));
        Ok((key.clone(), read(key, value.choices()).map_err(in_place)?))
    });
    hints.collect()
}

fn check_template(manifest: &Manifest, text: &str, parts: &[Span]) -> Result<()> {
    if text.len() > MAX_TEMPLATE_BYTES {
        let message =
            format!("the template is larger than the limit of {}", byte_size(MAX_TEMPLATE_BYTES));
        return Err(
            Error::new(Code::INVALID_TEMPLATE, message).with_hint("split it into several plugins")
        );
    }
    for (part, span) in parts {
        for (number, line) in (line_of(text, span.start)..).zip(text[span.clone()].lines()) {
            let checked =
                parse_line(line, *part, manifest).and_then(|it| check_tested_heading(&it));
            checked.map_err(|error| error.at(format_args!("line {number}")))?;
        }
    }
    Ok(())
}

/// With a test beside it, a part's heading would pass as text.
fn check_tested_heading(line: &Template) -> Result<()> {
    let text = line.queries().next().and_then(|_| line.fixed_text()).unwrap_or_default();
    match hashed_headings(text.trim()).into_iter().find_map(|it| part_like(&id_of(it.title), 0)) {
        Some(part) => {
            let error =
                Error::new(Code::INVALID_TEMPLATE, format!("`# {part}` cannot have a test"));
            Err(error.with_hint("put the test on each line under the heading"))
        }
        None => Ok(()),
    }
}

/// The text before any heading comes first.
fn split_body(text: &str, body_start: usize) -> Result<(Vec<Span>, Noted)> {
    let body = &text[body_start..];
    let (mut marks, mut noted) = (Vec::new(), Noted::new());
    for heading in hashed_headings(body) {
        let line = || format!("line {}", line_of(text, body_start + heading.span.start));
        if let Some(names) = tools_in_heading(heading.title, heading.level) {
            noted.push((names, body_start + heading.span.start));
            marks.push((Part::ToolEdits, heading.span));
            continue;
        }
        let Some(part) = part_of(&heading).map_err(|error| error.at(line()))? else {
            continue;
        };
        if marks.iter().any(|(given, _)| *given == part) {
            return Err(
                Error::new(Code::GIVEN_TWICE, format!("`# {part}` is given twice")).at(line())
            );
        }
        marks.push((part, heading.span));
    }
    let mut parts = vec![(Part::StablePrefix, body_start..text.len())];
    for (part, heading) in marks {
        if let Some((_, above)) = parts.last_mut() {
            above.end = body_start + heading.start;
        }
        parts.push((part, body_start + heading.end..text.len()));
    }
    Ok((parts, noted))
}

/// Refuses a part's heading that is underlined or has no space after its `#`: it would pass as text.
fn check_heading_forms(text: &str, body_start: usize) -> Result<()> {
    // Line for line the same, but only the doubtful headings are headings in it.
    let doubtful = text[body_start..].lines().map(|line| match hashed_heading(line) {
        Some(_) => String::new(),
        None => {
            let title = line.trim_start_matches(' ').trim_start_matches('#');
            format!("{} {title}", &line[..line.len() - title.len()])
        }
    });
    let doubtful = doubtful.collect::<Vec<_>>().join("\n");
    for heading in Outline::of(&doubtful).headings {
        let max_distance = if heading.level == 1 { MAX_EDIT_DISTANCE } else { 0 };
        if let Some(part) = part_like(&id_of(heading.title), max_distance) {
            let form = if heading.underlined { "and no underline" } else { "with a space" };
            let line = line_of(text, body_start) + line_of(&doubtful, heading.span.start) - 1;
            return Err(bad_heading(format!("line {line}: write `# {part}`, {form}")));
        }
    }
    Ok(())
}

/// The part that a heading opens, or `None` if it is just a heading in the text.
fn part_of(heading: &Heading<'_>) -> Result<Option<Part>> {
    let id = id_of(heading.title);
    let snake_case = id.contains('_') && id.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let problem = match (part_like(&id, 0), heading.level) {
        (Some(part), 1) => return Ok(Some(part)),
        (Some(part), _) => format!("write `# {part}` with a single `#`"),
        (None, 1) if snake_case || part_like(&id, MAX_EDIT_DISTANCE).is_some() => {
            let advice = did_you_mean(&id, HEADINGS.map(Part::as_str));
            format!("unknown heading `# {}`; {advice}", printable(heading.title, 60))
        }
        (None, _) => return Ok(None),
    };
    Err(bad_heading(problem))
}

/// The title of the heading on this line, if it opens a part or a note.
pub(crate) fn part_title(line: &str) -> Option<&str> {
    let (level, title) = hashed_heading(line)?;
    let is_part = level == 1 && part_like(&id_of(title), 0).is_some();
    (is_part || tools_in_heading(title, level).is_some()).then_some(title)
}

fn id_of(title: &str) -> String {
    // Formatters escape the underscore.
    title.to_lowercase().replace("\\_", "_")
}

fn part_like(id: &str, max_distance: usize) -> Option<Part> {
    let is_near = |part: &Part| strsim::damerau_levenshtein(id, part.as_str()) <= max_distance;
    HEADINGS.into_iter().find(|part| id.len() < 40 && is_near(part))
}

fn bad_heading(problem: String) -> Error {
    let hint = "parts start at `# stable_prefix`, `# dynamic_suffix`, `# <section id>` or `# tool:<name>`; use `##` for headings of your own";
    Error::new(Code::UNKNOWN_SECTION, problem).with_hint(hint)
}
