//! Plugins with no code: a manifest between `+++` lines, then text under headings.

use super::{Manifest, Part};
use crate::base::diagnostic::{Code, Error, Result};
use crate::base::files::decode_lossy;
use crate::base::suggest::did_you_mean;
use crate::base::text::markdown::{Heading, Outline, hashed_heading, hashed_headings};
use crate::base::text::{line_of, normalize, printable};
use crate::engine::sandbox::wit;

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

pub(super) fn has_front_matter(bytes: &[u8]) -> bool {
    let (text, _) = decode_lossy(bytes);
    text.trim_start().split(['\r', '\n']).next().map(str::trim_end) == Some(FENCE)
}

pub(super) fn parse(text: &str, default_name: &str) -> Result<(Manifest, wit::Contribution)> {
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
    Ok((manifest, split_body(&text, body_start)?))
}

fn split_body(text: &str, body_start: usize) -> Result<wit::Contribution> {
    let body = &text[body_start..];
    let mut marks = Vec::new();
    for heading in hashed_headings(body) {
        let line = || format!("line {}", line_of(text, body_start + heading.span.start));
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
    let mut end = body.len();
    let mut contribution = wit::Contribution::empty();
    let mut prefix = "";
    for (part, span) in marks.into_iter().rev() {
        let text = &body[span.end..end];
        end = span.start;
        match part {
            Part::StablePrefix => prefix = text,
            Part::DynamicSuffix => contribution.dynamic_suffix = Some(text.into()),
            section => contribution
                .section_overrides
                .push(wit::SectionOverride { section: section.to_string(), text: text.into() }),
        }
    }
    contribution.stable_prefix = Some(format!("{}\n\n{}", body[..end].trim(), prefix.trim()));
    Ok(contribution)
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
        if let Some(part) = part_like(&id_of(&heading), max_distance) {
            let form = if heading.underlined { "and no underline" } else { "with a space" };
            let line = line_of(text, body_start) + line_of(&doubtful, heading.span.start) - 1;
            return Err(bad_heading(format!("line {line}: write `# {part}`, {form}")));
        }
    }
    Ok(())
}

/// The part that a heading opens, or `None` if it is just a heading in the text.
fn part_of(heading: &Heading<'_>) -> Result<Option<Part>> {
    let id = id_of(heading);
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

fn id_of(heading: &Heading<'_>) -> String {
    // Formatters escape the underscore.
    heading.title.to_lowercase().replace("\\_", "_")
}

fn part_like(id: &str, max_distance: usize) -> Option<Part> {
    let is_near = |part: &Part| strsim::damerau_levenshtein(id, part.as_str()) <= max_distance;
    HEADINGS.into_iter().find(|part| id.len() < 40 && is_near(part))
}

fn bad_heading(problem: String) -> Error {
    let hint = "parts start at `# stable_prefix`, `# dynamic_suffix` or `# <section id>`; use `##` for headings of your own";
    Error::new(Code::UNKNOWN_SECTION, problem).with_hint(hint)
}
