//! A rate with its 95% interval, where the unit of chance is the conversation.
//!
//! A conversation's turns are alike, so a thousand turns of three conversations say little. This is
//! Wilson's interval for the number of independent turns that would vary as much as these do.

use crate::gateway::status::Rate;

/// One conversation's part of a rate.
#[derive(Clone, Copy, Default)]
pub(super) struct Share {
    pub part: f64,
    pub whole: f64,
}

/// Sums over conversations, which are enough for the variance of the ratio.
#[derive(Default)]
pub(super) struct Sums {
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
    pub fn add(&mut self, own: &mut Share, part: f64, whole: f64) {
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
    pub fn rate(&self) -> Option<Rate> {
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
