//! `host push`, `host add` and `host update`, and the publishers whose plugins they bring.

mod bad_input;
mod credentials;
mod installing;
mod interrupted;
mod pins;
mod publishers;
mod pushing;
mod real;
mod stand_in;
mod variants;
mod workflow;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use prompt_host_tests::{Run, Scratch, signed};

const PASSWORD: &str = "dummy-password";
/// `vendor:dummy-password` in Base64.
const LOGIN: &str = "dmVuZG9yOmR1bW15LXBhc3N3b3Jk";

/// A folder with a plugin directory, and a host.toml that names it and then has `config`.
fn operator(config: &str) -> Scratch {
    let dir = Scratch::new();
    configure(dir.write("plugins/README.md", "Our overlays."), config);
    dir
}

fn configure(dir: &Scratch, config: &str) {
    dir.move_in("host.toml", format!("plugin-dirs = [\"plugins\"]\n{config}"));
}

/// A plugin whose text is `NAME says VERSION.`, with `more` in its manifest.
fn markdown(name: &str, version: &str, more: &str) -> String {
    format!(
        "+++\nname = \"{name}\"\nversion = \"{version}\"\n{more}\n+++\n{name} says {version}.\n"
    )
}

/// The table of a publisher with one of the fixtures' keys.
fn publisher(name: &str, key: &str, glob: &str) -> String {
    let key = signed::public_key(key);
    format!("[trust.publishers.{name}]\nkeys = [{key:?}]\nplugins = [\"{glob}\"]\n")
}

/// Stores what `docker login` would.
fn log_in(dir: &Scratch, registry: &str, login: &str) {
    let config = serde_json::json!({ "auths": { registry: { "auth": login } } });
    dir.write(".home/.docker/config.json", config.to_string());
}

#[track_caller]
fn renders(dir: &Scratch, flags: &str, texts: &[&str]) {
    dir.run(&format!("render --strict --model acme-1 {flags}")).succeeds().prints(texts);
}

/// Every file, hidden ones too, but for those in the home folder.
fn files(dir: &Scratch) -> BTreeMap<PathBuf, Vec<u8>> {
    let (mut found, mut folders) = (BTreeMap::new(), vec![dir.path("")]);
    while let Some(folder) = folders.pop() {
        for path in std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            if path.is_file() {
                let name = path.strip_prefix(dir.path("")).unwrap();
                found.insert(name.into(), std::fs::read(&path).unwrap());
            } else if !path.ends_with(".home") {
                folders.push(path);
            }
        }
    }
    found
}

/// The command fails, says `parts`, and changes no file.
#[track_caller]
fn refuses(dir: &Scratch, line: &str, parts: &[&str]) -> Run {
    let before = files(dir);
    let run = dir.run(line).exits(1).says(parts);
    assert_eq!(files(dir), before);
    run
}

fn host_program(dir: &Scratch) -> PathBuf {
    Path::new(dir.host().get_program()).into()
}

/// A program that .ci/tools/registry.sh names in this variable.
fn tool(dir: &Scratch, variable: &str) -> Command {
    dir.command(std::env::var(variable).unwrap_or_else(|_| panic!("{variable} is not set")))
}
