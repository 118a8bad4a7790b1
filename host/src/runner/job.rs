//! A plan made ready to run. All that can be refused is refused here, before any stage starts.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobSet};
use serde::Serialize;

use super::brief;
use super::command::{Template, Values};
use super::folder::{INPUT, OUTPUT, SYSTEM};
use super::history::Step;
use super::inputs::Inputs;
use super::plan::{Plan, Stage, mistake};
use super::store::attempt_folder;
use crate::base::diagnostic::{Diagnostic, Error, Result};
use crate::base::text::printable;
use crate::engine::host::Host;
use crate::engine::request::{Mode, Phase, Request};

pub(crate) struct Job {
    /// What rendering had to report, each once.
    pub diagnostics: Vec<Diagnostic>,
    pub(super) plan: Plan,
    pub(super) dir: PathBuf,
    plan_dir: PathBuf,
    pub(super) stable: String,
    /// One for each of the plan's stages.
    pub(super) tasks: Vec<Task>,
    pub(super) agent: Template,
    pub(super) before_spawn: Option<Template>,
    pub(super) after_spawn: Option<Template>,
    pub(super) on_failure: Option<Template>,
    pub(super) after_cleanup: Option<Template>,
}

pub(super) struct Task {
    pub inputs: Inputs,
    pub outputs: GlobSet,
    pub renders: BTreeMap<Option<Phase>, Render>,
}

pub(super) struct Render {
    pub dynamic: String,
    effort: Option<String>,
}

/// The first attempt of a stage or a phase, as `--dry-run` shows it.
#[derive(Serialize)]
pub(crate) struct Preview {
    pub stage: String,
    pub phase: Option<Phase>,
    pub command: Vec<String>,
    pub brief: String,
}

impl Job {
    /// Renders every prompt now, from one `host`, so no later change to a plugin reaches a stage.
    pub fn prepare(plan: Plan, file: &Path, dir: Option<&Path>, host: &Host) -> Result<Self> {
        let absolute = |path: &Path| {
            let invalid = |error| Error::invalid_option(format!("\"{}\": {error}", path.display()));
            std::path::absolute(path).map_err(invalid)
        };
        let plan_dir = absolute(file)?.parent().map(PathBuf::from).unwrap_or_default();
        let dir = dir.map_or_else(|| Ok(plan_dir.join("runs")), absolute)?;
        Self::assemble(plan, plan_dir, dir, host).map_err(|error| error.at(file.display()))
    }

    fn assemble(plan: Plan, plan_dir: PathBuf, dir: PathBuf, host: &Host) -> Result<Self> {
        let hook = |key, words: &Option<Vec<String>>| {
            words.as_ref().map(|words| Template::new(key, words, &plan_dir)).transpose()
        };
        let mut job = Self {
            agent: Template::new("command", &plan.command, &plan_dir)?,
            before_spawn: hook("hooks.before_spawn", &plan.hooks.before_spawn)?,
            after_spawn: hook("hooks.after_spawn", &plan.hooks.after_spawn)?,
            on_failure: hook("hooks.on_failure", &plan.hooks.on_failure)?,
            after_cleanup: hook("hooks.after_cleanup", &plan.hooks.after_cleanup)?,
            diagnostics: Vec::new(),
            stable: String::new(),
            tasks: Vec::new(),
            plan,
            plan_dir,
            dir,
        };
        let request =
            Request::new(&job.plan.model).provider(&job.plan.provider).mode(Mode::Minimal);
        let mut reported = HashSet::new();
        for (index, stage) in job.plan.stages.iter().enumerate() {
            let inputs = Inputs::find(&stage.inputs, &job.plan_dir, &job.dir)
                .map_err(|error| error.at(format!("`stages[{index}].inputs`")))?;
            let outputs = output_globs(stage)
                .map_err(|problem| mistake(&format!("stages[{index}].outputs"), &problem))?;
            let mut renders = BTreeMap::new();
            for &phase in job.plan.phases() {
                let request = request.clone().message(&stage.goal);
                let prompt = host.render(&phase.into_iter().fold(request, Request::phase))?;
                let found = prompt.diagnostics().filter(|it| reported.insert(it.to_string()));
                job.diagnostics.extend(found.cloned());
                prompt.stable().clone_into(&mut job.stable);
                let hint = prompt.hints().get("reasoning-effort").cloned();
                let effort = stage.effort.map(|effort| effort.to_string()).or(hint);
                renders.insert(phase, Render { dynamic: prompt.dynamic().into(), effort });
            }
            job.tasks.push(Task { inputs, outputs, renders });
        }
        let hooks = [&job.before_spawn, &job.after_spawn, &job.on_failure, &job.after_cleanup];
        for (index, phase) in job.first_attempts() {
            let (values, stage) = (job.values(index, phase, 1), &job.plan.stages[index].name);
            let mut templates = [&job.agent].into_iter().chain(hooks.into_iter().flatten());
            templates.try_for_each(|template| template.check(&values, stage))?;
        }
        Ok(job)
    }

    pub fn preview(&self) -> Vec<Preview> {
        let previews = self.first_attempts().map(|(index, phase)| Preview {
            stage: self.plan.stages[index].name.clone(),
            phase,
            command: self.agent.words(&self.values(index, phase, 1)),
            brief: self.brief(index, &Step { phase, number: 1, reasons: Vec::new() }),
        });
        previews.collect()
    }

    fn first_attempts(&self) -> impl Iterator<Item = (usize, Option<Phase>)> {
        let phases = self.plan.phases();
        (0..self.tasks.len()).flat_map(move |index| phases.iter().map(move |phase| (index, *phase)))
    }

    pub(super) fn brief(&self, index: usize, step: &Step) -> String {
        let (stage, inputs) = (&self.plan.stages[index], &self.tasks[index].inputs);
        brief::text(stage, &inputs.names, self.plan.stage_before(index), step)
    }

    pub(super) fn folder(&self, index: usize, phase: Option<Phase>, number: usize) -> PathBuf {
        attempt_folder(&self.dir, &self.plan.stages[index].name, phase, number)
    }

    pub(super) fn values(&self, index: usize, phase: Option<Phase>, number: usize) -> Values {
        let folder = self.folder(index, phase, number);
        let path = |path: &Path| Some(path.display().to_string());
        let render = self.tasks[index].renders.get(&phase);
        Values::from([
            ("attempt", Some(number.to_string())),
            ("dir", path(&folder)),
            ("effort", render.and_then(|render| render.effort.clone())),
            ("input", path(&folder.join(INPUT))),
            ("model", Some(self.plan.model.trim().into())),
            ("output", path(&folder.join(OUTPUT))),
            ("phase", phase.map(|phase| phase.to_string())),
            ("plan_dir", path(&self.plan_dir)),
            ("stage", Some(self.plan.stages[index].name.clone())),
            ("system", path(&folder.join(SYSTEM))),
        ])
    }
}

pub(super) fn output_globs(stage: &Stage) -> Result<GlobSet, String> {
    let mut globs = GlobSet::builder();
    for text in &stage.outputs {
        if text.starts_with('/') || text.split('/').any(|part| part == "..") {
            return Err(format!(
                "\"{}\" points outside the attempt's directory",
                printable(text, 200)
            ));
        }
        // The folder's files are listed with no `.` and no doubled slash.
        let parts: Vec<&str> = text.split('/').filter(|part| !["", "."].contains(part)).collect();
        let is_the_folder = parts.is_empty() && !text.is_empty();
        let plain = if is_the_folder { "**".into() } else { parts.join("/") };
        let glob = GlobBuilder::new(&plain).literal_separator(true).build();
        globs.add(glob.map_err(|error| printable(&error.to_string(), 300))?);
    }
    globs.build().map_err(|error| printable(&error.to_string(), 300))
}
