//! What a head rests on. When some of that changes, the head is given up.

use std::collections::{BTreeMap, HashSet};

use serde::{Deserialize, Serialize};

use super::RebaseReason;
use crate::engine::host::Host;
use crate::engine::live::LiveHost;
use crate::engine::prompt::{Prompt, Zone};
use crate::engine::trust::lock::Pin;
use crate::wire::digest::{Digest, text_digest};

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Basis {
    pub model: Digest,
    pub tools: Digest,
    pub first_message: Option<Digest>,
    /// Of the required plugins and the trusted keys.
    pub policy: Digest,
}

/// A plugin as it was when it wrote into a head.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct PluginBasis {
    file: Pin,
    configuration: Digest,
    stable_lines: Vec<Digest>,
}

/// The stable lines of plugins whose leased version this process lacks.
#[derive(Default)]
pub(super) struct Substitutes {
    /// As they are in the head.
    pub leased: HashSet<Digest>,
    /// As the versions here write them.
    pub current: HashSet<Digest>,
}

impl Basis {
    pub fn check(&self, now: &Self) -> Result<(), RebaseReason> {
        let changes = [
            (self.model != now.model, RebaseReason::ModelChanged),
            (self.tools != now.tools, RebaseReason::ToolsChanged),
            (self.first_message != now.first_message, RebaseReason::FirstMessageChanged),
            (self.policy != now.policy, RebaseReason::ConfigurationChanged),
        ];
        changes.into_iter().find(|(has_changed, _)| *has_changed).map_or(Ok(()), |it| Err(it.1))
    }
}

impl PluginBasis {
    /// Of each plugin that applied.
    pub fn all_in(prompt: &Prompt, host: &Host) -> BTreeMap<String, Self> {
        let each = prompt.applied_plugins().filter_map(|plugin| {
            let (file, configuration) = host.plugin_basis(plugin.name())?;
            let stable_lines = stable_lines(prompt, plugin.name()).collect();
            let basis = Self { file, configuration: text_digest(&configuration), stable_lines };
            Some((plugin.name().into(), basis))
        });
        each.collect()
    }

    /// Holds a head's `plugins` to what `host` runs. `may_lack` is the process's live host while the
    /// head's lease holds.
    pub fn check_all(
        plugins: &BTreeMap<String, Self>,
        prompt: &Prompt,
        host: &Host,
        may_lack: Option<&LiveHost>,
    ) -> Result<Substitutes, RebaseReason> {
        let mut substitutes = Substitutes::default();
        for (name, then) in plugins {
            let (file, configuration) = host.plugin_basis(name).ok_or(RebaseReason::LeaseEnded)?;
            if text_digest(&configuration) != then.configuration {
                return Err(RebaseReason::ConfigurationChanged);
            } else if file == then.file {
                continue;
            }
            // A process that started after an upgrade never had the file, so nobody took it away.
            let is_only_lacking = file.version >= then.file.version
                && may_lack.is_some_and(|live| !live.has_served(name, &then.file.sha256));
            if !is_only_lacking {
                return Err(RebaseReason::LeaseEnded);
            }
            substitutes.leased.extend(&then.stable_lines);
            substitutes.current.extend(stable_lines(prompt, name));
        }
        Ok(substitutes)
    }

    pub fn size(&self) -> usize {
        size_of::<Self>() + self.file.sha256.len() + size_of_val(&*self.stable_lines)
    }
}

fn stable_lines<'a>(prompt: &'a Prompt, plugin: &'a str) -> impl Iterator<Item = Digest> {
    let own = prompt.sections().filter(move |section| {
        section.zone == Zone::Stable && section.source.strip_prefix("plugin:") == Some(plugin)
    });
    own.flat_map(|section| section.text.lines()).map(|line| text_digest(line.trim_end()))
}
