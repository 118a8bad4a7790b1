//! Tells a reply that only announces work from one that does it, or has a reason not to.
//!
//! A linear classifier decides. A wrong retry costs money and may act unasked, so each doubt counts
//! against retrying.
//!
//! `tests/tests/all/narration` includes this module by its path, tests it, and trains `weights.bin`.
//! So the module uses nothing else of the crate.

pub(crate) mod classifier;
mod cues;
pub(crate) mod features;
mod words;

use std::sync::LazyLock;

use classifier::Classifier;
use cues::CUES;
use features::features;
use words::{Words, is_foreign, own_words};

/// An announcement is short. A stream is held back only until its text is longer than this.
pub(crate) const MAX_ANNOUNCEMENT_CHARS: usize = 700;

/// The classifier aims at -1 and 1. Raising this means fewer retries, right and wrong.
const THRESHOLD: f32 = 0.25;

static CLASSIFIER: Classifier<'_> = Classifier(include_bytes!("weights.bin").as_chunks().0);

/// Compiles the cues, so that no request has to.
pub(crate) fn prepare() {
    LazyLock::force(&CUES);
}

/// Whether a retry could follow this message. Only an empty message or a bare goodbye rules it out.
pub(crate) fn asks_for_work(message: &str) -> bool {
    let message = own_words(message);
    !message.is_empty() && !CUES.is_only_goodbye(&Words::of(&message))
}

/// Whether `reply` only announces work that `message` asked for.
pub(crate) fn is_narration(message: &str, reply: &str) -> bool {
    is_narration_to(&CLASSIFIER, message, reply)
}

/// As [`is_narration`], with other weights.
pub(crate) fn is_narration_to(classifier: &Classifier<'_>, message: &str, reply: &str) -> bool {
    may_be_narration(message, reply) && classifier.score(&features(message, reply)) > THRESHOLD
}

/// Rules out what the classifier is not trusted with.
fn may_be_narration(message: &str, reply: &str) -> bool {
    reply.chars().nth(MAX_ANNOUNCEMENT_CHARS).is_none()
        && !reply.contains("```")
        && !is_foreign(reply)
        && CUES.after_announcement(&Words::of(reply)).is_some()
        && asks_for_work(message)
}
