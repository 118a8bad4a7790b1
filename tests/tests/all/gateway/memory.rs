//! One budget counts every buffer, and each is freed once it is sent.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::mpsc;

use prompt_host_tests::Script;
use serde_json::json;

use crate::gateway::Rig;
use crate::gateway::apis::{Api, Part};

const MIB: usize = 1 << 20;

impl Rig {
    /// Sends a request, and leaves its reply unread.
    pub fn open(&self, api: Api, body: &str) -> TcpStream {
        self.open_path(api.path(), body)
    }

    fn open_path(&self, path: &str, body: &str) -> TcpStream {
        let (mut stream, length) = (TcpStream::connect(self.server.address()).unwrap(), body.len());
        let head = format!("POST {path} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n");
        write!(stream, "{head}Content-Length: {length}\r\n\r\n{body}").unwrap();
        stream
    }

    fn buffered_mib(&self) -> usize {
        self.server.metric("prompt_host_gateway_buffered_bytes") as usize / MIB
    }
}

fn status_of(stream: &mut TcpStream) -> String {
    let mut start = [0; 12];
    stream.read_exact(&mut start).unwrap();
    String::from_utf8_lossy(&start[9..]).into()
}

#[test]
fn a_request_is_freed_once_it_is_sent_whether_or_not_its_reply_has_begun() {
    let (rig, api) = (Rig::start("--append-only --single-user"), Api::Chat);
    let body = api.request("gpt-5.4", "@", true).to_string().replace('@', &"A".repeat(24 * MIB));
    let (before, (hung_up, _)) = (rig.server.memory_kib(), mpsc::channel());
    let begun = || Script::stream(&api.events(&[Part::Text("Hm.")])[..2]);
    // Together they are larger than the budget.
    let open = (0..12).map(|index| {
        let script = if index % 2 == 0 { begun() } else { Script::silence() };
        rig.upstream.then(script.linger(hung_up.clone()));
        let stream = rig.open(api, &body);
        rig.server.wait_until("the request", |_| rig.upstream.take().pop().is_some());
        rig.server.wait_until("its buffers to be freed", |_| rig.buffered_mib() == 0);
        stream
    });
    let mut open: Vec<_> = open.collect();
    assert_eq!(status_of(&mut open[10]), "200");
    let grown_mib = (rig.server.memory_kib().saturating_sub(before)) / 1024;
    assert!(grown_mib < 48, "{grown_mib} MiB");
}

#[test]
fn replies_that_are_held_count_too_and_leave_room_for_small_requests() {
    let (rig, api) = (Rig::start(""), Api::Chat);
    let (request, start) =
        (api.request("gpt-5.4", "hi", false), format!("[\"{}", "A".repeat(60 * MIB)));
    let unfinished = || Script::head(200, &[("content-type", "application/json")]).write(&start);
    let (hung_up, _) = mpsc::channel();
    let held = [1, 2, 3].map(|count| {
        rig.upstream.then(unfinished().linger(hung_up.clone()));
        let stream = rig.open(api, &request.to_string());
        rig.server.wait_until("the reply", |_| rig.buffered_mib() == 60 * count);
        stream
    });
    rig.upstream.then(unfinished().linger(hung_up.clone()));
    assert_eq!(rig.post(api, &request).has_status(503).json()["error"]["code"], "overloaded");
    rig.upstream.take();
    rig.forwarded(api, &request);
    // With one more, less is left than the largest request would take.
    let almost = Script::head(200, &[("content-type", "application/json")]);
    rig.upstream.then(almost.write(&start[..40 * MIB]).linger(hung_up.clone()));
    let held = (held, rig.open(api, &request.to_string()));
    rig.server.wait_until("the reply", |_| rig.buffered_mib() == 220);
    rig.upstream.then(api.script(&[Part::Text("Done.")], false));
    let packed = crate::gateway::encodings::encode("gzip", request.to_string().as_bytes());
    rig.server
        .send_bytes("POST", api.path(), &[("content-encoding", "gzip")], &packed)
        .has_status(200);
    drop(held);
    rig.server.wait_until("the buffers to be freed", |_| rig.buffered_mib() == 0);
}

#[test]
fn a_render_that_its_client_does_not_read_is_counted() {
    let rig = Rig::start("");
    let messages = json!([{"role": "user", "content": "A".repeat(24 * MIB)}]);
    let request = json!({"model": "x", "format": "openai-chat", "messages": messages});
    let mut unread = rig.open_path("/api/render", &request.to_string());
    assert_eq!(status_of(&mut unread), "200");
    rig.server.wait_until("the answer alone", |_| rig.buffered_mib() == 24);
    drop(unread);
    rig.server.wait_until("it to be freed", |_| rig.buffered_mib() == 0);
}

#[test]
fn an_idle_server_has_room_for_a_request_of_any_shape() {
    let (rig, api) = (Rig::start("--append-only --single-user"), Api::Chat);
    let (request, numbers) =
        (api.request("gpt-5.4", "@", false).to_string(), "1,".repeat(14 * MIB));
    let as_values = request.replace("\"@\"", &format!("[{numbers}0]"));
    for (body, is_unread) in [(request.replace('@', &numbers), false), (as_values, true)] {
        rig.upstream.then(api.script(&[Part::Text("Done.")], false));
        let reply = rig.server.send("POST", api.path(), &[], &body).has_status(200);
        assert_eq!(reply.header("x-prompt-host-problem") == "invalid-body", is_unread);
        assert_eq!(rig.upstream.take_one().body == body, is_unread);
    }
}

#[test]
fn commentary_is_held_up_to_the_limit_on_a_reply() {
    let (rig, api) = (Rig::start("--buffer-commentary"), Api::Responses);
    let mut events = api.events(&[Part::Commentary("Hm.")]);
    let delta =
        json!({"type": "response.output_text.delta", "output_index": 0, "delta": "A".repeat(MIB)});
    events.splice(2..2, vec![format!("data: {delta}\n\n"); 65]);
    rig.upstream.then(Script::stream(&events));
    let reply = rig.post(api, &api.request("gpt-5.4", "hi", true)).has_status(200);
    assert!(reply.body.contains("event: error") && reply.body.contains("larger than 64 MiB"));
    rig.server.wait_until("the buffers to be freed", |_| rig.buffered_mib() == 0);
}

#[test]
fn a_request_on_a_kept_connection_is_freed_before_its_reply_too() {
    let (rig, api) = (Rig::start(""), Api::Chat);
    let body = api.request("x", &"A".repeat(24 * MIB), false).to_string();
    rig.upstream.then(Script::kept(&api.reply(&[Part::Text("Done.")])));
    rig.post(api, &api.request("x", "hi", false)).has_status(200);
    let opener = rig.upstream.take_one();
    rig.upstream.then(Script::silence().linger(mpsc::channel().0));
    let _waiting = rig.open(api, &body);
    rig.server.wait_until("the request", |_| {
        rig.upstream.take().pop().inspect(|sent| assert_eq!(sent.peer, opener.peer)).is_some()
    });
    rig.server.wait_until("its buffers to be freed", |_| rig.buffered_mib() == 0);
}

#[cfg(target_os = "linux")]
#[test]
fn a_connection_keeps_little_of_a_large_request_and_less_once_it_is_idle() {
    let rig = Rig::start("");
    let head = format!("POST /v1/files HTTP/1.1\r\nHost: localhost\r\nContent-Length: {MIB}");
    // The next request has begun, and must not be lost with the buffer.
    let request = format!("{head}\r\n\r\n{}GET /h", "A".repeat(MIB));
    let waiting = |_| {
        let (end_reply, until) = mpsc::channel();
        rig.upstream.then(Script::head(200, &[]).write("Hm.").pause(until));
        let mut stream = TcpStream::connect(rig.server.address()).unwrap();
        stream.write_all(request.as_bytes()).unwrap();
        assert_eq!((status_of(&mut stream), rig.upstream.take().len()), ("200".into(), 1));
        (stream, end_reply)
    };
    let _first = Vec::from_iter((0..40).map(waiting));
    let before = rig.server.memory_kib();
    let (more, ends): (Vec<_>, Vec<_>) = (0..150).map(waiting).unzip();
    let each_kib =
        |it: &prompt_host_tests::Server| it.memory_kib().saturating_sub(before) / more.len() as u64;
    rig.server.wait_until("small buffers", |it| each_kib(it) < 200);
    drop(ends);
    rig.server.wait_until("the buffers to be freed", |it| each_kib(it) < 40);
    assert!(rig.server.metric("prompt_host_connections") > 190.0);

    for mut stream in more {
        stream.write_all(b"ealthz HTTP/1.1\r\nConnection: close\r\n\r\n").unwrap();
        assert!(std::io::read_to_string(stream).unwrap().ends_with("\r\n\r\nok\n"));
    }
}
