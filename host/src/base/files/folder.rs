//! A folder whose links cannot lead anywhere that the operator has not allowed.

use std::borrow::Cow;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use cap_std::ambient_authority;
use cap_std::fs::{Dir, FileType, OpenOptions};
use schemars::JsonSchema;
use serde::Deserialize;

use super::fault::is_of_machine;
use super::read_log::{EntryFilter, ReadLog, Stamp};
use crate::base::diagnostic::{Code, Diagnostic, Error, Result};

/// A path as its user wrote it, which may reach the prompt, and where that leads.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(from = "PathBuf")]
#[schemars(inline)]
pub(crate) struct Location {
    pub written: String,
    pub path: PathBuf,
    /// From another program's configuration, where a stale path must not stop every render.
    pub is_imported: bool,
}

impl From<PathBuf> for Location {
    fn from(path: PathBuf) -> Self {
        let written = path.to_string_lossy().into_owned();
        Self { written, path, is_imported: false }
    }
}

impl Location {
    /// Resolves a path from a configuration file that is in `base`.
    pub fn anchor(&mut self, base: &Path) {
        let in_home =
            self.path.strip_prefix("~").ok().and_then(|rest| Some(dirs::home_dir()?.join(rest)));
        self.path = in_home.unwrap_or_else(|| base.join(&self.path));
    }
}

pub(crate) struct Folder {
    dir: Dir,
    path: PathBuf,
    /// Canonical paths of the folders that links may lead into, the first one opened included.
    allowed: Vec<PathBuf>,
    /// Told of all that is read here.
    log: ReadLog,
    /// From before it was opened.
    stamp: Option<Stamp>,
}

impl Folder {
    pub fn open(path: &Path, allow_links: &[Location], log: &ReadLog) -> Result<Self> {
        let stamp = log.stamp(path);
        let dir = Dir::open_ambient_dir(path, ambient_authority());
        let dir = dir.inspect_err(|_| log.note_contents(path, stamp));
        let hint = "specify a directory that this user can read; paths in host.toml are relative to that file";
        let dir = dir.map_err(|error| match log.io_error(path, &error) {
            error if error.code() == Code::HOST_FAULT => error.at(path.display()),
            error => {
                Error::new(error.code(), format!("the directory \"{}\" {error}", path.display()))
                    .with_hint(hint)
            }
        })?;
        let roots = allow_links.iter().map(|folder| &*folder.path).chain([path]);
        let allowed = roots.filter_map(|root| log.real_path(root)).collect();
        Ok(Self { dir, path: path.into(), allowed, log: log.clone(), stamp })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// With every link resolved.
    pub fn real_path(&self) -> Option<PathBuf> {
        self.log.real_path(&self.path)
    }

    /// Notes that this folder, which was named for its `contents`, has none.
    pub fn pass_over(&self, contents: &str, hint: &str) {
        let message = format!("{}: contains no {contents}", self.path.display());
        self.log.pass_over(Diagnostic::info(Code::PASSED_OVER, message).with_hint(hint));
    }

    /// Whether `name` leads to a regular file, through any link.
    pub fn has_file(&self, name: impl AsRef<Path>) -> bool {
        self.log.is_file(&self.path.join(name))
    }

    /// The names and types that pass `filter`, links unfollowed, in byte order.
    pub fn entries(&self, filter: EntryFilter) -> Result<Vec<(OsString, FileType)>> {
        let list = || -> io::Result<Vec<_>> {
            let entries = self.dir.entries()?;
            entries.map(|entry| entry.and_then(|e| Ok((e.file_name(), e.file_type()?)))).collect()
        };
        let listed = list().inspect_err(|_| self.log.note_contents(&self.path, self.stamp));
        let mut entries = listed
            .map_err(|error| self.log.io_error(&self.path, &error).at(self.path.display()))?;
        entries.retain(|(name, kind)| filter(name, kind.is_file()));
        entries.sort_by(|a, b| a.0.cmp(&b.0));
        self.log.note_listing(&self.path, self.stamp, filter, entries.iter().map(|(name, _)| name));
        Ok(entries)
    }

    /// Of [`Self::entries`], the names that are text.
    pub fn names(&self, filter: EntryFilter) -> Result<Vec<String>> {
        let entries = self.entries(filter)?.into_iter();
        Ok(entries.filter_map(|(name, _)| name.into_string().ok()).collect())
    }

    pub fn subfolder(&self, name: impl AsRef<Path>) -> Result<Self> {
        let path = self.path.join(&name);
        let stamp = self.log.stamp(&path);
        let dir = self.follow(name.as_ref(), |dir, path| dir.open_dir(path));
        let dir = dir.inspect_err(|_| self.log.note_contents(&path, stamp))?;
        Ok(Self { dir, path, allowed: self.allowed.clone(), log: self.log.clone(), stamp })
    }

    pub fn read(&self, name: impl AsRef<Path>, limit: usize) -> Result<Vec<u8>> {
        let name = name.as_ref();
        let path = self.path.join(name);
        self.log.note_contents(&path, self.log.stamp(&path));
        let mut options = OpenOptions::new();
        options.read(true);
        // Opening a FIFO would otherwise wait for a writer.
        #[cfg(unix)]
        cap_std::fs::OpenOptionsExt::custom_flags(
            &mut options,
            rustix::fs::OFlags::NONBLOCK.bits().cast_signed(),
        );
        let (metadata, file) = self.follow(name, |dir, path| {
            let file = dir.open_with(path, &options)?;
            Ok((file.metadata()?, file))
        })?;
        let read = match metadata.file_type() {
            kind if kind.is_file() => self.log.read_limited(&path, file, metadata.len(), limit),
            kind if kind.is_dir() => {
                Err(Error::new(Code::FILE_UNREADABLE, "is a directory, not a file"))
            }
            _ => Err(Error::new(Code::FILE_UNREADABLE, "is a pipe or a device, not a file")),
        };
        read.map_err(|error| error.at(path.display()))
    }

    /// cap-std refuses every link that is absolute or climbs out. Those that end in an allowed
    /// folder are opened again, through that folder.
    fn follow<T>(&self, name: &Path, open: impl Fn(&Dir, &Path) -> io::Result<T>) -> Result<T> {
        let path = self.path.join(name);
        let is_link = || {
            let entry = self.log.noting_fault(&path, self.dir.symlink_metadata(name));
            entry.is_some_and(|entry| entry.is_symlink())
        };
        let opened = open(&self.dir, name).or_else(|error| {
            if is_of_machine(&error) || !is_link() {
                return Err(self.log.io_error(&path, &error));
            }
            let (root, inside) = self.link_target(&path)?;
            let root = Dir::open_ambient_dir(root, ambient_authority());
            let opened = root.and_then(|root| open(&root, &inside));
            opened.map_err(|error| self.log.io_error(&path, &error))
        });
        opened.map_err(|error| error.at(path.display()))
    }

    /// The allowed folder that a link leads into, and the target's path within it.
    fn link_target(&self, link: &Path) -> Result<(&Path, PathBuf)> {
        let target = link.canonicalize().map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => Error::new(Code::LINK_DANGLING, "is a dangling link"),
            _ => self.log.io_error(link, &error),
        })?;
        for root in &self.allowed {
            if let Ok(inside) = target.strip_prefix(root) {
                return Ok((root, Path::new(".").join(inside)));
            }
        }
        let folder: Cow<'_, str> = match target.parent() {
            Some(parent) if !self.log.is_dir(&target) => parent.to_string_lossy(),
            _ => target.to_string_lossy(),
        };
        let message = format!(
            "is blocked: it links out to {}, which `allow-links` does not cover",
            target.display()
        );
        let hint =
            format!("to follow it, add `allow-links = [{folder:?}]` at the top of host.toml");
        Err(Error::new(Code::LINK_BLOCKED, message).with_hint(hint))
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    /// Reads `a.md` in a folder of Markdown files, and looks for a `lock` that is not there.
    fn after_reading(change: impl FnOnce(&Path)) -> Option<u64> {
        let dir = tempfile::tempdir().unwrap();
        fs::write(dir.path().join("a.md"), "one").unwrap();
        fs::write(dir.path().join("unread.md"), "one").unwrap();
        let log = ReadLog::recording();
        let folder = Folder::open(dir.path(), &[], &log).unwrap();
        folder.entries(|name, _| name.as_encoded_bytes().ends_with(b".md")).unwrap();
        folder.read("a.md", 100).unwrap();
        assert!(!log.exists(&dir.path().join("lock")));
        assert!(folder.subfolder("skills").is_err());
        assert_eq!(log.changes(), None);
        change(dir.path());
        assert_eq!(log.changes(), log.changes());
        log.changes()
    }

    #[test]
    fn the_log_shows_a_change_to_anything_that_was_read() {
        for name in ["a.md", "new.md", "lock", "skills"] {
            let changes = after_reading(|dir| fs::write(dir.join(name), "three").unwrap());
            assert!(changes.is_some(), "{name}");
        }
        assert!(after_reading(|dir| fs::remove_file(dir.join("unread.md")).unwrap()).is_some());
        assert!(after_reading(|dir| fs::remove_dir_all(dir).unwrap()).is_some());
    }

    #[test]
    fn the_log_shows_no_other_change() {
        for name in ["unread.md", "a.md.swp"] {
            assert_eq!(after_reading(|dir| fs::write(dir.join(name), "three").unwrap()), None);
        }
    }
}
