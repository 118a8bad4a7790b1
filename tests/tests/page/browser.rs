//! The page in Chromium. This makes the set-up; the scripts in tests/browser drive it.

use std::process::Command;

use prompt_host_tests::{Guest, Run, Scratch, Server, repo};

const MARKUP: &str = "<script>window.ran = true</script><img src=x onerror='window.ran = true'>";

fn drive(script: &str, server: &Server, environment: &[(&str, &str)]) {
    let mut node = Command::new("node");
    node.arg(repo("tests/browser").join(script)).env("PAGE_URL", &server.url);
    let run = Run::of(node.envs(environment.iter().copied()));
    println!("{}", run.succeeds().stdout);
}

#[test]
#[ignore = "needs Node, Playwright and Chromium"]
fn an_operator_uses_the_page() {
    let scratch = Scratch::new();
    let manifest = format!("+++\ndescription = \"{MARKUP}\"\nmodels = [\"gpt-5*\"]\n+++\n");
    scratch
        .write("plugins/markup.md", format!("{manifest}{MARKUP}\n# execution_bias\n{MARKUP}\n"))
        .plugin("trapping", &Guest::new().on_call("unreachable"))
        .write("workspace/SOUL.md", MARKUP)
        .write("workspace/AGENTS.md", "Keep the logs.\n".repeat(100))
        .write("outside.md", "Not for the prompt.")
        .link("workspace/USER.md", scratch.path("outside.md"))
        .write("host.toml", "[aliases]\nteam-main = \"gpt-5.4\"\n[bootstrap]\nmax-chars = 600\n");
    let server = scratch.serve("--plugins plugins --workspace workspace");
    let folder = scratch.path("").display().to_string();
    drive("page.test.mjs", &server, &[("SET_UP", &folder), ("MARKUP", MARKUP)]);
}

#[test]
#[ignore = "needs Node, Playwright and Chromium"]
fn the_page_asks_for_the_token() {
    let token = [("PROMPT_HOST_TOKEN", "open-sesame")];
    let scratch = Scratch::new();
    drive("token.test.mjs", &scratch.serve_with("", &token), &token);
}
