//! The phrase lists of `cues.toml`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;

use super::words::Words;

pub(crate) static CUES: LazyLock<Cues> =
    LazyLock::new(|| toml::from_str(include_str!("cues.toml")).expect("the cues are valid"));

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct Cues {
    only_goodbye: Cue,
    announcement: Cue,
    no_announcement: Cue,
    pub message: BTreeMap<String, Cue>,
    pub reply: BTreeMap<String, Cue>,
}

impl Cues {
    pub fn is_only_goodbye(&self, message: &Words) -> bool {
        let mut clauses =
            message.as_str().split(['.', ',']).filter(|clause| *clause != " ").peekable();
        let is_goodbye = |clause: &str| {
            self.only_goodbye
                .0
                .find(clause)
                .is_some_and(|found| found.as_str().trim() == clause.trim())
        };
        clauses.peek().is_some() && clauses.all(is_goodbye)
    }

    /// What follows the reply's last announcement, if it makes one.
    pub fn after_announcement(&self, reply: &Words) -> Option<String> {
        let reply = self.no_announcement.0.replace_all(reply.as_str(), " _ ");
        let found = self.announcement.0.find_iter(&reply).last()?;
        Some(reply[found.end()..].into())
    }
}

#[derive(Deserialize)]
#[serde(try_from = "Phrases")]
pub(crate) struct Cue(Regex);

impl Cue {
    pub fn is_in(&self, words: &Words) -> bool {
        self.0.is_match(words.as_str())
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Phrases {
    en: String,
    zh: String,
    ru: String,
}

impl TryFrom<Phrases> for Cue {
    type Error = regex::Error;

    fn try_from(Phrases { en, zh, ru }: Phrases) -> Result<Self, Self::Error> {
        // The last branch never matches. It keeps the regex from searching for literal prefixes
        // first, which takes most of the start-up time in a debug build.
        let pattern = format!(" (?:{en}|{ru}) |{zh}|[^ ]\n")
            .replace('@', "% ")
            .replace('%', "[.?,:;—]")
            .replace('~', "[a-zа-я]*");
        Regex::new(&pattern).map(Self)
    }
}
