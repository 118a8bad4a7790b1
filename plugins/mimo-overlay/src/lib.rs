//! The bundled overlay for Xiaomi's MiMo models.

use prompt_host_sdk::{
    Context, Contribution, Plugin, Result, Section, Turn, TurnContribution, export_plugin,
};

struct Mimo;

impl Plugin for Mimo {
    fn contribute(_: &Context) -> Result<Contribution> {
        let execution_bias = include_str!("../text/execution_bias.md");
        Ok(Contribution::new()
            .stable_prefix(include_str!("../text/output_contract.md"))
            .section(Section::ExecutionBias, execution_bias))
    }

    // Xiaomi advises giving the date. In the stable half it would lose the cache every midnight.
    fn contribute_turn(_: &Context, turn: &Turn) -> Result<TurnContribution> {
        let Some(date) = &turn.date else {
            return Ok(TurnContribution::new());
        };
        let text = [include_str!("../text/date.md").trim_end(), " ", date, "."].concat();
        Ok(TurnContribution::new().dynamic_suffix(text))
    }
}

export_plugin!(Mimo, turn);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gives_the_date_only_when_the_turn_has_one() {
        let context = Context::new("mimo-v2-pro");
        let suffix = |turn: &Turn| Mimo::contribute_turn(&context, turn).unwrap().dynamic_suffix;
        let mut turn = Turn::default();
        assert_eq!(suffix(&turn), None);
        turn.date = Some("2026-04-06".into());
        assert_eq!(suffix(&turn).unwrap(), "Today's date is 2026-04-06.");
    }
}
