//! What a caller asks for.

mod brief;
mod facts;
mod json;
mod tool;
mod turn;
mod wire_options;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::base::diagnostic::{Code, Error, Result};
use crate::base::keyword::keywords;
use crate::base::parse::from_json;
use crate::base::text::{printable, unicode};
use crate::wire::system_text::SystemText;
pub use brief::Brief;
pub use facts::{Facts, Reactions, Reasoning, SandboxAccess, TimeFormat};
pub(crate) use json::check_nesting;
pub use tool::Tool;
use tool::ToolNames;
pub use turn::Phase;
pub(crate) use turn::Turn;
pub use wire_options::Format;
pub(crate) use wire_options::WireOptions;

pub(crate) const DEFAULT_AGENT: &str = "main";

/// Model ids are matched in every run of their parts, so their length needs a bound.
const MAX_NAME_BYTES: usize = 256;

keywords! {
    /// How much prompt a run gets.
    #[derive(Default)]
    pub enum Mode {
        /// A main agent.
        #[default]
        Full = "full",
        /// A sub-agent.
        Minimal = "minimal",
        /// The identity line, and the text of required plugins. No other plugin is called.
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
        /// Plugins' `interaction_style` is left out, and everything else stays. A required plugin's
        /// is left out only if personality is off for the whole host.
        Off = "off" | "false",
    }
}

/// Everything that a prompt depends on, apart from the host's files and plugins.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(from = "json::Request", into = "json::Request")]
pub struct Request {
    pub(crate) stable: StableInputs,
    /// The caller's own prompt. The client's profile decides how much of it is stable.
    pub(crate) core: Option<SystemText>,
    /// It chooses the set of plugins, which is in the memo's key too.
    pub(crate) variant: Option<String>,
    pub(crate) turn: Turn,
    pub(crate) wire: WireOptions,
}

/// The part of a request that decides the stable half. With the stable text of `core`, it is
/// that half's key in the memo.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct StableInputs {
    pub model: String,
    pub provider: String,
    pub mode: Option<Mode>,
    pub agent: Option<String>,
    pub client: Option<String>,
    pub is_side_call: bool,
    pub personality: Option<Personality>,
    pub tool_names: ToolNames,
    pub facts: Facts,
    pub files: BTreeMap<String, String>,
    pub brief: Option<Brief>,
}

impl Request {
    /// The full prompt of the main agent on `model`.
    pub fn new(model: impl Into<String>) -> Self {
        Self::default().model(model)
    }

    /// Reads a request as `--request` and `POST /api/render` take it.
    ///
    /// # Errors
    ///
    /// If `json` is not JSON, or has an unknown key or a value of the wrong type.
    pub fn from_json(json: &str) -> Result<Self> {
        from_json(json, Code::INVALID_REQUEST)
    }

    /// Changes the model.
    #[must_use]
    pub fn model(mut self, model: impl Into<String>) -> Self {
        self.stable.model = model.into();
        self
    }

    /// Names the provider, for plugins that are limited to some.
    #[must_use]
    pub fn provider(mut self, provider: impl Into<String>) -> Self {
        self.stable.provider = provider.into();
        self
    }

    /// Sets how much prompt the run gets.
    #[must_use]
    pub fn mode(mut self, mode: Mode) -> Self {
        self.stable.mode = Some(mode);
        self
    }

    /// Selects an agent of the configuration.
    #[must_use]
    pub fn agent(mut self, agent: impl Into<String>) -> Self {
        self.stable.agent = Some(agent.into());
        self
    }

    /// Renders with the plugins of a variant under `[variants]`, or with `default` for none. A
    /// render fails on a name that is neither.
    #[must_use]
    pub fn variant(mut self, name: impl Into<String>) -> Self {
        self.variant = Some(name.into());
        self
    }

    /// Names the client that the prompt is for, such as `codex`. Its profile decides how the overlay
    /// is merged and which plugins are off. A name with no profile fails the render.
    #[must_use]
    pub fn client(mut self, name: impl Into<String>) -> Self {
        self.stable.client = Some(name.into());
        self
    }

    /// Wins over the configuration's personality.
    #[must_use]
    pub fn personality(mut self, personality: Personality) -> Self {
        self.stable.personality = Some(personality);
        self
    }

    /// Sets the callable tools. Their order does not matter.
    #[must_use]
    pub fn tools(mut self, tools: impl IntoIterator<Item = Tool>) -> Self {
        self.wire.tools = tools.into_iter().collect();
        self.stable.tool_names = ToolNames::of(&self.wire.tools);
        self
    }

    /// Gives facts for the core sections. They win over the configuration's.
    #[must_use]
    pub fn facts(mut self, facts: Facts) -> Self {
        self.stable.facts = facts;
        self
    }

    /// Swaps a workspace file, or adds one, for this request. Blank text leaves the file out.
    #[must_use]
    pub fn file(mut self, name: impl Into<String>, text: impl Into<String>) -> Self {
        self.stable.files.insert(name.into(), text.into());
        self
    }

    /// Merges into the caller's own prompt, in place of the core prompt.
    #[must_use]
    pub fn core(self, text: impl Into<String>) -> Self {
        self.system_text(text.into().into())
    }

    /// Gives a sub-agent its task. The mode is then [`Mode::Minimal`] unless another is set.
    #[must_use]
    pub fn brief(mut self, brief: Brief) -> Self {
        self.stable.brief = Some(brief);
        self
    }

    /// As [`Self::core`], for text that an API carries in blocks.
    pub(crate) fn system_text(mut self, text: SystemText) -> Self {
        self.core = Some(text);
        self
    }
}

impl StableInputs {
    pub fn effective_mode(&self) -> Mode {
        self.mode.unwrap_or(if self.brief.is_some() { Mode::Minimal } else { Mode::Full })
    }

    pub fn agent_name(&self) -> &str {
        self.agent.as_deref().map_or(DEFAULT_AGENT, str::trim)
    }

    /// As plugins are told it.
    pub fn provider_name(&self) -> String {
        self.provider.trim().to_lowercase()
    }

    pub fn check(&self) -> Result<()> {
        if self.model.trim().is_empty() {
            let error = Error::new(Code::INVALID_REQUEST, "`model` is empty");
            return Err(error.with_hint("give a model id, such as gpt-5.4"));
        }
        check_name("model", self.model.trim())?;
        check_name("provider", self.provider.trim())?;
        check_name("agent", self.agent_name())?;
        self.files.keys().try_for_each(|name| check_name("files", name))?;
        self.brief.iter().try_for_each(Brief::check)?;
        self.facts.check()?;
        tool::check_sorted_names(&Vec::from_iter(self.tool_names.iter()))
    }
}

/// Names go into one line of the prompt, where a line break would let them start a section.
pub(crate) fn check_name(field: &str, value: &str) -> Result<()> {
    let problem = if value.len() > MAX_NAME_BYTES {
        format!("is longer than {MAX_NAME_BYTES} bytes")
    } else if value.contains('\n') || unicode::first_hidden(value).is_some() {
        "contains a line break or a hidden character".into()
    } else {
        return Ok(());
    };
    let message = format!("`{field}`: \"{}\" {problem}", printable(value, 60));
    Err(Error::new(Code::INVALID_REQUEST, message))
}
