//! Hot reload: one thread polls the files, and builds each generation off the request path.

mod selection;
mod stamp;
mod stock;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::host_fault;
use super::metrics::Metrics;
use super::service::{Generation, Service};
use crate::base::diagnostic::{Code, Diagnostic, Error, Result};
use crate::engine::config::Config;
use crate::engine::host::{Host, HostBuilder, load_diagnostics};
use selection::Selection;
use stamp::Stamp;
use stock::Stock;

const POLL: Duration = Duration::from_millis(200);

/// Files that never stop changing are loaded anyway, after this many polls and then this many reads.
const POLLS_TO_SETTLE: usize = 4;
const READS: usize = 3;

pub(crate) struct Reloader {
    builder: HostBuilder,
    default_config: PathBuf,
    stock: Stock,
    needs_signatures: bool,
    /// Of the files as they were last read. `None` asks for another try.
    loaded: Option<Stamp>,
}

impl Reloader {
    pub fn new(builder: HostBuilder, default_config: PathBuf) -> Result<Self> {
        let is_stream = |file: &&PathBuf| {
            file.as_os_str() == "-" || file.metadata().is_ok_and(|found| !found.is_file())
        };
        if let Some(file) = builder.config_file.as_ref().filter(is_stream) {
            let error = Error::new(Code::INVALID_OPTION, "is not a regular file");
            let hint =
                "the server reads its configuration again when it changes, so give it a file";
            return Err(error.with_hint(hint).at(file.display()));
        }
        Ok(Self {
            builder,
            default_config,
            stock: Stock::default(),
            needs_signatures: false,
            loaded: None,
        })
    }

    pub fn config(&self) -> Result<Config> {
        self.builder.load_config()
    }

    pub fn first_generation(&mut self, metrics: &Arc<Metrics>) -> Result<Generation> {
        let generation = self.load(1, metrics)?;
        metrics.announce(&generation);
        Ok(generation)
    }

    pub fn watch(mut self, service: Arc<Service>) -> Result<()> {
        let watching = move || {
            loop {
                self.wait_for_change();
                self.reload(&service);
            }
        };
        // As much stack as the main thread, where the first generation was compiled.
        let thread = std::thread::Builder::new().name("reload".into()).stack_size(8 << 20);
        thread.spawn(watching).map(drop).map_err(host_fault)
    }

    fn stamp(&mut self) -> Stamp {
        // Once found it is kept, so that losing the file cannot drop the keys that it trusts.
        if self.builder.config_file.is_none() && self.default_config.symlink_metadata().is_ok() {
            self.builder.config_file = Some(self.default_config.clone());
        }
        Stamp::take(&self.builder)
    }

    /// Returns when the files have changed, and then stayed the same for one poll.
    fn wait_for_change(&mut self) {
        let (mut last, mut polls) = (self.loaded, 0);
        loop {
            std::thread::sleep(POLL);
            let now = Some(self.stamp());
            polls = if now == self.loaded { 0 } else { polls + 1 };
            if polls > 0 && (now == last || polls == POLLS_TO_SETTLE) {
                return;
            }
            last = now;
        }
    }

    fn reload(&mut self, service: &Service) {
        let (current, metrics) = (service.current(), &service.metrics);
        let (outcome, generation) = match self.load(current.number + 1, metrics) {
            Ok(whole) if whole.problems.is_empty() => ("applied", whole),
            Ok(partial) => ("partial", partial),
            Err(error) => {
                self.loaded.take_if(|_| error.code() == Code::HOST_FAULT);
                let (host, number) = (Arc::clone(&current.host), current.number);
                let message = format!("the reload failed, so generation {number} goes on serving");
                let mut problems = error.causes().to_vec();
                problems.extend([error.into(), Diagnostic::warning(Code::LAST_GOOD_KEPT, message)]);
                ("failed", Generation { host, number, problems })
            }
        };
        tracing::info!(outcome, "reloaded");
        metrics.count_reload(outcome);
        metrics.announce(&generation);
        service.publish(generation);
    }

    fn load(&mut self, number: u64, metrics: &Arc<Metrics>) -> Result<Generation> {
        let mut reads = 0;
        let (mut host, selection) = loop {
            self.loaded = Some(self.stamp());
            let read = self.read(number == 1);
            reads += 1;
            // Files that moved meanwhile may have been read half before and half after.
            if reads == READS || Some(self.stamp()) == self.loaded {
                break read?;
            }
        };
        host.observer = Some(Arc::clone(metrics) as _);
        self.stock.remember(&host, selection.candidates);
        Ok(Generation { host: Arc::new(host), number, problems: selection.problems })
    }

    fn read(&mut self, is_first: bool) -> Result<(Host, Selection)> {
        let config = self.config()?;
        // A host.toml that is cut short while it is written would otherwise let any file in.
        self.needs_signatures |= !config.trust.keys.is_empty();
        if self.needs_signatures && config.trust.keys.is_empty() {
            let error =
                Error::new(Code::INVALID_CONFIG, "host.toml no longer has `keys` under `[trust]`");
            return Err(
                error.with_hint("restore them, or restart the server to stop requiring signatures")
            );
        }
        let sandbox = self.stock.sandbox(&self.builder, &config);
        let mut selection = self.stock.select(&config, &sandbox)?;
        if is_first {
            let host = self.builder.build_from(config, selection.candidates.clone(), sandbox)?;
            host.enforce_strict(load_diagnostics(&host).iter())?;
            return Ok((host, selection));
        }
        if self.builder.strict {
            selection.hold_back_failures(&self.stock.names);
        }
        // Flags are not checked again: one that names a plugin must not prevent its removal.
        let candidates = selection.candidates.clone();
        let host = Host::assemble(config, candidates, sandbox, self.builder.strict)?;
        // To a strict host, a warning about host.toml makes it a broken file.
        host.enforce_strict(host.diagnostics.iter())?;
        Ok((host, selection))
    }
}
