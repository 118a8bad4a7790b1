//! One budget counts every buffer, and each is freed once it is sent.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::mpsc;

use prompt_host_tests::Script;
use serde_json::json;

use crate::Rig;
use crate::apis::{Api, Part};

const MIB: usize = 1 << 20;

impl Rig {
    /// Sends a request, and leaves its reply unread.
    fn open(&self, api: Api, body: &str) -> TcpStream {
        let mut stream = TcpStream::connect(self.server.address()).unwrap();
        let (path, length) = (api.path(), body.len());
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
    drop(held);
    rig.server.wait_until("the buffers to be freed", |_| rig.buffered_mib() == 0);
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
