//! From flags or builder calls, and `host.toml`, to a [`Host`].

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::Host;
use super::calls::{Event, Observer};
use crate::base::diagnostic::{Code, Error, Result};
use crate::base::files::{Location, ReadLog};
use crate::base::glob::{is_glob, is_named_by};
use crate::base::suggest::did_you_mean;
use crate::engine::config::gateway::GatewayConfig;
use crate::engine::config::{Config, PluginConfig, openclaw};
use crate::engine::plugin::{Candidate, bundled, embedded, scan_directory};
use crate::engine::request::Personality;
use crate::engine::sandbox::{CompileHooks, Sandbox};
use crate::engine::trust::{LOCK_FILE, Trust};
use crate::wire::body::Placement;

const APP_DIR: &str = "prompt-host";

/// Options for a [`Host`]. Each wins over the configuration file.
#[derive(Clone, Default)]
#[must_use]
pub struct HostBuilder {
    pub(in crate::engine) config_file: Option<PathBuf>,
    /// A file that becomes `config_file` once it exists.
    default_config_file: Option<PathBuf>,
    /// The system error that hid whether there is a `config_file`.
    config_fault: Option<Error>,
    /// A configuration that is given as text, in the place of `config_file`.
    config_text: Option<Arc<str>>,
    openclaw_file: Option<PathBuf>,
    isolated: bool,
    plugin_dirs: Vec<PathBuf>,
    /// The bytes of the plugins that the program gives, by file name.
    embedded_plugins: BTreeMap<String, Arc<[u8]>>,
    workspace: Option<PathBuf>,
    cache_dir: Option<PathBuf>,
    personality: Option<Personality>,
    /// What the options say of each plugin, which is only `enabled` and `settings`.
    plugins: BTreeMap<String, PluginConfig>,
    /// Each glob of plugins' names, and whether it switches them on. The later wins.
    switches: Vec<(String, bool)>,
    pub(in crate::engine) strict: bool,
    pub(super) observer: Option<Observer>,
    compile_hooks: CompileHooks,
    /// What the options say of `[gateway]`.
    gateway: GatewayConfig,
}

impl HostBuilder {
    /// Reads this `host.toml`. Without it, no configuration file is read.
    ///
    /// A `host.lock` beside it is enforced. With no such file, one in the current directory is,
    /// unless the host is [`isolated`](Self::isolated).
    pub fn config(mut self, path: impl Into<PathBuf>) -> Self {
        (self.config_file, self.config_text) = (Some(path.into()), None);
        self
    }

    /// Takes the text of a `host.toml`, in the place of a [`config`](Self::config) file. Relative
    /// paths in it start from the current directory.
    pub fn config_text(mut self, toml: impl Into<String>) -> Self {
        (self.config_file, self.config_text) = (None, Some(toml.into().into()));
        self
    }

    /// Leaves out the defaults that depend on the user or the current directory: the user's plugin
    /// directory, the user's code cache, and a `host.lock` in the current directory.
    ///
    /// What the options or the configuration name is still used, and so is a `host.lock` beside a
    /// [`config`](Self::config) file.
    pub fn isolated(mut self, isolated: bool) -> Self {
        self.isolated = isolated;
        self
    }

    /// Takes the agents, with their workspaces, skills and budgets, from this OpenClaw
    /// configuration, where `host.toml` sets none.
    pub fn openclaw_config(mut self, path: impl Into<PathBuf>) -> Self {
        self.openclaw_file = Some(path.into());
        self
    }

    /// Adds a plugin directory. Those added take the place of the configured ones.
    pub fn plugin_dir(mut self, path: impl Into<PathBuf>) -> Self {
        self.plugin_dirs.push(path.into());
        self
    }

    /// Adds a plugin from the bytes of its file. `file_name` ends in `.wasm` or `.md`, and names a
    /// Markdown plugin whose manifest does not. A later call with the same `file_name` replaces it.
    ///
    /// The plugin counts as part of your program, like a bundled one: it runs in the sandbox, but
    /// **needs no signature and no pin**. It shadows a bundled plugin of its name, and is shadowed by
    /// one in a plugin directory.
    pub fn plugin(mut self, file_name: impl Into<String>, bytes: impl Into<Vec<u8>>) -> Self {
        self.embedded_plugins.insert(file_name.into(), bytes.into().into());
        self
    }

    /// Sets the workspace of every agent. The prompt shows the path as it is given here.
    pub fn workspace(mut self, path: impl Into<PathBuf>) -> Self {
        self.workspace = Some(path.into());
        self
    }

    /// Keeps compiled code here, and not in the user's cache directory.
    pub fn cache_dir(mut self, path: impl Into<PathBuf>) -> Self {
        self.cache_dir = Some(path.into());
        self
    }

    /// Sets the personality of every agent. A request's own wins over it.
    pub fn personality(mut self, personality: Personality) -> Self {
        self.personality = Some(personality);
        self
    }

    /// Gives a plugin's setting a value. One that the plugin does not take fails the build.
    pub fn setting(
        mut self,
        plugin: impl Into<String>,
        key: impl Into<String>,
        value: impl Into<String>,
    ) -> Self {
        self.plugins.entry(plugin.into()).or_default().settings.insert(key.into(), value.into());
        self
    }

    /// Switches a plugin on, or all that fit a glob such as `*-overlay`. A name wins over a glob,
    /// and else the later call. A name or a glob that fits no plugin fails the build.
    pub fn enable(self, plugin: impl Into<String>) -> Self {
        self.switch(plugin.into(), true)
    }

    /// Switches a plugin off. It takes what [`Self::enable`] does.
    pub fn disable(self, plugin: impl Into<String>) -> Self {
        self.switch(plugin.into(), false)
    }

    fn switch(mut self, plugin: String, is_on: bool) -> Self {
        if is_glob(&plugin) {
            self.switches.push((plugin, is_on));
        } else {
            self.plugins.entry(plugin).or_default().enabled = Some(is_on);
        }
        self
    }

    /// Makes a render fail if it has any warning or error to report.
    pub fn strict(mut self, strict: bool) -> Self {
        self.strict = strict;
        self
    }

    /// Names the provider of each body whose own options name none.
    pub fn provider(mut self, provider: impl Into<String>) -> Self {
        self.gateway.provider = Some(provider.into());
        self
    }

    /// Sets where the dynamic half goes in each body whose own options do not say.
    pub fn placement(mut self, placement: Placement) -> Self {
        self.gateway.placement = Some(placement);
        self
    }

    /// Has an [`InProcessHost`](crate::InProcessHost) keep each conversation's system message as it
    /// was, and send the blocks that change in its history. Other hosts keep no conversations.
    pub fn append_only(mut self, append_only: bool) -> Self {
        self.gateway.append_only = Some(append_only);
        self
    }

    /// On Unix, compiles each plugin in a child process that the system holds to `compile-seconds`
    /// and `compile-memory-bytes`. `program` must be the `host` command of this very version: **what
    /// it prints is run as native code**.
    pub fn compiler(mut self, program: impl Into<PathBuf>) -> Self {
        self.compile_hooks.compiler = Some(program.into());
        self
    }

    /// Has plugins' code check for its own traps. Otherwise they are caught by handlers for `SIGSEGV`
    /// and its like, and a trap ends a program that later sets its own. It is slower to compile.
    pub fn signal_free(mut self, signal_free: bool) -> Self {
        self.compile_hooks.is_signal_free = signal_free;
        self
    }

    /// Has `observer` told of each [`Event`] of a render, on the thread that renders. The render
    /// waits for it, so it should only count. A later call replaces it.
    pub fn observer(mut self, observer: impl Fn(Event<'_>) + Send + Sync + 'static) -> Self {
        self.observer = Some(Arc::new(observer));
        self
    }

    /// Reads the configuration, the plugins' manifests and the workspaces. Nothing is compiled yet.
    ///
    /// # Errors
    ///
    /// If the configuration or an option is invalid, a folder that was named cannot be read, or the
    /// bytes given to [`Self::plugin`] cannot be read as a plugin. A broken file in a plugin
    /// directory or a workspace is no error here: each prompt reports it.
    ///
    /// With the code `host-fault`, if the machine made any read fail. It is worth trying again.
    pub fn build(self) -> Result<Host> {
        let log = ReadLog::default();
        let mut config = self.read_config(&log)?;
        let candidates = self.find_plugins(&mut config, &log)?;
        let sandbox = self.sandbox(&config);
        self.build_from(config, candidates, sandbox, &log)
    }

    /// As [`Self::config`], if there is such a file. A dangling link is one, and is reported.
    pub(crate) fn config_if_present(mut self, path: &Path) -> Self {
        let log = ReadLog::default();
        self.config_file = log.has_entry(path).then(|| path.into());
        self.config_fault = log.check().err();
        self
    }

    pub(crate) fn compile_hooks(mut self, hooks: CompileHooks) -> Self {
        self.compile_hooks = hooks;
        self
    }

    /// Names a file that a live host with no other configuration takes up when it appears.
    pub(crate) fn default_config(mut self, path: impl Into<PathBuf>) -> Self {
        self.default_config_file = Some(path.into());
        self
    }

    /// Makes the default file the configuration, if it exists. The choice is final, so that losing
    /// the file cannot drop the keys that it trusts.
    pub(in crate::engine) fn take_up_default_config(&mut self, log: &ReadLog) {
        if self.config_file.is_none() {
            self.config_file =
                self.default_config_file.take_if(|file| log.exists(file) && log.check().is_ok());
        }
    }

    /// A twin of `host` that has read everything again, and memoises nothing. `reorder` may change
    /// the order in which the plugin files were found.
    pub(crate) fn rebuild_unmemoised(
        &self,
        host: &Host,
        reorder: impl FnOnce(&mut [Candidate]),
    ) -> Result<Host> {
        let log = ReadLog::default();
        let mut config = self.read_config(&log)?;
        config.limits.memo_bytes = 0;
        let mut candidates = self.find_plugins(&mut config, &log)?;
        reorder(&mut candidates);
        self.build_from(config, candidates, Arc::clone(&host.shared.sandbox), &log)
    }

    pub(in crate::engine) fn build_from(
        &self,
        config: Config,
        candidates: Vec<Candidate>,
        sandbox: Arc<Sandbox>,
        log: &ReadLog,
    ) -> Result<Host> {
        self.check_plugin_names(&candidates)?;
        let host = Host::assemble(self, config, candidates, sandbox, log)?;
        for entry in host.plugins.set.by_name().map(|rivals| &rivals[0]) {
            let name = &entry.file.name;
            if let (Some(plugin), Some(options)) = (entry.plugin(), self.plugins.get(name)) {
                let checked = plugin.manifest.settings_with(&options.settings);
                checked.map_err(|error| {
                    Error::new(Code::INVALID_OPTION, format!("{name}: {error}"))
                        .with_hint(error.hint())
                })?;
            }
        }
        Ok(host)
    }

    /// The configuration file with these options laid over it.
    pub(crate) fn load_config(&self) -> Result<Config> {
        self.read_config(&ReadLog::default())
    }

    pub(in crate::engine) fn read_config(&self, log: &ReadLog) -> Result<Config> {
        self.config_fault.clone().map_or(Ok(()), Err)?;
        let mut config = match (&self.config_file, &self.config_text) {
            (Some(file), _) => Config::load(file, log)?,
            (None, Some(text)) => Config::parse(text, Path::new(""), log)
                .map_err(|error| error.at("the configuration"))?,
            (None, None) => Config::default(),
        };
        if let Some(file) = &self.openclaw_file {
            log.checked(|| openclaw::import(file, &mut config, log))?;
        }
        config.trust.lock_file =
            (self.config_file.is_some() || !self.isolated).then(|| self.lock_file());
        if self.isolated {
            config.plugin_dirs.get_or_insert_default();
        }
        let location = |path: &PathBuf| Location::from(path.clone());
        if !self.plugin_dirs.is_empty() {
            config.plugin_dirs = Some(self.plugin_dirs.iter().map(location).collect());
        }
        config.workspace = self.workspace.as_ref().map(location).or(config.workspace);
        config.cache_dir = self.cache_dir.as_ref().map(location).or(config.cache_dir);
        config.gateway = self.gateway.clone().or(&config.gateway);
        config.personality = self.personality.or(config.personality);
        for agent in config.agents.values_mut() {
            agent.workspace.take_if(|_| self.workspace.is_some());
            agent.personality.take_if(|_| self.personality.is_some());
        }
        for (name, options) in &self.plugins {
            let plugin = config.plugins.entry(name.clone()).or_default();
            plugin.enabled = options.enabled.or(plugin.enabled);
            plugin.settings.extend(options.settings.clone());
        }
        Ok(config)
    }

    #[cfg(feature = "registry")]
    pub(crate) fn has_config_file(&self) -> bool {
        self.config_file.is_some()
    }

    pub(crate) fn lock_file(&self) -> PathBuf {
        self.config_file.as_ref().map_or(LOCK_FILE.into(), |file| file.with_file_name(LOCK_FILE))
    }

    pub(crate) fn sandbox(&self, config: &Config) -> Arc<Sandbox> {
        let configured = config.cache_dir.as_ref().map(|location| location.path.clone());
        let default = || dirs::cache_dir().filter(|_| !self.isolated).map(|dir| dir.join(APP_DIR));
        let cache_dir = configured.or_else(default);
        Arc::new(Sandbox::new(config.limits, cache_dir, self.compile_hooks.clone()))
    }

    /// Every plugin, with the files that the operator has not approved barred.
    fn find_plugins(&self, config: &mut Config, log: &ReadLog) -> Result<Vec<Candidate>> {
        let trust = log.checked(|| Trust::load(&config.trust, log))?;
        let mut candidates = self.read_plugins(config, log)?;
        candidates.iter_mut().for_each(|candidate| trust.judge(candidate));
        trust.account_for_pins(&mut candidates);
        Ok(candidates)
    }

    /// Every plugin, trusted or not. Now that their names are known, the globs are laid over `config`.
    pub(crate) fn read_plugins(
        &self,
        config: &mut Config,
        log: &ReadLog,
    ) -> Result<Vec<Candidate>> {
        let mut candidates: Vec<Candidate> = bundled().collect();
        for (file_name, bytes) in &self.embedded_plugins {
            candidates.push(embedded(file_name, bytes, &config.limits)?);
        }
        for dir in plugin_dirs(config, log) {
            candidates.extend(
                scan_directory(&dir, config, log)
                    .map_err(|error| error.at("cannot load the plugins"))?,
            );
        }
        for Candidate { name, .. } in &candidates {
            let by_name = self.plugins.get(name).and_then(|options| options.enabled);
            if let Some((_, is_on)) =
                self.switches.iter().rfind(|(glob, _)| is_named_by(glob, name))
            {
                config.plugins.entry(name.clone()).or_default().enabled = by_name.or(Some(*is_on));
            }
        }
        log.check().map(|()| candidates)
    }

    fn check_plugin_names(&self, candidates: &[Candidate]) -> Result<()> {
        let names: std::collections::BTreeSet<&str> =
            candidates.iter().map(|found| found.name.as_str()).collect();
        let mut globs = self.switches.iter().map(|(glob, _)| glob);
        let unknown = self.plugins.keys().find(|name| !names.contains(name.as_str()));
        match unknown.or_else(|| globs.find(|glob| !names.iter().any(|it| is_named_by(glob, it)))) {
            None => Ok(()),
            Some(name) => {
                let message = format!("there is no plugin `{name}`; {}", did_you_mean(name, names));
                Err(Error::new(Code::INVALID_OPTION, message)
                    .with_hint("`host list` shows the plugins that are loaded"))
            }
        }
    }
}

/// The directories to look in. The default one need not exist.
pub(crate) fn plugin_dirs(config: &Config, log: &ReadLog) -> Vec<PathBuf> {
    match &config.plugin_dirs {
        Some(named) => named.iter().map(|location| location.path.clone()).collect(),
        None => default_plugin_dir()
            .into_iter()
            .filter(|it| log.is_dir(it) || log.is_file(it))
            .collect(),
    }
}

pub(crate) fn default_plugin_dir() -> Option<PathBuf> {
    dirs::config_dir().map(|dir| dir.join(APP_DIR).join("plugins"))
}

impl fmt::Debug for HostBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut debug = f.debug_struct("HostBuilder");
        debug
            .field("config", &self.config_file)
            .field("plugin_dirs", &self.plugin_dirs)
            .finish_non_exhaustive()
    }
}
