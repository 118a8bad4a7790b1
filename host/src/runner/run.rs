//! Takes each stage through its attempts, in the order that the pattern gives.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Instant;

use super::attempt::Workplace;
use super::folder::{MAX_OUTPUT_BYTES, OUTPUT};
use super::history::{Attempt, Failure, Next, Step, last_passed, next};
use super::job::Job;
use super::plan::Pattern;
use super::report::{self, AttemptReport, Report, StageReport, Status};
use super::signals;
use super::store::Store;
use crate::base::diagnostic::{Code, Diagnostic, Error, Result};
use crate::base::digest::fingerprint;
use crate::base::files::read_text;
use crate::engine::request::Phase;

#[derive(Clone, Copy)]
pub(crate) struct Options {
    pub resume: bool,
    pub keep: bool,
}

/// Is told of each attempt, with its stage's name.
pub(crate) trait Observer: Sync {
    fn started(&self, stage: &str, attempt: AttemptReport);
    fn ended(&self, stage: &str, attempt: AttemptReport);
}

pub(crate) fn run(job: &Job, options: Options, observer: &dyn Observer) -> Result<Report> {
    let mut store = Store::open(&job.dir, &job.plan, &job.stable, options.resume)?;
    for (stage, task) in job.plan.stages.iter().zip(&job.tasks) {
        store.expect_inputs(&stage.name, || task.inputs.digests())?;
    }
    signals::catch();
    let mut stages = Runner { job, store: &store, keep: options.keep, observer }.all_stages();
    let passed = stages.iter().all(|stage| stage.status == Status::Passed);
    let mut diagnostics = Vec::new();
    if store.header.stable != job.stable {
        let message =
            "the prompt has changed since the run began; the run keeps its original stable half";
        diagnostics.push(Diagnostic::warning(Code::RUN_PROMPT_KEPT, message));
    }
    diagnostics.extend(stages.iter_mut().flat_map(|stage| stage.diagnostics.drain(..)));
    if !passed && signals::received() > 0 {
        let error = Error::new(Code::RUN_INTERRUPTED, "the run was interrupted");
        diagnostics.push(error.at(job.dir.display()).into());
    } else if !passed {
        diagnostics.extend(store.end_round().err().map(Diagnostic::from));
    }
    Ok(Report {
        passed,
        result: report::result(job.plan.pattern, &stages),
        stable_fingerprint: fingerprint(&store.header.stable),
        stages,
        diagnostics,
    })
}

struct Runner<'a> {
    job: &'a Job,
    store: &'a Store,
    keep: bool,
    observer: &'a dyn Observer,
}

impl Runner<'_> {
    fn all_stages(&self) -> Vec<StageReport> {
        let plan = &self.job.plan;
        let is_fan_out = plan.pattern == Pattern::FanOut;
        let reports: Vec<OnceLock<StageReport>> =
            plan.stages.iter().map(|_| OnceLock::new()).collect();
        let taken = AtomicUsize::new(0);
        let work = || {
            while signals::received() == 0 {
                let index = taken.fetch_add(1, Ordering::Relaxed);
                let Some(report) = reports.get(index) else { break };
                if report.get_or_init(|| self.stage(index)).status != Status::Passed && !is_fan_out
                {
                    break;
                }
            }
        };
        thread::scope(|scope| {
            for _ in (1..plan.jobs).filter(|_| is_fan_out) {
                // With fewer threads, fewer stages run at once.
                thread::Builder::new().spawn_scoped(scope, work).ok();
            }
            work();
        });
        let named = reports.into_iter().zip(&plan.stages).map(|(report, stage)| StageReport {
            name: stage.name.clone(),
            ..report.into_inner().unwrap_or_default()
        });
        named.collect()
    }

    fn stage(&self, index: usize) -> StageReport {
        let (mut report, mut attempts) = (StageReport::default(), Vec::new());
        report.status = self.advance(index, &mut attempts, &mut report).unwrap_or_else(|error| {
            report.diagnostics.push(error.at(format!("the stage `{}`", self.name(index))).into());
            Status::Failed
        });
        report.attempts = attempts.iter().map(|attempt| self.describe(index, attempt)).collect();
        report
    }

    fn advance(
        &self,
        index: usize,
        attempts: &mut Vec<Attempt>,
        report: &mut StageReport,
    ) -> Result<Status> {
        let name = self.name(index);
        *attempts = self.store.attempts(name)?;
        loop {
            report.diagnostics.extend(self.settle(index, attempts)?);
            match next(attempts, &self.job.plan, self.store.header.round) {
                Next::Try(_) if signals::received() > 0 => return Ok(Status::Interrupted),
                Next::Try(step) => self.attempt(index, &step, attempts)?,
                Next::Failed => return Err(self.failure(index, attempts)),
                Next::Passed => break,
            }
        }
        let phase = (self.job.plan.pattern == Pattern::Sandwich).then_some(Phase::Execute);
        let number = last_passed(attempts, phase).unwrap_or_default();
        self.store.publish(name, &self.store.kept(name, phase, number))?;
        let folder = self.store.result(name);
        // A byte that was not UTF-8 has become three.
        report.output = Some(read_text(&folder.join(OUTPUT), 3 * MAX_OUTPUT_BYTES)?);
        report.folder = Some(folder.display().to_string());
        Ok(Status::Passed)
    }

    /// It is recorded as interrupted before it starts, which is what it stays if the run is killed.
    fn attempt(&self, index: usize, step: &Step, attempts: &mut Vec<Attempt>) -> Result<()> {
        let (name, started, place) = (self.name(index), Instant::now(), attempts.len());
        attempts.push(Attempt {
            phase: step.phase,
            number: step.number,
            round: self.store.header.round,
            seconds: 0.0,
            failure: Some(Failure::interrupted()),
            gave_up: false,
            settled: false,
        });
        self.store.record(name, attempts)?;
        self.observer.started(name, self.describe(index, &attempts[place]));
        let workplace = Workplace::new(self.job, self.store, index, &attempts[place]);
        let outcome = workplace.attempt(step, attempts);
        attempts[place].seconds = started.elapsed().as_millis() as f64 / 1000.0;
        if let Err(error) = &outcome {
            attempts[place].failure = Some(Failure::stopped_by(error));
        }
        let recorded = outcome.and_then(|failure| {
            attempts[place].failure = failure;
            self.store.record(name, attempts)
        });
        self.observer.ended(name, self.describe(index, &attempts[place]));
        // The hooks run even if the disk is full.
        recorded.inspect_err(|_| drop(self.settle(index, attempts)))
    }

    /// Finishes the last attempt, which may be one that a killed run has left.
    fn settle(&self, index: usize, attempts: &mut [Attempt]) -> Result<Option<Diagnostic>> {
        let Some(last) = attempts.last_mut().filter(|last| !last.settled) else { return Ok(None) };
        let warning = Workplace::new(self.job, self.store, index, last).settle(last, self.keep);
        self.store.record(self.name(index), attempts).map(|()| warning)
    }

    fn failure(&self, index: usize, attempts: &[Attempt]) -> Error {
        let last = attempts.iter().rev().find_map(|attempt| Some((attempt, attempt.fault()?)));
        let message = last.map(|(attempt, failure)| {
            let how =
                if attempt.gave_up { "`hooks.on_failure` gave up" } else { "no attempt is left" };
            let folder = self.describe(index, attempt).folder;
            format!("{how} after {folder}: {}", failure.message)
        });
        Error::new(Code::STAGE_FAILED, message.unwrap_or_default())
    }

    fn name(&self, index: usize) -> &str {
        &self.job.plan.stages[index].name
    }

    fn describe(&self, index: usize, attempt: &Attempt) -> AttemptReport {
        AttemptReport::new(attempt, self.job.folder(index, attempt.phase, attempt.number))
    }
}
