//! The host's side of one instance: its memory account, its log and its charges.

use wasmtime::{ResourceLimiter, StoreContextMut, Trap};

use super::environment::Environment;
use super::settings::{MAX_INSTANCES, MAX_MEMORIES, MAX_TABLE_ELEMENTS, MAX_TABLES};
use crate::base::diagnostic::{Code, Error};
use crate::base::text::byte_size;
use crate::engine::config::Limits;

/// Host code burns no fuel of its own. At these prices a loop of host calls ends as soon as any other.
const FUEL_PER_HOST_CALL: u64 = 2_000;
const FUEL_PER_BYTE: u64 = 4;

/// Kept from the end of a full log, where a panic's message is.
const TAIL_BYTES: usize = 600;

pub(super) struct Guest {
    pub log: Log,
    pub environment: Environment,
    pub memory_bytes: usize,
    pub host_calls: u64,
    memory_limit: usize,
}

impl Guest {
    pub fn new(limits: &Limits, environment: Environment) -> Self {
        Self {
            log: Log { limit: limits.log_bytes, ..Log::default() },
            environment,
            memory_bytes: 0,
            host_calls: 0,
            memory_limit: limits.memory_bytes,
        }
    }

    /// An error, not a refusal: a guest that saw growth fail could act on the host's free memory.
    fn reserve(&mut self, bytes: usize) -> wasmtime::Result<bool> {
        let wanted = self.memory_bytes.saturating_add(bytes);
        if wanted > self.memory_limit {
            let (wanted, limit) = (byte_size(wanted), byte_size(self.memory_limit));
            let message = format!("asked for {wanted} of memory; the limit is {limit}");
            return Err(Error::new(Code::MEMORY_LIMIT, message).into());
        }
        self.memory_bytes = wanted;
        Ok(true)
    }
}

impl ResourceLimiter for Guest {
    fn memory_growing(
        &mut self,
        current: usize,
        desired: usize,
        maximum: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.reserve(desired.saturating_sub(current))?;
        within_own_maximum(desired, maximum)
    }

    fn memory_grow_failed(&mut self, error: wasmtime::Error) -> wasmtime::Result<()> {
        Err(error)
    }

    fn table_growing(
        &mut self,
        current: usize,
        desired: usize,
        maximum: Option<usize>,
    ) -> wasmtime::Result<bool> {
        if desired > MAX_TABLE_ELEMENTS {
            let message = format!(
                "asked for a table of {desired} elements; the limit is {MAX_TABLE_ELEMENTS}"
            );
            return Err(Error::new(Code::MEMORY_LIMIT, message).into());
        }
        self.reserve(desired.saturating_sub(current) * size_of::<u64>())?;
        within_own_maximum(desired, maximum)
    }

    fn table_grow_failed(&mut self, error: wasmtime::Error) -> wasmtime::Result<()> {
        Err(error)
    }

    fn instances(&self) -> usize {
        MAX_INSTANCES
    }

    fn tables(&self) -> usize {
        MAX_TABLES
    }

    fn memories(&self) -> usize {
        MAX_MEMORIES
    }
}

fn within_own_maximum(desired: usize, maximum: Option<usize>) -> wasmtime::Result<bool> {
    if maximum.is_some_and(|maximum| desired > maximum) {
        return Err(
            Error::new(Code::MEMORY_LIMIT, "grew a memory or table past its own maximum").into()
        );
    }
    Ok(true)
}

/// Takes the fuel for a host call that handles `bytes`.
pub(super) fn charge(store: &mut StoreContextMut<'_, Guest>, bytes: usize) -> wasmtime::Result<()> {
    store.data_mut().host_calls += 1;
    let price = FUEL_PER_HOST_CALL.saturating_add(FUEL_PER_BYTE.saturating_mul(bytes as u64));
    let left = store.get_fuel()?.checked_sub(price);
    store.set_fuel(left.unwrap_or(0))?;
    left.map(drop).ok_or_else(|| Trap::OutOfFuel.into())
}

/// What the guest wrote to its log, stdout and stderr. A full log drops text and never fails.
#[derive(Default)]
pub(super) struct Log {
    head: Vec<u8>,
    tail: Vec<u8>,
    written: usize,
    limit: usize,
}

impl Log {
    pub fn write(&mut self, bytes: &[u8]) {
        self.written += bytes.len();
        let tail_limit = TAIL_BYTES.min(self.limit / 2);
        let room = self.limit - tail_limit - self.head.len();
        let (kept, rest) = bytes.split_at(room.min(bytes.len()));
        self.head.extend_from_slice(kept);
        self.tail.extend_from_slice(&rest[rest.len().saturating_sub(tail_limit)..]);
        self.tail.drain(..self.tail.len().saturating_sub(tail_limit));
    }

    pub fn into_text(mut self) -> String {
        let dropped = self.written - self.head.len() - self.tail.len();
        if dropped > 0 {
            self.head.extend(format!("\n[{} of log dropped]\n", byte_size(dropped)).bytes());
        }
        self.head.append(&mut self.tail);
        String::from_utf8_lossy(&self.head).into_owned()
    }
}
