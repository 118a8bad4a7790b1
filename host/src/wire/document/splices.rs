//! Changes to a document. They are kept beside it, so reading it never sees them.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::string::{Offsets, escape, quote};
use super::{Document, Fragment, Json};

/// A change inside a value that is replaced or removed is lost with it. One inside a value that is
/// moved goes along.
pub(crate) struct Splices<'d> {
    document: &'d Document<'d>,
    /// By the byte at which each starts.
    by_start: BTreeMap<usize, Splice<'d>>,
    is_indented: bool,
}

enum Splice<'d> {
    /// Bytes in place of those up to `end`.
    Bytes {
        end: usize,
        with: String,
    },
    Members(Members<'d>),
}

/// Changes to what an object or an array holds. A member is known by where its value starts.
struct Members<'d> {
    container: Json<'d>,
    removed: BTreeSet<usize>,
    /// By the member that they go before, or `END`.
    inserted: BTreeMap<usize, Vec<String>>,
    /// Fields that the object lacked. They go last.
    added: Vec<(String, String)>,
    /// The array's items, in a new order.
    order: Option<Vec<Json<'d>>>,
}

const END: usize = usize::MAX;

impl<'d> Splices<'d> {
    pub(super) fn new(document: &'d Document<'d>) -> Self {
        Self { document, by_start: BTreeMap::new(), is_indented: false }
    }

    /// For a document that we indented, so that new values are indented too.
    pub fn indented(self) -> Self {
        Self { is_indented: true, ..self }
    }

    /// `new` as it is written `levels` below the line on which `at` starts.
    fn write(&self, new: &Fragment<'_>, at: Json<'d>, levels: usize) -> String {
        if !self.is_indented {
            return new.compact();
        }
        let line = self.document.text[..at.range().start].rsplit('\n').next().unwrap_or_default();
        let indent = line.len() - line.trim_start_matches(' ').len() + 2 * levels;
        format!("{new:#}").replace('\n', &format!("\n{:indent$}", ""))
    }

    pub fn replace<'f>(&mut self, value: Json<'d>, with: impl Into<Fragment<'f>>) {
        let Range { start, end } = value.range();
        if value.is_present() {
            self.by_start
                .insert(start, Splice::Bytes { end, with: self.write(&with.into(), value, 0) });
        }
    }

    /// Replaces ranges of a string's text, and leaves the escapes between them as they are.
    /// The ranges are in order, and may reach past the text's end.
    pub fn edit_text<'t>(
        &mut self,
        string: Json<'d>,
        edits: impl IntoIterator<Item = (Range<usize>, &'t str)>,
    ) {
        let (mut offsets, base) = (Offsets::new(string.raw()), string.range().start);
        for (range, text) in edits.into_iter().filter(|_| string.is_text()) {
            let (start, stop) = (base + offsets.find(range.start), base + offsets.find(range.end));
            // An insertion and the edit after it can start at one byte.
            let splice = Splice::Bytes { end: stop, with: String::new() };
            if let Splice::Bytes { end, with } = self.by_start.entry(start).or_insert(splice) {
                *end = stop;
                escape(text, with);
            }
        }
    }

    /// Puts a string inside `around`, in the place of the first `null` there. Edits to the string
    /// that were made before this are kept.
    pub fn embed(&mut self, string: Json<'d>, around: &Fragment<'_>) {
        let (Range { start, end }, around) = (string.range(), around.compact());
        let Some((before, after)) = around.split_once("null").filter(|_| string.is_text()) else {
            return;
        };
        self.by_start.insert(start, Splice::Bytes { end: start, with: before.into() });
        let quote =
            self.by_start.entry(end - 1).or_insert(Splice::Bytes { end, with: String::new() });
        if let Splice::Bytes { end: stop, with } = quote {
            *stop = end;
            with.extend(["\"", after]);
        }
    }

    /// Gives an object's key a value, in its place if it has one, and else last.
    pub fn set<'f>(&mut self, object: Json<'d>, key: &str, value: impl Into<Fragment<'f>>) {
        let old = object.get(key);
        if old.is_present() {
            return self.replace(old, value);
        }
        let value = self.write(&value.into(), object, 1);
        if let Some(members) = object.is_object().then(|| self.members(object)).flatten() {
            members.added.retain(|(known, _)| known != key);
            members.added.push((key.into(), value));
        }
    }

    /// Takes a key out of an object, however often it is given.
    pub fn remove_field(&mut self, object: Json<'d>, key: &str) {
        for (_, value) in object.fields().filter(|(name, _)| name.is(key)) {
            self.remove_item(object, value);
        }
    }

    pub fn remove_item(&mut self, array: Json<'d>, item: Json<'d>) {
        if let Some(members) = self.members(array) {
            members.removed.insert(item.range().start);
        }
    }

    /// Adds an item before `before`, or else last. Items added at one place keep their order.
    /// An object is taken for a list of one, and becomes a list.
    pub fn insert(&mut self, array: Json<'d>, before: Option<Json<'d>>, item: &Fragment<'_>) {
        let item = self.write(item, array, 1);
        if let Some(members) = self.members(array) {
            let place = before.map_or(END, |before| before.range().start);
            members.inserted.entry(place).or_default().push(item);
        }
    }

    /// `order` has each of the array's items once.
    pub fn reorder(&mut self, array: Json<'d>, order: Vec<Json<'d>>) {
        if !array.items().eq(order.iter().copied())
            && let Some(members) = self.members(array)
        {
            members.order = Some(order);
        }
    }

    /// `None` if `container` is no object or array, or has been replaced.
    fn members(&mut self, container: Json<'d>) -> Option<&mut Members<'d>> {
        if !container.is_object() && !container.is_array() {
            return None;
        }
        let unchanged = Splice::Members(Members {
            container,
            removed: BTreeSet::new(),
            inserted: BTreeMap::new(),
            added: Vec::new(),
            order: None,
        });
        match self.by_start.entry(container.range().start).or_insert(unchanged) {
            Splice::Members(members) => Some(members),
            Splice::Bytes { .. } => None,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.by_start.is_empty()
    }

    /// How many places are changed.
    pub fn len(&self) -> usize {
        self.by_start.len()
    }

    /// Whether every value of the document stays as it is, and in its order.
    pub fn only_inserts(&self) -> bool {
        self.by_start.values().all(|splice| match splice {
            Splice::Members(it) => it.removed.is_empty() && it.order.is_none(),
            Splice::Bytes { .. } => false,
        })
    }

    /// The document, with the changes made.
    pub fn apply(&self) -> String {
        let added = self.by_start.values().map(|splice| match splice {
            Splice::Bytes { with, .. } => with.len(),
            Splice::Members(members) => {
                let inserted = members.inserted.values().flatten();
                let new = inserted.chain(members.added.iter().map(|(_, value)| value));
                new.map(|json| json.len() + 64).sum()
            }
        });
        let mut out = String::with_capacity(self.document.text.len() + added.sum::<usize>());
        self.copy(0..self.document.text.len(), &mut out);
        out
    }

    fn copy(&self, range: Range<usize>, out: &mut String) {
        let mut copied = range.start;
        for (&start, splice) in self.by_start.range(range.clone()) {
            if start < copied {
                continue;
            }
            out.push_str(&self.document.text[copied..start]);
            copied = match splice {
                Splice::Bytes { end, with } => {
                    out.push_str(with);
                    *end
                }
                Splice::Members(members) => {
                    self.write_members(members, out);
                    members.container.range().end
                }
            };
        }
        out.push_str(&self.document.text[copied..range.end]);
    }

    fn write_members(&self, members: &Members<'d>, out: &mut String) {
        let (text, container) = (self.document.text, members.container);
        let Range { start, end } = container.range();
        // Each member's bytes, key included, and where its value starts.
        let of_item = |item: Json<'_>| (item.range(), item.range().start);
        let fields = container
            .fields()
            .map(|(key, value)| (key.range().start..value.range().end, value.range().start));
        let original = fields.chain(container.items().map(of_item));
        let first = original.clone().next().map_or(end - 1, |(range, _)| range.start);
        let last = original.clone().last().map_or(first..first, |(range, _)| range);

        // New members are set apart as the last one is, so an indented document stays so.
        let separator_before = |at: usize| {
            let blanks = &text[text[..at].trim_ascii_end().len()..at];
            match text[..at].trim_ascii_end().strip_suffix(',') {
                Some(before) => text[before.trim_ascii_end().len()..at].into(),
                None => std::borrow::Cow::from([",", blanks].concat()),
            }
        };
        let usual = separator_before(last.start);
        let mut is_first = true;
        let mut separate = |separator: &str, out: &mut String| {
            if !std::mem::take(&mut is_first) {
                out.push_str(separator);
            }
        };
        let inserted_at = |place: usize| members.inserted.get(&place).into_iter().flatten();

        let is_wrapped = container.is_object() && !members.inserted.is_empty();
        if is_wrapped {
            out.push('[');
            inserted_at(start).for_each(|item| out.extend([item, ","]));
        }
        out.push_str(&text[start..first]);
        let reordered = members.order.iter().flatten().copied().map(of_item);
        // Members that stay side by side are copied at once.
        let mut run: Option<Range<usize>> = None;
        for (range, place) in original.filter(|_| members.order.is_none()).chain(reordered) {
            let stays = !members.removed.contains(&place);
            let follows =
                stays && members.order.is_none() && !members.inserted.contains_key(&place);
            if let Some(run) = run.as_mut().filter(|_| follows) {
                run.end = range.end;
                continue;
            }
            self.copy(run.take().unwrap_or_default(), out);
            for item in inserted_at(place) {
                separate(&usual, out);
                out.push_str(item);
            }
            if stays {
                let own = (range.start != first).then(|| separator_before(range.start));
                separate(own.as_ref().unwrap_or(&usual), out);
                run = Some(range);
            }
        }
        self.copy(run.unwrap_or_default(), out);
        for item in inserted_at(END).filter(|_| !is_wrapped) {
            separate(&usual, out);
            out.push_str(item);
        }
        for (key, value) in &members.added {
            separate(&usual, out);
            out.extend([&*quote(key), if *usual == *"," { ":" } else { ": " }, value]);
        }
        out.push_str(&text[last.end..end]);
        if is_wrapped {
            inserted_at(END).for_each(|item| out.extend([",", item]));
            out.push(']');
        }
    }
}
