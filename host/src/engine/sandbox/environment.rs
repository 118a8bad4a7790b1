//! The clocks and random numbers that a guest sees. None of them is real.

use std::collections::BTreeMap;
use std::time::Duration;

use wasmtime::component::{ComponentType, Lower};

/// A guest that asks this often whether one timer is due is waiting for it.
const MAX_CHECKS: u8 = 100;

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

/// A guest's time, which passes only when it waits, and then at once.
pub(super) struct Clock {
    wall_start: Duration,
    monotonic_start: u64,
    monotonic: u64,
    /// By the id of their pollable. Any other pollable, such as a stream's, is always ready.
    timers: BTreeMap<u32, Timer>,
    last_id: u32,
}

struct Timer {
    due: u64,
    checks: u8,
}

#[derive(Clone, Copy, ComponentType, Lower)]
#[component(record)]
pub(super) struct Datetime {
    pub seconds: u64,
    pub nanoseconds: u32,
}

impl Clock {
    pub fn new(wall_start: Duration, monotonic_start: u64) -> Self {
        // Go's runtime takes 0 for a broken clock, and aborts.
        let monotonic = monotonic_start.max(1);
        Self { wall_start, monotonic_start: monotonic, monotonic, timers: [].into(), last_id: 0 }
    }

    pub fn monotonic(&self) -> u64 {
        self.monotonic
    }

    pub fn wall(&self) -> Datetime {
        let now = self.wall_start + Duration::from_nanos(self.monotonic - self.monotonic_start);
        Datetime { seconds: now.as_secs(), nanoseconds: now.subsec_nanos() }
    }

    /// The new timer's id, which is never 0.
    pub fn timer_at(&mut self, due: u64) -> u32 {
        self.last_id = self.last_id.checked_add(1).unwrap_or(1);
        self.timers.insert(self.last_id, Timer { due, checks: 0 });
        self.last_id
    }

    pub fn timer_after(&mut self, nanos: u64) -> u32 {
        self.timer_at(self.monotonic.saturating_add(nanos))
    }

    pub fn drop_timer(&mut self, id: u32) {
        self.timers.remove(&id);
    }

    pub fn is_ready(&mut self, id: u32) -> bool {
        if let Some(timer) = self.timers.get_mut(&id) {
            timer.checks = timer.checks.saturating_add(1);
            if timer.checks >= MAX_CHECKS {
                self.monotonic = self.monotonic.max(timer.due);
            }
        }
        self.due(id) <= self.monotonic
    }

    /// Moves on to when the first of these is ready, and gives the places of all that then are.
    pub fn wait_for_any(&mut self, ids: &[u32]) -> Vec<u32> {
        let first = ids.iter().map(|&id| self.due(id)).min();
        self.monotonic = self.monotonic.max(first.unwrap_or(0));
        let ready = (0..).zip(ids).filter(|&(_, &id)| self.due(id) <= self.monotonic);
        ready.map(|(place, _)| place).collect()
    }

    fn due(&self, id: u32) -> u64 {
        self.timers.get(&id).map_or(0, |timer| timer.due)
    }
}
