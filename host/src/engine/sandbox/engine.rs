//! Starts the engine, and the backstop that ends a call by its processor time.

use std::time::Duration;

use wasmtime::{Config, Engine, Store, UpdateDeadline};

use super::failure::Failure;
use super::settings::{on_demand, pooled};
use crate::engine::config::Limits;

/// How often a running call is looked at.
const TICK: Duration = Duration::from_millis(100);

pub(super) struct Started {
    pub engine: Engine,
    pub is_pooled: bool,
}

pub(super) fn start(limits: &Limits, is_signal_free: bool) -> Result<Started, Failure> {
    #[cfg(test)]
    if FAILS_NEXT_START.take() {
        return Err(Failure::of_machine(&"no thread is free"));
    }
    let new = |mut config: Config| Engine::new(config.signals_based_traps(!is_signal_free));
    // The pool cannot be reserved under `ulimit -v`, or with 39-bit addresses.
    let engine = new(pooled());
    let is_pooled = engine.is_ok();
    let engine = engine.or_else(|_| new(on_demand(limits.memory_bytes)));
    let engine = engine.map_err(|error| Failure::of_machine(&error))?;
    let watched = engine.weak();
    let ticker = std::thread::Builder::new().name("plugin-backstop".into()).stack_size(64 << 10);
    let ticking = ticker.spawn(move || {
        while watched.upgrade().inspect(Engine::increment_epoch).is_some() {
            std::thread::sleep(TICK);
        }
    });
    ticking.map_err(|error| Failure::of_machine(&error))?;
    Ok(Started { engine, is_pooled })
}

/// Ends a call that takes far longer than its fuel says. It counts only the processor time of the
/// call's own thread, so a machine that is busy or stopped cannot make a plugin fail.
pub(super) fn arm_backstop<T>(store: &mut Store<T>, limit: Duration) {
    // Reading the clock is a system call, which most calls end too soon to need.
    let mut first_tick = None;
    store.set_epoch_deadline(1);
    store.epoch_deadline_callback(move |_| {
        let now = thread_time();
        let spent = now.saturating_sub(*first_tick.get_or_insert(now));
        Ok(if spent >= limit { UpdateDeadline::Interrupt } else { UpdateDeadline::Continue(1) })
    });
}

/// The processor time that this thread has used.
#[cfg(unix)]
pub(crate) fn thread_time() -> Duration {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime);
    time.try_into().unwrap_or_default()
}

/// With no such clock, each tick that the call sees counts as time that it ran.
#[cfg(not(unix))]
pub(crate) fn thread_time() -> Duration {
    thread_local!(static TICKS: std::cell::Cell<u32> = const { std::cell::Cell::new(0) });
    TICKS.set(TICKS.get().wrapping_add(1));
    TICK * TICKS.get()
}

#[cfg(test)]
thread_local!(static FAILS_NEXT_START: std::cell::Cell<bool> = const { std::cell::Cell::new(false) });

/// Gives this thread's next start of an engine a passing fault of the machine.
#[cfg(test)]
pub(crate) fn fail_next_start() {
    FAILS_NEXT_START.set(true);
}
