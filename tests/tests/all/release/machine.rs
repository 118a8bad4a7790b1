use std::fs;
use std::process::{Command, Stdio};
use std::time::Duration;

use prompt_host_tests::{Run, Scratch, host_binary};

const RENDER: &str = "render --strict --model mimo-v2-pro --date 2026-04-06";

fn expected() -> String {
    Scratch::new().run(RENDER).succeeds().stdout
}

/// Runs `script` in a shell, with `host` as `$0`.
fn shell(dir: &Scratch, script: &str) -> Run {
    Run::of(dir.command("sh").args(["-c", script]).arg(host_binary()))
}

fn quiet(dir: &Scratch, line: &str) -> Command {
    let mut command = dir.host();
    command.args(line.split(' ')).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

#[test]
#[cfg(target_os = "linux")]
fn renders_in_4_gib_of_address_space() {
    let dir = Scratch::new();
    for _cold_then_cached in 0..2 {
        assert_eq!(
            shell(&dir, &format!("ulimit -v 4194304 && exec \"$0\" {RENDER}")).succeeds().stdout,
            expected()
        );
    }
}

#[test]
#[cfg(target_os = "linux")]
fn renders_with_a_home_that_is_missing_or_cannot_be_written() {
    let (dir, expected) = (Scratch::new(), expected());
    // Root ignores permissions, so these are places where no one can make a folder.
    for home in ["/proc/sys", "/dev/null/missing"] {
        assert_eq!(Run::of(quiet(&dir, RENDER).env("HOME", home)).succeeds().stdout, expected);
    }
}

#[test]
fn eight_first_runs_at_once_agree() {
    let (dir, expected) = (Scratch::new(), expected());
    let children: Vec<_> = (0..8).map(|_| quiet(&dir, RENDER).spawn().unwrap()).collect();
    for child in children {
        assert_eq!(Run::from(child.wait_with_output().unwrap()).succeeds().stdout, expected);
    }
    assert_eq!(dir.run(RENDER).succeeds().stdout, expected);
}

#[test]
fn a_write_that_fails_or_kills_leaves_the_cache_and_the_lock_sound() {
    let (dir, expected) = (Scratch::new(), expected());
    for index in 0..40 {
        dir.write(&format!("plugins/p{index}.md"), "+++\nmodels = [\"other\"]\n+++\nText.");
    }
    dir.run("lock --plugins plugins").succeeds();
    let lock =
        dir.write("plugins/p0.md", "+++\nmodels = [\"other\"]\n+++\nNew text.").read("host.lock");
    fs::rename(dir.path("host.lock"), dir.path("kept.lock")).unwrap();

    // Past this many blocks a write kills the process, in the middle of the file. With the signal ignored
    // it fails instead, as it does on a full disk.
    let (killing, failing) = ("ulimit -c 0; ulimit -f", "trap '' XFSZ; ulimit -f");
    assert_eq!(shell(&dir, &format!("{killing} 100; exec \"$0\" {RENDER}")).code, None);
    assert_eq!(
        shell(&dir, &format!("{failing} 100; exec \"$0\" {RENDER}")).succeeds().stdout,
        expected
    );
    assert_eq!(dir.run(RENDER).succeeds().stdout, expected);

    fs::rename(dir.path("kept.lock"), dir.path("host.lock")).unwrap();
    assert_eq!(shell(&dir, &format!("{killing} 1; exec \"$0\" lock --plugins plugins")).code, None);
    shell(&dir, &format!("{failing} 1; exec \"$0\" lock --plugins plugins"))
        .exits(1)
        .says(&["write-failed", "host.lock"]);
    assert_eq!(dir.read("host.lock"), lock);
}

#[test]
fn a_kill_at_any_moment_of_a_first_run_does_not_harm_the_next() {
    let (dir, expected) = (Scratch::new(), expected());
    for millis in (0..400).step_by(50) {
        let line = format!("{RENDER} --cache-dir cache-{millis}");
        let mut child = quiet(&dir, &line).spawn().unwrap();
        std::thread::sleep(Duration::from_millis(millis));
        child.kill().unwrap();
        child.wait().unwrap();
        assert_eq!(dir.run(&line).succeeds().stdout, expected);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_closed_stdout_is_quiet_and_a_full_one_is_an_error() {
    let dir = Scratch::new();
    for line in [RENDER, "list", "completions bash"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        assert_eq!(Run::of(quiet(&dir, line).stdout(writer)).succeeds().stderr, "");
        shell(&dir, &format!("exec \"$0\" {line} >&- 2>&-")).succeeds();
        shell(&dir, &format!("exec \"$0\" {line} >/dev/full"))
            .exits(1)
            .says(&["cannot write to standard output"]);
    }
}
