//! The rules on small made-up trees.

use crate::resolve::Crate;
use crate::rules::{against_the_table, circles, misplaced_crates, strays};

fn tree(files: &[(&str, &str)]) -> Crate {
    Crate::read(files.iter().map(|(file, text)| ((*file).into(), (*text).into())).collect())
}

/// A tree in which `wire/json.rs` has `source`.
fn in_wire(source: &str) -> Crate {
    tree(&[
        ("lib.rs", "pub use engine::Host; pub use base::Error;"),
        ("base/mod.rs", "pub struct Error;"),
        ("engine/mod.rs", "mod host; pub use host::Host;"),
        ("engine/host.rs", "pub struct Host;"),
        ("wire/mod.rs", "mod json;"),
        ("wire/json.rs", source),
    ])
}

#[test]
fn an_upward_path_is_found_however_it_is_written() {
    assert_eq!(
        against_the_table(&in_wire("use crate::engine::Host;")),
        ["wire/json.rs: crate::engine::Host: wire may not use engine"]
    );
    for source in [
        "use crate::{base::Error, engine::{self as e}};",
        "use crate::engine::*;",
        "use crate::Host;",
        "use crate::*; fn f(_: Host) {}",
        "use crate as root; fn f(_: root::Host) {}",
        "fn f() { use super::super::engine::Host; }",
        "fn f(host: &crate::engine::Host) {}",
        "fn f() { let _ = Vec::<crate::Host>::new(); }",
        "fn f() { let _ = A { ..crate::Host::parts() }; }",
        "fn f() { println!(\"{}\", crate::engine::made_by_a_macro()); }",
        "macro_rules! m { () => { $crate::Host }; }",
        "#[serde(with = \"crate::engine::host\")] struct A;",
        "#[cfg(test)] mod tests { use super::super::super::Host; }",
    ] {
        assert_ne!(against_the_table(&in_wire(source)), [""; 0], "{source}");
    }
}

#[test]
fn a_downward_path_a_comment_or_a_string_is_no_fault() {
    for source in [
        "use crate::{Error, base};",
        "/// See [`crate::Host`].\nfn f() {} // crate::engine",
        "fn f() { g(\"crate::engine::Host\", r#\"use crate::Host;\"#, '\"'); }",
        "use crate::*; fn f(engine: u8) -> impl Sized + use<> { engine }",
        "mod engine { pub struct Host; } use engine::Host;",
    ] {
        assert_eq!(against_the_table(&in_wire(source)), [""; 0], "{source}");
    }
}

#[test]
fn the_engine_may_not_count_tokens_and_main_may_only_call_the_command_line() {
    let source = tree(&[
        ("lib.rs", "pub use cli::run; pub use engine::Host;"),
        ("main.rs", "fn main() { prompt_host::run(); prompt_host::Host::new(); }"),
        ("cli/mod.rs", "pub fn run() { crate::wire::count(); }"),
        ("wire/mod.rs", "pub use tokens::*; pub struct Api;"),
        ("wire/tokens.rs", "pub fn count() {}"),
        ("engine/mod.rs", "use crate::wire::{Api, count}; pub struct Host;"),
    ]);
    assert_eq!(
        against_the_table(&source),
        [
            "engine/mod.rs: crate::wire::count: engine may not use wire/tokens",
            "main.rs: prompt_host::Host::new: main may not use engine",
        ]
    );
}

#[test]
fn a_confined_crate_is_found_outside_its_home() {
    let source = tree(&[
        ("cli/mod.rs", "use anyhow::anyhow; use clap::Parser;"),
        ("engine/mod.rs", "use sandbox::Store;"),
        ("engine/sandbox/mod.rs", "pub use wasmtime::Store; #[tokio::test] fn f() {}"),
        ("tools/mod.rs", "use anyhow::anyhow; fn f(clap: ::clap_complete::Shell) {}"),
        ("wire/mod.rs", "extern crate tokio as runtime;"),
    ]);
    assert_eq!(
        misplaced_crates(&source),
        [
            "engine/mod.rs: sandbox::Store: wasmtime is only for engine/sandbox",
            "engine/sandbox/mod.rs: tokio::test: tokio is only for tools, gateway, runner, server, cli",
            "tools/mod.rs: anyhow::anyhow: anyhow is only for cli",
            "tools/mod.rs: clap_complete::Shell: clap_complete is only for cli",
            "wire/mod.rs: tokio: tokio is only for tools, gateway, runner, server, cli",
        ]
    );
}

#[test]
fn a_circle_is_reported_with_each_of_its_edges_and_no_other() {
    let source = tree(&[
        ("lib.rs", "pub use engine::a::A;"),
        ("engine/mod.rs", "pub use c::C;"),
        ("engine/a.rs", "use super::b::B; use super::d::D; pub struct A;"),
        ("engine/b/mod.rs", "pub struct B;"),
        ("engine/b/deep.rs", "fn f(_: crate::engine::C) {}"),
        ("engine/c.rs", "use crate::A; pub struct C;"),
        ("engine/d.rs", "pub struct D;"),
    ]);
    let report = "a circle of engine/a, engine/b, engine/c
  engine/a -> engine/b
    engine/a.rs: super::b::B
  engine/b -> engine/c
    engine/b/deep.rs: crate::engine::C
  engine/c -> engine/a
    engine/c.rs: crate::A";
    assert_eq!(circles(&source), [report]);
}

#[test]
fn a_parent_hides_no_circle_and_makes_none() {
    let count = |parent: &str, b: &str| {
        circles(&tree(&[
            ("lib.rs", ""),
            ("wire/mod.rs", ""),
            ("wire/body/mod.rs", parent),
            ("wire/body/a.rs", "use super::b::B; pub struct A; pub fn a() {}"),
            ("wire/body/b.rs", b),
        ]))
        .len()
    };
    assert_eq!(count("use a::A;", "use super::A;"), 1);
    assert_eq!(count("pub use self::a::A as Other;", "use super::Other;"), 1);
    assert_eq!(count("pub use a::*;", "use super::A;"), 1);
    assert_eq!(count("pub use a::a;", "fn f() { super::a() }"), 1);
    assert_eq!(count("use a::A;", "use super::*; fn f(_: A) {}"), 1);
    assert_eq!(count("use a::A; pub struct Body(A);", "use super::Body;"), 0);
    assert_eq!(count("pub use a::*; pub struct Body;", "use super::*; fn f(_: Body) {}"), 0);
}

#[test]
fn only_the_layers_and_the_two_roots_are_at_the_top() {
    let files = ["lib.rs", "main.rs", "runner/plan.toml", "util.rs", "bin/host.rs", "wire.rs"];
    assert_eq!(
        strays(&tree(&files.map(|file| (file, "")))),
        ["bin/host.rs: is in no layer", "util.rs: is in no layer", "wire.rs: is in no layer"]
    );
}
