//! What all routes share.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use prometheus_client::registry::Registry;

use super::admission::Admission;
use super::metrics::Metrics;
use super::token::Token;
use crate::engine::host::Host;
use crate::engine::live::LiveHost;
use crate::gateway::Gateway;

pub(crate) struct Service {
    pub live: LiveHost,
    pub registry: Registry,
    pub metrics: Arc<Metrics>,
    pub token: Option<Token>,
    pub gateway: Option<Arc<Gateway>>,
    pub admission: Admission,
    /// Bytes of request bodies that are in memory.
    pub buffered: Arc<AtomicUsize>,
}

impl Service {
    /// The current generation's.
    pub fn host(&self) -> Arc<Host> {
        Arc::clone(self.live.current().host())
    }
}
