//! The library's `InProcessHost`, held against the gateway.

use std::time::Duration;

use prompt_host::{Api, ApplyOptions, HttpRequest, InProcessHost, Prepared};
use prompt_host_tests::{Guest, Scratch, host_binary};
use serde_json::{Value, json};

use super::{Rig, apis};

const CHAT: &str = "https://acme.test/api/v4/chat/completions";
const PROBE: &str = r#"{"model": "acme-1", "format": "text"}"#;

fn tone(version: &str, text: &str) -> String {
    format!("+++\nname = \"tone\"\nversion = \"{version}\"\n+++\n{text}")
}

/// The client's system text gains a note on each turn.
fn turn(model: &str, number: usize) -> Value {
    let rules = Vec::from_iter((0..200).map(|it| format!("Shelf {it} is counted each week.")));
    let notes = Vec::from_iter((0..=number).map(|it| format!("- Note {it}.")));
    let system = format!("# Rules\n\n{}\n\n# Notes\n\n{}", rules.join("\n"), notes.join("\n"));
    let mut messages = vec![json!({"role": "system", "content": system})];
    for earlier in 0..=number {
        messages
            .push(json!({"role": "user", "content": format!("{earlier}: {}", rules.join(" "))}));
        messages
            .extend((earlier < number).then(|| json!({"role": "assistant", "content": "Done."})));
    }
    json!({"model": model, "messages": messages})
}

fn prepare(host: &InProcessHost, body: &Value) -> Prepared {
    host.prepare(&HttpRequest::new("POST", CHAT), body.to_string().as_bytes()).unwrap()
}

/// Gives the body, once the provider has taken it.
fn send(host: &InProcessHost, body: &Value) -> String {
    let prepared = prepare(host, body);
    prepared.turn.unwrap().record();
    prepared.body.unwrap()
}

fn wait_for(host: &InProcessHost, text: &str) {
    let has_text = |_| {
        std::thread::sleep(Duration::from_millis(50));
        host.render(PROBE).unwrap().body.contains(text)
    };
    assert!((0..1200).any(has_text), "{text} never went live");
}

#[test]
fn an_append_only_conversation_has_the_bytes_that_the_gateway_sends() {
    let dir = Scratch::new();
    dir.write("plugins/tone.md", tone("1.0.0", "Be plain."));
    let build = || InProcessHost::new(dir.builder().append_only(true)).unwrap();
    let (wrapper, bare) = (build(), build());
    let rig = Rig::start_in(dir, "--plugins plugins --append-only", &[]);
    for model in ["gpt-5.4", "acme-1"] {
        let mut sent = String::new();
        for number in 0..4 {
            let body = turn(model, number);
            rig.upstream.then(apis::Api::Chat.script(&[apis::Part::Text("Done.")], false));
            rig.post(apis::Api::Chat, &body).has_status(200);
            sent = rig.upstream.take_one().body;
            assert_eq!(send(&wrapper, &body), sent, "{model}, turn {number}");
            let applied = bare.apply(body.to_string(), &ApplyOptions::new(Api::OpenAiChat));
            assert_eq!(applied.unwrap().body, sent, "{model}, turn {number}");
        }
        assert!(sent.contains("<system_update_"), "{model}");
    }
}

#[test]
fn a_call_is_made_at_once_only_if_it_runs_no_code_and_its_body_is_short() {
    let host = InProcessHost::new(Scratch::new().builder()).unwrap();
    let options = ApplyOptions::new(Api::OpenAiChat);
    let body = |model: &str, length: usize| {
        format!(r#"{{"model":"{model}","messages":[]}}{}"#, " ".repeat(length))
    };
    // A look at the files may be due at any moment, and the slow call takes it.
    let is_made_at_once = |body: String| {
        (0..20).any(|_| {
            let slow = host.apply(&*body, &options).unwrap();
            host.apply_at_once(body.as_bytes(), &options)
                .is_some_and(|it| it.unwrap().body == slow.body)
        })
    };
    assert!(host.apply_at_once(body("gpt-5.4", 0).as_bytes(), &options).is_none());
    assert!(is_made_at_once(body("gpt-5.4", 0)));
    assert!(!is_made_at_once(body("gpt-5.4", 2 << 20)));
    assert!(!is_made_at_once(body("mimo-v2-pro", 0)));
}

#[test]
fn only_a_recorded_conversation_keeps_its_version_over_a_reload() {
    let dir = Scratch::new();
    dir.write("plugins/tone.md", tone("1.0.0", "Be plain."));
    let host = InProcessHost::new(dir.builder()).unwrap();
    let refused = |number| {
        let mut body = turn("acme-1", number);
        body["messages"][1]["content"] = "Another opening.".into();
        body
    };
    send(&host, &turn("acme-1", 0));
    drop(prepare(&host, &refused(0)));

    dir.move_in("plugins/tone.md", tone("1.1.0", "Be brief."));
    wait_for(&host, "Be brief.");
    assert_eq!(prepare(&host, &turn("acme-1", 1)).plugins, ["tone@1.0.0"]);
    assert_eq!(prepare(&host, &refused(1)).plugins, ["tone@1.1.0"]);
}

#[test]
fn what_cannot_be_edited_goes_on_with_a_warning_unless_a_plugin_is_required() {
    let dir = Scratch::new();
    dir.write("plugins/tone.md", tone("1.0.0", "Be plain."));
    let build = |config| InProcessHost::new(dir.builder().config_text(config)).unwrap();
    let (free, bound) = (build(""), build("plugins.tone.required = true"));
    let good = turn("acme-1", 0).to_string();
    for (url, key, body, code) in [
        (CHAT, "Bearer k", "{", "invalid-body"),
        (CHAT, "Bearer k", r#"{"messages": []}"#, "invalid-body"),
        (CHAT, "AWS4-HMAC-SHA256 k", &good, "signed-request"),
        ("https://acme.test/v1/messages/batches", "Bearer k", &good, "unedited-call"),
    ] {
        let request = HttpRequest::new("POST", url).header("Authorization", key);
        let request = request.header("X-Prompt-Host-Phase", "plan");
        let prepared = free.prepare(&request, body.as_bytes()).unwrap();
        assert_eq!(prepared.headers, [("Authorization".into(), key.into())]);
        assert_eq!((prepared.body, prepared.diagnostics[0].code.as_str()), (None, code));
        let refusal = request.refusal(&bound.prepare(&request, body.as_bytes()).unwrap_err());
        let error = &serde_json::from_str::<Value>(&refusal.body).unwrap()["error"];
        assert_eq!((refusal.status, error["code"].as_str()), (400, Some(code)));
    }
    dir.write("plugins/tone.md", "+++\nversion = 1\n+++\nBroken.");
    let request = HttpRequest::new("POST", CHAT);
    let failure = build("plugins.tone.required = true").prepare(&request, good.as_bytes());
    let refusal = request.refusal(&failure.unwrap_err());
    assert!(refusal.status == 400 && refusal.body.contains("required-plugin-failed"));
    assert!(refusal.headers.contains(&("x-should-retry".into(), "false".into())));

    let upload = HttpRequest::new("POST", "https://acme.test/v1/files");
    assert!(!upload.needs_body() && bound.prepare(&upload, b"").is_ok());
}

#[test]
fn a_url_under_an_upstream_has_its_provider() {
    let dir = Scratch::new();
    dir.write("plugins/tone.md", "+++\nproviders = [\"acme\"]\n+++\nBe plain.");
    let config = "[upstreams.a]\nurl = \"https://acme.test/api/v4/\"\nprovider = \"acme\"";
    let host = InProcessHost::new(dir.builder().config_text(config).provider("other")).unwrap();
    let body = turn("acme-1", 0).to_string();
    let plugins = |request| host.prepare(&request, body.as_bytes()).unwrap().plugins.len();
    assert_eq!(plugins(HttpRequest::new("POST", CHAT)), 1);
    assert_eq!(plugins(HttpRequest::new("POST", CHAT).provider("other")), 0);
    assert_eq!(plugins(HttpRequest::new("POST", CHAT.replace("v4", "v40"))), 0);
}

#[test]
fn a_well_known_host_names_the_provider_unless_the_host_has_one() {
    let dir = Scratch::new();
    dir.write("plugins/tone.md", "+++\nproviders = [\"deepseek\"]\n+++\nBe plain.");
    let body = turn("acme-1", 0).to_string();
    let plugins = |builder, name: &str| {
        let request = HttpRequest::new("POST", format!("https://{name}/chat/completions"));
        let host = InProcessHost::new(builder).unwrap();
        host.prepare(&request, body.as_bytes()).unwrap().plugins.len()
    };
    assert_eq!(plugins(dir.builder(), "api.deepseek.com"), 1);
    assert_eq!(plugins(dir.builder(), "api.deepseek.com.test"), 0);
    assert_eq!(plugins(dir.builder().provider("other"), "api.deepseek.com"), 0);
}

#[test]
fn a_binding_compiles_with_the_program_that_it_names() {
    let dir = Scratch::new();
    dir.plugin("acme", &Guest::new().prefix("From wasm."));
    let build = |compiler| {
        let options = json!({"plugins": [dir.path("plugins")], "config": null, "isolated": true,
            "disable": ["mimo-overlay", "openai-gpt5-overlay"], "compiler": compiler});
        InProcessHost::from_json(&options.to_string())
    };
    assert!(build(host_binary()).unwrap().render(PROBE).unwrap().body.contains("From wasm."));
    assert_eq!(build(dir.path("missing")).unwrap_err().code().as_str(), "host-fault");
    let misspelt = InProcessHost::from_json(r#"{"plugin": []}"#).unwrap_err();
    assert_eq!(misspelt.code().as_str(), "invalid-option");
}
