//! What the operator has decided about plugins, in a form that tells when a decision changes.

use super::Host;
use crate::engine::trust::lock::Pin;

impl Host {
    /// The required plugins and who may sign what.
    pub(crate) fn policy(&self) -> String {
        format!("{:?} {}", self.required_plugins(), self.config().trust.summary())
    }

    /// The file that this host runs under `name`, and its table in the configuration.
    pub(crate) fn plugin_basis(&self, name: &str) -> Option<(Pin, String)> {
        let active = self.active_plugins().find(|active| active.plugin.name() == name)?;
        Some((Pin::of(&active.plugin), serde_json::to_string(&active.config).ok()?))
    }
}
