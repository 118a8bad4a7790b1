use std::fs;
use std::os::unix::fs::PermissionsExt;

use rusqlite::Connection;

use super::{FILES, Site, failures, replicas_share_leases, store_status, wait_for_recovery};

impl Site {
    fn sql(&self, statements: &str) -> Connection {
        let connection = Connection::open(self.dir.path("state.db")).unwrap();
        connection.execute_batch(statements).unwrap();
        connection
    }
}

#[test]
fn a_lease_outlives_a_killed_process() {
    let site = Site::new("--state state.db");
    drop(site.serve_old_conversation());
    let server = site.serve();
    assert!(site.finds_old_conversation(&server));
    assert_eq!(site.words(&server, "new"), "ONE OTHER");
    assert_eq!(store_status(&server)["kind"], "sqlite");
}

#[test]
fn two_processes_can_share_a_file() {
    replicas_share_leases("state.db");
}

#[test]
fn only_its_owner_can_read_the_file_and_its_side_files() {
    let site = Site::new("--state state.db");
    let modes =
        || FILES.map(|it| fs::metadata(site.dir.path(it)).unwrap().permissions().mode() & 0o777);
    drop(site.serve_old_conversation());
    assert_eq!(modes(), [0o600; 3]);
    for file in FILES {
        fs::set_permissions(site.dir.path(file), PermissionsExt::from_mode(0o644)).unwrap();
    }
    let _server = site.serve();
    assert_eq!(modes(), [0o600; 3]);
}

#[test]
fn a_path_in_the_configuration_is_relative_to_it_and_the_flag_wins() {
    let site = Site::new("--config etc/host.toml");
    site.dir.write("etc/host.toml", "plugin-dirs = []\n[gateway]\nstate = \"state.db\"");
    let made = || ["etc/state.db", "state.db"].map(|file| site.dir.path(file).exists());
    drop(site.serve());
    assert_eq!(made(), [true, false]);
    drop(site.dir.serve(&format!("{} --state state.db", site.flags)));
    assert_eq!(made(), [true, true]);
}

#[test]
fn a_file_that_cannot_be_used_stops_the_start_and_is_left_as_it_was() {
    let site = Site::new("");
    let path = site.dir.path("state.db");
    let is_refused = |reason: &str| {
        fs::set_permissions(&path, PermissionsExt::from_mode(0o644)).unwrap();
        let before = fs::read(&path).unwrap();
        site.is_refused("state.db").says(&["state.db", reason]);
        assert!(fs::read(&path).unwrap() == before, "{reason}");
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o644);
        FILES.iter().for_each(|file| _ = fs::remove_file(site.dir.path(file)));
    };
    let make_ours = || drop(site.dir.serve(&format!("{} --state state.db", site.flags)));

    site.dir.write("state.db", "my notes\n");
    is_refused("not a SQLite database");
    site.sql("CREATE TABLE photos (name)");
    is_refused("another program's");
    make_ours();
    site.sql("PRAGMA user_version = 3");
    is_refused("it has format 3, and this release reads format 2");
    make_ours();
    site.sql("PRAGMA wal_checkpoint(TRUNCATE)");
    let mut bytes = fs::read(&path).unwrap();
    bytes[4096..].fill(0xAB);
    site.dir.write("state.db", bytes);
    is_refused("damaged");

    site.is_refused("plugins").says(&["it is a directory"]);
    site.is_refused("missing/state.db").says(&["missing/state.db", "No such file"]);
    site.is_refused("").says(&["empty"]);
}

#[test]
fn a_file_that_is_locked_is_passed_over_until_it_is_free() {
    let site = Site::new("--state state.db");
    let server = site.serve_old_conversation();
    let lock = site.sql("BEGIN IMMEDIATE");
    // It could still be read, so a lease that is not found shows that no request waited for it.
    site.sees_outage(&server, "slow");
    site.dir.run(&format!("status --url {}", server.url)).prints(&["sqlite", "unavailable"]);
    drop(lock);
    wait_for_recovery(&server);
    assert!(site.finds_old_conversation(&server));
    server.log_with("the conversation store has recovered");
}

#[test]
fn a_file_that_a_newer_release_takes_over_is_not_written_to() {
    let site = Site::new("--state state.db");
    let server = site.serve_old_conversation();
    let other = site.sql("PRAGMA user_version = 3");
    let writes = || other.query_row("PRAGMA data_version", [], |row| row.get::<_, i64>(0)).unwrap();
    let before = writes();
    site.sees_outage(&server, "newer");
    assert_eq!(writes(), before);
    other.execute_batch("PRAGMA user_version = 2").unwrap();
    wait_for_recovery(&server);
    assert!(site.finds_old_conversation(&server));
}

#[test]
fn a_damaged_record_costs_one_conversation_and_no_request() {
    for table in ["links", "lines"] {
        let site = Site::new("--state state.db");
        site.loses_only_the_damaged_conversation(|| {
            site.sql(&format!("UPDATE {table} SET value = substr(value, 1, 30)"));
        });
    }
}

#[test]
fn files_that_are_deleted_are_made_again_and_that_is_reported() {
    for deleted in [&FILES[..], &FILES[..1], &FILES[1..2], &FILES[2..]] {
        let site = Site::new("--state state.db");
        let server = site.serve();
        site.words(&server, "first");
        deleted.iter().for_each(|file| fs::remove_file(site.dir.path(file)).unwrap());
        assert_eq!(site.words(&server, "old"), "ONE");
        assert_eq!(failures(&server, "deleted"), 1.0, "{deleted:?}");
        assert_eq!(store_status(&server)["failures"], 1, "{deleted:?}");
        server.log_with("its files were deleted");
        drop(server);
        site.dir.write("plugins/other.md", super::overlay("other", "1.0.0", "OTHER"));
        assert!(site.finds_old_conversation(&site.serve()), "{deleted:?}");
    }
}

#[test]
fn a_backup_that_takes_the_files_place_is_not_harmed() {
    let site = Site::new("--state state.db");
    let server = site.serve_old_conversation();
    let backup = site.dir.path("backup.db");
    drop(site.sql(&format!("VACUUM INTO '{}'", backup.display())));
    (0..20).for_each(|number| drop(site.words(&server, &format!("new-{number}"))));
    fs::rename(backup, site.dir.path("state.db")).unwrap();
    site.words(&server, "next");
    assert!(site.finds_old_conversation(&server));
    assert_eq!(server.get("/api/cache").json()["conversations"], 2);
    drop(server);
    assert!(site.finds_old_conversation(&site.serve()));
}

#[test]
fn at_a_limit_on_file_size_the_gateway_goes_on_and_the_file_is_still_read() {
    let site = Site::new("--state state.db");
    drop(site.serve_old_conversation());
    let server = site.dir.serve_after("ulimit -f 400", &site.flags);
    for number in 0..200 {
        assert_eq!(site.words(&server, &format!("new-{number}")), "ONE OTHER");
    }
    assert!(failures(&server, "full") > 0.0, "{}", server.log());
    assert!(site.finds_old_conversation(&server));
    assert_eq!(store_status(&server)["unavailable"], false);
}

#[test]
fn the_status_reads_no_conversation() {
    let site = Site::new("--state state.db");
    let server = site.serve_old_conversation();
    site.sql("DROP TABLE links; DROP TABLE lines; DROP TABLE conversations");
    let status = server.get("/api/cache").json();
    assert_eq!([&status["conversations"], &status["leases"]["acme@1.0.0"]], [1, 1]);
}

#[test]
fn a_ruined_file_is_made_again_once_the_operator_removes_it() {
    let site = Site::new("--state state.db");
    let server = site.serve_old_conversation();
    site.sql("DROP TABLE links");
    site.sees_outage(&server, "damaged");
    FILES.iter().rev().for_each(|file| _ = fs::remove_file(site.dir.path(file)));
    wait_for_recovery(&server);
    site.words(&server, "new");
    assert_eq!(server.get("/api/cache").json()["conversations"], 1);
}
