//! The same host with the plugins of another variant.

use std::sync::Arc;

use super::Host;
use crate::base::diagnostic::Result;
use crate::engine::request::Request;

impl Host {
    /// The variant whose plugins it has.
    pub(crate) fn variant(&self) -> &str {
        &self.plugins.variant
    }

    /// With the current plugins of each variant, the default first.
    pub(crate) fn in_each_variant(&self) -> impl Iterator<Item = Self> {
        let with =
            |plugins| Self { shared: Arc::clone(&self.shared), plugins: Arc::clone(plugins) };
        self.shared.variants.iter().map(with)
    }

    /// The host that renders `request`, if that asks for another variant than this one's.
    pub(crate) fn in_variant_of(&self, request: &Request) -> Result<Option<Self>> {
        let name = request.variant.as_deref().map(|name| self.config().variant_named(name));
        let other = name.transpose()?.filter(|name| *name != self.variant());
        Ok(other.and_then(|name| self.in_each_variant().find(|host| host.variant() == name)))
    }

    /// The variant of a new conversation, from a hash of its id.
    pub(crate) fn variant_drawn(&self, draw: u32) -> &str {
        self.config().variant_drawn(draw)
    }
}
