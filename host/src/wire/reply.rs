//! What a reply amounts to, in any API, streamed or not.

use serde_json::{Value, json};

use super::document::{Document, Json};
use super::sse::Event;
use crate::base::diagnostic::{Code, Error};

/// How one API's replies are read, and how it words an error.
pub(crate) trait Replies: Sync {
    fn read_body(&self, body: Json<'_>, reply: &mut Reply);

    /// `kind` is the event's `type`, or else its name.
    fn read_event(&self, kind: &str, event: Json<'_>, reply: &mut Reply);

    /// Whether its count of input tokens leaves out those read from the cache and written to it.
    fn input_excludes_cache(&self) -> bool {
        false
    }

    /// Whether a stream is whole once it has given its reason to stop.
    fn may_end_unclosed(&self) -> bool {
        false
    }

    fn error_body(&self, failure: &Failure) -> Value;

    /// The last event of a stream that failed after its status was sent.
    fn error_event(&self, failure: &Failure) -> Event;
}

/// One of our errors, on its way to a client.
pub(crate) struct Failure {
    pub status: u16,
    pub code: Code,
    pub message: String,
}

impl Failure {
    pub fn new(status: u16, error: &Error) -> Self {
        let causes: String =
            error.causes().iter().map(|cause| format!("; {}", cause.message)).collect();
        let message = format!("prompt-host: {error}{causes} ({})", error.hint());
        Self { status, code: error.code(), message }
    }
    pub(super) fn in_openai_shape(&self) -> Value {
        let kind = if self.status < 500 { "invalid_request_error" } else { "server_error" };
        json!({ "error": { "message": self.message, "type": kind, "param": null, "code": self.code } })
    }
}

/// How the model's turn ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Ending {
    #[default]
    NotYet,
    /// It chose to stop, or to call a tool.
    Finished,
    /// A token limit, a filter, a refusal or an error.
    Stopped,
}

/// Tokens of one request. `input` includes the other two, whatever the API's own convention.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Usage {
    pub input: u64,
    pub cached: u64,
    pub written: u64,
}

pub(crate) struct Reply {
    api: &'static dyn Replies,
    /// Its start: a little more than `max_chars`.
    pub text: String,
    max_chars: usize,
    pub id: Option<String>,
    /// It holds a tool call, or something else that is neither text nor reasoning.
    pub acts: bool,
    /// There are several, so one's end is not the end of all.
    pub has_choices: bool,
    pub ending: Ending,
    /// The stream's last event has come.
    pub closed: bool,
    /// As the API reports them. A stream may give them in several events.
    input: Option<u64>,
    cached: Option<u64>,
    written: Option<u64>,
}

impl Reply {
    /// Of its text, only enough is kept to tell whether it is longer than `max_chars`.
    pub fn new(api: &'static dyn Replies, max_chars: usize) -> Self {
        let (text, id, ending, input, cached, written) = Default::default();
        let (acts, has_choices, closed) = Default::default();
        Self { api, text, max_chars, id, acts, has_choices, ending, closed, input, cached, written }
    }

    pub fn read_body(&mut self, body: &Document<'_>) {
        self.api.read_body(body.root(), self);
    }

    pub fn read_event(&mut self, event: &Event) {
        let Some(data) = event.data() else {
            return;
        };
        let document = Document::parse(&data).ok();
        let json = document.as_ref().map(Document::root);
        let kind = json.and_then(|json| json.get("type").text()).or_else(|| event.name());
        let kind = kind.unwrap_or_default();
        if data.trim() == "[DONE]" {
            self.closed = true;
        } else if kind == "error" || json.is_some_and(|json| json.get("error").is_set()) {
            (self.ending, self.closed) = (Ending::Stopped, true);
        } else if let Some(json) = json {
            self.api.read_event(&kind, json, self);
        }
    }

    /// Compatible servers borrow each other's words, so all are known on every API.
    pub(super) fn read_stop(&mut self, reason: Json<'_>) {
        self.ending = match reason.text().as_deref() {
            _ if self.ending == Ending::Stopped => return,
            None | Some("") => return,
            Some(
                "stop" | "tool_calls" | "function_call" | "end_turn" | "tool_use" | "completed",
            ) => Ending::Finished,
            Some(_) => Ending::Stopped,
        };
    }

    /// Servers borrow these from each other too: Anthropic, OpenAI, DeepSeek and llama.cpp.
    pub(super) fn read_usage(&mut self, holder: Json<'_>) {
        let (usage, timings) = (holder.get("usage"), holder.get("timings"));
        let details = usage.get("input_tokens_details").or(usage.get("prompt_tokens_details"));
        let first = |counts: &[Json<'_>]| counts.iter().find_map(|count| count.as_u64());
        self.input = first(&[usage.get("input_tokens"), usage.get("prompt_tokens")]).or(self.input);
        self.cached = first(&[
            usage.get("cache_read_input_tokens"),
            details.get("cached_tokens"),
            usage.get("prompt_cache_hit_tokens"),
            timings.get("cache_n"),
        ])
        .or(self.cached);
        self.written =
            first(&[usage.get("cache_creation_input_tokens"), details.get("cache_write_tokens")])
                .or(self.written);
    }

    pub(super) fn add_text(&mut self, text: Json<'_>) {
        if !self.is_long() {
            self.text.extend(text.text().unwrap_or_default().chars().take(self.max_chars + 1));
        }
    }

    pub fn is_long(&self) -> bool {
        self.text.len() > self.max_chars && self.text.chars().nth(self.max_chars).is_some()
    }

    /// `None` unless the upstream says how much was cached: silence is not zero.
    pub fn usage(&self) -> Option<Usage> {
        let (input, cached, written) = (self.input?, self.cached?, self.written.unwrap_or(0));
        let excluded =
            if self.api.input_excludes_cache() { cached.saturating_add(written) } else { 0 };
        Some(Usage { input: input.saturating_add(excluded).max(cached), cached, written })
    }

    /// Whether a stream that ends here is whole.
    pub fn may_end(&self) -> bool {
        self.closed
            || (self.api.may_end_unclosed() && self.ending != Ending::NotYet && !self.has_choices)
    }
}
