//! Keeps a test, and all that it starts, from reaching anything but its own servers.

use std::process::Command;
use std::{env, fs, thread};

use crate::Run;

/// Set in the second run, to the network namespace of the first.
const OUTER_NAMESPACE: &str = "PROMPT_HOST_TEST_OUTER_NAMESPACE";

/// Runs the calling test again in a new network namespace, and `body` only there.
pub fn with_only_loopback(body: impl FnOnce()) {
    let thread = thread::current();
    let name = thread.name().expect("a test names its thread");
    if let Some(run) = rerun_with_only_loopback(&["--ignored", "--show-output", "--exact", name]) {
        return print!("{}", run.prints(&["1 passed"]).stdout);
    }
    body();
}

/// Runs this program with `args` in a new network namespace. `None` if this is that run.
pub fn rerun_with_only_loopback(args: &[&str]) -> Option<Run> {
    let namespace = fs::read_link("/proc/self/ns/net").expect("these tests need Linux");
    if let Some(outer) = env::var_os(OUTER_NAMESPACE) {
        assert_ne!(namespace, outer, "the test is still on the machine's network");
        Run::of(Command::new("ip").args(["link", "set", "lo", "up"])).succeeds();
        return None;
    }
    let output = Command::new("unshare")
        .args(["--net", "--map-root-user"])
        .arg(env::current_exe().unwrap())
        .args(args)
        .env(OUTER_NAMESPACE, namespace)
        .output()
        .expect("these tests need `unshare`, from util-linux");
    Some(Run::from(output).succeeds())
}
