//! The run's folder on disk. Each record is replaced in one step, and only after the files that it
//! speaks of are whole, so a kill at any point leaves a state to go on from.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::history::{Attempt, has_passed_work};
use super::plan::Plan;
use crate::base::diagnostic::{Code, Error, Result};
use crate::base::digest::fingerprint;
use crate::base::files::{read_text, write_atomically, write_failed};
use crate::base::parse::from_json;
use crate::base::text::printable;
use crate::engine::request::Phase;

/// Of the whole folder.
const VERSION: u64 = 1;
const HEADER: &str = "run.json";
const LOCK: &str = "run.lock";
const STAGES: &str = "stages";
const RESULTS: &str = "results";
const MAX_RECORD_BYTES: usize = 256 << 20;
/// A killed run's guards hold the lock until they have ended its agents.
const LOCK_TIMEOUT: Duration = Duration::from_secs(1);

/// Of input files, by name.
pub(super) type Digests = BTreeMap<String, String>;

#[derive(Serialize, Deserialize)]
pub(super) struct Header {
    version: u64,
    /// A digest of the plan's values.
    plan: String,
    /// The stable half of every `system.md`.
    pub stable: String,
    /// How many runs in this folder have come to their end with a failed stage.
    pub round: u64,
}

pub(super) struct Store {
    dir: PathBuf,
    pub lock: File,
    pub header: Header,
}

impl Store {
    pub fn open(dir: &Path, plan: &Plan, stable: &str, resume: bool) -> Result<Self> {
        let (path, plan) = (dir.join(HEADER), fingerprint(to_json(plan)));
        let taken = [STAGES, RESULTS].into_iter().find(|name| dir.join(name).exists());
        if let Some(name) = taken.filter(|_| !path.exists()) {
            let error =
                Error::new(Code::RUN_FOLDER_TAKEN, format!("it has {name}/ but no {HEADER}"));
            return Err(error.at(dir.display()).with_hint("give another `--dir`"));
        }
        let lock = lock(dir)?;
        let refuse = |code, problem: &str| Err(Error::new(code, problem).at(dir.display()));
        let header = if !path.exists() {
            let header = Header { version: VERSION, plan, stable: stable.into(), round: 0 };
            write_atomically(&path, to_json(&header).as_bytes())?;
            header
        } else if resume {
            let version = &read::<serde_json::Value>(&path)?["version"];
            if *version != VERSION {
                let problem = format!("its format is {version}, and this release reads {VERSION}");
                return refuse(Code::RUN_UNREADABLE, &problem);
            }
            let header: Header = read(&path)?;
            if header.plan != plan {
                return refuse(Code::PLAN_CHANGED, "the plan has changed since this run began");
            }
            header
        } else {
            return refuse(Code::RUN_FOLDER_TAKEN, "it contains an earlier run");
        };
        Ok(Self { dir: dir.into(), lock, header })
    }

    /// Gives the failed stages their attempts back, for the next `--resume`.
    pub fn end_round(&mut self) -> Result<()> {
        self.header.round += 1;
        write_atomically(&self.dir.join(HEADER), to_json(&self.header).as_bytes())
    }

    pub fn attempts(&self, stage: &str) -> Result<Vec<Attempt>> {
        let path = self.attempts_file(stage);
        if path.exists() { read(&path) } else { Ok(Vec::new()) }
    }

    pub fn record(&self, stage: &str, attempts: &[Attempt]) -> Result<()> {
        let folder = self.dir.join(STAGES).join(stage);
        fs::create_dir_all(&folder).map_err(write_failed(&folder))?;
        write_atomically(&self.attempts_file(stage), to_json(&attempts).as_bytes())
    }

    /// What the stage's passed attempts were made from.
    pub fn record_inputs(&self, stage: &str, inputs: &Digests) -> Result<()> {
        write_atomically(&self.inputs_file(stage), to_json(inputs).as_bytes())
    }

    /// Fails if the stage has passed work that was made from other files than `inputs`.
    pub fn expect_inputs(&self, stage: &str, inputs: impl FnOnce() -> Digests) -> Result<()> {
        let path = self.inputs_file(stage);
        if !path.exists() || !has_passed_work(&self.attempts(stage)?) {
            return Ok(());
        }
        let (old, new) = (read::<Digests>(&path)?, inputs());
        let changed = old.keys().chain(new.keys()).find(|name| old.get(*name) != new.get(*name));
        changed.map_or(Ok(()), |name| {
            let name = printable(name, 200);
            let problem = format!("the input {name} has changed since the stage `{stage}` used it");
            Err(Error::new(Code::PLAN_CHANGED, problem).at(self.dir.display()))
        })
    }

    fn inputs_file(&self, stage: &str) -> PathBuf {
        self.attempts_file(stage).with_file_name("inputs.json")
    }

    fn attempts_file(&self, stage: &str) -> PathBuf {
        self.dir.join(STAGES).join(stage).join("attempts.json")
    }

    /// Where a passed attempt's `output.md` and `outputs` are kept.
    pub fn kept(&self, stage: &str, phase: Option<Phase>, number: usize) -> PathBuf {
        attempt_folder(&self.dir, stage, phase, number).with_extension("kept")
    }

    /// Where they move to once the whole stage has passed.
    pub fn result(&self, stage: &str) -> PathBuf {
        self.dir.join(RESULTS).join(stage)
    }

    /// May be called again for a stage that is done.
    pub fn publish(&self, stage: &str, kept: &Path) -> Result<()> {
        if !kept.exists() {
            return Ok(());
        }
        let result = self.result(stage);
        let moved =
            fs::create_dir_all(self.dir.join(RESULTS)).and_then(|()| fs::rename(kept, &result));
        moved.map_err(write_failed(&result))
    }
}

pub(super) fn attempt_folder(
    dir: &Path,
    stage: &str,
    phase: Option<Phase>,
    number: usize,
) -> PathBuf {
    dir.join(STAGES)
        .join(stage)
        .join(format!("{}-{number}", phase.map_or("attempt", Phase::as_str)))
}

pub(super) fn holds_a_run(dir: &Path) -> bool {
    [HEADER, LOCK].iter().all(|name| dir.join(name).is_file())
}

fn lock(dir: &Path) -> Result<File> {
    let opened = fs::create_dir_all(dir)
        .and_then(|()| File::options().create(true).append(true).open(dir.join(LOCK)));
    let (file, started) = (opened.map_err(write_failed(dir))?, Instant::now());
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::Error(error)) => return Err(write_failed(dir)(error)),
            Err(TryLockError::WouldBlock) if started.elapsed() > LOCK_TIMEOUT => {
                let error = Error::new(Code::RUN_FOLDER_TAKEN, "another run is using it");
                return Err(error.at(dir.display()).with_hint("wait, or give another `--dir`"));
            }
            Err(TryLockError::WouldBlock) => std::thread::sleep(LOCK_TIMEOUT / 50),
        }
    }
}

fn read<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let text = read_text(path, MAX_RECORD_BYTES)?;
    from_json(&text, Code::RUN_UNREADABLE).map_err(|error| error.at(path.display()))
}

fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("plain data with string keys")
}
