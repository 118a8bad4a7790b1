//! A record of what was read from the file system, to tell later whether any of it has changed.
//!
//! It also keeps the first fault of the machine. Readers pass over a file that they cannot read, so
//! whoever owns the log asks for that fault before it uses what they made.

use std::ffi::{OsStr, OsString};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, MutexGuard, OnceLock};
use std::time::{Duration, SystemTime};

use super::fault::{is_of_machine, read_error};
use super::writers::is_being_written;
use crate::base::diagnostic::{Code, Diagnostic, Error, Result};
use crate::base::sync::Mutex;

/// Two changes this close together may leave a folder with one time stamp.
const TIME_STAMP_RESOLUTION: Duration = Duration::from_secs(2);

/// Whether a folder's entry matters, by its name and whether it is a regular file.
pub(crate) type EntryFilter = fn(&OsStr, bool) -> bool;

/// Clones share one record. The default cannot tell of changes, and so reads no time stamps.
#[derive(Clone, Default)]
pub(crate) struct ReadLog(Arc<Record>);

#[derive(Default)]
struct Record {
    reads: Option<Mutex<Reads>>,
    fault: OnceLock<Error>,
    passed_over: Mutex<Vec<Diagnostic>>,
}

#[derive(Default)]
struct Reads {
    /// Files that were read, and anything that could not be.
    contents: Vec<(PathBuf, Option<Stamp>)>,
    /// Paths of which only the kind was asked.
    kinds: Vec<(PathBuf, Kind)>,
    listings: Vec<Listing>,
    /// Files that were refused because they were being written. `None` if that is not looked for.
    unfinished: Option<Vec<PathBuf>>,
}

struct Listing {
    path: PathBuf,
    stamp: Option<Stamp>,
    filter: EntryFilter,
    /// Sorted.
    names: Vec<OsString>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Kind {
    Absent,
    File,
    Folder,
    /// Such as a dangling link.
    Other,
}

/// The metadata of a path, links followed.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Stamp {
    size: u64,
    modified: Option<SystemTime>,
    /// Device and inode.
    identity: (u64, u64),
    /// This moves even when a copy keeps the size and the time, or only permissions change.
    status_changed: (i64, i64),
    /// Whether any later change is sure to give another time.
    is_settled: bool,
}

impl ReadLog {
    pub fn recording() -> Self {
        Self(Arc::new(Record { reads: Some(Mutex::default()), ..Record::default() }))
    }

    /// From now on, [`Self::expect_finished`] looks.
    pub fn refuse_unfinished(&self) {
        self.reads().iter_mut().for_each(|reads| reads.unfinished = Some(Vec::new()));
    }

    /// Fails if a file that has just been read is still being written. Its end then counts as a change.
    pub fn expect_finished(&self, path: &Path) -> Result<()> {
        let mut reads = self.reads();
        let unfinished = reads.as_mut().and_then(|reads| reads.unfinished.as_mut());
        let Some(unfinished) = unfinished.filter(|_| is_being_written(path)) else { return Ok(()) };
        unfinished.push(path.into());
        let error = Error::new(Code::FILE_UNREADABLE, "is still being written");
        Err(error.with_hint("it is read again when its writer closes it").at(path.display()))
    }

    fn reads(&self) -> Option<MutexGuard<'_, Reads>> {
        self.0.reads.as_ref().map(Mutex::lock)
    }

    /// Fails if the machine has made any read fail.
    pub fn check(&self) -> Result<()> {
        self.0.fault.get().cloned().map_or(Ok(()), Err)
    }

    /// What `read` gives, unless the machine failed it. Then its error may be as wrong as its value.
    pub fn checked<T>(&self, read: impl FnOnce() -> Result<T>) -> Result<T> {
        let outcome = read();
        self.check().and(outcome)
    }

    /// Notes a file or folder that gave nothing, though its user may think that it does.
    pub fn pass_over(&self, note: Diagnostic) {
        let mut notes = self.0.passed_over.lock();
        if !notes.contains(&note) {
            notes.push(note);
        }
    }

    pub fn passed_over(&self) -> Vec<Diagnostic> {
        self.0.passed_over.lock().clone()
    }

    /// With every link resolved. `None` if it leads nowhere.
    pub fn real_path(&self, path: &Path) -> Option<PathBuf> {
        self.noting_fault(path, path.canonicalize())
    }

    /// Whether its folder is known to have such an entry, of any kind.
    pub fn has_entry(&self, path: &Path) -> bool {
        self.noting_fault(path, path.symlink_metadata()).is_some()
    }

    /// A dangling link exists.
    pub fn exists(&self, path: &Path) -> bool {
        self.kind(path) != Kind::Absent
    }

    pub fn is_file(&self, path: &Path) -> bool {
        self.kind(path) == Kind::File
    }

    pub fn is_dir(&self, path: &Path) -> bool {
        self.kind(path) == Kind::Folder
    }

    fn kind(&self, path: &Path) -> Kind {
        let kind = self.noting_fault(path, Kind::of(path)).unwrap_or(Kind::Other);
        self.reads().iter_mut().for_each(|reads| reads.kinds.push((path.into(), kind)));
        kind
    }

    /// Take it before reading, so that a change during the read shows as one after it.
    pub(super) fn stamp(&self, path: &Path) -> Option<Stamp> {
        self.0.reads.as_ref().and_then(|_| self.noting_fault(path, Stamp::read(path)))
    }

    pub(super) fn note_contents(&self, path: &Path, stamp: Option<Stamp>) {
        self.reads().iter_mut().for_each(|reads| reads.contents.push((path.into(), stamp)));
    }

    pub(super) fn note_listing<'a>(
        &self,
        path: &Path,
        stamp: Option<Stamp>,
        filter: EntryFilter,
        sorted_names: impl Iterator<Item = &'a OsString>,
    ) {
        if let Some(mut reads) = self.reads() {
            let names = sorted_names.cloned().collect();
            reads.listings.push(Listing { path: path.into(), stamp, filter, names });
        }
    }

    /// Every failed read goes through here.
    pub(super) fn io_error(&self, path: &Path, error: &io::Error) -> Error {
        let error = read_error(error);
        if error.code() == Code::HOST_FAULT {
            self.0.fault.get_or_init(|| error.clone().at(path.display()));
        }
        error
    }

    pub(super) fn noting_fault<T>(&self, path: &Path, read: io::Result<T>) -> Option<T> {
        read.map_err(|error| self.io_error(path, &error)).ok()
    }

    /// `None` if all is as it was read. Otherwise a digest of the differences, which stays the same
    /// while the files do. A path that the machine cannot look at differs, so that a reload says so.
    pub fn changes(&self) -> Option<u64> {
        let mut reads = self.reads()?;
        let mut changes: Option<DefaultHasher> = None;
        for (path, then) in &reads.contents {
            let now = Stamp::of(path).map(Stamp::metadata);
            if now != then.map(Stamp::metadata) {
                (path, now).hash(changes.get_or_insert_default());
            }
        }
        for (path, then) in &reads.kinds {
            if Kind::of(path).unwrap_or(Kind::Other) != *then {
                (path, Stamp::of(path).map(Stamp::metadata)).hash(changes.get_or_insert_default());
            }
        }
        for path in reads.unfinished.iter().flatten().filter(|path| !is_being_written(path)) {
            path.hash(changes.get_or_insert_default());
        }
        for listing in &mut reads.listings {
            if let Some(entries) = listing.changed_entries() {
                (&listing.path, entries).hash(changes.get_or_insert_default());
            }
        }
        changes.map(|hasher| hasher.finish())
    }
}

impl Listing {
    /// `None` if the folder has the entries that it had. It is listed only if its stamp has moved.
    fn changed_entries(&mut self) -> Option<Vec<(OsString, Option<impl Hash + use<>>)>> {
        let now = Stamp::of(&self.path);
        if now == self.stamp && now.is_some_and(|stamp| stamp.is_settled) {
            return None;
        }
        let identity = |stamp: Option<Stamp>| stamp.map(|stamp| stamp.identity);
        match self.list() {
            Ok(names) if names == self.names && identity(now) == identity(self.stamp) => {
                self.stamp = now;
                None
            }
            // It was listed only because its stamp is new.
            Err(error)
                if is_of_machine(&error)
                    && now.map(Stamp::metadata) == self.stamp.map(Stamp::metadata) =>
            {
                None
            }
            listed => {
                let stamp = |name: &OsString| Stamp::of(&self.path.join(name)).map(Stamp::metadata);
                Some(listed.iter().flatten().map(|name| (name.clone(), stamp(name))).collect())
            }
        }
    }

    fn list(&self) -> io::Result<Vec<OsString>> {
        let mut names = Vec::new();
        for entry in self.path.read_dir()? {
            let entry = entry?;
            if (self.filter)(&entry.file_name(), entry.file_type()?.is_file()) {
                names.push(entry.file_name());
            }
        }
        names.sort();
        Ok(names)
    }
}

impl Kind {
    fn of(path: &Path) -> io::Result<Self> {
        match metadata(path) {
            Ok(found) if found.is_file() => Ok(Self::File),
            Ok(found) if found.is_dir() => Ok(Self::Folder),
            Ok(_) => Ok(Self::Other),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Self::Absent),
            Err(error) => Err(error),
        }
    }
}

impl Stamp {
    fn of(path: &Path) -> Option<Self> {
        Self::read(path).ok()
    }

    fn read(path: &Path) -> io::Result<Self> {
        let found = metadata(path)?;
        #[cfg(unix)]
        let (identity, status_changed) = {
            use std::os::unix::fs::MetadataExt;
            ((found.dev(), found.ino()), (found.ctime(), found.ctime_nsec()))
        };
        #[cfg(not(unix))]
        let (identity, status_changed) = Default::default();
        let modified = found.modified().ok();
        let age = modified.and_then(|time| time.elapsed().ok());
        let is_settled = age.is_some_and(|age| age > TIME_STAMP_RESOLUTION);
        Ok(Self { size: found.len(), modified, identity, status_changed, is_settled })
    }

    fn metadata(self) -> impl Hash + Eq + use<> {
        (self.size, self.modified, self.identity, self.status_changed)
    }
}

/// Of a link's target. A dangling link is not a missing file, so then it is of the link.
fn metadata(path: &Path) -> io::Result<std::fs::Metadata> {
    match path.metadata() {
        Err(error) if !is_of_machine(&error) => path.symlink_metadata(),
        found => found,
    }
}
