//! A mistake in a plan is named before any stage starts.

use crate::stages::{edit_plan, job, stages};

#[test]
fn each_mistake_is_named_and_nothing_starts() {
    let (last, command) = ("name = 'last'", "'./agent.sh'");
    let key = |key: &str| (last, format!("{last}\n{key}"));
    let top = |key: &str| ("model", format!("{key}\nmodel"));
    let name = |name: &str| (last, format!("name = '{name}'"));
    let argument = |word: &str| (command, format!("{command}, '{word}'"));
    let cases = [
        (
            ("serial", "fanout".into()),
            "`pattern`: unknown value \"fanout\"; did you mean `fan-out`",
        ),
        (top("atempts = 1"), "unknown key `atempts`; did you mean `attempts`"),
        (top("hooks.after_spwan = ['true']"), "did you mean `after_spawn`"),
        (top("hooks.on_failure = ['./no.sh']"), "`hooks.on_failure`: \"./no.sh\" is not found"),
        (top("attempts = 0"), "`attempts`: the minimum is 1"),
        (top("timeout = -1"), "`timeout`"),
        (top("jobs = 65"), "`jobs`: the maximum is 64"),
        (key("effort = 'hgih'"), "`stages[1].effort`: unknown value \"hgih\"; did you mean `high`"),
        (key("inputs = ['note.txt']"), "note.txt does not exist; did you mean `notes.txt`"),
        (key("inputs = ['input.md']"), "is reserved"),
        (key("inputs = ['loop']"), "a link to a directory that contains it"),
        (key("inputs = ['notes.txt', 'a/../a/notes.txt']"), "would be copied over"),
        (key("outputs = ['../*']"), "`stages[1].outputs`: \"../*\" points outside"),
        (key("outputs = ['[']"), "`stages[1].outputs`"),
        (("Do last.", " ".into()), "`stages[1].goal`: it is empty"),
        (name("../up"), "`stages[1].name`: \"../up\" cannot name a directory"),
        (name("a/../../up"), "cannot name a directory"),
        (name(".."), "cannot name a directory"),
        (name(""), "cannot name a directory"),
        (name(&"n".repeat(101)), "cannot name a directory"),
        (name("FIRST"), "an earlier stage is named"),
        ((command, String::new()), "`command`: the list is empty"),
        ((command, "'no-such-agent -x'".into()), "neither in the plan's directory nor in PATH"),
        ((command, "'./notes.txt'".into()), "is not executable"),
        (argument("{inptu}"), "unknown placeholder `{inptu}`; did you mean `input`"),
        (argument("{plan-dir}/a.py"), "unknown placeholder `{plan-dir}`; did you mean `plan_dir`"),
        (argument("{effort}"), "`{effort}` has no value in the stage `first`"),
        (argument("{phase}"), "only a sandwich has phases"),
    ];
    let dir = job("serial", &stages(&["first", "last"]), "echo done");
    dir.write("notes.txt", "").write("a/notes.txt", "").write("input.md", "").link("loop/in", ".");
    let plan = dir.read("plan.toml");
    for ((old, new), words) in cases {
        dir.write("plan.toml", &plan);
        edit_plan(&dir, old, &new);
        dir.run("run plan.toml").exits(1).says(&["plan.toml: ", words]);
        assert!(!dir.path("runs").exists(), "{new}");
    }
}

#[test]
fn a_plan_saved_on_windows_is_the_same_plan() {
    let dir = job("serial", &stages(&["s"]), "cat input.md");
    edit_plan(&dir, "'Do s.'", "'''\nDo this,\nand that.'''");
    let first = dir.run("run plan.toml").succeeds().stdout;
    let plan = dir.read("plan.toml").replace("serial", "Serial").replace('\n', "\r\n");
    dir.write("plan.toml", format!("\u{feff}# A new comment.\r\n{plan}"));
    assert_eq!(dir.run("run plan.toml --resume").succeeds().stdout, first);
    assert_eq!(dir.run("run plan.toml --dir again").succeeds().stdout, first);
}
