//! Failures of the machine, which are no plugin's fault.

use std::fmt::Display;

use wasmtime::{OutOfMemory, PoolConcurrencyLimitError};

use crate::base::diagnostic::{Code, Error};

/// Whether the machine, and not the plugin, is to blame.
pub(super) fn is_host_fault(error: &wasmtime::Error) -> bool {
    error.is::<PoolConcurrencyLimitError>()
        || error.is::<OutOfMemory>()
        || error.is::<std::io::Error>()
        || error.is::<rustix::io::Errno>()
}

pub(super) fn host_fault(error: &impl Display) -> Error {
    Error::new(Code::HOST_FAULT, format!("the sandbox could not run: {error:#}"))
}
