//! Which agents there are, and whose workspace is where.

use std::path::Path;

use indexmap::IndexMap;

use super::keys::{DEFAULTS, Keys, SWITCH, dotted};
use super::paths::{inside, locate};
use super::source::invalid;
use super::variables::from_environment;
use crate::base::diagnostic::Result;
use crate::base::files::Location;
use crate::engine::request::DEFAULT_AGENT;

const MAX_ID_CHARS: usize = 64;

pub(super) struct Roster {
    /// The pointer of each agent's table, by id. An agent that is only implied has none.
    pub agents: IndexMap<String, Option<String>>,
    /// Who answers a request that names nobody.
    pub default_agent: Option<String>,
    /// The one agent that may have the default workspace itself.
    heir: Option<String>,
}

impl Roster {
    pub fn read(keys: &mut Keys<'_>) -> Result<Self> {
        let (mut agents, mut marked) = (IndexMap::new(), Vec::new());
        for (name, table) in tables(keys)? {
            let id = agent_id(&name).ok_or_else(|| {
                invalid(format!("`{}` has no id with an ASCII letter or digit", dotted(&table)))
            })?;
            if keys.take(&format!("{table}/default"), SWITCH)? == Some(true) {
                marked.push(id.clone());
            }
            if let Some(Some(other)) = agents.insert(id, Some(table.clone())) {
                let (one, other) = (dotted(&table), dotted(&other));
                return Err(invalid(format!("`{other}` and `{one}` are the same agent")));
            }
        }
        if agents.is_empty() {
            agents.insert(DEFAULT_AGENT.into(), None);
        }
        let is_explicit = keys.text("/agents/ownership")?.as_deref() == Some("explicit");
        let first = agents.keys().next().cloned();
        let heir = match &marked[..] {
            _ if agents.len() == 1 => first,
            [] if is_explicit => None,
            [id] if !is_explicit => Some(id.clone()),
            // As in the releases that had `agents.list`, and as `openclaw doctor` keeps it.
            [] if keys.peek("/agents/entries").is_null() => first,
            _ => {
                keys.warn(
                    "`agents` has no single default agent, so none gets the default workspace".into(),
                    "give one agent `default: true`, or set `agents.ownership` to \"explicit\" alone",
                );
                None
            }
        };
        let chosen = if is_explicit {
            keys.text("/agents/defaults/systemAgent/agentId")?.and_then(|id| agent_id(&id))
        } else {
            heir.clone().filter(|_| !marked.is_empty())
        };
        let mut candidates = chosen.into_iter().chain([DEFAULT_AGENT.into()]).chain(heir.clone());
        let default_agent = candidates.find(|id| agents.contains_key(id));
        Ok(Self { agents, default_agent, heir })
    }

    /// Agents share a workspace, and with it their memory, only where each names it.
    pub fn workspace(&self, id: &str, state: &Path, keys: &mut Keys<'_>) -> Result<Location> {
        if let Some(Some(table)) = self.agents.get(id)
            && let Some(own) = keys.path(&format!("{table}/workspace"))?
        {
            return Ok(own);
        }
        let is_heir = self.heir.as_deref() == Some(id);
        Ok(match keys.path("/agents/defaults/workspace")? {
            Some(default) if is_heir => default,
            Some(default) => inside(&default, id),
            None if is_heir => default_workspace(state)?,
            None => locate(state.join(format!("workspace-{id}"))),
        })
    }
}

/// A profile moves only this workspace, and only where no variable names a folder.
fn default_workspace(state: &Path) -> Result<Location> {
    if let Some(path) = from_environment("OPENCLAW_WORKSPACE_DIR") {
        return Ok(locate(path.trim()));
    }
    let profile = from_environment("OPENCLAW_PROFILE")
        .filter(|_| from_environment("OPENCLAW_STATE_DIR").is_none());
    match profile.as_deref().map(str::trim).filter(|name| !name.eq_ignore_ascii_case("default")) {
        None => Ok(locate(state.join("workspace"))),
        Some(name) if agent_id(name).is_some_and(|id| id.eq_ignore_ascii_case(name)) => {
            Ok(locate(format!("~/.openclaw-{name}/workspace")))
        }
        Some(_) => Err(invalid("OPENCLAW_PROFILE may have only letters, digits, `-` and `_`")),
    }
}

/// Each agent's name and table. `agents.list` is the older form, and counts only without `entries`.
fn tables(keys: &mut Keys<'_>) -> Result<Vec<(String, String)>> {
    let is_table = |pointer: &&str| keys.peek(pointer).is_object() || keys.peek(pointer).is_null();
    if let Some(pointer) = ["/agents", DEFAULTS].into_iter().find(|it| !is_table(it)) {
        return Err(invalid(format!("`{}` must be an object", dotted(pointer))));
    }
    let (entries, list) = (keys.peek("/agents/entries"), keys.peek("/agents/list"));
    if entries.is_object() {
        let tables = keys.children("/agents/entries").into_iter();
        return Ok(tables.map(|(name, table)| (name.into(), table)).collect());
    } else if !entries.is_null() {
        return Err(invalid("`agents.entries` must be an object"));
    } else if !(list.is_null() || list.is_array()) {
        return Err(invalid("`agents.list` must be a list"));
    }
    let listed = (0..list.as_array().map_or(0, Vec::len)).map(|index| {
        let table = format!("/agents/list/{index}");
        Ok((keys.text(&format!("{table}/id"))?.unwrap_or_default(), table))
    });
    listed.collect()
}

/// The id that OpenClaw makes of a name: lower case, with a dash for each run of other signs than
/// `-` and `_`. It is safe in a path. `None` if nothing is left.
pub(super) fn agent_id(name: &str) -> Option<String> {
    let name = name.trim().to_lowercase();
    let is_kept = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
    let is_valid =
        name.starts_with(|c: char| c.is_ascii_alphanumeric()) && name.chars().all(is_kept);
    let parts: Vec<&str> = name.split(|c| !is_kept(c)).filter(|part| !part.is_empty()).collect();
    let joined = parts.join("-");
    match if is_valid { &name } else { joined.trim_matches('-') } {
        "" => None,
        id => Some(id.chars().take(MAX_ID_CHARS).collect()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_is_safe_in_a_path_and_no_stray_name_becomes_main() {
        for (name, id) in [
            (" Work ", "work"),
            ("Big  One!", "big-one"),
            ("a-", "a-"),
            ("../main/x", "main-x"),
            ("\u{5de5}\u{4f5c}", ""),
            (&"a".repeat(70), &"a".repeat(64)),
        ] {
            assert_eq!(agent_id(name).unwrap_or_default(), id);
        }
    }
}
