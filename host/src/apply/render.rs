//! A prompt in the form that its reader wants.

use std::borrow::Cow;

use super::compose::compose;
use crate::base::diagnostic::{Code, Diagnostic, Result};
use crate::engine::answer::{Answer, to_json};
use crate::engine::host::Host;
use crate::engine::prompt::Prompt;
use crate::engine::request::{Format, Request, Tool};
use crate::wire::api::{Api, Fields, Message};
use crate::wire::body::latest_user_text;
use crate::wire::document::Document;
use crate::wire::rule::Thinking;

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
        let mut added = omissions(request, format);
        let mut turn = request.turn.clone();
        if self.may_read_message() && request.turn.message.is_none() {
            turn.message = latest_message(request, format);
        }
        if let Some(api) = api_of(format) {
            (turn.api, turn.thinking) = (Some(api), thinking_of(request, api).or(turn.thinking));
        }
        let prompt = self.render_turn(request, &turn)?;
        let body = match (api_of(format), format) {
            (Some(api), _) => compose(self, request, &prompt, api, &mut added)?,
            (None, Format::Json) => to_json(&Answer::new(request, &prompt)?),
            // The caller's own prompt keeps its own ending.
            (None, _) if request.core.is_some() => prompt.text(),
            (None, _) => prompt.text() + "\n",
        };
        self.enforce_strict(added.iter())?;
        let diagnostics = prompt.diagnostics().cloned().chain(added).collect();
        Ok(Output { body, prompt, diagnostics })
    }
}

fn api_of(format: Format) -> Option<Api> {
    match format {
        Format::Anthropic => Some(Api::Anthropic),
        Format::OpenAiResponses => Some(Api::OpenAiResponses),
        Format::OpenAiChat => Some(Api::OpenAiChat),
        Format::Text | Format::Json => None,
    }
}

/// What the user last wrote in the request's `messages`. `None` too if those are invalid, which
/// composing reports.
fn latest_message(request: &Request, format: Format) -> Option<String> {
    let document = Document::parse(request.wire.messages.as_ref()?.get()).ok()?;
    let (root, api) = (document.root(), api_of(format).unwrap_or(Api::OpenAiChat));
    let entries = root.items().chain(root.is_text().then_some(root));
    let messages = Vec::from_iter(entries.map(|json| Message { api, json }));
    latest_user_text(messages.into_iter()).map(Cow::into_owned)
}

/// The mode that the request's `params` choose.
fn thinking_of(request: &Request, api: Api) -> Option<Thinking> {
    let params = Document::parse(request.wire.params.as_ref()?.get()).ok()?;
    Fields { api, json: params.root() }.thinking_mode().map(|on| Some(on).into())
}

/// What the request gives that `format` leaves out.
fn omissions(request: &Request, format: Format) -> Vec<Diagnostic> {
    let is_body = api_of(format).is_some();
    let is_openai = is_body && format != Format::Anthropic;
    let fields = [
        ("messages", request.wire.messages.is_some() && !is_body),
        ("params", request.wire.params.is_some() && !is_body),
        ("placement", request.wire.placement.is_some() && !is_body),
        ("cache-key", request.wire.cache_key.is_some() && !is_openai),
    ];
    let unused = fields.into_iter().filter(|(_, is_unused)| *is_unused).map(|(field, _)| {
        let message = format!("`{field}` has no place in the `{format}` format");
        Diagnostic::info(Code::FIELD_NOT_SENT, message)
    });
    let mut found: Vec<Diagnostic> = unused.collect();
    if is_body {
        found.extend(unsent_message(request, format));
        found.extend(request.wire.tools.iter().filter_map(Tool::dropped_keys_warning));
    }
    found
}

fn unsent_message(request: &Request, format: Format) -> Option<Diagnostic> {
    let given = request.turn.message.as_ref().filter(|_| request.wire.messages.is_some())?;
    let is_sent =
        latest_message(request, format).is_some_and(|latest| latest.trim() == given.trim());
    let message = "`turn.message` is not the last user message of `messages`, and the body has only `messages`";
    (!is_sent).then(|| Diagnostic::warning(Code::MESSAGE_NOT_SENT, message))
}
