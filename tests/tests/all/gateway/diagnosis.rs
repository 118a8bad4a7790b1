use prompt_host_tests::Script;
use serde_json::{Value, json};

use crate::gateway::apis::{Api, Part, every_form};
use crate::gateway::{Rig, by_sections};

const DONE: &[Part] = &[Part::Text("Done.")];
const LONG_REPLY: &str = "This reply is long enough for its conversation to be found by it.";

#[test]
fn cached_and_written_tokens_are_read_from_each_api() {
    let rig = Rig::start("");
    for (api, stream) in every_form() {
        rig.upstream.then(api.script(DONE, stream));
        rig.post(api, &api.request("x", &format!("{api:?}"), stream)).has_status(200);
    }
    let status = rig.server.get("/api/cache").json();
    let totals = ["requests", "input-tokens", "cached-tokens", "written-tokens"]
        .map(|key| status[key].as_u64().unwrap());
    assert_eq!(totals, [6, 18_000, 12_000, 3_000]);
    assert_eq!(rig.server.metric("prompt_host_gateway_cached_tokens_total"), 12_000.0);
    rig.dir
        .run(&format!("status --url {}", rig.server.url))
        .succeeds()
        .prints(&["cache hit rate: 66.7%"]);
}

#[test]
fn each_break_has_the_cause_that_diff_gives_and_no_text_of_the_prompt() {
    let (rig, api) = (Rig::start_in(by_sections(), "--capture 1", &[]), Api::Chat);
    let mut body = api.request("gpt-5.4", "private words", false);
    let mut turn = |time: &str, cached: u64| {
        body["messages"][0]["content"] = format!("Me.\n\n## Clock\nSecret hour: {time}").into();
        api.messages(&mut body).extend([
            json!({"role": "assistant", "content": "Done."}),
            json!({"role": "user", "content": "More."}),
        ]);
        let mut reply = api.reply(DONE);
        reply["usage"]["prompt_tokens_details"]["cached_tokens"] = cached.into();
        rig.upstream.then(Script::json(200, &reply));
        rig.post(api, &body).has_status(200);
        rig.upstream.take_one().body
    };
    turn("09:00", 0);
    let (before, after) = (turn("09:00", 2048), turn("09:05", 0));
    turn("09:05", 2048);
    turn("09:05", 0);

    let breaks = || rig.server.get("/api/cache").json()["breaks"].take();
    rig.server.wait_until("the last break", |_| breaks()[0]["cause"] == "evicted");
    let diff: Value = rig
        .dir
        .write("a.json", before)
        .write("b.json", after)
        .run("diff a.json b.json --format json")
        .exits(1)
        .json();
    let found = &breaks()[1];
    assert_eq!(
        (breaks().as_array().unwrap().len(), &found["cause"], &found["fix"]),
        (2, &"timestamp".into(), &diff["change"]["fix"])
    );
    assert!(
        found["place"].as_str().unwrap().ends_with(&format!("byte {}", diff["change"]["byte"]))
    );
    assert_eq!(
        rig.server.metric(r#"prompt_host_gateway_cache_breaks_total{cause="timestamp"}"#),
        1.0
    );

    let status = rig
        .dir
        .run(&format!("status --verbose --url {}", rig.server.url))
        .succeeds()
        .prints(&["timestamp", "Clock", "move the date"]);
    for shown in [status.stdout, rig.server.log(), rig.server.get("/metrics").body] {
        assert!(!shown.contains("Secret hour") && !shown.contains("private words"));
    }
}

#[test]
fn without_capture_nothing_that_the_server_shows_has_a_heading_of_the_clients() {
    for (flags, is_shown) in [("--log-level debug", false), ("--capture 1", true)] {
        let (rig, api) = (Rig::start_in(by_sections(), flags, &[]), Api::Chat);
        let mut body = api.request("gpt-5.4", "Hi.", false);
        for text in ["## Ms Okafor\nAt 09:00.", "## Ms Okafor\nAt 09:05.", "## Mr Okafor\n", ""] {
            api.set_system(&mut body, text);
            rig.forwarded(api, &body);
            api.add_turn(&mut body, "Done.", "More.");
        }
        let traffic = rig.server.get("/api/traffic").json();
        let turns = format!("/api/traffic/{}", traffic["conversations"][0]["id"].as_str().unwrap());
        let status = rig.dir.run(&format!("status --verbose --url {}", rig.server.url)).stdout;
        assert!(status.contains("the client's line 2"), "{status}");
        for shown in
            [status, traffic.to_string(), rig.status().to_string(), rig.server.get(&turns).body]
        {
            assert_eq!(shown.contains("Okafor"), is_shown, "{shown}");
        }
        assert!(!(rig.server.log() + &rig.server.get("/metrics").body).contains("Okafor"));
    }
}

#[test]
fn without_capture_a_break_names_no_tool_and_no_role_of_the_clients_own() {
    for (flags, expected) in
        [("", ["message 1", "tool 1"]), ("--capture 1", ["message 1 `Okafor`", "tool 1 `read`"])]
    {
        let (rig, api) = (Rig::start(flags), Api::Chat);
        let mut body = api.request("gpt-5.4", "Hi.", false);
        let session = [("x-prompt-host-conversation", "one")];
        let mut turn = |pointer: &str, value: &str| {
            *body.pointer_mut(pointer).unwrap() = value.into();
            let mut reply = api.reply(&[Part::Text(LONG_REPLY)]);
            reply["usage"].take();
            rig.exchange(api, &session, &body, &reply);
            api.add_turn(&mut body, LONG_REPLY, "More.");
        };
        turn("/messages/1/role", "user");
        turn("/messages/1/role", "Okafor");
        turn("/tools/0/function/name", "okafor");
        rig.server.wait_until("both breaks", |_| rig.status()["breaks"][1].is_object());
        let breaks = rig.status()["breaks"].take();
        let place = |index: usize| breaks[index]["place"].as_str().unwrap().split(',').next();
        assert_eq!([place(1), place(0)], expected.map(Some));
    }
}

#[test]
fn a_refused_header_is_counted_under_its_model() {
    let (rig, api) = (Rig::start(""), Api::Chat);
    let body = api.request("acme-1", "Hi.", false).to_string();
    rig.server.send("POST", api.path(), &[("x-prompt-host-mode", "?")], &body).has_status(400);
    assert_eq!(rig.status()["traffic"][0]["model"], "acme-1");
}

#[test]
fn a_bare_request_says_so_beside_any_other_problem() {
    let dir = by_sections();
    dir.write("plugins/broken.md", "+++\nversion = 1\n+++\nBroken.");
    let (rig, api) = (Rig::start_in(dir, "--plugins plugins", &[]), Api::Chat);
    let reply = rig.exchange(api, &[], &api.request("acme-1", "Hi.", false), &json!({}));
    let codes = reply.header("x-prompt-host-problem");
    assert!(codes.contains("no-plugin-applied") && codes.contains(','), "{codes}");
}

#[test]
fn the_metric_of_saved_tokens_has_its_documented_kinds() {
    let metrics = Rig::start("").server.get("/metrics").body;
    for kind in ["saved", "savable"] {
        assert!(metrics.contains(&format!(r#"append_only_tokens_total{{kind="{kind}"}}"#)));
    }
}
