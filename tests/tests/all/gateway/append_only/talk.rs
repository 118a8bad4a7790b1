//! A client in one conversation, with a system text that it can change.

use std::collections::BTreeSet;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use prompt_host_tests::{Received, Scratch, Script};
use regex::Regex;
use serde_json::{Value, json};

use crate::gateway::Rig;
use crate::gateway::apis::{Api, Part};

/// No plugin applies to it, and nothing is known of it.
pub const PLAIN_MODEL: &str = "acme-1";
/// It takes and heeds a late system message.
pub const LATE_MODEL: &str = "late-1";
/// It takes no late system message, and caches only at breakpoints.
pub const CLAUDE: &str = "claude-sonnet-4-6";

pub const CONFIG: &str = r#"
clients.editor = { user-agent = ["editor/*"], edits-system = true }
models."late-*" = { late-system = true }
models."lax-*" = { late-system = true, heeds-late-system = false }
models."deaf-*" = { heeds-updates = false }
"#;

static IDS: AtomicUsize = AtomicUsize::new(0);
static UPDATE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?s)<system_update_[0-9a-f]{12}>\n(.*?)\n</system_update_[0-9a-f]{12}>").unwrap()
});
static TAG: LazyLock<Regex> = LazyLock::new(|| Regex::new("system_update_[0-9a-f]{12}").unwrap());

#[derive(Clone)]
pub struct Talk<'r> {
    pub rig: &'r Rig,
    pub api: Api,
    pub body: Value,
    headers: Vec<(&'static str, String)>,
}

/// One request, as the upstream got it.
#[derive(Debug)]
pub struct Sent {
    /// The reply's `X-Prompt-Host-Cache`, or nothing.
    pub cache: String,
    /// The system text, with its announcement.
    pub head: String,
    /// The history, without Chat's system message.
    pub messages: Vec<Value>,
    pub request: Received,
}

pub fn start() -> Rig {
    start_with("")
}

pub fn start_with(flags: &str) -> Rig {
    let dir = Scratch::new();
    dir.write("host.toml", CONFIG);
    Rig::start_in(dir, &format!("--append-only {flags}"), &[])
}

pub fn fresh_id() -> String {
    format!("call_7f3a9c{:010}", IDS.fetch_add(1, Ordering::Relaxed))
}

/// A system text that is long enough for an update of `lines` to pay.
pub fn padded(lines: &str) -> String {
    format!("{lines}\n\n# Habits\n{}", "Work with care. ".repeat(250).trim_end())
}

/// The text of a string, or of a list of parts.
pub fn text_of(content: &Value) -> String {
    let parts = content.as_array().into_iter().flatten().filter_map(|part| part["text"].as_str());
    content.as_str().into_iter().chain(parts).collect::<Vec<_>>().join("\n\n")
}

pub fn lines(text: &str) -> Vec<&str> {
    text.lines().filter(|line| !line.trim().is_empty()).collect()
}

/// The system text and the history.
fn split(api: Api, mut body: Value) -> (String, Vec<Value>) {
    let mut messages = std::mem::take(api.messages(&mut body));
    let system = match api {
        Api::Chat => messages.remove(0)["content"].take(),
        Api::Responses => body["instructions"].take(),
        Api::Anthropic => body["system"].take(),
    };
    (text_of(&system), messages)
}

impl Rig {
    /// An unknown client with a key of its own and no session header, before its first request.
    pub fn talk(&self, api: Api, model: &str, system: &str) -> Talk<'_> {
        let mut body = api.request(model, "hi", false);
        body["tools"].as_array_mut().unwrap().reverse();
        if api == Api::Responses {
            body["store"] = false.into();
        }
        let mut talk = Talk { rig: self, api, body, headers: Vec::new() };
        talk.system(system).header("authorization", &format!("Bearer {}", fresh_id()));
        talk
    }

    /// The same, for a client whose profile says that it edits its system text.
    pub fn editor(&self, api: Api, model: &str, system: &str) -> Talk<'_> {
        let mut talk = self.talk(api, model, system);
        talk.header("user-agent", "editor/1");
        talk
    }

    pub fn rebases(&self) -> Value {
        self.status()["append-only"]["rebases"].take()
    }
}

impl Talk<'_> {
    pub fn system(&mut self, lines: &str) -> &mut Self {
        self.whole_system(&padded(lines))
    }

    pub fn whole_system(&mut self, text: &str) -> &mut Self {
        self.api.set_system(&mut self.body, text);
        self
    }

    pub fn header(&mut self, name: &'static str, value: &str) -> &mut Self {
        self.headers.retain(|(known, _)| *known != name);
        self.headers.push((name, value.into()));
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

    /// The model answers "Done.".
    #[track_caller]
    pub fn send(&self) -> Sent {
        self.send_for(self.api.script(&[Part::Text("Done.")], self.body["stream"] == true))
    }

    /// The model calls a tool with this id, and its result joins the history.
    #[track_caller]
    pub fn call(&mut self, id: &str) -> Sent {
        let reply = self.api.wire(&[Part::Call], false).replace("item_0", id);
        let sent = self.send_for(Script::json(200, &serde_json::from_str(&reply).unwrap()));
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
        sent
    }

    #[track_caller]
    pub fn send_for(&self, reply: Script) -> Sent {
        self.post(self.api.path(), reply)
    }

    /// Where no plugin applies, this checks that the system lines sent are exactly the request's own.
    #[track_caller]
    pub fn post(&self, path: &str, reply: Script) -> Sent {
        self.rig.upstream.then(reply);
        let headers: Vec<_> = self.headers.iter().map(|(name, value)| (*name, &**value)).collect();
        let reply = self.rig.server.send("POST", path, &headers, &self.body.to_string());
        let request = self.rig.upstream.take_one();
        let (head, messages) = split(self.api, request.json());
        let sent =
            Sent { cache: reply.header("x-prompt-host-cache").into(), head, messages, request };
        if reply.header("x-prompt-host-plugins").is_empty() {
            let (own, history) = split(self.api, self.body.clone());
            let typed = updates_in(&history);
            let mut parts = sent.updates();
            parts.retain(|update| !typed.contains(update));
            parts.push(sent.head.clone());
            let (own, parts) = (BTreeSet::from_iter(lines(&own)), parts.join("\n"));
            let mut told = BTreeSet::from_iter(lines(&parts));
            told.retain(|line| own.contains(line) || !TAG.is_match(line));
            assert_eq!(told, own, "{:?}", self.api);
        }
        sent
    }
}

/// What stands inside the tags of each update, without blank lines.
pub fn updates_in(messages: &[Value]) -> Vec<String> {
    let text: String = messages.iter().map(|message| text_of(&message["content"])).collect();
    UPDATE.captures_iter(&text).map(|found| lines(&found[1]).join("\n")).collect()
}

fn without_breakpoints(messages: &[Value]) -> Vec<Value> {
    fn strip(value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(strip),
            Value::Object(fields) => {
                fields.remove("cache_control");
                fields.values_mut().for_each(strip);
            }
            _ => {}
        }
    }
    let mut messages = messages.to_vec();
    for message in &mut messages {
        strip(message);
        // A provider reads a string as it reads one text part.
        if let Some(text) = message["content"].as_str() {
            message["content"] = json!([{"type": "text", "text": text}]);
        }
    }
    messages
}

impl Sent {
    pub fn extends(&self, earlier: &Self) -> bool {
        self.shares(earlier, earlier.messages.len())
    }

    /// Whether the two have the same head, and the same first `count` messages.
    pub fn shares(&self, other: &Self, count: usize) -> bool {
        let start = |sent: &Self| without_breakpoints(&sent.messages[..count]);
        self.head == other.head && start(self) == start(other)
    }

    pub fn last(&self) -> &Value {
        self.messages.last().unwrap()
    }

    pub fn updates(&self) -> Vec<String> {
        updates_in(&self.messages)
    }

    /// The name of the tag that the head's last line announces.
    pub fn announced(&self) -> Option<&str> {
        TAG.find(self.head.lines().last()?).map(|found| found.as_str())
    }

    /// `text` as an update of this conversation.
    pub fn tagged(&self, text: &str) -> String {
        let tag = TAG.find(&self.request.body).expect("there is an update").as_str();
        format!("<{tag}>\n{text}\n</{tag}>")
    }
}
