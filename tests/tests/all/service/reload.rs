//! Files change under a running server.

use std::fs;

use crate::service::*;

fn failing_case() -> String {
    format!("[[cases]]\nmodel = \"{MODEL}\"\ncontains = [\"what it never says\"]")
}

#[test]
fn a_plugin_is_added_upgraded_truncated_repaired_and_removed() {
    for file in ["plugins/vendor.wasm", "plugins/vendor.md"] {
        let scratch = set_up("");
        let release = |version| match file.ends_with(".md") {
            true => markdown("acme", version).into_bytes(),
            false => component(&scratch, "acme", version, ""),
        };
        // Strict, so that any problem which reached a render would fail it.
        let server = scratch.serve("--strict");
        assert!(!stable(&server).contains("acme says"));
        scratch.move_in(file, release("1.0.0"));
        wait_for_text(&server, "acme says 1.0.0.");
        scratch.move_in(file, release("1.1.0"));
        wait_for_text(&server, "acme says 1.1.0.");

        let next = release("1.2.0");
        for length in [0, 20, next.len() / 2] {
            let generation = |server: &Server| server.metric("prompt_host_generation");
            let before = generation(&server);
            scratch.write(file, &next[..length]);
            server.wait_until("a reload", |server| generation(server) > before);
            assert_eq!(wait_for_problem(&server, "last-good-kept")["plugin"], "acme");
            assert!(diagnostics(&server)[0]["message"].as_str().unwrap().contains(file));
            assert!(stable(&server).contains("acme says 1.1.0."));
        }
        scratch.write(file, next);
        wait_for_text(&server, "acme says 1.2.0.");
        assert_eq!(diagnostics(&server), [] as [Value; 0]);

        remove(&scratch, file);
        server.wait_until("the removal", |server| !stable(server).contains("acme says"));
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_file_goes_live_only_once_its_writer_has_closed_it() {
    let scratch = set_up("");
    scratch.write("plugins/acme.md", markdown("acme", "1.0.0"));
    let server = scratch.serve("");
    // Each is valid as far as it is written.
    for (name, start, until_then, afterwards) in [
        ("plugins/acme.md", markdown("acme", "1.1.0"), "acme says 1.0.0.", "acme says 1.1.0."),
        ("plugins/new.md", markdown("new", "1.0.0"), "acme says 1.1.0.", "new says"),
        ("host.toml", format!("aliases.{MODEL} = 'gpt-5.4'"), "new says", "Output Contract"),
    ] {
        let mut file = fs::File::create(scratch.path(name)).unwrap();
        file.write_all(start.as_bytes()).unwrap();
        server.wait_until(name, |it| it.get("/api/plugins").body.contains("still being written"));
        assert!(stable(&server).contains(until_then) && !stable(&server).contains(afterwards));
        drop(file);
        wait_for_text(&server, afterwards);
    }
}

#[test]
fn an_upgrade_that_fails_its_cases_never_goes_live() {
    let scratch = set_up("");
    scratch.write("plugins/acme-1.0.0.wasm", component(&scratch, "acme", "1.0.0", ""));
    let server = scratch.serve("");
    scratch
        .move_in("plugins/acme-1.1.0.wasm", component(&scratch, "acme", "1.1.0", &failing_case()));
    wait_for_problem(&server, "case-failed");
    assert!(stable(&server).contains("acme says 1.0.0."));
    assert!(stable(&scratch.serve("")).contains("acme says 1.0.0."), "a new replica agrees");

    remove(&scratch, "plugins/acme-1.0.0.wasm");
    wait_for_problem(&server, "last-good-kept");
    assert!(stable(&server).contains("acme says 1.0.0."));

    // One bad file holds up no other, and new limits reach the version that is kept.
    scratch.move_in("plugins/other.md", markdown("other", "1.0.0"));
    wait_for_text(&server, "other says");
    configure(&scratch, "[limits]\nfuel = 1");
    server.wait_until("the new limit", |server| {
        plugin(&server.render(MODEL), "acme")["reason"]
            .as_str()
            .is_some_and(|it| it.contains("fuel"))
    });
}

#[test]
fn an_upgrade_that_drops_a_setting_in_use_is_held_back() {
    let scratch = set_up("[plugins.acme]\nsettings = { tone = \"formal\" }");
    scratch.write("plugins/acme.wasm", component(&scratch, "acme", "1.0.0", "[settings.tone]"));
    let server = scratch.serve("");
    scratch.move_in("plugins/acme.wasm", component(&scratch, "acme", "2.0.0", ""));
    wait_for_problem(&server, "invalid-setting");
    assert!(stable(&server).contains("acme says 1.0.0."));
    configure(&scratch, "");
    wait_for_text(&server, "acme says 2.0.0.");
}

#[test]
fn a_second_file_of_the_serving_version_is_held_back() {
    let scratch = set_up("");
    scratch.write("plugins/acme.md", markdown("acme", "1.0.0"));
    let server = scratch.serve("");
    scratch.move_in("plugins/copy.md", markdown("acme", "1.0.0") + "Edited.");
    wait_for_problem(&server, "duplicate-plugin");
    assert!(stable(&server).contains("acme says") && !stable(&server).contains("Edited."));
    remove(&scratch, "plugins/acme.md");
    wait_for_text(&server, "Edited.");
}

#[test]
fn a_plugin_that_a_flag_names_can_be_removed() {
    let scratch = set_up("");
    scratch.write("plugins/acme.md", markdown("acme", "1.0.0"));
    let server = scratch.serve("--enable acme");
    assert!(stable(&server).contains("acme says"));
    remove(&scratch, "plugins/acme.md");
    server.wait_until("the removal", |server| !stable(server).contains("acme says"));
}

#[test]
fn it_follows_every_kind_of_file() {
    let config = "workspace = \"ws\"\nallow-links = [\"common\"]\n[skills]\ndirs = [\"more\"]\n\
        [sections.replace]\nsafety = \"safety.md\"\n[agents.main]\n[agents.help]\nworkspace = \"help\"\n";
    let scratch = set_up(config);
    let skill = |name: &str, text: &str| format!("---\nname: {name}\ndescription: {text}\n---\n");
    scratch.write("safety.md", "## Safety\nCare.").write("common/soul.txt", "Calm.");
    scratch.write("more/.keep", "").write("help/AGENTS.md", "Help.");
    scratch.link("ws/SOUL.md", "../common/soul.txt").link("ws/skills/loop", ".");
    let server = scratch.serve("");
    for (file, contents, text) in [
        ("ws/AGENTS.md", "Use tabs.".to_owned(), "Use tabs."),
        ("ws/AGENTS.md", "Use taps.".into(), "Use taps."),
        ("common/soul.txt", "Lively.".into(), "Lively."),
        ("safety.md", "## Safety\nMore care.".into(), "More care."),
        ("ws/skills/a/tidy/SKILL.md", skill("tidy", "Tidy logs."), "Tidy logs."),
        ("ws/skills/a/tidy/SKILL.md", skill("tidy", "Tidy disks."), "Tidy disks."),
        ("more/scan/SKILL.md", skill("scan", "Scan photos."), "Scan photos."),
    ] {
        scratch.write(file, contents);
        wait_for_text(&server, text);
    }
    scratch.write("help/AGENTS.md", "Be patient.");
    let request = serde_json::json!({ "model": MODEL, "agent": "help" });
    server.wait_until("the agent's file", |it| {
        it.post("/api/render", &request).body.contains("patient")
    });
    configure(&scratch, &format!("{config}[aliases]\n{MODEL} = \"gpt-5.4\""));
    wait_for_text(&server, "Output Contract");
}

#[test]
fn a_broken_set_up_keeps_the_last_good_generation() {
    let scratch = set_up("");
    scratch.write("plugins/acme.md", markdown("acme", "1.0.0"));
    let server = scratch.serve("");
    let rename = |from, to| fs::rename(scratch.path(from), scratch.path(to)).unwrap();
    let holds_then_recovers = |code, repair: &dyn Fn()| {
        wait_for_problem(&server, code);
        wait_for_problem(&server, "last-good-kept");
        assert!(stable(&server).contains("acme says 1.0.0."));
        repair();
        server.wait_until("recovery", |server| diagnostics(server).is_empty());
    };
    configure(&scratch, "personalty = \"off\"");
    holds_then_recovers("invalid-config", &|| configure(&scratch, ""));
    remove(&scratch, "host.toml");
    holds_then_recovers("file-missing", &|| configure(&scratch, ""));
    rename("plugins", "away");
    holds_then_recovers("file-missing", &|| rename("away", "plugins"));
    scratch.write("host.lock", "");
    holds_then_recovers("invalid-lock", &|| remove(&scratch, "host.lock"));
    assert_eq!(server.metric("prompt_host_reloads_total{outcome=\"failed\"}"), 4.0);
}

#[test]
fn a_configuration_that_appears_is_taken_up() {
    let scratch = Scratch::new();
    let server = scratch.serve("");
    scratch.write("plugins/acme.md", markdown("acme", "1.0.0"));
    configure(&scratch, "");
    wait_for_text(&server, "acme says 1.0.0.");
}

/// Replaces the files of `plugins/` as the kubelet does.
pub fn swap_volume(scratch: &Scratch, number: usize, files: &[(&str, &[u8])]) {
    let old = fs::read_link(scratch.path("plugins/..data"));
    for (name, bytes) in files {
        scratch.write(&format!("plugins/..{number}/{name}"), bytes);
    }
    scratch.link("plugins/..data_tmp", format!("..{number}"));
    fs::rename(scratch.path("plugins/..data_tmp"), scratch.path("plugins/..data")).unwrap();
    for (name, _) in files.iter().filter(|(name, _)| !scratch.path("plugins").join(name).exists()) {
        scratch.link(&format!("plugins/{name}"), format!("..data/{name}"));
    }
    if let Ok(old) = old {
        fs::remove_dir_all(scratch.path("plugins").join(old)).unwrap();
    }
}

#[test]
fn a_kubernetes_swap_is_served_whole() {
    let scratch = set_up("");
    let swap = |number: usize| {
        let version = format!("{number}.0.0");
        let (a, b) = (component(&scratch, "a", &version, ""), markdown("b", &version));
        swap_volume(&scratch, number, &[("a.wasm", &a), ("b.md", b.as_bytes())]);
    };
    swap(1);
    let server = scratch.serve("");
    for number in 2..6 {
        swap(number);
        server.wait_until("the new set", |server| {
            let text = stable(server);
            let has_set = |n: usize| text.contains(&format!("a says {n}.0.0.\n\nb says {n}.0.0."));
            assert!(has_set(number - 1) || has_set(number), "{text}");
            has_set(number)
        });
    }
}
