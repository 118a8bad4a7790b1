//! The real `host serve` on a free loopback port, and a client for it.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use ureq::Agent;
use ureq::http::{HeaderMap, Request};

use crate::{Run, Scratch, host_binary};

/// Only a hang takes this long.
const TIMEOUT: Duration = Duration::from_secs(90);

/// Killed when it is dropped.
pub struct Server {
    /// Such as `http://127.0.0.1:40123`.
    pub url: String,
    child: Child,
    log: PathBuf,
    agent: Agent,
}

/// An answer of any status.
#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: String,
}

impl Scratch {
    /// Starts `host serve` with `flags` split at blanks, and waits until it listens.
    pub fn serve(&self, flags: &str) -> Server {
        self.serve_with(flags, &[])
    }

    /// As [`Self::serve`], with environment variables.
    pub fn serve_with(&self, flags: &str, environment: &[(&str, &str)]) -> Server {
        self.serve_by(self.host(), flags, environment)
    }

    /// As [`Self::serve`], from a shell that first runs `setup`, such as a `ulimit`.
    pub fn serve_after(&self, setup: &str, flags: &str) -> Server {
        let mut shell = self.command("sh");
        shell.args(["-c", &format!(r#"{setup} && exec "$0" "$@""#)]).arg(self.host().get_program());
        self.serve_by(shell, flags, &[])
    }

    fn serve_by(&self, mut command: Command, flags: &str, environment: &[(&str, &str)]) -> Server {
        let (log_file, log) = tempfile::NamedTempFile::with_prefix_in(".log", self.path(""))
            .and_then(|file| Ok(file.keep()?))
            .expect("the log is made");
        command.args(["serve", "--listen", "127.0.0.1:0"]).args(flags.split_whitespace());
        // Shared, or every server would compile the bundled plugins before it listens.
        command.env("XDG_CACHE_HOME", host_binary().with_file_name("test-cache"));
        Server::start(command.envs(environment.iter().copied()), log_file, log)
    }

    /// Replaces a file in one step, as operators are told to.
    pub fn move_in(&self, path: &str, contents: impl AsRef<[u8]>) -> &Self {
        self.write(".incoming", contents);
        fs::rename(self.path(".incoming"), self.path(path)).expect("the file is moved");
        self
    }
}

impl Server {
    fn start(command: &mut Command, log_file: File, log: PathBuf) -> Self {
        let child = command.stdout(Stdio::piped()).stderr(log_file).spawn().expect("host starts");
        let mut server = Self { url: String::new(), child, log, agent: Self::client() };
        let mut line = String::new();
        let stdout = server.child.stdout.as_mut().expect("stdout is piped");
        BufReader::new(stdout).read_line(&mut line).expect("stdout is text");
        match line.trim_end().strip_prefix("listening on ") {
            Some(url) => server.url = url.into(),
            None => panic!("the server did not start: {line}\n{}", server.log()),
        }
        server
    }

    /// A client with connections of its own, for which no status is an error.
    pub fn client() -> Agent {
        let config = Agent::config_builder().http_status_as_error(false).proxy(None);
        // The server may close a connection after a refusal, and `ureq` does not send again.
        let config = config.max_idle_connections(0);
        config.max_redirects(0).timeout_global(Some(TIMEOUT)).build().into()
    }

    /// Such as `127.0.0.1:40123`.
    pub fn address(&self) -> &str {
        self.url.trim_start_matches("http://")
    }

    pub fn send(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &str) -> Reply {
        self.send_bytes(method, path, headers, body.as_bytes())
    }

    pub fn send_bytes(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: &[u8],
    ) -> Reply {
        let request = Request::builder().method(method).uri(format!("{}{path}", self.url));
        let request = headers.iter().fold(request, |request, (k, v)| request.header(*k, *v));
        let response = match method {
            "GET" | "HEAD" => self.agent.run(request.body(()).expect("a valid request")),
            _ => self.agent.run(request.body(body).expect("a valid request")),
        };
        let (head, mut body) = response.expect("the server answers").into_parts();
        let body = body.read_to_string().expect("the whole body arrives");
        Reply { status: head.status.as_u16(), headers: head.headers, body }
    }

    pub fn get(&self, path: &str) -> Reply {
        self.send("GET", path, &[], "")
    }

    pub fn post(&self, path: &str, body: &Value) -> Reply {
        self.send("POST", path, &[("content-type", "application/json")], &body.to_string())
    }

    /// The JSON of a render that must succeed.
    #[track_caller]
    pub fn render(&self, model: &str) -> Value {
        self.post("/api/render", &json!({ "model": model })).has_status(200).json()
    }

    /// The value of one series, named as `/metrics` prints it, which must be there.
    #[track_caller]
    pub fn metric(&self, series: &str) -> f64 {
        let Some(value) = self.find_metric(series) else {
            panic!("no {series} in:\n{}", self.get("/metrics").body)
        };
        value
    }

    /// For a series with labels, which appears only once it has counted something.
    pub fn find_metric(&self, series: &str) -> Option<f64> {
        let text = self.get("/metrics").has_status(200).body;
        let value = text.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' '));
        value.map(|value| value.parse().expect("a number"))
    }

    /// Asks until `is_so`.
    #[track_caller]
    pub fn wait_until(&self, what: &str, mut is_so: impl FnMut(&Self) -> bool) {
        let started = Instant::now();
        while !is_so(self) {
            assert!(started.elapsed() < TIMEOUT, "never saw {what}; the log:\n{}", self.log());
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// The log, once it has `text`. A line is written a moment after its event.
    #[track_caller]
    pub fn log_with(&self, text: &str) -> String {
        self.wait_until(text, |server| server.log().contains(text));
        self.log()
    }

    /// All that it has written to standard error.
    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).expect("the log is read")
    }

    /// The most memory that it has had resident, in KiB. Linux only.
    pub fn peak_memory_kib(&self) -> u64 {
        self.process_figure("VmHWM:")
    }

    /// The memory that it has resident now, in KiB. Linux only.
    pub fn memory_kib(&self) -> u64 {
        self.process_figure("VmRSS:")
    }

    fn process_figure(&self, key: &str) -> u64 {
        let path = Path::new("/proc").join(self.child.id().to_string()).join("status");
        let status = fs::read_to_string(path).expect("the server is running, on Linux");
        let mut words = status.split_whitespace().skip_while(|word| *word != key);
        words.nth(1).and_then(|figure| figure.parse().ok()).expect("the kernel gives the figure")
    }

    /// Sends SIGTERM.
    pub fn terminate(&self) {
        self.signal("TERM");
    }

    pub fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.child.id());
        Run::of(Command::new("sh").args(["-c", &kill])).succeeds();
    }

    pub fn wait_for_exit(&mut self) -> ExitStatus {
        let started = Instant::now();
        while self.child.try_wait().expect("it is our child").is_none() {
            assert!(started.elapsed() < TIMEOUT, "the server goes on; the log:\n{}", self.log());
            std::thread::sleep(Duration::from_millis(20));
        }
        self.child.wait().expect("the server has ended")
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

impl Reply {
    #[track_caller]
    pub fn has_status(self, status: u16) -> Self {
        assert_eq!(self.status, status, "body:\n{}", self.body);
        self
    }

    /// It has this status, and the service's error shape with this code.
    #[track_caller]
    pub fn is_error(self, status: u16, code: &str) -> Self {
        let reply = self.has_status(status);
        let error = &reply.json()["error"];
        assert_eq!(error["code"], code, "{error}");
        assert!(error["message"].is_string() && error["hint"].is_string(), "{error}");
        assert_eq!(reply.header("content-type"), "application/json");
        reply
    }

    /// Empty if there is no such header.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().expect("an ASCII header"))
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body)
            .unwrap_or_else(|error| panic!("{error} in:\n{}", self.body))
    }
}
