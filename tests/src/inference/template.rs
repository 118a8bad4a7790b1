//! What a real chat template makes of a request, directly and behind the gateway's overlays.

use serde_json::{Value, json};

use super::LlamaServer;
use crate::{Scratch, Script, Server, Upstream};

#[derive(Debug, PartialEq)]
pub enum Outcome {
    Renders,
    /// With the server's reason.
    Refused(String),
    /// With the lines that the prompt lacks.
    Loses(Vec<String>),
}

impl Outcome {
    /// Whether each of `lines` is in the prompt, if there is one.
    pub fn of(prompt: Result<String, String>, lines: &[&str]) -> Self {
        let prompt = match prompt {
            Ok(prompt) => prompt,
            Err(reason) => return Self::Refused(reason),
        };
        // Some templates write a tool's result as a JSON string.
        let has = |line: &str| {
            let quoted = json!(line).to_string();
            prompt.contains(line) || prompt.contains(&quoted[1..quoted.len() - 1])
        };
        let lost = Vec::from_iter(lines.iter().filter(|it| !has(it)).map(|it| it.to_string()));
        if lost.is_empty() { Self::Renders } else { Self::Loses(lost) }
    }

    /// As docs/bundled.md has it.
    pub fn word(&self) -> &'static str {
        match self {
            Self::Renders => "renders",
            Self::Refused(_) => "refused",
            Self::Loses(_) => "loses text",
        }
    }
}

/// Each line of the system text and the history of a body of any of the server's APIs.
pub fn lines_of(value: &Value) -> Vec<&str> {
    const KEYS: [&str; 7] =
        ["instructions", "system", "messages", "input", "content", "text", "output"];
    match value {
        Value::String(text) => text.lines().map(str::trim).filter(|it| !it.is_empty()).collect(),
        Value::Array(items) => items.iter().flat_map(lines_of).collect(),
        Value::Object(_) => KEYS.iter().flat_map(|key| lines_of(&value[key])).collect(),
        _ => Vec::new(),
    }
}

/// A gateway with every bundled overlay on.
pub struct Overlays {
    gateway: Server,
    upstream: Upstream,
    _dir: Scratch,
}

impl Overlays {
    pub fn start(flags: &str) -> Self {
        let (dir, upstream) =
            (Scratch::new(), Upstream::answering(|_| Script::json(200, &json!({}))));
        let gateway =
            dir.serve(&format!("--upstream {}/v1 --enable *-overlay {flags}", upstream.url));
        Self { gateway, upstream, _dir: dir }
    }

    /// What the gateway sends on for `body`.
    pub fn sent(&self, path: &str, user_agent: &str, body: &Value) -> Value {
        let headers = [("content-type", "application/json"), ("user-agent", user_agent)];
        self.gateway.send("POST", path, &headers, &body.to_string()).has_status(200);
        self.upstream.take_one().json()
    }
}

impl LlamaServer {
    /// The prompt that the template makes of a Chat Completions body, which it must accept.
    pub fn prompt(&self, body: &Value) -> String {
        self.try_prompt(body).unwrap_or_else(|reason| panic!("{reason}\nfor {body:#}"))
    }

    /// The prompt, or the server's refusal.
    pub fn try_prompt(&self, body: &Value) -> Result<String, String> {
        let (status, text) = self.post("/apply-template", body);
        let reply: Value = serde_json::from_str(&text).expect("the reply is JSON");
        reply["prompt"].as_str().filter(|_| status == 200).map(String::from).ok_or(text)
    }

    /// The Chat Completions body that the server makes of one for `path`, which only its log shows.
    pub fn as_chat(&mut self, path: &str, body: &Value) -> Value {
        let limit = match path {
            "/v1/chat/completions" => return body.clone(),
            "/v1/responses" => "max_output_tokens",
            _ => "max_tokens",
        };
        let mut short = body.clone();
        (short[limit], short["stream"]) = (1.into(), false.into());
        let start = self.log().len();
        let (_, reply) = self.post(path, &short);
        let converted = self.wait_for(start, r"converted request: (.*)\n", &reply);
        serde_json::from_str(&converted).expect("the log has the whole body")
    }
}
