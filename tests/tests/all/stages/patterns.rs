//! What each pattern gives a stage, and what it keeps.

use prompt_host_tests::{Scratch, repo};

use crate::stages::{edit_plan, job, lines, stage, stages};

const LIST_FILES: &str = r#"find . -type f | LC_ALL=C sort | tr '\n' ' '"#;

#[test]
fn a_serial_stage_sees_the_last_ones_result_and_nothing_else_of_it() {
    let tables = stage("one", "inputs = ['src/a.py', 'notes.txt']\noutputs = ['src/*.py', '*.md']")
        + &stages(&["two", "three"]);
    let agent = format!(
        r#"{LIST_FILES} >"$TOP/$STAGE.saw"; cat handover/* src/* >"$TOP/$STAGE.read"
        echo SECRET | tee scratch.txt status.md >&2; echo SECRET
        [ $STAGE != one ] || echo edited >>src/a.py; echo "result of $STAGE" >output.md"#
    );
    let dir = job("serial", &tables, &agent);
    dir.write("src/a.py", "original\n").write("notes.txt", "notes");
    assert_eq!(dir.run("run plan.toml").succeeds().stdout, "result of three\n");

    let ours = "./stderr.log ./stdout.log ./system.md ";
    assert_eq!(dir.read("one.saw"), format!("./input.md ./notes.txt ./src/a.py {ours}"));
    assert_eq!(dir.read("two.saw"), format!("./handover/previous.md ./input.md ./src/a.py {ours}"));
    assert_eq!(dir.read("two.read"), "result of one\noriginal\nedited\n");
    assert_eq!(dir.read("three.read"), "result of two\n");
    assert_eq!(dir.read("src/a.py"), "original\n");
    assert_eq!(dir.read("runs/results/one/src/a.py"), "original\nedited\n");
    assert_eq!(dir.read("runs/results/one/output.md"), "result of one\n");
    assert!(!dir.path("runs/stages/one/attempt-1").exists());
}

#[test]
fn a_serial_run_stops_at_a_failed_stage() {
    let dir = job("serial", &stages(&["a", "b", "c"]), "echo done; [ $STAGE != b ]");
    let report = dir.run("run plan.toml --format json").exits(1).json();
    let statuses = [0, 1, 2].map(|index| report["stages"][index]["status"].clone());
    assert_eq!(statuses, ["passed", "failed", "skipped"]);
    assert_eq!(report["result"], "");
}

#[test]
fn a_fan_out_runs_jobs_at_once_and_joins_in_the_plans_order() {
    // The first three must meet, and the first ends last.
    let agent = r#"cd "$TOP"; echo + >>log; touch $STAGE.began
        until [ -e z.began ] && [ -e y.began ] && [ -e x.began ]; do sleep 0.02; done
        [ $STAGE != z ] || until [ -e t.ended ]; do sleep 0.02; done
        sleep 0.1; echo - >>log; touch $STAGE.ended; echo "from $STAGE""#;
    let names = ["z", "y", "x", "w", "v", "u", "t"];
    let dir = job("fan-out", &format!("jobs = 3\ntimeout = 100\n{}", stages(&names)), agent);
    let joined = names.map(|name| format!("## {name}\n\nfrom {name}\n")).join("\n");
    assert_eq!(dir.run("run plan.toml").succeeds().stdout, joined);
    let running = lines(&dir, "log").into_iter().scan(0, |count, line| {
        *count += if line == "+" { 1 } else { -1 };
        Some(*count)
    });
    assert_eq!(running.max(), Some(3));
}

#[test]
fn a_failed_stage_of_a_fan_out_loses_no_other_result() {
    let agent = "[ ! -e handover ] && [ $STAGE != b ] && echo $STAGE";
    let dir = job("fan-out", &format!("jobs = 1\n{}", stages(&["a", "b", "c"])), agent);
    let run = dir.run("run plan.toml").exits(1).says(&["stage-failed", "runs/stages/b/attempt-2"]);
    assert_eq!(run.stdout, "## a\n\na\n\n## c\n\nc\n");
    assert_eq!(dir.read("runs/results/c/output.md"), "c\n");
}

const SANDWICH_AGENT: &str = r#"echo "$PHASE $1 ${PWD##*/}" >>"$TOP/log"
    case $PHASE in
    plan) touch planner.txt; echo "the plan" ;;
    execute) echo "work $TRY" >>work.txt; touch litter.tmp; echo "report $TRY" ;;
    verify) grep -q "work 2" work.txt && echo PASS || echo "FAIL: it is crooked"; echo x >work.txt ;;
    esac"#;

fn sandwich() -> Scratch {
    let dir = job("sandwich", &stage("s", "outputs = ['*.txt']"), SANDWICH_AGENT);
    edit_plan(&dir, "'./agent.sh'", "'./agent.sh', '{effort}'");
    dir
}

#[test]
fn a_sandwich_executes_again_in_a_new_folder_after_a_fail() {
    let dir = sandwich();
    assert_eq!(dir.run("run plan.toml --keep").succeeds().stdout, "report 2\n");
    let expected = [
        "plan xhigh plan-1",
        "execute high execute-1",
        "verify xhigh verify-1",
        "execute high execute-2",
        "verify xhigh verify-2",
    ];
    assert_eq!(lines(&dir, "log"), expected);
    let read = |path: &str| dir.read(&format!("runs/stages/s/{path}"));
    assert!(!read("execute-1/input.md").contains("crooked"));
    assert!(read("execute-2/input.md").contains("it is crooked"));
    assert!(!read("verify-2/input.md").contains("crooked"));
    assert_eq!(read("execute-2/handover/plan.md"), "the plan\n");
    assert_eq!(read("verify-2/handover/result.md"), "report 2\n");
    for absent in ["execute-2/planner.txt", "verify-2/litter.tmp", "verify-2/handover/plan.md"] {
        assert!(!dir.path("runs/stages/s").join(absent).exists(), "{absent}");
    }
    assert_eq!(dir.read("runs/results/s/work.txt"), "work 2\n");
    for phase in ["plan", "execute", "verify"] {
        let flags = "--model gpt-5.4 --mode minimal --enable reasoning-sandwich --phase";
        let rendered = dir.run(&format!("render {flags} {phase}")).succeeds().stdout;
        assert_eq!(read(&format!("{phase}-1/system.md")).trim_end(), rendered.trim_end());
    }
}

#[test]
fn a_result_that_verify_never_passes_is_not_published() {
    let dir = sandwich();
    edit_plan(&dir, "[[stages]]", "attempts = 1\n[[stages]]\neffort = 'low'");
    let run = dir.run("run plan.toml").exits(1).says(&["it is crooked", "runs/stages/s/verify-1"]);
    assert_eq!(run.stdout, "");
    assert_eq!(
        lines(&dir, "log"),
        ["plan low plan-1", "execute low execute-1", "verify low verify-1"]
    );
    assert!(!dir.path("runs/results/s").exists());
}

#[test]
fn a_verify_with_no_verdict_is_repeated_alone() {
    let agent = r#"echo $STAGE $PHASE $(ls handover) >>"$TOP/log"
        [ $STAGE$PHASE$TRY = averify1 ] && echo "Looks fine." || echo PASS"#;
    let dir = job("sandwich", &stages(&["a", "b"]), agent);
    dir.run("run plan.toml").succeeds().says(&["neither `PASS` nor `FAIL: why`"]);
    let log = lines(&dir, "log");
    assert_eq!(log[2..5], ["a verify result.md", "a verify result.md", "b plan previous.md"]);
}

#[test]
fn placeholders_are_arguments_and_variables_and_reach_no_shell() {
    let agent = r#"printf '%s\n' "$@"; cmp -s - input.md || exit 1; env | grep ^PROMPT_HOST_"#;
    let dir = job("serial", &stage("s", "effort = 'High'"), agent);
    let words = "'{dir}', '{input}', '{system}', '-o={output}', '{model}', '{effort}', \
        '$(touch pwned); *', '{{input}} ${HOME} {\"a\":1}'";
    edit_plan(&dir, "'./agent.sh'", &format!("'./agent.sh', {words}"));
    edit_plan(&dir, "gpt-5.4", "{dir} `touch pwned`");
    let run = dir.run("run plan.toml --keep").succeeds();
    let folder = dir.path("runs/stages/s/attempt-1").canonicalize().unwrap();
    assert!(!folder.join("pwned").exists());
    let at = folder.display();
    run.prints(&[
        &format!("{at}\n{at}/input.md\n{at}/system.md\n-o={at}/output.md\n"),
        "{dir} `touch pwned`\nhigh\n$(touch pwned); *\n{input} ${HOME} {\"a\":1}\n",
        &format!("PROMPT_HOST_DIR={at}\n"),
        &format!("PROMPT_HOST_INPUT={at}/input.md\n"),
        &format!("PROMPT_HOST_SYSTEM={at}/system.md\n"),
        &format!("PROMPT_HOST_OUTPUT={at}/output.md\n"),
        "PROMPT_HOST_MODEL={dir} `touch pwned`\n",
        "PROMPT_HOST_EFFORT=high\n",
        "PROMPT_HOST_STAGE=s\n",
    ]);
}

#[test]
fn inputs_are_copies_even_of_links_and_folders() {
    let agent = format!("echo changed | tee link far.txt >/dev/null; {LIST_FILES}");
    let dir = job("serial", &stage("s", "inputs = ['.', '../far.txt']"), &agent);
    dir.write("job/plan.toml", dir.read("plan.toml").replace("./agent", "../agent"));
    dir.write("far.txt", "kept").link("job/link", "../far.txt").write("job/runs/old", "");
    let run = dir.run("run job/plan.toml").succeeds();
    assert!(run.stdout.starts_with("./far.txt ./input.md ./link ./plan.toml ./std"), "{run:?}");
    assert_eq!(dir.read("far.txt"), "kept");
}

#[test]
fn the_example_runs() {
    let (dir, plan) = (Scratch::new(), repo("examples/stages/plan.toml"));
    let run = dir.run_args(&["run", plan.to_str().unwrap(), "--dir", "out"]).succeeds();
    assert_eq!(run.says(&["duplicates are left"]).stdout, "4 names are left.\n");
    assert_eq!(dir.read("out/results/tidy/names.txt"), "Ada\nKenji\nMira\nTomas\n");
}

#[test]
fn verify_does_not_get_back_an_input_that_execute_renamed() {
    let agent = "case $PHASE in plan) echo Rename;; execute) mv old.py new.py; echo Renamed;;
        *) [ ! -e old.py ] && [ -e new.py ] && [ -e spec.txt ] && echo PASS;; esac";
    let keys = "inputs = ['old.py', 'spec.txt']\noutputs = ['*.py']";
    let dir = job("sandwich", &stage("s", keys), agent);
    dir.write("old.py", "").write("spec.txt", "").run("run plan.toml").succeeds();
}

#[test]
fn no_runs_folder_is_an_input() {
    let dir = job("serial", &stage("s", "inputs = ['.']"), "ls");
    dir.run("run plan.toml").succeeds();
    let listed = dir.run("run plan.toml --dir again").succeeds().stdout;
    assert!(listed.contains("agent.sh") && !listed.contains("runs"), "{listed}");
    dir.run("run plan.toml --dir .").exits(1).says(&["the run's own directory"]);
}
