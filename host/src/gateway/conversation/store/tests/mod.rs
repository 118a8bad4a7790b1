//! One suite, which every store must pass.

mod subject;

use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use super::index::{KEYS_PER_LINE, MAX_LINES};
use super::{Bounds, Key, Turn};
use subject::{Kind, Subject, TEXT_BYTES, digests_of, turn, with_head, with_record};

const HOUR: Duration = Duration::from_secs(3600);
const ROOMY: Bounds = Bounds {
    conversations: usize::MAX,
    bytes: usize::MAX,
    bytes_per_credential: usize::MAX,
    idle: Duration::MAX,
};

macro_rules! for_each_store {
    ($($test:ident),* $(,)?) => {
        mod memory {
            $(#[test] fn $test() { super::$test(super::Kind::Memory) })*
        }
        #[cfg(feature = "sqlite")]
        mod sqlite {
            $(#[test] fn $test() { super::$test(super::Kind::Sqlite) })*
        }
        #[cfg(all(unix, feature = "redis"))]
        mod valkey {
            $(#[test] #[ignore = "needs valkey-server"] fn $test() { super::$test(super::Kind::Valkey) })*
        }
    };
}

for_each_store!(
    a_turn_comes_back_whole,
    an_older_turns_key_leads_to_its_line_until_the_line_has_too_many,
    a_retried_turn_is_kept_once_under_the_keys_of_both_replies,
    a_busy_line_pushes_out_no_other_and_too_many_lines_push_out_the_idlest,
    a_key_of_two_lines_is_shared_for_as_long_as_either_has_it,
    a_full_store_forgets_the_conversation_that_was_used_longest_ago,
    one_credential_cannot_push_out_the_others,
    a_head_counts_once_and_goes_with_its_last_turn,
    the_digests_of_a_long_system_text_count_once,
    a_turn_that_can_never_fit_pushes_out_nothing,
    a_conversation_expires_by_its_last_use_and_leaves_nothing_behind,
    every_conversation_is_listed_once,
    random_turns_lead_where_they_do_in_memory_and_leave_nothing_behind,
);

fn a_turn_comes_back_whole(kind: Kind) {
    let store = Subject::new(kind, ROOMY);
    let mut given =
        with_record(with_head(turn(u128::MAX, 1 << 100, 3, 4), "\"\0é\\\n"), TEXT_BYTES);
    (given.filed.history, given.filed.system) = ((7, u64::MAX - 1), u64::MAX - 2);
    store.insert(given.clone(), &[9]);
    let found = store.find(9).unwrap();
    for kept in [found.turn.unwrap(), found.newest] {
        assert_eq!(serde_json::to_string(&kept).unwrap(), serde_json::to_string(&given).unwrap());
        assert_eq!(kept.preamble_key(), given.preamble_key());
        assert_eq!(kept.head.as_ref().unwrap().key(), given.head.as_ref().unwrap().key());
    }
    assert_eq!((found.filed.history, found.filed.system), ((7, u64::MAX - 1), u64::MAX - 2));
    assert!(store.find(10).is_none());
}

fn an_older_turns_key_leads_to_its_line_until_the_line_has_too_many(kind: Kind) {
    let store = Subject::new(kind, ROOMY);
    let last = KEYS_PER_LINE as u128;
    (0..=last).for_each(|id| store.add(turn(0, 0, 0, id)));
    assert_eq!(store.leads_to(last - 1), Some((Some(last - 1), last)));
    assert_eq!([store.leads_to(1), store.leads_to(0)], [Some((None, last)), None]);
}

fn a_retried_turn_is_kept_once_under_the_keys_of_both_replies(kind: Kind) {
    let store = Subject::new(kind, ROOMY);
    store.add(turn(0, 0, 0, 1));
    store.insert(turn(0, 0, 0, 2), &[2]);
    store.insert(turn(0, 0, 0, 2), &[2, 3, 3]);
    assert_eq!([1, 2, 3].map(|key| store.leads_to(key).unwrap().0), [1, 2, 2].map(Some));
}

fn a_busy_line_pushes_out_no_other_and_too_many_lines_push_out_the_idlest(kind: Kind) {
    let store = Subject::new(kind, ROOMY);
    (0..MAX_LINES as u128).for_each(|line| store.add(turn(0, 0, line, line)));
    (1000..1100).for_each(|id| store.add(turn(0, 0, 0, id)));
    assert_eq!(store.kept(0..3), [0, 1, 2]);
    store.add(turn(0, 0, 100, 100));
    assert_eq!(store.kept(0..3), [0, 2]);
}

fn a_key_of_two_lines_is_shared_for_as_long_as_either_has_it(kind: Kind) {
    for other_conversation in [0, 1] {
        let store = Subject::new(kind, Bounds { idle: HOUR, ..ROOMY });
        let is_shared_after = |conversation, line, id| {
            store.insert(turn(0, conversation, line, id), &[9]);
            store.find(9).unwrap().is_shared
        };
        assert!(!is_shared_after(0, 0, 1) && !is_shared_after(0, 0, 2));
        assert!(is_shared_after(other_conversation, 1, 3));
        // The other line drops the key, and the first still has it.
        store.insert(
            turn(0, other_conversation, 1, 4),
            &Vec::from_iter(100..100 + KEYS_PER_LINE as u128),
        );
        assert!(is_shared_after(0, 0, 5) && is_shared_after(0, 0, 6));
        store.wait(HOUR);
        assert!(!is_shared_after(2, 2, 7));
    }
}

fn a_full_store_forgets_the_conversation_that_was_used_longest_ago(kind: Kind) {
    for bounds in [Bounds { conversations: 3, ..ROOMY }, Bounds { bytes: room_for(3), ..ROOMY }] {
        let store = Subject::new(kind, bounds);
        for id in [0, 1, 2, 0, 3] {
            store.add(with_record(turn(id, id, id, id), TEXT_BYTES));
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
        (0..20).for_each(|id| store.add(with_record(turn(id.min(2), id, id, id), TEXT_BYTES)));
        assert_eq!(store.kept(0..20), [0, 1, 16, 17, 18, 19]);
    }
}

fn a_head_counts_once_and_goes_with_its_last_turn(kind: Kind) {
    let add = |store: &Subject, id, letter: &str| {
        store.add(with_head(turn(0, id, id, id), &letter.repeat(TEXT_BYTES)));
    };
    for bounds in [
        Bounds { bytes: room_for(2), ..ROOMY },
        Bounds { bytes_per_credential: room_for(2), ..ROOMY },
    ] {
        let store = Subject::new(kind, bounds);
        (0..10).for_each(|id| add(&store, id, "a"));
        add(&store, 10, "b");
        assert_eq!(store.kept(0..11).len(), 11);
        let heads = store.find_all(&[0, 9]).into_iter().map(|it| it.unwrap().newest.head.clone());
        let heads: Vec<_> = heads.flatten().collect();
        assert!(std::sync::Arc::ptr_eq(&heads[0], &heads[1]));
        add(&store, 11, "c");
        assert_eq!(store.kept(0..12), [10, 11]);
    }
}

fn the_digests_of_a_long_system_text_count_once(kind: Kind) {
    let system =
        serde_json::json!({"messages": [{"role": "system", "content": "a\n".repeat(4000)}]});
    let (store, body) =
        (Subject::new(kind, Bounds { bytes: room_for(2), ..ROOMY }), system.to_string());
    (0..20).for_each(|id| store.add(Turn { sent: digests_of(&body), ..turn(id, id, id, id) }));
    assert_eq!(store.kept(0..20).len(), 20);
}

fn a_turn_that_can_never_fit_pushes_out_nothing(kind: Kind) {
    let store = Subject::new(kind, Bounds { bytes_per_credential: TEXT_BYTES, ..ROOMY });
    store.add(turn(0, 0, 0, 0));
    store.add(with_record(turn(0, 1, 1, 1), TEXT_BYTES));
    store.add(with_head(turn(0, 2, 2, 2), &"a".repeat(TEXT_BYTES)));
    assert_eq!(store.kept(0..3), [0]);
}

fn a_conversation_expires_by_its_last_use_and_leaves_nothing_behind(kind: Kind) {
    let store = Subject::new(kind, Bounds { idle: 2 * HOUR, ..ROOMY });
    store.add(turn(0, 0, 0, 0));
    let rows_of_one = store.rows();
    // More than expire in one step.
    (1..40).for_each(|id| store.add(with_head(turn(id, id, id, id), "head")));
    store.wait(HOUR);
    store.add(turn(0, 0, 0, 0));
    store.wait(HOUR);
    assert_eq!((store.conversations(), store.kept(0..40)), (vec![0], vec![0]));
    (0..2).for_each(|_| store.add(turn(0, 0, 0, 0)));
    assert_eq!(store.rows(), rows_of_one);
}

fn every_conversation_is_listed_once(kind: Kind) {
    let store = Subject::new(kind, ROOMY);
    // Two pages and a half.
    (0..500).chain(0..10).for_each(|id| store.add(turn(id % 3, id, id, id)));
    assert_eq!(store.conversations(), Vec::from_iter(0..500));
}

fn random_turns_lead_where_they_do_in_memory_and_leave_nothing_behind(kind: Kind) {
    let bounds = Bounds { conversations: 4, idle: 8 * HOUR, ..ROOMY };
    let step =
        (0..7u128, 0..3u128, 0..4u128, 0..3usize, prop::collection::vec(0..30u128, 0..5), 0..3u32);
    let seeded = Config {
        cases: 6,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    };
    let played = TestRunner::new(seeded).run(&prop::collection::vec(step, 60), |steps| {
        let stores = [Subject::new(kind, bounds), Subject::new(Kind::Memory, bounds)];
        stores[0].add(turn(9, 9, 9, 99));
        let rows_of_one = stores[0].rows();
        stores[1].add(turn(9, 9, 9, 99));
        for (conversation, line, id, head, keys, hours) in steps {
            let [seen, expected] = stores.each_ref().map(|store| {
                store.wait(hours * HOUR);
                let turn = turn(conversation % 3, conversation, line, id);
                store.insert(
                    if head > 0 { with_head(turn, &"a".repeat(head)) } else { turn },
                    &keys,
                );
                let found = store.find_all(&Vec::from_iter(0..30)).into_iter().map(|found| {
                    let (found, newest) = found.map(|it| (it.clone(), it.newest))?;
                    let turn =
                        found.turn.map(|turn| (turn.id, turn.head.as_ref().map(|it| it.key())));
                    Some((found.is_shared, turn, newest.conversation.id, newest.line, newest.id))
                });
                (found.collect::<Vec<Option<(_, _, Key, _, _)>>>(), store.conversations())
            });
            prop_assert_eq!(seen, expected);
        }
        stores[0].wait(bounds.idle);
        stores[0].add(turn(9, 9, 9, 99));
        prop_assert_eq!(stores[0].rows(), rows_of_one);
        Ok(())
    });
    played.unwrap();
}

/// Bytes for that many long texts with their bookkeeping, and not for one more.
fn room_for(texts: usize) -> usize {
    texts * TEXT_BYTES + TEXT_BYTES * 3 / 4
}
