//! `/openapi.json` against what the server takes and gives, by an independent validator.

use prompt_host_tests::{Run, Scratch, repo};
use serde_json::{Value, json};

use crate::provider::{FORMATS, history};

fn check(scratch: &Scratch, part: &str, values: &[Value]) -> Run {
    let mut command = scratch.command("python3");
    let pointer = format!("/paths/~1api~1render/post/{part}/content/application~1json/schema");
    command.arg(repo("tests/python/check_schema.py")).args(["openapi.json", &pointer]);
    for (index, value) in values.iter().enumerate() {
        scratch.write(&format!("{index}.json"), value.to_string());
        command.arg(format!("{index}.json"));
    }
    Run::of(&mut command)
}

#[test]
#[ignore = "needs Python with the jsonschema package"]
fn the_document_takes_what_the_server_takes_and_gives() {
    let scratch = Scratch::new();
    let server = scratch.serve("");
    scratch.write("openapi.json", server.get("/openapi.json").body);
    let schema = json!({"type": "object"});
    let tools = json!([
        {"type": "function", "function": {"name": "chat", "parameters": schema}},
        {"type": "function", "name": "responses", "parameters": schema, "strict": null},
        {"type": "custom", "name": "anthropic", "input_schema": schema},
        {"name": "mcp", "title": "MCP", "inputSchema": schema},
    ]);
    let mut requests = vec![json!({"model": "m"})];
    for format in FORMATS.into_iter().chain(["json"]) {
        for (key, said) in [("input", json!("Hi.")), ("messages", json!(history(1)))] {
            requests.push(json!({"model": "gpt-5.4", "format": format, "tools": tools, key: said}));
        }
    }
    let answer = |request| server.post("/api/render", request).has_status(200).json();
    let answers: Vec<Value> = requests.iter().map(answer).collect();
    check(&scratch, "requestBody", &requests).succeeds().prints(&["9 values are valid"]);
    check(&scratch, "responses/200", &answers).succeeds().prints(&["9 values are valid"]);

    for refused in [
        json!({"model": "m", "input": [], "messages": []}),
        json!({"model": "m", "tools": [{"type": "function", "function": {}}]}),
        json!({"model": "m", "tools": [{"type": "web_search", "name": "search"}]}),
    ] {
        server.post("/api/render", &refused).has_status(400);
        check(&scratch, "requestBody", &[refused]).exits(1).prints(&["0.json $"]);
    }
    check(&scratch, "responses/200", &[json!({"model": "m"})]).exits(1).prints(&["0.json $"]);
}
