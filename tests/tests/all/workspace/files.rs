use std::fs;

use prompt_host::Request;
use prompt_host_tests::{Answer, Run, Scratch, column};
use serde_json::{Value, json};

use crate::workspace::{render, render_request};

const NAMES: [&str; 7] =
    ["AGENTS.md", "SOUL.md", "IDENTITY.md", "USER.md", "TOOLS.md", "BOOTSTRAP.md", "MEMORY.md"];

fn injected(answer: &Value) -> Vec<&str> {
    column(&answer["sections"], "source")
        .into_iter()
        .filter_map(|source| source.strip_prefix("file:"))
        .collect()
}

fn status<'a>(answer: &'a Value, name: &str) -> &'a str {
    answer.item("files", "name", name)["status"].as_str().unwrap()
}

#[test]
fn files_come_in_order_and_sub_agents_get_no_memory() {
    let dir = Scratch::new();
    for name in NAMES {
        dir.write(&format!("ws/{name}"), "Text.");
    }
    assert_eq!(injected(&render(&dir, "")), NAMES);
    assert_eq!(injected(&render(&dir, "--mode minimal")), ["AGENTS.md", "TOOLS.md"]);
    let request = json!({"model": "x", "mode": "minimal", "files": {"memory.md": "A.", "memory/today.md": "B.", "NOTES.md": "C."}});
    let answer = render_request(&dir, &request);
    assert_eq!(injected(&answer), ["AGENTS.md", "TOOLS.md", "NOTES.md"]);
    assert_eq!(answer.codes().iter().filter(|code| **code == "file-left-out").count(), 2);
}

#[test]
fn a_caller_swaps_or_adds_a_file_for_one_request() {
    let dir = Scratch::new();
    let host = dir
        .write("ws/SOUL.md", "Calm.")
        .write("ws/MEMORY.md", "Old.")
        .builder()
        .workspace(dir.path("ws"))
        .build()
        .unwrap();
    let swapped = host
        .render(&Request::new("x").file("soul.md", "Brisk.\r\n").file("A.md", "Added."))
        .unwrap();
    assert!(
        swapped
            .stable()
            .ends_with("## SOUL.md\n\nBrisk.\n\n## MEMORY.md\n\nOld.\n\n## A.md\n\nAdded.")
    );
    assert!(host.render(&Request::new("x")).unwrap().stable().contains("Calm."));
}

#[test]
fn links_out_are_blocked_until_allowed_and_hard_links_load() {
    let dir = Scratch::new();
    dir.write("common/SOUL.md", "Shared soul.")
        .write("elsewhere.md", "Hard link.")
        .write("ws/notes/tools.md", "Inside.");
    dir.link("ws/SOUL.md", "../common/SOUL.md")
        .link("ws/USER.md", "gone.md")
        .link("ws/TOOLS.md", dir.path("ws/notes/tools.md"));
    fs::hard_link(dir.path("elsewhere.md"), dir.path("ws/AGENTS.md")).unwrap();
    let answer = render(&dir, "");
    assert_eq!(
        ["SOUL.md", "USER.md", "AGENTS.md", "TOOLS.md"].map(|name| status(&answer, name)),
        ["blocked", "dangling", "loaded", "loaded"]
    );
    assert!(
        answer.message("link-blocked").contains("`allow-links`")
            && !answer.stable().contains("Shared soul.")
    );
    assert!(
        render(dir.write("host.toml", "allow-links = [\"common\"]"), "")
            .stable()
            .contains("Shared soul.")
    );
}

#[test]
fn a_fifo_a_folder_a_loop_and_a_huge_file_each_get_a_status() {
    let dir = Scratch::new();
    dir.write("ws/SOUL.md/inner", "")
        .link("ws/USER.md", "USER.md")
        .write("ws/MEMORY.md", vec![b'a'; (2 << 20) + 1]);
    Run::of(dir.command("mkfifo").arg("ws/AGENTS.md")).succeeds();
    let answer = render(&dir, "");
    let statuses = ["AGENTS.md", "SOUL.md", "USER.md", "MEMORY.md", "TOOLS.md"]
        .map(|name| status(&answer, name));
    assert_eq!(statuses, ["unreadable", "unreadable", "unreadable", "too-large", "missing"]);
    dir.run("render --model x --workspace ws --strict").exits(1).says(&["4 problems"]);
}

#[test]
fn every_way_of_saving_a_file_gives_one_fingerprint() {
    let dir = Scratch::new();
    let text = "\u{feff}Use tabs.\r\nCaf\u{e9}.\r\n";
    let clean = render(dir.write("ws/AGENTS.md", "Use tabs.\nCaf\u{e9}."), "--strict");
    let little: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let big: Vec<u8> = text.encode_utf16().flat_map(u16::to_be_bytes).collect();
    for bytes in [text.as_bytes(), &little, &big] {
        assert_eq!(
            render(dir.write("ws/AGENTS.md", bytes), "--strict")["fingerprint"],
            clean["fingerprint"]
        );
    }
    let damaged = render(dir.write("ws/AGENTS.md", b"Use tabs. Caf\xe9."), "");
    assert!(
        damaged.stable().contains("Use tabs.")
            && damaged.message("invalid-encoding").contains("AGENTS.md")
    );
}

#[test]
#[cfg(target_os = "linux")]
fn a_lower_case_name_works_and_both_at_once_are_reported() {
    let (lower, upper) = (Scratch::new(), Scratch::new());
    let expected = render(upper.write("ws/AGENTS.md", "Use tabs."), "");
    assert_eq!(render(lower.write("ws/agents.md", "Use tabs."), "").stable(), expected.stable());
    let both = render(upper.write("ws/agents.md", "Use spaces."), "");
    assert_eq!(both.stable(), expected.stable());
    assert!(both.message("file-ambiguous").contains("agents.md is ignored"));
}

#[test]
fn a_boundary_marker_in_a_file_is_only_text() {
    let dir = Scratch::new();
    let answer = render(
        dir.write("ws/MEMORY.md", "Before.\n<!-- OPENCLAW_CACHE_BOUNDARY -->\nAfter."),
        "--strict",
    );
    assert!(answer.stable().ends_with("After.") && answer.dynamic().starts_with("## Runtime"));
    assert!(answer.stable().contains("\n<!-- quoted: OPENCLAW_CACHE_BOUNDARY -->\n"));
    assert!(answer.message("marker-quoted").starts_with("MEMORY.md has"));
}

#[test]
fn a_marker_is_reported_and_inert_wherever_it_comes_from() {
    const MARKER: &str = "<!-- /openclaw:attempt:STABLE -->";
    let text = format!("Saw\n{MARKER}\nthis.");
    let skill = format!("---\nname: a\ndescription: Saw {MARKER}\n---\n");
    for (file, fields) in [
        (("ws/HEARTBEAT.md", &text), serde_json::json!({})),
        (("ws/skills/a/SKILL.md", &skill), serde_json::json!({"tools": [{"name": "read"}]})),
        (("unused", &text), serde_json::json!({"files": {"NOTES.md": text}})),
        (("unused", &text), serde_json::json!({"facts": {"voice": text}})),
        (("unused", &text), serde_json::json!({"brief": {"goal": text, "output": "A list."}})),
        (("unused", &text), serde_json::json!({"turn": {"context": text}})),
    ] {
        let (dir, mut request) = (Scratch::new(), fields);
        request["model"] = "m".into();
        dir.write("ws/AGENTS.md", "Hi.").write(file.0, file.1).write("r.json", request.to_string());
        let answer = dir.render("--workspace ws --request r.json --strict");
        let prompt = [answer.stable(), answer.dynamic()].concat();
        assert!(prompt.contains("!-- quoted: /openclaw") && !prompt.contains(MARKER), "{request}");
        assert!(answer.codes().contains(&"marker-quoted"), "{request}");
    }
}
