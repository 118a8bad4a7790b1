//! Append-only in front of a real `llama-server`, judged by that server's own token counts.

use prompt_host_tests::Scratch;
use prompt_host_tests::inference::{Change, Completion, LlamaServer, TURNS, play};

const DATE_PLUGIN: &str = "+++\ntemplate = true\n+++\n# dynamic_suffix\nToday is {{date}}.\n";

/// The most that append-only may cost where it cannot help.
const WORST_SHARE: f64 = 1.05;

/// The tokens that the server processes with append-only, as a share of those without it.
fn share_processed(change: Change) -> f64 {
    let (llama, dir) = (LlamaServer::for_counting(), Scratch::new());
    dir.write("plugins/today.md", DATE_PLUGIN);
    // The date needs a gateway on both routes. In the other cases no plugin applies at all.
    let flags = if change == Change::Date { "--plugins plugins" } else { "" };
    let plain_gateway = (change == Change::Date).then(|| llama.behind_gateway(&dir, flags));
    let without = play(plain_gateway.as_ref().map_or(&llama.url, |it| &it.url), change);

    llama.clear_cache();
    let gateway = llama.behind_gateway(&dir, &format!("{flags} --append-only --capture {TURNS}"));
    let with = play(&gateway.url, change);
    assert_eq!(with[0].reused, 0);

    // A gateway that dropped the changes would keep the cache too.
    dir.run(&format!("status --url {} --capture sent", gateway.url)).succeeds();
    for turn in 0..TURNS {
        let sent = dir.read(&format!("sent/{:04}-sent.json", turn + 1));
        let date = (change == Change::Date).then(|| format!("Today is 2026-04-{:02}.", 6 + turn));
        for line in change.system_text(turn).lines().chain(date.as_deref()) {
            assert!(sent.contains(line), "no {line:?} in {sent}");
        }
    }

    for (route, turns) in [("without", &without), ("with", &with)] {
        let input: u64 = turns.iter().map(Completion::input_tokens).sum();
        let each: Vec<_> = turns.iter().map(|it| (it.processed, &it.cache_header)).collect();
        println!("{change:?}, {route}: {} of {input} tokens, {each:?}", processed(turns));
    }
    processed(&with) as f64 / processed(&without) as f64
}

fn processed(turns: &[Completion]) -> u64 {
    turns.iter().map(|turn| turn.processed).sum()
}

#[test]
#[ignore = "needs llama-server and the model of .ci/tools/llama.sh"]
fn the_figures_agree_with_the_servers_own_counts() {
    let (llama, dir) = (LlamaServer::for_counting(), Scratch::new());
    for change in
        [Change::Nothing, Change::Clock, Change::RetrievedLast, Change::Memory, Change::Commands]
    {
        let [(without, off), (with, on)] = ["", "--append-only"].map(|flags| {
            llama.clear_cache();
            let gateway = llama.behind_gateway(&dir, flags);
            let (turns, status) = (play(&gateway.url, change), gateway.get("/api/cache").json());
            let missed = turns.windows(2).filter(|_| change != Change::Commands);
            let missed = missed.map(|it| {
                it[0].input_tokens().min(it[1].input_tokens()).saturating_sub(it[1].reused)
            });
            let (missed, lost) =
                (missed.sum::<u64>() as f64, status["lost"]["tokens"].as_f64().unwrap());
            let input = turns.iter().map(Completion::input_tokens).sum::<u64>() as f64;
            println!("{change:?} `{flags}`: lost {lost}, truly {missed}, of {input}");
            // A miss of under a tenth of a request is not reported.
            assert!(lost <= missed && missed - lost < 0.1 * input);
            (processed(&turns) as f64, status["append-only"].clone())
        });
        let estimates =
            [&off["savable-tokens"], &on["saved-tokens"]].map(|it| it.as_f64().unwrap());
        println!("{change:?}: savable and saved {estimates:?}, truly {}", without - with);
        // An update's tag has more tokens than its bytes suggest.
        assert!(estimates.iter().all(|it| (it - (without - with)).abs() <= 50.0 * TURNS as f64));
    }
}

macro_rules! share_is_under {
    ($name:ident, $change:ident, $limit:expr) => {
        #[test]
        #[ignore = "needs llama-server and the model of .ci/tools/llama.sh"]
        fn $name() {
            let share = share_processed(Change::$change);
            assert!(share < $limit, "append-only has {share:.3} of the tokens processed");
        }
    };
}

share_is_under!(a_clock_costs_under_half, Clock, 0.5);
share_is_under!(one_turn_commands_cost_under_half, Commands, 0.5);
share_is_under!(retrieved_text_above_the_instructions_costs_under_half, RetrievedFirst, 0.5);
share_is_under!(retrieved_text_below_the_instructions_costs_less, RetrievedLast, 1.0);
share_is_under!(lines_added_to_a_memory_cost_less, Memory, 1.0);
share_is_under!(a_plugins_changing_date_costs_less, Date, 1.0);
share_is_under!(a_large_block_that_ends_in_a_time_costs_little_more, LargeBlock, WORST_SHARE);
share_is_under!(text_that_never_changes_costs_little_more, Nothing, WORST_SHARE);
