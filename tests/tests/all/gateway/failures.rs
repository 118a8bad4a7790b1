use std::net::TcpListener;
use std::sync::mpsc;

use prompt_host_tests::{Scratch, Script};
use serde_json::Value;

use crate::gateway::Rig;
use crate::gateway::apis::{APIS, Api, Part};

const TEXT: &[Part] = &[Part::Text("One two three.")];

#[track_caller]
fn assert_shape(api: Api, error: &Value, code: &str) {
    assert_eq!(error["error"]["code"], code, "{error}");
    assert!(error["error"]["message"].as_str().unwrap().starts_with("prompt-host: "));
    assert_eq!(
        error["error"]["type"],
        if api == Api::Anthropic { "api_error" } else { "server_error" }
    );
}

fn last_event(body: &str) -> Value {
    serde_json::from_str(body.trim_end().rsplit_once("data: ").unwrap().1).unwrap()
}

#[test]
fn an_upstream_that_is_down_gives_502_in_each_apis_shape() {
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let dir = Scratch::new();
    let server = dir.serve(&format!("--upstream http://{closed}/v1"));
    for api in APIS {
        let error =
            server.post(api.path(), &api.request("gpt-5.4", "hi", true)).has_status(502).json();
        assert_shape(api, &error, "upstream-unreachable");
        assert_eq!(error["type"] == "error", api == Api::Anthropic);
    }
}

#[test]
fn an_upstream_that_hangs_gives_an_error_before_or_within_the_stream() {
    let (rig, api) = (Rig::start("--upstream-timeout 2"), Api::Anthropic);
    rig.upstream.then(Script::silence().linger(mpsc::channel().0));
    assert_shape(
        api,
        &rig.post(api, &api.request("x", "hi", false)).has_status(504).json(),
        "upstream-timeout",
    );
    rig.upstream.then(Script::stream(&api.events(TEXT)[..3]).linger(mpsc::channel().0));
    assert_shape(
        api,
        &last_event(&rig.post(api, &api.request("x", "hi", true)).body),
        "upstream-timeout",
    );
}

#[test]
fn a_reply_that_breaks_off_never_looks_whole() {
    for flags in ["", "--retry-narration --buffer-commentary"] {
        let rig = Rig::start(flags);
        for api in APIS {
            let events = api.events(TEXT);
            let start = events[..3].concat();
            for tail in ["", &events[3][..events[3].len() - 9]] {
                rig.upstream.then(Script::stream(&events[..3]).write(tail));
                let body =
                    rig.post(api, &api.request("gpt-5.4", "go ahead", true)).has_status(200).body;
                assert_eq!(
                    body.strip_prefix(&start).unwrap().matches("data: ").count(),
                    1,
                    "{body}"
                );
                assert_shape(api, &last_event(&body), "upstream-cut-off");
            }
            let whole = api.wire(TEXT, false);
            for length in [&[("content-length", "9999")][..], &[]] {
                let headers = [&[("content-type", "application/json")], length].concat();
                rig.upstream.then(Script::head(200, &headers).write(&whole[..whole.len() / 2]));
                assert_shape(
                    api,
                    &rig.post(api, &api.request("x", "hi", false)).has_status(502).json(),
                    "upstream-cut-off",
                );
            }
        }
    }
}

#[test]
fn whole_streams_in_other_spellings_pass_unchanged() {
    let rig = Rig::start("");
    let stream = Api::Chat.wire(TEXT, true);
    let upstreams_own_error = "data: {\"error\": {\"message\": \"overloaded\"}}\n\n".to_owned();
    for variant in [
        stream.replace('\n', "\r\n"),
        format!("\u{feff}: ping\n\n{}", stream.replace("data: ", "data:")),
        stream.replace("data: [DONE]\n\n", ""),
        stream.trim_end().into(),
        upstreams_own_error,
    ] {
        rig.upstream.then(Script::stream(std::slice::from_ref(&variant)));
        assert_eq!(rig.post(Api::Chat, &Api::Chat.request("x", "hi", true)).body, variant);
    }
}

#[test]
fn a_bad_header_or_a_failed_required_plugin_stops_the_request_with_its_cause() {
    let dir = Scratch::new();
    dir.write("host.toml", "[plugins.acme]\nrequired = true\nsettings = { no = \"such\" }");
    dir.write("plugins/acme.md", "+++\nmodels = [\"acme-*\"]\n+++\nAcme.");
    let rig = Rig::start_in(dir, "--plugins plugins", &[]);
    let body = Api::Chat.request("x", "hi", false).to_string();
    let refusal = rig
        .server
        .send("POST", Api::Chat.path(), &[("x-prompt-host-mode", "minimall")], &body)
        .has_status(400);
    assert!(
        refusal.body.contains("x-prompt-host-mode")
            && refusal.body.contains("did you mean `minimal`")
    );
    let failure = rig.post(Api::Chat, &Api::Chat.request("acme-1", "hi", false)).has_status(400);
    assert!(
        failure.body.contains("required-plugin-failed") && failure.body.contains("no setting `no`")
    );
    assert_eq!(rig.upstream.take().len(), 0);
}

#[test]
fn a_bad_upstream_url_is_wrong_usage() {
    let dir = Scratch::new();
    dir.run("serve --listen 127.0.0.1:0 --upstream 127.0.0.1/v1")
        .exits(2)
        .says(&["not an http or https URL"]);
    let run =
        dir.run("serve --listen 127.0.0.1:0 --upstream http://me:hunter2@127.0.0.1/v1").exits(2);
    assert!(!run.says(&["contains credentials"]).stderr.contains("hunter2"));
    dir.run("serve --retry-narration").exits(2).says(&["--upstream"]);
}

#[test]
fn with_several_choices_the_end_of_one_is_not_the_end_of_the_stream() {
    let (rig, api) = (Rig::start(""), Api::Chat);
    let mut events = api.events(TEXT);
    *events.last_mut().unwrap() = events[1].replace("\"index\":0", "\"index\":1");
    rig.upstream.then(Script::stream(&events));
    assert_shape(
        api,
        &last_event(&rig.post(api, &api.request("x", "hi", true)).body),
        "upstream-cut-off",
    );
}

#[test]
fn a_missing_token_is_refused_in_the_apis_shape() {
    let rig = Rig::start_in(Scratch::new(), "", &[("PROMPT_HOST_TOKEN", "secret")]);
    let refusal =
        rig.post(Api::Anthropic, &Api::Anthropic.request("x", "hi", false)).has_status(401).json();
    assert_eq!(
        (&refusal["type"], &refusal["error"]["code"]),
        (&"error".into(), &"token-required".into())
    );
}
