use prompt_host_tests::{Answer, Scratch, column};
use serde_json::{Value, json};

use crate::workspace::{render, render_request};

fn skill(dir: &Scratch, folder: &str, front: &str) {
    dir.write(&format!("{folder}/SKILL.md"), format!("---\n{front}\n---\nBody."));
}

fn elements<'a>(answer: &'a Value, tag: &str) -> Vec<&'a str> {
    let (open, close) = (format!("<{tag}>"), format!("</{tag}>"));
    answer.stable().split(&open).skip(1).map(|rest| rest.split_once(&close).unwrap().0).collect()
}

#[test]
fn front_matter_is_read_as_people_write_it() {
    let dir = Scratch::new();
    for (front, description) in [
        (
            "description: Tidy logs. Trigger: disk nearly full",
            "Tidy logs. Trigger: disk nearly full",
        ),
        ("description: Fix bug #12 in [brackets]", "Fix bug #12 in [brackets]"),
        ("Description: 'It''s quoted'  # a comment", "It&apos;s quoted"),
        ("description: \"Say\" it plainly", "&quot;Say&quot; it plainly"),
        ("description: >-\n  Folded over\n  two lines\nlicense: MIT", "Folded over two lines"),
        ("description: |\n  Kept.\n\n  Use: often", "Kept. Use: often"),
        ("description:\n  Starts below,\nand wraps badly", "Starts below, and wraps badly"),
        (
            "description: Tidy logs.\nTrigger: a full disk\nlicense: MIT",
            "Tidy logs. Trigger: a full disk",
        ),
        ("description: Tidy logs.\nLicense: MIT\nAllowed-Tools: Read", "Tidy logs."),
        ("description: \"Quoted.\"\nOwner: me", "Quoted."),
        ("description: >\n  A block.\nOwner: me", "A block."),
        ("description: |\n  Do it.\n#1 priority", "Do it. #1 priority"),
        ("  name: one # its name\n  description: Indented", "Indented"),
        ("description: </skill> & <b>", "&lt;/skill&gt; &amp; &lt;b&gt;"),
    ] {
        skill(&dir, "ws/skills/group/one", front);
        let answer = render(&dir, "--strict");
        assert_eq!(
            (elements(&answer, "name"), elements(&answer, "description")),
            (vec!["one"], vec![description])
        );
        assert_eq!(elements(&answer, "location"), ["skills/group/one/SKILL.md"]);
    }
}

#[test]
fn a_bom_crlf_and_other_letter_case_change_nothing() {
    let dir = Scratch::new();
    dir.write(
        "ws/Skills/a/skill.md",
        "\u{feff}\r\n--- \r\nname: a\r\ndescription: Works.\r\n---\r\n",
    );
    assert_eq!(elements(&render(&dir, "--strict"), "description"), ["Works."]);
}

#[test]
fn a_skill_that_cannot_be_read_is_reported_with_its_file_and_reason() {
    let dir = Scratch::new();
    for (text, reason) in [
        ("name: a\ndescription: A\n---\n", "no opening `---`"),
        ("---\ndescription: A\n", "no closing `---`"),
        ("---\nname: a\n---\n", "no `description`"),
    ] {
        let answer = render(dir.write("ws/skills/a/SKILL.md", text), "");
        let message = answer.message("skill-invalid");
        assert!(
            message.starts_with("skills/a/SKILL.md: ") && message.contains(reason),
            "{message}"
        );
        assert!(!answer.section_ids().contains(&"skills"));
    }
}

#[test]
fn hostile_metadata_is_reported_and_the_skill_is_still_listed() {
    let dir = Scratch::new();
    for metadata in [
        "{ a: &a [1, 1], b: [*a, *a] }".into(),
        format!("\n  {}x", "- ".repeat(50_000)),
        "{ open".into(),
    ] {
        skill(&dir, "ws/skills/a", &format!("description: A\nmetadata: {metadata}"));
        let answer = render(&dir, "");
        assert!(answer.codes().contains(&"skill-metadata") && elements(&answer, "name") == ["a"]);
    }
}

#[test]
fn eligibility_is_judged_only_against_the_facts_that_are_given() {
    let dir = Scratch::new();
    for (name, metadata) in [
        ("always", r#"{ "openclaw": { "always": true, "requires": { "bins": ["nothing"] } } }"#),
        ("any", r#"'{ openclaw: { requires: { anyBins: [curl, wget] } } }'"#),
        ("key", "\n  openclaw:\n    requires:\n      env:\n        - API_KEY"),
        ("mac", "\n  {\n    \"clawdbot\": { \"os\": [\"darwin\"], },\n  }"),
        ("tool", "{\n\"openclaw\": {\"requires\": {\"bins\": [\"git\", \"jq\"]}}\n}"),
    ] {
        skill(&dir, &format!("ws/skills/{name}"), &format!("description: D\nmetadata: {metadata}"));
    }
    skill(&dir, "ws/skills/manual", "description: D\ndisable-model-invocation: True");
    let listed = |facts: Value| {
        elements(&render_request(&dir, &json!({"model": "x", "facts": facts})), "name").join(" ")
    };
    assert_eq!(listed(json!({})), "always any key mac tool");
    assert_eq!(listed(json!({"os": "linux", "programs": ["git"], "variables": []})), "always");
    assert_eq!(
        listed(json!({"os": "macOS", "programs": ["jq", "git", "wget"], "variables": ["API_KEY"]})),
        "always any key mac tool"
    );
}

#[test]
fn the_workspace_wins_a_name_then_the_earlier_extra_folder() {
    let dir = Scratch::new();
    for folder in ["ws/skills/a", "first/a", "first/b", "second/b", "second/c"] {
        skill(&dir, folder, "description: D");
    }
    let answer =
        render(dir.write("host.toml", "skills.dirs = [\"first\", \"second/\"]"), "--strict");
    assert_eq!(
        elements(&answer, "location"),
        ["skills/a/SKILL.md", "first/b/SKILL.md", "second/c/SKILL.md"]
    );
    assert_eq!(
        answer.message("skill-shadowed"),
        "skill `a` at first/a/SKILL.md is shadowed by skills/a/SKILL.md"
    );
}

#[test]
fn linked_skills_are_blocked_or_followed_and_a_loop_ends() {
    let dir = Scratch::new();
    skill(&dir, "common/shared", "description: D");
    dir.link("ws/skills/shared", "../../common/shared")
        .link("ws/skills/group/up", "..")
        .link("ws/skills/gone", "nowhere");
    let blocked = render(&dir, "");
    assert!(
        blocked.codes().contains(&"link-blocked") && blocked.codes().contains(&"link-dangling")
    );
    let allowed = render(dir.write("host.toml", "allow-links = [\"common\"]"), "");
    assert_eq!(elements(&allowed, "location"), ["skills/shared/SKILL.md"]);
}

#[test]
fn descriptions_shrink_before_a_name_is_dropped_and_each_drop_is_reported() {
    let dir = Scratch::new();
    for index in 10..100 {
        skill(
            &dir,
            &format!("ws/skills/s{index}"),
            &format!("description: {}", "Word & word. ".repeat(12)),
        );
    }
    let within = |budget: u64| {
        let answer = render(dir.write("host.toml", format!("skills.max-chars = {budget}")), "");
        let section = answer.section("skills")["text"].as_str().unwrap();
        assert!(
            section[section.find("<available_skills>").unwrap()..].chars().count() as u64 <= budget
        );
        answer
    };
    let whole = within(100_000)["skills"][0]["raw-chars"].as_u64().unwrap();
    let shrunk = within(60 * whole);
    assert_eq!(column(&shrunk["skills"], "status"), ["shortened"; 90]);
    assert!(
        elements(&shrunk, "description")
            .iter()
            .all(|text| text.starts_with("Word &amp; word.") && text.ends_with('\u{2026}'))
    );

    let bare = within(5_000);
    let (listed, dropped) = (
        elements(&bare, "name").len(),
        bare.codes().iter().filter(|code| **code == "skill-dropped").count(),
    );
    assert!(dropped > 0 && listed + dropped == 90 && elements(&bare, "description").is_empty());
}

#[test]
fn skills_and_tools_are_in_byte_order_in_any_locale() {
    let dir = Scratch::new();
    let names = ["pear", "Apple", "\u{e9}clair", "apple"];
    for (index, name) in names.iter().enumerate() {
        skill(&dir, &format!("ws/skills/{index}"), &format!("name: {name}\ndescription: D"));
    }
    dir.write("tools.json", json!(names.map(|name| json!({"name": name}))).to_string());
    for locale in ["C", "sv_SE.UTF-8"] {
        let mut command = dir.host();
        command
            .env("LC_ALL", locale)
            .args("render --model x --workspace ws --tools tools.json --format json".split(' '));
        let answer = prompt_host_tests::Run::of(&mut command).succeeds().json();
        assert_eq!(elements(&answer, "name"), ["Apple", "apple", "pear", "\u{e9}clair"]);
        assert_eq!(column(&answer["tools"], "name"), elements(&answer, "name"));
    }
}

#[test]
fn only_a_word_that_names_a_system_can_rule_a_skill_out() {
    let dir = Scratch::new();
    for (name, os) in
        [("a", "any"), ("b", "[darwin, All]"), ("c", "Ubuntu"), ("d", "[freebsd, win32]")]
    {
        skill(
            &dir,
            &format!("ws/skills/{name}"),
            &format!("description: D\nmetadata: {{os: {os}}}"),
        );
    }
    let answer = render_request(&dir, &json!({"model": "x", "facts": {"os": "linux"}}));
    assert_eq!(elements(&answer, "name"), ["a", "b", "c"]);
}

#[test]
fn a_skill_file_inside_a_skill_is_its_asset() {
    let dir = Scratch::new();
    for folder in ["ws/skills/author", "ws/skills/invoice", "one", "one/sample", "one/skills/two"] {
        skill(&dir, folder, "description: D");
    }
    skill(&dir, "ws/skills/author/samples/first", "name: invoice\ndescription: A sample.");
    skill(&dir, "ws/skills/author/skills/second", "description: A sample.");
    skill(&dir, "ws/skills", "name: stray\ndescription: D");
    dir.write("ws/skills/author/blank/SKILL.md", "Not filled in.")
        .link("ws/skills/author/gone", "nowhere");
    let answer = render(dir.write("host.toml", "skills.dirs = [\"one\"]"), "--strict");
    assert_eq!(
        column(&answer["skills"], "location"),
        [
            "skills/author/SKILL.md",
            "skills/invoice/SKILL.md",
            "one/SKILL.md",
            "skills/SKILL.md",
            "one/skills/two/SKILL.md"
        ]
    );
}

#[test]
fn the_last_folders_skills_are_dropped_first_and_the_workspaces_last() {
    let dir = Scratch::new();
    for folder in ["ws/skills/z", "first/m", "second/a", "second/b"] {
        skill(&dir, folder, "description: D");
    }
    for (limit, names) in [
        ("max-count = 3", "a m z"),
        ("max-count = 2", "m z"),
        ("max-count = 1", "z"),
        ("max-chars = 220", "m z"),
        ("max-chars = 130", "z"),
    ] {
        dir.write("host.toml", format!("[skills]\ndirs = [\"first\", \"second\"]\n{limit}"));
        assert_eq!(elements(&render(&dir, ""), "name").join(" "), names, "{limit}");
    }
}

#[test]
fn a_folder_whose_skills_are_all_hidden_gets_a_note_that_leads_to_them() {
    let dir = Scratch::new();
    skill(&dir, "ws/skills/.drafts/notes", "description: Take notes.");
    skill(&dir, "clone/skills/.curated/slides", "description: Make slides.");
    dir.write("ws/AGENTS.md", "Be brief.").write("host.toml", "skills.dirs = ['clone']");
    let line = "render --strict --model plain --workspace ws";
    dir.run(line).succeeds().says(&[
        "passed-over",
        "skills/.drafts/notes/SKILL.md",
        "clone/skills/.curated/slides/SKILL.md",
        "`skills.dirs`",
    ]);
    dir.write("host.toml", "skills.dirs = ['clone/skills/.curated']");
    skill(&dir, "ws/skills/plain", "description: In sight.");
    let run = dir.run(line).succeeds().prints(&["Make slides.", "In sight."]);
    assert!(!run.stderr.contains("passed-over"), "{}", run.stderr);
}
