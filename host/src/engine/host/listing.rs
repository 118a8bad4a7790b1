//! What is loaded, from where, and what it declares. Nothing is compiled for this.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Host;
use super::calls::plugin_failure;
use crate::base::diagnostic::Diagnostic;
use crate::base::keyword::keywords;
use crate::base::model_id::ModelId;
use crate::engine::plugin::{ActivePlugin, Entry, Exclusion, PluginEdits};
use crate::engine::request::Request;

keywords! {
    /// Whether a plugin file is in use.
    pub enum LoadStatus {
        /// It is called for the models that it matches.
        Loaded = "loaded",
        /// It is disabled, shadowed, or not for the model that was asked about.
        Skipped = "skipped",
        /// It is broken or refused.
        Failed = "failed",
    }
}

/// One plugin file.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct PluginListing {
    /// The name in the manifest, or the file's name if the manifest cannot be read.
    pub name: String,
    /// The version in the manifest.
    pub version: Option<String>,
    /// The digest of the file, in hex.
    pub sha256: Option<String>,
    /// The file's path, `bundled`, or `embedded` and the name that it was given under.
    pub source: String,
    /// Whether the file is in use.
    pub status: LoadStatus,
    /// Why the file is not in use.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The description in the manifest.
    pub description: String,
    /// The priority that the operator gave, or else the manifest's.
    pub priority: i32,
    /// The model globs that the operator gave, or else the manifest's.
    pub models: Vec<String>,
    /// The providers that the plugin is for. An empty list means all.
    pub providers: Vec<String>,
    /// Whether the plugin is called on every turn.
    pub turn_aware: bool,
    /// Each setting, with the value in force.
    pub settings: std::collections::BTreeMap<String, String>,
    /// Its request rules and tool edits, if it is in use.
    #[serde(default)]
    pub(crate) edits: PluginEdits,
}

impl Host {
    /// Every plugin file, by name, and whether it is in use: what `host list` shows.
    pub fn plugins(&self) -> Vec<PluginListing> {
        self.list_plugins(None)
    }

    /// As [`Self::plugins`]. With `request`, those that do not match it say why.
    pub(crate) fn list_plugins(&self, request: Option<&Request>) -> Vec<PluginListing> {
        let target = request.map(|it| (it.stable.provider_name(), self.model_id(&it.stable.model)));
        self.plugins.set.entries.iter().map(|entry| describe(entry, target.as_ref())).collect()
    }

    /// As [`Self::plugins`], without the bundled overlays that are off.
    pub(crate) fn reported_plugins(&self) -> impl Iterator<Item = PluginListing> {
        let entries = self.plugins.set.entries.iter().filter(|entry| !entry.is_dormant());
        entries.map(|entry| describe(entry, None))
    }

    /// The bundled overlays that would act on this provider's model, and that the operator has
    /// switched neither on nor off.
    pub(crate) fn overlays_to_suggest(&self, provider: &str, model: &str) -> Vec<&str> {
        let (config, model) = (self.config(), self.model_id(model));
        let provider = provider.trim().to_lowercase();
        let is_decided = |name: &str| {
            config.plugins.get(name).is_some_and(|it| it.enabled.is_some() || it.required)
                || config.variants.values().any(|it| it.plugins().any(|named| named == name))
        };
        let dormant = self.plugins.set.entries.iter().filter(|entry| entry.is_dormant());
        let open = dormant.filter_map(|entry| entry.plugin()).filter(|it| !is_decided(it.name()));
        let acting = open.filter(|&plugin| {
            let own = config.plugins.get(plugin.name()).cloned().unwrap_or_default();
            let active = ActivePlugin::new(plugin.clone(), own);
            active.mismatch(&provider, &model).is_none()
                && (active.edits_tools() || !active.rules(&provider, &model).is_empty())
        });
        acting.map(|plugin| plugin.name()).collect()
    }

    /// The plugins with a rule that lacks only a provider's name to be in force for its models.
    pub(crate) fn plugins_that_need_a_provider(&self) -> impl Iterator<Item = &str> {
        let plugins = self.active_plugins().map(|active| &active.plugin);
        let waiting = plugins.filter(|plugin| {
            let mut conditions = plugin.manifest.request.iter().map(|rule| &rule.when);
            conditions.any(|when| when.settings.is_empty() && !when.takes_provider(""))
        });
        waiting.map(|plugin| plugin.name())
    }

    /// All that loading had to report about the configuration and the plugin files. What depends on
    /// a request, workspace files included, is in [`Prompt::diagnostics`](crate::Prompt::diagnostics).
    pub fn load_diagnostics(&self) -> Vec<Diagnostic> {
        let own = self.diagnostics_of_variant();
        let others = self.in_each_variant().filter(|host| host.variant() != self.variant());
        let more = others.flat_map(|host| {
            let found = host.diagnostics_of_variant().into_iter();
            let new = found.filter(|found| found.is_problem() && !own.contains(found));
            new.map(move |mut found| {
                found.message = format!("in the variant `{}`: {}", host.variant(), found.message);
                found
            })
        });
        own.iter().cloned().chain(more).collect()
    }

    fn diagnostics_of_variant(&self) -> Vec<Diagnostic> {
        let failures = self.plugins.set.entries.iter().filter_map(|entry| {
            let error = match &entry.state {
                Ok(active) => active.settings().as_ref().err()?,
                Err(Exclusion::Failed(error)) => error,
                Err(Exclusion::Skipped(_)) => return None,
            };
            Some(plugin_failure(&entry.file.name, error.clone()))
        });
        self.config_diagnostics().chain(self.passed_over()).cloned().chain(failures).collect()
    }
}

fn describe(entry: &Entry, target: Option<&(String, ModelId)>) -> PluginListing {
    let manifest = entry.plugin().map(|plugin| &plugin.manifest);
    let (mut priority, mut models) =
        manifest.map_or((0, None), |manifest| (manifest.priority, manifest.models.as_ref()));
    let mut settings =
        manifest.and_then(|manifest| manifest.settings_with(&Default::default()).ok());
    let (status, reason) = match &entry.state {
        Err(Exclusion::Skipped(reason)) => (LoadStatus::Skipped, Some(reason.clone())),
        Err(Exclusion::Failed(error)) => (LoadStatus::Failed, Some(error.to_string())),
        Ok(active) => {
            (priority, models, settings) =
                (active.priority(), active.models(), active.settings().clone().ok());
            let mismatch = target.and_then(|(provider, model)| active.mismatch(provider, model));
            match (active.settings(), mismatch) {
                (Err(error), _) => (LoadStatus::Failed, Some(error.to_string())),
                (Ok(_), Some(reason)) => (LoadStatus::Skipped, Some(reason)),
                (Ok(_), None) => (LoadStatus::Loaded, None),
            }
        }
    };
    let edits = entry.state.as_ref().map(|it| PluginEdits::of(&it.plugin, Some(&it.config)));
    let all_models = || manifest.map(|_| "*".to_owned()).into_iter().collect();
    PluginListing {
        name: entry.file.name.clone(),
        version: manifest.map(|manifest| manifest.version.to_string()),
        sha256: entry.plugin().map(|plugin| plugin.sha256().into()),
        source: entry.file.origin.to_string(),
        status,
        reason,
        description: manifest.map(|manifest| manifest.description.clone()).unwrap_or_default(),
        priority,
        models: models.map_or_else(all_models, |models| models.clone().into()),
        providers: manifest.and_then(|manifest| manifest.providers.clone()).unwrap_or_default(),
        turn_aware: entry.plugin().is_some_and(|plugin| plugin.is_turn_aware()),
        settings: settings
            .into_iter()
            .flatten()
            .map(|setting| (setting.key, setting.value))
            .collect(),
        edits: edits.unwrap_or_default(),
    }
}
