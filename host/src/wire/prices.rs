//! What a model's tokens cost: the operator's `[prices]`, then our dated table.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use schemars::JsonSchema;
use serde::Deserialize;

use super::api::reply::Usage;
use crate::base::diagnostic::Code;
use crate::base::glob::ByModel;
use crate::base::layered::layered;
use crate::base::model_id::ModelId;
use crate::base::parse::from_toml;

/// Each provider that keeps a cache for an hour charges this many times its input price to write it.
const HOUR_WRITE_FACTOR: f64 = 2.0;

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Table {
    source: String,
    as_of: String,
    rows: Vec<(String, u64, Dollars, Dollars, Dollars, Dollars)>,
}

static BUILT_IN: LazyLock<Table> = LazyLock::new(|| {
    from_toml(include_str!("prices.toml"), &[], Code::INVALID_CONFIG).expect("the table is valid")
});

/// For each id, its prices from the longest requests down, with the input that each must exceed.
static TIERS: LazyLock<BTreeMap<&str, Vec<(u64, Price)>>> = LazyLock::new(|| {
    let mut tiers = BTreeMap::<_, Vec<_>>::new();
    for (ids, over, input, cached, written, output) in &BUILT_IN.rows {
        let [input, cached, written, output] = [*input, *cached, *written, *output].map(Some);
        for id in ids.split(' ') {
            tiers.entry(id).or_default().push((*over, Price { input, cached, written, output }));
        }
    }
    tiers
});

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "f64")]
struct Dollars(f64);

impl TryFrom<f64> for Dollars {
    type Error = &'static str;

    fn try_from(number: f64) -> Result<Self, Self::Error> {
        let expected = "expected US dollars for a million tokens, from 0 to 1000000";
        (0.0..=1e6).contains(&number).then_some(Self(number)).ok_or(expected)
    }
}

layered! {
    /// US dollars for a million tokens. A model has a price once `input` and `output` are known.
    #[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
    #[serde(deny_unknown_fields)]
    pub(crate) struct Price {
        /// Input that is neither read from the cache nor written to it.
        input: Option<Dollars>,
        /// Input that is read from the cache. Default: `input`.
        cached: Option<Dollars>,
        /// Input that is written to the cache. Default: `input`.
        written: Option<Dollars>,
        output: Option<Dollars>,
    }
}

/// The prices of one model. The default has none.
#[derive(Clone, Copy, Default)]
pub(crate) struct Prices {
    own: Price,
    tiers: &'static [(u64, Price)],
}

impl Prices {
    /// `aliases` and `overrides` are the operator's, whose tables may also name an alias.
    pub fn of(model: &str, aliases: &BTreeMap<String, String>, overrides: &ByModel<Price>) -> Self {
        let (id, unaliased) = (ModelId::with_aliases(model, aliases), ModelId::new(model));
        Self {
            own: overrides.matching(&[&id, &unaliased]).fold(Price::default(), Price::or),
            tiers: id.names().find_map(|name| TIERS.get(undated(name))).map_or(&[], Vec::as_slice),
        }
    }

    /// In US dollars. `None` if the model has no price.
    pub fn cost(&self, usage: Usage) -> Option<f64> {
        let tier = self.tiers.iter().find(|(over, _)| usage.input > *over).or(self.tiers.last());
        let price = tier.map_or(self.own, |(_, price)| self.own.or(price));
        let input = price.input?;
        let parts = [
            (usage.uncached() - usage.written, input.0),
            (usage.cached.unwrap_or(0), price.cached.unwrap_or(input).0),
            (usage.written - usage.written_for_hour, price.written.unwrap_or(input).0),
            (usage.written_for_hour, HOUR_WRITE_FACTOR * input.0),
            (usage.output, price.output?.0),
        ];
        Some(parts.iter().map(|(tokens, price)| *tokens as f64 * price).sum::<f64>() / 1e6)
    }
}

/// `gpt-5.4-2026-03-05` is `gpt-5.4`.
fn undated(name: &str) -> &str {
    let is_date = |rest: &str| rest.len() >= 6 && rest.chars().all(|c| c.is_numeric() || c == '-');
    name.rsplit_once("-20").filter(|(_, rest)| is_date(rest)).map_or(name, |(name, _)| name)
}

/// Where our table is from, and its date.
pub(crate) fn table_credit() -> String {
    format!("{}, {}", BUILT_IN.source, BUILT_IN.as_of)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cost(model: &str, overrides: &str, usage: Usage) -> Option<f64> {
        let aliases = [("prod".into(), "gpt-5.4".into())].into();
        let cost = Prices::of(model, &aliases, &toml::from_str(overrides).unwrap()).cost(usage);
        cost.map(|dollars| (dollars * 1e6).round())
    }

    #[test]
    fn each_kind_of_token_has_its_price_however_the_id_is_spelt() {
        let usage = Usage {
            input: 1110,
            cached: Some(1000),
            written: 100,
            written_for_hour: 20,
            output: 1,
        };
        for model in ["claude-sonnet-4-6", "us.anthropic.claude-sonnet-4-5-20250929-v1:0"] {
            assert_eq!(cost(model, "", usage), Some(30.0 + 300.0 + 300.0 + 120.0 + 15.0));
        }
        assert_eq!(cost("claude-sonnet-4-60", "", usage), None);
    }

    #[test]
    fn a_long_request_has_its_own_prices_and_the_operators_win() {
        let of = |input| Usage { input, cached: Some(0), output: 10, ..Usage::default() };
        for model in ["prod", "openai/GPT-5.4", "gpt-5.4-2026-03-05"] {
            assert_eq!(cost(model, "", of(272_000)), Some(680_000.0 + 150.0));
            assert_eq!(cost(model, "", of(272_001)), Some(1_360_005.0 + 225.0));
            assert_eq!(cost(model, "'gpt-*'.input = 1", of(100)), Some(100.0 + 150.0));
        }
        assert_eq!(cost("acme", "acme.input = 1", of(100)), None);
        assert_eq!(cost("acme", "acme = { input = 1, output = 2 }", of(100)), Some(120.0));
    }
}
