//! Requests and replies in the shape of each API.

use prompt_host_tests::Script;
use serde_json::{Value, json};

pub const SYSTEM: &str =
    "You are a helper.\n\n## Execution Bias\nOur own.\n\n## Safety\nAsk first.";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Api {
    Chat,
    Responses,
    Anthropic,
}

pub const APIS: [Api; 3] = [Api::Chat, Api::Responses, Api::Anthropic];

/// Each API, not streamed and streamed.
pub fn every_form() -> impl Iterator<Item = (Api, bool)> {
    APIS.into_iter().flat_map(|api| [(api, false), (api, true)])
}

#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    Text(&'static str),
    /// Responses only.
    Commentary(&'static str),
    /// A call of the tool `export`.
    Call,
    /// The reply ran into its token limit.
    CutOff,
}

impl Api {
    pub fn name(self) -> &'static str {
        match self {
            Self::Chat => "openai-chat",
            Self::Responses => "openai-responses",
            Self::Anthropic => "anthropic",
        }
    }

    pub fn path(self) -> &'static str {
        match self {
            Self::Chat => "/v1/chat/completions",
            Self::Responses => "/v1/responses",
            Self::Anthropic => "/v1/messages",
        }
    }

    pub fn request(self, model: &str, user: &str, stream: bool) -> Value {
        let (schema, said) = (json!({"type": "object"}), json!({"role": "user", "content": user}));
        let tool = |name: &str| match self {
            Self::Chat => {
                json!({"type": "function", "function": {"name": name, "parameters": schema}})
            }
            Self::Responses => json!({"type": "function", "name": name, "parameters": schema}),
            Self::Anthropic => json!({"name": name, "input_schema": schema}),
        };
        let mut body = match self {
            Self::Chat => json!({"messages": [{"role": "system", "content": SYSTEM}, said]}),
            Self::Responses => json!({"instructions": SYSTEM, "input": [said]}),
            Self::Anthropic => json!({"system": SYSTEM, "messages": [said], "max_tokens": 100}),
        };
        (body["model"], body["stream"]) = (model.into(), stream.into());
        body["tools"] = json!([tool("read"), tool("export")]);
        body
    }

    pub fn system(self, body: &Value) -> &str {
        let text = match self {
            Self::Chat => &body["messages"][0]["content"],
            Self::Responses => &body["instructions"],
            Self::Anthropic => &body["system"],
        };
        text.as_str().unwrap()
    }

    pub fn messages(self, body: &mut Value) -> &mut Vec<Value> {
        body[if self == Self::Responses { "input" } else { "messages" }].as_array_mut().unwrap()
    }

    /// Adds the model's answer, and the user's next message.
    pub fn add_turn(self, body: &mut Value, answer: &str, next: &str) {
        let said = [("assistant", answer), ("user", next)];
        self.messages(body).extend(said.map(|(role, text)| json!({"role": role, "content": text})));
    }

    pub fn set_system(self, body: &mut Value, text: &str) {
        *match self {
            Self::Chat => &mut body["messages"][0]["content"],
            Self::Responses => &mut body["instructions"],
            Self::Anthropic => &mut body["system"],
        } = text.into();
    }

    pub fn script(self, parts: &[Part], stream: bool) -> Script {
        if stream {
            Script::stream(&self.events(parts))
        } else {
            Script::json(200, &self.reply(parts))
        }
    }

    /// What the client gets if the gateway changes nothing.
    pub fn wire(self, parts: &[Part], stream: bool) -> String {
        if stream { self.events(parts).concat() } else { self.reply(parts).to_string() }
    }

    /// Its usage is 3,000 input tokens, of which 2,000 were read from the cache and 500 written.
    pub fn reply(self, parts: &[Part]) -> Value {
        let (calls, cut) = (parts.contains(&Part::Call), parts.contains(&Part::CutOff));
        let items = parts.iter().enumerate().filter_map(|(index, part)| self.item(index, *part));
        let mut items: Vec<Value> = items.collect();
        let details = json!({"cached_tokens": 2000, "cache_write_tokens": 500});
        match self {
            Self::Chat => {
                let tool_calls: Vec<Value> =
                    items.extract_if(.., |item| item.is_object()).collect();
                let message = json!({"role": "assistant", "content": items.first(), "tool_calls": calls.then_some(tool_calls)});
                let reason = if cut {
                    "length"
                } else if calls {
                    "tool_calls"
                } else {
                    "stop"
                };
                json!({"id": "c1", "object": "chat.completion", "created": 1, "model": "m",
                    "choices": [{"index": 0, "message": message, "finish_reason": reason}],
                    "usage": {"prompt_tokens": 3000, "completion_tokens": 9, "total_tokens": 3009, "prompt_tokens_details": details}})
            }
            Self::Responses => {
                json!({"id": "resp_1", "object": "response", "created_at": 1, "model": "m",
                "status": if cut { "incomplete" } else { "completed" }, "output": items,
                "usage": {"input_tokens": 3000, "output_tokens": 9, "total_tokens": 3009, "input_tokens_details": details}})
            }
            Self::Anthropic => {
                json!({"id": "msg_1", "type": "message", "role": "assistant", "model": "m", "content": items,
                "stop_reason": if cut { "max_tokens" } else if calls { "tool_use" } else { "end_turn" },
                "usage": {"input_tokens": 500, "output_tokens": 9, "cache_read_input_tokens": 2000, "cache_creation_input_tokens": 500}})
            }
        }
    }

    fn item(self, index: usize, part: Part) -> Option<Value> {
        let id = format!("item_{index}");
        let message = |phase: &str, text: &str| {
            json!({"type": "message", "id": id, "role": "assistant", "status": "completed", "phase": phase,
                "content": [{"type": "output_text", "text": text, "annotations": []}]})
        };
        Some(match (self, part) {
            (_, Part::CutOff) => return None,
            (Self::Responses, Part::Text(text)) => message("final_answer", text),
            (_, Part::Commentary(text)) => message("commentary", text),
            (Self::Chat, Part::Text(text)) => text.into(),
            (Self::Anthropic, Part::Text(text)) => json!({"type": "text", "text": text}),
            (Self::Chat, Part::Call) => {
                json!({"index": 0, "id": id, "type": "function", "function": {"name": "export", "arguments": "{}"}})
            }
            (Self::Responses, Part::Call) => {
                json!({"type": "function_call", "id": id, "call_id": id, "name": "export", "arguments": "{}"})
            }
            (Self::Anthropic, Part::Call) => {
                json!({"type": "tool_use", "id": id, "name": "export", "input": {}})
            }
        })
    }

    pub fn events(self, parts: &[Part]) -> Vec<String> {
        let reply = self.reply(parts);
        let events = match self {
            Self::Chat => chat_events(&reply),
            Self::Responses => responses_events(&reply),
            Self::Anthropic => anthropic_events(&reply),
        };
        let framed = events.iter().map(|event| match event["type"].as_str() {
            Some(name) => format!("event: {name}\ndata: {event}\n\n"),
            None => format!("data: {event}\n\n"),
        });
        framed.chain((self == Self::Chat).then(|| "data: [DONE]\n\n".into())).collect()
    }
}

fn words(text: &Value) -> impl Iterator<Item = &str> {
    text.as_str().unwrap_or_default().split_inclusive(' ')
}

fn with(base: &Value, key: &str, value: Value) -> Value {
    let mut changed = base.clone();
    changed[key] = value;
    changed
}

fn chat_events(reply: &Value) -> Vec<Value> {
    let choice = &reply["choices"][0];
    let chunk = with(&with(reply, "object", "chat.completion.chunk".into()), "usage", Value::Null);
    let delta = |delta: Value, reason: &Value| {
        with(&chunk, "choices", json!([{"index": 0, "delta": delta, "finish_reason": reason}]))
    };
    let mut events = vec![delta(json!({"role": "assistant"}), &Value::Null)];
    events.extend(
        words(&choice["message"]["content"])
            .map(|word| delta(json!({"content": word}), &Value::Null)),
    );
    events.push(delta(
        json!({"tool_calls": choice["message"]["tool_calls"]}),
        &choice["finish_reason"],
    ));
    events.push(with(&with(&chunk, "choices", json!([])), "usage", reply["usage"].clone()));
    events
}

fn responses_events(reply: &Value) -> Vec<Value> {
    let opening = with(&with(reply, "output", json!([])), "status", "in_progress".into());
    let mut events = vec![json!({"type": "response.created", "response": opening})];
    for (index, item) in reply["output"].as_array().unwrap().iter().enumerate() {
        let event = |kind: &str, key: &str, value: Value| json!({"type": format!("response.{kind}"), "output_index": index, "content_index": 0, "item_id": item["id"], key: value});
        events.push(event("output_item.added", "item", with(item, "content", json!([]))));
        if item["type"] == "message" {
            events.push(event(
                "content_part.added",
                "part",
                with(&item["content"][0], "text", "".into()),
            ));
            let deltas = words(&item["content"][0]["text"])
                .map(|word| event("output_text.delta", "delta", word.into()));
            events.extend(deltas.map(|delta| with(&delta, "logprobs", json!([]))));
        }
        events.push(event("output_item.done", "item", item.clone()));
    }
    events.push(json!({"type": format!("response.{}", reply["status"].as_str().unwrap()), "response": reply}));
    events
        .iter()
        .enumerate()
        .map(|(number, event)| with(event, "sequence_number", number.into()))
        .collect()
}

fn anthropic_events(reply: &Value) -> Vec<Value> {
    let opening = with(&with(reply, "content", json!([])), "stop_reason", Value::Null);
    let mut events = vec![json!({"type": "message_start", "message": opening})];
    for (index, block) in reply["content"].as_array().unwrap().iter().enumerate() {
        let empty =
            if block["type"] == "text" { with(block, "text", "".into()) } else { block.clone() };
        events.push(json!({"type": "content_block_start", "index": index, "content_block": empty}));
        let delta = |word| json!({"type": "content_block_delta", "index": index, "delta": {"type": "text_delta", "text": word}});
        events.extend(words(&block["text"]).map(delta));
        events.push(json!({"type": "content_block_stop", "index": index}));
    }
    events.push(json!({"type": "message_delta", "delta": {"stop_reason": reply["stop_reason"]}, "usage": {"output_tokens": 9}}));
    events.push(json!({"type": "message_stop"}));
    events
}
