//! Ollama's own API, against a stand-in and against the real server.

use std::io::{BufRead, BufReader};
use std::sync::mpsc;

use prompt_host_tests::inference::OllamaServer;
use prompt_host_tests::{Run, Scratch, Script, Server, repo, with_only_loopback};
use serde_json::{Value, json};

use crate::gateway::Rig;

const CHAT: &str = "/api/chat";
const OVERLAY: &str = "<provider_overlay>\nBe brief.\n</provider_overlay>";
const REQUIRED: &str = "plugins.brief.required = true";
/// Each with a method that Ollama takes there.
const OTHER_ROUTES: &str = "GET tags, GET ps, GET version, POST show, POST embed, POST embeddings, \
    POST pull, POST push, DELETE delete, POST blobs/sha256:00, POST me";

fn set_up(manifest: &str, config: &str) -> Scratch {
    let dir = Scratch::new();
    dir.write("plugins/brief.md", format!("+++\n{manifest}\n+++\nBe brief."));
    dir.write("host.toml", format!("plugin-dirs = [\"plugins\"]\n{config}"));
    dir
}

fn said(role: &str, content: &str) -> Value {
    json!({"role": role, "content": content})
}

fn request(messages: &[Value]) -> Value {
    json!({"model": "smol:135m", "messages": messages})
}

fn prefaced(words: &str) -> String {
    format!("<provider_instructions>\n{OVERLAY}\n</provider_instructions>\n\n{words}")
}

fn line(text: &str) -> String {
    format!("{}\n", json!({"message": said("assistant", text), "done": false}))
}

fn last(message: Value) -> Value {
    json!({"message": message, "done": true, "done_reason": "stop",
        "prompt_eval_count": 3000, "prompt_eval_cached_count": 1000, "eval_count": 9})
}

fn last_line() -> String {
    format!("{}\n", last(said("assistant", "")))
}

fn lines(text: &str) -> Script {
    Script::head(200, &[("content-type", "application/x-ndjson")]).write(text)
}

fn sent(rig: &Rig, body: &Value) -> Value {
    rig.upstream.then(lines(&(line("Done.") + &last_line())));
    rig.server.post(CHAT, body).has_status(200);
    let received = rig.upstream.take_one();
    assert_eq!(received.target, "POST /base/api/chat");
    received.json()
}

#[test]
fn the_overlay_joins_a_system_message_or_else_opens_the_last_user_message_once() {
    let rig = Rig::start_in(set_up("", ""), "", &[]);
    let (go, image) = (said("user", "Go."), json!({"role": "user", "images": ["aGk="]}));
    let (opened, merged) = (said("user", &prefaced("Go.")), format!("{OVERLAY}\n\nOwn."));
    let [greeting, developer] = ["assistant", "developer"].map(|role| said(role, "Hi."));
    for (messages, expected) in [
        (json!([said("system", "Own."), go]), json!([said("system", &merged), go])),
        (json!([said("System", "Own."), go]), json!([said("System", &merged), go])),
        (json!([greeting, go, greeting, go]), json!([greeting, go, greeting, opened])),
        (json!([developer, go]), json!([developer, opened])),
        (json!([greeting]), json!([said("user", &prefaced("")), greeting])),
        (json!([image]), json!([{"role": "user", "images": ["aGk="], "content": prefaced("")}])),
    ] {
        let body = request(messages.as_array().unwrap());
        let once = sent(&rig, &body);
        assert_eq!(once["messages"], expected);
        assert_eq!(sent(&rig, &once), once);
        let applied = rig.dir.run_with_input("apply --api ollama", &body.to_string());
        assert_eq!(applied.succeeds().json(), once);
    }
}

#[test]
fn a_preface_that_moves_on_is_no_break() {
    let rig = Rig::start_in(set_up("", ""), "", &[]);
    let mut messages = vec![said("user", &"Many words. ".repeat(900))];
    for name in ["a.json", "b.json", "c.json"] {
        rig.dir.write(name, sent(&rig, &request(&messages)).to_string());
        messages.extend([said("assistant", "Done."), said("user", "More.")]);
    }
    rig.dir.run("diff b.json c.json").succeeds();
    let status = rig.status();
    assert!(!status["breaks"].to_string().contains("history-edited"), "{status}");
}

#[test]
fn only_a_required_preface_before_a_tool_loop_forbids_dropping_messages() {
    let (own, go, result) = (said("system", "Own."), said("user", "Go."), said("tool", "Read."));
    for (config, messages, expected) in [
        (REQUIRED, json!([go, result]), json!(false)),
        (REQUIRED, json!([go, result, go]), Value::Null),
        (REQUIRED, json!([own, go, result]), Value::Null),
        ("", json!([go, result]), Value::Null),
    ] {
        let body = request(messages.as_array().unwrap()).to_string();
        let applied = set_up("", config).run_with_input("apply --api ollama", &body);
        assert_eq!(applied.succeeds().json()["truncate"], expected, "{body}");
    }
}

#[test]
fn a_second_gateway_adds_only_the_plugins_that_the_first_lacked() {
    let dir = set_up("", "");
    dir.write("plugins/more.md", "+++\n+++\nBe kind.");
    let body = request(&[said("user", &prefaced("Go."))]).to_string();
    let applied = dir.run_with_input("apply --api ollama", &body).succeeds().json();
    let text = applied["messages"][0]["content"].as_str().unwrap();
    let counts =
        ["Be brief.", "Be kind.", "<provider_instructions>"].map(|it| text.matches(it).count());
    assert!(counts == [1; 3] && text.ends_with("</provider_instructions>\n\nGo."), "{text}");
}

#[test]
fn hints_and_rules_go_under_options() {
    let manifest = "model = { thinking = 'enable_thinking', temperature = true }\n\
        hints = { thinking = 'off', temperature = '0.5' }\n[[request]]\n\
        default = { num_ctx = 8192, repetition_penalty = 1.25, keep_alive = 60, reasoning_effort = 'none', \
        chat_template_kwargs.clear_thinking = false }\nset = { max_tokens = 100 }";
    let config = "plugins.brief.allow-fields = ['num_ctx', 'keep_alive']";
    let rig = Rig::start_in(set_up(manifest, config), "", &[]);
    let mut body = request(&[said("user", "Go.")]);
    body["options"] = json!({"seed": 7, "num_predict": -1});
    let options = json!({"seed": 7, "num_predict": 100, "temperature": 0.5, "num_ctx": 8192, "repeat_penalty": 1.25});
    let expected = json!({"model": "smol:135m", "messages": [said("user", &prefaced("Go."))],
        "options": options, "think": false, "keep_alive": 60});
    assert_eq!(sent(&rig, &body), expected);

    // The server refuses `true` for a model that cannot think, and needs none for one that can.
    let dir = set_up("model.thinking = 'enable_thinking'\nhints.thinking = 'on'", "");
    let applied = dir.run_with_input("apply --api ollama", &body.to_string());
    assert_eq!(applied.succeeds().json().get("think"), None);
}

#[test]
fn a_tool_gets_its_note() {
    let dir = set_up("", "");
    dir.write("plugins/notes.md", "+++\n+++\n# tool:read\nUse whole paths.");
    let mut body = request(&[said("user", "Go.")]);
    body["tools"] =
        json!([{"type": "function", "function": {"name": "read", "description": "Reads."}}]);
    let sent = sent(&Rig::start_in(dir, "", &[]), &body);
    assert_eq!(sent["tools"][0]["function"]["description"], "Reads.\n\nUse whole paths.");
}

#[test]
fn lines_are_relayed_as_they_arrive_and_their_usage_is_counted() {
    let (rig, (go_on, paused)) = (Rig::start(""), mpsc::channel());
    rig.upstream.then(lines(&line("One")).pause(paused).write(&last_line()));
    let mut body = request(&[said("user", "Go.")]);
    let reply = Server::client().post(format!("{}{CHAT}", rig.server.url)).send(body.to_string());
    let mut received = BufReader::new(reply.unwrap().into_body().into_reader()).lines();
    assert_eq!(received.next().unwrap().unwrap(), line("One").trim());
    go_on.send(()).unwrap();
    assert_eq!(Vec::from_iter(received.map(Result::unwrap)), [last_line().trim()]);

    body["stream"] = false.into();
    rig.upstream.then(Script::json(200, &last(said("assistant", "Done."))));
    rig.server.post(CHAT, &body).has_status(200);
    let status = rig.status();
    assert_eq!([&status["input-tokens"], &status["cached-tokens"]], [6000, 2000]);
}

#[test]
fn a_stream_that_is_cut_anywhere_ends_with_an_error_line() {
    let (rig, body) = (Rig::start(""), request(&[said("user", "Go.")]));
    let (first, all) = (line("One"), line("One") + &last_line());
    for cut in [0, 5, first.len() - 1, first.len(), all.len() - 2] {
        rig.upstream.then(lines(&all[..cut]));
        let reply = rig.server.post(CHAT, &body).body;
        let kept = if cut < first.len() { "" } else { &first };
        let error: Value = serde_json::from_str(reply.strip_prefix(kept).unwrap()).unwrap();
        assert!(error["error"].is_string() && error["code"] == "upstream-cut-off", "{reply}");
    }
    for whole in [all.trim(), &format!("{first}{{\"error\":\"out of memory\"}}\n")] {
        rig.upstream.then(lines(whole));
        assert_eq!(rig.server.post(CHAT, &body).body, whole);
    }
}

#[test]
fn narration_is_retried() {
    let (rig, mut body) = (Rig::start("--retry-narration"), request(&[said("user", "go ahead")]));
    body["tools"] = json!([{"type": "function", "function": {"name": "export"}}]);
    let call = json!({"role": "assistant", "tool_calls": [{"function": {"name": "export"}}]});
    let acted = format!("{}\n", last(call));
    let thought = format!("{}\n", json!({"message": {"content": "", "thinking": "Hm."}}));
    let narrated = thought.repeat(2) + &line("Starting the export now.") + &last_line();
    rig.upstream.then(lines(&narrated)).then(lines(&acted));
    assert_eq!(rig.server.post(CHAT, &body).body, acted);
    let again = rig.upstream.take()[1].json()["messages"].take();
    assert_eq!(again.as_array().unwrap().iter().nth_back(1).unwrap()["thinking"], "Hm.Hm.");
}

#[test]
fn under_a_required_plugin_only_what_reaches_no_model_goes_bare() {
    let rig = Rig::start_in(set_up("", REQUIRED), "", &[]);
    let loads = [
        ("chat", r#"{"model": "m", "messages": [], "tools": []}"#),
        ("chat", r#"{"model": "m", "keep_alive": 0}"#),
        ("generate", r#"{"model": "m", "prompt": ""}"#),
    ];
    let others = OTHER_ROUTES.split(", ").map(|route| route.split_once(' ').unwrap());
    let others = others.map(|(method, route)| (method, route, ""));
    for (method, route, body) in others.chain(loads.map(|(route, body)| ("POST", route, body))) {
        rig.server.send(method, &format!("/api/{route}"), &[], body).has_status(418);
        let received = rig.upstream.take_one();
        assert_eq!(
            (received.target, &*received.body),
            (format!("{method} /base/api/{route}"), body)
        );
    }
    assert_eq!(rig.status()["requests"], 0);
    for (_, body) in &loads[..2] {
        assert_eq!(
            rig.dir.run_with_input("apply --api ollama", body).succeeds().stdout.trim(),
            *body
        );
    }

    let go = [said("user", "Go.")];
    for (path, body, code) in [
        ("/api/generate", json!({"model": "m", "prompt": "Go."}), "unedited-call"),
        ("/api/generate", json!({"model": "m", "prompt": "", "Prompt": "Go."}), "unedited-call"),
        ("/api/copy", json!({"source": "m", "destination": "other"}), "unedited-call"),
        ("/api/create", json!({"from": "m", "model": "other"}), "unedited-call"),
        (CHAT, json!({"model": "m", "messages": [], "Messages": go}), "invalid-body"),
        (
            CHAT,
            json!({"model": "m", "messages": [{"role": "user", "Content": "Go."}]}),
            "invalid-body",
        ),
    ] {
        let refusal = rig.server.post(path, &body).has_status(400).json();
        assert!(refusal["error"].is_string() && refusal["code"] == code, "{refusal}");
    }
    assert_eq!(rig.upstream.take().len(), 0);
}

#[test]
fn a_changed_system_text_goes_whole_under_append_only() {
    let rig = Rig::start_in(set_up("", ""), "--append-only", &[]);
    let mut messages = vec![Value::Null, said("user", &"Many words. ".repeat(400))];
    for turn in 1..4 {
        let system = format!("## Notes\n{}", "- One more.\n".repeat(turn));
        messages[0] = said("system", &system);
        let mut expected = request(&messages);
        expected["messages"][0]["content"] = format!("{OVERLAY}\n\n{system}").into();
        assert_eq!(sent(&rig, &request(&messages)), expected);
        messages.extend([said("assistant", "Done."), said("user", "More.")]);
    }
}

#[test]
fn a_changed_context_size_is_a_break_for_the_gateway_and_for_diff() {
    let rig = Rig::start("");
    let first = request(&[said("system", &"Many words. ".repeat(900)), said("user", "Go.")]);
    let mut second = first.clone();
    second["messages"]
        .as_array_mut()
        .unwrap()
        .extend([said("assistant", "Done."), said("user", "More.")]);
    second["options"] = json!({"num_ctx": 8192});
    for (name, body) in [("a.json", first), ("b.json", second)] {
        rig.dir.write(name, sent(&rig, &body).to_string());
    }
    rig.server.wait_until("the break", |_| rig.status()["breaks"].to_string().contains("num_ctx"));
    rig.dir.run("diff a.json b.json").prints(&["options.num_ctx"]);
}

#[test]
#[ignore = "needs Ollama, its Python client and a model"]
fn the_real_server_gives_the_model_the_overlay_and_the_modelfiles_system_text() {
    with_only_loopback(|| {
        let (ollama, dir) = (OllamaServer::start(), set_up("", REQUIRED));
        let gateway = dir.serve(&format!("--upstream {}/v1", ollama.url));
        let weights = std::env::var("SMOLLM2_135M").expect("see .ci/tools/llama.sh");
        let mut python = dir.command("python3");
        python.arg(repo("tests/python/call_ollama.py")).args([&ollama.url, &gateway.url, &weights]);
        let outcome = Run::of(&mut python).succeeds().json();

        assert_eq!(outcome["models"], json!(["smol:latest"]));
        assert_eq!(outcome["loaded"], json!(["load", "load"]));
        assert!(outcome["refusal"].as_str().unwrap().contains("brief is required"), "{outcome}");
        let [whole, streamed] = ["whole", "streamed"].map(|key| &outcome[key]);
        assert!(whole[0] != "" && streamed[0] != "" && outcome["chunks"].as_u64() > Some(1));
        let tokens = whole[1].as_u64().unwrap();
        assert!(streamed[1] == tokens && Some(tokens) > outcome["direct"].as_u64(), "{outcome}");
        let status = gateway.get("/api/cache").json();
        let row = status["traffic"].as_array().unwrap().iter().find(|row| row["model"] == "smol");
        let output: u64 = [whole, streamed].iter().map(|it| it[2].as_u64().unwrap()).sum();
        assert!(
            row.unwrap()["output-tokens"] == output && status["hit-rate"].is_null(),
            "{status}"
        );

        let go = said("user", "Go.");
        // The model's context holds 512 tokens.
        let long = "Many words. ".repeat(400);
        let mut looping = request(&[go.clone(), said("assistant", &long), said("tool", "Read.")]);
        looping["model"] = "smol".into();
        let refusal = gateway.post(CHAT, &looping).has_status(400).body;
        assert!(refusal.contains("context length"), "{refusal}");
        let overflowing = json!([said("user", "First."), said("assistant", &long), go]);
        for (messages, system, user) in [
            (overflowing, "Modelfile text.".into(), prefaced("Go.")),
            (json!([go]), "Modelfile text.".into(), prefaced("Go.")),
            (json!([said("system", "Own."), go]), format!("{OVERLAY}\n\nOwn."), "Go.".into()),
        ] {
            let body = json!({"model": "smol", "messages": messages, "_debug_render_only": true});
            let rendered = gateway.post(CHAT, &body).has_status(200).json();
            let expected = format!(
                "<|im_start|>system\n{system}<|im_end|>\n<|im_start|>user\n{user}<|im_end|>\n<|im_start|>assistant\n"
            );
            assert_eq!(rendered["_debug_info"]["rendered_template"], expected, "{rendered}");
        }
    });
}
