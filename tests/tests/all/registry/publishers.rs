//! `[trust.publishers]`: keys that are tied to plugin names.

use prompt_host::{LiveHost, Request};

use crate::registry::stand_in::StandIn;
use crate::registry::*;

fn keys(key: &str) -> String {
    format!("[trust]\nkeys = [{:?}]\n", signed::public_key(key))
}

/// Puts a fixture and its signature at `plugins/NAME.md`.
fn put(dir: &Scratch, name: &str, file: &str, key: &str) {
    dir.move_in(
        &format!("plugins/{name}.md.minisig"),
        signed::plugin(&format!("{file}.{key}.minisig")),
    );
    dir.move_in(&format!("plugins/{name}.md"), signed::plugin(file));
}

const RENDER: &str = "render --strict --model acme-1";

#[test]
fn a_second_vendors_signed_plugin_of_the_same_name_is_refused() {
    let (registry, acme) = (StandIn::with(&[]), publisher("acme", "ours", "acme*"));
    registry.publish_signed("acme-1.0.0.md", "ours");
    registry.publish_signed("acme-1.1.0.md", "vendor");
    let refusal = ["signature-invalid", "only the keys of the publisher `acme` may sign acme"];
    for second in [keys("vendor"), publisher("rival", "vendor", "rival-*")] {
        let dir = operator(&format!("{second}{acme}"));
        dir.run(&format!("add --yes {}:1.0.0", registry.url)).succeeds();
        refuses(&dir, "update --yes", &refusal);
        std::fs::remove_file(dir.path("host.lock")).unwrap();
        put(&dir, "copied", "acme-1.1.0.md", "vendor");
        dir.run("render --model acme-1").succeeds().prints(&["ONE"]).says(&refusal);
        refuses(&dir, "lock acme@1.1.0", &refusal);
    }
    // Of several signatures, one that is good is enough.
    registry.publish_signed("acme-1.1.0.md", "ours");
    operator(&acme).run(&format!("add --yes {}", registry.url)).succeeds().prints(&["TWO"]);
}

#[test]
fn a_missing_or_wrong_signature_installs_nothing() {
    let (registry, dir) = (StandIn::with(&["1.0.0"]), operator(&publisher("acme", "ours", "acme")));
    refuses(&dir, &format!("add --yes {}", registry.url), &["signature-missing"]);
    dir.write("p.md", signed::plugin("acme-1.1.0.md"));
    dir.write("p.md.minisig", signed::signature("acme-1.0.0.md", "ours"));
    refuses(&dir, "add --yes p.md", &["changed since signing"]);
    refuses(&dir, &format!("push p.md {}", registry.url), &["changed since signing"]);
}

#[test]
fn keys_are_for_unclaimed_names_and_a_publishers_key_for_its_own() {
    let dir = operator("");
    put(&dir, "acme", "acme-1.0.0.md", "ours");
    let with = |config: &[String]| {
        configure(&dir, &config.concat());
        dir.run(RENDER)
    };
    with(&[keys("ours"), publisher("rival", "vendor", "rival-*")]).succeeds().prints(&["ONE"]);
    with(&[keys("ours"), publisher("us", "ours", "house-*")])
        .exits(1)
        .says(&["may sign only house-*"]);
    with(&[publisher("all", "ours", "*"), publisher("acme", "vendor", "acme")])
        .exits(1)
        .says(&["`acme`"]);
    with(&["[trust.publishers.acme]\nkeys = []".into()])
        .exits(1)
        .says(&["invalid-config", "plugins"]);
    dir.write("plugins/unsigned.md", "+++\n+++\nText.");
    with(&[publisher("acme", "ours", "acme")]).exits(1).says(&["unsigned.md", "signature-missing"]);
}

#[test]
fn a_plugin_that_is_named_by_its_file_is_judged_by_that_name() {
    let config = publisher("acme", "ours", "acme*") + &publisher("rival", "latin", "rival-*");
    let dir = operator(&config);
    put(&dir, "rival-style", "acme-nameless.md", "latin");
    renders(&dir, "", &["Named by its file."]);
    put(&dir, "ACME-style", "acme-nameless.md", "latin");
    dir.run(RENDER).exits(1).says(&["`acme` may sign acme-style"]);
}

#[test]
fn a_comment_that_is_not_utf_8_is_accepted_and_still_checked() {
    let dir = operator(&keys("latin"));
    put(&dir, "acme", "acme-1.0.0.md", "latin");
    renders(&dir, "", &["ONE"]);
    let signature = signed::plugin("acme-1.0.0.md.latin.minisig");
    let edited = signature.into_iter().map(|byte| if byte == 0xe9 { 0xe8 } else { byte });
    dir.write("plugins/acme.md.minisig", Vec::from_iter(edited));
    dir.run(RENDER).exits(1).says(&["changed since signing"]);
}

#[test]
fn a_claim_ends_a_lease_and_a_cut_configuration_does_not_end_signatures() {
    let dir = operator(&publisher("rival", "vendor", "*"));
    put(&dir, "acme", "acme-1.1.0.md", "vendor");
    let live = LiveHost::new(dir.builder().config(dir.path("host.toml"))).unwrap();
    let lease = live.lease();
    let holds_acme =
        || live.host_for(&lease).0.render(&Request::new("a")).unwrap().stable().contains("TWO");
    assert!(holds_acme());
    configure(
        &dir,
        &(publisher("rival", "vendor", "rival-*") + &publisher("acme", "ours", "acme")),
    );
    live.reload();
    assert!(!holds_acme());
    configure(&dir, "");
    assert!(live.reload().problems().iter().any(|it| it.message.contains("no longer has")));
    assert!(!holds_acme());
}
