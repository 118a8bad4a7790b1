//! The requests that go through the gateway and its peers.

use serde_json::{Value, json};

use crate::http::{ANSWER, Client};
use crate::workload::{MODEL, TOOLS, prose};

pub const CHAT: &str = "/v1/chat/completions";
pub const SIZES: [(&str, usize); 2] = [("100 KB", 100_000), ("1 MB", 1_000_000)];
/// Of each conversation. Another session then starts from the same size.
pub const TURNS: usize = 50;
/// Stands where the clock is.
const NOON: &str = "12:00:00";

/// A 30 KB system prompt, tools and a history, which grows by one exchange on each turn.
pub struct Conversation {
    /// Up to the end of the first turn's last message.
    pub opening: String,
    later_turns: String,
    has_clock: bool,
}

fn message(role: &str, text: String) -> Value {
    json!({"role": role, "content": text})
}

fn tool(name: &str, description: &str, parameters: &Value) -> Value {
    let function = json!({"name": name, "description": description, "parameters": parameters});
    json!({"type": "function", "function": function})
}

impl Conversation {
    /// Twelve tools, and a history of words alone.
    pub fn new(bytes: usize, has_clock: bool) -> Self {
        let schema = json!({"type": "object", "properties": {"path": {"type": "string", "description": prose(300)}}});
        let tools = TOOLS.map(|name| tool(name, &prose(200), &schema));
        Self::of(&tools, bytes, has_clock, |at| {
            let text = |bytes| format!("At {at}:\n{}", prose(bytes));
            vec![message("user", text(200)), message("assistant", text(1200))]
        })
    }

    /// A hundred tools whose schemas are not in Google's dialect, and a history of calls whose ids
    /// and order of roles Mistral refuses.
    pub fn with_calls(bytes: usize) -> Self {
        let path = json!({"type": ["string", "null"], "description": "A path in the workspace."});
        let properties = json!({"path": path, "mode": {"const": "read"}});
        let schema =
            json!({"type": "object", "properties": properties, "additionalProperties": false});
        let tools = (0..100).map(|number| tool(&format!("tool_{number}"), &prose(100), &schema));
        Self::of(&Vec::from_iter(tools), bytes, false, |at| {
            let (id, function) =
                (format!("call_{at:024}"), json!({"name": "tool_0", "arguments": "{}"}));
            let call = json!({"id": id, "type": "function", "function": function});
            vec![
                message("user", format!("At {at}:\n{}", prose(200))),
                json!({"role": "assistant", "content": null, "tool_calls": [call]}),
                json!({"role": "tool", "tool_call_id": id, "content": prose(1200)}),
            ]
        })
    }

    /// `exchange` gives the messages that start at a byte.
    fn of(
        tools: &[Value],
        bytes: usize,
        has_clock: bool,
        exchange: fn(usize) -> Vec<Value>,
    ) -> Self {
        let system = format!(
            "Current time: {NOON}\n\nYou are an agent.\n\n## Tool Call Style\nAsk first.\n\n## Execution Bias\nAct.\n{}",
            prose(30_000)
        );
        let (tools, system) = (json!(tools), message("system", system));
        let mut opening = format!(r#"{{"model":"{MODEL}","tools":{tools},"messages":[{system}"#);
        while opening.len() < bytes {
            opening.extend(exchange(opening.len()).iter().map(|message| format!(",{message}")));
        }
        let question = |turn: usize| message("user", format!("Turn {turn:02}: {}", prose(200)));
        opening += &format!(",{}", question(0));
        let later = |turn| format!(",{},{}", message("assistant", ANSWER.into()), question(turn));
        Self { opening, later_turns: (1..=TURNS).map(later).collect(), has_clock }
    }

    /// Sends the request of each number that it is given, and reads the reply. A session has so
    /// many `turns`.
    pub fn client(
        &self,
        address: &str,
        path: &'static str,
        turns: usize,
    ) -> impl FnMut(usize) + use<'_> {
        let (before, after) = self.opening.split_once(NOON).unwrap();
        let mut client = Client::connect(address);
        move |number| {
            let (session, turn) = (number / turns, number % turns);
            let time = format!("12:00:{:02}", if self.has_clock { turn } else { 0 });
            let later = &self.later_turns[..turn * self.later_turns.len() / TURNS];
            client.send(path, session, &[before, &time, after, later, "]}"]);
            client.expect_success();
        }
    }
}
