use std::fmt::Debug;

use prompt_host_sdk::{Contribution, Effort, TurnContribution, Verbosity};

use super::Plain;

implement!(Effort, Verbosity: Plain + Copy + Debug + Eq);
const _: [Effort; 7] = [
    Effort::None,
    Effort::Minimal,
    Effort::Low,
    Effort::Medium,
    Effort::High,
    Effort::Xhigh,
    Effort::Max,
];
const _: [Verbosity; 3] = [Verbosity::Low, Verbosity::Medium, Verbosity::High];

macro_rules! hint_setters {
    ($($type:ident),+) => {$(
        const _: fn($type, Effort) -> $type = $type::reasoning_effort;
        const _: fn($type, Verbosity) -> $type = $type::verbosity;
        const _: [fn($type, f64) -> $type; 4] =
            [$type::temperature, $type::top_p, $type::min_p, $type::presence_penalty];
        const _: fn($type, u32) -> $type = $type::top_k;
        const _: [fn($type, bool) -> $type; 2] = [$type::parallel_tool_calls, $type::thinking];
    )+};
}

hint_setters!(Contribution, TurnContribution);
