//! The merged system text as lines and blocks, and the parts that are made of them.
//!
//! A block is a section, a clock, or a top-level element with the paragraph above it. Elements in a
//! row are one block if they have one name, or if that paragraph ends with a colon. Nothing inside an
//! element, a code fence or triple quotes starts a block.

use std::ops::Range;

use foldhash::{HashMap, HashMapExt, HashSet};

use super::merged::Merged;
use crate::apply::clock::clock_lines;
use crate::base::bytes::split_lines;
use crate::base::text::markdown::{Outline, is_list_item, leads_in, tag_name};
use crate::wire::digest::{Digest, chain, text_digest};

/// A line's digest, which covers its headings and the element that it is in. Its lowest bit says that it ends with
/// a carriage return. It can be short, since a wrong match only moves a line of the request's own.
pub(super) type Entry = u32;

const CARRIAGE_RETURN: Entry = 1;
const EMPTY_LINE: Entry = 0;
/// Ends one of the API's blocks of system text.
const SEGMENT_END: Entry = 2;

pub(super) struct Line<'t> {
    /// Without its line end.
    text: &'t str,
    pub start: usize,
    entry: Entry,
    /// The digest of its headings, and of the name of the element that it is in.
    context: Digest,
    segment: usize,
    pub block: usize,
    /// Whether it is an element's opening tag or in the paragraph above that.
    pub is_lead_in: bool,
    pub is_clients: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Section,
    /// It is part of its section, but can also be given alone.
    Element,
    /// Our own element, which is no part of the client's section around it.
    Overlay,
    Clock,
}

pub(super) struct Block {
    pub kind: Kind,
    /// What it is known by from turn to turn: its headings, its tag, and how many like it came before.
    pub key: Digest,
    /// Of its lines. Those of a section's elements do not count.
    pub digest: Digest,
    /// A section's parent by heading, or the section that another kind is in.
    pub within: Option<usize>,
    /// The number of a section's first line, if that is a heading.
    pub heading: Option<usize>,
    /// Whether an element's paragraph ends with a colon.
    is_led: bool,
    /// How many of its lines are not blank.
    size: usize,
}

/// The head or an update, filled from this request's lines.
#[derive(Default)]
pub(super) struct Part {
    /// The text of each segment that it has lines of.
    pub texts: Vec<(usize, String)>,
    pub lines: Vec<usize>,
}

pub(super) struct Blocks<'t> {
    pub lines: Vec<Line<'t>>,
    pub blocks: Vec<Block>,
    /// Where a delimiter is that has no known end. No block starts after it.
    pub unpaired: usize,
}

impl Line<'_> {
    pub fn is_blank(&self) -> bool {
        self.text.trim().is_empty()
    }
}

impl<'t> Blocks<'t> {
    pub fn of(merged: &'t Merged<'_>) -> Self {
        let text = merged.text.as_str();
        let outline = Outline::with_markup(text);
        let unpaired = outline.unpaired().unwrap_or(usize::MAX);
        let mut this = Self { lines: lines_of(merged), blocks: Vec::new(), unpaired };

        let mut levels = HashMap::new();
        for heading in outline.headings.iter().filter(|it| !it.underlined) {
            if heading.span.start < unpaired && !outline.is_quoted(heading.span.start) {
                levels.insert(heading.span.start, heading.level);
            }
        }
        let mut alike = HashMap::new();
        this.add_sections(&levels, merged.suffixes_start(), &mut alike);
        for clock in clock_lines(merged.clients, text).filter(|at| *at < unpaired) {
            let number = this.line_at(clock);
            let line = &this.lines[number];
            if !outline.is_quoted(clock) && line.is_clients && !levels.contains_key(&clock) {
                this.add_inner(Kind::Clock, "", number..number + 1, &mut alike);
            }
        }
        for element in outline.elements().iter().filter(|it| it.end <= unpaired) {
            this.add_element(text, element, &mut alike);
        }
        for line in this.lines.iter_mut().filter(|line| !line.text.is_empty()) {
            let block = &mut this.blocks[line.block];
            let digest = chain(line.context, text_digest(line.text));
            line.entry |= (digest as Entry & !CARRIAGE_RETURN).max(SEGMENT_END + 2);
            if !line.is_blank() {
                (block.digest, block.size) = (chain(block.digest, digest), block.size + 1);
            }
        }
        this
    }

    fn line_at(&self, offset: usize) -> usize {
        self.lines.partition_point(|line| line.start <= offset).saturating_sub(1)
    }

    fn add_block(
        &mut self,
        kind: Kind,
        within: Option<usize>,
        name: &str,
        alike: &mut HashMap<Digest, u64>,
    ) -> usize {
        let above = within.map_or(0, |section| self.blocks[section].key);
        let key = chain(chain(above, kind as Digest), text_digest(name));
        let key = chain(key, *alike.entry(key).and_modify(|count| *count += 1).or_default());
        self.blocks.push(Block {
            kind,
            key,
            digest: 0,
            within,
            heading: None,
            is_led: false,
            size: 0,
        });
        self.blocks.len() - 1
    }

    /// `levels` has each heading's level by its offset. The plugins' suffixes are under no heading
    /// of the client's.
    fn add_sections(
        &mut self,
        levels: &HashMap<usize, usize>,
        suffixes: usize,
        alike: &mut HashMap<Digest, u64>,
    ) {
        let mut open: Vec<(usize, usize)> = Vec::new();
        let mut section = self.add_block(Kind::Section, None, "", alike);
        for number in 0..self.lines.len() {
            let Line { text, start, .. } = self.lines[number];
            if start == suffixes && start < self.unpaired {
                open.clear();
                section = self.add_block(Kind::Section, None, "", alike);
            }
            if let Some(level) = levels.get(&start) {
                open.retain(|(own, _)| own < level);
                section = self.add_block(Kind::Section, open.last().map(|it| it.1), text, alike);
                self.blocks[section].heading = Some(number);
                open.push((*level, section));
            }
            let line = &mut self.lines[number];
            (line.block, line.context) = (section, self.blocks[section].key);
        }
    }

    /// Only an element that has its lines to itself is a block.
    fn add_element(&mut self, text: &str, span: &Range<usize>, alike: &mut HashMap<Digest, u64>) {
        let name_at = |at: usize| text[at..].trim_start().strip_prefix('<').and_then(tag_name);
        let Some(name) = name_at(span.start).filter(|_| text[span.clone()].trim().ends_with('>'))
        else {
            return;
        };
        let (first, end) = (self.line_at(span.start), self.line_at(span.end - 1) + 1);
        let section = self.lines[first].block;
        if self.blocks[section].kind != Kind::Section || self.lines[end - 1].block != section {
            return;
        }
        let context = chain(self.blocks[section].key, text_digest(name));
        self.lines[first..end].iter_mut().for_each(|line| line.context = context);
        let above = self.lines[..first].iter().rposition(|line| !line.is_blank());
        if !self.lines[first].is_clients && above.is_none() {
            return self.add_inner(Kind::Overlay, name, first..end, alike);
        }
        // Elements in a row share a lead-in if they have one name, or if that ends with a colon.
        if let Some(Line { block, text, .. }) = above.map(|number| &self.lines[number])
            && self.blocks[*block].kind == Kind::Element
            && (self.blocks[*block].is_led
                || text.trim_end().strip_suffix('>').is_some_and(|it| it.ends_with(name)))
        {
            return self.take_lines(*block, first..end);
        }
        let is_prose = |number: &usize| {
            let line = &self.lines[*number];
            !line.is_blank()
                && line.block == section
                && self.blocks[section].heading != Some(*number)
        };
        let start = above.and_then(|last| (0..=last).rev().take_while(is_prose).last());
        let start = start.unwrap_or(first);
        // A list has a lead-in of its own further up, so it and the element stay in their section.
        if is_list_item(self.lines[start].text) {
            return;
        }
        self.lines[start..=first].iter_mut().for_each(|line| line.is_lead_in = true);
        self.add_inner(Kind::Element, name, start..end, alike);
        let is_led = above.is_some_and(|last| last >= start && leads_in(self.lines[last].text));
        self.blocks[self.lines[first].block].is_led = is_led;
    }

    fn add_inner(
        &mut self,
        kind: Kind,
        name: &str,
        lines: Range<usize>,
        alike: &mut HashMap<Digest, u64>,
    ) {
        let block = self.add_block(kind, Some(self.lines[lines.start].block), name, alike);
        self.take_lines(block, lines);
    }

    /// With the empty lines after them.
    fn take_lines(&mut self, block: usize, lines: Range<usize>) {
        let segment = self.lines[lines.end - 1].segment;
        let is_gap = |line: &&Line<'_>| line.text.is_empty() && line.segment == segment;
        let empty = self.lines[lines.end..].iter().take_while(is_gap).count();
        self.lines[lines.start..lines.end + empty].iter_mut().for_each(|line| line.block = block);
    }

    /// The entries of the `chosen` blocks under their headings. A head keeps its segments apart.
    pub fn entries(&self, chosen: &[bool], is_head: bool) -> Vec<Entry> {
        let mut is_taken = Vec::from_iter(self.lines.iter().map(|line| chosen[line.block]));
        for (number, _) in chosen.iter().enumerate().filter(|(_, is_chosen)| **is_chosen) {
            let above = std::iter::successors(Some(number), |it| self.blocks[*it].within);
            above.filter_map(|it| self.blocks[it].heading).for_each(|line| is_taken[line] = true);
        }
        let (mut entries, mut is_taken) = (Vec::new(), is_taken.into_iter());
        for segment in self.lines.chunk_by(|a, b| a.segment == b.segment) {
            let mut taken =
                Vec::from_iter(segment.iter().filter(|_| is_taken.next() == Some(true)));
            if taken.iter().all(|line| line.is_blank()) {
                continue;
            }
            let is_cut = taken.last().map(|it| it.start) != segment.last().map(|it| it.start);
            while is_cut && taken.pop_if(|line| line.is_blank()).is_some() {}
            entries.extend(taken.iter().map(|line| line.entry));
            if let Some(last) = entries.last_mut().filter(|_| is_cut) {
                *last &= !CARRIAGE_RETURN;
            }
            entries.push(if is_head { SEGMENT_END } else { EMPTY_LINE });
        }
        entries
    }

    /// `None` unless the entries are this text's lines in this text's order, and each segment that
    /// they mark out is one of its segments.
    pub fn fill(&self, entries: &[Entry]) -> Option<Part> {
        let (mut part, mut unread) = (Part::default(), self.lines.iter().enumerate());
        let is_head = Self::is_head(entries);
        for run in entries.split(|entry| *entry == SEGMENT_END).filter(|run| !run.is_empty()) {
            let (mut text, mut segment) = (String::new(), None);
            for entry in run {
                if entry & !CARRIAGE_RETURN != EMPTY_LINE {
                    let (number, line) = unread.find(|it| it.1.entry ^ entry <= CARRIAGE_RETURN)?;
                    if *segment.get_or_insert(line.segment) != line.segment && is_head {
                        return None;
                    }
                    text.push_str(line.text);
                    part.lines.push(number);
                }
                text.push_str(if entry & CARRIAGE_RETURN == 0 { "\n" } else { "\r\n" });
            }
            text.pop();
            if part.texts.last().map(|it| it.0) == segment {
                return None;
            }
            part.texts.push((segment?, text));
        }
        Some(part)
    }

    pub fn is_head(entries: &[Entry]) -> bool {
        entries.last().is_none_or(|last| *last == SEGMENT_END)
    }

    /// Where the first line starts that is not among the `known`.
    pub fn first_line_but(&self, known: &HashSet<Entry>) -> Option<usize> {
        let is_known =
            |entry: Entry| known.contains(&entry) || known.contains(&(entry ^ CARRIAGE_RETURN));
        self.lines.iter().find(|it| !it.is_blank() && !is_known(it.entry)).map(|line| line.start)
    }

    /// For each block, whether one of the parts has all of it.
    pub fn whole_in<'p>(&self, parts: impl Iterator<Item = &'p Part>) -> Vec<bool> {
        let mut is_whole = Vec::from_iter(self.blocks.iter().map(|block| block.size == 0));
        for part in parts {
            let mut counts: HashMap<usize, usize> = HashMap::new();
            let lines = part.lines.iter().map(|it| &self.lines[*it]).filter(|it| !it.is_blank());
            for run in Vec::from_iter(lines.map(|line| line.block)).chunk_by(usize::eq) {
                *counts.entry(run[0]).or_default() += run.len();
            }
            for (block, count) in counts {
                is_whole[block] |= count == self.blocks[block].size;
            }
        }
        is_whole
    }
}

/// The lines of each segment that is not blank, with only the line end in their entries.
fn lines_of<'t>(merged: &'t Merged<'_>) -> Vec<Line<'t>> {
    let mut lines = Vec::new();
    for (segment, range) in merged.segments.iter().enumerate() {
        let (mut start, whole) = (range.start, &merged.text[range.clone()]);
        if whole.trim_start().is_empty() {
            continue;
        }
        for raw in split_lines(whole) {
            let text = raw.strip_suffix('\r').unwrap_or(raw);
            let (entry, is_clients) = (Entry::from(text.len() < raw.len()), !merged.is_ours(start));
            lines.push(Line {
                text,
                start,
                entry,
                context: 0,
                segment,
                block: 0,
                is_lead_in: false,
                is_clients,
            });
            start += raw.len() + 1;
        }
    }
    lines
}
