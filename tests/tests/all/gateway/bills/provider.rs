//! A provider that caches and bills. It shares no code with the gateway, and a word is its token.

use serde_json::{Value, json};

pub const MINIMUM: usize = 1024;
/// US dollars for a million tokens: input, cached, written and output.
pub const PRICES: [f64; 4] = [3.0, 0.3, 3.75, 15.0];
const OUTPUT: usize = 30;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Api {
    Anthropic,
    Chat,
    Responses,
    Gemini,
    Ollama,
}

/// A request as the model reads it.
#[derive(Default)]
struct Prompt {
    tokens: Vec<String>,
    /// Counts of tokens.
    breakpoints: Vec<usize>,
}

impl Prompt {
    fn of(body: &Value) -> Self {
        let mut prompt = Self::default();
        prompt.read(&body["tools"].to_string().replace(['"', '{', '}'], " ").into());
        for key in ["system", "instructions", "systemInstruction", "messages", "input", "contents"]
        {
            prompt.read(&body[key]);
        }
        prompt
    }

    fn read(&mut self, value: &Value) {
        match value {
            Value::String(text) => {
                // A tokenizer cuts a long word, such as a tag or a time, into several.
                let words = text.split_whitespace().flat_map(|word| word.as_bytes().chunks(7));
                self.tokens.extend(words.map(|it| String::from_utf8_lossy(it).into()));
                // A text that has grown is another text.
                self.tokens.last_mut().into_iter().for_each(|last| last.push('$'));
            }
            Value::Array(items) => items.iter().for_each(|item| self.read(item)),
            Value::Object(fields) => {
                let parts = ["role", "content", "parts", "text"].map(|key| fields.get(key));
                parts.into_iter().flatten().for_each(|part| self.read(part));
                self.breakpoints.extend(fields.get("cache_control").map(|_| self.tokens.len()));
            }
            _ => {}
        }
    }
}

/// One customer's cache and bill.
#[derive(Default)]
pub struct Account {
    cache: Vec<Prompt>,
    /// The input of the conversation's previous request, up to its last breakpoint.
    previous: usize,
    pub dollars: f64,
    /// What it paid above a read from the cache, for tokens of the previous request.
    pub lost_dollars: f64,
}

impl Account {
    pub fn expire(&mut self) {
        self.cache.clear();
    }

    pub fn open_conversation(&mut self) {
        self.previous = 0;
    }

    pub fn answer(&mut self, api: Api, body: &Value, said: &str) -> Value {
        let prompt = Prompt::of(body);
        let last_breakpoint = prompt.breakpoints.last().copied().unwrap_or(0);
        let served = self.cache.iter().map(|earlier| {
            let same =
                earlier.tokens.iter().zip(&prompt.tokens).take_while(|(a, b)| a == b).count();
            let entries = earlier.breakpoints.iter().copied();
            match api {
                Api::Anthropic => {
                    entries.filter(|end| *end <= same.min(last_breakpoint)).max().unwrap_or(0)
                }
                Api::Responses => same / 128 * 128,
                _ => same,
            }
        });
        let (input, cached) =
            (prompt.tokens.len(), served.filter(|it| *it >= MINIMUM).max().unwrap_or(0));
        let written = if last_breakpoint >= MINIMUM { last_breakpoint - cached } else { 0 };
        self.cache.push(prompt);

        let counts = [input - cached - written, cached, written, OUTPUT];
        self.dollars +=
            counts.iter().zip(PRICES).map(|(n, price)| *n as f64 * price).sum::<f64>() / 1e6;
        let readable = if written > 0 { last_breakpoint } else { input };
        let missed =
            std::mem::replace(&mut self.previous, readable).min(input).saturating_sub(cached);
        let missed_price = if written > 0 { PRICES[2] } else { PRICES[0] };
        // Less is the provider's rounding, and no miss.
        if missed > 128 {
            self.lost_dollars += missed as f64 * (missed_price - PRICES[1]) / 1e6;
        }

        let message = json!({"role": "assistant", "content": said});
        match api {
            Api::Anthropic => json!({
                "content": [{"type": "text", "text": said}], "stop_reason": "end_turn",
                "usage": {"input_tokens": counts[0], "cache_read_input_tokens": cached,
                    "cache_creation_input_tokens": written, "output_tokens": OUTPUT},
            }),
            Api::Chat => json!({
                "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
                "usage": {"prompt_tokens": input, "completion_tokens": OUTPUT,
                    "prompt_tokens_details": {"cached_tokens": cached}},
            }),
            Api::Responses => json!({
                "status": "completed",
                "output": [{"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": said}]}],
                "usage": {"input_tokens": input, "output_tokens": OUTPUT,
                    "input_tokens_details": {"cached_tokens": cached}},
            }),
            Api::Gemini => json!({
                "candidates": [{"content": {"role": "model", "parts": [{"text": said}]}, "finishReason": "STOP"}],
                "usageMetadata": {"promptTokenCount": input, "cachedContentTokenCount": cached,
                    "candidatesTokenCount": OUTPUT},
            }),
            Api::Ollama => json!({
                "message": message, "done": true, "done_reason": "stop", "prompt_eval_count": input,
                "prompt_eval_cached_count": cached, "eval_count": OUTPUT,
            }),
        }
    }
}
