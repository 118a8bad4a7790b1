//! Problems as data: a severity, a stable code, a message and a hint.

mod code;
mod core_codes;
mod gateway_codes;
mod plugin_codes;
mod provider_codes;
#[cfg(test)]
mod reference;
mod registry_codes;
mod runner_codes;
mod server_codes;
mod vendor_codes;
mod workspace_codes;

use std::fmt;

use schemars::JsonSchema;
use serde::Serialize;

use crate::base::words::words;
pub use code::Code;

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

words! {
    /// How much a [`Diagnostic`] matters. A strict host fails on warnings and errors.
    pub enum Severity {
        /// Something that the operator chose, or may want to know.
        Info = "info",
        /// Text was lost, or the set-up is probably not what was meant.
        Warning = "warning",
        /// A plugin or an input failed.
        Error = "error",
    }
}

impl std::str::FromStr for Severity {
    type Err = Error;

    fn from_str(word: &str) -> Result<Self> {
        Self::from_word(word).map_err(Error::invalid_option)
    }
}

/// One thing that the operator or the plugin's author should know.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Diagnostic {
    /// How much it matters.
    pub severity: Severity,
    /// What kind of thing happened. Codes are stable; messages are not.
    pub code: Code,
    /// What happened, and where.
    pub message: String,
    /// What to do about it.
    pub hint: String,
    /// The plugin concerned, if there is one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plugin: Option<String>,
}

impl Diagnostic {
    fn new(severity: Severity, code: Code, message: String) -> Self {
        Self { severity, code, message, hint: code.default_hint().into(), plugin: None }
    }

    pub(crate) fn info(code: Code, message: impl Into<String>) -> Self {
        Self::new(Severity::Info, code, message.into())
    }

    pub(crate) fn warning(code: Code, message: impl Into<String>) -> Self {
        Self::new(Severity::Warning, code, message.into())
    }

    pub(crate) fn with_hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = hint.into();
        self
    }

    pub(crate) fn about(mut self, plugin: &str) -> Self {
        self.plugin = Some(plugin.into());
        self
    }

    /// Whether this fails a strict run.
    pub(crate) fn is_problem(&self) -> bool {
        self.severity >= Severity::Warning
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}[{}]: {}", self.severity, self.code, self.message)
    }
}

/// Why a host could not be built, or a prompt could not be rendered.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", .diagnostic.message)]
pub struct Error {
    diagnostic: Box<Diagnostic>,
    causes: Vec<Diagnostic>,
}

impl Error {
    pub(crate) fn new(code: Code, message: impl Into<String>) -> Self {
        Self {
            diagnostic: Box::new(Diagnostic::new(Severity::Error, code, message.into())),
            causes: Vec::new(),
        }
    }

    pub(crate) fn with_hint(mut self, hint: impl Into<String>) -> Self {
        self.diagnostic.hint = hint.into();
        self
    }

    pub(crate) fn invalid_option(message: String) -> Self {
        Self::new(Code::INVALID_OPTION, message)
    }

    pub(crate) fn with_causes(mut self, causes: Vec<Diagnostic>) -> Self {
        self.causes = causes;
        self
    }

    /// Puts the file or field that the error is in before its message.
    pub(crate) fn at(mut self, place: impl fmt::Display) -> Self {
        self.diagnostic.message = format!("{place}: {}", self.diagnostic.message);
        self
    }

    /// Makes it a warning wherever it is reported.
    pub(crate) fn softened(mut self) -> Self {
        self.diagnostic.severity = Severity::Warning;
        self
    }

    /// For a failure that costs one file, and not the prompt.
    pub(crate) fn into_warning(self) -> Diagnostic {
        Diagnostic { severity: Severity::Warning, ..*self.diagnostic }
    }

    /// The stable code to branch on.
    pub fn code(&self) -> Code {
        self.diagnostic.code
    }

    /// What to do about it.
    pub fn hint(&self) -> &str {
        &self.diagnostic.hint
    }

    /// The diagnostics behind it, such as those that made a strict render fail.
    pub fn causes(&self) -> &[Diagnostic] {
        &self.causes
    }
}

impl From<Error> for Diagnostic {
    fn from(error: Error) -> Self {
        *error.diagnostic
    }
}
