//! Each way for an agent to fail has its own cause, and leaves nothing running.

use prompt_host_tests::Scratch;

use crate::stages::{
    START_CHILD, assert_all_have_ended, edit_plan, hook, job, lines, make_lifeline, stage,
};

fn one_attempt(agent: &str) -> Scratch {
    job("serial", &format!("attempts = 1\n{}", stage("s", "outputs = ['*.txt']")), agent)
}

#[track_caller]
fn assert_fails(dir: &Scratch, cause: &str, words: &str) {
    let run = dir.run("run plan.toml --format json").exits(1);
    let report = run.says(&["stage-failed", "runs/stages/s/attempt-1", words]).json();
    assert_eq!(report["stages"][0]["attempts"][0]["failure"]["cause"], cause);
    assert!(dir.read("runs/stages/s/attempt-1/failure.md").contains(words));
}

#[test]
fn each_failure_has_its_cause() {
    let cases = [
        ("echo done; echo no key >&2; exit 3", "exit-status", "3: no key"),
        ("kill -s KILL $$", "exit-status", "SIGKILL"),
        ("true", "no-output", "wrote nothing"),
        ("echo ' ' | tee output.md", "no-output", "wrote nothing"),
        ("ln -s input.md output.md; echo done", "bad-output", "a link"),
        ("ln -s nowhere output.md; echo done", "bad-output", "a link"),
        ("ln input.md output.md", "bad-output", "a hard link"),
        ("mkfifo output.md", "bad-output", "a pipe"),
        ("mkdir output.md", "bad-output", "a folder"),
        ("ln -s input.md a.txt; echo done", "bad-output", "a.txt cannot be used: it is a link"),
        ("yes", "flood", "more than 16 MiB of output"),
        ("yes >&2", "flood", "more than 16 MiB of output"),
        ("yes >output.md", "flood", "more than 16 MiB to output.md"),
        (r#"rm -r "$PROMPT_HOST_DIR""#, "no-output", "wrote nothing"),
    ];
    for (agent, cause, words) in cases {
        assert_fails(&one_attempt(agent), cause, words);
    }
}

#[test]
fn a_time_out_ends_the_whole_group_and_still_cleans_up() {
    let wait = r#"until [ -s "$TOP/children" ]; do sleep 0.01; done"#;
    let dir = one_attempt(&format!("trap '' TERM; {START_CHILD}\n{wait}; sleep 600"));
    make_lifeline(&dir);
    edit_plan(&dir, "attempts", "timeout = 3\nattempts");
    hook(&dir, "after_cleanup", r#"echo "$PROMPT_HOST_FAILURE" >>"$TOP/log""#);
    assert_fails(&dir, "timeout", "timed out after 3 s");
    assert_all_have_ended(&dir);
    assert_eq!(lines(&dir, "log"), ["the agent timed out after 3 s"]);
}

#[test]
fn children_that_are_left_behind_are_ended() {
    for redirection in ["", "exec >/dev/null 2>&1"] {
        let dir = one_attempt(&format!("echo done; {redirection}\n{START_CHILD}"));
        make_lifeline(&dir);
        assert_fails(&dir, "left-children", "left child processes running");
        assert_all_have_ended(&dir);
    }
}

#[test]
fn a_log_keeps_the_start_and_the_end_within_its_bound() {
    let dir = one_attempt("{ echo first; yes | head -c 3000000; echo last; } >&2; echo done");
    dir.run("run plan.toml --keep").succeeds();
    let log = dir.read("runs/stages/s/attempt-1/stderr.log");
    assert!(log.starts_with("first\n") && log.ends_with("last\n") && log.contains("left out]"));
    assert!(log.len() < (1 << 20) + 100);
}

#[test]
fn no_log_is_written_through_a_link() {
    let dir =
        one_attempt(r#"for f in failure.md hooks.on_failure.log; do ln -s "$TOP/mine" $f; done"#);
    hook(&dir, "on_failure", "echo overwritten");
    dir.write("mine", "kept");
    assert_fails(&dir, "no-output", "wrote nothing");
    assert_eq!(dir.read("mine"), "kept");
}
