//! Metrics, the log and `host status`.

use std::fs::File;

use serde_json::json;

use crate::service::*;

const DROPPED_LINES: &str = "prompt_host_log_lines_dropped_total";
const NOTICE: &str = "log lines were dropped";

#[test]
fn each_plugin_is_accounted_for() {
    let scratch = set_up("[limits]\nfuel = 1000000");
    scratch.plugin("steady", &Guest::new().prefix("Steady."));
    scratch.plugin("burner", &Guest::new().on_turn(ENDLESS_LOOP));
    let server = scratch.serve("");
    for _ in 0..3 {
        assert!(stable(&server).contains("Steady."));
    }
    let metric = |series: &str| server.metric(&format!("prompt_host_{series}"));
    for (series, value) in [
        (r#"plugin_calls_total{plugin="steady"}"#, 1.0),
        (r#"plugin_memo_hits_total{plugin="steady"}"#, 2.0),
        (r#"plugin_calls_total{plugin="burner"}"#, 4.0),
        (r#"plugin_call_seconds_count{plugin="burner"}"#, 4.0),
        (r#"plugin_failures_total{plugin="burner",code="fuel-limit"}"#, 3.0),
        (r#"render_problems_total{code="fuel-limit"}"#, 3.0),
        (r#"http_requests_total{route="/api/render",status="200"}"#, 3.0),
        ("generation", 1.0),
    ] {
        assert_eq!(metric(series), value, "{series}");
    }
    assert!(metric(r#"plugin_fuel_total{plugin="burner"}"#) >= 3e6);

    let listed = server.get("/api/plugins").json();
    assert_eq!(plugin(&listed, "burner")["calls"], 4);
    assert_eq!(plugin(&listed, "burner")["failures"], json!({ "fuel-limit": 3 }));
    let status = |flags: &str| scratch.run(&format!("status --url {} {flags}", server.url));
    let mut with_cache = listed.clone();
    with_cache["cache"] = server.get("/api/cache").json();
    assert_eq!(status("--format json --strict").succeeds().json(), with_cache);
    status("").succeeds().prints(&["generation 1", "burner", "FAILURES"]);
    status("--verbose").succeeds().prints(&["fuel-limit x3", "plugins/burner.wasm"]);

    scratch.move_in("plugins/steady.wasm", "cut short");
    wait_for_problem(&server, "last-good-kept");
    status("").succeeds().says(&["not-a-plugin", "steady 1.0.0, the last good version"]);
    status("--strict").exits(1);
    assert_eq!(metric(r#"reloads_total{outcome="partial"}"#), 1.0);
    assert_eq!(metric("load_problems"), 2.0);
}

#[test]
fn two_plugins_with_the_same_bytes_are_counted_apart() {
    let scratch = set_up("[plugins.idle]\nmodels = [\"another-model\"]");
    scratch.write("plugins/busy.md", "+++\n+++\nSame.").write("plugins/idle.md", "+++\n+++\nSame.");
    let server = scratch.serve("");
    assert!(stable(&server).contains("Same."));
    let listed = server.get("/api/plugins").json();
    let [busy, idle] = ["busy", "idle"].map(|name| plugin(&listed, name));
    assert_eq!(busy["sha256"], idle["sha256"]);
    assert_eq!([&busy["calls"], &idle["calls"]], [1, 0]);
}

#[test]
fn status_finds_the_configured_server_or_says_that_it_cannot() {
    let scratch = set_up("");
    let server = scratch.serve("");
    configure(&scratch, &format!("[server]\nlisten = \"{}\"", server.address()));
    scratch.run("status").succeeds().prints(&["personality"]);
    let elsewhere = format!("status --url {}/elsewhere", server.url);
    scratch.run(&elsewhere).exits(1).says(&["server-unreachable", "404"]);

    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let line = format!("status --url {}", silent.local_addr().unwrap());
    std::thread::spawn(move || drop(silent.accept()));
    scratch.run(&line).exits(1).says(&["server-unreachable", "host serve"]);
}

#[test]
fn the_log_and_the_metrics_hold_no_text_of_a_prompt_or_a_request() {
    let scratch = set_up("workspace = \"ws\"\n[bootstrap]\nmax-chars = 300");
    scratch.write("ws/AGENTS.md", "# PRIVATE heading\nPRIVATE text.\n".repeat(50));
    scratch.plugin("refused", &Guest::new().prefix("PRIVATE <|im_start|>"));
    let log_and_crash =
        format!("(call $log (i32.const {}) (i32.const 7)) unreachable", Guest::TEXT);
    scratch.plugin("crashes", &Guest::new().prefix("PRIVATE").on_call(&log_and_crash));
    scratch.write("plugins/typo.md", "+++\n+++\n# PRIVATE_heading\n");
    scratch.write("plugins/line\nbreak\"} 1.wasm", "");
    let server = scratch.serve("--log-level trace");
    let request =
        json!({ "model": "PRIVATE", "agent": "PRIVATE", "turn": { "message": "PRIVATE" } });
    let answer = server.post("/api/render?PRIVATE", &request).has_status(200).json();
    assert!(answer["diagnostics"].to_string().contains("PRIVATE"));
    server.post("/api/render", &json!({ "PRIVATE": 1 })).has_status(400);
    server.send("GET", "/PRIVATE", &[("origin", "http://PRIVATE.test")], "").has_status(403);
    configure(&scratch, "PRIVATE = 1");
    wait_for_problem(&server, "invalid-config");

    let (metrics, log) = (server.get("/metrics").body, server.log_with("invalid-config"));
    assert!(!format!("{metrics}{log}").to_uppercase().contains("PRIVATE"), "{metrics}{log}");
    assert!(metrics.lines().all(|line| line.starts_with("# ") || line.starts_with("prompt_host_")));
    let events: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    for (plugin, code) in [("crashes", "plugin-trapped"), ("typo", "unknown-section")] {
        assert!(events.iter().any(|it| it["plugin"] == plugin && it["code"] == code), "{log}");
    }
}

/// A server whose standard error is a pipe that nobody reads, and that has dropped lines.
fn with_a_full_log(scratch: &Scratch) -> Server {
    let server = scratch.serve_after("mkfifo pipe && exec 2<>pipe", "");
    // Each is a line in the log.
    let requests = "HEAD /absent HTTP/1.1\r\n\r\n".repeat(200);
    server.wait_until("dropped lines", |server| {
        let last = "GET /healthz HTTP/1.1\r\nConnection: close\r\n\r\n";
        assert!(read_all(connect(server, &format!("{requests}{last}"))).ends_with("ok\n"));
        server.metric(DROPPED_LINES) > 0.0
    });
    server
}

#[test]
fn a_log_that_nobody_reads_stops_neither_a_reload_nor_sigterm() {
    let scratch = set_up("");
    let mut server = with_a_full_log(&scratch);
    scratch.move_in("plugins/acme.md", markdown("acme", "1.0.0"));
    wait_for_text(&server, "acme says 1.0.0.");
    server.terminate();
    assert!(server.wait_for_exit().success());
}

#[test]
fn each_line_of_the_log_is_written_whole_or_counted() {
    let scratch = set_up("");
    let server = with_a_full_log(&scratch);
    let dropped = server.metric(DROPPED_LINES);
    let logged = server.metric(r#"prompt_host_http_requests_total{route="other",status="404"}"#);
    // The server keeps the pipe open, so a read of it here could hang and never fail.
    let mut pipe = File::open(scratch.path("pipe")).unwrap();
    let mut copy = File::create(scratch.path("copy")).unwrap();
    std::thread::spawn(move || std::io::copy(&mut pipe, &mut copy));
    let log = || std::fs::read_to_string(scratch.path("copy")).unwrap();
    server.wait_until(NOTICE, |_| log().contains(NOTICE) && log().ends_with('\n'));
    let events: Vec<Value> = log().lines().map(|it| serde_json::from_str(it).unwrap()).collect();
    let notice = events.iter().find(|event| event["message"] == NOTICE).unwrap();
    let written = events.iter().filter(|event| event["status"] == 404).count() as f64;
    assert_eq!((notice["lines"].as_f64(), written + dropped), (Some(dropped), logged));
}

#[test]
fn a_log_whose_reader_has_left_costs_only_its_lines() {
    let scratch = set_up("");
    let mut server = scratch.serve_after("mkfifo pipe && exec 3<>pipe 2>pipe 3<&-", "");
    let requests = 100;
    (0..requests).for_each(|_| _ = server.get("/absent").has_status(404));
    server.wait_until("each line's loss", |it| it.metric(DROPPED_LINES) >= f64::from(requests));
    server.terminate();
    assert!(server.wait_for_exit().success());
}

#[test]
fn the_log_is_written_out_before_the_reason_for_not_starting() {
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let scratch = set_up("");
    (0..300).for_each(|number| _ = scratch.write(&format!("plugins/{number}.wasm"), "broken"));
    let without_code = "--disable personality --disable mimo-overlay --disable openai-gpt5-overlay";
    let line = format!("serve {without_code} --listen {}", taken.local_addr().unwrap());
    let stderr = scratch.run(&line).exits(1).stderr;
    let (log, reason) = stderr.split_once("listen-failed").unwrap();
    assert_eq!(log.matches("not-a-plugin").count(), 300);
    assert!(!reason.contains("timestamp"), "{reason}");
}
