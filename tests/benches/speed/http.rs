//! The two ends of a request on loopback, and the peers that stand between them.

use std::io::{BufRead, BufReader, IoSlice, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use prompt_host_tests::{Server, variable};
use serde_json::json;

use crate::workload::Workload;

/// The text of every reply.
pub const ANSWER: &str = "Done.";
/// A request whose body starts so is answered with a stream.
pub const STREAMED: &str = r#"{"stream":true,"#;

/// Reads one HTTP message that is not chunked, and gives its first line.
fn read_message(reader: &mut BufReader<TcpStream>, body: &mut Vec<u8>) -> Option<String> {
    let head: Vec<String> =
        reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let length = head
        .iter()
        .find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
    body.resize(length.unwrap_or(0), 0);
    reader.read_exact(body).ok()?;
    head.into_iter().next()
}

/// Answers at once and keeps its connections, so that all that is timed is the way there and back.
pub struct Upstream {
    pub address: String,
    /// Its end of each streamed reply, after the head.
    pub streams: Receiver<TcpStream>,
}

impl Upstream {
    pub fn start() -> Self {
        let reply = json!({"choices": [{"index": 0, "message": {"role": "assistant", "content": ANSWER}, "finish_reason": "stop"}],
            "usage": {"prompt_tokens": 25_000, "prompt_tokens_details": {"cached_tokens": 24_960}}}).to_string();
        let reply = format!(
            "HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: {}\r\n\r\n{reply}",
            reply.len()
        );
        let stream_head = "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\
            transfer-encoding: chunked\r\nx-accel-buffering: no\r\n\r\n";
        let (listener, (hand_over, streams)) =
            (TcpListener::bind("127.0.0.1:0").unwrap(), channel());
        let address = listener.local_addr().unwrap().to_string();
        std::thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                socket.set_nodelay(true).unwrap();
                let (reply, hand_over) = (reply.clone(), hand_over.clone());
                std::thread::spawn(move || {
                    let (mut reader, mut body) = (BufReader::new(socket), Vec::new());
                    while read_message(&mut reader, &mut body).is_some() {
                        if body.starts_with(STREAMED.as_bytes()) {
                            reader.get_mut().write_all(stream_head.as_bytes()).unwrap();
                            return hand_over.send(reader.into_inner()).unwrap();
                        }
                        reader.get_mut().write_all(reply.as_bytes()).ok();
                    }
                });
            }
        });
        Self { address, streams }
    }

    pub fn gateway(&self, workload: &Workload, flags: &str) -> Server {
        let address = &self.address;
        workload.dir.serve(&format!("--upstream http://{address}/v1 --log-level warn {flags}"))
    }
}

/// Another proxy before the same upstream.
pub struct Peer {
    pub child: Child,
    pub address: String,
}

fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

impl Peer {
    /// Set up for speed: no log, no body on disk, and kept connections on both sides.
    pub fn nginx(workload: &Workload, upstream: &str) -> Self {
        let address = format!("127.0.0.1:{}", free_port());
        let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|kind| format!("{kind}_temp_path temp;"))
            .concat();
        let config = format!(
            "daemon off; master_process off; error_log stderr crit; pid nginx.pid; events {{}}
             http {{ access_log off; client_body_buffer_size 2m; client_max_body_size 2m; keepalive_requests 1000000; {temporary}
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
        Self { child: child.expect("nginx is on PATH"), address }
    }

    /// With its cheapest policy, and no log of each request.
    pub fn vllm_router(workload: &Workload, upstream: &str) -> Self {
        let (port, metrics_port) = (free_port(), free_port());
        let flags = format!(
            "--host 127.0.0.1 --port {port} --worker-urls http://{upstream} --policy round_robin \
             --prometheus-host 127.0.0.1 --prometheus-port {metrics_port} --log-level error"
        );
        let mut router = workload.dir.command(variable("VLLM_ROUTER"));
        let child = router.args(flags.split_whitespace()).stdout(Stdio::null()).spawn();
        Self { child: child.expect("vllm-router starts"), address: format!("127.0.0.1:{port}") }
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

/// One kept connection.
pub struct Client(pub BufReader<TcpStream>);

impl Client {
    pub fn connect(address: &str) -> Self {
        let connect = |_| {
            let pause = |_: &_| std::thread::sleep(Duration::from_millis(50));
            TcpStream::connect(address).inspect_err(pause).ok()
        };
        let socket = (0..600).find_map(connect).expect("it listens");
        socket.set_nodelay(true).unwrap();
        Self(BufReader::new(socket))
    }

    /// The body is in `parts`, so that no time goes into joining it. Each session has its own key, so
    /// that its first request gains nothing from another session's.
    pub fn send(&mut self, path: &str, session: usize, parts: &[&str]) {
        let length: usize = parts.iter().map(|part| part.len()).sum();
        let head = format!(
            "POST {path} HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\n\
             authorization: Bearer key-{session}\r\n\
             x-prompt-host-conversation: {session:032}\r\ncontent-length: {length}\r\n\r\n"
        );
        let all = [&*head].into_iter().chain(parts.iter().copied());
        let mut slices: Vec<_> = all.map(|part| IoSlice::new(part.as_bytes())).collect();
        let mut unsent = &mut slices[..];
        while !unsent.is_empty() {
            let written = self.0.get_mut().write_vectored(unsent).unwrap();
            IoSlice::advance_slices(&mut unsent, written);
        }
    }

    pub fn expect_success(&mut self) {
        assert_eq!(read_message(&mut self.0, &mut Vec::new()).unwrap(), "HTTP/1.1 200 OK");
    }
}
