//! A host: plugins, workspaces and configuration, read once and then fixed.
//!
//! This file has the host and its variants, and `builder` makes one. `render` is the flow of a
//! render, which gets its stable half from `stable`, and each plugin's text from `calls`.

mod agent;
mod builder;
mod calls;
mod listing;
mod render;
mod stable;
mod tools;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use crate::base::diagnostic::{Code, Diagnostic, Result};
use crate::base::files::ReadLog;
use crate::base::model_id::ModelId;
use crate::base::suggest::did_you_mean;
use crate::engine::config::clients::{self, ClientProfile, Clients};
use crate::engine::config::gateway::{GatewayConfig, UpstreamConfig, UpstreamName};
use crate::engine::config::server::ServerConfig;
use crate::engine::config::variants::DEFAULT_VARIANT;
use crate::engine::config::{Config, Limits, PluginConfig, openclaw};
use crate::engine::core_prompt::CorePrompt;
use crate::engine::memo::{Memo, Weigh};
use crate::engine::plugin::{
    ActivePlugin, Candidate, Contribution, Origin, Plugin, PluginId, PluginSet,
};
use crate::engine::prompt::{Prompt, StableHalf};
use crate::engine::request::{DEFAULT_AGENT, Request};
use crate::engine::sandbox::{Sandbox, Verdict, wit};
use crate::wire::api::Api;
use crate::wire::models::ModelFacts;
use crate::wire::prices::Prices;
use crate::wire::rule::Rule;
use agent::Agent;
pub use builder::HostBuilder;
#[cfg(feature = "registry")]
pub(crate) use builder::default_plugin_dir;
pub(crate) use builder::plugin_dirs;
pub use calls::Event;
use calls::Observer;
pub(crate) use calls::plugin_failure;
pub use listing::{LoadStatus, PluginListing};

/// Renders prompts. Build one, then share it between threads.
///
/// It reads its files when it is built and never again. A [`LiveHost`](crate::LiveHost) follows
/// changes. A render may run plugin code on the calling thread, which needs 1 MiB of free stack.
pub struct Host {
    shared: Arc<Shared>,
    plugins: Arc<Selection>,
}

/// Room for some hundreds of models.
const MODEL_FACTS_BYTES: usize = 256 << 10;

impl Weigh for ModelFacts {
    fn weight(&self) -> usize {
        128
    }
}

/// The plugins that a host renders with: one variant's, at their current versions or a lease's.
struct Selection {
    set: PluginSet,
    /// Keeps this selection's entries in the render cache apart from those of other selections.
    id: u64,
    variant: String,
}

/// What the hosts of all variants and leases have in common.
struct Shared {
    config: Config,
    sandbox: Arc<Sandbox>,
    core: CorePrompt,
    /// The settings of any agent that has no table of its own.
    agent_defaults: Agent,
    agents: BTreeMap<String, Agent>,
    /// Read on first use, since a render that names no client needs none.
    clients: OnceLock<Clients>,
    client_warnings: Vec<Diagnostic>,
    passed_over: Vec<Diagnostic>,
    /// Names of the plugins that a render cannot do without.
    required: Vec<String>,
    strict: bool,
    observer: Option<Observer>,
    stable_halves: Memo<render::Key, StableHalf>,
    contributions: Memo<(PluginId, wit::Context), Verdict<Contribution>>,
    tool_edits: Memo<tools::Key, tools::Outcome>,
    /// What the tables say of each model, since each request would match all their globs.
    model_facts: Memo<String, ModelFacts>,
    /// Each variant's current plugins, with the default variant first.
    variants: Vec<Arc<Selection>>,
    next_selection_id: AtomicU64,
}

impl Host {
    /// Starts with the bundled plugins, those in the user's plugin directory, and no workspace.
    pub fn builder() -> HostBuilder {
        HostBuilder::default()
    }

    /// A host that tests a plugin: it has no other, reads no file, and grants the fields of its rules.
    pub(crate) fn with_only(
        plugin: &Arc<Plugin>,
        sandbox: &Arc<Sandbox>,
        settings: BTreeMap<String, String>,
        read_message: bool,
    ) -> Result<Self> {
        let name = plugin.name().to_owned();
        let own = PluginConfig {
            enabled: Some(true),
            read_message,
            allow_fields: plugin.manifest.request.iter().flat_map(Rule::fields).cloned().collect(),
            settings,
            ..Default::default()
        };
        let (plugins, limits) = ([(name.clone(), own)].into(), *sandbox.limits());
        let config = Config { plugins, limits, ..Config::default() };
        let file = Candidate::new(name.clone(), Origin::Embedded(name), Ok(Arc::clone(plugin)));
        Self::assemble(
            &Self::builder(),
            config,
            vec![file],
            Arc::clone(sandbox),
            &ReadLog::default(),
        )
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
            sets.map(|((variant, set), id)| Arc::new(Selection { set, id, variant })).collect();
        variants.sort_by_key(|selection| selection.variant != DEFAULT_VARIANT);
        let plugins = Arc::clone(&variants[0]);
        let required = config.plugins.iter().filter(|(_, plugin)| plugin.is_required());
        let agent_defaults = Agent::load(&config, &Default::default(), None, log)?;
        let agents = config.agents.iter().map(|(name, agent)| {
            let loaded = Agent::load(&config, agent, Some(&agent_defaults), log);
            Ok((name.clone(), loaded.map_err(|error| error.at(format_args!("agent `{name}`")))?))
        });
        let loaded: Vec<&str> = candidates.iter().map(|file| file.name.as_str()).collect();
        let memo_bytes = config.limits.memo_bytes;
        let shared = Shared {
            core: CorePrompt::load(&config.sections, log)?,
            required: required.map(|(name, _)| name.clone()).collect(),
            stable_halves: Memo::new(memo_bytes / 2),
            contributions: Memo::new(memo_bytes / 4),
            tool_edits: Memo::new(memo_bytes / 4),
            model_facts: Memo::new(MODEL_FACTS_BYTES),
            agents: agents.collect::<Result<_>>()?,
            clients: OnceLock::new(),
            client_warnings: clients::warnings(&config.clients, &loaded),
            passed_over: log.passed_over(),
            observer: options.observer.clone(),
            strict: options.strict,
            next_selection_id: AtomicU64::new(variants.len() as u64),
            variants,
            agent_defaults,
            sandbox,
            config,
        };
        Ok(Self { shared: Arc::new(shared), plugins })
    }

    /// This host with a lease's plugins. The two share all else, including the render cache.
    pub(super) fn with_plugin_set(&self, set: PluginSet) -> Self {
        let id = self.shared.next_selection_id.fetch_add(1, Ordering::Relaxed);
        let plugins = Arc::new(Selection { set, id, variant: self.variant().into() });
        Self { shared: Arc::clone(&self.shared), plugins }
    }

    pub(crate) fn config(&self) -> &Config {
        &self.shared.config
    }

    fn clients(&self) -> &Clients {
        self.shared.clients.get_or_init(|| Clients::new(&self.config().clients))
    }

    pub(super) fn plugin_set(&self) -> &PluginSet {
        &self.plugins.set
    }

    pub(crate) fn required_plugins(&self) -> &[String] {
        &self.shared.required
    }

    fn is_required(&self, plugin: &str) -> bool {
        self.required_plugins().iter().any(|name| name == plugin)
    }

    /// Whether both hosts have one sandbox, so that each can run code that the other compiled.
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

    /// The settings of `agent`, or else the defaults, with a warning if the name may be a slip.
    fn agent(&self, agent: &str, diagnostics: &mut Vec<Diagnostic>) -> &Agent {
        let Shared { agents, agent_defaults, .. } = &*self.shared;
        agents.get(agent).unwrap_or_else(|| {
            if agent != DEFAULT_AGENT && !agents.is_empty() {
                let advice = did_you_mean(agent, self.agent_names());
                let message = format!(
                    "the configuration has no agent `{agent}`, so it gets the defaults; {advice}"
                );
                diagnostics.push(Diagnostic::warning(Code::UNKNOWN_AGENT, message));
            }
            agent_defaults
        })
    }
}

/// Variants, each of which is this host with other plugins.
impl Host {
    /// The variant whose plugins this host has.
    pub(crate) fn variant(&self) -> &str {
        &self.plugins.variant
    }

    /// A host with the current plugins of each variant, with the default variant first.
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

/// What the other layers read of the configuration.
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

    /// What `model` caches and takes, by the operator's tables, then ours, then those of the
    /// plugins in `prompt` that hold on `api`.
    pub(crate) fn model_facts(&self, model: &str, prompt: &Prompt, api: Option<Api>) -> ModelFacts {
        let Shared { config, model_facts, .. } = &*self.shared;
        let known = model_facts.get(model).unwrap_or_else(|| {
            model_facts.insert(model.into(), ModelFacts::of(model, &config.aliases, &config.models))
        });
        prompt
            .declared_facts()
            .fold(ModelFacts::clone(&known), |all, own| all.or_declared(own, api))
    }

    pub(crate) fn prices(&self, model: &str) -> Prices {
        Prices::of(model, &self.config().aliases, &self.config().prices)
    }

    pub(crate) fn sandbox(&self) -> &Sandbox {
        &self.shared.sandbox
    }

    /// Whether a plugin in use has a rule with a repair.
    pub(crate) fn may_repair(&self) -> bool {
        let mut rules = self.active_plugins().flat_map(|active| &active.plugin.manifest.request);
        rules.any(|rule| !rule.repair.is_empty())
    }

    /// The fact `time-zone` of the agent that a request means.
    pub(crate) fn time_zone(&self, agent: Option<&str>) -> Option<&str> {
        self.agent(self.agent_name(agent), &mut Vec::new()).facts.time_zone.as_deref()
    }

    pub(crate) fn client_named(&self, name: &str) -> Result<&ClientProfile> {
        self.clients().named(name)
    }

    pub(crate) fn client_names(&self) -> impl Iterator<Item = &str> {
        self.clients().all().map(|client| client.name.as_str())
    }

    pub(crate) fn alias_names(&self) -> impl Iterator<Item = &str> {
        self.config().aliases.keys().map(String::as_str)
    }

    /// The agent that a request means, whether or not it names one.
    pub(crate) fn agent_name<'a>(&'a self, given: Option<&'a str>) -> &'a str {
        self.config().imported.agent_name(given)
    }

    /// The agent of a request that names none. Some of OpenClaw's configurations have no default.
    pub(crate) fn default_agent(&self) -> Option<&str> {
        self.config().imported.default_agent()
    }

    /// The agents that have a table in the configuration.
    pub(crate) fn agent_names(&self) -> impl Iterator<Item = &str> {
        self.shared.agents.keys().map(String::as_str)
    }

    /// The profile that recognises this user agent or system text, or else the profile `other`.
    pub(crate) fn client_for(&self, user_agent: &str, system_text: &str) -> &ClientProfile {
        self.clients().recognise(user_agent, system_text)
    }

    /// The plugins in use, by name.
    pub(crate) fn active_plugins(&self) -> impl Iterator<Item = &ActivePlugin> {
        self.plugins.set.active().map(Arc::as_ref)
    }

    /// Whether any plugin may see the user's message. If none may, a caller need not look for it.
    pub(crate) fn may_read_message(&self) -> bool {
        self.active_plugins().any(|active| active.config.read_message)
    }

    /// A request for the model that an imported configuration gives `agent`, if it gives one.
    pub(crate) fn imported_request(&self, agent: Option<&str>) -> Option<Request> {
        self.config().imported.model(self.agent_name(agent)).map(request_for)
    }

    /// A request for each model that an imported configuration names.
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
