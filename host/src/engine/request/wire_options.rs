//! The part of a request that shapes the output, and has no say in the prompt's text.

use serde_json::value::RawValue;

use super::{Request, Tool};
use crate::base::diagnostic::{Code, Result};
use crate::base::keyword::keywords;
use crate::base::parse::from_json;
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

#[derive(Clone, Debug, Default)]
pub(crate) struct WireOptions {
    /// As they were given. Set them with [`Request::tools`], since their names decide the prompt.
    pub tools: Vec<Tool>,
    pub format: Option<Format>,
    pub messages: Option<Box<RawValue>>,
    pub params: Option<Box<RawValue>>,
    pub placement: Option<Placement>,
    pub cache_key: Option<String>,
}

impl Request {
    /// The format that the request itself asks for.
    pub fn requested_format(&self) -> Option<Format> {
        self.wire.format
    }

    /// Gives the conversation for a provider format, as a JSON list in that API's own shape.
    ///
    /// # Errors
    ///
    /// If `json` is not JSON. Its shape is checked by [`Host::render_as`](crate::Host::render_as).
    pub fn messages(mut self, json: &str) -> Result<Self> {
        self.wire.messages = Some(from_json::<Box<RawValue>>(json, Code::INVALID_REQUEST)?);
        Ok(self)
    }

    /// Gives more fields of a provider's body, as a JSON object. They win over plugins' hints.
    ///
    /// # Errors
    ///
    /// If `json` is not JSON. Its shape is checked by [`Host::render_as`](crate::Host::render_as).
    pub fn params(mut self, json: &str) -> Result<Self> {
        self.wire.params = Some(from_json::<Box<RawValue>>(json, Code::INVALID_REQUEST)?);
        Ok(self)
    }

    /// Sets where the dynamic half goes in a provider format.
    #[must_use]
    pub fn placement(mut self, placement: Placement) -> Self {
        self.wire.placement = Some(placement);
        self
    }

    /// Sets OpenAI's `prompt_cache_key`. One longer than 64 characters is shortened with a hash.
    #[must_use]
    pub fn cache_key(mut self, key: impl Into<String>) -> Self {
        self.wire.cache_key = Some(key.into());
        self
    }
}
