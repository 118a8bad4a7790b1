//! `--openclaw-config`.

mod agents;
mod keys;
mod real;
mod skills;

use std::process::Command;

use prompt_host_tests::{Run, Scratch};
use serde_json::Value;

/// The keys of a configuration, then each agent's id, its workspace under the home folder and its
/// model. The default agent is first. `real.rs` holds OpenClaw to the same table.
type Case = (&'static str, &'static [(&'static str, &'static str, &'static str)]);

const ROSTERS: [Case; 14] = [
    ("agents: { defaults: { model: 'a/one' } }", &[("main", ".openclaw/workspace", "a/one")]),
    (
        "agents: { defaults: { workspace: '~/ws', model: { primary: 'a/one', fallbacks: ['b/two'] } } }",
        &[("main", "ws", "a/one")],
    ),
    ("agents: { entries: { solo: { model: 'b/two' } } }", &[("solo", ".openclaw/workspace", "b/two")]),
    (
        "agents: { defaults: { model: 'a/one' }, entries: { main: {}, work: { default: true } } }",
        &[("work", ".openclaw/workspace", "a/one"), ("main", ".openclaw/workspace-main", "a/one")],
    ),
    (
        "agents: { defaults: { workspace: '~/ws', model: 'a/one' },
           entries: { main: { model: { fallbacks: [] } }, work: { default: true, model: 'b/two' } } }",
        &[("work", "ws", "b/two"), ("main", "ws/main", "a/one")],
    ),
    (
        "agents: { ownership: 'explicit', defaults: { model: 'a/one' }, entries: { main: {}, work: {} } }",
        &[("main", ".openclaw/workspace-main", "a/one"), ("work", ".openclaw/workspace-work", "a/one")],
    ),
    (
        "agents: { ownership: 'explicit', entries: { main: {}, work: {} },
           defaults: { workspace: '~/ws', model: 'a/one', systemAgent: { agentId: 'work' } } }",
        &[("work", "ws/work", "a/one"), ("main", "ws/main", "a/one")],
    ),
    (
        "agents: { ownership: 'explicit', defaults: { workspace: '~/ws', model: 'a/one' }, entries: { solo: {} } }",
        &[("solo", "ws", "a/one")],
    ),
    (
        "agents: { defaults: { model: 'a/one' }, entries: { Main: { default: true }, Work_2: { model: 'b/two' } } }",
        &[("main", ".openclaw/workspace", "a/one"), ("work_2", ".openclaw/workspace-work_2", "b/two")],
    ),
    (
        "agents: { defaults: { workspace: ' ~/ws/ ', model: 'a/one' },
           entries: { a: { default: true, workspace: '~/own' }, b: { workspace: ' ' }, c: { workspace: '.home/near' } } }",
        &[("a", "own", "a/one"), ("b", "ws/b", "a/one"), ("c", "near", "a/one")],
    ),
    (
        "agents: { list: [{ id: 'main', model: 'a/one' }, { id: 'work', default: true, model: 'openrouter/b/two' }] }",
        &[("work", ".openclaw/workspace", "openrouter/b/two"), ("main", ".openclaw/workspace-main", "a/one")],
    ),
    (
        "env: { vars: { TEAM: 'blue', SIZE: 'large' } },
         agents: { defaults: { workspace: '${HOME}/${TEAM}', model: 'a/${SIZE}' } }",
        &[("main", "blue", "a/large")],
    ),
    (
        "env: { vars: { DESK: 'loses' } }, agents: { defaults: { workspace: '~/${DESK}', model: 'a/one' } }",
        &[("main", "from-dotenv", "a/one")],
    ),
    (
        "agents: { defaults: { model: 'a/one' },
           entries: { main: {}, work: { $include: 'parts/work.json5', default: true } } }",
        &[("work", "included", "b/two"), ("main", ".openclaw/workspace-main", "a/one")],
    ),
];

/// A home folder whose `~/.openclaw/openclaw.json` has these keys.
fn at_home(keys: &str) -> Scratch {
    let dir = Scratch::new();
    // These would reach outside, or write outside, when the real OpenClaw runs.
    let offline = "update: { checkOnStart: false }, logging: { file: '~/openclaw.log' },
        models: { catalogRefresh: { enabled: false } }";
    dir.write(".home/.openclaw/openclaw.json", format!("{{ {offline}, {keys} }}"))
        .write(".home/.openclaw/workspace/AGENTS.md", "Default rules.")
        .write(".home/.openclaw/.env", "DESK=from-dotenv\n")
        .write(".home/.openclaw/parts/work.json5", "{ workspace: '~/included', model: 'b/two' }");
    dir
}

/// So that the variables of a developer's own OpenClaw do not count.
fn without_openclaw_variables(mut command: Command) -> Command {
    for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("OPENCLAW_")) {
        command.env_remove(name);
    }
    command
}

fn command(dir: &Scratch, line: &str) -> Command {
    let mut host = without_openclaw_variables(dir.host());
    host.args(line.split_whitespace()).arg("--openclaw-config");
    host.arg(dir.path(".home/.openclaw/openclaw.json"));
    host
}

fn render(dir: &Scratch, flags: &str) -> Value {
    Run::of(&mut command(dir, &format!("render --format json {flags}"))).succeeds().json()
}
