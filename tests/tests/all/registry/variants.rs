//! Releases that go to one variant, and variants that a release would break.

use crate::registry::stand_in::StandIn;
use crate::registry::*;

const NEXT: &str = "[variants.next]\nversions = { acme = \"1.1.0\" }";

#[test]
fn a_trial_stays_in_its_variant_until_that_is_gone() {
    let (registry, dir) = (StandIn::with(&["1.0.0", "1.1.0"]), operator("[variants.next]"));
    dir.run(&format!("add --yes {}:1.0.0", registry.url)).succeeds();
    let (before, add) = (dir.read("host.lock"), format!("add --yes {} --variant", registry.url));
    dir.run(&format!("{add} nxet")).says(&["unknown-variant", "did you mean `next`"]);
    dir.run(&format!("{add} next")).succeeds().prints(&["versions.acme = \"1.1.0\""]);
    configure(&dir, NEXT);
    dir.run(&format!("{add} next")).succeeds().prints(&["installed already"]);
    std::fs::remove_file(dir.path("plugins/acme-1.1.0.md")).unwrap();
    dir.run("update --yes").succeeds().prints(&["on trial in the variant `next`", "stays at"]);
    renders(&dir, "", &["acme says 1.0.0."]);
    renders(&dir, "--variant next", &["acme says 1.1.0."]);

    configure(&dir, "");
    dir.run("lock").succeeds().prints(&["dropped acme 1.1.0", "`next`"]);
    assert_eq!(dir.read("host.lock"), before);
}

#[test]
fn a_trial_that_makes_the_first_lock_leaves_everyone_else_as_they_were() {
    let dir = operator(NEXT);
    dir.write("plugins/acme.md", markdown("acme", "1.0.0", ""));
    dir.write("new.md", markdown("acme", "1.1.0", ""));
    dir.run("add --yes --variant next new.md").succeeds().prints(&["also pins acme 1.0.0"]);
    renders(&dir, "", &["acme says 1.0.0."]);
    renders(&dir, "--variant next", &["acme says 1.1.0."]);
}

#[test]
fn moving_a_pin_warns_of_the_variant_that_it_leaves_with_none() {
    let dir = operator("[variants.old]\nversions = { acme = \"1.0.0\" }");
    for version in ["1.0.0", "1.1.0"] {
        dir.write(&format!("plugins/{version}.md"), markdown("acme", version, ""));
    }
    dir.run("lock acme@1.0.0").succeeds();
    let remedy = "lock acme@1.0.0 --variant old";
    dir.run("lock acme@1.1.0").succeeds().says(&["plugin-not-pinned", remedy]);
    dir.run(remedy).succeeds();
    renders(&dir, "--variant old", &["acme says 1.0.0."]);
}

#[test]
fn a_check_of_a_variant_tries_the_models_of_its_own_plugins() {
    let dir = operator("[variants.next]\nenable = [\"acme\"]");
    dir.write("plugins/acme.md", "+++\nmodels = [\"zeta-*\"]\nopt-in = true\n+++\nBe brief.");
    assert!(!dir.run("check --format json").succeeds().stdout.contains("zeta-"));
    dir.run("check --format json --variant next").succeeds().prints(&["zeta-"]);
}

#[test]
fn the_settings_of_each_variant_that_would_get_a_version_are_checked() {
    let dry = "[variants.dry]\nsettings = { acme.tone = \"dry\" }\n";
    let (dir, error) = (operator(dry), ["invalid-setting", "`variants.dry.settings.acme`"]);
    dir.write("plugins/acme.md", markdown("acme", "1.0.0", "[settings.tone]"));
    dir.write("new.md", markdown("acme", "1.1.0", ""));
    refuses(&dir, "add --yes new.md", &error);
    refuses(&dir, "add --yes --variant dry new.md", &error);
    configure(&dir, &format!("{dry}versions = {{ acme = \"1.0.0\" }}"));
    dir.run("add --yes new.md").succeeds();
    configure(&dir, dry);
    dir.run("render --model acme-1 --variant dry").says(&error);
}

#[test]
fn a_name_in_the_wrong_case_gets_the_right_one_suggested() {
    let dir = operator("[variants.off]\ndisable = [\"CC\"]");
    dir.write("plugins/cc.md", markdown("cc", "1.0.0", ""));
    for flags in ["--variant off", "--disable CC"] {
        dir.run(&format!("render --model acme-1 {flags}")).says(&["did you mean `cc`"]);
    }
}
