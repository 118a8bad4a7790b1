//! What the training examples give.

use std::sync::LazyLock;

use prompt_host_tests::repo;

use crate::narration::corpus::{self, Example};
use crate::narration::detector::classifier::Classifier;
use crate::narration::detector::features::{Features, features};
use crate::narration::detector::{asks_for_work, is_narration_to};
use crate::narration::trainer::train;

static EXAMPLES: LazyLock<Vec<Example>> = LazyLock::new(|| corpus::read("examples.jsonl"));

static LABELLED: LazyLock<Vec<(Features, bool)>> = LazyLock::new(|| {
    EXAMPLES
        .iter()
        .map(|example| (features(&example.user, &example.reply), example.retry))
        .collect()
});

#[test]
fn the_examples_give_exactly_the_shipped_weights() {
    let file = repo("host/src/gateway/narration/weights.bin");
    let trained = train(&*LABELLED).into_flattened();
    if std::env::var_os("UPDATE_WEIGHTS").is_some() {
        std::fs::write(&file, &trained).unwrap();
    }
    assert!(
        std::fs::read(file).unwrap() == trained,
        "the examples, cues or features have changed: run this test with UPDATE_WEIGHTS=1"
    );
}

/// Judges each example with a classifier that was trained without it. The cues were written with
/// most examples in view, so these figures are better than unseen text gets.
#[test]
fn cross_validation_catches_90_percent_and_wrongly_retries_at_most_2_percent() {
    const FOLDS: usize = 10;
    let weights: [_; FOLDS] = std::array::from_fn(|fold| {
        let others = LABELLED.iter().enumerate().filter(|(at, _)| at % FOLDS != fold);
        train(others.map(|(_, example)| example))
    });
    let verdicts = EXAMPLES.iter().zip(weights.iter().cycle()).map(|(example, weights)| {
        (example, is_narration_to(&Classifier(weights), &example.user, &example.reply))
    });
    let [caught, positives, wrong, negatives] = corpus::score(verdicts);
    assert!(caught * 100 >= positives * 90 && wrong * 100 <= negatives * 2);
}

#[test]
fn only_an_empty_message_or_a_bare_goodbye_is_ruled_out_before_the_reply() {
    for message in
        ["", " \r\n", "Thanks, that is all!", "谢谢，再见。", "[Mon 09:14] Спасибо, пока"]
    {
        assert!(!asks_for_work(message), "{message}");
    }
    for message in ["👍", "Thanks, now export it", "谢谢你再查一下", "пока собери отчёт"]
    {
        assert!(asks_for_work(message), "{message}");
    }
    for example in EXAMPLES.iter().filter(|example| example.retry) {
        assert!(asks_for_work(&example.user), "{}", example.user);
    }
}
