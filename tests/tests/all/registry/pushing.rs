//! What `push` keeps of a version that is published, and what it warns of.

use std::fs::File;
use std::time::SystemTime;

use prompt_host_tests::Script;

use crate::registry::stand_in::StandIn;
use crate::registry::*;

#[test]
fn a_version_keeps_its_bytes_under_every_spelling_of_its_tag() {
    let (registry, dir) = (StandIn::with(&["1.0.0"]), Scratch::new());
    dir.write("p.md", markdown("acme", "1.0.0", "# edited"));
    for tag in ["v1.0.0", "1.0.0_build"] {
        refuses(&dir, &format!("push p.md {}:{tag}", registry.url), &["already-published"]);
    }
}

#[test]
fn another_tools_manifest_of_the_same_file_is_kept_and_can_be_signed() {
    let (registry, dir) = (StandIn::with(&[]), Scratch::new());
    let push = format!("push p.md {}", registry.url);
    dir.write("p.md", signed::plugin("acme-1.1.0.md")).run(&push).succeeds();
    let mut theirs = registry.manifest("1.1.0");
    theirs["annotations"]["made-by"] = "another tool".into();
    registry.tag("1.1.0", &theirs);
    for tag in ["1.1.0", "v1.1.0", "stable"] {
        dir.run(&format!("{push}:{tag}")).succeeds();
        assert_eq!(registry.manifest(tag), theirs);
    }
    registry.publish_signed("acme-1.1.0.md", "ours");
    let operator = operator(&publisher("acme", "ours", "acme"));
    operator.run(&format!("add --yes {}", registry.url)).succeeds();
}

/// `host update` works out this digest again, to find the signatures of a file that has no tag left.
#[test]
fn a_file_has_the_manifest_that_release_0_2_0_gave_it() {
    let (registry, dir) = (StandIn::with(&[]), Scratch::new());
    dir.write("p.md", signed::plugin("acme-1.1.0.md"))
        .run(&format!("push p.md {}", registry.url))
        .succeeds()
        .prints(&["sha256:027af81aa4f347907cf7ac0685d2c9c5c5635048d17f20e04c58409f8bc1d71e"]);
}

#[test]
fn a_signature_that_is_older_than_its_file_gets_a_warning() {
    let (registry, dir) = (StandIn::with(&[]), Scratch::new());
    dir.write("p.md", signed::plugin("acme-1.1.0.md"));
    dir.write("p.md.minisig", signed::signature("acme-1.1.0.md", "ours"));
    let push = format!("push p.md {}", registry.url);
    assert_eq!(dir.run(&push).succeeds().stderr, "");
    File::open(dir.path("p.md.minisig")).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    dir.run(&push).succeeds().says(&["warning", "older than p.md"]);
}

#[test]
fn a_tag_that_cannot_be_moved_takes_more_signatures_and_each_is_found() {
    let registry = StandIn::with(&[]);
    registry.publish_signed("acme-1.1.0.md", "ours");
    registry.on("PUT /v2/acme/manifests/1.1.0", || Script::head(412, &[]));
    registry.publish_signed("acme-1.1.0.md", "vendor");
    for key in ["ours", "vendor"] {
        let operator = operator(&publisher("acme", key, "acme"));
        operator.run(&format!("add --yes {}", registry.url)).succeeds();
    }
}
