//! Reads the set-ups from docs/agents.md, so that the page is what gets tested.

use prompt_host_tests::repo;
use regex::Regex;

pub fn page() -> String {
    std::fs::read_to_string(repo("docs/agents.md")).unwrap()
}

/// One section of the page.
pub struct Recipe(String);

impl Recipe {
    pub fn read(heading: &str) -> Self {
        let page = page();
        let section = page.split("\n## ").find(|it| it.lines().next() == Some(heading));
        Self(section.unwrap_or_else(|| panic!("the page has no section {heading:?}")).into())
    }

    /// Makes a change that the section's text offers.
    pub fn vary(self, &(old, new): &(&str, &str)) -> Self {
        assert!(self.0.contains(&format!("`{new}`")), "the recipe does not offer `{new}`");
        self.replace(old, new)
    }

    pub fn replace(self, old: &str, new: &str) -> Self {
        assert!(self.0.contains(old), "the recipe has no {old:?}");
        Self(self.0.replace(old, new))
    }

    /// The name and text of the file that it gives: a code block that follows a name and a colon.
    pub fn file(&self) -> Option<(&str, &str)> {
        let pattern = Regex::new(r"(?s)`([^`\s]+)`:\n\n```\w+\n(.*?)```").unwrap();
        let (_, [name, text]) = pattern.captures(&self.0)?.extract();
        Some((name, text))
    }

    /// The scripts that start a session and that resume it. Each has the block's `export` lines.
    pub fn scripts(&self) -> [String; 2] {
        let (_, rest) = self.0.split_once("```sh\n").expect("the recipe has commands");
        let lines = rest.lines().take_while(|line| *line != "```");
        let (exports, commands): (Vec<_>, Vec<_>) = lines.partition(|it| it.starts_with("export "));
        let commands: [&str; 2] = commands.try_into().expect("the recipe has two commands");
        commands.map(|command| format!("{}\nexec {command}", exports.join("\n")))
    }
}
