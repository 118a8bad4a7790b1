//! The binary that is installed. The `tests` crate runs its own build of the same `main.rs`.

use std::process::Command;

#[test]
fn reports_its_version() {
    let output = Command::new(env!("CARGO_BIN_EXE_host")).arg("--version").output().unwrap();
    let expected = concat!("host ", env!("CARGO_PKG_VERSION"), "\n");
    assert_eq!(String::from_utf8_lossy(&output.stdout), expected);
}
