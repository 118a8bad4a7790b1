//! Plugins with no code: a manifest between `+++` lines, then text under headings.

use super::{Manifest, Part};
use crate::diagnostic::{Code, Error, Result};
use crate::files::decode_lossy;
use crate::sandbox::wit;
use crate::suggest::did_you_mean;
use crate::text::markdown::{Heading, hashed_headings};
use crate::text::{line_of, normalize, printable};

const FENCE: &str = "+++";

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
    let text = normalize(text);
    let rest = text.strip_prefix(FENCE).unwrap_or(&text);
    let mut fences = rest.match_indices("\n+++").map(|(offset, _)| offset + 1);
    let end = fences.find(|end| rest[*end..].lines().next() == Some(FENCE)).ok_or_else(|| {
        let error = Error::new(Code::INVALID_MANIFEST, "the front matter is never closed");
        error.with_hint("end the manifest with a second `+++` line")
    })?;
    let defaults = [("name", default_name), ("version", "0.0.0")];
    let manifest = Manifest::parse_with(&rest[..end], &defaults)?;
    let body_start = text.len() - rest.len() + end + FENCE.len();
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

/// The part that a heading opens, or `None` if it is just a heading in the text.
fn part_of(heading: &Heading<'_>) -> Result<Option<Part>> {
    // Formatters escape the underscore.
    let id = heading.title.to_lowercase().replace("\\_", "_");
    let known = HEADINGS.into_iter().find(|part| part.as_str() == id);
    let snake_case = id.contains('_') && id.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let misspelt = HEADINGS
        .iter()
        .any(|part| id.len() < 40 && strsim::damerau_levenshtein(&id, part.as_str()) <= 2);
    let problem = match (known, heading.level) {
        (Some(part), 1) => return Ok(Some(part)),
        (Some(part), _) => format!("write `# {part}` with a single `#`"),
        (None, 1) if snake_case || misspelt => {
            let advice = did_you_mean(&id, HEADINGS.map(Part::as_str));
            format!("unknown heading `# {}`; {advice}", printable(heading.title, 60))
        }
        (None, _) => return Ok(None),
    };
    let hint = "parts start at `# stable_prefix`, `# dynamic_suffix` or `# <section id>`; use `##` for headings of your own";
    Err(Error::new(Code::UNKNOWN_SECTION, problem).with_hint(hint))
}
