//! What both sides are given: a 25 KB workspace, twelve tools and one turn.

use std::path::PathBuf;
use std::process::Command;

use prompt_host::{Facts, Host, Request, Tool};
use prompt_host_tests::{Run, Scratch, host_binary, repo};
use serde_json::json;

pub const MODEL: &str = "gpt-5.4";
pub const SCAFFOLD_MODEL: &str = "acme-1";
pub const PEER_SAMPLES: usize = 5000;
pub const TOOLS: [&str; 12] = [
    "read",
    "write",
    "edit",
    "exec",
    "process",
    "web_search",
    "web_fetch",
    "message",
    "cron",
    "gateway",
    "sessions_spawn",
    "session_status",
];

/// Each is under both sides' limits, so neither cuts it.
const FILES: [(&str, usize); 6] = [
    ("AGENTS.md", 9000),
    ("SOUL.md", 3500),
    ("IDENTITY.md", 1000),
    ("USER.md", 2500),
    ("TOOLS.md", 3000),
    ("MEMORY.md", 6000),
];

pub struct Workload {
    pub dir: Scratch,
}

/// Markdown of about `bytes`, with the quotes, line ends and other scripts that JSON must handle.
pub fn prose(bytes: usize) -> String {
    let line = |n: usize| match n % 12 {
        0 => format!("\n## Topic {n}\n\n"),
        7 => format!("- The caf\u{e9} rota \u{2014} week {n} \u{2014} is in \"shared/rota.md\".\n"),
        _ => format!(
            "- Rule {n}: check the backup of `service-{n}` before you change it, and note how to undo the change.\n"
        ),
    };
    let mut text = String::new();
    for n in 0.. {
        if text.len() >= bytes {
            break;
        }
        text += &line(n);
    }
    text
}

impl Workload {
    pub fn new() -> Self {
        let dir = Scratch::new();
        for (name, bytes) in FILES {
            dir.write(&format!("ws/{name}"), prose(bytes));
        }
        let modules =
            std::env::var("OPENCLAW_MODULES").expect("run this through tests/benches/run.sh");
        let job = json!({"modules": modules, "workspace": "ws", "files": FILES.map(|(name, _)| name), "model": MODEL,
            "tools": TOOLS, "warmup": PEER_SAMPLES / 5, "samples": PEER_SAMPLES});
        dir.write("job.json", job.to_string());
        dir.write(
            "request.json",
            serde_json::to_string(&Self::request(MODEL).context("turn 0")).unwrap(),
        );
        Self { dir }
    }

    pub fn host(&self) -> Host {
        let builder = self.dir.builder().plugin_dir(self.scaffold().parent().unwrap());
        builder.workspace(self.dir.path("ws")).strict(true).build().unwrap()
    }

    /// The plugin that a vendor gets from `host new` and `host build`, with a turn call added as
    /// its comment says.
    pub fn scaffold(&self) -> PathBuf {
        let (dir, built) = (&self.dir, self.dir.path("acme/acme.wasm"));
        if !built.exists() {
            dir.run("new acme --lang rust").succeeds();
            let turn_call = "fn contribute_turn(_: &Context, turn: &prompt_host_sdk::Turn) \
                -> Result<prompt_host_sdk::TurnContribution> { \
                let date = turn.date.as_deref().unwrap_or(\"unknown\"); \
                Ok(prompt_host_sdk::TurnContribution::new().dynamic_suffix(format!(\"Today is {date}.\"))) } \
                fn contribute(";
            let source = dir.read("acme/src/lib.rs").replace("fn contribute(", turn_call);
            dir.write(
                "acme/src/lib.rs",
                source.replace("(Overlay, tool);", "(Overlay, turn, tool);"),
            );
            // With the real home folder, where cargo keeps its downloads.
            let mut build = Command::new(host_binary());
            build.envs(std::env::var_os("PLUGIN_RUSTC").map(|rustc| ("RUSTC", rustc)));
            Run::of(build.args(["build", "acme"]).current_dir(dir.path(""))).succeeds();
        }
        built
    }

    pub fn facts(workspace: String) -> Facts {
        let mut facts = Facts::default();
        (facts.workspace_path, facts.time_zone, facts.os) =
            (Some(workspace), Some("UTC".into()), Some("linux".into()));
        facts
    }

    pub fn request(model: &str) -> Request {
        let request = Request::new(model).provider("openai").tools(TOOLS.map(Tool::new));
        request
            .facts(Self::facts("ws".into()))
            .channel("telegram")
            .capability("buttons")
            .date("2026-04-06")
    }

    pub fn peer(&self) -> Command {
        let mut node = self.dir.command("node");
        node.arg(repo("tests/peers/openclaw.mjs")).arg("job.json");
        node
    }
}
