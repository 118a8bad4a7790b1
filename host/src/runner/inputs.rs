//! Finds the files that a stage's `inputs` name, and where each goes in an attempt's folder.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::{Component, Path, PathBuf};

use super::folder::is_reserved;
use super::store::{Digests, holds_a_run};
use crate::base::diagnostic::{Code, Error, Result};
use crate::base::digest::sha256_of_file;
use crate::base::suggest::nearest;
use crate::base::text::printable;

#[derive(Default)]
pub(super) struct Inputs {
    /// The inputs as the agent finds them.
    pub names: Vec<String>,
    /// Each copy's path in the folder, and its original.
    pub files: BTreeMap<PathBuf, PathBuf>,
}

impl Inputs {
    /// `run_dir`, and any earlier run's folder, is left out of a folder that holds it.
    pub fn find(given: &[String], plan_dir: &Path, run_dir: &Path) -> Result<Self> {
        let (mut inputs, run_dir) = (Self::default(), run_dir.canonicalize().ok());
        for path in given {
            if path.trim().is_empty() {
                return Err(Error::new(Code::INVALID_PLAN, "a path is empty"));
            }
            let name = name_in_folder(Path::new(path));
            inputs.add(&plan_dir.join(path), &name, run_dir.as_deref(), &mut Vec::new())?;
            inputs
                .names
                .push(name.iter().next().map_or(".".into(), |_| name.display().to_string()));
        }
        Ok(inputs)
    }

    /// Each file's digest, by its name in the folder. One that cannot be read has none.
    pub fn digests(&self) -> Digests {
        let each = self.files.iter().filter_map(|(name, source)| {
            Some((name.to_string_lossy().into(), sha256_of_file(source).ok()?))
        });
        each.collect()
    }

    /// Follows links, so that no copy leads back to an original. `above` finds a circle of them.
    fn add(
        &mut self,
        source: &Path,
        name: &Path,
        run_dir: Option<&Path>,
        above: &mut Vec<PathBuf>,
    ) -> Result<()> {
        let refuse = |problem: &str| Err(describe(Code::INVALID_PLAN, source, problem));
        let unreadable = |error: io::Error| unreadable(source, &error);
        let real = source.canonicalize().map_err(unreadable)?;
        if real.is_dir() {
            if above.contains(&real) {
                return refuse("is a link to a directory that contains it");
            } else if run_dir == Some(&real) && above.is_empty() {
                return refuse("is the run's own directory; give another `--dir`");
            } else if run_dir == Some(&real) || (!above.is_empty() && holds_a_run(&real)) {
                return Ok(());
            }
            above.push(real);
            for entry in fs::read_dir(source).map_err(unreadable)? {
                let entry = entry.map_err(unreadable)?;
                self.add(&entry.path(), &name.join(entry.file_name()), run_dir, above)?;
            }
            above.pop();
            return Ok(());
        } else if !real.is_file() {
            return refuse("is neither a regular file nor a directory");
        } else if is_reserved(name) {
            return refuse("has a name that is reserved in an attempt's directory; rename it");
        }
        File::open(&real).map_err(unreadable)?;
        match self.files.insert(name.into(), real.clone()) {
            Some(other) if other != real => {
                refuse(&format!("would be copied over {}; rename one", other.display()))
            }
            _ => Ok(()),
        }
    }
}

/// A path inside the plan's folder keeps its place. Any other keeps only its last part.
pub(super) fn name_in_folder(path: &Path) -> PathBuf {
    let parts = path.components().filter(|part| *part != Component::CurDir);
    if parts.clone().all(|part| matches!(part, Component::Normal(_))) {
        parts.collect()
    } else {
        path.file_name().unwrap_or_default().into()
    }
}

fn unreadable(path: &Path, error: &io::Error) -> Error {
    if error.kind() != io::ErrorKind::NotFound {
        return describe(Code::FILE_UNREADABLE, path, &format!("cannot be read: {error}"));
    }
    let entries = path.parent().and_then(|folder| fs::read_dir(folder).ok());
    let entries = entries.into_iter().flatten().flatten().filter(|entry| entry.path().exists());
    let siblings: Vec<String> =
        entries.filter_map(|it| it.file_name().into_string().ok()).collect();
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let advice = nearest(&name, siblings.iter().map(String::as_str))
        .map_or_else(String::new, |name| format!("; did you mean `{name}`?"));
    describe(Code::FILE_MISSING, path, &format!("does not exist{advice}"))
        .with_hint("inputs are paths relative to the plan, and must exist before the run starts")
}

fn describe(code: Code, path: &Path, problem: &str) -> Error {
    Error::new(code, printable(&format!("{} {problem}", path.display()), 600))
}
