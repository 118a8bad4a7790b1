//! One agent's settings, with the top level and the defaults filled in.

use std::sync::Arc;

use crate::config::{AgentConfig, Config, SkillsConfig, TruncationWarning};
use crate::diagnostic::{Code, Error, Result};
use crate::request::{Facts, Personality};
use crate::workspace::{Budget, SkillBudget, Workspace};

const FILE_CHARS: usize = 12_000;
const ALL_FILES_CHARS: usize = 60_000;
const SKILLS_CHARS: usize = 18_000;

pub(crate) struct Profile {
    pub workspace: Arc<Workspace>,
    pub personality: Personality,
    pub facts: Facts,
    pub file_budget: Budget,
    pub skill_budget: SkillBudget,
    pub truncation_warning: TruncationWarning,
}

impl Profile {
    /// An agent with no workspace or skill folders of its own shares those of `top_level`.
    pub(super) fn load(
        config: &Config,
        agent: &AgentConfig,
        top_level: Option<&Self>,
    ) -> Result<Self> {
        let workspace = match top_level {
            Some(shared) if agent.workspace.is_none() && agent.skills.dirs.is_none() => {
                Arc::clone(&shared.workspace)
            }
            _ => {
                let skills: &SkillsConfig =
                    if agent.skills.dirs.is_some() { &agent.skills } else { &config.skills };
                Arc::new(Workspace::load(
                    agent.workspace.as_ref().or(config.workspace.as_ref()),
                    skills,
                    config,
                )?)
            }
        };
        let mut facts = agent.facts.or(&config.facts);
        facts
            .check()
            .map_err(|error| Error::new(Code::INVALID_CONFIG, format!("host.toml: {error}")))?;
        facts.workspace_path = facts.workspace_path.or_else(|| workspace.label.clone());
        let (own, shared) = (agent.bootstrap, config.bootstrap);
        Ok(Self {
            workspace,
            facts,
            personality: agent.personality.or(config.personality).unwrap_or_default(),
            file_budget: Budget {
                per_file: own.max_chars.or(shared.max_chars).unwrap_or(FILE_CHARS),
                total: own.total_max_chars.or(shared.total_max_chars).unwrap_or(ALL_FILES_CHARS),
            },
            skill_budget: SkillBudget {
                chars: agent.skills.max_chars.or(config.skills.max_chars).unwrap_or(SKILLS_CHARS),
                count: agent.skills.max_count.or(config.skills.max_count).unwrap_or(usize::MAX),
            },
            truncation_warning: own
                .truncation_warning
                .or(shared.truncation_warning)
                .unwrap_or(TruncationWarning::Once),
        })
    }
}
