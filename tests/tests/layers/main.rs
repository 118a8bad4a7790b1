//! Holds `host/src` to its layers, which `docs/architecture.md` describes. Test modules count too.

mod examples;
mod keys;
mod resolve;
mod rules;
mod scan;

use std::fs;
use std::path::Path;

use resolve::Crate;

/// Each file under `folder`, as its path from `root` and its text. Only Rust is read.
fn files_in(root: &Path, folder: &Path) -> Vec<(String, String)> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let read = |path: &Path| {
        let name = path.strip_prefix(root).unwrap().to_str().unwrap().to_owned();
        let is_rust = name.ends_with(".rs");
        (name, if is_rust { fs::read_to_string(path).unwrap() } else { String::new() })
    };
    paths
        .filter(|path| !path.file_name().unwrap().as_encoded_bytes().starts_with(b"."))
        .flat_map(|path| if path.is_dir() { files_in(root, &path) } else { vec![read(&path)] })
        .collect()
}

#[track_caller]
fn assert_host_passes(rule: fn(&Crate) -> Vec<String>) {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../host/src");
    let host = Crate::read(files_in(&root, &root));
    assert!(host.edges.iter().any(|edge| edge.from.first().is_some_and(|top| top == "engine")));
    let faults = rule(&host);
    assert!(faults.is_empty(), "{} in host/src:\n{}\n", faults.len(), faults.join("\n"));
}

#[test]
fn the_top_holds_only_the_layers() {
    assert_host_passes(rules::strays);
}

#[test]
fn a_layer_uses_only_the_layers_on_its_line() {
    assert_host_passes(rules::against_the_table);
}

#[test]
fn outside_crates_stay_in_their_layers() {
    assert_host_passes(rules::misplaced_crates);
}

#[test]
fn no_sibling_modules_use_each_other_in_a_circle() {
    assert_host_passes(rules::circles);
}

#[test]
fn only_the_apis_own_files_spell_their_json_keys() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../host/src");
    let faults = keys::misplaced_keys(&files_in(&root, &root));
    assert!(faults.is_empty(), "{} outside wire/api:\n{}\n", faults.len(), faults.join("\n"));
}
