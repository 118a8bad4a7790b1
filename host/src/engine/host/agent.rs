//! One agent's workspace and settings, with the top level and the defaults filled in.

use std::sync::Arc;

use crate::base::diagnostic::{Code, Error, Result};
use crate::base::files::ReadLog;
use crate::engine::config::{AgentConfig, Config, TruncationWarning};
use crate::engine::request::{Facts, Personality};
use crate::engine::workspace::{Budget, SkillBudget, Workspace};

const FILE_CHARS: usize = 12_000;
const ALL_FILES_CHARS: usize = 60_000;
const SKILLS_CHARS: usize = 18_000;

pub(super) struct Agent {
    pub workspace: Arc<Workspace>,
    pub personality: Option<Personality>,
    pub facts: Facts,
    pub file_budget: Budget,
    pub skill_budget: SkillBudget,
    pub truncation_warning: TruncationWarning,
}

impl Agent {
    /// An agent with no workspace or skill folders of its own shares those of `top_level`.
    pub(super) fn load(
        config: &Config,
        agent: &AgentConfig,
        top_level: Option<&Self>,
        log: &ReadLog,
    ) -> Result<Self> {
        let AgentConfig { workspace, personality, bootstrap, skills, mut facts } =
            agent.clone().or(&config.top_level());
        let workspace = match top_level {
            Some(shared)
                if workspace == config.workspace
                    && (&skills.dirs, &skills.rules)
                        == (&config.skills.dirs, &config.skills.rules) =>
            {
                Arc::clone(&shared.workspace)
            }
            _ => Arc::new(Workspace::load(workspace.as_ref(), &skills, config, log)?),
        };
        facts
            .check()
            .map_err(|error| Error::new(Code::INVALID_CONFIG, format!("host.toml: {error}")))?;
        facts.workspace_path = facts.workspace_path.or_else(|| workspace.label.clone());
        Ok(Self {
            workspace,
            facts,
            personality,
            file_budget: Budget {
                per_file: bootstrap.max_chars.unwrap_or(FILE_CHARS),
                user_file: bootstrap.user_max_chars.unwrap_or(usize::MAX),
                total: bootstrap.total_max_chars.unwrap_or(ALL_FILES_CHARS),
            },
            skill_budget: SkillBudget {
                chars: skills.max_chars.unwrap_or(SKILLS_CHARS),
                count: skills.max_count.unwrap_or(usize::MAX),
            },
            truncation_warning: bootstrap.truncation_warning.unwrap_or(TruncationWarning::Once),
        })
    }
}
