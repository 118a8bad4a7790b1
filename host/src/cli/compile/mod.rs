//! Compiles each plugin in a child process, which the system holds to its processor time and memory.
//!
//! The child is this program's hidden subcommand. It reads the file from standard input, and ends
//! as soon as that closes. It writes the code, or why there is none, to standard output.

mod child;
mod parent;

pub(super) use child::Args;
pub(super) use parent::in_child_process;

pub(super) const SUBCOMMAND: &str = "compile-plugin";

/// The child's exit codes for a failure that it can name.
const PLUGIN_FAILED: u8 = 3;
const MACHINE_FAILED: u8 = 4;
