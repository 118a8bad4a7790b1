//! The merge rules, as pure functions: no I/O and no sandbox.

mod caller;
mod half;
mod overlay;

use std::borrow::Cow;

pub(crate) use crate::base::text::PARAGRAPH;
use crate::base::text::markdown::hashed_heading;
use crate::engine::plugin::Part;
pub(crate) use caller::{Edit, Merged, merge_caller};
pub(crate) use half::{Half, Source};
pub(crate) use overlay::{Hints, Overlay, Share, put_in_order, suffixes, withhold};

/// A stable section of the core prompt, before any plugin has had its say.
pub(crate) struct Slot<'a> {
    pub id: &'static str,
    pub source: Source,
    /// With its heading. Empty if the section only holds a place for an override.
    pub text: Cow<'a, str>,
}

/// The stable half: `identity`, the prefixes, then `slots` with the overrides in place.
pub(crate) fn merge_core(identity: &Slot<'_>, slots: &[Slot<'_>], overlay: &Overlay<'_>) -> Half {
    let size = slots.iter().map(|slot| slot.text.len() + PARAGRAPH.len()).sum::<usize>();
    let mut half = Half::with_capacity(identity.text.len() + size + overlay.text_bytes());
    half.push(identity.id, identity.source.clone(), &identity.text);
    for prefix in &overlay.prefixes {
        half.push(Part::StablePrefix.as_str(), prefix.source(), prefix.text);
    }
    for slot in slots {
        let section = Part::SECTIONS.into_iter().find(|(part, _)| part.as_str() == slot.id);
        match section.and_then(|(part, title)| Some((overlay.section(part)?, title))) {
            Some((winner, title)) => half.push(
                slot.id,
                winner.source(),
                &with_heading(&format!("## {title}"), winner.text),
            ),
            None => half.push(slot.id, slot.source.clone(), &slot.text),
        }
    }
    half
}

/// `text` under `heading`, unless it brings its own. A deeper heading of another name is part of
/// the body.
pub(crate) fn with_heading<'a>(heading: &str, text: &'a str) -> Cow<'a, str> {
    let title = hashed_heading(heading).map(|(_, title)| title).unwrap_or_default();
    match text.lines().next().and_then(hashed_heading) {
        Some((level, own)) if level <= 2 || own.eq_ignore_ascii_case(title) => text.into(),
        _ => [heading, PARAGRAPH, text].concat().into(),
    }
}
