//! A prompt in the form that its reader wants.

use crate::answer::{Answer, to_json};
use crate::diagnostic::{Diagnostic, Result};
use crate::host::Host;
use crate::keyword::keywords;
use crate::prompt::Prompt;
use crate::request::Request;

/// `[models]` in host.toml.
#[derive(Clone, Debug, Default, serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ModelOverrides {}

keywords! {
    /// The form of a render's output.
    pub enum Format {
        /// The prompt alone.
        Text = "text",
        /// The prompt, and the account of how it was made.
        Json = "json",
    }
}

/// A render in one [`Format`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Output {
    /// What `host render` prints.
    pub body: String,
    /// The prompt that it was made from.
    pub prompt: Prompt,
    /// The prompt's diagnostics, and any from putting it in this form.
    pub diagnostics: Vec<Diagnostic>,
}

impl Request {
    /// The format that the request itself asks for.
    pub fn requested_format(&self) -> Option<Format> {
        self.format
    }
}

impl Host {
    /// Renders, and puts the prompt in `format`.
    pub fn render_as(&self, request: &Request, format: Format) -> Result<Output> {
        let prompt = self.render(request)?;
        let body = match format {
            Format::Json => to_json(&Answer::new(request, &prompt)?),
            // The caller's own prompt keeps its own ending.
            Format::Text if request.core.is_some() => prompt.text(),
            Format::Text => prompt.text() + "\n",
        };
        let diagnostics = prompt.diagnostics().cloned().collect();
        Ok(Output { body, prompt, diagnostics })
    }
}
