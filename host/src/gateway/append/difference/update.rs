//! A difference in the words that the model gets.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::kind::{Kind, closer};
use super::outline::Outline;
use super::{Difference, Hunk};

const OPEN: &str = "<system_update>";
const CLOSE: &str = "</system_update>";

/// Whatever a model might read as one of our tags, up to its name.
static OUR_TAG: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)<([\s\p{Cf}]*/?[\s\p{Cf}]*(?:system_update|withdrawn))").expect("it is valid")
});

/// New lines, with what they stand under.
struct Passage {
    text: String,
    /// Whether a line after it would seem to stand under one of its own.
    opens_scope: bool,
}

impl Difference<'_> {
    /// `None` if the text inside its tags would be longer than `max_bytes`.
    pub fn update(&self, max_bytes: usize) -> Option<String> {
        let withdrawals = self.withdrawals(max_bytes)?;
        // Each repeats what it stands under, so together they can be far longer than the text.
        let mut room = max_bytes;
        let passages = self.hunks.iter().filter_map(|hunk| self.passage(hunk)).map(|passage| {
            room = room.checked_sub(passage.text.len())?;
            Some(passage)
        });
        let mut passages: Vec<Passage> = passages.collect::<Option<_>>()?;
        passages.sort_by_key(|passage| passage.opens_scope);
        let mut told = String::new();
        for passage in passages {
            if !withdrawals.is_empty() || !told.is_empty() {
                told.push_str(if passage.opens_scope { "\n\n" } else { "\n" });
            }
            told.push_str(&passage.text);
        }
        let text = withdrawals + &escape(&told);
        (text.len() <= max_bytes).then(|| format!("{OPEN}\n{text}\n{CLOSE}"))
    }

    fn passage(&self, hunk: &Hunk) -> Option<Passage> {
        let (new, first) = (&self.new, hunk.new.clone().next()?);

        let is_scope = |at: usize| matches!(new.kinds[at], Kind::Heading(_) | Kind::LeadIn);
        let stands_alone =
            hunk.values.iter().filter(|value| !value.is_ambiguous).count() == hunk.new.len();
        let context = if stands_alone { Vec::new() } else { context(new, first) };

        let mut lines: Vec<String> = context.iter().map(|at| new.text(*at).into()).collect();
        lines.push(joined(new, hunk.new.clone()));
        let is_closed = |opener: usize| {
            let is_closer = |at: usize| matches!(new.kinds[at], Kind::Closer(_));
            hunk.new.clone().any(|at| is_closer(at) && new.parents[at] == Some(opener))
        };
        for at in context.iter().rev().filter(|at| !is_closed(**at)) {
            if let Kind::Opener(name) = new.kinds[*at] {
                lines.push(closer(name));
            }
        }
        let opens_scope = !context.is_empty() || hunk.new.clone().any(is_scope);
        Some(Passage { text: lines.join("\n"), opens_scope })
    }

    fn withdrawals(&self, max_bytes: usize) -> Option<String> {
        let withdrawn: Vec<usize> = self.withdrawn().collect();
        let (mut text, mut last_context) = (String::new(), None);
        for run in withdrawn.chunk_by(|a, b| a + 1 == *b) {
            let context = context(&self.old, run[0]);
            if last_context.as_ref() != Some(&context) {
                let names = context.iter().map(|at| self.old.text(*at).trim());
                let names: Vec<String> =
                    names.map(|name| format!(" under \"{name}\"")).rev().collect();
                text.push_str(&format!("These lines{} no longer apply:\n", names.concat()));
            }
            text.push_str(&joined(&self.old, run[0]..run[0] + run.len()));
            text.push('\n');
            last_context = Some(context);
            if text.len() > max_bytes {
                return None;
            }
        }
        let text = escape(&text);
        Some(if text.is_empty() { text } else { format!("<withdrawn>\n{text}</withdrawn>") })
    }
}

/// All that a line stands under, outermost first. Any of it may be what forbids the line.
fn context(outline: &Outline<'_>, index: usize) -> Vec<usize> {
    let mut context: Vec<usize> = outline.ancestors(index).collect();
    context.reverse();
    context
}

fn joined(outline: &Outline<'_>, range: Range<usize>) -> String {
    let mut text = String::new();
    for line in &outline.lines[range] {
        if !text.is_empty() {
            text.push_str(if line.follows_blank { "\n\n" } else { "\n" });
        }
        text.push_str(&line.text);
    }
    text
}

/// For all that stands between two of our tags at once, since lines that were apart can spell one.
fn escape(text: &str) -> String {
    OUR_TAG.replace_all(text, "&lt;$1").into()
}
