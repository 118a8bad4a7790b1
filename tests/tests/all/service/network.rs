//! Clients that are too many, too slow, or still sending when they are refused.

use std::sync::mpsc;
use std::thread;

use prompt_host_tests::{Script, Upstream};

use crate::service::*;

const STREAMED: &str = r#"{"model": "a", "messages": [], "stream": true}"#;
const DELTA: &str = "data: {\"choices\":[{\"index\":0,\"delta\":{\"content\":\"word\"}}]}\n\n";
const HEALTH: &str = "GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n";
const FOR_EVER: u64 = 3_600_000;

/// It sends one event of each stream, and then nothing.
fn endless_upstream() -> Upstream {
    Upstream::answering(|_| Script::stream(&[DELTA.into()]).linger(mpsc::channel().0))
}

fn open_stream(server: &Server) -> TcpStream {
    let length = STREAMED.len();
    let head = format!("POST /v1/chat/completions HTTP/1.1\r\nContent-Length: {length}");
    connect(server, &format!("{head}\r\nHost: localhost\r\n\r\n{STREAMED}"))
}

fn read_until(stream: &mut TcpStream, end: &str) -> String {
    let mut bytes = Vec::new();
    while !bytes.ends_with(end.as_bytes()) {
        let mut byte = [0];
        stream.read_exact(&mut byte).unwrap();
        bytes.extend(byte);
    }
    String::from_utf8(bytes).unwrap()
}

fn status(stream: &mut TcpStream) -> u16 {
    read_until(stream, "\r\n\r\n")["HTTP/1.1 ".len()..][..3].parse().unwrap()
}

/// Opens streams until one is refused, and gives the others.
fn fill_with_streams(server: &Server) -> Vec<TcpStream> {
    let mut streams = Vec::new();
    loop {
        let mut stream = open_stream(server);
        match status(&mut stream) {
            200 => streams.push(stream),
            503 => return streams,
            other => panic!("stream {} got {other}", streams.len()),
        }
    }
}

fn timeouts(server: &Server, limit: &str) -> Option<f64> {
    server.find_metric(&format!("prompt_host_connection_timeouts_total{{limit=\"{limit}\"}}"))
}

#[test]
fn the_soft_descriptor_limit_is_raised() {
    let (scratch, upstream) = (set_up(""), endless_upstream());
    let server = scratch.serve_after("ulimit -Sn 64", &format!("--upstream {}", upstream.url));
    let mut streams: Vec<TcpStream> = (0..80).map(|_| open_stream(&server)).collect();
    assert!(streams.iter_mut().all(|stream| status(stream) == 200));
}

#[test]
fn at_the_hard_limit_requests_get_503_while_monitoring_and_reloads_go_on() {
    let (scratch, upstream) = (set_up(""), endless_upstream());
    let server = scratch.serve_after("ulimit -n 256", &format!("--upstream {}", upstream.url));
    let streams = fill_with_streams(&server);
    assert_eq!(streams.len(), 56);
    assert_eq!(server.metric("prompt_host_connections"), 56.0);
    server.get("/healthz").has_status(200);
    let refusal = server.get("/api/plugins").is_error(503, "overloaded");
    assert_eq!([refusal.header("retry-after"), refusal.header("connection")], ["1", "close"]);
    let refusal = server.send("POST", "/v1/messages", &[], STREAMED).has_status(503);
    assert_eq!(refusal.json()["type"], "error");
    assert_eq!(server.log_with("too many connections;").matches("open files").count(), 1);

    scratch.move_in("plugins/acme.wasm", component(&scratch, "acme", "1.0.0", ""));
    server.log_with("acme@1.0.0");
    assert_eq!(server.metric("prompt_host_accept_failures_total"), 0.0);
    drop(streams);
    server.wait_until("room again", |server| server.get("/api/plugins").status == 200);
}

#[test]
fn silent_clients_past_the_limit_keep_nobody_from_an_answer() {
    let scratch = set_up(&format!("[server]\nmax-connections = 2\nheader-millis = {FOR_EVER}"));
    // It has room for 16 past the limit.
    let server = scratch.serve_after("ulimit -n 256", "");
    let _silent: Vec<TcpStream> = (0..50).map(|_| connect(&server, "")).collect();
    server.get("/healthz").has_status(200);
    server.get("/api/plugins").is_error(503, "overloaded");
    assert_eq!(server.metric("prompt_host_connections_past_limit_total"), 51.0);

    configure(&scratch, "[server]\nmax-connections = 3");
    server.wait_until("the new limit", |server| server.get("/api/plugins").status == 200);
}

#[test]
fn with_no_descriptor_left_requests_get_503_and_accepting_does_not_spin() {
    let scratch = set_up(&format!("[server]\nmax-connections = 1000\nidle-millis = {FOR_EVER}"));
    let server = scratch.serve_after("ulimit -n 64", "");
    server.log_with("higher than the limit on open files");
    let ask = || connect(&server, "HEAD /api/plugins HTTP/1.1\r\nHost: localhost\r\n\r\n");
    let mut held = Vec::new();
    // A reload's poll may hold a descriptor for a moment, so one refusal is not yet the limit.
    let mut refused = 0;
    while refused < 10 {
        let mut stream = ask();
        match status(&mut stream) {
            200 => held.push(stream),
            503 => refused += 1,
            other => panic!("{other}"),
        }
    }
    server.log_with("Too many open files");
    let failures = server.metric("prompt_host_accept_failures_total");
    assert!((1.0..100.0).contains(&failures), "{failures}");
    drop(held);
    server.wait_until("room again", |server| server.get("/api/plugins").status == 200);
}

#[test]
fn a_head_must_arrive_in_time_however_it_trickles() {
    let scratch = set_up(&format!("[server]\nheader-millis = 1000\nidle-millis = {FOR_EVER}"));
    let server = scratch.serve("");
    let mut kept = connect(&server, HEALTH);
    read_until(&mut kept, "ok\n");
    assert_eq!(read_all(connect(&server, "")), "");
    assert_eq!(read_all(connect(&server, "GET /heal")), "");

    // It has been idle for longer than a head may take.
    kept.write_all(HEALTH.as_bytes()).unwrap();
    read_until(&mut kept, "ok\n");
    kept.write_all(b"GET /").unwrap();
    server.wait_until("the cut", |_| kept.write_all(b"a").is_err());
    assert_eq!(timeouts(&server, "header"), Some(3.0));
}

#[test]
fn a_head_is_at_most_64_kib() {
    let scratch = set_up("");
    let server = scratch.serve("");
    for (kib, expected) in [(63, 200), (64, 431), (8192, 431)] {
        let padding = "a".repeat(kib << 10);
        let head = format!("GET /healthz HTTP/1.1\r\nX-Padding: {padding}\r\n\r\n");
        assert_eq!(status(&mut connect(&server, &head)), expected);
    }
}

#[test]
fn an_idle_connection_is_closed_but_a_silent_stream_is_not() {
    let (scratch, upstream) = (set_up("[server]\nidle-millis = 200"), Upstream::start());
    let server = scratch.serve(&format!("--upstream {}", upstream.url));
    let (go_on, paused) = mpsc::channel();
    upstream.then(Script::stream(&[DELTA.into()]).pause(paused).write("data: [DONE]\n\n"));
    let mut stream = open_stream(&server);
    read_until(&mut stream, DELTA);
    for _ in 0..2 {
        assert!(read_all(connect(&server, HEALTH)).ends_with("ok\n"));
    }
    go_on.send(()).unwrap();
    assert!(read_all(stream).contains("[DONE]"));
    assert!(timeouts(&server, "idle") >= Some(3.0));
}

#[test]
fn only_a_client_that_stops_reading_loses_its_reply() {
    // More than the sockets' buffers take.
    let file = "a".repeat(24 << 20);
    let upstream = Upstream::answering(move |_| Script::head(200, &[]).write(&file));
    let download = "GET /v1/files/a/content HTTP/1.1\r\nHost: localhost\r\n\r\n";
    let scratch = set_up("[server]\nsend-millis = 3000\nidle-millis = 100");
    let server = scratch.serve(&format!("--upstream {}", upstream.url));

    let (stalled, mut slow) = (connect(&server, download), connect(&server, download));
    // In all it takes longer than the limit.
    for _ in 0..5 {
        thread::sleep(Duration::from_millis(700));
        slow.read_exact(&mut vec![0; 4 << 20]).unwrap();
    }
    assert!(read_all(slow).ends_with("\r\n0\r\n\r\n"));
    server.wait_until("the cut", |server| timeouts(server, "send") == Some(1.0));
    assert!(read_all(stalled).len() < 24 << 20);
}

#[test]
fn half_a_request_line_does_not_hold_a_stop() {
    let keys = ["header", "idle", "shutdown"].map(|key| format!("{key}-millis = {FOR_EVER}\n"));
    let scratch = set_up(&format!("[server]\n{}", keys.concat()));
    let mut server = scratch.serve("");
    let _stalled = ["", "POST /api/ren", HEALTH].map(|sent| connect(&server, sent));
    server.get("/healthz").has_status(200);
    server.terminate();
    assert!(server.wait_for_exit().success());
    assert!(server.log().contains("stopping"));
}

#[test]
fn a_client_that_sends_its_whole_body_first_still_gets_its_refusal() {
    let scratch = set_up("[limits]\nrequest-bytes = 1000");
    let server = scratch.serve("");
    let body = " ".repeat(16 << 20);
    let length = format!("Content-Length: {}", body.len());
    for (headers, sent, expected) in [
        (length.clone(), body.clone(), 413),
        ("Transfer-Encoding: chunked".into(), format!("{:x}\r\n{body}", body.len()), 413),
        (format!("{length}\r\nOrigin: http://site.example"), body, 403),
    ] {
        let mut stream = open_render(&server, &headers);
        stream.write_all(sent.as_bytes()).unwrap();
        assert_eq!(status(&mut stream), expected);
    }
}

#[test]
fn a_refused_body_is_not_taken_for_ever() {
    let scratch = set_up("[server]\nbody-millis = 300");
    let server = scratch.serve("");
    let mut stream = open_render(&server, "Content-Length: 1000000000000");
    server.wait_until("the cut", |_| stream.write_all(&[b' '; 1024]).is_err());
}
