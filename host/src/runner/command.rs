//! The plan's commands: finding their programs, and filling in their placeholders.

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use rustix::fs::Access;

use super::plan::mistake;
use crate::base::diagnostic::{Code, Error, Result};
use crate::base::suggest::did_you_mean;
use crate::base::text::printable;

/// `{name}`. The other two forms are not placeholders: `{{name}}` gives `{name}`, and `${name}` stays.
static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    // No name has a hyphen, but the plan's keys do, so `{plan-dir}` is a slip and not text.
    let word = "[A-Za-z_][A-Za-z_-]*";
    Regex::new(&format!(r"\{{(?<name>{word})\}}|\{{(?<quoted>\{{{word}\}})\}}|\$\{{{word}\}}"))
        .expect("the pattern is valid")
});

/// Every placeholder, with its value for one attempt if it has one.
pub(super) type Values = BTreeMap<&'static str, Option<String>>;

pub(super) struct Template {
    /// Where the plan has it, such as `hooks.after_spawn`.
    pub key: &'static str,
    program: PathBuf,
    arguments: Vec<String>,
}

impl Template {
    pub fn new(key: &'static str, words: &[String], plan_dir: &Path) -> Result<Self> {
        let Some((name, arguments)) = words.split_first() else {
            return Err(mistake(key, "the list is empty; give a program and its arguments"));
        };
        if words.iter().any(|word| word.contains('\0')) {
            return Err(mistake(key, "a command cannot hold a NUL character"));
        }
        let program = find_program(name, plan_dir).map_err(|problem| {
            let message = format!("`{key}`: \"{}\" {problem}", printable(name, 200));
            Error::new(Code::COMMAND_MISSING, message)
        })?;
        Ok(Self { key, program, arguments: arguments.to_vec() })
    }

    /// Fails if a placeholder is unknown or has no value.
    pub fn check(&self, values: &Values, stage: &str) -> Result<()> {
        let found = self.arguments.iter().flat_map(|word| PLACEHOLDER.captures_iter(word));
        for name in found.filter_map(|found| Some(found.name("name")?.as_str())) {
            let (problem, hint) = match values.get(name) {
                Some(Some(_)) => continue,
                Some(None) if name == "phase" => {
                    ("`{phase}` has no value".into(), "only a sandwich has phases")
                }
                Some(None) => (
                    format!("`{{{name}}}` has no value in the stage `{stage}`"),
                    "give the stage an `effort`, or pass `--enable reasoning-sandwich`",
                ),
                None => {
                    let advice = did_you_mean(name, values.keys().copied());
                    let problem = format!("unknown placeholder `{{{name}}}`; {advice}");
                    (problem, "double the braces to keep them as text")
                }
            };
            return Err(mistake(self.key, &problem).with_hint(hint));
        }
        Ok(())
    }

    /// The program and its arguments. A value is never searched for placeholders.
    pub fn words(&self, values: &Values) -> Vec<String> {
        let fill = |found: &Captures<'_>| match (found.name("name"), found.name("quoted")) {
            (Some(name), _) => values.get(name.as_str()).cloned().flatten().unwrap_or_default(),
            (_, Some(quoted)) => quoted.as_str().into(),
            _ => found[0].into(),
        };
        let arguments =
            self.arguments.iter().map(|word| PLACEHOLDER.replace_all(word, fill).into());
        [self.program.display().to_string()].into_iter().chain(arguments).collect()
    }

    pub fn command(&self, values: &Values, folder: &Path) -> Command {
        let mut command = Command::new(&self.program);
        command.args(&self.words(values)[1..]).current_dir(folder).env("PWD", folder);
        // A run inside a stage must not pass on the outer run's values.
        command.env_remove("PROMPT_HOST_FAILURE");
        for (name, value) in values {
            let variable = format!("PROMPT_HOST_{}", name.to_uppercase());
            match value {
                Some(value) => command.env(variable, value),
                None => command.env_remove(variable),
            };
        }
        command
    }
}

fn find_program(name: &str, plan_dir: &Path) -> Result<PathBuf, &'static str> {
    let path = env::var_os("PATH").filter(|_| !name.contains('/'));
    let folders =
        [plan_dir.to_path_buf()].into_iter().chain(path.iter().flat_map(env::split_paths));
    let missing = match name.contains('/') {
        true => "is not found relative to the plan's directory",
        false => "is neither in the plan's directory nor in PATH",
    };
    executable_in(folders, name.as_ref(), missing)
}

/// The first executable file of that name, or else what is wrong.
pub(super) fn executable_in(
    folders: impl IntoIterator<Item = PathBuf>,
    name: &Path,
    missing: &'static str,
) -> Result<PathBuf, &'static str> {
    let files: Vec<PathBuf> = folders
        .into_iter()
        .filter_map(|folder| std::path::absolute(folder.join(name)).ok())
        .filter(|file| file.is_file())
        .collect();
    match files.iter().find(|file| rustix::fs::access(*file, Access::EXEC_OK).is_ok()) {
        Some(file) => Ok(file.clone()),
        None if !files.is_empty() => Err("is not executable"),
        None => Err(missing),
    }
}
