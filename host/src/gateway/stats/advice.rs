//! What the misses have cost, by cause, and the one change that would save most.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::event::Treatment;
use crate::gateway::diagnosis::CacheMiss;
use crate::gateway::status::{Advice, Amount, CacheStatus, Loss};
use crate::wire::cache::CacheCause;

/// The cause of a miss at an update that append-only has written anew.
pub(crate) const UPDATE_CAUSE: &str = "update";

/// The count and the cost, by cause, client and fix. No client chooses any of these words.
#[derive(Default)]
pub(super) struct Losses(BTreeMap<(&'static str, String, String), (u64, Amount)>);

impl Losses {
    pub fn count(&mut self, client: &str, miss: &CacheMiss) {
        let (count, lost) =
            self.0.entry((miss.cause, client.into(), miss.fix.clone())).or_default();
        *count += 1;
        *lost += miss.lost;
    }

    /// The costliest first.
    pub fn by_cause(&self) -> Vec<Loss> {
        let all = Vec::from_iter(self.0.iter().map(|((cause, ..), figures)| (*cause, *figures)));
        let mut losses = Vec::from_iter(all.chunk_by(|a, b| a.0 == b.0).map(|group| Loss {
            cause: group[0].0.into(),
            count: group.iter().map(|(_, (count, _))| count).sum(),
            lost: group.iter().map(|(_, (_, lost))| *lost).sum(),
        }));
        losses.sort_by_key(|loss| Reverse(loss.lost.rank()));
        losses
    }

    pub fn advice(&self, status: &CacheStatus) -> Option<Advice> {
        let unavoidable = [CacheCause::Compaction.as_str(), UPDATE_CAUSE];
        let fixes = self.0.iter().filter(|((cause, ..), _)| !unavoidable.contains(cause));
        let fix = fixes.max_by_key(|(_, (_, lost))| lost.rank()).map(
            |((cause, client, fix), (_, lost))| Advice {
                change: format!("for `{cause}` in the client `{client}`: {fix}"),
                saves: *lost,
            },
        );
        // A flag is far less work than a change in a client, so it need save only half as much.
        let worth =
            |saves: Amount| Some(saves.rank()).map(|(dollars, tokens)| (2 * dollars, 2 * tokens));
        let flag = flag_advice(status)
            .filter(|flag| worth(flag.saves) >= fix.as_ref().map(|it| it.saves.rank()));
        flag.or(fix).filter(|advice| advice.saves.rank() > (0, 0))
    }
}

fn flag_advice(CacheStatus { append_only: flag, treatments, .. }: &CacheStatus) -> Option<Advice> {
    // The net saving has the overlays' own tokens in it, for which the flag is not to blame.
    let is_bare = !treatments.values().any(|it| it.contains_key(Treatment::Overlaid.as_str()));
    let (change, saves) = match flag.enabled {
        true if is_bare => ("do without `--append-only`", -flag.saved),
        true => return None,
        false => ("add `--append-only`", flag.savable),
    };
    Some(Advice { change: change.into(), saves })
}
