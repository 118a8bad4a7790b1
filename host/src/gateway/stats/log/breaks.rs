//! Cache breaks, grouped by who had them, their cause and their place.

use schemars::JsonSchema;
use serde::Serialize;

use super::selection::{LogQuery, Quotas, by_cost, trim};
use crate::apply::RebaseReason;
use crate::gateway::diagnosis::{CacheMiss, Place, Site};
use crate::gateway::status::{Amount, CacheBreak};
use crate::wire::cache::RequestPart;

const QUOTAS: Quotas<BreakGroup, 2> =
    [(25, |a, b| b.latest.request.cmp(&a.latest.request)), (50, |a, b| by_cost(a.lost, b.lost))];

/// Breaks of one client, model and variant, with one cause and one place.
#[derive(Clone, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(super) struct BreakGroup {
    pub count: u64,
    #[serde(flatten)]
    pub lost: Amount,
    variant: String,
    /// Set if their turns were rebased.
    rebase_reason: Option<RebaseReason>,
    pub latest: CacheBreak,
    #[serde(skip)]
    place: (Site, Option<usize>),
}

#[derive(Default)]
pub(super) struct Breaks {
    groups: Vec<BreakGroup>,
    /// How many breaks are no longer listed.
    pub dropped: u64,
    pub dropped_loss: Amount,
}

impl Breaks {
    pub fn add(
        &mut self,
        latest: &CacheBreak,
        miss: &CacheMiss,
        variant: &str,
        rebase_reason: Option<RebaseReason>,
    ) {
        let place = (miss.place.site.clone(), fixed_number(&miss.place));
        let earlier = self.groups.iter().position(|group| {
            (&group.place, &*group.variant, group.rebase_reason) == (&place, variant, rebase_reason)
                && kind_of(&group.latest) == kind_of(latest)
        });
        let earlier = earlier.map(|index| self.groups.swap_remove(index));
        let (count, mut lost) = earlier.map(|it| (it.count, it.lost)).unwrap_or_default();
        lost += miss.lost;
        let (count, variant, latest) = (count + 1, variant.into(), latest.clone());
        self.groups.push(BreakGroup { count, lost, variant, rebase_reason, latest, place });
        for group in trim(&mut self.groups, QUOTAS) {
            self.dropped += group.count;
            self.dropped_loss += group.lost;
        }
    }

    pub fn select(&self, query: &LogQuery) -> (Vec<BreakGroup>, usize) {
        query.select(
            self.groups.iter(),
            |it| [&it.latest.client, &it.latest.model, &it.variant],
            |a, b| by_cost(a.lost, b.lost).then(b.latest.request.cmp(&a.latest.request)),
        )
    }
}

fn kind_of(found: &CacheBreak) -> [&str; 4] {
    [&found.upstream, &found.client, &found.model, &found.cause]
}

/// The number that tells one place of a site from another. A message's moves on with each turn.
fn fixed_number(place: &Place) -> Option<usize> {
    match place.site {
        Site::Part(RequestPart::Message, _) => None,
        _ => place.index.or(place.line),
    }
}
