//! A client in one conversation, with a system text that it can change.

use std::sync::atomic::{AtomicUsize, Ordering};

use prompt_host_tests::{Received, Script};
use serde_json::{Value, json};

use crate::gateway::Rig;
use crate::gateway::apis::{Api, Part};

pub const SESSION: &str = "x-prompt-host-conversation";
pub const DONE: &[Part] = &[Part::Text("Done.")];
/// No plugin applies to it, and nothing is known of it.
pub const PLAIN_MODEL: &str = "acme-1";

static IDS: AtomicUsize = AtomicUsize::new(0);

#[derive(Clone)]
pub struct Talk<'r> {
    rig: &'r Rig,
    pub api: Api,
    pub body: Value,
    pub headers: Vec<(&'static str, String)>,
}

/// One request, as the upstream got it.
pub struct Sent {
    /// The reply's `X-Prompt-Host-Cache`, or nothing.
    pub cache: String,
    pub system: String,
    /// The history, without Chat's system message.
    pub messages: Vec<Value>,
    pub request: Received,
}

pub fn fresh_id() -> String {
    format!("call_7f3a9c{:010}", IDS.fetch_add(1, Ordering::Relaxed))
}

/// A system text that is long enough for `lines` to be a small part of it.
pub fn padded(lines: &str) -> String {
    format!("{lines}\n\n# Habits\n{}", "Work with care. ".repeat(150).trim_end())
}

pub fn update(text: &str) -> String {
    format!("<system_update>\n{text}\n</system_update>")
}

impl Rig {
    /// With a session header of its own, and a first message that has not been sent.
    pub fn talk(&self, api: Api, model: &str, system: &str) -> Talk<'_> {
        let (body, headers) = (api.request(model, "hi", false), vec![(SESSION, fresh_id())]);
        let mut talk = Talk { rig: self, api, body, headers };
        talk.system(system);
        talk
    }

    pub fn rebases(&self) -> Value {
        self.status()["append-only"]["rebases"].take()
    }
}

impl<'r> Talk<'r> {
    pub fn system(&mut self, lines: &str) -> &mut Self {
        self.api.set_system(&mut self.body, &padded(lines));
        self
    }

    pub fn with_headers(mut self, headers: &[(&'static str, &str)]) -> Self {
        self.headers = headers.iter().map(|(name, value)| (*name, (*value).into())).collect();
        self
    }

    pub fn messages(&mut self) -> &mut Vec<Value> {
        self.api.messages(&mut self.body)
    }

    /// Adds the model's "Done.", and the user's next message.
    pub fn say(&mut self, text: &str) -> &mut Self {
        self.api.add_turn(&mut self.body, "Done.", text);
        self
    }

    /// Adds the model's call with this id, and its result.
    pub fn run_tool(&mut self, id: &str) -> &mut Self {
        let items = match self.api {
            Api::Chat => json!([
                {"role": "assistant", "tool_calls": [{"id": id, "type": "function", "function": {"name": "export", "arguments": "{}"}}]},
                {"role": "tool", "tool_call_id": id, "content": "ok"},
            ]),
            Api::Responses => json!([
                {"type": "function_call", "call_id": id, "name": "export", "arguments": "{}"},
                {"type": "function_call_output", "call_id": id, "output": "ok"},
            ]),
            Api::Anthropic => json!([
                {"role": "assistant", "content": [{"type": "tool_use", "id": id, "name": "export", "input": {}}]},
                {"role": "user", "content": [{"type": "tool_result", "tool_use_id": id, "content": "ok"}]},
            ]),
        };
        self.messages().extend_from_slice(items.as_array().unwrap());
        self
    }

    /// The model answers "Done.".
    pub fn send(&self) -> Sent {
        self.send_for(self.api.script(DONE, self.is_streamed()))
    }

    /// The model calls a tool, whose result joins the history.
    pub fn call(&mut self, id: &str) -> Sent {
        let kind = if self.is_streamed() { "text/event-stream" } else { "application/json" };
        let reply = self.api.wire(&[Part::Call], self.is_streamed()).replace("item_0", id);
        let sent = self.send_for(Script::head(200, &[("content-type", kind)]).write(&reply));
        self.run_tool(id);
        sent
    }

    pub fn send_for(&self, reply: Script) -> Sent {
        self.rig.upstream.then(reply);
        self.post(self.api.path())
    }

    /// Gives the last request that the upstream got for it.
    pub fn post(&self, path: &str) -> Sent {
        let headers: Vec<_> = self.headers.iter().map(|(name, value)| (*name, &**value)).collect();
        let reply = self.rig.server.send("POST", path, &headers, &self.body.to_string());
        let cache = reply.headers.get("x-prompt-host-cache").map_or("", |it| it.to_str().unwrap());
        let request = self.rig.upstream.take().pop().unwrap_or_else(|| panic!("{reply:?}"));
        let mut body = request.json();
        let mut messages = std::mem::take(self.api.messages(&mut body));
        let system = match self.api {
            Api::Chat => messages.remove(0)["content"].take(),
            Api::Responses => body["instructions"].take(),
            Api::Anthropic => body["system"].take(),
        };
        let system = system.as_str().map_or_else(|| system.to_string(), String::from);
        Sent { cache: cache.into(), system, messages, request }
    }

    fn is_streamed(&self) -> bool {
        self.body["stream"] == true
    }
}

impl Sent {
    pub fn extends(&self, earlier: &Self) -> bool {
        self.system == earlier.system && self.messages.starts_with(&earlier.messages)
    }

    pub fn last(&self) -> &Value {
        self.messages.last().unwrap()
    }

    pub fn updates(&self) -> usize {
        self.request.body.matches("<system_update>").count()
    }
}
