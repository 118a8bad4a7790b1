//! Messages and tools as a model reads them. Escapes, blanks, breakpoints, defaults that are written
//! out and most key order do not count, and neither does whether text is a string or one part.
//!
//! One walk feeds any [`Reader`], so a digest and a text can never disagree on what is the same.

use std::sync::LazyLock;

use super::{Api, Breakpoint, Message, Tool};
use crate::wire::document::{Document, Json};

/// Schemas and the input of a tool call reach the model as JSON, so in their keys' order.
pub(crate) const READ_IN_ORDER: [&str; 7] = [
    "parameters",
    "parametersJsonSchema",
    "parameters_json_schema",
    "input_schema",
    "input_examples",
    "schema",
    "input",
];
/// Keys whose strings are not text that the model reads.
pub(crate) const OPAQUE_KEYS: [&str; 11] = [
    "thoughtSignature",
    "thought_signature",
    "inlineData",
    "fileData",
    "type",
    "data",
    "url",
    "image_url",
    "file_data",
    "signature",
    "encrypted_content",
];

/// The envelope of a string that stands for a user's message.
static PLAIN_ENVELOPE: LazyLock<Document<'static>> =
    LazyLock::new(|| Document::parse(r#"{"role":"user"}"#).expect("it is JSON"));

/// Makes one value of what a model reads.
pub(crate) trait Reader: Sized {
    /// A string, a number, a boolean or null.
    fn scalar(json: Json<'_>) -> Self;

    /// `None` unless the reader takes this list or object as one piece, without the walk.
    fn whole(_json: Json<'_>) -> Option<Self> {
        None
    }

    fn list(items: impl Iterator<Item = Self>) -> Self;

    fn object<'d>(fields: impl Iterator<Item = (Json<'d>, Self)>, is_ordered: bool) -> Self;

    /// A tool, from its own fields and those that Chat Completions puts under `key`.
    fn tool(own: Self, key: &str, inner: Self) -> Self;
}

impl<'d> Message<'d> {
    /// The pieces that a cache can end between: the message without its content, then each block.
    pub fn pieces<R: Reader>(self) -> impl Iterator<Item = R> {
        let (key, content) = self.read_content();
        let holder = if self.json.is_text() { PLAIN_ENVELOPE.root() } else { self.json };
        let envelope = unmarked_fields(holder).filter(|(name, value)| {
            value.is_set() && !name.is(key) && !(name.is("type") && value.is("message"))
        });
        let blocks = blocks_of(content).map(|block| {
            let is_plain = block.get("text").is_text()
                && unmarked_fields(block).all(|(key, _)| key.is_any_of(&["type", "text"]));
            unmarked(if is_plain { block.get("text") } else { block })
        });
        [read_fields(envelope)].into_iter().chain(blocks)
    }

    /// How far its first `blocks` take Claude's search for a cache entry. A run of tool calls, or of
    /// their results, is one step.
    pub fn look_back_steps(self, blocks: usize) -> usize {
        let run = |it: Json<'_>| ["tool_use", "tool_result"].map(|kind| it.get("type").is(kind));
        let mut runs = Vec::from_iter(self.blocks().take(blocks).map(run));
        runs.dedup_by(|a, b| a == b && a.contains(&true));
        runs.len()
    }

    /// The index of each of its [pieces](Self::pieces) that ends at a breakpoint.
    pub fn marked_pieces(self) -> Vec<usize> {
        if !Breakpoint::any_within(self.json) {
            return Vec::new();
        }
        let blocks = self.blocks().zip(1..).filter(|(block, _)| Breakpoint::any_within(*block));
        let mut marked: Vec<usize> = blocks.map(|(_, index)| index).collect();
        // A mark on the message itself, or on a tool call beside its content, covers all of that.
        let mut holders = self.api.dialect().tool_calls(self.json).items().chain([self.json]);
        marked.extend(holders.any(Breakpoint::any_on).then(|| self.blocks().count()));
        marked.dedup();
        marked
    }

    fn blocks(self) -> impl Iterator<Item = Json<'d>> {
        blocks_of(self.read_content().1)
    }

    /// Its content, or the result that stands in the place of that, with its key.
    fn read_content(self) -> (&'static str, Json<'d>) {
        let key = self.api.layout().content;
        match self.json.get(key).if_set() {
            Some(content) => (key, content),
            None if self.json.is_text() => ("output", self.json),
            None => ("output", self.json.get("output")),
        }
    }
}

fn blocks_of(content: Json<'_>) -> impl Iterator<Item = Json<'_>> {
    content.if_set().filter(|content| !content.is_array()).into_iter().chain(content.items())
}

impl Tool<'_> {
    /// A group is read without its members, which are tools of their own.
    pub fn read<R: Reader>(self) -> R {
        let own = tool_fields(self, self.json).filter(|(key, _)| !key.is("function"));
        let inner = tool_fields(self, self.json.get("function"));
        R::tool(read_fields(own), "function", read_fields(inner))
    }
}

/// The fields of `holder`, which is the tool or the function in it, that are not defaults.
fn tool_fields<'d>(tool: Tool<'d>, holder: Json<'d>) -> impl Iterator<Item = (Json<'d>, Json<'d>)> {
    let (members, is_anthropic) = (tool.members(), tool.json.get("input_schema").is_set());
    // Responses alone is strict by default.
    let is_lax = is_anthropic || holder != tool.json;
    unmarked_fields(holder).filter(move |(key, value)| {
        let is_false = value.raw() == "false";
        value.is_set()
            && Some(*value) != members
            && match key.text().as_deref().unwrap_or_default() {
                "defer_loading" => !is_false,
                "strict" => !(is_lax && is_false),
                "type" => !(is_anthropic && value.is("custom")),
                _ => true,
            }
    })
}

/// A block or a setting, without its breakpoints or those of the blocks in it.
pub(crate) fn unmarked<R: Reader>(json: Json<'_>) -> R {
    if !json.is_object() {
        return read(json, false);
    }
    R::whole(json).unwrap_or_else(|| read_fields(unmarked_fields(json)))
}

fn unmarked_fields(json: Json<'_>) -> impl Iterator<Item = (Json<'_>, Json<'_>)> {
    json.fields().filter(|(key, _)| !Breakpoint::is_key(*key))
}

fn read_fields<'d, R: Reader>(fields: impl Iterator<Item = (Json<'d>, Json<'d>)>) -> R {
    let each = fields.map(|(key, value)| {
        match value.is_array() && key.is_any_of(&["content", "tool_calls"]) {
            true => (key, R::list(value.items().map(unmarked))),
            false => (key, read(value, !value.is_text() && key.is_any_of(&READ_IN_ORDER))),
        }
    });
    R::object(each, false)
}

fn read<R: Reader>(json: Json<'_>, is_ordered: bool) -> R {
    if !json.is_array() && !json.is_object() {
        R::scalar(json)
    } else if let Some(whole) = R::whole(json) {
        whole
    } else if json.is_array() {
        R::list(json.items().map(|item| read(item, is_ordered)))
    } else if is_ordered {
        R::object(json.fields().map(|(key, value)| (key, read(value, true))), true)
    } else {
        read_fields(json.fields())
    }
}

/// The tools of a list in any API. Only Gemini's has groups that are no tools themselves.
pub(crate) fn tools_in(list: Json<'_>) -> impl Iterator<Item = Json<'_>> {
    Tool::all_in(Api::Gemini, list).map(|tool| tool.json)
}

/// A message's role or a tool's name, in any API.
pub(crate) fn name_of(json: Json<'_>) -> Option<std::borrow::Cow<'_, str>> {
    let paths: [&[&str]; 4] = [&["role"], &["name"], &["function", "name"], &["type"]];
    paths.into_iter().find_map(|path| json.at(path).text())
}

/// For a person: the text of a message, a tool or a field in any API, and a line for all else in it.
pub(crate) fn as_lines(json: Json<'_>) -> String {
    let field = |(key, value): (Json<'_>, Json<'_>)| match &*key.text()? {
        "role" => None,
        "type" if value.is_any_of(&["message", "text", "input_text", "output_text"]) => None,
        "content" | "parts" | "text" => Some(as_lines(value)),
        key => Some(format!("{key}: {}", value.raw())),
    };
    if !json.is_array() && !json.is_object() {
        return json.text().map_or_else(|| json.raw().into(), String::from);
    }
    Vec::from_iter(json.items().map(as_lines).chain(json.fields().filter_map(field))).join("\n")
}
