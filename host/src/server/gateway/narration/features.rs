//! Describes a message and its reply to the classifier.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, Hash};

use foldhash::quality::FixedState;

use super::cues::{CUES, Cue};
use super::words::{Words, own_words};

/// A cue or a shape holds for many more examples than a word does, so it is given more say.
const CUE_STRENGTH: f32 = 2.0;

/// The strength of each feature that is present, under a hash of its name.
#[derive(Clone, Default)]
pub(super) struct Features(pub Vec<(u64, f32)>);

pub(super) fn features(message: &str, reply: &str) -> Features {
    let (message, reply) = (Words::of(&own_words(message)), Words::of(reply));
    let mut features = Features::default();
    features.add("bias", 1.0);
    features.add_text("message", &message, &CUES.message);
    features.add_text("reply", &reply, &CUES.reply);
    features.add_text("ending", &reply.last_sentence(), &CUES.reply);
    features.add_shape(&message, &reply);
    features.0.sort_unstable_by_key(|&(name, _)| name);
    features.0.dedup_by_key(|&mut (name, _)| name);
    features
}

impl Features {
    fn add(&mut self, name: impl Hash, strength: f32) {
        self.0.push((FixedState::default().hash_one(name), strength));
    }

    fn add_text(&mut self, part: &str, text: &Words, cues: &BTreeMap<String, Cue>) {
        let words = text.split();
        self.add((part, "length", words.len().ilog2()), 1.0);
        for pair in words.windows(2) {
            self.add((part, pair), 1.0);
        }
        for word in words {
            self.add((part, "word", word), 1.0);
            // Most of all in Russian, the stem carries the meaning and the suffix the tense.
            if stem(word) != word {
                let suffix = word.char_indices().nth_back(1).map_or(word, |(at, _)| &word[at..]);
                self.add((part, "stem", stem(word)), 1.0);
                self.add((part, "suffix", suffix), 1.0);
            }
        }
        for (name, _) in cues.iter().filter(|(_, cue)| cue.is_in(text)) {
            self.add((part, "cue", name), CUE_STRENGTH);
        }
    }

    fn add_shape(&mut self, message: &Words, reply: &Words) {
        // "Let me explain: a mutex is..." keeps its promise in what follows.
        let rest = CUES.after_announcement(reply);
        let rest = rest.as_deref();
        let clauses = rest.map(|rest| rest.matches(['.', '?', ',', ':', ';', '—']).count().min(4));
        self.add(("clauses after", clauses), CUE_STRENGTH);
        self.add(("colon after", rest.map(|rest| rest.contains(':'))), CUE_STRENGTH);
        let sentences = rest.map(|rest| rest.matches(['.', '?']).count().min(3));
        self.add(("sentences after", sentences), CUE_STRENGTH);
        self.add(("sentences", reply.as_str().matches(['.', '?']).count().min(5)), 1.0);

        // A reworded text repeats much of the message.
        let (asked, said) = (stems(message), stems(reply));
        let repeated = said.iter().filter(|stem| asked.contains(stem)).count();
        self.add(("eighths repeated", (8 * repeated / said.len().max(1)).min(4)), CUE_STRENGTH);
    }
}

fn stem(word: &str) -> &str {
    word.char_indices().nth(4).map_or(word, |(at, _)| &word[..at])
}

fn stems(text: &Words) -> Vec<&str> {
    text.split()
        .into_iter()
        .filter(|word| word.starts_with(char::is_alphabetic))
        .map(stem)
        .collect()
}
