//! A prompt in the form that its reader wants.

mod body;
mod omissions;
mod tools;

use crate::base::diagnostic::{Diagnostic, Result};
use crate::engine::answer::{Answer, to_json};
use crate::engine::host::Host;
use crate::engine::prompt::Prompt;
use crate::engine::request::{Format, Request};
use crate::wire::api::Api;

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

impl Host {
    /// Renders, and puts the prompt in `format`.
    ///
    /// # Errors
    ///
    /// As [`Self::render`]. Also if the request's `messages` or `params` do not fit a provider format.
    pub fn render_as(&self, request: &Request, format: Format) -> Result<Output> {
        let mut added = omissions::of(request, format);
        let is_read = self.may_read_message();
        let is_wanted = is_read && request.turn.message.is_none();
        let latest = is_wanted.then(|| body::latest_message(request)).flatten();
        let completed = latest.map(|text| request.clone().message(text));
        let prompt = self.render(completed.as_ref().unwrap_or(request))?;
        let mut compose = |api| self.compose(request, &prompt, api, &mut added);
        let body = match format {
            Format::Anthropic => compose(Api::Anthropic)?,
            Format::OpenAiResponses => compose(Api::Responses)?,
            Format::OpenAiChat => compose(Api::Chat)?,
            Format::Json => to_json(&Answer::new(request, &prompt)?),
            // The caller's own prompt keeps its own ending.
            Format::Text if request.core.is_some() => prompt.text(),
            Format::Text => prompt.text() + "\n",
        };
        self.enforce_strict(added.iter())?;
        let diagnostics = prompt.diagnostics().cloned().chain(added).collect();
        Ok(Output { body, prompt, diagnostics })
    }
}
