//! Tokens processed and time to first token over one conversation, with SmolLM2-135M.

use prompt_host_tests::Scratch;
use prompt_host_tests::inference::{Change, Completion, LlamaServer, play};

const CHANGES: [(&str, Change); 3] = [
    ("never changes", Change::Nothing),
    ("opens with a clock", Change::Clock),
    ("gains a line on every third turn", Change::Memory),
];

pub fn measure() {
    let (llama, dir) = (LlamaServer::start(), Scratch::new());
    println!(
        "| the system text | route | input tokens | processed | rebases \
         | time to first token, median / longest |\n|---|---|---|---|---|---|"
    );
    for (label, change) in CHANGES {
        let gateway = llama.behind_gateway(&dir, "--append-only");
        for (route, url) in [("direct", &llama.url), ("append-only", &gateway.url)] {
            llama.clear_cache();
            let turns = play(url, change);
            println!("| {label} | {route} | {} |", figures(&turns));
        }
    }
}

fn figures(turns: &[Completion]) -> String {
    let input: u64 = turns.iter().map(Completion::input_tokens).sum();
    let processed: u64 = turns.iter().map(|turn| turn.processed).sum();
    let rebases = turns.iter().filter(|turn| turn.cache_header == "rebased").count();
    // The first turn has nothing to reuse on either route.
    let mut times: Vec<_> = turns[1..].iter().map(|turn| turn.time_to_first_token).collect();
    times.sort();
    let [median, longest] = [times.len() / 2, times.len() - 1].map(|at| times[at].as_secs_f64());
    format!("{input} | {processed} | {rebases} | {median:.2} / {longest:.2} s")
}
