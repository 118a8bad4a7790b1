//! Compiles each plugin and runs its cases before it goes live, and only once.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::fallback::Selection;
use crate::base::diagnostic::Result;
use crate::base::files::Location;
use crate::engine::config::{Config, Limits};
use crate::engine::host::{Host, HostBuilder, plugin_dirs};
use crate::engine::plugin::{
    ActivePlugin, Candidate, Exclusion, Origin, Plugin, PluginId, PluginSet, check_cases,
};
use crate::engine::sandbox::{Sandbox, Verdict, verdict};
use crate::engine::trust::Trust;

#[derive(Default)]
pub(super) struct Vetter {
    sandbox: Option<(SandboxSettings, Arc<Sandbox>)>,
    /// Plugins that are compiled in that sandbox, and how their cases went.
    vetted: HashMap<PluginId, (Arc<Plugin>, Verdict<()>)>,
}

type SandboxSettings = (Limits, Option<Location>);

impl Vetter {
    /// The same one for as long as its settings are.
    pub fn sandbox(&mut self, builder: &HostBuilder, config: &Config) -> Arc<Sandbox> {
        let settings = (config.limits, config.cache_dir.clone());
        if self.sandbox.take_if(|(old, _)| *old != settings).is_some() {
            self.vetted.clear();
        }
        Arc::clone(&self.sandbox.get_or_insert_with(|| (settings, builder.sandbox(config))).1)
    }

    /// The files for the host that follows `serving`. An error is the machine's.
    pub fn select(
        &mut self,
        files: Vec<Candidate>,
        serving: Option<&Host>,
        config: &Config,
        trust: &Trust,
        sandbox: &Sandbox,
    ) -> Result<Selection> {
        let mut selection = Selection { candidates: files, problems: Vec::new() };
        selection.candidates.iter_mut().for_each(|candidate| trust.judge(candidate));
        let mut last_good =
            serving.map(|host| self.still_allowed(host, config, trust)).unwrap_or_default();
        last_good.iter().for_each(|file| selection.hold_back_twins_of(file));
        // When a winner fails, the next in line needs vetting too.
        loop {
            last_good.retain(|file| !selection.fall_back_on(file));
            if self.vet_winners(&mut selection.candidates, &last_good, config, sandbox)? {
                break;
            }
        }
        trust.account_for_pins(&mut selection.candidates);
        Ok(selection)
    }

    /// Lets go of the code of files that are gone.
    pub fn forget_all_but(&mut self, plugins: &PluginSet) {
        let present = plugins.entries.iter().filter_map(|entry| entry.plugin());
        let present: HashSet<PluginId> = present.map(|plugin| plugin.id()).collect();
        self.vetted.retain(|known, _| present.contains(known));
    }

    /// The directory plugins of `serving` that today's directories, lock and keys allow.
    fn still_allowed(&self, serving: &Host, config: &Config, trust: &Trust) -> Vec<Candidate> {
        let dirs = plugin_dirs(config, &Default::default());
        let renew = |old: &Candidate| {
            let (Origin::File(path), Ok(plugin)) = (&old.origin, &old.plugin) else {
                return None;
            };
            let compiled = self.vetted.get(&plugin.id()).map(|(plugin, _)| Arc::clone(plugin));
            let plugin = compiled.unwrap_or_else(|| Arc::new(plugin.uncompiled()));
            let mut file = Candidate { plugin: Ok(plugin), ..old.clone() };
            trust.judge(&mut file);
            let is_in_a_dir = dirs.iter().any(|dir| path.parent() == Some(dir));
            (is_in_a_dir && file.barred.is_none()).then_some(file)
        };
        let active = serving.plugin_set().entries.iter().filter(|entry| entry.state.is_ok());
        active.filter_map(|entry| renew(&entry.file)).collect()
    }

    /// Compiles each plugin that would be in use and runs its cases. Bars those that fail, and
    /// says whether all passed.
    fn vet_winners(
        &mut self,
        candidates: &mut [Candidate],
        last_good: &[Candidate],
        config: &Config,
        sandbox: &Sandbox,
    ) -> Result<bool> {
        let mut all_passed = true;
        for winner in PluginSet::select(candidates.to_vec(), &config.plugins).active() {
            let (compiled, outcome) = self.vet(&winner.plugin, sandbox)?;
            let outcome = outcome.and_then(|()| check_upgrade(winner, last_good));
            all_passed &= outcome.is_ok();
            for candidate in candidates.iter_mut() {
                if candidate.usable().is_some_and(|it| Arc::ptr_eq(it, &winner.plugin)) {
                    candidate.plugin = Ok(Arc::clone(&compiled));
                    let failure = outcome.clone().err().map(|error| error.at(&candidate.origin));
                    candidate.barred = failure.map(Exclusion::Failed);
                }
            }
        }
        Ok(all_passed)
    }

    fn vet(
        &mut self,
        plugin: &Arc<Plugin>,
        sandbox: &Sandbox,
    ) -> Result<(Arc<Plugin>, Verdict<()>)> {
        if let Some(known) = self.vetted.get(&plugin.id()) {
            return Ok(known.clone());
        }
        let vetted = (Arc::clone(plugin), verdict(check_cases(plugin, sandbox))?);
        self.vetted.insert(plugin.id(), vetted.clone());
        Ok(vetted)
    }
}

/// An upgrade must not lose a plugin by dropping a setting that the operator uses.
fn check_upgrade(winner: &ActivePlugin, last_good: &[Candidate]) -> Result<()> {
    let mut earlier = last_good.iter().flat_map(|file| &file.plugin);
    let took_them = earlier.any(|old| {
        old.name() == winner.plugin.name()
            && old.manifest.settings_with(&winner.config.settings).is_ok()
    });
    match &winner.settings {
        Err(error) if took_them => Err(error.clone()),
        _ => Ok(()),
    }
}
