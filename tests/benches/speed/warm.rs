//! Renders in a process that is already running.

use std::hint::black_box;
use std::time::{Duration, Instant};

use prompt_host::{Host, Request};
use prompt_host_tests::Run;

use crate::samples::{Samples, row};
use crate::workload::{MODEL, SCAFFOLD_MODEL, Workload};

const SAMPLES: usize = 50_000;

/// Each call builds a request, renders it, and joins the whole prompt into one string.
fn renderer(
    host: &Host,
    model: &str,
    change: fn(Request, usize) -> Request,
) -> impl FnMut(usize) -> String {
    move |number| host.render(&change(Workload::request(model), number)).unwrap().text()
}

fn new_turn(request: Request, number: usize) -> Request {
    request.context(format!("turn {number}"))
}

fn new_stable_half(request: Request, number: usize) -> Request {
    new_turn(request, number).facts(Workload::facts(format!("ws{number}")))
}

pub fn renders(workload: &Workload) {
    let mut timings = Run::of(workload.peer().arg("warm")).succeeds().json();
    let mut peer = |key: &str| Samples::new(serde_json::from_value(timings[key].take()).unwrap());
    let (peer_turn, peer_stable) = (peer("turn"), peer("stable"));
    let host = workload.host();
    assert!(renderer(&host, MODEL, new_turn)(0).len() > 25_000);
    assert!(renderer(&host, SCAFFOLD_MODEL, new_turn)(0).ends_with("Today is 2026-04-06."));
    for (work, model, change, peer) in [
        ("warm render, new turn", MODEL, new_turn as fn(_, _) -> _, &peer_turn),
        ("the same, with a turn call into the Rust scaffold", SCAFFOLD_MODEL, new_turn, &peer_turn),
        ("warm render, new stable half", MODEL, new_stable_half, &peer_stable),
    ] {
        let ours = Samples::of(SAMPLES, renderer(&host, model, change));
        row(work, &ours, peer, peer.p50() / ours.p50());
    }
}

/// Renders a second, over all threads.
fn throughput(host: &Host, model: &str, threads: usize) -> f64 {
    const SPAN: Duration = Duration::from_millis(60);
    let count = || {
        let (mut render, started, mut done) = (renderer(host, model, new_turn), Instant::now(), 0);
        while started.elapsed() < SPAN {
            (done..done + 50).for_each(|number| drop(black_box(render(number))));
            done += 50;
        }
        done as f64 / started.elapsed().as_secs_f64()
    };
    std::thread::scope(|scope| {
        let workers: Vec<_> = (0..threads).map(|_| scope.spawn(count)).collect();
        workers.into_iter().map(|worker| worker.join().unwrap()).sum()
    })
}

pub fn two_threads(workload: &Workload) {
    let host = workload.host();
    for (work, model) in [
        ("two threads against one, new turn", MODEL),
        ("the same, with the turn call", SCAFFOLD_MODEL),
    ] {
        let rounds: Vec<[f64; 2]> =
            (0..61).map(|_| [1, 2].map(|threads| throughput(&host, model, threads))).collect();
        let [one, two] =
            [0, 1].map(|side| Samples::new(rounds.iter().map(|round| round[side]).collect()).p50());
        let rate = |renders: f64| format!("{:.2} million a second", renders / 1e6);
        row(work, &rate(two), &rate(one), two / one);
    }
}
