//! A request's fields beside its conversation, in the spellings that providers and routers use.

use std::borrow::Cow;
use std::sync::LazyLock;
use std::time::Duration;

use serde_json::{Map, Value};

use super::{Api, Breakpoint, Caching, Content};
use crate::base::glob::ByModel;
use crate::base::keyword::keywords;
use crate::base::model_id::ModelId;
use crate::wire::document::Json;
use crate::wire::hint::{EFFORT, Effort};

pub(super) const MODEL: &str = "model";
pub(super) const THINKING_BUDGET: FieldPath =
    &["generationConfig", "thinkingConfig", "thinkingBudget"];

/// Each way in which a caller may have switched thinking.
const THINKING_SWITCHES: [FieldPath; 8] = [
    &["thinking"],
    &["enable_thinking"],
    &["chat_template_kwargs", "enable_thinking"],
    &["chat_template_kwargs", "thinking"],
    &["chat_template_args", "enable_thinking"],
    &["chat_template_args", "thinking"],
    &["think"],
    THINKING_BUDGET,
];

/// The values that settings have when they are left out, by glob of model ids.
static MODEL_DEFAULTS: LazyLock<ByModel<Map<String, Value>>> =
    LazyLock::new(|| toml::from_str(include_str!("defaults.toml")).expect("the table is valid"));

/// The keys that lead from the top of a request to one field.
pub(crate) type FieldPath = &'static [&'static str];
/// A field, and a value for it.
pub(crate) type Field = (FieldPath, Value);

/// Which model a request is for, and how it wants the reply.
pub(crate) struct Target<'d> {
    /// As the caller wrote it. Empty if it names none.
    pub model: Cow<'d, str>,
    pub is_streamed: bool,
}

/// A history that the provider holds, so that a body has only the new messages.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum StoredHistory<'d> {
    /// All up to the reply with this id.
    AfterReply(Cow<'d, str>),
    /// The conversation with this id, to which each request adds.
    Named(Cow<'d, str>),
}

/// What came of asking a provider to drop the thinking blocks that do not fit their prefix.
pub(crate) enum DropRequest {
    /// The provider drops or ignores them already.
    Needless,
    /// The body asks for it, and the request needs this item in the list of this header.
    Made { header: &'static str, item: &'static str },
    /// The request has no way to ask.
    Impossible,
}

/// The top level of a request.
#[derive(Clone, Copy)]
pub(crate) struct Fields<'d> {
    pub api: Api,
    pub json: Json<'d>,
}

impl<'d> Fields<'d> {
    pub const MODEL: &'static str = MODEL;
    pub const TOOLS: &'static str = "tools";
    pub const CACHE_KEY: &'static str = "prompt_cache_key";

    /// The request that `root` is, or that it wraps.
    pub fn of(api: Api, root: Json<'d>) -> Self {
        Self { api, json: api.dialect().request_in(root) }
    }

    /// The field at `path`, in any spelling that the API takes.
    pub fn at(self, path: &[impl AsRef<str>]) -> Json<'d> {
        path.iter().fold(self.json, |holder, key| self.api.get(holder, key.as_ref()))
    }

    /// `path` as this request spells it, so that no edit gives a key in a second spelling.
    pub fn spelt(self, path: &[impl AsRef<str>]) -> Vec<String> {
        let keys = path.iter().scan(self.json, |holder, key| {
            let key = self.api.dialect().spelling(*holder, key.as_ref()).into_owned();
            *holder = holder.get(&key);
            Some(key)
        });
        keys.collect()
    }

    pub fn target(self) -> Target<'d> {
        self.api.dialect().target(self.json)
    }

    /// The models that a router may call in the place of the request's own.
    pub fn fallback_models(self) -> impl Iterator<Item = Cow<'d, str>> {
        let lists =
            ["models", "fallbacks"].into_iter().flat_map(move |key| self.json.get(key).items());
        lists.filter_map(|entry| entry.get(MODEL).or(entry).text())
    }

    /// A list, or else a string in place of one user message.
    pub fn conversation(self) -> Json<'d> {
        self.json.get(self.api.layout().conversation)
    }

    /// The system text outside the conversation.
    pub fn system(self) -> Option<Content<'d>> {
        let field = self.at(&[self.api.layout().system?]);
        let json = self.api.dialect().system_content(field).if_set()?;
        Some(Content { api: self.api, json })
    }

    /// The key of the system field, as this request spells it.
    pub fn system_key(self) -> Option<Cow<'d, str>> {
        Some(self.api.dialect().spelling(self.json, self.api.layout().system?))
    }

    pub fn tools(self) -> Json<'d> {
        self.json.get(Self::TOOLS)
    }

    /// The list of tools, then the older form that Chat Completions has of it.
    pub fn tool_lists(self) -> [Json<'d>; 2] {
        [self.tools(), self.json.get("functions")]
    }

    pub fn cache_key(self) -> Json<'d> {
        self.json.get(Self::CACHE_KEY)
    }

    /// Whether the provider caches up to the end, and not only up to the last breakpoint.
    pub fn caches_to_end(self, is_claude: bool) -> bool {
        // A router passes Claude's own rule on, in any API.
        if is_claude || self.api.layout().caching == Caching::Explicit {
            return Breakpoint::Anthropic.on(self.json).is_some();
        }
        !self.json.at(&["prompt_cache_options", "mode"]).is("explicit")
    }

    /// The cache lifetime that it asks for. `marked` is its last message that has a breakpoint.
    pub fn cache_lifetime(self, marked: Option<Json<'d>>) -> Option<Duration> {
        let (json, kind) = (self.json, Breakpoint::Anthropic);
        let holders =
            json.get("system").items().chain(marked.into_iter().flat_map(|it| kind.holders_in(it)));
        let mark = holders.chain([json]).filter_map(|holder| kind.on(holder)).last();
        let asked = mark.unwrap_or(json.get("prompt_cache_options")).get("ttl");
        let hours = asked.or(json.get("prompt_cache_retention")).text()?;
        Some(Duration::from_secs(3600 * u64::from(hours.strip_suffix('h')?.parse::<u8>().ok()?)))
    }

    pub fn stored_history(self) -> Option<StoredHistory<'d>> {
        self.api.dialect().stored_history(self.json)
    }

    /// Whether the provider holds the system text and the tools too, and refuses them here.
    pub fn inherits_prompt(self) -> bool {
        self.api.dialect().inherits_prompt(self.json)
    }

    /// Whether the provider shows this request's messages to the model on later turns too.
    pub fn keeps_messages(self) -> bool {
        self.api.dialect().keeps_messages(self.json)
    }

    /// Whether the provider may drop old messages, or put a summary in their place.
    pub fn may_drop_messages(self) -> bool {
        self.api.dialect().may_drop_messages(self.json)
    }

    /// Whether a later request could go on from this one without sending it again.
    pub fn may_store(self) -> bool {
        self.api.dialect().may_store(self.json)
    }

    /// Whether the provider holds the history, or is asked to from this request on.
    pub fn stores_history(self) -> bool {
        self.keeps_messages() || self.may_store() && self.json.get("store").is_true()
    }

    /// Whether the caller left this field to us. A null field is its choice too.
    pub fn is_open(self, path: FieldPath) -> bool {
        let mut holders = (1..path.len()).filter_map(|depth| self.at(&path[..depth]).if_set());
        holders.all(Json::is_object) && !self.at(path).is_present()
    }

    /// The field in which the caller has had its say about thinking.
    pub fn thinking_switch(self) -> Option<FieldPath> {
        THINKING_SWITCHES.into_iter().find(|path| self.at(path).is_present())
    }

    /// Whether the caller has switched thinking on. `None` if it has set no switch.
    pub fn thinking(self) -> Option<bool> {
        THINKING_SWITCHES.into_iter().find_map(|path| {
            let switch = self.at(path);
            match switch.get("type").if_set() {
                Some(kind) => Some(!kind.is_any_of(&["disabled", "between_tools"])),
                None if switch.is_any_of(&["low", "medium", "high"]) => Some(true),
                None if path == THINKING_BUDGET => switch.if_set().map(|it| it.raw() != "0"),
                None => switch.raw().parse().ok(),
            }
        })
    }

    /// Whether the caller's effort is more than `none`. `None` if it has set no effort.
    pub fn reasons(self) -> Option<bool> {
        let own = self.api.hint_field(EFFORT).and_then(|path| self.at(path).if_set());
        let effort = own.or(self.json.at(&["reasoning", "effort"]).if_set())?;
        Some(!effort.is(Effort::None.as_str()))
    }

    /// Whether the caller wants the model to think, by a switch, a router's field or an effort.
    pub fn thinking_mode(self) -> Option<bool> {
        let routed = || self.json.at(&["reasoning", "enabled"]).raw().parse().ok();
        let by_effort = || self.reasons().filter(|_| self.api.layout().effort_is_for_thinking);
        self.thinking().or_else(routed).or_else(by_effort)
    }

    /// Whether the request has the field by which a router chooses the provider's API itself.
    pub fn has_routed_reasoning(self) -> bool {
        self.json.get("reasoning").is_set()
    }

    /// The caller's sampling field that some models refuse while they think.
    pub fn sampling_beside_thinking(self) -> Option<&'static str> {
        first_set(self.json, &["temperature", "top_p", "top_k"])
    }

    /// The field by which the caller forces a tool call, if it does.
    pub fn forced_tool(self) -> Option<&'static str> {
        let choice = self.json.get("tool_choice");
        let kind = choice.get("type").or(choice);
        let is_forced = kind.is_set() && !kind.is_any_of(&["auto", "none", "allowed_tools"]);
        is_forced.then_some("tool_choice")
    }

    pub fn forbids_tools(self) -> bool {
        self.api.dialect().forbids_tools(self.json)
    }
}

keywords! {
    /// The field that switches a model's thinking. A plugin can choose only among these.
    pub(crate) enum ThinkingField {
        Type = "thinking.type",
        Flag = "enable_thinking",
        TemplateFlag = "chat_template_kwargs.enable_thinking",
        TemplateSwitch = "chat_template_kwargs.thinking",
        Budget = "thinking_budget",
        Think = "think",
        None = "none" | "false",
    }
}

impl ThinkingField {
    pub fn path(self) -> Option<FieldPath> {
        match self {
            Self::Type => Some(&["thinking", "type"]),
            Self::Flag => Some(&["enable_thinking"]),
            Self::TemplateFlag => Some(&["chat_template_kwargs", "enable_thinking"]),
            Self::TemplateSwitch => Some(&["chat_template_kwargs", "thinking"]),
            Self::Budget => Some(THINKING_BUDGET),
            Self::Think => Some(&["think"]),
            Self::None => None,
        }
    }

    pub fn value(self, is_on: bool) -> Value {
        match self {
            Self::Type => if is_on { "enabled" } else { "disabled" }.into(),
            // -1 leaves the budget to the model.
            Self::Budget => if is_on { -1 } else { 0 }.into(),
            _ => is_on.into(),
        }
    }
}

/// From where a change of a setting loses the cache.
#[derive(Clone, Copy)]
pub(crate) enum Reach {
    Everything,
    /// The same, but only in a request that has tools.
    Tools,
    System,
    History,
}

/// A field that a provider or a chat template writes into the prompt, or that selects a cache.
pub(crate) struct Setting {
    pub path: FieldPath,
    pub reach: Reach,
    /// As compact JSON: the values that mean the same as none, for every model.
    defaults: &'static [&'static str],
    /// The setting's keys that have no say in the prompt.
    ignored_keys: &'static [&'static str],
}

/// What vLLM, llama.cpp and their like take on any API.
pub(super) const TEMPLATE_ARGUMENTS: Setting =
    Setting::new(&["chat_template_kwargs"], Reach::Everything).by_default(&["{}"]);
pub(super) const CACHE_SALT: Setting = Setting::new(&["cache_salt"], Reach::Everything);
/// What both of OpenAI's APIs take.
pub(super) const SERVICE_TIER: Setting =
    Setting::new(&["service_tier"], Reach::Everything).by_default(&[r#""auto""#, r#""default""#]);
pub(super) const PARALLEL_CALLS: Setting =
    Setting::new(&["parallel_tool_calls"], Reach::Tools).by_default(&["true"]);

impl Setting {
    pub(super) const fn new(path: FieldPath, reach: Reach) -> Self {
        Self { path, reach, defaults: &[], ignored_keys: &[] }
    }

    pub(super) const fn by_default(self, defaults: &'static [&'static str]) -> Self {
        Self { defaults, ..self }
    }

    pub(super) const fn ignoring(self, ignored_keys: &'static [&'static str]) -> Self {
        Self { ignored_keys, ..self }
    }

    pub fn name(&self) -> String {
        self.path.join(".")
    }

    /// The value that a request to `model` gives it, in one spelling. A default is null.
    pub fn value_in(&self, fields: Fields<'_>, model: &ModelId) -> Value {
        let mut value = fields.at(self.path).to_value();
        if let Some(inner) = value.as_object_mut() {
            inner.retain(|key, field| {
                let is_unset =
                    field.is_null() || key == "disable_parallel_tool_use" && field == false;
                !is_unset && !self.ignored_keys.contains(&key.as_str())
            });
        }
        let is_default = value.is_null()
            || self.defaults.contains(&value.to_string().as_str())
            || self.default_for(model) == Some(&value);
        if is_default { Value::Null } else { value }
    }

    fn default_for(&self, model: &ModelId) -> Option<&'static Value> {
        let name = self.name();
        MODEL_DEFAULTS.matching(&[model]).find_map(|defaults| defaults.get(&name))
    }
}

/// The first of `keys` that `body` sets to more than nothing.
pub(super) fn first_in_use(body: Json<'_>, keys: &[&'static str]) -> Option<&'static str> {
    let is_nothing = |value: Json<'_>| {
        !value.is_set()
            || value.raw() == "false"
            || value.raw().parse() == Ok(0.0)
            || value.is_object() && value.fields().next().is_none()
    };
    keys.iter().copied().find(|key| !is_nothing(body.get(key)))
}

/// The first of `keys` that `body` sets.
pub(super) fn first_set(body: Json<'_>, keys: &[&'static str]) -> Option<&'static str> {
    keys.iter().copied().find(|key| body.get(key).is_set())
}
