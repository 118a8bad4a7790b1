//! Nothing that a request or its headers can choose takes a required plugin away.

use prompt_host_tests::Scratch;
use serde_json::{Value, json};

use crate::gateway::Rig;
use crate::gateway::apis::{APIS, Api};

const PARTS: [&str; 5] =
    ["stable_prefix", "interaction_style", "tool_call_style", "execution_bias", "dynamic_suffix"];

/// A plugin that says `NAME VERSION PART.` in every part.
fn plugin(name: &str, version: &str, more: &str) -> String {
    let parts = PARTS.map(|part| format!("# {part}\n{name} {version} {part}.\n")).concat();
    format!("+++\nname = \"{name}\"\nversion = \"{version}\"\n{more}\n+++\n{parts}")
}

/// A folder in which `guard` is required and `extra` is not.
fn set_up(config: &str) -> Scratch {
    let dir = Scratch::new();
    dir.write("plugins/guard.md", plugin("guard", "2.0.0", "models = [\"acme-*\"]"));
    dir.write("plugins/extra.md", "+++\n+++\nExtra.");
    let required = "plugin-dirs = [\"plugins\"]\nplugins.guard.required = true";
    dir.write("host.toml", format!("{required}\n{config}"));
    dir
}

/// The parts of `guard` that `text` lacks.
fn missing(text: &str, version: &str) -> Vec<&'static str> {
    PARTS.into_iter().filter(|part| !text.contains(&format!("guard {version} {part}."))).collect()
}

#[track_caller]
fn assert_whole(text: &str, version: &str) {
    assert!(missing(text, version).is_empty(), "{:?} in {text}", missing(text, version));
}

/// The body that the upstream gets.
fn sent(rig: &Rig, api: Api, headers: &[(&str, &str)], body: &Value) -> String {
    rig.exchange(api, headers, body, &json!({}));
    rig.upstream.take_one().body
}

#[test]
fn mode_none_gets_all_of_a_required_plugin_and_no_other() {
    let rig = Rig::start_in(set_up(""), "--strict", &[]);
    let none = ("x-prompt-host-mode", "none");
    for api in APIS {
        for user_agent in ["unknown/1", "codex_exec/1"] {
            let headers = [none, ("user-agent", user_agent)];
            let body = sent(&rig, api, &headers, &api.request("acme-1", "hi", false));
            assert_whole(&body, "2.0.0");
            assert!(!body.contains("Extra."), "{body}");
        }
        let unmatched = api.request("other", "hi", false);
        assert_eq!(sent(&rig, api, &[none], &unmatched), unmatched.to_string());
    }
    rig.dir.write("core.md", "Ours.\n\n## Execution Bias\nWait.");
    for core in ["", "--core core.md", "--format anthropic --message hi"] {
        let run = rig.dir.run(&format!("render --model acme-1 --mode none --strict {core}"));
        let text = run.succeeds().stdout;
        assert_whole(&text, "2.0.0");
        assert!(!text.contains("Extra.") && !text.contains("## Safety"), "{text}");
    }
}

#[test]
fn in_mode_none_a_required_plugin_is_told_minimal_and_its_failure_is_a_refusal() {
    let dir = set_up("");
    dir.write("plugins/guard.md", "+++\ntemplate = true\n+++\nThe mode is {{mode}}.");
    dir.run("render --model acme-1 --mode none").succeeds().prints(&["The mode is minimal."]);

    dir.write("plugins/guard.md", "+++\nversion = 1\n+++\nBroken.");
    dir.run("render --model acme-1 --mode none").exits(1).says(&["required-plugin-failed"]);
    let rig = Rig::start_in(dir, "", &[]);
    let body = Api::Chat.request("acme-1", "hi", false).to_string();
    let reply = rig.server.send("POST", Api::Chat.path(), &[("x-prompt-host-mode", "none")], &body);
    assert_eq!(reply.header("x-should-retry"), "false");
    assert!(reply.has_status(400).body.contains("required-plugin-failed"));
    assert_eq!(rig.upstream.take().len(), 0);
}

#[test]
fn no_agent_client_or_variant_takes_a_part_away() {
    let dir = set_up(
        "agents.quiet.personality = \"off\"\n\
         clients.zed = { user-agent = [\"zed/*\"], disable = [\"guard\"], coding-agent = true }\n\
         variants.loud.enable = [\"rival\"]\n\
         variants.old.versions.guard = \"1.0.0\"",
    );
    dir.write("plugins/rival.md", plugin("rival", "1.0.0", "opt-in = true\npriority = 100"));
    dir.write("plugins/old.md", plugin("guard", "1.0.0", "models = [\"acme-0\"]"));
    let rig = Rig::start_in(dir, "", &[]);
    let turn = Api::Chat.request("acme-1", "hi", false);
    for (header, flags) in [
        (("x-prompt-host-agent", "quiet"), "--agent quiet"),
        (("x-prompt-host-mode", "minimal"), "--mode minimal"),
        (("user-agent", "zed/1"), "--client zed"),
        (("x-prompt-host-variant", "loud"), "--variant loud"),
        (("x-prompt-host-variant", "old"), "--variant old"),
    ] {
        assert_whole(&sent(&rig, Api::Chat, &[header], &turn), "2.0.0");
        let run = rig.dir.run(&format!("render --model acme-1 {flags}")).succeeds();
        assert_whole(&run.stdout, "2.0.0");
    }
    let side_call = json!({"model": "acme-1", "messages": [{"role": "user", "content": "Title?"}]});
    let body = sent(&rig, Api::Chat, &[("user-agent", "zed/1")], &side_call);
    assert_whole(&body, "2.0.0");
    assert!(!body.contains("Extra."), "{body}");

    let asked = json!({"model": "acme-1", "personality": "off"});
    assert_whole(&rig.server.post("/api/render", &asked).has_status(200).body, "2.0.0");
    let old = rig.dir.run("render --model acme-0 --variant old").succeeds();
    assert_whole(&old.stdout, "1.0.0");
    let loud = rig.dir.run("render --model acme-1 --variant loud --verbose").succeeds();
    loud.prints(&["rival 1.0.0 stable_prefix."]).says(&["the required plugin guard overrides it"]);
}

#[test]
fn a_conversation_gets_the_current_version_for_a_model_that_its_own_does_not_match() {
    let rig = Rig::start_in(set_up(""), "", &[]);
    let session = [("x-prompt-host-conversation", "one")];
    let turn = |model| sent(&rig, Api::Chat, &session, &Api::Chat.request(model, "hi", false));
    assert_whole(&turn("acme-1"), "2.0.0");
    rig.dir.move_in("plugins/guard.md", plugin("guard", "3.0.0", ""));
    rig.server
        .wait_until("the upgrade", |it| it.render("zeta").to_string().contains("guard 3.0.0"));
    assert_whole(&turn("acme-1"), "2.0.0");
    assert_whole(&turn("zeta"), "3.0.0");
}

#[test]
fn a_required_plugin_that_is_pinned_only_for_a_variant_fails_every_other_render() {
    let dir = set_up("variants.next.versions.guard = \"2.0.0\"");
    let pin = dir.run("list --format json").json();
    let pin = pin["plugins"].as_array().unwrap().iter().find(|it| it["name"] == "guard").unwrap();
    let table = format!("[variants.next.guard]\nversion = \"2.0.0\"\nsha256 = {}", pin["sha256"]);
    dir.write("host.lock", format!("format-version = 2\n{table}"));
    assert_whole(&dir.run("render --model acme-1 --variant next").succeeds().stdout, "2.0.0");
    dir.run("render --model acme-1").exits(1).says(&["required-plugin-failed", "is not in use"]);
}

#[test]
fn the_operator_can_still_leave_a_part_out() {
    for (config, flags, part) in [
        ("plugins.guard.deny = [\"dynamic_suffix\"]", "--mode none", "dynamic_suffix"),
        ("sections.drop = [\"execution_bias\"]", "--mode none", "execution_bias"),
        ("personality = \"off\"", "", "interaction_style"),
        ("", "--personality off", "interaction_style"),
    ] {
        let run = set_up(config).run(&format!("render --model acme-1 {flags}")).succeeds();
        assert_eq!(missing(&run.stdout, "2.0.0"), [part], "{config} {flags}");
    }
}

const MODEL_CALLS: [&str; 5] = [
    "/v1beta/models/gemini-2.5-pro:batchGenerateContent",
    "/v1/projects/p/locations/l/publishers/acme/models/acme-1:streamRawPredict",
    "/v1/batches",
    "/v1/threads/thread_0123456789ab/runs",
    "/v1/Chat/Completions",
];

#[test]
fn a_call_that_cannot_be_edited_is_counted_and_is_refused_if_a_plugin_is_required() {
    for is_required in [true, false] {
        let dir = if is_required { set_up("") } else { Scratch::new() };
        let rig = Rig::start_in(dir, "--strict", &[]);
        let post = |path: &str| rig.server.post(path, &json!({"model": "acme-1"}));
        for path in MODEL_CALLS {
            let reply = post(path).has_status(if is_required { 400 } else { 418 });
            assert_eq!(reply.header("x-prompt-host-problem"), "unedited-call");
            assert_eq!(reply.body.contains("guard is required"), is_required);
            assert_eq!(rig.upstream.take().len(), usize::from(!is_required));
        }
        for path in ["/v1/embeddings", "/v1/files", "/v1/tokenize", "/v1/batches/b_1/cancel"] {
            post(path).has_status(418);
        }
        rig.server.get("/v1/batches").has_status(418);

        assert_eq!(rig.status()["requests"], MODEL_CALLS.len());
        let status = rig.dir.run(&format!("status --url {}", rig.server.url)).succeeds();
        status.prints(&[MODEL_CALLS[0], "/v1/threads/*/runs", "unedited-call x5"]);
        let series = r#"prompt_host_gateway_unedited_calls_total{path="/v1/batches"}"#;
        assert_eq!(rig.server.metric(series), 1.0);
    }
}

#[test]
fn the_paths_that_are_named_have_a_bound() {
    let rig = Rig::start("");
    (0..22).for_each(|number| drop(rig.server.post(&format!("/v1/new/{number}"), &json!({}))));
    let paths = &rig.status()["unedited"];
    assert_eq!((paths.as_object().unwrap().len(), &paths["(other)"]), (21, &2.into()));
}

#[track_caller]
fn assert_refused(rig: &Rig, path: &str, body: &Value) {
    let reply = rig.server.post(path, body).has_status(400);
    assert_eq!(reply.header("x-prompt-host-problem"), "required-plugin-skipped");
    assert_eq!(rig.upstream.take().len(), 0);
}

#[test]
fn a_thread_goes_on_only_if_it_is_known_to_have_the_plugin() {
    let (rig, api) = (Rig::start_in(set_up(""), "", &[]), Api::Anthropic);
    let request = |model: &str, previous: &str| {
        let thread = match previous {
            "" => json!({"type": "create"}),
            id => json!({"type": "continue", "previous_message_id": id}),
        };
        json!({"model": model, "messages": [{"role": "user", "content": "Hi."}], "thread": thread})
    };
    for (model, previous, id) in [
        ("acme-1", "", "msg_with1"),
        ("acme-1", "msg_with1", "msg_with2"),
        ("acme-1", "msg_with2", "msg_with3"),
        ("other", "", "msg_without1"),
        ("other", "msg_without1", "msg_without2"),
    ] {
        rig.exchange(api, &[], &request(model, previous), &json!({"id": id, "content": []}));
        assert_eq!(rig.upstream.take_one().body.contains("guard"), id == "msg_with1");
    }
    for previous in ["msg_without1", "msg_without2", "msg_unknown"] {
        assert_refused(&rig, api.path(), &request("acme-1", previous));
    }
}

#[test]
fn a_model_that_is_named_outside_model_does_not_get_past_the_plugin() {
    let (rig, api) = (Rig::start_in(set_up(""), "", &[]), Api::Chat);
    let deployed = |name: &str| format!("/v1/openai/deployments/{name}/chat/completions");
    assert_refused(&rig, &deployed("acme-1"), &api.request("other", "hi", false));
    for (key, list) in
        [("models", json!(["other", "vendor/acme-1"])), ("fallbacks", json!([{"model": "acme-1"}]))]
    {
        let mut body = api.request("other", "hi", false);
        body[key] = list;
        assert_refused(&rig, api.path(), &body);
        body["model"] = "acme-2".into();
        assert_whole(&sent(&rig, api, &[], &body), "2.0.0");
    }
    rig.server.post(&deployed("main"), &api.request("other", "hi", false)).has_status(418);
}
