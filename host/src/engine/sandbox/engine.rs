//! Starts the engine, and the clock of its backstop.

use std::time::Duration;

use wasmtime::Engine;

use super::failure::Failure;
use super::settings::{on_demand, pooled};
use crate::engine::config::Limits;

/// How often the wall-clock backstop advances.
pub(super) const TICK: Duration = Duration::from_millis(100);

pub(super) fn start(limits: &Limits) -> Result<Engine, Failure> {
    #[cfg(test)]
    if FAILS_NEXT_START.take() {
        return Err(Failure::of_machine(&"no thread is free"));
    }
    // The pool cannot be reserved under `ulimit -v`, or with 39-bit addresses.
    let engine = Engine::new(&pooled()).or_else(|_| Engine::new(&on_demand(limits.memory_bytes)));
    let engine = engine.map_err(|error| Failure::of_machine(&error))?;
    let watched = engine.weak();
    let ticker = std::thread::Builder::new().name("plugin-backstop".into()).stack_size(64 << 10);
    let ticking = ticker.spawn(move || {
        while watched.upgrade().inspect(Engine::increment_epoch).is_some() {
            std::thread::sleep(TICK);
        }
    });
    ticking.map_err(|error| Failure::of_machine(&error))?;
    Ok(engine)
}

#[cfg(test)]
thread_local!(static FAILS_NEXT_START: std::cell::Cell<bool> = const { std::cell::Cell::new(false) });

/// Gives this thread's next start of an engine a passing fault of the machine.
#[cfg(test)]
pub(crate) fn fail_next_start() {
    FAILS_NEXT_START.set(true);
}
