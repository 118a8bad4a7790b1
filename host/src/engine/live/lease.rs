//! Leases: a caller's claim on the plugin versions that it began with, the earlier versions that are
//! retained for such claims, and the host that renders each.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use quick_cache::sync::Cache;
use serde::{Deserialize, Serialize};

use crate::engine::config::variants::DEFAULT_VARIANT;
use crate::engine::host::Host;
use crate::engine::plugin::{
    ActivePlugin, Candidate, Entry, Exclusion, Origin, Plugin, PluginId, PluginSet,
};
use crate::engine::trust::Trust;
use crate::engine::trust::lock::Pin;

/// Earlier versions of one plugin that are retained. Each keeps its file and its code in memory.
const MAX_EARLIER_VERSIONS: usize = 8;
/// A return to one of this many files is known as a rollback, whatever its version.
const MAX_SERVED: usize = 4096;
/// A lease on a version that was rolled back more than this many times ago gets the current one.
const MAX_REPLACED: usize = 64;
/// Leases whose host is kept ready. Such a host is only a list of plugins, and cheap to make again.
const MAX_CACHED_LEASES: usize = 256;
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
    /// The variant's name, or `None` for the default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    variant: Option<Arc<str>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
struct Claim {
    /// The file that the lease holds, or `None` while no plugin of this name is in use.
    #[serde(skip_serializing_if = "Option::is_none")]
    held: Option<Pin>,
    /// Digests of the files that the lease held before, oldest first.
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

    /// A lease on the current version of every plugin of a variant.
    fn on_current(retained: &RetainedPlugins, variant: &str) -> Self {
        let variant = (variant != DEFAULT_VARIANT).then(|| variant.into());
        Self { plugins: Arc::default(), variant }.renewed(retained, retained.names())
    }

    /// The digest of the file that the lease holds for this name.
    fn held(&self, name: &str) -> Option<&str> {
        Some(&self.plugins.get(name)?.held.as_ref()?.sha256)
    }

    /// The lease as it stands with these plugins, once those in `joining` have joined it.
    fn renewed<'a>(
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

/// The versions of each plugin that a lease can still hold.
#[derive(Default)]
struct RetainedPlugins {
    /// The versions of each plugin in use, oldest first, so the last is the current one.
    versions: BTreeMap<String, Vec<Retained>>,
    /// Files that have been in use, the latest last.
    served: VecDeque<PluginId>,
}

#[derive(Clone)]
struct Retained {
    file: Candidate,
    plugin: Arc<Plugin>,
    /// Digests of the versions that ended and gave way to this one, the latest last.
    replaced: Vec<String>,
}

impl RetainedPlugins {
    /// What is retained once `plugins` are in use. `carry_over` gives an earlier file as it is to be
    /// kept, or `None` if it is no longer allowed.
    fn followed_by(
        &self,
        plugins: &PluginSet,
        carry_over: impl Fn(&Candidate) -> Option<Candidate>,
    ) -> Self {
        let mut next = Self { versions: BTreeMap::new(), served: self.served.clone() };
        for rivals in plugins.by_name() {
            let (file, Ok(active)) = (&rivals[0].file, &rivals[0].state) else {
                continue;
            };
            let plugin = Arc::clone(&active.plugin);
            let mut current = Retained { file: file.clone(), plugin, replaced: Vec::new() };
            let is_refused = |old: &Retained| {
                let failed =
                    rivals.iter().filter(|it| matches!(it.state, Err(Exclusion::Failed(_))));
                failed.filter_map(|it| it.plugin()).any(|it| it.sha256() == old.plugin.sha256())
            };
            let takes_settings =
                |old: &Retained| old.plugin.manifest.settings_with(&active.config.settings).is_ok();
            let earlier = self.not_replaced_by(&mut current).into_iter();
            let allowed = earlier.filter(|old| takes_settings(old) && !is_refused(old));
            let carried = allowed.filter_map(|old| {
                let file = carry_over(&old.file)?;
                Some(Retained { plugin: Arc::clone(file.usable()?), file, ..old })
            });
            let mut versions: Vec<Retained> = carried.collect();
            keep_last(&mut versions, MAX_EARLIER_VERSIONS);
            versions.push(current);
            next.versions.insert(file.name.clone(), versions);

            let id = active.plugin.id();
            next.served.retain(|served| *served != id);
            next.served.push_back(id);
        }
        next.served.drain(..next.served.len().saturating_sub(MAX_SERVED));
        next
    }

    /// The earlier versions that `current` leaves standing. The others are noted in `current`.
    fn not_replaced_by(&self, current: &mut Retained) -> Vec<Retained> {
        let earlier = self.versions.get(&current.file.name).map_or(&[][..], Vec::as_slice);
        let (sha256, version) = (current.plugin.sha256(), &current.plugin.manifest.version);
        let is_built_in = !current.file.origin.is_file();
        let is_rollback = earlier.last().is_some_and(|last| {
            let goes_back = *version < last.plugin.manifest.version
                || is_built_in
                || self.served.contains(&current.plugin.id());
            last.plugin.sha256() != sha256 && goes_back
        });
        let mut standing = Vec::new();
        for mut old in earlier.iter().cloned() {
            // A file that comes back takes the versions that `old` stood in for up to it.
            if let Some(index) = old.replaced.iter().position(|replaced| replaced == sha256) {
                current.replaced.extend(old.replaced.drain(..=index).take(index));
            }
            if old.plugin.sha256() == sha256 {
                current.replaced.append(&mut old.replaced);
            } else if is_rollback && (is_built_in || old.plugin.manifest.version >= *version) {
                current.replaced.append(&mut old.replaced);
                current.replaced.push(old.plugin.sha256().into());
            } else {
                standing.push(old);
            }
        }
        keep_last(&mut current.replaced, MAX_REPLACED);
        standing
    }

    /// The names of the plugins in use.
    fn names(&self) -> impl Iterator<Item = &String> {
        self.versions.keys()
    }

    /// The current version, if a plugin of this name is in use.
    fn current(&self, name: &str) -> Option<&Retained> {
        self.versions.get(name)?.last()
    }

    /// The file with this digest, or the one that it gave way to.
    fn find(&self, name: &str, sha256: &str) -> Option<&Retained> {
        self.versions.get(name)?.iter().find(|version| {
            version.plugin.sha256() == sha256 || version.replaced.iter().any(|it| it == sha256)
        })
    }
}

fn keep_last<T>(items: &mut Vec<T>, count: usize) {
    items.drain(..items.len().saturating_sub(count));
}

/// One variant in one generation: its current host, and a host for each lease on it.
pub(super) struct VariantHosts {
    /// The host with the current version of each plugin, and a lease on those versions.
    pub host: Arc<Host>,
    pub lease: Lease,
    retained: RetainedPlugins,
    by_lease: Cache<Lease, (Arc<Host>, Lease)>,
}

impl VariantHosts {
    pub fn new(host: Host, previous: Option<&Self>, compiling: &[&str]) -> Self {
        let retained = match previous {
            Some(previous) => previous
                .retained
                .followed_by(host.plugin_set(), |file| carry_over(file, &previous.host, &host)),
            None => RetainedPlugins::default().followed_by(host.plugin_set(), |_| None),
        };
        let mut lease = Lease::on_current(&retained, host.variant());
        // A plugin that is out of use only while it compiles keeps its claim, and so comes back.
        for &name in compiling {
            if previous.is_some_and(|previous| previous.lease.plugins.contains_key(name)) {
                Arc::make_mut(&mut lease.plugins).entry(name.into()).or_default();
            }
        }
        let by_lease = Cache::new(MAX_CACHED_LEASES);
        Self { host: Arc::new(host), lease, retained, by_lease }
    }

    /// The host that renders `lease`, and the lease as it now stands.
    pub fn host_for(&self, lease: &Lease) -> (Arc<Host>, Lease) {
        if *lease == self.lease {
            return (Arc::clone(&self.host), self.lease.clone());
        }
        self.by_lease.get(lease).unwrap_or_else(|| {
            let renewed = lease.renewed(&self.retained, self.host.required_plugins());
            let found = if renewed != *lease {
                self.host_for(&renewed)
            } else if self.retained.names().all(|name| lease.held(name) == self.lease.held(name)) {
                (Arc::clone(&self.host), renewed)
            } else {
                (Arc::new(self.host.with_plugin_set(self.plugins_of(lease))), renewed)
            };
            self.by_lease.insert(lease.clone(), found.clone());
            found
        })
    }

    /// The current plugins, with each that is in use swapped for the lease's, or left out.
    fn plugins_of(&self, lease: &Lease) -> PluginSet {
        let current = self.host.plugin_set();
        let mut entries = Vec::new();
        for rivals in current.by_name() {
            let (file, Ok(active)) = (&rivals[0].file, &rivals[0].state) else {
                entries.extend_from_slice(rivals);
                continue;
            };
            let held = lease.held(&file.name).and_then(|it| self.retained.find(&file.name, it));
            let entry = match held {
                Some(held) => {
                    let active = ActivePlugin::new(Arc::clone(&held.plugin), active.config.clone());
                    Entry { file: held.file.clone(), state: Ok(Arc::new(active)) }
                }
                None => {
                    let reason = "it came into use after the lease was taken".into();
                    Entry { file: file.clone(), state: Err(Exclusion::Skipped(reason)) }
                }
            };
            entries.push(Arc::new(entry));
            let failed = rivals.iter().filter(|it| matches!(it.state, Err(Exclusion::Failed(_))));
            entries.extend(failed.cloned());
        }
        PluginSet { entries, diagnostics: current.diagnostics.clone() }
    }
}

/// A file that `old` allowed, held to the keys and the limits of `new`. The lock has no say, since
/// every upgrade moves its pin.
fn carry_over(file: &Candidate, old: &Host, new: &Host) -> Option<Candidate> {
    let (mut file, trust) = (file.clone(), &new.config().trust);
    if *trust != old.config().trust {
        Trust::without_lock(trust.clone()).judge(&mut file);
    }
    let plugin = file.usable()?;
    if !new.shares_sandbox_with(old) {
        if file.origin != Origin::Bundled && plugin.bytes().len() > new.limits().plugin_bytes {
            return None;
        }
        file.plugin = Ok(Arc::new(plugin.uncompiled()));
    }
    Some(file)
}

#[cfg(test)]
mod tests {
    use super::*;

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
