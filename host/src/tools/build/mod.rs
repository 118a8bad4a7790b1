//! `host build`: from a guest's WebAssembly and its `plugin.toml` to a plugin file.

mod component;
mod toolchain;

use std::path::{Path, PathBuf};

use wasm_encoder::{ComponentSection, CustomSection};
use wasmparser::Parser;

use crate::base::diagnostic::{Code, Error, Result};
use crate::base::files::{read_bytes, read_text, write_atomically};
use crate::engine::config::{CONFIG_BYTES, Limits};
use crate::engine::plugin::{MANIFEST_SECTION, Manifest, Outline, Plugin, has_extension};

/// What `host build` did.
pub(crate) enum Built {
    /// It wrote this file, of this many bytes.
    Plugin(PathBuf, usize),
    /// Nothing: this Markdown file is the plugin.
    Markdown(PathBuf),
}

/// Builds the plugin in `dir`, from its build command's output or else from the file `from`.
pub(crate) fn build_plugin(
    dir: &Path,
    from: Option<&Path>,
    output: Option<&Path>,
    limits: &Limits,
) -> Result<Built> {
    let manifest_path = dir.join("plugin.toml");
    if !manifest_path.exists() {
        return match markdown_plugin(dir, limits)? {
            Some(file) if from.is_none() => keep_markdown(file, output, limits),
            _ => Err(Error::new(Code::FILE_MISSING, "does not exist")
                .with_hint("specify the plugin's directory, or start one with `host new NAME`")
                .at(manifest_path.display())),
        };
    }
    if let Some(path) = output.filter(|path| !has_extension(path, "wasm")) {
        let error = Error::new(Code::INVALID_OPTION, "a built plugin's name must end in `.wasm`");
        return Err(error
            .with_hint("leave out `-o`, or give it a `.wasm` file")
            .at(path.display()));
    }
    let text = read_text(&manifest_path, CONFIG_BYTES)?;
    let manifest = Manifest::parse(&text).map_err(|error| error.at(manifest_path.display()))?;
    let source = match (from, &manifest.build) {
        (Some(file), _) => file.to_owned(),
        (None, Some(build)) => toolchain::run(build, dir)?,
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

/// `-o` still gets the plugin, so that one script can ship any kind.
fn keep_markdown(file: PathBuf, output: Option<&Path>, limits: &Limits) -> Result<Built> {
    match output {
        None => Ok(Built::Markdown(file)),
        Some(copy) if has_extension(copy, "md") => {
            write_atomically(copy, &read_bytes(&file, limits.plugin_bytes)?)?;
            Ok(Built::Markdown(copy.to_owned()))
        }
        Some(_) => {
            let message = format!("{} is a Markdown plugin, and needs no build", file.display());
            Err(Error::new(Code::INVALID_OPTION, message)
                .with_hint("leave out `-o`, or give it a `.md` file"))
        }
    }
}

/// The Markdown plugin that `path` is or holds, if there is one.
fn markdown_plugin(path: &Path, limits: &Limits) -> Result<Option<PathBuf>> {
    let entries = std::fs::read_dir(path).into_iter().flatten().flatten();
    let mut files: Vec<_> = entries.map(|entry| entry.path()).chain([path.to_owned()]).collect();
    files.sort();
    for file in files.into_iter().filter(|file| has_extension(file, "md") && file.is_file()) {
        if Plugin::from_file(&file, read_bytes(&file, limits.plugin_bytes)?)?.is_some() {
            return Ok(Some(file));
        }
    }
    Ok(None)
}

fn pack(wasm: &[u8], manifest: &str) -> Result<Plugin> {
    let encoded;
    let component = if Parser::is_core_wasm(wasm) {
        encoded = component::from_module(wasm)?;
        &encoded
    } else {
        wasm
    };
    let outline = Outline::of(component)?;
    let sections = outline.other_sections.into_iter().map(|range| &component[range]);
    let mut bytes = sections.collect::<Vec<_>>().concat();

    // Written out again, so that comments and line ends do not change the plugin's digest.
    let mut table: toml::Table =
        crate::base::parse::from_toml(manifest, &[], Code::INVALID_MANIFEST)?;
    table.retain(|key, _| key != "build");
    let data = table.to_string().into_bytes().into();
    CustomSection { name: MANIFEST_SECTION.into(), data }.append_to_component(&mut bytes);
    Plugin::from_component(bytes.into())
}
