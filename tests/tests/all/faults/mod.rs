//! Nothing that the machine does changes a prompt, or leaves half of a command's work behind.
//!
//! The ignored tests make each system call of the real binary fail in turn, with strace.

#![cfg(target_os = "linux")]

mod files;
mod reload;
mod render;
mod shortage;
mod strace;
mod writes;

use prompt_host_tests::{Guest, Scratch};

/// No bundled plugin is for this model.
const MODEL: &str = "acme-1";

/// The bundled plugins are off, so that a server has only one component to compile.
const CONFIG: &str = r#"
plugin-dirs = ["plugins"]
workspace = "workspace"
allow-links = ["shared"]
cache-dir = "cache"
plugins.mimo-overlay.enabled = false
plugins.openai-gpt5-overlay.enabled = false
plugins.personality.enabled = false
"#;

/// What a prompt from [`set_up`] has of each file.
const SAYINGS: [&str; 7] = [
    "The component says",
    "The turn says hello.",
    "Markdown says hello.",
    "Keep the backups.",
    "A linked memory.",
    "Sorts the post.",
    "Waters the plants.",
];

/// One of each thing that a load reads. Losing any of them, the lock included, changes the prompt.
fn set_up() -> Scratch {
    let scratch = Scratch::new();
    scratch
        .write("host.toml", CONFIG)
        .write("plugins/notes.md", "+++\n+++\nMarkdown says hello.")
        .write("workspace/AGENTS.md", "Keep the backups.")
        .write("shared/memory.md", "A linked memory.")
        .link("workspace/MEMORY.md", "../shared/memory.md")
        .write("workspace/skills/post/SKILL.md", skill("post", "Sorts the post."))
        .write("shared/plants/SKILL.md", skill("plants", "Waters the plants."))
        .link("workspace/skills/plants", "../../shared/plants");
    pin_component(&scratch, "one");
    scratch.write("plugins/unpinned.md", "+++\n+++\nNobody approved this.");
    scratch
}

/// It grows its memory, which asks the machine for more in the middle of a call.
fn pin_component(scratch: &Scratch, word: &str) {
    let guest = Guest::new().prefix(&format!("The component says {word}."));
    let guest = guest.on_call("(drop (memory.grow (i32.const 1)))");
    scratch.plugin("acme", &guest.turn_suffix("The turn says hello."));
    scratch.run("lock acme").succeeds();
    scratch.run("lock notes").succeeds();
}

fn skill(name: &str, description: &str) -> String {
    format!("---\nname: {name}\ndescription: {description}\n---\n")
}

#[track_caller]
fn assert_whole(prompt: &str) {
    let lost = SAYINGS.iter().find(|saying| !prompt.contains(**saying));
    assert!(lost.is_none() && !prompt.contains("Nobody approved"), "{lost:?} in:\n{prompt}");
}
