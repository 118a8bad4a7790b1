//! How often SmolLM2-360M answers from a fact that changed just before the question.

use prompt_host_tests::inference::{ChatClient, LlamaServer, message};
use prompt_host_tests::{Scratch, Script, Server, Upstream};
use serde_json::{Value, json};

use crate::cases::{self, Case, Fact, TURNS};

const MAX_ANSWER_TOKENS: u32 = 32;

/// Whether the answer was right: with the system text replaced, and with an update.
type Outcome = [bool; 2];

pub fn measure() {
    let llama = LlamaServer::with_model_from("SMOLLM2_360M");
    let client = ChatClient::new(&llama.url);
    // The earlier turns' replies are fixed, so a stand-in takes those turns and saves the time.
    let reply = json!({"choices": [{"index": 0, "message": message("assistant", "Hello.")}]});
    let (upstream, dir) = (Upstream::answering(move |_| Script::json(200, &reply)), Scratch::new());
    let gateway = dir.serve(&format!("--upstream {}/v1 --append-only", upstream.url));

    println!("| the change | cases | system text replaced | in an update |");
    println!("|---|---|---|---|");
    let mut all = Vec::new();
    for group in cases::groups() {
        let ask = |case: &Case, messages: &[Value]| {
            let answer = client.complete(messages, MAX_ANSWER_TOKENS).text;
            let is_right = case.is_right(&answer);
            eprintln!("{} {answer:?} {is_right}", case.question);
            is_right
        };
        // One route at a time, so that each request finds its opening in the server's cache.
        let updated: Vec<bool> = (group.cases.iter().zip(all.len()..))
            .map(|(case, session)| {
                play(&gateway, session, case, group.asked_before);
                let sent = upstream.take().pop().expect("the last turn arrived").json();
                let messages = sent["messages"].as_array().expect("it has messages");
                // A rebase would be scored as an update, although it replaces the system text.
                assert!(!messages[0].to_string().contains("## Facts"), "no update in {sent:#}");
                ask(case, messages)
            })
            .collect();
        let replaced = (group.cases.iter())
            .map(|case| ask(case, &case.messages(TURNS - 1, Fact::New, group.asked_before)));
        let outcomes: Vec<Outcome> = replaced.zip(updated).map(Outcome::from).collect();
        print_row(&group.name, &outcomes, |right, _| right.to_string());
        all.extend(outcomes);
    }
    print_row("all, with a 95% interval", &all, with_interval);

    let only = |arm: usize, other: usize| all.iter().filter(|it| it[arm] && !it[other]).count();
    println!("\nRight only when replaced: {}. Only in an update: {}.", only(0, 1), only(1, 0));
}

fn play(gateway: &Server, session: usize, case: &Case, asked_before: bool) {
    let session = format!("case-{session}");
    let headers = [("content-type", "application/json"), ("x-session-id", &session)];
    for turn in 0..TURNS {
        let fact = if turn == TURNS - 1 { Fact::New } else { Fact::Old };
        let body = json!({"model": "smollm2", "messages": case.messages(turn, fact, asked_before)});
        gateway.send("POST", "/v1/chat/completions", &headers, &body.to_string()).has_status(200);
    }
}

fn print_row(label: &str, outcomes: &[Outcome], cell: fn(usize, usize) -> String) {
    let cases = outcomes.len();
    let cells = [0, 1].map(|arm| cell(outcomes.iter().filter(|it| it[arm]).count(), cases));
    println!("| {label} | {cases} | {} |", cells.join(" | "));
}

/// With Wilson's score interval, which holds near 0% and 100% too.
fn with_interval(right: usize, cases: usize) -> String {
    const Z: f64 = 1.96;
    let (k, n) = (right as f64, cases as f64);
    let centre = (k + Z * Z / 2.0) / (n + Z * Z);
    let margin = Z * (k * (n - k) / n + Z * Z / 4.0).sqrt() / (n + Z * Z);
    let [share, low, high] =
        [k / n, (centre - margin).max(0.0), centre + margin].map(|x| x * 100.0);
    format!("{right}: {share:.0}% ({low:.0} to {high:.0}%)")
}
