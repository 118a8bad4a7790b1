//! What replies' headers, `host status` and the metrics say of the traffic.

use prompt_host_tests::{Scratch, Script};
use serde_json::{Value, json};

use crate::gateway::apis::{Api, Part, every_form};
use crate::gateway::{BY_SECTIONS, Rig, by_sections};

const DONE: &[Part] = &[Part::Text("Done.")];

#[test]
fn a_reply_says_which_plugins_applied_and_why_none_did() {
    let dir = by_sections();
    dir.write(
        "plugins/acme.md",
        "+++\nversion = \"1.2.0\"\nmodels = [\"acme-*\"]\n+++\n# execution_bias\nAct.",
    )
    .write("plugins/base.md", "+++\nmodels = [\"acme-*\"]\n+++\nBase.");
    let rig = Rig::start_in(dir, "--plugins plugins", &[]);
    let told = |api: Api, script: Script, user_agent: &str, body: &str| {
        rig.upstream.then(script);
        let reply = rig.server.send("POST", api.path(), &[("user-agent", user_agent)], body);
        ["client", "plugins", "problem"]
            .map(|name| reply.header(&format!("x-prompt-host-{name}")).to_owned())
    };
    for (api, stream) in every_form() {
        let body = api.request("acme-1", "hi", stream).to_string();
        let plugins = "acme@1.2.0,base@0.0.0";
        assert_eq!(
            told(api, api.script(DONE, stream), "curl/8", &body),
            ["other", plugins, "section-replaced"]
        );
        assert_eq!(told(api, Script::head(429, &[]), "pi/1.10.0", &body), ["pi", plugins, ""]);
    }
    let api = Api::Chat;
    let unmatched = api.request("x", "hi", false).to_string();
    assert_eq!(
        told(api, api.script(DONE, false), "x", &unmatched),
        ["other", "", "no-plugin-applied"]
    );
    assert_eq!(told(api, Script::head(400, &[]), "x", "{"), ["other", "", "invalid-body"]);
    let status =
        rig.dir.run(&format!("status --url {}", rig.server.url)).prints(&["429 x6"]).stdout;
    let column = |text| status.lines().find_map(|line| line.find(text)).unwrap();
    assert_eq!(column("section-replaced x6"), column("PROBLEMS"));
    assert_eq!(column("no-plugin-applied x1"), column("NO OVERLAY"));
}

#[test]
fn a_body_that_cannot_be_read_goes_on_bare_only_if_nothing_needs_the_overlay() {
    let long_name = json!({"model": "x", "messages": [], "tools": [{"name": "n".repeat(300)}]});
    for (config, flags, reason) in [
        ("plugins.personality.required = true", "", Some("personality is required")),
        ("", "--strict", Some("the server is strict")),
        ("", "", None),
    ] {
        let dir = Scratch::new();
        dir.write("host.toml", config);
        let rig = Rig::start_in(dir, flags, &[]);
        for (body, cause) in [
            ("{".into(), "not valid JSON"),
            (r#"{"messages": []}"#.into(), "names no `model`"),
            (r#"{"model": "x", "system": 5, "messages": []}"#.into(), "neither text nor parts"),
            (long_name.to_string(), "longer than 256 bytes"),
        ] {
            let reply = rig.server.send("POST", Api::Anthropic.path(), &[], &body);
            match reason {
                Some(reason) => {
                    let error = reply.has_status(400).body;
                    assert!(error.contains(reason) && error.contains(cause), "{error}");
                    assert!(rig.upstream.take().is_empty());
                }
                None => assert_eq!(rig.upstream.take_one().body, body),
            }
        }
    }
}

#[test]
fn traffic_is_split_by_upstream_client_and_model_with_its_errors() {
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let dir = Scratch::new();
    dir.write("host.toml", format!("{BY_SECTIONS}upstreams.down.url = \"http://{closed}/v1\""));
    let (rig, api) = (Rig::start_in(dir, "", &[]), Api::Chat);
    let body = api.request("gpt-5.4", "hi", false);
    rig.exchange(api, &[("user-agent", "QwenCode/0.24.4")], &body, &api.reply(DONE));
    let failed = rig.server.post("/to/down/v1/chat/completions", &body).has_status(502);
    assert_eq!(failed.header("x-prompt-host-problem"), "section-replaced,upstream-unreachable");
    rig.upstream.then(Script::stream(&api.events(DONE)[..1]));
    rig.post(api, &api.request("a\"b\\\n<i>", "hi", true));
    rig.upstream.then(Script::stream(&api.events(DONE)[..1]));
    rig.post(api, &api.request("a\"b\\<i>", "hi", true));

    let qwen = r#"upstream="default",client="qwen-code",model="gpt-5.4""#;
    for (series, value) in [
        (format!("requests_total{{{qwen}}}"), 1.0),
        (format!("tokens_total{{{qwen},kind=\"cached\"}}"), 2000.0),
        (format!("tokens_total{{{qwen},kind=\"output\"}}"), 9.0),
        (r#"errors_total{upstream="down",client="other",model="gpt-5.4",error="upstream-unreachable"}"#.into(), 1.0),
        (r#"errors_total{upstream="default",client="other",model="a\"b\\<i>",error="upstream-cut-off"}"#.into(), 1.0),
    ] {
        assert_eq!(rig.server.metric(&format!("prompt_host_gateway_traffic_{series}")), value, "{series}");
    }
    let status = rig.dir.run(&format!("status --url {}", rig.server.url)).succeeds();
    status.prints(&["4 requests, 3 failed", "qwen-code", "66.7%", "upstream-unreachable x1"]);
}

#[test]
fn the_models_that_get_a_label_are_bounded() {
    let (rig, api) = (Rig::start(""), Api::Chat);
    for number in 0..205 {
        rig.post(api, &api.request(&format!("model-{number}"), "hi", false));
    }
    let status = rig.status();
    let rows = status["traffic"].as_array().unwrap();
    assert_eq!(
        (rows.len(), &rows[0]["model"], &rows[0]["requests"]),
        (201, &"(other)".into(), &5.into())
    );
}

#[test]
fn silence_on_cached_tokens_is_a_miss_only_where_the_upstream_ever_reports_them() {
    let (rig, api) = (Rig::start(""), Api::Chat);
    let with_details = |model: &str, details: Value| {
        let mut reply = api.reply(DONE);
        reply["usage"] = json!({"prompt_tokens": 1000, "prompt_tokens_details": details});
        rig.exchange(api, &[], &api.request(model, "hi", false), &reply);
        rig.status()["hit-rate"].as_f64()
    };
    assert_eq!([with_details("silent", Value::Null), with_details("x", Value::Null)], [None; 2]);
    assert_eq!(with_details("x", json!({"cached_tokens": 900})), Some(0.45));
    with_details("x", Value::Null);
    assert_eq!(with_details("x", Value::Null), Some(0.225));
}

#[test]
fn status_shows_the_versions_that_conversations_hold() {
    let dir = Scratch::new();
    let plugin =
        |version: &str| format!("+++\nname = \"acme\"\nversion = \"{version}\"\n+++\nAcme.");
    dir.write("plugins/acme.md", plugin("1.0.0"));
    let (rig, api) = (Rig::start_in(dir, "--plugins plugins", &[]), Api::Chat);
    let open = || rig.forwarded(api, &api.request("x", "hi", false));
    open();
    open();
    rig.dir.move_in("plugins/acme.md", plugin("2.0.0"));
    rig.server.wait_until("the upgrade", |it| it.get("/api/plugins").body.contains("2.0.0"));
    open();
    let leases = &rig.status()["leases"];
    assert_eq!([&leases["acme@1.0.0"], &leases["acme@2.0.0"]], [2, 1]);
    assert_eq!(
        rig.server.metric(r#"prompt_host_gateway_leases{plugin="acme",version="1.0.0"}"#),
        2.0
    );
    rig.dir
        .run(&format!("status --url {}", rig.server.url))
        .prints(&["acme@1.0.0", "3 conversations"]);
}
