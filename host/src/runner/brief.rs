//! What an agent is told in `input.md`, and the verdict that a verify phase must answer with.

use super::folder::{HANDOVER, OUTPUT};
use super::history::{Cause, Failure, Step};
use super::plan::Stage;
use crate::base::text::{normalize, printable};
use crate::engine::request::{Brief, Phase};

pub(super) const PREVIOUS: &str = "previous.md";
pub(super) const PLAN: &str = "plan.md";
pub(super) const RESULT: &str = "result.md";

const MAX_REASON_CHARS: usize = 2000;

pub(super) fn text(
    stage: &Stage,
    inputs: &[String],
    before: Option<&Stage>,
    step: &Step,
) -> String {
    let (goal, output) = (normalize(&stage.goal), normalize(&stage.output));
    let mut brief = match step.phase {
        Some(Phase::Plan) => Brief::new(
            format!("Plan this task, and do not carry it out: {goal}"),
            format!("The steps, for someone who has only your plan and must report: {output}"),
        ),
        Some(Phase::Verify) => Brief::new(
            format!("Check whether this task has been done, and repair nothing: {goal}"),
            format!(
                "What you checked. The last line must be `PASS`, or `FAIL: ` and the reason. \
                 The report that you check was to hold: {output}"
            ),
        ),
        _ => Brief::new(goal, output),
    };
    brief = inputs.iter().fold(brief, Brief::input);
    if let Some(before) = before {
        let name = &before.name;
        brief = brief.input(format!("{HANDOVER}/{PREVIOUS}, the result of the stage `{name}`"));
        if !before.outputs.is_empty() {
            brief = brief.input(format!("{}, from that stage", before.outputs.join(", ")));
        }
    }
    let kept = (!stage.outputs.is_empty()).then(|| stage.outputs.join(", "));
    brief = match step.phase {
        Some(Phase::Execute) => brief.input(format!("{HANDOVER}/{PLAN}, the plan to follow")),
        Some(Phase::Verify) => (kept.iter().map(|kept| format!("{kept}, as the work left them")))
            .fold(brief.input(format!("{HANDOVER}/{RESULT}, the report to check")), Brief::input),
        _ => brief,
    };
    brief = stage.constraints.iter().fold(brief, Brief::constraint);
    let mut text = format!(
        "{}\n\nWork in the current folder. Write the output to {OUTPUT}, or give it as your final \
         answer. You may add a line to status.md to say how far you are.",
        brief.text()
    );
    if let Some(kept) = kept.filter(|_| matches!(step.phase, None | Some(Phase::Execute))) {
        text += &format!(" Of the other files, only these are kept: {kept}");
    }
    for reason in &step.reasons {
        let reason = normalize(reason).replace('\n', "\n    ");
        text += &format!("\n\nAn earlier attempt failed, and its work is not here: {reason}");
    }
    text + "\n"
}

/// Reads the last line. Models often put it in bold or in backticks.
pub(super) fn verdict(output: &str) -> Result<(), Failure> {
    let is_decoration = |c: char| c.is_whitespace() || "*`".contains(c);
    let line = output.trim_matches(is_decoration).lines().next_back().unwrap_or_default();
    let (word, why) = line.split_once(':').unwrap_or((line, ""));
    let why = printable(why.trim_start_matches('*').trim(), MAX_REASON_CHARS);
    match word.trim_end_matches('.').trim_matches(is_decoration) {
        "PASS" if why.is_empty() => Ok(()),
        "FAIL" => Err(Failure::new(Cause::Rejected, format!("verify said FAIL: {why}"))),
        _ => {
            let line = printable(line, 200);
            let message = format!("the last line is neither `PASS` nor `FAIL: why`: {line}");
            Err(Failure::new(Cause::NoVerdict, message))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_last_line_is_the_verdict() {
        let cause = |output| verdict(output).err().map(|failure| failure.cause);
        for output in ["PASS", "FAIL: no\r\nPASS\r\n\r\n", "**PASS**", "```\nPASS\n```", "PASS."] {
            assert_eq!(cause(output), None, "{output}");
        }
        for output in ["PASS\nFAIL: no", "FAIL", "**FAIL:** no"] {
            assert_eq!(cause(output), Some(Cause::Rejected), "{output}");
        }
        for output in ["PASS\nor not", "PASSABLE", "It does not PASS", "PASS: no", "**"] {
            assert_eq!(cause(output), Some(Cause::NoVerdict), "{output}");
        }
    }
}
