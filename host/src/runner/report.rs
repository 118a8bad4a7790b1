//! What a run came to, as `--format json` gives it.

use std::path::PathBuf;

use serde::Serialize;

use super::history::{Attempt, Failure};
use super::plan::Pattern;
use crate::base::diagnostic::Diagnostic;
use crate::engine::request::Phase;

#[derive(Serialize)]
pub(crate) struct Report {
    pub passed: bool,
    pub result: String,
    pub stable_fingerprint: String,
    pub stages: Vec<StageReport>,
    pub diagnostics: Vec<Diagnostic>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Status {
    Passed,
    Failed,
    Interrupted,
    #[default]
    Skipped,
}

#[derive(Default, Serialize)]
pub(crate) struct StageReport {
    pub name: String,
    pub status: Status,
    /// The text of `output.md`, if it passed.
    pub output: Option<String>,
    /// Where that file and its `outputs` are.
    pub folder: Option<String>,
    pub attempts: Vec<AttemptReport>,
    #[serde(skip)]
    pub diagnostics: Vec<Diagnostic>,
}

#[derive(Clone, Serialize)]
pub(crate) struct AttemptReport {
    pub phase: Option<Phase>,
    pub number: usize,
    pub seconds: f64,
    pub failure: Option<Failure>,
    pub folder: String,
}

impl AttemptReport {
    pub(super) fn new(attempt: &Attempt, folder: PathBuf) -> Self {
        let Attempt { phase, number, seconds, failure, .. } = attempt.clone();
        Self { phase, number, seconds, failure, folder: folder.display().to_string() }
    }
}

/// A fan-out's outputs, each under its stage's name, or else the last stage's.
pub(super) fn result(pattern: Pattern, stages: &[StageReport]) -> String {
    if pattern != Pattern::FanOut {
        return stages.last().and_then(|stage| stage.output.clone()).unwrap_or_default();
    }
    let sections = stages.iter().filter_map(|stage| {
        Some(format!("## {}\n\n{}\n", stage.name, stage.output.as_ref()?.trim_end()))
    });
    sections.collect::<Vec<_>>().join("\n")
}
