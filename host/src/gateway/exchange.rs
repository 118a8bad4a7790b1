//! One request's account, from its arrival to the end of its reply: the event that is counted, and
//! the turn that is stored.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::SystemTime;

use super::Gateway;
use super::compare::{Compared, Sent};
use super::diagnosis::{CacheMiss, Site};
use super::miss::{Previous, judge};
use super::savings::Estimate;
use super::stats::{Caller, Event, ReplyFigures, RetryOutcome, TurnFigures, UPDATE_CAUSE};
use super::status::Amount;
use crate::apply::{Appended, Binding, CacheOutcome};
use crate::base::diagnostic::{Code, Result};
use crate::conversation::bodies::LARGE_BODY_BYTES;
use crate::conversation::store::LeftInCache;
use crate::conversation::{Answered, Position, Turn};
use crate::wire::api::reply::{Reply, Unreported, Usage};
use crate::wire::cache::RequestPart;
use crate::wire::digest::Digest;
use crate::wire::models::ModelFacts;
use crate::wire::prices::Prices;

/// It is told how each attempt ends. Its event is counted once, at [`Self::finish`] or when it is
/// dropped.
pub(crate) struct Exchange {
    pub gateway: Arc<Gateway>,
    pub event: Event,
    /// `None` for a request that is no turn of a conversation.
    turn: Option<Box<PendingTurn>>,
    /// Whether the upstream has answered with success, and so has cached the request.
    is_accepted: bool,
    /// Whether the client has the start of a reply. It may leave after that without a failure.
    pub has_answered: bool,
    /// What the client has been given so far.
    given: Answered,
    is_counted: bool,
}

/// A request that is a turn of a conversation, until it is stored.
pub(crate) struct PendingTurn {
    pub position: Position,
    /// The names of the plugins that applied.
    pub plugins: Vec<String>,
    pub stored_overlay: Vec<Digest>,
    pub binding: Binding,
    pub appended: Option<Appended>,
    pub facts: Arc<ModelFacts>,
    /// `None` where the provider holds the history, so that no other form of it can be judged.
    pub estimate: Option<Arc<Estimate>>,
    pub arrived: SystemTime,
    pub stage: Stage,
}

pub(crate) enum Stage {
    Sending(Box<Sent>),
    Compared(Box<Compared>),
    /// It has been counted, and this is its record.
    Concluded(Box<Turn>),
    /// Its body could not be compared, so it is not stored.
    Abandoned,
}

impl Exchange {
    pub fn begin(gateway: &Arc<Gateway>, upstream: &str) -> Self {
        let event = Event {
            number: gateway.arrivals.fetch_add(1, Ordering::Relaxed) + 1,
            caller: Caller { upstream: upstream.into(), ..Caller::default() },
            ..Event::default()
        };
        Self {
            gateway: Arc::clone(gateway),
            event,
            turn: None,
            is_accepted: false,
            has_answered: false,
            given: Answered::default(),
            is_counted: false,
        }
    }

    pub fn make_turn(&mut self, turn: PendingTurn) {
        self.turn = Some(Box::new(turn));
    }

    /// Compares the request with the one before it, and then lets go of it. Run it beside the sending,
    /// so that it takes none of the client's time.
    pub async fn compare(&mut self) {
        let Some(turn) = &mut self.turn else { return };
        let Stage::Sending(sent) = std::mem::replace(&mut turn.stage, Stage::Abandoned) else {
            return;
        };
        let Position { previous, turn_id, .. } = &turn.position;
        let (gateway, previous, turn_id) = (Arc::clone(&self.gateway), previous.clone(), *turn_id);
        let (facts, estimate) = (Arc::clone(&turn.facts), turn.estimate.clone());
        let is_large = sent.body.len() > LARGE_BODY_BYTES;
        let compare = move || {
            gateway.bodies.compare(&sent, &facts, estimate.as_deref(), previous.as_deref(), turn_id)
        };
        let compared = if is_large {
            tokio::task::spawn_blocking(compare).await.ok().flatten()
        } else {
            // To wake another thread would take longer, so this one first writes the request.
            tokio::task::yield_now().await;
            compare()
        };
        if let Some(compared) = compared {
            turn.stage = Stage::Compared(Box::new(compared));
        }
    }

    /// The upstream has given the status of an attempt, or has failed to.
    pub fn received(&mut self, reply: &Result<reqwest::Response>) {
        match reply.as_ref().map(reqwest::Response::status) {
            Ok(status) if status.is_success() => self.is_accepted = true,
            Ok(status) => self.failed(status.as_str()),
            Err(error) => self.failed(error.code().as_str()),
        }
    }

    /// The request went a second time, so its next turn must give up the same thinking.
    pub fn dropped_thinking(&mut self) {
        self.event.note(Code::THINKING_DROPPED);
        if let Some(turn) = &mut self.turn {
            turn.binding = turn.binding.unrepeatable();
        }
    }

    /// For a stream, which its client may leave at any event.
    pub fn progressed(&mut self, reply: &Reply) {
        if self.given.ids.len() != reply.ids.len() {
            self.given = Answered { text: None, ..Answered::by(reply) };
        }
    }

    /// `error` is the upstream's status or our code. The client will ask again, so a turn that has
    /// had no reply is not stored.
    pub fn failed(&mut self, error: &str) {
        self.event.latest_attempt().error.get_or_insert_with(|| error.into());
        self.is_accepted = false;
    }

    /// Await it before the client has the reply's end, so that its next request finds this turn.
    pub async fn replied(&mut self, reply: &Reply) {
        if reply.is_error {
            return self.failed("error-reply");
        }
        let usage = reply.usage().map(|it| self.gateway.stats.complete(&self.event.caller, it));
        let silent = usage.is_ok_and(|it| it.cached.is_none()).then_some(Unreported::NoCachedCount);
        self.event.unreported = self.event.unreported.or(usage.err()).or(silent);
        let usage = usage.ok();
        self.event.latest_attempt().reply = Some(ReplyFigures { usage, calls_tool: reply.acts });
        self.given = Answered::by(reply);
        self.conclude(usage);
        self.store().await;
    }

    /// `first` is the reply that the retry followed.
    pub async fn retried(&mut self, outcome: RetryOutcome, first: &Reply) {
        self.event.retry_outcome = Some(outcome);
        match (outcome, &mut self.turn) {
            // The client gets `first` after all, so its next request holds nothing of the retry.
            (RetryOutcome::Failed, _) => self.given = Answered::by(first),
            (_, Some(turn)) => turn.binding = turn.binding.unrepeatable(),
            (_, None) => {}
        }
        self.store().await;
    }

    /// Counts the event. Call it before the client has the reply's end, so that the figures which it
    /// then asks for include this request.
    pub fn finish(&mut self) {
        if !std::mem::replace(&mut self.is_counted, true) {
            self.gateway.stats.record(&self.event);
        }
    }

    /// Gives whether this call was the one to conclude the turn.
    fn conclude(&mut self, usage: Option<Usage>) -> bool {
        let (gateway, prices) = (&self.gateway, self.event.prices);
        let figures = self.turn.as_mut().and_then(|turn| turn.conclude(gateway, usage, prices));
        figures.map(|figures| self.event.turn = Some(figures)).is_some()
    }

    async fn store(&self) {
        if let Some(turn) = &self.turn {
            turn.store(&self.gateway, &self.given).await;
        }
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        if self.is_accepted && self.event.treatment.is_some() && self.event.first.reply.is_none() {
            self.event.unreported = Some(Unreported::Unfinished);
        }
        if let Some(turn) =
            self.turn.as_ref().filter(|_| !self.is_accepted && self.event.turn.is_none())
        {
            self.gateway.bodies.forget(turn.position.turn_id);
        }
        // A client that leaves in mid-reply has still had its turn.
        if self.is_accepted
            && self.conclude(None)
            && let Some(turn) = self.turn.take()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let (gateway, given) = (Arc::clone(&self.gateway), std::mem::take(&mut self.given));
            runtime.spawn(async move { turn.store(&gateway, &given).await });
        }
        // A client that gives up waiting has had a failure, or an overlay that causes timeouts would
        // look healthy.
        if !self.has_answered {
            let is_ending = *self.gateway.is_ending.borrow();
            self.failed(if is_ending { Code::SHUTTING_DOWN.as_str() } else { "client-left" });
        }
        self.finish();
    }
}

impl PendingTurn {
    /// Judges the turn's cache by its reply's usage, and makes its record. `None` if that is done.
    fn conclude(
        &mut self,
        gateway: &Gateway,
        usage: Option<Usage>,
        prices: Prices,
    ) -> Option<TurnFigures> {
        let compared = match std::mem::replace(&mut self.stage, Stage::Abandoned) {
            Stage::Compared(compared) => compared,
            other => {
                self.stage = other;
                return None;
            }
        };
        let Compared { digests, finding, shapes, lifetime } = *compared;
        let previous = self.position.previous.as_deref();
        let miss = previous.and_then(|turn| {
            let is_unmarked = self.facts.is_claude() && turn.sent.leaves_history_unmarked(&digests);
            let previous = Previous { usage: turn.usage, left: turn.left, is_unmarked };
            judge(finding, previous, usage, self.arrived, &self.facts)
        });
        let miss = miss.map(|(miss, tokens)| {
            let miss = self.blame_layout(miss);
            tracing::info!(cause = miss.cause, tokens, "cache break");
            let paid = usage.unwrap_or(Usage { input: tokens, ..Usage::default() });
            let lost = Amount::between(paid, paid.reading(tokens), prices);
            CacheMiss { lost, ..miss }
        });
        let estimated = self.estimate.as_ref().zip(shapes).map(|(estimate, shapes)| {
            gateway.caches.conclude(estimate, shapes, usage, &self.facts, lifetime)
        });
        let rebase = self.appended.as_ref().and_then(|appended| appended.rebase);
        let mut figures = TurnFigures { miss, rebase, ..TurnFigures::default() };
        if let Some((sent, [received, trial])) =
            usage.zip(estimated.as_ref().and_then(|it| it.instead))
        {
            figures.saved = Some(Amount::between(received, sent, prices));
            if !gateway.options.append_only {
                figures.savable = Amount::between(sent, trial, prices);
            }
        }

        if let Some(previous) = previous.filter(|it| it.line == self.position.line) {
            gateway.bodies.forget(previous.id);
        }
        let [lasting, passing] = estimated.map_or([0; 2], |it| it.lasting_and_passing);
        let left = Some(LeftInCache { at: self.arrived, lifetime, passing, lasting });
        let (plugins, stored_overlay) =
            (std::mem::take(&mut self.plugins), std::mem::take(&mut self.stored_overlay));
        let record = Turn { left, ..self.position.turn(digests, plugins, stored_overlay, usage) };
        self.stage = Stage::Concluded(Box::new(record));
        Some(figures)
    }

    /// Names a change that append-only made as its own.
    fn blame_layout(&self, miss: CacheMiss) -> CacheMiss {
        let Position { previous, keys, .. } = &self.position;
        let is_unedited =
            previous.as_ref().is_some_and(|it| keys.history.starts_with(it.filed.history));
        let is_in_message = matches!(miss.place.site, Site::Part(RequestPart::Message, _));
        match &self.appended {
            // A rebase lets every change through at once, and the first of them is not its cause.
            Some(Appended { rebase: Some(reason), .. }) if miss.place.is_in_system() => {
                CacheMiss::new("rebase", Site::Rebase(*reason), &miss.fix)
            }
            Some(it) if it.outcome != CacheOutcome::Extended && is_in_message && is_unedited => {
                let fix = "none is needed: append-only wrote an update anew, and kept the cache before it";
                CacheMiss::new(UPDATE_CAUSE, miss.place, fix)
            }
            _ => miss,
        }
    }

    async fn store(&self, gateway: &Gateway, answered: &Answered) {
        let Stage::Concluded(record) = &self.stage else { return };
        let turn = Turn {
            binding: Some(self.binding),
            layout: self.appended.as_ref().map(|it| Arc::clone(&it.layout)),
            ..Turn::clone(record)
        };
        gateway.conversations.insert(&self.position, turn, answered).await;
    }
}
