//! From every plugin file that was found to the one in use for each name.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Origin, Plugin};
use crate::base::diagnostic::{Code, Diagnostic, Error, Result};
use crate::base::glob::Patterns;
use crate::base::model_id::ModelId;
use crate::base::suggest::did_you_mean;
use crate::engine::config::PluginConfig;
use crate::engine::sandbox::wit;

/// A plugin file as it was read.
#[derive(Clone)]
pub(crate) struct Candidate {
    pub name: String,
    pub origin: Origin,
    pub plugin: Result<Arc<Plugin>>,
    /// Its `.minisig` file. Read only when keys are trusted.
    pub signature: Option<Result<Vec<u8>>>,
    /// Set when the file may not compete for its name, so its code is never compiled or called.
    pub barred: Option<Standing>,
}

impl Candidate {
    /// `fallback_name` stands in if the manifest could not be read.
    pub fn new(fallback_name: String, origin: Origin, plugin: Result<Arc<Plugin>>) -> Self {
        let name = plugin.as_ref().map_or(fallback_name, |plugin| plugin.name().into());
        Self { name, origin, plugin, signature: None, barred: None }
    }

    /// The plugin, unless it is broken or barred.
    pub fn usable(&self) -> Option<&Arc<Plugin>> {
        self.plugin.as_ref().ok().filter(|_| self.barred.is_none())
    }

    /// Why the file is broken or refused.
    #[cfg(feature = "server")]
    pub fn failure(&self) -> Option<&Error> {
        match &self.barred {
            Some(Standing::Broken(error)) => Some(error),
            Some(_) => None,
            None => self.plugin.as_ref().err(),
        }
    }

    /// Whether this is a directory's file of the plugin `name`. One that cannot be read is known
    /// by its file name alone, such as `acme-1.2.0.wasm`.
    pub fn is_file_of(&self, name: &str) -> bool {
        let is_version = |rest: &str| {
            let rest = rest.strip_prefix(['-', '_', '.', '@']).unwrap_or_default();
            rest.trim_start_matches('v').starts_with(|c: char| c.is_ascii_digit())
        };
        let named_so = self.plugin.is_err() && self.name.strip_prefix(name).is_some_and(is_version);
        self.origin != Origin::Bundled && (self.name == name || named_so)
    }
}

/// A plugin file and what became of it.
pub(crate) struct Entry {
    pub name: String,
    pub origin: Origin,
    /// `None` if the file could not be read as a plugin.
    pub plugin: Option<Arc<Plugin>>,
    pub standing: Standing,
}

#[derive(Clone)]
pub(crate) enum Standing {
    InUse(Arc<Loaded>),
    /// Disabled or shadowed, and why.
    Unused(String),
    Broken(Error),
}

/// A plugin that is in use, with the operator's say over it.
pub(crate) struct Loaded {
    pub plugin: Arc<Plugin>,
    pub config: PluginConfig,
    /// An error here fails the plugin, but only where it would have applied.
    pub settings: Result<Vec<wit::Entry>>,
}

impl Loaded {
    pub fn new(plugin: Arc<Plugin>, config: PluginConfig) -> Self {
        let place = format!("host.toml: `plugins.{}.settings`", plugin.name());
        let settings =
            plugin.manifest.settings_with(&config.settings).map_err(|error| error.at(place));
        Self { plugin, config, settings }
    }

    pub fn priority(&self) -> i32 {
        self.config.priority.unwrap_or(self.plugin.manifest.priority)
    }

    /// `None` for all models.
    pub fn models(&self) -> Option<&Patterns> {
        self.config.models.as_ref().or(self.plugin.manifest.models.as_ref())
    }

    /// Why the plugin is not for this provider and canonical model, or `None` if it is.
    pub fn mismatch(&self, provider: &str, model: &ModelId) -> Option<String> {
        self.plugin.manifest.mismatch(self.models(), provider, model)
    }
}

pub(crate) struct PluginSet {
    /// By name, with the one in use first.
    pub entries: Vec<Arc<Entry>>,
    /// What loading had to report, whatever the request.
    pub diagnostics: Vec<Diagnostic>,
}

impl PluginSet {
    /// The order of `candidates` does not matter.
    pub fn select(candidates: Vec<Candidate>, configs: &BTreeMap<String, PluginConfig>) -> Self {
        let mut by_name: BTreeMap<String, Vec<Candidate>> = BTreeMap::new();
        for candidate in candidates {
            by_name.entry(candidate.name.clone()).or_default().push(candidate);
        }
        let mut set = Self { entries: Vec::new(), diagnostics: Vec::new() };
        for name in configs.keys().filter(|name| !by_name.contains_key(*name)) {
            let advice = did_you_mean(name, by_name.keys().map(String::as_str));
            let message =
                format!("host.toml: `plugins.{name}` names no plugin that is loaded; {advice}");
            set.diagnostics.push(Diagnostic::warning(Code::UNKNOWN_PLUGIN, message));
        }
        for (name, rivals) in by_name {
            set.add_rivals(rivals, &configs.get(&name).cloned().unwrap_or_default());
        }
        set
    }

    fn add_rivals(&mut self, mut rivals: Vec<Candidate>, config: &PluginConfig) {
        // Best first: usable, then from a directory, then the higher version.
        rivals.sort_by_cached_key(|rival| {
            let version = rival.plugin.as_ref().ok().map(|plugin| plugin.manifest.version.clone());
            let bundled = rival.origin == Origin::Bundled;
            (rival.usable().is_none(), bundled, std::cmp::Reverse(version), rival.origin.clone())
        });
        rivals.dedup_by(|a, b| a.origin == b.origin);
        let clash = version_clash(&rivals);
        let mut winner: Option<String> = None;
        for Candidate { name, origin, plugin, barred, .. } in rivals {
            let standing = match (barred, &plugin, &winner) {
                _ if config.enabled == Some(false) => {
                    Standing::Unused("disabled by the operator".into())
                }
                (Some(standing), ..) => {
                    if let Standing::Unused(reason) = &standing {
                        let message = format!("{origin} is not used: {reason}");
                        self.diagnostics
                            .push(Diagnostic::info(Code::PLUGIN_SHADOWED, message).about(&name));
                    }
                    standing
                }
                (None, Err(error), _) => Standing::Broken(error.clone()),
                (None, Ok(plugin), Some(winner)) => {
                    let version = &plugin.manifest.version;
                    let message = format!("{name} {version} ({origin}) is shadowed by {winner}");
                    self.diagnostics
                        .push(Diagnostic::info(Code::PLUGIN_SHADOWED, message).about(&name));
                    Standing::Unused(format!("shadowed by {winner}"))
                }
                (None, Ok(plugin), None) => {
                    winner = Some(format!("{} ({origin})", plugin.manifest.version));
                    clash
                        .clone()
                        .map_or_else(|| standing_of_winner(plugin, config), Standing::Broken)
                }
            };
            self.entries.push(Arc::new(Entry { name, origin, plugin: plugin.ok(), standing }));
        }
    }

    pub fn in_use(&self) -> impl Iterator<Item = &Arc<Loaded>> {
        self.entries.iter().filter_map(|entry| match &entry.standing {
            Standing::InUse(loaded) => Some(loaded),
            _ => None,
        })
    }
}

fn standing_of_winner(plugin: &Arc<Plugin>, config: &PluginConfig) -> Standing {
    if plugin.manifest.opt_in && config.enabled.is_none() && !config.required {
        return Standing::Unused(format!("off until enabled: pass `--enable {}`", plugin.name()));
    }
    Standing::InUse(Arc::new(Loaded::new(Arc::clone(plugin), config.clone())))
}

/// `rivals` is sorted, so equal versions are neighbours.
fn version_clash(rivals: &[Candidate]) -> Option<Error> {
    rivals.windows(2).find_map(|pair| {
        let (a, b) = (pair[0].usable()?, pair[1].usable()?);
        let same_version = a.manifest.version.cmp_precedence(&b.manifest.version).is_eq();
        (same_version && pair[1].origin != Origin::Bundled && a.bytes() != b.bytes()).then(|| {
            let (first, second, version) = (&pair[0].origin, &pair[1].origin, &a.manifest.version);
            let message =
                format!("{first} and {second} are both version {version}, with different bytes");
            Error::new(Code::DUPLICATE_PLUGIN, message)
        })
    })
}
