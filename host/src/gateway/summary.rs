//! What a reply amounts to, in any of the three APIs, streamed or not.

use serde_json::Value;

use super::narration::{LONGEST_ANNOUNCEMENT, is_narration};
use super::sse::Event;
use crate::wire::Api;

/// How the model's turn ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Ending {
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

pub(crate) struct Summary {
    api: Api,
    /// Its start: enough to tell that it is no announcement.
    pub text: String,
    pub id: Option<String>,
    /// It holds a tool call, or something else that is neither text nor reasoning.
    acts: bool,
    /// There are several, so one's end is not the end of all.
    has_choices: bool,
    ending: Ending,
    /// The stream's last event has come.
    pub closed: bool,
    /// As the API reports them. A stream may give them in several events.
    input: Option<u64>,
    cached: Option<u64>,
    written: Option<u64>,
}

impl Summary {
    pub fn new(api: Api) -> Self {
        let (text, ending) = (String::new(), Ending::NotYet);
        Self {
            api,
            text,
            id: None,
            acts: false,
            has_choices: false,
            ending,
            closed: false,
            input: None,
            cached: None,
            written: None,
        }
    }

    pub fn of_body(api: Api, body: &[u8]) -> Self {
        let mut summary = Self::new(api);
        let reply: Value = serde_json::from_slice(body).unwrap_or_default();
        match api {
            Api::Chat => summary.read_choices(&reply, "message"),
            Api::Responses => summary.read_response(&reply),
            Api::Anthropic => {
                items(&reply["content"]).for_each(|block| summary.read_block(block));
                summary.read_stop(&reply["stop_reason"]);
                summary.read_usage(&reply);
            }
        }
        summary
    }

    pub fn read_event(&mut self, event: &Event) {
        let Some(data) = event.data() else {
            return;
        };
        let (json, name) = (serde_json::from_str::<Value>(&data).unwrap_or_default(), event.name());
        match json["type"].as_str().or(name.as_deref()).unwrap_or_default() {
            _ if data.trim() == "[DONE]" => self.closed = true,
            kind if kind == "error" || !json["error"].is_null() => {
                (self.ending, self.closed) = (Ending::Stopped, true)
            }
            _ if self.api == Api::Chat => self.read_choices(&json, "delta"),

            "response.output_item.added" => self.acts |= is_action(&json["item"]),
            "response.output_text.delta" => self.add_text(&json["delta"]),
            "response.completed" | "response.incomplete" | "response.failed" => {
                self.read_response(&json["response"]);
                self.closed = true;
            }

            "message_start" => self.read_usage(&json["message"]),
            "content_block_start" => self.read_block(&json["content_block"]),
            "content_block_delta" => self.add_text(&json["delta"]["text"]),
            "message_delta" => {
                self.read_stop(&json["delta"]["stop_reason"]);
                self.read_usage(&json);
            }
            "message_stop" => self.closed = true,
            _ => {}
        }
    }

    fn read_choices(&mut self, reply: &Value, key: &str) {
        for choice in items(&reply["choices"]) {
            let said = &choice[key];
            let has = |key: &str| {
                !said[key].is_null() && said[key].as_array().is_none_or(|list| !list.is_empty())
            };
            // With several choices there is no one reply to judge.
            let is_another = choice["index"].as_u64().is_some_and(|index| index > 0);
            self.has_choices |= is_another;
            self.acts |= has("tool_calls") || has("function_call") || has("audio") || is_another;
            self.add_text(&said["content"]);
            self.read_stop(&choice["finish_reason"]);
        }
        self.read_usage(reply);
    }

    fn read_response(&mut self, response: &Value) {
        let was_streamed = !self.text.is_empty();
        for item in items(&response["output"]) {
            self.acts |= is_action(item);
            if item["type"] == "message" && !was_streamed {
                items(&item["content"]).for_each(|part| self.add_text(&part["text"]));
            }
        }
        self.id = response["id"].as_str().map(String::from);
        self.read_stop(&response["status"]);
        self.read_usage(response);
    }

    fn read_block(&mut self, block: &Value) {
        match block["type"].as_str() {
            Some("text") => self.add_text(&block["text"]),
            Some("thinking" | "redacted_thinking") => {}
            _ => self.acts = true,
        }
    }

    fn read_stop(&mut self, reason: &Value) {
        self.ending = match reason.as_str() {
            _ if self.ending == Ending::Stopped => return,
            None | Some("") => return,
            Some(
                "stop" | "tool_calls" | "function_call" | "end_turn" | "tool_use" | "completed",
            ) => Ending::Finished,
            Some(_) => Ending::Stopped,
        };
    }

    fn read_usage(&mut self, holder: &Value) {
        let first = |pointers: &[&str]| {
            pointers.iter().find_map(|pointer| holder.pointer(pointer)?.as_u64())
        };
        if holder["usage"].is_null() && holder["timings"].is_null() {
            return;
        }
        self.input = first(&["/usage/input_tokens", "/usage/prompt_tokens"]).or(self.input);
        // Anthropic, Responses, Chat Completions, DeepSeek and llama.cpp.
        self.cached = first(&[
            "/usage/cache_read_input_tokens",
            "/usage/input_tokens_details/cached_tokens",
            "/usage/prompt_tokens_details/cached_tokens",
            "/usage/prompt_cache_hit_tokens",
            "/timings/cache_n",
        ])
        .or(self.cached);
        self.written = first(&[
            "/usage/cache_creation_input_tokens",
            "/usage/input_tokens_details/cache_write_tokens",
            "/usage/prompt_tokens_details/cache_write_tokens",
        ])
        .or(self.written);
    }

    fn add_text(&mut self, text: &Value) {
        if let Some(text) = text.as_str().filter(|_| !self.is_long()) {
            self.text.extend(text.chars().take(LONGEST_ANNOUNCEMENT + 1));
        }
    }

    fn is_long(&self) -> bool {
        self.text.len() > LONGEST_ANNOUNCEMENT
            && self.text.chars().nth(LONGEST_ANNOUNCEMENT).is_some()
    }

    /// `None` unless the upstream says how much was cached: silence is not zero.
    pub fn usage(&self) -> Option<Usage> {
        let (input, cached, written) = (self.input?, self.cached?, self.written.unwrap_or(0));
        let excluded = if self.api == Api::Anthropic { cached.saturating_add(written) } else { 0 };
        Some(Usage { input: input.saturating_add(excluded).max(cached), cached, written })
    }

    /// Whether a stream that ends here is whole. Some Chat servers leave `[DONE]` out.
    pub fn may_end(&self) -> bool {
        self.closed || (self.api == Api::Chat && self.ending != Ending::NotYet && !self.has_choices)
    }

    pub fn may_become_narration(&self) -> bool {
        !self.acts && self.ending != Ending::Stopped && !self.is_long()
    }

    /// `message` is the user's latest.
    pub fn is_narration(&self, message: &str) -> bool {
        self.ending == Ending::Finished
            && self.may_become_narration()
            && is_narration(message, &self.text)
    }

    /// Whether it is fit to take the place of a first reply.
    pub fn is_usable(&self) -> bool {
        self.ending == Ending::Finished && (self.acts || !self.text.trim().is_empty())
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn is_action(item: &Value) -> bool {
    !matches!(item["type"].as_str(), Some("message" | "reasoning"))
}
