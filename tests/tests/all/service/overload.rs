//! A slow plugin costs only the requests that it applies to.

use std::sync::mpsc;
use std::thread;

use prompt_host_tests::{Script, Upstream};
use serde_json::json;

use crate::service::*;

/// Well over the threads of a lane on any machine.
const CLIENTS: usize = 32;

/// Turn calls for six-letter model ids go on until the server ends. All models have a quick one too.
fn with_a_stuck_plugin(models: &str, server_keys: &str) -> Scratch {
    let limits = "[limits]\nfuel = 1000000000000000\ncall-millis = 600000";
    let scratch = set_up(&format!("{limits}\n[server]\n{server_keys}"));
    let manifest = format!("name = \"stuck\"\nversion = \"1.0.0\"\nmodels = [\"{models}\"]");
    let model_length = "(i32.load offset=12 (local.get $args))";
    let code = format!("(if (i32.eq {model_length} (i32.const 6)) (then {ENDLESS_LOOP}))");
    scratch.pack("plugins/stuck.wasm", &manifest, &Guest::new().on_turn(&code));
    scratch.plugin("shared", &Guest::new().turn_suffix("This turn."));
    scratch
}

#[test]
fn a_full_queue_or_a_long_wait_gets_503_while_other_models_are_served() {
    let short_queue = ("max-queue = 2\nqueue-millis = 600000", "is full");
    let short_wait = ("queue-millis = 1000", "waiting 1000 ms in the queue");
    // A plugin for all models that is stuck on one, and a plugin that is stuck on all of its own.
    for (models, ids, (keys, cause)) in
        [("*", 1, short_queue), ("slow*", CLIENTS, short_queue), ("slow*", 1, short_wait)]
    {
        let scratch = with_a_stuck_plugin(models, keys);
        let server = scratch.serve("");
        let (answered, answers) = mpsc::channel();
        for client in 0..CLIENTS {
            let body = json!({ "model": format!("slow{:02}", client % ids) }).to_string();
            let mut stream = open_render(&server, &format!("Content-Length: {}", body.len()));
            stream.write_all(body.as_bytes()).unwrap();
            let answered = answered.clone();
            thread::spawn(move || {
                let mut answer = String::new();
                stream.read_to_string(&mut answer).ok();
                answered.send(answer).ok();
            });
        }
        for refusal in answers.iter().take(10) {
            for part in ["HTTP/1.1 503", "retry-after: 1", "overloaded", cause] {
                assert!(refusal.contains(part), "{part} in {refusal}");
            }
        }
        for model in ["another", "gpt-5.4", "another"] {
            assert!(server.render(model)["dynamic"].as_str().unwrap().contains("This turn."));
        }
        server.get("/healthz").has_status(200);
    }
}

/// Sends the renders so that all are whole at the same moment.
fn send_at_once(server: &Server, requests: impl Iterator<Item = Value>) -> Vec<TcpStream> {
    let begin = |request: Value| {
        let body = request.to_string();
        let mut stream = open_render(server, &format!("Content-Length: {}", body.len() + 1));
        stream.write_all(body.as_bytes()).unwrap();
        stream
    };
    let mut streams: Vec<TcpStream> = requests.map(begin).collect();
    server.signal("STOP");
    streams.iter_mut().for_each(|stream| stream.write_all(b" ").unwrap());
    server.signal("CONT");
    streams
}

#[test]
fn a_burst_of_cheap_renders_is_served() {
    let config = "[limits]\nfuel = 1000000000000000\ncall-millis = 600000\n\
        [server]\nqueue-millis = 600000\n[variants.steady]\ndisable = [\"turning\"]";
    let scratch = set_up(config);
    let stuck_on_tools = format!("(if (local.get $tool_count) (then {ENDLESS_LOOP}))");
    scratch.plugin("steady", &Guest::new().prefix("Steady.").on_call(&stuck_on_tools));
    scratch.plugin("turning", &Guest::new().turn_suffix("This turn."));
    let server = scratch.serve("");
    let burst = |variant: &str, text: &str| {
        let core = |number| format!("You are agent {number}.");
        let request = |number| json!({ "model": MODEL, "variant": variant, "core": core(number) });
        let streams = send_at_once(&server, (0..600).map(request));
        for (number, answer) in streams.into_iter().map(read_all).enumerate() {
            assert!(answer.contains(&core(number)) && answer.contains(text), "{answer}");
        }
    };
    // Each of these runs code, and the queue that they make is far past its bound.
    burst("default", "This turn.");

    // These run none, so it does not matter that their lane is stuck.
    let stuck = json!({ "model": MODEL, "variant": "steady", "tools": [{ "name": "read" }] });
    let _stuck = send_at_once(&server, std::iter::repeat_n(stuck, CLIENTS));
    burst("steady", "Steady.");
    // No request was invalid, so one that is must be the first.
    server.post("/api/render", &json!({ "misspelt": 1 })).has_status(400);
    let refusals = r#"prompt_host_http_requests_total{route="/api/render",status="400"}"#;
    assert_eq!(server.metric(refusals), 1.0);
}

#[test]
fn tool_calls_wait_in_a_lane_unless_they_are_cached() {
    let limits = "[limits]\nfuel = 1000000000000000\ncall-millis = 600000";
    let scratch = set_up(&format!("{limits}\n[server]\nmax-queue = 2\nqueue-millis = 600000"));
    let stuck_on_description =
        format!("(if (i32.load offset=64 (local.get $args)) (then {ENDLESS_LOOP}))");
    scratch.plugin("acme", &Guest::new().tool_note("Note.").on_tool(&stuck_on_description));
    let upstream = Upstream::answering(|_| Script::json(200, &json!({})));
    let server = scratch.serve(&format!("--upstream {}/v1", upstream.url));
    let body = |description: &str| {
        let tool = json!({"type": "function", "name": "read", "description": description});
        json!({"model": MODEL, "input": "Hi.", "tools": [tool]})
    };
    server.post("/v1/responses", &body("")).has_status(200);

    // The stable half is cached now, so only the tool call can send these to a lane.
    let stuck = body("Stuck.").to_string();
    let head = "POST /v1/responses HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json";
    let request = format!("{head}\r\nContent-Length: {}\r\n\r\n{stuck}", stuck.len());
    let _stuck = [(); CLIENTS].map(|()| connect(&server, &request));
    server.log_with("overloaded");
    server.post("/v1/responses", &body("")).has_status(200);
    assert!(upstream.take().iter().all(|sent| sent.json()["tools"][0]["description"] == "Note."));
}

#[test]
fn bodies_in_memory_are_bounded() {
    const LARGE: usize = 32 << 20;
    let scratch = set_up("");
    let server = scratch.serve("");
    let almost_all = vec![b' '; LARGE - 1];
    let hold = |_| {
        let mut stream = open_render(&server, &format!("Content-Length: {LARGE}"));
        // The one that is refused may be cut off while it writes.
        stream.write_all(&almost_all).ok();
        stream
    };
    let held: Vec<TcpStream> = (0..9).map(hold).collect();
    let status = |server: &Server| server.post("/api/render", &json!({ "model": MODEL })).status;
    let refusals = r#"prompt_host_http_requests_total{route="/api/render",status="503"}"#;
    server.wait_until("a refusal", |server| server.find_metric(refusals).is_some());
    drop(held);
    server.wait_until("room again", |server| status(server) == 200);
}
