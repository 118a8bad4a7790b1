//! What all routes share.

use std::sync::Arc;

use prometheus_client::registry::Registry;

use super::admission::Admission;
use super::metrics::Metrics;
use super::token::Token;
use crate::engine::host::Host;
use crate::engine::live::LiveHost;
use crate::gateway::{Budget, Gateway};

pub(crate) struct Service {
    pub live: LiveHost,
    pub registry: Registry,
    pub metrics: Arc<Metrics>,
    pub token: Option<Token>,
    pub gateway: Option<Arc<Gateway>>,
    pub admission: Admission,
    pub budget: Budget,
}

impl Service {
    /// The current generation's.
    pub fn host(&self) -> Arc<Host> {
        Arc::clone(self.live.current().host())
    }
}
