use prompt_host_tests::{Answer, Scratch};

const FLAG: &str = "--openclaw-config oc/openclaw.json";

fn configured(agents: &str) -> Scratch {
    let dir = Scratch::new();
    let config = format!(
        "\u{feff}// JSON5, as people keep it\r\n{{ gateway: {{ auth: {{ token: 'SECRET' }} }},
           plugins: {{ entries: {{ openai: {{ config: {{ personality: 'off', apiKey: 'SECRET' }} }} }} }},
           skills: {{ limits: {{ maxSkillsInPrompt: 1 }} }},
           agents: {{ defaults: {{ model: {{ primary: 'openrouter/openai/gpt-5.4' }}, bootstrapMaxChars: 200,
             bootstrapPromptTruncationWarning: 'off', userTimezone: 'Asia/Tokyo', timeFormat: '12',
             heartbeat: {{ includeSystemPromptSection: false }}, }}, {agents} }} }}"
    );
    dir.write("oc/openclaw.json", config).write("oc/workspace/AGENTS.md", "Rule. ".repeat(50));
    dir.write("oc/workspace/HEARTBEAT.md", "Beat.")
        .write("oc/ops/skills/a/SKILL.md", "---\ndescription: A\n---");
    dir
}

#[test]
fn takes_the_prompts_settings_and_says_which() {
    let run = configured("").run(&format!("render {FLAG} --format json")).succeeds();
    let answer = run.json();
    assert!(answer.dynamic().ends_with("provider=openrouter | model=openai/gpt-5.4"));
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
    let own =
        "workspace: 'ops', model: 'xiaomi/mimo-v2-pro', skillsLimits: { maxSkillsPromptChars: 10 }";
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
    let render = |agent: &str| dir.render(&format!("{FLAG} --agent {agent}"));
    assert_eq!(render("main").item("files", "name", "AGENTS.md")["status"], "loaded");
    assert!(render("work").stable().ends_with("Work rules."));
    let gone = render("gone");
    assert!(
        gone.message("file-missing").contains("workspace-gone") && !gone.stable().contains("Rule.")
    );
    dir.run(&format!("check {FLAG} --agent work --mode full"))
        .succeeds()
        .prints(&["mimo-v2-pro via xiaomi", "gpt-5.1"]);
}
