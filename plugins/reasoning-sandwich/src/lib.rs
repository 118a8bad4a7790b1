//! The bundled plugin that spends reasoning where it counts: on the plan and on the check.

mod score;

use prompt_host_sdk::{
    Context, Contribution, Plugin, Result, Turn, TurnContribution, export_plugin,
};

/// The score from which a message counts as hard.
const HARD: i32 = 5;

struct Sandwich;

impl Plugin for Sandwich {
    fn contribute(_: &Context) -> Result<Contribution> {
        Ok(Contribution::new())
    }

    fn contribute_turn(context: &Context, turn: &Turn) -> Result<TurnContribution> {
        let (setting, note) = match (turn.phase.as_deref(), &turn.message) {
            (Some("plan"), _) => ("plan", include_str!("../text/plan.md")),
            (Some("execute"), _) => ("execute", include_str!("../text/execute.md")),
            (Some("verify"), _) => ("verify", include_str!("../text/verify.md")),
            (_, Some(message)) if score::of(message) >= HARD => ("hard", ""),
            (_, Some(_)) => ("ordinary", ""),
            (_, None) => return Ok(TurnContribution::new()),
        };
        let contribution = TurnContribution::new().dynamic_suffix(note);
        Ok(match context.setting(setting) {
            None | Some("unset") => contribution,
            Some(effort) => contribution.hint("reasoning-effort", effort),
        })
    }
}

export_plugin!(Sandwich, turn);
