//! Asks the real OpenClaw. Each start of it takes seconds, so a few run at once.

use std::path::Path;
use std::thread;

use prompt_host_tests::{Answer, QUIET_OPENCLAW, Run, Scratch};
use serde_json::Value;

use super::{ROSTERS, at_home, render, without_openclaw_variables};

const AT_ONCE: usize = 3;

fn openclaw(dir: &Scratch, code_cache: &Scratch, line: &str) -> Value {
    let modules = std::env::var("OPENCLAW_MODULES")
        .expect("OPENCLAW_MODULES names a node_modules with openclaw");
    let mut node = without_openclaw_variables(dir.command("node"));
    node.arg(modules + "/openclaw/openclaw.mjs").args(line.split(' '));
    node.envs(QUIET_OPENCLAW);
    Run::of(node.env("NODE_COMPILE_CACHE", code_cache.path(""))).succeeds().json()
}

fn runtime_line(model: &Value) -> String {
    let (provider, model) = model.as_str().unwrap().split_once('/').unwrap();
    format!("provider={provider} | model={model}")
}

#[test]
#[ignore = "needs Node 24 and OpenClaw"]
fn each_agents_workspace_and_model_are_those_of_openclaw_agents_list() {
    let code_cache = Scratch::new();
    let compare = |&(keys, expected): &super::Case| {
        let dir = at_home(keys);
        let listed = openclaw(&dir, &code_cache, "agents list --json");
        let agents = listed.as_array().unwrap();
        assert_eq!(agents.len(), expected.len(), "{keys}");
        for agent in agents {
            let workspace = Path::new(agent["workspace"].as_str().unwrap());
            assert!(workspace.starts_with(dir.path("").canonicalize().unwrap()), "{agent}");
            std::fs::create_dir_all(workspace).unwrap();
            std::fs::write(workspace.join("MEMORY.md"), agent["workspace"].to_string()).unwrap();
        }
        for agent in agents {
            let named = format!("--agent {}", agent["id"].as_str().unwrap());
            let unnamed = (agent["isDefault"] == true).then_some("");
            for answer in unnamed.into_iter().chain([&*named]).map(|flags| render(&dir, flags)) {
                assert!(
                    answer.stable().ends_with(&agent["workspace"].to_string()),
                    "{keys}: {agent}"
                );
                assert!(
                    answer.dynamic().ends_with(&runtime_line(&agent["model"])),
                    "{keys}: {agent}"
                );
            }
        }
    };
    thread::scope(|scope| {
        for share in ROSTERS.chunks(ROSTERS.len().div_ceil(AT_ONCE)) {
            scope.spawn(|| share.iter().for_each(&compare));
        }
    });
}
