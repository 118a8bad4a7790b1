//! A prompt in the form that its reader wants.

mod body;
mod omissions;

use serde_json::value::RawValue;

use crate::base::diagnostic::{Code, Diagnostic, Result};
use crate::base::keyword::keywords;
use crate::base::parse::from_json;
use crate::engine::answer::{Answer, to_json};
use crate::engine::host::Host;
use crate::engine::prompt::Prompt;
use crate::engine::request::Request;
use crate::wire::api::Api;
use crate::wire::body::Placement;

keywords! {
    /// The form of a render's output.
    pub enum Format {
        /// The prompt alone.
        Text = "text",
        /// The prompt, and the account of how it was made.
        Json = "json",
        /// A request body for Anthropic Messages.
        Anthropic = "anthropic",
        /// A request body for OpenAI Responses.
        OpenAiResponses = "openai-responses",
        /// A request body for Chat Completions.
        OpenAiChat = "openai-chat",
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

    /// Gives the conversation for a provider format, as a JSON list in that API's own shape.
    pub fn messages(mut self, json: &str) -> Result<Self> {
        self.messages = Some(from_json::<Box<RawValue>>(json, Code::INVALID_REQUEST)?);
        Ok(self)
    }

    /// Gives more fields of a provider's body, as a JSON object. They win over plugins' hints.
    pub fn params(mut self, json: &str) -> Result<Self> {
        self.params = Some(from_json::<Box<RawValue>>(json, Code::INVALID_REQUEST)?);
        Ok(self)
    }

    /// Sets where the dynamic half goes in a provider format.
    #[must_use]
    pub fn placement(mut self, placement: Placement) -> Self {
        self.placement = Some(placement);
        self
    }

    /// Sets OpenAI's `prompt_cache_key`. One longer than 64 characters is shortened with a hash.
    #[must_use]
    pub fn cache_key(mut self, key: impl Into<String>) -> Self {
        self.cache_key = Some(key.into());
        self
    }
}

impl Host {
    /// Renders, and puts the prompt in `format`.
    pub fn render_as(&self, request: &Request, format: Format) -> Result<Output> {
        let mut added = omissions::of(request, format);
        let is_read = self.config.grants_message();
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
