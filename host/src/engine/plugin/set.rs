//! From every plugin file that was found to the one in use for each name, in each variant.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, OnceLock};

use semver::Version;

use super::manifest::model_mismatch;
use super::{Origin, Plugin};
use crate::base::diagnostic::{Code, Diagnostic, Error, Result};
use crate::base::glob::Patterns;
use crate::base::model_id::ModelId;
use crate::base::suggest::did_you_mean;
use crate::engine::config::variants::{DEFAULT_VARIANT, VariantConfig};
use crate::engine::config::{Config, Part, PluginConfig};
use crate::engine::sandbox::wit;
use crate::wire::api::FieldName;
use crate::wire::models::ModelFacts;
use crate::wire::rule::Rule;

/// The fields that the bundled overlays' rules may name with no `allow-fields`. `store` is not built in for
/// every plugin, since it decides whether a provider keeps the request.
const GRANTED_FIELDS: [&str; 1] = ["store"];

/// A plugin file as it was read.
#[derive(Clone)]
pub(crate) struct Candidate {
    pub name: String,
    pub origin: Origin,
    pub plugin: Result<Arc<Plugin>>,
    /// Its `.minisig` file. Read only when keys are trusted.
    pub signature: Option<Result<Vec<u8>>>,
    /// Set when the file may not compete for its name, so its code is never compiled or called.
    pub barred: Option<Exclusion>,
    /// The variants that the lock pins it for, if it is not the file that the lock pins for all.
    pub pinned_for: Vec<String>,
}

impl Candidate {
    /// `fallback_name` stands in if the manifest could not be read.
    pub fn new(fallback_name: String, origin: Origin, plugin: Result<Arc<Plugin>>) -> Self {
        let name = plugin.as_ref().map_or(fallback_name, |plugin| plugin.name().into());
        Self { name, origin, plugin, signature: None, barred: None, pinned_for: Vec::new() }
    }

    /// The plugin, unless it is broken or barred.
    pub fn usable(&self) -> Option<&Arc<Plugin>> {
        self.plugin.as_ref().ok().filter(|_| self.barred.is_none())
    }

    /// Whether it has this plugin's bytes and name, and has not been refused.
    pub fn holds(&self, plugin: &Plugin) -> bool {
        let is_same =
            |own: &Arc<Plugin>| own.name() == plugin.name() && own.sha256() == plugin.sha256();
        self.failure().is_none() && self.plugin.as_ref().is_ok_and(is_same)
    }

    /// Whether it is a bundled plugin for some models that is off until it is enabled.
    fn is_opt_in_overlay(&self) -> bool {
        let is_so = |plugin: &Arc<Plugin>| plugin.head.opt_in && plugin.head.models.is_some();
        self.origin == Origin::Bundled && self.plugin.as_ref().is_ok_and(is_so)
    }

    /// Why the file is broken or refused.
    pub fn failure(&self) -> Option<&Error> {
        match &self.barred {
            Some(Exclusion::Failed(error)) => Some(error),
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
        self.origin.is_file() && (self.name == name || named_so)
    }
}

/// Why a plugin takes no part, in a host or in one render.
#[derive(Clone, Debug)]
pub(crate) enum Exclusion {
    /// By someone's choice, or because it is not for the request.
    Skipped(String),
    /// It is broken or refused.
    Failed(Error),
}

impl fmt::Display for Exclusion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Skipped(reason) => reason.fmt(f),
            Self::Failed(error) => error.fmt(f),
        }
    }
}

/// A plugin file and what became of it.
pub(crate) struct Entry {
    pub file: Candidate,
    pub state: Result<Arc<ActivePlugin>, Exclusion>,
}

impl Entry {
    /// `None` if the file could not be read as a plugin.
    pub fn plugin(&self) -> Option<&Arc<Plugin>> {
        self.file.plugin.as_ref().ok()
    }

    /// Whether it is a bundled overlay that is off. Reports leave those out, so that bundling one
    /// more changes nobody's output.
    pub fn is_dormant(&self) -> bool {
        self.file.is_opt_in_overlay() && matches!(self.state, Err(Exclusion::Skipped(_)))
    }
}

/// A plugin that is in use, with the operator's say over it.
pub(crate) struct ActivePlugin {
    pub plugin: Arc<Plugin>,
    pub config: PluginConfig,
    settings: OnceLock<Result<Vec<wit::Entry>>>,
}

impl Plugin {
    /// The values of its settings. An error names the table that has the bad one.
    pub(crate) fn settings_from(&self, config: &PluginConfig) -> Result<Vec<wit::Entry>> {
        let name = self.name();
        let check = |values, table: String| {
            let checked = self.manifest.settings_with(values);
            checked.map_err(|error| error.at(format_args!("host.toml: `{table}`")))
        };
        if let Some((variant, own)) = &config.changed_by {
            check(own, format!("variants.{variant}.settings.{name}"))?;
        }
        check(&config.settings, format!("plugins.{name}.settings"))
    }
}

impl ActivePlugin {
    pub fn new(plugin: Arc<Plugin>, config: PluginConfig) -> Self {
        Self { plugin, config, settings: OnceLock::new() }
    }

    /// An error here fails the plugin, but only where it would have applied.
    pub fn settings(&self) -> &Result<Vec<wit::Entry>> {
        self.settings.get_or_init(|| self.plugin.settings_from(&self.config))
    }

    pub fn priority(&self) -> i32 {
        self.config.priority.unwrap_or(self.plugin.manifest.priority)
    }

    /// Its `[model]`, which shapes a request as its hints do, and is denied with them.
    pub fn model_facts(&self) -> Option<&ModelFacts> {
        let is_denied = self.config.deny.contains(&Part::RequestHints);
        self.plugin.manifest.model.as_ref().filter(|_| !is_denied)
    }

    pub fn edits_tools(&self) -> bool {
        self.plugin.edits_tools() && !self.config.deny.contains(&Part::ToolEdits)
    }

    /// Its rules for this provider and model, with the operator's settings, on any API.
    pub fn rules(&self, provider: &str, model: &ModelId) -> Vec<&Rule> {
        let is_denied = self.config.deny.contains(&Part::RequestRules);
        let Some(settings) = self.settings().as_ref().ok().filter(|_| !is_denied) else {
            return Vec::new();
        };
        let has = |key: &str, value: &str| {
            settings.iter().any(|it| it.key == key && it.value.eq_ignore_ascii_case(value))
        };
        let rules = self.plugin.manifest.request.iter();
        rules.filter(|rule| rule.when.is_for(provider, model, has)).collect()
    }

    /// `None` for all models.
    pub fn models(&self) -> Option<&Patterns> {
        self.config.models.as_ref().or(self.plugin.head.models.as_ref())
    }

    /// Why the plugin is not for this provider and canonical model, or `None` if it is.
    pub fn mismatch(&self, provider: &str, model: &ModelId) -> Option<String> {
        let of_provider = || self.plugin.manifest.mismatch(None, provider, model);
        model_mismatch(self.models(), model).or_else(of_provider)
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
        // An operator may have had a plugin of this name first. Ours must not step in if it fails.
        if rivals.len() > 1 {
            rivals.retain(|rival| !rival.is_opt_in_overlay());
        }
        // Best first: usable, then by where it came from, then the higher version.
        rivals.sort_by_cached_key(|rival| {
            let version = rival.plugin.as_ref().ok().map(|plugin| plugin.head.version.clone());
            let rank = rival.origin.rank();
            (rival.usable().is_none(), rank, std::cmp::Reverse(version), rival.origin.clone())
        });
        rivals.dedup_by(|a, b| a.origin == b.origin);
        let clash = version_clash(&rivals);
        let mut winner: Option<String> = None;
        for file in rivals {
            let (name, origin) = (&file.name, &file.origin);
            let state = match (&file.barred, &file.plugin, &winner) {
                _ if config.enabled == Some(false) => {
                    Err(Exclusion::Skipped("disabled by the operator".into()))
                }
                (Some(exclusion), ..) => {
                    if let Exclusion::Skipped(reason) = exclusion {
                        let message = format!("{origin} is not used: {reason}");
                        self.diagnostics
                            .push(Diagnostic::info(Code::PLUGIN_SHADOWED, message).about(name));
                    }
                    Err(exclusion.clone())
                }
                (None, Err(error), _) => Err(Exclusion::Failed(error.clone())),
                (None, Ok(plugin), Some(winner)) => {
                    let version = &plugin.manifest.version;
                    let message = format!("{name} {version} ({origin}) is shadowed by {winner}");
                    self.diagnostics
                        .push(Diagnostic::info(Code::PLUGIN_SHADOWED, message).about(name));
                    Err(Exclusion::Skipped(format!("shadowed by {winner}")))
                }
                (None, Ok(plugin), None) => {
                    winner = Some(format!("{} ({origin})", plugin.head.version));
                    match &clash {
                        Some(error) => Err(Exclusion::Failed(error.clone())),
                        None => activate(plugin, origin, config),
                    }
                }
            };
            self.entries.push(Arc::new(Entry { file, state }));
        }
    }

    /// By name.
    pub fn active(&self) -> impl Iterator<Item = &Arc<ActivePlugin>> {
        self.entries.iter().flat_map(|entry| &entry.state)
    }

    /// The entries of each name, with the one in use, or else the best, first.
    pub fn by_name(&self) -> impl Iterator<Item = &[Arc<Entry>]> {
        self.entries.chunk_by(|a, b| a.file.name == b.file.name)
    }
}

fn activate(
    plugin: &Arc<Plugin>,
    origin: &Origin,
    config: &PluginConfig,
) -> Result<Arc<ActivePlugin>, Exclusion> {
    if plugin.head.opt_in && config.enabled.is_none() && !config.required {
        let reason = format!("off until enabled: pass `--enable {}`", plugin.name());
        return Err(Exclusion::Skipped(reason));
    }
    let mut config = config.clone();
    if *origin == Origin::Bundled {
        config
            .allow_fields
            .extend(GRANTED_FIELDS.iter().flat_map(|it| FieldName::try_from(it.to_string())));
    }
    Ok(Arc::new(ActivePlugin::new(Arc::clone(plugin), config)))
}

/// `rivals` is sorted, so equal versions are neighbours.
fn version_clash(rivals: &[Candidate]) -> Option<Error> {
    rivals.windows(2).find_map(|pair| {
        let (a, b) = (pair[0].usable()?, pair[1].usable()?);
        let same_version = a.manifest.version.cmp_precedence(&b.manifest.version).is_eq();
        let same_rank = pair[0].origin.rank() == pair[1].origin.rank();
        (same_version && same_rank && a.bytes() != b.bytes()).then(|| {
            let (first, second, version) = (&pair[0].origin, &pair[1].origin, &a.manifest.version);
            let message =
                format!("{first} and {second} are both version {version}, with different bytes");
            Error::new(Code::DUPLICATE_PLUGIN, message)
        })
    })
}

#[cfg(test)]
impl Candidate {
    /// A Markdown plugin that says `text`, in a file that is named after that.
    pub fn markdown(name: &str, version: &str, text: &str) -> Self {
        let path = std::path::PathBuf::from(format!("{text}.md"));
        let file = format!("+++\nname = \"{name}\"\nversion = \"{version}\"\n+++\n{text}");
        let plugin = Plugin::from_file(&path, file.into()).transpose().unwrap();
        Self::new(name.into(), Origin::File(path), plugin.map(Arc::new))
    }
}

impl PluginSet {
    /// By the variant's name, with the default among them.
    pub fn of_each_variant(candidates: &[Candidate], config: &Config) -> BTreeMap<String, Self> {
        let default = Self::select(candidates.to_vec(), &config.plugins);
        let others = config.variants.iter().map(|(name, variant)| {
            (name.clone(), Self::of_variant(candidates.to_vec(), config, name, variant))
        });
        others.chain([(DEFAULT_VARIANT.into(), default)]).collect()
    }

    fn of_variant(
        mut candidates: Vec<Candidate>,
        config: &Config,
        name: &str,
        variant: &VariantConfig,
    ) -> Self {
        let (mut configs, mut unknown) = (variant.applied_to(name, &config.plugins), Vec::new());
        let loaded = || candidates.iter().map(|file| file.name.as_str());
        for plugin in variant.plugins().filter(|plugin| !loaded().any(|it| it == *plugin)) {
            configs.remove(plugin);
            let advice = did_you_mean(plugin, loaded());
            let message = format!(
                "host.toml: `variants.{name}` names {plugin}, which is not loaded; {advice}"
            );
            unknown.push(Diagnostic::warning(Code::UNKNOWN_PLUGIN, message));
        }
        for (plugin, version) in &variant.versions {
            keep_version(&mut candidates, name, plugin, version);
        }
        let mut set = Self::select(candidates, &configs);
        set.diagnostics.extend(unknown);
        set
    }
}

/// A version that cannot be had fails the plugin. Another in its place would spoil a comparison.
fn keep_version(candidates: &mut Vec<Candidate>, variant: &str, plugin: &str, version: &Version) {
    let has_version =
        |file: &Candidate| file.plugin.as_ref().is_ok_and(|it| it.manifest.version == *version);
    candidates.retain(|file| file.name != plugin || has_version(file));
    let mut files = candidates.iter_mut().filter(|file| file.name == plugin).peekable();
    if files.peek().is_none() {
        let message = format!("the variant `{variant}` uses version {version}, and no file has it");
        let error = Error::new(Code::VARIANT_VERSION_MISSING, message);
        let origin = Origin::File("host.toml".into());
        return candidates.push(Candidate::new(plugin.into(), origin, Err(error)));
    }
    for file in files {
        let refusal = match &file.barred {
            Some(Exclusion::Skipped(_)) if file.pinned_for.iter().any(|it| it == variant) => None,
            Some(Exclusion::Skipped(reason)) => Some(reason.clone()),
            Some(Exclusion::Failed(error)) if error.code() == Code::PLUGIN_NOT_PINNED => {
                Some(error.to_string())
            }
            _ => continue,
        };
        file.barred = refusal.map(|reason| {
            let message = format!("the variant `{variant}` cannot use version {version}: {reason}");
            let hint = format!(
                "if you have reviewed it, run `host lock --variant {variant} {plugin}@{version}`"
            );
            Exclusion::Failed(Error::new(Code::PLUGIN_NOT_PINNED, message).with_hint(hint))
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(version: &str, text: &str) -> Candidate {
        Candidate::markdown("acme", version, text)
    }

    /// Each file and its state, which must not depend on the order in which they were found.
    fn select(files: &[Candidate], config: PluginConfig) -> Vec<String> {
        let configs = [("acme".to_owned(), config)].into();
        let describe = |entry: &Arc<Entry>| match &entry.state {
            Ok(_) => format!("{}: active", entry.file.origin),
            Err(Exclusion::Skipped(reason)) => format!("{}: {reason}", entry.file.origin),
            Err(Exclusion::Failed(error)) => format!("{}: {}", entry.file.origin, error.code()),
        };
        let [forward, backward] =
            [files.to_vec(), files.iter().rev().cloned().collect()].map(|files| {
                Vec::from_iter(PluginSet::select(files, &configs).entries.iter().map(describe))
            });
        assert_eq!(forward, backward);
        forward
    }

    #[test]
    fn a_directory_wins_over_the_bundle_and_then_the_higher_version() {
        let bundled = Candidate { origin: Origin::Bundled, ..file("9.0.0", "ours") };
        let files = [bundled, file("1.9.0", "old"), file("1.10.0", "new")];
        let shadowed = "shadowed by 1.10.0 (new.md)";
        assert_eq!(
            select(&files, PluginConfig::default()),
            ["new.md: active", &format!("old.md: {shadowed}"), &format!("bundled: {shadowed}")]
        );
    }

    #[test]
    fn a_file_that_is_broken_or_refused_does_not_win() {
        let refusal = Exclusion::Failed(Error::new(Code::SIGNATURE_MISSING, "is refused"));
        let refused = Candidate { barred: Some(refusal), ..file("2.0.0", "refused") };
        let files = [refused, file("three", "broken"), file("1.0.0", "good")];
        assert_eq!(
            select(&files, PluginConfig::default()),
            ["good.md: active", "refused.md: signature-missing", "broken.md: invalid-manifest"]
        );
    }

    #[test]
    fn one_version_with_two_contents_fails_its_name_but_a_copy_does_not() {
        let clash = [file("1.0.0", "a"), file("1.0.0", "b")];
        assert_eq!(select(&clash, PluginConfig::default())[0], "a.md: duplicate-plugin");
        let copy = Candidate { origin: Origin::File("copy.md".into()), ..file("1.0.0", "a") };
        assert_eq!(select(&[file("1.0.0", "a"), copy], PluginConfig::default())[0], "a.md: active");
    }

    #[test]
    fn disabling_a_name_skips_even_its_broken_files() {
        let off = PluginConfig { enabled: Some(false), ..PluginConfig::default() };
        assert_eq!(
            select(&[file("1.0.0", "a"), file("three", "b")], off),
            ["a.md: disabled by the operator", "b.md: disabled by the operator"]
        );
    }

    #[test]
    fn an_opt_in_plugin_is_off_until_it_is_enabled_or_required() {
        let text = "+++\nopt-in = true\n+++\nText.";
        let plugin = Plugin::from_file("acme.md".as_ref(), text.into()).unwrap().unwrap();
        let files = [Candidate::new("acme".into(), Origin::Bundled, Ok(Arc::new(plugin)))];
        let with = |enabled, required| {
            select(&files, PluginConfig { enabled, required, ..PluginConfig::default() }).remove(0)
        };
        assert!(with(None, false).contains("off until enabled"));
        assert_eq!([with(Some(true), false), with(None, true)], ["bundled: active"; 2]);
    }
}
