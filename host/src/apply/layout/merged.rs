//! The system text with the overlay in it, before any of it is written.

use std::ops::Range;

use crate::base::text::PARAGRAPH;
use crate::wire::body::SystemEdits;
use crate::wire::system_text::SystemText;

pub(crate) struct Merged<'a> {
    /// Without the client's fixed blocks, which may differ on each request and pass untouched.
    pub(super) text: String,
    /// One for each of the body's blocks, or one if it has none. Then our own block, then the suffixes.
    pub(super) segments: Vec<Range<usize>>,
    /// Where our text is, in order.
    ours: Vec<Range<usize>>,
    /// The client's text without its fixed blocks.
    pub(super) clients: &'a str,
    /// What each of the first segments was made from, in the client's whole text.
    sources: Vec<Range<usize>>,
}

impl<'a> Merged<'a> {
    /// `fixed` is how many bytes at the start of `system` pass untouched.
    pub fn new(system: &'a SystemText, fixed: usize, overlay: &SystemEdits<'_>) -> Self {
        let whole = system.as_str();
        let free = system.blocks().iter().map(|it| it.start.max(fixed).min(it.end)..it.end);
        let mut sources = Vec::from_iter(free);
        if sources.is_empty() {
            sources.push(0..0);
        }
        let (mut text, mut segments, mut ours) = (String::new(), Vec::new(), Vec::new());
        let mut add_ours = |text: &mut String, own: &str| {
            ours.push(text.len()..text.len() + own.len());
            text.push_str(own);
        };
        let mut edits = overlay.edits.iter().peekable();
        for source in &sources {
            let (start, mut copied) = (text.len(), source.start);
            while let Some((range, own)) = edits.next_if(|(range, _)| range.start <= source.end) {
                text.push_str(&whole[copied..range.start.max(copied)]);
                add_ours(&mut text, own);
                copied = range.end.clamp(copied, source.end);
            }
            text.push_str(&whole[copied..source.end]);
            segments.push(start..text.len());
            text.push_str(PARAGRAPH);
        }
        for own in [overlay.own_block, overlay.suffixes] {
            segments.push(text.len()..text.len() + own.len());
            add_ours(&mut text, own);
            text.push_str(PARAGRAPH);
        }
        Self { text, segments, ours, clients: &whole[fixed..], sources }
    }

    pub(super) fn is_ours(&self, offset: usize) -> bool {
        let after = self.ours.partition_point(|range| range.end <= offset);
        self.ours.get(after).is_some_and(|range| range.contains(&offset))
    }

    pub(super) fn suffixes_start(&self) -> usize {
        self.segments[self.sources.len() + 1].start
    }

    /// The text of each segment that is not blank.
    pub(super) fn texts(&self) -> Vec<(usize, String)> {
        let texts = self.segments.iter().map(|range| self.text[range.clone()].to_string());
        texts.enumerate().filter(|(_, text)| !text.trim().is_empty()).collect()
    }

    /// `overlay`, changed so that the body's system text is `head`, which has a text for each segment
    /// that stays. A segment that is to be as it was merged keeps its edits, and so its escapes.
    pub fn edits_for<'h>(
        &self,
        system: &SystemText,
        overlay: SystemEdits<'h>,
        head: &'h [(usize, String)],
    ) -> SystemEdits<'h> {
        let last_text = head.iter().rfind(|it| it.0 < self.sources.len()).map(|it| &it.1);
        let mut head = head.iter().peekable();
        let mut texts = self.segments.iter().enumerate().map(|(number, range)| {
            let wanted = head.next_if(|it| it.0 == number).map_or("", |it| &*it.1);
            let own = &self.text[range.clone()];
            (wanted != own && !own.trim().is_empty()).then_some(wanted)
        });
        let (mut edits, mut withheld) = (Vec::new(), Vec::new());
        let mut merged = overlay.edits.into_iter().peekable();
        for (number, source) in self.sources.iter().enumerate() {
            let own = std::iter::from_fn(|| merged.next_if(|it| it.0.start <= source.end));
            let own = Vec::from_iter(own);
            match texts.next().flatten() {
                None => edits.extend(own),
                Some("") if system.blocks().get(number) == Some(source) => withheld.push(number),
                Some(text) => edits.push((source.clone(), text)),
            }
        }
        let own_block = texts.next().flatten().unwrap_or(overlay.own_block);
        let suffixes = texts.next().flatten().unwrap_or(overlay.suffixes);
        // The line ends that set the suffixes apart were chosen for the client's own last line.
        let is_apart =
            suffixes.starts_with(['\r', '\n']) || last_text.is_none_or(|it| it.ends_with('\n'));
        let follows_dynamic_text = overlay.follows_dynamic_text && is_apart;
        SystemEdits { edits, withheld, own_block, suffixes, follows_dynamic_text, ..overlay }
    }
}
