//! Runs a manifest's build command, and says what to install if it cannot work.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::base::diagnostic::{Code, Error, Result};
use crate::base::text::printable;
use crate::engine::plugin::Build;

const NODE: &str = "install Node.js: `brew install node`, or `conda install -c conda-forge nodejs`";
const RUST_TARGET: &str = "wasm32-unknown-unknown";

const INSTALL_HINTS: [(&str, &str); 5] = [
    (
        "cargo",
        "install Rust with `curl -sSf https://sh.rustup.rs | sh`, then run `rustup target add wasm32-unknown-unknown`",
    ),
    ("npm", NODE),
    ("npx", NODE),
    ("jco", "run `npm install --global @bytecodealliance/jco @bytecodealliance/componentize-js`"),
    ("componentize-py", "run `pip install componentize-py`"),
];

/// The file that the command wrote.
pub(super) fn run(build: &Build, dir: &Path) -> Result<PathBuf> {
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
        Ok(status) => Err(missing_tool(&build.command, dir)
            .unwrap_or_else(|| failed(format!("failed: {status}")))),
        Err(error) => Err(failed(format!("could not start: {error}"))),
    }
}

fn missing_tool(command: &str, dir: &Path) -> Option<Error> {
    let missing = |what: &str, hint: &str| {
        let message = format!("the build needs {what}, which is not installed");
        Error::new(Code::TOOLCHAIN_MISSING, message).with_hint(hint)
    };
    let steps = || command.split(['&', ';', '|', '\n']);
    let runs = |tool: &str| steps().any(|step| step.split_whitespace().next() == Some(tool));
    if let Some((tool, hint)) = INSTALL_HINTS.iter().find(|(tool, _)| runs(tool) && !on_path(tool))
    {
        return Some(missing(&format!("`{tool}`"), hint));
    }
    (runs("cargo") && command.contains(RUST_TARGET) && lacks_rust_target(dir)).then(|| {
        let what = format!("Rust's {RUST_TARGET} target");
        missing(&what, &format!("run `rustup target add {RUST_TARGET}`"))
    })
}

fn on_path(tool: &str) -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut files = std::env::split_paths(&path).map(|dir| dir.join(tool));
    files.any(|file| file.exists() || file.with_extension("exe").exists())
}

fn lacks_rust_target(dir: &Path) -> bool {
    let mut rustc = Command::new(std::env::var_os("RUSTC").unwrap_or_else(|| "rustc".into()));
    rustc.args(["--print", "target-libdir", "--target", RUST_TARGET]).current_dir(dir);
    rustc.output().is_ok_and(|answer| {
        answer.status.success()
            && !Path::new(String::from_utf8_lossy(&answer.stdout).trim()).exists()
    })
}
