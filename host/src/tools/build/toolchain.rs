//! Runs a manifest's build command, and says what to install if it cannot work.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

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

const NODE: &str = "install Node.js: `brew install node`, or `conda install -c conda-forge nodejs`";
const CLANG: &str = "run `apt install clang lld wasi-libc libclang-rt-dev-wasm32`, \
    or put the `bin` folder of wasi-sdk first on PATH";

const INSTALL_HINTS: [(&str, &str); 8] = [
    (
        "cargo",
        "install Rust with `curl -sSf https://sh.rustup.rs | sh`, then run `rustup target add wasm32-unknown-unknown`",
    ),
    ("node", NODE),
    ("npm", NODE),
    ("npx", NODE),
    ("jco", "run `npm install --global @bytecodealliance/jco @bytecodealliance/componentize-js`"),
    ("componentize-py", "run `pip install componentize-py`"),
    ("go", "install Go 1.24 or later: `brew install go`, or `conda install -c conda-forge go`"),
    ("clang", CLANG),
];

/// With one of these in a flag, a step brings its own compiler or standard library.
const OWN_LIBRARY: [&str; 6] = ["build-std", "--config", "sysroot", "resource-dir", "nostd", "-L"];

/// Judges the first step alone: a later one may use what an earlier one installs or puts on `PATH`.
pub(super) fn missing_at_start(command: &str, dir: &Path) -> Option<Error> {
    if command.contains("||") {
        return None;
    }
    let mut dir = dir.to_owned();
    for step in steps(command) {
        match step[..] {
            [] | ["set" | "echo", ..] => {}
            ["cd", folder] => dir.push(folder),
            _ => return missing_for(&step, &dir),
        }
    }
    None
}

/// Judges every step, to explain a command that has failed.
pub(super) fn missing_in_any_step(command: &str, dir: &Path) -> Option<Error> {
    steps(command).find_map(|step| missing_for(&step, dir))
}

/// Each step's words, less the variables that choose Go's target.
fn steps(command: &str) -> impl Iterator<Item = Vec<&str>> {
    let sets_target = |word: &&str| word.starts_with("GOOS=") || word.starts_with("GOARCH=");
    let steps = command.split(['&', ';', '|', '\n']);
    steps.map(move |step| step.split_whitespace().skip_while(sets_target).collect())
}

fn missing_for(step: &[&str], dir: &Path) -> Option<Error> {
    let missing = |what: String, hint: &str| {
        let message = format!("the build needs {what}, which is not installed");
        Error::new(Code::TOOLCHAIN_MISSING, message).with_hint(hint)
    };
    let &(tool, hint) = INSTALL_HINTS.iter().find(|(tool, _)| step.first() == Some(tool))?;
    if !on_path(tool, dir) {
        return Some(missing(format!("`{tool}`"), hint));
    }
    let target = printable(wasm_target(step)?, 80);
    match tool {
        "cargo" if lacks_rust_target(&target, dir) => {
            let hint = format!("run `rustup target add {target}`");
            Some(missing(format!("Rust's {target} target"), &hint))
        }
        "clang" if target.contains("wasi") && lacks_clang_target(&target) => {
            Some(missing(format!("clang's {target} target, with its linker and C library"), hint))
        }
        _ => None,
    }
}

/// The target for which a step needs the toolchain's stock library.
fn wasm_target<'a>(step: &[&'a str]) -> Option<&'a str> {
    let brings_library =
        |word: &&str| word.starts_with('+') || OWN_LIBRARY.iter().any(|flag| word.contains(flag));
    if step.iter().any(brings_library) {
        return None;
    }
    let mut words = step.iter().flat_map(|word| word.split('='));
    words.find(|word| *word == "--target")?;
    words.next().filter(|target| target.starts_with("wasm32-"))
}

fn on_path(tool: &str, dir: &Path) -> bool {
    // With no `PATH` the shell has one of its own.
    std::env::var_os("PATH").is_none_or(|path| {
        let mut files = std::env::split_paths(&path).map(|folder| dir.join(folder).join(tool));
        files.any(|file| file.exists() || file.with_extension("exe").exists())
    })
}

fn lacks_rust_target(target: &str, dir: &Path) -> bool {
    let config = std::fs::read_to_string(dir.join(".cargo/config.toml")).unwrap_or_default();
    if config.contains("build-std") || config.contains("rustc") {
        return false;
    }
    let named = ["RUSTC", "CARGO_BUILD_RUSTC"].into_iter().find_map(std::env::var_os);
    let mut rustc = Command::new(named.unwrap_or_else(|| "rustc".into()));
    rustc.args(["--print", "target-libdir", "--target", target]).current_dir(dir);
    rustc.output().is_ok_and(|answer| {
        answer.status.success()
            && !Path::new(String::from_utf8_lossy(&answer.stdout).trim()).exists()
    })
}

/// Links an empty library, which takes the code generator, the linker and the C library.
fn lacks_clang_target(target: &str) -> bool {
    tempfile::tempdir().is_ok_and(|scratch| {
        let mut clang = Command::new("clang");
        clang.arg(format!("--target={target}")).args(["-mexec-model=reactor", "-xc", "-", "-o"]);
        clang.arg(scratch.path().join("empty.wasm")).stdin(Stdio::null());
        clang.output().is_ok_and(|answer| !answer.status.success())
    })
}
