use prompt_host_tests::{QUIET_OPENCLAW, Run, Scratch, repo};
use serde_json::json;

use crate::gateway::Rig;
use crate::gateway::apis::{Api, Part};

/// Runs one turn of the real OpenClaw through a gateway, and gives the system text at the upstream.
fn system_text(model: &str, host_toml: &str) -> String {
    let entry = std::env::var("OPENCLAW_MODULES")
        .expect("OPENCLAW_MODULES names a node_modules with openclaw")
        + "/openclaw/openclaw.mjs";
    let dir = Scratch::new();
    dir.write("host.toml", host_toml);
    let rig = Rig::start_in(dir, "", &[]);
    // Its update check and its catalogue refresh would reach outside.
    let config = json!({
        "update": {"checkOnStart": false},
        "logging": {"file": rig.dir.path("openclaw.log")},
        "models": {"catalogRefresh": {"enabled": false}, "providers": {"gateway": {
            "baseUrl": format!("{}/v1", rig.server.url), "apiKey": "test-key", "api": "openai-completions",
            "models": [{"id": model, "name": model, "contextWindow": 200_000, "maxTokens": 4096}]}}},
        "agents": {"defaults": {"workspace": rig.dir.path("ws"), "skipBootstrap": true, "model": {"primary": format!("gateway/{model}")}}},
    });
    rig.dir
        .write(".home/.openclaw/openclaw.json", config.to_string())
        .write("ws/AGENTS.md", "## Execution Bias\nThe workspace's own.");
    rig.upstream.then(Api::Chat.script(&[Part::Text("Pong from the stand-in.")], true));
    let mut node = rig.dir.command("node");
    node.arg(entry).args("agent --local --agent main --message ping --json".split(' '));
    node.envs(QUIET_OPENCLAW);
    Run::of(&mut node).succeeds().prints(&["Pong from the stand-in."]);
    Api::Chat.system(&rig.upstream.take_one().json()).into()
}

/// From the heading to the next one.
fn section<'a>(text: &'a str, heading: &str) -> &'a str {
    let rest = &text[text.find(&format!("## {heading}\n")).unwrap()..];
    rest[..rest.find("\n## ").unwrap()].trim_end()
}

#[test]
#[ignore = "needs Node 24 and openclaw 2026.9.6"]
fn openclaw_gets_the_overlays_and_keeps_its_approval_rules() {
    let own = system_text("gpt-5.4", "");
    assert!(!own.contains("## Output Contract") && !own.contains("<provider_overlay>"));
    let our_style = std::fs::read_to_string(repo("plugins/personality/text/interaction_style.md"));
    let our_style = our_style.unwrap().trim().to_owned();
    assert!(own.matches("## Interaction Style").count() == 1 && !own.contains(&our_style));

    let mimo = system_text("mimo-v2-pro", "");
    assert!(section(&mimo, "Execution Bias").contains("make the real tool call"));
    assert!(
        !mimo.contains(section(&own, "Execution Bias")) && mimo.contains("The workspace's own.")
    );

    assert!(mimo.contains(&our_style));

    let gpt = system_text("gpt-5.4", "[clients.openclaw]\ndisable-for-models = {}");
    let calls = section(&gpt, "Tool Call Style");
    assert!(
        calls.starts_with(section(&own, "Tool Call Style"))
            && calls.contains("short progress note")
    );
    let approval_rules: Vec<&str> = own.lines().filter(|line| line.contains("/approve")).collect();
    assert!(!approval_rules.is_empty() && approval_rules.iter().all(|rule| gpt.contains(rule)));
}
