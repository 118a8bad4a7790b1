//! `host.toml`: the operator's configuration.

pub(crate) mod clients;
pub(crate) mod gateway;
mod limits;
pub(crate) mod openclaw;
mod part;
pub(crate) mod server;
pub(crate) mod state;
mod trust;
pub(crate) mod variants;
pub(crate) mod wrap;

use std::collections::BTreeMap;
use std::path::Path;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::base::diagnostic::{Code, Error, Result};
use crate::base::files::{Location, ReadLog, input_name, too_large};
use crate::base::glob::{ByModel, Patterns};
use crate::base::keyword::keywords;
use crate::base::layered::layered;
use crate::base::parse::from_toml;
use crate::base::text::{VARIABLE_HINT, has_variable};
use crate::engine::request::{Facts, Personality};
use crate::wire::api::FieldName;
use crate::wire::models::ModelFacts;
use crate::wire::prices::Price;
pub(crate) use limits::{CompileBudget, Limits};
pub(crate) use part::Part;
pub(crate) use trust::TrustConfig;

/// Generous for any file that a person writes by hand.
pub(crate) const CONFIG_BYTES: usize = 2 << 20;

/// The operator's configuration. Paths are relative to this file.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct Config {
    /// Where plugins are. Default: `prompt-host/plugins` in the user's config directory.
    pub plugin_dirs: Option<Vec<Location>>,
    /// The folder with AGENTS.md, the other workspace files and `skills/`.
    pub workspace: Option<Location>,
    /// `off` drops every plugin's interaction style.
    pub personality: Option<Personality>,
    /// Folders that links in a workspace or a plugin directory may lead into.
    pub allow_links: Vec<Location>,
    /// Where compiled code is kept. Default: `prompt-host` in the user's cache directory.
    pub cache_dir: Option<Location>,
    /// Deployment names, and the models behind them.
    pub aliases: BTreeMap<String, String>,
    pub agents: BTreeMap<String, AgentConfig>,
    pub plugins: BTreeMap<String, PluginConfig>,
    pub variants: BTreeMap<String, variants::VariantConfig>,
    pub clients: BTreeMap<clients::ClientName, clients::ClientConfig>,
    pub bootstrap: BootstrapConfig,
    pub skills: SkillsConfig,
    pub sections: SectionsConfig,
    pub facts: Facts,
    pub limits: Limits,
    /// Facts about models, by glob of their ids. For each key, the first table that has it wins.
    pub models: ByModel<ModelFacts>,
    /// Prices, by glob of the models' ids. For each key, the first table that has it wins.
    pub prices: ByModel<Price>,
    pub trust: TrustConfig,
    pub server: server::ServerConfig,
    pub gateway: gateway::GatewayConfig,
    pub upstreams: BTreeMap<gateway::UpstreamName, gateway::UpstreamConfig>,
    #[serde(skip)]
    pub imported: openclaw::Imported,
}

layered! {
    /// What one agent has of its own. The rest comes from the top level.
    #[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
    #[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
    pub(crate) struct AgentConfig {
        pub workspace: Option<Location>,
        pub personality: Option<Personality>,
        pub bootstrap: BootstrapConfig,
        pub skills: SkillsConfig,
        pub facts: Facts,
    }
}

/// The operator's say over one plugin.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct PluginConfig {
    /// Default: true, unless the manifest says `opt-in`.
    pub enabled: Option<bool>,
    /// Apply this plugin to every request that it matches, or else fail the render.
    pub required: bool,
    /// Replaces the manifest's priority.
    pub priority: Option<i32>,
    /// Replaces the manifest's model globs.
    pub models: Option<Patterns>,
    /// Parts of the contribution to leave out.
    pub deny: Vec<Part>,
    /// Fields that its request rules may name, beside the built-in ones.
    pub allow_fields: Vec<FieldName>,
    /// Let the plugin's turn call see the latest user message.
    pub read_message: bool,
    pub settings: BTreeMap<String, String>,
    /// The variant that has changed `settings`, and its own values.
    #[serde(skip)]
    pub changed_by: Option<(String, BTreeMap<String, String>)>,
}

impl PluginConfig {
    /// Switching a plugin off wins over `required`.
    pub fn is_required(&self) -> bool {
        self.required && self.enabled != Some(false)
    }
}

keywords! {
    /// When the model is told that a file was cut. The operator is always told.
    pub(crate) enum TruncationWarning {
        Off = "off" | "false",
        Once = "once",
        Always = "always",
    }
}

layered! {
    /// Budgets for workspace files, in characters.
    #[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
    #[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
    pub(crate) struct BootstrapConfig {
        /// For one file. Default: 12,000.
        pub max_chars: Option<usize>,
        /// For all files. Default: 60,000.
        pub total_max_chars: Option<usize>,
        /// Default: `once`.
        pub truncation_warning: Option<TruncationWarning>,
        /// A further limit for USER.md, which OpenClaw has.
        #[serde(skip)]
        pub user_max_chars: Option<usize>,
    }
}

layered! {
    /// Where skills are, and how much of the prompt they may take.
    #[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
    #[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
    pub(crate) struct SkillsConfig {
        /// More folders of skills. For one name the workspace wins, then the earlier folder.
        pub dirs: Option<Vec<Location>>,
        /// For the whole list. Default: 18,000.
        pub max_chars: Option<usize>,
        /// Skills in the list. Default: as many as fit.
        pub max_count: Option<usize>,
        #[serde(skip)]
        pub rules: Option<openclaw::SkillRules>,
    }
}

/// Changes to the core prompt, by section id.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct SectionsConfig {
    /// Markdown files to use in place of our wording.
    pub replace: BTreeMap<String, Location>,
    /// Sections to leave out.
    pub drop: Vec<String>,
}

impl Config {
    /// The keys at the top level that an agent can also have.
    pub fn top_level(&self) -> AgentConfig {
        AgentConfig {
            workspace: self.workspace.clone(),
            personality: self.personality,
            bootstrap: self.bootstrap,
            skills: self.skills.clone(),
            facts: self.facts.clone(),
        }
    }

    pub fn load(path: &Path, log: &ReadLog) -> Result<Self> {
        let text = log.read_text(path, CONFIG_BYTES)?;
        log.expect_finished(path)?;
        let base = path.parent().unwrap_or(Path::new(""));
        Self::parse(&text, base, log).map_err(|error| error.at(input_name(path)))
    }

    /// Relative paths in `text` start from `base`.
    pub fn parse(text: &str, base: &Path, log: &ReadLog) -> Result<Self> {
        if text.len() > CONFIG_BYTES {
            return Err(too_large(CONFIG_BYTES));
        }
        let mut config: Self = from_toml(text, &[], Code::INVALID_CONFIG)?;
        config.check_variants()?;
        config.anchor(base)?;
        config.trust.read_key_files(base, log).map_err(|error| error.at("`trust`"))?;
        Ok(config)
    }

    fn anchor(&mut self, base: &Path) -> Result<()> {
        let of_agents = self.agents.values_mut().flat_map(|agent| {
            let skill_dirs = agent.skills.dirs.iter_mut().flatten();
            skill_dirs.chain(&mut agent.workspace)
        });
        let locations = of_agents
            .chain(self.plugin_dirs.iter_mut().flatten())
            .chain(&mut self.workspace)
            .chain(&mut self.allow_links)
            .chain(&mut self.cache_dir)
            .chain(self.skills.dirs.iter_mut().flatten())
            .chain(self.sections.replace.values_mut());
        for location in locations {
            if has_variable(&location.written) {
                let message =
                    format!("the path {:?} has a variable that was not expanded", location.written);
                return Err(Error::new(Code::INVALID_CONFIG, message).with_hint(VARIABLE_HINT));
            }
            location.anchor(base);
        }
        self.gateway.state.iter_mut().for_each(|state| state.anchor(base));
        Ok(())
    }
}
