//! The keys, plugins and signatures in `fixtures/signed`.

use std::fs;

use crate::repo;

pub fn plugin(file: &str) -> Vec<u8> {
    let path = repo("tests/fixtures/signed").join(file);
    fs::read(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

/// The whole `.minisig` file.
pub fn signature(file: &str, key: &str) -> String {
    text(&format!("{file}.{key}.minisig"))
}

/// The whole `.pub` file.
pub fn public_key(key: &str) -> String {
    text(&format!("{key}.pub"))
}

fn text(file: &str) -> String {
    String::from_utf8(plugin(file)).expect("minisign writes text")
}
