//! Which entries a list keeps, and which of those a query gets.

use std::cmp::Ordering;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::gateway::status::Amount;

/// How many entries a list keeps for each order, in which the least is first.
pub(super) type Quotas<T, const N: usize> = [(usize, fn(&T, &T) -> Ordering); N];

/// Which entries to list.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct LogQuery {
    pub(super) order: Order,
    client: Option<String>,
    model: Option<String>,
    variant: Option<String>,
    /// The most entries in each list.
    limit: Option<usize>,
}

/// Which conversations come first.
#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[schemars(inline)]
pub(super) enum Order {
    /// Those that began last, so that a turn moves no row.
    #[default]
    Latest,
    Spent,
    Lost,
}

impl LogQuery {
    /// The first entries whose client, model and variant fit, and how many more fit.
    pub(super) fn select<'a, T: Clone + 'a>(
        &self,
        entries: impl Iterator<Item = &'a T>,
        names: fn(&T) -> [&String; 3],
        order: impl Fn(&T, &T) -> Ordering,
    ) -> (Vec<T>, usize) {
        let wanted = [&self.client, &self.model, &self.variant];
        let fits = |entry: &&T| {
            let mut pairs = wanted.iter().zip(names(entry));
            pairs.all(|(wanted, name)| wanted.as_ref().is_none_or(|it| it == name))
        };
        let mut all = Vec::from_iter(entries.filter(fits));
        all.sort_by(|a, b| order(a, b));
        let omitted = all.drain(self.limit.unwrap_or(usize::MAX).min(all.len())..).len();
        (all.into_iter().cloned().collect(), omitted)
    }
}

/// Takes out the entries that are in no quota. It waits until there are a quarter too many, so that
/// few requests pay for the sorting.
pub(super) fn trim<T, const N: usize>(list: &mut Vec<T>, quotas: Quotas<T, N>) -> Vec<T> {
    let most: usize = quotas.iter().map(|(count, _)| count).sum();
    if list.len() <= most + most / 4 {
        return Vec::new();
    }
    let mut kept = 0;
    for (count, order) in quotas {
        list[kept..].select_nth_unstable_by(count, order);
        kept += count;
    }
    list.split_off(kept)
}

/// The costlier is the lesser, and so comes first.
pub(super) fn by_cost(one: Amount, other: Amount) -> Ordering {
    other.rank().cmp(&one.rank())
}
