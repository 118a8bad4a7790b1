//! One attempt: its folder is filled, its hooks and its agent run, and its result is kept.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Instant;

use super::command::{Template, Values};
use super::folder::{self, FAILURE, HANDOVER, INPUT, OUTPUT, STDERR, STDOUT, SYSTEM};
use super::history::{Attempt, Cause, Failure, Step, has_passed_work, last_passed};
use super::job::Job;
use super::process::{self, Stream, not_started};
use super::store::Store;
use super::{brief, signals};
use crate::base::diagnostic::{Code, Diagnostic, Result};
use crate::base::files::{write_atomically, write_failed};
use crate::base::text::{PARAGRAPH, printable};
use crate::engine::request::Phase;

/// How much of the end of a command's output a failure quotes.
const MAX_QUOTED_BYTES: usize = 2000;

pub(super) struct Workplace<'a> {
    folder: PathBuf,
    job: &'a Job,
    store: &'a Store,
    index: usize,
    values: Values,
}

/// When a command is stopped.
#[derive(Clone, Copy)]
struct Limit {
    started: Instant,
    /// How many signals it outlasts.
    signals: usize,
}

impl<'a> Workplace<'a> {
    pub fn new(job: &'a Job, store: &'a Store, index: usize, attempt: &Attempt) -> Self {
        let folder = job.folder(index, attempt.phase, attempt.number);
        Self { folder, job, store, index, values: job.values(index, attempt.phase, attempt.number) }
    }

    /// An `Err` is the machine's failure, and not the attempt's.
    pub fn attempt(&self, step: &Step, earlier: &[Attempt]) -> Result<Option<Failure>> {
        self.fill(step, earlier)?;
        let (output, files) = match self.work(step.phase) {
            Ok(result) => result,
            Err(failure) => return Ok(Some(failure)),
        };
        let kept = self.store.kept(self.stage(), step.phase, step.number);
        fs::create_dir_all(&kept).map_err(write_failed(&kept))?;
        for name in files {
            let copy = folder::copy(&self.folder.join(&name), &kept.join(&name));
            copy.and_then(|file| file.sync_all()).map_err(write_failed(&kept.join(name)))?;
        }
        write_atomically(&kept.join(OUTPUT), output.as_bytes())?;
        Ok(None)
    }

    /// Runs the last hooks, and removes the folder of an attempt that passed.
    pub fn settle(&self, attempt: &mut Attempt, keep: bool) -> Option<Diagnostic> {
        // The first Ctrl-C lets these hooks finish, and another ends them.
        let limit = || Limit { started: Instant::now(), signals: signals::received().max(1) };
        let failure = attempt.failure.clone();
        let reason = failure.as_ref().map(|failure| failure.message.as_str());
        attempt.settled = true;
        // The run was killed before the folder was made, or after it was removed.
        if attempt.fault().is_none() && !self.folder.exists() {
            return None;
        }
        if let Some(reason) = reason {
            self.write(FAILURE, format!("{reason}\n")).ok();
        }
        if attempt.fault().is_some() {
            let hooked = self.hook(&self.job.on_failure, reason, limit());
            attempt.gave_up = hooked.is_err_and(|failure| failure.cause != Cause::Interrupted);
        }
        let problem = match self.hook(&self.job.after_cleanup, reason, limit()) {
            Err(failure) => failure.message,
            Ok(()) if keep || reason.is_some() => return None,
            Ok(()) => format!("cannot be removed: {}", fs::remove_dir_all(&self.folder).err()?),
        };
        let message = format!("{}: {problem}", self.folder.display());
        Some(Diagnostic::warning(Code::CLEANUP_FAILED, message))
    }

    fn stage(&self) -> &str {
        &self.job.plan.stages[self.index].name
    }

    fn fill(&self, step: &Step, earlier: &[Attempt]) -> Result<()> {
        let task = &self.job.tasks[self.index];
        if !(task.inputs.names.is_empty() || has_passed_work(earlier)) {
            self.store.record_inputs(self.stage(), &task.inputs.digests())?;
        }
        let halves = [self.store.header.stable.as_str(), &task.renders[&step.phase].dynamic];
        let system = format!("{}\n", halves.join(PARAGRAPH).trim());
        for (name, text) in [(INPUT, self.job.brief(self.index, step)), (SYSTEM, system)] {
            self.write(name, text).map_err(write_failed(&self.folder))?;
        }
        // Verify gets `outputs` from execute alone, which may have removed or renamed some.
        let is_given = |name: &Path| {
            step.phase != Some(Phase::Verify) || !folder::is_output(name, &task.outputs)
        };
        for (name, source) in task.inputs.files.iter().filter(|(name, _)| is_given(name)) {
            self.copy_in(source, name)?;
        }
        if let Some(before) = self.job.plan.stage_before(self.index) {
            self.hand_over(&self.store.result(&before.name), brief::PREVIOUS, is_given)?;
        }
        let (phase, name) = match step.phase {
            Some(Phase::Execute) => (Some(Phase::Plan), brief::PLAN),
            Some(Phase::Verify) => (Some(Phase::Execute), brief::RESULT),
            _ => return Ok(()),
        };
        let number = last_passed(earlier, phase).unwrap_or_default();
        self.hand_over(&self.store.kept(self.stage(), phase, number), name, |_| true)
    }

    /// A result's files keep their paths, and its `output.md` becomes `handover/NAME`.
    fn hand_over(&self, result: &Path, name: &str, is_given: impl Fn(&Path) -> bool) -> Result<()> {
        for file in folder::list(result).map_err(write_failed(result))? {
            if file == Path::new(OUTPUT) {
                self.copy_in(&result.join(file), &Path::new(HANDOVER).join(name))?;
            } else if is_given(&file) {
                self.copy_in(&result.join(&file), &file)?;
            }
        }
        Ok(())
    }

    fn copy_in(&self, source: &Path, name: &Path) -> Result<()> {
        let copied = folder::copy(source, &self.folder.join(name)).map_err(write_failed(source));
        copied.map(drop).map_err(|error| error.at(format!("copying to {}", self.folder.display())))
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> io::Result<()> {
        folder::create(&self.folder.join(name))?.write_all(bytes.as_ref())
    }

    /// Gives the text of `output.md`, and the files to keep with it.
    fn work(&self, phase: Option<Phase>) -> Result<(String, Vec<PathBuf>), Failure> {
        let limit = Limit { started: Instant::now(), signals: 0 };
        self.hook(&self.job.before_spawn, None, limit)?;
        let stdout = self.agent(limit)?;
        if folder::read_output(&self.folder)?.is_none() {
            self.write(OUTPUT, stdout)
                .map_err(|it| Failure::new(Cause::BadOutput, it.to_string()))?;
        }
        let read_output = || {
            let message = format!("the agent wrote nothing to {OUTPUT} or to standard output");
            folder::read_output(&self.folder)?.ok_or(Failure::new(Cause::NoOutput, message))
        };
        read_output()?;
        self.hook(&self.job.after_spawn, None, limit)?;
        let output = read_output()?;
        let files = match phase {
            Some(Phase::Plan) => Vec::new(),
            Some(Phase::Verify) => brief::verdict(&output).map(|()| Vec::new())?,
            _ => folder::outputs(&self.folder, &self.job.tasks[self.index].outputs)?,
        };
        Ok((output, files))
    }

    /// Gives its standard output.
    fn agent(&self, limit: Limit) -> Result<Vec<u8>, Failure> {
        let mut command = self.job.agent.command(&self.values, &self.folder);
        let mut connect = || {
            let (stdout, to_stdout) = Stream::open(&self.folder.join(STDOUT))?;
            let (stderr, to_stderr) = Stream::open(&self.folder.join(STDERR))?;
            command.stdin(File::open(self.folder.join(INPUT))?).stdout(to_stdout).stderr(to_stderr);
            Ok([stdout, stderr])
        };
        let mut streams =
            connect().map_err(|error| blame("the agent", not_started(&error), &[]))?;
        let check = || self.check(limit).and_then(|()| folder::check_output_size(&self.folder));
        let outcome = process::run(command, &mut streams, &self.store.lock, check);
        let [stdout, stderr] = streams;
        let last_line = stderr.bytes.trim_ascii().rsplit(|byte| *byte == b'\n').next();
        outcome.map_err(|failure| blame("the agent", failure, last_line.unwrap_or_default()))?;
        Ok(stdout.bytes)
    }

    fn hook(
        &self,
        hook: &Option<Template>,
        reason: Option<&str>,
        limit: Limit,
    ) -> Result<(), Failure> {
        let Some(hook) = hook else { return Ok(()) };
        let subject = format!("`{}`", hook.key);
        let mut command = hook.command(&self.values, &self.folder);
        command.envs(reason.map(|reason| ("PROMPT_HOST_FAILURE", reason)));
        let mut connect = || {
            let (output, writer) = Stream::open(&self.folder.join(format!("{}.log", hook.key)))?;
            command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
            Ok([output])
        };
        let mut streams = connect().map_err(|error| blame(&subject, not_started(&error), &[]))?;
        let outcome = process::run(command, &mut streams, &self.store.lock, || self.check(limit));
        outcome.map_err(|failure| blame(&subject, failure, &streams[0].bytes))
    }

    fn check(&self, limit: Limit) -> Result<(), Failure> {
        let timeout = self.job.plan.timeout;
        if signals::received() > limit.signals {
            Err(Failure::new(Cause::Interrupted, "was interrupted"))
        } else if limit.started.elapsed().as_secs() >= timeout {
            Err(Failure::new(Cause::Timeout, format!("timed out after {timeout} s")))
        } else {
            Ok(())
        }
    }
}

/// Says whose failure it is. A command that ended by itself also gets its last words.
fn blame(subject: &str, failure: Failure, output: &[u8]) -> Failure {
    let mut message = format!("{subject} {}", failure.message);
    let tail = String::from_utf8_lossy(&output[output.len().saturating_sub(MAX_QUOTED_BYTES)..]);
    if failure.cause == Cause::ExitStatus && !tail.trim().is_empty() {
        let lines = tail.trim().lines().map(|line| printable(line, MAX_QUOTED_BYTES));
        message += &format!(": {}", lines.collect::<Vec<_>>().join("\n"));
    }
    Failure { message, ..failure }
}
