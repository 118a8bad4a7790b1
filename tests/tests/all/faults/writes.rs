//! A command that fails while it writes leaves every folder as it found it.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use prompt_host_tests::{Run, Script, Upstream};
use serde_json::json;

use crate::faults::strace::{Faults, faults_of_a_run, injected};
use crate::faults::*;

const OF_WRITES: &Faults = &[
    ("mkdir", &["ENOSPC"]),
    ("mkdirat", &["ENOSPC"]),
    ("open", &["ENOSPC"]),
    ("openat", &["ENOSPC"]),
    ("write", &["ENOSPC"]),
    ("fsync", &["EIO"]),
    ("linkat", &["ENOSPC"]),
    ("renameat", &["ENOSPC"]),
    ("renameat2", &["ENOSPC"]),
];

/// Every file with its bytes, and every folder, but the tests' own.
fn tree(folder: &Path) -> BTreeMap<PathBuf, Option<Vec<u8>>> {
    let mut found = BTreeMap::new();
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let (path, name) = (entry.path(), entry.file_name().into_string().unwrap());
        if path.is_dir() {
            found.extend(tree(&path));
        }
        if name != ".trace" && !name.starts_with(".log") {
            found.insert(path.clone(), fs::read(path).ok());
        }
    }
    found
}

/// `line` makes `made`, and nothing else.
fn assert_all_or_nothing(scratch: &Scratch, line: &str, start: &str, made: &str) {
    let (before, made) = (tree(&scratch.path("")), scratch.path(made));
    let undo = || fs::remove_dir_all(&made).or_else(|_| fs::remove_file(&made)).unwrap();
    let faults = faults_of_a_run(scratch, line, start, OF_WRITES);
    let after = tree(&scratch.path(""));
    undo();
    let mut failed = 0;
    for fault in faults {
        let has_failed = fault.run(scratch, line).code != Some(0);
        let (left, expected) = (tree(&scratch.path("")), if has_failed { &before } else { &after });
        assert!(left == *expected, "{line}: {}\n{:#?}", injected(scratch), left.keys());
        if has_failed { failed += 1 } else { undo() }
    }
    assert!(failed >= 3, "{line} failed {failed} times");
}

#[test]
#[ignore = "needs strace"]
fn new_build_and_lock_write_all_or_nothing() {
    let scratch = Scratch::new();
    assert_all_or_nothing(&scratch, "new deep/acme --lang js", "deep", "deep");
    scratch.plugin("acme", &Guest::new().prefix("Text."));
    let build = "build .build --from .build/guest.wasm -o out.wasm";
    assert_all_or_nothing(&scratch, build, ".build", "out.wasm");
    scratch.write("notes/acme.md", "+++\n+++\nText.");
    assert_all_or_nothing(&scratch, "lock --plugins notes", "host.lock", "host.lock");
}

#[test]
#[ignore = "needs strace"]
fn captures_are_saved_all_or_not_at_all() {
    let (scratch, upstream) =
        (Scratch::new(), Upstream::answering(|_| Script::json(200, &json!({}))));
    let server = scratch.serve(&format!("--capture 2 --upstream {}", upstream.url));
    for text in ["One.", "Two."] {
        let body = json!({"model": MODEL, "messages": [{"role": "user", "content": text}]});
        server.post("/v1/chat/completions", &body).has_status(200);
    }
    server.wait_until("both", |server| server.get("/api/captures").json()[1].is_object());
    let line = format!("status --url {} --capture saved", server.url);
    assert_all_or_nothing(&scratch, &line, "saved", "saved");
}

#[test]
fn a_command_that_is_killed_while_it_writes_leaves_no_file() {
    let scratch = Scratch::new();
    for number in 0..40 {
        scratch.write(&format!("plugins/p{number}.md"), "+++\n+++\nText.");
    }
    let files = || tree(&scratch.path("")).into_values().flatten().count();
    for line in ["new acme --lang rust", "lock --plugins plugins"] {
        let before = files();
        // Past one block, a write ends the process.
        let mut shell = scratch.command("sh");
        shell.args(["-c", &format!("ulimit -c 0; ulimit -f 1; exec \"$0\" {line}")]);
        assert_eq!(Run::of(shell.arg(scratch.host().get_program())).code, None);
        assert_eq!(files(), before, "{line}");
        scratch.run(line).succeeds();
    }
}

#[test]
fn the_code_cache_clears_out_temporary_files_that_were_abandoned() {
    let (scratch, line) = (set_up(), format!("render --model {MODEL}"));
    scratch.write("cache/code/.tmpOld", "").write("cache/code/.tmpNew", "");
    let old = fs::File::open(scratch.path("cache/code/.tmpOld")).unwrap();
    old.set_modified(SystemTime::now() - Duration::from_secs(2 * 3600)).unwrap();
    pin_component(&scratch, "two");
    scratch.run(&line).succeeds();
    let exists = |name| scratch.path("cache/code").join(name).exists();
    assert_eq!([".tmpOld", ".tmpNew"].map(exists), [false, true]);
}
