//! What outlives a generation: the sandbox, compiled plugins, and the last good file of each name.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::selection::Selection;
use crate::base::diagnostic::{Code, Result};
use crate::base::files::Location;
use crate::engine::config::{Config, Limits};
use crate::engine::host::{Host, HostBuilder, plugin_dirs, read_plugins};
use crate::engine::plugin::check_cases;
use crate::engine::plugin::{Candidate, Loaded, Origin, Plugin, PluginSet, Standing};
use crate::engine::sandbox::Sandbox;
use crate::engine::trust::Trust;

#[derive(Default)]
pub(crate) struct Stock {
    sandbox: Option<(SandboxSettings, Arc<Sandbox>)>,
    /// Plugins that have been compiled, and how their cases went.
    vetted: HashMap<Identity, (Arc<Plugin>, Result<()>)>,
    /// The directory plugins that are serving.
    last_good: Vec<Candidate>,
    /// The names of the directory plugins in the host that is serving, failed ones included.
    pub names: HashSet<String>,
}

type SandboxSettings = (Limits, Option<Location>);

/// Name and digest. A Markdown plugin may take its name from its file, so the digest is not enough.
type Identity = (String, String);

fn identity(plugin: &Plugin) -> Identity {
    (plugin.name().into(), plugin.sha256().into())
}

impl Stock {
    pub fn sandbox(&mut self, builder: &HostBuilder, config: &Config) -> Arc<Sandbox> {
        let settings = (config.limits, config.cache_dir.clone());
        if self.sandbox.take_if(|(old, _)| *old != settings).is_some() {
            self.vetted.clear();
        }
        Arc::clone(&self.sandbox.get_or_insert_with(|| (settings, builder.sandbox(config))).1)
    }

    pub fn select(&mut self, config: &Config, sandbox: &Sandbox) -> Result<Selection> {
        let trust = Trust::load(&config.trust)?;
        let mut selection = Selection { candidates: read_plugins(config)?, problems: Vec::new() };
        selection.candidates.iter_mut().for_each(|candidate| trust.judge(candidate));
        let mut reserves = self.reserves(config, &trust);
        reserves.iter().for_each(|reserve| selection.hold_back_twins_of(reserve));
        // When a winner fails, the next in line needs vetting too.
        loop {
            reserves.retain(|reserve| !selection.fall_back_on(reserve));
            if self.vet_winners(&mut selection.candidates, &reserves, config, sandbox)? {
                break;
            }
        }
        trust.account_for_pins(&mut selection.candidates);
        Ok(selection)
    }

    /// Notes what `host` serves, and lets go of the code of files that are gone.
    pub fn remember(&mut self, host: &Host, mut candidates: Vec<Candidate>) {
        let present: Vec<Identity> =
            candidates.iter().flat_map(|it| &it.plugin).map(|plugin| identity(plugin)).collect();
        self.vetted.retain(|known, _| present.contains(known));
        candidates.retain(|it| it.origin != Origin::Bundled);
        self.names = candidates.iter().map(|it| it.name.clone()).collect();
        candidates.retain(|it| {
            let serves = |plugin| host.plugins.in_use().any(|it| Arc::ptr_eq(&it.plugin, plugin));
            it.usable().is_some_and(serves)
        });
        self.last_good = candidates;
    }

    /// The last good plugins that today's directories, lock and keys still allow.
    fn reserves(&self, config: &Config, trust: &Trust) -> Vec<Candidate> {
        let dirs = plugin_dirs(config);
        let renew = |old: &Candidate| {
            let (Origin::File(path), Ok(plugin)) = (&old.origin, &old.plugin) else {
                return None;
            };
            let mut reserve = old.clone();
            // Compiled code belongs to the sandbox that made it.
            if !self.vetted.contains_key(&identity(plugin)) {
                let fresh = Plugin::from_file(path, plugin.bytes().into()).ok()??;
                reserve.plugin = Ok(Arc::new(fresh));
            }
            trust.judge(&mut reserve);
            let is_in_a_dir = dirs.iter().any(|dir| path.parent() == Some(dir));
            (is_in_a_dir && reserve.barred.is_none()).then_some(reserve)
        };
        self.last_good.iter().filter_map(renew).collect()
    }

    /// Compiles each plugin that would be in use and runs its cases. Bars those that fail, and
    /// says whether all passed.
    fn vet_winners(
        &mut self,
        candidates: &mut [Candidate],
        reserves: &[Candidate],
        config: &Config,
        sandbox: &Sandbox,
    ) -> Result<bool> {
        let mut all_passed = true;
        for winner in PluginSet::select(candidates.to_vec(), &config.plugins).in_use() {
            let (compiled, outcome) = self.vet(&winner.plugin, sandbox)?;
            let outcome = outcome.and_then(|()| check_upgrade(winner, reserves));
            all_passed &= outcome.is_ok();
            for candidate in candidates.iter_mut() {
                if candidate.usable().is_some_and(|it| Arc::ptr_eq(it, &winner.plugin)) {
                    candidate.plugin = Ok(Arc::clone(&compiled));
                    let failure = outcome.clone().err().map(|error| error.at(&candidate.origin));
                    candidate.barred = failure.map(Standing::Broken);
                }
            }
        }
        Ok(all_passed)
    }

    /// The outer error is the host's own fault, which is no verdict on the plugin.
    fn vet(
        &mut self,
        plugin: &Arc<Plugin>,
        sandbox: &Sandbox,
    ) -> Result<(Arc<Plugin>, Result<()>)> {
        if let Some(known) = self.vetted.get(&identity(plugin)) {
            return Ok(known.clone());
        }
        let vetted = match check_cases(plugin, sandbox) {
            Err(error) if error.code() == Code::HOST_FAULT => return Err(error),
            outcome => (Arc::clone(plugin), outcome),
        };
        self.vetted.insert(identity(plugin), vetted.clone());
        Ok(vetted)
    }
}

/// An upgrade must not lose a plugin by dropping a setting that the operator uses.
fn check_upgrade(winner: &Loaded, reserves: &[Candidate]) -> Result<()> {
    let mut earlier = reserves.iter().flat_map(|reserve| &reserve.plugin);
    let took_them = earlier.any(|old| {
        old.name() == winner.plugin.name()
            && old.manifest.settings_with(&winner.config.settings).is_ok()
    });
    match &winner.settings {
        Err(error) if took_them => Err(error.clone()),
        _ => Ok(()),
    }
}
