//! For each command, arguments that it takes. They are tried, so a hidden alias keeps an old name.

use prompt_host_tests::Scratch;

use super::{Interface, assert_no_loss, freeze_if_asked, frozen};

/// A value for each type of flag. One that takes the first takes any text.
const SAMPLES: [&str; 6] = ["x", "1", "2026-04-06", "a.b=c", "127.0.0.1:1", "http://127.0.0.1:1"];

/// Words that a flag may take though its help does not name them.
const SYNONYMS: [&str; 9] =
    ["friendly", "true", "false", "rs", "javascript", "py", "md", "trace", "off"];

/// Arguments are parsed in order, so `--help` succeeds only after valid ones, and nothing is run.
fn takes(dir: &Scratch, command: &str, arguments: &str) -> bool {
    let line =
        format!("{} {} --help", command.trim_start_matches("host"), arguments.replace(',', " "));
    dir.run(&line).code == Some(0)
}

#[test]
fn commands_flags_and_their_values_stay() {
    let dir = Scratch::new();
    freeze_if_asked("flags.txt", || {
        let mut interface = Interface::default();
        discover(&dir, "host", &mut interface);
        interface.to_text()
    });
    for (path, then) in frozen("flags.txt") {
        let mut lost = Vec::new();
        for (command, forms) in &then.0 {
            let refused = forms.iter().filter(|form| !takes(&dir, command, form));
            lost.extend(refused.map(|form| format!("`{command}` refuses {form}")));
        }
        assert_no_loss(&path, &lost);
    }
}

/// Adds each form that `command` takes. A comma parts the arguments of one form.
fn discover(dir: &Scratch, command: &str, interface: &mut Interface) {
    let help = dir.run(&format!("{} --help", command.trim_start_matches("host"))).succeeds().stdout;
    let mut positionals = String::new();
    for (heading, entry) in entries(&help) {
        let usage = entry.split("  ").next().unwrap();
        let values = |prefix: &str| {
            let is_taken = |value: &&str| takes(dir, command, &format!("{prefix}{value}"));
            let words = entry.split(|c: char| !c.is_ascii_lowercase() && c != '-');
            let words = words.filter(|word| word.starts_with(char::is_alphabetic));
            let values: Vec<&str> = match SAMPLES.into_iter().find(is_taken) {
                Some(any @ "x") => vec![any],
                sample => words.chain(SYNONYMS).filter(is_taken).chain(sample).collect(),
            };
            assert!(!values.is_empty(), "SAMPLES needs a value for `{command} {usage}`");
            values.iter().map(|value| format!("{prefix}{value}")).collect::<Vec<_>>()
        };
        match heading {
            "Commands:" if usage == "help" => {}
            "Commands:" => discover(dir, &format!("{command} {usage}"), interface),
            "Arguments:" => {
                let forms = values(&positionals);
                positionals = format!("{},", forms[0]);
                interface.add(command, forms);
                if usage.ends_with("...") {
                    interface.add(command, values(&positionals));
                }
            }
            _ => {
                for flag in usage.split([',', ' ', '[']).filter(|word| word.starts_with('-')) {
                    interface.add(command, usage.contains("[=").then_some(flag));
                    let has_value = usage.contains('<');
                    let forms =
                        if has_value { values(&format!("{flag}=")) } else { vec![flag.into()] };
                    let twice = format!("{0},{0}", forms[0]);
                    let is_repeatable = has_value && takes(dir, command, &twice);
                    interface.add(command, forms.into_iter().chain(is_repeatable.then_some(twice)));
                }
            }
        }
    }
}

/// Each command, argument and flag of a help text, with its heading and its description.
fn entries(help: &str) -> Vec<(&str, String)> {
    let (mut heading, mut entries) = ("", Vec::<(&str, String)>::new());
    for line in help.lines().take_while(|line| *line != "Examples:").filter(|line| !line.is_empty())
    {
        let text = line.trim_start();
        match (line.len() - text.len(), entries.last_mut()) {
            (0, _) => heading = line,
            (7.., Some((_, entry))) => *entry += &format!("  {text}"),
            _ => entries.push((heading, text.into())),
        }
    }
    entries
}
