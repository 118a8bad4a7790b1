//! A stand-in for a provider, on loopback. It writes raw HTTP, so that it can also misbehave.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use serde_json::Value;

/// Only a hang takes this long.
const TIMEOUT: Duration = Duration::from_secs(120);

/// What the stand-in does with one request.
pub struct Script(Vec<Step>);

enum Step {
    Write(String),
    /// Says nothing until the caller hangs up, then reports that.
    Linger(mpsc::Sender<()>),
    /// Says nothing until the test lets it go on.
    Pause(mpsc::Receiver<()>),
    /// Leaves the connection open for the next request.
    Keep,
}

impl Script {
    /// A status line and headers. The body ends when the connection does.
    pub fn head(status: u16, headers: &[(&str, &str)]) -> Self {
        let headers: String =
            headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        Self::silence()
            .write(&format!("HTTP/1.1 {status} Scripted\r\nconnection: close\r\n{headers}\r\n"))
    }

    /// Hangs up without a word.
    pub fn silence() -> Self {
        Self(Vec::new())
    }

    pub fn json(status: u16, body: &Value) -> Self {
        Self::head(status, &[("content-type", "application/json")]).write(&body.to_string())
    }

    pub fn stream(events: &[String]) -> Self {
        Self::head(200, &[("content-type", "text/event-stream; charset=utf-8")])
            .write(&events.concat())
    }

    /// A whole reply, after which the connection takes another request.
    pub fn kept(body: &Value) -> Self {
        let length = body.to_string().len();
        let head = format!("content-type: application/json\r\ncontent-length: {length}");
        let mut script = Self::silence().write(&format!("HTTP/1.1 200 OK\r\n{head}\r\n\r\n{body}"));
        script.0.push(Step::Keep);
        script
    }

    pub fn pause(mut self, until: mpsc::Receiver<()>) -> Self {
        self.0.push(Step::Pause(until));
        self
    }

    pub fn write(mut self, text: &str) -> Self {
        self.0.push(Step::Write(text.into()));
        self
    }

    pub fn linger(mut self, hung_up: mpsc::Sender<()>) -> Self {
        self.0.push(Step::Linger(hung_up));
        self
    }
}

/// A request as it arrived.
#[derive(Debug)]
pub struct Received {
    /// Such as `POST /v1/messages?beta=true`.
    pub target: String,
    /// With names in lower case.
    pub headers: Vec<(String, String)>,
    pub body: String,
    /// The body, even if it is not text.
    pub bytes: Vec<u8>,
    /// The same for requests on one connection.
    pub peer: SocketAddr,
}

impl Received {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(known, _)| known == name).map(|(_, value)| value.as_str())
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).expect("the body is JSON")
    }
}

#[derive(Default)]
struct Shared {
    scripts: VecDeque<Script>,
    received: Vec<Received>,
}

pub struct Upstream {
    /// Such as `http://127.0.0.1:40123`.
    pub url: String,
    shared: Arc<Mutex<Shared>>,
}

impl Upstream {
    pub fn start() -> Self {
        Self::answering(|_| Script::head(418, &[]))
    }

    /// A stand-in that asks `unscripted` what to do with each request that has no script.
    pub fn answering(unscripted: impl Fn(&Received) -> Script + Clone + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a free port");
        let url = format!("http://{}", listener.local_addr().expect("it is bound"));
        let shared = Arc::<Mutex<Shared>>::default();
        let for_listener = Arc::clone(&shared);
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (shared, unscripted) = (Arc::clone(&for_listener), unscripted.clone());
                std::thread::spawn(move || answer(stream, &shared, unscripted));
            }
        });
        Self { url, shared }
    }

    /// Adds the answer to one more request. After [`Self::start`], one with none gets status 418.
    pub fn then(&self, script: Script) -> &Self {
        self.shared.lock().expect("no thread panicked").scripts.push_back(script);
        self
    }

    /// The requests since the last call.
    pub fn take(&self) -> Vec<Received> {
        std::mem::take(&mut self.shared.lock().expect("no thread panicked").received)
    }

    /// The one request since the last call.
    #[track_caller]
    pub fn take_one(&self) -> Received {
        let mut received = self.take();
        assert_eq!(received.len(), 1, "{received:#?}");
        received.remove(0)
    }
}

fn answer(
    mut stream: TcpStream,
    shared: &Mutex<Shared>,
    unscripted: impl Fn(&Received) -> Script,
) -> Option<()> {
    stream.set_read_timeout(Some(TIMEOUT)).ok()?;
    let received = read_request(&stream)?;
    // After a failure, the gateway may ask this to learn whether HTTP/1 is spoken here.
    if received.target == "OPTIONS /" {
        return stream.write_all(b"HTTP/1.1 204 No Content\r\n\r\n").ok();
    }
    let script = {
        let mut shared = shared.lock().ok()?;
        let script = shared.scripts.pop_front().unwrap_or_else(|| unscripted(&received));
        shared.received.push(received);
        script
    };
    for step in script.0 {
        match step {
            Step::Write(text) => stream.write_all(text.as_bytes()).ok()?,
            Step::Pause(until) => until.recv_timeout(TIMEOUT).ok()?,
            Step::Keep => return answer(stream, shared, unscripted),
            Step::Linger(hung_up) => {
                stream.read(&mut [0]).ok().filter(|count| *count == 0)?;
                hung_up.send(()).ok()?;
            }
        }
    }
    Some(())
}

fn read_request(stream: &TcpStream) -> Option<Received> {
    let mut reader = BufReader::new(stream);
    let head: Vec<String> =
        reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let headers = head.iter().skip(1).filter_map(|line| line.split_once(": "));
    let mut received = Received {
        target: head.first()?.trim_end_matches(" HTTP/1.1").into(),
        headers: headers.map(|(name, value)| (name.to_lowercase(), value.into())).collect(),
        body: String::new(),
        bytes: Vec::new(),
        peer: stream.peer_addr().ok()?,
    };
    let length = received.header("content-length").map_or(Ok(0), str::parse).ok()?;
    reader.take(length).read_to_end(&mut received.bytes).ok()?;
    received.body = String::from_utf8_lossy(&received.bytes).into();
    Some(received)
}
