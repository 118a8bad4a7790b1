//! The last step for a request: what its reply says is counted, and its turn is kept.

use std::sync::Arc;

use tokio::task::JoinHandle;

use super::conversation::{Conversations, Position, Turn};
use super::diagnosis::{Comparison, Diagnosis, Sent, verdict};
use super::status::{CacheBreak, seconds_since_1970};
use super::traffic::Row;
use crate::wire::cache::digests::Digest;
use crate::wire::reply::{Reply, Usage};

/// What all exchanges write to.
pub(crate) struct Ledger {
    pub conversations: Conversations,
    pub diagnosis: Diagnosis,
}

/// One call of a model API, from when it is sent. It is told how each attempt ends.
pub(crate) struct Exchange {
    pub row: Arc<Row>,
    /// `None` for a request that is no turn of a conversation.
    turn: Option<Box<PendingTurn>>,
    /// Whether the upstream has answered with success, and so has cached the request.
    pub is_accepted: bool,
    /// Those that the client has been given so far.
    ids: Vec<String>,
}

struct PendingTurn {
    ledger: Arc<Ledger>,
    number: u64,
    position: Position,
    sent: Arc<Sent>,
    stored_overlay: Vec<Digest>,
    state: State,
}

enum State {
    /// The comparison runs while the upstream works.
    Comparing(JoinHandle<Option<Comparison>>),
    Recorded(Arc<Turn>),
    Dropped,
}

impl Exchange {
    pub fn new(row: Arc<Row>) -> Self {
        Self { row, turn: None, is_accepted: false, ids: Vec::new() }
    }

    /// Makes it a turn of a conversation. `number` is the request's.
    pub fn follow(
        &mut self,
        ledger: Arc<Ledger>,
        number: u64,
        position: Position,
        sent: Sent,
        stored_overlay: Vec<Digest>,
    ) {
        let sent = Arc::new(sent);
        let (of, previous, body) =
            (Arc::clone(&ledger), position.previous.clone(), Arc::clone(&sent));
        let compare = move || of.diagnosis.compare(previous.as_deref(), &body);
        let state = State::Comparing(tokio::task::spawn_blocking(compare));
        self.turn =
            Some(Box::new(PendingTurn { ledger, number, position, sent, stored_overlay, state }));
    }

    /// For a stream, which its client may leave at any event.
    pub fn progressed(&mut self, reply: &Reply) {
        if self.ids.len() != reply.ids.len() {
            self.ids.clone_from(&reply.ids);
        }
    }

    /// The upstream failed after its status was sent, so the client will ask again.
    pub fn failed(&mut self, error: &str) {
        self.row.count_error(error);
        self.is_accepted = false;
    }

    /// Await it before the client has the reply's end, so that its next request finds this turn.
    pub async fn replied(&mut self, reply: &Reply) {
        if reply.is_error {
            return self.failed("error-reply");
        }
        let usage = self.row.count_reply(reply.usage());
        if let Some(turn) = &mut self.turn {
            turn.record(&self.row, &reply.ids, Some(&reply.text), usage).await;
        }
    }
}

/// A client that leaves in mid-reply has still had its turn.
impl Drop for Exchange {
    fn drop(&mut self) {
        let is_owed = |turn: &PendingTurn| matches!(turn.state, State::Comparing(_));
        if let Some(mut turn) = self.turn.take().filter(|turn| self.is_accepted && is_owed(turn))
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let (row, ids) = (Arc::clone(&self.row), std::mem::take(&mut self.ids));
            runtime.spawn(async move { turn.record(&row, &ids, None, None).await });
        }
    }
}

impl PendingTurn {
    async fn record(
        &mut self,
        row: &Row,
        ids: &[String],
        text: Option<&str>,
        usage: Option<Usage>,
    ) {
        if let State::Comparing(comparing) = &mut self.state {
            self.state = match comparing.await {
                Ok(Some(comparison)) => State::Recorded(self.conclude(comparison, row, usage)),
                _ => State::Dropped,
            };
        }
        if let State::Recorded(turn) = &self.state {
            self.ledger.conversations.record(&self.position, Arc::clone(turn), ids, text).await;
        }
    }

    /// Reports any break, and gives the turn to keep.
    fn conclude(&mut self, comparison: Comparison, row: &Row, usage: Option<Usage>) -> Arc<Turn> {
        let (Comparison { digests, finding }, position) = (comparison, &self.position);
        if let Some((finding, tokens)) =
            position.previous.as_ref().and_then(|it| verdict(finding, it, usage))
        {
            row.count_break(finding.cause, tokens);
            let [upstream, client, model] = row.names();
            self.ledger.diagnosis.report(CacheBreak {
                time: seconds_since_1970(),
                model,
                cause: finding.cause.into(),
                place: finding.place,
                fix: finding.fix,
                tokens,
                upstream,
                client,
                conversation: position.conversation().label(),
                request: self.number,
            });
        }
        let plugins = self.sent.prompt.applied_plugins().map(|it| it.name().into()).collect();
        let turn = position.turn(digests, plugins, std::mem::take(&mut self.stored_overlay), usage);
        self.ledger.diagnosis.keep_body(turn.line, turn.id, &self.sent);
        Arc::new(turn)
    }
}
