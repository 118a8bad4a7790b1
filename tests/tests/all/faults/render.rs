//! `host render`, with each of its system calls failing in turn.

use std::fs;

use crate::faults::strace::{Faults, OF_FILES, OF_THE_SANDBOX, faults_of_a_run, injected};
use crate::faults::*;

/// Gives how many runs failed with `host-fault`, and how many did without the call.
fn sweep(faults: &Faults, is_cold: bool) -> (usize, usize) {
    let (scratch, line) = (set_up(), format!("render --model {MODEL}"));
    let right = scratch.run(&line).succeeds();
    assert_whole(&right.stdout);
    let cool = || is_cold.then(|| fs::remove_dir_all(scratch.path("cache")).unwrap());
    cool();
    let (mut failed, mut unharmed, mut wrong) = (0, 0, Vec::new());
    for fault in faults_of_a_run(&scratch, &line, "host.toml", faults) {
        cool();
        let run = fault.run(&scratch, &line);
        if run.stdout == right.stdout && run.stderr.contains(&right.stderr) {
            unharmed += usize::from(!injected(&scratch).is_empty());
        } else if (run.code, &*run.stdout) == (Some(1), "") && run.stderr.contains("[host-fault]") {
            failed += 1;
        } else {
            wrong.push(format!("{fault:?}: {}\n{:?} {}", injected(&scratch), run.code, run.stderr));
        }
        // The cache is all that one run leaves to the next.
        if is_cold {
            assert_eq!(scratch.run(&line).succeeds().stdout, right.stdout, "after {fault:?}");
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    assert_eq!(scratch.run(&line).succeeds().stdout, right.stdout);
    println!("{failed} renders failed with host-fault, and {unharmed} were right");
    (failed, unharmed)
}

#[test]
#[ignore = "needs strace"]
fn a_read_that_the_machine_fails_gives_the_right_prompt_or_none() {
    let (failed, unharmed) = sweep(OF_FILES, false);
    assert!(failed > 100 && unharmed > 0, "{failed}, {unharmed}");
}

#[test]
#[ignore = "needs strace"]
fn a_compile_or_a_call_that_the_machine_fails_gives_the_right_prompt_or_none() {
    let writes: &Faults = &[("write", &["ENOMEM"])];
    let (failed, _) = sweep(&[OF_THE_SANDBOX, writes].concat(), true);
    assert!(failed > 15, "{failed}");
}
