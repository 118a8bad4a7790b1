//! Runs renders without blocking the threads that serve connections, and refuses too many.
//!
//! Requests that match the same plugins share a lane, with a few threads and a bounded queue. So a
//! slow plugin fills only the lanes that it is in.

use std::collections::HashMap;
use std::num::NonZero;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Duration;

use tokio::sync::Semaphore;

use super::host_fault;
use super::service::Service;
use crate::diagnostic::{Code, Error, Result};
use crate::host::Host;
use crate::plugin::canonical_model;
use crate::request::Request;

/// Renders at once in all lanes. It leaves some of the sandbox's slots for a reload's cases.
const THREADS: usize = 48;
const WIDEST_LANE: usize = THREADS / 4;

pub(super) struct Admission {
    threads: Arc<Semaphore>,
    /// A lane lives while a request waits or runs in it, and each of those holds one reference.
    lanes: Mutex<HashMap<String, Weak<Semaphore>>>,
    lane_width: usize,
}

impl Admission {
    pub fn new() -> Self {
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        Self {
            threads: Arc::new(Semaphore::new(THREADS)),
            lanes: Mutex::default(),
            lane_width: cores.min(WIDEST_LANE),
        }
    }

    fn join(&self, name: String, max_queue: usize) -> Result<Arc<Semaphore>> {
        let mut lanes = self.lanes.lock().unwrap_or_else(PoisonError::into_inner);
        let Some(lane) = lanes.get(&name).and_then(Weak::upgrade) else {
            lanes.retain(|_, lane| lane.strong_count() > 0);
            let lane = Arc::new(Semaphore::new(self.lane_width));
            lanes.insert(name, Arc::downgrade(&lane));
            return Ok(lane);
        };
        if Arc::strong_count(&lane) > self.lane_width.saturating_add(max_queue) {
            return Err(Error::new(Code::OVERLOADED, "the queue for this model's plugins is full"));
        }
        Ok(lane)
    }
}

impl Service {
    /// Runs `work`, which renders `request`: on the spot if no plugin code can run, else in a lane.
    pub async fn render<T: Send + 'static>(
        &self,
        host: &Arc<Host>,
        request: Request,
        work: impl FnOnce(&Host, &Request) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        if runs_no_code(host, &request) {
            return work(host, &request);
        }
        // Matching is quick only for names of a checked length.
        request.check_session()?;
        let config = &host.config.server;
        let lane = self.admission.join(lane_name(host, &request), config.max_queue)?;
        let waiting = async {
            (lane.acquire_owned().await, Arc::clone(&self.admission.threads).acquire_owned().await)
        };
        let patience = Duration::from_millis(config.queue_millis);
        let permits = tokio::time::timeout(patience, waiting).await.map_err(|_| {
            let message = format!("the render found no turn in {} ms", config.queue_millis);
            Error::new(Code::OVERLOADED, message)
        })?;
        let host = Arc::clone(host);
        let running = tokio::task::spawn_blocking(move || {
            // Held here, because the work goes on when its client leaves.
            let _permits = permits;
            work(&host, &request)
        });
        running.await.map_err(|_| host_fault("the render was cut short"))?
    }
}

fn runs_no_code(host: &Host, request: &Request) -> bool {
    let session = host.sessions.get(&request.session_key());
    session.is_some_and(|session| !session.applied.iter().any(|applied| applied.is_turn_aware()))
}

fn lane_name(host: &Host, request: &Request) -> String {
    let provider = request.provider.trim().to_lowercase();
    let model = canonical_model(&request.model, &host.config.aliases);
    let with_code = host.plugins.in_use().filter(|loaded| loaded.plugin.outline().is_some());
    let matching = with_code.filter(|loaded| loaded.mismatch(&provider, &model).is_none());
    matching.flat_map(|loaded| [loaded.plugin.name(), " "]).collect()
}
