use serde_json::Value;

use super::*;

/// Judges each example with a classifier that was trained without it. The cues were written with
/// most examples in view, so these figures are better than unseen text gets.
#[test]
fn cross_validation_catches_90_percent_and_wrongly_retries_at_most_2_percent() {
    const FOLDS: usize = 10;
    let examples: Vec<Example> = examples().collect();
    let labelled: Vec<_> = examples.iter().map(Example::labelled).collect();
    let classifiers: Vec<_> = (0..FOLDS)
        .map(|fold| {
            let others = labelled.iter().enumerate().filter(|(at, _)| at % FOLDS != fold);
            Classifier::train(&others.map(|(_, example)| example.clone()).collect::<Vec<_>>())
        })
        .collect();

    let mut counts = std::collections::BTreeMap::<String, [usize; 4]>::new();
    for (at, (example, line)) in examples.iter().zip(EXAMPLES.lines()).enumerate() {
        let retried = may_be_narration(&example.user, &example.reply)
            && classifiers[at % FOLDS].score(&labelled[at].0) > LEAST_SCORE;
        let line: Value = serde_json::from_str(line).unwrap();
        for language in ["all", line["language"].as_str().unwrap()] {
            let counts = counts.entry(language.into()).or_default();
            let column = if example.retry { 0 } else { 2 };
            counts[column] += usize::from(retried);
            counts[column + 1] += 1;
        }
    }
    for (language, [caught, positives, wrong, negatives]) in &counts {
        println!(
            "{language}: caught {caught} of {positives}, wrongly retried {wrong} of {negatives}"
        );
    }
    let [caught, positives, wrong, negatives] = counts["all"];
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
    for example in examples().filter(|example| example.retry) {
        assert!(asks_for_work(&example.user), "{}", example.user);
    }
}
