use prompt_host_tests::{Run, Scratch, repo};

#[test]
fn reports_its_version() {
    let manifest = std::fs::read_to_string(repo("host/Cargo.toml")).unwrap();
    let manifest: toml::Table = toml::from_str(&manifest).unwrap();
    let expected = format!("host {}\n", manifest["package"]["version"].as_str().unwrap());
    assert_eq!(Scratch::new().run("--version").succeeds().stdout, expected);
}

#[test]
fn every_command_has_help_with_examples_and_completions() {
    let dir = Scratch::new();
    let help = dir.run("--help").succeeds().prints(&["Examples:"]).stdout;
    let listed =
        help.split_once("Commands:\n").unwrap().1.lines().take_while(|line| !line.is_empty());
    let commands: Vec<&str> = listed
        .filter_map(|line| line.strip_prefix("  ")?.split(' ').next())
        .filter(|name| !["", "help"].contains(name))
        .collect();
    assert_eq!(commands.len(), 19, "{commands:?}");
    for command in &commands {
        let help = dir.run(&format!("{command} --help")).succeeds().stdout;
        // The usage line names the command too.
        let (_, examples) = help.split_once("Examples:").unwrap_or_default();
        assert!(examples.contains(&format!("host {command}")), "{help}");
    }
    for shell in ["bash", "zsh", "fish"] {
        dir.write(
            shell,
            dir.run(&format!("completions {shell}")).succeeds().prints(&commands).stdout,
        );
    }
    Run::of(dir.command("bash").args(["-n", "bash"])).succeeds();
}

#[test]
fn no_color_wins_over_forced_colour() {
    let dir = Scratch::new();
    let is_coloured = |no_color: &str| {
        let mut command = dir.host();
        command.arg("list").env("CLICOLOR_FORCE", "1").env("NO_COLOR", no_color);
        Run::of(&mut command).succeeds().stdout.contains('\u{1b}')
    };
    assert_eq!((is_coloured(""), is_coloured("1")), (true, false));
}
