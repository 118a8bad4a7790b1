//! The routes of `host serve`, their JSON, the schemas that it publishes, and its metrics.

use prompt_host_tests::{Reply, Scratch, Script, Server, Upstream};
use serde_json::{Value, json};

use super::reports::{REQUEST, set_up};
use super::{Interface, assert_kept};

const MODEL_APIS: [&str; 3] = ["/v1/chat/completions", "/v1/messages", "/v1/responses"];

#[test]
fn routes_their_fields_and_metrics_stay() {
    let (dir, upstream) = (set_up(), Upstream::start());
    let url = format!("{}/v1", upstream.url);
    let tables = format!("\nupstreams.other.url = \"{url}\"\nvariants.next.disable = [\"other\"]");
    dir.write("host.toml", dir.read("host.toml") + &tables);
    let flags = "--retry-narration --append-only --state state.db --capture 50";
    let server = dir.serve(&format!("--upstream {url} {flags}"));
    let (mut routes, mut fields) = (Interface::default(), Interface::default());

    lose_a_cache_and_retry(&server, &upstream);
    routes.add("POST /to/other/v1/chat/completions", update_and_fail(&server, &upstream));
    let captures = server.get("/api/captures").json();
    let conversation = captures[0]["conversation"].as_str().unwrap();
    dir.move_in("plugins/new.md", "+++\n+++\nNew.");
    server.wait_until("a reload", |server| server.get("/metrics").body.contains("reloads_total{"));

    let forwarded = MODEL_APIS.map(|path| ("POST", path)).into_iter();
    for (method, path) in forwarded.chain([("GET", "/v1/models"), ("DELETE", "/v1/files/a")]) {
        upstream.then(Script::json(200, &json!({})));
        let reply = send(&server, method, path, r#"{"model": "acme-1", "messages": []}"#);
        routes.add(&format!("{method} {path}"), [reply.status.to_string()]);
    }
    let others = [("GET", "/"), ("GET", "/api/render"), ("GET", "/nothing")];
    let others = others.map(|(method, path)| (method.to_owned(), path.to_owned()));
    for (method, path) in documented_routes(&server).into_iter().chain(others) {
        let filled = path.replace("{number}", "1").replace("{conversation}", conversation);
        let (route, reply) = (format!("{method} {path}"), send(&server, &method, &filled, REQUEST));
        let media_type = reply.header("content-type").split(';').next().unwrap();
        let headers = reply.headers.keys().map(|name| name.as_str());
        routes.add(&route, [&reply.status.to_string(), media_type]);
        routes.add(&route, headers.filter(|name| name.starts_with("x-prompt-host")));
        let is_a_schema = path == "/openapi.json" || path.starts_with("/schemas");
        if media_type == "application/json" && !is_a_schema {
            fields.add_value(&format!("{route} $"), &reply.json());
        }
    }
    let status = dir.run(&format!("status --format json --url {}", server.url)).succeeds();
    fields.add_value("status $", &status.json());

    assert_kept("routes.txt", &routes);
    assert_kept("answers.txt", &fields);
    assert_kept("metrics.txt", &metrics(&server));
}

#[test]
fn the_published_schemas_keep_their_fields() {
    let dir = Scratch::new();
    let (server, mut now) = (dir.serve(""), Interface::default());
    for (_, path) in documented_routes(&server) {
        if let Some(file) = path.strip_prefix("/schemas/") {
            now.add_input_schema(&format!("{file} $"), &server.get(&path).json());
        }
    }
    let document = server.get("/openapi.json").json();
    let schema_of = |operation: &Value, status: &str| {
        operation["responses"][status]["content"]["application/json"].get("schema").cloned()
    };
    for (method, path, operation) in operations(&document) {
        if let Some(schema) = schema_of(operation, "200") {
            now.add_output_schema(&format!("{method} {path} $"), &schema, &document);
        }
        if let Some(schema) = schema_of(operation, "default") {
            now.add_output_schema("error $", &schema, &document);
        }
    }
    assert_kept("schemas.txt", &now);
}

fn send(server: &Server, method: &str, path: &str, body: &str) -> Reply {
    server.send(method, path, &[("content-type", "application/json")], body)
}

fn operations(document: &Value) -> impl Iterator<Item = (String, &String, &Value)> {
    document["paths"].as_object().unwrap().iter().flat_map(|(path, methods)| {
        let methods = methods.as_object().unwrap().iter();
        methods.map(move |(method, operation)| (method.to_uppercase(), path, operation))
    })
}

/// Each method and path of the OpenAPI document, with each schema's file filled in.
fn documented_routes(server: &Server) -> Vec<(String, String)> {
    let (document, mut routes) = (server.get("/openapi.json").has_status(200).json(), Vec::new());
    for (method, path, operation) in operations(&document) {
        match operation["parameters"][0]["schema"]["enum"].as_array() {
            Some(files) => routes.extend(
                files
                    .iter()
                    .map(|file| (method.clone(), path.replace("{file}", file.as_str().unwrap()))),
            ),
            None => routes.push((method, path.clone())),
        }
    }
    routes
}

/// Some metrics and fields appear only after these.
fn lose_a_cache_and_retry(server: &Server, upstream: &Upstream) {
    let mut messages = vec![Value::Null, json!({"role": "user", "content": "go ahead"})];
    let turns: [(&str, u64, &[&str]); 3] = [
        ("09:00", 2048, &["Done."]),
        ("09:05", 0, &["Done."]),
        ("09:05", 2048, &["Starting the export now.", "Done."]),
    ];
    for (time, cached, replies) in turns {
        for text in replies {
            let message = json!({"role": "assistant", "content": text});
            let usage =
                json!({"prompt_tokens": 3000, "prompt_tokens_details": {"cached_tokens": cached}});
            let choice = json!({"index": 0, "message": message, "finish_reason": "stop"});
            upstream.then(Script::json(200, &json!({"choices": [choice], "usage": usage})));
        }
        messages[0] =
            json!({"role": "system", "content": format!("Me.\n\n## Clock\nIt is {time}.")});
        let tools = [json!({"type": "function", "function": {"name": "export"}})];
        let body = json!({"model": "acme-1", "messages": messages, "tools": tools});
        server.post(MODEL_APIS[0], &body).has_status(200);
        messages.push(json!({"role": "assistant", "content": "Done."}));
        messages.push(json!({"role": "user", "content": "go ahead"}));
    }
    server.wait_until("a cache break", |server| {
        server.get("/metrics").body.contains("gateway_cache_breaks_total{")
    });
}

/// A variant's conversation under append-only. Gives the names of our headers in its replies.
fn update_and_fail(server: &Server, upstream: &Upstream) -> Vec<String> {
    let headers = [
        ("x-prompt-host-conversation", "a-session-in-a-variant"),
        ("x-prompt-host-variant", "next"),
    ];
    let mut messages = vec![Value::Null, json!({"role": "user", "content": "Hi."})];
    let mut names = Vec::new();
    for (time, status) in [("09:00", 200), ("09:05", 200), ("09:05", 500)] {
        let message = json!({"role": "assistant", "content": "Done."});
        let usage =
            json!({"prompt_tokens": 3000, "prompt_tokens_details": {"cached_tokens": 2048}});
        let choice = json!({"index": 0, "message": message, "finish_reason": "stop"});
        upstream.then(Script::json(status, &json!({"choices": [choice], "usage": usage})));
        messages[0] =
            json!({"role": "system", "content": format!("You.\n\n## Clock\nIt is {time}.")});
        let body = json!({"model": "acme-1", "messages": messages}).to_string();
        let reply = server
            .send("POST", "/to/other/v1/chat/completions", &headers, &body)
            .has_status(status);
        names.extend(reply.headers.keys().map(ToString::to_string));
        messages.extend([message, json!({"role": "user", "content": "Again."})]);
    }
    server.wait_until("an error", |server| {
        server.get("/metrics").body.contains("traffic_errors_total{")
    });
    names.retain(|name| name.starts_with("x-prompt-host"));
    names
}

/// Each family's type, and each series' labels.
fn metrics(server: &Server) -> Interface {
    let mut metrics = Interface::default();
    for line in server.get("/metrics").has_status(200).body.lines() {
        if let Some((name, kind)) =
            line.strip_prefix("# TYPE ").and_then(|rest| rest.split_once(' '))
        {
            metrics.add(name, [kind]);
        } else if let Some((name, labels)) = line.split_once('{').filter(|_| !line.starts_with('#'))
        {
            metrics.add(name, labels.split("\",").map(|label| label.split('=').next().unwrap()));
        }
    }
    metrics
}
