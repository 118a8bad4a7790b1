//! Tells a reply that only announces work from one that does it, or has a reason not to.
//!
//! A linear classifier decides. It is trained at start-up from `examples.jsonl`, which is
//! model-written and model-labelled, so a mistake is corrected by adding examples like it.
//! A wrong retry costs money and may act unasked, so each doubt counts against retrying.

mod classifier;
mod cues;
mod features;
#[cfg(test)]
mod tests;
#[cfg(test)]
mod verdicts;
mod words;

use std::sync::LazyLock;

use serde::Deserialize;

use classifier::Classifier;
use cues::CUES;
use features::{Features, features};
use words::{Words, is_foreign, own_words};

/// An announcement is short. A stream is held back only until its text is longer than this.
pub(crate) const LONGEST_ANNOUNCEMENT: usize = 700;

/// The classifier aims at -1 and 1. Raising this means fewer retries, right and wrong.
const LEAST_SCORE: f32 = 0.25;

#[derive(Deserialize)]
struct Example {
    user: String,
    reply: String,
    retry: bool,
}

impl Example {
    fn labelled(&self) -> (Features, bool) {
        (features(&self.user, &self.reply), self.retry)
    }
}

const EXAMPLES: &str = include_str!("examples.jsonl");

fn examples() -> impl Iterator<Item = Example> {
    EXAMPLES.lines().map(|line| serde_json::from_str(line).expect("the examples are JSON"))
}

static CLASSIFIER: LazyLock<Classifier> = LazyLock::new(|| {
    Classifier::train(&examples().map(|example| example.labelled()).collect::<Vec<_>>())
});

/// Compiles the cues and trains the classifier, so that no request has to.
pub(crate) fn prepare() {
    LazyLock::force(&CLASSIFIER);
}

/// Whether a retry could follow this message. Only an empty message or a bare goodbye rules it out.
pub(crate) fn asks_for_work(message: &str) -> bool {
    let message = own_words(message);
    !message.is_empty() && !CUES.is_only_goodbye(&Words::of(&message))
}

/// Whether `reply` only announces work that `message` asked for.
pub fn is_narration(message: &str, reply: &str) -> bool {
    may_be_narration(message, reply) && CLASSIFIER.score(&features(message, reply)) > LEAST_SCORE
}

/// Rules out what the classifier is not trusted with.
fn may_be_narration(message: &str, reply: &str) -> bool {
    reply.chars().nth(LONGEST_ANNOUNCEMENT).is_none()
        && !reply.contains("```")
        && !is_foreign(reply)
        && CUES.after_announcement(&Words::of(reply)).is_some()
        && asks_for_work(message)
}
