//! A kill or a failure at any point leaves all of an installation or none of it.

use std::process::Stdio;
use std::sync::mpsc;

use crate::registry::stand_in::{StandIn, text};
use crate::registry::*;

#[test]
fn a_kill_during_the_download_leaves_nothing() {
    let (registry, dir) = (StandIn::with(&["1.0.0"]), operator(""));
    let (before, (events, heard)) = (files(&dir), mpsc::channel());
    registry.on("blobs", move || {
        events.send(()).unwrap();
        text("+++").linger(events.clone())
    });
    let mut child = dir.host().args(["add", "--yes", &registry.url]).spawn().unwrap();
    heard.recv_timeout(std::time::Duration::from_secs(90)).unwrap();
    child.kill().and_then(|()| child.wait()).unwrap();
    assert_eq!(files(&dir), before);
}

#[test]
fn installations_at_the_same_time_all_reach_the_lock() {
    let (dir, names) = (operator(""), ["a", "b", "c", "d"]);
    let children = names.map(|name| {
        dir.write(name, markdown(name, "1.0.0", ""));
        dir.host().args(["add", "--yes", name]).stdout(Stdio::null()).spawn().unwrap()
    });
    assert!(children.into_iter().all(|mut child| child.wait().unwrap().success()));
    renders(&dir, "", &["a says", "b says", "c says", "d says"]);
}

#[test]
#[ignore = "needs strace"]
fn so_does_a_kill_or_an_error_at_each_system_call_that_writes() {
    for has_lock in [false, true] {
        let prepare = || {
            let dir = operator("");
            dir.write("plugins/acme.md", signed::plugin("acme-1.0.0.md"));
            dir.write("p.md", signed::plugin("acme-1.1.0.md"));
            dir.write("p.md.minisig", signed::signature("acme-1.1.0.md", "ours"));
            has_lock.then(|| dir.run("lock").succeeds());
            dir
        };
        let dir = prepare();
        let before = files(&dir);
        dir.run("add --yes p.md").succeeds();
        let after = files(&dir);
        for calls in ["/^unlink", "write", "fsync", "/^rename"] {
            for fault in ["signal=KILL", "error=ENOSPC"] {
                // Up to the first call that comes too late to matter.
                let undone = (1..).take_while(|count| {
                    let (dir, inject) = (prepare(), format!("inject={calls}:{fault}:when={count}"));
                    let mut strace = dir.command("strace");
                    strace.args(["-o", "/dev/null", "-e", &inject]).arg(host_program(&dir));
                    let run = Run::of(strace.args(["add", "--yes", "p.md"]));
                    let now = files(&dir);
                    assert!(
                        now == after || (now == before && run.code != Some(0)),
                        "{inject}: {:?}",
                        now.keys()
                    );
                    now == before
                });
                // Clearing away a staged file that is not there may fail.
                let at_least = if (calls, fault) == ("/^unlink", "error=ENOSPC") { 0 } else { 3 };
                assert!(undone.count() >= at_least, "{calls} {fault}");
            }
        }
    }
}
