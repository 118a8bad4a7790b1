//! Many connections while the plugins are swapped each second.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use crate::service::reload::swap_volume;
use crate::service::*;

const CONNECTIONS: usize = 64;
const MEMORY_LIMIT_KIB: u64 = 200 << 10;

#[derive(Default)]
struct Count {
    answers: usize,
    failed: usize,
    mixed: usize,
    versions: BTreeSet<String>,
}

/// The version that each of the three texts in an answer names.
fn versions_in(answer: &str) -> Vec<&str> {
    let after = answer.split(" says ").skip(1);
    after.filter_map(|text| Some(text.split_once(".0.0")?.0)).collect()
}

fn ask_until(url: &str, model: &str, done: &AtomicBool) -> Count {
    let (client, mut count) = (Server::client(), Count::default());
    let request = format!(r#"{{"model": "{model}", "format": "text"}}"#);
    while !done.load(Ordering::Relaxed) {
        count.answers += 1;
        let reply = client.post(url).send(&request).ok().filter(|reply| reply.status() == 200);
        match reply.and_then(|reply| reply.into_body().read_to_string().ok()) {
            None => count.failed += 1,
            Some(answer) => match versions_in(&answer)[..] {
                [a, b, turn] if a == b && b == turn => _ = count.versions.insert(a.into()),
                _ => count.mixed += 1,
            },
        }
    }
    count
}

#[test]
#[ignore = "a load test, for Linux; SOAK_SECONDS sets its length"]
fn no_answer_fails_or_mixes_and_memory_stays_level() {
    let seconds: usize = std::env::var("SOAK_SECONDS").map_or(5, |text| text.parse().unwrap());
    let scratch = set_up("");
    // Each is new to the server, so each swap compiles.
    let release = |number: usize| {
        let version = format!("{number}.0.0");
        let guest = Guest::new().prefix(&format!("a says {version}."));
        let guest = guest.turn_suffix(&format!("a's turn says {version}."));
        scratch.pack(".a.wasm", &format!("name = \"a\"\nversion = \"{version}\""), &guest);
        (std::fs::read(scratch.path(".a.wasm")).unwrap(), markdown("b", &version))
    };
    let releases: Vec<_> = (0..=seconds).map(release).collect();
    let swap = |number: usize| {
        let (a, b) = &releases[number];
        swap_volume(&scratch, number, &[("a.wasm", a), ("b.md", b.as_bytes())]);
    };
    swap(0);
    let server = scratch.serve("--cache-dir .cache");
    let (url, done) = (format!("{}/api/render", server.url), AtomicBool::new(false));

    let mut memory = Vec::new();
    let counts: Vec<Count> = thread::scope(|scope| {
        let models = [MODEL, "gpt-5.4", "mimo-v2-pro"].into_iter().cycle().take(CONNECTIONS);
        let clients: Vec<_> = models.map(|it| scope.spawn(|| ask_until(&url, it, &done))).collect();
        for number in 1..=seconds {
            swap(number);
            thread::sleep(Duration::from_secs(1));
            memory.push(server.memory_kib());
        }
        done.store(true, Ordering::Relaxed);
        clients.into_iter().map(|client| client.join().unwrap()).collect()
    });

    let sum = |field: fn(&Count) -> usize| counts.iter().map(field).sum::<usize>();
    let (answers, failed, mixed) = (sum(|it| it.answers), sum(|it| it.failed), sum(|it| it.mixed));
    let versions: BTreeSet<_> = counts.iter().flat_map(|count| &count.versions).collect();
    let (halfway, last, peak) =
        (memory[seconds / 2], memory[seconds - 1], server.peak_memory_kib());
    println!(
        "{seconds} s: {answers} answers, {failed} failed, {mixed} mixed, {} sets served; \
         RSS {} MiB halfway, {} MiB at the end, {} MiB at most",
        versions.len(),
        halfway >> 10,
        last >> 10,
        peak >> 10,
    );
    assert_eq!((failed, mixed), (0, 0));
    assert!(versions.len() > 1, "no swap went live");
    assert!(peak < MEMORY_LIMIT_KIB && last < halfway + halfway / 4, "KiB each second: {memory:?}");
}
