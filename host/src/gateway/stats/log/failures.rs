//! Failed calls, grouped by who made them and their error.

use schemars::JsonSchema;
use serde::Serialize;

use super::selection::{LogQuery, Quotas, trim};
use crate::gateway::stats::event::{Caller, Event};
use crate::gateway::status::seconds_since_1970;

const QUOTAS: Quotas<FailureGroup, 2> =
    [(25, |a, b| b.request.cmp(&a.request)), (10, |a, b| b.count.cmp(&a.count))];
/// How long a failure stays at the top of the page.
pub(super) const RECENT_SECONDS: u64 = 300;

/// Failed calls of one client, model and variant, with one error.
#[derive(Clone, Default, Serialize, JsonSchema)]
pub(super) struct FailureGroup {
    upstream: String,
    client: String,
    model: String,
    variant: String,
    /// The upstream's status, or our code if it gave no whole reply.
    error: String,
    pub count: u64,
    /// The time of the latest, in seconds since 1970.
    time: u64,
    /// The number of its request.
    request: u64,
    /// Whether no call of this client for this model has succeeded since.
    pub ongoing: bool,
}

#[derive(Default)]
pub(super) struct Failures {
    groups: Vec<FailureGroup>,
    /// How many failures are no longer listed.
    pub dropped: u64,
}

impl Failures {
    pub fn add(&mut self, event: &Event) {
        let Caller { upstream, client, model } = &event.caller;
        let is_own =
            |it: &FailureGroup| (&it.upstream, &it.client, &it.model) == (upstream, client, model);
        let errors = || event.attempts().map(|it| it.error.as_ref());
        for error in errors().flatten() {
            let earlier = self
                .groups
                .iter()
                .position(|it| is_own(it) && (&it.variant, &it.error) == (&event.variant, error));
            let count = earlier.map_or(0, |index| self.groups.swap_remove(index).count) + 1;
            self.groups.push(FailureGroup {
                upstream: upstream.clone(),
                client: client.clone(),
                model: model.clone(),
                variant: event.variant.clone(),
                error: error.clone(),
                count,
                time: seconds_since_1970(),
                request: event.number,
                ongoing: true,
            });
        }
        if errors().any(|error| error.is_none()) {
            self.groups.iter_mut().filter(|it| is_own(it)).for_each(|it| it.ongoing = false);
        }
        for group in trim(&mut self.groups, QUOTAS) {
            self.dropped += group.count;
        }
    }

    pub fn select(&self, query: &LogQuery) -> (Vec<FailureGroup>, usize) {
        query.select(
            self.groups.iter(),
            |it| [&it.client, &it.model, &it.variant],
            |a, b| b.request.cmp(&a.request),
        )
    }

    /// `now` is in seconds since 1970.
    pub fn recent(&self, now: u64) -> Option<FailureGroup> {
        let recent = self.groups.iter().filter(|it| it.time + RECENT_SECONDS > now);
        recent.max_by_key(|it| (it.ongoing, it.request)).cloned()
    }
}
