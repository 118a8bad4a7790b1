//! The `add` merge, with any client's blocks and any plugins' text.

use super::caller::{CLOSE, OPEN, TAG};
use super::{CallerPrompt, Contributor, StableOverlay, merge_caller};
use crate::engine::config::clients::{FixedBlocks, Merge};
use crate::engine::plugin::Contribution;
use crate::engine::sandbox::wit;
use crate::wire::system_text::SystemText;

/// With a NUL between each two: a prefix and a section of two plugins, then the client's blocks.
pub(crate) fn fuzz_add_merge(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let mut fields = text.split('\0');
    let plugins = [("a", "execution_bias"), ("b", "tool_call_style")].map(|(name, section)| {
        let mut raw = wit::Contribution::empty();
        raw.stable_prefix = fields.next().map(String::from);
        let text = fields.next().unwrap_or_default().into();
        raw.section_overrides.push(wit::SectionOverride { section: section.into(), text });
        let contribution = Contribution::check(&raw, usize::MAX).unwrap_or_default();
        Contributor { plugin: name.into(), priority: 0, contribution }
    });
    let own: Vec<String> = fields.map(String::from).collect();

    let once = merged(&own, &plugins);
    assert_eq!(merged(&own, &plugins), once, "it is not deterministic");
    assert_eq!(merged(&once, &plugins), once, "a second merge added text");

    // Through two hosts, of which the first lacks a plugin.
    let chained = merged(&merged(&own, &plugins[..1]), &plugins);
    assert_eq!(merged(&chained, &plugins), chained, "a third merge added text");

    for sent in [once, chained].map(|blocks| blocks.concat().replace("&lt;", "<")) {
        let texts = plugins.iter().flat_map(|plugin| plugin.contribution.texts());
        for line in texts.flat_map(|(_, text)| text.lines()) {
            assert!(sent.contains(line.replace("&lt;", "<").trim_end()), "{line:?} was lost");
        }
    }
}

/// The blocks as they are sent on.
fn merged(blocks: &[String], plugins: &[Contributor]) -> Vec<String> {
    let system = SystemText::from_blocks(blocks.iter().map(|it| (&**it, it.ends_with('!'))));
    let opens_with_attribution = system.as_str().starts_with("id:");
    let fixed = FixedBlocks { starts: vec!["id:", "I am"], opens_with_attribution };
    let prompt = CallerPrompt::cut(&system, Merge::Add, &fixed);
    assert_eq!([prompt.fixed, &prompt.stable.text].concat(), system.as_str());

    let merged = merge_caller(&prompt.stable, &StableOverlay::of(plugins.iter()));
    let added = merged.stable.text().strip_suffix(&*prompt.stable.text).expect("the text is kept");
    let edits: Vec<_> = merged.edits.iter().map(|it| (it.range.clone(), &*it.text)).collect();
    let mut sent = blocks.to_vec();
    if added.is_empty() {
        assert_eq!(edits, []);
        return sent;
    }
    assert_eq!(edits, [(0..0, added)]);
    let inside = added.trim_end().strip_prefix(OPEN).and_then(|it| it.strip_suffix(CLOSE));
    let inside = inside.expect("it is one block").to_ascii_lowercase();
    let mut tags = inside.split('<').skip(1).map(|it| it.trim_start().trim_start_matches('/'));
    assert!(!tags.any(|it| it.trim_start().starts_with(TAG)), "a plugin wrote our tag");

    if prompt.stable.blocks.is_empty() {
        sent.push(added.into());
    } else {
        let at = prompt.fixed.len();
        let index = system.blocks().iter().position(|block| at <= block.end).unwrap();
        sent[index].insert_str(at - system.blocks()[index].start, added);
    }
    sent
}
