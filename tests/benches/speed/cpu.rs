//! The processor time that the gateway takes for a request, in all its threads and in the kernel.

use prompt_host_tests::{Server, rerun_with_only_loopback};

use crate::conversation::{CHAT, Conversation, SIZES, TURNS};
use crate::http::{Peer, Upstream};
use crate::samples::row;
use crate::workload::{MODEL, Workload};

const ROUNDS: usize = 10;
/// Of all the requests that one side gets in a round.
const ROUND_BYTES: usize = 50_000_000;

fn microseconds_used(process: u32) -> f64 {
    const PER_TICK: f64 = 10_000.0;
    let stat = std::fs::read_to_string(format!("/proc/{process}/stat")).unwrap();
    let user_and_system = stat.rsplit_once(')').unwrap().1.split_whitespace().skip(11).take(2);
    user_and_system.map(|ticks| ticks.parse::<f64>().unwrap() * PER_TICK).sum()
}

/// Each side is a process and its address. They take turns, after a round to warm up.
fn compare(work: &str, conversation: &Conversation, turns: usize, sides: [(u32, &str); 2]) {
    let count = (ROUND_BYTES / conversation.opening.len()).next_multiple_of(TURNS);
    let mut clients = sides.map(|(_, address)| conversation.client(address, CHAT, turns));
    let mut send = |round: usize| {
        clients.iter_mut().for_each(|client| (round * count..(round + 1) * count).for_each(client));
    };
    let used = || sides.map(|(process, _)| microseconds_used(process));
    send(0);
    let before = used();
    (1..=ROUNDS).for_each(send);
    let [ours, other] = [0, 1].map(|side| (used()[side] - before[side]) / (ROUNDS * count) as f64);
    let mean = |microseconds: f64| format!("{microseconds:.0} µs of CPU");
    row(work, &mean(ours), &mean(other), ours / other);
}

fn side(server: &Server) -> (u32, &str) {
    (server.pid(), server.address())
}

pub fn against_router(workload: &Workload) {
    if let Some(run) = rerun_with_only_loopback(&["cpu"]) {
        return run.stdout.lines().skip(2).for_each(|row| println!("{row}"));
    }
    let upstream = Upstream::start();
    let router = Peer::vllm_router(workload, &upstream.address);
    for (size, bytes) in SIZES {
        for (kind, turns, flags) in [
            ("a growing conversation", TURNS, ""),
            ("a new conversation", 1, ""),
            ("append-only with a clock", TURNS, "--append-only"),
        ] {
            let (server, work) =
                (upstream.gateway(workload, flags), format!("{size}, {kind}, against vllm-router"));
            let sides = [side(&server), (router.child.id(), &*router.address)];
            compare(&work, &Conversation::new(bytes, !flags.is_empty()), turns, sides);
        }
    }
}

pub fn with_edits(workload: &Workload) {
    let table =
        |family| format!("[plugins.{family}-overlay]\nenabled = true\nmodels = [\"{MODEL}\"]\n");
    workload.dir.write("edits.toml", ["mistral", "gemini"].map(table).concat());
    let upstream = Upstream::start();
    for (size, bytes) in SIZES {
        let [edited, plain] =
            ["--config edits.toml", ""].map(|flags| upstream.gateway(workload, flags));
        let conversation = Conversation::with_calls(bytes);
        let reply = edited.send("POST", CHAT, &[], &format!("{}]}}", conversation.opening));
        assert_eq!(reply.header("x-prompt-host-changed"), "alternate-roles,short-call-ids");
        assert!(reply.header("x-prompt-host-plugins").contains("gemini-overlay"));
        let work = format!("{size} with repairs and 100 edited tools, against ours without");
        compare(&work, &conversation, TURNS, [side(&edited), side(&plain)]);
    }
}
