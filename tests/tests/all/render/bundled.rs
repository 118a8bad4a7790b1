use prompt_host_tests::{Answer, Scratch};

#[test]
fn each_family_gets_its_own_overlay_and_the_personality() {
    let dir = Scratch::new();
    for (model, own, other) in [
        ("gpt-5.4", "openai-gpt5-overlay", "mimo-overlay"),
        ("mimo-v2-pro", "mimo-overlay", "openai-gpt5-overlay"),
    ] {
        let answer = dir.render(&format!("--model {model}"));
        assert_eq!(answer.section("stable_prefix")["source"], format!("plugin:{own}"));
        assert_eq!(answer.section("execution_bias")["source"], format!("plugin:{own}"));
        assert_eq!(answer.section("interaction_style")["source"], "plugin:personality");
        assert_eq!(answer.plugin(other)["status"], "skipped");
        assert_eq!(answer.codes(), [""; 0]);
    }
    assert_eq!(dir.render("--model gpt-5.4")["hints"]["verbosity"], "low");
}

#[test]
fn another_model_gets_none_and_is_told_why() {
    let run = Scratch::new().run("render --model claude-opus-4-6").succeeds().says(&[
        "no plugin applies to `claude-opus-4-6`",
        "mimo-overlay: model `claude-opus-4-6` matches none of mimo-*",
    ]);
    assert!(!run.stdout.contains("Output Contract") && !run.stdout.contains("Interaction Style"));
}

#[test]
fn personality_off_removes_the_interaction_style_and_nothing_else() {
    let dir = Scratch::new();
    let (on, off) =
        (dir.render("--model gpt-5.4"), dir.render("--model gpt-5.4 --personality OFF"));
    let style = format!("{}\n\n", on.section("interaction_style")["text"].as_str().unwrap());
    assert_eq!(off.stable(), on.stable().replace(&style, ""));
    assert_ne!(off.stable(), on.stable());
    assert_eq!((off.dynamic(), &off["hints"]), (on.dynamic(), &on["hints"]));
    assert_eq!(dir.render("--model gpt-5.4 --personality friendly"), on);
}

#[test]
fn a_whole_overlay_can_be_switched_off() {
    let answer = Scratch::new().render("--model gpt-5.4 --disable openai-gpt5-overlay");
    assert_eq!(answer.section("execution_bias")["source"], "core");
    assert_eq!(answer.plugin("openai-gpt5-overlay")["reason"], "disabled by the operator");
}

#[test]
fn the_date_lands_below_the_boundary() {
    let dir = Scratch::new();
    let dated = dir.render("--model xiaomi/MiMo-v2-pro[1m] --date 2026-04-06");
    assert!(dated.dynamic().ends_with("Today's date is 2026-04-06."));
    assert_eq!(dated.stable(), dir.render("--model mimo-v2-pro").stable());
}

#[test]
fn text_and_json_agree_and_the_fingerprint_is_the_sha256_of_the_half() {
    let dir = Scratch::new();
    let answer = dir.render("--model gpt-5.4");
    let text = dir.run("render --model gpt-5.4").succeeds().stdout;
    assert_eq!(text, format!("{}\n\n{}\n", answer.stable(), answer.dynamic()));

    // The digest of "abc", from FIPS 180-2.
    let abc = "sha256:ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
    let own = dir.write("core.md", "abc").render("--model other --core core.md");
    assert_eq!(own["fingerprint"]["stable"], abc);
}
