//! What must hold once an agent has been through the story.

use serde_json::Value;

use crate::agent::{API_KEY, Agent};
use crate::setup::{Capture, RULES, SUFFIX, capture_file, plugin, prefix};
use crate::story::Story;
use crate::system_text::parts;

pub fn captures_are_what_the_provider_got(story: &Story) {
    let captures: Vec<_> = story.turns.iter().flatten().chain(&story.side_calls).collect();
    assert_eq!(captures.len(), story.arrived.len());
    for request in &story.arrived {
        let key = ["x-api-key", "x-goog-api-key", "authorization"]
            .iter()
            .find_map(|it| request.header(it));
        assert_eq!(key.map(|key| key.trim_start_matches("Bearer ")), Some(API_KEY));
        let body = request.json();
        assert!(captures.iter().any(|it| it.sent == body), "{} has no capture", request.target);
    }
    for capture in captures {
        assert_eq!(capture.entry["client"], story.agent.client);
    }
    for file in std::fs::read_dir(story.setup.dir.path("captures")).unwrap() {
        assert!(!std::fs::read_to_string(file.unwrap().path()).unwrap().contains(API_KEY));
    }
}

pub fn apply_gives_the_same_bytes(story: &Story) {
    let dir = &story.setup.dir;
    let config: Value = toml::from_str(&dir.read("host.toml")).unwrap();
    for capture in story.turns.iter().flatten().chain(&story.side_calls) {
        let arrived = story.arrived.iter().find(|it| it.json() == capture.sent).unwrap();
        let api = match arrived.target.split('?').next().unwrap() {
            "POST /v1/chat/completions" => "openai-chat",
            "POST /v1/responses" => "openai-responses",
            "POST /v1/messages" => "anthropic",
            _ => "gemini",
        };
        // The gateway has kept the first session on the version that it began with.
        let is_old = capture.entry["plugins"].to_string().contains("house@1");
        dir.write("held/house.md", plugin(if is_old { "1.0.0" } else { "2.0.0" }));
        let upstream = &config["upstreams"][capture.entry["upstream"].as_str().unwrap()];
        let provider = upstream["provider"].as_str().unwrap_or_default();
        let user_agent = format!("user-agent: {}", arrived.header("user-agent").unwrap());
        let file = capture_file(capture.number, "received");
        let request = ["apply", &file, "--api", api, "--provider", provider, "-H", &user_agent];
        let model = capture.entry["model"].as_str().unwrap();
        let setup = ["--model", model, "--plugins", "held", "--disable", "mimo-overlay"];
        assert_eq!(dir.run_args(&[&request[..], &setup].concat()).succeeds().stdout, arrived.body);
    }
}

pub fn each_session_keeps_its_version(story: &Story) {
    for (session, expected) in story.sessions().into_iter().zip([[1, 0], [0, 1]]) {
        for capture in session {
            let system = parts(&capture.sent).system.concat();
            let found = ["1.0.0", "2.0.0"].map(|it| system.matches(&prefix(it)).count());
            assert_eq!(found, expected, "the old and the new prefix in {}", capture.entry);
        }
    }
}

pub fn status_counts_the_sessions(story: &Story) {
    assert_eq!(story.setup.status()["cache"]["conversations"], 2);
    let [first, second] = story.sessions();
    assert_ne!(first[0].entry["conversation"], second[0].entry["conversation"]);
    for session in [first, second] {
        for capture in session {
            assert_eq!(capture.entry["conversation"], session[0].entry["conversation"]);
        }
    }
}

pub fn status_and_diff_find_the_same_breaks(story: &Story) {
    let pairs = story.sessions().into_iter().flat_map(|session| session.windows(2));
    let diffed: Vec<_> =
        pairs.filter_map(|pair| story.setup.break_between(&pair[0], &pair[1])).collect();

    // Known from the agent's ways, so that the two cannot agree by both being blind.
    let after_the_edit = story.agent.break_after_edit.map(Value::from);
    let expected = Vec::from_iter(after_the_edit.map(|cause| (story.turns[1][0].number, cause)));
    assert_eq!(diffed, expected, "the breaks that `host diff` finds");

    let status = story.setup.status();
    let mut breaks = status["cache"]["breaks"].as_array().unwrap().clone();
    // The stand-in has no cache, and on Gemini's API its silence means that nothing was read.
    breaks.retain(|it| it["cause"] != "evicted" || story.agent.client != "gemini-cli");
    let reported =
        breaks.iter().rev().map(|it| (it["request"].as_u64().unwrap(), it["cause"].clone()));
    assert_eq!(reported.collect::<Vec<_>>(), diffed, "{breaks:#?}");
    for found in breaks {
        assert_eq!(found["client"], story.agent.client);
        assert!(found["tokens"].as_u64() > Some(0), "{found:#}");
        let names_the_agent = found["fix"].as_str().unwrap().contains(story.agent.title);
        assert!(names_the_agent || found["cause"] != "system-changed", "{found:#}");
    }
}

pub fn only_our_block_and_suffix_are_added(agent: &Agent, capture: &Capture) {
    let rules = Value::from(RULES).to_string();
    let has_rules = capture.received.to_string().contains(rules.trim_matches('"'));
    assert!(has_rules, "the agent did not send its rules file");

    let (own, sent) = (parts(&capture.received), parts(&capture.sent));
    assert_eq!(without_overlay(sent.system, agent.fixed_blocks), own.system);
    assert_eq!(sent.history, own.history);
}

fn without_overlay(mut system: Vec<&str>, fixed_blocks: usize) -> Vec<&str> {
    let opening = system[fixed_blocks].strip_prefix("<provider_overlay>\n");
    let opening = opening.expect("our block is the first thing after the fixed blocks");
    let (block, rest) = opening.split_once("\n</provider_overlay>\n\n").expect("our block ends");
    assert!(block.contains("## Execution Bias\n"), "{block}");
    system[fixed_blocks] = rest;

    // The suffix is a block of its own, or the last paragraph of the last one.
    let last = system.pop().unwrap();
    if last != SUFFIX {
        let rest = last.strip_suffix(SUFFIX).and_then(|rest| rest.strip_suffix("\n\n"));
        system.push(rest.expect("our suffix ends the system text"));
    }
    system
}

pub fn titles_get_no_overlay(story: &Story) {
    assert_eq!(story.side_calls.len(), 2, "each session asks for a title");
    for title in &story.side_calls {
        assert!(title.received.get("tools").is_none());
        assert_eq!(title.sent, title.received);
    }
}
