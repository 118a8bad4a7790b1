//! What every release must hold to: released interfaces stay, old files open, and a hostile machine
//! gives a prompt or a clear error.

mod api_0_1;
mod command_line;
mod formats;
mod interfaces;
mod lock_format_2;
mod machine;
