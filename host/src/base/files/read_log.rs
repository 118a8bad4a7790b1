//! A record of what was read from the file system, to tell later whether any of it has changed.

use std::ffi::{OsStr, OsString};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

/// Two changes this close together may leave a folder with one time stamp.
const TIME_STAMP_RESOLUTION: Duration = Duration::from_secs(2);

/// Whether a folder's entry matters, by its name and whether it is a regular file.
pub(crate) type EntryFilter = fn(&OsStr, bool) -> bool;

/// Clones share one record. The default records nothing.
#[derive(Clone, Default)]
pub(crate) struct ReadLog(Option<Arc<Mutex<Reads>>>);

#[derive(Default)]
struct Reads {
    /// Files that were read, and anything that could not be.
    contents: Vec<(PathBuf, Option<Stamp>)>,
    /// Paths of which only the kind was asked.
    kinds: Vec<(PathBuf, Kind)>,
    listings: Vec<Listing>,
    shortage: Option<String>,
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
        Self(Some(Arc::default()))
    }

    fn reads(&self) -> Option<MutexGuard<'_, Reads>> {
        self.0.as_ref().map(|reads| reads.lock().unwrap_or_else(PoisonError::into_inner))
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
        let kind = Kind::of(path);
        self.reads().iter_mut().for_each(|reads| reads.kinds.push((path.into(), kind)));
        kind
    }

    /// Take it before reading, so that a change during the read shows as one after it.
    pub(super) fn stamp(&self, path: &Path) -> Option<Stamp> {
        self.0.as_ref().and_then(|_| Stamp::of(path))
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

    pub(super) fn note_error(&self, error: &io::Error) {
        if is_shortage(error) {
            self.reads().iter_mut().for_each(|reads| reads.shortage = Some(error.to_string()));
        }
    }

    /// What the machine ran out of, if that and not a file made a read fail.
    pub fn shortage(&self) -> Option<String> {
        self.reads()?.shortage.clone()
    }

    /// `None` if all is as it was read. Otherwise a digest of the differences, which stays the same
    /// while the files do.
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
            if Kind::of(path) != *then {
                (path, Stamp::of(path).map(Stamp::metadata)).hash(changes.get_or_insert_default());
            }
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
            Err(error) if is_shortage(&error) => None,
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
    fn of(path: &Path) -> Self {
        match path.metadata().or_else(|_| path.symlink_metadata()) {
            Ok(found) if found.is_file() => Self::File,
            Ok(found) if found.is_dir() => Self::Folder,
            Err(error) if error.kind() == io::ErrorKind::NotFound => Self::Absent,
            _ => Self::Other,
        }
    }
}

impl Stamp {
    fn of(path: &Path) -> Option<Self> {
        // A dangling link is not a missing file.
        let found = path.metadata().or_else(|_| path.symlink_metadata()).ok()?;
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
        Some(Self { size: found.len(), modified, identity, status_changed, is_settled })
    }

    fn metadata(self) -> impl Hash + Eq + use<> {
        (self.size, self.modified, self.identity, self.status_changed)
    }
}

fn is_shortage(error: &io::Error) -> bool {
    #[cfg(unix)]
    if let Some(errno) = rustix::io::Errno::from_io_error(error) {
        use rustix::io::Errno;
        return [Errno::MFILE, Errno::NFILE, Errno::NOMEM].contains(&errno);
    }
    error.kind() == io::ErrorKind::OutOfMemory
}
