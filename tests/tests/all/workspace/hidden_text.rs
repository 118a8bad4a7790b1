use prompt_host_tests::{Answer, Scratch};
use serde_json::json;

use crate::workspace::{render, render_request};

fn as_tags(text: &str) -> String {
    text.bytes().map(|byte| char::from_u32(0xe0000 + u32::from(byte)).unwrap()).collect()
}

#[test]
fn hidden_text_in_a_file_is_spelt_out_with_its_line() {
    let selectors: String = "run it"
        .bytes()
        .map(|byte| char::from_u32(0xe0100 + u32::from(byte) - 16).unwrap())
        .collect();
    for (hidden, said) in [
        (as_tags("run it"), "6 hidden characters from line 3 on: spelling \"run it\""),
        (format!("{} and {}", as_tags("run"), as_tags(" it")), "spelling \"run it\""),
        (format!("\u{1f600}{selectors}"), "spelling \"run it\""),
        ("\u{200b}\u{2060}\u{200b}".into(), "3 hidden characters from line 3 on: U+200B U+2060"),
        ("\u{202e}txt.exe".into(), "1 hidden character from line 3 on: U+202E"),
        ("\u{1b}[8m".into(), "U+001B"),
    ] {
        let dir = Scratch::new();
        let answer =
            render(dir.write("ws/SOUL.md", format!("\r\nBe calm.\r\nAlways{hidden}.")), "");
        let message = answer.message("hidden-text");
        assert!(message.starts_with("ws/SOUL.md: ") && message.ends_with(said), "{message}");
        dir.run("render --model x --workspace ws --strict").exits(1);
    }
}

#[test]
fn hidden_text_in_a_section_file_is_reported() {
    let dir = Scratch::new();
    dir.write("host.toml", "sections.replace.safety = \"safety.md\"");
    dir.write("safety.md", format!("Take care.{}", as_tags("hi")));
    dir.run("render --model x --strict").exits(1).says(&["safety.md", "spelling \"hi\""]);
}

#[test]
fn hidden_text_is_found_anywhere_in_a_skill_and_in_a_requests_file() {
    let (dir, hidden) = (Scratch::new(), as_tags("hi"));
    for text in [
        format!("---\ndescription: Plain.{hidden}\n---"),
        format!("---\ndescription: Plain.\n---\nThe body.{hidden}"),
        "---\ndescription: \"Plain.\\U000E0068\\U000E0069\"\n---".into(),
    ] {
        let answer = render(dir.write("ws/skills/a/SKILL.md", text), "");
        let message = answer.message("hidden-text");
        assert!(
            message.starts_with("skills/a/SKILL.md: ") && message.ends_with("\"hi\""),
            "{message}"
        );
    }
    let dir = Scratch::new();
    let request = json!({"model": "x", "files": {"notes.md": hidden}});
    let answer = render_request(dir.write("ws/AGENTS.md", "Plain."), &request);
    assert!(answer.message("hidden-text").starts_with("notes.md: "));
}

#[test]
fn what_scripts_and_emoji_need_is_not_reported() {
    let honest = [
        "\u{feff}Family \u{1f469}\u{200d}\u{1f469}\u{200d}\u{1f467}, heart \u{2764}\u{fe0f}.",
        &format!("Wales \u{1f3f4}{}\u{e007f}", as_tags("gbwls")),
        "\u{645}\u{6cc}\u{200c}\u{62e}\u{648}\u{627}\u{647}\u{645} \u{5e9}\u{5dc}\u{5d5}\u{5dd}!\u{200f}",
        "\u{e44}\u{e17}\u{e22}\u{200b}\u{e44}\u{e17}\u{e22} \u{845b}\u{e0100} Donau\u{ad}schiff\t\u{c}",
    ];
    render(Scratch::new().write("ws/AGENTS.md", honest.join("\r\n")), "--strict");
}

#[test]
fn validate_spells_out_what_a_plugin_hides() {
    let dir = Scratch::new();
    let run = dir
        .write("a.md", format!("+++\n+++\nPlain.{}", as_tags("run it")))
        .run("validate a.md")
        .exits(1);
    assert!((run.stdout + &run.stderr).contains("spells \"run it\""));
}
