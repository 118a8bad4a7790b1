//! What is new in `fixtures/released/0.3.0`. `formats.rs` opens the rest.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use prompt_host_tests::replicas::Valkey;
use prompt_host_tests::{Reply, Run, Scratch, Script, Server, Upstream, column};
use serde_json::{Value, json};

use crate::release::copy_of;

fn release() -> Scratch {
    copy_of("released/0.3.0")
}

/// What is sent in the place of `history.json`, if that is for `model`.
fn applied(dir: &Scratch, model: &str) -> Value {
    let body = dir.read("history.json").replace("acme-1", model);
    let line = "apply --api openai-chat --provider acme --client my-agent";
    dir.run_with_input(line, &body).succeeds().json()
}

#[test]
fn a_rule_makes_each_change_where_its_conditions_hold() {
    let dir = release();
    let fields = |mut body: Value| {
        let fields = body.as_object_mut().unwrap();
        fields.retain(|key, _| !["model", "messages", "tools"].contains(&key.as_str()));
        body
    };
    // `denied.md` would set `min_p`.
    let changed = json!({
        "top_p": 0.9, "chat_template_kwargs": {"preserve_thinking": true}, "presence_penalty": 1.5,
        "max_tokens": 100, "temperature": 1, "reasoning_effort": "low",
    });
    assert_eq!(fields(applied(&dir, "acme-1")), changed);
    let received = serde_json::from_str(&dir.read("history.json")).unwrap();
    assert_eq!(fields(applied(&dir, "acme-2")), fields(received));

    let body = r#"{"model": "acme-3", "messages": [{"role": "user", "content": "Hi."}]}"#;
    let sent = dir.run_with_input("apply --api ollama", body).succeeds().json();
    assert_eq!(sent["options"], json!({"num_ctx": 8192}));
}

#[test]
fn each_repair_is_made() {
    let dir = release();
    let messages = |model| applied(&dir, model)["messages"].clone();
    let first = messages("acme-1");
    assert_eq!(column(&first, "role"), ["system", "system", "user", "assistant", "tool", "user"]);
    assert_eq!(first[4]["tool_call_id"].as_str().unwrap().len(), 9);
    assert_eq!(first[3]["reasoning_content"], " ");
    let second = messages("acme-4");
    let roles = ["system", "user", "assistant", "tool", "assistant", "user"];
    assert_eq!(column(&second, "role"), roles);
    assert_eq!(second[3]["tool_call_id"], "functions.read:0");
    assert_eq!(column(&messages("acme-5"), "role"), ["user", "assistant", "tool", "user"]);
}

#[test]
fn the_markdown_and_a_component_of_each_world_give_their_text_and_tool_edits() {
    let sent = applied(&release(), "acme-1");
    let [stable, dynamic] = [0, 1].map(|at| sent["messages"][at]["content"].as_str().unwrap());
    for world in ["stable", "turn-aware", "turn-and-tool-aware"] {
        assert!(stable.contains(&format!("The {world} world was here.")), "{stable}");
    }
    // Two components repeat the turn's `thinking` and `api`, and one of them the tool's name.
    assert_eq!(dynamic, "Be kind.\n\noff\n\nopenai-chat");
    let tool = &sent["tools"][0]["function"];
    assert_eq!(tool["description"], "Reads a file.\n\nGive an absolute path.\n\nread");
    assert_eq!(tool["parameters"]["properties"]["as"], json!({"type": "string", "enum": ["text"]}));
}

#[test]
fn the_cases_with_a_body_fail_if_their_rules_change() {
    let dir = release();
    let overlay = dir.read("plugins/markdown.md");
    for (old, new, field) in [
        ("[0, 1]", "[0, 1.5]", "temperature"),
        ("remove = [\"top_k\"]", "", "top_k"),
        ("\"no-developer\", ", "", "messages.0.role"),
    ] {
        dir.write("markdown.md", overlay.replace(old, new));
        dir.run("validate markdown.md").exits(1).prints(&["case-failed", field]);
    }
    dir.write("plugin.toml", dir.read("plugin.toml").replace("top_k = 20", "top_k = 30"));
    dir.run("build").succeeds();
    dir.run("validate stable-world.wasm").exits(1).prints(&["generationConfig.topK"]);
}

#[test]
fn the_key_files_say_who_may_sign() {
    let dir = release();
    let render = || dir.run("render --strict --config signed/host.toml --model acme-1");
    render().succeeds().prints(&["acme says 1.1.0."]);
    let [ours, vendor] = ["signed/ours.pub", "signed/vendor.pub"];
    let keys = [dir.read(ours), dir.read(vendor)];
    dir.write(ours, &keys[1]).write(vendor, &keys[0]);
    render().exits(1).says(&["error[signature-", "publisher `acme`"]);
}

struct Gateway {
    server: Server,
    upstream: Upstream,
}

impl Gateway {
    fn start(dir: &Scratch, state: &str) -> Self {
        let upstream = Upstream::start();
        let server = dir.serve(&format!("--upstream {}/v1 --state {state}", upstream.url));
        Self { server, upstream }
    }

    /// Gives the reply, and the body that the upstream got.
    fn send(&self, session: &str, path: &str, body: &Value, usage: &Value) -> (Reply, Value) {
        let message = json!({"role": "assistant", "content": "Done."});
        self.upstream.then(Script::json(
            200,
            &match path {
                "/v1/messages" => json!({"type": "message", "content": [], "usage": usage}),
                _ => json!({"choices": [{"index": 0, "message": message}], "usage": usage}),
            },
        ));
        let headers = [
            ("user-agent", "my-agent/1.0"),
            ("authorization", "Bearer dummy"),
            ("x-my-session", session),
        ];
        let reply = self.server.send("POST", path, &headers, &body.to_string()).has_status(200);
        (reply, self.upstream.take_one().json())
    }
}

#[test]
fn the_prices_the_client_and_the_models_facts_apply() {
    let dir = release();
    let gateway = Gateway::start(&dir, "memory");
    let usage = json!({
        "input_tokens": 500, "cache_read_input_tokens": 400, "cache_creation_input_tokens": 100,
        "output_tokens": 10,
    });
    let gets = |model: &str| {
        let messages = json!([{"role": "user", "content": "Hello."}]);
        let body = json!({"model": model, "system": "You help.", "messages": messages});
        let sent = gateway.send(model, "/v1/messages", &body, &usage).1.to_string();
        ["The stable world", "<system_update_"].map(|text| sent.contains(text))
    };
    assert_eq!([gets("acme-1"), gets("acme-2")], [[true; 2], [false; 2]]);
    let status = gateway.server.get("/api/cache").json();
    let spent = |row: usize| status["traffic"][row]["spent"]["dollars"].as_f64().unwrap();
    assert_eq!(
        [0, 1].map(|row| (spent(row) * 1e6).round()),
        [1000.0 + 200.0 + 400.0 + 100.0, 1000.0 + 400.0 + 200.0 + 100.0]
    );
}

/// Sends the next turn of each stored conversation.
fn the_conversations_go_on(dir: &Scratch, state: &str) {
    let gateway = Gateway::start(dir, state);
    let user = |text: &str| json!({"role": "user", "content": text});

    let rules = String::from_iter((0..60).map(|n| format!("Rule {n} is to check your work.\n")));
    let system = json!({"role": "system", "content": rules + "\n## Clock\nIt is 09:03."});
    let mut messages = vec![system, user("Hello.")];
    for _ in 0..4 {
        messages.extend([json!({"role": "assistant", "content": "Done."}), user("Go on.")]);
    }
    let body = json!({"model": "acme-1", "messages": messages});
    let usage = json!({
        "prompt_tokens": 800, "completion_tokens": 2, "prompt_tokens_details": {"cached_tokens": 0},
    });
    let (reply, sent) = gateway.send("layout", "/v1/chat/completions", &body, &usage);
    assert_eq!(reply.header("x-prompt-host-cache"), "extended");
    // Only the layout says that the clock stood in the turn before.
    let texts = column(&sent["messages"], "content");
    let clocks = (0..texts.len()).filter(|at| texts[*at].contains("It is 09:03."));
    assert_eq!((Vec::from_iter(clocks), texts.len()), (vec![7], 10));
    // Only `left` says when that turn was, and how long its cache lasted.
    assert_eq!(column(&gateway.server.get("/api/cache").json()["breaks"], "cause"), ["expired"]);

    // Only `binding` says that the model thought this behind the text that it gets now.
    let thought = json!({"role": "assistant", "content": [
        {"type": "thinking", "thinking": "Hm.", "signature": "c2lnbmVk"},
        {"type": "text", "text": "Done."},
    ]});
    let body = json!({
        "model": "acme-3", "max_tokens": 2000, "system": "You help.",
        "thinking": {"type": "adaptive"}, "messages": [user("Hello."), thought, user("Go on.")],
    });
    let keeps_thinking = |session| {
        let (_, sent) = gateway.send(session, "/v1/messages", &body, &json!({}));
        sent["messages"][1] == thought && sent["thinking"].get("block_binding").is_none()
    };
    assert_eq!(["another", "binding"].map(keeps_thinking), [false, true]);
    assert_eq!(gateway.server.get("/api/cache").json()["store"]["failures"], 0);
}

#[test]
fn the_conversations_in_sqlite_go_on() {
    the_conversations_go_on(&release(), "state.db");
}

#[test]
#[ignore = "needs valkey-server"]
fn the_conversations_in_valkey_go_on() {
    let (dir, valkey) = (release(), Valkey::start());
    let keys: Value = serde_json::from_str(&dir.read("valkey.json")).unwrap();
    for (key, value) in keys.as_object().unwrap() {
        match value.as_str() {
            Some(record) => valkey.run_args(["SET", key, record]),
            None => valkey.run_args(["HSET", key, "version", value["version"].as_str().unwrap()]),
        };
    }
    the_conversations_go_on(&dir, &valkey.url());
}

#[test]
fn the_wrap_table_points_each_route_at_its_upstream_or_says_why_not() {
    let dir = release();
    let upstream = Upstream::answering(|_| Script::json(200, &json!({})));
    let port = upstream.url.rsplit(':').next().unwrap();
    for file in ["wrap/host.toml", "wrap/settings.json", "wrap/project.json"] {
        dir.write(file, dir.read(file).replace("8080", port));
    }
    let mut command = dir.host();
    command.current_dir(dir.path("wrap")).args([
        "wrap",
        "--config",
        "host.toml",
        "--",
        "./my-agent",
    ]);
    command.env("MY_KEY", "dummy").stdin(Stdio::piped()).stdout(Stdio::piped());
    let (mut child, mut line) = (command.stderr(Stdio::piped()).spawn().unwrap(), String::new());
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
    let words = Vec::from_iter(line.split_whitespace());
    let [config, "--local", local, default, "none"] = words[..] else {
        panic!("{line} {:?}", child.wait_with_output());
    };
    let providers = serde_json::from_str::<Value>(config).unwrap()["providers"].take();
    assert_eq!(Vec::from_iter(providers.as_object().unwrap().keys()), ["one"]);

    for (base, reached) in [
        (providers["one"].as_str().unwrap(), "/one/v1"),
        (&format!("{local}/v1"), "/v1"),
        (default, "/acme/v1"),
    ] {
        assert!(!base.starts_with(&upstream.url), "{base}");
        let request = Server::client().post(format!("{base}/chat/completions"));
        let body = r#"{"model": "acme-1", "messages": []}"#;
        let reply = request.header("authorization", "Bearer dummy").send(body).unwrap();
        assert_eq!(reply.status(), 200);
        assert_eq!(upstream.take_one().target, format!("POST {reached}/chat/completions"));
    }
    let run = Run::from(child.wait_with_output().unwrap());
    run.succeeds().says(&["a login ignores the base URL", "project.json"]);
}

#[test]
fn the_failed_run_goes_on_only_with_the_input_that_it_used() {
    let dir = release();
    let resume = || dir.run("run job/plan.toml --dir job/failed --resume --format json");
    let names = dir.read("job/names.txt");
    dir.write("job/names.txt", "other\n");
    resume().exits(1).says(&["plan-changed", "names.txt"]);
    dir.write("job/names.txt", names);
    assert_eq!(
        column(&resume().succeeds().json()["stages"], "output"),
        ["one is done, {some-word}.\n", "two is done, {some-word}.\n"]
    );
}
