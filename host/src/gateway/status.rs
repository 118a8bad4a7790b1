//! What the gateway tells of itself: the answers of `/api/cache` and `/api/captures`.

use std::collections::{BTreeMap, BTreeSet};
use std::iter::Sum;
use std::ops::{AddAssign, Neg};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(crate) use crate::conversation::store::StoreStatus;
use crate::wire::api::reply::Usage;
use crate::wire::prices::Prices;

/// Tokens, and their worth at list prices. A saving is negative if it is a loss.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Amount {
    pub tokens: i64,
    /// US dollars, for the models that have a price. Null if none has.
    pub dollars: Option<f64>,
}

impl Amount {
    /// How many more tokens go uncached with `usage` than with `other`, and how much more it costs.
    pub fn between(usage: Usage, other: Usage, prices: Prices) -> Self {
        Self {
            tokens: usage.uncached() as i64 - other.uncached() as i64,
            dollars: prices.cost(usage).zip(prices.cost(other)).map(|(a, b)| a - b),
        }
    }

    /// Orders by dollars, and then by tokens.
    pub fn rank(self) -> (i64, i64) {
        ((self.dollars.unwrap_or(0.0) * 1e9).round() as i64, self.tokens)
    }
}

impl AddAssign for Amount {
    fn add_assign(&mut self, other: Self) {
        self.tokens = self.tokens.saturating_add(other.tokens);
        self.dollars = self.dollars.into_iter().chain(other.dollars).reduce(|a, b| a + b);
    }
}

impl Neg for Amount {
    type Output = Self;

    fn neg(self) -> Self {
        Self { tokens: -self.tokens, dollars: self.dollars.map(Neg::neg) }
    }
}

impl Sum for Amount {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        let mut total = Self::default();
        amounts.for_each(|amount| total += amount);
        total
    }
}

/// The provider's cache, as the gateway has seen it since this process started.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct CacheStatus {
    /// Whether the server has an upstream.
    pub gateway: bool,
    /// The input and the output that replies reported.
    pub spent: Amount,
    /// The part of that which missed the cache.
    pub lost: Amount,
    /// The same by cause, the costliest first.
    pub losses: Vec<Loss>,
    /// An estimate of what the requests would have cost as received, less what they cost as sent.
    /// Null until a reply says what was cached.
    pub saved: Option<Amount>,
    /// The one change that would save most.
    pub advice: Option<Advice>,
    /// Replies whose figures are not known.
    pub unknown: Vec<Unknown>,
    /// Models that have tokens and no price.
    pub unpriced: BTreeSet<String>,
    /// Where the built-in prices are from, and their date.
    pub prices: String,
    /// Finished calls to a model, retries and failures included.
    pub requests: u64,
    /// Calls that failed.
    pub errors: u64,
    /// Calls whose reply was read.
    pub replies: u64,
    /// For each API, the requests that were `overlaid`, had `no-plugin` or were `unreadable`.
    pub treatments: BTreeMap<String, BTreeMap<String, u64>>,
    /// Calls on paths that cannot take an overlay, by path. `(other)` once there are too many.
    pub unedited: BTreeMap<String, u64>,
    /// Requests whose history was too long to follow.
    pub untracked: u64,
    /// Retries after narration, by outcome.
    pub retries: BTreeMap<String, u64>,
    /// It includes the next two.
    pub input_tokens: u64,
    /// Read from the cache.
    pub cached_tokens: u64,
    /// Written to it.
    pub written_tokens: u64,
    /// Cached over input tokens, at the upstreams that say what was cached. Null until one does.
    pub hit_rate: Option<f64>,
    /// Conversations that are remembered.
    pub conversations: usize,
    /// How many of them hold each plugin, by `name@version`.
    pub leases: BTreeMap<String, usize>,
    /// The same figures for each upstream, client and model.
    pub traffic: Vec<TrafficStatus>,
    /// Bundled overlays that are off, and would have acted on that traffic.
    #[serde(default)]
    pub suggested_overlays: Vec<SuggestedOverlay>,
    /// The latest breaks, newest first.
    pub breaks: Vec<CacheBreak>,
    pub append_only: AppendOnlyStatus,
    pub store: StoreStatus,
    /// The variants that have had a turn, `default` among them.
    pub variants: Vec<VariantStatus>,
}

/// The misses that have one cause.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Loss {
    pub cause: String,
    pub count: u64,
    pub lost: Amount,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Advice {
    pub change: String,
    /// An estimate for a flag of ours. For any other change, the most that it would have saved.
    pub saves: Amount,
}

/// The replies whose figures are not known for one reason.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Unknown {
    pub reason: String,
    pub replies: u64,
    pub why: String,
}

/// A bundled overlay that the operator has switched neither on nor off.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
pub(crate) struct SuggestedOverlay {
    pub name: String,
    /// The models in the traffic that it is for.
    pub models: BTreeSet<String>,
    pub requests: u64,
    /// What switches it on.
    pub flag: String,
}

/// The turns of one variant. A rate is null until a turn has shown it.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct VariantStatus {
    pub name: String,
    pub conversations: u64,
    /// Turns that got a reply.
    pub turns: u64,
    /// Turns that failed.
    pub errors: u64,
    /// It includes the cached ones.
    pub input_tokens: u64,
    pub cached_tokens: u64,
    pub output_tokens: u64,
    pub error_rate: Option<Rate>,
    /// The share of input tokens, where the reply says how many were cached.
    pub cached_rate: Option<Rate>,
    /// The share of turns.
    pub tool_call_rate: Option<Rate>,
    /// The share of the turns that `--retry-narration` reads.
    pub narration_rate: Option<Rate>,
}

/// From 0 to 1, with its 95% interval over conversations.
#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Rate {
    pub value: f64,
    pub low: f64,
    pub high: f64,
}

impl VariantStatus {
    pub fn rates(&self) -> [(&'static str, Option<Rate>); 4] {
        [
            ("errors", self.error_rate),
            ("cached", self.cached_rate),
            ("tool-calls", self.tool_call_rate),
            ("narration", self.narration_rate),
        ]
    }
}

/// What `--append-only` has done, or could have done. Every count of tokens is an estimate.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct AppendOnlyStatus {
    pub enabled: bool,
    /// While it is on: the net saving.
    pub saved: Amount,
    /// While it is off: the net saving that it would have made.
    pub savable: Amount,
    /// The tokens of those two.
    pub saved_tokens: i64,
    pub savable_tokens: i64,
    /// By their `X-Prompt-Host-Cache`.
    pub turns: BTreeMap<String, u64>,
    /// By reason.
    pub rebases: BTreeMap<String, u64>,
}

/// One client's use of one model at one upstream.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct TrafficStatus {
    pub upstream: String,
    pub client: String,
    /// `(other)` once there are too many, and empty for a body that cannot be read.
    pub model: String,
    /// The first few of a client that has no profile.
    pub user_agents: BTreeSet<String>,
    pub spent: Amount,
    pub lost: Amount,
    /// Null until a reply says how much was cached.
    pub hit_rate: Option<f64>,
    pub requests: u64,
    /// By the upstream's status, or by our code if it gave no whole reply.
    pub errors: BTreeMap<String, u64>,
    /// Requests with each code in their `X-Prompt-Host-Problem`.
    pub problems: BTreeMap<String, u64>,
    /// It includes the next two.
    pub input_tokens: u64,
    pub cached_tokens: u64,
    pub written_tokens: u64,
    pub output_tokens: u64,
    pub breaks: u64,
    /// The same breaks, by cause.
    pub break_causes: BTreeMap<String, u64>,
    /// The tokens of `lost`.
    pub rebilled_tokens: u64,
}

/// One request that lost the cache of the one before it.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub(crate) struct CacheBreak {
    /// Seconds since 1970.
    pub time: u64,
    pub model: String,
    /// As `host diff` names it, or `expired`, `evicted`, `tail-moved`, `rebase` or `update`.
    pub cause: String,
    /// Where the two requests part. It quotes none of the client's text, but for a heading under
    /// `--capture`.
    pub place: String,
    pub fix: String,
    /// The input tokens that were billed again. An estimate, if the reply does not say what was cached.
    pub tokens: u64,
    /// What they cost above a read from the cache. Null if the model has no price.
    pub dollars: Option<f64>,
    pub upstream: String,
    pub client: String,
    pub conversation: String,
    /// The request's number, which its capture has too.
    pub request: u64,
}

/// A request that `--capture` kept.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct CaptureListing {
    /// From 1, in the order of arrival.
    pub number: u64,
    /// Seconds since 1970.
    pub time: u64,
    pub upstream: String,
    pub client: String,
    pub model: String,
    /// Null for a request that is no turn of a conversation.
    pub conversation: Option<String>,
    /// The turns that extend each other's history share one.
    pub line: Option<String>,
    pub side_call: bool,
    /// Empty for a body that cannot be read.
    pub variant: String,
    /// As `name@version`.
    pub plugins: Vec<String>,
    pub problems: Vec<String>,
}

/// A captured request's bodies, without the credentials that a body can hold.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct CapturedBodies {
    /// As the client sent it, but not compressed.
    pub received: String,
    /// As the upstream got it.
    pub sent: String,
}

pub(crate) fn seconds_since_1970() -> u64 {
    std::time::SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_secs())
}
