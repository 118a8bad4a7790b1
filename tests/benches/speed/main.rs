//! The benchmark: each of our figures beside its peer's, from one run. `../run.sh` starts it.

mod bare;
mod conversation;
mod cpu;
mod gateway;
mod http;
mod process;
mod samples;
mod warm;
mod workload;

use workload::Workload;

type Rows = fn(&Workload);

const GROUPS: [(&str, Rows); 11] = [
    ("warm", warm::renders),
    ("process", process::whole_process),
    ("call", bare::fresh_call),
    ("threads", warm::two_threads),
    ("gateway", gateway::overlays),
    ("append-only", gateway::append_only),
    ("cpu", cpu::against_router),
    ("edits", cpu::with_edits),
    ("stores", gateway::stores),
    ("through", gateway::passing_through),
    ("event", gateway::streamed_event),
];

fn main() {
    let chosen: Vec<String> =
        std::env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    let workload = Workload::new();
    println!("| work | ours, p50 / p99 | peer, p50 / p99 | ratio |\n|---|---|---|---|");
    for (name, rows) in GROUPS {
        if chosen.is_empty() || chosen.iter().any(|chosen| chosen == name) {
            rows(&workload);
        }
    }
}
