//! One request to a model, from its arrival to the end of its reply.

use crate::apply::key::Key;
use crate::apply::{CacheOutcome, RebaseReason};
use crate::base::diagnostic::Code;
use crate::base::words::words;
use crate::gateway::diagnosis::CacheMiss;
use crate::gateway::status::Amount;
use crate::wire::api::Api;
use crate::wire::api::reply::{Unreported, Usage};
use crate::wire::prices::Prices;

words! {
    /// What the gateway did with a request's body.
    pub(crate) enum Treatment {
        Overlaid = "overlaid",
        NoPlugin = "no-plugin",
        Unreadable = "unreadable",
    }
}

words! {
    /// What came of a retry.
    pub(crate) enum RetryOutcome {
        /// The client got the second reply.
        Replaced = "replaced",
        /// The client got the second reply, but that only announces work too.
        Stalled = "stalled",
        /// The client got the first reply.
        Failed = "failed",
    }
}

/// Who called which model.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Caller {
    pub upstream: String,
    pub client: String,
    /// Empty for a body that cannot be read.
    pub model: String,
}

/// All that is known of one request. Its reply's headers, its capture and every figure come from this.
#[derive(Default)]
pub(crate) struct Event {
    /// From 1, in the order of arrival.
    pub number: u64,
    pub caller: Caller,
    /// Set for a client that has no profile.
    pub user_agent: Option<String>,
    pub prices: Prices,
    pub treatment: Option<(Api, Treatment)>,
    /// Set for a call on a path whose body we cannot edit.
    pub unedited_path: Option<String>,
    pub variant: String,
    /// As `name@version`.
    pub plugins: Vec<String>,
    /// What `X-Prompt-Host-Changed` names.
    pub changed: Vec<String>,
    /// The codes of `X-Prompt-Host-Problem`, each once.
    pub problems: Vec<Code>,
    pub is_side_call: bool,
    /// Whether its history is too long to follow.
    pub is_untracked: bool,
    /// Set for a turn of a conversation.
    pub branch: Option<Branch>,
    /// Set where append-only applies.
    pub cache: Option<CacheOutcome>,
    /// Whether its reply is read for narration.
    pub may_retry: bool,
    pub first: Attempt,
    pub retry: Option<Attempt>,
    pub retry_outcome: Option<RetryOutcome>,
    /// Why a reply's figures are not known, if they are not.
    pub unreported: Option<Unreported>,
    /// Set for a turn that the upstream accepted.
    pub turn: Option<TurnFigures>,
}

/// A run of turns in a conversation, in which each extends the last.
#[derive(Clone, Copy)]
pub(crate) struct Branch {
    pub conversation: Key,
    pub id: Key,
}

/// One call of the upstream. A reply can be followed by an error.
#[derive(Default)]
pub(crate) struct Attempt {
    pub reply: Option<ReplyFigures>,
    /// The upstream's status, or our code for why the client got no whole reply.
    pub error: Option<String>,
}

#[derive(Clone, Copy)]
pub(crate) struct ReplyFigures {
    pub usage: Option<Usage>,
    pub calls_tool: bool,
}

/// How a turn fared against the cache of the one before it.
#[derive(Default)]
pub(crate) struct TurnFigures {
    pub miss: Option<CacheMiss>,
    pub rebase: Option<RebaseReason>,
    /// What it would have cost as received, less what it cost as sent, if that is known.
    pub saved: Option<Amount>,
    /// While append-only is off: what it cost, less what it would have cost with that.
    pub savable: Amount,
}

impl Event {
    pub fn note(&mut self, code: Code) {
        if !self.problems.contains(&code) {
            self.problems.push(code);
        }
    }

    pub fn latest_attempt(&mut self) -> &mut Attempt {
        self.retry.as_mut().unwrap_or(&mut self.first)
    }

    pub fn attempts(&self) -> impl Iterator<Item = &Attempt> {
        [&self.first].into_iter().chain(&self.retry)
    }

    /// The input and the output of all its replies.
    pub fn spent(&self) -> Amount {
        let usages = self.attempts().filter_map(|attempt| attempt.reply?.usage);
        usages
            .map(|it| Amount {
                tokens: (it.input + it.output) as i64,
                dollars: self.prices.cost(it),
            })
            .sum()
    }

    /// The usage of the model's first reply, which is the one that follows the previous turn.
    pub fn usage(&self) -> Option<Usage> {
        self.first.reply?.usage
    }
}
