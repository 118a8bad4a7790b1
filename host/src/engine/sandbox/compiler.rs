//! Compiles a plugin: in this process, or through a hook that can put a hard bound on the work.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use wasmtime::Engine;
use wasmtime::component::Component;

use super::failure::Failure;
use super::settings::{deterministic, on_demand};
use crate::base::diagnostic::{Code, Error};
use crate::base::text::printable;
use crate::engine::config::CompileBudget;

/// Told a plugin's name and size before it is compiled. What it returns is dropped afterwards.
pub(crate) type CompileWatcher = Arc<dyn Fn(&str, usize) -> Box<dyn std::any::Any> + Send + Sync>;

/// Gives what [`precompile`] gives for the job, and nothing else: the result is run as it is.
pub(crate) type Compiler = fn(&CompileJob<'_>) -> Result<Vec<u8>, Failure>;

/// What the program around the engine adds to compiling.
#[derive(Clone, Default)]
pub(crate) struct CompileHooks {
    pub watcher: Option<CompileWatcher>,
    /// `None` compiles in this process, with only the scan before it as a bound.
    pub compiler: Option<Compiler>,
}

pub(crate) struct CompileJob<'a> {
    pub bytes: &'a [u8],
    /// The limit on a call's memory, if the engine has no pool and so its code checks bounds.
    pub unpooled_memory: Option<usize>,
    pub budget: CompileBudget,
    /// Set once nobody wants the result.
    pub is_abandoned: &'a AtomicBool,
}

pub(super) fn compile(
    engine: &Engine,
    job: &CompileJob<'_>,
    compiler: Option<Compiler>,
) -> Result<Component, Failure> {
    let Some(compiler) = compiler else {
        return in_parallel(|| Component::from_binary(engine, job.bytes));
    };
    let code = compiler(job)?;
    #[expect(unsafe_code, reason = "wasmtime cannot check that compiled code is its own")]
    // SAFETY: a `Compiler` gives the output of `precompile`, from this same program.
    guarded(|| unsafe { Component::deserialize(engine, code) })
}

/// The work of a [`CompileJob`], wherever its compiler runs it.
pub(crate) fn precompile(bytes: &[u8], unpooled_memory: Option<usize>) -> Result<Vec<u8>, Failure> {
    let engine = Engine::new(&unpooled_memory.map_or_else(deterministic, on_demand));
    let engine = engine.map_err(|error| Failure::of_machine(&error))?;
    in_parallel(|| engine.precompile_component(bytes))
}

/// On threads of its own, since rayon's global pool never starts again once it has failed to.
fn in_parallel<T: Send>(
    compile: impl FnOnce() -> wasmtime::Result<T> + Send,
) -> Result<T, Failure> {
    let pool = rayon::ThreadPoolBuilder::new().build();
    pool.map_err(|error| Failure::of_machine(&error))?.install(|| guarded(compile))
}

/// Wasmtime does not promise that compiling never panics.
fn guarded<T>(compile: impl FnOnce() -> wasmtime::Result<T>) -> Result<T, Failure> {
    let cause = match catch_unwind(AssertUnwindSafe(compile)) {
        Ok(Ok(compiled)) => return Ok(compiled),
        Ok(Err(error)) => match Failure::if_of_machine(&error) {
            Some(failure) => return Err(failure),
            None => format!("{error:#}"),
        },
        Err(_) => "the compiler gave up".into(),
    };
    let message = format!("its code cannot be compiled: {}", printable(&cause, 300));
    Err(Failure::Plugin(Error::new(Code::INVALID_WASM, message)))
}
