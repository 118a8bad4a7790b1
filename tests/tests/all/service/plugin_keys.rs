//! Every key under `[plugins.NAME]`, changed under a running server.

use serde_json::json;

use crate::service::*;

/// The answer to `request` once the server has taken up `config`.
fn answer_with(scratch: &Scratch, server: &Server, config: &str, request: &Value) -> Value {
    let generation = |server: &Server| server.get("/api/plugins").json()["generation"].as_u64();
    let before = generation(server);
    configure(scratch, config);
    server.wait_until("a reload", |server| generation(server) > before);
    server.post("/api/render", request).json()
}

fn has(answer: &Value, half: &str, text: &str) -> bool {
    answer[half].as_str().unwrap().contains(text)
}

#[test]
fn enabled_priority_models_and_deny() {
    let scratch = set_up("");
    for name in ["first", "second"] {
        let guest =
            Guest::new().prefix(&format!("{name} prefix")).suffix(&format!("{name} suffix"));
        scratch.plugin(
            name,
            &guest.section("execution_bias", &format!("{name} bias")).hint("by", name),
        );
    }
    let server = scratch.serve("");
    let with = |keys: &str| {
        answer_with(
            &scratch,
            &server,
            &format!("[plugins.first]\n{keys}"),
            &json!({ "model": MODEL }),
        )
    };
    assert!(has(&with(""), "stable", "first bias"));

    let disabled = with("enabled = false");
    assert!(!has(&disabled, "stable", "first"));
    assert_eq!(plugin(&disabled, "first")["reason"], "disabled by the operator");

    let demoted = with("priority = -1");
    assert!(has(&demoted, "stable", "second bias") && has(&demoted, "stable", "first prefix"));

    assert_eq!(plugin(&with("models = [\"my-*\"]"), "first")["status"], "skipped");
    assert!(has(&server.render("my-local"), "stable", "first bias"));

    let denied = with("deny = [\"execution_bias\", \"request_hints\"]");
    assert!(has(&denied, "stable", "second bias") && has(&denied, "stable", "first prefix"));
    assert_eq!(denied["hints"]["by"], "second");
    let denied = with("deny = [\"stable_prefix\", \"dynamic_suffix\"]");
    assert!(!has(&denied, "stable", "first prefix") && !has(&denied, "dynamic", "first suffix"));
    assert!(has(&denied, "stable", "first bias"));
}

#[test]
fn required() {
    let scratch = set_up("");
    scratch.plugin("crashes", &Guest::new().on_call("unreachable"));
    let server = scratch.serve("");
    assert_eq!(plugin(&server.render(MODEL), "crashes")["status"], "failed");
    let request = json!({ "model": MODEL });
    let answer = answer_with(&scratch, &server, "[plugins.crashes]\nrequired = true", &request);
    assert_eq!(answer["error"]["causes"][0]["code"], "plugin-trapped");
    server.post("/api/render", &request).is_error(500, "required-plugin-failed");
}

/// Instructions that make the string whose pointer and length are at `from` the one at `to`.
fn copy_string(from: &str, to: usize) -> String {
    format!("(memory.copy (i32.const {to}) {from} (i32.const 8))")
}

#[test]
fn settings() {
    let scratch = set_up("");
    let first_value = "(i32.add (local.get $settings) (i32.const 8))";
    let echo = Guest::new().prefix("-").on_call(&copy_string(first_value, Guest::STABLE + 8));
    let manifest =
        "name = \"echo\"\nversion = \"1.0.0\"\n[settings.tone]\nvalues = [\"drab\", \"grand\"]";
    scratch.pack("plugins/echo.wasm", manifest, &echo);
    let server = scratch.serve("");
    assert!(stable(&server).contains("drab"));
    let with = |tone: &str| {
        let config = format!("[plugins.echo]\nsettings = {{ tone = \"{tone}\" }}");
        answer_with(&scratch, &server, &config, &json!({ "model": MODEL }))
    };
    assert!(has(&with("grand"), "stable", "grand"));
    assert_eq!(plugin(&with("loud"), "echo")["status"], "failed");
}

#[test]
fn read_message() {
    let scratch = set_up("");
    let field = |offset| format!("(i32.add (local.get $args) (i32.const {offset}))");
    let echo = copy_string(&field(MESSAGE + 4), Guest::TURN + 8);
    let code = format!("(if (i32.load8_u {}) (then {echo}))", field(MESSAGE));
    scratch.plugin("echo", &Guest::new().turn_suffix("No message.").on_turn(&code));
    let server = scratch.serve("");
    let request = json!({ "model": MODEL, "turn": { "message": "My own words." } });
    let with =
        |keys: &str| answer_with(&scratch, &server, &format!("[plugins.echo]\n{keys}"), &request);
    assert!(has(&with(""), "dynamic", "No message."));
    assert!(has(&with("read-message = true"), "dynamic", "My own words."));
}

/// Where the turn's `option<string>` for the message is among a turn call's arguments.
const MESSAGE: usize = 52 + 44;
