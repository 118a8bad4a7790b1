//! Which directory plugins the operator has approved.

pub(crate) mod lock;
pub(crate) mod signature;

use crate::base::diagnostic::{Code, Error, Result};
use crate::base::files::ReadLog;
use crate::engine::config::TrustConfig;
use crate::engine::plugin::{Candidate, Exclusion, Origin};
use lock::Lock;

pub(crate) const LOCK_FILE: &str = "host.lock";

/// The keys and the lock, as they were at one moment.
pub(crate) struct Trust {
    config: TrustConfig,
    lock: Option<Lock>,
}

impl Trust {
    pub fn load(config: &TrustConfig, log: &ReadLog) -> Result<Self> {
        let lock = config.lock_file.as_ref().map_or(Ok(None), |file| Lock::read(file, log))?;
        Ok(Self { lock, config: config.clone() })
    }

    /// The keys, with no lock.
    pub fn without_lock(config: TrustConfig) -> Self {
        Self { config, lock: None }
    }

    /// Bars a directory plugin that lacks a signature or a pin that it needs.
    pub fn judge(&self, candidate: &mut Candidate) {
        let (Origin::File(path), Ok(plugin)) = (&candidate.origin, &candidate.plugin) else {
            return;
        };
        let signed = signature::check(&self.config, path, plugin, &candidate.signature);
        let pins = self.lock.iter().filter(|lock| signed.is_ok() && lock.check(plugin).is_err());
        candidate.pinned_for = pins.flat_map(|lock| lock.variants_of(plugin)).cloned().collect();
        if let Some(variant) = candidate.pinned_for.first() {
            let reason = format!("{LOCK_FILE} pins it only for the variant `{variant}`");
            return candidate.barred = Some(Exclusion::Skipped(reason));
        }
        let approved = signed.and_then(|()| self.lock.iter().try_for_each(|it| it.check(plugin)));
        if let Err(error) = approved {
            candidate.barred = Some(Exclusion::Failed(error.at(path.display())));
        }
    }

    /// Once a pin has its file, other files of that plugin are no fault: a rollback leaves them
    /// there. A pin with no file at all is one.
    pub fn account_for_pins(&self, candidates: &mut Vec<Candidate>) {
        let (Some(lock), Some(lock_file)) = (&self.lock, &self.config.lock_file) else {
            return;
        };
        for (name, pin) in &lock.plugins {
            let files =
                candidates.iter_mut().filter(|it| it.is_file_of(name) && it.pinned_for.is_empty());
            let (pinned, others): (Vec<_>, Vec<_>) =
                files.partition(|file| file.usable().is_some());
            let reason = format!("{LOCK_FILE} pins {name} {pin}");
            if !pinned.is_empty() {
                for other in others {
                    other.barred = Some(Exclusion::Skipped(reason.clone()));
                }
            } else if others.is_empty() {
                let error = Error::new(
                    Code::PINNED_PLUGIN_MISSING,
                    format!("{reason}, but it is not in any plugin directory"),
                )
                .with_hint(format!("restore the file, or drop the pin with `host lock {name}`"));
                let origin = Origin::File(lock_file.clone());
                candidates.push(Candidate::new(name.clone(), origin, Err(error)));
            }
        }
    }
}
