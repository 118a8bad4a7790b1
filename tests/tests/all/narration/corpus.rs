//! Labelled examples, and the count of verdicts on them.

use std::collections::BTreeMap;

use prompt_host_tests::repo;
use serde::Deserialize;

#[derive(Deserialize)]
pub struct Example {
    pub language: String,
    pub user: String,
    pub reply: String,
    pub retry: bool,
}

pub fn read(file: &str) -> Vec<Example> {
    let lines = std::fs::read_to_string(repo("tests/fixtures/narration").join(file)).unwrap();
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Caught, to be caught, wrongly retried, and not to be retried. It prints counts alone, so that
/// whoever tunes the detector never sees a held-out example.
pub fn score<'a>(verdicts: impl Iterator<Item = (&'a Example, bool)>) -> [usize; 4] {
    let mut counts = BTreeMap::<&str, [usize; 4]>::new();
    for (example, retried) in verdicts {
        for language in ["all", &example.language] {
            let counts = counts.entry(language).or_default();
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
    counts["all"]
}
