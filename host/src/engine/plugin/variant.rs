//! The plugins of each variant, from the same files.

use std::collections::BTreeMap;

use semver::Version;

use super::{Candidate, Exclusion, Origin, PluginSet};
use crate::base::diagnostic::{Code, Diagnostic, Error};
use crate::base::suggest::did_you_mean;
use crate::engine::config::Config;
use crate::engine::config::variants::{DEFAULT_VARIANT, VariantConfig};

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
