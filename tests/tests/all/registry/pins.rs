//! A pin holds when its file is missing, or is signed by a key that is no longer trusted.

use crate::registry::stand_in::{StandIn, text};
use crate::registry::*;

#[test]
fn a_missing_file_is_fetched_by_its_digest_wherever_its_tag_has_moved() {
    let (registry, dir) = (StandIn::with(&[]), operator(&publisher("acme", "ours", "acme")));
    registry.publish_signed("acme-1.0.0.md", "ours");
    let add = format!("add --yes {}:1.0.0", registry.url);
    dir.run(&add).succeeds();
    let before = files(&dir);
    std::fs::remove_dir_all(dir.path("plugins")).unwrap();
    dir.write("plugins/README.md", "Our overlays.");
    dir.write("p.md", markdown("acme", "1.0.0", "# moved"));
    dir.run(&format!("push p.md {}:moved", registry.url)).succeeds();
    std::fs::remove_file(dir.path("p.md")).unwrap();
    registry.tag("1.0.0", &registry.manifest("moved"));

    configure(&dir, "");
    refuses(&dir, &add, &["plugin-changed", "host update acme"]);
    configure(&dir, &publisher("acme", "ours", "acme"));
    refuses(&dir, "update", &["not-confirmed"]);
    dir.run("update --yes").succeeds().prints(&["missing", "installed acme 1.0.0"]);
    assert_eq!(files(&dir), before);
}

#[test]
fn a_file_that_its_source_has_lost_does_not_hold_back_a_newer_one() {
    let (site, dir) = (StandIn::with(&[]), operator(""));
    let offer = |version, more| {
        let plugin = markdown("acme", version, more);
        site.rule(move |request| request.target.ends_with(".md").then(|| text(&plugin)));
    };
    offer("1.0.0", "");
    dir.run(&format!("add --yes {}/a.md", site.server.url)).succeeds();
    std::fs::remove_file(dir.path("plugins/acme-1.0.0.md")).unwrap();
    offer("1.0.0", "# edited");
    refuses(&dir, "update --yes", &["cannot be fetched"]);
    offer("1.1.0", "");
    dir.run("update --yes").succeeds().prints(&["installed acme 1.1.0"]);
}

#[test]
fn a_signature_by_a_new_key_replaces_the_old_one() {
    for command in ["update --yes", "add --yes URL"] {
        let (registry, dir) = (StandIn::with(&[]), operator(&publisher("acme", "ours", "acme")));
        registry.publish_signed("acme-1.1.0.md", "ours");
        dir.run(&format!("add --yes {}", registry.url)).succeeds();
        registry.publish_signed("acme-1.1.0.md", "vendor");
        configure(&dir, &publisher("acme", "vendor", "acme"));
        dir.run(&command.replace("URL", &registry.url)).succeeds();
        renders(&dir, "", &["TWO"]);
    }
}
