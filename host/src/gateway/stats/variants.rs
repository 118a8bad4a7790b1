//! How the conversations of each variant have fared, as rates with their 95% intervals.
//!
//! A conversation's turns are alike, so a thousand turns of three conversations say little. Each
//! interval is Wilson's, for the number of independent turns that would vary as much as these do.

use std::collections::BTreeMap;

use quick_cache::unsync::Cache;

use super::event::{Event, ReplyFigures};
use crate::apply::key::Key;
use crate::gateway::status::{Rate, VariantStatus};
use crate::wire::api::reply::Usage;

/// A conversation that is idle for longer than it takes this many others to come counts as a new one.
const MAX_CONVERSATIONS: usize = 20_000;

/// Each array has the measures in the order of [`VariantStatus::rates`].
pub(super) struct Variants {
    by_name: BTreeMap<String, (VariantStatus, [Sums; 4])>,
    /// By the conversation and its variant.
    shares: Cache<Key, [Share; 4]>,
}

impl Default for Variants {
    fn default() -> Self {
        Self { by_name: BTreeMap::new(), shares: Cache::new(MAX_CONVERSATIONS) }
    }
}

impl Variants {
    /// Only a turn's first attempt counts, since a retry is not the variant's own doing.
    pub fn count(&mut self, event: &Event) {
        let has_outcome = event.first.reply.is_some() || event.first.error.is_some();
        let Some(branch) = event.branch.filter(|_| has_outcome) else { return };
        let (status, sums) = self.by_name.entry(event.variant.clone()).or_insert_with_key(|name| {
            (VariantStatus { name: name.clone(), ..VariantStatus::default() }, Default::default())
        });
        // Each is a part and a whole.
        let measures = match event.first.reply {
            Some(ReplyFigures { usage, calls_tool }) => {
                let Usage { input, cached, output, .. } = usage.unwrap_or_default();
                status.turns += 1;
                status.input_tokens += input;
                status.cached_tokens += cached.unwrap_or(0);
                status.output_tokens += output;
                let narrated = (event.retry.is_some().into(), event.may_retry.into());
                [(0, 1), cached.map_or((0, 0), |it| (it, input)), (calls_tool.into(), 1), narrated]
            }
            None => {
                status.errors += 1;
                [(1, 1), (0, 0), (0, 0), (0, 0)]
            }
        };
        let key = branch.conversation.child("variant", event.variant.as_bytes());
        let known = self.shares.get(&key).copied();
        status.conversations += u64::from(known.is_none());
        let mut shares = known.unwrap_or_default();
        for ((sum, share), (part, whole)) in sums.iter_mut().zip(&mut shares).zip(measures) {
            sum.add(share, part as f64, whole as f64);
        }
        self.shares.insert(key, shares);
    }

    pub fn status(&self) -> Vec<VariantStatus> {
        let each = |(counts, sums): &(VariantStatus, [Sums; 4])| {
            let [error_rate, cached_rate, tool_call_rate, narration_rate] =
                sums.each_ref().map(Sums::rate);
            VariantStatus {
                error_rate,
                cached_rate,
                tool_call_rate,
                narration_rate,
                ..counts.clone()
            }
        };
        self.by_name.values().map(each).collect()
    }
}

/// One conversation's part of a rate.
#[derive(Clone, Copy, Default)]
struct Share {
    part: f64,
    whole: f64,
}

/// Sums over conversations, which are enough for the variance of the ratio.
#[derive(Default)]
struct Sums {
    conversations: f64,
    observations: f64,
    part: f64,
    whole: f64,
    part_squared: f64,
    part_by_whole: f64,
    whole_squared: f64,
}

impl Sums {
    /// Adds one observation to the conversation whose share is `own`.
    fn add(&mut self, own: &mut Share, part: f64, whole: f64) {
        let before = *own;
        *own = Share { part: before.part + part, whole: before.whole + whole };
        self.conversations += f64::from(before.whole == 0.0 && whole > 0.0);
        self.observations += f64::from(whole > 0.0);
        self.part += part;
        self.whole += whole;
        self.part_squared += own.part.powi(2) - before.part.powi(2);
        self.part_by_whole += own.part * own.whole - before.part * before.whole;
        self.whole_squared += own.whole.powi(2) - before.whole.powi(2);
    }

    /// `None` with no observation.
    fn rate(&self) -> Option<Rate> {
        let value = (self.whole > 0.0).then(|| (self.part / self.whole).clamp(0.0, 1.0))?;
        let freedom = self.conversations - 1.0;
        if freedom < 1.0 {
            return Some(Rate { value, low: 0.0, high: 1.0 });
        }
        let residuals = self.part_squared - 2.0 * value * self.part_by_whole
            + value.powi(2) * self.whole_squared;
        let variance = residuals.max(0.0) * self.conversations / freedom / self.whole.powi(2);
        let spread = value * (1.0 - value);
        // Where all turns agree, nothing shows that they are independent.
        let size = if spread == 0.0 { self.conversations } else { spread / variance };
        let size = size.min(self.observations);
        // Student's quantile, by the start of its series.
        let quantile = 1.96 + 2.37 / freedom + 2.82 / freedom.powi(2) + 5.55 / freedom.powi(3);
        let pull = quantile.powi(2) / size;
        let centre = (value + pull / 2.0) / (1.0 + pull);
        let radius = (pull * spread + pull.powi(2) / 4.0).sqrt() / (1.0 + pull);
        let (low, high) = (centre - radius, centre + radius);
        Some(Rate { value, low: low.clamp(0.0, value), high: high.clamp(value, 1.0) })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::Rng;
    use proptest::test_runner::TestRng;

    use super::*;

    fn rate_of(conversations: impl Iterator<Item = Vec<bool>>) -> Rate {
        let mut sums = Sums::default();
        for turns in conversations {
            let mut own = Share::default();
            turns.into_iter().for_each(|is_hit| sums.add(&mut own, is_hit.into(), 1.0));
        }
        sums.rate().unwrap()
    }

    #[test]
    fn more_turns_of_the_same_conversations_do_not_narrow_it() {
        let of = |turns| rate_of((0..100).map(|it| vec![it < 30; turns]));
        for Rate { value, low, high } in [of(1), of(50)] {
            // Wilson's interval for 30 of 100 is 0.219 to 0.396.
            assert!(value == 0.3 && (low - 0.219).abs() < 0.003 && (high - 0.396).abs() < 0.003);
        }
        let Rate { low, high, .. } = rate_of([vec![true; 1000]].into_iter());
        assert_eq!((low, high), (0.0, 1.0));
    }

    #[test]
    fn it_holds_the_true_rate_about_nineteen_times_in_twenty() {
        let mut random = TestRng::deterministic_rng(Default::default());
        let mut unit = || f64::from(random.next_u32()) / f64::from(u32::MAX);
        let covers = (0..1000).filter(|_| {
            // Each conversation has a leaning of its own, and their mean is a third.
            let conversations = (0..30).map(|_| {
                let (leaning, turns) = (unit().powi(2), 1 + (20.0 * unit()) as usize);
                (0..turns).map(|_| unit() < leaning).collect()
            });
            let Rate { low, high, .. } = rate_of(conversations);
            (low..=high).contains(&(1.0 / 3.0))
        });
        assert!((925..=980).contains(&covers.count()));
    }
}
