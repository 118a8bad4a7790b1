//! Opens a state file, and changes nothing in one that is not ours to use.

use std::fs::{self, OpenOptions};
use std::io::Read;
use std::path::Path;

use rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE;
use rusqlite::{Connection, TransactionBehavior};

use super::tables::SCHEMA;
use crate::gateway::conversation::store::external::database::{CONNECT_TIMEOUT, TIMEOUT};
use crate::gateway::conversation::store::external::entry::{FORMAT_VERSION, newer};
use crate::gateway::conversation::store::failure::{Failure, Kind, Result};

const MAGIC: &[u8] = b"SQLite format 3\0";
const APPLICATION_ID: [u8; 4] = *b"PrHo";
const APPLICATION_ID_AT: usize = 68;
/// More than there are.
const CACHED_STATEMENTS: usize = 32;

pub(super) fn open(path: &Path) -> Result<Connection> {
    check_header(path)?;
    // SQLite gives names such as `:memory:` and `file:x` meanings of its own.
    let path = fs::canonicalize(path)?;
    let mut connection = Connection::open(&path)?;
    connection.busy_timeout(CONNECT_TIMEOUT)?;
    // Closing would move a newer release's log into its file.
    connection.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;

    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    if transaction.query_row("SELECT count(*) = 0 FROM sqlite_schema", [], |row| row.get(0))? {
        let id = i32::from_be_bytes(APPLICATION_ID);
        transaction.pragma_update(None, "application_id", id)?;
        transaction.pragma_update(None, "user_version", FORMAT_VERSION)?;
        transaction.execute_batch(SCHEMA)?;
    }
    check_version(&transaction)?;
    if transaction.query_row("PRAGMA quick_check(1)", [], |row| row.get::<_, String>(0))? != "ok" {
        return Err(Failure::new(Kind::Damaged, "it is damaged"));
    }
    #[cfg(unix)]
    make_private(&path)?;
    transaction.commit()?;

    // A commit outlives the process without waiting for the disk. Text that is deleted is overwritten.
    connection.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
         PRAGMA journal_size_limit = 4194304; PRAGMA secure_delete = ON;",
    )?;
    connection.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
    connection.busy_timeout(TIMEOUT)?;
    connection.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);
    Ok(connection)
}

pub(super) fn check_version(connection: &Connection) -> Result<()> {
    let mut statement = connection.prepare_cached("PRAGMA user_version")?;
    match statement.query_row([], |row| row.get::<_, i64>(0))? {
        version if version == i64::from(FORMAT_VERSION) => Ok(()),
        version if version > i64::from(FORMAT_VERSION) => Err(newer(version)),
        _ => Err(Failure::new(Kind::Damaged, "it has no format version")),
    }
}

/// Makes the file if it is missing. SQLite is not asked whose it is, because it would first finish
/// another program's interrupted transaction.
fn check_header(path: &Path) -> Result<()> {
    let refuse = |reason| Err(Failure::new(Kind::Damaged, reason));
    match fs::metadata(path) {
        Ok(found) if found.is_dir() => return refuse("it is a directory"),
        Ok(found) if !found.is_file() => return refuse("it is not a regular file"),
        _ => {}
    }
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let file = options.read(true).write(true).create(true).truncate(false).open(path)?;
    let mut header = Vec::new();
    file.take((APPLICATION_ID_AT + APPLICATION_ID.len()) as u64).read_to_end(&mut header)?;
    if header.is_empty() {
        Ok(())
    } else if !header.starts_with(MAGIC) {
        refuse("it is not a SQLite database")
    } else if header.get(APPLICATION_ID_AT..) != Some(&APPLICATION_ID) {
        refuse("it is another program's SQLite database")
    } else {
        Ok(())
    }
}

/// For a file that was made or copied by someone else. SQLite gives its mode to those that it adds.
#[cfg(unix)]
fn make_private(path: &Path) -> std::io::Result<()> {
    use std::os::unix::fs::PermissionsExt;

    for suffix in ["", "-journal", "-wal", "-shm"] {
        let mut file = path.as_os_str().to_owned();
        file.push(suffix);
        if fs::metadata(&file).is_ok_and(|found| found.permissions().mode() & 0o777 != 0o600) {
            fs::set_permissions(file, PermissionsExt::from_mode(0o600))?;
        }
    }
    Ok(())
}
