//! An agent's captured requests, replayed through open models' real chat templates.

use prompt_host_tests::inference::{LlamaServer, Outcome, Overlays, lines_of};
use prompt_host_tests::repo;

use crate::provider::PREAMBLE;
use crate::story::Story;

/// In the order of the page's columns, each with a name that it is served under, and whether it
/// always shows what the model said beside a tool call. No history that it accepts changes that.
const TEMPLATES: [(&str, &str, bool); 4] = [
    ("Qwen3.5-4B", "qwen3.5-4b", true),
    ("Mistral-Small-3.2-24B-Instruct-2506", "mistral-small-3.2", false),
    ("MiniMax-M2", "minimax-m2", true),
    ("openai-gpt-oss-120b", "gpt-oss-120b", false),
];

/// The first session and the side calls must render with the overlays. Without them they must fare
/// as the `row` of docs/bundled.md says.
pub fn through_templates(story: &Story, row: &str) {
    let overlays = Overlays::start("--provider llama.cpp");
    let cells = TEMPLATES.map(|(template, model, shows_preambles)| {
        let mut llama = LlamaServer::with_template(template);
        let (mut failures, mut has_lost_preamble) = (Vec::new(), false);
        for capture in story.sessions()[0].iter().chain(&story.side_calls) {
            let arrived = story.arrived.iter().find(|it| it.json() == capture.sent).unwrap();
            let path = arrived.target.trim_start_matches("POST ").split('?').next().unwrap();
            let mut body = capture.received.clone();
            body["model"] = model.into();
            let sent = overlays.sent(path, arrived.header("user-agent").unwrap(), &body);

            let [direct, ours] = [&body, &sent].map(|body| llama.as_chat(path, body));
            let [direct, ours] = [direct, ours].map(|chat| llama.try_prompt(&chat));
            let mut lines = lines_of(&body);
            lines.retain(|line| shows_preambles || *line != PREAMBLE);
            has_lost_preamble |= sent.to_string().contains(PREAMBLE)
                && ours.as_ref().is_ok_and(|prompt| !prompt.contains(PREAMBLE));
            let [direct, ours] = [direct, ours].map(|prompt| Outcome::of(prompt, &lines));
            assert_eq!(ours, Outcome::Renders, "{template}, {}", capture.entry);
            failures.extend((direct != Outcome::Renders).then(|| direct.word()));
        }
        assert_eq!(has_lost_preamble, !shows_preambles, "{template}");
        failures.sort_unstable();
        failures.dedup();
        if failures.is_empty() { "renders".into() } else { failures.join(", ") }
    });
    let row = format!("| {row} | {} |", cells.join(" | "));
    let page = std::fs::read_to_string(repo("docs/bundled.md")).unwrap();
    assert!(page.contains(&row), "the page has no row {row}");
}
