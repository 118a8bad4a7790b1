//! The versions of each plugin that a lease can still hold.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use crate::engine::plugin::{Candidate, Exclusion, Plugin, PluginId, PluginSet};

/// Of one plugin, beside the current one. Each keeps its file and its code in memory.
pub(super) const MAX_EARLIER_VERSIONS: usize = 8;

/// A return to one of this many files is known as a rollback, whatever its version.
const MAX_SERVED: usize = 4096;

/// A lease on a version that was rolled back longer ago gets the current one.
const MAX_REPLACED: usize = 64;

#[derive(Default)]
pub(super) struct RetainedPlugins {
    /// Only plugins that are in use. Oldest first, so the last is the current one.
    versions: BTreeMap<String, Vec<Retained>>,
    /// Files that have been in use, the latest last.
    served: VecDeque<PluginId>,
}

#[derive(Clone)]
pub(super) struct Retained {
    pub file: Candidate,
    pub plugin: Arc<Plugin>,
    /// Digests of the versions that ended and gave way to this one, the latest last.
    replaced: Vec<String>,
}

impl RetainedPlugins {
    /// What is retained once `plugins` are in use. `carry_over` gives an earlier file as it is to be
    /// kept, or `None` if it is no longer allowed.
    pub fn followed_by(
        &self,
        plugins: &PluginSet,
        carry_over: impl Fn(&Candidate) -> Option<Candidate>,
    ) -> Self {
        let mut next = Self { versions: BTreeMap::new(), served: self.served.clone() };
        for rivals in plugins.by_name() {
            let (file, Ok(active)) = (&rivals[0].file, &rivals[0].state) else {
                continue;
            };
            let plugin = Arc::clone(&active.plugin);
            let mut current = Retained { file: file.clone(), plugin, replaced: Vec::new() };
            let is_refused = |old: &Retained| {
                let failed =
                    rivals.iter().filter(|it| matches!(it.state, Err(Exclusion::Failed(_))));
                failed.filter_map(|it| it.plugin()).any(|it| it.sha256() == old.plugin.sha256())
            };
            let takes_settings =
                |old: &Retained| old.plugin.manifest.settings_with(&active.config.settings).is_ok();
            let earlier = self.not_replaced_by(&mut current).into_iter();
            let allowed = earlier.filter(|old| takes_settings(old) && !is_refused(old));
            let carried = allowed.filter_map(|old| {
                let file = carry_over(&old.file)?;
                Some(Retained { plugin: Arc::clone(file.usable()?), file, ..old })
            });
            let mut versions: Vec<Retained> = carried.collect();
            keep_last(&mut versions, MAX_EARLIER_VERSIONS);
            versions.push(current);
            next.versions.insert(file.name.clone(), versions);

            let id = active.plugin.id();
            next.served.retain(|served| *served != id);
            next.served.push_back(id);
        }
        next.served.drain(..next.served.len().saturating_sub(MAX_SERVED));
        next
    }

    /// The earlier versions that `current` leaves standing. It notes those that it replaces.
    fn not_replaced_by(&self, current: &mut Retained) -> Vec<Retained> {
        let earlier = self.versions.get(&current.file.name).map_or(&[][..], Vec::as_slice);
        let (sha256, version) = (current.plugin.sha256(), &current.plugin.manifest.version);
        let is_built_in = !current.file.origin.is_file();
        let is_rollback = earlier.last().is_some_and(|last| {
            let goes_back = *version < last.plugin.manifest.version
                || is_built_in
                || self.served.contains(&current.plugin.id());
            last.plugin.sha256() != sha256 && goes_back
        });
        let mut standing = Vec::new();
        for mut old in earlier.iter().cloned() {
            // A file that comes back takes the versions that `old` stood in for up to it.
            if let Some(index) = old.replaced.iter().position(|replaced| replaced == sha256) {
                current.replaced.extend(old.replaced.drain(..=index).take(index));
            }
            if old.plugin.sha256() == sha256 {
                current.replaced.append(&mut old.replaced);
            } else if is_rollback && (is_built_in || old.plugin.manifest.version >= *version) {
                current.replaced.append(&mut old.replaced);
                current.replaced.push(old.plugin.sha256().into());
            } else {
                standing.push(old);
            }
        }
        keep_last(&mut current.replaced, MAX_REPLACED);
        standing
    }

    pub fn has_served(&self, name: &str, sha256: &str) -> bool {
        self.served.iter().any(|id| id.name == name && id.sha256 == sha256)
    }

    /// Of the plugins in use.
    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.versions.keys()
    }

    /// `None` if no plugin of this name is in use.
    pub fn current(&self, name: &str) -> Option<&Retained> {
        self.versions.get(name)?.last()
    }

    /// The file with this digest, or the one that it gave way to.
    pub fn find(&self, name: &str, sha256: &str) -> Option<&Retained> {
        self.versions.get(name)?.iter().find(|version| {
            version.plugin.sha256() == sha256 || version.replaced.iter().any(|it| it == sha256)
        })
    }
}

pub(super) fn keep_last<T>(items: &mut Vec<T>, count: usize) {
    items.drain(..items.len().saturating_sub(count));
}
