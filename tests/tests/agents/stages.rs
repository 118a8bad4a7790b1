//! `host run` with the recipes of docs/stages.md, straight to the stand-in provider.

use std::path::Path;

use prompt_host_tests::{Received, Scratch, Upstream, host_binary, repo};
use regex::Regex;

use crate::agent::Agent;
use crate::provider::{self, ANSWER};
use crate::recipe::Recipe;

const STAGE: &str = "[[stages]]
    name = 'read'
    goal = 'Find the word.'
    inputs = ['note.txt']
    output = 'The word.'";
const RULE: &str = "These are the house rules.";
const NOTE: &str = "The word is marzipan.";

/// The effort of each phase, and words that only its brief has.
const PHASES: [(&str, &str); 3] = [
    ("xhigh", "do not carry it out: Find the word."),
    ("high", "Goal: Find the word."),
    ("xhigh", "repair nothing: Find the word."),
];

/// `effort_field` is a JSON pointer into a request's body.
pub fn complete_a_sandwich(agent: &Agent, effort_field: &str) {
    let dir = Scratch::new();
    let upstream = Upstream::answering(|request| {
        provider::reply_with(request, Path::new("note.txt"), &format!("{ANSWER}\nPASS"))
    });
    let url = &upstream.url;
    let setup = Recipe::read(agent.title);
    let setup = match agent.client {
        "claude-code" => setup,
        _ => setup.replace("http://127.0.0.1:7878/to/openai", url),
    };
    agent.configure(&dir, &setup);
    // The set-up gives opencode's provider a name of its own.
    let recipe = recipe(agent.title).replace("openai/", "prompt-host/");
    dir.write("repo/plan.toml", format!("pattern = 'sandwich'\nattempts = 1\n{recipe}{STAGE}"));
    dir.write("repo/note.txt", NOTE).write("repo/plugins/house.md", format!("+++\n+++\n{RULE}"));
    dir.link("repo/host", host_binary());

    let script = format!("ANTHROPIC_BASE_URL={url} exec ./host run plan.toml --plugins plugins");
    agent.run(&dir, &script).succeeds().prints(&[ANSWER]);

    let mut requests: Vec<Received> = upstream.take();
    requests.retain(|it| it.target.starts_with("POST") && it.json()["tools"][0].is_object());
    assert_eq!(requests.len(), 6, "each phase calls a tool and then answers");
    let call_id = Regex::new("call_[0-9a-f]{16}").unwrap();
    let mut earlier_calls: Vec<&str> = Vec::new();
    for (pair, (effort, brief)) in requests.chunks(2).zip(PHASES) {
        for request in pair {
            assert_eq!(request.json().pointer(effort_field), Some(&effort.into()));
            assert!(request.body.contains(brief), "the brief did not arrive");
            assert!(request.body.contains(RULE), "the system text did not arrive");
            assert!(earlier_calls.iter().all(|id| !request.body.contains(id)));
        }
        assert!(!pair[0].body.contains(NOTE), "an earlier phase's tool result is in view");
        assert!(pair[1].body.contains(NOTE), "the tool did not read the input");
        earlier_calls.push(call_id.find(&pair[1].body).expect("the tool was called").as_str());
    }
}

fn recipe(title: &str) -> String {
    let page = std::fs::read_to_string(repo("docs/stages.md")).unwrap();
    let (_, rest) = page.split_once(&format!("### {title}\n\n```toml\n")).expect("it has a recipe");
    rest.split_once("```").unwrap().0.into()
}
