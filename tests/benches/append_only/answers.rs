//! How often SmolLM2-360M answers from a fact that changed after the first turn.

use prompt_host_tests::Scratch;
use prompt_host_tests::inference::{ChatClient, LlamaServer};

use crate::cases::{self, Case, Fact};

const MAX_ANSWER_TOKENS: u32 = 32;

/// Whether the answer was right: with the system text replaced, with append-only, with no update.
type Outcome = [bool; 3];

pub fn measure() {
    let (llama, dir) = (LlamaServer::with_model_from("SMOLLM2_360M"), Scratch::new());
    let gateway = llama.behind_gateway(&dir, "--append-only");
    println!("| the change | cases | system text replaced | append-only | no update |");
    println!("|---|---|---|---|---|");
    let mut all = Vec::new();
    for group in cases::groups() {
        let start = all.len();
        for case in &group.cases {
            let session = all.len().to_string();
            let clients = [&llama.url, &gateway.url].map(|url| ChatClient::new(url, &session));
            all.push(ask(&clients, case, group.asked_before));
        }
        print_row(&group.name, &all[start..], |right, _| right.to_string());
    }
    print_row("all, with a 95% interval", &all, with_interval);

    let only = |arm: usize, other: usize| all.iter().filter(|it| it[arm] && !it[other]).count();
    println!("\nRight only when replaced: {}. Only with append-only: {}.", only(0, 1), only(1, 0));
}

fn ask([direct, gateway]: &[ChatClient; 2], case: &Case, asked_before: bool) -> Outcome {
    let [old, new] = [Fact::Old, Fact::New].map(|fact| case.messages(fact, asked_before));
    // In this order, each request finds most of its tokens in the server's cache.
    gateway.complete(&old[..2], 1);
    let appended = gateway.complete(&new, MAX_ANSWER_TOKENS);
    let not_updated = direct.complete(&old, MAX_ANSWER_TOKENS);
    let replaced = direct.complete(&new, MAX_ANSWER_TOKENS);
    // A rebase would be scored as append-only, although it replaces the system text.
    assert_eq!(appended.cache_header, "updated", "{:?} got no update", case.question);

    let answers = [replaced.text, appended.text, not_updated.text];
    let outcome = answers.each_ref().map(|answer| case.is_right(answer));
    eprintln!("{} {answers:?} {outcome:?}", case.question);
    outcome
}

fn print_row(label: &str, outcomes: &[Outcome], cell: fn(usize, usize) -> String) {
    let cases = outcomes.len();
    let cells = [0, 1, 2].map(|arm| cell(outcomes.iter().filter(|it| it[arm]).count(), cases));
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
