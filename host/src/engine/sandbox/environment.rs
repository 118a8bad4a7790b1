//! The clocks and random numbers that a guest sees. None of them is real.

use std::time::Duration;

use super::clock::Clock;

/// Decides where a guest's clocks and random numbers start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Seed {
    /// That of every render.
    Fixed,
    /// Another, for `validate` to catch text that depends on the time or on chance.
    Varied(u8),
}

pub(super) struct Environment {
    pub clock: Clock,
    random_state: u64,
}

impl Environment {
    pub fn new(seed: Seed) -> Self {
        let step = match seed {
            Seed::Fixed => 0,
            Seed::Varied(index) => u64::from(index) + 1,
        };
        // From 2000-01-01T00:00:00Z, in steps that change every field of the date and time.
        // They wrap within a century, since some runtimes overflow in 2262.
        let wall = Duration::new(
            946_684_800 + step * 995_550_443 % 3_000_000_000,
            (step * 456_789_123 % 1_000_000_000) as u32,
        );
        Self { clock: Clock::new(wall, step * 86_399_123_456_789), random_state: step }
    }

    /// SplitMix64.
    pub fn next_random(&mut self) -> u64 {
        self.random_state = self.random_state.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed =
            (self.random_state ^ (self.random_state >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }
}
