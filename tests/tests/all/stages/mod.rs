//! `host run`, through the real binary, with shell scripts as its agents and hooks.

mod bad_agents;
mod bad_plans;
mod hooks;
mod output;
mod patterns;
mod resume;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use prompt_host_tests::{Run, Scratch};

/// Only a hang takes this long.
const TIMEOUT: Duration = Duration::from_secs(120);

/// Writes a script. In it `$TOP` is the plan's folder, and `$STAGE`, `$PHASE` and `$TRY` are short.
fn script(dir: &Scratch, name: &str, body: &str) {
    let head = "#!/bin/sh\nTOP=$PROMPT_HOST_PLAN_DIR STAGE=$PROMPT_HOST_STAGE \
        PHASE=$PROMPT_HOST_PHASE TRY=$PROMPT_HOST_ATTEMPT";
    dir.write(name, format!("{head}\n{body}\n"));
    fs::set_permissions(dir.path(name), fs::Permissions::from_mode(0o755)).unwrap();
}

fn stage(name: &str, keys: &str) -> String {
    format!("[[stages]]\nname = '{name}'\ngoal = 'Do {name}.'\noutput = 'A report.'\n{keys}\n")
}

fn stages(names: &[&str]) -> String {
    names.iter().map(|name| stage(name, "")).collect()
}

/// A folder with `agent.sh` and `plan.toml`. `rest` is more keys, and then the tables.
fn job(pattern: &str, rest: &str, agent: &str) -> Scratch {
    let dir = Scratch::new();
    script(&dir, "agent.sh", agent);
    let head = format!("pattern = '{pattern}'\nmodel = 'gpt-5.4'\ncommand = ['./agent.sh']");
    dir.write("plan.toml", format!("{head}\n{rest}"));
    dir
}

fn edit_plan(dir: &Scratch, old: &str, new: &str) {
    let plan = dir.read("plan.toml");
    assert!(plan.contains(old), "the plan has no {old:?}");
    dir.write("plan.toml", plan.replacen(old, new, 1));
}

/// Adds a hook whose script is `body`.
fn hook(dir: &Scratch, name: &str, body: &str) {
    script(dir, &format!("{name}.sh"), body);
    dir.write("plan.toml", format!("hooks.{name} = ['./{name}.sh']\n{}", dir.read("plan.toml")));
}

/// The lines of a file that the scripts add to.
fn lines(dir: &Scratch, name: &str) -> Vec<String> {
    fs::read_to_string(dir.path(name)).unwrap_or_default().lines().map(String::from).collect()
}

fn start(dir: &Scratch, flags: &[&str]) -> Child {
    let mut command = dir.host();
    command.args(["run", "plan.toml"]).args(flags).stdout(Stdio::piped()).stderr(Stdio::piped());
    command.spawn().unwrap()
}

fn finish(child: Child) -> Run {
    child.wait_with_output().unwrap().into()
}

fn signal(child: &Child, name: &str) {
    let line = format!("kill -s {name} {}", child.id());
    Run::of(Command::new("sh").args(["-c", &line])).succeeds();
}

#[track_caller]
fn wait_until(mut is_so: impl FnMut() -> bool) {
    let started = Instant::now();
    while !is_so() {
        assert!(started.elapsed() < TIMEOUT, "it never happened");
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// Starts a child that ignores `SIGTERM`, and notes that in `children`.
const START_CHILD: &str =
    r#"exec 9<>"$TOP/alive"; (trap '' TERM; echo >>"$TOP/children"; exec sleep 600) &"#;

/// Makes the pipe that [`START_CHILD`] and its caller hold open.
fn make_lifeline(dir: &Scratch) {
    Run::of(dir.command("mkfifo").arg("alive")).succeeds();
}

/// Waits until nothing holds that pipe. Unlike a process id, this tells a zombie from the living.
#[track_caller]
fn assert_all_have_ended(dir: &Scratch) {
    assert!(!lines(dir, "children").is_empty(), "no child was started");
    let writer = fs::File::options().read(true).write(true).open(dir.path("alive")).unwrap();
    let reader = fs::File::open(dir.path("alive")).unwrap();
    drop(writer);
    let reading = std::thread::spawn(move || std::io::read_to_string(reader).unwrap());
    wait_until(|| reading.is_finished());
}
