//! How a store fails, whether it is in use, and the account of its failures.

use std::time::{Duration, Instant};

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use tokio::sync::Notify;

use crate::base::sync::Mutex;
use crate::conversation::store::StoreStatus;
use crate::gateway::metrics::{Labels, add};

/// Between two warnings.
const LOG_INTERVAL: Duration = Duration::from_secs(60);

pub(super) type Result<T> = std::result::Result<T, Failure>;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub(crate) struct Failure {
    pub(super) cause: Cause,
    /// It holds no password.
    message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Cause {
    Down,
    Slow,
    Full,
    /// As a whole, so that only the operator can mend it.
    Damaged,
    DamagedRecord,
    #[cfg(feature = "sqlite")]
    Deleted,
    Newer,
}

pub(super) struct Health {
    state: Mutex<State>,
    /// Told when an outage begins.
    pub outages: Notify,
    failures: Family<Labels<1>, Counter>,
    up: Gauge,
}

#[derive(Default)]
struct State {
    /// While there is one, no request waits for the store.
    outage: Option<Failure>,
    failures: u64,
    last_failure: Option<String>,
    warned_at: Option<Instant>,
    /// Whether the log's last word is that the store is out.
    is_logged_as_out: bool,
}

impl Health {
    pub fn register(registry: &mut Registry) -> Self {
        let help = "Reads and writes that the conversation store failed, by cause";
        let failures = add(registry, "gateway_store_failures", help);
        let up: Gauge = add(registry, "gateway_store_up", "Whether the store is in use");
        up.set(1);
        Self { state: Mutex::default(), outages: Notify::new(), failures, up }
    }

    /// The cause of the outage, if there is one.
    pub fn check(&self) -> Result<()> {
        self.state.lock().outage.clone().map_or(Ok(()), Err)
    }

    /// For a read or a write that was lost.
    pub fn count(&self, failure: &Failure) {
        self.failures.get_or_create(&[("cause", failure.cause.label().into())]).inc();
        self.state.lock().failures += 1;
    }

    /// For a failure that the store has just shown.
    pub fn note(&self, failure: &Failure) {
        let mut state = self.state.lock();
        state.last_failure = Some(failure.to_string());
        if failure.is_outage() && state.outage.replace(failure.clone()).is_none() {
            self.up.set(0);
            self.outages.notify_one();
        }
        if state.warned_at.is_none_or(|at| at.elapsed() >= LOG_INTERVAL) {
            (state.warned_at, state.is_logged_as_out) =
                (Some(Instant::now()), state.outage.is_some());
            let cause = failure.cause.label();
            drop(state);
            tracing::warn!(
                cause,
                "the conversation store failed, but requests are still forwarded: {failure}"
            );
        }
    }

    pub fn end_outage(&self) {
        let mut state = self.state.lock();
        state.outage = None;
        self.up.set(1);
        if std::mem::take(&mut state.is_logged_as_out) {
            drop(state);
            tracing::info!("the conversation store has recovered");
        }
    }

    pub fn status(&self, kind: &str) -> StoreStatus {
        let state = self.state.lock();
        StoreStatus {
            kind: kind.into(),
            unavailable: state.outage.is_some(),
            failures: state.failures,
            last_failure: state.last_failure.clone(),
        }
    }
}

impl Failure {
    pub(super) fn new(cause: Cause, message: impl ToString) -> Self {
        Self { cause, message: message.to_string() }
    }

    /// A full store can still be read, and one that has lost records or files is sound again.
    pub(super) fn is_outage(&self) -> bool {
        matches!(self.cause, Cause::Down | Cause::Slow | Cause::Damaged | Cause::Newer)
    }
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        Self::new(Cause::Down, error)
    }
}

impl Cause {
    fn label(self) -> &'static str {
        match self {
            Self::Down => "down",
            Self::Slow => "slow",
            Self::Full => "full",
            Self::Damaged | Self::DamagedRecord => "damaged",
            #[cfg(feature = "sqlite")]
            Self::Deleted => "deleted",
            Self::Newer => "newer",
        }
    }
}
