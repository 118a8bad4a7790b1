use prompt_host_tests::{Answer, Scratch};

const FLAGS: &str = "--workspace ws --tools tools.json";

fn furnished() -> Scratch {
    let dir = Scratch::new();
    dir.write("ws/AGENTS.md", "a ".repeat(7000)).write("ws/SOUL.md", "hello world");
    dir.write("ws/skills/a/SKILL.md", "no fence")
        .write("ws/skills/b/SKILL.md", "---\ndescription: Tidy logs\n---");
    dir.write("tools.json", r#"[{"name": "read", "description": "Read a file"}]"#);
    dir
}

#[test]
fn a_saved_render_has_the_figures_of_its_estimate_and_is_marked_as_a_run() {
    let dir = furnished();
    let mut estimate =
        dir.run(&format!("context detail --format json --model gpt-5.4 {FLAGS}")).succeeds().json();
    let render = dir.render(&format!("--model gpt-5.4 {FLAGS}"));
    dir.write("saved.json", render.to_string()).write("ws/AGENTS.md", "Changed since.");
    let run = dir.run("context detail --format json --from saved.json").succeeds().json();
    assert_eq!((estimate["basis"].take(), &run["basis"]), ("estimate".into(), &"run".into()));
    estimate["basis"] = "run".into();
    assert_eq!(run, estimate);

    assert_eq!((&run["tokenizer"], &run["approximate"]), (&"o200k_base".into(), &false.into()));
    assert_eq!(run["totals"]["stable"]["chars"], render.stable().chars().count());
    // "##", " SO", "UL", ".md", "\n\n", "hello", " world"
    assert_eq!(run.item("files", "name", "SOUL.md")["tokens"], 7);
    assert_eq!(run.item("skills", "name", "a")["tokens"], 0);
    assert_ne!(run.item("skills", "name", "b")["tokens"], 0);
    assert_eq!(
        run.item("tools", "name", "read")["chars"],
        r#"{"name":"read","description":"Read a file"}"#.len()
    );
}

#[test]
fn the_tables_show_every_loss_and_detail_adds_skills_and_tools() {
    let dir = furnished();
    let list = dir.run(&format!("context list --model claude-opus-4-6 {FLAGS}")).succeeds();
    let list = list.prints(&[
        "estimate",
        "o200k_base, approximate",
        "`max-chars` = 12000",
        "no opening `---`",
    ]);
    assert!(!list.stdout.contains("skills/b/SKILL.md"));
    dir.run(&format!("context detail --model x {FLAGS}"))
        .succeeds()
        .prints(&["skills/b/SKILL.md", "\nread "]);
}

#[test]
fn a_file_that_is_no_render_is_refused() {
    furnished()
        .run("context list --from tools.json")
        .exits(1)
        .says(&["tools.json", "render --format json"]);
}
