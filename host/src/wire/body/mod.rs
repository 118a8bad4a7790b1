//! A request body of a model API: what it says, and the splices that change it.

pub(crate) mod binding;
mod breakpoints;
pub(crate) mod head;
mod hints;
pub(crate) mod history;
pub(crate) mod overlay;
mod system;
mod tail;
pub(crate) mod timeline;
mod tools;

use std::borrow::Cow;
use std::iter::Copied;
use std::slice;

use super::api::{Api, StoredHistory, has_role, is_system, message, text_of, text_starts_with};
use super::document::{Fragment, Json, Splices};
use crate::base::diagnostic::{Code, Error, Result};
pub(crate) use breakpoints::openai_breakpoint;
use system::Block;
pub use tail::Placement;
use tail::is_moving_context;
pub(crate) use tail::is_tail;

/// More than any provider takes.
const MAX_TOOLS_AND_BLOCKS: usize = 20_000;

/// A request body, captured or on its way to a provider.
pub(crate) struct Body<'d> {
    api: Api,
    root: Json<'d>,
    /// These two are found once, since a body can have any number of keys.
    conversation: Json<'d>,
    system_field: Option<Json<'d>>,
    /// Those of the conversation, and how many of them are its opening.
    items: Vec<Json<'d>>,
    opening_length: usize,
    /// The system field's, then those of the leading system messages. They are unescaped once.
    blocks: Vec<Block<'d>>,
    /// How a message starts that this body's client moves to the end on each turn.
    pub moving_message: Option<String>,
}

impl<'d> Body<'d> {
    /// An error never quotes the body.
    pub fn new(api: Api, root: Json<'d>) -> Result<Self> {
        let layout = api.layout();
        let conversation = root.get(layout.conversation);
        let is_plain = conversation.is_text() || !conversation.is_set();
        let problem = if !root.is_object() {
            "not a JSON object".into()
        } else if conversation.is_array() || (layout.takes_plain_input && is_plain) {
            let system_field = layout.system.and_then(|key| root.get(key).if_set());
            let (blocks, moving_message) = (Vec::new(), None);
            let items: Vec<_> = conversation.items().collect();
            let opening_length = items.iter().take_while(|item| is_opening(api, **item)).count();
            let mut body = Self {
                api,
                root,
                conversation,
                system_field,
                items,
                opening_length,
                blocks,
                moving_message,
            };
            // Each takes far more memory here than its smallest JSON does.
            let parts = body.system_contents().flat_map(|it| it.items().chain([it]));
            if parts.chain(body.tools()).nth(MAX_TOOLS_AND_BLOCKS).is_some() {
                let message =
                    format!("it has more than {MAX_TOOLS_AND_BLOCKS} tools and system blocks");
                return Err(Error::new(Code::INVALID_BODY, message));
            }
            body.blocks = body.read_blocks();
            return Ok(body);
        } else {
            format!("`{}` is not a list", layout.conversation)
        };
        Err(Error::new(Code::INVALID_BODY, problem))
    }

    pub fn api(&self) -> Api {
        self.api
    }

    pub fn root(&self) -> Json<'d> {
        self.root
    }

    /// Whether a message is the client's own kind of tail. OpenClaw's is known without a profile.
    pub fn is_moving(&self, message: Json<'_>) -> bool {
        let starts = |start: &str| text_starts_with(message, start);
        self.moving_message.as_deref().is_some_and(starts) || is_moving_context(message)
    }

    /// As [`latest_user_text`], and the profile's moving message does not count either.
    pub fn latest_user_text(&self) -> Option<Cow<'d, str>> {
        latest_text(self.conversation(), |message| self.is_moving(message))
    }

    /// As the caller wrote it. Empty if the body names none.
    pub fn model(&self) -> Cow<'d, str> {
        self.root.get("model").text().unwrap_or_default()
    }

    pub fn stored_history(&self) -> Option<StoredHistory<'d>> {
        self.api.requests().stored_history(self.root)
    }

    /// `false` where the provider keeps the first turn's system text and tools, and refuses more.
    pub fn takes_system_text(&self) -> bool {
        !self.api.requests().inherits_prompt(self.root)
    }

    /// Whether it can be sent again with the reply and a message of ours after it. A named
    /// conversation or a thread would keep both attempts.
    pub fn takes_retry(&self) -> bool {
        let is_closed = |last| self.api.requests().must_stay_last(last) && !is_system(last);
        self.takes_system_text()
            && !matches!(self.stored_history(), Some(StoredHistory::Named(_)))
            && !self.history().next_back().is_some_and(is_closed)
    }

    /// A list, or else a string in place of one user message.
    pub fn conversation(&self) -> Json<'d> {
        self.conversation
    }

    /// The system messages and the lists of tools that the conversation opens with.
    pub fn opening(&self) -> impl Iterator<Item = Json<'d>> + Clone + use<'d> {
        self.conversation().items().take(self.opening_length)
    }

    /// The system messages among those.
    pub fn leading(&self) -> impl Iterator<Item = Json<'d>> + Clone + use<'d> {
        self.opening().filter(|item| is_system(*item))
    }

    /// The conversation after its opening.
    pub fn history(&self) -> Copied<slice::Iter<'_, Json<'d>>> {
        self.items[self.opening_length..].iter().copied()
    }

    /// Adds messages before `before`, or else last.
    pub fn insert_messages(
        &self,
        splices: &mut Splices<'d>,
        before: Option<Json<'d>>,
        messages: Vec<Fragment<'_>>,
    ) {
        let conversation = self.conversation();
        if conversation.is_array() {
            messages.iter().for_each(|message| splices.insert(conversation, before, message));
        } else {
            let said = conversation.is_text().then(|| message("user", conversation));
            let list = Fragment::Array(said.into_iter().chain(messages).collect());
            splices.set(self.root, self.api.layout().conversation, list);
        }
    }
}

fn is_opening(api: Api, item: Json<'_>) -> bool {
    api.requests().is_system_text(item) || api.requests().tools_in(item).is_some()
}

/// What the user last wrote in a list of messages, or the string that stands for one.
/// Messages that only carry tool results do not count.
pub(crate) fn latest_user_text(conversation: Json<'_>) -> Option<Cow<'_, str>> {
    latest_text(conversation, is_moving_context)
}

fn latest_text(
    conversation: Json<'_>,
    is_moving: impl Fn(Json<'_>) -> bool,
) -> Option<Cow<'_, str>> {
    let said = Vec::from_iter(conversation.items()).into_iter().rev();
    let own = said.filter(|it| has_role(*it, "user") && !is_tail(*it) && !is_moving(*it));
    conversation.text().or_else(|| own.filter_map(text_of).next())
}
