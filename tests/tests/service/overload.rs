//! A slow plugin costs only the requests that it applies to.

use std::sync::mpsc;
use std::thread;

use serde_json::json;

use crate::*;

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
    let short_wait = ("queue-millis = 1000", "no turn in 1000 ms");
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

#[test]
fn bodies_in_memory_are_bounded() {
    const LARGE: usize = 32 << 20;
    let scratch = set_up("");
    let server = scratch.serve("");
    let almost_all = vec![b' '; LARGE - 1];
    let hold = |_| {
        let mut stream = open_render(&server, &format!("Content-Length: {LARGE}"));
        stream.write_all(&almost_all).unwrap();
        stream
    };
    let held: Vec<TcpStream> = (0..8).map(hold).collect();
    let status = |server: &Server| server.post("/api/render", &json!({ "model": MODEL })).status;
    server.wait_until("a refusal", |server| status(server) == 503);
    drop(held);
    server.wait_until("room again", |server| status(server) == 200);
}
