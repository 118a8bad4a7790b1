//! What all routes share.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use arc_swap::ArcSwap;
use prometheus_client::registry::Registry;

use super::admission::Admission;
use super::guard::Token;
use super::metrics::Metrics;
use crate::base::diagnostic::Diagnostic;
use crate::engine::host::Host;
use crate::gateway::Gateway;

/// One whole reading of the configuration, the lock, the plugins and the workspaces.
pub(crate) struct Generation {
    pub host: Arc<Host>,
    /// From 1. It counts the hosts that this process has served.
    pub number: u64,
    /// What the last reload could not take up.
    pub problems: Vec<Diagnostic>,
}

pub(crate) struct Service {
    current: ArcSwap<Generation>,
    pub registry: Registry,
    pub metrics: Arc<Metrics>,
    pub token: Option<Token>,
    pub gateway: Option<Arc<Gateway>>,
    pub admission: Admission,
    /// Bytes of request bodies that are in memory.
    pub buffered: Arc<AtomicUsize>,
}

impl Service {
    pub fn new(
        first: Generation,
        registry: Registry,
        metrics: Arc<Metrics>,
        token: Option<Token>,
        gateway: Option<Arc<Gateway>>,
    ) -> Self {
        let current = ArcSwap::from_pointee(first);
        let (admission, buffered) = (Admission::new(), Arc::default());
        Self { current, registry, metrics, token, gateway, admission, buffered }
    }

    /// A request asks once, and keeps the answer to its end.
    pub fn current(&self) -> Arc<Generation> {
        self.current.load_full()
    }

    pub fn publish(&self, generation: Generation) {
        if let Some(gateway) = &self.gateway {
            gateway.follow(&generation.host);
        }
        self.current.store(Arc::new(generation));
    }
}
