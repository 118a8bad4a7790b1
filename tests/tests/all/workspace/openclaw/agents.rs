use prompt_host_tests::{Answer, Run, Scratch};
use serde_json::Value;

use super::{ROSTERS, at_home, command, render};

fn remember(dir: &Scratch, workspace: &str) {
    dir.write(&format!(".home/{workspace}/MEMORY.md"), format!("Memory in {workspace}"));
}

fn memory(answer: &Value) -> Option<&str> {
    answer.stable().split_once("Memory in ").map(|(_, workspace)| workspace)
}

#[test]
fn each_agent_gets_its_own_memory_and_model() {
    for (keys, agents) in ROSTERS {
        let dir = at_home(keys);
        agents.iter().for_each(|(_, workspace, _)| remember(&dir, workspace));
        let named =
            agents.iter().map(|agent| (format!("--agent {}", agent.0.to_uppercase()), agent));
        for (flags, (id, workspace, model)) in named.chain([(String::new(), &agents[0])]) {
            let answer = render(&dir, &flags);
            assert_eq!(memory(&answer), Some(*workspace), "{flags} in {keys}");
            let (provider, model) = model.split_once('/').unwrap();
            let line = format!("agent={id} | provider={provider} | model={model}");
            assert!(answer.dynamic().ends_with(&line), "{keys}: {}", answer.dynamic());
        }
    }
}

#[test]
fn an_agent_that_openclaw_does_not_have_gets_no_workspace_and_a_warning() {
    for (keys, flags) in [
        ("", "--agent stranger"),
        ("", "--agent \u{5de5}\u{4f5c}"),
        ("agents: { entries: { work: {} } }", "--agent main"),
        (
            "agents: { ownership: 'explicit', entries: { a: { workspace: '~/.openclaw/workspace' }, b: {} } }",
            "",
        ),
    ] {
        let dir = at_home(keys);
        remember(&dir, ".openclaw/workspace");
        let answer = render(&dir, &format!("--model x {flags}"));
        assert!(memory(&answer).is_none() && answer.codes().contains(&"unknown-agent"), "{keys}");
    }
}

#[test]
fn a_table_of_host_toml_joins_its_agent_and_inherits_no_other_agents_workspace() {
    let dir = at_home("agents: { entries: { work: {} } }");
    remember(&dir, ".openclaw/workspace");
    dir.write("host.toml", "agents.Work.facts.time-zone = \"Asia/Tokyo\"\n[agents.support]");
    let work = render(&dir, "--model x --agent work");
    assert!(work.stable().contains("Asia/Tokyo") && memory(&work).is_some());
    let support = render(&dir, "--model x --agent support");
    assert!(
        memory(&support).is_none() && support.message("file-missing").contains("workspace-support")
    );
}

#[test]
fn where_the_default_agent_is_in_doubt_nobody_gets_its_workspace() {
    for agents in [
        "entries: { main: {}, work: {} }",
        "entries: { main: { default: true }, work: { default: true } }",
        "ownership: 'explicit', entries: { main: { default: true }, work: {} }",
    ] {
        let dir = at_home(&format!("agents: {{ {agents} }}"));
        remember(&dir, ".openclaw/workspace");
        for agent in ["main", "work"] {
            let answer = render(&dir, &format!("--model x --agent {agent}"));
            assert!(answer.message("openclaw-ambiguous").contains("no single default agent"));
            assert_eq!(memory(&answer), None);
        }
    }
}

#[test]
fn the_first_of_an_older_list_keeps_the_default_workspace() {
    let dir = at_home("agents: { list: [{ id: 'Big One' }, { id: 'main' }] }");
    remember(&dir, ".openclaw/workspace");
    assert!(memory(&render(&dir, "--model x --agent big-one")).is_some());
    assert_eq!(memory(&render(&dir, "--model x --agent main")), None);
}

#[test]
fn agents_that_cannot_be_told_apart_are_an_error() {
    for (agents, cause) in [
        (
            "entries: { work: {}, Work: {} }",
            "`agents.entries.work` and `agents.entries.Work` are the same",
        ),
        ("list: [{ workspace: '~/a' }]", "`agents.list.0` has no id"),
        ("defaults: 'x'", "`agents.defaults` must be an object"),
        ("entries: [{ id: 'a' }]", "`agents.entries` must be an object"),
    ] {
        let dir = at_home(&format!("agents: {{ {agents} }}"));
        Run::of(&mut command(&dir, "render --model x")).exits(1).says(&[cause]);
    }
}

#[test]
fn openclaws_variables_move_its_folders() {
    for (keys, variable, workspace) in [
        ("", "OPENCLAW_WORKSPACE_DIR", "moved"),
        ("", "OPENCLAW_STATE_DIR", "moved/workspace"),
        ("agents: { defaults: { workspace: '~/ws' } }", "OPENCLAW_HOME", "moved/ws"),
    ] {
        let dir = at_home(keys);
        remember(&dir, workspace);
        let mut host = command(&dir, "render --model x --format json");
        let answer = Run::of(host.env(variable, dir.path(".home/moved"))).succeeds().json();
        assert_eq!(memory(&answer), Some(workspace));
    }
}

#[test]
fn a_profile_has_a_default_workspace_of_its_own() {
    let dir = at_home("");
    let with = |profile| {
        Run::of(command(&dir, "render --model x --format json").env("OPENCLAW_PROFILE", profile))
    };
    for (profile, workspace) in
        [("Dev", ".openclaw-Dev/workspace"), ("DEFAULT", ".openclaw/workspace")]
    {
        remember(&dir, workspace);
        assert_eq!(memory(&with(profile).succeeds().json()), Some(workspace));
    }
    with("x/../..").exits(1).says(&["OPENCLAW_PROFILE"]);
}

#[test]
fn check_renders_openclaws_agents_and_no_other() {
    let dir = at_home("agents: { entries: { solo: { model: 'a/one' } } }");
    let run = Run::of(&mut command(&dir, "check --mode full")).succeeds();
    assert!(!run.prints(&["one via a, full, agent solo"]).stdout.contains("agent main"));
}
