//! The JSON that commands print, on a set-up that fills every list and every optional field.

use prompt_host_tests::{Guest, Scratch};
use serde_json::json;

use super::{Interface, assert_kept};

pub const REQUEST: &str = r#"{"model": "acme-1", "tools": [{"name": "read", "description": "Reads."}],
    "turn": {"date": "2026-04-06"}}"#;

/// One stage passes, and one fails.
const PLAN: &str = r#"pattern = "sandwich"
model = "acme-1"
command = ["sh", "-c", "test {stage} = a && echo PASS"]
stages = [{ name = "a", goal = "Pass.", output = "A." }, { name = "b", goal = "Fail.", output = "B." }]"#;

fn manifest(version: &str, priority: u8) -> String {
    format!(
        r#"name = "acme"
        version = "{version}"
        description = "For Acme"
        models = ["acme-*"]
        priority = {priority}
        host = ">=0.1"
        settings.tone = {{ description = "Tone", default = "plain", values = ["plain", "formal"] }}
        build = {{ command = "true", output = "guest.wasm" }}

        [[cases]]
        model = "acme-1"
        provider = "acme"
        mode = "minimal"
        settings = {{ tone = "formal" }}
        contains = ["Acme"]
        absent = ["casual"]
        turn = {{ channel = "cli", capabilities = ["a"], phase = "plan", date = "2026-04-06" }}"#
    )
}

fn guest(text: &str) -> Guest {
    let guest = Guest::new().prefix(text).suffix("Last.").section("execution_bias", "Act.");
    guest.hint("verbosity", "low").turn_suffix("Now.")
}

/// Plugins that apply, fail, do not match and do not load, and a workspace with a file that is cut.
pub fn set_up() -> Scratch {
    let dir = Scratch::new();
    dir.pack("plugins/acme.wasm", &manifest("1.0.0", 1), &guest("Acme one."))
        .plugin("traps", &Guest::new().on_call("unreachable"))
        .write("plugins/other.md", "+++\nproviders = [\"other\"]\n+++\nOther.")
        .write("plugins/broken.wasm", "Not wasm.")
        .write("workspace/AGENTS.md", "A rule.\n".repeat(400))
        .write("workspace/skills/a/SKILL.md", "---\nname: a\ndescription: Tidies.\n---\nTidy.")
        .write("workspace/skills/b/SKILL.md", "No front matter.")
        .write("request.json", REQUEST)
        .write(
            "host.toml",
            "plugin-dirs = [\"plugins\"]\nworkspace = \"workspace\"\n\
             aliases.main = \"acme-1\"\nbootstrap.max-chars = 1000",
        );
    dir
}

#[test]
fn the_fields_of_each_json_report_stay() {
    let (dir, mut now) = (set_up(), Interface::default());
    let mut report = |name: &str, line: &str| {
        let run = dir.run(&format!("{line} --format json"));
        assert!(!run.stdout.is_empty(), "{line}: {}", run.stderr);
        now.add_value(&format!("{name} $"), &run.json());
        run.stdout
    };
    dir.write("one.json", report("render", "render --request request.json"));
    report("list", "list --model acme-1");
    report("check", "check --model acme-1");
    report("context", "context detail --request request.json");
    report("context", "context detail --from one.json");
    report("validate", "validate plugins");
    report("inspect", "inspect plugins/acme.wasm --model acme-1");
    report("inspect", "inspect plugins/traps.wasm --model acme-1");
    report("inspect", "inspect plugins/acme.wasm --model other-1");
    report("inspect", "inspect plugins/other.md --model acme-1");

    dir.pack("edited.wasm", &manifest("1.0.0", 2), &guest("Acme two."));
    report("diff-plugins", "diff plugins/acme.wasm edited.wasm");

    for (file, time, said) in [("a", "09:00", "Hi."), ("b", "09:05", "Hi."), ("c", "09:00", "Ho.")]
    {
        let (system, messages) =
            (format!("## Clock\n{time}"), [json!({"role": "user", "content": said})]);
        let body = json!({"model": "claude-opus-5", "max_tokens": 9, "system": system, "messages": messages});
        dir.write(&format!("{file}.json"), body.to_string());
    }
    report("diff", "diff a.json c.json");
    report("diff", "diff a.json b.json");

    report("lock", "lock acme");
    dir.pack("plugins/acme-2.wasm", &manifest("2.0.0", 1), &guest("Acme two."));
    report("lock", "lock acme");
    std::fs::remove_file(dir.path("plugins/broken.wasm")).unwrap();
    dir.write("plugins/twin.md", "+++\nname = \"other\"\nversion = \"0.0.1\"\n+++\nTwin.");
    report("lock", "lock");

    dir.write("two.json", report("render", "render --request request.json"));
    report("diff", "diff one.json two.json");

    dir.write("plan.toml", PLAN);
    report("run", "run plan.toml");
    now.add_input_schema("plan $", &dir.run("run --schema").succeeds().json());
    assert_kept("reports.txt", &now);
}
