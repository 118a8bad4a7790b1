//! Stopping, killing and resuming a run.

use std::collections::BTreeSet;
use std::time::Duration;

use prompt_host_tests::Scratch;
use serde_json::Value;

use crate::stages::{
    START_CHILD, assert_all_have_ended, edit_plan, finish, hook, job, lines, make_lifeline, signal,
    stage, stages, start, wait_until,
};

/// The stage `b` hangs on its first attempt.
fn hanging() -> Scratch {
    let agent = format!("echo $STAGE; [ $STAGE$TRY = b1 ] || exit 0\n{START_CHILD}\nsleep 600");
    let dir = job("serial", &format!("attempts = 1\n{}", stages(&["a", "b"])), &agent);
    hook(&dir, "after_cleanup", r#"echo $STAGE$TRY >>"$TOP/log""#);
    hook(&dir, "on_failure", r#"echo on_failure >>"$TOP/log""#);
    make_lifeline(&dir);
    dir
}

#[test]
fn a_signal_ends_the_group_and_cleans_up() {
    for name in ["INT", "TERM"] {
        let dir = hanging();
        let child = start(&dir, &[]);
        wait_until(|| !lines(&dir, "children").is_empty());
        signal(&child, name);
        finish(child).exits(1).says(&["run-interrupted", "--resume"]);
        assert_all_have_ended(&dir);
        assert_eq!(lines(&dir, "log"), ["a1", "b1"]);
        assert_eq!(dir.run("run plan.toml --resume").succeeds().stdout, "b\n");
        assert_eq!(lines(&dir, "log"), ["a1", "b1", "b2"]);
    }
}

#[test]
fn an_input_that_goes_in_mid_run_is_named_as_the_attempts_failure() {
    let plan = stage("a", "") + &stage("b", "inputs = [\"data\"]");
    let dir = job("serial", &plan, r#"rm "$TOP/data"; echo done"#);
    let run = dir.write("data", "x").run("run plan.toml --format JSON").exits(1);
    assert!(run.stderr.contains("the run was stopped: ") && run.stdout.contains("data"), "{run:?}");
    assert!(!run.stdout.contains("was interrupted"), "{run:?}");
}

#[test]
fn no_agent_outlives_a_killed_run_and_resuming_cleans_up_after_it() {
    let dir = hanging();
    let mut child = start(&dir, &[]);
    wait_until(|| !lines(&dir, "children").is_empty());
    dir.run("run plan.toml --resume")
        .exits(1)
        .says(&["run-folder-taken", "another run is using it"]);
    child.kill().unwrap();
    finish(child);
    assert_all_have_ended(&dir);
    assert_eq!(lines(&dir, "log"), ["a1"]);
    assert_eq!(dir.run("run plan.toml --resume").succeeds().stdout, "b\n");
    assert_eq!(lines(&dir, "log"), ["a1", "b1", "b2"]);
}

const NAMES: [&str; 4] = ["a", "b", "c", "d"];

/// Depends only on its folder: the first try fails, as does verify until execute is told why.
const STEADY_AGENT: &str = r#"echo "$STAGE $PHASE $TRY" >>"$TOP/log"
    case $PHASE in
    plan) echo plan ;;
    verify) grep -q told handover/result.md && echo PASS || echo "FAIL: untold" ;;
    *) echo $STAGE >>trail.txt; cat trail.txt
       if grep -q "earlier attempt" input.md; then echo told; else [ -n "$PHASE" ]; fi ;;
    esac"#;

#[test]
fn killed_at_random_points_a_run_gives_the_same_result_and_repeats_nothing() {
    let tables = NAMES.map(|name| stage(name, "outputs = ['trail.txt']")).concat();
    let mut random = 20_260_406_u64;
    for pattern in ["serial", "fan-out", "sandwich"] {
        let dir = job(pattern, &format!("jobs = 2\n{tables}"), STEADY_AGENT);
        let expected = dir.run("run plan.toml --dir unbroken").succeeds().stdout;
        dir.write("log", "");
        let (mut kills, mut finished) = (0, BTreeSet::new());
        let result = loop {
            let before = lines(&dir, "log").len();
            let mut child = start(&dir, &["--resume"]);
            wait_until(|| lines(&dir, "log").len() > before || child.try_wait().unwrap().is_some());
            random = random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            // The range widens, so that a slow machine gets there too.
            std::thread::sleep(Duration::from_micros((random >> 33) % (8000 + 3000 * kills)));
            child.kill().unwrap();
            let run = finish(child);
            for line in &lines(&dir, "log")[before..] {
                assert!(!finished.contains(&line[..1]), "{line} repeats a finished stage");
            }
            if run.code.is_some() {
                break run.succeeds().stdout;
            }
            kills += 1;
            finished
                .extend(NAMES.into_iter().filter(|it| dir.path("runs/results").join(it).exists()));
        };
        assert!(kills > 0);
        assert_eq!(result, expected);
        assert_eq!(dir.read("runs/results/d/trail.txt"), dir.read("unbroken/results/d/trail.txt"));
        let [broken, unbroken] = ["runs", "unbroken"].map(|folder| whole_attempts(&dir, folder));
        assert_eq!(broken, unbroken);
    }
}

/// The phase and failure of each attempt that was not cut short.
fn whole_attempts(dir: &Scratch, folder: &str) -> Vec<(Value, Value)> {
    let report = dir.run(&format!("run plan.toml --resume --format json --dir {folder}")).json();
    let stages = report["stages"].as_array().unwrap().iter();
    let attempts = stages.flat_map(|stage| stage["attempts"].as_array().unwrap());
    let whole = attempts.filter(|attempt| attempt["failure"]["cause"] != "interrupted");
    whole.map(|attempt| (attempt["phase"].clone(), attempt["failure"].clone())).collect()
}

#[test]
fn all_stages_share_a_stable_half_and_resuming_tries_a_failed_one_again() {
    let agent = r#"echo $STAGE$TRY >>"$TOP/log"; printf '+++\n+++\nNew rule.' >"$TOP/plugins/rule.md"
        [ $STAGE != b ] || [ $TRY -gt 3 ] || exit 1; cat system.md"#;
    let dir = job("fan-out", &format!("jobs = 1\n{}", stages(&["a", "b", "c"])), agent);
    dir.write("plugins/rule.md", "+++\n+++\nOld rule.");
    dir.run("run plan.toml --plugins plugins").exits(1);
    let run = dir.run("run plan.toml --plugins plugins --resume").succeeds();
    assert_eq!(run.says(&["run-prompt-kept"]).stdout.matches("Old rule.").count(), 3);
    assert_eq!(lines(&dir, "log"), ["a1", "b1", "b2", "c1", "b3", "b4"]);
}

#[test]
fn an_input_may_change_only_until_work_has_passed_with_it() {
    let plan = stage("a", "inputs = ['data']") + &stage("b", "inputs = ['more']");
    let dir = job("serial", &plan, "cat data/* 2>/dev/null || grep good more");
    dir.write("data/one", "1").write("more", "bad").run("run plan.toml").exits(1);
    let resume = || dir.run("run plan.toml --resume");
    dir.write("more", "good");
    assert_eq!(resume().succeeds().stdout, "good\n");

    dir.write("more", "good again");
    resume().exits(1).says(&["plan-changed", "input more", "stage `b`"]);
    dir.write("more", "good").write("data/two", "2");
    resume().exits(1).says(&["input data/two"]);
    std::fs::remove_file(dir.path("data/two")).unwrap();
    resume().succeeds();
    std::fs::remove_file(dir.path("data/one")).unwrap();
    resume().exits(1).says(&["input data/one"]);
}

#[test]
fn a_folder_is_not_used_for_another_run_plan_or_format() {
    let dir = job("serial", &stages(&["s"]), r#"echo ran | tee -a "$TOP/log""#);
    dir.run("run plan.toml").succeeds();
    dir.run("run plan.toml").exits(1).says(&["run-folder-taken", "--resume"]);
    dir.write("mine/results/s", "").run("run plan.toml --dir mine").exits(1).says(&["no run.json"]);
    edit_plan(&dir, "Do s.", "Do more.");
    dir.run("run plan.toml --resume").exits(1).says(&["plan-changed"]);
    for header in [r#"{"version": 2}"#, r#"{"version": 1}"#, "{"] {
        dir.write("runs/run.json", header);
        dir.run("run plan.toml --resume").exits(1).says(&["run-unreadable"]);
    }
    assert_eq!(lines(&dir, "log"), ["ran"]);
}

#[test]
fn a_child_does_not_outlive_a_run_that_is_killed_while_it_waits_for_that_child() {
    let dir = job("serial", &stages(&["s"]), &format!("{START_CHILD}\necho done"));
    make_lifeline(&dir);
    let mut child = start(&dir, &[]);
    wait_until(|| !lines(&dir, "children").is_empty());
    // By now the agent has most likely ended. At any other moment the child must end too.
    std::thread::sleep(Duration::from_millis(300));
    child.kill().unwrap();
    finish(child);
    assert_all_have_ended(&dir);
}
