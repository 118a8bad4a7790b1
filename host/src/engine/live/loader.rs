//! Reads the files into a host, and knows whether they have changed since.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::vetting::{Compiles, Load, Vetter};
use crate::base::diagnostic::{Code, Diagnostic, Error, Result};
use crate::base::files::ReadLog;
use crate::engine::config::gateway::{GatewayConfig, UpstreamConfig, UpstreamName};
use crate::engine::host::{Host, HostBuilder};
use crate::engine::trust::Trust;

/// Files that change during every read are taken as they are after this many.
const MAX_READS: usize = 3;

/// Files that change together go live together, if their plugins compile within this.
const PATIENCE: Duration = Duration::from_secs(2);
/// The same for a change that takes a plugin back. It is enough to load code from the cache.
const PATIENCE_FOR_WITHDRAWALS: Duration = Duration::from_millis(250);
const JOB_POLL: Duration = Duration::from_millis(10);
const FILE_POLL: Duration = Duration::from_millis(200);

pub(super) struct Loader {
    builder: HostBuilder,
    vetter: Vetter,
    needs_signatures: bool,
    /// The tables that are taken up only once, as the first load found them.
    started_with: Option<(GatewayConfig, BTreeMap<UpstreamName, UpstreamConfig>)>,
    /// What the last load read, whether or not it succeeded.
    log: ReadLog,
    /// Whether the machine made the last load fail, so that the same files deserve another.
    met_machine_fault: bool,
}

impl Loader {
    pub fn new(builder: HostBuilder) -> Result<Self> {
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
            vetter: Vetter::default(),
            needs_signatures: false,
            started_with: None,
            log: ReadLog::default(),
            met_machine_fault: false,
        })
    }

    /// `None` if another load would give the same. Otherwise a number that stays the same while the
    /// files do.
    pub fn changes(&self) -> Option<u64> {
        let is_due = self.met_machine_fault || self.has_compile_to_take_up();
        self.log.changes().or(is_due.then_some(0))
    }

    pub fn has_compile_to_take_up(&self) -> bool {
        self.vetter.jobs.needs_a_load()
    }

    /// The host to follow `serving`, and the problems of the files that it does not take up.
    pub fn load(
        &mut self,
        serving: Option<&Host>,
        compiles: Compiles,
    ) -> Result<(Host, Vec<Diagnostic>)> {
        let started = Instant::now();
        loop {
            let loaded = self.load_at_once(serving, compiles);
            self.vetter.jobs.stop_unwanted(self.met_machine_fault);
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

    /// Waits a little for the compiles that have only just begun.
    fn is_worth_loading_again(&self, started: Instant, patience: Duration) -> bool {
        let (jobs, mut looked) = (&self.vetter.jobs, Instant::now());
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

    fn load_at_once(
        &mut self,
        serving: Option<&Host>,
        compiles: Compiles,
    ) -> Result<(Host, Vec<Diagnostic>)> {
        let mut reads = 0;
        let loaded = loop {
            self.log = ReadLog::recording();
            let read = self.log.clone().checked(|| self.read(serving, compiles));
            self.met_machine_fault = read.as_ref().is_err_and(|it| it.code() == Code::HOST_FAULT);
            reads += 1;
            // Files that moved meanwhile may have been read half before and half after.
            if self.met_machine_fault || reads == MAX_READS || self.log.changes().is_none() {
                break read;
            }
        };
        let (host, mut problems) = loaded?;
        self.vetter.forget_all_but(host.plugin_set());
        problems.extend(self.vetter.jobs.setbacks());
        problems.extend(self.changes_that_need_a_restart(&host));
        Ok((host, problems))
    }

    fn changes_that_need_a_restart(&mut self, host: &Host) -> Vec<Diagnostic> {
        let (gateway, upstreams) = (host.gateway_config(), host.upstream_configs());
        let first = self.started_with.get_or_insert_with(|| (gateway.clone(), upstreams.clone()));
        let tables = [("gateway", first.0 != *gateway), ("upstreams", first.1 != *upstreams)];
        let changed = tables.into_iter().filter(|(_, has_changed)| *has_changed);
        let message = |table| format!("`[{table}]` has changed, and is read only at startup");
        changed
            .map(|(table, _)| Diagnostic::warning(Code::RESTART_NEEDED, message(table)))
            .collect()
    }

    fn read(
        &mut self,
        serving: Option<&Host>,
        compiles: Compiles,
    ) -> Result<(Host, Vec<Diagnostic>)> {
        let log = &self.log;
        self.builder.take_up_default_config(log);
        let config = self.builder.read_config(log)?;
        // A host.toml that is cut short while it is written would otherwise let any file in.
        self.needs_signatures |= config.trust.needs_signatures();
        if self.needs_signatures && !config.trust.needs_signatures() {
            let error = Error::new(
                Code::INVALID_CONFIG,
                "host.toml no longer has `keys` or a publisher under `[trust]`",
            );
            return Err(error.with_hint("restore them, or restart to stop requiring signatures"));
        }
        let (trust, files) =
            (Trust::load(&config.trust, log)?, self.builder.read_plugins(&config, log)?);
        let sandbox = self.vetter.sandbox(&self.builder, &config);
        let load = Load { serving, config: &config, sandbox: &sandbox, compiles, log };
        let mut selection = self.vetter.select(files, &trust, &load)?;

        let Some(serving) = serving else {
            let host = self.builder.build_from(config, selection.candidates, sandbox, log)?;
            host.enforce_strict(host.load_diagnostics().iter())?;
            return Ok((host, selection.problems));
        };
        if self.builder.strict {
            selection.hold_back_failures(serving.plugin_set());
        }
        // Options are not checked again: one that names a plugin must not prevent its removal.
        let host = Host::assemble(&self.builder, config, selection.candidates, sandbox, log)?;
        // To a strict host, a warning about host.toml makes it a broken file.
        host.enforce_strict(host.config_diagnostics())?;
        Ok((host, selection.problems))
    }
}

/// Whether `next` lacks a plugin of `serving`, or has an earlier version of it.
fn withdraws(serving: &Host, next: &Host) -> bool {
    serving.active_plugins().map(|active| &active.plugin.manifest).any(|old| {
        let mut kept = next.active_plugins().map(|active| &active.plugin.manifest);
        !kept.any(|new| new.name == old.name && new.version >= old.version)
    })
}
