use prompt_host_tests::{Answer, Run, Scratch, repo};
use serde_json::{Value, json};

use crate::workspace::{render, render_request};

fn example(mode: &str, format: &str) -> Run {
    let dir = Scratch::new();
    let request = json!({"model": "gpt-5.4", "provider": "openai", "mode": mode, "format": format,
        "turn": {"channel": "telegram", "capabilities": ["Buttons"], "context": "Three people share this chat."}});
    let mut command = dir.write("request.json", request.to_string()).host();
    command
        .args(["render", "--strict", "--request", "request.json", "--config"])
        .arg(repo("examples/host.toml"));
    Run::of(command.arg("--tools").arg(repo("examples/tools.json"))).succeeds()
}

fn distinct_ids(answer: &Value) -> String {
    let mut ids = answer.section_ids();
    ids.dedup();
    ids.join(" ")
}

#[test]
fn the_example_workspace_in_each_mode() {
    for mode in ["full", "minimal", "none"] {
        insta::assert_snapshot!(mode, example(mode, "text").stdout);
    }
}

#[test]
fn full_has_every_section_and_minimal_has_none_that_is_for_main_agents() {
    assert_eq!(
        distinct_ids(&example("full", "json").json()),
        "identity stable_prefix tooling interaction_style tool_call_style execution_bias safety skills \
         memory_recall self_update model_aliases workspace documentation sandbox user_identity date_time \
         workspace_files project_context heartbeat_file reply_tags messaging voice silent_replies \
         group_chat_context reactions heartbeats runtime reasoning"
    );
    assert_eq!(
        distinct_ids(&example("minimal", "json").json()),
        "identity stable_prefix tooling interaction_style tool_call_style execution_bias safety workspace \
         sandbox date_time workspace_files project_context subagent_context reactions runtime reasoning"
    );
}

#[test]
fn with_no_facts_only_the_sections_that_need_none_appear() {
    let dir = Scratch::new();
    assert_eq!(
        distinct_ids(&dir.render("--model plain")),
        "identity execution_bias safety runtime"
    );
    assert_eq!(
        distinct_ids(&dir.render("--model plain --mode minimal")),
        "identity safety runtime"
    );
}

#[test]
fn a_tool_is_mentioned_only_when_it_exists() {
    let dir = Scratch::new();
    dir.write("ws/AGENTS.md", "Be brief.");
    let names = [
        "cron",
        "sessions_spawn",
        "memory_search",
        "memory_get",
        "gateway",
        "message",
        "session_status",
    ];
    for name in names {
        let request =
            json!({"model": "x", "tools": [{"name": name}], "facts": {"time-zone": "UTC"}});
        let answer = render_request(&dir, &request);
        let text = format!("{}{}", answer.stable(), answer.dynamic());
        let mentioned: Vec<_> =
            names.into_iter().filter(|name| text.contains(&format!("`{name}`"))).collect();
        assert_eq!(mentioned, [name]);
    }
}

#[test]
fn the_heartbeat_file_is_below_the_boundary_and_can_be_switched_off() {
    let dir = Scratch::new();
    let without = render(dir.write("ws/AGENTS.md", "Be brief."), "");
    let with = render(dir.write("ws/HEARTBEAT.md", "Check the disk."), "");
    assert_eq!(with.stable(), without.stable());
    assert!(with.dynamic().contains("Check the disk.") && with.dynamic().contains("HEARTBEAT_OK"));

    let off = render(dir.write("host.toml", "facts.heartbeats = false"), "");
    assert_eq!(off.dynamic(), without.dynamic());
    assert_eq!(off.item("files", "name", "HEARTBEAT.md")["status"], "left-out");
}

#[test]
fn the_operator_can_replace_and_drop_sections() {
    let dir = Scratch::new();
    dir.write(
        "safety.md",
        "\u{feff}Obey policy 7.\r\nSee {{docs}}.\r\nWrite \\{{name}} as it is.\r\n",
    )
    .write("me.md", "You are Wren.");
    dir.write("host.toml", "[sections]\ndrop = [\"execution_bias\"]\nreplace = { safety = \"safety.md\", identity = \"me.md\" }");
    let answer = dir.render("--model gpt-5.4");
    assert_eq!(
        answer.section("safety")["text"],
        "## Safety\n\nObey policy 7.\nWrite {{name}} as it is."
    );
    assert_eq!(answer.section("safety")["source"], "operator");
    assert!(
        answer.stable().starts_with("You are Wren.\n\n")
            && !answer.section_ids().contains(&"execution_bias")
    );
    assert!(
        answer
            .message("text-withheld")
            .contains("`execution_bias` is left out: the section is dropped")
    );
}

#[test]
fn a_replacement_cannot_make_the_stable_half_vary_or_lose_text() {
    let dir = Scratch::new();
    for (id, text, cause) in [
        ("safety", "On {{channel}}.", "can change between turns"),
        ("safety", "See {{dcos}}.", "did you mean `docs`"),
        ("skills", "{{?skills}}Use your skills.", "must hold `{{skills}}`"),
        ("skills", "{{docs}} {{skills}}", "must hold `{{skills}}`"),
        ("safety", " \n", "it has no text"),
    ] {
        dir.write("own.md", text).write("host.toml", format!("sections.replace.{id} = \"own.md\""));
        dir.run("render --model x").exits(1).says(&["own.md", cause]);
    }
}

#[test]
fn an_agent_has_its_own_workspace_personality_and_budgets() {
    let dir = Scratch::new();
    dir.write("ws/AGENTS.md", "Main rules.")
        .write("support/AGENTS.md", "Support rules. ".repeat(20));
    dir.write("support/skills/a/SKILL.md", "---\ndescription: A\n---");
    let own = "workspace = \"support\"\npersonality = \"off\"\nbootstrap.max-chars = 200\nskills.max-count = 0";
    dir.write("host.toml", format!("workspace = \"ws\"\n[agents.support]\n{own}"));
    let (main, support) =
        (dir.render("--model gpt-5.4"), dir.render("--model gpt-5.4 --agent support"));
    assert!(
        main.stable().contains("Main rules.") && main.section_ids().contains(&"interaction_style")
    );
    assert!(support.stable().contains("`support`") && !support.stable().contains("Main rules."));
    assert_eq!(support.codes(), ["text-withheld", "skill-dropped", "file-cut"]);
    assert!(
        dir.render("--model x --agent suport")
            .message("unknown-agent")
            .contains("did you mean `support`")
    );
}

#[test]
fn no_word_of_the_operators_or_the_callers_is_lost_in_silence() {
    let dir = Scratch::new();
    dir.write("safety.md", "Ask first; see {{docs}}.\n{{?tools}}Mind `{{tool:exec}}`.")
        .write("bias.md", "Ours.")
        .write("me.md", "# You are Wren");
    dir.write("host.toml", "sections.replace = { safety = 'safety.md', execution_bias = 'bias.md', identity = 'me.md' }");
    let answer = dir.render("--model gpt-5.4");
    assert_eq!(answer.codes(), ["section-replaced", "line-left-out"]);
    assert!(
        answer.message("line-left-out").contains("`{{docs}}`")
            && answer.stable().starts_with("# You are Wren")
    );

    let request = json!({"model": "x", "core": "Mine.", "turn": {"context": "A group."}});
    dir.run_with_input("render --request - --strict", &request.to_string())
        .exits(1)
        .says(&["`turn.context` is not used"]);
    dir.run("render --model x --workspace . --mode none --strict")
        .exits(1)
        .says(&["workspace-empty"]);
}
