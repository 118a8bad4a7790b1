//! Describes a message and its reply to the classifier.
//!
//! The weights are stored under the features' ids, so a change here needs them trained again.

use std::collections::BTreeMap;

use super::cues::{CUES, Cue};
use super::words::{Words, own_words};

/// Cues fit the examples that they were written for better than they fit new text, so a cue or a
/// shape is given less say than a word.
const CUE_STRENGTH: f32 = 0.6;

/// The say of a cue in the message together with one in the reply.
const CUE_PAIR_STRENGTH: f32 = 0.4;

/// The strength of each feature that is present, under its id.
#[derive(Default)]
pub(crate) struct Features(pub Vec<(u32, f32)>);

pub(crate) fn features(message: &str, reply: &str) -> Features {
    let (message, reply) = (Words::of(&own_words(message)), Words::of(reply));
    let mut features = Features::default();
    features.add(&["bias"], 1.0);
    let asked = features.add_text("message", &message, &CUES.message);
    let said = features.add_text("reply", &reply, &CUES.reply);
    features.add_cue_pairs(&asked, &said);
    features.add_text("ending", &reply.last_sentence(), &CUES.reply);
    features.add_shape(&message, &reply);
    features.0.sort_by_key(|&(id, _)| id);
    features.0.dedup_by_key(|&mut (id, _)| id);
    features
}

impl Features {
    fn add(&mut self, name: &[&str], strength: f32) {
        self.0.push((feature_id(name), strength));
    }

    /// `None` where there is nothing to count in.
    fn add_count(&mut self, name: &str, count: Option<usize>) {
        let count = count.map(|count| count.to_string()).unwrap_or_default();
        self.add(&[name, &count], CUE_STRENGTH);
    }

    /// Returns the names of the cues that the text holds.
    fn add_text<'a>(
        &mut self,
        part: &str,
        text: &Words,
        cues: &'a BTreeMap<String, Cue>,
    ) -> Vec<&'a str> {
        let words = text.split();
        self.add(&[part, "length", &words.len().ilog2().to_string()], 1.0);
        for pair in words.windows(2) {
            self.add(&[part, "pair", pair[0], pair[1]], 1.0);
        }
        for word in words {
            self.add(&[part, "word", word], 1.0);
            // Most of all in Russian, the stem carries the meaning and the suffix the tense.
            if stem(word) != word {
                let suffix = word.char_indices().nth_back(1).map_or(word, |(at, _)| &word[at..]);
                self.add(&[part, "stem", stem(word)], 1.0);
                self.add(&[part, "suffix", suffix], 1.0);
            }
        }
        let found: Vec<_> =
            cues.iter().filter(|(_, cue)| cue.is_in(text)).map(|(name, _)| name.as_str()).collect();
        for name in &found {
            self.add(&[part, "cue", name], CUE_STRENGTH);
        }
        found
    }

    /// "Understood" means one thing after "go ahead" and another after "from now on".
    fn add_cue_pairs(&mut self, asked: &[&str], said: &[&str]) {
        for asked in if asked.is_empty() { &["no cue"] } else { asked } {
            for said in said {
                self.add(&["cue pair", asked, said], CUE_PAIR_STRENGTH);
            }
        }
    }

    fn add_shape(&mut self, message: &Words, reply: &Words) {
        // "Let me explain: a mutex is..." keeps its promise in what follows.
        let rest = CUES.after_announcement(reply);
        let rest = rest.as_deref();
        let clauses = rest.map(|rest| rest.matches(['.', '?', ',', ':', ';', '—']).count().min(4));
        self.add_count("clauses after", clauses);
        self.add_count("colon after", rest.map(|rest| usize::from(rest.contains(':'))));
        let sentences = rest.map(|rest| rest.matches(['.', '?']).count().min(3));
        self.add_count("sentences after", sentences);
        self.add_count("sentences", Some(reply.as_str().matches(['.', '?']).count().min(5)));

        // A reworded text repeats much of the message.
        let (asked, said) = (stems(message), stems(reply));
        let repeated = said.iter().filter(|stem| asked.contains(stem)).count();
        self.add_count("eighths repeated", Some((8 * repeated / said.len().max(1)).min(4)));
    }
}

/// The 32-bit FNV-1a hash of the name's parts, each followed by a line feed. `std::hash` would not
/// do: its results may differ between platforms and releases.
fn feature_id(name: &[&str]) -> u32 {
    let bytes = name.iter().flat_map(|part| part.bytes().chain(*b"\n"));
    bytes.fold(0x811c_9dc5, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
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
