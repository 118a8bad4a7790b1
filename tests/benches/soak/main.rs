//! A soak of the gateway: many streams, some large bodies, append-only, plugins swapped each second,
//! and the process stopped and continued at random. It fails on any answer but a right one or an
//! honest 503, and if memory passes its bound. Linux only.
//!
//! `cargo bench --workspace --profile dist --bench soak [-- SECONDS [STREAMS]]`

mod client;
mod provider;

use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use prompt_host_tests::{Guest, Scratch, Server};

use client::Count;

/// The byte budget, the store, the memo, and room for connections and code.
const MEMORY_BOUND_MIB: u64 = 256 + 128 + 16 + 200;
const CLIENTS_WITH_LARGE_BODIES: usize = 4;
const SMALL_STACK_BYTES: usize = 256 << 10;

fn main() {
    let mut numbers = std::env::args().filter_map(|word| word.parse::<usize>().ok());
    let (seconds, streams) = (numbers.next().unwrap_or(600), numbers.next().unwrap_or(1000));
    let scratch = Scratch::new();
    scratch.write("host.toml", "plugin-dirs = [\"plugins\"]");
    swap(&scratch, 0);
    let server = scratch.serve(&format!("--upstream {} --append-only", provider::start()));

    let done = AtomicBool::new(false);
    let (count, memory_mib) = thread::scope(|scope| {
        let clients = (0..streams).map(|number| {
            let (url, done) = (&server.url, &done);
            let talk = move || client::talk(url, number, number < CLIENTS_WITH_LARGE_BODIES, done);
            thread::Builder::new().stack_size(SMALL_STACK_BYTES).spawn_scoped(scope, talk).unwrap()
        });
        let clients: Vec<_> = clients.collect();
        let memory_mib = disturb(&scratch, &server, seconds);
        done.store(true, Ordering::Relaxed);
        (
            clients.into_iter().map(|it| it.join().unwrap()).fold(Count::default(), Count::add),
            memory_mib,
        )
    });

    let peak_mib = server.peak_memory_kib() / 1024;
    let medians = memory_mib.chunks(seconds.div_ceil(10)).map(|tenth| {
        let mut tenth = tenth.to_vec();
        tenth.sort_unstable();
        tenth[tenth.len() / 2]
    });
    println!("{count:#?}\ngenerations: {}", server.metric("prompt_host_generation"));
    println!("median MiB in each tenth: {:?}; peak: {peak_mib}", medians.collect::<Vec<_>>());
    assert!(count.wrong.is_empty() && count.large > 0 && peak_mib <= MEMORY_BOUND_MIB);
}

/// Gives the server's memory in each second.
fn disturb(scratch: &Scratch, server: &Server, seconds: usize) -> Vec<u64> {
    let signal =
        |name: &str| Command::new("kill").args([name, &server.pid().to_string()]).status().unwrap();
    let (start, mut random) = (Instant::now(), 1_u64);
    let each = (1..=seconds).map(|second| {
        swap(scratch, second);
        random = random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        if random >> 60 == 0 {
            signal("-STOP");
            thread::sleep(Duration::from_millis((random >> 32) % 3000));
            signal("-CONT");
        }
        thread::sleep(Duration::from_secs(second as u64).saturating_sub(start.elapsed()));
        server.memory_kib() / 1024
    });
    each.collect()
}

/// Replaces both plugins in one step, as Kubernetes does. Each is new, so each swap compiles.
fn swap(scratch: &Scratch, number: usize) {
    let manifest = |name| format!("name = \"{name}\"\nversion = \"{number}.0.0\"\n");
    let guest = Guest::new().prefix(&format!("<a{number}>")).turn_suffix(&format!("<t{number}>"));
    scratch.write(
        &format!("plugins/..{number}/b.md"),
        format!("+++\n{}+++\n<b{number}>", manifest("b")),
    );
    scratch.pack(&format!("plugins/..{number}/a.wasm"), &manifest("a"), &guest);
    scratch.link("plugins/..next", format!("..{number}"));
    std::fs::rename(scratch.path("plugins/..next"), scratch.path("plugins/..data")).unwrap();
}
