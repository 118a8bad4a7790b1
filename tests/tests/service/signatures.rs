//! `[trust] keys`, with keys and signatures from the stock `minisign`.

use prompt_host_tests::Run;

use crate::*;

fn minisign(scratch: &Scratch, line: &str) {
    Run::of(scratch.command("minisign").args(line.split_whitespace())).succeeds();
}

/// Makes `NAME.key`, and returns the public key's line.
fn new_key(scratch: &Scratch, name: &str) -> String {
    minisign(scratch, &format!("-G -W -p {name}.pub -s {name}.key"));
    scratch.read(&format!("{name}.pub")).lines().last().unwrap().into()
}

fn trust(scratch: &Scratch, keys: &[&str]) {
    configure(scratch, &format!("[trust]\nkeys = {keys:?}"));
}

#[test]
#[ignore = "needs minisign"]
fn only_a_file_that_a_trusted_key_signed_is_loaded() {
    let scratch = set_up("");
    let keys = [new_key(&scratch, "ours"), new_key(&scratch, "vendor"), new_key(&scratch, "other")];
    trust(&scratch, &[&keys[0], &scratch.read("vendor.pub")]);
    let render = || scratch.run(&format!("render --model {MODEL} --strict"));
    scratch.write("plugins/acme.wasm", component(&scratch, "acme", "1.0.0", ""));
    render().exits(1).says(&["signature-missing", "minisign -Sm plugins/acme.wasm"]);
    scratch.run("lock acme").exits(1).says(&["signature-missing"]);

    minisign(&scratch, "-S -s other.key -m plugins/acme.wasm");
    render().exits(1).says(&["signature-invalid", "not trusted", "[trust]"]);
    for signer in ["ours.key", "vendor.key -l", "vendor.key"] {
        minisign(&scratch, &format!("-S -s {signer} -m plugins/acme.wasm"));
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
    minisign(&scratch, "-S -s ours.key -m plugins/acme.wasm");
    scratch.run("lock").succeeds();
    remove(&scratch, "plugins/acme.wasm.minisig");
    render().exits(1).says(&["signature-missing"]);
    scratch.write("plugins/acme.wasm", component(&scratch, "acme", "2.0.0", ""));
    minisign(&scratch, "-S -s ours.key -m plugins/acme.wasm");
    render().exits(1).says(&["plugin-not-pinned"]);
}

#[test]
#[ignore = "needs minisign"]
fn a_server_follows_signatures_and_keys() {
    let scratch = set_up("");
    let (ours, other) = (new_key(&scratch, "ours"), new_key(&scratch, "other"));
    trust(&scratch, &[&ours]);
    let sign = || minisign(&scratch, "-S -s ours.key -m plugins/acme.md");
    scratch.write("plugins/acme.md", markdown("acme", "1.0.0"));
    let server = scratch.serve("");
    assert!(!stable(&server).contains("acme says"));
    sign();
    wait_for_text(&server, "acme says 1.0.0.");

    scratch.move_in("plugins/acme.md", markdown("acme", "1.1.0"));
    wait_for_problem(&server, "signature-invalid");
    assert!(stable(&server).contains("acme says 1.0.0."));
    sign();
    wait_for_text(&server, "acme says 1.1.0.");

    trust(&scratch, &[&other]);
    server.wait_until("the revocation", |server| !stable(server).contains("acme says"));
}

#[test]
fn a_key_that_is_not_one_is_an_error() {
    let scratch = set_up("");
    trust(&scratch, &["vendor.pub"]);
    scratch.run("list").exits(1).says(&["trust.keys", "last line of the .pub file"]);
}
