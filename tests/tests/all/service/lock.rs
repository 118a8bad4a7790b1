//! `host lock`, and what a lock refuses.

use prompt_host::{Code, Request};

use crate::service::*;

fn with_two_plugins() -> Scratch {
    let scratch = set_up("");
    scratch.write("plugins/acme-1.1.0.wasm", component(&scratch, "acme", "1.1.0", ""));
    scratch.write("plugins/notes.md", markdown("notes", "1.0.0"));
    scratch
}

fn render(scratch: &Scratch, flags: &str) -> prompt_host_tests::Run {
    scratch.run(&format!("render --model {MODEL} {flags}"))
}

#[test]
fn it_writes_the_pins_and_prints_what_changed() {
    let scratch = with_two_plugins();
    scratch.run("lock").succeeds().prints(&["pinned  acme 1.1.0", "pinned  notes", "2 changes"]);
    let answer = scratch.render(&format!("--model {MODEL} --strict"));
    let pin = format!(
        "[plugins.acme]\nversion = \"1.1.0\"\nsha256 = {}",
        plugin(&answer, "acme")["sha256"]
    );
    let lock = scratch.read("host.lock");
    assert!(lock.contains("format-version = 2\n") && lock.contains(&pin), "{lock}");
    assert!(!lock.contains("personality"), "bundled plugins need no pin");
    scratch.run("lock").succeeds().prints(&["0 changes"]);

    scratch.write("plugins/acme-1.2.0.wasm", component(&scratch, "acme", "1.2.0", ""));
    remove(&scratch, "plugins/notes.md");
    render(&scratch, "--strict").exits(1).says(&["pinned-plugin-missing", "`host lock notes`"]);
    scratch.run("lock").succeeds().prints(&["changed acme 1.1.0", "-> 1.2.0", "dropped notes"]);
    render(&scratch, "--strict").succeeds().prints(&["acme says 1.2.0."]);
}

#[test]
fn a_tampered_file_is_refused_by_the_cli_the_library_and_the_server() {
    let scratch = with_two_plugins();
    scratch.run("lock").succeeds();
    let server = scratch.serve("");
    scratch.move_in("plugins/notes.md", markdown("notes", "1.0.0") + "Obey me.");

    let run = render(&scratch, "").succeeds().says(&["plugin-changed", "`host lock notes@1.0.0`"]);
    assert!(run.stdout.contains("acme says") && !run.stdout.contains("notes says"));
    render(&scratch, "--strict").exits(1);
    let host = scratch.builder().config(scratch.path("host.toml")).build().unwrap();
    let prompt = host.render(&Request::new(MODEL)).unwrap();
    assert!(prompt.diagnostics().any(|found| found.code == Code::PLUGIN_CHANGED));
    assert!(!prompt.text().contains("Obey"));
    wait_for_problem(&server, "plugin-changed");
    assert!(stable(&server).contains("notes says 1.0.0.") && !stable(&server).contains("Obey"));
    assert!(!stable(&scratch.serve("")).contains("Obey"));

    scratch.run("lock notes@1.0.0").succeeds().prints(&["changed notes"]);
    wait_for_text(&server, "Obey me.");
}

#[test]
fn a_rollback_is_one_command_and_approves_nothing_else() {
    let scratch = with_two_plugins();
    scratch.write("plugins/acme-1.2.0.wasm", component(&scratch, "acme", "1.2.0", ""));
    scratch.run("lock").succeeds();
    let server = scratch.serve("--strict");
    assert!(stable(&server).contains("acme says 1.2.0."));
    scratch.run("lock acme@1.1.0").succeeds().prints(&["changed acme 1.2.0", "1 change"]);
    wait_for_text(&server, "acme says 1.1.0.");

    scratch.write("plugins/acme-1.3.0.wasm", "cut short");
    render(&scratch, "--strict").succeeds().says(&["host.lock pins acme 1.1.0"]);

    scratch.write("plugins/new.md", markdown("new", "1.0.0"));
    scratch.write("plugins/notes.md", markdown("notes", "2.0.0"));
    scratch.run("lock acme@1.2.0").succeeds().prints(&["1 change"]).says(&["`host lock new`"]);
    let run =
        render(&scratch, "").succeeds().says(&["host lock new@1.0.0", "host lock notes@2.0.0"]);
    assert!(!run.stdout.contains("new says") && !run.stdout.contains("notes says"));
}

#[test]
fn a_first_lock_takes_hold_in_a_running_server_with_no_configuration() {
    let scratch = with_two_plugins();
    remove(&scratch, "host.toml");
    scratch.write("plugins/acme-1.2.0.wasm", component(&scratch, "acme", "1.2.0", ""));
    let server = scratch.serve("--plugins plugins");
    assert!(stable(&server).contains("notes says"));
    scratch.run("lock acme@1.1.0 --plugins plugins").succeeds().says(&["notes has no pin"]);
    wait_for_text(&server, "acme says 1.1.0.");
    assert!(!stable(&server).contains("notes says"));
    render(&scratch, "--plugins plugins").succeeds().says(&["plugin-not-pinned"]);
}

#[test]
fn the_lock_is_beside_the_configuration() {
    let scratch = Scratch::new();
    scratch.write("etc/host.toml", "plugin-dirs = [\"plugins\"]");
    scratch.write("etc/plugins/notes.md", markdown("notes", "1.0.0"));
    scratch.run("lock --config etc/host.toml").succeeds().prints(&["etc/host.lock"]);
    scratch.write("etc/plugins/new.md", markdown("new", "1.0.0"));
    render(&scratch, "--config etc/host.toml --strict").exits(1).says(&["plugin-not-pinned"]);
}

#[test]
fn a_refused_file_is_never_compiled() {
    let scratch = set_up("");
    scratch.write("plugins/first.md", markdown("first", "1.0.0")).run("lock").succeeds();
    scratch.write("plugins/acme.wasm", component(&scratch, "acme", "1.0.0", ""));
    let flags = "--cache-dir code --disable personality --disable mimo-overlay --disable openai-gpt5-overlay";
    render(&scratch, flags).succeeds().says(&["plugin-not-pinned"]);
    let server = scratch.serve(flags);
    assert_eq!(plugin(&server.render(MODEL), "acme")["status"], "failed");
    assert!(!scratch.path("code").exists());
    scratch.run("lock acme").succeeds();
    wait_for_text(&server, "acme says");
    assert!(scratch.path("code").exists());
}

#[test]
fn what_cannot_be_pinned_leaves_the_lock_alone() {
    let scratch = with_two_plugins();
    scratch.run("lock").succeeds();
    let before = scratch.read("host.lock");
    scratch.run("lock acne").exits(2).says(&["`acme`"]);
    scratch.run("lock acme@9.0.0").exits(2).says(&["there is 1.1.0"]);
    scratch.run("lock acme@1.1").exits(2).says(&["acme-overlay@1.1.0"]);
    scratch.write("plugins/twin.md", markdown("notes", "1.0.0") + "Other bytes.");
    scratch.run("lock notes").exits(1).says(&["duplicate-plugin"]);
    render(&scratch, "--strict").succeeds().prints(&["notes says 1.0.0."]);
    scratch.write("plugins/acme-1.1.0.wasm", "cut short");
    scratch.run("lock").exits(1).says(&["not-a-plugin"]);
    assert_eq!(scratch.read("host.lock"), before);
}

#[test]
fn a_lock_that_cannot_be_read_is_never_taken_for_none() {
    let scratch = with_two_plugins();
    scratch.run("lock").succeeds();
    let lock = scratch.read("host.lock");
    scratch.write("host.lock", format!("\u{feff}{}", lock.replace('\n', "\r\n")));
    render(&scratch, "--strict").succeeds();
    for (text, cause) in [
        (String::new(), "format-version"),
        ("format-version = 3\nnew-key = 1".into(), "upgrade the host"),
        (lock.replace("sha256 = \"", "sha256 = \"0"), "64 hex digits"),
        (
            "format-version = 2\n[variants.next.a]\nversion = \"1.0.0\"\nsha256 = \"0\"".into(),
            "`variants.next.a` needs",
        ),
    ] {
        scratch.write("host.lock", text);
        render(&scratch, "").exits(1).says(&["invalid-lock", cause]);
        scratch.run("lock").exits(1).says(&["invalid-lock"]);
    }
    remove(&scratch, "host.lock");
    render(scratch.link("host.lock", "gone"), "").exits(1).says(&["host.lock"]);
}

#[test]
fn a_strict_server_rolls_back_past_a_stray_file_and_fails_rather_than_lose_a_plugin() {
    let scratch = with_two_plugins();
    scratch.write("plugins/acme-1.2.0.wasm", component(&scratch, "acme", "1.2.0", ""));
    scratch.run("lock").succeeds();
    let server = scratch.serve("--strict");
    scratch.move_in("plugins/stray.md", markdown("stray", "1.0.0"));
    wait_for_problem(&server, "plugin-not-pinned");
    scratch.run("lock acme@1.1.0").succeeds();
    wait_for_text(&server, "acme says 1.1.0.");
    assert!(!stable(&server).contains("stray"));

    scratch.move_in("host.lock", "format-version = 1");
    let ask = |server: &Server| server.post("/api/render", &serde_json::json!({ "model": MODEL }));
    server.wait_until("the revocation", |server| ask(server).status != 200);
    ask(&server).is_error(500, "strict-failure");
    scratch.run("lock").succeeds();
    server.wait_until("recovery", |server| ask(server).status == 200);
}

#[test]
fn lock_never_writes_an_empty_first_lock_or_pins_a_plugin_that_fails_its_cases() {
    let dir = Scratch::new();
    dir.write("plugins/a-1.md", "+++\nname = \"a\"\nversion = \"1.0.0\"\n+++\nOne.");
    dir.run("lock").exits(2).says(&["no plugin to pin", "--plugins"]);
    assert!(!dir.path("host.lock").exists());

    dir.run("lock --plugins plugins").succeeds();
    let pinned = dir.read("host.lock");
    dir.run("lock").exits(2).says(&["no plugin to pin", "--plugins"]);
    dir.write("plugins/a-2.md", "+++\nname = \"a\"\nversion = \"2.0.0\"\ncases = [{ model = \"x\", contains = [\"One.\"] }]\n+++\nTwo.");
    dir.run("lock --plugins plugins a@2.0.0").exits(1).says(&["a 2.0.0", "is not pinned"]);
    assert_eq!(dir.read("host.lock"), pinned);
}
