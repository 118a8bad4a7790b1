use super::*;

fn key(number: usize) -> Key {
    Key(0).with("conversation", &number.to_le_bytes())
}

fn usage(input: u64, cached: Option<u64>) -> Usage {
    Usage { input, cached, written: 0, output: 0 }
}

fn turn(conversation: usize, request: usize) -> TurnReport {
    TurnReport {
        request: request as u64,
        time: 0,
        conversation: key(conversation),
        line: key(conversation),
        names: Default::default(),
        usage: Some(usage(10, Some(7))),
        cache_break: None,
        outcome: None,
        rebase: None,
        saved_tokens: 0,
    }
}

fn broken(place: &str, tokens: u64) -> TurnReport {
    let found = serde_json::json!({
        "time": 0, "model": "a", "cause": "timestamp", "place": place, "fix": "", "tokens": tokens,
    });
    TurnReport { cache_break: serde_json::from_value(found).unwrap(), ..turn(0, 0) }
}

#[test]
fn each_input_token_is_of_one_kind_whatever_the_upstream_says() {
    for (input, cached, lost, expected) in [
        (100, Some(30), 50, [30, 20, 50, 0]),
        (100, Some(30), 900, [30, 0, 70, 0]),
        (100, Some(u64::MAX), 5, [100, 0, 0, 0]),
        (100, None, 40, [0, 0, 40, 60]),
    ] {
        let it = InputTokens::of(usage(input, cached), lost);
        assert_eq!([it.cached, it.new, it.rebilled, it.unreported], expected);
    }
}

#[test]
fn old_turns_go_and_stay_in_the_totals() {
    let log = TurnLog::default();
    (1..=MAX_TURNS + 5).for_each(|request| log.log(turn(0, request)));
    let (summary, turns) = (&log.conversations()[0], log.turns(&key(0).label()).unwrap().turns);
    assert_eq!((turns.len(), turns[0].number), (MAX_TURNS, 6));
    assert_eq!(summary.tokens.cached, 7 * (MAX_TURNS as u64 + 5));
}

#[test]
fn the_conversation_that_was_idle_longest_goes() {
    let log = TurnLog::default();
    let order = (0..MAX_CONVERSATIONS).chain([0, MAX_CONVERSATIONS]);
    order.enumerate().for_each(|(request, conversation)| log.log(turn(conversation, request)));
    let listed = Vec::from_iter(log.conversations().into_iter().map(|it| it.id));
    let expected = (2..=MAX_CONVERSATIONS).rev().chain([0]).map(|it| key(it).label());
    assert_eq!(listed, Vec::from_iter(expected));
    assert!(log.turns(&key(1).label()).is_none());
}

#[test]
fn breaks_that_differ_only_in_numbers_are_one_group() {
    let log = TurnLog::default();
    log.log(broken("system `Clock`, the client's line 3; as sent, byte 99", 1));
    log.log(broken("system `Memory`, the client's line 3", 5));
    log.log(broken("system `Clock`, the client's line 14", 2));
    let groups = log.breaks();
    assert_eq!(Vec::from_iter(groups.iter().map(|it| (it.count, it.tokens))), [(1, 5), (2, 3)]);
    assert!(groups[1].latest.place.ends_with("line 14"));

    (1..=MAX_BREAK_GROUPS).for_each(|length| log.log(broken(&"x".repeat(length), 0)));
    assert_eq!((log.breaks().len(), log.breaks()[0].tokens), (MAX_BREAK_GROUPS, 0));
}
