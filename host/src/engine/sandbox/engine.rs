//! Starts the engine, and the clock of its backstop.

use std::time::Duration;

use wasmtime::Engine;

use super::host_fault::host_fault;
use super::settings::{on_demand, pooled};
use crate::base::diagnostic::Result;
use crate::engine::config::Limits;

/// How often the wall-clock backstop advances.
pub(super) const TICK: Duration = Duration::from_millis(100);

pub(super) fn start(limits: &Limits) -> Result<Engine> {
    // The pool cannot be reserved under `ulimit -v`, or with 39-bit addresses.
    let engine = Engine::new(&pooled()).or_else(|_| Engine::new(&on_demand(limits.memory_bytes)));
    let engine = engine.map_err(|error| host_fault(&error))?;
    let watched = engine.weak();
    let ticker = std::thread::Builder::new().name("plugin-backstop".into()).stack_size(64 << 10);
    let ticking = ticker.spawn(move || {
        while watched.upgrade().inspect(Engine::increment_epoch).is_some() {
            std::thread::sleep(TICK);
        }
    });
    ticking.map_err(|error| host_fault(&error))?;
    Ok(engine)
}
