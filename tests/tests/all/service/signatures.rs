//! `[trust] keys`, with keys and signatures that the stock `minisign` made.

use prompt_host_tests::{Run, signed};

use crate::service::*;

/// The public key alone, without its comment.
fn key_line(key: &str) -> String {
    signed::public_key(key).lines().last().unwrap().into()
}

fn trust(scratch: &Scratch, keys: &[&str]) {
    configure(scratch, &format!("[trust]\nkeys = {keys:?}"));
}

#[test]
fn only_a_file_that_a_trusted_key_signed_is_loaded() {
    let scratch = set_up("");
    trust(&scratch, &[&key_line("ours"), &signed::public_key("vendor")]);
    let put = |file| scratch.write("plugins/acme.wasm", signed::plugin(file));
    let sign = |file, key| scratch.write("plugins/acme.wasm.minisig", signed::signature(file, key));
    let render = || scratch.run(&format!("render --model {MODEL} --strict"));
    put("acme-1.0.0.wasm");
    render().exits(1).says(&["signature-missing", "minisign -Sm plugins/acme.wasm"]);
    scratch.run("lock acme").exits(1).says(&["signature-missing"]);

    sign("acme-1.0.0.wasm", "other");
    render().exits(1).says(&["signature-invalid", "not trusted", "[trust]"]);
    for signer in ["ours", "vendor-legacy", "vendor"] {
        sign("acme-1.0.0.wasm", signer);
        render().succeeds().prints(&["acme says 1.0.0."]);
    }
    let signature = scratch.read("plugins/acme.wasm.minisig");
    let with = |text: String| scratch.write("plugins/acme.wasm.minisig", text);
    with(format!("\u{feff}{}", signature.replace('\n', "\r\n")));
    render().succeeds();
    with(signature[..100].into());
    render().exits(1).says(&["not a minisign signature"]);
    with(signature.replace("timestamp:", "timestamp:1"));
    render().exits(1).says(&["signature-invalid"]);

    with(signature);
    scratch.write("plugins/acme.wasm", component(&scratch, "acme", "1.0.0", "priority = 99"));
    render().exits(1).says(&["has changed since signing", "if this is a real upgrade"]);

    // A pin does not stand in for a signature, nor a signature for a pin.
    put("acme-1.0.0.wasm");
    sign("acme-1.0.0.wasm", "ours");
    scratch.run("lock").succeeds();
    remove(&scratch, "plugins/acme.wasm.minisig");
    render().exits(1).says(&["signature-missing"]);
    put("acme-2.0.0.wasm");
    sign("acme-2.0.0.wasm", "ours");
    render().exits(1).says(&["plugin-not-pinned"]);
}

#[test]
fn a_server_follows_signatures_and_keys() {
    let scratch = set_up("");
    let (ours, other) = (key_line("ours"), key_line("other"));
    trust(&scratch, &[&ours]);
    let sign = |file| scratch.move_in("plugins/acme.md.minisig", signed::signature(file, "ours"));
    scratch.write("plugins/acme.md", signed::plugin("acme-1.0.0.md"));
    let server = scratch.serve("");
    assert!(!stable(&server).contains("acme says"));
    sign("acme-1.0.0.md");
    wait_for_text(&server, "acme says 1.0.0.");

    scratch.move_in("plugins/acme.md", signed::plugin("acme-1.1.0.md"));
    wait_for_problem(&server, "signature-invalid");
    assert!(stable(&server).contains("acme says 1.0.0."));
    sign("acme-1.1.0.md");
    wait_for_text(&server, "acme says 1.1.0.");

    trust(&scratch, &[&other]);
    server.wait_until("the revocation", |server| !stable(server).contains("acme says"));
}

#[test]
fn a_key_that_is_not_one_is_an_error() {
    let scratch = set_up("");
    trust(&scratch, &["RWQ"]);
    scratch.run("list").exits(1).says(&["trust.keys", "the path of its .pub file"]);
    trust(&scratch, &["vendor.pub"]);
    scratch.run("list").exits(1).says(&["file-missing", "vendor.pub"]);
    scratch.write("vendor.pub", "Not a key.");
    scratch.run("list").exits(1).says(&["vendor.pub: not a minisign public key"]);
}

#[test]
fn a_key_file_is_read_as_any_editor_saved_it_and_again_when_it_changes() {
    let scratch = set_up("");
    scratch.write("plugins/acme.md", signed::plugin("acme-1.0.0.md"));
    scratch.write("plugins/acme.md.minisig", signed::signature("acme-1.0.0.md", "ours"));
    let saved = format!("\u{feff}{}\n\n", signed::public_key("ours")).replace('\n', "\r\n");
    scratch.write("keys/team.pub", saved);
    configure(&scratch, "[trust.publishers.team]\nkeys = ['keys/team.pub']\nplugins = ['acme']");
    let server = scratch.serve("");
    assert!(stable(&server).contains("acme says 1.0.0."));
    scratch.move_in("keys/team.pub", signed::public_key("other"));
    server.wait_until("the new key", |server| !stable(server).contains("acme says"));
}

#[test]
#[ignore = "needs minisign"]
fn the_command_that_the_hint_gives_signs_a_plugin() {
    let scratch = set_up("");
    let minisign = |line: &str| Run::of(scratch.command("minisign").args(line.split(' ')));
    minisign("-G -W -p ours.pub -s ours.key").succeeds();
    trust(&scratch, &["ours.pub"]);
    scratch.write("plugins/acme.wasm", component(&scratch, "acme", "1.0.0", ""));
    let render = || scratch.run(&format!("render --model {MODEL} --strict"));
    render().exits(1).says(&["minisign -Sm plugins/acme.wasm"]);
    minisign("-Sm plugins/acme.wasm -s ours.key").succeeds();
    render().succeeds().prints(&["acme says 1.0.0."]);
}

#[test]
#[ignore = "needs minisign"]
fn a_plugin_with_no_name_is_trusted_only_under_the_name_that_was_signed() {
    let scratch = set_up("");
    let minisign = |line: &str| Run::of(scratch.command("minisign").args(line.split(' ')));
    minisign("-G -W -p ours.pub -s ours.key").succeeds();
    trust(&scratch, &["ours.pub"]);
    for (manifest, name, code) in
        [("", "Style-1.0.0", 0), ("", "policy", 1), ("name = 'own'", "policy", 0)]
    {
        let text = format!("+++\n{manifest}\n+++\nSigned text.");
        let file = format!("plugins/{name}.md");
        scratch.write("new/style.md", &text).write(&file, &text);
        minisign(&format!("-Sm new/style.md -s ours.key -x {file}.minisig")).succeeds();
        let run = scratch.run(&format!("render --model {MODEL} --strict")).exits(code);
        assert_eq!(run.stderr.contains("was signed as style.md"), code == 1, "{run:?}");
        assert_eq!(run.stdout.contains("Signed text."), code == 0, "{run:?}");
        std::fs::remove_file(scratch.path(&file)).unwrap();
    }
}
