//! The last step for a request: what its reply says is counted, and its turn is kept.

use std::sync::Arc;

use super::append::{Appended, CacheOutcome, Tally, Unseen};
use super::arms::Arm;
use super::budget::Charge;
use super::conversation::{Answered, Conversations, Position, Provenance, Turn};
use super::diagnosis::{BYTES_PER_TOKEN, Comparison, Diagnosis, Finding, Sent, verdict};
use super::read::LARGE_BODY_BYTES;
use super::recent::RecentBodies;
use super::status::{CacheBreak, seconds_since_1970};
use super::traffic::Row;
use super::turn_log::{TurnLog, TurnReport};
use crate::wire::cache::digests::Digest;
use crate::wire::document::Indexed;
use crate::wire::reply::{Reply, Usage};

/// What all exchanges write to.
pub(crate) struct Ledger {
    pub conversations: Conversations,
    pub diagnosis: Diagnosis,
    pub recent: RecentBodies,
    pub tally: Tally,
    pub turns: TurnLog,
}

/// One call of a model API, from when it is sent. It is told how each attempt ends.
pub(crate) struct Exchange {
    pub row: Arc<Row>,
    /// `None` for a request that is no turn of a conversation.
    turn: Option<Box<PendingTurn>>,
    /// Whether the upstream has answered with success, and so has cached the request.
    pub is_accepted: bool,
    /// What the client has been given so far.
    given: Answered,
    arm: Option<Arm>,
    /// Whether its reply is read for narration.
    is_read: bool,
    /// Whether `arm` has had its outcome. A retry's is not the variant's own.
    is_counted: bool,
}

/// A request that is a turn of a conversation.
pub(crate) struct Followed {
    /// The request's.
    pub number: u64,
    pub position: Position,
    pub stored_overlay: Vec<Digest>,
    pub appended: Option<Appended>,
    /// The budget for a new head in `appended`.
    pub _head: Charge,
}

struct PendingTurn {
    ledger: Arc<Ledger>,
    followed: Followed,
    /// The names of those that applied.
    plugins: Vec<String>,
    sent_bytes: usize,
    state: State,
}

enum State {
    Sending(Box<Sent>),
    Compared(Box<Comparison>),
    Concluded(Box<Turn>),
    Dropped,
}

impl Exchange {
    pub fn new(row: Arc<Row>) -> Self {
        let (turn, is_accepted, given, arm, is_read, is_counted) = Default::default();
        Self { row, turn, is_accepted, given, arm, is_read, is_counted }
    }

    pub fn count_for(&mut self, arm: Option<Arm>, is_read: bool) {
        (self.arm, self.is_read) = (arm, is_read);
    }

    /// Its first reply only announced work.
    pub fn narrated(&self) {
        self.arm.iter().for_each(Arm::count_narration);
    }

    fn uncounted_arm(&mut self) -> Option<&Arm> {
        self.arm.as_ref().filter(|_| !std::mem::replace(&mut self.is_counted, true))
    }

    /// Makes it a turn of a conversation.
    pub fn follow(&mut self, ledger: Arc<Ledger>, followed: Followed, sent: Sent) {
        let plugins = sent.prompt.applied_plugins().map(|it| it.name().into()).collect();
        let (sent_bytes, state) = (sent.body.len(), State::Sending(Box::new(sent)));
        self.turn = Some(Box::new(PendingTurn { ledger, followed, plugins, sent_bytes, state }));
    }

    /// Compares the request with the one before it, and then lets go of it. Run it beside the sending,
    /// so that it takes none of the client's time.
    pub async fn compare(&mut self) {
        let Some(turn) = &mut self.turn else { return };
        let State::Sending(sent) = std::mem::replace(&mut turn.state, State::Dropped) else {
            return;
        };
        let Position { previous, line, turn_id, .. } = &turn.followed.position;
        let (ledger, previous, line, turn_id) =
            (Arc::clone(&turn.ledger), previous.clone(), *line, *turn_id);
        let compare = move || {
            let body = Indexed::new(sent.body.clone(), Some(&sent.source)).ok()?;
            let comparison = ledger.diagnosis.compare(previous.as_deref(), &body, &sent);
            ledger.diagnosis.keep_body(line, turn_id, sent.api, body.clone());
            ledger.recent.keep(sent.sample, body);
            comparison
        };
        let comparison = if turn.sent_bytes > LARGE_BODY_BYTES {
            tokio::task::spawn_blocking(compare).await.ok().flatten()
        } else {
            // To wake another thread would take longer, so this one first writes the request.
            tokio::task::yield_now().await;
            compare()
        };
        turn.state = comparison.map_or(State::Dropped, |it| State::Compared(Box::new(it)));
    }

    /// For a stream, which its client may leave at any event.
    pub fn progressed(&mut self, reply: &Reply) {
        if self.given.ids.len() != reply.ids.len() {
            self.given = Answered { text: None, ..Answered::by(reply) };
        }
    }

    /// The upstream failed after its status was sent, so the client will ask again.
    pub fn failed(&mut self, error: &str) {
        self.row.count_error(error);
        self.uncounted_arm().into_iter().for_each(Arm::count_error);
        self.is_accepted = false;
    }

    /// Await it before the client has the reply's end, so that its next request finds this turn.
    pub async fn replied(&mut self, reply: &Reply) {
        if reply.is_error {
            return self.failed("error-reply");
        }
        let usage = self.row.count_reply(reply.usage());
        let is_read = self.is_read;
        self.uncounted_arm().into_iter().for_each(|arm| arm.count_turn(usage, reply.acts, is_read));
        self.given = Answered::by(reply);
        if let Some(turn) = &mut self.turn {
            turn.record(&self.row, &self.given, usage).await;
        }
    }

    /// The client gets `first` after all, so its next request holds nothing of the retry's reply.
    pub async fn fall_back_to(&mut self, first: &Reply) {
        self.given = Answered::by(first);
        if let Some(turn) = &self.turn {
            turn.store(&self.given).await;
        }
    }

    /// Under append-only, has later requests repeat what the client will not send back. Await it
    /// before the client has the reply's end.
    pub async fn keep(&mut self, unseen: Vec<Unseen>) {
        let Some(turn) = self.turn.as_mut().filter(|_| !unseen.is_empty()) else { return };
        let Followed { appended: Some(appended), position, .. } = &mut turn.followed else {
            return;
        };
        unseen.into_iter().for_each(|it| appended.record.add(position.history().whole(), it));
        turn.store(&self.given).await;
    }
}

/// A client that leaves in mid-reply has still had its turn.
impl Drop for Exchange {
    fn drop(&mut self) {
        let is_owed = |turn: &PendingTurn| matches!(turn.state, State::Compared(_));
        if let Some(mut turn) = self.turn.take().filter(|turn| self.is_accepted && is_owed(turn))
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let (row, given) = (Arc::clone(&self.row), std::mem::take(&mut self.given));
            runtime.spawn(async move { turn.record(&row, &given, None).await });
        }
    }
}

impl PendingTurn {
    async fn record(&mut self, row: &Row, answered: &Answered, usage: Option<Usage>) {
        self.state = match std::mem::replace(&mut self.state, State::Dropped) {
            State::Compared(comparison) => State::Concluded(self.conclude(*comparison, row, usage)),
            other => other,
        };
        self.store(answered).await;
    }

    async fn store(&self, answered: &Answered) {
        if let State::Concluded(turn) = &self.state {
            let Followed { position, appended, .. } = &self.followed;
            let turn = Turn {
                head: appended.as_ref().map(|it| Arc::clone(&it.head)),
                record: appended.as_ref().map(|it| Arc::new(it.record.clone())),
                ..Turn::clone(turn)
            };
            self.ledger.conversations.record(position, turn, answered).await;
        }
    }

    /// Counts and reports the turn, and gives it as it is to be kept.
    fn conclude(&mut self, comparison: Comparison, row: &Row, usage: Option<Usage>) -> Box<Turn> {
        let stored_overlay = std::mem::take(&mut self.followed.stored_overlay);
        let Comparison { digests, finding } = comparison;
        let Followed { number, position, appended, .. } = &self.followed;
        let found = position.previous.as_ref().and_then(|it| verdict(finding, it, usage));
        let cache_break = found.map(|(finding, tokens)| self.report(finding, tokens, row));
        let saved_tokens = self.saved_tokens(usage);
        appended.iter().for_each(|it| self.ledger.tally.count_turn(it, saved_tokens));
        self.ledger.turns.log(TurnReport {
            request: *number,
            time: seconds_since_1970(),
            conversation: position.conversation(),
            line: position.line,
            names: row.names(),
            usage,
            cache_break,
            outcome: appended.as_ref().map(|it| it.outcome),
            rebase: appended.as_ref().and_then(|it| it.rebase),
            saved_tokens,
        });
        Box::new(position.turn(digests, std::mem::take(&mut self.plugins), stored_overlay, usage))
    }

    fn report(&self, mut finding: Finding, tokens: u64, row: &Row) -> CacheBreak {
        let Followed { number, position, appended, .. } = &self.followed;
        // A rebase lets every change through at once, and the first of them is not its cause.
        if let Some(reason) =
            appended.as_ref().and_then(|it| it.rebase).filter(|_| finding.is_in_system)
        {
            (finding.cause, finding.place) = ("rebase", format!("system, rebased: {reason}"));
            finding.fix =
                "append-only replaced the stored system text; its guide explains each reason"
                    .into();
        }
        row.count_break(finding.cause, tokens);
        let had_no_head = appended.as_ref().is_none_or(|it| it.outcome == CacheOutcome::Unproven);
        if finding.is_in_system && had_no_head && position.holds_history() {
            let is_proven = matches!(position.provenance, Provenance::Proven(_));
            self.ledger.tally.count_missed(tokens, is_proven);
        }
        let [upstream, client, model] = row.names();
        let found = CacheBreak {
            time: seconds_since_1970(),
            model,
            cause: finding.cause.into(),
            place: finding.place,
            fix: finding.fix,
            tokens,
            upstream,
            client,
            conversation: position.conversation().label(),
            request: *number,
        };
        self.ledger.diagnosis.report(found.clone());
        found
    }

    /// Of the cached tokens, those behind the place where the request's own text had changed.
    fn saved_tokens(&self, usage: Option<Usage>) -> u64 {
        let Followed { position, appended, .. } = &self.followed;
        let earlier_input = || Some(position.previous.as_ref()?.usage?.input);
        let cached = usage.and_then(|usage| usage.cached).or_else(earlier_input);
        let cached = cached.unwrap_or((self.sent_bytes / BYTES_PER_TOKEN) as u64);
        let input = usage.map_or(cached, |usage| usage.input);
        let spared_share = appended.as_ref().map_or(0.0, |it| it.spared_share);
        cached.min(input).saturating_sub((input as f64 * (1.0 - spared_share)).ceil() as u64)
    }
}
