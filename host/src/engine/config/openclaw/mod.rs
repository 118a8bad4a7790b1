//! Takes prompt settings from an OpenClaw configuration, as OpenClaw 2026.9.6 resolves them.
//!
//! That file holds secrets. No message quotes a value from it but a path or an agent's id.

mod keys;
mod models;
mod paths;
mod roster;
mod skills;
mod source;
mod unread;
mod variables;

use std::collections::BTreeMap;
use std::path::Path;

use super::{AgentConfig, CONFIG_BYTES, Config};
use crate::base::diagnostic::{Code, Diagnostic, Result};
use crate::base::files::ReadLog;
use crate::base::model_id::ModelId;
use crate::base::text::printable;
use crate::engine::request::{DEFAULT_AGENT, Personality};
use keys::{COUNT, DEFAULTS, Keys, STRING, SWITCH};
use models::Catalog;
pub(crate) use models::Model;
use roster::{Roster, agent_id};
pub(crate) use skills::SkillRules;
use source::invalid;
use variables::Variables;

/// OpenClaw's default budgets, where they are not ours.
const FILE_CHARS: usize = 20_000;
const USER_FILE_CHARS: usize = 4_000;
const SKILL_COUNT: usize = 150;

/// Those under which OpenClaw's personality key counts. The first is a request that names none.
const OPENAI_PROVIDERS: [&str; 7] =
    ["", "azure-openai", "azure-openai-responses", "codex", "codex-cli", "openai", "openai-codex"];

/// What an import leaves beside the keys of `host.toml`.
#[derive(Clone, Debug, Default)]
pub(crate) struct Imported {
    /// OpenClaw's by id, and the others of `host.toml` by name. Empty if nothing was imported.
    agents: BTreeMap<String, Agent>,
    default_agent: Option<String>,
    gpt_personality: Option<Personality>,
    pub diagnostics: Vec<Diagnostic>,
}

#[derive(Clone, Debug)]
struct Agent {
    model: Option<Model>,
    unread: Option<Diagnostic>,
}

impl Imported {
    /// The agent that a request means. OpenClaw's go by their ids, however they are spelt.
    pub fn agent_name<'a>(&'a self, given: Option<&'a str>) -> &'a str {
        let Some(given) = given else {
            return self.default_agent().unwrap_or(DEFAULT_AGENT);
        };
        let by_id = || self.agents.get_key_value(&agent_id(given)?);
        self.agents.get_key_value(given.trim()).or_else(by_id).map_or(given.trim(), |(id, _)| id)
    }

    pub fn default_agent(&self) -> Option<&str> {
        self.default_agent.as_deref().or(self.agents.is_empty().then_some(DEFAULT_AGENT))
    }

    pub fn model(&self, agent: &str) -> Option<&Model> {
        self.agents.get(agent)?.model.as_ref()
    }

    pub fn models(&self) -> impl Iterator<Item = &Model> {
        self.agents.values().filter_map(|agent| agent.model.as_ref())
    }

    /// OpenClaw's key is an option of its OpenAI plugin, and other models keep their style.
    pub fn personality(&self, provider: &str, model: &ModelId) -> Option<Personality> {
        self.gpt_personality.filter(|_| {
            OPENAI_PROVIDERS.contains(&provider) && model.names().any(|it| it.starts_with("gpt-"))
        })
    }

    /// What our core prompt lacks for `agent`. It does not concern a prompt that OpenClaw built.
    pub fn core_warning(&self, agent: &str) -> Option<Diagnostic> {
        match self.agents.get(agent) {
            Some(agent) => agent.unread.clone(),
            // Any other name has had its warning.
            None if agent == DEFAULT_AGENT && !self.agents.is_empty() => {
                let ids = Vec::from_iter(self.agents.keys().map(String::as_str)).join(", ");
                let message = format!("OpenClaw has no agent `{agent}`, only {ids}");
                let warning = Diagnostic::warning(Code::UNKNOWN_AGENT, printable(&message, 1000));
                Some(warning.with_hint("name one of them, to get its workspace"))
            }
            None => None,
        }
    }
}

/// Fills in what `config` leaves unset.
pub(crate) fn import(path: &Path, config: &mut Config, log: &ReadLog) -> Result<()> {
    let text = log.read_text(path, CONFIG_BYTES)?;
    import_text(&text, path, config, log).map_err(|error| error.at(path.display()))
}

fn import_text(text: &str, path: &Path, config: &mut Config, log: &ReadLog) -> Result<()> {
    let folder = path.parent().unwrap_or(Path::new(""));
    let (root, state) = (source::read(text, folder, log)?, paths::state_folder(folder));
    let file = printable(&path.display().to_string(), 4096);
    let mut keys = Keys::new(&root, Variables::new(&root, &state, log));
    let (roster, catalog) = (Roster::read(&mut keys)?, Catalog::of_defaults(&mut keys)?);
    let rules = SkillRules::of_defaults(&state, &mut keys)?;
    let unread_by_all = [unread::of_agent(DEFAULTS, &keys), unread::at_the_top(&keys)].concat();

    let own = config.top_level();
    for (id, agent) in with_roster(std::mem::take(&mut config.agents), &roster)? {
        let table = roster.agents.get(&id).and_then(Option::as_deref);
        // So that the top level of host.toml wins over this agent's keys too.
        let mut agent = agent.or(&own);
        if let Some(id) = agent_id(&id) {
            if agent.workspace.is_none() {
                agent.workspace = Some(roster.workspace(&id, &state, &mut keys)?);
            }
            if agent.skills.dirs.is_none() {
                agent.skills.dirs = Some(skills::dirs(&id, table, &state, &mut keys, log)?);
            }
        }
        if agent.bootstrap.max_chars.is_none() {
            agent.bootstrap.user_max_chars = Some(USER_FILE_CHARS);
        }
        let mut unread = unread_by_all.clone();
        if let Some(table) = table {
            fill_agent(&mut agent, table, &mut keys)?;
            agent.skills.rules = Some(rules.for_agent(table, &mut keys)?);
            unread.splice(..0, unread::of_agent(table, &keys));
        }
        let unread = (!unread.is_empty()).then(|| {
            let unread = printable(&unread.join(", "), 2000);
            Diagnostic::warning(Code::OPENCLAW_UNREAD, format!("{file}: did not read {unread}"))
        });
        let model = catalog.model_of(table, &mut keys)?;
        config.imported.agents.insert(id.clone(), Agent { model, unread });
        config.agents.insert(id, agent);
    }

    fill_top_level(config, rules, &mut keys)?;
    for (alias, model) in catalog.aliases().rev() {
        config.aliases.entry(alias.into()).or_insert_with(|| model.into());
    }
    config.imported.default_agent = roster.default_agent;
    config.imported.diagnostics = keys.into_diagnostics(&file);
    Ok(())
}

/// The agents of `host.toml` and of OpenClaw. One that is in both goes by OpenClaw's id.
fn with_roster(
    tables: BTreeMap<String, AgentConfig>,
    roster: &Roster,
) -> Result<BTreeMap<String, AgentConfig>> {
    let mut agents = BTreeMap::new();
    for (name, table) in tables {
        let id = agent_id(&name).filter(|id| roster.agents.contains_key(id)).unwrap_or(name);
        if agents.insert(id.clone(), table).is_some() {
            let message = format!("host.toml has two tables for its agent `{id}`");
            return Err(invalid(message).with_hint("merge them"));
        }
    }
    for id in roster.agents.keys() {
        agents.entry(id.clone()).or_default();
    }
    Ok(agents)
}

/// The top level gets no workspace, since an agent that nobody configured would get it too.
fn fill_top_level(config: &mut Config, rules: SkillRules, keys: &mut Keys<'_>) -> Result<()> {
    let mut top = config.top_level();
    fill_agent(&mut top, DEFAULTS, keys)?;
    keys.fill(&mut top.skills.max_chars, "/skills/limits/maxSkillsPromptChars", COUNT)?;
    keys.fill(&mut top.skills.max_count, "/skills/limits/maxSkillsInPrompt", COUNT)?;
    top.bootstrap.max_chars.get_or_insert(FILE_CHARS);
    top.skills.max_count.get_or_insert(SKILL_COUNT);
    top.skills.rules = Some(rules);
    (config.bootstrap, config.skills, config.facts) = (top.bootstrap, top.skills, top.facts);

    if config.personality.is_none() {
        // `openclaw doctor` moves the second to the first, unless that is set.
        for key in [
            "/plugins/entries/openai/config/personality",
            "/agents/defaults/promptOverlays/gpt5/personality",
        ] {
            keys.fill(&mut config.imported.gpt_personality, key, "friendly, on or off")?;
        }
    }
    Ok(())
}

fn fill_agent(agent: &mut AgentConfig, table: &str, keys: &mut Keys<'_>) -> Result<()> {
    let AgentConfig { bootstrap, skills, facts, .. } = agent;
    let key = |key: &str| format!("{table}/{key}");
    keys.fill(&mut bootstrap.max_chars, &key("bootstrapMaxChars"), COUNT)?;
    keys.fill(&mut bootstrap.total_max_chars, &key("bootstrapTotalMaxChars"), COUNT)?;
    let warning = key("bootstrapPromptTruncationWarning");
    keys.fill(&mut bootstrap.truncation_warning, &warning, "off, once or always")?;
    keys.fill(&mut skills.max_chars, &key("skillsLimits/maxSkillsPromptChars"), COUNT)?;
    keys.fill(&mut facts.heartbeats, &key("heartbeat/includeSystemPromptSection"), SWITCH)?;
    keys.fill(&mut facts.time_zone, &key("userTimezone"), STRING)?;
    keys.fill(&mut facts.time_format, &key("timeFormat"), "auto, 12 or 24")
}
