//! What a reply amounts to, in any API, streamed or not.

use bytes::Bytes;
use serde_json::{Value, json};

use super::{Api, Role};
use crate::base::diagnostic::{Code, Error};
use crate::base::words::words;
use crate::wire::document::{Document, Fragment, Json};
use crate::wire::stream::{Event, Framing};

/// The most tool call ids that are kept of one reply. A longer id is left out too.
pub(super) const MAX_CALL_IDS: usize = 64;
pub(super) const MAX_ID_BYTES: usize = 256;
/// More reasoning than any model writes for one reply.
const MAX_REASONING_BYTES: usize = 2 << 20;

/// Many times the longest context of any model.
const MAX_TOKENS: u64 = 50_000_000;

/// How one API's replies are read, and how it words an error.
pub(crate) trait Replies: Sync {
    fn read_body(&self, body: Json<'_>, reply: &mut Reply);

    /// `kind` is the event's `type`, or else its name.
    fn read_event(&self, _kind: &str, event: Json<'_>, reply: &mut Reply) {
        self.read_body(event, reply);
    }

    /// What a client would add to its history for a reply of `text`, whose reading kept `reasoning`.
    /// By default, that is one object of fields that stand beside the text.
    fn history_of<'a>(&self, api: Api, text: &'a str, reasoning: &'a [Value]) -> Vec<Fragment<'a>> {
        let mut message = api.message(Role::Assistant, text);
        for (key, value) in reasoning.iter().filter_map(Value::as_object).flatten() {
            message = message.with(key, value.clone());
        }
        vec![message]
    }

    /// Bytes that its clients skip between two events. Ollama's fail on an empty line.
    fn filler(&self, framing: Framing) -> Bytes {
        Bytes::from_static(if framing == Framing::Events { b": waiting\n\n" } else { b" " })
    }

    /// By default, in OpenAI's shape.
    fn error_body(&self, ErrorReply { status, code, message }: &ErrorReply) -> Value {
        let kind = if *status < 500 { "invalid_request_error" } else { "server_error" };
        json!({ "error": { "message": message, "type": kind, "param": null, "code": code } })
    }

    /// The last event of a stream that failed after its status was sent. The number is its place in
    /// the stream, for an API that numbers its events.
    fn error_event(&self, failure: &ErrorReply, _number: u64) -> Event {
        Event::new(None, &self.error_body(failure).to_string())
    }
}

/// One of our errors, on its way to a client.
pub(crate) struct ErrorReply {
    pub status: u16,
    pub code: Code,
    pub message: String,
}

impl ErrorReply {
    pub fn new(status: u16, error: &Error) -> Self {
        let causes: String =
            error.causes().iter().map(|cause| format!("; {}", cause.message)).collect();
        let message = format!("prompt-host: {error}{causes} ({})", error.hint());
        Self { status, code: error.code(), message }
    }

    /// The answer to a call to a model. Clients retry a 500, so a plugin's failure has that status
    /// only if it may pass.
    pub fn refusing(error: &Error) -> Self {
        let passing = [Code::PLUGIN_COMPILING, Code::TIME_LIMIT, Code::HOST_FAULT];
        let may_pass = error.causes().iter().any(|cause| passing.contains(&cause.code));
        let status = http_status(error.code());
        Self::new(if status == 500 && !may_pass { 400 } else { status }, error)
    }

    /// The header that tells OpenAI's and Anthropic's clients not to retry, if it would not help.
    pub fn retry_header(&self) -> Option<(&'static str, &'static str)> {
        (self.status < 500 && self.code != Code::REQUEST_TIMEOUT)
            .then_some(("x-should-retry", "false"))
    }
}

pub(crate) fn http_status(code: Code) -> u16 {
    let statuses = [
        (Code::TOKEN_REQUIRED, 401),
        (Code::HOST_NOT_ALLOWED, 403),
        (Code::ORIGIN_NOT_ALLOWED, 403),
        (Code::UNKNOWN_ROUTE, 404),
        (Code::NOT_CAPTURED, 404),
        (Code::UNKNOWN_CONVERSATION, 404),
        (Code::METHOD_NOT_ALLOWED, 405),
        (Code::REQUEST_TIMEOUT, 408),
        (Code::REQUEST_TOO_LARGE, 413),
        (Code::UNDECODABLE_BODY, 415),
        (Code::WEBSOCKET_UNSUPPORTED, 426),
        (Code::REQUIRED_PLUGIN_FAILED, 500),
        (Code::STRICT_FAILURE, 500),
        (Code::UPSTREAM_UNREACHABLE, 502),
        (Code::UPSTREAM_CUT_OFF, 502),
        (Code::UPSTREAM_TIMEOUT, 504),
        (Code::HOST_FAULT, 503),
        (Code::SHUTTING_DOWN, 503),
        (Code::OVERLOADED, 503),
    ];
    let listed = statuses.into_iter().find(|(listed, _)| *listed == code);
    listed.map_or(400, |(_, status)| status)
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

/// Tokens of one request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) struct Usage {
    /// It includes `cached` and `written`, whatever the API's own convention.
    pub input: u64,
    /// `None` if the reply does not say. Some servers never do, and vLLM does not for a full miss.
    pub cached: Option<u64>,
    pub written: u64,
    /// The part of `written` that is kept for an hour, at a higher price.
    #[serde(skip)]
    pub written_for_hour: u64,
    pub output: u64,
}

impl Usage {
    pub fn uncached(self) -> u64 {
        self.input.saturating_sub(self.cached.unwrap_or(0))
    }

    /// The same, had so many more of its tokens been read from the cache.
    pub fn reading(self, tokens: u64) -> Self {
        let tokens = tokens.min(self.uncached());
        Self {
            cached: Some(self.cached.unwrap_or(0) + tokens),
            written: self.written.saturating_sub(tokens),
            written_for_hour: self.written_for_hour.saturating_sub(tokens),
            ..self
        }
    }
}

words! {
    /// Why a reply's figures are not known.
    pub(crate) enum Unreported {
        NotAsked = "usage-not-asked",
        NoUsage = "no-usage",
        Invalid = "invalid-usage",
        NoCachedCount = "no-cached-count",
        Unfinished = "unfinished",
    }
}

impl Unreported {
    pub fn why(self) -> &'static str {
        match self {
            Self::NotAsked => {
                "the stream had no usage; a client gets it with `stream_options.include_usage`"
            }
            Self::NoUsage => "the reply had no usage",
            Self::Invalid => "the usage was negative, absurd or at odds with itself",
            Self::NoCachedCount => {
                "the usage does not say what was cached, so all input is priced in full"
            }
            Self::Unfinished => "the reply was cut off or left before its usage came",
        }
    }
}

/// Token counts as the API reports them. A stream may give them in several events.
#[derive(Default)]
struct Counts {
    input: Option<u64>,
    /// The input that was not cached, where llama.cpp gives no `usage`.
    evaluated: Option<u64>,
    cached: Option<u64>,
    written: Option<u64>,
    written_for_hour: Option<u64>,
    output: Option<u64>,
    /// Some servers count their reasoning here, and not in `output`.
    total: Option<u64>,
}

/// What is no count of tokens reads as one that is too large.
fn count(json: Json<'_>) -> Option<u64> {
    let number = json.if_set()?.raw().parse::<f64>().ok();
    Some(number.filter(|it| *it >= 0.0 && it.fract() == 0.0).map_or(u64::MAX, |it| it as u64))
}

pub(crate) struct Reply {
    api: Api,
    /// The start of its text: a little more than `max_chars`.
    pub text: String,
    max_chars: usize,
    /// Its reasoning, in its API's own shape. `None` if that is not kept.
    pub reasoning: Option<Vec<Value>>,
    reasoning_bytes: usize,
    /// Its own id first, if it has one, and then those of its tool calls. A client sends them back.
    pub ids: Vec<String>,
    /// The upstream gave an error, under a status of success.
    pub is_error: bool,
    has_own_id: bool,
    /// It holds a tool call, or something else that is neither text nor reasoning.
    pub acts: bool,
    /// A bit for each choice that has begun, and one for each that has ended.
    choices: (u64, u64),
    pub ending: Ending,
    /// The stream's last event has come.
    pub closed: bool,
    /// An event with data has come.
    pub has_events: bool,
    /// The `sequence_number` that the next event would have.
    pub next_number: u64,
    counts: Counts,
}

impl Reply {
    /// Of its text, only enough is kept to tell whether it is longer than `max_chars`.
    pub fn new(api: Api, max_chars: usize) -> Self {
        Self {
            api,
            text: String::new(),
            max_chars,
            reasoning: None,
            reasoning_bytes: 0,
            ids: Vec::new(),
            is_error: false,
            has_own_id: false,
            acts: false,
            choices: (0, 0),
            ending: Ending::NotYet,
            closed: false,
            has_events: false,
            next_number: 0,
            counts: Counts::default(),
        }
    }

    pub fn keeping_reasoning(self, keeps: bool) -> Self {
        Self { reasoning: keeps.then(Vec::new), ..self }
    }

    pub fn read_body(&mut self, body: &Document<'_>) {
        self.is_error = body.root().get("error").is_set();
        self.api.dialect().read_body(body.root(), self);
    }

    pub fn read_event(&mut self, event: &Event) {
        let Some(data) = event.data() else {
            return;
        };
        self.has_events = true;
        let document = Document::parse(&data).ok();
        let json = document.as_ref().map(Document::root);
        let kind = json.and_then(|json| json.get("type").text()).or_else(|| event.name());
        let kind = kind.unwrap_or_default();
        if data.trim() == "[DONE]" {
            self.closed = true;
        } else if kind == "error" || json.is_some_and(|json| json.get("error").is_set()) {
            (self.ending, self.closed, self.is_error) = (Ending::Stopped, true, true);
        } else if let Some(json) = json {
            self.api.dialect().read_event(&kind, json, self);
        }
    }

    /// Compatible servers borrow each other's words, so all are known on every API.
    pub(super) fn read_stop(&mut self, reason: Json<'_>) {
        self.is_error |= reason.is_any_of(&["failed", "error"]);
        self.ending = match reason.text().as_deref() {
            _ if self.ending == Ending::Stopped => return,
            None | Some("") => return,
            Some(
                "stop" | "tool_calls" | "function_call" | "end_turn" | "tool_use" | "completed",
            ) => Ending::Finished,
            Some(_) => Ending::Stopped,
        };
    }

    /// Servers borrow these from each other too: Anthropic, OpenAI, DeepSeek, Moonshot, Mistral
    /// and llama.cpp.
    pub(super) fn read_usage(&mut self, holder: Json<'_>) {
        let (usage, timings) = (holder.get("usage"), holder.get("timings"));
        let details = usage.get("input_tokens_details").or(usage.get("prompt_tokens_details"));
        let read = |known: &mut Option<u64>, places: &[Json<'_>]| {
            // A server that has a count under one name may have 0 under another.
            let mut given = places.iter().copied().filter_map(count).peekable();
            let first = given.peek().copied();
            *known = given.find(|it| *it > 0).or(first).or(*known);
        };
        let Counts { input, evaluated, cached, written, written_for_hour, output, total } =
            &mut self.counts;
        read(total, &[usage.get("total_tokens")]);
        read(input, &[usage.get("input_tokens"), usage.get("prompt_tokens")]);
        read(evaluated, &[timings.get("prompt_n")]);
        read(
            cached,
            &[
                usage.get("cache_read_input_tokens"),
                details.get("cached_tokens"),
                usage.get("prompt_cache_hit_tokens"),
                usage.get("cached_tokens"),
                usage.get("num_cached_tokens"),
                timings.get("cache_n"),
            ],
        );
        read(
            written,
            &[usage.get("cache_creation_input_tokens"), details.get("cache_write_tokens")],
        );
        read(written_for_hour, &[usage.at(&["cache_creation", "ephemeral_1h_input_tokens"])]);
        read(
            output,
            &[
                usage.get("output_tokens"),
                usage.get("completion_tokens"),
                timings.get("predicted_n"),
            ],
        );
    }

    /// For an API with counts of its own. `silence` is what no cached count stands for.
    pub(super) fn set_counts(
        &mut self,
        [input, cached]: [Json<'_>; 2],
        outputs: &[Json<'_>],
        silence: Option<u64>,
    ) {
        if let Some(input) = count(input) {
            let output = outputs.iter().copied().filter_map(count).reduce(u64::saturating_add);
            let cached = count(cached).or(silence);
            self.counts = Counts { input: Some(input), cached, output, ..Counts::default() };
        }
    }

    /// A stream with no last event is whole only once each of its choices has ended.
    pub(super) fn read_choice(&mut self, index: u64, has_ended: bool) {
        // With several choices there is no one reply to judge.
        self.acts |= index > 0;
        let bit = 1 << index.min(63);
        self.choices.0 |= bit;
        self.choices.1 |= if has_ended { bit } else { 0 };
    }

    /// Only the first counts, since some servers give each event an id of its own.
    pub(super) fn read_own_id(&mut self, id: Json<'_>) {
        if !self.has_own_id
            && let Some(id) = self.unseen(id)
        {
            self.ids.insert(0, id);
            self.has_own_id = true;
        }
    }

    pub(super) fn read_item_id(&mut self, id: Json<'_>) {
        if self.ids.len() - usize::from(self.has_own_id) < MAX_CALL_IDS {
            self.ids.extend(self.unseen(id));
        }
    }

    fn unseen(&self, id: Json<'_>) -> Option<String> {
        let id = id.text().filter(|id| (1..=MAX_ID_BYTES).contains(&id.len()))?;
        self.ids.iter().all(|seen| *seen != id).then(|| id.into())
    }

    pub(super) fn add_text(&mut self, text: Json<'_>) {
        if !self.is_long() {
            self.text.extend(text.text().unwrap_or_default().chars().take(self.max_chars + 1));
        }
    }

    /// Keeps a block, an item or a signature.
    pub(super) fn add_reasoning(&mut self, whole: Json<'_>) {
        if let Some(kept) = self.room_for_reasoning(whole) {
            kept.push(whole.to_value());
        }
    }

    /// Adds the text under each of `keys` in `delta` to the same key of the last object.
    pub(super) fn extend_reasoning(&mut self, delta: Json<'_>, keys: &[&str]) {
        for key in keys {
            let more = if self.reasoning.is_some() { delta.get(key) } else { return };
            let (Some(text), Some(kept)) = (more.text(), self.room_for_reasoning(more)) else {
                continue;
            };
            kept.extend(kept.is_empty().then(|| json!({})));
            let last = kept.last_mut().and_then(Value::as_object_mut);
            match last.map(|last| last.entry(*key).or_insert(Value::Null)) {
                Some(Value::String(so_far)) => *so_far += &text,
                Some(unset) => *unset = text.into(),
                None => {}
            }
        }
    }

    /// Past the limit all of it is dropped, since a signature covers the whole.
    fn room_for_reasoning(&mut self, more: Json<'_>) -> Option<&mut Vec<Value>> {
        self.reasoning_bytes += more.raw().len();
        self.reasoning.take_if(|_| self.reasoning_bytes > MAX_REASONING_BYTES);
        self.reasoning.as_mut()
    }

    /// The entries that stand for it in the next request. Some providers refuse them without their reasoning.
    pub fn as_history(&self) -> Vec<Fragment<'_>> {
        let reasoning = self.reasoning.as_deref().unwrap_or_default();
        self.api.dialect().history_of(self.api, self.text.trim(), reasoning)
    }

    pub fn is_long(&self) -> bool {
        self.text.len() > self.max_chars && self.text.chars().nth(self.max_chars).is_some()
    }

    /// Counts that cannot all be true are none.
    pub fn usage(&self) -> Result<Usage, Unreported> {
        let Counts { input, evaluated, cached, written, written_for_hour, output, total } =
            self.counts;
        let [read, written, written_for_hour, output] =
            [cached, written, written_for_hour, output].map(|it| it.unwrap_or(0));
        let in_cache = read.saturating_add(written);
        let input = match (input, evaluated.filter(|_| cached.is_some())) {
            (Some(input), _) if self.api.layout().input_excludes_cache => {
                input.saturating_add(in_cache)
            }
            (Some(input), _) => input,
            (None, Some(evaluated)) => evaluated.saturating_add(read),
            _ if self.has_events && self.api.layout().streams_usage_on_request => {
                return Err(Unreported::NotAsked);
            }
            _ => return Err(Unreported::NoUsage),
        };
        let output = output.max(total.unwrap_or(0).saturating_sub(input));
        let is_possible = (in_cache.max(1)..=MAX_TOKENS).contains(&input)
            && written_for_hour <= written
            && output <= MAX_TOKENS;
        let usage = Usage { input, cached, written, written_for_hour, output };
        is_possible.then_some(usage).ok_or(Unreported::Invalid)
    }

    /// Whether a stream that ends here is whole.
    pub fn may_end(&self) -> bool {
        self.closed
            || (self.api.layout().may_end_unclosed
                && self.ending != Ending::NotYet
                && self.choices.0 == self.choices.1)
    }
}
