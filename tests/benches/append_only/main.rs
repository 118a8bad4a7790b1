//! What append-only saves and costs on a real inference server. `run.sh` starts it.

mod answers;
mod cases;
mod turns;

const PARTS: [(&str, fn()); 2] = [("turns", turns::measure), ("answers", answers::measure)];

fn main() {
    let chosen: Vec<String> =
        std::env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    for name in &chosen {
        assert!(PARTS.iter().any(|(part, _)| part == name), "{name} is not `turns` or `answers`");
    }
    for (name, measure) in PARTS {
        if chosen.is_empty() || chosen.iter().any(|chosen| chosen == name) {
            measure();
            println!();
        }
    }
}
