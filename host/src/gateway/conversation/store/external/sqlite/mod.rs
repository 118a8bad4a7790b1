//! The store in a SQLite file, which outlives the process.

mod file;
mod tables;

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rusqlite::TransactionBehavior::{self, Deferred, Immediate};
use rusqlite::{Connection, ErrorCode};
use tokio::sync::Mutex;

use super::database::{Database, Listed, Located, PAGE_LENGTH, TIMEOUT};
use crate::apply::key::Key;
use crate::gateway::conversation::store::Bounds;
use crate::gateway::conversation::store::failure::{Failure, Kind, Result};
use crate::gateway::conversation::store::index::Index;
use crate::gateway::conversation::store::rows::{Filing, Tables};
use tables::Rows;

pub(super) struct Sqlite {
    path: PathBuf,
    /// Requests wait for it as tasks, so a disk that hangs holds one thread. It is closed after a
    /// failure, so that the operator can mend or remove the file.
    connection: Arc<Mutex<Option<Connection>>>,
    bounds: Bounds,
}

impl Sqlite {
    pub fn open(path: &Path, bounds: Bounds) -> Result<Self> {
        let connection = Arc::new(Mutex::new(Some(file::open(path)?)));
        Ok(Self { path: path.into(), connection, bounds })
    }

    async fn on_thread<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Option<Connection>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let mut connection = Arc::clone(&self.connection).lock_owned().await;
        let task = tokio::task::spawn_blocking(move || {
            let done = work(&mut connection);
            if done
                .as_ref()
                .is_err_and(|it| !matches!(it.kind, Kind::Slow | Kind::Full | Kind::DamagedIndex))
            {
                *connection = None;
            }
            done
        });
        task.await.map_err(|error| Failure::new(Kind::Down, error))?
    }

    async fn transact<T: Send + 'static>(
        &self,
        behavior: TransactionBehavior,
        now: u64,
        work: impl FnOnce(&mut Index<'_, Rows<'_>>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let bounds = self.bounds;
        self.on_thread(move |connection| {
            let connection = connection.as_mut().ok_or_else(closed)?;
            let done = transaction(connection, behavior, |tables| {
                work(&mut Index { tables, bounds: &bounds, now })
            });
            if done.as_ref().is_err_and(|failure| failure.kind == Kind::DamagedIndex) {
                transaction(connection, Immediate, |rows| rows.clear())?;
            }
            done
        })
        .await
    }
}

fn transaction<T>(
    connection: &mut Connection,
    behavior: TransactionBehavior,
    work: impl FnOnce(&mut Rows<'_>) -> Result<T>,
) -> Result<T> {
    let transaction = connection.transaction_with_behavior(behavior)?;
    file::check_version(&transaction)?;
    let done = work(&mut Rows(&transaction))?;
    transaction.commit()?;
    Ok(done)
}

fn closed() -> Failure {
    Failure::new(Kind::Down, "the file is closed after a failure")
}

/// Until the log is written back, deleted text is still on the disk. It waits for no other reader.
fn empty_log(connection: &Connection) -> Result<()> {
    connection.busy_timeout(Duration::ZERO)?;
    let emptied = connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(()));
    connection.busy_timeout(TIMEOUT)?;
    Ok(emptied?)
}

impl Database for Sqlite {
    const KIND: &'static str = "sqlite";

    async fn connect(&self) -> Result<()> {
        let path = self.path.clone();
        self.on_thread(move |connection| {
            if connection.is_none() {
                *connection = Some(file::open(&path)?);
            }
            Ok(())
        })
        .await
    }

    async fn find(&self, keys: &[Key], now: u64) -> Result<Located> {
        let keys = keys.to_vec();
        self.transact(Deferred, now, move |index| {
            let (locations, mut entries) = (index.locate(&keys)?, HashMap::new());
            let turns = locations.iter().flatten().flat_map(|it| [it.turn, Some(it.newest)]);
            let named =
                turns.flatten().flat_map(|it| it.parts().map(|part| part.entry).chain([it.entry]));
            for key in named {
                if let Entry::Vacant(unread) = entries.entry(key)
                    && let Some(entry) = index.tables.entry(key)?
                {
                    unread.insert(entry);
                }
            }
            Ok(Located { locations, entries })
        })
        .await
    }

    async fn file(&self, filing: Filing, entries: Vec<(Key, Vec<u8>)>, now: u64) -> Result<()> {
        self.transact(Immediate, now, move |index| {
            index
                .file(&filing, |rows| entries.iter().try_for_each(|it| rows.set_entry(it.0, &it.1)))
        })
        .await
    }

    async fn expire(&self, now: u64) -> Result<bool> {
        let may_have_more = self.transact(Immediate, now, |index| index.expire()).await?;
        if !may_have_more {
            self.on_thread(|connection| empty_log(connection.as_ref().ok_or_else(closed)?)).await?;
        }
        Ok(may_have_more)
    }

    async fn forget(&self, conversation: Key, now: u64) -> Result<()> {
        self.transact(Immediate, now, move |index| index.forget(conversation)).await
    }

    async fn list(&self, after: i64, now: u64) -> Result<Vec<Listed>> {
        self.transact(Deferred, now, move |index| {
            let listed = |id| {
                let kept = index.tables.conversation(id)?.filter(|kept| kept.order > after);
                let kept = kept.ok_or_else(Failure::damaged_index)?;
                let summary = index.tables.entry(id)?.filter(|_| !index.has_expired(&kept));
                Ok(Listed { order: kept.order, id, summary })
            };
            index.tables.conversations_after(after, PAGE_LENGTH)?.into_iter().map(listed).collect()
        })
        .await
    }
}

impl From<rusqlite::Error> for Failure {
    fn from(error: rusqlite::Error) -> Self {
        use rusqlite::Error::{FromSqlConversionFailure, InvalidColumnType};
        // Not SQLite's own errors: a column holds another type than we wrote.
        if matches!(error, InvalidColumnType(..) | FromSqlConversionFailure(..)) {
            return Self::damaged_index();
        }
        let kind = match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => Kind::Slow,
            Some(ErrorCode::DiskFull) => Kind::Full,
            // `Unknown` is what a missing table gives.
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase | ErrorCode::Unknown)
            | None => Kind::Damaged,
            Some(_) => Kind::Down,
        };
        Self::new(kind, error)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gateway::conversation::store::Filed;
    use crate::gateway::conversation::store::rows::{KeptPart, KeptTurn};

    #[tokio::test]
    async fn a_write_that_finds_no_room_changes_nothing_and_the_file_is_still_read() {
        let dir = tempfile::tempdir().unwrap();
        let bounds = Bounds {
            conversations: 2,
            bytes: 1 << 20,
            bytes_per_credential: 1 << 20,
            idle: Duration::MAX,
        };
        let store = Sqlite::open(&dir.path().join("state.db"), bounds).unwrap();
        let file = async |id| {
            let (id, preamble) = (Key(id), KeptPart { entry: Key(9), bytes: 0 });
            let turn = KeptTurn { entry: id, bytes: 0, head: None, preamble };
            let filed = Filed { history: (0, 0), system: 0 };
            let filing =
                Filing { conversation: id, scope: id, line: id, turn, filed, keys: vec![id] };
            store.file(filing, vec![(id, vec![0; 100_000])], 0).await
        };
        // SQLite gives the same error as for a full disk.
        let allow = async |pages: u32| {
            let connection = store.connection.lock().await;
            connection.as_ref().unwrap().pragma_update(None, "max_page_count", pages).unwrap();
        };
        let kept = async || store.find(&[Key(1), Key(2)], 0).await.unwrap().entries.len();
        file(1).await.unwrap();
        allow(1).await;
        assert_eq!((file(2).await.unwrap_err().kind, kept().await), (Kind::Full, 1));
        allow(1000).await;
        file(2).await.unwrap();
        assert_eq!(kept().await, 2);
    }
}
