//! What every agent goes through: a turn, an edit of its rules and a plugin upgrade, a second turn,
//! and then a new session that opens with the same words.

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

fn plugin(version: &str) -> String {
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

pub struct Story {
    pub agent: &'static Agent,
    /// The first session's two turns, then the second's one. Each has two requests.
    pub turns: [[Capture; 2]; 3],
    pub side_calls: Vec<Capture>,
    /// All that the provider got.
    pub arrived: Vec<Received>,
    pub server: Server,
    pub dir: Scratch,
}

impl Story {
    pub fn play(agent: &'static Agent, changes: &[(&str, &str)]) -> Self {
        agent.assert_the_page_names_this_version();
        let dir = Scratch::new();
        let note = dir.path("repo/note.txt");
        let upstream = Upstream::answering(move |request| provider::reply(request, &note));
        let server = start_gateway(&dir, &upstream);

        let recipe = changes.iter().fold(Recipe::read(agent.title), Recipe::vary);
        let recipe = recipe.replace("http://127.0.0.1:7878", &server.url);
        let [start, resume] = recipe.scripts();
        agent.configure(&dir, &recipe);
        Run::of(dir.command("git").args(["init", "--quiet", "repo"])).succeeds();

        let mut arrived = Vec::new();
        let mut turn = |script: &str, word: &str| {
            dir.write("repo/note.txt", format!("The word is {word}.\n"));
            agent.run(&dir, script).succeeds().prints(&[provider::ANSWER]);
            arrived.extend(upstream.take());
            let is_read = arrived.iter().any(|request| request.body.contains(word));
            assert!(is_read, "the tool's result never reached the provider");
        };
        let rules_file = format!("repo/{}", agent.rules_file);
        dir.write(&rules_file, RULES);
        turn(&start, "marzipan");

        dir.write(&rules_file, format!("{RULES}\nSign your commits."));
        dir.move_in("plugins/house-2.md", plugin("2.0.0"));
        server.wait_until("the upgrade", |it| it.get("/api/plugins").body.contains("2.0.0"));
        turn(&resume, "liquorice");
        turn(&format!("{start} {}", agent.new_session_flags), "nougat");

        let (side_calls, main): (Vec<_>, Vec<_>) =
            captures(&dir, &server).into_iter().partition(|it| it.entry["side-call"] == true);
        let Ok([a, b, c, d, e, f]) = <[Capture; 6]>::try_from(main) else {
            panic!("three turns make six requests:\n{}", dir.read("captures/index.json"));
        };
        Self { agent, turns: [[a, b], [c, d], [e, f]], side_calls, arrived, server, dir }
    }

    /// The requests of each session, in order.
    pub fn sessions(&self) -> [&[Capture]; 2] {
        [self.turns[..2].as_flattened(), &self.turns[2]]
    }

    pub fn status(&self) -> Value {
        self.dir.run(&format!("status --url {} --format json", self.server.url)).succeeds().json()
    }
}

/// With the page's `host.toml`, in which each upstream is now the stand-in.
fn start_gateway(dir: &Scratch, upstream: &Upstream) -> Server {
    let recipe = Recipe::read("The gateway");
    let (name, text) = recipe.file().expect("the page configures the gateway");
    let mut config: Value = toml::from_str(text).unwrap();
    for table in config["upstreams"].as_object_mut().unwrap().values_mut() {
        table["url"] = format!("{}/v1", upstream.url).into();
    }
    dir.write(name, toml::to_string(&config).unwrap()).write("plugins/house-1.md", plugin("1.0.0"));
    // MiMo's overlay has a suffix with the date, and the tests need to know the whole suffix.
    dir.serve("--plugins plugins --disable mimo-overlay --capture 50")
}

fn captures(dir: &Scratch, server: &Server) -> Vec<Capture> {
    dir.run(&format!("status --url {} --capture captures", server.url)).succeeds();
    let read = |path: &str| serde_json::from_str::<Value>(&dir.read(path)).unwrap();
    let capture = |entry: &Value| {
        let number = entry["number"].as_u64().unwrap();
        let [received, sent] = ["received", "sent"].map(|side| read(&capture_file(number, side)));
        Capture { number, entry: entry.clone(), received, sent }
    };
    read("captures/index.json").as_array().unwrap().iter().map(capture).collect()
}

pub fn capture_file(number: u64, side: &str) -> String {
    format!("captures/{number:04}-{side}.json")
}
