//! A generation's host, and the same host with the plugins of each lease.

use std::sync::Arc;

use quick_cache::sync::Cache;

use super::lease::Lease;
use super::retained::RetainedPlugins;
use crate::engine::host::Host;
use crate::engine::plugin::{ActivePlugin, Candidate, Entry, Exclusion, Origin, PluginSet};
use crate::engine::trust::Trust;

/// Each is only a list of plugins. One that is dropped is made again when it is asked for.
const MAX_CACHED_LEASES: usize = 256;

pub(super) struct LeasedHosts {
    host: Arc<Host>,
    lease: Lease,
    pub retained: RetainedPlugins,
    by_lease: Cache<Lease, (Arc<Host>, Lease)>,
}

impl LeasedHosts {
    pub fn new(host: Host, previous: Option<&Self>, compiling: &[&str]) -> Self {
        let retained = match previous {
            Some(previous) => previous
                .retained
                .followed_by(host.plugin_set(), |file| carry_over(file, &previous.host, &host)),
            None => RetainedPlugins::default().followed_by(host.plugin_set(), |_| None),
        };
        let lease = Lease::on_current(&retained, host.variant());
        let lease = previous.iter().fold(lease, |lease, it| lease.awaiting(compiling, &it.lease));
        let by_lease = Cache::new(MAX_CACHED_LEASES);
        Self { host: Arc::new(host), lease, retained, by_lease }
    }

    pub fn current_host(&self) -> &Arc<Host> {
        &self.host
    }

    pub fn current_lease(&self) -> &Lease {
        &self.lease
    }

    pub fn host_for(&self, lease: &Lease) -> (Arc<Host>, Lease) {
        if *lease == self.lease {
            return (Arc::clone(&self.host), self.lease.clone());
        }
        self.by_lease.get(lease).unwrap_or_else(|| {
            let renewed = lease.renewed(&self.retained, self.host.required_plugins());
            let found = if renewed != *lease {
                self.host_for(&renewed)
            } else if self.retained.names().all(|name| lease.held(name) == self.lease.held(name)) {
                (Arc::clone(&self.host), renewed)
            } else {
                (Arc::new(self.host.with_plugin_set(self.plugins_of(lease))), renewed)
            };
            self.by_lease.insert(lease.clone(), found.clone());
            found
        })
    }

    /// The current plugins, with each that is in use swapped for the lease's, or left out.
    fn plugins_of(&self, lease: &Lease) -> PluginSet {
        let current = self.host.plugin_set();
        let mut entries = Vec::new();
        for rivals in current.by_name() {
            let (file, Ok(active)) = (&rivals[0].file, &rivals[0].state) else {
                entries.extend_from_slice(rivals);
                continue;
            };
            let held = lease.held(&file.name).and_then(|it| self.retained.find(&file.name, it));
            let entry = match held {
                Some(held) => {
                    let active = ActivePlugin::new(Arc::clone(&held.plugin), active.config.clone());
                    Entry { file: held.file.clone(), state: Ok(Arc::new(active)) }
                }
                None => {
                    let reason = "it came into use after the lease was taken".into();
                    Entry { file: file.clone(), state: Err(Exclusion::Skipped(reason)) }
                }
            };
            entries.push(Arc::new(entry));
            let failed = rivals.iter().filter(|it| matches!(it.state, Err(Exclusion::Failed(_))));
            entries.extend(failed.cloned());
        }
        PluginSet { entries, diagnostics: current.diagnostics.clone() }
    }
}

/// A file that `old` allowed, held to the keys and the limits of `new`. The lock has no say, since
/// every upgrade moves its pin.
fn carry_over(file: &Candidate, old: &Host, new: &Host) -> Option<Candidate> {
    let (mut file, trust) = (file.clone(), &new.config().trust);
    if *trust != old.config().trust {
        Trust::without_lock(trust.clone()).judge(&mut file);
    }
    let plugin = file.usable()?;
    if !new.shares_sandbox_with(old) {
        if file.origin != Origin::Bundled && plugin.bytes().len() > new.limits().plugin_bytes {
            return None;
        }
        file.plugin = Ok(Arc::new(plugin.uncompiled()));
    }
    Some(file)
}
