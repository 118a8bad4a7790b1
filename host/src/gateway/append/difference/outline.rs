//! What each line of a system text stands under: a tag, a heading, a line that leads a list, or a
//! line that is indented less. The same words mean something else under another.

use foldhash::{HashMap, HashSet};

use super::kind::{Kind, is_fence, kinds};
use super::line::Line;
use super::value::skeleton;
use crate::wire::digest::{Digest, chain, text_digest};

/// A line that is nested deeper counts as standing at this depth.
const MAX_DEPTH: usize = 32;

pub(super) struct Outline<'a> {
    pub lines: &'a [Line<'a>],
    pub kinds: Vec<Kind<'a>>,
    pub parents: Vec<Option<usize>>,
    /// Of all that a line stands under, whatever the values in that.
    pub paths: Vec<Digest>,
    /// Of its path and its text.
    pub keys: Vec<Digest>,
}

#[derive(Clone)]
struct Scope {
    line: usize,
    has_items: bool,
}

impl<'a> Outline<'a> {
    pub fn of_both(old: &'a [Line<'a>], new: &'a [Line<'a>]) -> [Self; 2] {
        let [mut old, mut new] = [old, new].map(|lines| {
            let [paths, keys] = [(); 2].map(|()| Vec::with_capacity(lines.len()));
            Self {
                lines,
                kinds: kinds(lines),
                parents: Vec::with_capacity(lines.len()),
                paths,
                keys,
            }
        });
        let [old_titles, new_titles] = [old.titles(), new.titles()];
        let only_in = |own: &HashMap<usize, Digest>, other: &HashMap<usize, Digest>| {
            let other: HashSet<_> = other.values().collect();
            own.iter().filter(|it| !other.contains(it.1)).map(|it| *it.0).collect::<HashSet<_>>()
        };
        let mut lone = [only_in(&old_titles, &new_titles), only_in(&new_titles, &old_titles)];
        // A heading may have been renamed, and then all below it has another meaning.
        if lone.iter().all(|headings| !headings.is_empty()) {
            lone = Default::default();
        }
        old.find_parents(&lone[0], new.lines);
        new.find_parents(&lone[1], old.lines);
        [old, new]
    }

    pub fn text(&self, index: usize) -> &'a str {
        &self.lines[index].text
    }

    /// From the nearest outwards.
    pub fn ancestors(&self, index: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(self.parents[index], |parent| self.parents[*parent])
    }

    /// Whether it only gives the text a shape, as a tag, a fence or a rule does.
    pub fn is_markup(&self, index: usize) -> bool {
        matches!(self.kinds[index], Kind::Opener(_) | Kind::Closer(_))
            || is_fence(self.text(index))
            || !self.text(index).contains(char::is_alphanumeric)
    }

    fn titles(&self) -> HashMap<usize, Digest> {
        let headings =
            (0..self.lines.len()).filter(|at| matches!(self.kinds[*at], Kind::Heading(_)));
        headings.map(|at| (at, skeleton(self.text(at)))).collect()
    }

    /// Nothing marks where an included file ends, so a section that only this text has, under one of
    /// the `lone` headings, is taken to end where the text that it shares with `other` goes on.
    fn find_parents(&mut self, lone: &HashSet<usize>, other: &[Line<'_>]) {
        let shared: HashSet<&str> =
            other.iter().take_while(|_| !lone.is_empty()).map(|line| &*line.text).collect();
        let mut stack: Vec<Scope> = Vec::new();
        let mut before_lone: Option<Vec<Scope>> = None;
        let mut inner_paths = vec![None; self.lines.len()];
        for (index, line) in self.lines.iter().enumerate() {
            let kind = self.kinds[index];
            let is_shared =
                |at: usize| self.lines.get(at).is_some_and(|it| shared.contains(&*it.text));
            if lone.contains(&index) && !is_shared(index + 1) {
                before_lone.get_or_insert_with(|| stack.clone());
            } else if let Some(earlier) = &before_lone
                && is_shared(index)
                && self.ends_lone_section(index, earlier, &stack)
            {
                stack = before_lone.take().unwrap_or_default();
            }

            let opener = self.opener_of(index, &stack);
            while stack.last().is_some_and(|scope| match opener {
                Some(opener) => scope.line != opener,
                None => self.ends_at(scope, index),
            }) {
                stack.pop();
            }
            let parent = stack.last_mut().map(|scope| {
                scope.has_items |= kind == Kind::Item;
                scope.line
            });
            let path = parent.map_or(0, |at| {
                *inner_paths[at]
                    .get_or_insert_with(|| chain(self.paths[at], skeleton(self.text(at))))
            });
            self.parents.push(parent);
            self.paths.push(path);
            self.keys.push(chain(path, text_digest(&line.text)));
            match opener {
                Some(_) => drop(stack.pop()),
                None if stack.len() == MAX_DEPTH => {}
                None => stack.push(Scope { line: index, has_items: false }),
            }
        }
    }

    fn ends_lone_section(&self, index: usize, earlier: &[Scope], stack: &[Scope]) -> bool {
        let start = earlier.last().map_or(0, |scope| scope.line + 1);
        let is_own_tag =
            |it: &Scope| it.line >= start && matches!(self.kinds[it.line], Kind::Opener(_));
        let is_set_apart = match self.kinds[index] {
            Kind::Heading(_) | Kind::Closer(_) => true,
            Kind::Item => false,
            _ => self.lines[index].follows_blank && !self.is_markup_only(index),
        };
        is_set_apart && !stack.iter().any(is_own_tag)
    }

    /// A fence or a rule is in many sections, and so says nothing of where one ends.
    fn is_markup_only(&self, index: usize) -> bool {
        self.is_markup(index) && !matches!(self.kinds[index], Kind::Opener(_))
    }

    fn opener_of(&self, index: usize, stack: &[Scope]) -> Option<usize> {
        let Kind::Closer(name) = self.kinds[index] else { return None };
        stack.iter().map(|scope| scope.line).rfind(|at| self.kinds[*at] == Kind::Opener(name))
    }

    /// Whether the line at `index` is the first that is no longer under `scope`.
    fn ends_at(&self, scope: &Scope, index: usize) -> bool {
        let (outer, own) = (indent(self.text(scope.line)), indent(self.text(index)));
        match (self.kinds[scope.line], self.kinds[index]) {
            (Kind::Opener(_), _) => false,
            (Kind::Heading(outer), Kind::Heading(own)) => own <= outer,
            (Kind::Heading(_), _) => false,
            (_, Kind::Heading(_)) => true,
            (Kind::LeadIn, Kind::Item) => own < outer,
            (Kind::LeadIn, Kind::Plain | Kind::Opener(_)) if own == outer => {
                scope.has_items || (self.lines[index].follows_blank && index > scope.line + 1)
            }
            _ => own <= outer,
        }
    }
}

fn indent(text: &str) -> usize {
    text.len() - text.trim_start().len()
}
