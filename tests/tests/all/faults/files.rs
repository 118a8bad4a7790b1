//! A file that is damaged or passed over is named.

use prompt_host_tests::Answer;

use crate::faults::*;

#[test]
fn a_bad_byte_is_given_its_line_in_each_kind_of_file() {
    let cases: [(&str, &[u8]); 5] = [
        ("workspace/AGENTS.md", b"One.\r\nTwo.\r\nA caf\xe9.\r\n"),
        ("workspace/skills/post/SKILL.md", b"---\nname: post\ndescription: A caf\xe9.\n---\n"),
        ("plugins/notes.md", b"+++\n+++\nA caf\xe9.\n"),
        ("host.lock", b"\n\n# A caf\xe9.\n"),
        ("host.toml", b"\n\n# A caf\xe9.\n"),
    ];
    let scratch = set_up();
    for (file, bytes) in cases {
        let run = scratch.write(file, bytes).run(&format!("render --model {MODEL}"));
        run.says(&["invalid-encoding", &format!("{file}: line 3 is not")]);
    }
}

#[test]
fn an_empty_markdown_plugin_is_a_warning() {
    let (scratch, flags) = (Scratch::new(), format!("--plugins plugins --model {MODEL}"));
    for empty in ["", " \r\n", "\u{feff}", "\0\0\0\0"] {
        let answer = scratch.write("plugins/rules.md", empty).render(&flags);
        let found = answer.item("diagnostics", "code", "not-a-plugin");
        assert_eq!((&found["severity"], &found["plugin"]), (&"warning".into(), &"rules".into()));
        scratch.run(&format!("render --strict {flags}")).exits(1).says(&["rules.md", "is empty"]);
    }
}

#[test]
fn markdown_with_another_front_matter_is_named_and_a_readme_is_not() {
    let scratch = Scratch::new();
    scratch.write("plugins/acme.md", "+++\n+++\nText.").write("plugins/README.md", "");
    assert_eq!(scratch.run("list --strict --plugins plugins").succeeds().stderr, "");
    scratch.write("plugins/rules.md", "\u{feff}---\r\nname: rules\r\n---\r\nText.");
    for command in ["list", "render --model acme-1"] {
        let run = scratch.run(&format!("{command} --strict --plugins plugins")).succeeds();
        run.says(&["passed-over", "plugins/rules.md", "`+++`"]);
    }
}

#[test]
fn a_named_folder_that_yields_nothing_is_named() {
    let scratch = Scratch::new();
    scratch.write(".home/.config/prompt-host/plugins/notes.txt", "The default may be empty.");
    assert_eq!(scratch.run("list").succeeds().stderr, "");
    scratch.write("plugins/deeper/acme.md", "+++\n+++\nText.").write("more/notes.txt", "Text.");
    scratch.write("host.toml", "plugin-dirs = [\"plugins\"]\nskills.dirs = [\"more\"]");
    let notes = ["plugins: contains no plugin", "more: contains no skill"];
    scratch.run("list --strict").succeeds().says(&notes);
    scratch.run(&format!("render --model {MODEL}")).succeeds().says(&notes);
}
