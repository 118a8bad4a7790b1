//! Runs plugin code: a fresh instance for every call, within limits, with nothing to observe.
//!
//! This is the only module that names wasmtime.

mod call;
mod code_cache;
mod contract;
mod engine;
mod environment;
mod guest;
mod host_fault;
mod prescan;
mod settings;
mod wasi;
pub(crate) mod wit;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use wasmtime::Engine;
use wasmtime::component::Component;

use crate::base::diagnostic::{Code, Error, Result};
use crate::base::text::printable;
use crate::engine::config::Limits;
pub(crate) use call::{Call, Program, Usage};
use code_cache::CodeCache;
pub(crate) use contract::Interface;
pub(crate) use environment::Seed;
use host_fault::{host_fault, is_host_fault};

/// Told a plugin's name and size before it is compiled. What it returns is dropped afterwards.
pub(crate) type CompileWatcher = Arc<dyn Fn(&str, usize) -> Box<dyn std::any::Any> + Send + Sync>;

pub(crate) struct Sandbox {
    limits: Limits,
    cache_dir: Option<PathBuf>,
    watcher: Option<CompileWatcher>,
    /// Not made until a plugin matches.
    engine: OnceLock<Result<Engine>>,
}

impl Sandbox {
    pub fn new(
        limits: Limits,
        cache_dir: Option<PathBuf>,
        watcher: Option<CompileWatcher>,
    ) -> Self {
        let engine = OnceLock::new();
        Self { limits, cache_dir, watcher, engine }
    }

    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    pub fn load(&self, name: &str, sha256: &str, bytes: &[u8]) -> Result<Program> {
        let engine = self.engine.get_or_init(|| engine::start(&self.limits));
        let engine = engine.as_ref().map_err(Clone::clone)?;
        let cache_dir = self.cache_dir.as_deref();
        let cache = cache_dir.and_then(|dir| CodeCache::open(dir, engine, sha256, &self.limits));
        if let Some(component) = cache.as_ref().and_then(|cache| cache.load(engine)) {
            return Program::link(&component, self.limits);
        }
        prescan::check(bytes, &self.limits)?;
        let _progress = self.watcher.as_ref().map(|watcher| watcher(name, bytes.len()));
        let component = compile(engine, bytes)?;
        if let Some(cache) = cache {
            cache.store(&component);
        }
        Program::link(&component, self.limits)
    }
}

fn compile(engine: &Engine, bytes: &[u8]) -> Result<Component> {
    // Wasmtime does not promise that compiling never panics.
    let cause = match catch_unwind(AssertUnwindSafe(|| Component::from_binary(engine, bytes))) {
        Ok(Ok(component)) => return Ok(component),
        Ok(Err(error)) if is_host_fault(&error) => return Err(host_fault(&error)),
        Ok(Err(error)) => format!("{error:#}"),
        Err(_) => "the compiler gave up".into(),
    };
    let message = format!("its code cannot be compiled: {}", printable(&cause, 300));
    Err(Error::new(Code::INVALID_WASM, message))
}
