use prompt_host::internal::is_narration;
use prompt_host_tests::repo;
use serde_json::Value;

/// Caught, to be caught, wrongly retried, and not to be retried. It prints counts alone, so that
/// whoever tunes the cues never sees a held-out example.
fn score(file: &str) -> [usize; 4] {
    let corpus = std::fs::read_to_string(repo("tests/fixtures/narration").join(file)).unwrap();
    let examples: Vec<Value> =
        corpus.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let tally = |language: Option<&str>| {
        let mut counts = [0; 4];
        for example in examples
            .iter()
            .filter(|example| language.is_none_or(|language| example["language"] == language))
        {
            let retried =
                is_narration(example["user"].as_str().unwrap(), example["reply"].as_str().unwrap());
            let column = if example["retry"] == true { 0 } else { 2 };
            counts[column] += usize::from(retried);
            counts[column + 1] += 1;
        }
        let [caught, positives, wrong, negatives] = counts;
        println!(
            "{file}, {}: caught {caught} of {positives}, wrongly retried {wrong} of {negatives}",
            language.unwrap_or("all")
        );
        counts
    };
    ["en", "zh", "ru"].into_iter().for_each(|language| _ = tally(Some(language)));
    tally(None)
}

#[test]
fn catches_90_percent_and_wrongly_retries_at_most_2_percent() {
    for [caught, positives, wrong, negatives] in ["tuning.jsonl", "held-out.jsonl"].map(score) {
        assert!(positives >= 75 && caught * 100 >= positives * 90);
        assert!(negatives >= 75 && wrong * 100 <= negatives * 2);
    }
}
