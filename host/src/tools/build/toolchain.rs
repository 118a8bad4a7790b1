//! Runs a manifest's build command, and says what to install if it cannot work.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::prerequisites::{missing_at_start, missing_in_any_step};
use crate::base::diagnostic::{Code, Error, Result};
use crate::base::text::printable;
use crate::engine::plugin::Build;

/// The file that the command wrote.
pub(super) fn run(build: &Build, dir: &Path) -> Result<PathBuf> {
    if let Some(missing) = missing_at_start(&build.command, dir) {
        return Err(missing);
    }
    let (shell, flag) = if cfg!(windows) { ("cmd", "/C") } else { ("sh", "-c") };
    let mut command = Command::new(shell);
    // Standard output is for results, so the toolchain's goes to standard error.
    command.args([flag, &build.command]).current_dir(dir).stdout(std::io::stderr());
    let output = dir.join(&build.output);
    let failed = |problem: String| {
        Error::new(Code::BUILD_FAILED, format!("`{}` {problem}", printable(&build.command, 300)))
    };
    match command.status() {
        Ok(status) if status.success() && output.is_file() => Ok(output),
        Ok(status) if status.success() => {
            Err(failed(format!("did not write {}", output.display()))
                .with_hint("set `output` under `[build]` to the file that it writes"))
        }
        Ok(status) => Err(missing_in_any_step(&build.command, dir)
            .unwrap_or_else(|| failed(format!("failed: {status}")))),
        Err(error) => Err(failed(format!("could not start: {error}"))),
    }
}
