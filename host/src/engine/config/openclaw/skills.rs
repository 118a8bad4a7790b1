//! Where OpenClaw finds an agent's skills, and which of them the agent may use.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::keys::{DEFAULTS, Keys, SWITCH};
use super::paths::{inside, locate};
use crate::base::diagnostic::Result;
use crate::base::files::{Location, ReadLog};

/// What OpenClaw's configuration says of skills, beside their folders and budgets.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct SkillRules {
    /// The only names that the agent may use.
    allowed: Option<BTreeSet<String>>,
    /// By `skillKey`, or else by name.
    disabled: Arc<BTreeSet<String>>,
    /// Folders that a link among skills may lead into. No other link may.
    pub link_targets: Vec<Location>,
    /// Folders that installers fill with links. A skill's folder in one may be anywhere.
    pub installer_dirs: Vec<PathBuf>,
}

impl SkillRules {
    pub(super) fn of_defaults(state: &Path, keys: &mut Keys<'_>) -> Result<Self> {
        let mut disabled = BTreeSet::new();
        for (name, entry) in keys.children("/skills/entries") {
            if keys.take(&format!("{entry}/enabled"), SWITCH)? == Some(false) {
                disabled.insert(name.into());
            }
        }
        let rules = Self {
            allowed: None,
            disabled: disabled.into(),
            link_targets: keys.paths("/skills/load/allowSymlinkTargets")?,
            installer_dirs: installer_dirs(state),
        };
        rules.for_agent(DEFAULTS, keys)
    }

    /// An agent's own list takes the place of the default one.
    pub(super) fn for_agent(&self, table: &str, keys: &mut Keys<'_>) -> Result<Self> {
        let own = keys.texts(&format!("{table}/skills"))?.map(BTreeSet::from_iter);
        Ok(Self { allowed: own.or_else(|| self.allowed.clone()), ..self.clone() })
    }

    /// Why the agent may not use this skill.
    pub fn objection(&self, name: &str, key: Option<&str>) -> Option<&'static str> {
        if self.disabled.contains(key.unwrap_or(name)) {
            Some("OpenClaw's `skills.entries` switches it off")
        } else if self.allowed.as_ref().is_some_and(|allowed| !allowed.contains(name)) {
            Some("it is not among this agent's `skills` in OpenClaw")
        } else {
            None
        }
    }
}

/// An agent's folders outside its workspace. For one name, the earlier wins.
pub(super) fn dirs(
    id: &str,
    table: Option<&str>,
    state: &Path,
    keys: &mut Keys<'_>,
    log: &ReadLog,
) -> Result<Vec<Location>> {
    let named = table.map(|table| keys.path(&format!("{table}/agentDir"))).transpose()?.flatten();
    let own = named.unwrap_or_else(|| locate(state.join("agents").join(id).join("agent")));
    let usual = installer_dirs(state).into_iter().map(locate);
    let usual = usual.chain([inside(&own, "workshop-skills")]).filter(|dir| log.is_dir(&dir.path));
    Ok(usual.chain(keys.paths("/skills/load/extraDirs")?.into_iter().rev()).collect())
}

/// A person's `~/.agents/skills` counts only beside the usual state folder, `~/.openclaw`.
fn installer_dirs(state: &Path) -> Vec<PathBuf> {
    let whole = std::path::absolute(Path::new(".").join(state)).unwrap_or_else(|_| state.into());
    let personal = whole.ends_with(".openclaw").then(|| whole.with_file_name(".agents/skills"));
    personal.into_iter().chain([state.join("skills")]).collect()
}
