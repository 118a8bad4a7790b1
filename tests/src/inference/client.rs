//! Streams Chat Completions from `llama-server`, directly or through the gateway.

use std::io::{BufRead, BufReader};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::Server;

/// A client that has no profile, and sends no session header.
pub struct ChatClient {
    url: String,
    /// Sent as `X-Prompt-Host-Date`.
    pub date: Option<String>,
}

#[derive(Debug)]
pub struct Completion {
    pub text: String,
    /// Input tokens that the server took from its cache, by its own count.
    pub reused: u64,
    /// The other input tokens.
    pub processed: u64,
    pub time_to_first_token: Duration,
    /// `X-Prompt-Host-Cache`, or empty.
    pub cache_header: String,
}

impl Completion {
    pub fn input_tokens(&self) -> u64 {
        self.reused + self.processed
    }
}

pub fn message(role: &str, content: &str) -> Value {
    json!({"role": role, "content": content})
}

impl ChatClient {
    /// `url` has no `/v1`.
    pub fn new(url: &str) -> Self {
        Self { url: url.into(), date: None }
    }

    /// The likeliest reply, of at most `max_tokens`.
    pub fn complete(&self, messages: &[Value], max_tokens: u32) -> Completion {
        let body = json!({"model": "smollm2", "messages": messages, "max_tokens": max_tokens,
            "temperature": 0, "stream": true, "stream_options": {"include_usage": true}});
        let mut request = Server::client()
            .post(format!("{}/v1/chat/completions", self.url))
            .content_type("application/json");
        if let Some(date) = &self.date {
            request = request.header("x-prompt-host-date", date);
        }

        let started = Instant::now();
        let reply = request.send(body.to_string()).expect("the server answers");
        let (head, mut stream) = reply.into_parts();
        assert_eq!(head.status, 200, "{:?}", stream.read_to_string());
        let chunks: Vec<(Duration, Value)> = BufReader::new(stream.as_reader())
            .lines()
            .map(|line| line.expect("the whole stream arrives"))
            .filter_map(|line| serde_json::from_str(line.strip_prefix("data: ")?).ok())
            .map(|chunk| (started.elapsed(), chunk))
            .collect();

        let texts = chunks.iter().filter_map(|(elapsed, chunk)| {
            Some((*elapsed, chunk["choices"][0]["delta"]["content"].as_str()?))
        });
        let (ended, last) = chunks.last().expect("the stream has a chunk");
        let count = |key: &str| {
            last["timings"][key].as_u64().unwrap_or_else(|| panic!("no {key} in {last}"))
        };
        let cache_header = head.headers.get("x-prompt-host-cache");
        Completion {
            // A reply with no text has one token, which ends it.
            time_to_first_token: texts.clone().next().map_or(*ended, |(elapsed, _)| elapsed),
            text: texts.map(|(_, text)| text).collect(),
            reused: count("cache_n"),
            processed: count("prompt_n"),
            cache_header: cache_header.map_or("", |it| it.to_str().expect("ASCII")).into(),
        }
    }
}
