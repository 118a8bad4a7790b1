//! Whether a turn missed the cache of the one before it, by how many tokens, and for which one cause.

use std::time::{Duration, SystemTime};

use super::compare::Finding;
use super::diagnosis::{CacheMiss, Place, Site};
use super::savings::BYTES_PER_TOKEN;
use crate::conversation::store::LeftInCache;
use crate::wire::api::reply::Usage;
use crate::wire::cache::CacheCause;
use crate::wire::cache::forecast::ROUNDING_TOKENS;
use crate::wire::models::ModelFacts;

/// The shortest time that any provider is known to keep a cache.
const SHORTEST_LIFETIME: Duration = Duration::from_secs(300);
/// The commonest minimum, for a model whose own is not known.
const USUAL_MINIMUM: u64 = 1024;

/// What is known of the turn before.
pub(super) struct Previous {
    pub usage: Option<Usage>,
    pub left: Option<LeftInCache>,
    /// Whether it needed a breakpoint on its history, and had none.
    pub is_unmarked: bool,
}

/// The miss of a turn that arrived `at` that time, and its tokens. The provider's counts have the
/// last word: it may hold a changed prefix from another conversation, or have dropped an unchanged one.
pub(super) fn judge(
    finding: Option<Finding>,
    previous: Previous,
    usage: Option<Usage>,
    at: SystemTime,
    facts: &ModelFacts,
) -> Option<(CacheMiss, u64)> {
    let (Some(before), Some(usage @ Usage { cached: Some(cached), .. })) = (previous.usage, usage)
    else {
        return finding.map(|finding| by_bytes(finding, previous.usage, usage));
    };
    let left = previous.left;
    let held = before.cached.unwrap_or(0).saturating_add(before.written);
    // After its last breakpoint, a client puts what it will not send again.
    let kept = if before.written > 0 && !previous.is_unmarked { held } else { before.input };
    let lasting = before.input.saturating_sub(left.map_or(0, |it| it.passing));
    // A request that got shorter does not pay again for what it left out.
    let due = kept.min(lasting).min(usage.input);
    let tokens = due.saturating_sub(cached);
    let is_rounding = cached > 0 && tokens <= ROUNDING_TOKENS.min(due / 10);
    let minimum = facts.cache_minimum().map(|it| it as u64);
    if tokens == 0 || is_rounding {
        return None;
    } else if held == 0 && cached == 0 && minimum.is_some_and(|it| due < it) {
        // It was too short to be cached, so a change costs nothing yet.
        return finding.map(|finding| (finding.miss, 0));
    }

    let has_read_all = cached + ROUNDING_TOKENS >= held;
    let idle = left.and_then(|it| at.duration_since(it.at).ok()).unwrap_or_default();
    let lifetime = left.and_then(|it| it.lifetime);
    let may_have_expired = lifetime.is_none() && idle >= SHORTEST_LIFETIME;
    let spares_start = |it: &Finding| {
        let spared = it.cached_bytes.saturating_sub(it.lost_bytes) / BYTES_PER_TOKEN;
        spared as u64 >= minimum.unwrap_or(USUAL_MINIMUM) && before.cached > Some(0)
    };
    let miss = match finding {
        _ if previous.is_unmarked && has_read_all && (finding.is_none() || held == 0) => {
            no_breakpoint()
        }
        _ if lifetime.is_some_and(|kept| idle >= kept) => expired(idle, facts),
        Some(it) if may_have_expired && cached == 0 && spares_start(&it) => expired(idle, facts),
        Some(finding) => finding.miss,
        None if tokens <= ROUNDING_TOKENS.max(facts.cache_block()) => return None,
        None if held == 0 && minimum.is_none() && due < USUAL_MINIMUM => return None,
        None if left.is_some_and(|it| it.passing > 0 && cached + ROUNDING_TOKENS >= it.lasting) => {
            tail_moved()
        }
        None if may_have_expired => expired(idle, facts),
        // It did not grow, so the provider left some of it out, as many do with old reasoning.
        None if usage.input <= before.input && cached > 0 && Some(cached) >= before.cached => {
            return None;
        }
        None => evicted(),
    };
    Some((miss, tokens))
}

/// For replies that do not say what was cached.
fn by_bytes(finding: Finding, before: Option<Usage>, usage: Option<Usage>) -> (CacheMiss, u64) {
    let Finding { miss, lost_bytes, cached_bytes } = finding;
    let tokens = before.map_or(lost_bytes.div_ceil(BYTES_PER_TOKEN) as u64, |before| {
        (before.input as f64 * lost_bytes as f64 / cached_bytes.max(1) as f64) as u64
    });
    (miss, tokens.min(usage.map_or(u64::MAX, Usage::uncached)))
}

fn no_breakpoint() -> CacheMiss {
    let fix = "Claude caches only up to a breakpoint: switch on the client's prompt caching, so that \
        it puts `cache_control` on its last message";
    CacheMiss::new(CacheCause::NoBreakpoint.as_str(), Site::Unmarked, fix)
}

fn expired(idle: Duration, facts: &ModelFacts) -> CacheMiss {
    let fix = match facts.is_claude() {
        true => {
            "after a pause, compact or start a new session; if most pauses are under an hour, have \
            the client ask for the one-hour cache"
        }
        false => {
            "after a pause, compact or start a new session; or have the client ask for a longer \
            cache lifetime"
        }
    };
    CacheMiss::new("expired", Place { idle: Some(idle), ..Site::Idle.into() }, fix)
}

fn tail_moved() -> CacheMiss {
    let fix = "a tool loop is billed again when the tail or the client's context before it moves on; \
        if loops are long, do without `--placement tail`, and send Ollama a system message";
    CacheMiss::new("tail-moved", Site::BehindTail, fix)
}

fn evicted() -> CacheMiss {
    let fix = "the provider dropped the cache, or routed elsewhere: pin one provider or replica, or \
        give a local server more slots or cache memory";
    CacheMiss::new("evicted", Site::Nowhere, fix)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn after_a_pause_a_change_is_not_blamed_for_the_loss_of_what_came_before_it() {
        let cause = |idle, lost_bytes, cached| {
            let usage =
                |cached| Some(Usage { input: 5000, cached: Some(cached), ..Usage::default() });
            let at = SystemTime::UNIX_EPOCH;
            let left = Some(LeftInCache { at, lifetime: None, passing: 0, lasting: 5000 });
            let miss = CacheMiss::new("timestamp", Site::RemovedLines, "");
            let finding = Some(Finding { miss, lost_bytes, cached_bytes: 20_000 });
            let previous = Previous { usage: usage(3000), left, is_unmarked: false };
            let at = at + Duration::from_secs(idle);
            judge(finding, previous, usage(cached), at, &ModelFacts::default()).unwrap().0.cause
        };
        assert_eq!(cause(300, 8000, 0), "expired");
        assert_eq!(
            [cause(299, 8000, 0), cause(300, 19_000, 0), cause(300, 8000, 3000)],
            ["timestamp"; 3]
        );
    }
}
