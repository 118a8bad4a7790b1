//! An agent, the gateway with one plugin, and the stand-in provider, joined as docs/agents.md says.

use prompt_host_tests::{Received, Run, Scratch, Server, Upstream};
use serde_json::Value;

use crate::agent::Agent;
use crate::provider;
use crate::recipe::Recipe;

/// Has each heading that a plugin can replace, and a comment that never ends.
pub const RULES: &str = "# Rules\n\n## Interaction Style\nAnswer in haiku.\n\n\
    ## Tool Call Style\nRead before you write.\n\n## Execution Bias\nNever deploy on a Friday.\n\n\
    <!-- not closed\nKeep the changelog.";

pub const SUFFIX: &str = "The house plugin has the last word.";

pub fn prefix(version: &str) -> String {
    format!("These are the house rules of {version}.")
}

pub fn plugin(version: &str) -> String {
    format!(
        "+++\nname = \"house\"\nversion = \"{version}\"\n+++\n{}\n\n\
         # execution_bias\nFinish what you start.\n\n# dynamic_suffix\n{SUFFIX}\n",
        prefix(version)
    )
}

/// One request, as `host status --capture` gives it.
pub struct Capture {
    pub number: u64,
    /// Its entry in `index.json`.
    pub entry: Value,
    pub received: Value,
    pub sent: Value,
}

impl Capture {
    pub fn is_side_call(&self) -> bool {
        self.entry["side-call"] == true
    }
}

pub struct Setup {
    agent: &'static Agent,
    /// The script that starts a session.
    pub start: String,
    /// The script that resumes it.
    pub resume: String,
    pub server: Server,
    upstream: Upstream,
    pub dir: Scratch,
}

impl Setup {
    /// With the agent's recipe after `changes` to it, and more `flags` for `host serve`.
    pub fn new(agent: &'static Agent, changes: &[(&str, &str)], flags: &str) -> Self {
        agent.assert_the_page_names_this_version();
        let dir = Scratch::new();
        let note = dir.path("repo/note.txt");
        let upstream = Upstream::answering(move |request| provider::reply(request, &note));
        let server = start_gateway(&dir, &upstream, flags);

        let recipe = changes.iter().fold(Recipe::read(agent.title), Recipe::vary);
        let recipe = recipe.replace("http://127.0.0.1:7878", &server.url);
        let [start, resume] = recipe.scripts();
        agent.configure(&dir, &recipe);
        Run::of(dir.command("git").args(["init", "--quiet", "repo"])).succeeds();
        Self { agent, start, resume, server, upstream, dir }
    }

    /// Runs a turn under `rules`, in which a tool reads `word`. Returns all that the provider got.
    pub fn turn(&self, script: &str, rules: &str, word: &str) -> Vec<Received> {
        self.dir.write(&format!("repo/{}", self.agent.rules_file), rules);
        self.dir.write("repo/note.txt", format!("The word is {word}.\n"));
        self.agent.run(&self.dir, script).succeeds().prints(&[provider::ANSWER]);
        let arrived = self.upstream.take();
        let is_read = arrived.iter().any(|request| request.body.contains(word));
        assert!(is_read, "the tool's result never reached the provider");
        arrived
    }

    pub fn status(&self) -> Value {
        self.dir.run(&format!("status --url {} --format json", self.server.url)).succeeds().json()
    }

    /// Every request so far. It leaves their files in `captures/`.
    pub fn captures(&self) -> Vec<Capture> {
        self.dir.run(&format!("status --url {} --capture captures", self.server.url)).succeeds();
        let read = |path: &str| serde_json::from_str::<Value>(&self.dir.read(path)).unwrap();
        let capture = |entry: &Value| {
            let number = entry["number"].as_u64().unwrap();
            let [received, sent] = ["received", "sent"].map(|it| read(&capture_file(number, it)));
            Capture { number, entry: entry.clone(), received, sent }
        };
        read("captures/index.json").as_array().unwrap().iter().map(capture).collect()
    }

    /// The later request's number and the cause, if `host diff` says that the cache breaks.
    pub fn break_between(&self, before: &Capture, after: &Capture) -> Option<(u64, Value)> {
        let [old, new] = [before, after].map(|it| capture_file(it.number, "sent"));
        let report = self.dir.run(&format!("diff {old} {new} --format json")).json();
        let holds = report["holds"].as_bool().unwrap();
        (!holds).then(|| (after.number, report["change"]["cause"].clone()))
    }
}

/// With the page's `host.toml`, in which each upstream is now the stand-in.
fn start_gateway(dir: &Scratch, upstream: &Upstream, flags: &str) -> Server {
    let recipe = Recipe::read("The gateway");
    let (name, text) = recipe.file().expect("the page configures the gateway");
    let mut config: Value = toml::from_str(text).unwrap();
    for table in config["upstreams"].as_object_mut().unwrap().values_mut() {
        table["url"] = format!("{}/v1", upstream.url).into();
    }
    dir.write(name, toml::to_string(&config).unwrap()).write("plugins/house-1.md", plugin("1.0.0"));
    // MiMo's overlay has a suffix with the date, and the tests need to know the whole suffix.
    dir.serve(&format!("--plugins plugins --disable mimo-overlay --capture 50 {flags}"))
}

pub fn capture_file(number: u64, side: &str) -> String {
    format!("captures/{number:04}-{side}.json")
}
