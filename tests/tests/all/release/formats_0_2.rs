//! The kinds of file that are new in `fixtures/released/0.2.0`. `formats.rs` opens the others.

use prompt_host::{Host, Lease, LiveHost, Request};
use prompt_host_tests::replicas::Valkey;
use prompt_host_tests::{Run, Scratch, Script, Upstream, column, repo, signed};
use serde_json::{Value, json};

use crate::gateway::state::holds;
use crate::release::copy_of;

const RENDER: &str = "render --strict --request request.json";

fn release() -> Scratch {
    copy_of("released/0.2.0")
}

fn read_json(dir: &Scratch, path: &str) -> Value {
    serde_json::from_str(&dir.read(path)).unwrap()
}

#[test]
fn the_variant_the_client_the_template_and_the_hints_give_the_same_body() {
    let dir = release();
    let run = dir.run(&format!("{RENDER} --client my-agent --variant next --format openai-chat"));
    assert_eq!(run.succeeds().json(), read_json(&dir, "body.json"));
}

#[test]
fn the_lock_is_written_back_whole() {
    let dir = release();
    let frozen = dir.read("host.lock");
    for version in ["1.1.0", "1.0.0"] {
        dir.run(&format!("lock acme@{version}")).succeeds().prints(&["1 change"]);
    }
    assert_eq!(dir.read("host.lock"), frozen);
}

#[test]
fn the_publisher_keeps_its_names_from_a_key_that_may_sign_others() {
    let dir = release();
    let key = signed::public_key("ours");
    let keys = format!("[trust]\nkeys = [\"{}\", ", key.lines().last().unwrap());
    dir.write("host.toml", dir.read("host.toml").replace("[trust]\nkeys = [", &keys))
        .write("plugins/acme-1.0.0.md", signed::plugin("acme-1.0.0.md"))
        .write("plugins/acme-1.0.0.md.minisig", signed::signature("acme-1.0.0.md", "ours"));
    std::fs::remove_file(dir.path("host.lock")).unwrap();
    dir.run(RENDER).exits(1).says(&["error[signature-", "acme-1.0.0.md"]);
}

/// In the head, the update and the plugin's text of the stored conversation.
const STORED_TEXTS: [&str; 3] = ["You help.", "It is 09:05.", "Acme says"];

/// Sends the stored conversation's third turn.
fn goes_on_in_its_variant(dir: &Scratch, state: &str) {
    let upstream = Upstream::start();
    let server = dir.serve(&format!("--upstream {}/v1 --state {state}", upstream.url));
    let mut body = read_json(dir, "captures/0002-received.json");
    let answer = body["messages"][2].clone();
    let turn = [answer.clone(), json!({"role": "user", "content": "Thanks."})];
    body["messages"].as_array_mut().unwrap().extend(turn);
    upstream.then(Script::json(200, &json!({"choices": [{"index": 0, "message": answer}]})));
    let headers = [("user-agent", "my-agent/1.0"), ("x-my-session", "a-session-from-0.2.0")];
    let reply = server.send("POST", "/v1/chat/completions", &headers, &body.to_string());
    assert_eq!(reply.has_status(200).header("x-prompt-host-variant"), "next");
    let sent = upstream.take_one().body;
    assert!(sent.contains("Acme says 1.1.0.") && !sent.contains("It is 09:00."), "{sent}");
    // Only a request that has found its previous turn can be seen to break the cache.
    let status = server.get("/api/cache").json();
    assert_eq!(status["breaks"].as_array().unwrap().len(), 1, "{status}");
    assert_eq!(status["store"]["failures"], 0);
    assert_eq!(server.get("/api/traffic").json()["upstreams"], json!(["default", "other"]));
}

#[test]
fn the_stored_conversation_goes_on_in_its_variant_and_its_text_is_erased() {
    let dir = release();
    let found = || {
        let files = ["state.db", "state.db-wal"].map(|it| std::fs::read(dir.path(it)));
        let bytes = files.map(Result::unwrap_or_default).concat();
        STORED_TEXTS.map(|text| holds(&bytes, text))
    };
    assert_eq!(found(), [true; 3]);
    goes_on_in_its_variant(&dir, "state.db");
    assert_eq!(found(), [false; 3]);
}

#[test]
#[ignore = "needs valkey-server"]
fn the_conversation_in_valkey_goes_on_in_its_variant_and_its_text_is_erased() {
    let rows = std::fs::read(repo("tests/fixtures/state/format-1.valkey.json")).unwrap();
    let rows: std::collections::BTreeMap<String, String> = serde_json::from_slice(&rows).unwrap();
    // With version 2, a migration began and was cut short.
    for version in ["1", "2"] {
        let valkey = Valkey::start();
        let fields = rows.iter().flat_map(|(name, value)| [&**name, &**value]);
        let hset = ["HSET", "{prompt-host}:rows"].into_iter();
        valkey.run_args(hset.chain(fields).chain(["version", version]));
        valkey.run("ZADD {prompt-host}:by-use 0 all");
        let found = || STORED_TEXTS.map(|text| holds(&valkey.dump(), text));
        assert_eq!(found(), [true; 3]);
        goes_on_in_its_variant(&release(), &valkey.url());
        assert_eq!(found(), [false; 3]);
        assert_eq!(valkey.run("HGETALL {prompt-host}:rows"), "version\n2\n");
        assert_eq!(valkey.run("EXISTS {prompt-host}:by-use"), "0\n");
    }
}

#[test]
fn the_stored_lease_gives_its_plugins() {
    let dir = release();
    let lease: Lease = serde_json::from_str(&dir.read("lease.json")).unwrap();
    assert_eq!(json!(lease), read_json(&dir, "lease.json"));
    let live = LiveHost::new(Host::builder().config(dir.path("host.toml"))).unwrap();
    let prompt = live.host_for(&lease).0.render(&Request::new("acme-1")).unwrap();
    assert!(prompt.stable().contains("Acme says 1.1.0."), "{}", prompt.stable());
}

#[test]
fn the_captures_compare_as_they_did() {
    let dir = release();
    let diff =
        |side| format!("diff captures/0001-{side}.json captures/0002-{side}.json --format json");
    assert_eq!(dir.run(&diff("received")).exits(1).json()["change"]["cause"], "timestamp");
    assert_eq!(dir.run(&diff("sent")).succeeds().json()["holds"], true);
}

/// Each attempt of a stage, as `PHASE NUMBER CAUSE`.
fn attempts(stage: &Value) -> Vec<String> {
    let describe = |it: &Value| {
        let (phase, cause) = (it["phase"].as_str(), it["failure"]["cause"].as_str());
        format!("{} {} {}", phase.unwrap_or("attempt"), it["number"], cause.unwrap_or("passed"))
    };
    stage["attempts"].as_array().unwrap().iter().map(describe).collect()
}

fn resume(dir: &Scratch, plan: &str, run: &str) -> Run {
    dir.run(&format!("run job/{plan} --dir job/{run} --resume --keep --format json")).succeeds()
}

#[test]
fn the_interrupted_run_goes_on_with_its_stored_results_and_stable_half() {
    let dir = release();
    // A render would now give other text.
    dir.write("host.toml", dir.read("host.toml").replace("/srv/agent", "/srv/moved"));
    let report = resume(&dir, "sandwich.toml", "interrupted").json();
    assert_eq!(report["result"].as_str().unwrap().trim(), "2 names are left.");
    assert_eq!(
        attempts(&report["stages"][0]),
        [
            "plan 1 passed",
            "execute 1 passed",
            "verify 1 rejected",
            "execute 2 passed",
            "verify 2 passed"
        ]
    );
    assert_eq!(
        attempts(&report["stages"][1]),
        ["plan 1 passed", "execute 1 interrupted", "execute 2 passed", "verify 1 passed"]
    );
    let system = dir.read("job/interrupted/stages/count/execute-2/system.md");
    assert!(system.contains("/srv/agent") && !system.contains("/srv/moved"), "{system}");
}

#[test]
fn the_failed_run_repeats_only_its_failed_stage() {
    let report = resume(&release(), "fan-out.toml", "failed").json();
    assert_eq!(column(&report["stages"], "output"), ["one is done.\n", "two is done.\n"]);
    assert_eq!(attempts(&report["stages"][0]), ["attempt 1 passed"]);
    assert_eq!(
        attempts(&report["stages"][1]),
        ["attempt 1 exit-status", "attempt 2 exit-status", "attempt 3 passed"]
    );
}
