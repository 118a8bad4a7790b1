//! What the provider's cache did with real traffic, and why it broke. Bodies stay in memory.

use std::collections::VecDeque;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::SystemTime;

use bytes::Bytes;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::registry::Registry;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::conversations::Key;
use super::metrics::{Labels, add};
use crate::base::diagnostic::{Code, Error, Result};
use crate::base::text::printable;
use crate::engine::memo::{Memo, Weigh};
use crate::wire::api::Api;
use crate::wire::body::Body;
use crate::wire::cache::{CacheChange, compare_bodies};
use crate::wire::document::Document;
use crate::wire::reply::Usage;

/// For the last request of each conversation.
const REMEMBERED_BYTES: usize = 32 << 20;
/// Comparing is a service to the operator, so under load it is skipped and never waited for.
const QUEUED: usize = 16;
const BREAKS_KEPT: usize = 20;

/// Providers round the count down to a block, so a small shortfall is no miss.
const ROUNDING_TOKENS: u64 = 128;
const SMALLEST_EVICTION_TOKENS: u64 = 1000;

/// The provider's cache, as the gateway has seen it since this process started.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub struct CacheStatus {
    /// Whether the server has an upstream.
    pub gateway: bool,
    /// Replies from the three model APIs, retries included.
    pub requests: u64,
    /// Of the replies that said how much was cached. It includes the next two.
    pub input_tokens: u64,
    /// Read from the cache.
    pub cached_tokens: u64,
    /// Written to it.
    pub written_tokens: u64,
    /// Cached over input tokens. Null until a reply gives them.
    pub hit_rate: Option<f64>,
    /// Conversations that are remembered.
    pub conversations: usize,
    /// The latest, newest first.
    pub breaks: Vec<CacheBreak>,
}

/// One request that lost the cache of the one before it.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct CacheBreak {
    /// Seconds since 1970.
    pub time: u64,
    pub model: String,
    /// As `host diff` names it, or `evicted`.
    pub cause: String,
    /// Where the two requests part. It names the tool or the section, and quotes no text.
    pub place: String,
    pub fix: String,
}

/// A request as the upstream got it.
pub(crate) struct Sent {
    /// The same for each turn of a conversation, even if its model or system text changes.
    pub thread: Key,
    pub api: Api,
    pub body: Bytes,
}

struct Exchange {
    sent: Sent,
    usage: Option<Usage>,
}

impl Weigh for Exchange {
    fn weight(&self) -> usize {
        self.sent.body.len()
    }
}

pub(crate) struct Diagnosis {
    requests: Counter,
    input_tokens: Counter,
    cached_tokens: Counter,
    written_tokens: Counter,
    skipped: Counter,
    latest: Arc<Mutex<VecDeque<CacheBreak>>>,
    queue: SyncSender<Exchange>,
}

impl Diagnosis {
    pub fn start(registry: &mut Registry) -> Result<Self> {
        let breaks: Family<Labels<1>, Counter> =
            add(registry, "gateway_cache_breaks", "Lost caches, by cause");
        let latest = Arc::new(Mutex::new(VecDeque::new()));
        let (queue, exchanges) = sync_channel::<Exchange>(QUEUED);
        let kept = Arc::clone(&latest);
        let comparing = move || {
            let last_of_thread: Memo<_, Exchange> = Memo::new(REMEMBERED_BYTES);
            for exchange in exchanges {
                let thread = exchange.sent.thread;
                if let Some(found) =
                    last_of_thread.get(&thread).and_then(|before| find_break(&before, &exchange))
                {
                    let cause = found.cause.clone();
                    tracing::info!(cause, "cache break");
                    let mut kept = kept.lock().unwrap_or_else(PoisonError::into_inner);
                    kept.push_front(found);
                    kept.truncate(BREAKS_KEPT);
                    breaks.get_or_create(&[("cause", cause)]).inc();
                }
                last_of_thread.insert(thread, exchange);
            }
        };
        std::thread::Builder::new()
            .name("cache-diagnosis".into())
            .spawn(comparing)
            .map_err(|error| Error::new(Code::HOST_FAULT, error.to_string()))?;
        Ok(Self {
            requests: add(registry, "gateway_replies", "Successful replies from the model APIs"),
            input_tokens: add(registry, "gateway_input_tokens", "Input tokens, cached or not"),
            cached_tokens: add(
                registry,
                "gateway_cached_tokens",
                "Input tokens read from the provider's cache",
            ),
            written_tokens: add(
                registry,
                "gateway_written_tokens",
                "Input tokens written to the provider's cache",
            ),
            skipped: add(
                registry,
                "gateway_comparisons_skipped",
                "Requests not compared, for load",
            ),
            latest,
            queue,
        })
    }

    /// `sent` is `None` for a request that the conversation's next turn will not continue.
    pub fn record(&self, sent: Option<Sent>, usage: Option<Usage>) {
        let usage = usage.filter(|usage| usage.cached.is_some());
        let Usage { input, cached, written, .. } = usage.unwrap_or_default();
        let cached = cached.unwrap_or(0);
        self.requests.inc();
        self.input_tokens.inc_by(input);
        self.cached_tokens.inc_by(cached);
        self.written_tokens.inc_by(written);
        if sent.is_some_and(|sent| self.queue.try_send(Exchange { sent, usage }).is_err()) {
            self.skipped.inc();
        }
    }

    pub fn status(&self, conversations: usize) -> CacheStatus {
        let (input_tokens, cached_tokens) = (self.input_tokens.get(), self.cached_tokens.get());
        CacheStatus {
            gateway: true,
            requests: self.requests.get(),
            input_tokens,
            cached_tokens,
            written_tokens: self.written_tokens.get(),
            hit_rate: (input_tokens > 0).then(|| cached_tokens as f64 / input_tokens as f64),
            conversations,
            breaks: self
                .latest
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .iter()
                .cloned()
                .collect(),
        }
    }
}

fn find_break(before: &Exchange, after: &Exchange) -> Option<CacheBreak> {
    let usages = before.usage.zip(after.usage);
    // The provider has the last word: two conversations may open alike, and each keep its cache.
    if usages.is_some_and(|(before, after)| {
        after
            .cached
            .is_some_and(|read| read > 0 && read.saturating_add(ROUNDING_TOKENS) >= before.input)
    }) {
        return None;
    }
    let [earlier, later] = [before, after].map(|it| Document::from_bytes(&it.sent.body).ok());
    let (earlier, later) = (earlier?, later?);
    let earlier = Body::new(before.sent.api, earlier.root()).ok()?;
    let later = Body::new(after.sent.api, later.root()).ok()?;
    let was_evicted = |(before, after): (Usage, Usage)| {
        after.input >= before.input
            && after.cached.map(|read| read.saturating_add(SMALLEST_EVICTION_TOKENS))
                <= before.cached
    };
    let (cause, place, fix) = match compare_bodies(&earlier, &later).breaking_change() {
        Some(change) => (change.cause.as_str(), place_of(change), change.fix),
        None if usages.is_some_and(was_evicted) => (
            "evicted",
            "the request did not change".into(),
            "the provider dropped it or routed elsewhere; ask for a longer cache lifetime, or send a cache key",
        ),
        None => return None,
    };
    Some(CacheBreak {
        time: SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_secs()),
        model: printable(&later.model(), 100),
        cause: cause.into(),
        place,
        fix: fix.into(),
    })
}

fn place_of(change: &CacheChange) -> String {
    let name = change.excerpt.as_ref().and_then(|excerpt| excerpt.name.as_ref());
    let details = [
        change.index.map(|index| format!(" {index}")),
        name.map(|name| format!(" `{name}`")),
        change.line.map(|line| format!(", line {line}")),
        change.byte.map(|byte| format!(", byte {byte}")),
    ];
    format!("{}{}", change.part, details.into_iter().flatten().collect::<String>())
}
