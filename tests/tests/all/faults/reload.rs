//! A server that takes up a new plugin and its pin, with each system call of that failing in turn.

use std::fs;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use prompt_host_tests::{Answer, Server};
use serde_json::{Value, json};

use crate::faults::strace::{Fault, OF_FILES, OF_THE_SANDBOX, injected, signal};
use crate::faults::*;

/// A trial is mostly waiting for polls, so several run at once.
const SERVERS: usize = 8;

const CHANGING: [&str; 2] = ["plugins/acme.wasm", "host.lock"];

/// Compiling adds none of these calls that matter, so their trials keep the code cache.
const OF_THE_LOAD_ALONE: [&str; 6] =
    ["openat2", "statx", "getdents64", "readlink", "readlinkat", "getcwd"];

/// What Rust's runtime says as it ends a process that cannot map a new thread's signal stack. The
/// server's own log leaves that panic's message out.
const ABORT: &str = "fatal runtime error: failed to initiate panic";

struct Version {
    files: [Vec<u8>; 2],
    prompt: String,
}

struct Rig {
    server: Server,
    scratch: Scratch,
    /// The one that serves, and the next.
    versions: [Version; 2],
}

#[derive(Debug, Default)]
struct Tally {
    faults: AtomicUsize,
    failed_reloads: AtomicUsize,
    aborts: AtomicUsize,
}

fn text_of(answer: &Value) -> String {
    [answer.stable(), answer.dynamic()].concat()
}

impl Rig {
    fn new() -> Self {
        let scratch = set_up();
        let [two, one] = ["two", "one"].map(|word| {
            pin_component(&scratch, word);
            let prompt = text_of(&scratch.render(&format!("--model {MODEL}")));
            assert_whole(&prompt);
            Version { files: CHANGING.map(|file| fs::read(scratch.path(file)).unwrap()), prompt }
        });
        Self { server: scratch.serve(""), scratch, versions: [one, two] }
    }

    /// Whether the next version serves. Any answer but one of the two must be the machine's error.
    fn serves_the_next(&self, fault: Fault) -> bool {
        let request = Server::client().post(format!("{}/api/render", self.server.url));
        let request = request.content_type("application/json");
        let reply = request.send(json!({ "model": MODEL }).to_string());
        let Ok(body) = reply.and_then(|mut reply| reply.body_mut().read_to_string()) else {
            return false;
        };
        let answer: Value = serde_json::from_str(&body).unwrap();
        if answer["error"]["code"] == "host-fault" {
            return false;
        }
        let known = answer["stable"].is_string().then(|| text_of(&answer));
        let known = self.versions.iter().position(|it| Some(&it.prompt) == known.as_ref());
        let calls = || injected(&self.scratch);
        known.unwrap_or_else(|| panic!("{fault:?}: {}\n{:#}", calls(), answer["diagnostics"])) == 1
    }

    fn has_ended(&self) -> bool {
        let status = fs::read_to_string(format!("/proc/{}/status", self.server.pid())).unwrap();
        status.contains("State:\tZ")
    }

    /// A fault that comes again in one plugin's compile holds back only that plugin.
    fn failed_reloads(&self) -> usize {
        let (log, signs) =
            (self.server.log(), [r#""outcome":"failed""#, r#""host-fault","plugin""#]);
        signs.iter().map(|sign| log.matches(sign).count()).sum()
    }

    /// Whether the reload got as far as the fault.
    fn reload_with(&mut self, fault: Fault, tally: &Tally) -> bool {
        let (pid, failed_before) = (self.server.pid(), self.failed_reloads());
        let logged = self.server.log().len();
        // Stopped, so that calls are counted from the first poll that sees the change.
        signal(pid, "STOP");
        let strace = fault.attach(&self.scratch, pid);
        if !OF_THE_LOAD_ALONE.contains(&fault.call) {
            fs::remove_dir_all(self.scratch.path("cache")).ok();
        }
        for (file, bytes) in CHANGING.iter().zip(&self.versions[1].files) {
            self.scratch.move_in(file, bytes);
        }
        signal(pid, "CONT");
        // Each new thread counts from 1, so one fault can fail every attempt. The first attempt may
        // end before it starts any.
        let started = Instant::now();
        while !self.serves_the_next(fault)
            && self.failed_reloads() < failed_before + 2
            && !self.has_ended()
        {
            assert!(started.elapsed().as_secs() < 90, "{fault:?}:\n{}", self.server.log());
            std::thread::sleep(Duration::from_millis(100));
        }
        drop(strace);

        tally.failed_reloads.fetch_add(self.failed_reloads() - failed_before, Relaxed);
        if self.server.log()[logged..].contains(ABORT) {
            tally.aborts.fetch_add(1, Relaxed);
            self.server = self.scratch.serve("");
        }
        assert!(!self.has_ended(), "{fault:?}:\n{}", self.server.log());
        self.assert_recovers(fault);
        self.versions.reverse();
        !injected(&self.scratch).is_empty()
    }

    /// No file changes now, so the server must try again by itself.
    fn assert_recovers(&self, fault: Fault) {
        self.server.wait_until(&format!("the next version after {fault:?}"), |server| {
            let prompt = text_of(&server.render(MODEL));
            assert!(self.versions.iter().any(|it| it.prompt == prompt), "{fault:?}:\n{prompt}");
            let problems = server.get("/api/plugins").json();
            prompt == self.versions[1].prompt && problems.codes() == ["plugin-not-pinned"]
        });
    }
}

#[test]
#[ignore = "needs strace"]
fn a_reload_that_the_machine_fails_leaves_the_last_generation_and_is_tried_again() {
    let tally = Tally::default();
    let sweep = |first: usize| {
        let mut rig = Rig::new();
        for (call, errnos) in OF_THE_SANDBOX.iter().chain(OF_FILES) {
            // The errors take turns. The render's test gives every one to every call.
            let fault = |nth: usize| Fault { call, errno: errnos[nth % errnos.len()], nth };
            let faults = (first..).step_by(SERVERS).map(fault);
            let reached = faults.take_while(|fault| rig.reload_with(*fault, &tally)).count();
            tally.faults.fetch_add(reached, Relaxed);
        }
    };
    std::thread::scope(|scope| {
        for first in 1..=SERVERS {
            scope.spawn(move || sweep(first));
        }
    });
    println!("{tally:?}");
    assert!(tally.faults.load(Relaxed) > 150, "{tally:?}");
    assert!(tally.failed_reloads.load(Relaxed) > 80, "{tally:?}");
}
