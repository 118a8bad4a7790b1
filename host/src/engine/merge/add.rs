//! The merge that only adds: one tagged block, ahead of all the caller's text.

use std::borrow::Cow;

use super::caller::{CALLER, CLOSE, Edit, Merged, OPEN, TAG};
use super::cut::StableText;
use super::standing::stands_in;
use super::{Half, PARAGRAPH, StableOverlay, with_heading};
use crate::engine::plugin::Part;

pub(super) fn merge(prompt: &StableText<'_>, overlay: &StableOverlay<'_>) -> Merged {
    let text = &*prompt.text;
    let prefixes = overlay.prefixes.iter().map(|it| (Part::StablePrefix, *it, Cow::from(it.text)));
    let sections = Part::SECTIONS.into_iter().filter_map(|(part, title)| {
        let winner = overlay.section(part)?;
        Some((part, winner, with_heading(&format!("## {title}"), winner.text)))
    });
    let earlier = leading_blocks(text);
    let parts =
        prefixes.chain(sections).map(|(part, by, text)| (part, by, without_our_tags(&text)));
    let parts: Vec<_> = parts.filter(|(_, _, text)| !stands_in(earlier, text)).collect();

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
    Merged { stable, edits, diagnostics: Vec::new(), was_merged: !earlier.is_empty() }
}

/// The blocks that hosts before this one put at the start of `text`.
fn leading_blocks(text: &str) -> &str {
    let mut rest = text;
    while let Some((_, after)) =
        rest.trim_start().strip_prefix(OPEN).and_then(|it| it.split_once(CLOSE))
    {
        rest = after;
    }
    &text[..text.len() - rest.len()]
}

/// Escapes whatever a reader could take for our tag, so that a plugin cannot end the block.
fn without_our_tags(text: &str) -> String {
    let mut pieces = text.split('<').peekable();
    let mut done = pieces.next().unwrap_or_default().to_owned();
    while let Some(piece) = pieces.next() {
        let name = piece.trim_start_matches(|c: char| c == '/' || c.is_whitespace());
        let is_ours = name.get(..TAG.len()).is_some_and(|name| name.eq_ignore_ascii_case(TAG));
        // The next plugin's text could start with the name.
        let is_left_open = name.is_empty() && pieces.peek().is_none();
        done.extend([if is_ours || is_left_open { "&lt;" } else { "<" }, piece]);
    }
    done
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
