//! Runs renders without blocking the threads that serve connections, and refuses too many.
//!
//! A lane has a few threads and a bounded queue. A render passes through its model's lane, then a
//! wider one for all models that match the same plugins. So one slow model leaves room for others,
//! and a slow plugin cannot take every thread under many model ids.

use std::collections::HashMap;
use std::num::NonZero;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit as Permit, Semaphore};

use super::host_fault;
use crate::base::diagnostic::{Code, Error, Result};
use crate::engine::host::Host;
use crate::engine::request::Request;

/// Renders at once in all lanes. It leaves some of the sandbox's slots for a reload's cases.
const THREADS: usize = 48;
const MAX_THREADS_PER_MODEL: usize = THREADS / 6;

pub(crate) struct Admission {
    threads: Arc<Semaphore>,
    /// A lane lives while a request waits or runs in it, and each of those holds one reference.
    lanes: Mutex<HashMap<String, Weak<Semaphore>>>,
    model_width: usize,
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

    /// Waits for a place in the lane of this name, unless too many wait already.
    async fn enter(&self, name: String, width: usize, max_queue: usize) -> Result<Permit> {
        let lane = {
            let mut lanes = self.lanes.lock().unwrap_or_else(PoisonError::into_inner);
            lanes.get(&name).and_then(Weak::upgrade).unwrap_or_else(|| {
                lanes.retain(|_, lane| lane.strong_count() > 0);
                let lane = Arc::new(Semaphore::new(width));
                lanes.insert(name, Arc::downgrade(&lane));
                lane
            })
        };
        if Arc::strong_count(&lane) > width.saturating_add(max_queue) {
            return Err(Error::new(Code::OVERLOADED, "the queue for this model is full"));
        }
        lane.acquire_owned().await.map_err(host_fault)
    }

    async fn admit(&self, host: &Host, request: &Request) -> Result<[Permit; 3]> {
        let provider = request.stable.provider_name();
        let model = host.model_id(&request.stable.model);
        let with_code = host.active_plugins().filter(|active| active.plugin.outline().is_some());
        let matching = with_code.filter(|active| active.mismatch(&provider, &model).is_none());
        let plugins: String = matching.flat_map(|active| [active.plugin.name(), " "]).collect();
        let (width, max_queue) = (self.model_width, host.server_config().max_queue);
        Ok([
            self.enter(format!("{plugins}/{model}"), width, max_queue).await?,
            self.enter(plugins, 2 * width, max_queue).await?,
            Arc::clone(&self.threads).acquire_owned().await.map_err(host_fault)?,
        ])
    }

    /// Runs `work`, which renders `request`: on the spot if no plugin code can run, else in a lane.
    pub async fn render<T: Send + 'static>(
        &self,
        host: &Arc<Host>,
        request: Request,
        work: impl FnOnce(&Host, &Request) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        if host.renders_without_code(&request) {
            return work(host, &request);
        }
        // Matching is quick only for names of a checked length.
        request.stable.check()?;
        let millis = host.server_config().queue_millis;
        let waiting = self.admit(host, &request);
        let waited = tokio::time::timeout(Duration::from_millis(millis), waiting).await;
        let permits = waited.map_err(|_| {
            Error::new(Code::OVERLOADED, format!("the render found no turn in {millis} ms"))
        })??;
        let host = Arc::clone(host);
        let running = tokio::task::spawn_blocking(move || {
            // Held here, because the work goes on when its client leaves.
            let _permits = permits;
            work(&host, &request)
        });
        running.await.map_err(|_| host_fault("the render was cut short"))?
    }
}
