//! `--client`, and `[clients]` in host.toml.

use prompt_host_tests::{Answer, Guest, Scratch};
use serde_json::{Value, json};

const BLOCK: &str =
    "<provider_overlay>\nPREFIX\n\n## Interaction Style\n\nSTYLE\n</provider_overlay>";

fn with_overlay() -> Scratch {
    let dir = Scratch::new();
    let guest =
        Guest::new().prefix("PREFIX").suffix("SUFFIX").section("interaction_style", "STYLE");
    dir.plugin("acme", &guest);
    dir
}

fn text(dir: &Scratch, flags: &str) -> String {
    dir.run(&format!("render --plugins plugins --model acme-1 --strict {flags}")).succeeds().stdout
}

fn report<'a>(answer: &'a Value, plugin: &str) -> &'a Value {
    answer["plugins"].as_array().unwrap().iter().find(|it| it["name"] == plugin).unwrap()
}

#[test]
fn a_coding_agent_gets_one_block_ahead_of_all_its_text() {
    let dir = with_overlay();
    let core = "Me.\r\n## Interaction Style\nMine.\n<!-- OPENCLAW_CACHE_BOUNDARY -->\n<!-- open";
    dir.write("core.md", core);
    for client in ["codex", "claude-code", "opencode", "kilo-code", "pi", "Qwen-Code", "other"] {
        let merged = text(&dir, &format!("--client {client} --core core.md"));
        assert_eq!(merged, format!("{BLOCK}\n\n{core}\n\nSUFFIX"));
    }
    assert_eq!(text(&dir, "--client pi"), format!("{BLOCK}\n\nSUFFIX\n"));
}

#[test]
fn fixed_lines_stay_first_in_one_text() {
    let dir = with_overlay();
    let fixed = "x-anthropic-billing-header: v=1;\n\nYou are Claude Code, in a test.\n\n";
    dir.write("core.md", format!("{fixed}## Interaction Style\nMine."));
    let added = format!("{fixed}{BLOCK}\n\n## Interaction Style\nMine.\n\nSUFFIX");
    assert_eq!(text(&dir, "--client claude-code --core core.md"), added);
    assert_eq!(text(&dir, "--client pi --core core.md"), added);
    let answer = dir.render("--plugins plugins --model acme-1 --core core.md");
    assert_eq!(answer.stable(), format!("{fixed}PREFIX\n\n## Interaction Style\n\nSTYLE"));
    assert!(answer.message("section-replaced").contains("lines 5 to 6"));
}

#[test]
fn codex_gets_neither_plugin_that_contradicts_it_unless_one_is_required() {
    let dir = Scratch::new();
    let answer = dir.render("--model gpt-5.4 --client codex");
    for plugin in ["openai-gpt5-overlay", "personality"] {
        assert_eq!(
            report(&answer, plugin)["reason"],
            "the profile of the client `codex` disables it"
        );
    }
    dir.write("host.toml", "[plugins.personality]\nrequired = true");
    let answer = dir.render("--model gpt-5.4 --client codex");
    assert_eq!(report(&answer, "personality")["status"], "applied");
    assert_eq!(report(&answer, "openai-gpt5-overlay")["status"], "skipped");
}

#[test]
fn openclaw_gets_the_bundled_plugins_only_where_it_has_none_of_its_own() {
    let dir = Scratch::new();
    let applied = |config: &str, model: &str| {
        let flags = format!("--model {model} --client openclaw");
        let answer = dir.write("host.toml", config).render(&flags);
        ["openai-gpt5-overlay", "personality"].map(|it| report(&answer, it)["status"] == "applied")
    };
    assert_eq!(applied("", "gpt-5.4"), [false, false]);
    assert_eq!(applied("", "openai/GPT-5"), [false, false]);
    assert_eq!(applied("", "mimo-v2-pro"), [false, true]);
    // OpenClaw cannot tell that a deployment is GPT-5, and so leaves its own overlay out.
    assert_eq!(applied("[aliases]\nprod = 'gpt-5.4'", "prod"), [true, true]);
    assert_eq!(applied("[clients.openclaw]\ndisable-for-models = {}", "gpt-5.4"), [true, true]);
    assert_eq!(
        applied("[clients.openclaw]\ndisable = ['personality']", "mimo-v2-pro"),
        [false, false]
    );
}

#[test]
fn the_operator_adds_a_profile_or_changes_a_bundled_one() {
    let dir = with_overlay();
    let tables = "[clients.mine]\nmerge = 'add'\nfixed-blocks = ['Licence:']\n[clients.pi]\ndisable = ['acme']";
    dir.write("host.toml", tables).write("core.md", "Licence: 7\nMe.");
    assert_eq!(text(&dir, "--client pi --core core.md"), "Licence: 7\nMe.");
    let request = json!({"model": "acme-1", "client": "mine", "core": "Licence: 7\nMe."});
    dir.write("request.json", request.to_string());
    assert_eq!(
        text(&dir, "--request request.json"),
        format!("Licence: 7\n{BLOCK}\n\nMe.\n\nSUFFIX")
    );
}

#[test]
fn a_mistake_names_its_cause_and_the_nearest_word() {
    let dir = Scratch::new();
    for command in ["render", "context", "check"] {
        dir.run(&format!("{command} --model m --client codx"))
            .exits(1)
            .says(&["did you mean `codex`?"]);
    }
    for (table, said) in [
        ("[clients.a]\nuser-agnet = ['a/*']", "did you mean `user-agent`?"),
        ("[clients.a]\nmerge = 'section'", "did you mean `sections`?"),
        ("[clients.a]\nsession-header = 'x session'", "not the name of a header"),
        ("[clients.a]\nfixed-blocks = ['']", "blank"),
        ("[clients.'a b']", "letters, digits"),
        ("[clients.pi]\ndisable = ['personalty']", "did you mean `personality`?"),
        ("[clients.pi.disable-for-models]\npersonalty = ['*']", "did you mean `personality`?"),
        ("[clients.claude]\nmerge = 'add'", "did you mean `claude-code`?"),
    ] {
        dir.write("host.toml", table).run("render --model m --strict").exits(1).says(&[said]);
    }
}

#[test]
fn what_a_render_printed_comes_back_as_it_is() {
    let dir = Scratch::new();
    for model in ["gpt-5.4", "mimo-v2-pro"] {
        for client in ["", "--client pi"] {
            let render = format!("render --model {model} {client} --date 2026-04-06");
            let once = dir.run(&render).succeeds().stdout;
            for saved in [once.clone(), once.replace('\n', "\r\n")] {
                let twice = dir.write("core.md", &saved).run(&format!("{render} --core core.md"));
                assert_eq!(twice.succeeds().stdout, saved);
            }
        }
    }
}
