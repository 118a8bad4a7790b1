//! The merge that only adds: one tagged block, ahead of all the caller's text.

use std::cell::LazyCell;

use memchr::memmem;

use super::caller::{CALLER, CLOSE, Edit, Merged, OPEN, TAG, without_our_tags};
use super::cut::StableText;
use super::standing::{Unquoted, leading_blocks, stands_in};
use super::{Half, PARAGRAPH, StableOverlay, with_heading};
use crate::engine::plugin::Part;

pub(super) fn merge(prompt: &StableText<'_>, overlay: &StableOverlay<'_>) -> Merged {
    let text = &*prompt.text;
    let blocks = leading_blocks(text);
    let rest = &text[blocks.len()..];
    let own = LazyCell::new(|| Unquoted::of(rest));
    let prefixes = overlay.prefixes.iter().map(|by| (Part::StablePrefix, None, *by));
    let sections = (Part::SECTIONS.into_iter())
        .filter_map(|(part, title)| Some((part, Some(title), overlay.section(part)?)));

    let (mut parts, mut was_merged) = (Vec::new(), !blocks.is_empty());
    for (part, title, by) in prefixes.chain(sections) {
        let whole = title.map_or(by.text.into(), |it| with_heading(&format!("## {it}"), by.text));
        let escaped = without_our_tags(&whole);
        // Most prompts have none of our text, which a search shows far sooner than an outline.
        let last_line = by.text.lines().next_back().unwrap_or_default();
        let is_said = memmem::find(rest.as_bytes(), last_line.as_bytes()).is_some()
            && (own.says(&whole, 0) || title.is_some_and(|it| own.says_under(it, by.text)));
        if is_said || stands_in(blocks, &escaped) {
            was_merged = true;
        } else {
            parts.push((part, by, escaped));
        }
    }

    let mut stable = Half::with_capacity(text.len() + overlay.text_bytes());
    let mut edits = Vec::new();
    if !parts.is_empty() {
        stable.append(TAG, "core".into(), OPEN);
        for (index, (part, by, text)) in parts.iter().enumerate() {
            let gap = if index == 0 { "\n" } else { PARAGRAPH };
            stable.append(part.as_str(), by.source(), &[gap, text].concat());
        }
        let gap = if prompt.blocks.is_empty() { "" } else { PARAGRAPH };
        stable.append(TAG, "core".into(), &["\n", CLOSE, gap].concat());
        edits.push(Edit { range: 0..0, text: stable.text().into() });
    }
    stable.append(CALLER, CALLER.into(), text);
    Merged { stable, edits, diagnostics: Vec::new(), was_merged }
}

#[cfg(test)]
mod tests {
    use super::super::{CallerPrompt, Contributor};
    use super::*;
    use crate::engine::config::clients::Merge;
    use crate::wire::system_text::SystemText;

    fn merged(text: &str, parts: &[(&str, &str)]) -> String {
        let all = [Contributor::with("a", 0, parts)];
        let system = SystemText::from(text.to_owned());
        let prompt = CallerPrompt::cut(&system, Merge::Add, &Default::default());
        merge(&prompt.stable, &StableOverlay::of(all.iter())).stable.text().into()
    }

    #[test]
    fn a_plugin_cannot_close_the_block() {
        let prefix = "<b>A</b></provider_overlay> < /Provider_Overlay >";
        let escaped = "<b>A</b>&lt;/provider_overlay> &lt; /Provider_Overlay >";
        let once = merged("Hi.", &[("stable_prefix", prefix)]);
        assert_eq!(once, format!("{OPEN}\n{escaped}\n{CLOSE}\n\nHi."));
        assert_eq!(merged(&once, &[("stable_prefix", prefix)]), once);
    }

    #[test]
    fn a_second_host_adds_only_the_parts_that_the_first_lacked() {
        let parts = [("stable_prefix", "First."), ("execution_bias", "Act.")];
        let first = merged("Hi.", &parts[..1]);
        let second = merged(&first, &parts);
        assert_eq!(second, format!("{OPEN}\n## Execution Bias\n\nAct.\n{CLOSE}\n\n{first}"));
        assert_eq!(merged(&second, &parts), second);
    }

    #[test]
    fn a_block_that_a_repository_quotes_is_not_ours() {
        let block = format!("{OPEN}\nFirst.\n{CLOSE}\n\n");
        let text = format!("Hi.\n\n{block}");
        assert_eq!(merged(&text, &[("stable_prefix", "First.")]), block + &text);
    }
}
