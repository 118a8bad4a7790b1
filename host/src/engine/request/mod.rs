//! What a caller asks for.

mod brief;
mod facts;
mod tool;
mod turn;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::base::diagnostic::{Code, Error, Result};
use crate::base::keyword::keywords;
use crate::base::parse::from_json;
use crate::base::text::{printable, unicode};
use crate::engine::format::Format;
use crate::wire::body::Placement;
use crate::wire::system_text::SystemText;
pub use brief::Brief;
pub use facts::{Facts, Reactions, Reasoning, SandboxAccess, TimeFormat};
pub use tool::Tool;
pub use turn::Phase;
pub(crate) use turn::Turn;

pub(crate) const DEFAULT_AGENT: &str = "main";

/// Model ids are matched in every run of their parts, so their length needs a bound.
const LONGEST_NAME: usize = 256;

keywords! {
    /// How much prompt a run gets.
    #[derive(Default)]
    pub enum Mode {
        /// A main agent.
        #[default]
        Full = "full",
        /// A sub-agent.
        Minimal = "minimal",
        /// The identity line alone. Plugins are not called.
        None = "none",
    }
}

keywords! {
    /// Whether a plugin may set the interaction style.
    #[derive(Default)]
    pub enum Personality {
        /// It may.
        #[default]
        On = "on" | "friendly" | "true",
        /// No plugin's `interaction_style` lands. Everything else stays.
        Off = "off" | "false",
    }
}

/// Everything that a prompt depends on, apart from the host's files and plugins.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Request {
    /// The model id, as the provider takes it.
    pub(crate) model: String,
    /// Such as `openai` or `openrouter`.
    #[serde(default)]
    pub(crate) provider: String,
    /// Default: `full`, or `minimal` with a `brief`.
    pub(crate) mode: Option<Mode>,
    /// Selects `[agents.NAME]`. Default: `main`.
    pub(crate) agent: Option<String>,
    pub(crate) personality: Option<Personality>,
    /// The callable tools, in any order.
    #[serde(default)]
    pub(crate) tools: Vec<Tool>,
    #[serde(default)]
    pub(crate) turn: Turn,
    /// These win over `[facts]` in host.toml.
    #[serde(default)]
    pub(crate) facts: Facts,
    /// Workspace files to swap or add for this request, as name and text.
    #[serde(default)]
    pub(crate) files: BTreeMap<String, String>,
    /// The caller's own prompt, to merge into in place of ours.
    #[schemars(with = "Option<String>")]
    pub(crate) core: Option<SystemText>,
    /// A sub-agent's task.
    pub(crate) brief: Option<Brief>,
    /// The form of the answer.
    pub(crate) format: Option<Format>,
    /// For a provider format: the conversation, in that API's own shape.
    #[serde(alias = "input")]
    pub(crate) messages: Option<Box<RawValue>>,
    /// For a provider format: more fields of the body, such as `max_tokens`. They win over hints.
    pub(crate) params: Option<Box<RawValue>>,
    /// For a provider format: where the dynamic half goes. Default: `system`.
    pub(crate) placement: Option<Placement>,
    /// For the OpenAI formats: the `prompt_cache_key`, of any length.
    pub(crate) cache_key: Option<String>,
}

impl Request {
    /// The full prompt of the main agent on `model`.
    pub fn new(model: impl Into<String>) -> Self {
        Self::default().model(model)
    }

    /// Reads a request as `--request` and `POST /api/render` take it.
    pub fn from_json(json: &str) -> Result<Self> {
        from_json(json, Code::INVALID_REQUEST)
    }

    /// Changes the model.
    #[must_use]
    pub fn model(mut self, model: impl Into<String>) -> Self {
        self.model = model.into();
        self
    }

    /// Names the provider, for plugins that are limited to some.
    #[must_use]
    pub fn provider(mut self, provider: impl Into<String>) -> Self {
        self.provider = provider.into();
        self
    }

    /// Sets how much prompt the run gets.
    #[must_use]
    pub fn mode(mut self, mode: Mode) -> Self {
        self.mode = Some(mode);
        self
    }

    /// Selects an agent of the configuration.
    #[must_use]
    pub fn agent(mut self, agent: impl Into<String>) -> Self {
        self.agent = Some(agent.into());
        self
    }

    /// Wins over the configuration's personality.
    #[must_use]
    pub fn personality(mut self, personality: Personality) -> Self {
        self.personality = Some(personality);
        self
    }

    /// Sets the callable tools. Their order does not matter.
    #[must_use]
    pub fn tools(mut self, tools: impl IntoIterator<Item = Tool>) -> Self {
        self.tools = tools.into_iter().collect();
        self
    }

    /// Gives facts for the core sections. They win over the configuration's.
    #[must_use]
    pub fn facts(mut self, facts: Facts) -> Self {
        self.facts = facts;
        self
    }

    /// Swaps a workspace file, or adds one, for this request. Blank text leaves the file out.
    #[must_use]
    pub fn file(mut self, name: impl Into<String>, text: impl Into<String>) -> Self {
        self.files.insert(name.into(), text.into());
        self
    }

    /// Merges into the caller's own prompt, in place of the core prompt.
    #[must_use]
    pub fn core(mut self, text: impl Into<String>) -> Self {
        self.core = Some(text.into().into());
        self
    }

    /// Gives a sub-agent its task. The mode is then [`Mode::Minimal`] unless another is set.
    #[must_use]
    pub fn brief(mut self, brief: Brief) -> Self {
        self.brief = Some(brief);
        self
    }

    pub(crate) fn effective_mode(&self) -> Mode {
        self.mode.unwrap_or(if self.brief.is_some() { Mode::Minimal } else { Mode::Full })
    }

    pub(crate) fn agent_name(&self) -> &str {
        self.agent.as_deref().map_or(DEFAULT_AGENT, str::trim)
    }

    /// Everything but the turn that the prompt's text depends on.
    pub(crate) fn session_key(&self) -> impl std::hash::Hash {
        let run = (&self.model, &self.provider, self.mode, &self.agent, self.personality);
        (run, tool::Names(&self.tools), &self.facts, &self.files, &self.core, &self.brief)
    }

    /// Checks all that [`Self::session_key`] covers.
    pub(crate) fn check_session(&self) -> Result<()> {
        if self.model.trim().is_empty() {
            let error = Error::new(Code::INVALID_REQUEST, "`model` is empty");
            return Err(error.with_hint("give a model id, such as gpt-5.4"));
        }
        check_name("model", self.model.trim())?;
        check_name("provider", self.provider.trim())?;
        check_name("agent", self.agent_name())?;
        self.files.keys().try_for_each(|name| check_name("files", name))?;
        self.brief.iter().try_for_each(Brief::check)?;
        self.facts.check()
    }
}

/// Names go into one line of the prompt, where a line break would let them start a section.
pub(crate) fn check_name(field: &str, value: &str) -> Result<()> {
    let problem = if value.len() > LONGEST_NAME {
        format!("is longer than {LONGEST_NAME} bytes")
    } else if value.contains('\n') || unicode::first_hidden(value).is_some() {
        "holds a line break or a hidden character".into()
    } else {
        return Ok(());
    };
    let message = format!("`{field}`: \"{}\" {problem}", printable(value, 60));
    Err(Error::new(Code::INVALID_REQUEST, message))
}
