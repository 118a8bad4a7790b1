//! Where a command is pointed, and where its requests then go. Each request here is to a stand-in.

use prompt_host_tests::{Received, Run, Scratch, Script, Server, Upstream};
use regex::Regex;
use serde_json::{Value, json};

use super::{script, start, wrap};

const PLUGIN: &str = "+++\nname = \"house\"\nversion = \"1.0.0\"\ntemplate = true\n+++\n\
    The house rules.\n\n\
    # dynamic_suffix\nIt is {{date}}.\nThe provider is {{provider}}.\n";

struct Rig {
    dir: Scratch,
    upstream: Upstream,
}

impl Rig {
    fn new() -> Self {
        let usage = json!({"usage": {"prompt_tokens": 10, "completion_tokens": 1}});
        let dir = Scratch::new();
        dir.write("plugins/house.md", PLUGIN);
        Self { dir, upstream: Upstream::answering(move |_| Script::json(200, &usage)) }
    }

    /// Writes a file, with the stand-in's address for `URL`.
    fn write(&self, path: &str, text: &str) -> &Self {
        self.dir.write(path, text.replace("URL/", &format!("{}/", self.upstream.url)));
        self
    }

    /// Runs `line`, whose program prints `shown`. Posts to `path` under the URL in that, if any.
    fn run(&self, env: &str, line: &str, shown: &str, path: &str) -> (String, Run) {
        let fill = |text: &str| text.replace("URL/", &format!("{}/", self.upstream.url));
        let program = line.split_once("-- ").unwrap().1.split(' ').next().unwrap();
        script(&self.dir, program.trim_start_matches("bin/"), &format!("echo \"[{shown}]\"; cat"));
        let mut command = wrap(&self.dir, &format!("--plugins plugins {}", fill(line)));
        command.envs(fill(env).split_whitespace().map(|it| it.split_once('=').unwrap()));
        let (child, printed) = start(&mut command);
        let url = Regex::new(r#"http://127\.0\.0\.1:\d+[^\s"\]]*"#).unwrap();
        if let Some(url) = url.find(&printed).filter(|_| !path.is_empty()) {
            let body = json!({"model": "m", "messages": [{"role": "user", "content": "Hi"}]});
            let mut request = Server::client().post(format!("{}{path}", url.as_str()));
            if path.ends_with("/messages") {
                request = request.header("anthropic-version", "2023-06-01");
            }
            let mut reply = request.send(body.to_string()).unwrap();
            assert_eq!(reply.status(), 200, "{:?}", reply.body_mut().read_to_string());
            reply.body_mut().read_to_string().unwrap();
        }
        (printed, Run::from(child.wait_with_output().unwrap()).succeeds())
    }

    /// As [`Self::run`], for a request that must arrive through the gateway.
    #[track_caller]
    fn send(&self, env: &str, line: &str, shown: &str, path: &str) -> Received {
        self.run(env, line, shown, path).1.says(&["(1 request;"]);
        self.upstream.take_one()
    }
}

const CHAT: &str = "/chat/completions";

#[test]
fn each_variable_leads_to_its_earlier_value() {
    let rig = Rig::new();
    let gemini = "/v1beta/models/m:generateContent";
    for (name, base, path) in [
        ("OPENAI_BASE_URL", "/a/v4", CHAT),
        ("OPENAI_API_BASE", "/b", CHAT),
        ("ANTHROPIC_BASE_URL", "/c", "/v1/messages"),
        ("GOOGLE_GEMINI_BASE_URL", "/d/", gemini),
        ("OLLAMA_HOST", "/e", "/api/chat"),
    ] {
        let sent = rig.send(&format!("{name}=URL{base}"), "-- agent", &format!("${name}"), path);
        assert_eq!(sent.target, format!("POST {}{path}", base.trim_end_matches('/')));
    }
    let bare = rig.upstream.url.replace("http://", "OLLAMA_HOST=");
    assert_eq!(rig.send(&bare, "-- agent", "$OLLAMA_HOST", "/api/chat").target, "POST /api/chat");
}

#[test]
fn any_path_under_a_base_url_goes_on() {
    let rig = Rig::new();
    // These are what Vercel's client for Anthropic asks for.
    for (env, line, target) in [
        ("ANTHROPIC_BASE_URL=URL/a/v1", "-- agent", "POST /a/v1/messages"),
        ("ANTHROPIC_BASE_URL=URL/a", "-- agent", "POST /a/messages"),
        ("ANTHROPIC_BASE_URL=URL/", "-- agent", "POST /v1/messages"),
        ("", "--upstream URL/a/v1 -- agent", "POST /a/v1/messages"),
    ] {
        let sent = rig.send(env, line, "$ANTHROPIC_BASE_URL", "/messages");
        assert_eq!((&*sent.target, sent.body.contains("The house rules.")), (target, true));
    }
    rig.run("OLLAMA_HOST=URL/a", "-- agent", "$OLLAMA_HOST", "/api/new");
    assert_eq!(rig.upstream.take_one().target, "POST /a/api/new");
}

#[test]
fn an_upstream_for_anthropics_api_may_have_its_version_or_not() {
    let rig = Rig::new();
    for line in ["--upstream URL/a -- claude", "--upstream URL/a/v1 -- claude"] {
        let sent = rig.send("", line, "$ANTHROPIC_BASE_URL", "/v1/messages");
        assert_eq!(sent.target, "POST /a/v1/messages");
    }
}

#[test]
fn a_required_plugin_lets_a_login_through() {
    let rig = Rig::new();
    rig.write("host.toml", "plugins.house.required = true");
    rig.run("ANTHROPIC_BASE_URL=URL/", "-- agent", "$ANTHROPIC_BASE_URL", "/v1/oauth/token");
    assert_eq!(rig.upstream.take_one().target, "POST /v1/oauth/token");
}

#[test]
fn a_base_url_that_the_command_may_set_for_itself_is_not_overruled() {
    let (own, shown) = ("OPENAI_BASE_URL=URL/v1", "$OPENAI_BASE_URL$OPENAI_API_BASE");
    for (file, env, line, reason) in [
        (".env.local", "", "-- agent", ".env.local sets"),
        ("app/.env", "", "-- agent app/main.py", "app/.env sets"),
        ("bin/.env", "", "-- bin/agent", "bin/.env sets"),
        ("app/.env.test", "", "-- agent --env-file=app/.env.test", ".env.test sets"),
        ("unread", "", "-- agent OPENAI_API_BASE=URL/v1 main", "the command line sets"),
        ("unread", "AZURE_OPENAI_ENDPOINT=URL/", "-- agent", "Azure"),
    ] {
        let rig = Rig::new();
        let (printed, run) =
            rig.write("app/main.py", "").write(file, own).run(env, line, shown, "");
        run.says(&["not-wrapped", reason]);
        assert_eq!(printed, "[]", "{line}");
    }
}

#[test]
fn a_command_that_would_go_without_a_required_plugin_is_not_started() {
    for (file, text, program) in [
        (".env", "ANTHROPIC_BASE_URL=URL/", "agent"),
        (".home/.claude/settings.json", r#"{"env": {"CLAUDE_CODE_USE_BEDROCK": "1"}}"#, "claude"),
        (".home/.codex/config.toml", "model_provider = 'ollama'", "codex"),
        (".home/.local/share/opencode/auth.json", r#"{"openai": {"type": "oauth"}}"#, "opencode"),
    ] {
        let rig = Rig::new();
        rig.write("host.toml", "plugins.house.required = true").write(file, text);
        script(&rig.dir, program, "echo started");
        let run = Run::of(&mut wrap(&rig.dir, &format!("--plugins plugins -- {program}")));
        assert_eq!(run.exits(1).says(&["house is required", "get no overlay"]).stdout, "");
    }
    let rig = Rig::new();
    rig.write("host.toml", "plugins.house.required = true");
    let (_, run) = rig.run("OPENAI_BASE_URL=URL/v1", "-- agent", "$OPENAI_BASE_URL", CHAT);
    assert!(run.stderr.starts_with("warning[not-wrapped]: house is required"), "{}", run.stderr);
    assert!(rig.upstream.take_one().body.contains("The house rules."));
}

#[test]
fn plugins_get_the_local_date_and_the_provider_and_the_log_goes_to_its_file() {
    let rig = Rig::new();
    rig.write("host.toml", "[upstreams.a]\nurl = 'URL/v1'\nprovider = 'acme'");
    let (_, run) =
        rig.run("OPENAI_BASE_URL=URL/v1", "--log log -- agent", "$OPENAI_BASE_URL", CHAT);
    let body = rig.upstream.take_one().body;
    assert!(Regex::new(r"It is \d{4}-\d\d-\d\d\.").unwrap().is_match(&body), "{body}");
    assert!(body.contains("The house rules.") && body.contains("provider is acme."), "{body}");
    assert!(run.stderr.starts_with("\nspent: ") && !run.stderr.contains("listening"));
    assert!(rig.dir.read("log").contains("listening"));

    let line = "--upstream URL/given --provider other -- agent";
    for name in ["$OPENAI_BASE_URL", "$OPENAI_API_BASE"] {
        let sent = rig.send("OPENAI_API_BASE=URL/earlier PROMPT_HOST_TOKEN=t", line, name, CHAT);
        assert_eq!(sent.target, "POST /given/chat/completions");
        assert!(sent.body.contains("provider is other."), "{}", sent.body);
    }
}

#[test]
fn an_agents_own_settings_name_the_upstream() {
    let rig = Rig::new();
    let codex = "model_provider = 'a'\nmodel_providers.a.base_url = 'URL/codex'";
    let opencode = "{provider: {a: {options: {baseURL: 'URL/opencode'}}}, /* a comment */ }";
    rig.write(".home/.codex/config.toml", codex)
        .write(".home/.codex/work.config.toml", "model_providers.a.base_url = 'URL/work'")
        .write(
            ".home/.claude/settings.json",
            "\u{feff}{\"env\": {\"ANTHROPIC_BASE_URL\": \"URL/claude\"}}",
        )
        .write(".home/.qwen/.env", "# Mine\r\nexport OPENAI_BASE_URL=\"URL/qwen\"\r\n")
        .write("opencode.jsonc", opencode);
    for (line, shown, path, base) in [
        ("-- codex exec", "$*", CHAT, "/codex"),
        ("-- bin/codex -p work", "$*", CHAT, "/work"),
        ("-- npx -y @openai/codex@1.0 exec", "$4", CHAT, "/codex"),
        ("--client codex --upstream URL/given -- mine", "$2", CHAT, "/given"),
        ("-- claude", "$*", "/v1/messages", "/claude"),
        ("-- qwen", "$OPENAI_BASE_URL", CHAT, "/qwen"),
        ("-- bunx opencode-ai", "$OPENCODE_CONFIG_CONTENT", CHAT, "/opencode"),
    ] {
        assert_eq!(rig.send("", line, shown, path).target, format!("POST {base}{path}"), "{line}");
    }

    let env = r#"OPENCODE_CONFIG_CONTENT={"provider":{"a":{"name":"A"}}}"#;
    let (printed, _) = rig.run(env, "-- opencode", "$OPENCODE_CONFIG_CONTENT", "");
    let provider = &serde_json::from_str::<Value>(&printed).unwrap()[0]["provider"]["a"];
    assert!(provider["name"] == "A" && provider["options"]["baseURL"].is_string(), "{printed}");
}

#[test]
fn a_script_may_give_the_agent_other_settings_so_ours_do_not_overrule_them() {
    let rig = Rig::new();
    rig.write(".home/.codex/config.toml", "openai_base_url = 'URL/home'")
        .write(".home/.claude/settings.json", r#"{"env": {"ANTHROPIC_BASE_URL": "URL/home"}}"#);
    for (line, setup) in [
        ("--client codex -- mine", ". ./work"),
        ("--client claude-code -- mine", ". ./work"),
        ("-- codex", "export CODEX_HOME=work"),
        ("-- claude", "CLAUDE_CONFIG_DIR=work"),
        ("-- claude", "HOME=work"),
    ] {
        let program = line.rsplit(' ').next().unwrap();
        script(rig.dir.write("work", ""), program, &format!("{setup}; echo \"[$*]\""));
        let run = Run::of(&mut wrap(&rig.dir, line)).succeeds();
        assert_eq!(run.says(&["not-wrapped", "a script starts"]).stdout, "[]\n", "{line}");
    }
    // A variable is replaced in place, so whatever would have beaten it still does.
    let (env, line) = ("OPENAI_BASE_URL=URL/own", "--client qwen-code -- mine");
    assert_eq!(rig.send(env, line, "$OPENAI_BASE_URL", CHAT).target, format!("POST /own{CHAT}"));
}

#[test]
fn a_route_whose_upstream_is_not_known_is_left_alone() {
    let login = r#"{"security": {"auth": {"selectedType": "oauth-personal"}}}"#;
    let project = r#"{"env": {"ANTHROPIC_BASE_URL": "URL/secret"}}"#;
    for (file, text, program, shown, reason) in [
        (
            ".env",
            "OPENAI_API_BASE=URL/secret",
            "agent",
            "$OPENAI_BASE_URL$OPENAI_API_BASE",
            ".env sets",
        ),
        (".claude/settings.json", project, "claude", "$*$ANTHROPIC_BASE_URL", "may not obey"),
        (
            ".home/.claude/settings.json",
            "{secret",
            "claude",
            "$*$ANTHROPIC_BASE_URL",
            "cannot be read",
        ),
        (".home/.gemini/settings.json", login, "gemini", "$GOOGLE_GEMINI_BASE_URL", "Code Assist"),
        (
            ".home/.codex/config.toml",
            "cli_auth_credentials_store = 'auto'",
            "codex",
            "$*",
            "keyring",
        ),
        (
            ".home/.codex/config.toml",
            "openai_base_url = 'http://a:secret@127.0.0.1'",
            "codex",
            "$*",
            "credentials",
        ),
        (
            ".home/.qwen/settings.json",
            "{}",
            "qwen",
            "$OPENAI_BASE_URL",
            "names Qwen Code's provider",
        ),
    ] {
        let rig = Rig::new();
        let (printed, run) = rig.write(file, text).run("", &format!("-- {program}"), shown, "");
        assert_eq!(printed, "[]", "{file}");
        assert!(!run.says(&["not-wrapped", reason, "no model request"]).stderr.contains("secret"));
    }
    // The other variable would win with LiteLLM, and take the key to OpenAI.
    for (env, line) in [("OPENAI_API_BASE=URL/v1", "-- agent"), ("", "-- aider")] {
        assert_eq!(Rig::new().run(env, line, "$OPENAI_BASE_URL", "").0, "[]");
    }
}

#[test]
fn an_operators_profile_counts_only_from_a_file_that_was_named() {
    let rig = Rig::new();
    let profile = "[clients.mine.wrap]\ncommands = ['mine']\n[[clients.mine.wrap.routes.acme]]\n\
        upstream = '<$MINE_URL|URL/usual>'\nargs = ['--url=<url>']";
    let sent = rig.write("host.toml", profile).send("", "--config host.toml -- mine", "$1", CHAT);
    assert_eq!(sent.target, "POST /usual/chat/completions");
    Run::of(&mut wrap(&rig.dir, "-- mine")).exits(1).says(&["--config host.toml"]);

    rig.write("host.toml", &format!("{profile}\nwhen = {{ '<$A>' = '(' }}"));
    Run::of(&mut wrap(&rig.dir, "--config host.toml -- mine"))
        .exits(1)
        .says(&["regular expression"]);
}

/// Starts `line`, in which `mine` has a profile whose default upstream is the stand-in.
fn start_with_default(rig: &Rig, line: &str) -> (std::process::Child, String) {
    let profile = "[clients.mine.wrap]\ncommands = ['mine']\n[[clients.mine.wrap.routes.acme]]\n\
        default-upstream = 'URL/v1'\nown-keys = ['own']\nargs = ['<url>']";
    script(&rig.write("host.toml", profile).dir, line.rsplit(' ').next().unwrap(), "echo $1; cat");
    start(&mut wrap(&rig.dir, &format!("--config host.toml {line}")))
}

#[test]
fn a_default_upstream_gets_nothing_that_could_be_another_partys_key() {
    let rig = Rig::new();
    let (child, url) = start_with_default(&rig, "--client mine -- script");
    let client = Server::client();

    let get = client.get(format!("{url}/models")).header("cookie", "secret");
    get.header("x-router-pass", "secret").header("openai-project", "p").call().unwrap();
    let refused = client.get(format!("{url}/models?pass=secret")).call().unwrap();
    let upload = url.replace("/v1", "/upload/v1beta/files?upload_id=1");
    client.post(upload).header("x-goog-upload-offset", "0").send("A file.").unwrap();
    Run::from(child.wait_with_output().unwrap()).succeeds().says(&["foreign-key"]);

    let sent = rig.upstream.take();
    assert_eq!((refused.status().as_u16(), sent.len()), (400, 2));
    assert!(!format!("{sent:?}").contains("secret"), "{sent:?}");
    let kept = [(0, "openai-project"), (1, "x-goog-upload-offset")];
    assert_eq!(kept.map(|(at, name)| sent[at].header(name).unwrap()), ["p", "0"]);
}

#[test]
fn an_agents_own_default_gets_all_its_headers() {
    let rig = Rig::new();
    let (child, url) = start_with_default(&rig, "-- mine");
    let post = Server::client().post(format!("{url}/embeddings"));
    post.header("authorization", "Bearer own").header("x-team", "a").send("{}").unwrap();
    Run::from(child.wait_with_output().unwrap()).succeeds();

    let sent = rig.upstream.take_one();
    assert_eq!(["authorization", "x-team"].map(|it| sent.header(it).unwrap()), ["Bearer own", "a"]);
}

#[test]
fn a_proxy_is_told_to_leave_the_gateway_alone() {
    let rig = Rig::new();
    for (env, expected) in [
        ("", "[127.0.0.1 127.0.0.1]"),
        ("no_proxy=a.test", "[a.test,127.0.0.1 a.test,127.0.0.1]"),
        ("NO_PROXY=* no_proxy=b.test", "[* b.test,127.0.0.1]"),
    ] {
        assert_eq!(
            rig.run(env, "--upstream URL/v1 -- agent", "$NO_PROXY $no_proxy", "").0,
            expected
        );
    }
}
