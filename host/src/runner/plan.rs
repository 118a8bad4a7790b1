//! The plan file: its keys, and the mistakes that can be seen in it alone.

use std::collections::HashSet;
use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::diagnostic::{Code, Error, Result};
use crate::base::effort::Effort;
use crate::base::files::{input_name, read_text};
use crate::base::parse::from_toml;
use crate::base::text::{normalize, printable};
use crate::base::words::words;
use crate::engine::request::Phase;

const MAX_PLAN_BYTES: usize = 8 << 20;
const MAX_NAME_BYTES: usize = 100;
const MAX_JOBS: u64 = 64;

words! {
    /// How the stages are run.
    pub(crate) enum Pattern {
        Serial = "serial",
        FanOut = "fan-out",
        Sandwich = "sandwich",
    }
}

/// A job for `host run`.
// A stored run holds a digest of this as JSON, so a key added later must be skipped when unset.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Plan {
    /// How the stages are run.
    pub pattern: Pattern,
    /// The model that `system.md` is rendered for.
    pub model: String,
    /// The provider, for plugins that are limited to some.
    #[serde(default)]
    pub provider: String,
    /// The agent's program and its arguments, with placeholders. No shell reads it.
    #[schemars(length(min = 1))]
    pub command: Vec<String>,
    /// How often a stage, or a phase of a sandwich, may be tried.
    #[serde(default = "number::<2>")]
    #[schemars(range(min = 1))]
    pub attempts: u64,
    /// Seconds for an attempt.
    #[serde(default = "number::<600>")]
    #[schemars(range(min = 1))]
    pub timeout: u64,
    /// How many stages of a fan-out run at once.
    #[serde(default = "number::<4>")]
    #[schemars(range(min = 1, max = MAX_JOBS))]
    pub jobs: u64,
    /// The stages, in order.
    #[schemars(length(min = 1))]
    pub stages: Vec<Stage>,
    /// Commands that run around each attempt, in its folder.
    #[serde(default)]
    pub hooks: Hooks,
}

fn number<const N: u64>() -> u64 {
    N
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Stage {
    /// Letters, digits, `-`, `_` and `.`, starting with a letter or a digit.
    pub name: String,
    /// What the agent is to achieve.
    pub goal: String,
    /// Files and folders to copy for it, relative to the plan.
    #[serde(default)]
    pub inputs: Vec<String>,
    /// What `output.md` is to hold.
    pub output: String,
    /// Globs of the files that are kept with `output.md`.
    #[serde(default)]
    pub outputs: Vec<String>,
    /// The rules that it must keep to.
    #[serde(default)]
    pub constraints: Vec<String>,
    /// Takes the place of the render's `reasoning-effort` hint.
    pub effort: Option<Effort>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Hooks {
    /// Runs before the agent. If it fails, so does the attempt.
    pub before_spawn: Option<Vec<String>>,
    /// The quality check. If it fails, so does the attempt, and its output says why.
    pub after_spawn: Option<Vec<String>>,
    /// Runs after each failed attempt. If it fails, the stage is given up.
    pub on_failure: Option<Vec<String>>,
    /// Runs last, however the attempt ended.
    pub after_cleanup: Option<Vec<String>>,
}

impl Plan {
    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(&read_text(path, MAX_PLAN_BYTES)?).map_err(|error| error.at(input_name(path)))
    }

    pub(super) fn parse(text: &str) -> Result<Self> {
        let plan = from_toml::<Self>(&text.replace("\r\n", "\n"), &[], Code::INVALID_PLAN)?;
        plan.check().map(|()| plan)
    }

    /// What each stage goes through when nothing fails.
    pub fn phases(&self) -> &'static [Option<Phase>] {
        match self.pattern {
            Pattern::Sandwich => &[Some(Phase::Plan), Some(Phase::Execute), Some(Phase::Verify)],
            Pattern::Serial | Pattern::FanOut => &[None],
        }
    }

    /// The stage whose result the one at `index` is given.
    pub fn stage_before(&self, index: usize) -> Option<&Stage> {
        self.stages.get(index.checked_sub(1)?).filter(|_| self.pattern != Pattern::FanOut)
    }

    fn check(&self) -> Result<()> {
        let counts = [("attempts", self.attempts), ("timeout", self.timeout), ("jobs", self.jobs)];
        if let Some((key, _)) = counts.iter().find(|(_, count)| *count == 0) {
            return Err(mistake(key, "the minimum is 1"));
        }
        if self.jobs > MAX_JOBS {
            return Err(mistake("jobs", &format!("the maximum is {MAX_JOBS}")));
        }
        if self.stages.is_empty() {
            return Err(mistake("stages", "a plan needs at least one [[stages]] table"));
        }
        let mut names = HashSet::new();
        for (index, stage) in self.stages.iter().enumerate() {
            let key = |key: &str| format!("stages[{index}].{key}");
            let name = printable(&stage.name, 60);
            if !is_folder_name(&stage.name) {
                let problem = format!(
                    "\"{name}\" cannot name a directory; start with a letter or a digit, and use at \
                     most {MAX_NAME_BYTES} bytes of those, `-`, `_` and `.`"
                );
                return Err(mistake(&key("name"), &problem));
            }
            // Some file systems ignore letter case.
            if !names.insert(stage.name.to_lowercase()) {
                return Err(mistake(
                    &key("name"),
                    &format!("an earlier stage is named \"{name}\""),
                ));
            }
            for (field, text) in [("goal", &stage.goal), ("output", &stage.output)] {
                if normalize(text).is_empty() {
                    return Err(mistake(&key(field), "it is empty"));
                }
            }
        }
        Ok(())
    }
}

fn is_folder_name(name: &str) -> bool {
    name.len() <= MAX_NAME_BYTES
        && name.starts_with(char::is_alphanumeric)
        && name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c))
}

pub(super) fn mistake(key: &str, problem: &str) -> Error {
    Error::new(Code::INVALID_PLAN, format!("`{key}`: {problem}"))
}
