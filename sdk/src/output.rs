//! What a plugin gives back.

/// A section of the core prompt that a plugin may replace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Section {
    /// Tone and manner. Dropped when the operator turns personality off.
    InteractionStyle,
    /// What to say around tool calls.
    ToolCallStyle,
    /// When to act, and when the work is done.
    ExecutionBias,
}

impl Section {
    pub(crate) fn id(self) -> &'static str {
        match self {
            Self::InteractionStyle => "interaction_style",
            Self::ToolCallStyle => "tool_call_style",
            Self::ExecutionBias => "execution_bias",
        }
    }
}

/// A plugin's share of the prompt. Blank text counts as absent.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Contribution {
    /// Goes above the cache boundary, after the identity text.
    pub stable_prefix: Option<String>,
    /// Goes below the cache boundary, at the end of the prompt.
    pub dynamic_suffix: Option<String>,
    /// Replacements for sections of the core prompt.
    pub sections: Vec<(Section, String)>,
    /// Defaults for the model request, such as `verbosity` = `low`.
    pub hints: Vec<(String, String)>,
}

impl Contribution {
    /// A contribution of nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the text above the cache boundary.
    #[must_use]
    pub fn stable_prefix(mut self, text: impl Into<String>) -> Self {
        self.stable_prefix = Some(text.into());
        self
    }

    /// Sets the text below the cache boundary.
    #[must_use]
    pub fn dynamic_suffix(mut self, text: impl Into<String>) -> Self {
        self.dynamic_suffix = Some(text.into());
        self
    }

    /// Replaces a section. It keeps its heading unless `text` starts with its own.
    #[must_use]
    pub fn section(mut self, section: Section, text: impl Into<String>) -> Self {
        self.sections.push((section, text.into()));
        self
    }

    /// Suggests a default for the model request.
    #[must_use]
    pub fn hint(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.hints.push((key.into(), value.into()));
        self
    }
}

/// What a plugin adds for one turn.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct TurnContribution {
    /// Goes below the cache boundary, at the end of the prompt.
    pub dynamic_suffix: Option<String>,
    /// These beat the same plugin's stable hints.
    pub hints: Vec<(String, String)>,
}

impl TurnContribution {
    /// A contribution of nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets this turn's text.
    #[must_use]
    pub fn dynamic_suffix(mut self, text: impl Into<String>) -> Self {
        self.dynamic_suffix = Some(text.into());
        self
    }

    /// Suggests a default for this turn's model request.
    #[must_use]
    pub fn hint(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.hints.push((key.into(), value.into()));
        self
    }
}
