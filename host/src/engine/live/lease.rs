//! A caller's claim on the plugin versions that it began with.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::retained::{RetainedPlugins, keep_last};
use crate::engine::config::variants::DEFAULT_VARIANT;
use crate::engine::trust::lock::Pin;

/// Files of one plugin that a lease has lost, and would go back to.
const MAX_LOST: usize = 8;

/// The plugin versions that a conversation began with, so that an upgrade does not change its
/// prompt. [`LiveHost::host_for`](crate::LiveHost::host_for) renders them.
///
/// - An upgrade or an edit leaves a lease as it is, and a new plugin joins it only if it is
///   `required`.
/// - A version that is rolled back, refused, or signed by a key that is no longer trusted gives
///   way to the one that took its place. So does one older than the last 8 before the current one.
/// - A plugin that is removed or disabled leaves the lease.
/// - A plugin or a file that comes back into use is in the lease again. It also takes the place of
///   the earlier versions that ended when it went.
///
/// It holds only names, versions and digests, so it can be stored and given to another process.
/// It grants nothing: a host renders only files that it has itself had in use.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Lease {
    plugins: Arc<BTreeMap<String, Claim>>,
    /// `None` for the default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    variant: Option<Arc<str>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
struct Claim {
    /// `None` while no plugin of this name is in use.
    #[serde(skip_serializing_if = "Option::is_none")]
    held: Option<Pin>,
    /// Digests of the files that it held before, oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    lost: Vec<String>,
}

impl Lease {
    /// Each plugin that it holds, as `name@version`, by name.
    pub fn plugins(&self) -> impl Iterator<Item = String> {
        let claims = self.plugins.iter();
        claims.filter_map(|(name, claim)| Some(format!("{name}@{}", claim.held.as_ref()?.version)))
    }

    /// The variant whose plugins it holds, or `default`.
    pub fn variant(&self) -> &str {
        self.variant.as_deref().unwrap_or(DEFAULT_VARIANT)
    }

    /// On the current version of every plugin of a variant.
    pub(super) fn on_current(retained: &RetainedPlugins, variant: &str) -> Self {
        let variant = (variant != DEFAULT_VARIANT).then(|| variant.into());
        Self { plugins: Arc::default(), variant }.renewed(retained, retained.names())
    }

    /// With a claim on each plugin of `earlier` that is out of use only while it is `compiling`.
    pub(super) fn awaiting(mut self, compiling: &[&str], earlier: &Self) -> Self {
        for name in compiling.iter().filter(|name| earlier.plugins.contains_key(**name)) {
            Arc::make_mut(&mut self.plugins).entry((*name).into()).or_default();
        }
        self
    }

    /// The digest of the file that it holds for this name.
    pub(super) fn held(&self, name: &str) -> Option<&str> {
        Some(&self.plugins.get(name)?.held.as_ref()?.sha256)
    }

    /// The lease as it stands with these plugins, once those in `joining` have joined it.
    pub(super) fn renewed<'a>(
        &self,
        retained: &RetainedPlugins,
        joining: impl IntoIterator<Item = &'a String>,
    ) -> Self {
        let mut plugins = BTreeMap::clone(&self.plugins);
        for name in joining.into_iter().filter(|name| retained.current(name).is_some()) {
            plugins.entry(name.clone()).or_default();
        }
        plugins.iter_mut().for_each(|(name, claim)| claim.renew(name, retained));
        Self { plugins: Arc::new(plugins), variant: self.variant.clone() }
    }
}

impl Claim {
    fn renew(&mut self, name: &str, retained: &RetainedPlugins) {
        let current = retained.current(name);
        let back = current.filter(|it| self.lost.iter().any(|lost| lost == it.plugin.sha256()));
        self.lost.extend(self.held.take().map(|pin| pin.sha256));
        let kept = back.or_else(|| self.lost.iter().find_map(|lost| retained.find(name, lost)));
        self.held = kept.or(current).map(|it| Pin::of(&it.plugin));
        let is_held = |lost: &String| self.held.as_ref().is_some_and(|pin| pin.sha256 == *lost);
        if let Some(index) = self.lost.iter().position(is_held) {
            self.lost.truncate(index);
        }
        keep_last(&mut self.lost, MAX_LOST);
    }
}

#[cfg(test)]
mod tests {
    use super::super::retained::MAX_EARLIER_VERSIONS;
    use super::*;
    use crate::engine::plugin::{Candidate, Origin, PluginSet};

    /// The files after each reload, each as `name@version`, with a `+` for each edit.
    fn after(reloads: &[&str], earlier: RetainedPlugins) -> RetainedPlugins {
        reloads.iter().fold(earlier, |earlier, files| {
            let files = files.split_whitespace().map(|label| {
                let (name, version) = label.trim_end_matches('+').split_once('@').unwrap();
                let (name, bundled) =
                    name.strip_prefix("bundled:").map_or((name, false), |it| (it, true));
                let file = Candidate::markdown(name, &format!("{version}.0.0"), label);
                if bundled { Candidate { origin: Origin::Bundled, ..file } } else { file }
            });
            let plugins = PluginSet::select(files.collect(), &BTreeMap::new());
            earlier.followed_by(&plugins, |file| Some(file.clone()))
        })
    }

    fn labels(lease: &Lease, retained: &RetainedPlugins) -> String {
        let held = retained.names().filter_map(|name| retained.find(name, lease.held(name)?));
        let texts = held.map(|it| String::from_utf8(it.plugin.bytes().into()).unwrap());
        texts.map(|text| text.lines().last().unwrap().to_owned()).collect::<Vec<_>>().join(" ")
    }

    /// What a lease taken after `before` holds after `later`: if it is renewed at each reload, and
    /// if only after the last.
    fn holds(before: &[&str], later: &[&str]) -> [String; 2] {
        let mut retained = after(before, RetainedPlugins::default());
        let asleep = Lease::on_current(&retained, DEFAULT_VARIANT);
        let mut awake = asleep.clone();
        for files in later {
            retained = after(&[files], retained);
            awake = awake.renewed(&retained, []);
            assert_eq!(awake.renewed(&retained, []), awake, "a second renewal changes nothing");
        }
        [awake, asleep.renewed(&retained, [])].map(|lease| labels(&lease, &retained))
    }

    #[test]
    fn an_upgrade_an_edit_or_a_new_plugin_leaves_a_lease_as_it_is() {
        assert_eq!(holds(&["a@1"], &["a@2", "a@2+", "a@2+ b@1"]), ["a@1"; 2]);
        assert_eq!(holds(&["a@1"], &["a@1+"]), ["a@1"; 2]);
        assert_eq!(holds(&["bundled:a@1"], &["a@2"]), ["bundled:a@1"; 2]);
    }

    #[test]
    fn a_rollback_ends_the_versions_that_it_goes_back_over_and_no_others() {
        assert_eq!(holds(&["a@2"], &["a@1"]), ["a@1"; 2]);
        assert_eq!(holds(&["a@1", "a@2"], &["a@1", "a@3"]), ["a@1"; 2]);
        assert_eq!(holds(&["a@3"], &["a@2", "a@1", "a@4"]), ["a@1"; 2]);
        assert_eq!(holds(&["a@1", "a@1+"], &["a@1"]), ["a@1"; 2]);
        assert_eq!(holds(&["a@1"], &["a@2", "a@3", "a@2"]), ["a@1"; 2]);
    }

    #[test]
    fn a_removal_ends_every_version() {
        assert_eq!(holds(&["a@1 b@1"], &["a@2 b@2", "b@2"]), ["b@1"; 2]);
        assert_eq!(holds(&["a@1"], &["", "a@2"]), ["a@2"; 2]);
        assert_eq!(holds(&["a@0"], &["bundled:a@1"]), ["bundled:a@1"; 2]);
    }

    #[test]
    fn a_file_that_comes_back_is_in_use_again() {
        assert_eq!(holds(&["a@1"], &["", "a@1"]), ["a@1"; 2]);
        assert_eq!(holds(&["a@1 a@2"], &["a@1", "a@1 a@2"]), ["a@2"; 2]);
        assert_eq!(holds(&["a@2"], &["bundled:a@1", "a@2"]), ["a@2"; 2]);
        assert_eq!(holds(&["a@3"], &["a@2", "a@1", "", "a@1", "a@2"]), ["a@2"; 2]);
    }

    #[test]
    fn a_file_that_comes_back_takes_over_from_what_stood_in_for_the_versions_before_it() {
        assert_eq!(holds(&["a@2"], &["a@3", "bundled:a@1", "a@3"]), ["a@3"; 2]);
        assert_eq!(holds(&["a@1 a@2"], &["a@1 a@3", "a@1", "a@1 a@3", "a@4"]), ["a@3"; 2]);
        assert_eq!(holds(&["a@2"], &["a@3", "a@1", "a@3", "a@1", "a@3"]), ["a@3"; 2]);
        assert_eq!(holds(&["a@3"], &["a@2", "a@1", "a@2"]), ["a@2"; 2]);
        assert_eq!(holds(&["a@2", "a@3", "a@1"], &["a@3"]), ["a@1"; 2]);
    }

    #[test]
    fn a_version_past_the_bound_gives_way_to_the_current_one() {
        let upgrades: Vec<_> = (2..=MAX_EARLIER_VERSIONS + 2).map(|it| format!("a@{it}")).collect();
        let upgrades: Vec<&str> = upgrades.iter().map(String::as_str).collect();
        assert_eq!(holds(&["a@1"], &upgrades[..MAX_EARLIER_VERSIONS]), ["a@1"; 2]);
        assert_eq!(holds(&["a@1"], &upgrades), [upgrades[MAX_EARLIER_VERSIONS]; 2]);
    }

    #[test]
    fn a_required_plugin_joins_and_then_keeps_its_version() {
        let retained = after(&["a@1"], RetainedPlugins::default());
        let (lease, required) =
            (Lease::on_current(&retained, DEFAULT_VARIANT), ["b".into(), "absent".into()]);
        let retained = after(&["a@2 b@1 c@1"], retained);
        let lease = lease.renewed(&retained, &required);
        let retained = after(&["a@2 b@2 c@1"], retained);
        let plugins: Vec<_> = lease.renewed(&retained, &required).plugins().collect();
        assert_eq!(plugins, ["a@1.0.0", "b@1.0.0"]);
    }

    #[test]
    fn a_stored_lease_means_the_same_to_a_replica_and_grants_it_nothing() {
        let replica = |reloads| after(reloads, RetainedPlugins::default());
        let lease = Lease::on_current(&replica(&["a@1"]), DEFAULT_VARIANT);
        let stored: Lease = serde_json::from_str(&serde_json::to_string(&lease).unwrap()).unwrap();
        assert_eq!(stored.renewed(&replica(&["a@0", "a@1", "a@2"]), []), lease);
        let started_later = replica(&["a@2"]);
        assert_eq!(labels(&stored.renewed(&started_later, []), &started_later), "a@2");
    }
}
