//! The routes, and starting and stopping.

use std::io::{Read, Write};
use std::net::TcpStream;

use prompt_host_tests::{Guest, Scratch, Script, Upstream, repo};
use serde_json::{Value, json};

use crate::service::*;

#[test]
fn the_service_and_the_cli_give_the_same_bytes() {
    let scratch = set_up("");
    scratch.plugin("turns", &Guest::new().prefix("Stable, ünïcode.").turn_suffix("This turn."));
    scratch.write("plugins/broken.wasm", "not wasm");
    let flags = format!("--workspace {}", repo("examples/workspace").display());
    let server = scratch.serve(&flags);
    let tools =
        json!([{ "name": "write" }, { "name": "read", "parameters": { "type": "object" } }]);
    let requests = [
        json!({ "provider": "openai", "model": "gpt-5.4", "tools": tools }),
        json!({ "model": "mimo-v2-pro", "turn": { "date": "2026-04-06", "channel": "telegram" } }),
        json!({ "model": "gpt-5.4", "mode": "minimal", "personality": "off" }),
        json!({ "model": "gpt-5.4", "core": "Mine.\r\n\r\n## Execution Bias\r\nWait." }),
    ];
    for mut request in requests {
        let by_default = server.post("/api/render", &request).has_status(200);
        for (format, content_type) in [("text", "text/plain"), ("json", "application/json")] {
            request["format"] = format.into();
            let line = format!("render --request - {flags}");
            let printed = scratch.run_with_input(&line, &request.to_string()).succeeds().stdout;
            let reply = server.post("/api/render", &request).has_status(200);
            assert_eq!(reply.body, printed, "{request}");
            assert!(reply.header("content-type").starts_with(content_type));
            assert_eq!(reply.header("x-content-type-options"), "nosniff");
            assert_eq!(by_default.body == printed, format == "json");
        }
    }
}

#[test]
fn every_error_has_one_shape() {
    let scratch = set_up("");
    let server = scratch.serve("");
    let post = |body: &str| server.send("POST", "/api/render", &[], body);
    for body in ["", "{", "[]", "{}", r#"{"model": ""}"#, r#"{"model": "a", "mode": "most"}"#] {
        post(body).is_error(400, "invalid-request");
    }
    assert!(post(r#"{"modle": "a"}"#).is_error(400, "invalid-request").body.contains("modle"));
    server.get("/nowhere").is_error(404, "unknown-route");
    assert!(server.get("/chat/completions").has_status(404).body.contains("base URL with /v1"));
    server.get("/schemas/..%2Fhost.toml").is_error(404, "unknown-route");
    server.get("/schemas/%FF").is_error(404, "unknown-route");
    let refused = server.get("/api/render").is_error(405, "method-not-allowed");
    assert_eq!(refused.header("allow"), "POST");
    post("\u{feff}{\r\n\"model\": \"a\"}\r\n").has_status(200);
}

#[test]
fn a_request_cannot_name_a_file_on_the_server() {
    let scratch = set_up("");
    scratch.write("private/AGENTS.md", "The launch code.");
    let server = scratch.serve("");
    let (folder, file) = (scratch.path("private"), scratch.path("private/AGENTS.md"));
    for key in ["workspace", "plugins", "plugin-dirs", "config", "tools"] {
        let request = json!({ "model": MODEL, key: folder });
        server.post("/api/render", &request).is_error(400, "invalid-request");
    }
    for request in [
        json!({ "model": MODEL, "core": file }),
        json!({ "model": MODEL, "agent": "private" }),
        json!({ "model": MODEL, "files": { "AGENTS.md": file } }),
        json!({ "model": MODEL, "facts": { "workspace-path": folder } }),
    ] {
        assert!(!server.post("/api/render", &request).has_status(200).body.contains("launch"));
    }
}

fn references(value: &Value) -> Vec<&str> {
    match value {
        Value::Object(fields) => {
            let own = fields.get("$ref").and_then(Value::as_str);
            fields.values().flat_map(references).chain(own).collect()
        }
        Value::Array(items) => items.iter().flat_map(references).collect(),
        _ => Vec::new(),
    }
}

#[test]
fn the_openapi_document_describes_the_routes_and_their_answers() {
    let scratch = set_up("");
    let upstream = Upstream::answering(|_| Script::json(200, &json!({})));
    let server = scratch.serve(&format!("--capture 1 --upstream {}", upstream.url));
    let turn = r#"{"model": "a", "messages": []}"#;
    server.send("POST", "/v1/chat/completions", &[], turn).has_status(200);
    let conversation = server.get("/api/traffic").json()["conversations"][0]["id"].take();
    let document = server.get("/openapi.json").has_status(200).json();
    let resolve = |reference: &str| document.pointer(&reference[1..]).expect(reference);
    let types: Vec<&Value> = references(&document).into_iter().map(resolve).collect();
    assert!(types.len() > 10 && types.iter().all(|schema| schema.is_object()));

    let mut fields_checked = 0;
    for (path, methods) in document["paths"].as_object().unwrap() {
        for (method, operation) in methods.as_object().unwrap() {
            let path = path.replace("{file}", "request.json").replace("{number}", "1");
            let path = path.replace("{conversation}", conversation.as_str().unwrap());
            let reply = server.send(&method.to_uppercase(), &path, &[], r#"{"model": "a"}"#);
            let reply = reply.has_status(200);
            let schema =
                &operation["responses"]["200"]["content"][reply.header("content-type")]["schema"];
            assert!(schema.is_object(), "{path}");
            let usual = schema["anyOf"].get(0).unwrap_or(schema);
            if let Some(described) = usual["$ref"].as_str().map(resolve) {
                for field in reply.json().as_object().unwrap().keys() {
                    assert!(described["properties"].get(field).is_some(), "{path}: {field}");
                    fields_checked += 1;
                }
            }
        }
    }
    assert!(fields_checked > 10);
}

#[test]
fn the_schemas_come_from_the_types() {
    let scratch = set_up("");
    let server = scratch.serve("");
    let schema = |name: &str| server.get(&format!("/schemas/{name}.json")).has_status(200).json();
    assert_eq!(schema("request")["required"], json!(["model"]));
    assert_eq!(schema("manifest")["required"], json!(["name", "version"]));
    let config = schema("config");
    assert_eq!(config["additionalProperties"], false);
    let types = &config["$defs"];
    assert_eq!(types["ServerConfig"]["properties"]["allowed-hosts"]["items"]["type"], "string");
    assert_eq!(
        Vec::from_iter(types["TrustConfig"]["properties"].as_object().unwrap().keys()),
        ["keys", "publishers"]
    );
}

/// A request that the server has begun to handle, and whose body it waits for.
fn running_request(server: &Server, body: &str) -> TcpStream {
    let headers = format!("Expect: 100-continue\r\nContent-Length: {}", body.len());
    let mut stream = open_render(server, &headers);
    let mut go_on = [0; "HTTP/1.1 100 Continue\r\n\r\n".len()];
    stream.read_exact(&mut go_on).unwrap();
    assert!(go_on.starts_with(b"HTTP/1.1 100"));
    stream
}

#[test]
fn sigterm_lets_a_running_request_finish() {
    let scratch = set_up("");
    let mut server = scratch.serve("");
    let body = r#"{"model": "gpt-5.4"}"#;
    let mut stream = running_request(&server, body);
    server.terminate();
    server.wait_until("the stop", |server| server.log().contains("stopping"));
    stream.write_all(body.as_bytes()).unwrap();
    let answer = read_all(stream);
    assert!(answer.starts_with("HTTP/1.1 200") && answer.ends_with("}\n"), "{answer}");
    assert!(server.wait_for_exit().success());
}

#[test]
fn a_stalled_client_cannot_prevent_a_stop() {
    let scratch = set_up("[server]\nshutdown-millis = 100\nbody-millis = 3600000");
    let mut server = scratch.serve("");
    let _stalled = running_request(&server, "{}");
    server.terminate();
    server.wait_until("the limit", |server| server.log().contains("shutdown limit"));
    assert!(server.wait_for_exit().success());
}

#[test]
fn it_says_why_it_cannot_start() {
    let scratch = set_up("");
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    configure(&scratch, &format!("[server]\nlisten = \"{}\"", taken.local_addr().unwrap()));
    let without_code = "--disable personality --disable mimo-overlay --disable openai-gpt5-overlay";
    scratch.run(&format!("serve {without_code}")).exits(1).says(&["listen-failed", "--listen"]);
    scratch.run("serve --listen 7878").exits(2).says(&["127.0.0.1:7878"]);
    scratch
        .run("serve --plugins absent")
        .exits(1)
        .says(&["cannot load the plugins: the directory \"absent\" does not exist"]);
    scratch.run("serve --config plugins").exits(2).says(&["not a regular file"]);
    scratch.write("plugins/broken.wasm", "");
    scratch.run(&format!("serve --strict {without_code}")).exits(1).says(&["strict-failure"]);
}

#[test]
fn a_format_with_no_place_for_diagnostics_names_its_problems_in_a_header() {
    let scratch = Scratch::new();
    let server = scratch.write("ws/AGENTS.md", "a".repeat(13_000)).serve("--workspace ws");
    let problem_in = |mode: &str| {
        let request = json!({ "model": "x", "format": "text", "mode": mode });
        server
            .post("/api/render", &request)
            .has_status(200)
            .header("x-prompt-host-problem")
            .to_owned()
    };
    assert_eq!([problem_in("full"), problem_in("none")], ["file-cut", ""]);
}
