//! One call: a new store, a new instance, and a named cause if it fails.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use wasmtime::component::{
    Component, ComponentExportIndex, ComponentNamedList, InstancePre, Lift, Lower,
};
use wasmtime::{PoolConcurrencyLimitError, Store, Trap};

use super::contract::{self, Exports};
use super::engine::arm_backstop;
use super::environment::{Environment, Seed};
use super::failure::Failure;
use super::guest::Guest;
use super::wasi;
use super::wit;
use crate::base::diagnostic::{Code, Error, Result};
use crate::base::text::{byte_size, printable};
use crate::engine::config::Limits;

/// Every call ends, so a full pool frees a slot soon. This is how long to wait for one.
const SLOT_WAIT: (u32, Duration) = (10_000, Duration::from_millis(1));

/// Wasmtime's error for this is private, so it is known by its text. A test holds it to that.
const TRANSFER_EXHAUSTED: &str = "fuel allocated for hostcalls has been exhausted";

/// What a call cost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Usage {
    pub fuel: u64,
    pub memory_bytes: usize,
    pub text_bytes: usize,
}

/// A call that fails still has a cost and a log.
pub(crate) struct Call<T> {
    pub result: Result<T, Failure>,
    pub usage: Usage,
    pub log: String,
}

impl<T> Call<T> {
    pub fn without_code(result: Result<T, Failure>) -> Self {
        Self { result, usage: Usage::default(), log: String::new() }
    }

    fn map<U>(self, change: impl FnOnce(T) -> U) -> Call<U> {
        Call { result: self.result.map(change), usage: self.usage, log: self.log }
    }
}

/// Compiled and linked code, ready to be instantiated.
pub(crate) struct Program {
    linked: InstancePre<Guest>,
    exports: Exports,
    limits: Limits,
}

impl Program {
    pub(super) fn link(component: &Component, limits: Limits) -> Result<Self, Failure> {
        let exports = contract::check_exports(component).map_err(Failure::Plugin)?;
        let linked =
            wasi::linker_for(component).and_then(|linker| linker.instantiate_pre(component));
        let linked = linked.map_err(|error| {
            let message = format!(
                "its imports do not match plugin.wit: {}",
                printable(&format!("{error:#}"), 400)
            );
            let mismatch = Failure::Plugin(Error::new(Code::CONTRACT_MISMATCH, message));
            Failure::if_of_machine(&error).unwrap_or(mismatch)
        })?;
        Ok(Self { linked, exports, limits })
    }

    /// Calls the turn interface if `turn` is given, else the stable one.
    pub fn call(
        &self,
        context: &wit::Context,
        turn: Option<&wit::Turn>,
        seed: Seed,
    ) -> Call<wit::Contribution> {
        match turn {
            None => self.invoke(Some(self.exports.stable), (context,), seed),
            Some(turn) => self
                .invoke::<_, wit::TurnContribution>(self.exports.turn, (context, turn), seed)
                .map(Into::into),
        }
    }

    pub fn call_tool(
        &self,
        context: &wit::Context,
        tool: &wit::Tool,
        seed: Seed,
    ) -> Call<wit::ToolContribution> {
        self.invoke(self.exports.tool, (context, tool), seed)
    }

    fn invoke<P: ComponentNamedList + Lower + Copy, T: Lift + 'static>(
        &self,
        export: Option<ComponentExportIndex>,
        params: P,
        seed: Seed,
    ) -> Call<T> {
        // Wasmtime panics if it cannot map a thread's signal stack, or unmap an instance.
        let call = catch_unwind(AssertUnwindSafe(|| {
            self.call_in_a_slot(seed, |store| {
                let Some(export) = export else {
                    return Ok(Err("the call is not exported".into()));
                };
                // Before instantiating, because start functions are guest code too.
                store.set_fuel(self.limits.fuel)?;
                let instance = self.linked.instantiate(&mut *store)?;
                let (result,) =
                    instance.get_typed_func(&mut *store, export)?.call(store, params)?;
                Ok(result)
            })
        }));
        call.unwrap_or_else(|panic| {
            let cause = panic.downcast_ref::<String>().map_or("it panicked", String::as_str);
            Call::without_code(Err(Failure::of_machine(&printable(cause, 200))))
        })
    }

    fn call_in_a_slot<T>(
        &self,
        seed: Seed,
        run: impl Fn(&mut Store<Guest>) -> wasmtime::Result<Result<T, String>>,
    ) -> Call<T> {
        let (mut tries, pause) = SLOT_WAIT;
        let (store, outcome) = loop {
            let mut store = self.new_store(seed);
            match run(&mut store) {
                Err(error) if error.is::<PoolConcurrencyLimitError>() && tries > 0 => tries -= 1,
                outcome => break (store, outcome),
            }
            drop(store);
            std::thread::sleep(pause);
        };
        let fuel = self.limits.fuel - store.get_fuel().unwrap_or(0);
        let guest = store.into_data();
        let usage = Usage { fuel, memory_bytes: guest.memory_bytes, text_bytes: 0 };
        let log = guest.log.into_text();
        let result = match outcome {
            Ok(Ok(contribution)) => Ok(contribution),
            Ok(Err(message)) => {
                let message = format!("returned an error: {}", printable(&message, 400));
                Err(Failure::Plugin(Error::new(Code::PLUGIN_ERROR, message)))
            }
            Err(error) => Err(Failure::if_of_machine(&error).unwrap_or_else(|| {
                Failure::Plugin(self.explain_failure(&error, guest.host_calls, &log))
            })),
        };
        Call { result, usage, log }
    }

    fn new_store(&self, seed: Seed) -> Store<Guest> {
        let guest = Guest::new(&self.limits, Environment::new(seed));
        let mut store = Store::new(self.linked.engine(), guest);
        store.limiter(|guest| guest);
        arm_backstop(&mut store, Duration::from_millis(self.limits.call_millis));
        store.set_hostcall_fuel(self.transfer_bytes());
        store.set_max_component_handles(4096);
        store
    }

    /// What may be copied out of the guest in one piece. Strings can share one buffer, so the
    /// guest's memory is no bound. The exact size of a result is checked afterwards.
    fn transfer_bytes(&self) -> usize {
        self.limits.text_bytes.saturating_mul(4).max(1 << 20)
    }

    fn explain_failure(&self, error: &wasmtime::Error, host_calls: u64, log: &str) -> Error {
        if let Some(named) = error.downcast_ref::<Error>() {
            return named.clone();
        }
        let cause = error.root_cause().to_string();
        let (code, message) = match error.downcast_ref::<Trap>() {
            Some(Trap::OutOfFuel) => {
                let calls = match host_calls {
                    ..1000 => String::new(),
                    many => format!(", in {many} calls to log, sleep or use WASI"),
                };
                (Code::FUEL_LIMIT, format!("used up its {} fuel{calls}", self.limits.fuel))
            }
            Some(Trap::StackOverflow) => (Code::STACK_LIMIT, "overflowed its stack".into()),
            Some(Trap::Interrupt) => (
                Code::TIME_LIMIT,
                format!("ran for more than {} ms of processor time", self.limits.call_millis),
            ),
            _ if cause.contains(TRANSFER_EXHAUSTED) => {
                let (size, limit) =
                    (byte_size(self.transfer_bytes()), byte_size(self.limits.text_bytes));
                (
                    Code::TEXT_LIMIT,
                    format!("passed more than {size} at once; the limit on text is {limit}"),
                )
            }
            _ if cause.starts_with("resource limit exceeded") => (Code::MEMORY_LIMIT, cause),
            _ => (
                Code::PLUGIN_TRAPPED,
                format!("crashed: {}{}", printable(&cause, 200), log_excerpt(log)),
            ),
        };
        Error::new(code, message)
    }
}

/// The end of the log, where a panic or an uncaught exception leaves its message.
fn log_excerpt(log: &str) -> String {
    // JavaScript, Python and Go follow the message with a stack or their runtime's own abort.
    let is_exception = |line: &&str| {
        ["Error: ", "Exception: "].iter().any(|name| line.contains(name))
            || ["panic: ", "fatal error: "].iter().any(|start| line.starts_with(start))
    };
    // A JavaScript value of the wrong shape is reported with no exception's name, above its stack.
    let from_end = || log.lines().rev().filter(|line| !line.trim().is_empty());
    let above_stack = from_end().skip_while(|line| line.trim() != "Stack:").nth(1);
    if let Some(line) = above_stack.or_else(|| from_end().find(is_exception)) {
        return format!("; its log says: {}", printable(line.trim(), 300));
    }
    let mut lines: Vec<&str> =
        log.lines().map(str::trim).filter(|line| !line.is_empty()).rev().take(3).collect();
    lines.reverse();
    let lines: Vec<String> = lines.into_iter().map(|line| printable(line, 300)).collect();
    match lines.join(" | ") {
        words if words.is_empty() => words,
        words => format!("; its log ends: {words}"),
    }
}
