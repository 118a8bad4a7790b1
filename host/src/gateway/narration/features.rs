//! Describes a message and its reply to the classifier.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, Hash};

use foldhash::quality::FixedState;

use super::cues::{CUES, Cue};
use super::words::{Words, own_words};

/// Cues fit the examples that they were written for better than they fit new text, so a cue or a
/// shape is given less say than a word.
const CUE_STRENGTH: f32 = 0.6;

/// The say of a cue in the message together with one in the reply.
const CUE_PAIR_STRENGTH: f32 = 0.4;

/// The strength of each feature that is present, under a hash of its name.
#[derive(Clone, Default)]
pub(crate) struct Features(pub Vec<(u64, f32)>);

pub(crate) fn features(message: &str, reply: &str) -> Features {
    let (message, reply) = (Words::of(&own_words(message)), Words::of(reply));
    let mut features = Features::default();
    features.add("bias", 1.0);
    let asked = features.add_text("message", &message, &CUES.message);
    let said = features.add_text("reply", &reply, &CUES.reply);
    features.add_cue_pairs(&asked, &said);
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

    /// Returns the names of the cues that the text holds.
    fn add_text<'a>(
        &mut self,
        part: &str,
        text: &Words,
        cues: &'a BTreeMap<String, Cue>,
    ) -> Vec<&'a str> {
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
        let found: Vec<_> =
            cues.iter().filter(|(_, cue)| cue.is_in(text)).map(|(name, _)| name.as_str()).collect();
        for name in &found {
            self.add((part, "cue", name), CUE_STRENGTH);
        }
        found
    }

    /// "Understood" means one thing after "go ahead" and another after "from now on".
    fn add_cue_pairs(&mut self, asked: &[&str], said: &[&str]) {
        for asked in if asked.is_empty() { &["no cue"] } else { asked } {
            for said in said {
                self.add(("cue pair", asked, said), CUE_PAIR_STRENGTH);
            }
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
        self.add(("sentences", reply.as_str().matches(['.', '?']).count().min(5)), CUE_STRENGTH);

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
