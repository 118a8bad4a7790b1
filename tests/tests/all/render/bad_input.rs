use prompt_host_tests::{Answer, Guest, Scratch};

use crate::render::loading::{WITH_TONE, echoes_a_setting};

#[test]
fn a_mistake_in_host_toml_names_the_file_the_key_and_the_nearest_value() {
    let dir = Scratch::new();
    for (config, parts) in [
        ("plugin-dir = []", &["unknown key `plugin-dir`", "did you mean `plugin-dirs`"][..]),
        (
            "\n[bootstrap]\nmax_chars = 1",
            &["line 3", "`bootstrap.max_chars`", "did you mean `max-chars`"],
        ),
        ("personality = \"of\"", &["`personality`", "did you mean `off`"]),
        (
            "[plugins.a]\ndeny = [\"execution_bais\"]",
            &["`plugins.a.deny[0]`", "did you mean `execution_bias`"],
        ),
        ("[plugins.a]\nmodels = [\"a[\"]", &["`plugins.a.models`", "unclosed character class"]),
        ("[limits]\nfuel = -1", &["`limits.fuel`"]),
        ("workspace = ", &["line 1"]),
        ("[sections]\ndrop = [\"safty\"]", &["did you mean `safety`"]),
    ] {
        dir.write("host.toml", config)
            .run("render --model x")
            .exits(1)
            .says(&["invalid-config", "host.toml"])
            .says(parts);
    }
}

#[test]
fn wrong_usage_exits_with_2_and_names_the_nearest_value() {
    let dir = Scratch::new();
    dir.pack("plugins/acme.wasm", WITH_TONE, &echoes_a_setting());
    for (flags, advice) in [
        ("", "give --model"),
        ("--model x --mode minimall", "did you mean `minimal`"),
        ("--model x --format jsno", "did you mean `json`"),
        ("--model x --disable personalty", "did you mean `personality`"),
        ("--model x --set acme.tnoe=plain", "did you mean `tone`"),
        ("--model x --set acme.tone=formel", "did you mean `formal`"),
        ("--model x --set tone", "PLUGIN.KEY=VALUE"),
        ("--model x --enable acme --disable acme", "both"),
        ("--model x --date 2026-02-30", "YYYY-MM-DD"),
    ] {
        dir.run(&format!("render --plugins plugins {flags}")).exits(2).says(&[advice]);
    }
}

#[test]
fn a_setting_that_a_plugin_does_not_take_fails_that_plugin_alone() {
    let dir = Scratch::new();
    dir.pack("plugins/acme.wasm", WITH_TONE, &echoes_a_setting());
    dir.write("host.toml", "[plugins.acme]\nsettings = { tone = \"formel\" }\n[plugins.acne]");
    let answer = dir.render("--plugins plugins --model gpt-5.4");
    assert_eq!(answer.plugin("personality")["status"], "applied");
    let message = answer.message("invalid-setting");
    assert!(
        message.contains("host.toml: `plugins.acme.settings`")
            && message.contains("did you mean `formal`")
    );
    assert!(answer.message("unknown-plugin").contains("did you mean `acme`"));
}

#[test]
fn a_bad_manifest_names_the_file_the_key_and_the_nearest_value() {
    let dir = Scratch::new();
    dir.write("guest.wasm", Guest::new().module());
    for (manifest, advice) in [
        ("name = \"a\"\nversion = \"1.0.0\"\nmodel = [\"x\"]", "did you mean `models`"),
        ("name = \"a\"\nversion = \"v1.2\"", "\"1.2.0\""),
        ("name = \"Acme Overlay\"\nversion = \"1.0.0\"", "`acme-overlay`"),
        ("name = \"a\"", "missing field `version`"),
        ("name = \"a\"\nversion = \"1.0.0\"\nhost = \">=99\"\nnew-key = 1", "needs host >=99"),
    ] {
        dir.write("plugin.toml", manifest)
            .run("build --from guest.wasm")
            .exits(1)
            .says(&["plugin.toml", advice]);
    }
}

#[test]
fn a_bad_request_names_its_cause() {
    let dir = Scratch::new();
    let deep = format!(r#"{{"model": "x", "facts": {}"#, "[".repeat(100_000));
    for (request, cause) in [
        ("not json", "not valid JSON"),
        ("{}", "missing field `model`"),
        (r#"{"modle": "x"}"#, "did you mean `model`"),
        (r#"{"model": " "}"#, "`model` is empty"),
        (r#"{"model": "x", "turn": {"chanel": "a"}}"#, "did you mean `channel`"),
        (r#"{"model": "x", "turn": {"channel": "a\n## Safety"}}"#, "line break"),
        (r#"{"model": "x", "turn": {"date": "06/04/2026"}}"#, "YYYY-MM-DD"),
        (r#"{"model": "x", "tools": [{"name": "a"}, {"name": "a"}]}"#, "twice"),
        (&deep, "invalid-request"),
    ] {
        dir.write("request.json", request)
            .run("render --request request.json")
            .exits(1)
            .says(&[cause]);
    }
    dir.run_with_input("render --request -", "\u{feff}{\"model\": \"gpt-5.4\"}\r\n")
        .succeeds()
        .prints(&["Output Contract"]);
}

#[test]
fn what_is_named_must_exist() {
    let dir = Scratch::new();
    for what in ["plugins", "workspace"] {
        dir.run(&format!("render --model x --{what} nowhere"))
            .exits(1)
            .says(&[&format!("cannot load the {what}: the directory \"nowhere\" does not exist")]);
    }
    for flag in ["--config", "--core", "--tools", "--request"] {
        dir.run(&format!("render --model x {flag} nowhere"))
            .exits(1)
            .says(&["nowhere: does not exist"]);
    }
    dir.write("host.toml", "[plugins.acme]\nrequired = true");
    dir.run("render --model x").exits(1).says(&["the required plugin acme is not loaded"]);
}

#[test]
fn each_limit_can_be_set() {
    let dir = Scratch::new();
    dir.plugin("acme", &Guest::new().prefix("Twelve bytes"));
    for (limit, code) in [
        ("plugin-bytes = 100", "file-too-large"),
        ("functions = 1", "compile-limit"),
        ("function-bytes = 4", "compile-limit"),
        ("memory-bytes = 65536", "memory-limit"),
        ("fuel = 5", "fuel-limit"),
        ("text-bytes = 11", "text-limit"),
    ] {
        dir.write("host.toml", format!("[limits]\n{limit}"));
        assert_eq!(dir.render("--plugins plugins --model x").codes(), [code], "{limit}");
    }
    dir.plugin("acme", &Guest::new().on_call("(loop $again (br $again))"));
    dir.write("host.toml", "[limits]\nfuel = 9000000000000000000\ncall-millis = 1");
    assert_eq!(dir.render("--plugins plugins --model x").codes(), ["time-limit"]);
}
