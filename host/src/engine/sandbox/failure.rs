//! Whose fault a failure is, and what follows from that.

use std::fmt::Display;
use std::sync::OnceLock;

use wasmtime::{OutOfMemory, PoolConcurrencyLimitError};

use crate::base::diagnostic::{Code, Error, Result};
use crate::base::sync::Mutex;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Failure {
    /// The same input would fail again, so it may be remembered, and a prompt goes on without the
    /// plugin.
    Plugin(Error),
    /// It may pass. It is never remembered, and gives no prompt, or load could change the text.
    Machine(Error),
}

impl Failure {
    pub(super) fn of_machine(cause: &impl Display) -> Self {
        Self::Machine(Error::new(Code::HOST_FAULT, format!("the sandbox could not run: {cause:#}")))
    }

    /// `None` unless the machine is to blame for `error`.
    pub(super) fn if_of_machine(error: &wasmtime::Error) -> Option<Self> {
        let is_shortage = error.is::<PoolConcurrencyLimitError>()
            || error.is::<OutOfMemory>()
            || error.is::<std::io::Error>()
            || error.is::<rustix::io::Errno>()
            // Other crates' errors have the system's as their source.
            || error.chain().any(|it| it.is::<std::io::Error>() || it.is::<rustix::io::Errno>());
        is_shortage.then(|| Self::of_machine(error))
    }

    /// As [`Error::at`].
    pub fn at(self, place: impl Display) -> Self {
        match self {
            Self::Plugin(error) => Self::Plugin(error.at(place)),
            Self::Machine(error) => Self::Machine(error.at(place)),
        }
    }

    /// Whether the next call would fail too, and take as long to get there.
    pub fn is_exhaustion(&self) -> bool {
        let limits = [
            Code::FUEL_LIMIT,
            Code::MEMORY_LIMIT,
            Code::STACK_LIMIT,
            Code::TIME_LIMIT,
            Code::TEXT_LIMIT,
        ];
        match self {
            Self::Plugin(error) => limits.contains(&error.code()),
            Self::Machine(_) => true,
        }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        let (Failure::Plugin(error) | Failure::Machine(error)) = failure;
        error
    }
}

/// What a plugin is known to give for an input: its answer, or its own failure.
pub(crate) type Verdict<T> = Result<T>;

/// A failure of the machine is no verdict on the plugin, so it is the error.
pub(crate) fn verdict<T>(result: Result<T, Failure>) -> Result<Verdict<T>> {
    match result {
        Ok(value) => Ok(Ok(value)),
        Err(Failure::Plugin(error)) => Ok(Err(error)),
        Err(Failure::Machine(error)) => Err(error),
    }
}

/// A value that is made on first use, by one thread. After a failure of the machine, the next use
/// tries again.
pub(crate) struct OnceVerdict<T> {
    verdict: OnceLock<Verdict<T>>,
    making: Mutex<()>,
}

impl<T> OnceVerdict<T> {
    pub fn new() -> Self {
        Self { verdict: OnceLock::new(), making: Mutex::new(()) }
    }

    /// The value, if it has been made. It never waits.
    pub fn get(&self) -> Option<&T> {
        self.verdict.get()?.as_ref().ok()
    }

    pub fn get_or_try(&self, make: impl FnOnce() -> Result<T, Failure>) -> Result<&T, Failure> {
        let known = match self.verdict.get() {
            Some(known) => known,
            None => {
                let _turn = self.making.lock();
                match self.verdict.get() {
                    Some(known) => known,
                    None => {
                        let made = verdict(make()).map_err(Failure::Machine)?;
                        self.verdict.get_or_init(|| made)
                    }
                }
            }
        };
        known.as_ref().map_err(|error| Failure::Plugin(error.clone()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_plugins_own_failure_is_remembered() {
        let (once, machine) = (OnceVerdict::new(), Failure::of_machine(&"no memory"));
        assert_eq!(once.get_or_try(|| Err(machine.clone())), Err(machine));
        assert_eq!(once.get_or_try(|| Ok(1)), Ok(&1));
        assert_eq!(once.get_or_try(|| Ok(2)), Ok(&1));

        let once = OnceVerdict::new();
        let own = Failure::Plugin(Error::new(Code::INVALID_WASM, "malformed"));
        assert_eq!(once.get_or_try(|| Err(own.clone())), Err(own.clone()));
        assert_eq!(once.get_or_try(|| Ok(1)), Err(own));
    }
}
