//! How many connections the process's file descriptors allow.

/// For reloads, compiles, the conversation store and the runtime.
const OWN_DESCRIPTORS: usize = 128;
const MAX_SPARE_CONNECTIONS: usize = 512;
/// A busy connection has buffers too, so a huge descriptor limit is no reason to take more.
const MAX_DEFAULT_CONNECTIONS: usize = 10_000;

#[derive(Clone, Copy)]
pub(crate) struct Capacity {
    pub descriptors: usize,
    /// Connections that fit, each with one to an upstream.
    pub connections: usize,
    /// Connections past the limit that are held just long enough to answer them.
    pub spare: usize,
}

impl Capacity {
    /// Raises the soft descriptor limit as far as the system lets it.
    pub fn claim() -> Self {
        Self::of(raise_descriptor_limit())
    }

    fn of(descriptors: usize) -> Self {
        let spare = (descriptors / 16).clamp(1, MAX_SPARE_CONNECTIONS);
        let left = descriptors.saturating_sub(OWN_DESCRIPTORS.min(descriptors / 2) + spare);
        Self { descriptors, connections: (left / 2).max(1), spare }
    }

    pub fn default_limit(self) -> usize {
        self.connections.min(MAX_DEFAULT_CONNECTIONS)
    }
}

#[cfg(unix)]
fn raise_descriptor_limit() -> usize {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    // The hard limit may be infinite, which no system takes as a soft one.
    const MOST: u64 = if cfg!(target_os = "macos") { 10_240 } else { 1 << 20 };
    let inherited = getrlimit(Resource::Nofile);
    let soft = inherited.current.unwrap_or(MOST);
    let wanted = inherited.maximum.unwrap_or(MOST).min(MOST).max(soft);
    let raised = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), ..inherited });
    usize::try_from(raised.map_or(soft, |()| wanted)).unwrap_or(usize::MAX)
}

/// Sockets have no such limit here.
#[cfg(windows)]
fn raise_descriptor_limit() -> usize {
    1 << 20
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_leaves_descriptors_for_upstreams_and_reloads() {
        for descriptors in 256..30_000 {
            let capacity = Capacity::of(descriptors);
            let in_use = 2 * capacity.default_limit() + capacity.spare;
            assert!(in_use + OWN_DESCRIPTORS <= descriptors, "{descriptors}");
        }
        let limits = [0, 1024, 1 << 20].map(|count| Capacity::of(count).default_limit());
        assert_eq!(limits, [1, 416, 10_000]);
    }
}
