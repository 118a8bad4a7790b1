//! A stage's attempts as they are stored, and what follows from them. A resumed run decides as an
//! unbroken one does, because both decide from this alone.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::plan::Plan;
use crate::base::diagnostic::Error;
use crate::engine::request::Phase;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Cause {
    NotStarted,
    ExitStatus,
    Timeout,
    Flood,
    LeftChildren,
    NoOutput,
    BadOutput,
    NoVerdict,
    /// Verify said `FAIL`, which counts against execute.
    Rejected,
    /// The run was stopped or killed, which counts against nothing.
    Interrupted,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Failure {
    pub cause: Cause,
    pub message: String,
}

impl Failure {
    pub(super) fn new(cause: Cause, message: impl Into<String>) -> Self {
        Self { cause, message: message.into() }
    }

    pub(super) fn interrupted() -> Self {
        Self::new(Cause::Interrupted, "the run was interrupted")
    }

    /// As an interruption, it is not the agent's fault and uses up no attempt.
    pub(super) fn stopped_by(error: &Error) -> Self {
        Self::new(Cause::Interrupted, format!("the run was stopped: {error}"))
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Attempt {
    pub phase: Option<Phase>,
    /// Counted from 1 in each phase, and never used twice.
    pub number: usize,
    /// How many runs in this folder had come to their end before it.
    pub round: u64,
    pub seconds: f64,
    pub failure: Option<Failure>,
    /// Whether `on_failure` gave the stage up.
    pub gave_up: bool,
    /// Whether its last hooks have run.
    pub settled: bool,
}

impl Attempt {
    /// The failure, unless it is only that the run was stopped.
    pub(super) fn fault(&self) -> Option<&Failure> {
        self.failure.as_ref().filter(|failure| failure.cause != Cause::Interrupted)
    }
}

/// An attempt that is to be made.
pub(super) struct Step {
    pub phase: Option<Phase>,
    pub number: usize,
    /// Why earlier ones failed.
    pub reasons: Vec<String>,
}

pub(super) enum Next {
    Try(Step),
    Passed,
    Failed,
}

/// Only the failures of `round` use up the plan's `attempts`.
pub(super) fn next(attempts: &[Attempt], plan: &Plan, round: u64) -> Next {
    let (execute, verify) = (Some(Phase::Execute), Some(Phase::Verify));
    let mut phase = plan.phases()[0];
    let mut spent = BTreeMap::<Option<Phase>, u64>::new();
    let (mut rejection, mut fault) = (None, None);
    for attempt in attempts {
        match &attempt.failure {
            None => {
                fault = None;
                spent.remove(&verify);
                phase = match phase {
                    Some(Phase::Plan) => execute,
                    Some(Phase::Execute) => verify,
                    _ => return Next::Passed,
                };
            }
            Some(failure) if failure.cause == Cause::Interrupted => {}
            Some(failure) => {
                if failure.cause == Cause::Rejected {
                    (phase, rejection, fault) = (execute, Some(failure), None);
                } else {
                    fault = Some(failure);
                }
                *spent.entry(phase).or_default() += u64::from(attempt.round == round);
            }
        }
    }
    let gave_up = attempts.last().is_some_and(|last| last.gave_up && last.round == round);
    if gave_up || spent.get(&phase).is_some_and(|spent| *spent >= plan.attempts) {
        return Next::Failed;
    }
    let reasons = rejection.filter(|_| phase == execute).into_iter().chain(fault);
    Next::Try(Step {
        phase,
        number: attempts.iter().filter(|attempt| attempt.phase == phase).count() + 1,
        reasons: reasons.map(|failure| failure.message.clone()).collect(),
    })
}

/// The number of the newest attempt of `phase` that passed.
pub(super) fn last_passed(attempts: &[Attempt], phase: Option<Phase>) -> Option<usize> {
    let passed = |attempt: &&Attempt| attempt.phase == phase && attempt.failure.is_none();
    attempts.iter().rfind(passed).map(|attempt| attempt.number)
}

pub(super) fn has_passed_work(attempts: &[Attempt]) -> bool {
    attempts.iter().any(|attempt| attempt.failure.is_none())
}
