use prompt_host_tests::Script;
use serde_json::{Value, json};

use crate::gateway::apis::{Api, Part, every_form};
use crate::gateway::{Rig, by_sections};

const DONE: &[Part] = &[Part::Text("Done.")];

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
