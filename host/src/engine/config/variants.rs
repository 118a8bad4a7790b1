//! `[variants]`: named changes to the set of plugins, so that one server can run a comparison.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use semver::Version;
use serde::Deserialize;

use super::{Config, PluginConfig};
use crate::base::diagnostic::{Code, Error, Result};
use crate::base::suggest::did_you_mean;
use crate::base::text::printable;

/// The name of the plugins as they are without any variant.
pub(crate) const DEFAULT_VARIANT: &str = "default";
const MAX_NAME_BYTES: usize = 64;
/// Each has its own selection of plugins, and its own series of metrics.
const MAX_VARIANTS: usize = 32;

/// A named change to the set of plugins.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct VariantConfig {
    /// Plugins to switch on.
    pub enable: Vec<String>,
    /// Plugins to switch off. None of them may be required.
    pub disable: Vec<String>,
    /// Values by plugin and key, over those under `[plugins]`.
    pub settings: BTreeMap<String, BTreeMap<String, String>>,
    /// The version to use of each plugin that is named.
    #[schemars(with = "BTreeMap<String, String>")]
    pub versions: BTreeMap<String, Version>,
    /// The percentage of the gateway's new conversations that get it unasked. Default: 0.
    pub share: f64,
}

impl VariantConfig {
    /// The plugins that it names.
    pub fn plugins(&self) -> impl Iterator<Item = &String> {
        let switched = self.enable.iter().chain(&self.disable);
        switched.chain(self.settings.keys()).chain(self.versions.keys())
    }

    /// `plugins`, with its changes. `variant` is its name.
    pub fn applied_to(
        &self,
        variant: &str,
        plugins: &BTreeMap<String, PluginConfig>,
    ) -> BTreeMap<String, PluginConfig> {
        let mut plugins = plugins.clone();
        for (names, is_on) in [(&self.enable, true), (&self.disable, false)] {
            for name in names {
                plugins.entry(name.clone()).or_default().enabled = Some(is_on);
            }
        }
        for (name, settings) in &self.settings {
            let plugin = plugins.entry(name.clone()).or_default();
            plugin.settings.extend(settings.clone());
            plugin.changed_by = Some((variant.into(), settings.clone()));
        }
        plugins
    }

    fn check(&self, name: &str, plugins: &BTreeMap<String, PluginConfig>) -> Result<(), String> {
        // The name goes into a header and a metric's label as it is.
        let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-_.".contains(c);
        let is_required =
            |name: &&String| plugins.get(*name).is_some_and(PluginConfig::is_required);
        if name == DEFAULT_VARIANT {
            Err(format!("`{DEFAULT_VARIANT}` is the name of the plugins without any variant"))
        } else if !(1..=MAX_NAME_BYTES).contains(&name.len()) || !name.chars().all(is_plain) {
            Err(format!(
                "a name has up to {MAX_NAME_BYTES} lower-case letters, digits, `-`, `_` and `.`"
            ))
        } else if !(0.0..=100.0).contains(&self.share) {
            Err("`share` is a percentage, from 0 to 100".into())
        } else if let Some(plugin) = self.disable.iter().find(is_required) {
            Err(format!("it cannot disable {plugin}, which is required"))
        } else if let Some(plugin) = self.disable.iter().find(|it| self.enable.contains(it)) {
            Err(format!("it both enables and disables {}", printable(plugin, 80)))
        } else {
            Ok(())
        }
    }
}

impl Config {
    pub(super) fn check_variants(&self) -> Result<()> {
        let invalid = |message: String| Error::new(Code::INVALID_CONFIG, message);
        for (name, variant) in &self.variants {
            let place = |problem| format!("`variants.{}`: {problem}", printable(name, 80));
            variant.check(name, &self.plugins).map_err(|problem| invalid(place(problem)))?;
        }
        let total: f64 = self.variants.values().map(|variant| variant.share).sum();
        if self.variants.len() > MAX_VARIANTS {
            return Err(invalid(format!("there are more than {MAX_VARIANTS} variants")));
        } else if total > 100.000_001 {
            return Err(invalid(format!(
                "the variants' shares add up to {total}, which is over 100"
            )));
        }
        Ok(())
    }

    /// The name as the configuration has it, which may be [`DEFAULT_VARIANT`].
    pub fn variant_named(&self, name: &str) -> Result<&str> {
        let known = || self.variants.keys().map(String::as_str).chain([DEFAULT_VARIANT]);
        known().find(|known| known.eq_ignore_ascii_case(name.trim())).ok_or_else(|| {
            let name = printable(name, 80);
            let message = format!("there is no variant `{name}`; {}", did_you_mean(&name, known()));
            Error::new(Code::UNKNOWN_VARIANT, message)
        })
    }

    /// As [`Self::variant_named`], with `None` for the default.
    pub fn other_variant(&self, name: Option<&str>) -> Result<Option<&str>> {
        let name = name.map(|name| self.variant_named(name)).transpose()?;
        Ok(name.filter(|name| *name != DEFAULT_VARIANT))
    }

    /// The variant whose share `draw` falls in, if draws are spread evenly over all their values.
    pub fn variant_drawn(&self, draw: u32) -> &str {
        let mut left = 100.0 * f64::from(draw) / (f64::from(u32::MAX) + 1.0);
        let drawn = self.variants.iter().find(|(_, variant)| {
            left -= variant.share;
            left < 0.0
        });
        drawn.map_or(DEFAULT_VARIANT, |(name, _)| name)
    }
}
