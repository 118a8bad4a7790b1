//! Compiling runs in a child process, within limits, and holds up no other change.

use std::fs;

use prompt_host_tests::{Script, Upstream};
use serde_json::json;

use crate::service::*;

/// So that the child, and not the scan before it, is what stops a costly plugin.
const NO_SCAN: &str = "[limits]\nfunctions = 10000000\nfunction-bytes = 100000000\n";

/// Minutes of work and hundreds of megabytes for the compiler, in a few kilobytes.
fn slow(scratch: &Scratch, name: &str, version: &str) -> Vec<u8> {
    let nest = format!("{}{}", "loop ".repeat(3500), "local.get 0 br_if 0 end ".repeat(3500));
    let code = format!("(func {}) (func (param i32) {nest})", "loop end ".repeat(8000));
    let guest = Guest::new().prefix("Never said.").items(&code);
    scratch.pack(".packed.wasm", &format!("name = \"{name}\"\nversion = \"{version}\""), &guest);
    fs::read(scratch.path(".packed.wasm")).unwrap()
}

fn children(server: &Server) -> Vec<String> {
    let threads = fs::read_dir(format!("/proc/{}/task", server.pid())).unwrap().flatten();
    let lists = threads.filter_map(|it| fs::read_to_string(it.path().join("children")).ok());
    lists.collect::<String>().split_whitespace().map(String::from).collect()
}

fn has_ended(pid: &str) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat")).map_or(true, |stat| stat.contains(") Z "))
}

#[test]
fn reaching_a_limit_on_compiling_is_the_plugins_failure() {
    for (limit, words) in [
        ("compile-seconds = 1", "more than 1 s of processor time"),
        ("compile-seconds = 600\ncompile-memory-bytes = 120000000", "of memory"),
    ] {
        let scratch = set_up(&format!("{NO_SCAN}{limit}"));
        scratch.write("plugins/acme.wasm", slow(&scratch, "acme", "1.0.0"));
        scratch.write("plugins/calm.md", markdown("calm", "1.0.0"));
        let run = scratch.run(&format!("render --model {MODEL}")).succeeds();
        run.prints(&["calm says"]).says(&["compile-limit", words]);
        scratch.run("validate plugins/acme.wasm").exits(1).prints(&["compile-limit", words]);
    }
}

#[test]
fn each_shape_of_small_and_costly_code_is_refused_or_stopped_while_the_server_goes_on() {
    let (get, repeat) = ("local.get 0 ", str::repeat);
    let loads: String = (0..4000).map(|it| format!("{get}i32.load offset={} ", 4 * it)).collect();
    let (branches, calls) = (format!("{get}br_if 0 "), format!("{get}if {get}{get}call $log end "));
    let shapes = [
        repeat("loop ", 2000) + &repeat(&format!("{branches}end "), 2000),
        repeat("loop end ", 20_000),
        repeat(&branches, 40_000),
        loads + &repeat(&calls, 4000) + &repeat("i32.add ", 3999) + "global.set $heap",
        repeat(&format!("{get}{get}{get}memory.copy "), 20_000),
        format!("(local {}) {}", repeat("i32 ", 5000), repeat(&branches, 5000)),
        format!("{get}f32.convert_i32_s {}drop", repeat("f32.sqrt ", 100_000)),
        format!("{get}f32.convert_i32_s f32x4.splat {}drop", repeat("f32x4.sqrt ", 100_000)),
    ];
    // The scan refuses each. Without it, the limits on the child stop those that are not optimised away.
    let limits = format!("{NO_SCAN}compile-seconds = 1\ncompile-memory-bytes = 200000000");
    for (config, shapes) in [("", &shapes[..]), (&limits, &shapes[..5])] {
        let scratch = set_up(config);
        let server = scratch.serve("");
        for (index, shape) in shapes.iter().enumerate() {
            let (name, version) = (format!("costly{index}"), format!("{index}.0.0"));
            let guest =
                Guest::new().prefix("Never said.").items(&format!("(func (param i32) {shape})"));
            scratch.pack(
                ".packed.wasm",
                &format!("name = \"{name}\"\nversion = \"1.0.0\""),
                &guest,
            );
            scratch.move_in("plugins/costly.wasm", fs::read(scratch.path(".packed.wasm")).unwrap());
            scratch.move_in("plugins/calm.md", markdown("calm", &version));
            wait_for_text(&server, &format!("calm says {version}."));
            server.wait_until(&name, |server| {
                diagnostics(server)
                    .iter()
                    .any(|it| it["code"] == "compile-limit" && it["plugin"] == *name)
            });
        }
    }
}

#[test]
fn while_a_plugin_compiles_its_last_version_serves_and_every_other_change_goes_live() {
    let scratch = set_up(&format!("{NO_SCAN}compile-seconds = 600"));
    scratch.write("plugins/acme.wasm", component(&scratch, "acme", "1.0.0", ""));
    for (file, name, version) in
        [("a", "bad", "1.0.0"), ("b", "back", "1.0.0"), ("c", "back", "2.0.0")]
    {
        scratch.write(&format!("plugins/{file}.md"), markdown(name, version));
    }
    let server = scratch.serve("--strict");
    scratch.move_in("plugins/acme.wasm", slow(&scratch, "acme", "2.0.0"));
    let said = wait_for_problem(&server, "plugin-compiling")["message"].to_string();
    assert!(said.contains("acme 2.0.0 is being compiled; 1.0.0, the last good version"), "{said}");
    let compiler = children(&server);
    assert_eq!(compiler.len(), 1);

    remove(&scratch, "plugins/a.md");
    server.wait_until("the removal", |server| !stable(server).contains("bad says"));
    remove(&scratch, "plugins/c.md");
    wait_for_text(&server, "back says 1.0.0.");
    scratch.move_in("plugins/new.wasm", component(&scratch, "new", "1.0.0", ""));
    wait_for_text(&server, "new says 1.0.0.");
    assert!(stable(&server).contains("acme says 1.0.0."));
    assert_eq!(children(&server), compiler, "it is the same compile all along");

    remove(&scratch, "plugins/acme.wasm");
    server.wait_until("the child's end", |server| children(server).is_empty());
    server.wait_until("the removal", |server| !stable(server).contains("acme says"));
}

#[test]
fn a_conversation_that_begins_while_a_rollback_compiles_gets_the_plugin_afterwards() {
    let scratch = set_up(&format!("{NO_SCAN}compile-seconds = 600"));
    scratch.write("plugins/old.wasm", slow(&scratch, "acme", "1.0.0"));
    scratch.write("plugins/new.md", markdown("acme", "2.0.0"));
    let upstream = Upstream::answering(|_| Script::json(200, &json!({})));
    let server = scratch.serve(&format!("--upstream {}/v1", upstream.url));
    let plugins_of_a_turn = || {
        let body = json!({"model": MODEL, "messages": [{"role": "user", "content": "hi"}]});
        let session = [("x-prompt-host-conversation", "one")];
        let reply = server.send("POST", "/v1/chat/completions", &session, &body.to_string());
        reply.has_status(200).header("x-prompt-host-plugins").to_owned()
    };
    remove(&scratch, "plugins/new.md");
    wait_for_problem(&server, "plugin-compiling");
    assert_eq!(plugins_of_a_turn(), "");
    scratch.move_in("plugins/old.wasm", component(&scratch, "acme", "1.0.0", ""));
    wait_for_text(&server, "acme says 1.0.0.");
    assert_eq!(plugins_of_a_turn(), "acme@1.0.0");
}

#[test]
fn no_render_goes_on_without_a_required_plugin_that_is_compiling() {
    let limits = format!("{NO_SCAN}compile-seconds = 600");
    let scratch = set_up(&limits);
    let upstream = Upstream::answering(|_| Script::head(200, &[]));
    let server = scratch.serve(&format!("--upstream {}/v1", upstream.url));
    scratch.move_in("plugins/guard.wasm", slow(&scratch, "guard", "1.0.0"));
    wait_for_problem(&server, "plugin-compiling");
    configure(&scratch, &format!("{limits}\n[plugins.guard]\nrequired = true"));
    let render = || server.post("/api/render", &json!({"model": MODEL}));
    server.wait_until("the refusal", |_| render().status != 200);
    render().is_error(500, "required-plugin-failed");
    // This refusal will pass, so a client is left to retry it.
    let reply = server.post("/v1/chat/completions", &json!({"model": MODEL, "messages": []}));
    assert_eq!(reply.has_status(500).header("x-should-retry"), "");
}

#[test]
fn a_compiler_that_is_killed_again_and_again_holds_up_no_removal() {
    let scratch = set_up(&format!("{NO_SCAN}compile-seconds = 600"));
    scratch.write("plugins/bad.md", markdown("bad", "1.0.0"));
    let server = scratch.serve("");
    let kill_compilers = || {
        for pid in children(&server) {
            scratch.command("kill").args(["-KILL", &pid]).output().unwrap();
        }
    };
    scratch.move_in("plugins/acme.wasm", slow(&scratch, "acme", "1.0.0"));
    remove(&scratch, "plugins/bad.md");
    server.wait_until("the removal, and a fault that names the plugin", |server| {
        kill_compilers();
        let is_fault = |it: &Value| it["code"] == "host-fault" && it["plugin"] == "acme";
        !stable(server).contains("bad says") && diagnostics(server).iter().any(is_fault)
    });
    server.wait_until("another try", |server| !children(server).is_empty());

    configure(&scratch, "limits.compile-memory-bytes = 4000000");
    scratch.run("list").exits(1).says(&["compile-memory-bytes", "at least"]);
}

#[test]
fn under_a_lock_the_last_version_serves_until_the_newly_pinned_one_is_ready() {
    let scratch = set_up(&format!("{NO_SCAN}compile-seconds = 600"));
    scratch.write("plugins/acme-1.wasm", component(&scratch, "acme", "1.0.0", ""));
    scratch.run("lock").succeeds();
    let server = scratch.serve("");
    scratch.move_in("plugins/acme-2.wasm", slow(&scratch, "acme", "2.0.0"));
    let listed = scratch.run("list --format json").json();
    let files = listed["plugins"].as_array().unwrap();
    let sha256 = &files.iter().find(|it| it["version"] == "2.0.0").unwrap()["sha256"];
    let pin = format!("format-version = 1\n[plugins.acme]\nversion = \"2.0.0\"\nsha256 = {sha256}");
    scratch.move_in("host.lock", pin);
    wait_for_problem(&server, "plugin-compiling");
    assert!(stable(&server).contains("acme says 1.0.0."));
}

#[test]
fn a_compiler_that_is_killed_is_no_fault_of_the_plugin_and_none_outlives_the_server() {
    let scratch = set_up(&format!("{NO_SCAN}compile-seconds = 600"));
    let (server, witness) = (scratch.serve(""), scratch.serve("--plugins ."));
    scratch.move_in("plugins/acme.wasm", slow(&scratch, "acme", "1.0.0"));
    wait_for_problem(&server, "plugin-compiling");
    let first = children(&server).remove(0);
    prompt_host_tests::Run::of(scratch.command("kill").args(["-KILL", &first])).succeeds();
    let mut second = None;
    server.wait_until("another try", |server| {
        second = children(server).pop().filter(|pid| *pid != first);
        second.is_some()
    });
    assert!(!server.log_with("host-fault").contains("compile-limit"));
    drop(server);
    witness.wait_until("the orphan's end", |_| second.as_deref().is_some_and(has_ended));
}

#[test]
fn a_call_that_is_stopped_for_longer_than_its_limit_gives_its_text() {
    let scratch = set_up("[limits]\ncall-millis = 1500\nfuel = 100000000000");
    let count = "(loop $more (br_if $more (i32.lt_u \
        (local.tee $i (i32.add (local.get $i) (i32.const 1))) (i32.const 300000000))))";
    scratch.plugin("acme", &Guest::new().prefix("acme counted.").on_call(count));
    let server = scratch.serve("");
    let signal = |name: &str| {
        let pid = server.pid().to_string();
        prompt_host_tests::Run::of(scratch.command("kill").args([name, &pid])).succeeds();
    };
    let text = std::thread::scope(|scope| {
        let render = scope.spawn(|| stable(&server));
        // Each stop is over a tick long, and together they are far over the limit.
        while !render.is_finished() {
            signal("-STOP");
            std::thread::sleep(Duration::from_millis(150));
            signal("-CONT");
        }
        render.join().unwrap()
    });
    assert!(text.contains("acme counted."), "{text}");
}
