//! How the conversations of each variant have fared.

mod rate;

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use quick_cache::unsync::Cache;

use super::key::Key;
use super::metrics::{Labels, add};
use super::status::VariantStatus;
use crate::wire::reply::Usage;
use rate::{Share, Sums};

/// One that is idle for longer than it takes this many others to come counts as a new one.
const MAX_CONVERSATIONS: usize = 20_000;

pub(crate) struct Arms {
    state: Mutex<State>,
    counts: Family<Labels<2>, Counter>,
    rates: Family<Labels<3>, Gauge<f64, AtomicU64>>,
}

struct State {
    by_variant: BTreeMap<String, (VariantStatus, [Sums; 4])>,
    /// By the conversation and its variant.
    shares: Cache<Key, [Share; 4]>,
}

#[derive(Clone, Copy)]
enum Measure {
    Errors,
    Cached,
    ToolCalls,
    Narration,
}

/// One turn's way to the figures of its variant.
#[derive(Clone)]
pub(crate) struct Arm {
    arms: Arc<Arms>,
    variant: String,
    conversation: Key,
}

impl Arms {
    pub fn register(to: &mut Registry) -> Arc<Self> {
        let state = State { by_variant: BTreeMap::new(), shares: Cache::new(MAX_CONVERSATIONS) };
        Arc::new(Self {
            state: Mutex::new(state),
            counts: add(to, "gateway_variant", "Conversations, turns, errors and tokens, by kind"),
            rates: add(to, "gateway_variant_rate", "Rates, with their 95% intervals"),
        })
    }

    pub fn arm(self: &Arc<Self>, variant: &str, conversation: Key) -> Arm {
        let conversation = conversation.with("variant", variant.as_bytes());
        Arm { arms: Arc::clone(self), variant: variant.into(), conversation }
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
        self.lock().by_variant.values().map(each).collect()
    }

    pub fn update_gauges(&self) {
        for status in self.status() {
            for (name, rate) in status.rates() {
                let bounds = rate
                    .iter()
                    .flat_map(|it| [("value", it.value), ("low", it.low), ("high", it.high)]);
                for (bound, value) in bounds {
                    let labels = [
                        ("variant", status.name.clone()),
                        ("rate", name.into()),
                        ("bound", bound.into()),
                    ];
                    self.rates.get_or_create(&labels).set(value);
                }
            }
        }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Arm {
    pub fn count_error(&self) {
        self.observe(&[(Measure::Errors, 1, 1)], |counts| vec![("errors", 1, &mut counts.errors)]);
    }

    /// For the model's first reply. `is_read` says whether narration in it would be seen.
    pub fn count_turn(&self, usage: Option<Usage>, calls_tool: bool, is_read: bool) {
        let Usage { input, cached, output, .. } = usage.unwrap_or_default();
        let measures = [
            (Measure::Errors, 0, 1),
            (Measure::Cached, cached.unwrap_or(0), cached.map_or(0, |_| input)),
            (Measure::ToolCalls, calls_tool.into(), 1),
            (Measure::Narration, 0, is_read.into()),
        ];
        self.observe(&measures, |counts| {
            vec![
                ("turns", 1, &mut counts.turns),
                ("input-tokens", input, &mut counts.input_tokens),
                ("cached-tokens", cached.unwrap_or(0), &mut counts.cached_tokens),
                ("output-tokens", output, &mut counts.output_tokens),
            ]
        });
    }

    /// For a turn that has been counted.
    pub fn count_narration(&self) {
        self.observe(&[(Measure::Narration, 1, 0)], |_| Vec::new());
    }

    fn observe(
        &self,
        measures: &[(Measure, u64, u64)],
        amounts: impl FnOnce(&mut VariantStatus) -> Vec<(&'static str, u64, &mut u64)>,
    ) {
        let count = |(kind, amount, total): (&str, u64, &mut u64)| {
            *total = total.saturating_add(amount);
            let labels = [("variant", self.variant.clone()), ("kind", kind.into())];
            self.arms.counts.get_or_create(&labels).inc_by(amount);
        };
        let State { by_variant, shares } = &mut *self.arms.lock();
        let (counts, sums) = by_variant.entry(self.variant.clone()).or_insert_with_key(|name| {
            (VariantStatus { name: name.clone(), ..VariantStatus::default() }, Default::default())
        });
        let known = shares.get(&self.conversation).copied();
        count(("conversations", known.is_none().into(), &mut counts.conversations));
        amounts(counts).into_iter().for_each(count);
        let mut own = known.unwrap_or_default();
        for (measure, part, whole) in measures {
            sums[*measure as usize].add(&mut own[*measure as usize], *part as f64, *whole as f64);
        }
        shares.insert(self.conversation, own);
    }
}
