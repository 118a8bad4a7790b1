//! What the gateway changed in a captured request, part by part, as text that a person can read.

use std::collections::{HashMap, HashSet, VecDeque};
use std::time::Instant;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Serialize;
use similar::{Algorithm, DiffTag, capture_diff_slices_deadline};

use super::line_diff::{DIFF_TIMEOUT, DiffLine, LineChange, diff_lines};
use crate::base::diagnostic::Result;
use crate::base::text::printable;
use crate::wire::api::{Api, Fields, reading};
use crate::wire::document::{Document, Json};

/// Unchanged lines on each side of a change.
const CONTEXT_LINES: usize = 2;
/// In one answer.
const MAX_LINES: usize = 5000;
/// An image is one line. Of a line that did not change, its start is enough to find the place.
const MAX_KEPT_LINE_BYTES: usize = 300;
const MAX_CHANGED_LINE_BYTES: usize = 8000;
const MAX_NAME_CHARS: usize = 80;

/// From a request as it was received to the same request as it was sent.
#[derive(Default, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(super) struct RequestChanges {
    /// In the order of the request. Empty if it went on as it came.
    parts: Vec<ChangedPart>,
    /// Changed lines that this answer has no room for.
    omitted_lines: usize,
    #[serde(skip)]
    shown_lines: usize,
}

/// A field, a message or a tool.
#[derive(Serialize, JsonSchema)]
struct ChangedPart {
    /// Such as `instructions` or `message 3`. It counts from 0 in the request as it was sent, as
    /// the place of a cache break does.
    place: String,
    /// A message's role, or a tool's name.
    name: Option<String>,
    /// Runs of changed lines, each with a few unchanged ones around it.
    hunks: Vec<Vec<DiffLine>>,
}

impl RequestChanges {
    pub fn between(received: &str, sent: &str) -> Result<Self> {
        let (received, sent) = (Document::parse(received)?, Document::parse(sent)?);
        let mut fields: IndexMap<_, [Option<Json<'_>>; 2]> = IndexMap::new();
        for (side, document) in [(1, &sent), (0, &received)] {
            for (key, value) in document.root().fields() {
                fields.entry(key.text().unwrap_or_default()).or_default()[side] = Some(value);
            }
        }
        let mut changes = Self::default();
        for (key, sides) in fields {
            let mut layouts = Api::ALL.into_iter().map(Api::layout);
            let noun = layouts.find(|it| it.conversation == key).map(|it| it.entry_noun);
            match (noun, sides) {
                (_, [Some(before), Some(after)]) if before.raw() == after.raw() => {}
                (_, [Some(before), Some(after)]) if key == Fields::TOOLS => {
                    changes.add_tools(before, after);
                }
                (Some(noun), [Some(before), Some(after)]) if before.is_array() => {
                    changes.add_messages(noun, before, after);
                }
                (_, [before, after]) => changes.add_values(key.into(), None, before, after),
            }
        }
        Ok(changes)
    }

    /// The gateway sorts tools, so they pair up by name. Those of one name, as a provider's own can
    /// be, pair up with an identical one first.
    fn add_tools(&mut self, before: Json<'_>, after: Json<'_>) {
        let name = |tool| name_of(tool).unwrap_or_default();
        let [old_order, new_order] = [before, after]
            .map(|tools| reading::tools_in(tools).map(name).collect::<Vec<_>>().join("\n"));
        self.add("the order of the tools".into(), None, &old_order, &new_order);
        let unchanged: HashSet<&str> = reading::tools_in(before).map(Json::raw).collect();
        let kept: HashSet<&str> = reading::tools_in(after).map(Json::raw).collect();
        let mut edited: HashMap<String, VecDeque<Json<'_>>> = HashMap::new();
        for tool in reading::tools_in(before).filter(|tool| !kept.contains(tool.raw())) {
            edited.entry(name(tool)).or_default().push_back(tool);
        }
        for (tool, number) in
            reading::tools_in(after).zip(0..).filter(|it| !unchanged.contains(it.0.raw()))
        {
            let old = edited.get_mut(&name(tool)).and_then(VecDeque::pop_front);
            self.add_values(format!("tool {number}"), Some(name(tool)), old, Some(tool));
        }
    }

    fn add_messages(&mut self, noun: &str, before: Json<'_>, after: Json<'_>) {
        let [old, new] = [before, after].map(|list| list.items().collect::<Vec<_>>());
        let [old_raw, new_raw] =
            [&old, &new].map(|list| list.iter().map(|item| item.raw()).collect::<Vec<_>>());
        let deadline = Some(Instant::now() + DIFF_TIMEOUT);
        for run in capture_diff_slices_deadline(Algorithm::Myers, &old_raw, &new_raw, deadline) {
            if run.tag() == DiffTag::Equal {
                continue;
            }
            // Within a run, a message is the edit of the next one that had its role.
            let mut left = old[run.old_range()].iter().copied().peekable();
            for index in run.new_range() {
                let name = name_of(new[index]);
                let edited = left.next_if(|message| name_of(*message) == name);
                self.add_values(format!("{noun} {index}"), name, edited, Some(new[index]));
            }
            for removed in left {
                let place = format!("before {noun} {}", run.new_range().end);
                self.add_values(place, name_of(removed), Some(removed), None);
            }
        }
    }

    fn add_values(
        &mut self,
        place: String,
        name: Option<String>,
        before: Option<Json<'_>>,
        after: Option<Json<'_>>,
    ) {
        let [mut old, mut new] =
            [before, after].map(|it| it.map(reading::as_lines).unwrap_or_default());
        if old == new {
            // Only the shape differs, such as a string that became one block.
            [old, new] = [before, after].map(|it| it.map_or("", Json::raw).to_owned());
        }
        self.add(place, name, &old, &new);
    }

    fn add(&mut self, place: String, name: Option<String>, before: &str, after: &str) {
        let lines = diff_lines(before, after);
        let changed: Vec<bool> = lines.iter().map(|it| it.change != LineChange::Kept).collect();
        let mut hunks = vec![Vec::new()];
        for (index, line) in lines.into_iter().enumerate() {
            let mut around = index.saturating_sub(CONTEXT_LINES)..=index + CONTEXT_LINES;
            let last = hunks.len() - 1;
            if self.shown_lines == MAX_LINES {
                self.omitted_lines += usize::from(changed[index]);
            } else if around.any(|near| changed.get(near) == Some(&true)) {
                self.shown_lines += 1;
                hunks[last].push(shortened(line));
            } else if !hunks[last].is_empty() {
                hunks.push(Vec::new());
            }
        }
        hunks.retain(|hunk| !hunk.is_empty());
        if !hunks.is_empty() {
            self.parts.push(ChangedPart { place, name, hunks });
        }
    }
}

fn shortened(mut line: DiffLine) -> DiffLine {
    let is_kept = line.change == LineChange::Kept;
    let limit = if is_kept { MAX_KEPT_LINE_BYTES } else { MAX_CHANGED_LINE_BYTES };
    if line.text.len() > limit {
        line.text.replace_range(line.text.floor_char_boundary(limit).., "\u{2026}");
    }
    line
}

fn name_of(item: Json<'_>) -> Option<String> {
    reading::name_of(item).map(|name| printable(&name, MAX_NAME_CHARS))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// Each part's title, then its lines as a unified diff has them.
    fn shown(received: &Value, sent: &Value) -> Vec<String> {
        let changes = RequestChanges::between(&received.to_string(), &sent.to_string()).unwrap();
        let line = |line: &DiffLine| match line.change {
            LineChange::Kept => format!(" {}", line.text),
            LineChange::Removed => format!("-{}", line.text),
            LineChange::Added => format!("+{}", line.text),
        };
        let part = |part: &ChangedPart| {
            let hunks = part.hunks.iter().map(|it| Vec::from_iter(it.iter().map(line)).join("|"));
            let name = part.name.as_deref().unwrap_or("-");
            format!("{} ({name}) {}", part.place, Vec::from_iter(hunks).join(" ... "))
        };
        changes.parts.iter().map(part).collect()
    }

    fn said(role: &str, content: impl Into<Value>) -> Value {
        json!({ "role": role, "content": content.into() })
    }

    #[test]
    fn messages_show_their_changed_lines_with_a_few_around_them() {
        let received = [said("system", "a\nb\nc\nd\ne\nf\ng"), said("user", "hi")];
        let sent = [
            said("system", "A\nb\nc\nd\ne\nf\ng\nh"),
            said("user", "hi"),
            said("developer", "caf\u{e9}"),
        ];
        assert_eq!(
            shown(&json!({ "messages": received }), &json!({ "messages": sent })),
            ["message 0 (system) -a|+A| b| c ...  f| g|+h", "message 2 (developer) +caf\u{e9}"]
        );
        assert_eq!(
            shown(&json!({ "messages": sent[1..] }), &json!({ "messages": sent[1..2] })),
            ["before message 1 (developer) -caf\u{e9}"]
        );
        assert!(shown(&json!({ "messages": sent }), &json!({ "messages": sent })).is_empty());
    }

    #[test]
    fn fields_blocks_and_tools_are_named() {
        let marker = json!({ "type": "ephemeral" });
        let received =
            json!({ "system": "Be brief.", "tools": [{ "name": "b" }, { "name": "a" }] });
        let sent = json!({
            "system": [{ "type": "text", "text": "Be brief.", "cache_control": marker }],
            "tools": [{ "name": "a" }, { "name": "b", "cache_control": marker }],
            "temperature": 0.5,
        });
        let shown = shown(&received, &sent);
        assert_eq!(shown[0], r#"system (-)  Be brief.|+cache_control: {"type":"ephemeral"}"#);
        assert!(shown[1].starts_with("the order of the tools"), "{shown:?}");
        assert_eq!(shown[2], r#"tool 1 (b)  name: "b"|+cache_control: {"type":"ephemeral"}"#);
        assert_eq!(shown[3..], ["temperature (-) +0.5"]);
    }

    #[test]
    fn tools_with_no_name_are_told_apart() {
        let own = |label: &str| json!({ "type": "mcp", "server_label": label });
        let received = json!({ "tools": [own("b"), own("a"), { "name": "c" }] });
        let sent = json!({ "tools": [own("a"), own("b"), { "name": "c", "strict": true }] });
        assert_eq!(shown(&received, &sent), [r#"tool 2 (c)  name: "c"|+strict: true"#]);
    }

    #[test]
    fn long_lines_are_shortened() {
        let long = "\u{4e2d}".repeat(MAX_CHANGED_LINE_BYTES);
        let sent = json!({ "system": format!("{long}\n!{long}") });
        let start = |bytes: usize| "\u{4e2d}".repeat(bytes / 3);
        let (kept, added) = (start(MAX_KEPT_LINE_BYTES), start(MAX_CHANGED_LINE_BYTES - 1));
        let expected = format!("system (-)  {kept}\u{2026}|+!{added}\u{2026}");
        assert_eq!(shown(&json!({ "system": long }), &sent), [expected]);
    }

    #[test]
    fn lines_past_the_bound_are_counted() {
        let sent = json!({ "instructions": "line\n".repeat(MAX_LINES + 7) }).to_string();
        let changes = RequestChanges::between("{}", &sent).unwrap();
        assert_eq!((changes.parts[0].hunks[0].len(), changes.omitted_lines), (MAX_LINES, 7));
    }
}
