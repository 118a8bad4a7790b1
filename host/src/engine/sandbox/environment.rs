//! The clocks and random numbers that a guest sees. None of them is real.

use wasmtime::component::{ComponentType, Lower};

/// Decides where a guest's clocks and random numbers start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Seed {
    /// That of every render.
    Fixed,
    /// Another, for `validate` to catch text that depends on the time or on chance.
    Varied(u8),
}

pub(super) struct Environment {
    pub wall_clock: Datetime,
    pub monotonic_nanos: u64,
    random_state: u64,
}

impl Environment {
    pub fn new(seed: Seed) -> Self {
        let step = match seed {
            Seed::Fixed => 0,
            Seed::Varied(index) => u64::from(index) + 1,
        };
        Self {
            // From 2000-01-01T00:00:00Z, in steps that change every field of the date and time.
            // They wrap within a century, since some runtimes overflow in 2262.
            wall_clock: Datetime {
                seconds: 946_684_800 + step * 995_550_443 % 3_000_000_000,
                nanoseconds: (step * 456_789_123 % 1_000_000_000) as u32,
            },
            monotonic_nanos: step * 86_399_123_456_789,
            random_state: step,
        }
    }

    /// SplitMix64.
    pub fn next_random(&mut self) -> u64 {
        self.random_state = self.random_state.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed =
            (self.random_state ^ (self.random_state >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }

    /// A sleep returns at once, with the clock moved on, so that a guest that checks is satisfied.
    pub fn sleep_until(&mut self, nanos: u64) {
        self.monotonic_nanos = self.monotonic_nanos.max(nanos);
    }
}

#[derive(Clone, Copy, ComponentType, Lower)]
#[component(record)]
pub(super) struct Datetime {
    pub seconds: u64,
    pub nanoseconds: u32,
}
