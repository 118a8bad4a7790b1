use prompt_host_tests::{Answer, Scratch};
use serde_json::json;

use crate::workspace::{render, render_request};

#[test]
fn a_cut_fits_with_its_notice_and_names_the_lost_headings() {
    let dir = Scratch::new();
    let text: String =
        (1..=5).map(|n| format!("## Part {n}\n{}\n", n.to_string().repeat(289))).collect();
    dir.write("ws/AGENTS.md", &text).write("host.toml", "bootstrap.max-chars = 1000");
    let answer = render(&dir, "");
    let body = answer.item("sections", "source", "file:AGENTS.md")["text"]
        .as_str()
        .unwrap()
        .trim_start_matches("## AGENTS.md\n\n");
    let (head, tail) =
        body.split_once("\n\n[The middle of AGENTS.md is left out here.]\n\n").unwrap();
    assert_eq!((text.len(), body.len(), head.len(), tail.len()), (1500, 1000, 715, 238));
    assert!(text.starts_with(head) && text.trim_end().ends_with(tail));
    assert!(answer.message("file-cut").ends_with(
        "lost headings: \"Part 4\", \"Part 5\"; the removed text starts under \"Part 3\""
    ));
    dir.run("render --model x --workspace ws --strict").exits(1).says(&["file-cut"]);
}

#[test]
fn the_figures_of_each_file_add_up() {
    let dir = Scratch::new();
    dir.write("ws/AGENTS.md", "a".repeat(900))
        .write("ws/SOUL.md", "\u{4e2d}".repeat(900))
        .write("ws/USER.md", "u".repeat(400));
    dir.write("ws/MEMORY.md", "# Lost\nm")
        .write("host.toml", "bootstrap = { max-chars = 1000, total-max-chars = 2000 }");
    let answer = render(&dir, "");
    let figures = |name| {
        ["raw-chars", "injected-chars", "limit"]
            .map(|key| answer.item("files", "name", name)[key].as_u64().unwrap())
    };
    assert_eq!(
        ["AGENTS.md", "SOUL.md", "USER.md", "MEMORY.md"].map(figures),
        [[900, 900, 1000], [900, 900, 1000], [400, 200, 200], [8, 0, 0]]
    );
    assert_eq!(
        answer.item("files", "name", "USER.md")["reason"],
        "200 were left of `total-max-chars` = 2000"
    );
    assert!(answer["diagnostics"].to_string().contains("MEMORY.md is truncated from 8 to 0"));
}

#[test]
fn a_cut_names_its_lines_as_an_editor_counts_them() {
    let dir = Scratch::new();
    for (above, end, limit) in [(0, "\n", 300), (3, "\r\n", 301), (2, " \n", 309), (1, "\r", 1)] {
        let lines = (above + 1..=100).map(|number| format!("<line {number}>{end}"));
        dir.write(
            "ws/AGENTS.md",
            format!("\u{feff}{}", end.repeat(above)) + &String::from_iter(lines),
        );
        dir.write("host.toml", format!("bootstrap.max-chars = {limit}"));
        let answer = render(&dir, "");
        let kept = answer["stable"].as_str().unwrap();
        let lost =
            Vec::from_iter((above + 1..=100).filter(|n| !kept.contains(&format!("<line {n}>"))));
        let (first, last) = (lost[0], lost[lost.len() - 1]);
        assert_eq!(answer.item("files", "name", "AGENTS.md")["cut-lines"], json!([first, last]));
        assert!(answer["diagnostics"].to_string().contains(&format!("lines {first} to {last};")));
    }
}

#[test]
fn the_model_is_told_of_a_cut_never_once_or_always_and_the_operator_always() {
    let dir = Scratch::new();
    dir.write("ws/AGENTS.md", "a".repeat(13_000));
    for (setting, expected) in
        [("off", [false, false]), ("once", [true, false]), ("always", [true, true])]
    {
        dir.write("host.toml", format!("bootstrap.truncation-warning = \"{setting}\""));
        let first = render(&dir, "");
        let second =
            render_request(&dir, &json!({"model": "plain", "turn": {"notice": first["notice"]}}));
        assert_eq!(
            [&first, &second].map(|answer| answer.dynamic().contains("Shortened Files")),
            expected,
            "{setting}"
        );
        assert_eq!((second.stable(), &second["notice"]), (first.stable(), &first["notice"]));
        assert!(second.codes().contains(&"file-cut"));
    }
}

#[test]
fn a_new_cut_is_a_new_notice() {
    let dir = Scratch::new();
    let first = render(dir.write("ws/AGENTS.md", "a".repeat(13_000)), "");
    dir.write("ws/SOUL.md", "s".repeat(13_000));
    let later =
        render_request(&dir, &json!({"model": "plain", "turn": {"notice": first["notice"]}}));
    assert!(later.dynamic().contains("SOUL.md (12000 of 13000 characters)"));
}
