//! One suite, which every store must pass.

mod subject;

use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::conversation::store::{Bounds, MAX_LINES, MAX_LINKS, Turn};
use subject::{Kind, LARGE_BYTES, Subject, large, turn};

const HOUR: Duration = Duration::from_secs(3600);
const ROOMY: Bounds = Bounds {
    conversations: usize::MAX,
    bytes: usize::MAX,
    bytes_per_credential: usize::MAX,
    idle: Duration::MAX,
    lease: Duration::MAX,
};

/// Valkey skips the tests of bounds, since the server evicts by its own rules.
macro_rules! for_each_store {
    (all: $($test:ident),*; bounded: $($bounded:ident),*;) => {
        mod memory {
            $(#[test] fn $test() { super::$test(super::Kind::Memory) })*
            $(#[test] fn $bounded() { super::$bounded(super::Kind::Memory) })*
        }
        #[cfg(feature = "sqlite")]
        mod sqlite {
            $(#[test] fn $test() { super::$test(super::Kind::Sqlite) })*
            $(#[test] fn $bounded() { super::$bounded(super::Kind::Sqlite) })*
        }
        #[cfg(all(unix, feature = "redis"))]
        mod valkey {
            $(#[test] #[ignore = "needs valkey-server"] fn $test() { super::$test(super::Kind::Valkey) })*
        }
    };
}

for_each_store!(
    all:
        a_turn_comes_back_whole,
        a_line_keeps_two_turns_and_an_older_key_leads_to_its_newest,
        a_retried_turn_is_kept_once_under_the_keys_of_both_replies,
        a_turn_that_can_never_fit_pushes_out_nothing,
        a_conversation_expires_by_its_last_use,
        each_conversation_counts_once_under_its_newest_lease_until_that_lapses;
    bounded:
        a_line_with_too_many_keys_loses_the_oldest_unless_another_has_taken_it,
        a_busy_line_pushes_out_no_other_and_too_many_lines_push_out_the_idlest,
        a_full_store_forgets_the_conversation_that_was_used_longest_ago,
        one_credential_cannot_push_out_the_others,
        a_conversation_that_changes_its_credential_counts_under_the_new_one;
);

fn a_turn_comes_back_whole(kind: Kind) {
    let store = Subject::new(kind, ROOMY);
    let mut given = large(turn(u128::MAX, 1 << 100, 3, 4));
    (given.filed.history, given.filed.system) = ((7, u64::MAX - 1), u64::MAX - 2);
    store.insert(given.clone(), &[9]);
    let found = store.find(9).unwrap();
    // The process that wrote a line does not parse it again.
    let parsed = serde_json::from_str(&serde_json::to_string(&given).unwrap()).unwrap();
    for kept in [found.turn.unwrap(), found.newest, parsed] {
        assert_eq!(serde_json::to_string(&kept).unwrap(), serde_json::to_string(&given).unwrap());
        assert_eq!(kept.size(), given.size());
    }
    assert_eq!((found.filed.history, found.filed.system), ((7, u64::MAX - 1), u64::MAX - 2));
    assert!(store.find(10).is_none() && store.find_all(&[]).is_empty());
}

fn a_line_keeps_two_turns_and_an_older_key_leads_to_its_newest(kind: Kind) {
    let store = Subject::new(kind, ROOMY);
    (1..=3).for_each(|id| store.add(turn(0, 0, 0, id)));
    store.add(turn(0, 0, 1, 4));
    let expected = [(None, 3), (Some(2), 3), (Some(3), 3), (Some(4), 4)];
    assert_eq!([1, 2, 3, 4].map(|key| store.leads_to(key).unwrap()), expected);
}

fn a_retried_turn_is_kept_once_under_the_keys_of_both_replies(kind: Kind) {
    let store = Subject::new(kind, ROOMY);
    store.add(turn(0, 0, 0, 1));
    store.insert(turn(0, 0, 0, 2), &[2]);
    store.insert(turn(0, 0, 0, 2), &[2, 3, 3]);
    assert_eq!([1, 2, 3].map(|key| store.leads_to(key).unwrap().0), [1, 2, 2].map(Some));
}

fn a_turn_that_can_never_fit_pushes_out_nothing(kind: Kind) {
    let store = Subject::new(kind, Bounds { bytes_per_credential: LARGE_BYTES, ..ROOMY });
    store.add(turn(0, 0, 0, 0));
    store.add(large(turn(0, 1, 1, 1)));
    assert_eq!(store.kept(0..2), [0]);
}

fn a_conversation_expires_by_its_last_use(kind: Kind) {
    let store = Subject::new(kind, Bounds { idle: 2 * HOUR, ..ROOMY });
    (0..40).for_each(|id| store.add(turn(id, id, id, id)));
    store.wait(HOUR);
    store.add(turn(0, 0, 0, 0));
    assert_eq!(store.kept(0..40).len(), 40);
    store.wait(HOUR);
    assert_eq!(store.kept(0..40), [0]);
    store.add(turn(0, 0, 0, 0));
    assert_eq!(store.count(), (1, vec![("acme".into(), 1)]));
}

fn each_conversation_counts_once_under_its_newest_lease_until_that_lapses(kind: Kind) {
    let store = Subject::new(kind, Bounds { lease: HOUR, ..ROOMY });
    (0..20).for_each(|id| store.add(turn(id % 2, id % 10, id, id)));
    store.add(Turn { plugins: vec!["other".into()], ..turn(0, 0, 0, 20) });
    assert_eq!(store.count(), (10, vec![("acme".into(), 9), ("other".into(), 1)]));
    store.wait(HOUR);
    let mut renewed = turn(1, 1, 1, 21);
    renewed.conversation.leased_at += HOUR;
    store.add(renewed);
    assert_eq!(store.count(), (10, vec![("acme".into(), 1)]));
}

fn a_line_with_too_many_keys_loses_the_oldest_unless_another_has_taken_it(kind: Kind) {
    let store = Subject::new(kind, ROOMY);
    store.insert(turn(0, 0, 0, 0), &Vec::from_iter(0..MAX_LINKS as u128));
    store.insert(turn(0, 1, 1, 1), &[1]);
    store.insert(turn(0, 0, 0, 2), &[1000, 1001, 1002]);
    assert_eq!(store.kept(0..4), [1, 3]);
}

fn a_busy_line_pushes_out_no_other_and_too_many_lines_push_out_the_idlest(kind: Kind) {
    let store = Subject::new(kind, ROOMY);
    (0..MAX_LINES as u128).for_each(|line| store.add(turn(0, 0, line, line)));
    (1000..1100).for_each(|id| store.add(turn(0, 0, 0, id)));
    assert_eq!(store.kept(0..3), [0, 1, 2]);
    store.add(turn(0, 0, 100, 100));
    assert_eq!(store.kept(0..3), [0, 2]);
}

fn a_full_store_forgets_the_conversation_that_was_used_longest_ago(kind: Kind) {
    for bounds in [Bounds { conversations: 3, ..ROOMY }, Bounds { bytes: room_for(3), ..ROOMY }] {
        let store = Subject::new(kind, bounds);
        for id in [0, 1, 2, 0, 3] {
            store.add(large(turn(id, id, id, id)));
        }
        assert_eq!(store.kept(0..4), [0, 2, 3]);
    }
}

fn one_credential_cannot_push_out_the_others(kind: Kind) {
    for bounds in [
        Bounds { conversations: 6, ..ROOMY },
        Bounds { bytes: room_for(6), ..ROOMY },
        Bounds { bytes_per_credential: room_for(4), ..ROOMY },
    ] {
        let store = Subject::new(kind, bounds);
        (0..20).for_each(|id| store.add(large(turn(id.min(2), id, id, id))));
        assert_eq!(store.kept(0..20), [0, 1, 16, 17, 18, 19]);
    }
}

fn a_conversation_that_changes_its_credential_counts_under_the_new_one(kind: Kind) {
    let store = Subject::new(kind, Bounds { bytes_per_credential: room_for(1), ..ROOMY });
    for (scope, id) in [(0, 0), (1, 1), (1, 0), (0, 2)] {
        store.add(large(turn(scope, id, id, id)));
    }
    assert_eq!(store.kept(0..3), [0, 2]);
}

#[cfg(feature = "sqlite")]
#[test]
fn random_turns_lead_in_sqlite_where_they_do_in_memory_and_leave_no_rows_behind() {
    let bounds = Bounds { conversations: 4, idle: 8 * HOUR, lease: 20 * HOUR, ..ROOMY };
    let step = (0..7u128, 0..3u128, 0..4u128, prop::collection::vec(0..30u128, 0..5), 0..3u32);
    let seeded = Config {
        cases: 6,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    };
    let played = TestRunner::new(seeded).run(&prop::collection::vec(step, 60), |steps| {
        let stores = [Kind::Sqlite, Kind::Memory].map(|kind| Subject::new(kind, bounds));
        for (conversation, line, id, keys, hours) in steps {
            let [seen, expected] = stores.each_ref().map(|store| {
                store.wait(hours * HOUR);
                store.insert(turn(conversation % 3, conversation, line, id), &keys);
                (Vec::from_iter((0..30).map(|key| store.leads_to(key))), store.count())
            });
            prop_assert_eq!(seen, expected);
        }
        stores[0].wait(bounds.lease);
        stores[0].add(turn(9, 9, 9, 99));
        let file = rusqlite::Connection::open(stores[0].dir.path().join("state.db")).unwrap();
        let rows = ["links", "lines", "conversations", "totals"].map(|table| {
            let sql = format!("SELECT count(*) FROM {table}");
            file.query_row(&sql, [], |row| row.get::<_, u32>(0)).unwrap()
        });
        prop_assert_eq!(rows, [1, 1, 1, 2]);
        Ok(())
    });
    played.unwrap();
}

#[cfg(feature = "sqlite")]
#[test]
fn a_file_that_is_opened_with_a_lower_bound_shrinks_with_no_request() {
    let store = Subject::new(Kind::Sqlite, ROOMY);
    (0..200).for_each(|id| store.add(turn(id, id, id, id)));
    let store = Subject::in_dir(store.dir, Kind::Sqlite, Bounds { conversations: 2, ..ROOMY });
    // Only a hang takes all of these.
    for _ in (0..6000).take_while(|_| store.count().0 > 2) {
        std::thread::sleep(Duration::from_millis(10));
    }
    assert_eq!(store.kept(0..200), [198, 199]);
}

/// Bytes for that many large turns with their bookkeeping, and not for one more.
fn room_for(turns: usize) -> usize {
    turns * LARGE_BYTES + LARGE_BYTES * 3 / 4
}
