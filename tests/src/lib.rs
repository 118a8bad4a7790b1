//! What the tests share: a scratch folder to run the real binary in, and real wasm guests.

mod answer;
mod guest;
pub mod inference;
mod namespace;
pub mod replicas;
mod scratch;
mod server;
pub mod signed;
mod upstream;

use std::path::{Path, PathBuf};

use proptest::test_runner::{Config, RngSeed};

pub use answer::{Answer, column};
pub use guest::Guest;
pub use namespace::{rerun_with_only_loopback, with_only_loopback};
pub use scratch::{Run, Scratch};
pub use server::{Reply, Server};
pub use upstream::{Received, Script, Upstream};

/// Makes doctests of the page's examples. The library cannot: its package does not hold `docs/`.
#[cfg(doctest)]
#[doc = include_str!("../../docs/library.md")]
struct LibraryPage;

/// The variables that keep the real OpenClaw off the network, and in one process.
pub const QUIET_OPENCLAW: [(&str, &str); 4] = [
    ("OPENCLAW_NO_AUTO_UPDATE", "1"),
    ("DO_NOT_TRACK", "1"),
    ("OPENCLAW_DISABLE_BONJOUR", "1"),
    ("OPENCLAW_NO_RESPAWN", "1"),
];

/// A path in the repository.
pub fn repo(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

/// A variable that names one of CI's tools or packages.
pub fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set, as .ci/run sets it"))
}

/// This package's build of `host`, which cargo brings up to date before it runs any test.
pub fn host_binary() -> PathBuf {
    let this = std::env::current_exe().expect("the test has a path");
    let profile_dir = this.ancestors().nth(2).expect("tests are in target/PROFILE/deps");
    profile_dir.join("host-under-test").with_extension(std::env::consts::EXE_EXTENSION)
}

/// Property tests run the same cases every time.
pub fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(20_260_406),
        failure_persistence: None,
        ..Config::default()
    }
}
