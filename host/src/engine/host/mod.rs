//! A host: plugins, workspaces and configuration, read once and then fixed.

mod basis;
mod builder;
mod calls;
mod client;
mod event;
mod listing;
mod profile;
mod render;
mod stable;
mod variants;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::base::diagnostic::{Code, Diagnostic, Result};
use crate::base::files::ReadLog;
use crate::base::model_id::ModelId;
use crate::base::suggest::did_you_mean;
use crate::engine::config::clients::{self, Clients};
use crate::engine::config::gateway::{GatewayConfig, UpstreamConfig, UpstreamName};
use crate::engine::config::server::ServerConfig;
use crate::engine::config::variants::DEFAULT_VARIANT;
use crate::engine::config::{Config, Limits, openclaw};
use crate::engine::core_prompt::CorePrompt;
use crate::engine::memo::Memo;
use crate::engine::plugin::{ActivePlugin, Candidate, Contribution, PluginId, PluginSet};
use crate::engine::prompt::StableHalf;
use crate::engine::request::{DEFAULT_AGENT, Request};
use crate::engine::sandbox::{Sandbox, Verdict, wit};
pub use builder::HostBuilder;
#[cfg(feature = "registry")]
pub(crate) use builder::default_plugin_dir;
pub(crate) use builder::plugin_dirs;
pub(crate) use calls::plugin_failure;
pub use event::Event;
use event::Observer;
pub use listing::{LoadStatus, PluginListing};
use profile::Profile;

/// Renders prompts. Build one, then share it between threads.
///
/// It reads its files when it is built and never again. A [`LiveHost`](crate::LiveHost) follows
/// changes. A render may run plugin code on the calling thread, which needs 1 MiB of free stack.
pub struct Host {
    shared: Arc<Shared>,
    plugins: Arc<Choice>,
}

/// The plugins of one variant, at their current versions or a lease's.
struct Choice {
    set: PluginSet,
    /// Tells it from the others that share the memo.
    id: u64,
    variant: String,
}

/// All of a host but its choice of plugins.
struct Shared {
    config: Config,
    sandbox: Arc<Sandbox>,
    core: CorePrompt,
    default_profile: Profile,
    agents: BTreeMap<String, Profile>,
    clients: Clients,
    client_warnings: Vec<Diagnostic>,
    passed_over: Vec<Diagnostic>,
    /// Names of the plugins that a render cannot do without.
    required: Vec<String>,
    strict: bool,
    observer: Option<Observer>,
    stable_halves: Memo<render::Key, StableHalf>,
    contributions: Memo<(PluginId, wit::Context), Verdict<Contribution>>,
    /// The default first.
    variants: Vec<Arc<Choice>>,
    next_plugins_id: AtomicU64,
}

impl Host {
    /// Starts with the bundled plugins, those in the user's plugin directory, and no workspace.
    pub fn builder() -> HostBuilder {
        HostBuilder::default()
    }

    /// Reads the workspaces and the sections' wording, and settles which plugins are in use.
    pub(super) fn assemble(
        options: &HostBuilder,
        config: Config,
        candidates: Vec<Candidate>,
        sandbox: Arc<Sandbox>,
        log: &ReadLog,
    ) -> Result<Self> {
        log.checked(|| Self::assemble_unchecked(options, config, candidates, sandbox, log))
    }

    fn assemble_unchecked(
        options: &HostBuilder,
        config: Config,
        candidates: Vec<Candidate>,
        sandbox: Arc<Sandbox>,
        log: &ReadLog,
    ) -> Result<Self> {
        let sets = PluginSet::of_each_variant(&candidates, &config).into_iter().zip(0..);
        let mut variants: Vec<_> =
            sets.map(|((variant, set), id)| Arc::new(Choice { set, id, variant })).collect();
        variants.sort_by_key(|choice| choice.variant != DEFAULT_VARIANT);
        let plugins = Arc::clone(&variants[0]);
        let required = config.plugins.iter().filter(|(_, plugin)| plugin.is_required());
        let default_profile = Profile::load(&config, &Default::default(), None, log)?;
        let agents = config.agents.iter().map(|(name, agent)| {
            let profile = Profile::load(&config, agent, Some(&default_profile), log);
            Ok((name.clone(), profile.map_err(|error| error.at(format_args!("agent `{name}`")))?))
        });
        let loaded: Vec<&str> = candidates.iter().map(|file| file.name.as_str()).collect();
        let memo_bytes = config.limits.memo_bytes;
        let shared = Shared {
            core: CorePrompt::load(&config.sections, log)?,
            required: required.map(|(name, _)| name.clone()).collect(),
            stable_halves: Memo::new(memo_bytes - memo_bytes / 4),
            contributions: Memo::new(memo_bytes / 4),
            agents: agents.collect::<Result<_>>()?,
            clients: Clients::new(&config.clients),
            client_warnings: clients::warnings(&config.clients, &loaded),
            passed_over: log.passed_over(),
            observer: options.observer.clone(),
            strict: options.strict,
            next_plugins_id: AtomicU64::new(variants.len() as u64),
            variants,
            default_profile,
            sandbox,
            config,
        };
        Ok(Self { shared: Arc::new(shared), plugins })
    }

    /// This host with another choice of plugins. The two share all else, the memo included.
    pub(super) fn with_plugins(&self, set: PluginSet) -> Self {
        let id = self.shared.next_plugins_id.fetch_add(1, Ordering::Relaxed);
        let plugins = Arc::new(Choice { set, id, variant: self.variant().into() });
        Self { shared: Arc::clone(&self.shared), plugins }
    }

    pub(super) fn config(&self) -> &Config {
        &self.shared.config
    }

    pub(super) fn plugin_set(&self) -> &PluginSet {
        &self.plugins.set
    }

    pub(crate) fn required_plugins(&self) -> &[String] {
        &self.shared.required
    }

    /// Whether code that one has compiled runs under the other's limits.
    pub(super) fn shares_sandbox_with(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.shared.sandbox, &other.shared.sandbox)
    }

    /// What loading the configuration had to report. Every prompt repeats these.
    pub(super) fn config_diagnostics(&self) -> impl Iterator<Item = &Diagnostic> {
        self.config()
            .imported
            .diagnostics
            .iter()
            .chain(self.shared.core.diagnostics())
            .chain(&self.plugins.set.diagnostics)
            .chain(&self.shared.client_warnings)
    }

    fn profile(&self, agent: &str, diagnostics: &mut Vec<Diagnostic>) -> &Profile {
        let Shared { agents, default_profile, .. } = &*self.shared;
        agents.get(agent).unwrap_or_else(|| {
            if agent != DEFAULT_AGENT && !agents.is_empty() {
                let advice = did_you_mean(agent, self.agent_names());
                let message = format!(
                    "the configuration has no agent `{agent}`, so it gets the defaults; {advice}"
                );
                diagnostics.push(Diagnostic::warning(Code::UNKNOWN_AGENT, message));
            }
            default_profile
        })
    }
}

/// What the rest of the crate may ask.
impl Host {
    pub(crate) fn limits(&self) -> &Limits {
        &self.config().limits
    }

    pub(crate) fn server_config(&self) -> &ServerConfig {
        &self.config().server
    }

    /// Notes on files and folders that gave nothing. No prompt repeats these.
    pub(crate) fn passed_over(&self) -> &[Diagnostic] {
        &self.shared.passed_over
    }

    pub(crate) fn gateway_config(&self) -> &GatewayConfig {
        &self.config().gateway
    }

    pub(crate) fn upstream_configs(&self) -> &BTreeMap<UpstreamName, UpstreamConfig> {
        &self.config().upstreams
    }

    /// The model behind a name that may be one of the operator's aliases.
    pub(crate) fn model_id(&self, model: &str) -> ModelId {
        ModelId::with_aliases(model, &self.config().aliases)
    }

    pub(crate) fn alias_names(&self) -> impl Iterator<Item = &str> {
        self.config().aliases.keys().map(String::as_str)
    }

    /// The agent that a request means, whether or not it names one.
    pub(crate) fn agent_name<'a>(&'a self, given: Option<&'a str>) -> &'a str {
        self.config().imported.agent_name(given)
    }

    /// Who answers a request that names no agent. Some of OpenClaw's configurations have nobody.
    pub(crate) fn default_agent(&self) -> Option<&str> {
        self.config().imported.default_agent()
    }

    /// Those that the configuration has a table for.
    pub(crate) fn agent_names(&self) -> impl Iterator<Item = &str> {
        self.shared.agents.keys().map(String::as_str)
    }

    /// The plugins in use, by name.
    pub(crate) fn active_plugins(&self) -> impl Iterator<Item = &ActivePlugin> {
        self.plugins.set.active().map(Arc::as_ref)
    }

    /// Whether any plugin may see the user's message, so that it is worth finding.
    pub(crate) fn may_read_message(&self) -> bool {
        self.active_plugins().any(|active| active.config.read_message)
    }

    /// A request for the model that an imported configuration gives `agent`, if it gives one.
    pub(crate) fn imported_request(&self, agent: Option<&str>) -> Option<Request> {
        self.config().imported.model(self.agent_name(agent)).map(request_for)
    }

    /// One for each model that an imported configuration names.
    pub(crate) fn imported_requests(&self) -> impl Iterator<Item = Request> {
        self.config().imported.models().map(request_for)
    }
}

fn request_for(model: &openclaw::Model) -> Request {
    Request::new(&model.id).provider(&model.provider)
}

impl fmt::Debug for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<&str> = self.active_plugins().map(|active| active.plugin.name()).collect();
        f.debug_struct("Host").field("plugins", &names).finish_non_exhaustive()
    }
}
