//! The merge rules, as pure functions: no I/O and no sandbox.

mod add;
mod caller;
mod cut;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod half;
mod overlay;
mod sections;
mod standing;

use std::borrow::Cow;

pub(crate) use crate::base::text::PARAGRAPH;
use crate::base::text::markdown::hashed_heading;
use crate::engine::config::clients::Merge;
use crate::engine::plugin::Part;
pub(crate) use caller::{Edit, Merged, caller_half};
pub(crate) use cut::{CallerPrompt, StableText};
pub(crate) use half::{Half, Source};
pub(crate) use overlay::{
    Contributor, Hints, StableOverlay, precedence, put_in_order, suffixes, withhold,
};
pub(crate) use standing::Ending;

/// A stable section of the core prompt, before any plugin has had its say.
pub(crate) struct Slot<'a> {
    pub id: &'static str,
    pub source: Source,
    /// With its heading. Empty if the section only holds a place for an override.
    pub text: Cow<'a, str>,
}

/// The stable half: `identity`, the prefixes, then `slots` with the overrides in place.
pub(crate) fn merge_core(
    identity: &Slot<'_>,
    slots: &[Slot<'_>],
    overlay: &StableOverlay<'_>,
) -> Half {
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

/// The caller's stable half, with the overlay in it.
pub(crate) fn merge_caller(prompt: &StableText<'_>, overlay: &StableOverlay<'_>) -> Merged {
    match prompt.merge {
        Merge::Add => add::merge(prompt, overlay),
        Merge::Sections => sections::merge(prompt, overlay),
    }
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

/// `text` without its first line, if that is a heading with this title.
fn without_heading<'a>(text: &'a str, title: &str) -> &'a str {
    let (first, rest) = text.split_once('\n').unwrap_or((text, ""));
    match hashed_heading(first) {
        Some((_, own)) if own.eq_ignore_ascii_case(title) => rest.trim_start_matches('\n'),
        _ => text,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn merged(parts: &[(&str, &str)]) -> Half {
        let slot = |id, text: &'static str| Slot { id, source: "core".into(), text: text.into() };
        let slots = [
            slot("interaction_style", ""),
            slot("execution_bias", "## Execution Bias\n\nOurs."),
            slot("safety", "## Safety\n\nCare."),
        ];
        let all = [Contributor::with("a", 0, parts)];
        merge_core(&slot("identity", "You help."), &slots, &StableOverlay::of(all.iter()))
    }

    #[test]
    fn an_empty_slot_leaves_no_trace() {
        assert_eq!(
            merged(&[]).text(),
            "You help.\n\n## Execution Bias\n\nOurs.\n\n## Safety\n\nCare."
        );
    }

    #[test]
    fn prefixes_follow_the_identity_and_overrides_take_their_slots() {
        let half = merged(&[
            ("execution_bias", "Act."),
            ("interaction_style", "Warm."),
            ("stable_prefix", "First."),
            ("tool_call_style", "There is no slot for this."),
        ]);
        let sections =
            half.spans().iter().map(|span| (&*span.source, &half.text()[span.range.clone()]));
        assert_eq!(
            sections.collect::<Vec<_>>(),
            [
                ("core", "You help."),
                ("plugin:a", "First."),
                ("plugin:a", "## Interaction Style\n\nWarm."),
                ("plugin:a", "## Execution Bias\n\nAct."),
                ("core", "## Safety\n\nCare."),
            ]
        );
    }

    #[test]
    fn text_gets_the_heading_unless_it_brings_its_own() {
        for own in ["# Mine\nText.", "## Mine\nText.", "### execution bias\nText."] {
            assert_eq!(with_heading("## Execution Bias", own), own);
        }
        for body in ["Text.", "### Steps\nText.", "#hashtag"] {
            assert_eq!(with_heading("## Bias", body), format!("## Bias\n\n{body}"));
        }
    }
}
