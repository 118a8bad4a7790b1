//! A guest's time, which passes only when it waits, and then at once.

use std::collections::BTreeMap;
use std::time::Duration;

use wasmtime::component::{ComponentType, Lower};

/// A guest that asks this often whether one timer is due is waiting for it.
const MAX_CHECKS: u8 = 100;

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
