//! Which directory plugins the operator has approved.

pub(crate) mod lock;
mod signature;

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::base::diagnostic::{Code, Error, Result};
use crate::engine::plugin::{Candidate, Origin, Standing};
use lock::Lock;

use signature::TrustedKey;

pub(crate) const LOCK_FILE: &str = "host.lock";

/// Who may supply plugins.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct TrustConfig {
    /// Minisign public keys. With any, each directory plugin needs a `.minisig` by one of them.
    #[schemars(with = "Vec<String>")]
    pub keys: Vec<TrustedKey>,
    /// Where the lock is, if there is one.
    #[serde(skip)]
    pub lock_file: PathBuf,
}

impl TrustConfig {
    /// Whether a signature, or the lack of one, that `earlier` accepted may not do now.
    pub fn is_stricter_than(&self, earlier: &Self) -> bool {
        let is_revoked = |key| !self.keys.contains(key);
        !self.keys.is_empty() && (earlier.keys.is_empty() || earlier.keys.iter().any(is_revoked))
    }
}

/// The keys and the lock, as they were at one moment.
pub(crate) struct Trust {
    config: TrustConfig,
    lock: Option<Lock>,
}

impl Trust {
    pub fn load(config: &TrustConfig) -> Result<Self> {
        Ok(Self { lock: Lock::read(&config.lock_file)?, config: config.clone() })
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
        let signed = signature::check(&self.config.keys, path, plugin, &candidate.signature);
        let approved = signed.and_then(|()| self.lock.iter().try_for_each(|it| it.check(plugin)));
        if let Err(error) = approved {
            candidate.barred = Some(Standing::Broken(error.at(path.display())));
        }
    }

    /// Once a pin has its file, other files of that plugin are no fault: a rollback leaves them
    /// there. A pin with no file at all is one.
    pub fn account_for_pins(&self, candidates: &mut Vec<Candidate>) {
        for (name, pin) in self.lock.iter().flat_map(|lock| &lock.plugins) {
            let files = candidates.iter_mut().filter(|candidate| candidate.is_file_of(name));
            let (pinned, others): (Vec<_>, Vec<_>) =
                files.partition(|file| file.usable().is_some());
            let reason = format!("{LOCK_FILE} pins {name} {pin}");
            if !pinned.is_empty() {
                for other in others {
                    other.barred = Some(Standing::Unused(reason.clone()));
                }
            } else if others.is_empty() {
                let error = Error::new(
                    Code::PINNED_PLUGIN_MISSING,
                    format!("{reason}, but no plugin directory holds it"),
                )
                .with_hint(format!("restore the file, or drop the pin with `host lock {name}`"));
                let origin = Origin::File(self.config.lock_file.clone());
                candidates.push(Candidate::new(name.clone(), origin, Err(error)));
            }
        }
    }
}
