//! Runs plugin code: a fresh instance for every call, within limits, with nothing to observe.
//!
//! This is the only module that names wasmtime.

mod call;
mod code_cache;
mod compiler;
mod contract;
mod engine;
mod environment;
mod failure;
mod guest;
mod job;
mod prescan;
mod settings;
#[cfg(unix)]
pub(crate) mod subprocess;
mod wasi;
pub(crate) mod wit;

use std::path::PathBuf;
use std::sync::atomic::AtomicBool;

use crate::engine::config::Limits;
pub(crate) use call::{Call, Program, Usage};
use code_cache::CodeCache;
#[cfg_attr(not(unix), expect(unused_imports, reason = "only a child process compiles for us"))]
pub(crate) use compiler::precompile;
pub(crate) use compiler::{CompileHooks, CompileWatcher};
pub(crate) use contract::Interface;
use engine::Started;
#[cfg(test)]
pub(crate) use engine::fail_next_start;
pub(crate) use engine::thread_time;
pub(crate) use environment::Seed;
pub(crate) use failure::{Failure, OnceVerdict, Verdict, verdict};

pub(crate) struct Sandbox {
    limits: Limits,
    cache_dir: Option<PathBuf>,
    hooks: CompileHooks,
    /// Not made until a plugin matches.
    engine: OnceVerdict<Started>,
}

impl Sandbox {
    pub fn new(limits: Limits, cache_dir: Option<PathBuf>, hooks: CompileHooks) -> Self {
        Self { limits, cache_dir, hooks, engine: OnceVerdict::new() }
    }

    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    pub fn load(
        &self,
        name: &str,
        sha256: &str,
        bytes: &[u8],
        is_abandoned: &AtomicBool,
    ) -> Result<Program, Failure> {
        let is_signal_free = self.hooks.is_signal_free;
        let Started { engine, is_pooled } =
            self.engine.get_or_try(|| engine::start(&self.limits, is_signal_free))?;
        let cache_dir = self.cache_dir.as_deref();
        let cache = cache_dir.and_then(|dir| CodeCache::open(dir, engine, sha256, &self.limits));
        if let Some(component) = cache.as_ref().and_then(|cache| cache.load(engine)) {
            return Program::link(&component, self.limits);
        }
        prescan::check(bytes, &self.limits).map_err(Failure::Plugin)?;
        let _progress = self.hooks.watcher.as_ref().map(|watcher| watcher(name, bytes.len()));
        let unpooled_memory = (!is_pooled).then_some(self.limits.memory_bytes);
        let budget = self.limits.compile_budget(bytes.len());
        let job = job::CompileJob { bytes, unpooled_memory, is_signal_free, budget, is_abandoned };
        let component = compiler::compile(engine, &job, self.hooks.compiler.as_deref())?;
        if let Some(cache) = cache {
            cache.store(&component);
        }
        Program::link(&component, self.limits)
    }
}
