//! A body or a render as a provider's cache sees it: tools, then system text, then messages.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::RequestPart;
use super::cause::ATTRIBUTION;
use crate::base::diagnostic::{Code, Result};
use crate::base::model_id::ModelId;
use crate::base::parse::from_json;
use crate::base::text::PARAGRAPH;
use crate::base::text::markdown::{Outline, hashed_headings};
use crate::wire::api::{Api, Breakpoint, Caching, Fields, Message, Reach, Role, Setting, Tool};
use crate::wire::body::{Body, holder_of_tail, is_tail};
use crate::wire::digest::message_digest;
use crate::wire::document::Json;
use crate::wire::models::ModelFacts;
use crate::wire::system_text::SystemText;

/// Longer than any model's id. Matching an id takes time by the square of its length.
const MAX_MODEL_BYTES: usize = 256;

/// Claude finds only an entry that is fewer than so many steps before a breakpoint.
pub(super) const LOOK_BACK_STEPS: usize = 20;

/// A place in a request. Places sort in the order that a provider reads them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Place {
    Start,
    Tool(usize),
    /// A byte of the system text.
    System(usize),
    /// A message, and one of its pieces.
    Message(usize, usize),
    End,
}

const HISTORY: Place = Place::Message(0, 0);

impl Place {
    pub fn part(self) -> RequestPart {
        match self {
            Self::Start => RequestPart::Model,
            Self::Tool(_) => RequestPart::Tool,
            Self::System(_) => RequestPart::System,
            Self::Message(..) | Self::End => RequestPart::Message,
        }
    }
}

pub(crate) struct Prefix<'a> {
    /// `None` for a render.
    pub api: Option<Api>,
    pub model: String,
    pub cache_key: Option<String>,
    /// Each setting's name and value, and where a change of it takes effect. A default is null.
    pub settings: Vec<(String, Value, Place)>,
    /// Without the deferred ones, which enter the history when they are found.
    pub tools: Vec<Tool<'a>>,
    /// Without an attribution block that the provider strips.
    pub system: String,
    /// The lines and the bytes that such a block takes up before `system` in the body.
    pub stripped: (usize, usize),
    /// Where the system text's dynamic half starts, as far as is known.
    pub stable_end: usize,
    /// Without the leading system messages, a tail that stands alone, or a client's context that moves on each turn.
    pub messages: Vec<Message<'a>>,
    /// Which of them holds a tail. No later request repeats that message as it is.
    pub tail_holder: Option<usize>,
    /// The index of the first of them in the body.
    pub first_message: usize,
    /// For each moving context in the body, how many of `messages` come before it.
    pub moving: Vec<usize>,
    /// Whether the provider holds the history, so that `messages` is empty.
    pub is_stored: bool,
    /// Whether there is a breakpoint at the top level or in the tail, and so at no [`Place`].
    has_other_breakpoint: bool,
    /// Whether the provider caches to the end, and not only to the last breakpoint.
    pub(super) is_automatic: bool,
    system_breakpoints: Vec<Place>,
    sections: Vec<(Range<usize>, SavedSection)>,
}

/// A key that a saved render has, and no request body.
pub(super) const RENDER_KEY: &str = "stable";

#[derive(Deserialize)]
struct SavedRender {
    #[serde(default)]
    model: String,
    stable: String,
    dynamic: String,
    #[serde(default)]
    sections: Vec<SavedSection>,
    #[serde(default)]
    hints: BTreeMap<String, Value>,
}

#[derive(Deserialize)]
struct SavedSection {
    id: String,
    source: String,
    text: String,
}

impl<'a> Prefix<'a> {
    /// With `is_stored`, the provider holds the messages, so only the rest can be compared.
    pub fn of_body(body: &Body<'a>, is_stored: bool) -> Self {
        let (fields, model) = (body.fields, body.model());
        let id = ModelId::new(if model.len() <= MAX_MODEL_BYTES { &model } else { "" });
        let attribution = stripped_attribution(body).filter(|_| id.is_claude());
        let blocks = || {
            let read = body.blocks().iter().skip(attribution.iter().len());
            read.filter(|block| !is_stored || block.message.is_none())
        };
        let system = SystemText::from_blocks(blocks().map(|b| (&*b.text, b.has_breakpoint)));
        let marked = blocks().zip(system.blocks()).filter(|(block, _)| block.has_breakpoint);

        let mut messages = Vec::new();
        if !is_stored {
            messages.extend(body.plain_input());
            messages.extend(body.history());
        }
        let (mut moving, mut kept) = (Vec::new(), 0);
        let mut left_out = Vec::from_iter(messages.extract_if(.., |message| {
            let is_moving = body.is_moving(*message);
            if is_moving {
                moving.push(kept)
            } else {
                kept += 1
            }
            is_moving
        }));
        left_out.extend(split_tail(&mut messages));
        let has_other_breakpoint = Breakpoint::Anthropic.on(fields.json).is_some()
            || left_out.iter().any(|message| Breakpoint::any_within(message.json));
        let settings = body.api.layout().prefix_settings.iter();
        Self {
            api: Some(body.api),
            model: model.into(),
            cache_key: fields.cache_key().text().map(String::from),
            settings: settings.map(|setting| read_setting(setting, body, &id)).collect(),
            tools: body.loaded_tools().collect(),
            stable_end: system.boundary().stable_end,
            system_breakpoints: marked.map(|(_, range)| Place::System(range.end)).collect(),
            system: system.into(),
            stripped: attribution
                .map_or((0, 0), |it| (it.matches('\n').count() + 2, it.len() + PARAGRAPH.len())),
            moving,
            tail_holder: holder_of_tail(&messages),
            messages,
            first_message: body.opening().len(),
            is_stored,
            has_other_breakpoint,
            is_automatic: fields.caches_to_end(id.is_claude()),
            sections: Vec::new(),
        }
    }

    /// Takes the tools and the system text that the provider keeps from an earlier request.
    pub fn inherit(&mut self, earlier: &Self) {
        self.tools.clone_from(&earlier.tools);
        self.system.clone_from(&earlier.system);
        self.system_breakpoints.clone_from(&earlier.system_breakpoints);
        self.stable_end = earlier.stable_end;
    }

    /// From the output of `render --format json`.
    pub fn of_render(json: &str, root: Json<'a>) -> Result<Self> {
        let render: SavedRender = from_json(json, Code::INVALID_BODY)?;
        // A render lists its tools as Chat Completions may.
        let tools = Fields { api: Api::OpenAiChat, json: root }.tools();
        let system = [&render.stable, PARAGRAPH, &render.dynamic].concat();
        let mut done = 0;
        let sections = render.sections.into_iter().map_while(|section| {
            let start = done + system[done..].find(&section.text)?;
            done = start + section.text.len();
            Some((start..done, section))
        });
        Ok(Self {
            api: None,
            model: render.model,
            cache_key: None,
            settings: vec![("hints".into(), render.hints.into_iter().collect(), HISTORY)],
            tools: Tool::all_in(Api::OpenAiChat, tools).collect(),
            sections: sections.collect(),
            system,
            stable_end: render.stable.len(),
            messages: Vec::new(),
            tail_holder: None,
            first_message: 0,
            moving: Vec::new(),
            stripped: (0, 0),
            is_stored: false,
            has_other_breakpoint: false,
            is_automatic: false,
            system_breakpoints: vec![Place::System(render.stable.len())],
        })
    }

    /// The message that holds a tail, unless `later` has that message just as it is.
    pub fn lost_tail(&self, later: &Prefix<'_>) -> Option<usize> {
        let digest =
            |side: &Prefix<'_>, index: usize| side.messages.get(index).copied().map(message_digest);
        self.tail_holder.filter(|index| digest(self, *index) != digest(later, *index))
    }

    /// Where one of `messages` is in the body's conversation.
    pub fn index_in_body(&self, index: usize) -> usize {
        self.first_message + index + self.moving.partition_point(|before| *before <= index)
    }

    /// In order. Each is the last place that it covers.
    pub fn breakpoints(&self) -> Vec<Place> {
        let tools = self.tools.iter().enumerate().filter(|(_, it)| Breakpoint::any_within(it.json));
        let messages = self.messages.iter().enumerate().flat_map(|(index, message)| {
            message.marked_pieces().into_iter().map(move |piece| Place::Message(index, piece))
        });
        let tools = tools.map(|(index, _)| Place::Tool(index));
        tools.chain(self.system_breakpoints.iter().copied()).chain(messages).collect()
    }

    /// However a cloud or a router spells it.
    pub fn is_claude(&self) -> bool {
        ModelId::new(&self.model).is_claude()
    }

    /// Whether [`LOOK_BACK_STEPS`] is known to hold. Another API's blocks are not those that Claude gets.
    pub(super) fn has_look_back(&self) -> bool {
        self.api == Some(Api::Anthropic) && self.is_claude()
    }

    /// The kind of breakpoint that its model takes.
    pub fn breakpoint_kind(&self) -> Breakpoint {
        let is_explicit = self.api.is_some_and(|api| api.layout().caching == Caching::Explicit);
        if is_explicit || self.is_claude() { Breakpoint::Anthropic } else { Breakpoint::OpenAi }
    }

    /// Whether its cache works only through breakpoints, and it has none.
    pub fn lacks_breakpoint(&self) -> bool {
        !self.is_automatic
            && !self.is_stored
            && !self.has_other_breakpoint
            && self.breakpoints().is_empty()
    }

    /// Whether its cache can end only at a breakpoint, or where it is automatic, at a request's end.
    pub(super) fn caches_at_breakpoints(&self, facts: &ModelFacts) -> bool {
        facts.is_claude() || self.api.is_some_and(|api| facts.takes_breakpoints(api))
    }

    /// The messages that the next request will have as they are.
    pub(super) fn lasting_messages(&self) -> impl Iterator<Item = Message<'a>> {
        let messages = self.messages.iter().enumerate();
        messages.filter(|(index, _)| Some(*index) != self.tail_holder).map(|(_, message)| *message)
    }

    /// The last place that is cached. With no breakpoint at all, a provider that caches does so
    /// by itself.
    pub fn cached_to(&self) -> Place {
        let last = (!self.is_automatic).then(|| self.breakpoints().pop()).flatten();
        last.unwrap_or(Place::End)
    }

    /// The size of the tools, the system text and the messages up to a byte or through a message.
    pub fn bytes_before(&self, place: Place) -> usize {
        let (tools, system, messages) = match place {
            Place::Start => (0, 0, 0),
            Place::Tool(index) => (index, 0, 0),
            Place::System(byte) => (usize::MAX, byte, 0),
            Place::Message(index, piece) => {
                (usize::MAX, usize::MAX, index + usize::from(piece > 0))
            }
            Place::End => (usize::MAX, usize::MAX, usize::MAX),
        };
        let tools = self.tools.iter().take(tools).map(|tool| tool.json);
        let whole = tools.chain(self.messages.iter().take(messages).map(|message| message.json));
        whole.map(|json| json.raw().len()).sum::<usize>() + system.min(self.system.len())
    }

    /// The section that holds a byte of the system text.
    pub fn section_at(&self, byte: usize) -> SectionName {
        if self.api.is_none() {
            let found = self.sections.iter().find(|(range, _)| byte <= range.end);
            return found.map(|(_, section)| (section.id.clone(), section.source.clone())).unzip();
        }
        // A heading in an element, such as our own block, heads nothing after that element.
        let outline = Outline::with_markup(&self.system);
        let reaches =
            |at| !outline.is_quoted(at) || outline.before_quote(at) == outline.before_quote(byte);
        let above = hashed_headings(&self.system).take_while(|heading| heading.span.start <= byte);
        let above = above.filter(|heading| reaches(heading.span.start));
        let (mut title, mut file, mut in_context) = (None, None, false);
        for heading in above {
            in_context |= heading.reads_as("Project Context");
            if in_context && heading.title.to_ascii_lowercase().ends_with(".md") {
                file = Some(format!("file:{}", heading.title));
            } else if heading.span.start >= self.stable_end || AFTER_FILES.contains(&heading.title)
            {
                file = None;
            }
            title = Some(heading.title.into());
        }
        (title, file)
    }

    pub fn has_section(&self, (name, source): &SectionName) -> bool {
        let is_it = |saved: &SavedSection| {
            name.as_ref() == Some(&saved.id) && source.as_ref() == Some(&saved.source)
        };
        match self.api {
            None => self.sections.iter().any(|(_, saved)| is_it(saved)),
            Some(_) => {
                hashed_headings(&self.system).any(|found| name.as_deref() == Some(found.title))
            }
        }
    }
}

fn read_setting(setting: &Setting, body: &Body<'_>, model: &ModelId) -> (String, Value, Place) {
    let (place, applies) = match setting.reach {
        Reach::Everything => (Place::Start, true),
        Reach::Tools => (Place::Tool(0), body.tools().next().is_some()),
        Reach::System => (Place::System(0), true),
        Reach::History => (HISTORY, true),
    };
    let value = if applies { setting.value_in(body.fields, model) } else { Value::Null };
    (setting.name(), value, place)
}

/// Anthropic takes Claude Code's attribution out before it caches, if that is the whole first block.
fn stripped_attribution<'b>(body: &'b Body<'_>) -> Option<&'b str> {
    let first = &*body.blocks().first()?.text;
    let is_stripped = first.starts_with(ATTRIBUTION)
        && !first.trim_end().contains('\n')
        && body.api == Api::Anthropic;
    is_stripped.then_some(first)
}

/// Takes off our tail, and the items that had to stay after it. No later request repeats them there.
fn split_tail<'a>(messages: &mut Vec<Message<'a>>) -> Vec<Message<'a>> {
    let may_follow = |it: &&Message<'_>| it.role() == Role::Assistant || it.must_stay_last();
    let reach = messages.iter().rev().take_while(may_follow).count().max(1) + 1;
    let from = messages.len().saturating_sub(reach);
    let tail = messages[from..].iter().rposition(|message| is_tail(*message));
    tail.map(|at| messages.split_off(from + at)).unwrap_or_default()
}

/// A section's id or heading, and who wrote it if that is known.
type SectionName = (Option<String>, Option<String>);

/// A file has headings of its own, so in a body only these show that the last file has ended.
const AFTER_FILES: [&str; 11] = [
    "Shortened Files",
    "Reply Tags",
    "Messaging",
    "Voice",
    "Silent Replies",
    "Group Chat Context",
    "Subagent Context",
    "Reactions",
    "Heartbeats",
    "Runtime",
    "Reasoning",
];
