use prompt_host_tests::Scratch;
use serde_json::{Value, json};

const ON: &str = "--model gpt-5.4 --enable reasoning-sandwich";
const HARD: &str = "Design a schema for the ledger, then plan its migration in production.";

fn effort_for(scratch: &Scratch, message: &str) -> Value {
    let flags = format!("render --format json {ON} --message");
    let args: Vec<&str> = flags.split(' ').chain([message]).collect();
    scratch.run_args(&args).succeeds().json()["hints"]["reasoning-effort"].clone()
}

#[test]
fn the_phases_give_xhigh_high_xhigh_with_one_stable_fingerprint() {
    let scratch = Scratch::new();
    let off = scratch.render("--model gpt-5.4 --phase plan");
    assert_eq!(off["hints"].get("reasoning-effort"), None, "it is off until enabled");
    for (phase, effort) in [("plan", "xhigh"), ("execute", "high"), ("verify", "xhigh")] {
        let answer = scratch.render(&format!("{ON} --phase {phase}"));
        assert_eq!(answer["fingerprint"]["stable"], off["fingerprint"]["stable"]);
        assert!(answer["dynamic"].as_str().unwrap().contains(&format!("Phase: {phase}.")));
        let run = scratch.run(&format!("render {ON} --phase {phase} --format openai-responses"));
        assert_eq!(run.succeeds().json()["reasoning"]["effort"], effort);
    }
}

#[test]
fn a_setting_changes_an_effort_or_leaves_it_unset() {
    let scratch = Scratch::new();
    let effort = |value: &str| {
        let answer =
            scratch.render(&format!("{ON} --phase plan --set reasoning-sandwich.plan={value}"));
        answer["hints"]["reasoning-effort"].clone()
    };
    assert_eq!((effort("max"), effort("unset")), (json!("max"), Value::Null));
}

#[test]
fn with_no_phase_the_message_decides_if_it_may_be_read() {
    let scratch = Scratch::new();
    assert_eq!(effort_for(&scratch, HARD), Value::Null);
    scratch.write("host.toml", "[plugins.reasoning-sandwich]\nread-message = true\n");
    for (message, effort) in [
        (HARD, "xhigh"),
        ("请设计账本的架构，然后规划线上迁移的步骤。", "xhigh"),
        ("Prove this step by step.", "xhigh"),
        ("Prove that the design works.", "medium"),
        ("Look up the steps in the design doc.", "medium"),
        ("查一下北京的天气", "medium"),
        ("排查一下这个死锁", "xhigh"),
        ("hi", "medium"),
    ] {
        assert_eq!(effort_for(&scratch, message), effort, "{message}");
    }
    let pasted = format!("{}\n{HARD}", "a log line, a a a 日志\n".repeat(4000));
    assert_eq!(effort_for(&scratch, &pasted), "xhigh", "a long message stays within the fuel");
}

#[test]
fn the_message_defaults_to_the_latest_of_the_conversation() {
    let scratch = Scratch::new();
    scratch.write("host.toml", "[plugins.reasoning-sandwich]\nread-message = true\n");
    for (texts, effort) in [(["hi", HARD], "xhigh"), ([HARD, "hi"], "medium")] {
        let messages = texts.map(|text| json!({"role": "user", "content": text}));
        scratch.write("history.json", json!(messages).to_string());
        let run = scratch.run(&format!("render {ON} --messages history.json --format openai-chat"));
        assert_eq!(run.succeeds().json()["reasoning_effort"], effort);
    }
}
