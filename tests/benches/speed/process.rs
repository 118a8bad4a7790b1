//! A whole process, from its start to the prompt on its standard output.

use std::process::Command;

use prompt_host_tests::{Run, repo};

use crate::samples::{Samples, row};
use crate::workload::Workload;

fn run(command: &mut Command) {
    assert!(Run::of(command).succeeds().stdout.len() > 25_000);
}

/// In MiB, by GNU time: a child of this large process would start with its figure.
fn peak_memory(workload: &Workload, command: &Command) -> f64 {
    let mut time = workload.dir.command("time");
    run(time.args(["-f", "%M", "-o", "peak"]).arg(command.get_program()).args(command.get_args()));
    workload.dir.read("peak").trim().parse::<f64>().unwrap() / 1024.0
}

pub fn whole_process(workload: &Workload) {
    let dir = &workload.dir;
    let guest = repo("host/bundled/personality.wasm");
    for index in 0..100 {
        let manifest = format!(
            "name = \"other-{index}\"\nversion = \"1.0.0\"\nmodels = [\"other-{index}-*\", \"*-v{index}x\"]"
        );
        dir.write("plugin.toml", manifest).write("none/.keep", "").write("hundred/.keep", "");
        dir.run_args(&[
            "build",
            "--from",
            guest.to_str().unwrap(),
            "-o",
            &format!("hundred/{index}.wasm"),
        ])
        .succeeds();
    }
    let render = |plugins: &str| {
        let mut command = dir.host();
        command.args([
            "render",
            "--strict",
            "--request",
            "request.json",
            "--workspace",
            "ws",
            "--plugins",
            plugins,
        ]);
        command
    };
    let peer = Samples::of(7, |_| run(&mut workload.peer()));
    let [ours, crowded] = Samples::in_rounds(
        10,
        30,
        [&mut |_| run(&mut render("none")), &mut |_| run(&mut render("hundred"))],
    );
    row("whole process", &ours, &peer, peer.p50() / ours.p50());

    let [small, large] =
        [render("none"), workload.peer()].map(|command| peak_memory(workload, &command));
    row("its peak memory", &format!("{small:.1} MiB"), &format!("{large:.0} MiB"), large / small);
    row(
        "with 100 plugins that do not match, against none",
        &crowded,
        &ours,
        crowded.p50() / ours.p50(),
    );
}
