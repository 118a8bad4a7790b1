//! `host build`: from a guest's WebAssembly and its `plugin.toml` to a plugin file.

use std::path::{Path, PathBuf};
use std::process::Command;

use wasm_encoder::{ComponentSection, CustomSection};
use wasmparser::Parser;

use super::manifest::Build;
use super::outline::MANIFEST_SECTION;
use super::{Manifest, Outline, Plugin};
use crate::config::{CONFIG_BYTES, Limits};
use crate::diagnostic::{Code, Error, Result};
use crate::files::{read_bytes, read_text, write_atomically};

/// What `host build` did.
pub enum Built {
    /// It wrote this file, of this many bytes.
    Plugin(PathBuf, usize),
}

/// Builds the plugin in `dir`, from its build command's output or else from the file `from`.
pub fn build_plugin(
    dir: &Path,
    from: Option<&Path>,
    output: Option<&Path>,
    limits: &Limits,
) -> Result<Built> {
    let manifest_path = dir.join("plugin.toml");
    let text = read_text(&manifest_path, CONFIG_BYTES)?;
    let manifest = Manifest::parse(&text).map_err(|error| error.at(manifest_path.display()))?;
    let source = match (from, &manifest.build) {
        (Some(file), _) => file.to_owned(),
        (None, Some(build)) => run(build, dir)?,
        (None, None) => {
            let error = Error::new(Code::INVALID_MANIFEST, "there is no `[build]` table");
            let hint = "give `command` and `output` under `[build]`, or pass `--from FILE`";
            return Err(error.with_hint(hint).at(manifest_path.display()));
        }
    };
    let wasm = read_bytes(&source, limits.plugin_bytes)?;
    let plugin = pack(&wasm, &text).map_err(|error| error.at(source.display()))?;
    let path = output.map_or_else(|| dir.join(format!("{}.wasm", manifest.name)), Path::to_owned);
    write_atomically(&path, plugin.bytes())?;
    Ok(Built::Plugin(path, plugin.bytes().len()))
}

fn run(build: &Build, dir: &Path) -> Result<PathBuf> {
    let (shell, flag) = if cfg!(windows) { ("cmd", "/C") } else { ("sh", "-c") };
    let mut command = Command::new(shell);
    // Standard output is for results, so the toolchain's goes to standard error.
    command.args([flag, &build.command]).current_dir(dir).stdout(std::io::stderr());
    let outcome = match command.status() {
        Ok(status) if status.success() => return Ok(dir.join(&build.output)),
        Ok(status) => status.to_string(),
        Err(error) => error.to_string(),
    };
    Err(Error::new(Code::BUILD_FAILED, format!("`{}` failed: {outcome}", build.command)))
}

fn pack(wasm: &[u8], manifest: &str) -> Result<Plugin> {
    let encoded;
    let component = if Parser::is_core_wasm(wasm) {
        encoded = to_component(wasm)?;
        &encoded
    } else {
        wasm
    };
    let outline = Outline::of(component)?;
    let sections = outline.other_sections.into_iter().map(|range| &component[range]);
    let mut bytes = sections.collect::<Vec<_>>().concat();

    // Written out again, so that comments and line ends do not change the plugin's digest.
    let mut table: toml::Table = crate::parse::from_toml(manifest, &[], Code::INVALID_MANIFEST)?;
    table.retain(|key, _| key != "build");
    let data = table.to_string().into_bytes().into();
    CustomSection { name: MANIFEST_SECTION.into(), data }.append_to_component(&mut bytes);
    Plugin::from_component(bytes.into())
}

fn to_component(module: &[u8]) -> Result<Vec<u8>> {
    let encoder = wit_component::ComponentEncoder::default().validate(true).module(module);
    encoder.and_then(|mut encoder| encoder.encode()).map_err(|error| {
        Error::new(
            Code::CONTRACT_MISMATCH,
            format!("this module cannot become a component: {error:#}"),
        )
        .with_hint("build it for wasm32-unknown-unknown, with bindings generated from plugin.wit")
    })
}
