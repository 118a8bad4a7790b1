//! Runs renders without blocking the threads that serve connections, and refuses too many.
//!
//! A lane has a few threads and a bounded queue. A render passes through its model's lane, then a
//! wider one for all models that match the same plugins. So one slow model leaves room for others,
//! and a slow plugin cannot take every thread under many model ids.
//!
//! A queue may outgrow its bound while it moves quickly, so that a burst of cheap renders is served.

use std::collections::HashMap;
use std::num::NonZero;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit as Permit, Semaphore};
use tokio::time::timeout;

use super::host_fault;
use crate::base::diagnostic::{Code, Error, Result};
use crate::base::sync::Mutex;
use crate::engine::config::server::ServerConfig;
use crate::engine::host::Host;
use crate::engine::request::Request;
use crate::wire::body::Body;

/// Renders at once in all lanes. It leaves some of the sandbox's slots for a reload's cases.
const THREADS: usize = 48;
const MAX_THREADS_PER_MODEL: usize = THREADS / 6;

/// How long a render past a queue's bound watches the queue's pace.
const TRIAL_MILLIS: u64 = 500;

pub(crate) struct Admission {
    threads: Arc<Semaphore>,
    /// A lane lives while a request waits or runs in it, and each of those holds one reference.
    lanes: Mutex<HashMap<String, Weak<Lane>>>,
    model_width: usize,
}

struct Lane {
    places: Arc<Semaphore>,
    /// How many renders have left it.
    finished: AtomicUsize,
}

struct Place {
    lane: Arc<Lane>,
    _permit: Permit,
}

impl Drop for Place {
    fn drop(&mut self) {
        self.lane.finished.fetch_add(1, Ordering::Relaxed);
    }
}

impl Admission {
    pub fn new() -> Self {
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        Self {
            threads: Arc::new(Semaphore::new(THREADS)),
            lanes: Mutex::default(),
            model_width: cores.min(MAX_THREADS_PER_MODEL),
        }
    }

    /// Waits for a place in the lane of this name, unless its queue is both long and slow.
    async fn enter(&self, name: String, width: usize, config: &ServerConfig) -> Result<Place> {
        let lane = {
            let mut lanes = self.lanes.lock();
            lanes.get(&name).and_then(Weak::upgrade).unwrap_or_else(|| {
                lanes.retain(|_, lane| lane.strong_count() > 0);
                let places = Arc::new(Semaphore::new(width));
                let lane = Arc::new(Lane { places, finished: AtomicUsize::new(0) });
                lanes.insert(name, Arc::downgrade(&lane));
                lane
            })
        };
        let position = Arc::strong_count(&lane).saturating_sub(width);
        let mut turn = pin!(Arc::clone(&lane.places).acquire_owned());
        let mut early = None;
        if position > config.max_queue {
            let before = lane.finished.load(Ordering::Relaxed);
            early = timeout(Duration::from_millis(TRIAL_MILLIS), &mut turn).await.ok();
            let moved = lane.finished.load(Ordering::Relaxed).wrapping_sub(before);
            if early.is_none() && !is_reached_in(config.queue_millis, position, moved) {
                return Err(Error::new(Code::OVERLOADED, "the queue for this model is full"));
            }
        }
        let permit = match early {
            Some(permit) => permit,
            None => turn.await,
        };
        Ok(Place { lane, _permit: permit.map_err(host_fault)? })
    }

    async fn admit(&self, host: &Host, request: &Request) -> Result<(Place, Place, Permit)> {
        let provider = request.stable.provider_name();
        let model = host.model_id(&request.stable.model);
        let with_code = host.active_plugins().filter(|active| active.plugin.outline().is_some());
        let matching = with_code.filter(|active| active.mismatch(&provider, &model).is_none());
        let plugins: String = matching.flat_map(|active| [active.plugin.name(), " "]).collect();
        let (width, config) = (self.model_width, host.server_config());
        Ok((
            self.enter(format!("{plugins}/{model}"), width, config).await?,
            self.enter(plugins, 2 * width, config).await?,
            Arc::clone(&self.threads).acquire_owned().await.map_err(host_fault)?,
        ))
    }

    /// Runs `work`, which renders `request` and edits the tools of any `body`: on the spot if that is
    /// quick and runs no code, else in a lane.
    pub async fn render<T>(
        &self,
        host: &Host,
        request: &Request,
        body: Option<&Body<'_>>,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        if host.runs_no_code(request, body) {
            return work();
        }
        // Matching is quick only for names of a checked length.
        request.stable.check()?;
        let millis = host.server_config().queue_millis;
        let variant = host.in_variant_of(request)?;
        let waiting = self.admit(variant.as_ref().unwrap_or(host), request);
        let waited = timeout(Duration::from_millis(millis), waiting).await;
        let _permits = waited.map_err(|_| {
            Error::new(
                Code::OVERLOADED,
                format!("the render timed out after waiting {millis} ms in the queue"),
            )
        })??;
        // This thread hands its other requests to another, so the work can borrow from its request.
        let outcome = tokio::task::block_in_place(|| catch_unwind(AssertUnwindSafe(work)));
        outcome.map_err(|_| host_fault("the render stopped unexpectedly"))?
    }
}

/// Whether `position` gets its turn within `millis`, in a queue that `moved` so far in a trial.
fn is_reached_in(millis: u64, position: usize, moved: usize) -> bool {
    (moved as u64).saturating_mul(millis) >= position as u64 * TRIAL_MILLIS
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_queue_is_judged_by_its_pace() {
        assert!(is_reached_in(5_000, 300, 30));
        assert!(!is_reached_in(5_000, 300, 29));
        assert!(!is_reached_in(u64::MAX, 1, 0));
    }
}
