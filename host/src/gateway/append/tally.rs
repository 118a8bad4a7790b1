//! Counts what append-only did and saved, or would have saved.

use std::sync::{Mutex, MutexGuard, PoisonError};

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::registry::Registry;

use super::Appended;
use crate::gateway::metrics::{Labels, add};
use crate::gateway::status::AppendOnlyStatus;

pub(crate) struct Tally {
    status: Mutex<AppendOnlyStatus>,
    turns: Family<Labels<1>, Counter>,
    rebases: Family<Labels<1>, Counter>,
    tokens: Family<Labels<1>, Counter>,
}

impl Tally {
    pub fn register(enabled: bool, to: &mut Registry) -> Self {
        Self {
            status: Mutex::new(AppendOnlyStatus { enabled, ..AppendOnlyStatus::default() }),
            turns: add(to, "gateway_append_only_turns", "Turns, by X-Prompt-Host-Cache"),
            rebases: add(to, "gateway_append_only_rebases", "New heads, by reason"),
            tokens: add(to, "gateway_append_only_tokens", "Estimates: saved, savable or unproven"),
        }
    }

    pub fn count_turn(&self, appended: &Appended, saved_tokens: u64) {
        let (outcome, mut status) = (appended.outcome.to_string(), self.lock());
        self.turns.get_or_create(&[("outcome", outcome.clone())]).inc();
        *status.turns.entry(outcome).or_default() += 1;
        if let Some(reason) = appended.rebase {
            self.rebases.get_or_create(&[("reason", reason.to_string())]).inc();
            *status.rebases.entry(reason.to_string()).or_default() += 1;
        }
        self.add_tokens("saved", saved_tokens, &mut status.saved_tokens);
    }

    /// For tokens that a change of the system text billed again, with no head to prevent it.
    pub fn count_missed(&self, tokens: u64, is_proven: bool) {
        let mut status = self.lock();
        match is_proven {
            true => self.add_tokens("savable", tokens, &mut status.savable_tokens),
            false => self.add_tokens("unproven", tokens, &mut status.unproven_tokens),
        }
    }

    pub fn status(&self) -> AppendOnlyStatus {
        self.lock().clone()
    }

    fn add_tokens(&self, kind: &str, tokens: u64, total: &mut u64) {
        self.tokens.get_or_create(&[("kind", kind.into())]).inc_by(tokens);
        *total = total.saturating_add(tokens);
    }

    fn lock(&self) -> MutexGuard<'_, AppendOnlyStatus> {
        self.status.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
