//! How the gateway, and the server around it, declare a metric.

use prometheus_client::registry::{Metric, Registry};

pub(crate) type Labels<const N: usize> = [(&'static str, String); N];

/// Registers a new metric, and gives the handle to update it by.
pub(crate) fn add<M: Metric + Clone + Default>(to: &mut Registry, name: &str, help: &str) -> M {
    let metric = M::default();
    to.register(name, help, metric.clone());
    metric
}
