//! Writes files so that a failure leaves nothing behind, and a reader never sees part of one.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use crate::base::diagnostic::{Code, Error, Result};

/// Each takes a descriptor. A batch's further files wait under temporary names.
const MAX_UNNAMED: usize = 64;

/// Replaces `path` in one step, so that a reader or a crash never leaves part of a file.
pub(crate) fn write_atomically(path: &Path, bytes: &[u8]) -> Result<()> {
    let write = || -> io::Result<()> {
        Ok(Draft::write(folder_of(path), bytes)?.into_named(folder_of(path))?.persist(path)?)
    };
    write().map_err(write_failed(path))
}

/// Files that appear together. Unless it is committed, it removes all that it has made.
#[derive(Default)]
pub(crate) struct Batch {
    drafts: Vec<(PathBuf, Draft)>,
    new_files: Vec<PathBuf>,
    /// Outermost first.
    new_folders: Vec<PathBuf>,
    /// Whether the folders that it makes are for this user alone.
    is_private: bool,
}

impl Batch {
    pub fn private() -> Self {
        let mut batch = Self::default();
        batch.is_private = true;
        batch
    }

    /// Also makes the folders above `path`.
    pub fn add(&mut self, path: PathBuf, bytes: &[u8]) -> Result<()> {
        let folder = folder_of(&path);
        self.make_folder(folder).map_err(write_failed(folder))?;
        let mut draft = Draft::write(folder, bytes);
        if self.drafts.len() >= MAX_UNNAMED {
            draft = draft.and_then(|draft| draft.into_named(folder)).map(Draft::Named);
        }
        let draft = draft.map_err(write_failed(&path))?;
        self.drafts.push((path, draft));
        Ok(())
    }

    /// Moves each file into place, over any that has its name.
    pub fn commit(mut self) -> Result<()> {
        // All that can run out of room comes before the first file is replaced.
        let mut named = Vec::new();
        for (path, draft) in std::mem::take(&mut self.drafts) {
            named.push((draft.into_named(folder_of(&path)).map_err(write_failed(&path))?, path));
        }
        for (draft, path) in named {
            let is_new =
                path.symlink_metadata().is_err_and(|it| it.kind() == io::ErrorKind::NotFound);
            draft.persist(&path).map_err(|failed| write_failed(&path)(failed.error))?;
            self.new_files.extend(is_new.then_some(path));
        }
        self.new_files.clear();
        self.new_folders.clear();
        Ok(())
    }

    fn make_folder(&mut self, folder: &Path) -> io::Result<()> {
        let mut builder = DirBuilder::new();
        #[cfg(unix)]
        if self.is_private {
            std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        }
        let is_missing = |path: &&Path| !path.as_os_str().is_empty() && !path.exists();
        for path in Vec::from_iter(folder.ancestors().take_while(is_missing)).into_iter().rev() {
            match builder.create(path) {
                Ok(()) => self.new_folders.push(path.into()),
                Err(_) if path.is_dir() => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

impl Drop for Batch {
    fn drop(&mut self) {
        self.drafts.clear();
        for file in &self.new_files {
            fs::remove_file(file).ok();
        }
        for folder in self.new_folders.iter().rev() {
            fs::remove_dir(folder).ok();
        }
    }
}

/// A whole file that is not in its place yet.
enum Draft {
    /// It goes with the process, even one that is killed. Only Linux has these.
    #[cfg(target_os = "linux")]
    Unnamed(File),
    Named(TempPath),
}

impl Draft {
    fn write(folder: &Path, mut bytes: &[u8]) -> io::Result<Self> {
        #[cfg(target_os = "linux")]
        {
            use rustix::fs::{Mode, OFlags, open};
            let flags = OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
            // Some file systems, NFS among them, have none.
            if let Ok(opened) = open(folder, flags, Mode::from_raw_mode(0o666)) {
                let mut file = File::from(opened);
                file.write_all(bytes)?;
                file.sync_all()?;
                return Ok(Self::Unnamed(file));
            }
        }
        write_named(folder, &mut bytes).map(Self::Named)
    }

    #[cfg_attr(not(target_os = "linux"), expect(unused_variables, clippy::unnecessary_wraps))]
    fn into_named(self, folder: &Path) -> io::Result<TempPath> {
        match self {
            Self::Named(path) => Ok(path),
            #[cfg(target_os = "linux")]
            Self::Unnamed(mut file) => {
                use rustix::fs::{AtFlags, CWD, linkat};
                let own = format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&file));
                let link = |name: &Path| Ok(linkat(CWD, &own, CWD, name, AtFlags::SYMLINK_FOLLOW)?);
                match tempfile::Builder::new().make_in(folder, link) {
                    Ok(linked) => Ok(linked.into_temp_path()),
                    // As where /proc is not mounted.
                    Err(_) => {
                        io::Seek::rewind(&mut file).and_then(|()| write_named(folder, &mut file))
                    }
                }
            }
        }
    }
}

fn write_named(folder: &Path, source: &mut impl io::Read) -> io::Result<TempPath> {
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
    let (mut file, path): (File, _) = builder.tempfile_in(folder)?.into_parts();
    io::copy(source, &mut file)?;
    file.flush().and_then(|()| file.sync_all())?;
    Ok(path)
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

pub(crate) fn write_failed(path: &Path) -> impl Fn(io::Error) -> Error {
    move |error| Error::new(Code::WRITE_FAILED, error.to_string()).at(path.display())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_batch_of_any_size_appears_whole_or_not_at_all() {
        let dir = tempfile::tempdir().unwrap();
        let folder = dir.path().join("new/deeper");
        let filled = || {
            let mut batch = Batch::default();
            for number in 0..MAX_UNNAMED + 2 {
                batch.add(folder.join(number.to_string()), b"text").unwrap();
            }
            batch
        };
        drop(filled());
        assert_eq!(dir.path().read_dir().unwrap().count(), 0);
        filled().commit().unwrap();
        assert_eq!(folder.read_dir().unwrap().count(), MAX_UNNAMED + 2);
    }
}
