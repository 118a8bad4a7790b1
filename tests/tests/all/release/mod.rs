//! What every release must hold to: stored files open, and a hostile machine gives a prompt or a
//! clear error.

mod command_line;
mod formats;
mod formats_0_2;
mod formats_0_3;
mod lock_format_2;
mod machine;

use std::path::Path;

use prompt_host_tests::{Run, Scratch, repo};

/// A copy of a folder in `tests/fixtures`, since using one writes to it.
fn copy_of(folder: impl AsRef<Path>) -> Scratch {
    let (dir, folder) = (Scratch::new(), repo("tests/fixtures").join(folder));
    Run::of(dir.command("cp").arg("-R").arg(folder.join(".")).arg(".")).succeeds();
    dir
}
