//! What is loaded, from where, and what it declares. Nothing is compiled for this.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Host;
use crate::base::diagnostic::Diagnostic;
use crate::base::keyword::keywords;
use crate::base::model_id::ModelId;
use crate::engine::plugin::{Entry, Standing};
use crate::engine::request::Request;

keywords! {
    /// Whether a plugin file is in use.
    pub enum Use {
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
pub struct PluginListing {
    /// From its manifest, or its file's name if that cannot be read.
    pub name: String,
    /// From its manifest.
    pub version: Option<String>,
    /// Of its file, in hex.
    pub sha256: Option<String>,
    /// Its path, or `bundled`.
    pub source: String,
    /// Whether it is in use.
    pub status: Use,
    /// Why it is not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// From its manifest.
    pub description: String,
    /// The operator's, or else its own.
    pub priority: i32,
    /// The operator's globs, or else its own.
    pub models: Vec<String>,
    /// Empty for all.
    pub providers: Vec<String>,
    /// Whether it is called on every turn.
    pub turn_aware: bool,
    /// Each setting, with the value in force.
    pub settings: std::collections::BTreeMap<String, String>,
}

/// Every plugin file, by name. With `request`, those that do not match it say why.
pub fn list_plugins(host: &Host, request: Option<&Request>) -> Vec<PluginListing> {
    let target = request.map(|request| {
        (
            request.provider.trim().to_lowercase(),
            ModelId::with_aliases(&request.model, &host.config.aliases),
        )
    });
    host.plugins.entries.iter().map(|entry| describe(entry, target.as_ref())).collect()
}

fn describe(entry: &Entry, target: Option<&(String, ModelId)>) -> PluginListing {
    let manifest = entry.plugin.as_ref().map(|plugin| &plugin.manifest);
    let (mut priority, mut models) =
        manifest.map_or((0, None), |manifest| (manifest.priority, manifest.models.as_ref()));
    let mut settings =
        manifest.and_then(|manifest| manifest.settings_with(&Default::default()).ok());
    let (status, reason) = match &entry.standing {
        Standing::Unused(reason) => (Use::Skipped, Some(reason.clone())),
        Standing::Broken(error) => (Use::Failed, Some(error.to_string())),
        Standing::InUse(loaded) => {
            (priority, models, settings) =
                (loaded.priority(), loaded.models(), loaded.settings.clone().ok());
            let mismatch = target.and_then(|(provider, model)| loaded.mismatch(provider, model));
            match (&loaded.settings, mismatch) {
                (Err(error), _) => (Use::Failed, Some(error.to_string())),
                (Ok(_), Some(reason)) => (Use::Skipped, Some(reason)),
                (Ok(_), None) => (Use::Loaded, None),
            }
        }
    };
    let all_models = || manifest.map(|_| "*".to_owned()).into_iter().collect();
    PluginListing {
        name: entry.name.clone(),
        version: manifest.map(|manifest| manifest.version.to_string()),
        sha256: entry.plugin.as_ref().map(|plugin| plugin.sha256().into()),
        source: entry.origin.to_string(),
        status,
        reason,
        description: manifest.map(|manifest| manifest.description.clone()).unwrap_or_default(),
        priority,
        models: models.map_or_else(all_models, |models| models.clone().into()),
        providers: manifest.and_then(|manifest| manifest.providers.clone()).unwrap_or_default(),
        turn_aware: entry.plugin.as_ref().is_some_and(|plugin| plugin.is_turn_aware()),
        settings: settings
            .into_iter()
            .flatten()
            .map(|setting| (setting.key, setting.value))
            .collect(),
    }
}

/// All that is wrong with the set-up before any plugin is called.
pub fn load_diagnostics(host: &Host) -> Vec<Diagnostic> {
    let failures = host.plugins.entries.iter().filter_map(|entry| {
        let error = match &entry.standing {
            Standing::Broken(error) => error,
            Standing::InUse(loaded) => loaded.settings.as_ref().err()?,
            Standing::Unused(_) => return None,
        };
        Some(crate::engine::render::plugin_failure(&entry.name, error.clone()))
    });
    host.diagnostics.iter().cloned().chain(failures).collect()
}
