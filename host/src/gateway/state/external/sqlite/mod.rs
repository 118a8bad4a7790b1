//! The store in a SQLite file, which outlives the process.

mod file;
mod tables;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rusqlite::TransactionBehavior::{self, Deferred, Immediate};
use rusqlite::{Connection, ErrorCode};
use tokio::sync::Mutex;

use super::Database;
use super::encoding::Encoded;
use super::health::{Cause, Failure, Result};
use crate::apply::key::Key;
use crate::conversation::store::{Bounds, Counts};
use file::StateFile;
use tables::Tables;

/// Requests wait for the lock as tasks, so a disk that hangs holds one thread.
pub(super) struct Sqlite(Arc<Mutex<Session>>);

struct Session {
    path: PathBuf,
    bounds: Bounds,
    /// It is closed after a failure, so that the operator can mend or remove it.
    file: Option<StateFile>,
}

impl Sqlite {
    pub fn new(path: &Path, bounds: Bounds) -> Self {
        Self(Arc::new(Mutex::new(Session { path: path.into(), bounds, file: None })))
    }

    async fn on_thread<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Session) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let mut session = Arc::clone(&self.0).lock_owned().await;
        let task = tokio::task::spawn_blocking(move || work(&mut session));
        task.await.map_err(|error| Failure::new(Cause::Down, error))?
    }

    async fn transact<T: Send + 'static>(
        &self,
        behavior: TransactionBehavior,
        now: u64,
        work: impl FnOnce(&Tables<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.on_thread(move |session| {
            let bounds = session.bounds;
            let connection = session.connection()?;
            let done = (|| {
                let transaction = connection.transaction_with_behavior(behavior)?;
                file::check_version(&transaction)?;
                let done = work(&Tables { connection: &transaction, bounds: &bounds, now })?;
                transaction.commit()?;
                Ok(done)
            })();
            match done.as_ref().map_err(|failure: &Failure| failure.cause) {
                Ok(_) | Err(Cause::Slow) => {}
                // If only the log has no room, this lets the next write start it over.
                Err(Cause::Full) => _ = connection.execute_batch("PRAGMA wal_checkpoint(PASSIVE)"),
                Err(_) => session.file = None,
            }
            done
        })
        .await
    }
}

impl Session {
    fn open(&mut self) -> Result<()> {
        if self.file.is_none() {
            self.file = Some(StateFile::open(&self.path, &self.bounds)?);
        }
        Ok(())
    }

    fn connection(&mut self) -> Result<&mut Connection> {
        if let Some(file) = self.file.take_if(|file| file.is_deleted()) {
            file.abandon();
            self.open()?;
            let message = "its files were deleted or replaced, so they were opened anew";
            return Err(Failure::new(Cause::Deleted, message));
        }
        let closed = || Failure::new(Cause::Down, "the file is closed after a failure");
        self.file.as_mut().map(|file| &mut file.connection).ok_or_else(closed)
    }
}

impl Database for Sqlite {
    const KIND: &'static str = "sqlite";

    async fn connect(&self, _: u64) -> Result<()> {
        self.on_thread(Session::open).await
    }

    async fn get(&self, keys: &[Key], now: u64) -> Result<Vec<Option<Vec<u8>>>> {
        let keys = keys.to_vec();
        self.transact(Deferred, now, move |tables| keys.iter().map(|it| tables.get(*it)).collect())
            .await
    }

    async fn update(
        &self,
        key: Key,
        now: u64,
        make: impl FnOnce(Option<Vec<u8>>) -> Result<Encoded> + Send + 'static,
    ) -> Result<()> {
        self.transact(Immediate, now, move |tables| tables.put(&make(tables.get(key)?)?)).await
    }

    async fn remove(&self, key: Key) -> Result<()> {
        self.transact(Immediate, 0, move |tables| tables.remove(key)).await
    }

    async fn tidy(&self, now: u64) -> Result<bool> {
        let is_untidy = self.transact(Immediate, now, |tables| tables.evict(None, 0)).await?;
        self.on_thread(move |session| {
            session.file.iter_mut().for_each(StateFile::empty_log);
            Ok(is_untidy)
        })
        .await
    }

    async fn count(&self, now: u64) -> Result<Counts> {
        self.transact(Deferred, now, |tables| tables.count()).await
    }
}

impl From<rusqlite::Error> for Failure {
    fn from(error: rusqlite::Error) -> Self {
        if error.sqlite_error().map(|it| it.extended_code.get())
            == Some(rusqlite::ffi::SQLITE_IOERR_WRITE)
        {
            let message = "a file has reached its size limit or quota, or the disk has failed";
            return Self::new(Cause::Full, message);
        }
        let cause = match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => Cause::Slow,
            Some(ErrorCode::DiskFull) => Cause::Full,
            // `Unknown` is what a missing table gives, and `None` a column of the wrong type.
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase | ErrorCode::Unknown)
            | None => Cause::Damaged,
            Some(_) => Cause::Down,
        };
        Self::new(cause, error)
    }
}
