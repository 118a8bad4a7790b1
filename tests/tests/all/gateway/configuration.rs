//! `[gateway]` and `[upstreams]` in host.toml.

use prompt_host_tests::{Scratch, Script, Upstream};
use serde_json::json;

use crate::gateway::apis::Api;
use crate::gateway::retry::{ACTION, NARRATION};

const API: Api = Api::Chat;

#[test]
fn each_upstream_gets_only_its_own_requests_and_gives_its_own_provider() {
    let (dir, main, other) = (Scratch::new(), Upstream::start(), Upstream::start());
    dir.write("plugins/acme.md", "+++\nmodels = [\"*\"]\nproviders = [\"acme\"]\n+++\nFor Acme.");
    let named = format!("[upstreams.other]\nurl = \"{}/b\"\nprovider = \"acme\"", other.url);
    dir.write("host.toml", format!("gateway.upstream = \"{}/a\"\n{named}", main.url));
    let server = dir.serve("--plugins plugins");
    for (base, upstream, target, is_acme) in [
        ("", &main, "POST /a/chat/completions", false),
        ("/to/other", &other, "POST /b/chat/completions", true),
    ] {
        upstream.then(API.script(ACTION, false));
        server
            .post(&format!("{base}{}", API.path()), &API.request("x", "hi", false))
            .has_status(200);
        let sent = upstream.take_one();
        assert_eq!((&*sent.target, sent.body.contains("For Acme.")), (target, is_acme));
    }
    assert_eq!(main.take().len() + other.take().len(), 0);
}

#[test]
fn a_path_with_no_upstream_is_a_404_that_names_none() {
    let (dir, upstream) = (Scratch::new(), Upstream::start());
    dir.write("host.toml", format!("upstreams.secret.url = \"{}/v1\"", upstream.url));
    let server = dir.serve("");
    for path in ["/to/nobody/v1/messages", "/v1/messages"] {
        let reply = server.post(path, &json!({})).has_status(404);
        assert_eq!(reply.json()["error"]["type"], "not_found_error");
        assert!(!reply.body.contains("secret") && !reply.body.contains("127.0.0.1"));
    }
    server.post("/to/secret/messages", &json!({})).has_status(404);
    server.get("/to/secret/v1/%2e%2e/admin").has_status(400);
    assert_eq!(upstream.take().len(), 0);
}

#[test]
fn under_to_the_authorization_is_the_providers() {
    let (dir, upstream) = (Scratch::new(), Upstream::start());
    dir.write("host.toml", format!("upstreams.a.url = \"{}/v1\"", upstream.url));
    let server = dir.serve_with("", &[("PROMPT_HOST_TOKEN", "ours")]);
    let post = |headers: &[_]| server.send("POST", "/to/a/v1/messages", headers, "{}");
    let refusal = post(&[("authorization", "Bearer ours")]).has_status(401);
    assert_eq!(refusal.json()["error"]["type"], "authentication_error");
    upstream.then(Script::head(204, &[]));
    post(&[("authorization", "Bearer theirs"), ("x-prompt-host-token", "ours")]).has_status(204);
    assert_eq!(upstream.take_one().header("authorization"), Some("Bearer theirs"));
}

#[test]
fn a_key_works_as_its_flag_does_and_the_flag_wins() {
    for (key, flags, requests) in [
        ("retry-narration = true", "", 2),
        ("retry-narration = true", "--retry-narration=false", 1),
        ("retry-narration = false", "--retry-narration --capture 1000", 2),
    ] {
        let (dir, upstream) = (Scratch::new(), Upstream::start());
        dir.write(
            "host.toml",
            format!("[gateway]\n{key}\n[upstreams.a]\nurl = \"{}\"", upstream.url),
        );
        upstream.then(API.script(NARRATION, false)).then(API.script(ACTION, false));
        let request = API.request("x", "go ahead", false);
        dir.serve(flags).post("/to/a/v1/chat/completions", &request).has_status(200);
        assert_eq!(upstream.take().len(), requests, "{key} {flags}");
    }
    let (dir, of_key, of_flag) = (Scratch::new(), Upstream::start(), Upstream::start());
    dir.write("host.toml", format!("gateway.upstream = \"{}\"", of_key.url));
    dir.serve(&format!("--upstream {}", of_flag.url)).get("/v1/models");
    assert_eq!((of_key.take().len(), of_flag.take().len()), (0, 1));
}

#[test]
fn a_bad_table_stops_the_start_and_names_its_key() {
    let dir = Scratch::new();
    for (text, said) in [
        ("gateway.capture = 1001", "at most 1000"),
        ("gateway.upstream-timeout = 0", "gateway.upstream-timeout"),
        ("gateway.upstreem = \"x\"", "did you mean `upstream`"),
        ("gateway.upstream = \"127.0.0.1/v1\"", "`gateway.upstream` is not an http"),
        ("gateway.upstream = \"http://127.0.0.1/chat/completions\"", "ends in `/chat/completions`"),
        ("upstreams.a.url = \"http://127.0.0.1/a/v1/messages/\"", "ends in `/messages/`"),
        (
            "upstreams.a.url = \"http://127.0.0.1/codex/responses?k=hunter2\"",
            "ends in `/responses`",
        ),
        ("upstreams.a.url = \"http://127.0.0.1/api/chat\"", "ends in `/api/chat`"),
        (
            "upstreams.a.url = \"http://127.0.0.1/v1beta/models/m:generateContent\"",
            "models/m:generateContent`",
        ),
        ("upstreams.a.url = \"http://127.0.0.1/v1?key=${KEY}\"", "expands no variables"),
        ("cache-dir = \"$HOME/cache\"", "expands no variables"),
        ("upstreams.a.provider = \"acme\"", "missing field `url`"),
        (
            "upstreams.a.url = \"http://me:hunter2@127.0.0.1\"",
            "`upstreams.a.url` contains credentials",
        ),
        ("upstreams.\"a/b\".url = \"http://127.0.0.1\"", "an upstream's name has"),
        ("upstreams.default.url = \"http://127.0.0.1\"", "the upstream at /v1"),
    ] {
        let run = dir.write("host.toml", text).run("serve --listen 127.0.0.1:0").exits(1);
        assert!(!run.says(&["invalid-config", said]).stderr.contains("hunter2"));
    }
    dir.run("serve --upstream http://127.0.0.1 --capture 1001").exits(2).says(&["1000"]);
}

#[test]
fn a_base_url_may_only_look_like_an_endpoint() {
    let (dir, upstream) = (Scratch::new(), Upstream::start());
    for base in ["/api/chat/", "/models", "/openai/deployments/messages-eu", "/a$b"] {
        dir.serve(&format!("--upstream {}{base}", upstream.url)).get("/v1/files");
        assert_eq!(upstream.take_one().target, format!("GET {}/files", base.trim_end_matches('/')));
    }
    let line = format!("wrap --upstream {}/v1/chat/completions -- true", upstream.url);
    dir.run(&line).says(&["`--upstream` ends in `/chat/completions`"]);
}

#[test]
fn a_variable_in_the_state_is_an_error_and_no_file() {
    let dir = Scratch::new();
    for state in
        ["${STATE}", "$STATE", "$(STATE)", "${STATE:-a}", "redis://:${hunter2}@127.0.0.1:1"]
    {
        dir.write("host.toml", format!("gateway.state = {state:?}"));
        let run = dir.run("serve --listen 127.0.0.1:0 --upstream http://127.0.0.1:1").exits(1);
        assert!(!run.says(&["`state`", "expands no variables"]).stderr.contains("hunter2"));
        assert!(!dir.path(state).exists());
    }
}

#[test]
fn a_change_is_reported_and_waits_for_a_restart() {
    let (dir, first, second) = (Scratch::new(), Upstream::start(), Upstream::start());
    let naming = |upstream: &Upstream| format!("upstreams.a.url = \"{}\"\n", upstream.url);
    let server = dir.write("host.toml", naming(&first)).serve("");
    let status = || dir.run(&format!("status --url {}", server.url)).succeeds().stderr;

    dir.move_in("host.toml", naming(&second) + "gateway.capture = 1");
    server.wait_until("the report", |_| status().contains("warning[restart-needed]"));
    assert!(status().contains("`[gateway]` has") && status().contains("`[upstreams]` has"));
    server.get("/to/a/v1/models");
    assert_eq!((first.take().len(), second.take().len()), (1, 0));

    dir.move_in("host.toml", naming(&first));
    server.wait_until("the end of the report", |_| !status().contains("restart-needed"));
}
