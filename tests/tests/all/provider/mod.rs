//! Provider request bodies, cache diagnosis, phased reasoning and briefs.

mod bad_input;
mod brief;
mod diff;
mod diff_agents;
mod diff_limits;
mod diff_settings;
mod field_cases;
mod formats;
mod hints;
mod model_cards;
mod omissions;
mod openapi;
mod refusals;
mod sandwich;
mod sdk_types;
mod simulation;
mod system_messages;
mod tools;

use prompt_host_tests::{Run, Scratch};
use serde_json::{Value, json};

const FORMATS: [&str; 3] = ["anthropic", "openai-responses", "openai-chat"];

fn render(scratch: &Scratch, flags: &str, request: &Value) -> Run {
    scratch.run_with_input(&format!("render --request - {flags}"), &request.to_string())
}

fn body(scratch: &Scratch, format: &str, request: &Value) -> Value {
    render(scratch, &format!("--format {format}"), request).succeeds().json()
}

fn diff(scratch: &Scratch, flags: &str, before: &Value, after: &Value) -> Run {
    scratch.write("a.json", before.to_string()).write("b.json", after.to_string());
    scratch.run(&format!("diff a.json b.json {flags}"))
}

/// Finished turns, then the user's next message, in the shape that all three APIs take.
fn history(turns: usize) -> Vec<Value> {
    let message = |index: usize| {
        let role = if index.is_multiple_of(2) { "user" } else { "assistant" };
        json!({"role": role, "content": format!("Message {index} of our talk about the photos.")})
    };
    (0..=2 * turns).map(message).collect()
}

fn conversation(body: &Value) -> &[Value] {
    body.get("messages").unwrap_or(&body["input"]).as_array().unwrap()
}

/// `request` with more fields.
fn with(request: &Value, more: Value) -> Value {
    let mut merged = request.clone();
    merged.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    merged
}
