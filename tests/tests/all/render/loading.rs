use prompt_host_tests::{Answer, Guest, Scratch, column};

const FLAGS: &str = "--plugins plugins --model acme-1";

fn versioned(dir: &Scratch, file: &str, name: &str, version: &str, text: &str) {
    let manifest = format!("name = \"{name}\"\nversion = \"{version}\"");
    dir.pack(&format!("plugins/{file}.wasm"), &manifest, &Guest::new().prefix(text));
}

/// Returns the value of its first setting as its prefix.
pub fn echoes_a_setting() -> Guest {
    let copy = format!(
        "(i64.store (i32.const {}) (i64.load offset=8 (local.get $settings)))",
        Guest::STABLE + 8
    );
    Guest::new().prefix("unset").on_call(&copy)
}

pub const WITH_TONE: &str = r#"
    name = "acme"
    version = "1.0.0"
    settings.tone = { default = "plain", values = ["plain", "formal"] }
"#;

#[test]
fn the_higher_version_wins_by_semver_and_the_other_is_reported() {
    let dir = Scratch::new();
    versioned(&dir, "a", "acme", "1.10.0", "Ten.");
    versioned(&dir, "z", "acme", "1.9.0", "Nine.");
    versioned(&dir, "m", "acme", "1.10.0-rc.1", "Candidate.");
    let answer = dir.render(FLAGS);
    assert_eq!(answer.section("stable_prefix")["text"], "Ten.");
    assert_eq!(answer.codes(), ["plugin-shadowed"; 2]);
}

#[test]
fn a_directory_plugin_shadows_a_bundled_one_of_any_version() {
    let dir = Scratch::new();
    versioned(&dir, "mine", "personality", "0.1.0", "Mine.");
    let answer = dir.render("--plugins plugins --model gpt-5.4");
    assert!(
        answer.stable().contains("Mine.") && !answer.section_ids().contains(&"interaction_style")
    );
    assert!(answer.message("plugin-shadowed").contains("(bundled) is shadowed by 0.1.0"));
}

#[test]
fn one_version_with_other_bytes_fails_that_name_and_a_copy_does_not() {
    let dir = Scratch::new();
    versioned(&dir, "a", "acme", "1.0.0", "One.");
    versioned(&dir, "b", "acme", "1.0.0", "One.");
    assert!(dir.render(&format!("{FLAGS} --strict")).stable().contains("One."));
    versioned(&dir, "c", "acme", "1.0.0", "Two.");
    let answer = dir.render(FLAGS);
    assert!(!answer.section_ids().contains(&"stable_prefix"));
    assert!(answer.message("duplicate-plugin").contains("plugins/c.wasm"));
}

#[test]
fn flags_win_over_the_configuration_whose_paths_are_relative_to_it() {
    let dir = Scratch::new();
    dir.pack("etc/overlays/acme.wasm", WITH_TONE, &echoes_a_setting());
    let tone = |flags: &str| {
        dir.render(&format!("--config etc/host.toml --model x {flags}")).section("stable_prefix")["text"].clone()
    };
    dir.write("etc/host.toml", "plugin-dirs = [\"overlays\"]");
    assert_eq!(tone(""), "plain");
    dir.write("etc/host.toml", "\u{feff}plugin-dirs = [\"overlays\"]\r\n[plugins.acme]\r\nsettings = { tone = \"Formal\" }\r\n");
    assert_eq!(tone(""), "formal");
    assert_eq!(tone("--set acme.tone=plain"), "plain");
}

#[test]
#[cfg(target_os = "linux")]
fn with_no_directory_named_the_users_own_is_read() {
    let dir = Scratch::new();
    dir.write(".home/.config/prompt-host/plugins/Mine.MD", "+++\n+++\nMine.");
    assert_eq!(dir.render("--model x").section("stable_prefix")["source"], "plugin:mine");
}

#[test]
fn providers_limit_a_plugin_and_the_operator_can_widen_its_models() {
    let dir = Scratch::new();
    dir.write("plugins/acme.md", "+++\nproviders = [\"Acme\"]\n+++\nAcme.");
    assert_eq!(dir.render(&format!("{FLAGS} --provider ACME")).plugin("acme")["status"], "applied");
    assert_eq!(
        dir.render(&format!("{FLAGS} --provider other")).plugin("acme")["reason"],
        "provider `other` is none of Acme"
    );
    dir.write("host.toml", "[plugins.personality]\nmodels = [\"{acme,claude}-?*\"]");
    assert_eq!(dir.render(FLAGS).plugin("personality")["status"], "applied");
}

#[test]
fn list_shows_each_file_and_its_source_and_passes_over_other_files() {
    let dir = Scratch::new();
    dir.plugin("acme", &Guest::new().prefix("A.")).write("plugins/broken.wasm", "");
    dir.write("plugins/README.md", "# Ours")
        .write("plugins/notes.txt", "x")
        .write("plugins/.half.wasm", "x");
    let listed = dir.run("list --plugins plugins --format json").succeeds().json();
    let from_directory: Vec<_> =
        column(&listed["plugins"], "source").into_iter().filter(|s| *s != "bundled").collect();
    assert_eq!(from_directory, ["plugins/acme.wasm", "plugins/broken.wasm"]);
    assert_eq!(listed.plugin("broken")["status"], "failed");
    dir.run("list --plugins plugins --strict").exits(1).prints(&[
        "acme",
        "1.0.0",
        "the file is empty",
    ]);
}

#[test]
fn a_link_out_of_a_plugin_directory_is_blocked_until_it_is_allowed() {
    let dir = Scratch::new();
    dir.write("shared/acme.md", "+++\n+++\nLinked.").link("plugins/acme.md", "../shared/acme.md");
    assert!(dir.render(FLAGS).message("link-blocked").contains("allow-links"));
    dir.write("host.toml", "allow-links = [\"shared\"]");
    assert!(dir.render(FLAGS).stable().contains("Linked."));
}
