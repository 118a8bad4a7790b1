//! A real `valkey-server` and a real nginx, on free loopback ports. Each is killed when it is dropped.

use std::fs::File;
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use crate::{Run, Scratch};

/// Only a hang takes this long.
const TIMEOUT: Duration = Duration::from_secs(90);

struct Process(Child);

impl Process {
    /// Waits until it logs `ready`, which it does only once it has its port.
    fn start(dir: &Scratch, command: &mut Command, ready: &str) -> Self {
        let log = File::create(dir.path("log")).unwrap();
        let child = command.stdout(log.try_clone().unwrap()).stderr(log).spawn();
        let (mut process, started) =
            (Self(child.expect("the program is installed")), Instant::now());
        while !dir.read("log").contains(ready) {
            let is_starting =
                process.0.try_wait().unwrap().is_none() && started.elapsed() < TIMEOUT;
            assert!(is_starting, "{}", dir.read("log"));
            std::thread::sleep(Duration::from_millis(10));
        }
        process
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// `valkey-server`, or `redis-server` in its place. Its client and `openssl` are installed beside it.
fn server() -> PathBuf {
    std::env::var("VALKEY_SERVER").expect("VALKEY_SERVER is set").into()
}

pub struct Valkey {
    process: Option<Process>,
    pub port: u16,
    pub dir: Scratch,
    flags: String,
}

impl Valkey {
    pub fn start() -> Self {
        Self::start_in(Scratch::new(), |port| format!("--port {port}"))
    }

    /// Its certificate is `certificate.pem` in its folder.
    pub fn start_with_tls() -> Self {
        let dir = Scratch::new();
        let make = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=test \
            -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE \
            -keyout key.pem -out certificate.pem";
        Run::of(dir.command(server().with_file_name("openssl")).args(make.split_whitespace()))
            .succeeds();
        let files = "--tls-cert-file certificate.pem --tls-key-file key.pem --tls-auth-clients no";
        Self::start_in(dir, |port| format!("--port 0 --tls-port {port} {files}"))
    }

    fn start_in(dir: Scratch, flags: impl Fn(u16) -> String) -> Self {
        let port = free_port();
        let mut valkey = Self { process: None, port, dir, flags: flags(port) };
        valkey.restart();
        valkey
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    pub fn kill(&mut self) {
        self.process = None;
    }

    /// It has what the last `SAVE` wrote.
    pub fn restart(&mut self) {
        self.kill();
        let mut command = self.dir.command(server());
        command.args(["--bind", "127.0.0.1", "--save", "", "--unixsocket", "socket"]);
        command.args(self.flags.split_whitespace());
        self.process = Some(Process::start(&self.dir, &mut command, "Ready to accept connections"));
    }

    pub fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.process.as_ref().unwrap().0.id());
        Run::of(Command::new("sh").args(["-c", &kill])).succeeds();
    }

    /// Runs a command that is split at blanks, and gives its reply.
    #[track_caller]
    pub fn run(&self, line: &str) -> String {
        self.run_args(line.split_whitespace())
    }

    #[track_caller]
    pub fn run_args<'a>(&self, args: impl IntoIterator<Item = &'a str>) -> String {
        let name = if server().ends_with("redis-server") { "redis-cli" } else { "valkey-cli" };
        let mut client = self.dir.command(server().with_file_name(name));
        Run::of(client.args(["-e", "-s", "socket"]).args(args)).succeeds().stdout
    }

    /// Every key and value, as the server would save them.
    pub fn dump(&self) -> Vec<u8> {
        self.run("CONFIG SET rdbcompression no");
        self.run("SAVE");
        std::fs::read(self.dir.path("dump.rdb")).unwrap()
    }
}

/// Sends each request to the next of some servers.
pub struct Nginx {
    pub url: String,
    _process: Process,
    _dir: Scratch,
}

impl Nginx {
    pub fn start(addresses: &[&str]) -> Self {
        let (dir, port) = (Scratch::new(), free_port());
        let servers: String = addresses.iter().map(|it| format!("server {it};")).collect();
        let folders = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
        let folders = folders.map(|name| format!("{name}_temp_path {name};")).concat();
        let config = format!(
            "daemon off; master_process off; pid pid; error_log stderr notice; events {{}}
            http {{
                access_log off; {folders}
                upstream replicas {{ {servers} }}
                server {{
                    listen 127.0.0.1:{port};
                    location / {{
                        proxy_pass http://replicas; proxy_http_version 1.1; proxy_buffering off;
                        proxy_set_header Host $http_host;
                    }}
                }}
            }}"
        );
        dir.write("nginx.conf", config);
        let mut command = dir.command(std::env::var("NGINX").expect("NGINX is set"));
        command.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(dir.path(""));
        let process = Process::start(&dir, &mut command, "event method");
        Self { url: format!("http://127.0.0.1:{port}"), _process: process, _dir: dir }
    }
}
