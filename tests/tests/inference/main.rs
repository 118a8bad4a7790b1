//! The gateway in front of a real `llama-server`, judged by that server's own token counts.

use prompt_host_tests::Scratch;
use prompt_host_tests::inference::{Change, ChatClient, Completion, LlamaServer, play};

const TURNS_WITH_THE_FLAG_OFF: usize = 3;

const DATE_PLUGIN: &str = "+++\ntemplate = true\n+++\n# dynamic_suffix\nToday is {{date}}.\n";

/// The share of the previous request's tokens that each turn after the first reused.
fn shares_reused(turns: &[Completion]) -> Vec<f64> {
    let share = |pair: &[Completion]| pair[1].reused as f64 / pair[0].input_tokens() as f64;
    let shares = turns.windows(2).map(share).collect();
    println!("reused: {shares:.3?}");
    shares
}

/// A turn reuses under `most_reused_without`.
fn assert_the_cache_is_lost(change: Change, most_reused_without: f64) {
    let dir = Scratch::new();
    dir.write("plugins/today.md", DATE_PLUGIN);
    // In the other cases no plugin applies at all.
    let flags = if matches!(change, Change::Date) { "--plugins plugins" } else { "" };
    let llama = LlamaServer::start();

    let gateway = llama.behind_gateway(&dir, flags);
    let turns = play(ChatClient::new(&gateway.url, "off"), change, TURNS_WITH_THE_FLAG_OFF);
    assert!(shares_reused(&turns).iter().all(|share| *share < most_reused_without), "{turns:#?}");
}

#[test]
#[ignore = "needs llama-server and the model of .ci/tools/llama.sh"]
fn a_clock_at_the_top() {
    assert_the_cache_is_lost(Change::Clock, 0.1);
}

#[test]
#[ignore = "needs llama-server and the model of .ci/tools/llama.sh"]
fn lines_added_to_a_memory_file() {
    let change = Change::Memory { every: 1 };
    assert_the_cache_is_lost(change, 0.92);
}

#[test]
#[ignore = "needs llama-server and the model of .ci/tools/llama.sh"]
fn a_plugins_changing_date() {
    assert_the_cache_is_lost(Change::Date, 0.92);
}
