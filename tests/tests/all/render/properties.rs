use prompt_host::{Host, Phase, Request, Tool};
use prompt_host_tests::{Guest, Scratch, repo, seeded};
use proptest::prelude::*;
use proptest::test_runner::TestRunner;

/// A plugin's front matter and text, from few enough choices that they collide.
fn plugin() -> impl Strategy<Value = String> {
    let parts = ["stable_prefix", "dynamic_suffix", "execution_bias", "interaction_style"];
    let texts = proptest::collection::vec(proptest::option::of("[AB]"), parts.len());
    ("[a-d]", 0..2, -1..2, texts).prop_map(move |(name, minor, priority, texts)| {
        let body: String = parts
            .iter()
            .zip(texts)
            .filter_map(|(id, text)| Some(format!("# {id}\n{}\n", text?)))
            .collect();
        format!(
            "+++\nname = \"{name}\"\nversion = \"1.{minor}.0\"\npriority = {priority}\n+++\n{body}"
        )
    })
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn load_order_and_file_names_never_change_the_prompt(
        (plugins, shuffled) in proptest::collection::vec(plugin(), 2..7)
            .prop_flat_map(|plugins| (Just(plugins.clone()), Just(plugins).prop_shuffle()))
    ) {
        let render = |plugins: &[String]| {
            let dir = Scratch::new();
            for (index, text) in plugins.iter().enumerate() {
                dir.write(&format!("{}/{index}.md", index % 2), text);
            }
            let host = Host::builder().plugin_dir(dir.path("1")).plugin_dir(dir.path("0")).build().unwrap();
            host.render(&Request::new("x")).unwrap().text()
        };
        prop_assert_eq!(render(&plugins), render(&shuffled));
    }
}

#[test]
fn no_turn_and_no_tool_order_changes_the_stable_half() {
    // Puts the message in its suffix, and so fails whenever the message breaks a text rule.
    let echo = format!(
        "(i64.store (i32.const {}) (i64.load offset=100 (local.get $args)))",
        Guest::TURN + 8
    );
    let dir = Scratch::new();
    dir.plugin("echo", &Guest::new().prefix("Echo.").turn_suffix("unset").on_turn(&echo));
    dir.write("host.toml", "[limits]\nmemo-bytes = 0\n[plugins.echo]\nread-message = true");
    let host = dir
        .builder()
        .config(dir.path("host.toml"))
        .workspace(repo("examples/workspace"))
        .build()
        .unwrap();
    let tools = vec!["read", "cron", "message"];
    let request =
        |tools: &[&str]| Request::new("mimo-v2-pro").tools(tools.iter().copied().map(Tool::new));
    let first = host.render(&request(&tools).message("Heard.")).unwrap();
    assert!(first.dynamic().contains("Heard."));

    let phase = prop::sample::select(vec![Phase::Plan, Phase::Execute, Phase::Verify]);
    let turn = (
        "[a-z]{0,8}",
        "[A-Za-z]{0,8}",
        phase,
        "20[0-9]{2}-0[1-9]-1[0-9]",
        "(.|\n|## Safety){0,30}",
    );
    let outcome =
        TestRunner::new(seeded(200)).run(&(Just(tools).prop_shuffle(), turn), |(tools, turn)| {
            let (channel, capability, phase, date, text) = turn;
            let request =
                request(&tools).channel(channel).capability(capability).phase(phase).date(date);
            let prompt = host.render(&request.message(&text).context(&text).notice(&text)).unwrap();
            prop_assert_eq!(prompt.stable(), first.stable());
            Ok(())
        });
    outcome.unwrap();
}
