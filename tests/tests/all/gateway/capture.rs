//! `--capture`, and `host status --capture DIR`.

use serde_json::{Value, json};

use crate::gateway::Rig;
use crate::gateway::apis::{Api, Part};

#[test]
fn the_last_requests_are_kept_as_received_and_as_sent_and_diff_reads_them() {
    let (rig, api) = (Rig::start("--capture 2"), Api::Chat);
    let mut body = api.request("gpt-5.4", "hi", false);
    let mut bodies = Vec::new();
    for time in ["09:00", "09:00", "09:05"] {
        api.set_system(&mut body, &format!("It is {time}."));
        rig.exchange(api, &[], &body, &api.reply(&[Part::Text("Done.")]));
        bodies.push([body.to_string(), rig.upstream.take_one().body]);
        api.add_turn(&mut body, "Done.", "More.");
    }
    let save = format!("status --url {} --capture out --format json", rig.server.url);
    let status = rig.dir.run(&save).succeeds().says(&["wrote 2 requests to out"]).json();
    let files = |number| {
        ["received", "sent"].map(|side| rig.dir.read(&format!("out/000{number}-{side}.json")))
    };
    assert_eq!([files(2), files(3)], bodies[1..]);
    assert!(!rig.dir.path("out/0001-sent.json").exists());
    rig.dir.run("diff out/0002-sent.json out/0003-sent.json").exits(1).prints(&["timestamp"]);

    let index: Value = serde_json::from_str(&rig.dir.read("out/index.json")).unwrap();
    let found = &status["cache"]["breaks"][0];
    assert_eq!((&found["request"], &found["conversation"]), (&3.into(), &index[1]["conversation"]));
    assert_eq!((&index[0]["line"], &index[0]["client"]), (&index[1]["line"], &"other".into()));
}

#[test]
fn no_credential_is_captured_from_a_header_the_query_or_the_body() {
    let (rig, api) = (Rig::start("--capture 5"), Api::Responses);
    let mut body = api.request("gpt-5.4", "hi", false);
    let schema = json!({"properties": {"headers": {"type": "string"}}});
    body["api_key"] = "secret-1".into();
    body["mcp_servers"] = json!([{"url": "https://u:secret-2@mcp.invalid/?t=secret-2", "authorization_token": "secret-2"}]);
    body["data_sources"] = json!([{"parameters": {"authentication": {"key": "secret-7"}}}]);
    body["extra"] = json!({"apiKey": "secret-8", "AWS_SECRET_ACCESS_KEY": "secret-9"});
    let listed = json!({"type": "additional_tools", "tools": [{"type": "mcp", "Authorization": "secret-10"}]});
    api.messages(&mut body).insert(0, listed);
    body["tools"] = json!([
        {"type": "mcp", "authorization": "secret-3", "headers": {"x-key": "secret-4"}},
        {"type": "function", "name": "fetch", "parameters": schema},
    ]);
    rig.upstream.then(api.script(&[], false));
    let headers = [("authorization", "Bearer secret-5")];
    rig.server
        .send("POST", "/v1/responses?key=secret-6", &headers, &body.to_string())
        .has_status(200);
    assert_eq!(rig.upstream.take_one().body.matches("secret-").count(), 10);

    rig.dir.run(&format!("status --url {} --capture out", rig.server.url)).succeeds();
    for file in ["0001-received.json", "0001-sent.json", "index.json"] {
        assert!(!rig.dir.read(&format!("out/{file}")).contains("secret-"), "{file}");
    }
    assert!(rig.dir.read("out/0001-sent.json").contains(&schema.to_string()));
}

#[test]
fn with_capture_off_there_is_nothing_to_get() {
    let (rig, api) = (Rig::start(""), Api::Chat);
    rig.forwarded(api, &api.request("gpt-5.4", "hi", false));
    for path in ["/api/captures", "/api/captures/1"] {
        rig.server.get(path).is_error(404, "not-captured");
    }
    let run = rig.dir.run(&format!("status --url {} --capture out", rig.server.url));
    run.exits(1).says(&["not-captured", "--capture 50"]);
    assert!(!rig.dir.path("out").exists());
}
