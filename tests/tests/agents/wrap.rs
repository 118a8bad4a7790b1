//! Agents that are set up to call the stand-in directly, and are then started by `host wrap`.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use prompt_host_tests::{Received, Run, Scratch, Script, Upstream, host_binary};
use regex::Regex;
use serde_json::json;

use crate::agent::{AIDER, API_KEY, Agent, CLAUDE_CODE, CODEX, OPENCODE};
use crate::provider;
use crate::recipe::Recipe;
use crate::setup::{plugin, prefix};

const LOGIN_TOKEN: &str = "dummy-login-token";
/// An unsigned token, whose claims are `{"email":"a@example.com"}`.
const ID_TOKEN: &str = "e30.eyJlbWFpbCI6ImFAZXhhbXBsZS5jb20ifQ.c2ln";

struct Rig {
    dir: Scratch,
    upstream: Upstream,
}

impl Rig {
    fn new() -> Self {
        let dir = Scratch::new();
        let note = dir.path("repo/note.txt");
        let upstream =
            Upstream::answering(move |request| match request.target.starts_with("POST") {
                true => provider::reply(request, &note),
                false => Script::head(404, &[]),
            });
        Run::of(dir.command("git").args(["init", "--quiet", "repo"])).succeeds();
        dir.write("plugins/house.md", plugin("1.0.0")).write("repo/note.txt", "Marzipan.\n");
        dir.write(".home/tmp/.keep", "");
        Self { dir, upstream }
    }

    /// Sets the agent up by its recipe, with the stand-in in the gateway's place. Gives its scripts.
    fn follow_recipe(&self, agent: &Agent, upstream_name: &str) -> [String; 2] {
        let gateway = format!("http://127.0.0.1:7878/to/{upstream_name}");
        let recipe = Recipe::read(agent.title).replace(&gateway, &self.upstream.url);
        agent.configure(&self.dir, &recipe);
        recipe.scripts()
    }

    /// Runs the two scripts, with `host wrap` and `flags` after the `exec` of each.
    fn two_turns(&self, agent: &Agent, scripts: &[String; 2], flags: &str, key: &str) {
        let before = configuration(&self.dir.path(""));

        let wrap =
            format!("\nexec {} wrap --plugins ../plugins {flags} -- ", host_binary().display());
        for (earlier_turns, script) in scripts.iter().enumerate() {
            let run = agent.run(&self.dir, &script.replace("\nexec ", &wrap)).succeeds();
            let run = run.prints(&[provider::ANSWER]).says(&["cache hit rate", agent.client]);
            assert!(!run.stderr.contains("not-wrapped"), "{}", run.stderr);
            let mut arrived = self.upstream.take();
            arrived.retain(|request| request.target.starts_with("POST"));
            assert!(arrived.iter().all(|request| key_of(request) == Some(key)), "{arrived:#?}");
            let has_all = |request: &Received| {
                request.body.contains(&prefix("1.0.0"))
                    && request.body.matches(provider::ANSWER).count() == earlier_turns
            };
            assert!(arrived.iter().any(has_all), "{}\n{arrived:#?}", run.stderr);
        }
        assert_eq!(configuration(&self.dir.path("")), before);
    }

    fn log_in_to_codex(&self) {
        let tokens = json!({"id_token": ID_TOKEN, "access_token": LOGIN_TOKEN, "refresh_token": "r",
            "account_id": "dummy"});
        let login = json!({"auth_mode": "chatgpt", "tokens": tokens, "last_refresh": "2099-01-01T00:00:00Z"});
        self.dir.write(".home/.codex/auth.json", login.to_string());
    }
}

/// `None` unless it has just one key, since a default upstream would refuse it for any other.
fn key_of(request: &Received) -> Option<&str> {
    let names = Regex::new("(auth|authorization|api-?key)$").unwrap();
    let headers = request.headers.iter().filter(|(name, _)| names.is_match(name));
    let mut keys = headers.map(|(_, value)| value.trim_start_matches("Bearer "));
    keys.next().filter(|first| keys.all(|key| key == *first))
}

/// The text of each file below `folder` that is named as an agent's settings or credentials are.
fn configuration(folder: &Path) -> BTreeMap<PathBuf, String> {
    let names =
        r"/((settings|config|opencode|auth)[.\w]*\.(jsonc?|toml)|\.env|\.aider\.conf\.yml)$";
    let (names, mut folders) = (Regex::new(names).unwrap(), vec![folder.to_owned()]);
    let mut found = BTreeMap::new();
    while let Some(folder) = folders.pop() {
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            if path.is_dir() && !path.is_symlink() {
                folders.push(path);
            } else if names.is_match(path.to_str().unwrap()) {
                found.insert(path.clone(), fs::read_to_string(path).unwrap());
            }
        }
    }
    found
}

pub fn with_its_own_upstream(agent: &Agent, upstream_name: &str) {
    let rig = Rig::new();
    let scripts = rig.follow_recipe(agent, upstream_name);
    // Some agents write defaults into their own files on their first run.
    agent.run(&rig.dir, &scripts[0]).succeeds();
    rig.upstream.take();
    rig.two_turns(agent, &scripts, "", API_KEY);
}

/// With a proxy too, which would answer 404 to whatever it got.
pub fn claude_code_with_a_login_and_a_base_url_in_its_settings() {
    let (rig, proxy) = (Rig::new(), Upstream::answering(|_| Script::head(404, &[])));
    let settings = json!({"env": {"ANTHROPIC_BASE_URL": rig.upstream.url}});
    rig.dir.write(".home/.claude/settings.json", settings.to_string());
    let login = format!(
        "unset ANTHROPIC_API_KEY ANTHROPIC_BASE_URL
        export CLAUDE_CODE_OAUTH_TOKEN={LOGIN_TOKEN} HTTP_PROXY={0} HTTPS_PROXY={0}\nexec ",
        proxy.url
    );
    let scripts = rig
        .follow_recipe(&CLAUDE_CODE, "anthropic")
        .map(|it| it.replace("\nexec ", &format!("\n{login}")));
    rig.two_turns(&CLAUDE_CODE, &scripts, "", LOGIN_TOKEN);
}

pub fn codex_with_a_login() {
    let rig = Rig::new();
    let scripts = rig.follow_recipe(&CODEX, "openai");
    let settings = rig.dir.read(".home/.codex/config.toml");
    assert!(settings.contains("model_provider = \"prompt-host\"\n"), "{settings}");
    rig.dir.write(
        ".home/.codex/config.toml",
        settings.replace("model_provider = \"prompt-host\"\n", ""),
    );
    rig.log_in_to_codex();
    rig.two_turns(&CODEX, &scripts, &format!("--upstream {}/v1", rig.upstream.url), LOGIN_TOKEN);
}

pub fn opencode_with_its_built_in_providers() {
    for (key, model) in
        [("ANTHROPIC", "anthropic/claude-sonnet-4-6"), ("OPENROUTER", "openrouter/openai/gpt-5.4")]
    {
        let rig = Rig::new();
        // It writes this itself if it has no file.
        let settings = json!({"$schema": "https://opencode.ai/config.json"});
        rig.dir.write(".home/.config/opencode/opencode.json", settings.to_string());
        let script = |flags| {
            format!("export {key}_API_KEY={API_KEY}\nexec opencode run -m {model} {flags} Hi")
        };
        let flags = format!("--upstream {}/v1", rig.upstream.url);
        rig.two_turns(&OPENCODE, &["", "-c"].map(script), &flags, API_KEY);
    }
}

pub fn aider() {
    let (rig, program) = (Rig::new(), std::env::var("AIDER").expect("AIDER must name aider"));
    let settings = "model: openai/gpt-4o\nedit-format: ask\ncheck-update: false\nanalytics: false\n\
        show-release-notes: false\nyes-always: true\npretty: false\nrestore-chat-history: true\n";
    rig.dir.write(".home/.aider.conf.yml", settings);
    let script = |message| {
        format!(
            "export OPENAI_API_BASE={}/v1 LITELLM_LOCAL_MODEL_COST_MAP=True\nexec {program} -m {message}",
            rig.upstream.url
        )
    };
    rig.two_turns(&AIDER, &["Hello", "Again"].map(script), "", API_KEY);
}

/// A script stands in for each agent, and a proxy sees which host the gateway then asks for. The
/// script posts to `url`, with a header for each further word.
fn host_asked_for(
    rig: &Rig,
    setup: &str,
    client: &str,
    url: &str,
    headers: &str,
) -> Option<String> {
    let post = r#"import sys, urllib.request as web
headers = dict(it.replace("+", " ").split(":") for it in sys.argv[2:])
try: web.urlopen(web.Request(sys.argv[1], b"{}", headers))
except web.HTTPError as error: print(error.code, error.read())"#;
    // A client that is written as `./NAME` is known by its program's name.
    let (flag, program) = match client.starts_with("./") {
        true => (String::new(), client),
        false => (format!("--client {client}"), "./agent"),
    };
    let script = format!("#!/bin/sh\npython3 -c '{post}' \"{url}\" {headers}");
    rig.dir.write(&format!("repo/{program}"), script);
    let line = format!(
        "chmod +x {program}; env -u OPENAI_API_KEY {setup} HTTPS_PROXY={} {} wrap {flag} -- {program}",
        rig.upstream.url,
        host_binary().display()
    );
    let run = CODEX.run(&rig.dir, &line).succeeds();
    let asked = rig.upstream.take().pop().map(|it| it.target.replace("CONNECT ", ""));
    if asked.is_none() {
        let run = run.prints(&["400", "--upstream URL"]).says(&["warning[foreign-key]"]);
        assert!(!(run.stdout + &run.stderr).contains("dummy"));
    }
    asked
}

const OPENAI: &str = "$OPENAI_BASE_URL/responses";
const ANTHROPIC: &str = "$ANTHROPIC_BASE_URL/v1/messages";
const CODEX_URL: &str = "${2#*=}/responses";
/// Its claims are `{"aud":"https://api.openai.com/v1"}`.
const OPENAI_LOGIN: &str =
    "authorization:Bearer+e30.eyJhdWQiOiJodHRwczovL2FwaS5vcGVuYWkuY29tL3YxIn0.c2ln";
const GEMINI: &str = "$GOOGLE_GEMINI_BASE_URL/v1beta/models/m:generateContent";

pub fn default_upstreams() {
    let rig = Rig::new();
    let check = |setup, client, url, headers, host: &str| {
        let asked = host_asked_for(&rig, setup, client, url, headers);
        assert_eq!(asked, Some(format!("{host}:443")), "{client} {headers}");
    };
    let (openai, anthropic) = ("api.openai.com", "api.anthropic.com");
    let (google, with_key) =
        ("generativelanguage.googleapis.com", format!("{GEMINI}?key=AQ.dummy"));
    // No variable holds these keys, as when they come from a file or a login.
    check("", "other", OPENAI, "authorization:Bearer+sk-proj-dummy", openai);
    check("", "other", GEMINI, "x-goog-api-key:AIzadummy", google);
    check("", "other", &with_key, "", google);
    check("", "aider", "$OPENAI_API_BASE/responses", "authorization:bearer+sk-aT3BlbkFJb", openai);
    check("", "claude-code", ANTHROPIC, "authorization:Bearer+sk-ant-oat01-dummy", anthropic);
    check("", "opencode", "$ANTHROPIC_BASE_URL/messages", "x-api-key:sk-ant-dummy", anthropic);

    check("", "other", OPENAI, OPENAI_LOGIN, openai);
    check("", "other", "$ANTHROPIC_BASE_URL/v1/oauth/token", "", anthropic);

    check("ANTHROPIC_API_KEY=dummy", "./claude", ANTHROPIC, "x-api-key:dummy", anthropic);
    check("OPENAI_BASE_URL=https://api.openai.com/v1", "other", OPENAI, "api-key:dummy", openai);
    check("CODEX_API_KEY=dummy", "./codex", CODEX_URL, "", openai);
    rig.log_in_to_codex();
    check("", "./codex", CODEX_URL, "", "chatgpt.com");
    check("", "codex", CODEX_URL, OPENAI_LOGIN, "chatgpt.com");
}

pub fn no_default_upstream_gets_another_providers_key() {
    let (rig, with_key) = (Rig::new(), format!("{GEMINI}?key=dummy"));
    for (setup, client, url, headers) in [
        ("OPENAI_API_KEY=sk-proj-mine", "other", OPENAI, "authorization:Bearer+sk-or-v1-dummy"),
        ("OPENAI_API_KEY=sk-dummy", "other", OPENAI, "authorization:Bearer+sk-dummy"),
        ("", "other", "$OPENAI_API_BASE/embeddings", "authorization:Bearer+sk-ant-dummy"),
        ("", "other", OPENAI, "authorization:Bearer+sk-proj-mine helicone-auth:dummy"),
        ("", "other", OPENAI, ""),
        ("", "other", ANTHROPIC, "x-api-key:sk-ant-mine authorization:Bearer+dummy"),
        ("", "other", &with_key, ""),
        // An agent's tools inherit its variables.
        ("ANTHROPIC_API_KEY=mine", "./claude", ANTHROPIC, "x-api-key:dummy"),
        ("", "opencode", OPENAI, "authorization:Bearer+dummy"),
        ("", "aider", "$OPENAI_API_BASE/responses", "authorization:Bearer+dummy"),
        ("", "other", OPENAI, &format!("authorization:Bearer+{ID_TOKEN}")),
        // A script may have its own default, or give the agent another home.
        ("ANTHROPIC_API_KEY=dummy", "claude-code", ANTHROPIC, "x-api-key:dummy"),
        ("CODEX_API_KEY=dummy", "codex", CODEX_URL, "authorization:Bearer+dummy"),
    ] {
        assert_eq!(host_asked_for(&rig, setup, client, url, headers), None, "{client} {headers}");
    }
}
