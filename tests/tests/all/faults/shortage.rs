//! Shortages that need no tracer: of descriptors, of a sound disk, and of processor time.

use std::fs;
use std::time::{Duration, Instant};

use prompt_host::{Code, LiveHost, ReloadOutcome, Request};
use prompt_host_tests::{Answer, Run, Server};

use crate::faults::strace::signal;
use crate::faults::*;

#[test]
fn with_any_number_of_descriptors_a_render_is_right_or_fails() {
    let (scratch, line) = (set_up(), format!("render --model {MODEL}"));
    let right = scratch.run(&line).succeeds().stdout;
    assert_whole(&right);
    let gave_a_prompt = Vec::from_iter((4..24).map(|limit| {
        let mut shell = scratch.command("sh");
        shell.args(["-c", &format!("ulimit -n {limit} && exec \"$0\" {line}")]);
        let run = Run::of(shell.arg(scratch.host().get_program()));
        if run.code == Some(0) {
            assert_eq!(run.stdout, right, "with {limit}");
            return true;
        }
        assert_eq!(run.exits(1).says(&["host-fault"]).stdout, "");
        false
    }));
    assert_eq!((gave_a_prompt.first(), gave_a_prompt.last()), (Some(&false), Some(&true)));
}

#[test]
fn an_io_error_fails_a_build_or_a_reload_and_is_forgotten() {
    let scratch = Scratch::new();
    scratch.write("workspace/AGENTS.md", "Keep the backups.");
    let builder = scratch.builder().config_text("allow-links = [\"/proc\"]");
    let builder = builder.workspace(scratch.path("workspace"));
    let bundled = ["mimo-overlay", "openai-gpt5-overlay", "personality"].into_iter();
    let builder = bundled.fold(builder, |builder, name| builder.disable(name));
    let live = LiveHost::new(builder.clone()).unwrap();

    // Nothing is mapped at address 0, so reading this file gives EIO.
    for file in ["workspace/MEMORY.md", "workspace/skills/a/SKILL.md", "plugins/acme.md"] {
        scratch.link(file, "/proc/self/mem");
        let error = builder.clone().build().unwrap_err();
        assert_eq!(error.code(), Code::HOST_FAULT);
        assert!(error.to_string().contains(file), "{error}");

        let (before, failed) = (live.current().number(), live.reload());
        assert_eq!((failed.number(), failed.problems()[0].code), (before, Code::HOST_FAULT));
        let prompt = failed.host().render(&Request::new(MODEL)).unwrap();
        assert!(prompt.stable().contains("Keep the backups."));
        fs::remove_file(scratch.path(file)).unwrap();
        assert_eq!(live.reload_if_changed().unwrap().outcome(), ReloadOutcome::Applied);
    }
}

#[test]
fn a_call_that_is_starved_for_longer_than_its_time_limit_still_answers() {
    let scratch = Scratch::new();
    let count = "(loop $again
        (local.set $i (i32.add (local.get $i) (i32.const 1)))
        (br_if $again (i32.lt_u (local.get $i) (i32.const 200000000))))";
    let limits = "[limits]\nfuel = 100000000000\ncall-millis = 1500";
    scratch.write("host.toml", format!("{CONFIG}{limits}")).write("workspace/AGENTS.md", "Hello.");
    scratch.plugin("acme", &Guest::new().prefix("Counted.").on_call(count));
    let server = scratch.serve("");
    let answer = std::thread::scope(|scope| {
        let (render, started) = (scope.spawn(|| server.render(MODEL)), Instant::now());
        while !render.is_finished() && started.elapsed() < Duration::from_secs(4) {
            signal(server.pid(), "STOP");
            std::thread::sleep(Duration::from_millis(150));
            signal(server.pid(), "CONT");
        }
        render.join().unwrap()
    });
    assert!(answer.stable().contains("Counted."), "{}", answer["diagnostics"]);
}

/// In hundredths of a second. A busy machine does not add to it.
fn processor_time(server: &Server) -> u64 {
    let stat = fs::read_to_string(format!("/proc/{}/stat", server.pid())).unwrap();
    let fields = stat.rsplit(") ").next().unwrap().split(' ');
    fields.skip(11).take(2).map(|ticks| ticks.parse::<u64>().unwrap()).sum()
}

#[test]
fn an_idle_server_with_many_files_takes_little_of_a_core_and_still_sees_a_change() {
    let scratch = Scratch::new();
    scratch.write("host.toml", CONFIG);
    for number in 0..1000 {
        let folder = format!("workspace/skills/s{number}");
        scratch.write(&format!("{folder}/SKILL.md"), skill(&format!("s{number}"), "Helps."));
        scratch.write(&format!("{folder}/scripts/run"), "");
    }
    for number in 0..100 {
        scratch.write(&format!("plugins/p{number}.md"), format!("+++\n+++\nRule {number}."));
    }
    let server = scratch.serve("");
    std::thread::sleep(Duration::from_secs(3));
    let before = processor_time(&server);
    std::thread::sleep(Duration::from_secs(15));
    let used = processor_time(&server) - before;
    assert!(used < 2 * 15, "{used} hundredths of a second in 15 s");

    scratch.move_in("plugins/p0.md", "+++\n+++\nA new rule.");
    server.wait_until("the change", |server| server.render(MODEL).stable().contains("A new rule."));
}
