//! The four hooks, and retries.

use prompt_host_tests::Scratch;

use crate::stages::{edit_plan, hook, job, lines, stages};

/// Each script notes its name and folder in `log`, and then runs its entry of `bodies`.
fn hooked(bodies: &[(&str, &str)]) -> Scratch {
    let body = |name: &str| {
        let rest = bodies.iter().find(|(known, _)| *known == name).map_or("", |(_, body)| body);
        format!("echo {name} ${{PWD##*/}} >>\"$TOP/log\"\n{rest}")
    };
    let dir = job("serial", &stages(&["s"]), &(body("agent") + "\necho try $TRY"));
    for name in ["before_spawn", "after_spawn", "on_failure", "after_cleanup"] {
        hook(&dir, name, &body(name));
    }
    dir
}

fn calls(attempt: usize, names: &str) -> Vec<String> {
    names.split(' ').map(|name| format!("{name} attempt-{attempt}")).collect()
}

#[test]
fn a_failed_check_starts_a_new_attempt_with_its_reason() {
    let check = "grep -q 'try 2' output.md || { echo too short; echo really >&2; exit 1; }";
    let dir =
        hooked(&[("after_spawn", check), ("agent", "[ ! -e litter ] || exit 1; touch litter")]);
    assert_eq!(dir.run("run plan.toml --keep").succeeds().stdout, "try 2\n");
    let first = calls(1, "before_spawn agent after_spawn on_failure after_cleanup");
    let second = calls(2, "before_spawn agent after_spawn after_cleanup");
    assert_eq!(lines(&dir, "log"), [first, second].concat());
    assert_eq!(dir.read("runs/stages/s/attempt-1/hooks.after_spawn.log"), "too short\nreally\n");
    assert!(dir.read("runs/stages/s/attempt-2/input.md").contains("too short\n    really"));
}

#[test]
fn on_failure_can_give_up_and_before_spawn_can_hold_the_agent_back() {
    let dir = hooked(&[("before_spawn", "echo no database; exit 1"), ("on_failure", "exit 1")]);
    dir.run("run plan.toml").exits(1).says(&["`hooks.on_failure` gave up", "no database"]);
    assert_eq!(lines(&dir, "log"), calls(1, "before_spawn on_failure after_cleanup"));
}

#[test]
fn a_failed_cleanup_is_a_warning_and_keeps_the_folder() {
    let dir = hooked(&[("after_cleanup", "echo still mounted; exit 1")]);
    dir.run("run plan.toml")
        .succeeds()
        .prints(&["try 1"])
        .says(&["cleanup-failed", "still mounted"]);
    assert!(dir.path("runs/stages/s/attempt-1/hooks.after_cleanup.log").exists());
}

#[test]
fn a_hook_that_hangs_times_out() {
    let dir = job("serial", &stages(&["s"]), "echo done");
    hook(&dir, "before_spawn", "sleep 600");
    edit_plan(&dir, "[[stages]]", "attempts = 1\ntimeout = 1\n[[stages]]");
    dir.run("run plan.toml").exits(1).says(&["`hooks.before_spawn` timed out after 1 s"]);
}
