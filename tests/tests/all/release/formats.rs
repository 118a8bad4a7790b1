//! `fixtures/released/VERSION` is what users stored with that release. It is never edited.

use prompt_host_tests::{Answer, Scratch, repo};
use serde_json::Value;

use crate::release::copy_of;

/// A copy of each release's files.
fn releases() -> Vec<Scratch> {
    let folders = std::fs::read_dir(repo("tests/fixtures/released")).unwrap();
    let releases: Vec<Scratch> = folders.map(|folder| copy_of(folder.unwrap().path())).collect();
    assert!(!releases.is_empty());
    releases
}

/// The sections that came from the user's files. Our own wording may change between releases.
fn users_sections(answer: &Value) -> Vec<&Value> {
    answer["sections"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|section| section["source"] != "core")
        .collect()
}

/// Whether `now` has every field that `then` had.
fn keeps_fields(then: &Value, now: &Value) -> bool {
    match then {
        Value::Object(fields) => fields
            .iter()
            .all(|(key, field)| now.get(key).is_some_and(|now| keeps_fields(field, now))),
        Value::Array(items) => items.iter().all(|item| {
            now.as_array().is_some_and(|now| now.iter().any(|now| keeps_fields(item, now)))
        }),
        _ => true,
    }
}

#[test]
fn the_configuration_lock_plugins_and_request_give_what_they_gave() {
    for dir in releases() {
        let saved: Value = serde_json::from_str(&dir.read("render.json")).unwrap();
        let answer = dir.run("render --strict --request request.json").succeeds().json();
        assert_eq!(
            (users_sections(&answer), &answer["hints"]),
            (users_sections(&saved), &saved["hints"])
        );
        assert_eq!(answer.section_ids(), saved.section_ids());
        assert!(keeps_fields(&saved, &answer));
        for name in ["stable-world", "turn-aware-world", "markdown"] {
            assert_eq!(
                (answer.plugin(name), &saved.plugin(name)["status"]),
                (saved.plugin(name), &"applied".into())
            );
        }
        dir.run("lock").succeeds().prints(&["0 changes"]);
        dir.write("plugins/new.md", "+++\n+++\nNew.")
            .run("render --strict --request request.json")
            .exits(1)
            .says(&["plugin-not-pinned"]);
    }
}

#[test]
fn a_lock_in_format_1_keeps_its_pins_when_it_is_written_in_format_2() {
    let dir = copy_of("released/0.1.0");
    let frozen = dir.read("host.lock");
    assert!(frozen.contains("format-version = 1\n"));
    dir.write("plugins/new.md", "+++\n+++\nNew.").run("lock").succeeds().prints(&["1 change"]);
    std::fs::remove_file(dir.path("plugins/new.md")).unwrap();
    dir.run("lock").succeeds().prints(&["1 change"]);
    assert_eq!(dir.read("host.lock"), frozen.replace("format-version = 1", "format-version = 2"));
}

#[test]
fn the_manifest_builds_the_plugins_validate_and_the_saved_render_opens() {
    for dir in releases() {
        dir.run("build").succeeds();
        dir.run("validate stable-world.wasm plugins").succeeds();
        dir.run("context detail --from render.json")
            .succeeds()
            .prints(&["AGENTS.md", "plugin:markdown"]);
        dir.run("diff render.json render.json").succeeds();
    }
}

#[test]
fn a_host_requirement_is_a_minimum_unless_it_says_less_than() {
    let dir = Scratch::new();
    let render = |requirement: &str| {
        dir.write("plugins/acme.md", format!("+++\nhost = \"{requirement}\"\n+++\nLoaded."))
            .run("render --strict --plugins plugins --model acme-1")
    };
    let this = dir.run("--version").succeeds().stdout.replace("host ", "").trim().to_owned();
    let released = std::fs::read_dir(repo("tests/fixtures/released")).unwrap();
    let released = released.map(|release| release.unwrap().file_name().into_string().unwrap());
    for version in released.chain([this.clone()]) {
        render(&format!("={version}")).succeeds().prints(&["Loaded."]);
    }
    for met in ["0.1", "~0.1.0", "=0.1.99", "0.2", "0.1.*", "*", &format!(">=0.1, <={this}")] {
        render(met).succeeds().prints(&["Loaded."]);
    }
    for unmet in [&format!(">{this}"), &format!("<{this}"), "<0.1", "<0.2", ">=0.1, <0.2", "99"] {
        render(unmet).exits(1).says(&["host-version", &format!("this is {this}")]);
    }
}
