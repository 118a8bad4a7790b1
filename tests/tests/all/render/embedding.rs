//! What a program that embeds the host sets up in code, and what it can ask.

use std::sync::{Arc, Mutex};

use prompt_host::{
    Code, Event, FileStatus, Format, Host, HostBuilder, LiveHost, LoadStatus, ReloadOutcome,
    Request, SkillStatus, Tool,
};
use prompt_host_tests::{Guest, Run, Scratch};
use serde_json::{Value, json};

/// A minisign public key that has signed nothing.
const KEY: &str = "RWQAAQIDBAUGBwABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f";

fn isolated() -> HostBuilder {
    Host::builder().isolated(true)
}

fn markdown(name: &str, version: &str, text: &str) -> String {
    format!("+++\nname = \"{name}\"\nversion = \"{version}\"\n+++\n{text}\n")
}

fn component(name: &str, guest: &Guest) -> Vec<u8> {
    let dir = Scratch::new();
    std::fs::read(dir.plugin(name, guest).path(format!("plugins/{name}.wasm"))).unwrap()
}

fn stable(host: &Host, model: &str) -> String {
    host.render(&Request::new(model)).unwrap().stable().into()
}

fn codes(host: &Host) -> Vec<Code> {
    host.load_diagnostics().iter().map(|found| found.code).collect()
}

#[test]
fn a_plugin_from_bytes_gives_the_prompt_that_its_file_gives() {
    let wasm = component("acme", &Guest::new().prefix("From wasm."));
    let tone = "\u{feff}+++\r\n+++\r\nFrom Markdown.\r\n";
    let host = isolated().plugin("acme.wasm", &*wasm).plugin("Tone.MD", tone).build().unwrap();
    let text = stable(&host, "x");
    assert!(text.contains("From wasm.") && text.contains("From Markdown."));

    let dir = Scratch::new();
    dir.write("plugins/acme.wasm", wasm).write("plugins/Tone.MD", tone);
    assert_eq!(stable(&dir.builder().build().unwrap(), "x"), text);

    let tone = host.plugins().into_iter().find(|plugin| plugin.name == "tone").unwrap();
    assert_eq!((tone.source.as_str(), tone.status), ("embedded Tone.MD", LoadStatus::Loaded));
}

#[test]
fn bytes_that_are_no_plugin_fail_the_build_and_are_named() {
    let fits = markdown("acme", "1.0.0", "Fits.");
    let limited = isolated().config_text(format!("[limits]\nplugin-bytes = {}", fits.len()));
    limited.clone().plugin("acme.md", &*fits).build().unwrap();
    for (file, bytes, code) in [
        ("acme.md", format!("{fits} "), Code::FILE_TOO_LARGE),
        ("acme.md", "No front matter.".into(), Code::NOT_A_PLUGIN),
        ("acme.md", "+++\nprority = 1\n+++\nText.".into(), Code::INVALID_MANIFEST),
        ("acme.wasm", String::new(), Code::NOT_A_PLUGIN),
        ("acme", fits.clone(), Code::INVALID_OPTION),
    ] {
        let error = limited.clone().plugin(file, bytes).build().unwrap_err();
        assert_eq!(error.code(), code, "{error}");
        assert!(error.to_string().starts_with(&format!("embedded {file}: ")), "{error}");
    }
}

#[test]
fn a_plugin_from_bytes_shadows_a_bundled_one_and_a_directory_shadows_it() {
    let dir = Scratch::new();
    let ours = markdown("mimo-overlay", "0.2.0", "The program's.");
    let builder = dir.builder().plugin("mimo.md", ours);
    let text = stable(&builder.clone().build().unwrap(), "mimo-v2-pro");
    assert!(text.contains("The program's.") && !text.contains("Output Contract"));

    dir.write("plugins/mimo.md", markdown("mimo-overlay", "0.2.0", "The operator's."));
    let host = builder.build().unwrap();
    let text = stable(&host, "mimo-v2-pro");
    assert!(text.contains("The operator's.") && !text.contains("The program's."));
    assert_eq!(codes(&host), [Code::PLUGIN_SHADOWED; 2]);
}

#[test]
fn plugins_from_bytes_compete_for_a_name_as_files_do() {
    let first = || isolated().plugin("a.md", markdown("acme", "2.0.0", "First."));
    let with = |file, version| first().plugin(file, markdown("acme", version, "Second.")).build();
    assert!(stable(&with("b.md", "1.0.0").unwrap(), "x").contains("First."));
    assert!(stable(&with("a.md", "1.0.0").unwrap(), "x").contains("Second."));
    assert!(codes(&with("b.md", "2.0.0").unwrap()).contains(&Code::DUPLICATE_PLUGIN));
}

#[test]
fn keys_and_a_lock_hold_for_directories_and_not_for_the_programs_own_plugins() {
    for (config, lock, refusal) in [
        (format!("[trust]\nkeys = [\"{KEY}\"]"), None, Code::SIGNATURE_MISSING),
        (String::new(), Some("format-version = 1"), Code::PLUGIN_NOT_PINNED),
    ] {
        let dir = Scratch::new();
        dir.write("host.toml", config).write("plugins/a.md", markdown("acme", "2.0.0", "Dropped."));
        lock.inspect(|lock| _ = dir.write("host.lock", lock));
        let builder = dir.builder().isolated(true).config(dir.path("host.toml"));
        let host = builder.plugin("a.md", markdown("acme", "1.0.0", "Built in.")).build().unwrap();
        let text = stable(&host, "x");
        assert!(text.contains("Built in.") && !text.contains("Dropped."));
        assert_eq!(codes(&host), [refusal]);
    }
}

#[test]
fn configuration_from_a_string_is_read_as_a_file_is() {
    let dir = Scratch::new();
    let config = "\u{feff}[aliases]\r\nprod = \"gpt-5.4\"\r\n";
    dir.write("host.toml", config).write("broken.toml", "not toml");
    let from_file = isolated().config_text("not toml").config(dir.path("host.toml"));
    let from_text = isolated().config(dir.path("broken.toml")).config_text(config);
    let text = stable(&from_text.build().unwrap(), "prod");
    assert!(text.contains("Output Contract"));
    assert_eq!(stable(&from_file.build().unwrap(), "prod"), text);

    let error = isolated().config_text("\nworkspase = \".\"").build().unwrap_err();
    assert_eq!(error.code(), Code::INVALID_CONFIG);
    assert!(error.to_string().contains("line 2") && error.to_string().contains("`workspace`"));

    let of_size = |bytes| isolated().config_text(" ".repeat(bytes)).build().map(drop);
    assert_eq!(of_size(2 << 20), Ok(()));
    assert_eq!(of_size((2 << 20) + 1).unwrap_err().code(), Code::FILE_TOO_LARGE);
}

/// The home and the current directory belong to the process, so this test starts itself again.
#[test]
fn an_isolated_host_leaves_the_home_and_the_current_directory_alone() {
    const IN_CHILD: &str = "PROMPT_HOST_TEST_CHILD";
    if std::env::var_os(IN_CHILD).is_none() {
        let dir = Scratch::new();
        dir.write("host.lock", "format-version = 1");
        for config_dir in [".config", "Library/Application Support"] {
            dir.write(&format!(".home/{config_dir}/prompt-host/plugins/mine.md"), "+++\n+++\nHi.");
        }
        dir.write("plugins/named.md", "+++\n+++\nNamed.");
        let mut child = dir.command(std::env::current_exe().unwrap());
        child.args(["--exact", std::thread::current().name().unwrap()]).env(IN_CHILD, "1");
        Run::of(&mut child).succeeds().prints(&["1 passed"]);
        return;
    }
    let has_cache = || [".home/.cache", ".home/Library/Caches"].iter().any(|it| exists(it));
    let has_mine = |host: &Host| host.plugins().iter().any(|plugin| plugin.name == "mine");

    let host = isolated().build().unwrap();
    assert!(stable(&host, "gpt-5.4").contains("Output Contract"));
    assert!(!has_mine(&host) && !has_cache());
    let host = isolated().plugin_dir("plugins").cache_dir("named-cache").build().unwrap();
    assert!(stable(&host, "gpt-5.4").contains("Named.") && exists("named-cache"));

    let host = Host::builder().build().unwrap();
    assert!(stable(&host, "gpt-5.4").contains("Output Contract"));
    assert!(has_mine(&host) && has_cache());
    assert_eq!(codes(&host), [Code::PLUGIN_NOT_PINNED]);
}

fn exists(path: &str) -> bool {
    std::fs::exists(path).unwrap()
}

#[test]
fn compiling_ahead_leaves_a_render_nothing_to_compile() {
    let dir = Scratch::new();
    let host = dir.builder().disable("personality").build().unwrap();
    assert!(!dir.path(".cache").exists());
    host.compile().unwrap();
    // Of the four bundled plugins, one is disabled and one is opt-in.
    assert_eq!(std::fs::read_dir(dir.path(".cache/code")).unwrap().count(), 2);

    std::fs::remove_dir_all(dir.path(".cache")).unwrap();
    assert!(stable(&host, "gpt-5.4").contains("Output Contract"));
    assert!(!dir.path(".cache").exists());
}

#[test]
fn compiling_ahead_names_each_plugin_that_fails_and_the_host_still_renders() {
    let wide = Guest::new().items(&format!("(func (result {}) unreachable)", "i32 ".repeat(17)));
    let builder = ["a", "b"].iter().fold(isolated(), |builder, name| {
        builder.plugin(format!("{name}.wasm"), component(name, &wide))
    });
    let host = builder.build().unwrap();
    let error = host.compile().unwrap_err();
    let failed: Vec<_> = error.causes().iter().map(|cause| cause.plugin.as_deref()).collect();
    assert_eq!((error.code(), failed), (Code::COMPILE_LIMIT, vec![Some("a"), Some("b")]));
    assert!(stable(&host, "gpt-5.4").contains("Output Contract"));
}

#[test]
fn the_plugins_and_load_problems_are_those_that_host_list_shows() {
    let dir = Scratch::new();
    dir.write("plugins/broken.wasm", "not wasm").write("plugins/tone.md", "+++\n+++\nDry.");
    let host = dir.builder().disable("personality").build().unwrap();
    let plugins = host.plugins();
    let status = |name| plugins.iter().find(|plugin| plugin.name == name).unwrap().status;
    assert_eq!(
        ["broken", "personality", "tone"].map(status),
        [LoadStatus::Failed, LoadStatus::Skipped, LoadStatus::Loaded]
    );
    assert_eq!(codes(&host), [Code::NOT_A_PLUGIN]);

    let folder = dir.path("plugins");
    let line = format!("list --format json --disable personality --plugins {}", folder.display());
    let listed = dir.run(&line).json();
    assert_eq!(listed, json!({ "plugins": plugins, "diagnostics": host.load_diagnostics() }));
}

#[test]
fn a_prompt_accounts_for_its_files_and_skills() {
    let dir = Scratch::new();
    dir.write("ws/AGENTS.md", "a ".repeat(7000))
        .write("ws/skills/deploy/SKILL.md", "---\nname: deploy\ndescription: Ships it.\n---\n");
    let host = isolated().workspace(dir.path("ws")).build().unwrap();
    let prompt = host.render(&Request::new("x")).unwrap();
    let agents = prompt.files().iter().find(|file| file.name == "AGENTS.md").unwrap();
    assert_eq!((agents.status, agents.limit), (FileStatus::Cut, Some(12_000)));
    let skills: Vec<_> = prompt.skills().iter().map(|it| (it.name.as_str(), it.status)).collect();
    assert_eq!(skills, [("deploy", SkillStatus::Listed)]);
}

#[test]
fn a_tool_that_is_made_in_code_reaches_the_body_as_written() {
    let schema = "\u{feff} {\r\n  \"type\": \"object\",\r\n  \"maximum\": 1.50\r\n}\r\n";
    let tool = Tool::new("read").with_description("Reads a file.").with_schema(schema).unwrap();
    let one_line = r#"{"type": "object","maximum": 1.50}"#;
    assert_eq!(
        (tool.name(), tool.description(), tool.schema()),
        ("read", Some("Reads a file."), Some(one_line))
    );
    let request = Request::new("x").tools([tool]);
    let request = request.messages(r#"[{"role": "user", "content": "Hi"}]"#).unwrap();
    let body = isolated().build().unwrap().render_as(&request, Format::OpenAiChat).unwrap().body;
    assert!(body.contains(one_line), "{body}");
    let body: Value = serde_json::from_str(&body).unwrap();
    assert_eq!(body["tools"][0]["function"]["description"], "Reads a file.");

    for schema in ["", "[]", "null", "{", "{} {}"] {
        let error = Tool::new("read").with_schema(schema).unwrap_err();
        assert_eq!(error.code(), Code::INVALID_REQUEST);
        assert!(error.to_string().contains("`read`"), "{error}");
    }
}

#[test]
fn an_observer_hears_of_each_call_and_of_each_that_the_memo_saves() {
    let heard = Arc::new(Mutex::new(Vec::new()));
    let log = Arc::clone(&heard);
    let host = isolated()
        .plugin("bad.wasm", component("bad", &Guest::new().on_call("unreachable")))
        .plugin("good.wasm", component("good", &Guest::new().prefix("Hi.").turn_suffix("Now.")))
        .observer(move |event| {
            log.lock().unwrap().push(match event {
                Event::PluginCall { plugin, fuel, failure, .. } => {
                    assert!(failure.is_some() || fuel > 0);
                    format!("{plugin} {}", failure.map_or("ran", Code::as_str))
                }
                Event::MemoHit { plugin, .. } => format!("{plugin} saved"),
                _ => return,
            });
        })
        .build()
        .unwrap();
    let render = || {
        stable(&host, "x");
        std::mem::take(&mut *heard.lock().unwrap())
    };
    assert_eq!(render(), ["bad plugin-trapped", "good ran", "good ran"]);
    assert_eq!(render(), ["good saved", "good ran"]);
}

#[test]
fn a_live_host_keeps_the_programs_plugin_beneath_the_operators() {
    let dir = Scratch::new();
    let builder = dir.builder().isolated(true).config_text("[aliases]\nprod = \"gpt-5.4\"");
    let wasm = component("acme", &Guest::new().prefix("The program's."));
    let live = LiveHost::new(builder.plugin("acme.wasm", wasm)).unwrap();
    let says = |lease, words| stable(&live.host_for(lease).0, "prod").contains(words);
    let before = live.lease();
    assert!(live.reload_if_changed().is_none());

    dir.write("plugins/acme.md", markdown("acme", "0.1.0", "The operator's."));
    assert_eq!(live.reload_if_changed().unwrap().outcome(), ReloadOutcome::Applied);
    let during = live.lease();
    assert!(says(&during, "The operator's.") && says(&during, "Output Contract"));

    dir.write("plugins/acme.md", "+++\nbroken");
    assert_eq!(live.reload_if_changed().unwrap().outcome(), ReloadOutcome::Partial);
    assert!(stable(live.current().host(), "prod").contains("The operator's."));

    std::fs::remove_file(dir.path("plugins/acme.md")).unwrap();
    assert_eq!(live.reload_if_changed().unwrap().outcome(), ReloadOutcome::Applied);
    assert!(says(&before, "The program's.") && says(&during, "The program's."));
}
