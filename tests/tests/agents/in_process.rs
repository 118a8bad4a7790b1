//! OpenClaw and pi with the npm package's adapters, set up as docs/library.md says, and no gateway.

use prompt_host_tests::{Guest, Received, Run, Scratch, Upstream, repo};
use serde_json::{Map, Value};

use crate::agent::{Agent, OPENCLAW, PI};
use crate::provider;
use crate::recipe::Recipe;

const TEXT: &str = "The house plugin was here.";
const UNWANTED: &str = "This plugin is off for the client.";
/// An unsigned token, which names the account `a`.
const CHATGPT_TOKEN: &str =
    "e30.eyJodHRwczovL2FwaS5vcGVuYWkuY29tL2F1dGgiOnsiY2hhdGdwdF9hY2NvdW50X2lkIjoiYSJ9fQ.c2ln";

struct Rig {
    agent: &'static Agent,
    /// The folder of the agent's own files.
    home: &'static str,
    upstream: Upstream,
    dir: Scratch,
}

impl Rig {
    /// One plugin applies only if it is told the provider, and one only if the client is not known.
    fn new(agent: &'static Agent, home: &'static str) -> Self {
        let dir = Scratch::new();
        let note = dir.path("repo/note.txt");
        let upstream = Upstream::answering(move |request| provider::reply(request, &note));
        dir.install_npm_package(".home/overlays");
        dir.write("repo/note.txt", "The word is marzipan.\n");
        dir.write("repo/host.toml", "a project's file is not read");
        let manifest = "name = 'house'\nversion = '1.0.0'\nproviders = ['acme', 'anthropic']";
        let guest = Guest::new().prefix(TEXT).hint("temperature", "0.25");
        dir.pack(&format!("{home}/overlays/house.wasm"), manifest, &guest);
        dir.write(&format!("{home}/overlays/unwanted.md"), format!("+++\n+++\n{UNWANTED}"));
        let rig = Self { agent, home, upstream, dir };
        rig.configure_host("");
        rig
    }

    fn configure_host(&self, more: &str) {
        let client = self.agent.client;
        let text = format!("plugin-dirs = ['overlays']\nclients.{client}.disable = ['unwanted']");
        self.dir.write(&format!("{}/host.toml", self.home), format!("{text}\n{more}"));
    }

    /// Runs the agent's recipe for the gateway, after `changes`, with the page's line in its file.
    fn turn(&self, route: &str, changes: &[(&str, &str)]) -> (Run, Vec<Received>) {
        let gateway = format!("http://127.0.0.1:7878/to/{route}");
        let recipe = Recipe::read(self.agent.title).replace(&gateway, &self.upstream.url);
        let recipe = changes.iter().fold(recipe, |recipe, (old, new)| recipe.replace(old, new));
        self.agent.configure(&self.dir, &recipe);

        let page = std::fs::read_to_string(repo("docs/library.md")).unwrap();
        let (_, section) = page.split_once(&format!("### {}\n", self.agent.title)).unwrap();
        let file = section.split('`').nth(1).unwrap().replace('~', ".home");
        let line = section.lines().skip_while(|line| *line != "```json").nth(1).unwrap();
        let object = |text: &str| serde_json::from_str::<Map<String, Value>>(text).unwrap();
        let mut settings = object(&format!("{{{line}}}"));
        if self.dir.path(&file).exists() {
            settings.extend(object(&self.dir.read(&file)));
        }
        self.dir.write(&file, Value::from(settings).to_string());
        (self.agent.run(&self.dir, &recipe.scripts()[0]), self.upstream.take())
    }

    fn gets_the_overlay(&self, route: &str, changes: &[(&str, &str)]) -> Vec<Received> {
        let (run, arrived) = self.turn(route, changes);
        run.succeeds().prints(&[provider::ANSWER]);
        assert!(arrived.iter().any(|request| request.body.contains("marzipan")));
        for request in &arrived {
            let counts = [TEXT, UNWANTED].map(|text| request.body.matches(text).count());
            assert_eq!(counts, [1, 0], "{}", request.target);
            assert_eq!(request.json()["temperature"], 0.25, "{}", request.target);
        }
        arrived
    }
}

pub fn pi() {
    let rig = Rig::new(&PI, ".home/.pi/agent");
    let on_chat = [("prompt-host", "acme"), ("xiaomi/mimo-v2-pro", "gpt-4.1")];
    rig.gets_the_overlay("openrouter", &on_chat);

    let with_a_login = [
        ("prompt-host", "anthropic"),
        ("xiaomi/mimo-v2-pro", "claude-sonnet-4-6"),
        ("openai-completions", "anthropic-messages"),
        ("$OPENROUTER_API_KEY", "sk-ant-oat-dummy"),
    ];
    for request in rig.gets_the_overlay("openrouter/v1", &with_a_login) {
        let first = &request.json()["system"][0]["text"];
        assert!(first.as_str().is_some_and(|it| !it.contains(TEXT) && it.contains("Claude Code")));
    }

    // pi would go on after an extension's error.
    rig.dir.write(&format!("{}/overlays/house.wasm", rig.home), "not wasm");
    rig.configure_host("plugins.house.required = true");
    let (run, arrived) = rig.turn("openrouter", &on_chat);
    run.says(&["the required plugin house"]);
    assert!(arrived.is_empty());
}

pub fn openclaw() {
    let rig = Rig::new(&OPENCLAW, ".home/.openclaw");
    // A model that is thinking takes no temperature.
    let no_thinking = ("--thinking low", "--thinking off");
    let on_chat = [("prompt-host", "acme"), ("gpt-5.4", "gpt-4.1"), no_thinking];
    rig.gets_the_overlay("openai", &on_chat);
    let on_responses = [&on_chat[..], &[("-completions", "-responses")]].concat();
    for request in rig.gets_the_overlay("openai", &on_responses) {
        assert!(request.json()["prompt_cache_key"].is_string());
    }

    // One of OpenClaw's own plugins owns this provider.
    let built_in = [
        ("prompt-host", "anthropic"),
        ("gpt-5.4", "claude-sonnet-4-6"),
        ("openai-completions", "anthropic-messages"),
        no_thinking,
    ];
    rig.gets_the_overlay("openai/v1", &built_in);
}

pub fn openclaw_on_other_transports() {
    let rig = Rig::new(&OPENCLAW, ".home/.openclaw");
    let on = |api| [("prompt-host", "acme"), ("gpt-5.4", "gpt-4.1"), ("openai-completions", api)];
    let (run, arrived) = rig.turn("openai", &on("google-generative-ai"));
    run.succeeds().says(&["google-generative-ai cannot take an overlay"]);
    assert!(!arrived.is_empty());

    rig.configure_host("plugins.house.required = true");
    for api in ["google-generative-ai", "ollama"] {
        let (run, arrived) = rig.turn("openai", &on(api));
        run.prints(&[&format!("{api} cannot take an overlay, and house is required")]);
        assert!(arrived.is_empty(), "{arrived:#?}");
    }

    // Only OpenClaw's catalogue knows this provider's API.
    let built_in = [
        ("prompt-host", "anthropic"),
        ("gpt-5.4", "claude-sonnet-4-6"),
        (r#""api": "openai-completions","#, ""),
        ("--thinking low", "--thinking off"),
    ];
    rig.gets_the_overlay("openai/v1", &built_in);

    // By itself, OpenClaw would open a WebSocket for a ChatGPT login.
    let login = [("${PROVIDER_API_KEY}", CHATGPT_TOKEN)];
    let (_, arrived) = rig.turn("openai", &[&on("openai-chatgpt-responses")[..], &login].concat());
    assert!(!arrived.is_empty() && arrived.iter().all(|it| it.body.contains(TEXT)), "{arrived:#?}");

    rig.dir.write(&format!("{}/overlays/house.wasm", rig.home), "not wasm");
    let (run, arrived) = rig.turn("openai", &on("openai-completions"));
    run.says(&["the required plugin house", "decision=surface_error", "attempt=1 retry=0"]);
    assert!(arrived.is_empty());
}
