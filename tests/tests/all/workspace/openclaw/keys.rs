use prompt_host_tests::{Answer, Run, Scratch};

use super::{at_home, command, render};

const FLAG: &str = "--openclaw-config oc/openclaw.json";

fn configured(agents: &str) -> Scratch {
    let dir = Scratch::new();
    let config = format!(
        "\u{feff}// JSON5, as people keep it\r\n{{ gateway: {{ auth: {{ token: 'SECRET' }} }},
           plugins: {{ entries: {{ openai: {{ config: {{ personality: 'off', apiKey: 'SECRET' }} }} }} }},
           skills: {{ limits: {{ maxSkillsInPrompt: 1 }} }},
           agents: {{ defaults: {{ model: {{ primary: 'openai/gpt-5.4' }}, bootstrapMaxChars: 200.0,
             bootstrapPromptTruncationWarning: 'off', userTimezone: 'Asia/Tokyo', timeFormat: '12',
             heartbeat: {{ includeSystemPromptSection: false }}, }}, {agents} }} }}"
    );
    dir.write("oc/openclaw.json", config).write("oc/workspace/AGENTS.md", "Rule. ".repeat(50));
    dir.write(".home/.keep", "")
        .write("oc/workspace/HEARTBEAT.md", "Beat.")
        .write("oc/ops/skills/a/SKILL.md", "---\ndescription: A\n---");
    dir
}

#[test]
fn takes_the_prompts_settings_and_says_which() {
    let run = configured("").run(&format!("render {FLAG} --format json")).succeeds();
    let answer = run.json();
    assert!(answer.dynamic().ends_with("provider=openai | model=gpt-5.4"));
    assert!(answer.stable().contains("Asia/Tokyo") && answer.stable().contains("12-hour"));
    assert_eq!(answer.item("files", "name", "AGENTS.md")["injected-chars"], 200);
    for id in ["interaction_style", "heartbeat_file", "truncation_notice"] {
        assert!(!answer.section_ids().contains(&id), "{id}");
    }
    let taken = answer.message("openclaw-import");
    assert!(
        taken.contains("agents.defaults.model.primary")
            && taken.contains("skills.limits.maxSkillsInPrompt")
    );
    assert!(!format!("{run:?}").contains("SECRET"));
}

#[test]
fn agents_are_read_from_the_list_and_from_the_entries() {
    let own = "workspace: '~/../oc/ops', model: 'xiaomi/mimo-v2-pro', skillsLimits: { maxSkillsPromptChars: 10 }";
    for agents in
        [format!("list: [{{ id: 'ops', {own} }}]"), format!("entries: {{ ops: {{ {own} }} }}")]
    {
        let answer = configured(&agents).render(&format!("{FLAG} --agent ops"));
        assert_eq!(answer.plugin("mimo-overlay")["status"], "applied");
        assert!(answer.message("skill-dropped").contains("`skills.max-chars` = 10"));
    }
}

#[test]
fn host_toml_and_flags_win() {
    let dir = configured("");
    let answer = dir
        .write("host.toml", "bootstrap.max-chars = 999")
        .render(&format!("{FLAG} --personality on --model mimo-v2-pro"));
    assert_eq!(answer.item("files", "name", "AGENTS.md")["status"], "loaded");
    assert!(
        answer.section_ids().contains(&"interaction_style")
            && answer.dynamic().ends_with("agent=main | model=mimo-v2-pro")
    );
    assert!(!answer.message("openclaw-import").contains("bootstrapMaxChars"));
}

#[test]
fn an_error_names_the_place_and_never_a_value() {
    let dir = Scratch::new();
    for (config, cause) in [
        ("{\n token: SECRET }".into(), "line 2"),
        ("'SECRET'".into(), "not a valid JSON5 object"),
        (
            "{ agents: { defaults: { bootstrapMaxChars: 'SECRET' } } }".into(),
            "`agents.defaults.bootstrapMaxChars` must be a whole number",
        ),
        ("{ agents: { defaults: { timeFormat: 'SECRET' } } }".into(), "auto, 12 or 24"),
        (format!("{{ a: {}", "[']', ".repeat(100_000)), "nested"),
    ] {
        let run =
            dir.write("oc/openclaw.json", config).run(&format!("render --model x {FLAG}")).exits(1);
        assert!(!run.says(&["openclaw.json", cause]).stderr.contains("SECRET"));
    }
}

#[test]
fn a_second_agent_has_its_own_workspace_and_a_stale_path_is_only_a_warning() {
    let dir = configured(
        "list: [{ id: 'main', bootstrapMaxChars: 2 }, { id: 'work', model: 'xiaomi/mimo-v2-pro' }, { id: 'gone' }]",
    );
    dir.write("oc/workspace-work/AGENTS.md", "Work rules.")
        .write("host.toml", "bootstrap.max-chars = 999");
    let of = |agent: &str| dir.render(&format!("{FLAG} --agent {agent}"));
    assert_eq!(of("main").item("files", "name", "AGENTS.md")["status"], "loaded");
    assert!(of("work").stable().ends_with("Work rules."));
    let gone = of("gone");
    assert!(
        gone.message("file-missing").contains("workspace-gone") && !gone.stable().contains("Rule.")
    );
    dir.run(&format!("check {FLAG} --agent work --mode full"))
        .succeeds()
        .prints(&["mimo-v2-pro via xiaomi", "gpt-5.1"]);
}

/// A model as it is written in [`naming_model`], and the provider and id that it stands for.
const MODELS: [(&str, &str); 9] = [
    ("FAST", "xiaomi/mimo-v2-pro"),
    ("fast@work", "xiaomi/mimo-v2-pro"),
    ("xiaomi/fast", "xiaomi/mimo-v2-pro"),
    ("mimo-v2-pro", "xiaomi/mimo-v2-pro"),
    ("opus", "anthropic/claude-opus-5"),
    ("anthropic/sonnet-4.6", "anthropic/claude-sonnet-4-6"),
    ("OpenAI/gpt-5.4@me@example.com", "openai/gpt-5.4"),
    ("gpt-5.4", "openai/gpt-5.4"),
    ("house-model", "acme/house-model"),
];

fn naming_model(model: &str) -> String {
    format!(
        "models: {{ catalogRefresh: {{ enabled: false }}, providers: {{ acme: {{
           baseUrl: 'http://127.0.0.1:9', models: [{{ id: 'house-model', name: 'House' }}] }} }} }},
         agents: {{ defaults: {{ model: '{model}',
           models: {{ 'xiaomi/mimo-v2-pro': {{ alias: 'Fast' }}, 'anthropic/claude-opus-5': {{}} }} }} }}"
    )
}

#[test]
fn a_model_is_found_behind_its_alias_and_without_its_profile() {
    for (written, expected) in MODELS {
        let answer = render(&at_home(&naming_model(written)), "");
        let (provider, model) = expected.split_once('/').unwrap();
        let line = format!("provider={provider} | model={model}");
        assert!(answer.dynamic().ends_with(&line), "{written}: {}", answer.dynamic());
        assert_eq!(answer.codes().contains(&"openclaw-ambiguous"), written == "gpt-5.4");
    }
    let by_flag = render(&at_home(&naming_model("x")), "--model Fast");
    assert_eq!(by_flag.plugin("mimo-overlay")["status"], "applied");
}

#[test]
fn a_variable_comes_from_the_environment_then_dotenv_then_the_env_block() {
    let dir = at_home(
        "env: { ZONE: 'block', vars: { TOKEN: 'SECRET' } },
         agents: { defaults: { userTimezone: '<${ZONE} $${ZONE} ${lower}>' } }",
    );
    let zone = |variable: &str| {
        let mut host = command(&dir, "render --model x --strict");
        Run::of(host.env("ZONE", variable)).succeeds()
    };
    zone("").prints(&["<block ${ZONE} ${lower}>"]);
    dir.write(".home/.openclaw/.env", "# Mine.\r\nKEY=SECRET\r\nexport ZONE = \"file\" # here\r\n");
    zone("").prints(&["<file "]);
    assert!(!format!("{:?}", zone("process").prints(&["<process "])).contains("SECRET"));
}

#[test]
fn a_variable_that_is_not_set_is_named_and_gives_nobodys_workspace() {
    let dir = at_home("agents: { defaults: { workspace: '${NO_SUCH_ROOT}/ws' } }");
    let answer = render(&dir, "--model x");
    let message = answer.message("openclaw-ambiguous");
    assert!(message.contains("`agents.defaults.workspace` uses the variable NO_SUCH_ROOT"));
    assert!(!answer.stable().contains("Default rules."));
}

#[test]
fn an_include_is_followed_at_any_depth_and_merged_under_its_siblings() {
    let dir = at_home(
        "channels: { $include: 'not-ours.json5' },
         agents: { defaults: { $include: ['parts/a.json5', 'parts/b.json5'], userTimezone: 'Asia/Tokyo' } }",
    );
    dir.write(
        ".home/.openclaw/parts/a.json5",
        "{ userTimezone: 'UTC', model: 'a/a', bootstrapMaxChars: 7 }",
    )
    .write(".home/.openclaw/parts/b.json5", "{ model: { $include: 'model.json5' } }")
    .write(".home/.openclaw/parts/model.json5", "'acme/included'");
    let answer = render(&dir, "");
    assert!(answer.stable().contains("Asia/Tokyo") && answer.dynamic().ends_with("model=included"));
    assert_eq!(answer.item("files", "name", "AGENTS.md")["limit"], 7);
}

#[test]
fn includes_and_variables_that_cannot_be_followed_are_errors() {
    let many = |name: &str, count| format!("{{ $include: {:?} }}", vec![name; count]);
    let deep = format!("{}{{ $include: 'deep' }}{}", "[".repeat(100), "]".repeat(100));
    let long = format!("{{ defaults: {{ workspace: '{}' }} }}", "${BIG}".repeat(3));
    for (included, cause) in [
        ("{ $include: 'gone' }".into(), "gone: does not exist"),
        ("{ $include: 'part' }".into(), "is circular"),
        ("{ $include: 7 }".into(), "a path or a list of paths"),
        ("{\n token: SECRET }".into(), "part: not valid JSON5 at line 2"),
        (many("empty", 1000), "more than 1000 files"),
        (many(".env", 1), "not valid JSON5"),
        (many("large", 9), "or 8 MiB"),
        ("{ $include: 'deep' }".into(), "nested more than 128"),
        (long, "expand to more than 2 MiB"),
    ] {
        let dir = at_home("agents: { $include: 'part' }");
        let mebibyte = "x".repeat(1 << 20);
        dir.write(".home/.openclaw/part", included)
            .write(".home/.openclaw/empty", "{}")
            .write(".home/.openclaw/deep", &deep)
            .write(".home/.openclaw/large", format!("{{}} // {mebibyte}"))
            .write(".home/.openclaw/.env", format!("KEY=SECRET\nBIG={mebibyte}"));
        let run = Run::of(&mut command(&dir, "render --model x")).exits(1);
        assert!(!run.says(&["openclaw.json", cause]).stderr.contains("SECRET"));
    }
}

#[test]
fn the_plugins_personality_key_wins_and_is_only_for_gpt_from_openai() {
    let has_style = |plugin: &str, older: &str, flags: &str| {
        let dir = at_home(&format!(
            "plugins: {{ entries: {{ openai: {{ config: {{ personality: {plugin} }} }} }} }},
             agents: {{ defaults: {{ promptOverlays: {{ gpt5: {{ personality: {older} }} }} }} }}"
        ));
        render(&dir, flags).section_ids().contains(&"interaction_style")
    };
    assert!(!has_style("'off'", "'friendly'", "--model gpt-5.4 --provider openai"));
    assert!(has_style("'friendly'", "'off'", "--model gpt-5.4"));
    assert!(!has_style("null", "'off'", "--model gpt-5.4"));
    assert!(has_style("'off'", "null", "--model openai/gpt-5.4 --provider openrouter"));
    assert!(has_style("'off'", "null", "--model mimo-v2-pro"));
}

#[test]
fn openclaws_default_budgets_hold_until_host_toml_sets_its_own() {
    let dir = at_home("");
    dir.write(".home/.openclaw/workspace/USER.md", "x".repeat(5000));
    for index in 0..151 {
        dir.write(
            &format!(".home/.openclaw/workspace/skills/{index}/SKILL.md"),
            "---\ndescription: D\n---",
        );
    }
    let limits = || {
        let answer = render(&dir, "--model x");
        let dropped = answer.codes().iter().filter(|code| **code == "skill-dropped").count();
        let limit = |name| answer.item("files", "name", name)["limit"].as_u64().unwrap();
        (limit("AGENTS.md"), limit("USER.md"), dropped)
    };
    assert_eq!(limits(), (20_000, 4_000, 1));
    dir.write("host.toml", "bootstrap.max-chars = 9000\nskills.max-count = 200");
    assert_eq!(limits(), (9_000, 9_000, 0));
}

#[test]
fn a_key_that_is_not_read_is_named_for_the_agent_and_the_prompt_that_it_concerns() {
    let dir = at_home(
        "skills: { allowBundled: ['SECRET'] },
         agents: { defaults: { contextInjection: 'always', timeoutSeconds: 9, sandbox: { mode: 'off' } },
           entries: { main: { default: true }, work: { contextInjection: 'never', newKey: 'SECRET' } } }",
    );
    let unread = |agent: &str| {
        let answer = render(&dir, &format!("--model x --agent {agent}"));
        answer.message("openclaw-unread").split_once("did not read ").unwrap().1.to_owned()
    };
    assert_eq!(unread("main"), "skills.allowBundled");
    assert_eq!(
        unread("work"),
        "agents.entries.work.contextInjection, agents.entries.work.newKey, skills.allowBundled"
    );
    render(dir.write("core.md", "OpenClaw built this."), "--model x --core core.md --strict");
}
