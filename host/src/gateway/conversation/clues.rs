//! What a request and its reply show of the conversation that they belong to.

use super::history::History;
use super::proof::{Evidence, MIN_PROOF_CHARS};
use crate::engine::config::clients::ClientProfile;
use crate::gateway::key::Key;
use crate::wire::api::StoredHistory;
use crate::wire::body::Body;
use crate::wire::reply::Reply;

const CONVERSATION_HEADER: &str = "x-prompt-host-conversation";

/// What a request shows of its conversation.
pub(crate) struct Clues {
    pub(super) scope: Key,
    pub(super) session: Option<Key>,
    /// For a history that the provider keeps: the keys of what the request follows.
    pub(super) follows: Vec<Key>,
    /// Whether that is the name of the provider's conversation, which every request repeats.
    pub(super) is_named: bool,
    /// Whether the provider can keep its history.
    pub(super) may_be_stored: bool,
    /// Whether the provider keeps these messages for later turns.
    pub(super) is_stored: bool,
    pub(super) evidence: Evidence,
    pub(super) history: History,
}

impl Clues {
    /// `system` is the caller's stable system text. `None` for a history that is too
    /// long to follow.
    pub fn of(
        scope: Key,
        headers: &axum::http::HeaderMap,
        client: &ClientProfile,
        body: &Body<'_>,
        system: &str,
    ) -> Option<Self> {
        let names =
            [CONVERSATION_HEADER].into_iter().chain(client.session_headers.iter().map(|it| &**it));
        let named = names.filter_map(|name| headers.get(name)).find(|value| !value.is_empty());
        let mut session = named.map(|value| scope.with("session", value.as_bytes()));
        let stored = body.stored_history();
        if let Some(StoredHistory::Named(id)) = &stored {
            session = session.or(Some(scope.with("conversation", id.as_bytes())));
        }
        let base = session.unwrap_or(scope);
        // The reply that it follows may have been given outside this session.
        let follows = match &stored {
            Some(StoredHistory::AfterReply(id)) => {
                vec![base.with_upstream_id(id), scope.with_upstream_id(id)]
            }
            Some(StoredHistory::Named(id)) => vec![base.with_upstream_id(id)],
            None => Vec::new(),
        };
        let messages = match stored {
            Some(_) => Vec::new(),
            None => History::messages_of(body)?,
        };
        let history = History::new(base, session.is_some(), system, &messages);
        let is_named = matches!(stored, Some(StoredHistory::Named(_)));
        let may_be_stored = body.api().layout().system.is_some();
        let is_stored = body.api().requests().keeps_messages(body.root());
        let evidence = match named {
            Some(session) if session.len() >= MIN_PROOF_CHARS => Evidence::Ancestry,
            _ if client.is_recognised() => Evidence::NewestCall,
            _ => Evidence::Nothing,
        };
        Some(Self {
            scope,
            session,
            follows,
            is_named,
            may_be_stored,
            is_stored,
            evidence,
            history,
        })
    }
}

/// What a reply leaves for its conversation to be found by.
#[derive(Default)]
pub(crate) struct Answered {
    /// Its own first.
    pub ids: Vec<String>,
    pub last_call: Option<String>,
    /// `None` if it was not read to its end.
    pub text: Option<String>,
}

impl Answered {
    pub fn by(reply: &Reply) -> Self {
        let text = Some(reply.text.clone());
        Self { ids: reply.ids.clone(), last_call: reply.last_call.clone(), text }
    }
}
