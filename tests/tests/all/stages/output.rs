//! What `host run` prints.

use std::fs;
use std::process::Stdio;

use prompt_host_tests::{Run, Scratch, host_binary, repo};
use serde_json::Value;

use crate::stages::{edit_plan, finish, job, stage, stages, wait_until};

#[test]
fn a_dry_run_prints_the_briefs_and_commands_of_the_real_one() {
    let dir = job("sandwich", &stage("s", "constraints = ['Be brief.']"), "echo PASS");
    edit_plan(&dir, "'./agent.sh'", "'./agent.sh', '{effort}'");
    let text = dir.run("run plan.toml --dry-run").succeeds();
    let text = text.prints(&["## s, verify", r#"agent.sh","high"]"#, "- Be brief."]).stdout;
    let steps = dir.run("run plan.toml --dry-run --format json").succeeds().json();
    assert!(!dir.path("runs").exists());
    dir.run("run plan.toml --keep").succeeds();
    for (index, phase) in ["plan", "execute", "verify"].into_iter().enumerate() {
        let brief = dir.read(&format!("runs/stages/s/{phase}-1/input.md"));
        assert!(text.contains(&brief));
        assert_eq!(steps["steps"][index]["brief"], brief);
    }
}

#[test]
fn json_gives_the_run_as_data() {
    let dir = job("serial", &stages(&["s"]), "[ $TRY = 2 ] && echo done");
    let report = dir.run("run plan.toml --format json").succeeds().json();
    assert_eq!((&report["passed"], &report["result"]), (&true.into(), &"done\n".into()));
    let rendered = dir.render("--model gpt-5.4 --mode minimal");
    assert!(rendered.to_string().contains(report["stable_fingerprint"].as_str().unwrap()));
    let stage = &report["stages"][0];
    let read = |folder: &Value, name| dir.read(&format!("{}/{name}", folder.as_str().unwrap()));
    assert_eq!(stage["output"], read(&stage["folder"], "output.md"));
    let [failed, passed] = &stage["attempts"].as_array().unwrap()[..] else { panic!("{stage}") };
    assert_eq!(failed["failure"]["message"], read(&failed["folder"], "failure.md").trim());
    assert!(passed["failure"].is_null() && passed["number"] == 2 && passed["seconds"].is_number());
}

#[test]
#[ignore = "needs Python's jsonschema"]
fn the_schema_takes_the_example_and_refuses_mistakes() {
    let dir = Scratch::new();
    let schema = dir.run("run --schema").succeeds().json();
    let document = serde_json::json!({"$defs": schema["$defs"], "plan": schema});
    dir.write("schema.json", document.to_string());
    let example = fs::read_to_string(repo("examples/stages/plan.toml")).unwrap();
    let check = |plan: &str| {
        dir.write("plan.json", toml::from_str::<Value>(plan).unwrap().to_string());
        let mut command = dir.command("python3");
        command.arg(repo("tests/python/check_schema.py"));
        Run::of(command.args(["schema.json", "/plan", "plan.json"]))
    };
    check(&example).succeeds();
    for (old, new) in [("goal", "gaol"), ("\"sandwich\"", "\"stew\""), ("= 60", "= 0")] {
        check(&example.replace(old, new)).exits(1).prints(&["plan.json $"]);
    }
}

#[test]
#[ignore = "needs `script`, from util-linux"]
fn a_terminal_shows_the_phase_attempt_time_and_status() {
    let agent = r#"printf 'old news\nhalf \033[2Jway\n' >status.md
        until [ -e "$TOP/go" ]; do sleep 0.02; done; echo PASS"#;
    let dir = job("sandwich", &stages(&["s"]), agent);
    dir.link("host", host_binary());
    let mut command = dir.command("script");
    command.args(["-qefc", "./host run plan.toml", "screen"]).env("TERM", "xterm");
    let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let line = regex::Regex::new(r"s  plan  attempt 1  \d+ s  half \\u\{1b\}\[2Jway").unwrap();
    wait_until(|| line.is_match(&fs::read_to_string(dir.path("screen")).unwrap_or_default()));
    dir.write("go", "");
    assert!(!finish(child).succeeds().stdout.contains("old news"));
}
