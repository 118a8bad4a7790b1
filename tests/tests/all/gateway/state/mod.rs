//! `--state`: conversations that outlive a process, and stores that fail.

mod append_only;
mod frozen;
mod scale;
mod sqlite;
mod valkey;

use prompt_host_tests::{Run, Scratch, Server, Upstream};
use serde_json::Value;

use crate::gateway::apis::{APIS, Api, Part};

const CONVERSATION: &str = "x-prompt-host-conversation";
const FILES: [&str; 3] = ["state.db", "state.db-wal", "state.db-shm"];

/// The files and the upstream that several processes share.
struct Site {
    dir: Scratch,
    upstream: Upstream,
    flags: String,
}

impl Site {
    fn new(flags: &str) -> Self {
        let upstream = Upstream::answering(|request| {
            let api = APIS.into_iter().find(|api| request.target.ends_with(api.path())).unwrap();
            api.script(&[Part::Text("Done.")], request.body.contains(r#""stream":true"#))
        });
        let flags = format!("--upstream {}/v1 {flags}", upstream.url);
        let site = Self { dir: Scratch::new(), upstream, flags };
        site.dir.write("host.toml", "plugin-dirs = [\"plugins\"]\n");
        site.dir.write("plugins/acme.md", overlay("acme", "1.0.0", "ONE"));
        site
    }

    fn serve(&self) -> Server {
        self.dir.serve(&self.flags)
    }

    /// Starts a server whose conversation `old` began before a second plugin was added.
    fn serve_old_conversation(&self) -> Server {
        let server = self.serve();
        assert_eq!(self.words(&server, "old"), "ONE");
        self.put(&[&server], "other.md", &overlay("other", "1.0.0", "OTHER"));
        assert!(self.finds_old_conversation(&server));
        server
    }

    /// Only a request that finds its lease goes without the second plugin.
    #[track_caller]
    fn finds_old_conversation(&self, server: &Server) -> bool {
        let words = self.words(server, "old");
        assert!(words == "ONE" || words == "ONE OTHER", "{words}");
        words == "ONE"
    }

    /// The plugins' words in what the upstream gets for a request of `conversation`.
    #[track_caller]
    fn words(&self, server: &Server, conversation: &str) -> String {
        let body = Api::Chat.request("acme-1", "Hello.", false).to_string();
        server
            .send("POST", Api::Chat.path(), &[(CONVERSATION, conversation)], &body)
            .has_status(200);
        let sent = self.upstream.take_one().json();
        let is_shouted = |word: &&str| word.chars().all(|c| c.is_ascii_uppercase());
        Api::Chat.system(&sent).split_whitespace().filter(is_shouted).collect::<Vec<_>>().join(" ")
    }

    fn put(&self, servers: &[&Server], file: &str, text: &str) {
        let generation = |server: &Server| server.get("/api/plugins").json()["generation"].as_u64();
        let before: Vec<_> = servers.iter().map(|server| generation(server)).collect();
        self.dir.move_in(&format!("plugins/{file}"), text);
        for (server, before) in servers.iter().zip(before) {
            server.wait_until("a reload", |server| generation(server) > before);
        }
    }

    /// Requests go on without the store, which is reported for `cause`.
    #[track_caller]
    fn sees_outage(&self, server: &Server, cause: &str) {
        self.words(server, "first to notice");
        assert!((0..5).all(|_| !self.finds_old_conversation(server)));
        assert_eq!(store_status(server)["unavailable"], true);
        assert!(failures(server, cause) > 0.0, "{}", server.log());
        assert!(store_status(server)["failures"].as_u64() >= Some(11));
        assert_eq!(server.metric("prompt_host_gateway_store_up"), 0.0);
        let failed = "the conversation store failed";
        assert_eq!(server.log_with(failed).matches(failed).count(), 1);
    }

    /// `damage` is called while the store has the records of one conversation. Another begins
    /// before that is noticed.
    fn loses_only_the_damaged_conversation(&self, damage: impl FnOnce()) {
        let server = self.serve();
        self.words(&server, "damaged");
        damage();
        self.words(&server, "old");
        self.put(&[&server], "other.md", &overlay("other", "1.0.0", "OTHER"));
        assert_eq!(self.words(&server, "damaged"), "ONE OTHER");
        assert!(self.finds_old_conversation(&server));
        self.put(&[&server], "third.md", &overlay("third", "1.0.0", "THIRD"));
        assert_eq!(self.words(&server, "damaged"), "ONE OTHER");
        assert_eq!(failures(&server, "damaged"), 1.0);
        assert_eq!(store_status(&server)["unavailable"], false);
    }

    /// Every byte of the state file and its side files.
    fn stored_bytes(&self) -> Vec<u8> {
        FILES.map(|file| std::fs::read(self.dir.path(file)).unwrap_or_default()).concat()
    }

    /// A start that must fail.
    #[track_caller]
    fn is_refused(&self, state: &str) -> Run {
        let mut args = vec!["serve", "--listen", "127.0.0.1:0", "--state", state];
        args.extend(self.flags.split_whitespace());
        self.dir.run_args(&args).exits(1).says(&["state-unusable"])
    }
}

pub(crate) fn overlay(name: &str, version: &str, text: &str) -> String {
    format!("+++\nname = \"{name}\"\nversion = \"{version}\"\n+++\n{text}")
}

pub(crate) fn holds(bytes: &[u8], text: &str) -> bool {
    bytes.windows(text.len()).any(|it| it == text.as_bytes())
}

fn store_status(server: &Server) -> Value {
    server.get("/api/cache").has_status(200).json()["store"].take()
}

fn failures(server: &Server, cause: &str) -> f64 {
    server.metric(&format!("prompt_host_gateway_store_failures_total{{cause=\"{cause}\"}}"))
}

fn wait_for_recovery(server: &Server) {
    server.wait_until("the store's return", |it| it.metric("prompt_host_gateway_store_up") == 1.0);
    assert_eq!(store_status(server)["unavailable"], false);
}

/// Two processes on one store, in turn.
fn replicas_share_leases(state: &str) {
    let site = Site::new(&format!("--state {state}"));
    let (a, b) = (site.serve(), site.serve());
    assert_eq!(site.words(&a, "old"), "ONE");
    site.put(&[&a, &b], "acme-2.md", &overlay("acme", "2.0.0", "TWO"));
    assert_eq!([site.words(&b, "old"), site.words(&b, "new")], ["ONE", "TWO"]);
    assert_eq!([site.words(&a, "old"), site.words(&a, "new")], ["ONE", "TWO"]);
    for server in [a, b] {
        let status = server.get("/api/cache").json();
        assert_eq!(status["conversations"], 2);
        assert_eq!(status["leases"], serde_json::json!({"acme@1.0.0": 1, "acme@2.0.0": 1}));
        assert_eq!(status["store"]["failures"], 0);
    }
}

#[test]
fn by_default_nothing_outlives_the_process() {
    let site = Site::new("");
    assert_eq!(store_status(&site.serve_old_conversation())["kind"], "memory");
    assert!(!site.finds_old_conversation(&site.serve()));
}

#[test]
fn a_mistyped_url_is_refused_with_no_file_made_and_no_password_shown() {
    let site = Site::new("");
    for state in [
        "postgres://user:hunter2@127.0.0.1/db",
        "redis:/:hunter2@127.0.0.1",
        " redis://:hunter2@127.0.0.1",
        "user:hunter2@127.0.0.1:6379",
        "redis://user:hunter2",
        "redis://:hunter2@127.0.0.1:port",
        "redis://:hunter2@127.0.0.1/first",
        "redis://:hunter2/x@127.0.0.1",
        "redis://127.0.0.1:0#hunter2@127.0.0.1",
        "localhost:6379",
    ] {
        let run = site.is_refused(state).says(&["HOST[:PORT]"]);
        assert!(!run.stderr.contains("hunter2"), "{}", run.stderr);
        assert!(!site.dir.path(state).exists());
    }
}
