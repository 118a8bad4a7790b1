//! A request body of any model API: what it says, and how the overlay is written into it.

mod breakpoints;
mod hints;
mod place;
mod preface;
mod repair;
mod rules;
mod system;
mod tail;
mod write;

use std::borrow::Cow;
use std::sync::OnceLock;

use memchr::memmem;

use super::api::{
    Api, Content, Declaration, Fields, Message, PartKind, Purpose, Role, StoredHistory, Tool,
};
use super::document::{Fragment, Json, Splices};
use crate::base::diagnostic::{Code, Error, Result};
use crate::base::digest::sha256_of;
pub(crate) use place::{Insertion, Place, Slot, Timeline};
pub(crate) use system::{Block, SystemEdits};
pub use tail::Placement;
pub(crate) use tail::{holder_of_tail, is_tail};
pub(crate) use write::{Edits, HeaderItem, ToolChange, Written};

/// More than any provider takes.
const MAX_TOOLS_AND_BLOCKS: usize = 20_000;

/// A request body, captured or on its way to a provider.
pub(crate) struct Body<'d> {
    pub api: Api,
    pub fields: Fields<'d>,
    /// Whether the document holds the request under a key.
    is_wrapped: bool,
    /// This field and the next are found once, since a body can have any number of keys.
    conversation: Json<'d>,
    system_field: Option<Content<'d>>,
    /// The conversation's entries.
    entries: Vec<Json<'d>>,
    /// How many entries at the start are system text or lists of tools.
    opening_length: usize,
    /// The system field's blocks, then those of the leading system messages. Each is unescaped once.
    blocks: Vec<Block<'d>>,
    declaration_digests: OnceLock<Vec<[u8; 32]>>,
    /// How a message starts that this body's client moves to the end on each turn.
    pub moving_message: Option<String>,
    /// The model that the request's path names.
    pub path_model: Option<String>,
}

impl<'d> Body<'d> {
    /// An error never quotes the body.
    pub fn new(api: Api, root: Json<'d>) -> Result<Self> {
        let invalid = |problem: String| Error::new(Code::INVALID_BODY, problem);
        let (fields, layout, dialect) = (Fields::of(api, root), api.layout(), api.dialect());
        let conversation = fields.conversation();
        let is_plain = conversation.is_text() || !conversation.is_set();
        if !root.is_object() {
            return Err(invalid("not a JSON object".into()));
        } else if !(api.is_list(conversation) || (layout.takes_plain_input && is_plain)) {
            return Err(invalid(format!("`{}` is not a list", layout.conversation)));
        } else if let Some(why) = dialect.why_ambiguous(fields.json) {
            return Err(invalid(why.into()));
        }
        let entries: Vec<_> = api.items(conversation).collect();
        let is_opening = |entry: &&Json<'_>| {
            dialect.is_system_text(**entry) || dialect.tools_in(**entry).is_some()
        };
        let mut body = Self {
            api,
            fields,
            is_wrapped: fields.json != root,
            conversation,
            system_field: fields.system(),
            opening_length: entries.iter().take_while(is_opening).count(),
            entries,
            blocks: Vec::new(),
            declaration_digests: OnceLock::new(),
            moving_message: None,
            path_model: None,
        };
        // A block or a tool takes far more memory here than its smallest JSON does.
        let blocks = body.system_contents().flat_map(|it| it.json.items().chain([it.json]));
        let mut all = blocks.chain(body.tools().map(|tool| tool.json));
        if root.size() > MAX_TOOLS_AND_BLOCKS && all.nth(MAX_TOOLS_AND_BLOCKS).is_some() {
            let limit = MAX_TOOLS_AND_BLOCKS;
            return Err(invalid(format!("it has more than {limit} tools and system blocks")));
        }
        drop(all);
        body.blocks = body.read_blocks();
        Ok(body)
    }

    /// As the caller wrote it. Empty if neither the body nor the path names one.
    pub fn model(&self) -> Cow<'d, str> {
        let own = Some(self.fields.target().model).filter(|model| !model.trim().is_empty());
        own.or_else(|| self.path_model.clone().map(Cow::from)).unwrap_or_default()
    }

    /// Why the provider would refuse it with an overlay, at an endpoint for `purpose`.
    pub fn why_closed(&self, purpose: Purpose) -> Option<&'static str> {
        let is_bare = purpose == Purpose::MessageCount && !self.is_wrapped;
        let why = is_bare.then_some("this form of a token count takes no system text");
        why.or_else(|| self.api.dialect().why_closed(self.fields.json))
    }

    fn messages<'b>(
        &self,
        entries: &'b [Json<'d>],
    ) -> impl DoubleEndedIterator<Item = Message<'d>> + ExactSizeIterator + Clone + use<'b, 'd>
    {
        let api = self.api;
        entries.iter().map(move |json| Message { api, json: *json })
    }

    /// The system messages and the lists of tools that the conversation opens with.
    pub fn opening(&self) -> impl ExactSizeIterator<Item = Message<'d>> + Clone {
        self.messages(&self.entries[..self.opening_length])
    }

    /// The system messages that the conversation opens with.
    pub fn leading(&self) -> impl Iterator<Item = Message<'d>> + Clone {
        self.opening().filter(|message| message.role() == Role::System)
    }

    /// The conversation's list after its opening.
    pub fn history(
        &self,
    ) -> impl DoubleEndedIterator<Item = Message<'d>> + ExactSizeIterator + Clone {
        self.messages(&self.entries[self.opening_length..])
    }

    /// The string that stands for the user's only message, in a conversation that is no list.
    pub fn plain_input(&self) -> Option<Message<'d>> {
        self.conversation.is_text().then_some(Message { api: self.api, json: self.conversation })
    }

    /// The [history](Self::history), or the [string](Self::plain_input) that stands for one.
    pub fn all_messages(&self) -> impl DoubleEndedIterator<Item = Message<'d>> + Clone {
        self.plain_input().into_iter().chain(self.history())
    }

    /// Whether the client moves this message to the end on each turn. OpenClaw's is known without a
    /// profile.
    pub fn is_moving(&self, message: Message<'_>) -> bool {
        self.moving_message.as_deref().is_some_and(|start| message.starts_with(start))
            || tail::is_moving_context(message)
    }

    pub fn latest_user_text(&self) -> Option<Cow<'d, str>> {
        let messages = self.all_messages();
        latest_user_text(messages.filter(|message| !self.is_moving(*message)))
    }

    pub fn has_thinking(&self) -> bool {
        self.with_thinking(usize::MAX).next().is_some()
    }

    /// The messages among the first `count` of the history that hold thinking blocks.
    fn with_thinking(&self, count: usize) -> impl Iterator<Item = Message<'d>> {
        let thinks = |message: &Message<'_>| {
            message.content().parts().any(|it| it.kind() == PartKind::Thinking)
        };
        self.history().take(count).filter(thinks)
    }

    /// Whether a message that the model did not write holds `word`, which is of letters and digits.
    pub fn is_told(&self, word: &str) -> bool {
        let (literal, escape) = (memmem::Finder::new(word), memmem::Finder::new(r"\u00"));
        self.all_messages().filter(|it| it.role() != Role::Assistant).any(|message| {
            let raw = message.json.raw();
            // No usual encoder escapes a letter or a digit, but one may.
            let has_escaped = escape.find_iter(raw.as_bytes()).any(|at| {
                let code = raw.get(at + 4..at + 6).and_then(|it| u8::from_str_radix(it, 16).ok());
                code.is_some_and(|code| code.is_ascii_alphanumeric())
            });
            literal.find(raw.as_bytes()).is_some()
                || has_escaped && message.json.to_value().to_string().contains(word)
        })
    }

    /// Whether it can be sent again with the reply and a message of ours after it. A named
    /// conversation or a thread would keep both attempts.
    pub fn takes_retry(&self) -> bool {
        let is_closed = |last: Message<'_>| last.must_stay_last() && last.role() != Role::System;
        !self.fields.inherits_prompt()
            && !matches!(self.fields.stored_history(), Some(StoredHistory::Named(_)))
            && !self.history().next_back().is_some_and(is_closed)
    }

    /// The tools that come before the history. Those that a later entry adds are part of the
    /// history, so they change neither the overlay nor the prefix.
    pub fn tools(&self) -> impl Iterator<Item = Tool<'d>> + Clone {
        let listed = self.opening().filter_map(|entry| self.api.dialect().tools_in(entry.json));
        let lists = self.fields.tool_lists().into_iter().chain(listed);
        lists.flat_map(|list| Tool::all_in(self.api, list))
    }

    /// Those of the caller's own tools, with the ones that the history adds. A continued thread has
    /// none, since it keeps the tools of its first turn.
    pub fn declarations(&self) -> impl Iterator<Item = Declaration<'d>> {
        let added = self.history().filter_map(|entry| self.api.dialect().tools_in(entry.json));
        let all = self.tools().chain(added.flat_map(|list| Tool::all_in(self.api, list)));
        let limit = if self.fields.inherits_prompt() { 0 } else { MAX_TOOLS_AND_BLOCKS };
        all.take(limit).filter_map(Declaration::of)
    }

    /// One for each of the [declarations](Self::declarations).
    pub fn declaration_digests(&self) -> &[[u8; 32]] {
        let digests = || self.declarations().map(|it| sha256_of(it.as_written())).collect();
        self.declaration_digests.get_or_init(digests)
    }

    /// The tools that are in the cached prefix.
    pub fn loaded_tools(&self) -> impl Iterator<Item = Tool<'d>> {
        self.tools().filter(|tool| !tool.is_deferred())
    }

    /// Sorted, each once. A provider's own tools that have no name are left out.
    pub fn tool_names(&self) -> Vec<Cow<'d, str>> {
        let callable = self.tools().filter(|tool| tool.members().is_none());
        let mut names: Vec<_> = callable.filter_map(Tool::name).collect();
        names.sort_unstable();
        names.dedup();
        names
    }

    /// Whether the model may call a tool: there is one, and the caller does not forbid it.
    pub fn offers_tools(&self) -> bool {
        let mut added = self.history().filter_map(|entry| self.api.dialect().tools_in(entry.json));
        (self.tools().next().is_some() || added.any(|list| list.items().next().is_some()))
            && !self.fields.forbids_tools()
    }

    /// Adds messages before `before`, or else last.
    pub fn insert_messages(
        &self,
        splices: &mut Splices<'d>,
        before: Option<Message<'d>>,
        messages: Vec<Fragment<'_>>,
    ) {
        if self.api.is_list(self.conversation) {
            for message in &messages {
                splices.insert(self.conversation, before.map(|it| it.json), message);
            }
        } else {
            let own = self.plain_input().map(|input| self.api.message(Role::User, input.json));
            let list = Fragment::Array(own.into_iter().chain(messages).collect());
            splices.set(self.fields.json, self.api.layout().conversation, list);
        }
    }
}

/// What the user last wrote in `messages`. Those that only carry tool results do not count, and
/// neither does a tail.
pub(crate) fn latest_user_text<'d>(
    messages: impl DoubleEndedIterator<Item = Message<'d>>,
) -> Option<Cow<'d, str>> {
    let is_own = |message: &Message<'_>| {
        message.role() == Role::User && !is_tail(*message) && !tail::is_moving_context(*message)
    };
    messages.rev().filter(is_own).find_map(Message::text).map(tail::without_tail)
}
