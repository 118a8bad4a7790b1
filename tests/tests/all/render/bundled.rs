use prompt_host_tests::{Answer, Scratch, Script, Upstream, column, repo};
use serde_json::{Value, json};

#[test]
fn each_family_gets_its_own_overlay_and_the_personality() {
    let dir = Scratch::new();
    for (model, own, other) in [
        ("gpt-5.4", "openai-gpt5-overlay", "mimo-overlay"),
        ("mimo-v2-pro", "mimo-overlay", "openai-gpt5-overlay"),
    ] {
        let answer = dir.render(&format!("--model {model}"));
        assert_eq!(answer.section("stable_prefix")["source"], format!("plugin:{own}"));
        assert_eq!(answer.section("execution_bias")["source"], format!("plugin:{own}"));
        assert_eq!(answer.section("interaction_style")["source"], "plugin:personality");
        assert_eq!(answer.plugin(other)["status"], "skipped");
        assert_eq!(answer.codes(), [""; 0]);
    }
    assert_eq!(dir.render("--model gpt-5.4")["hints"]["verbosity"], "low");
}

#[test]
fn another_model_gets_none_and_is_told_why() {
    let run = Scratch::new().run("render --model claude-opus-4-6").succeeds().says(&[
        "no plugin applies to `claude-opus-4-6`",
        "mimo-overlay: model `claude-opus-4-6` matches none of mimo-*",
    ]);
    assert!(!run.stdout.contains("Output Contract") && !run.stdout.contains("Interaction Style"));
}

#[test]
fn personality_off_removes_the_interaction_style_and_nothing_else() {
    let dir = Scratch::new();
    let (on, off) =
        (dir.render("--model gpt-5.4"), dir.render("--model gpt-5.4 --personality OFF"));
    let style = format!("{}\n\n", on.section("interaction_style")["text"].as_str().unwrap());
    assert_eq!(off.stable(), on.stable().replace(&style, ""));
    assert_ne!(off.stable(), on.stable());
    assert_eq!((off.dynamic(), &off["hints"]), (on.dynamic(), &on["hints"]));
    assert_eq!(dir.render("--model gpt-5.4 --personality friendly"), on);
}

#[test]
fn a_whole_overlay_can_be_switched_off() {
    let answer = Scratch::new().render("--model gpt-5.4 --disable openai-gpt5-overlay");
    assert_eq!(answer.section("execution_bias")["source"], "core");
    assert_eq!(answer.plugin("openai-gpt5-overlay")["reason"], "disabled by the operator");
}

#[test]
fn the_date_lands_below_the_boundary() {
    let dir = Scratch::new();
    let dated = dir.render("--model xiaomi/MiMo-v2-pro[1m] --date 2026-04-06");
    assert!(dated.dynamic().ends_with("Today's date is 2026-04-06."));
    assert_eq!(dated.stable(), dir.render("--model mimo-v2-pro").stable());
}

#[test]
fn text_and_json_agree_and_the_fingerprint_is_the_sha256_of_the_half() {
    let dir = Scratch::new();
    let answer = dir.render("--model gpt-5.4");
    let text = dir.run("render --model gpt-5.4").succeeds().stdout;
    assert_eq!(text, format!("{}\n\n{}\n", answer.stable(), answer.dynamic()));

    // The digest of "abc", from FIPS 180-2.
    let abc = "sha256:ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
    let own = dir.write("core.md", "abc").render("--model other --core core.md");
    assert_eq!(own["fingerprint"]["stable"], abc);
}

const FAMILIES: [&str; 8] =
    ["deepseek", "gemini", "glm", "gpt-oss", "kimi", "minimax", "mistral", "qwen"];

fn loaded(dir: &Scratch, flags: &str) -> Vec<String> {
    let listed = dir.run(&format!("list --format json {flags}")).succeeds().json();
    let loaded = listed["plugins"].as_array().unwrap().iter().filter(|it| it["status"] == "loaded");
    loaded.map(|it| it["name"].as_str().unwrap().into()).collect()
}

#[test]
fn each_plugin_is_bundled_and_passes_strict_validation() {
    let dir = Scratch::new();
    let bundled = loaded(&dir, "--enable *");
    for folder in std::fs::read_dir(repo("plugins")).unwrap().map(|it| it.unwrap().path()) {
        let name = folder.file_name().unwrap().to_str().unwrap();
        assert_eq!(bundled.iter().any(|it| it == name), folder.is_dir(), "{name}");
        // Another test validates the components.
        let file = folder.join(format!("{name}.md"));
        if file.exists() {
            let file = file.to_str().unwrap();
            dir.run_args(&["validate", "--strict", file, "--allow-fields", "store"]).succeeds();
        }
    }
}

#[test]
fn only_the_bundled_overlay_may_take_store_out_with_no_grant() {
    let dir = Scratch::new();
    let body = r#"{"model":"mistral-large-latest","store":false,"messages":[]}"#;
    let apply = |flags| {
        let line = format!("apply --api openai-chat --enable mistral-overlay {flags}");
        dir.run_with_input(&line, body).succeeds()
    };
    assert_eq!(apply("--provider mistral").json().get("store"), None);
    assert_eq!(apply("--provider vllm").stdout, body);

    dir.write("own/mistral-overlay.md", "+++\n[[request]]\nremove = ['store']\n+++");
    assert_eq!(apply("--provider mistral --plugins own").says(&["field-not-granted"]).stdout, body);
}

#[test]
fn the_families_overlays_are_listed_but_change_no_request_or_report_until_enabled() {
    let dir = Scratch::new();
    let listed = dir.run("list").succeeds().stdout;
    assert!(listed.find("SOURCE").unwrap() < 100, "{listed}");
    for family in FAMILIES {
        assert!(listed.contains(&format!("pass `--enable {family}-overlay`")), "{listed}");
    }
    let answer = dir.render("--model qwen3.5-4b");
    let reported = ["mimo-overlay", "openai-gpt5-overlay", "personality", "reasoning-sandwich"];
    assert_eq!(column(&answer["plugins"], "name"), reported);

    let body = r#"{"model":"gpt-oss-20b","messages":[]}"#;
    let apply = |flags| dir.run_with_input(&format!("apply --api openai-chat {flags}"), body);
    assert_eq!(apply("").succeeds().stdout, body);
    apply("--enable *-overlay").succeeds().prints(&[r#""temperature":1"#]);
}

#[test]
fn a_family_overlay_never_stands_in_for_the_operators_plugin_of_its_name() {
    let dir = Scratch::new();
    dir.write("host.toml", "[plugins.qwen-overlay]\nrequired = true");
    dir.write("own/qwen-overlay.md", "+++\n+++\nBe brief.");
    assert_eq!(dir.render("--model qwen3-8b --plugins own").codes(), [""; 0]);
    dir.write("own/qwen-overlay.md", "+++\nversion = 3\n+++\nBe brief.");
    dir.run("render --model qwen3-8b --plugins own").says(&["required plugin qwen-overlay failed"]);
}

#[test]
fn a_glob_switches_each_plugin_that_fits_it_and_a_name_wins() {
    let dir = Scratch::new();
    assert_eq!(loaded(&dir, "--disable * --enable qwen-overlay"), ["qwen-overlay"]);
    assert_eq!(
        loaded(&dir, "--enable *-OVERLAY --disable [a-m]* --disable personality"),
        ["openai-gpt5-overlay", "qwen-overlay"]
    );
    for flag in ["--enable *-overly", "--disable x?", "--enable [a"] {
        let given = flag.split_once(' ').unwrap().1;
        dir.run(&format!("list {flag}")).exits(2).says(&[&format!("there is no plugin `{given}`")]);
    }
}

#[test]
fn status_names_an_overlay_that_is_off_and_would_act_on_the_traffic() {
    let dir = Scratch::new();
    let upstream = Upstream::answering(|_| Script::json(200, &json!({})));
    let url = &upstream.url;
    dir.write(
        "host.toml",
        format!("[upstreams.routed]\nurl = '{url}/v1'\nprovider = 'openrouter'"),
    );
    let flags = format!("--upstream {url}/v1 --disable mistral-* --enable minimax-overlay");
    let server = dir.serve(&flags);
    let models = ["qwen3.5-4b", "qwen3.5-4b", "mistral-nemo", "minimax-m2", "llama-3"];
    for (path, model) in
        models.map(|it| ("", it)).into_iter().chain([("/to/routed", "gpt-oss-20b")])
    {
        let body = json!({"model": model, "messages": []});
        server.post(&format!("{path}/v1/chat/completions"), &body).has_status(200);
    }
    server.wait_until("the count", |it| it.get("/api/cache").json()["requests"] == 6);

    let status = |format| dir.run(&format!("status --url {} --format {format}", server.url));
    let flag = "--enable qwen-overlay";
    let expected =
        json!([{"name": "qwen-overlay", "models": ["qwen3.5-4b"], "requests": 2, "flag": flag}]);
    assert_eq!(status("json").json()["cache"]["suggested-overlays"], expected);
    assert!(!status("text").prints(&["OVERLAY THAT IS OFF", flag]).stdout.contains("kimi"));
}

#[test]
fn the_log_says_when_rules_need_a_provider_and_none_is_named() {
    let dir = Scratch::new();
    let upstream = Upstream::answering(|_| Script::json(200, &json!({})));
    let log = |flags: &str| {
        let server = dir.serve(&format!("--upstream {}/v1 --log-level info {flags}", upstream.url));
        server.log_with("listening")
    };
    let warned = log("--enable kimi-overlay");
    assert!(warned.contains("give `--provider`") && warned.contains("kimi-overlay"), "{warned}");
    for flags in ["", "--enable kimi-overlay --provider moonshot"] {
        assert!(!log(flags).contains("give `--provider`"), "{flags}");
    }
}

#[test]
fn geminis_dialect_passes_the_hosts_check() {
    let [text, number] = ["string", "number"].map(|kind| json!({"type": kind}));
    let of_any = json!({"type": "array", "items": {}});
    let definitions = json!({
        "a b": {"type": "integer", "minimum": 1, "description": "Inner."},
        "List": {"type": "array", "items": {"properties": {"more": {"$ref": "#/$defs/List"}}}},
        "Json": {"anyOf": [text, {"type": "array", "items": {"$ref": "#/$defs/Json"}}]},
        "Loop": {"$ref": "#/$defs/Loop"},
    });
    let cases = [
        (json!(true), json!({})),
        (json!({"type": "null"}), json!({"type": "null"})),
        (json!({"type": "array"}), of_any.clone()),
        (json!({"enum": ["", "a"]}), text.clone()),
        (json!({"enum": ["a", null]}), json!({"type": "string", "enum": ["a"], "nullable": true})),
        (
            json!({"enum": ["a", 0.5]}),
            json!({"anyOf": [{"type": "string", "enum": ["a"]}, number]}),
        ),
        (json!({"type": "number", "exclusiveMinimum": 0}), number.clone()),
        (
            json!({"type": ["string", "number"], "minLength": 1}),
            json!({"anyOf": [{"type": "string", "minLength": 1}, number]}),
        ),
        (
            json!({"prefixItems": [text, number]}),
            json!({"type": "array", "items": {"anyOf": [text, number]}}),
        ),
        (
            json!({"$ref": "#/$defs/a%20b", "type": "number", "minimum": 2, "description": "Outer."}),
            json!({"type": "integer", "minimum": 2, "description": "Outer.\nInner."}),
        ),
        (
            json!({"$ref": "#/$defs/List"}),
            json!({"type": "array", "items": {"type": "object", "properties": {"more": {}}}}),
        ),
        (json!({"$ref": "#/$defs/Json"}), json!({"anyOf": [text, of_any]})),
        (json!({"$ref": "#/$defs/Loop"}), json!({})),
        (json!({"$ref": "other.json"}), json!({})),
        (json!({"additionalProperties": text, "type": "object"}), json!({"type": "object"})),
    ];
    let object = |it: &Value| json!({"type": "object", "properties": {"it": it}});
    let mut cases = Vec::from(cases.map(|(own, ours)| (object(&own), object(&ours))));
    cases.push((
        json!({"oneOf": [
            {"properties": {"by": {"const": "id"}, "id": number}, "required": ["by", "id"]},
            {"properties": {"by": {"const": "name"}, "name": text}, "required": ["by", "name"]}]}),
        json!({"type": "object", "required": ["by"], "properties": {
            "by": {"type": "string", "enum": ["id", "name"]}, "id": number, "name": text}}),
    ));
    let tools = cases.iter().enumerate().map(|(index, (own, _))| {
        let mut schema = own.clone();
        schema["$defs"] = definitions.clone();
        json!({"type": "function", "name": format!("t{index:02}"), "parameters": schema})
    });
    let body = json!({"model": "gemini-2.5-pro", "input": "Hi.", "tools": Value::from_iter(tools)});
    let line = "apply --api openai-responses --strict --enable gemini-overlay";
    let sent = Scratch::new().run_with_input(line, &body.to_string()).succeeds().json();
    for (index, (own, expected)) in cases.iter().enumerate() {
        assert_eq!(sent["tools"][index]["parameters"], *expected, "{own}");
    }
}
