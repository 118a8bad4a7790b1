//! What every release must hold to: old files open, and a hostile machine gives a prompt or a clear error.

mod command_line;
mod formats;
mod machine;
