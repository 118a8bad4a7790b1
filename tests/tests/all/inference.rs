//! Append-only in front of a real `llama-server`, judged by that server's own token counts.

use prompt_host_tests::Scratch;
use prompt_host_tests::inference::{Change, ChatClient, Completion, LlamaServer, play};
use serde_json::Value;

const TURNS: usize = 5;
/// Fewer, since each lost cache takes seconds to fill again.
const TURNS_WITH_THE_FLAG_OFF: usize = 3;

const DATE_PLUGIN: &str = "+++\ntemplate = true\n+++\n# dynamic_suffix\nToday is {{date}}.\n";

/// The share of the previous request's tokens that each turn after the first reused.
fn shares_reused(turns: &[Completion]) -> Vec<f64> {
    let share = |pair: &[Completion]| pair[1].reused as f64 / pair[0].input_tokens() as f64;
    let shares = turns.windows(2).map(share).collect();
    println!("reused: {shares:.3?}");
    shares
}

/// `news` is what the model must be told on each turn after the first. With the flag off, a turn
/// reuses under `most_reused_without`.
fn assert_only_append_only_keeps_the_cache(
    change: Change,
    news: [&str; TURNS - 1],
    most_reused_without: f64,
) {
    let dir = Scratch::new();
    dir.write("plugins/today.md", DATE_PLUGIN);
    // In the other cases no plugin applies at all.
    let flags = if matches!(change, Change::Date) { "--plugins plugins" } else { "" };
    let llama = LlamaServer::start();

    let gateway = llama.behind_gateway(&dir, flags);
    let turns = play(ChatClient::new(&gateway.url, "off"), change, TURNS_WITH_THE_FLAG_OFF);
    assert!(shares_reused(&turns).iter().all(|share| *share < most_reused_without), "{turns:#?}");

    llama.clear_cache();
    let gateway = llama.behind_gateway(&dir, &format!("{flags} --append-only --capture {TURNS}"));
    let turns = play(ChatClient::new(&gateway.url, "on"), change, TURNS);
    assert_eq!(turns[0].reused, 0);
    assert!(turns[1..].iter().all(|turn| turn.cache_header == "updated"), "{turns:#?}");
    assert!(shares_reused(&turns).iter().all(|share| *share >= 0.98), "{turns:#?}");

    // A gateway that dropped the changes would keep the cache too.
    dir.run(&format!("status --url {} --capture sent", gateway.url)).succeeds();
    for (number, news) in (2..).zip(news) {
        let sent: Value =
            serde_json::from_str(&dir.read(&format!("sent/{number:04}-sent.json"))).unwrap();
        let last = sent["messages"].as_array().unwrap().last().unwrap().to_string();
        assert!(last.contains("<system_update>") && last.contains(news), "no {news:?} in {last}");
    }
}

#[test]
#[ignore = "needs llama-server and the model of .ci/tools/llama.sh"]
fn a_clock_at_the_top() {
    let news = ["09:05", "09:10", "09:15", "09:20"];
    assert_only_append_only_keeps_the_cache(Change::Clock, news, 0.1);
}

#[test]
#[ignore = "needs llama-server and the model of .ci/tools/llama.sh"]
fn lines_added_to_a_memory_file() {
    let change = Change::Memory { every: 1 };
    let news = ["brake pads", "staging database", "Gift cards", "photo studio"];
    assert_only_append_only_keeps_the_cache(change, news, 0.92);
}

#[test]
#[ignore = "needs llama-server and the model of .ci/tools/llama.sh"]
fn a_plugins_changing_date() {
    let news = ["2026-04-07", "2026-04-08", "2026-04-09", "2026-04-10"];
    assert_only_append_only_keeps_the_cache(Change::Date, news, 0.92);
}
