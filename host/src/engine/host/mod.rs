//! A host: plugins, workspaces and configuration, read once and then fixed.

mod builder;
mod listing;
mod profile;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use crate::base::diagnostic::{Code, Diagnostic, Result};
use crate::base::suggest::did_you_mean;
use crate::engine::config::{Config, Limits};
use crate::engine::core_prompt::CorePrompt;
use crate::engine::memo::Memo;
use crate::engine::plugin::{Candidate, PluginSet};
use crate::engine::render::{Observer, Resolved, Session};
use crate::engine::request::{DEFAULT_AGENT, Request};
use crate::engine::sandbox::Sandbox;
pub use builder::{HostBuilder, configured_limits, watch_compiles};
pub(crate) use builder::{find_plugins, plugin_dirs, read_plugins};
pub use listing::{PluginListing, Use, list_plugins, load_diagnostics};
pub(crate) use profile::Profile;

/// Renders prompts. Build one, then share it between threads.
///
/// It reads its files when it is built and never again, so build a new one to see a change.
/// A render may run plugin code on the calling thread, which needs 1 MiB of free stack.
pub struct Host {
    pub(crate) config: Config,
    pub(crate) plugins: PluginSet,
    pub(crate) sandbox: Arc<Sandbox>,
    pub(crate) core: CorePrompt,
    /// From loading. Every prompt repeats them.
    pub(crate) diagnostics: Vec<Diagnostic>,
    /// Names of the plugins that a render cannot do without.
    pub(crate) required: Vec<String>,
    pub(crate) strict: bool,
    pub(crate) sessions: Memo<Session>,
    pub(crate) contributions: Memo<Resolved>,
    pub(crate) observer: Option<Arc<dyn Observer>>,
    default_profile: Profile,
    agents: BTreeMap<String, Profile>,
}

impl Host {
    /// Starts with the bundled plugins, those in the user's plugin directory, and no workspace.
    pub fn builder() -> HostBuilder {
        HostBuilder::default()
    }

    /// Reads the workspaces and the sections' wording, and settles which plugins are in use.
    pub(crate) fn assemble(
        config: Config,
        candidates: Vec<Candidate>,
        sandbox: Arc<Sandbox>,
        strict: bool,
    ) -> Result<Self> {
        let plugins = PluginSet::select(candidates, &config.plugins);
        let required = config
            .plugins
            .iter()
            .filter(|(_, plugin)| plugin.required && plugin.enabled != Some(false));
        let default_profile = Profile::load(&config, &Default::default(), None)?;
        let agents = config.agents.iter().map(|(name, agent)| {
            let profile = Profile::load(&config, agent, Some(&default_profile));
            Ok((name.clone(), profile.map_err(|error| error.at(format_args!("agent `{name}`")))?))
        });
        let memo_bytes = config.limits.memo_bytes;
        Ok(Self {
            core: CorePrompt::load(&config.sections)?,
            diagnostics: [&config.imported.diagnostics[..], &plugins.diagnostics].concat(),
            required: required.map(|(name, _)| name.clone()).collect(),
            sessions: Memo::new(memo_bytes - memo_bytes / 4),
            contributions: Memo::new(memo_bytes / 4),
            agents: agents.collect::<Result<_>>()?,
            observer: None,
            default_profile,
            plugins,
            sandbox,
            strict,
            config,
        })
    }

    pub(crate) fn profile(&self, agent: &str, diagnostics: &mut Vec<Diagnostic>) -> &Profile {
        self.agents.get(agent).unwrap_or_else(|| {
            if agent != DEFAULT_AGENT && !self.agents.is_empty() {
                let advice = did_you_mean(agent, self.agents.keys().map(String::as_str));
                let message =
                    format!("host.toml has no agent `{agent}`, so it gets the defaults; {advice}");
                diagnostics.push(Diagnostic::warning(Code::UNKNOWN_AGENT, message));
            }
            &self.default_profile
        })
    }
}

/// A request for the model that an imported configuration gives `agent`, if it gives one.
pub fn configured_request(host: &Host, agent: Option<&str>) -> Option<Request> {
    let models = &host.config.imported.models;
    let named = models.get(agent.unwrap_or(DEFAULT_AGENT)).or(models.get(""))?;
    let (provider, model) = named.split_once('/').unwrap_or(("", named));
    Some(Request::new(model).provider(provider))
}

/// The limits that a host was built with.
pub fn limits_of(host: &Host) -> &Limits {
    &host.config.limits
}

impl fmt::Debug for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<&str> = self.plugins.in_use().map(|loaded| loaded.plugin.name()).collect();
        f.debug_struct("Host").field("plugins", &names).finish_non_exhaustive()
    }
}
