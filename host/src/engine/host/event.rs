//! What a host tells its observer.

use std::sync::Arc;
use std::time::Duration;

use crate::base::diagnostic::Code;
use crate::engine::plugin::Plugin;

pub(super) type Observer = Arc<dyn Fn(Event<'_>) + Send + Sync>;

/// Something to count, for [`HostBuilder::observer`](crate::HostBuilder::observer).
/// No event holds text of a prompt or a request.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// A plugin was called, for the stable half or for a turn.
    #[non_exhaustive]
    PluginCall {
        /// Its name.
        plugin: &'a str,
        /// Of its file, in hex.
        sha256: &'a str,
        /// What the call used. A Markdown plugin uses none.
        fuel: u64,
        /// How long the call took, with compiling if that was still to do.
        duration: Duration,
        /// Why the call failed, if it did.
        failure: Option<Code>,
    },
    /// A remembered result saved a plugin's call for the stable half.
    #[non_exhaustive]
    MemoHit {
        /// Its name.
        plugin: &'a str,
        /// Of its file, in hex.
        sha256: &'a str,
    },
}

impl<'a> Event<'a> {
    pub(super) fn memo_hit(plugin: &'a Plugin) -> Self {
        Self::MemoHit { plugin: plugin.name(), sha256: plugin.sha256() }
    }
}
