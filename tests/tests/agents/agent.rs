//! What the tests know of each agent beyond its recipe, and how they run it.

use std::process::Stdio;
use std::{env, fs};

use prompt_host_tests::{Run, Scratch, host_binary};
use serde_json::Value;

use crate::recipe::{self, Recipe};

pub const API_KEY: &str = "dummy-key-for-the-stand-in";

/// Only a hang takes this long.
const TIMEOUT: &str = "300s";

pub struct Agent {
    /// Its heading on the page.
    pub title: &'static str,
    /// The name of its client profile.
    pub client: &'static str,
    package: &'static str,
    /// The variable that names the `node_modules` with the package.
    modules: &'static str,
    /// Where its recipe takes the key from. It gets no other: OpenClaw would set up those providers.
    key_variable: &'static str,
    pub rules_file: &'static str,
    /// How many blocks of its system text must stay ahead of ours.
    pub fixed_blocks: usize,
    /// Why an edit of its rules file breaks the cache, if that changes what it has already sent.
    pub break_after_edit: Option<&'static str>,
    /// What makes the recipe's first command start a second session.
    pub new_session_flags: &'static str,
    /// Settings and variables that turn off updates, telemetry and downloads.
    offline_settings: &'static str,
    offline_variables: &'static str,
}

const CODING_AGENT: Agent = Agent {
    title: "",
    client: "",
    package: "",
    modules: "AGENT_MODULES",
    key_variable: "OPENAI_API_KEY",
    rules_file: "AGENTS.md",
    fixed_blocks: 0,
    break_after_edit: Some("system-changed"),
    new_session_flags: "",
    offline_settings: "",
    offline_variables: "",
};

pub const CODEX: Agent = Agent {
    title: "Codex",
    client: "codex",
    package: "@openai/codex",
    break_after_edit: None,
    offline_settings: r#"
        approval_policy = "never"
        sandbox_mode = "read-only"
        check_for_update_on_startup = false
        web_search = "disabled"
        analytics.enabled = false
        feedback.enabled = false
        features = { plugins = false, apps = false }"#,
    ..CODING_AGENT
};

pub const CLAUDE_CODE: Agent = Agent {
    title: "Claude Code",
    client: "claude-code",
    package: "@anthropic-ai/claude-code",
    key_variable: "ANTHROPIC_API_KEY",
    rules_file: "CLAUDE.md",
    fixed_blocks: 2,
    break_after_edit: None,
    offline_variables: "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1 DISABLE_TELEMETRY=1
        DISABLE_ERROR_REPORTING=1 DISABLE_AUTOUPDATER=1",
    ..CODING_AGENT
};

pub const OPENCODE: Agent = Agent {
    title: "opencode",
    client: "opencode",
    package: "opencode-ai",
    offline_settings: r#"
        autoupdate = false
        share = "disabled"
        enabled_providers = ["prompt-host"]"#,
    offline_variables: "OPENCODE_DISABLE_AUTOUPDATE=1 OPENCODE_DISABLE_MODELS_FETCH=1
        OPENCODE_DISABLE_LSP_DOWNLOAD=1 OPENCODE_DISABLE_DEFAULT_PLUGINS=1 OPENCODE_PURE=1",
    ..CODING_AGENT
};

pub const KILO_CODE: Agent = Agent {
    title: "Kilo Code",
    client: "kilo-code",
    package: "@kilocode/cli-linux-x64",
    offline_settings: OPENCODE.offline_settings,
    offline_variables: "KILO_DISABLE_AUTOUPDATE=1 KILO_DISABLE_MODELS_FETCH=1
        KILO_DISABLE_LSP_DOWNLOAD=1 KILO_DISABLE_DEFAULT_PLUGINS=1 KILO_TELEMETRY_LEVEL=off",
    ..CODING_AGENT
};

pub const PI: Agent = Agent {
    title: "pi",
    client: "pi",
    package: "@earendil-works/pi-coding-agent",
    key_variable: "OPENROUTER_API_KEY",
    offline_variables: "PI_OFFLINE=1 PI_TELEMETRY=0",
    ..CODING_AGENT
};

pub const QWEN_CODE: Agent = Agent {
    title: "Qwen Code",
    client: "qwen-code",
    package: "@qwen-code/qwen-code",
    key_variable: "OPENROUTER_API_KEY",
    rules_file: "QWEN.md",
    offline_settings: "
        privacy.usageStatisticsEnabled = false
        telemetry.enabled = false
        general.enableAutoUpdate = false",
    ..CODING_AGENT
};

pub const GEMINI_CLI: Agent = Agent {
    title: "Gemini CLI",
    client: "gemini-cli",
    package: "@google/gemini-cli",
    modules: "GEMINI_CLI_MODULES",
    key_variable: "GEMINI_API_KEY",
    rules_file: "GEMINI.md",
    break_after_edit: Some("history-edited"),
    // It lists its own skills in the order that the disk gives them, which can differ on each start.
    offline_settings: "
        skills.enabled = false
        privacy.usageStatisticsEnabled = false
        telemetry.enabled = false
        general = { enableAutoUpdate = false, enableAutoUpdateNotification = false }",
    offline_variables: "GEMINI_CLI_TRUST_WORKSPACE=true",
    ..CODING_AGENT
};

/// It has no recipe, and sends only a library's user agent.
pub const AIDER: Agent = Agent { client: "other", ..CODING_AGENT };

pub const OPENCLAW: Agent = Agent {
    title: "OpenClaw",
    client: "openclaw",
    package: "openclaw",
    modules: "OPENCLAW_MODULES",
    key_variable: "PROVIDER_API_KEY",
    rules_file: "AGENTS.md",
    fixed_blocks: 0,
    break_after_edit: Some("system-changed"),
    new_session_flags: "--session-id second",
    offline_settings: r#"
        update.checkOnStart = false
        models.catalogRefresh.enabled = false
        logging.file = "~/openclaw.log"
        agents.defaults = { workspace = "~/../repo", skipBootstrap = true }"#,
    offline_variables: "OPENCLAW_NO_AUTO_UPDATE=1 DO_NOT_TRACK=1 OPENCLAW_DISABLE_BONJOUR=1
        OPENCLAW_NO_RESPAWN=1",
};

impl Agent {
    pub fn is_coding_agent(&self) -> bool {
        self.client != OPENCLAW.client
    }

    fn modules(&self) -> String {
        env::var(self.modules).unwrap_or_else(|_| {
            panic!("{} must name a node_modules with {}", self.modules, self.package)
        })
    }

    pub fn assert_the_page_names_this_version(&self) {
        let manifest = format!("{}/{}/package.json", self.modules(), self.package);
        let manifest: Value = serde_json::from_slice(&fs::read(manifest).unwrap()).unwrap();
        let version = manifest["version"].as_str().unwrap();
        let row = format!("| [{}](#{}) | {version} |", self.title, self.client);
        assert!(recipe::page().contains(&row), "the page has no row {row}");
    }

    /// Writes the recipe's file, with the offline settings added.
    pub fn configure(&self, dir: &Scratch, recipe: &Recipe) {
        dir.write(".home/tmp/.keep", "");
        let Some((name, text)) = recipe.file() else { return };
        let with_offline_settings = |mut settings: Value| {
            merge(&mut settings, toml::from_str(self.offline_settings).unwrap());
            settings
        };
        let text = if name.ends_with(".toml") {
            toml::to_string(&with_offline_settings(toml::from_str(text).unwrap())).unwrap()
        } else {
            with_offline_settings(serde_json::from_str(text).unwrap()).to_string()
        };
        dir.write(&name.replace('~', ".home"), text);
    }

    /// Runs `script` in `repo/`, with nothing of the real user's environment but `PATH`.
    pub fn run(&self, dir: &Scratch, script: &str) -> Run {
        let mut command = dir.command("timeout");
        command
            .args(["--signal=KILL", TIMEOUT, "sh", "-ec", script])
            .current_dir(dir.path("repo"))
            .stdin(Stdio::null())
            .env_clear()
            .env("PATH", format!("{}/.bin:{}", self.modules(), env::var("PATH").unwrap()))
            .env("HOME", dir.path(".home"))
            .env("TMPDIR", dir.path(".home/tmp"))
            // Shared, or each test would compile the agent's JavaScript again.
            .env("NODE_COMPILE_CACHE", host_binary().with_file_name("node-cache"))
            .env("npm_config_offline", "true")
            .env(self.key_variable, API_KEY)
            .envs(self.offline_variables.split_whitespace().map(|it| it.split_once('=').unwrap()));
        Run::of(&mut command)
    }
}

fn merge(settings: &mut Value, more: Value) {
    match more {
        Value::Object(keys) => {
            keys.into_iter().for_each(|(key, value)| merge(&mut settings[key], value));
        }
        value => *settings = value,
    }
}
