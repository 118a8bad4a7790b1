use prompt_host_tests::{Answer, Guest, Run, Scratch, column, repo};

#[test]
fn the_example_set_up_passes_every_trial() {
    let dir = Scratch::new();
    let mut command = dir.host();
    command.args(["check", "--format", "json", "--config"]).arg(repo("examples/host.toml"));
    let report = Run::of(command.arg("--tools").arg(repo("examples/tools.json"))).succeeds().json();
    assert_eq!(column(&report["trials"], "name").len(), 4);
    assert!(
        report["trials"]
            .as_array()
            .unwrap()
            .iter()
            .all(|trial| trial["passed"] == true && trial["renders"] != 0)
    );
    let subjects = report["subjects"].to_string();
    for covered in ["team-main", "minimal", "local-models", "mimo-overlay", "openai-gpt5-overlay"] {
        assert!(subjects.contains(covered), "{covered} is not in {subjects}");
    }
    assert_eq!(report.message("varies-by-turn"), "mimo-overlay varies by turn: `dynamic_suffix`");
}

#[test]
#[cfg(target_os = "linux")]
fn fails_on_a_file_that_changes_and_names_it_with_the_first_byte() {
    let dir = Scratch::new();
    dir.link("workspace/MEMORY.md", "/proc/sys/kernel/random/uuid");
    dir.write(
        "host.toml",
        "workspace = \"workspace\"\nallow-links = [\"/proc/sys/kernel/random\"]",
    );
    let run = dir.run("check --model x").exits(1).prints(&["FAILED"]);
    run.says(&["a second process: x, full, agent main: file:MEMORY.md, `project_context` differs at byte 1"]);
}

#[test]
fn a_failing_plugin_fails_it_and_a_warning_does_under_strict() {
    let dir = Scratch::new();
    dir.plugin("acme", &Guest::new().section("execution_bias", "Mine."));
    let request = r#"{"model": "gpt-5.4"}"#;
    dir.run_with_input("check --plugins plugins --request -", request)
        .succeeds()
        .says(&["section-conflict"]);
    dir.run("check --plugins plugins --model gpt-5.4 --strict").exits(1);
    dir.plugin(
        "acme",
        &Guest::new().prefix("A.").on_call("(if (local.get $mode) (then unreachable))"),
    );
    dir.run("check --plugins plugins --model x").exits(1).says(&["plugin-trapped"]);
}

#[test]
fn warns_of_a_stable_half_below_the_cache_minimum_and_names_a_hint_that_varies() {
    let dir = Scratch::new();
    let check = |flags: &str| {
        dir.run(&format!("check --format json --model gpt-5.4 {flags}")).succeeds().json()
    };
    assert!(check("").message("below-cache-minimum").contains("1024"));
    dir.write("ws/AGENTS.md", "One more rule. ".repeat(400));
    let report = check("--workspace ws --enable reasoning-sandwich --strict");
    assert_eq!(
        report.message("varies-by-turn"),
        "reasoning-sandwich varies by turn: `dynamic_suffix`, hint `reasoning-effort`"
    );
}

#[test]
fn a_request_with_a_brief_is_checked_as_a_sub_agent() {
    let request = r#"{"model": "x", "brief": {"goal": "Count the rows", "output": "A number"}}"#;
    Scratch::new()
        .run_with_input("check --request -", request)
        .succeeds()
        .prints(&["x, minimal", "checked 1 request"]);
}
