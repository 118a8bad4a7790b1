//! Runs a load: reads the files, gets the verdicts that their plan needs, and builds the host.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::jobs::{Check, Compiles, Jobs};
use super::plan::{Files, Plan, Serving, Verdicts, plan};
use crate::base::diagnostic::{Code, Diagnostic, Error, Result};
use crate::base::files::{Location, ReadLog};
use crate::engine::config::gateway::{GatewayConfig, UpstreamConfig, UpstreamName};
use crate::engine::config::{Config, Limits};
use crate::engine::host::{Host, HostBuilder, plugin_dirs};
use crate::engine::plugin::Origin;
use crate::engine::sandbox::Sandbox;
use crate::engine::trust::Trust;

/// Files that change during every read are taken as they are after this many reads.
const MAX_READS: usize = 3;

/// Files that change together go live together, if their plugins compile within this.
const PATIENCE: Duration = Duration::from_secs(2);
/// A change that takes a plugin back waits only long enough to load code from the cache.
const PATIENCE_FOR_WITHDRAWALS: Duration = Duration::from_millis(250);
const JOB_POLL: Duration = Duration::from_millis(10);
const FILE_POLL: Duration = Duration::from_millis(200);

type SandboxSettings = (Limits, Option<Location>);

pub(super) struct Loader {
    builder: HostBuilder,
    check: Check,
    /// The sandbox of the last load, and the limits and code cache that it was made with.
    sandbox: Option<(SandboxSettings, Arc<Sandbox>)>,
    /// The verdicts that were reached in that sandbox, so that no plugin is compiled twice.
    verdicts: Verdicts,
    jobs: Jobs,
    /// Whether any load has required signatures.
    needs_signatures: bool,
    /// The tables that are taken up only once, as the first load found them.
    started_with: Option<(GatewayConfig, BTreeMap<UpstreamName, UpstreamConfig>)>,
    /// What the last load read, whether or not it succeeded.
    log: ReadLog,
    /// Whether the machine made the last load fail, so that the same files deserve another.
    met_machine_fault: bool,
    /// Whether a load refuses the files that are still being written.
    pub refuses_unfinished: bool,
}

impl Loader {
    pub fn new(builder: HostBuilder, check: Check) -> Result<Self> {
        let is_stream = |file: &&PathBuf| {
            file.as_os_str() == "-" || file.metadata().is_ok_and(|found| !found.is_file())
        };
        if let Some(file) = builder.config_file.as_ref().filter(is_stream) {
            let error = Error::new(Code::INVALID_OPTION, "is not a regular file");
            let hint = "the configuration is read again when it changes, so give a file";
            return Err(error.with_hint(hint).at(file.display()));
        }
        Ok(Self {
            builder,
            check,
            sandbox: None,
            verdicts: Verdicts::default(),
            jobs: Jobs::default(),
            needs_signatures: false,
            started_with: None,
            log: ReadLog::default(),
            met_machine_fault: false,
            refuses_unfinished: false,
        })
    }

    /// A digest of what has changed since the last load, or `None` if another would give the same.
    pub fn changes(&self) -> Option<u64> {
        let is_due = self.met_machine_fault || self.has_compile_to_take_up();
        self.log.changes().or(is_due.then_some(0))
    }

    pub fn has_compile_to_take_up(&self) -> bool {
        self.jobs.needs_a_load()
    }

    /// The host to follow `serving`, and the problems of the files that it does not take up.
    pub fn load(
        &mut self,
        serving: Option<&Host>,
        compiles: Compiles,
    ) -> Result<(Host, Vec<Diagnostic>)> {
        let started = Instant::now();
        loop {
            let loaded = self.load_consistently(serving, compiles);
            self.jobs.stop_unwanted(self.met_machine_fault);
            let (host, problems) = loaded?;
            let patience = match serving {
                Some(serving) if withdraws(serving, &host) => PATIENCE_FOR_WITHDRAWALS,
                _ => PATIENCE,
            };
            if !self.is_worth_loading_again(started, patience) {
                return Ok((host, problems));
            }
        }
    }

    /// Waits a little for compiles that have only just begun, and says whether anything came of it.
    fn is_worth_loading_again(&self, started: Instant, patience: Duration) -> bool {
        let (jobs, mut looked) = (&self.jobs, Instant::now());
        while started.elapsed() < patience {
            if !jobs.has_one_younger_than(patience) {
                return jobs.needs_a_load();
            } else if looked.elapsed() >= FILE_POLL {
                if self.log.changes().is_some() {
                    return true;
                }
                looked = Instant::now();
            }
            std::thread::sleep(JOB_POLL);
        }
        false
    }

    /// Loads again if files moved meanwhile, since some may have been read before and some after.
    fn load_consistently(
        &mut self,
        serving: Option<&Host>,
        compiles: Compiles,
    ) -> Result<(Host, Vec<Diagnostic>)> {
        let mut reads = 0;
        let loaded = loop {
            self.log = ReadLog::recording();
            if self.refuses_unfinished {
                self.log.refuse_unfinished();
            }
            let read = self.log.clone().checked(|| self.load_once(serving, compiles));
            self.met_machine_fault = read.as_ref().is_err_and(|it| it.code() == Code::HOST_FAULT);
            reads += 1;
            if self.met_machine_fault || reads == MAX_READS || self.log.changes().is_none() {
                break read;
            }
        };
        let (host, mut problems) = loaded?;
        // Dropping the verdict of a file that is gone frees its code.
        let present = host.plugin_set().entries.iter().filter_map(|entry| entry.plugin());
        let present: HashSet<_> = present.map(|plugin| plugin.id()).collect();
        self.verdicts.retain(|id, _| present.contains(id));
        problems.extend(self.jobs.setbacks());
        problems.extend(self.changes_that_need_a_restart(&host));
        Ok((host, problems))
    }

    fn load_once(
        &mut self,
        last: Option<&Host>,
        compiles: Compiles,
    ) -> Result<(Host, Vec<Diagnostic>)> {
        let serving = last.map(|host| serving(host, self.builder.strict)).unwrap_or_default();
        let files = self.read(&serving)?;
        let sandbox = self.sandbox_for(&files.config);
        let Plan { candidates, problems, .. } =
            self.settle(&files, &serving, &sandbox, compiles)?;
        if last.is_none() {
            let host = self.builder.build_from(files.config, candidates, sandbox, &self.log)?;
            host.enforce_strict(host.load_diagnostics().iter())?;
            return Ok((host, problems));
        }
        // Options are not checked again: one that names a plugin must not prevent its removal.
        let host = Host::assemble(&self.builder, files.config, candidates, sandbox, &self.log)?;
        // To a strict host, a warning about host.toml makes it a broken file.
        host.enforce_strict(host.config_diagnostics())?;
        Ok((host, problems))
    }

    fn read(&mut self, serving: &Serving) -> Result<Files> {
        let log = &self.log;
        self.builder.take_up_default_config(log);
        let mut config = self.builder.read_config(log)?;
        // A host.toml that is cut short while it is written would otherwise let any file in.
        self.needs_signatures |= config.trust.needs_signatures();
        if self.needs_signatures && !config.trust.needs_signatures() {
            let error = Error::new(
                Code::INVALID_CONFIG,
                "host.toml no longer has `keys` or a publisher under `[trust]`",
            );
            return Err(error.with_hint("restore them, or restart to stop requiring signatures"));
        }
        let trust = Trust::load(&config.trust, log)?;
        let mut plugins = self.builder.read_plugins(&mut config, log)?;
        plugins.iter_mut().for_each(|file| trust.judge(file));
        let mut no_longer_plugins = Vec::new();
        for old in &serving.files {
            if let Origin::File(path) = &old.origin
                && plugins.iter().all(|file| file.origin != old.origin)
                && log.is_file(path)
            {
                no_longer_plugins.push(path.clone());
            }
        }
        let plugin_dirs = plugin_dirs(&config, log);
        Ok(Files { config, trust, plugin_dirs, plugins, no_longer_plugins })
    }

    /// Keeps the sandbox for as long as its settings stay the same. Verdicts and jobs go with it.
    fn sandbox_for(&mut self, config: &Config) -> Arc<Sandbox> {
        let settings = (config.limits, config.cache_dir.clone());
        if self.sandbox.take_if(|(old, _)| *old != settings).is_some() {
            self.verdicts.clear();
            self.jobs = Jobs::default();
        }
        Arc::clone(&self.sandbox.get_or_insert_with(|| (settings, self.builder.sandbox(config))).1)
    }

    /// Plans again until no more verdicts can be had. An error is a system error.
    fn settle(
        &mut self,
        files: &Files,
        serving: &Serving,
        sandbox: &Arc<Sandbox>,
        compiles: Compiles,
    ) -> Result<Plan> {
        loop {
            let plan = plan(files, serving, &self.verdicts);
            // With a verdict on a name's winner, its other files may no longer be wanted.
            let mut decided = HashSet::new();
            for plugin in &plan.to_compile {
                if !decided.contains(plugin.name())
                    && let Some(vetted) = self.jobs.vet(plugin, sandbox, self.check, compiles)?
                {
                    self.verdicts.insert(plugin.id(), vetted);
                    decided.insert(plugin.name());
                }
            }
            if decided.is_empty() {
                return Ok(plan);
            }
        }
    }

    fn changes_that_need_a_restart(&mut self, host: &Host) -> Vec<Diagnostic> {
        let (gateway, upstreams) = (host.gateway_config(), host.upstream_configs());
        let first = self.started_with.get_or_insert_with(|| (gateway.clone(), upstreams.clone()));
        let tables = [("gateway", first.0 != *gateway), ("upstreams", first.1 != *upstreams)];
        let changed = tables.into_iter().filter(|(_, has_changed)| *has_changed);
        let message = |table| format!("`[{table}]` has changed, and is read only at startup");
        changed.map(|it| Diagnostic::warning(Code::RESTART_NEEDED, message(it.0))).collect()
    }
}

fn serving(host: &Host, is_strict: bool) -> Serving {
    let (mut files, mut seen) = (Vec::new(), HashSet::new());
    for variant in host.in_each_variant() {
        let in_use = variant.plugin_set().entries.iter().filter(|entry| entry.state.is_ok());
        let new = in_use.filter(|entry| seen.insert(entry.plugin().map(|plugin| plugin.id())));
        files.extend(new.map(|entry| entry.file.clone()));
    }
    let all = host.plugin_set().entries.iter().map(|entry| &entry.file);
    let names = all.filter(|file| file.origin.is_file()).map(|file| file.name.clone()).collect();
    Serving { files, names, is_strict }
}

/// Whether `next` lacks a plugin of `serving`, or has an earlier version of it.
fn withdraws(serving: &Host, next: &Host) -> bool {
    serving.active_plugins().map(|active| &active.plugin.manifest).any(|old| {
        let mut kept = next.active_plugins().map(|active| &active.plugin.manifest);
        !kept.any(|new| new.name == old.name && new.version >= old.version)
    })
}
