//! A state file of each format keeps opening. See `tests/fixtures/state/README.md`.

use prompt_host_tests::{Server, repo};
use rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE;

use super::append_only::TEXTS;
use super::{Site, holds, overlay, store_status};
use crate::gateway::BY_SECTIONS;
use crate::gateway::apis::APIS;

/// With a lifetime of 300 years, so that nothing in the file expires.
const FLAGS: &str = "--append-only --state state.db --conversation-lifetime 9500000000";
/// What the model said in format 1's conversations, and their clients did not get.
const HIDDEN: [&str; 2] = ["export the report now", "Looking for the report"];

/// The files' conversations began under this merge.
fn site() -> Site {
    let site = Site::new(FLAGS);
    site.dir.write("host.toml", site.dir.read("host.toml") + BY_SECTIONS);
    site
}

/// Opens a copy of `file`, with a plugin that its conversations have no lease on.
fn open(file: &[u8]) -> (Site, Server) {
    let site = site();
    site.dir.write("state.db", file).write("plugins/other.md", overlay("other", "1.0.0", "OTHER"));
    let server = site.serve();
    (site, server)
}

fn freeze(path: &std::path::Path) {
    let site = site();
    let server = site.serve();
    for (api, turn) in APIS.into_iter().flat_map(|api| (0..4).map(move |turn| (api, turn))) {
        site.send(&server.url, api, false, turn);
    }
    let file = rusqlite::Connection::open(site.dir.path("state.db")).unwrap();
    file.execute("VACUUM INTO ?", [path.to_str().unwrap()]).unwrap();
}

#[test]
fn the_conversations_in_a_file_of_format_1_keep_their_leases_and_lose_their_text() {
    let file = std::fs::read(repo("tests/fixtures/state/format-1.db")).unwrap();
    assert!(["has a step", "Never push"].iter().chain(&HIDDEN).all(|text| holds(&file, text)));
    let (site, server) = open(&file);
    let stored = site.stored_bytes();
    assert_eq!(TEXTS.iter().chain(&HIDDEN).find(|text| holds(&stored, text)), None);

    assert_eq!(server.get("/api/cache").json()["leases"]["acme@1.0.0"], 5);
    for api in APIS {
        let sent = site.send(&server.url, api, false, 4).body;
        assert_eq!(["ONE", "OTHER"].map(|it| sent.contains(it)), [true, false], "{sent}");
    }
    // Only a request that has found its previous turn can be seen to break the cache.
    assert_eq!(server.get("/api/cache").json()["breaks"].as_array().unwrap().len(), APIS.len());
    assert_eq!(store_status(&server)["failures"], 0);
    assert_eq!(site.words(&server, "new"), "ONE OTHER");
}

#[test]
fn text_in_the_free_pages_and_the_log_of_format_1_is_erased_too() {
    let site = site();
    site.dir.write("state.db", std::fs::read(repo("tests/fixtures/state/format-1.db")).unwrap());
    let other = rusqlite::Connection::open(site.dir.path("state.db")).unwrap();
    let insert =
        |text| format!("INSERT INTO entries VALUES ('{text}', zeroblob(400000) || '{text}');");
    other.execute_batch("PRAGMA journal_mode = WAL; PRAGMA secure_delete = OFF;").unwrap();
    other.execute_batch(&insert("in a free page")).unwrap();
    other.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").unwrap();
    other.execute_batch(&insert("in the log")).unwrap();
    other.execute_batch("DELETE FROM entries WHERE typeof(key) = 'text'").unwrap();
    // As a process that is killed, it leaves its log behind.
    other.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true).unwrap();
    drop(other);
    let found = || ["in a free page", "in the log"].map(|text| holds(&site.stored_bytes(), text));
    assert_eq!(found(), [true, true]);
    let _server = site.serve();
    assert_eq!(found(), [false, false]);
}

#[test]
fn the_conversations_in_a_file_of_format_2_go_on() {
    let path = repo("tests/fixtures/state/format-2.db");
    if std::env::var_os("FREEZE_STATE").is_some() && !path.exists() {
        freeze(&path);
    }
    let (site, server) = open(&std::fs::read(path).unwrap());
    assert_eq!(server.get("/api/cache").json()["leases"]["acme@1.0.0"], 3);
    for api in APIS {
        let sent = site.send(&server.url, api, false, 4);
        assert_eq!(sent.outcome, "updated", "{}", server.get("/api/cache").body);
        assert_eq!(
            ["09:03", "09:02", "OTHER"].map(|it| sent.body.contains(it)),
            [true, false, false]
        );
    }
    assert_eq!(store_status(&server)["failures"], 0);
}
