//! Keeps each conversation on the plugin versions that it began with.
//!
//! Conversations that began with one set of plugins are a cohort, served by one host. On each reload
//! every cohort gets a new host, with the new configuration and those of its own plugins that may stay.

use std::collections::{HashSet, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use quick_cache::sync::Cache;

use crate::base::diagnostic::Result;
use crate::engine::host::Host;
use crate::engine::plugin::{Candidate, Entry, Origin, Plugin, Standing};

/// Each holds its plugins' code and a memo of its own.
const MOST_COHORTS: usize = 8;

pub(crate) type Key = u64;

/// A conversation's claim on a cohort.
#[derive(Clone, Copy)]
pub(crate) struct Pin {
    cohort: u64,
    since: Instant,
}

pub(crate) struct Conversations {
    pins: Cache<Key, Pin>,
    lifetime: Duration,
    /// Oldest first. The last is the current generation's, and there is always one.
    cohorts: Mutex<VecDeque<(u64, Arc<Host>)>>,
    /// The digest of each plugin that has been in use, to know a return to one.
    served: Mutex<HashSet<String>>,
}

impl Conversations {
    pub fn new(host: &Arc<Host>, most: usize, lifetime: Duration) -> Self {
        Self {
            pins: Cache::new(most),
            lifetime,
            cohorts: Mutex::new([(0, Arc::clone(host))].into()),
            served: Mutex::new(digests(host).map(String::from).collect()),
        }
    }

    pub fn count(&self) -> usize {
        self.pins.len()
    }

    /// The host for this conversation. One that is new, or past a bound, joins the current cohort.
    pub fn host_for(&self, key: Key) -> (Pin, Arc<Host>) {
        let known = self.pins.get(&key).filter(|pin| pin.since.elapsed() < self.lifetime);
        let cohorts = lock(&self.cohorts);
        if let Some(pin) = known
            && let Some((_, host)) = cohorts.iter().find(|(cohort, _)| *cohort == pin.cohort)
        {
            return (pin, Arc::clone(host));
        }
        let (cohort, host) = cohorts[cohorts.len() - 1].clone();
        drop(cohorts);
        let pin = Pin { cohort, since: Instant::now() };
        self.remember(key, pin);
        (pin, host)
    }

    pub fn remember(&self, key: Key, pin: Pin) {
        self.pins.insert(key, pin);
    }

    /// Called for every generation, so that a rollback counts even if an upgrade soon follows it.
    pub fn follow(&self, new: &Arc<Host>) {
        let mut served = lock(&self.served);
        let mut cohorts = lock(&self.cohorts).clone();
        let (last, previous) = cohorts[cohorts.len() - 1].clone();
        let was_rolled_back = |now: &InUse<'_>| {
            in_use(&previous).any(|before| {
                let went_back = now.plugin.manifest.version < before.plugin.manifest.version
                    || served.contains(now.plugin.sha256())
                    || now.entry.origin == Origin::Bundled;
                before.entry.name == now.entry.name
                    && before.plugin.sha256() != now.plugin.sha256()
                    && went_back
            })
        };
        let rolled_back: HashSet<&str> =
            in_use(new).filter(was_rolled_back).map(|now| now.plugin.name()).collect();
        for (_, host) in &mut cohorts {
            *host = carry_over(host, new, &rolled_back).unwrap_or_else(|_| Arc::clone(new));
        }
        if cohorts.back().is_none_or(|(_, host)| !Arc::ptr_eq(host, new)) {
            cohorts.push_back((last + 1, Arc::clone(new)));
        }
        cohorts.drain(..cohorts.len().saturating_sub(MOST_COHORTS));
        served.extend(digests(new).map(String::from));
        // The old hosts are freed after the lock is.
        std::mem::swap(&mut *lock(&self.cohorts), &mut cohorts);
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

struct InUse<'a> {
    entry: &'a Entry,
    plugin: &'a Arc<Plugin>,
}

fn in_use(host: &Host) -> impl Iterator<Item = InUse<'_>> {
    host.plugins.entries.iter().filter_map(|entry| match &entry.standing {
        Standing::InUse(loaded) => Some(InUse { entry, plugin: &loaded.plugin }),
        _ => None,
    })
}

fn digests(host: &Host) -> impl Iterator<Item = &str> {
    in_use(host).map(|used| used.plugin.sha256())
}

/// A cohort's host under `new`. Only plugins that `new` uses are in it, so a removal or a disabling
/// takes effect at once.
fn carry_over(old: &Host, new: &Arc<Host>, rolled_back: &HashSet<&str>) -> Result<Arc<Host>> {
    // Only the current plugins are known to pass the current keys.
    if new.config.trust.is_stricter_than(&old.config.trust) {
        return Ok(Arc::clone(new));
    }
    let chosen = in_use(new).filter_map(|now| {
        let name = now.plugin.name();
        let Some(own) = in_use(old).find(|own| own.entry.name == name) else {
            return new.required.iter().any(|required| required == name).then_some(now);
        };
        let is_withdrawn = rolled_back.contains(name)
            && own.plugin.manifest.version >= now.plugin.manifest.version;
        let settings = new.config.plugins.get(name).map(|config| &config.settings);
        let takes_settings =
            settings.is_none_or(|given| own.plugin.manifest.settings_with(given).is_ok());
        let is_refused = new.plugins.entries.iter().any(|entry| {
            matches!(entry.standing, Standing::Broken(_))
                && entry.plugin.as_ref().is_some_and(|file| file.sha256() == own.plugin.sha256())
        });
        Some(if is_withdrawn || is_refused || !takes_settings { now } else { own })
    });
    let chosen: Vec<InUse<'_>> = chosen.collect();
    if chosen.iter().map(|used| used.plugin.sha256()).eq(digests(new)) {
        return Ok(Arc::clone(new));
    }

    // The gateway merges into the caller's prompt, so it needs no files.
    let mut config = new.config.clone();
    (config.workspace, config.skills.dirs) = (None, None);
    config
        .agents
        .values_mut()
        .for_each(|agent| (agent.workspace, agent.skills.dirs) = (None, None));
    config.sections.replace.clear();
    config.limits.memo_bytes /= 4;
    config.plugins.retain(|name, plugin| {
        plugin.required || chosen.iter().any(|used| used.entry.name == *name)
    });
    let candidate = |used: &InUse<'_>| {
        Candidate::new(
            used.entry.name.clone(),
            used.entry.origin.clone(),
            Ok(Arc::clone(used.plugin)),
        )
    };
    let mut host = Host::assemble(
        config,
        chosen.iter().map(candidate).collect(),
        Arc::clone(&new.sandbox),
        new.strict,
    )?;
    host.observer.clone_from(&new.observer);
    Ok(Arc::new(host))
}

/// Seeded anew in each process, so that no client can aim at another's key.
pub(crate) fn key_of(parts: &[&str]) -> Key {
    static HASHER: std::sync::LazyLock<foldhash::quality::RandomState> =
        std::sync::LazyLock::new(Default::default);
    std::hash::BuildHasher::hash_one(&*HASHER, parts)
}
