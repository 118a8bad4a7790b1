//! `[limits]`: what a plugin, a file or a request may cost.

use schemars::JsonSchema;
use serde::Deserialize;

/// What a plugin, a file or a request may cost. `validate` enforces the same as production.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct Limits {
    /// Size of a plugin file.
    pub plugin_bytes: usize,
    /// Functions in a plugin, counted before it is compiled.
    pub functions: usize,
    /// Size of one function, measured before it is compiled.
    pub function_bytes: usize,
    /// Memory of one call, summed over its memories and tables.
    pub memory_bytes: usize,
    /// Fuel for one call, instantiation included.
    pub fuel: u64,
    /// Wall-clock backstop for one call, for work that fuel undercounts.
    pub call_millis: u64,
    /// Text that one call returns.
    pub text_bytes: usize,
    /// Log that is kept from one call.
    pub log_bytes: usize,
    /// Size of a workspace or skill file.
    pub file_bytes: usize,
    /// Size of a request body.
    pub request_bytes: usize,
    /// Memory for memoised stable halves and plugin results.
    pub memo_bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            plugin_bytes: 64 << 20,
            functions: 50_000,
            function_bytes: 1 << 20,
            memory_bytes: 128 << 20,
            fuel: 200_000_000,
            call_millis: 5_000,
            text_bytes: 64 << 10,
            log_bytes: 16 << 10,
            file_bytes: 2 << 20,
            request_bytes: 32 << 20,
            memo_bytes: 16 << 20,
        }
    }
}
