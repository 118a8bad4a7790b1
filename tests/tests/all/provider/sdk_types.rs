//! Our bodies against the request types of the official Python packages.

use prompt_host_tests::{Run, Scratch, repo};
use serde_json::{Value, json};

use crate::provider::{history, render};

fn check(scratch: &Scratch, format: &str, bodies: &[Value]) -> Run {
    let mut command = scratch.command("python3");
    command.arg(repo("tests/python/check_body.py")).arg(format);
    for (index, body) in bodies.iter().enumerate() {
        scratch.write(&format!("{index}.json"), body.to_string());
        command.arg(format!("{index}.json"));
    }
    Run::of(&mut command)
}

fn bodies_pass(format: &str, models: &[&str], tool_turn: [Value; 2]) {
    let scratch = Scratch::new();
    let tools = json!([
        {"name": "read", "description": "Read", "strict": true, "inputSchema": {"type": "object"}},
        {"name": "ping"},
    ]);
    let mut bodies = Vec::new();
    for model in models {
        for placement in ["system", "tail"] {
            for (tools, messages) in [
                (json!([]), history(1)),
                (tools.clone(), [history(1), tool_turn.to_vec()].concat()),
            ] {
                let request = json!({"model": model, "tools": tools, "messages": messages, "placement": placement, "cache-key": "k", "turn": {"phase": "plan"}});
                let flags = format!("--format {format} --enable reasoning-sandwich");
                bodies.push(render(&scratch, &flags, &request).succeeds().json());
            }
        }
    }
    check(&scratch, format, &bodies).succeeds().prints(&[&format!("{} bodies", bodies.len())]);

    let mut wrong = bodies.pop().unwrap();
    wrong["tools"][0]["colour"] = "red".into();
    check(&scratch, format, &[wrong]).exits(1).prints(&["tools[0].colour: unknown field"]);
}

#[test]
#[ignore = "needs Python with the anthropic and openai packages"]
fn anthropic_bodies_pass() {
    let call = json!({"type": "tool_use", "id": "t1", "name": "ping", "input": {}});
    let result = json!({"type": "tool_result", "tool_use_id": "t1", "content": "pong"});
    let turn = [
        json!({"role": "assistant", "content": [call]}),
        json!({"role": "user", "content": [result]}),
    ];
    bodies_pass("anthropic", &["claude-opus-5", "mimo-v2-pro"], turn);
}

#[test]
#[ignore = "needs Python with the anthropic and openai packages"]
fn responses_bodies_pass() {
    let call = json!({"type": "function_call", "call_id": "t1", "name": "ping", "arguments": "{}"});
    let result = json!({"type": "function_call_output", "call_id": "t1", "output": "pong"});
    bodies_pass("openai-responses", &["gpt-5.4", "gpt-5.6-terra"], [call, result]);
}

#[test]
#[ignore = "needs Python with the anthropic and openai packages"]
fn chat_bodies_pass() {
    let call =
        json!({"type": "function", "id": "t1", "function": {"name": "ping", "arguments": "{}"}});
    let result = json!({"role": "tool", "tool_call_id": "t1", "content": "pong"});
    let turn = [json!({"role": "assistant", "content": null, "tool_calls": [call]}), result];
    bodies_pass("openai-chat", &["gpt-5.4", "gpt-5.6-terra", "mimo-v2-pro"], turn);
}
