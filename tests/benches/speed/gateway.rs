//! What the gateway adds to a 100 KB request on loopback, against what nginx adds.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Child;
use std::time::Duration;

use serde_json::json;

use crate::samples::{Samples, Target, row};
use crate::workload::{MODEL, TOOLS, Workload, prose};

const REQUEST_BYTES: usize = 100_000;
/// Stands where each request gets its own number.
const SERIAL: &str = "00000000";

/// Reads one HTTP message that has a `content-length`, and gives its first line.
fn read_message(reader: &mut BufReader<TcpStream>, body: &mut Vec<u8>) -> Option<String> {
    let head: Vec<String> =
        reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let length = head
        .iter()
        .find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok())?;
    body.resize(length, 0);
    reader.read_exact(body).ok()?;
    head.into_iter().next()
}

/// Answers at once and keeps its connections, so that all that is timed is the way there and back.
fn start_upstream() -> String {
    let reply = json!({"choices": [{"index": 0, "message": {"role": "assistant", "content": "Done."}, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": 25_000, "prompt_tokens_details": {"cached_tokens": 24_960}}}).to_string();
    let reply = format!(
        "HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: {}\r\n\r\n{reply}",
        reply.len()
    );
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            let reply = reply.clone();
            std::thread::spawn(move || {
                let (mut reader, mut body) = (BufReader::new(socket), Vec::new());
                while read_message(&mut reader, &mut body).is_some()
                    && reader.get_mut().write_all(reply.as_bytes()).is_ok()
                {}
            });
        }
    });
    address
}

struct Nginx(Child);

impl Nginx {
    /// Set up for speed: no log, no body on disk, and kept connections on both sides.
    fn start(workload: &Workload, upstream: &str) -> (Self, String) {
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
        let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|kind| format!("{kind}_temp_path temp;"))
            .concat();
        let config = format!(
            "daemon off; master_process off; pid nginx.pid; events {{}}
             http {{ access_log off; client_body_buffer_size 1m; keepalive_requests 1000000; {temporary}
               upstream model {{ server {upstream}; keepalive 4; keepalive_requests 1000000; }}
               server {{ listen {address};
                 location / {{ proxy_pass http://model; proxy_http_version 1.1; proxy_set_header Connection \"\"; }} }} }}"
        );
        let mut nginx = workload.dir.write("nginx.conf", config).command("nginx");
        let child = nginx
            .arg("-p")
            .arg(workload.dir.path(""))
            .args(["-c", "nginx.conf", "-e", "stderr"])
            .spawn();
        (Self(child.expect("nginx is on PATH")), address)
    }
}

impl Drop for Nginx {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

/// A 30 KB system prompt, twelve tools, and history up to the size.
fn request_body() -> String {
    let schema = json!({"type": "object", "properties": {"path": {"type": "string", "description": prose(300)}}});
    let tools = TOOLS.map(|name| json!({"type": "function", "function": {"name": name, "description": prose(200), "parameters": schema}}));
    let system = format!(
        "You are an agent.\n\n## Tool Call Style\nAsk first.\n\n## Execution Bias\nAct.\n{}",
        prose(30_000)
    );
    let mut messages = vec![json!({"role": "system", "content": system})];
    let body =
        |messages: &[_]| json!({"model": MODEL, "messages": messages, "tools": tools}).to_string();
    while body(&messages).len() < REQUEST_BYTES {
        messages.extend([
            json!({"role": "user", "content": prose(200)}),
            json!({"role": "assistant", "content": prose(1200)}),
        ]);
    }
    messages.push(json!({"role": "user", "content": format!("Turn {SERIAL}")}));
    body(&messages)
}

fn client(address: &str, path: &str, body: &str) -> impl FnMut(usize) + use<> {
    let connect = |_| {
        TcpStream::connect(address)
            .inspect_err(|_| std::thread::sleep(Duration::from_millis(50)))
            .ok()
    };
    let socket = (0..100).find_map(connect).expect("it listens");
    socket.set_nodelay(true).unwrap();
    let head = format!("POST {path} HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json");
    let mut request = format!("{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len());
    let (serial, mut reader, mut reply) =
        (request.find(SERIAL).unwrap(), BufReader::new(socket), Vec::new());
    move |number| {
        request.replace_range(serial..serial + SERIAL.len(), &format!("{number:08}"));
        reader.get_mut().write_all(request.as_bytes()).unwrap();
        assert_eq!(read_message(&mut reader, &mut reply).unwrap(), "HTTP/1.1 200 OK");
    }
}

pub fn added_latency(workload: &Workload) {
    let (upstream, body) = (start_upstream(), request_body());
    let (_nginx, nginx_address) = Nginx::start(workload, &upstream);
    let server = workload.dir.serve(&format!("--upstream http://{upstream}/v1 --log-level warn"));
    let [mut direct, mut nginx, mut ours] = [&upstream, &nginx_address, server.address()]
        .map(|address| client(address, "/v1/chat/completions", &body));
    let mut passing = client(server.address(), "/v1/other", &body);
    let [direct, nginx, ours, passing] =
        Samples::in_rounds(10, 500, [&mut direct, &mut nginx, &mut ours, &mut passing]);
    assert!(
        server
            .metric(r#"prompt_host_gateway_requests_total{api="openai-chat",outcome="overlaid"}"#)
            >= 5000.0
    );
    let nginx = nginx.less(direct.p50());
    for (work, through) in [
        ("latency added to a 100 KB request, against nginx", ours),
        ("the same, on a path that only passes through", passing),
    ] {
        let added = through.less(direct.p50());
        row(work, &added, &nginx, added.p50() / nginx.p50(), Target::AtMost(3.0));
    }
}
