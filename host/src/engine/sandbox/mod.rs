//! Runs plugin code: a fresh instance for every call, within limits, with nothing to observe.
//!
//! This is the only module that names wasmtime.

mod call;
mod clock;
mod code_cache;
mod contract;
mod engine;
mod environment;
mod failure;
mod guest;
mod prescan;
mod settings;
mod wasi;
pub(crate) mod wit;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::Arc;

use wasmtime::Engine;
use wasmtime::component::Component;

use crate::base::diagnostic::{Code, Error, Result};
use crate::base::text::printable;
use crate::engine::config::Limits;
pub(crate) use call::{Call, Program, Usage};
use code_cache::CodeCache;
pub(crate) use contract::Interface;
#[cfg(test)]
pub(crate) use engine::fail_next_start;
pub(crate) use environment::Seed;
pub(crate) use failure::{Failure, OnceVerdict, Verdict, verdict};

/// Told a plugin's name and size before it is compiled. What it returns is dropped afterwards.
pub(crate) type CompileWatcher = Arc<dyn Fn(&str, usize) -> Box<dyn std::any::Any> + Send + Sync>;

pub(crate) struct Sandbox {
    limits: Limits,
    cache_dir: Option<PathBuf>,
    watcher: Option<CompileWatcher>,
    /// Not made until a plugin matches.
    engine: OnceVerdict<Engine>,
}

impl Sandbox {
    pub fn new(
        limits: Limits,
        cache_dir: Option<PathBuf>,
        watcher: Option<CompileWatcher>,
    ) -> Self {
        let engine = OnceVerdict::new();
        Self { limits, cache_dir, watcher, engine }
    }

    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    pub fn load(&self, name: &str, sha256: &str, bytes: &[u8]) -> Result<Program, Failure> {
        let engine = self.engine.get_or_try(|| engine::start(&self.limits))?;
        let cache_dir = self.cache_dir.as_deref();
        let cache = cache_dir.and_then(|dir| CodeCache::open(dir, engine, sha256, &self.limits));
        if let Some(component) = cache.as_ref().and_then(|cache| cache.load(engine)) {
            return Program::link(&component, self.limits);
        }
        prescan::check(bytes, &self.limits).map_err(Failure::Plugin)?;
        let _progress = self.watcher.as_ref().map(|watcher| watcher(name, bytes.len()));
        let component = compile(engine, bytes)?;
        if let Some(cache) = cache {
            cache.store(&component);
        }
        Program::link(&component, self.limits)
    }
}

fn compile(engine: &Engine, bytes: &[u8]) -> Result<Component, Failure> {
    // Wasmtime does not promise that compiling never panics.
    let cause = match catch_unwind(AssertUnwindSafe(|| Component::from_binary(engine, bytes))) {
        Ok(Ok(component)) => return Ok(component),
        Ok(Err(error)) => match Failure::if_of_machine(&error) {
            Some(failure) => return Err(failure),
            None => format!("{error:#}"),
        },
        Err(_) => "the compiler gave up".into(),
    };
    let message = format!("its code cannot be compiled: {}", printable(&cause, 300));
    Err(Failure::Plugin(Error::new(Code::INVALID_WASM, message)))
}
