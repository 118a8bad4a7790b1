//! Compiles each plugin and runs its cases before it goes live, and only once.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::fallback::Selection;
use super::jobs::{Jobs, Vetted};
use crate::base::diagnostic::Result;
use crate::base::files::{Location, ReadLog};
use crate::engine::config::variants::DEFAULT_VARIANT;
use crate::engine::config::{Config, Limits};
use crate::engine::host::{Host, HostBuilder, plugin_dirs};
use crate::engine::plugin::{
    ActivePlugin, Candidate, Exclusion, Origin, Plugin, PluginId, PluginSet,
};
use crate::engine::sandbox::Sandbox;
use crate::engine::trust::Trust;

#[derive(Default)]
pub(super) struct Vetter {
    sandbox: Option<(SandboxSettings, Arc<Sandbox>)>,
    /// In that sandbox.
    vetted: HashMap<PluginId, Vetted>,
    pub jobs: Jobs,
}

/// Whether a load waits for the plugins that it has to compile.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Compiles {
    Awaited,
    InBackground,
}

/// What one load selects plugins under.
pub(super) struct Load<'a> {
    pub serving: Option<&'a Host>,
    pub config: &'a Config,
    pub sandbox: &'a Arc<Sandbox>,
    pub compiles: Compiles,
    pub log: &'a ReadLog,
}

type SandboxSettings = (Limits, Option<Location>);

impl Vetter {
    /// The same one for as long as its settings are.
    pub fn sandbox(&mut self, builder: &HostBuilder, config: &Config) -> Arc<Sandbox> {
        let settings = (config.limits, config.cache_dir.clone());
        if self.sandbox.take_if(|(old, _)| *old != settings).is_some() {
            (self.vetted, self.jobs) = Default::default();
        }
        Arc::clone(&self.sandbox.get_or_insert_with(|| (settings, builder.sandbox(config))).1)
    }

    /// The files for the host that follows `serving`. An error is the machine's.
    pub fn select(
        &mut self,
        files: Vec<Candidate>,
        trust: &Trust,
        load: &Load<'_>,
    ) -> Result<Selection> {
        let mut selection = Selection { candidates: files, problems: Vec::new() };
        selection.candidates.iter_mut().for_each(|candidate| trust.judge(candidate));
        let mut last_good = self.still_allowed(load, trust);
        last_good.iter().for_each(|file| selection.hold_back_twins_of(file));
        // When a winner fails, the next in line needs vetting too.
        loop {
            last_good.retain(|file| !selection.fall_back_on(file, load.log));
            if self.vet_winners(&mut selection, &last_good, load)? {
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

    /// The directory plugins in service that today's directories and `trust` allow.
    fn still_allowed(&self, load: &Load<'_>, trust: &Trust) -> Vec<Candidate> {
        let dirs = plugin_dirs(load.config, load.log);
        let renew = |old: Candidate| {
            let (Origin::File(path), Ok(plugin)) = (&old.origin, &old.plugin) else {
                return None;
            };
            let compiled = self.vetted.get(&plugin.id()).map(|(plugin, _)| Arc::clone(plugin));
            let plugin = compiled.unwrap_or_else(|| Arc::new(plugin.uncompiled()));
            let mut file = Candidate { plugin: Ok(plugin), ..old.clone() };
            trust.judge(&mut file);
            let is_in_a_dir = dirs.iter().any(|dir| path.parent() == Some(dir));
            (is_in_a_dir && file.failure().is_none()).then_some(file)
        };
        load.files_in_service().into_iter().filter_map(renew).collect()
    }

    /// Compiles each plugin that would be in use and runs its cases. Bars those that fail or are not
    /// ready, and says whether all passed.
    fn vet_winners(
        &mut self,
        selection: &mut Selection,
        last_good: &[Candidate],
        load: &Load<'_>,
    ) -> Result<bool> {
        let mut all_passed = true;
        let sets = PluginSet::of_each_variant(&selection.candidates, load.config);
        for (variant, winner) in
            sets.iter().flat_map(|(name, set)| set.active().map(move |it| (name, it)))
        {
            let Some((compiled, mut outcome)) = self.vet(&winner.plugin, load)? else {
                selection.stand_in_for(
                    &winner.plugin,
                    self.stand_in(winner, load),
                    winner.config.required,
                );
                return Ok(false);
            };
            if variant == DEFAULT_VARIANT {
                outcome = outcome.and_then(|()| check_upgrade(winner, last_good));
            }
            all_passed &= outcome.is_ok();
            for file in selection.candidates.iter_mut().filter(|file| file.holds(&winner.plugin)) {
                file.plugin = Ok(Arc::clone(&compiled));
                if let Err(error) = &outcome {
                    file.barred = Some(Exclusion::Failed(error.clone().at(&file.origin)));
                }
            }
            if !all_passed {
                break;
            }
        }
        Ok(all_passed)
    }

    /// `None` while it is being compiled.
    fn vet(&mut self, plugin: &Arc<Plugin>, load: &Load<'_>) -> Result<Option<Vetted>> {
        if let Some(known) = self.vetted.get(&plugin.id()) {
            return Ok(Some(known.clone()));
        }
        let in_service = load.files_in_service().into_iter().flat_map(|file| file.plugin);
        let same = in_service.into_iter().find(|it| it.id() == plugin.id());
        if same.as_ref().is_some_and(|same| Arc::ptr_eq(same, plugin)) {
            return Ok(same.map(|same| (same, Ok(()))));
        }
        let Some(vetted) =
            self.jobs.vet(plugin, load.sandbox, load.compiles == Compiles::Awaited)?
        else {
            // The limits have changed. It serves under the old ones until it is ready for the new.
            return Ok(same.map(|same| (same, Ok(()))));
        };
        self.vetted.insert(plugin.id(), vetted.clone());
        Ok(Some(vetted))
    }

    /// The version in service of a plugin that is not ready. The lock has no say, since an upgrade
    /// has moved its pin already.
    fn stand_in(&self, winner: &ActivePlugin, load: &Load<'_>) -> Option<Candidate> {
        let is_its = |file: &Candidate| file.name == winner.plugin.name();
        let general = load.files_in_service().into_iter().find(is_its)?;
        let allowed = self.still_allowed(load, &Trust::without_lock(load.config.trust.clone()));
        allowed
            .into_iter()
            .find(|file| file.origin == general.origin && general.pinned_for.is_empty())
    }
}

impl Load<'_> {
    /// Each once, and those of the default variant first.
    fn files_in_service(&self) -> Vec<Candidate> {
        let (mut files, mut seen) = (Vec::new(), HashSet::new());
        for host in self.serving.iter().flat_map(|host| host.in_each_variant()) {
            let active = host.plugin_set().entries.iter().filter(|entry| entry.state.is_ok());
            let new = active.filter(|entry| seen.insert(entry.plugin().map(|it| it.id())));
            files.extend(new.map(|entry| entry.file.clone()));
        }
        files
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
